# Times one R package on repeated measures, warm, and prints one JSON line.
#   Rscript covariance.R CSV mmrm FORMULA STRUCTURE...   REML fits; columns id and visit
#   Rscript covariance.R CSV lme4 N_BOOT                 intercept against slope; y, t and id
#   Rscript covariance.R CSV rlrsim FORMULA N_SIM
arguments <- commandArgs(TRUE)
suppressMessages(library(if (arguments[2] == "rlrsim") "lme4" else arguments[2], character.only = TRUE))
data <- na.omit(read.csv(arguments[1], stringsAsFactors = TRUE))
data$id <- factor(data$id)

job <- switch(arguments[2],
  mmrm = function() {
    data$visit <- factor(data$visit)
    for (name in arguments[-(1:3)]) mmrm(as.formula(sprintf("%s + %s(visit | id)", arguments[3], name)), data)
  },
  lme4 = {
    control <- lmerControl(calc.derivs = FALSE)
    fits <- lapply(c(y ~ t + (1 | id), y ~ t + (t | id)), lmer, data, REML = FALSE, control = control)
    function() for (y in simulate(fits[[1]], as.integer(arguments[3]))) lapply(fits, refit, y, control = control)
  },
  rlrsim = {
    fit <- lmer(as.formula(paste(arguments[3], "+ (1 | id)")), data)
    function() RLRsim::exactRLRT(fit, nsim = as.integer(arguments[4]))
  })

once <- function() system.time(suppressMessages(suppressWarnings(job())))[["elapsed"]]
time <- once()
if (time < 10) time <- min(once(), once())
cat(sprintf('{"seconds": %.4f}\n', time))
