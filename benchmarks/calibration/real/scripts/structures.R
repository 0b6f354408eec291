# Prints each run's p-value from one package's own likelihood-ratio test, by REML.
#   Rscript structures.R CSV nlme|mmrm|lme4      columns run, id, t and y
arguments <- commandArgs(TRUE)
suppressMessages(library(arguments[2], character.only = TRUE))
data <- transform(na.omit(read.csv(arguments[1])), id = factor(id), visit = factor(t))

test <- switch(arguments[2],
  nlme = function(d) anova(
    gls(y ~ visit, d, corCompSymm(form = ~ 1 | id)),
    gls(y ~ visit, d, corSymm(form = ~ I(t + 1) | id), varIdent(form = ~ 1 | visit))
  )[2, "p-value"],
  mmrm = function(d) {
    fits <- lapply(c(y ~ visit + cs(visit | id), y ~ visit + us(visit | id)), mmrm, d)
    pchisq(-diff(sapply(fits, deviance)), diff(sapply(fits, component, "n_theta")), lower.tail = FALSE)
  },
  lme4 = function(d) anova(
    lmer(y ~ visit + (1 | id), d), lmer(y ~ visit + (t | id), d), refit = FALSE
  )[2, "Pr(>Chisq)"])

attempt <- function(d) tryCatch(suppressMessages(suppressWarnings(test(d))), error = function(e) NA)
write.csv(data.frame(pvalue = sapply(split(data, data$run), attempt)), row.names = FALSE)
