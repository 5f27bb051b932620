# The ATT by grf's causal forest and by BART, for each CSV file named. The last two columns are t and y.
suppressPackageStartupMessages({ library(grf); library(dbarts) })

posterior_mean <- function(x, y, test) {
  fit <- bart(x, y, test, ntree = 75, nskip = 200, ndpost = 300, keeptrainfits = FALSE, verbose = FALSE)
  colMeans(if (all(y %in% 0:1)) pnorm(fit$yhat.test) else fit$yhat.test)
}

for (file in commandArgs(trailingOnly = TRUE)) {
  set.seed(1)
  data <- read.csv(file)
  x <- as.matrix(data[, seq_len(ncol(data) - 2)])
  forest <- causal_forest(x, data$y, data$t, num.trees = 400, ci.group.size = 1, num.threads = 1, seed = 1)
  by_forest <- suppressWarnings(average_treatment_effect(forest, target.sample = "treated"))[[1]]
  x <- cbind(x, propensity = posterior_mean(x, data$t, x))
  treated <- x[data$t == 1, ]
  both <- posterior_mean(cbind(x, t = data$t), data$y, rbind(cbind(treated, t = 1), cbind(treated, t = 0)))
  cat(by_forest, mean(both * rep(c(2, -2), each = nrow(treated))), "\n")
}
