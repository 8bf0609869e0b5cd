# The arguments are the formula, the family, the tolerance, the column of clusters, and the columns that are factors.
source("timed.R")
suppressMessages(library(fixest))
setFixest_nthreads(0)
setFixest_notes(FALSE)
formula <- as.formula(args[1])
tol <- as.numeric(args[3])
data <- as.data.frame(sapply(all.vars(formula), doubles, simplify = FALSE))
for (name in args[-(1:4)]) data[[name]] <- as.integer(data[[name]])
cluster <- if (args[4] != "none") args[4]
run <- if (args[2] == "gaussian") {
  function() feols(formula, data, cluster = cluster, fixef.tol = tol, fixef.rm = "none")
} else {
  function() feglm(formula, data, family = args[2], fixef.tol = tol, glm.tol = tol, fixef.rm = "none")
}
report(run, function(model) if (is.null(cluster)) fitted(model) else coef(model))
