"""`GroupLasso`, and the multi-task models, which share its penalty."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from fastreg.design.vectors import flatten_column
from fastreg.models.base.options import penalty_of
from fastreg.models.base.squared_loss import UpdatableModel
from fastreg.models.linear.lasso import ElasticPenalty
from fastreg.models.linear.lasso_cv import ElasticCV
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.result import Solution
from fastreg.runtime import arguments
from fastreg.selection.protocol import Posed, Recipe


class _OnGroups(ElasticPenalty):
    selection, positive = "cyclic", False
    relax: float | None = None

    def _penalty(self, l1_ratio: float) -> Penalty:
        """Each column is a group across the targets."""
        penalty = penalty_of(self, l1_ratio, averaged=True)
        if penalty.bounds is not None or self.relax is not None:
            raise ValueError(f"{type(self).__name__} takes no bounds, positive or relax.")
        return replace(penalty, l1=0.0, group=l1_ratio)

    def _recipe(self, l1_ratio: Any, alpha: float = 1.0) -> Recipe:
        arguments.choice("selection", self.selection, ("cyclic", "random"))
        penalty = self._penalty(arguments.number("l1_ratio", l1_ratio, 0, 1, ends="[]"))
        return Recipe(
            self,
            lambda training: self._pose(training, penalty),
            self._control("cd"),
            alpha,
            from_moments=True,
            smooth_eps=1e-3,
        )

    def _pose(self, training: Training, penalty: Penalty) -> Posed:
        return Posed(self._problem(training, penalty))


class _OneFit(_OnGroups, UpdatableModel):
    alpha: float
    l1_ratio: float

    def _penalised(self) -> bool:
        return bool(self.alpha)

    def __fastreg_recipe__(self) -> Recipe:
        return replace(self._recipe(self.l1_ratio, arguments.number("alpha", self.alpha)), refit=self._fit)

    def _solve(self, training: Training) -> Solution:
        recipe = self.__fastreg_recipe__()
        return self._solve_at(training, recipe, recipe.strength)


@dataclass(eq=False, repr=False)
class GroupLasso(_OneFit):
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

    def _penalty(self, l1_ratio: float) -> Penalty:
        penalty = replace(penalty_of(self, l1_ratio, averaged=True), l2=0.0, group=1 - l1_ratio)
        if self.groups is None:
            return penalty
        labels = np.array(self.groups, dtype=object)
        numbers: dict[Any, int] = {}
        try:
            codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()], np.int64)
        except TypeError:
            codes = np.empty(0, np.int64)
        if labels.ndim != 1 or codes.size != labels.size:
            raise ValueError(f"groups must hold one label for each column, such as [0, 0, 1], not {self.groups!r}.")
        for label, code in numbers.items():
            if label is None or ((label == label) is not True and (label == label) is not np.True_):
                raise ValueError(f"groups has a missing label ({label!r}) for column {np.argmax(codes == code)}.")
        return replace(penalty, groups=codes)

    def _pose(self, training: Training, penalty: Penalty) -> Posed:
        if (training.rows or training.moments) and (targets := training.columns()[2]) > 1:
            raise ValueError(f"GroupLasso fits one target, but y has {targets} columns. See MultiTaskLasso.")
        return super()._pose(training, penalty)

    def _solve(self, training: Training) -> Solution:
        if not training.columns()[3] and training.columns()[2] == 1:
            flatten_column(np.empty((0, 1)))
        return super()._solve(training)


class _ManyTargets(_OnGroups):
    _multi_output = _keeps_column = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags


@dataclass(eq=False, repr=False)
class _MultiTask(_ManyTargets, _OneFit):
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

    def _solve(self, training: Training) -> Solution:
        if training.columns()[3]:
            raise ValueError(f"For mono-task outputs, use {type(self).__name__.removeprefix('MultiTask')}.")
        return super()._solve(training)


@dataclass(eq=False, repr=False)
class MultiTaskLasso(_MultiTask):
    """Minimise ‖Y − XW − b‖²/2N + alpha·Σ_j ‖W_j‖, so that all targets use the same columns j.

    The parameters and attributes are those of `ElasticNet`; ``coef_`` has a row for each target.

    Examples
    --------
    >>> from fastreg import MultiTaskLasso
    >>> MultiTaskLasso(0.1).fit([[0, 1], [1, 2], [2, 4]], [[0, 0], [1, 1], [2, 3]]).coef_.round(2)
    array([[0.  , 0.61],
           [0.  , 0.95]])
    """

    l1_ratio = 1.0


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskElasticNet(_MultiTask):
    """`MultiTaskLasso` with `l1_ratio` of its penalty, and the rest ‖W‖²/2."""

    l1_ratio: float = 0.5


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskLassoCV(_ManyTargets, ElasticCV):
    """`MultiTaskLasso` with its alpha chosen as in `LassoCV`."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and several targets y, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        return self._search(X, y, sample_weight, groups, np.ones(1))


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskElasticNetCV(_ManyTargets, ElasticCV):
    """`MultiTaskElasticNet` with its alpha and `l1_ratio` chosen as in `ElasticNetCV`."""

    l1_ratio: Any = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and several targets y, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        ratios = arguments.non_negative_array("l1_ratio", self.l1_ratio)
        return self._search(X, y, sample_weight, groups, ratios, l1_ratio_=None)
