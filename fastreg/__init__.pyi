# The public names. Type checkers read this file, and so does __init__.py.

from fastreg import datasets, plot
from fastreg._version import __version__ as __version__
from fastreg.complexity.report import tradeoff
from fastreg.inference.comparison import compare
from fastreg.models.anova import anova
from fastreg.models.bases.basis import Basis
from fastreg.models.bases.polynomial import Polynomial
from fastreg.models.bases.regression import BasisRegression
from fastreg.models.linear.bayesian_ridge import BayesianRidge
from fastreg.models.linear.cox import CoxRegression
from fastreg.models.linear.glm import GLM, GammaRegressor, PoissonRegressor, TweedieRegressor
from fastreg.models.linear.group_lasso import GroupLasso
from fastreg.models.linear.huber_quantile import HuberRegressor, QuantileRegressor
from fastreg.models.linear.lasso import ElasticNet, Lasso
from fastreg.models.linear.lasso_cv import ElasticNetCV, LassoCV
from fastreg.models.linear.lasso_path import enet_path, lasso_path
from fastreg.models.linear.least_squares import LinearRegression, Ridge
from fastreg.models.linear.logistic import LogisticRegression
from fastreg.models.linear.logistic_cv import LogisticRegressionCV
from fastreg.models.linear.multi_task import (
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
)
from fastreg.models.linear.ridge_classifier import RidgeClassifier, RidgeClassifierCV
from fastreg.models.linear.ridge_cv import RidgeCV
from fastreg.models.linear.sgd import SGDClassifier, SGDRegressor
from fastreg.models.linear.svm import LinearSVC
from fastreg.models.loading import load
from fastreg.models.many.by_group import fit_by
from fastreg.models.many.rolling import rolling
from fastreg.models.tables.model import TableModel
from fastreg.problem.moments import Moments
from fastreg.runtime.errors import ConvergenceWarning, RankWarning, SeparationWarning
from fastreg.selection.curves import bias_variance, learning_curve
from fastreg.selection.evaluation import evaluate
from fastreg.selection.path import regularization_path
from fastreg.selection.search import cross_validate, select
from fastreg.selection.splitting import split
from fastreg.solvers.descent.driver import minimize
from fastreg.solvers.descent.methods import BFGS, LBFGS, GradientDescent
from fastreg.sources.streams import stream

def unpickle(name: str, *arguments: object) -> object: ...

__all__ = [
    "BFGS",
    "GLM",
    "LBFGS",
    "Basis",
    "BasisRegression",
    "BayesianRidge",
    "ConvergenceWarning",
    "CoxRegression",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GradientDescent",
    "GroupLasso",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Moments",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "PoissonRegressor",
    "Polynomial",
    "QuantileRegressor",
    "RankWarning",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "SGDClassifier",
    "SGDRegressor",
    "SeparationWarning",
    "TableModel",
    "TweedieRegressor",
    "anova",
    "bias_variance",
    "compare",
    "cross_validate",
    "datasets",
    "enet_path",
    "evaluate",
    "fit_by",
    "lasso_path",
    "learning_curve",
    "load",
    "minimize",
    "plot",
    "regularization_path",
    "rolling",
    "select",
    "split",
    "stream",
    "tradeoff",
]  # fmt: skip
