"""The base of the squared-loss models, which fit from rows or from `Moments`."""

from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.vectors import as_weights
from fastreg.inference.estimates import Gaussian
from fastreg.inference.likelihood import note_absorbed
from fastreg.models.base.model import LinearRegressor
from fastreg.models.base.reporting import INTERVAL_KINDS, PENALISED, Reporting
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import KEPT_COLUMNS, Moments, Training, chunk_moments
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.sources.opening import open_training

_NO_FACTOR = (
    "Inference needs the factor of X'X, which this fit did not form. It takes solver='cholesky' or 'qr', "
    "more rows than columns, no constraint, and memory for X'X."
)


class SquaredLossModel(LinearRegressor, Reporting):
    _keeps_column: ClassVar[bool] = False  # whether an N × 1 target gives a 1 × D `coef_`, as in scikit-learn

    def _training(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        arguments.flag("fit_intercept", self.fit_intercept)
        options: dict[str, Any] = {"n_jobs": arguments.jobs(self.n_jobs), "takes_offset": False, "moments": True}
        return open_training(type(self).__name__, X, y, sample_weight, groups, **options)

    def _problem(self, training: Training, penalty: Penalty) -> Problem:
        fit_intercept = arguments.flag("fit_intercept", self.fit_intercept)
        return Problem(training, SQUARED_LOSS, penalty, fit_intercept)

    def _finish(self, training: Training, solution: Solution, **state: Any) -> Self:
        _, names, targets, flat = training.columns()
        estimates: Gaussian | str = PENALISED if self._penalised() else _NO_FACTOR
        factor = solution.factor if solution.centre is None else None  # that of the centred columns
        if estimates is _NO_FACTOR and training.moments and factor and solution.deviance is not None:
            gaussian = Gaussian.of(training.moments, factor, solution.deviance, self.fit_intercept)
            if isinstance(training.rows, Rows):
                note_absorbed(gaussian, training.rows)
            estimates = self._with_covariance(training, solution, gaussian)
        if targets == 1 and not flat and not self._keeps_column:
            flat, state["intercept_"] = True, solution.intercept
        return self._store(solution, flat, names, _estimates=estimates, **state)

    def _with_covariance(self, training: Training, solution: Solution, estimates: Gaussian) -> Gaussian:
        return estimates

    @property
    def sigma_(self) -> Any:
        """The noise's standard deviation at weight 1: √(RSS / residual degrees of freedom)."""
        return self._shaped(self._inference().sigma())

    def _dispersion(self, data: Rows) -> float:
        return float(self._inference().sigma()[0] ** 2)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "observation", sample_weight: Any = None, *, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for each row: on a new "observation", by default of weight 1, or on its "mean"."""
        kind, estimates = arguments.choice("kind", kind, INTERVAL_KINDS), self._inference()
        predicted, spread, reach = self._score_interval(X, level, offset)
        if kind in ("observation", "prediction"):
            weight = as_weights(sample_weight, len(spread))
            with np.errstate(divide="ignore"):
                spread = np.hypot(spread, estimates.sigma() / (np.sqrt(weight)[:, None] if weight.size else 1.0))
        return self._shaped((predicted - reach * spread).T).T, self._shaped((predicted + reach * spread).T).T


class UpdatableModel(SquaredLossModel):
    """One that can add rows exactly, and that cross-validation can solve from each fold's moments."""

    _moments: Moments | None  # None if `partial_fit` cannot continue
    __saved__: ClassVar[dict[str, str]] = {**Reporting.__saved__, "moments": "_moments", "updated": "_updated"}

    def _solve(self, training: Training) -> Solution:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and y; or to `Moments` or a `stream`, passed as X.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection of shape (N, D)
        y : array of shape (N,) or (N, targets)
        sample_weight : array of shape (N,), optional
            A weight of 0 drops the row.
        """
        return self._fit(self._training(X, y, sample_weight))

    def _fit(self, training: Training) -> Self:
        return self._keep(training, self._solve(training))

    def _keep(self, training: Training, solution: Solution) -> Self:
        """Whether `partial_fit` can continue follows from the user's arguments, and never from the route that ran."""
        descended = solution.result.solver in ("gd", "bfgs", "lbfgs") and getattr(self, "solver", "auto") != "auto"
        narrow = training.columns()[0] <= KEPT_COLUMNS and not descended
        has_errors = solution.factor is not None and not (self._penalised() or descended)
        moments = training.summed() if narrow else training.moments if has_errors or training.rows is None else None
        return self._finish(training, solution, _moments=moments, _updated=training.rows is None)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far, and solve again. The result is that of one fit to their `Moments`."""
        training = (
            self._training(X, y, sample_weight)
            if np.shape(y)[:1] != (0,)
            else Training(None, Moments.from_arrays(X, y))
        )
        moments = training.moments or training.source("").reduce(chunk_moments)
        if self.__sklearn_is_fitted__():
            self._check_columns(moments.n_features, moments.feature_names)
            if self._moments is None:
                raise ValueError(
                    "partial_fit adds to the Moments of the earlier rows, and this model has none. fit keeps them for "
                    f"up to {KEPT_COLUMNS} columns, unless solver names a descent method. Give the first rows to "
                    "partial_fit too, in place of fit."
                )
            moments = self._moments + moments
        return self._fit(Training(None, moments))
