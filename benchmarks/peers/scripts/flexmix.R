# Times flexmix's bootstrap of k against k + 1 components, and prints one JSON line.
#   Rscript flexmix.R CSV K N_BOOT     the CSV has x, and for a binomial also trials
# Each replicate gets one run of each model, with flexmix's default tolerance.
suppressMessages(library(flexmix))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
k <- as.integer(arguments[2])
binomial <- "trials" %in% names(data)
formula <- if (binomial) cbind(x, trials - x) ~ 1 else x ~ 1
model <- FLXMRglm(family = if (binomial) "binomial" else "poisson")
fit <- function(data, k) flexmix(formula, data, k = k, model = model, control = list(minprior = 0))

set.seed(1)
null <- fit(data, k)
time <- system.time(for (i in seq_len(as.integer(arguments[3]))) {
  data$x <- as.matrix(rflexmix(null)$y[[1]])[, 1]
  for (size in k + 0:1) fit(data, size)
})
cat(sprintf('{"seconds": %.4f}\n', time[["elapsed"]]))
