"""`GroupLasso`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from fastreg.models.base.options import group_numbers, penalty_of
from fastreg.models.linear.lasso import ElasticModel
from fastreg.problem.penalty import Penalty


@dataclass(eq=False, repr=False)
class GroupLasso(ElasticModel):
    """Minimise ‖y − Xw − b‖²/2N + alpha·[(1 − l1_ratio)·Σ √size·‖w_g‖ + l1_ratio·‖w‖₁], over groups g of columns.

    Parameters
    ----------
    groups : array of shape (D,), optional
        A label for each column; a group's columns need not be adjacent. By default each column is a group, and in a
        `TableModel` each factor's levels are.
    alpha : float
    l1_ratio : float in [0, 1]
        Above 0, the sparse-group lasso.
    penalty_factor : array of shape (D,), optional
        Multiplies each column's L1 term, and by its mean each group's norm.
    fit_intercept, standardize, tol, max_iter, n_jobs, verbose
        As for `ElasticNet`.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, result_, n_iter_

    Examples
    --------
    >>> from fastreg import GroupLasso, datasets
    >>> X, _ = datasets.make_regression(200, 4)
    >>> (GroupLasso(["a", "b", "a", "b"], alpha=1.0).fit(X, 3 * X[:, 0]).coef_ != 0).tolist()
    [True, False, True, False]
    """

    groups: Any = None
    alpha: float = 1.0
    l1_ratio: float = 0.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    tol: float = 1e-4
    max_iter: int | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _multi_output = False
    _groups_argument = "groups"

    def _penalty(self, l1_ratio: float) -> Penalty:
        penalty = replace(penalty_of(self, l1_ratio, averaged=True), l2=0.0, group=1 - l1_ratio)
        return penalty if self.groups is None else replace(penalty, groups=group_numbers("groups", self.groups))
