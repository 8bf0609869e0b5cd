"""Fast, exact linear models on Numba kernels.

Names are imported when first used, so that a program pays only for the models that it fits.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "core.errors": ("ConvergenceWarning", "RankWarning", "SeparationWarning"),
    "core.moments": ("Moments",),
    "solvers.descent.driver": ("minimize",),
    "solvers.descent.methods": ("BFGS", "LBFGS", "GradientDescent"),
    "sources.streams": ("stream",),
    "selection.path": ("regularization_path",),
    "selection.splitting": ("split",),
    "selection.search": ("cross_validate", "select"),
    "selection.curves": ("bias_variance", "learning_curve"),
    "selection.evaluation": ("evaluate",),
    "models.least_squares": ("LinearRegression", "Ridge"),
    "models.lasso": ("ElasticNet", "Lasso"),
    "models.logistic": ("LogisticRegression",),
    "models.svm": ("LinearSVC",),
    "models.sgd": ("SGDClassifier", "SGDRegressor"),
    "models.ridge_cv": ("RidgeCV",),
    "models.lasso_cv": ("ElasticNetCV", "LassoCV"),
    "models.logistic_cv": ("LogisticRegressionCV",),
    "models.polynomial": ("Polynomial",),
    "models.basis": ("Basis",),
    "models.basis_regression": ("BasisRegression",),
    "models.table": ("TableModel",),
    "models.saving": ("load",),
    "complexity.report": ("tradeoff",),
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}

__all__ = [
    "BFGS",
    "LBFGS",
    "Basis",
    "BasisRegression",
    "ConvergenceWarning",
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescent",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Moments",
    "Polynomial",
    "RankWarning",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "SeparationWarning",
    "TableModel",
    "bias_variance",
    "cross_validate",
    "datasets",
    "evaluate",
    "learning_curve",
    "load",
    "minimize",
    "plot",
    "regularization_path",
    "select",
    "split",
    "stream",
    "tradeoff",
]

if TYPE_CHECKING:
    from fastreg import datasets, plot
    from fastreg.complexity.report import tradeoff
    from fastreg.core.errors import ConvergenceWarning, RankWarning, SeparationWarning
    from fastreg.core.moments import Moments
    from fastreg.models.basis import Basis
    from fastreg.models.basis_regression import BasisRegression
    from fastreg.models.lasso import ElasticNet, Lasso
    from fastreg.models.lasso_cv import ElasticNetCV, LassoCV
    from fastreg.models.least_squares import LinearRegression, Ridge
    from fastreg.models.logistic import LogisticRegression
    from fastreg.models.logistic_cv import LogisticRegressionCV
    from fastreg.models.polynomial import Polynomial
    from fastreg.models.ridge_cv import RidgeCV
    from fastreg.models.saving import load
    from fastreg.models.sgd import SGDClassifier, SGDRegressor
    from fastreg.models.svm import LinearSVC
    from fastreg.models.table import TableModel
    from fastreg.selection.curves import bias_variance, learning_curve
    from fastreg.selection.evaluation import evaluate
    from fastreg.selection.path import regularization_path
    from fastreg.selection.search import cross_validate, select
    from fastreg.selection.splitting import split
    from fastreg.solvers.descent.driver import minimize
    from fastreg.solvers.descent.methods import BFGS, LBFGS, GradientDescent
    from fastreg.sources.streams import stream


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
