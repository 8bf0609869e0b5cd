# Fit the raw doubles in the working folder, and write the seconds that the fit took, then its answer.
suppressMessages(library(glmnet))
args <- commandArgs(trailingOnly = TRUE)
doubles <- function(name) readBin(name, "double", file.size(name) / 8)
y <- doubles("y")
alphas <- doubles("alphas")
X <- if (file.exists("p")) {
  p <- doubles("p")
  sparseMatrix(i = doubles("i"), p = p, x = doubles("x"), index1 = FALSE, dims = c(length(y), length(p) - 1))
} else {
  matrix(doubles("x"), nrow = length(y))
}
glmnet.control(fdev = 0, devmax = 1)  # no early exit
fit <- function(method, ...) {
  suppressWarnings(method(X, y, family = args[3], lambda = alphas, standardize = FALSE, thresh = as.numeric(args[1]), maxit = 1e7, ...))
}
n <- length(y)
binomial <- args[3] == "binomial"
folds <- if (binomial) (seq_len(n) - 1) %% 10 + 1 else rep(1:10, n %/% 10 + (1:10 <= n %% 10))
run <- if (args[2] == "cv") {
  function() fit(cv.glmnet, foldid = folds)
} else {
  function() fit(glmnet, type.gaussian = args[2])
}
seconds <- c()
while (length(seconds) < 10 && sum(seconds) < 1.5) {
  start <- Sys.time()
  model <- run()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
fold_mean <- function(f) {  # the plain mean over folds, where glmnet would weigh them and clip probabilities
  losses <- if (binomial) log1p(exp((1 - 2 * y) * f)) else (y - f)^2
  unname(colMeans(rowsum(losses, folds) / tabulate(folds)))
}
writeBin(c(min(seconds), if (args[2] == "cv") fold_mean(fit(cv.glmnet, foldid = folds, keep = TRUE)$fit.preval) else as.vector(as.matrix(coef(model)))), "out")
