"""The base of the squared-loss models, which fit from rows or from `Moments`."""

from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.vectors import as_weights
from fastreg.inference.estimates import Gaussian
from fastreg.inference.likelihood import note_absorbed
from fastreg.models.base import LinearRegressor
from fastreg.models.earlier import EarlierRows
from fastreg.models.reporting import INTERVAL_KINDS, PENALISED, Reporting
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Moments, Training, chunk_moments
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
        return Problem(training, SQUARED_LOSS, penalty, fit_intercept, needs_moments=True)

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

    _moments: Moments | None  # None after a fit that never formed them
    _earlier: EarlierRows | None = None  # then, the way back to its rows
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
        return self._fit(self._training(X, y, sample_weight), X)

    def _fit(self, training: Training, X: Any = None) -> Self:
        solution = self._solve(training)
        earlier = EarlierRows(X, training) if training.in_memory() and training.moments is None else None
        state = {"_moments": training.moments, "_updated": training.rows is None, "_earlier": earlier}
        return self._finish(training, solution, **state)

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
            earlier: Any = self._moments or (self._earlier and self._earlier.moments())
            if earlier is None:
                raise ValueError(
                    "partial_fit continues from the Moments of the earlier rows, and this model holds none: they "
                    "were too large to save, or fit did not need them and its X has since been changed or freed. "
                    "Start with partial_fit instead of fit."
                )
            moments = earlier + moments
        return self._fit(Training(None, moments))
