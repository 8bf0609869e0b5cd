"""`LinearRegression` and `Ridge`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.design.sparse import Sparse
from fastreg.inference.gaussian import Gaussian
from fastreg.inference.meat import Sandwich
from fastreg.inference.sandwich import make_robust, residual_slopes
from fastreg.models.base import updating
from fastreg.models.base.options import is_constrained, penalty_of, solver_choice
from fastreg.models.base.small_fit import Deferred, complete, fit_small
from fastreg.models.base.squared_loss import SquaredLossModel
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control
from fastreg.problem.result import Solution, stack
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.threads import blas_threads
from fastreg.selection.protocol import Posed, Recipe
from fastreg.solvers import plan
from fastreg.solvers.solve import solve

_SOLVERS = {
    **{name: name for name in ("auto", "cholesky", "qr", "gd", "bfgs", "lbfgs", "newton", "cd")},
    **dict.fromkeys(("svd", "lsqr", "sparse_cg", "sag", "saga"), "auto"),  # scikit-learn's
}


class _LeastSquares(SquaredLossModel):
    solver: Any
    result_: Any = Deferred()
    rank_: Any = Deferred()
    condition_: Any = Deferred()
    _estimates: Any = Deferred()
    _moments: Any = Deferred()
    _has_path = True
    partial_fit = updating.partial_fit

    def __getstate__(self) -> dict[str, Any]:
        complete(self)
        return self.__dict__.copy()

    def _squares_control(self) -> Control:
        solver = solver_choice(self.solver, _SOLVERS)
        if is_constrained(self):
            if self.solver not in ("auto", "cd", "lbfgs"):
                raise ValueError(
                    f"positive=True and bounds need coordinate descent: use solver='auto', not {self.solver!r}."
                )
            solver = "cd"
        return self._control(solver, scale=2.0)

    def _recipe_for(self, pose: Callable[[Training], Posed], strength: float, parameter: str | None) -> Recipe:
        control = self._squares_control()
        summed = control.solver in ("auto", "cholesky", "cd")  # the others read the rows again and again
        return Recipe(self, pose, control, strength, parameter, summed, self._refit if summed else None, shrinks=True)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(_LeastSquares):
    """Ordinary least squares: minimise ‖y − Xw − b‖².

    Parameters
    ----------
    fit_intercept : bool
    solver : str, GradientDescent, BFGS or LBFGS
        "auto" and "cholesky" solve the normal equations, and move to refinement and QR as the condition
        demands. The others are "qr", "gd", "bfgs", "lbfgs", "newton" and "cd".
    tol : float
        For the iterative solvers, the error allowed in the predictions, relative to the residual.
    max_iter : int, optional
    positive : bool
        Keep every coefficient at or above 0.
    bounds : (lower, upper), optional
        On the coefficients: each a number, None, or one for each column.
    cov_type : "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC" or "DK"
        The standard errors. All but the first take a second pass. "cluster" needs ``fit(..., groups=)``, with one
        column or two. "HAC" is Newey and West's, for rows in order of time, or within the units of a
        `TableModel`'s panel. "DK" is Driscoll and Kraay's, and needs such a panel.
    maxlags : int, optional
        For "HAC" and "DK". By default it is 4·(N/100)^(2/9) for one series, and T^¼ for a panel of T periods.
    weight_type : "frequency", optional
        Each weight is then the number of times that its row occurs, in every statistic.
    n_jobs : int, optional
        Threads. None is all that the process may use.
    verbose : bool
    copy_X : bool
        Ignored: X is neither copied nor changed.

    Attributes
    ----------
    coef_, intercept_, result_
    rank_, condition_
        Of X, once its columns are centred and of unit length. Dependent columns give a `RankWarning`.
    stderr_, intercept_stderr_, tvalues_, pvalues_, sigma_, log_likelihood_, aic_, bic_
        Computed when asked for.

    Examples
    --------
    >>> from fastreg import LinearRegression
    >>> model = LinearRegression().fit([[1], [2], [3], [4]], [3.1, 4.9, 7.2, 8.8])
    >>> model.coef_.round(2), model.stderr_.round(2)
    (array([1.94]), array([0.09]))
    """

    fit_intercept: bool = True
    solver: Any = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    positive: bool = False
    bounds: Any = None
    cov_type: str = "nonrobust"
    maxlags: int | None = None
    weight_type: str | None = None
    n_jobs: int | None = None
    verbose: bool = False
    copy_X: bool = True

    _keeps_column = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to `Moments` or a `stream`. `groups` are the clusters for ``cov_type="cluster"``."""
        classical = groups is None and self.cov_type == "nonrobust" and self.weight_type is None
        if classical and fit_small(self, X, y, sample_weight, 0.0):
            return self
        Sandwich.of(self, groups)
        return self._fit(X, y, sample_weight, groups)

    def _penalised(self) -> bool:
        return is_constrained(self)

    def _recipe(self) -> Recipe:
        penalty = penalty_of(self, 0.0, averaged=False).times(0.0)

        def pose(training: Training) -> Posed:
            posed, data = self._pose(penalty, training), training.in_memory()
            plain = data is not None and type(data.design) is Sparse
            posed.problem.may_defer_inference = plain and self.cov_type == "nonrobust" and self.weight_type is None
            return posed

        return self._recipe_for(pose, 0.0, None)

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        """Sparse rows that were fitted by descent are kept in place of their far larger factor, until it is wanted."""
        problem = posed.problem
        descended = problem.may_defer_inference and solution.factor is None
        if not (descended and plan.choose(problem, self._squares_control()).fallback is plan.Route.DIRECT):
            return super()._describe(posed, solution)
        data = problem.training.source("").head()
        rows = data.replace(X=data.design.matrix.copy(), weight=data.weight.copy(), names=data.names)
        rows.y = data.y.copy()
        direct = LinearRegression(fit_intercept=self.fit_intercept, solver="cholesky", tol=self.tol, n_jobs=self.n_jobs)
        return {"_updated": False, "_pending": partial(_direct_state, direct, rows)}

    def _estimates_of(self, training: Training, solution: Solution) -> Gaussian | str:
        estimates, sandwich = super()._estimates_of(training, solution), Sandwich.of(self)
        if sandwich and isinstance(estimates, Gaussian):
            level = training.summed().mean[solution.coef.shape[1] :] * self.fit_intercept
            slopes = partial(residual_slopes, solution.coef, estimates.centre, level)
            rows = training.source(f"cov_type={self.cov_type!r}")
            make_robust(rows, estimates, sandwich, slopes, estimates.unit_roots())
        return estimates

    @property
    def singular_(self) -> np.ndarray:
        """The singular values of the centred, weighted X, in its own units."""
        factor = self._inference().factor
        if factor.rank == 0:
            raise UnavailableError("Every column is constant.")
        with blas_threads(factor.size**3, self.n_jobs):
            values = np.linalg.svd(factor.in_units(), compute_uv=False)
        return np.append(values, np.zeros(min(factor.size, self._inference().n_samples) - factor.rank))


