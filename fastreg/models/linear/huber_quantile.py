"""`HuberRegressor` and `QuantileRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastreg.inference.huber import huber_estimates
from fastreg.inference.meat import Sandwich
from fastreg.inference.quantiles import quantile_estimates
from fastreg.models.base.loss_regressor import LossRegressor
from fastreg.models.base.options import penalty_of
from fastreg.models.base.reporting import PENALISED, mean_interval
from fastreg.problem.losses.huber import Huber
from fastreg.problem.losses.pinball import Pinball
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.selection.metrics import RowLosses
from fastreg.selection.protocol import Posed, Recipe

_PROGRAM_SOLVERS = ("auto", "highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")


class _MEstimator(LossRegressor):
    """Its loss is no likelihood, so its standard errors are a sandwich."""

    _needs_hessian = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X. `groups` are the clusters for ``cov_type="cluster"``."""
        sandwich = Sandwich.of(self, groups)
        if sandwich.needs_leverage:
            raise ValueError(f"cov_type={sandwich.cov_type!r} is for least squares and the GLMs. Use 'HC1'.")
        if sandwich.correlated and self._penalised():
            raise ValueError(f"cov_type={sandwich.cov_type!r} needs a fit with no penalty: pass alpha=0.")
        return self._fit(X, y, sample_weight, groups)

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "mean") -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on each row's fitted value."""
        return mean_interval(self, X, level, kind, None)

    def _dispersion(self, data: Rows) -> float:
        residuals = (data.y - data.scores(*self._weights()))[:, 0]
        return float(data.weights @ residuals**2) / self._inference().residual_degrees


@dataclass(eq=False, repr=False, kw_only=True)
class HuberRegressor(_MEstimator):
    """Minimise Σ [σ + σ·H((y − Xw − b)/σ)] + alpha·‖w‖² over w, b and σ, for H(z) = z² up to |z| = ε, then linear.

    Parameters
    ----------
    epsilon : float, at least 1
    alpha : float
        At 0, the fit has standard errors.
    fit_intercept, standardize, penalty_factor, bounds
        As for `ElasticNet`.
    cov_type, maxlags, weight_type
        As for `QuantileRegressor`.
    tol : float
        Bounds the Newton decrement, and the relative error of σ.
    max_iter, warm_start, n_jobs, verbose

    Attributes
    ----------
    coef_, intercept_, result_, n_iter_
    scale_ : float
    outliers_ : ndarray of bool
        For rows in memory: those further than ε·σ from the fit.
    stderr_, intercept_stderr_, cov_, tvalues_, pvalues_
        With no penalty.

    Examples
    --------
    >>> from fastreg import HuberRegressor
    >>> x = np.arange(20.0)
    >>> y = 2 * x + np.sin(x) + 100 * (x == 7)
    >>> HuberRegressor().fit(x[:, None], y).coef_.round(1)
    array([2.])
    """

    epsilon: float = 1.35
    alpha: float = 1e-4
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    cov_type: str = "HC1"
    maxlags: int | None = None
    weight_type: str | None = None
    tol: float = 1e-5
    max_iter: int | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False

    def _loss(self, source: Source) -> Huber:
        y = source.head().replace(weight=np.sign(source.head().weight)).typical_targets()
        with np.errstate(all="ignore"):
            apart = np.abs(y - np.median(y))
            spread = next((size for size in (np.median(apart), apart.mean(), abs(y[0])) if 0 < size < np.inf), 1.0)
        return Huber(arguments.number("epsilon", self.epsilon, 1.0), float(spread), float(spread), fixed=False)

    def _own_control(self) -> Control:
        return self._control(scale=2.0)

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        recipe.ridge_grid_range = 1e-7
        return recipe

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        problem, state = posed.problem, dict[str, Any]()
        if not problem.penalty:
            state["_estimates"] = huber_estimates(problem, solution, self.epsilon, Sandwich.of(self))
        if isinstance(data := problem.training.rows, Rows):
            residuals = (data.y - data.scores(solution.coef, solution.intercept))[:, 0]
            state["outliers_"] = np.abs(residuals, out=residuals) > self.epsilon * solution.attributes["scale_"]
        return state


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileRegressor(_MEstimator):
    """Minimise the mean pinball loss + alpha·‖w‖₁, exactly, so that the fit is a `quantile` of y given X.

    Parameters
    ----------
    quantile : float in (0, 1)
    alpha : float
        At 0, the fit has standard errors.
    fit_intercept, standardize, penalty_factor
        As for `ElasticNet`.
    cov_type : "HC1", "HC0", "cluster", "HAC", "DK" or "nonrobust"
        The default allows for noise that differs between rows, and "nonrobust" does not. The others are as for
        `LinearRegression`.
    maxlags, weight_type
        As for `LinearRegression`.
    tol : float
        The relative duality gap past which the fit warns.
    max_iter, n_jobs, verbose
    solver, solver_options
        scikit-learn's are accepted, and all mean an interior-point method that ends on the exact corner.

    Attributes
    ----------
    coef_, intercept_, result_, n_iter_
    stderr_, intercept_stderr_, cov_, tvalues_, pvalues_
        With no penalty.

    Examples
    --------
    >>> from fastreg import QuantileRegressor
    >>> QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [0, 1, 2, 3, 40]).coef_.round(12)
    array([1.])
    """

    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    cov_type: str = "HC1"
    maxlags: int | None = None
    weight_type: str | None = None
    tol: float = 1e-9
    max_iter: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    solver: str = "auto"
    solver_options: Any = None

    def _loss(self, source: Source | None = None) -> Pinball:
        arguments.choice("solver", self.solver, _PROGRAM_SOLVERS)
        return Pinball(arguments.number("quantile", self.quantile, 0, 1, ends="()"))

    def _penalty(self) -> Penalty:
        return penalty_of(self, 1.0, averaged=True)

    def __fastreg_metrics__(self) -> dict[str, RowLosses]:
        return {"pinball": self._loss().of_predictions}

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        if posed.problem.penalty:
            return {"_estimates": PENALISED}
        return {"_estimates": quantile_estimates(posed.problem, solution, self.quantile, Sandwich.of(self))}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the default alpha leaves few coefficients
        return tags
