"""`Lasso` and `ElasticNet`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import Arrays
from fastreg.core.moments import Training
from fastreg.core.objective import Penalty
from fastreg.core.result import Path, Solution
from fastreg.models.squared import SquaredLossModel, UpdatableModel
from fastreg.solvers.auto import is_wide, solve_squared
from fastreg.solvers.lasso.screened import solve_screened
from fastreg.solvers.lasso.solve import alpha_grid, choose_form, lasso_path, solve_bounded, solve_lasso


class ElasticPenalty(SquaredLossModel):
    """The arguments that the elastic net shares with its cross-validated form."""

    penalty_factor: Any
    standardize: bool
    positive: bool
    selection: str

    def _penalty(self, l1_ratio: Any) -> Penalty:
        """Per unit of alpha."""
        share = arguments.number("l1_ratio", l1_ratio, 0, 1, ends="[]")
        arguments.choice("selection", self.selection, ("cyclic", "random"))
        factor = (
            None if self.penalty_factor is None else arguments.non_negative_array("penalty_factor", self.penalty_factor)
        )
        return Penalty(
            share,
            1 - share,
            factor,
            arguments.flag("standardize", self.standardize),
            arguments.flag("positive", self.positive),
        )

    def _solve_at(self, training: Training, penalty: Penalty, alpha: float) -> Solution:
        control = self._control()
        uneven = alpha and penalty.factor is not None and not penalty.factor.all() and is_wide(training)
        if alpha * penalty.l1 == 0 and not penalty.positive and not uneven:
            weight = training.rows.weight_sum if isinstance(training.rows, Arrays) else training.summed().weight_sum
            penalty.weights(np.ones(training.columns()[0]))  # checks the number of factors
            ridge = replace(penalty, l1=0.0, l2=alpha * penalty.l2 * weight)
            solution = solve_squared(
                training, ridge, self.fit_intercept, "auto", replace(control, tol=min(control.tol, 1e-8))
            )
            solution.attributes["dual_gap_"] = solution.result.certificate.value**2
            return solution
        d, _, targets, _ = training.columns()
        previous = self._previous((targets, d))
        if not previous and (screened := solve_screened(training, penalty, alpha, self.fit_intercept, control)):
            return screened
        form = choose_form(training, self.fit_intercept, many_alphas=False)
        return solve_lasso(form, penalty, alpha, control, previous and previous[0])

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix."""
        from scipy.sparse import csr_matrix

        self._require_fitted()
        return csr_matrix(self._weights()[0])


class _Elastic(ElasticPenalty, UpdatableModel):
    alpha: float
    l1_ratio: float
    solver: str

    def _penalised(self) -> bool:
        return bool(self.alpha or self.positive or getattr(self, "l1_bound", None) is not None)

    def _solve(self, training: Training) -> Solution:
        arguments.choice("solver", self.solver, ("auto", "cd"))
        return self._solve_at(training, self._penalty(self.l1_ratio), arguments.number("alpha", self.alpha))

    def _path(self, training: Training, alphas: np.ndarray | int, eps: float | None) -> Path:
        penalty, control = self._penalty(self.l1_ratio), self._control()
        form = choose_form(training, self.fit_intercept, many_alphas=True)
        if isinstance(alphas, int):
            alphas = alpha_grid(form, penalty, control, alphas, eps or 1e-3)
        return lasso_path(form, penalty, alphas, control)


@dataclass(eq=False, repr=False)
class ElasticNet(_Elastic):
    """Minimise ‖y − Xw − b‖²/2N + alpha·l1_ratio·‖w‖₁ + alpha·(1 − l1_ratio)·‖w‖²/2, by coordinate descent.

    Parameters
    ----------
    alpha : float
    l1_ratio : float in [0, 1]
    fit_intercept : bool
    standardize : bool
        Penalise the coefficients of the standardised columns. `coef_` stays in the columns' own units.
    penalty_factor : array of shape (D,), optional
        Multiplies each column's penalty; 0 leaves it unpenalised.
    positive : bool
        Keep every coefficient at or above 0.
    tol : float
        The largest duality gap, relative to the objective.
    max_iter : int, optional
        Sweeps; by default 10,000.
    warm_start : bool
        Start from the last fit.
    solver : "auto" or "cd"
    n_jobs : int, optional
    verbose : bool
    precompute, selection, copy_X, random_state
        Ignored: the solver chooses its form by cost, and is deterministic.

    Attributes
    ----------
    coef_, intercept_, sparse_coef_, result_, n_iter_
    dual_gap_ : float
        Relative to the objective.

    Examples
    --------
    >>> from fastreg import ElasticNet
    >>> ElasticNet(alpha=0.5).fit([[0, 1], [1, 0], [2, 1]], [0, 1, 2]).coef_.round(3)
    array([0.455, 0.   ])
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    positive: bool = False
    tol: float = 1e-6
    max_iter: int | None = None
    warm_start: bool = False
    solver: str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    precompute: Any = False
    selection: str = "cyclic"
    copy_X: bool = True
    random_state: Any = None


@dataclass(eq=False, repr=False)
class Lasso(_Elastic):
    """Minimise ‖y − Xw − b‖²/2N + alpha·‖w‖₁, by coordinate descent.

    Parameters
    ----------
    alpha : float
    l1_bound : float, optional
        In place of `alpha`: minimise ‖y − Xw − b‖² subject to ‖w‖₁ ≤ l1_bound. The alpha that gives the same
        fit is then in ``alpha_``. The norm is weighted as the penalty would be.

    The other parameters and the attributes are those of `ElasticNet`.

    Examples
    --------
    >>> from fastreg import Lasso
    >>> X, y = [[0, 1], [1, 0], [2, 1]], [0, 1, 2]
    >>> Lasso(alpha=0.5).fit(X, y).coef_.round(3)
    array([0.25, 0.  ])
    >>> round(Lasso(l1_bound=0.25).fit(X, y).alpha_, 3)
    0.5
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_bound: float | None = None
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    positive: bool = False
    tol: float = 1e-6
    max_iter: int | None = None
    warm_start: bool = False
    solver: str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    precompute: Any = False
    selection: str = "cyclic"
    copy_X: bool = True
    random_state: Any = None

    l1_ratio = 1.0

    def _solve(self, training: Training) -> Solution:
        if self.l1_bound is None:
            return super()._solve(training)
        bound = arguments.number("l1_bound", self.l1_bound, ends="[]")
        if self.alpha != 1.0:
            raise ValueError("Give alpha or l1_bound, not both.")
        return solve_bounded(
            choose_form(training, self.fit_intercept, many_alphas=True), self._penalty(1.0), bound, self._control()
        )
