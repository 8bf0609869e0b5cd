"""`load`, and the estimators that a file may hold."""

import os
from typing import Any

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
from fastreg.models.many.group_fits import GroupFits
from fastreg.models.tables.model import TableModel
from fastreg.saving.files import read

ESTIMATORS = (
    Basis, BasisRegression, ElasticNet, ElasticNetCV, Lasso, LassoCV, LinearRegression, LinearSVC, LogisticRegression,
    LogisticRegressionCV, Polynomial, Ridge, RidgeCV, SGDClassifier, SGDRegressor, TableModel,
    GLM, GammaRegressor, PoissonRegressor, TweedieRegressor, HuberRegressor, QuantileRegressor,
    GroupLasso, MultiTaskElasticNet, MultiTaskElasticNetCV, MultiTaskLasso, MultiTaskLassoCV,
    RidgeClassifier, RidgeClassifierCV, BayesianRidge, GroupFits, CoxRegression,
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
