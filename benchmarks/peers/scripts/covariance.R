# Times one R package on repeated measures, warm, and prints one JSON line.
#   Rscript covariance.R mmrm CSV FORMULA     unstructured REML; columns id and visit
#   Rscript covariance.R lme4 CSV N_BOOT      bootstrap of intercept against slope; y, t and id
#   Rscript covariance.R rlrsim CSV FORMULA N_SIM
arguments <- commandArgs(TRUE)
suppressMessages(library(if (arguments[1] == "rlrsim") "lme4" else arguments[1], character.only = TRUE))
data <- na.omit(read.csv(arguments[2], stringsAsFactors = TRUE))
data$id <- factor(data$id)

job <- switch(arguments[1],
  mmrm = function() {
    data$visit <- factor(data$visit)
    mmrm(as.formula(paste(arguments[3], "+ us(visit | id)")), data)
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

times <- replicate(3, system.time(suppressMessages(suppressWarnings(job())))[["elapsed"]])
cat(sprintf('{"seconds": %.4f}\n', min(times)))
