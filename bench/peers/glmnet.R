source("timed.R")
suppressMessages(library(glmnet))
y <- doubles("y")
alphas <- doubles("alphas")
l1_ratio <- doubles("l1_ratio")
weights <- if (file.exists("weight")) doubles("weight")
X <- if (file.exists("p")) {
  p <- doubles("p")
  sparseMatrix(i = doubles("i"), p = p, x = doubles("x"), index1 = FALSE, dims = c(length(y), length(p) - 1))
} else {
  matrix(doubles("x"), nrow = length(y))
}
glmnet.control(fdev = 0, devmax = 1)  # no early exit
fit <- function(method, ...) {
  suppressWarnings(method(X, y, family = args[3], lambda = alphas, standardize = FALSE, thresh = as.numeric(args[1]), maxit = 1e7,
                          weights = weights, alpha = l1_ratio, ...))
}
n <- length(y)
binomial <- args[3] == "binomial"
count <- if (file.exists("folds")) doubles("folds") else 10
folds <- if (binomial || file.exists("folds")) (seq_len(n) - 1) %% count + 1 else rep(1:10, n %/% 10 + (1:10 <= n %% 10))
run <- if (args[2] == "cv") {
  function() fit(cv.glmnet, foldid = folds)
} else {
  function() fit(glmnet, type.gaussian = args[2])
}
fold_mean <- function(f) {  # the plain mean over folds, where glmnet would weigh them and clip probabilities
  losses <- if (args[3] == "multinomial") {
    apply(f, 3, function(scores) log(rowSums(exp(scores - scores[cbind(seq_len(n), y + 1)]))))
  } else if (binomial) log1p(exp((1 - 2 * y) * f)) else (y - f)^2
  unname(colMeans(rowsum(losses, folds) / tabulate(folds)))
}
report(run, function(model) {
  if (args[2] == "cv") return(fold_mean(fit(cv.glmnet, foldid = folds, keep = TRUE)$fit.preval))
  if (args[3] == "multinomial") unlist(lapply(coef(model), as.matrix)) else as.matrix(coef(model))
})
