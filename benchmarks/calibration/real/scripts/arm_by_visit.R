# Prints each run's p-value for arm by visit from mmrm, with an unstructured covariance.
#   Rscript arm_by_visit.R CSV Satterthwaite|Kenward-Roger      columns run, id, arm, t and y
arguments <- commandArgs(TRUE)
suppressMessages(library(mmrm))
data <- transform(na.omit(read.csv(arguments[1])), id = factor(id), visit = factor(t))
variance <- if (arguments[2] == "Kenward-Roger") "Kenward-Roger-Linear" else "Asymptotic"

test <- function(d) {
  fit <- mmrm(y ~ arm * visit + us(visit | id), d, method = arguments[2], vcov = variance)
  df_md(fit, diag(length(coef(fit)))[grep(":", names(coef(fit))), ])$p_val
}

attempt <- function(d) tryCatch(suppressMessages(suppressWarnings(test(d))), error = function(e) NA)
write.csv(data.frame(pvalue = sapply(split(data, data$run), attempt)), row.names = FALSE)
