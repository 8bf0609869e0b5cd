"""`load`, and the estimators that a file may hold."""

import os
from typing import Any

from fastreg.models.basis import Basis
from fastreg.models.basis_regression import BasisRegression
from fastreg.models.bayesian_ridge import BayesianRidge
from fastreg.models.glm import GLM, GammaRegressor, PoissonRegressor, TweedieRegressor
from fastreg.models.group_fits import GroupFits
from fastreg.models.groups import (
    GroupLasso,
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
)
from fastreg.models.lasso import ElasticNet, Lasso
from fastreg.models.lasso_cv import ElasticNetCV, LassoCV
from fastreg.models.least_squares import LinearRegression, Ridge
from fastreg.models.logistic import LogisticRegression
from fastreg.models.logistic_cv import LogisticRegressionCV
from fastreg.models.polynomial import Polynomial
from fastreg.models.ridge_classifier import RidgeClassifier, RidgeClassifierCV
from fastreg.models.ridge_cv import RidgeCV
from fastreg.models.robust import HuberRegressor, QuantileRegressor
from fastreg.models.sgd import SGDClassifier, SGDRegressor
from fastreg.models.svm import LinearSVC
from fastreg.models.table import TableModel
from fastreg.saving.files import read

ESTIMATORS = (
    Basis, BasisRegression, ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression, LinearSVC, LogisticRegression,
    LogisticRegressionCV, Polynomial, Ridge, RidgeCV, SGDClassifier, SGDRegressor, TableModel,
    GLM, GammaRegressor, PoissonRegressor, TweedieRegressor, HuberRegressor, QuantileRegressor,
    GroupLasso, MultiTaskElasticNet, MultiTaskElasticNetCV, MultiTaskLasso, MultiTaskLassoCV,
    RidgeClassifier, RidgeClassifierCV, BayesianRidge, GroupFits,
)  # fmt: skip


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that its ``save`` method wrote. The file is JSON, and no code in it is run.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastreg import Ridge, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 1, 2]).save(pathlib.Path(folder, "model.json"))
    ...     load(pathlib.Path(folder, "model.json")).predict([[3]])
    array([2.])
    """
    return read(path, {cls.__name__: cls for cls in ESTIMATORS})
