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
  suppressWarnings(method(X, y, lambda = alphas, standardize = FALSE, thresh = as.numeric(args[1]), maxit = 1e7, ...))
}
run <- if (args[2] == "cv") {
  function() fit(cv.glmnet, foldid = ceiling(seq_along(y) * 10 / length(y)))
} else {
  function() fit(glmnet, type.gaussian = args[2])
}
seconds <- c()
while (length(seconds) < 10 && sum(seconds) < 1.5) {
  start <- Sys.time()
  model <- run()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(seconds), if (args[2] == "cv") unname(model$cvm) else as.vector(as.matrix(coef(model)))), "out")
