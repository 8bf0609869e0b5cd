"""`Lasso` and `ElasticNet`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from fastreg.models.base import updating
from fastreg.models.base.options import is_constrained, penalty_of
from fastreg.models.base.squared_loss import SquaredLossModel
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution, excess_of
from fastreg.runtime import arguments
from fastreg.selection.protocol import Posed, Recipe
from fastreg.solvers.path import PathDriver
from fastreg.solvers.smooth.objective import Start
from fastreg.solvers.solve import solve

_SMOOTH_TOL = 1e-8  # with no L1 term, `tol` bounds a relative error and not a gap, so it is at most ridge's


def elastic_recipe(model: Any, l1_ratio: Any, alpha: float = 1.0) -> Recipe:
    """How to state and solve the elastic net on any training rows. Each model brings its own `_penalty`."""
    arguments.choice("selection", getattr(model, "selection", "cyclic"), ("cyclic", "random"))
    penalty = model._penalty(arguments.number("l1_ratio", l1_ratio, 0, 1, ends="[]"))
    given = getattr(model, "relax", None)
    relax = 1.0 if given is None else arguments.number("relax", given, 0, 1, ends="[]")
    if relax != 1 and penalty.bounds is not None:
        raise ValueError("relax refits without constraints, so it cannot be combined with bounds or positive.")

    def pose(training: Training) -> Posed:
        if not model._multi_output and (training.rows or training.moments):
            model._require_one_target(training)
        posed = model._pose(penalty, training)
        posed.problem.relax = relax
        return posed

    return Recipe(
        model, pose, model._control("cd"), alpha, from_moments=True, ridge_grid_range=1e-3, solve_one=_solve_one
    )


def _solve_one(problem: Problem, control: Control, start: Start | None) -> Solution:
    """With no L1 term, the fit is ridge regression or least squares, and gets their solvers."""
    if not problem.penalty.smooth:
        return solve(problem, control, start)
    solution = solve(problem, control._replace(solver="auto", tol=min(control.tol, _SMOOTH_TOL)))
    solution.attributes.setdefault("dual_gap_", excess_of(solution.result.certificate))
    return solution


def sparse_coef(model: Any) -> Any:
    """`coef_` as a CSR matrix."""
    from scipy.sparse import csr_matrix

    if "coef_" not in vars(model):
        model._require_fitted()
    return csr_matrix(model.coef_)


class ElasticModel(SquaredLossModel):
    """One fit with an L1 or a group penalty."""

    alpha: float
    l1_ratio: float
    _has_path = True
    sparse_coef_ = property(sparse_coef)
    partial_fit = updating.partial_fit

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to X and y, or to `Moments` or a `stream` passed as X. Input is checked whatever `check_input` is."""
        return self._fit(X, y, sample_weight)

    def _penalty(self, l1_ratio: float) -> Penalty:
        return penalty_of(self, l1_ratio, averaged=True)

    def _penalised(self) -> bool:
        return bool(self.alpha or is_constrained(self) or getattr(self, "l1_bound", None) is not None)

    def _recipe(self) -> Recipe:
        arguments.choice("solver", getattr(self, "solver", "auto"), ("auto", "cd"))
        recipe = elastic_recipe(self, self.l1_ratio, arguments.number("alpha", self.alpha))
        recipe.refit = self._refit
        return recipe


@dataclass(eq=False, repr=False)
class ElasticNet(ElasticModel):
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
    bounds : (lower, upper), optional
        On the coefficients: each a number, None, or one for each column.
    relax : float in [0, 1], optional
        glmnet's gamma: the answer is relax × the penalised fit + (1 − relax) × least squares on its columns.
    tol : float
        The largest duality gap, relative to the objective. With no L1 term or bounds, the fit is that of `Ridge`.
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
    bounds: Any = None
    relax: float | None = None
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
class Lasso(ElasticModel):
    """Minimise ‖y − Xw − b‖²/2N + alpha·‖w‖₁, by coordinate descent.

    Parameters
    ----------
    alpha : float
    l1_bound : float, optional
        In place of `alpha`: minimise ‖y − Xw − b‖² subject to ‖w‖₁ ≤ l1_bound. The alpha that gives the same
        fit is then in ``alpha_``. The norm is weighted as the penalty would be.

    The other parameters and the attributes are those of `ElasticNet`, with an `l1_ratio` of 1.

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
    bounds: Any = None
    relax: float | None = None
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

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        if self.l1_bound is not None:
            bound = arguments.number("l1_bound", self.l1_bound, ends="[]")
            if self.alpha != 1.0:
                raise ValueError("Give alpha or l1_bound, not both.")
            recipe.solve = lambda posed: PathDriver(posed.problem, recipe.control).within(bound)
        return recipe
