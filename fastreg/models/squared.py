"""The base of the squared-loss models, which fit from rows or from `Moments`."""

from typing import Any, ClassVar, Self

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import Arrays
from fastreg.core.moments import Moments, Training, chunk_moments
from fastreg.core.result import Solution
from fastreg.inference.estimates import Gaussian
from fastreg.models.base import LinearRegressor
from fastreg.models.reporting import PENALISED, Reporting
from fastreg.sources.opening import require_alone

_NO_FACTOR = (
    "Inference needs the factor of X'X, which this fit did not form. It takes solver='cholesky' or 'qr', "
    "more rows than columns, and no constraint."
)
_INTERVAL_ROWS = 4096


class SquaredLossModel(LinearRegressor, Reporting):
    _keeps_column: ClassVar[bool] = False  # whether an N × 1 target gives a 1 × D `coef_`, as in scikit-learn

    def _training(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        if isinstance(X, Moments):
            arguments.flag("fit_intercept", self.fit_intercept)
            require_alone(X, y, sample_weight, groups)
            return Training(None, X)
        return Training(self._open(X, y, sample_weight, groups))

    def _finish(self, training: Training, solution: Solution, **state: Any) -> Self:
        _, names, targets, flat = training.columns()
        estimates: Gaussian | str = PENALISED if self._penalised() else _NO_FACTOR
        if estimates is _NO_FACTOR and solution.factor is not None and solution.rss is not None and training.moments:
            estimates = self._with_covariance(
                training, solution, Gaussian.of(training.moments, solution.factor, solution.rss, self.fit_intercept)
            )
        if targets == 1 and not flat and not self._keeps_column:
            flat, state["intercept_"] = True, solution.intercept
        return self._store(solution, flat, names, _estimates=estimates, **state)

    def _with_covariance(self, training: Training, solution: Solution, estimates: Gaussian) -> Gaussian:
        return estimates

    @property
    def sigma_(self) -> Any:
        """The noise's standard deviation at weight 1: √(RSS / residual degrees of freedom)."""
        return self._shaped(self._inference().sigma())

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "observation") -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for each row: on a new "observation" of weight 1, or on its "mean"."""
        kind = arguments.choice("kind", kind, ("observation", "prediction", "mean", "confidence"))
        estimates = self._inference()
        reach, predicted, matrix = estimates.quantile(level), self._scores(X), self._matrix(X)[0]
        blocks = Arrays(matrix, predicted, np.empty(0)).blocks(_INTERVAL_ROWS)
        spread = np.vstack([estimates.score_stderr(block.dense()) for block in blocks])
        if kind in ("observation", "prediction"):
            spread = np.hypot(spread, estimates.sigma())
        return self._shaped((predicted - reach * spread).T).T, self._shaped((predicted + reach * spread).T).T


class UpdatableModel(SquaredLossModel):
    """One that can add rows exactly, and that cross-validation can solve from each fold's moments."""

    _moments: Moments | None  # None after a fit that never formed them

    def _solve(self, training: Training) -> Solution:
        raise NotImplementedError

    def _moment_route(self) -> tuple[None, Self] | None:
        """No basis, and the model to solve; None if its solver reads the rows again and again."""
        return None, self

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
        solution = self._solve(training)
        return self._finish(training, solution, _moments=training.moments, _updated=training.rows is None)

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
                    "partial_fit continues from Moments, and this model holds none: its solver formed none, or "
                    "they were too large to save. Start with partial_fit instead of fit."
                )
            moments = self._moments + moments
        return self._fit(Training(None, moments))
