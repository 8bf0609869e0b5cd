"""The multi-task lasso and elastic net, in which all targets use the same columns, and their cross-validated forms."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from fastreg.models.base.options import penalty_of
from fastreg.models.linear.lasso import ElasticModel
from fastreg.models.linear.lasso_cv import ElasticCV
from fastreg.problem.penalty import Penalty


def _across_targets(model: Any, l1_ratio: float) -> Penalty:
    """Each column is a group across the targets."""
    penalty = penalty_of(model, l1_ratio, averaged=True)
    if penalty.bounds is not None or getattr(model, "relax", None) is not None:
        raise ValueError(f"{type(model).__name__} takes no bounds, positive or relax.")
    return replace(penalty, l1=0.0, group=l1_ratio)


@dataclass(eq=False, repr=False)
class MultiTaskLasso(ElasticModel):
    """Minimise ‖Y − XW − b‖²/2N + alpha·Σ_j ‖W_j‖, so that all targets use the same columns j.

    The parameters and attributes are those of `ElasticNet`; ``coef_`` has a row for each target.

    Examples
    --------
    >>> from fastreg import MultiTaskLasso
    >>> MultiTaskLasso(0.1).fit([[0, 1], [1, 2], [2, 4]], [[0, 0], [1, 1], [2, 3]]).coef_.round(2)
    array([[0.  , 0.61],
           [0.  , 0.95]])
    """

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    tol: float = 1e-6
    max_iter: int | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    selection: str = "cyclic"
    copy_X: bool = True
    random_state: Any = None

    l1_ratio = 1.0
    _penalty = _across_targets
    _keeps_column = _several_targets = True


@dataclass(eq=False, repr=False)
class MultiTaskElasticNet(ElasticModel):
    """`MultiTaskLasso` with `l1_ratio` of its penalty, and the rest ‖W‖²/2."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    tol: float = 1e-6
    max_iter: int | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    selection: str = "cyclic"
    copy_X: bool = True
    random_state: Any = None

    _penalty = _across_targets
    _keeps_column = _several_targets = True


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskLassoCV(ElasticCV):
    """`MultiTaskLasso` with its alpha chosen as in `LassoCV`."""

    _penalty = _across_targets
    _multi_output = _keeps_column = _several_targets = True


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskElasticNetCV(ElasticCV):
    """`MultiTaskElasticNet` with its alpha and `l1_ratio` chosen as in `ElasticNetCV`."""

    l1_ratio: Any = 0.5

    _penalty = _across_targets
    _multi_output = _keeps_column = _several_targets = True