def _direct_state(unfitted: LinearRegression, rows: Rows) -> dict[str, Any]:
    state = vars(unfitted._refit(Training(rows)))
    return {name: state[name] for name in ("_estimates", "_moments", "rank_", "condition_")}


@dataclass(eq=False, repr=False)
class Ridge(_LeastSquares):
    """Ridge regression: minimise ‖y − Xw − b‖² + alpha·‖w‖².

    With more columns than rows it solves the N × N system, or runs L-BFGS if that would cost less.

    Parameters
    ----------
    alpha : float, or one for each target
    standardize : bool
        Penalise the coefficients of the standardised columns. `coef_` stays in the columns' own units.
    penalty_factor : array of shape (D,), optional
        Multiplies each column's penalty; 0 leaves it unpenalised.
    fit_intercept, solver, tol, max_iter, positive, bounds, n_jobs, verbose
        As for `LinearRegression`.
    copy_X, random_state
        Ignored.

    Attributes
    ----------
    coef_, intercept_, result_, rank_, condition_

    Examples
    --------
    >>> from fastreg import Ridge
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 1, 2]).coef_.round(2)
    array([0.5])
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    solver: Any = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    positive: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    copy_X: bool = True
    random_state: Any = None

    def _penalised(self) -> bool:
        return is_constrained(self) or bool(np.count_nonzero(self.alpha))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and y, which may have several targets; or to `Moments` or a `stream`, passed as X."""
        plain = self.standardize is False and self.penalty_factor is None
        if (
            plain
            and type(self.alpha) in (float, int, np.float64)
            and 0 <= self.alpha < np.inf
            and fit_small(self, X, y, sample_weight, float(self.alpha), solver_="cholesky")
        ):
            return self
        return self._fit(X, y, sample_weight)

    def _alphas(self, targets: int) -> np.ndarray:
        if np.size(self.alpha) == 1:
            return np.array(
                [arguments.number("alpha", self.alpha if np.isscalar(self.alpha) else np.ravel(self.alpha)[0])]
            )
        return arguments.non_negative_array("alpha", self.alpha, targets, "target")

    def _recipe(self) -> Recipe:
        pose = partial(self._pose, penalty_of(self, 0.0, averaged=False))
        if np.size(self.alpha) == 1:
            return self._recipe_for(pose, float(self._alphas(1)[0]), "alpha")
        return replace(self._recipe_for(pose, 1.0, None), solve=self._solve_each_target)

    def __fastreg_recipe__(self) -> Recipe | None:
        return self._recipe() if np.size(self.alpha) == 1 else None

    def _solve_each_target(self, posed: Posed) -> Solution:
        training, control = posed.problem.training, self._squares_control()
        if not isinstance(training.rows, Rows):
            training.summed()
        alphas = self._alphas(training.columns()[2])
        fits = {alpha: solve(posed.problem.at(alpha), control) for alpha in set(alphas)}
        return stack([_of_target(fits[alpha], t) for t, alpha in enumerate(alphas)])

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        return super()._describe(posed, solution) | {"solver_": solution.result.solver}


def _of_target(solution: Solution, t: int) -> Solution:
    return replace(solution, coef=solution.coef[t : t + 1], intercept=solution.intercept[t : t + 1])
