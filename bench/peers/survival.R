source("timed.R")
suppressMessages(library(survival))
times <- matrix(doubles("y"), ncol = 2)
X <- matrix(doubles("x"), nrow = nrow(times))
y <- Surv(times[, 1], times[, 2])
if (args[2] == "coxph") {
  control <- coxph.control(eps = as.numeric(args[1]), toler.chol = 1e-14)
  report(function() coxph.fit(X, y, NULL, NULL, NULL, control, NULL, "efron", NULL, resid = FALSE), coef)
} else {
  suppressMessages(library(glmnet))
  glmnet.control(fdev = 0, devmax = 1)  # no early exit
  alphas <- doubles("alphas")
  run <- function() {
    suppressWarnings(glmnet(X, y, family = "cox", lambda = alphas, standardize = FALSE, thresh = as.numeric(args[1]), maxit = 1e7))
  }
  report(run, function(model) as.matrix(coef(model)))
}
