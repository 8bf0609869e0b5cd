"""`LinearRegression` and `Ridge`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import Arrays
from fastreg.core.errors import UnavailableError
from fastreg.core.moments import Training
from fastreg.core.objective import Penalty
from fastreg.core.result import Path, Solution, path_of, stack
from fastreg.core.threads import blas_threads
from fastreg.inference.estimates import Gaussian
from fastreg.inference.robust import COV_TYPES, robust_roots
from fastreg.models.options import solver_choice
from fastreg.models.squared import UpdatableModel
from fastreg.solvers import auto
from fastreg.solvers.descent.methods import Method
from fastreg.solvers.lasso.solve import choose_form, solve_lasso

_SOLVERS = {
    **{name: name for name in ("auto", "cholesky", "qr", "gd", "bfgs", "lbfgs", "newton", "cd")},
    **dict.fromkeys(("svd", "lsqr", "sparse_cg", "sag", "saga"), "auto"),  # scikit-learn's
}


class _LeastSquares(UpdatableModel):
    solver: Any
    positive: bool

    def _solve_with(self, training: Training, penalty: Penalty, solver: str | Method) -> Solution:
        control = self._control()
        if not (arguments.flag("positive", self.positive) or solver == "cd"):
            return auto.solve_squared(training, penalty, self.fit_intercept, solver, control)
        if self.solver not in ("auto", "cd", "lbfgs"):
            raise ValueError(f"positive=True is solved by coordinate descent: use solver='auto', not {self.solver!r}.")
        form = choose_form(training, self.fit_intercept, many_alphas=True)
        return solve_lasso(
            form, replace(penalty, l2=penalty.l2 / form.weight_sum, positive=self.positive), 1.0, control
        )

    def _moment_route(self) -> tuple[None, Self] | None:
        return (None, self) if solver_choice(self.solver, _SOLVERS) in ("auto", "cholesky", "cd") else None


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(_LeastSquares):
    """Ordinary least squares: minimise ‖y − Xw − b‖².

    Parameters
    ----------
    fit_intercept : bool
    solver : str, GradientDescent, BFGS or LBFGS
        "cholesky" solves the normal equations, and moves to refinement and QR as the condition demands.
        "auto" does the same, but tries L-BFGS first on very many columns. The others are "qr", "gd",
        "bfgs", "lbfgs", "newton" and "cd".
    tol : float
        For the iterative solvers, the error allowed in the predictions, relative to the residual.
    max_iter : int, optional
    positive : bool
        Keep every coefficient at or above 0.
    cov_type : "nonrobust", "HC0", "HC1", "HC2", "HC3" or "cluster"
        The standard errors. All but the first take a second pass; "cluster" needs ``fit(..., groups=)``.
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
    cov_type: str = "nonrobust"
    n_jobs: int | None = None
    verbose: bool = False
    copy_X: bool = True

    _keeps_column = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to `Moments` or a `stream`. `groups` are the clusters for ``cov_type="cluster"``."""
        if groups is not None and self.cov_type != "cluster":
            raise ValueError("groups is used only with cov_type='cluster'.")
        return self._fit(self._training(X, y, sample_weight, groups))

    def _penalised(self) -> bool:
        return bool(self.positive)

    def _ridge_alpha(self) -> float | None:
        """The alpha for the leave-one-out formula, where that applies."""
        return None if self.positive else 0.0

    def _solve(self, training: Training) -> Solution:
        solver = solver_choice(self.solver, _SOLVERS)
        if arguments.choice("cov_type", self.cov_type, COV_TYPES) != "nonrobust":
            training.source(f"cov_type={self.cov_type!r}")
            solver = "cholesky" if solver == "auto" else solver
        return self._solve_with(training, Penalty(), solver)

    def _with_covariance(self, training: Training, solution: Solution, estimates: Gaussian) -> Gaussian:
        if self.cov_type != "nonrobust":
            estimates.cov_type = self.cov_type
            estimates.robust_roots = robust_roots(
                training.source(""), estimates, training.summed().mean * self.fit_intercept, solution.coef
            )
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


@dataclass(eq=False, repr=False)
class Ridge(_LeastSquares):
    """Ridge regression: minimise ‖y − Xw − b‖² + alpha·‖w‖².

    With more columns than rows it solves the N × N system, or runs L-BFGS if that would cost less.

    Parameters
    ----------
    alpha : float, or one for each target
    standardize : bool
        Penalise the coefficients of the standardised columns. `coef_` stays in the columns' own units.
    fit_intercept, solver, tol, max_iter, positive, n_jobs, verbose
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
    solver: Any = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    positive: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    copy_X: bool = True
    random_state: Any = None

    def _penalised(self) -> bool:
        return bool(self.positive or np.any(self.alpha))

    def _penalty(self, alpha: float) -> Penalty:
        return Penalty(l2=alpha, standardize=arguments.flag("standardize", self.standardize))

    def _ridge_alpha(self) -> float | None:
        plain = not (self.positive or self.standardize) and np.ndim(self.alpha) == 0
        return arguments.number("alpha", self.alpha) if plain else None

    def _solve(self, training: Training) -> Solution:
        solver = solver_choice(self.solver, _SOLVERS)
        if np.ndim(self.alpha) == 0 or np.size(self.alpha) == 1:
            alpha = arguments.number("alpha", self.alpha if np.isscalar(self.alpha) else np.ravel(self.alpha)[0])
            solution = self._solve_with(training, self._penalty(alpha), solver)
        else:
            if not isinstance(training.rows, Arrays):
                training.summed()
            alphas = arguments.non_negative_array("alpha", self.alpha, training.columns()[2], "target")
            fits = {alpha: self._solve_with(training, self._penalty(alpha), solver) for alpha in set(alphas)}
            solution = stack(
                [
                    replace(fits[a], coef=fits[a].coef[t : t + 1], intercept=fits[a].intercept[t : t + 1])
                    for t, a in enumerate(alphas)
                ]
            )
        solution.attributes["solver_"] = solution.result.solver
        return solution

    def _path(self, training: Training, alphas: np.ndarray | int, eps: float | None) -> Path:
        if isinstance(alphas, int):
            alphas = auto.ridge_grid(training, self._penalty(1.0), self.fit_intercept, alphas, eps)
        if self.positive or self._moment_route() is None:
            solver = solver_choice(self.solver, _SOLVERS)
            return path_of(alphas, [self._solve_with(training, self._penalty(alpha), solver) for alpha in alphas])
        return auto.ridge_path(training, self._penalty(1.0), self.fit_intercept, alphas, self._control())
