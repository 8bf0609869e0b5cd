"""What every linear model shares: reading its input, storing a solution, and predicting."""

from typing import Any, Self

import numpy as np

from fastreg.core import arguments
from fastreg.core.data import Arrays, Source
from fastreg.core.errors import warn
from fastreg.core.estimator import Estimator
from fastreg.core.inputs import as_matrix, as_targets, as_weights, column_names, require_finite, require_same_names
from fastreg.core.metrics import r_squared
from fastreg.core.moments import Moments
from fastreg.core.result import Result, Solution
from fastreg.core.scores import scores


class Model(Estimator):
    """An estimator that is fitted to columns and checks that later input has the same ones."""

    n_features_in_: int
    feature_names_in_: np.ndarray

    def _check_columns(self, count: int, names: np.ndarray | None) -> None:
        require_same_names(self.__dict__.get("feature_names_in_"), names)
        if count != self.n_features_in_:
            raise ValueError(f"X has {count} features, but {type(self).__name__} is expecting {self.n_features_in_} features as input.")

    def _matrix(self, X: Any) -> tuple[Any, np.ndarray | None]:
        """Validated X for a fitted model, and its column names."""
        self._require_fitted()
        names = None if type(X) is np.ndarray else column_names(X)
        require_same_names(self.__dict__.get("feature_names_in_"), names)
        matrix = as_matrix(X)
        self._check_columns(matrix.shape[1], None)
        return matrix, names


class LinearModel(Model):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: np.ndarray
    intercept_: Any
    result_: Result
    fit_intercept: bool
    n_jobs: int | None

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Source | Moments:
        """Whatever was passed to ``fit``, as rows or as moments."""
        arguments.flag("fit_intercept", self.fit_intercept)
        n_jobs = arguments.jobs(self.n_jobs)
        if isinstance(X, Moments):
            if y is not None or sample_weight is not None:
                raise ValueError("Moments already hold y and the weights: leave out y and sample_weight.")
            return X
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return Arrays.validate(X, y, sample_weight, n_jobs)

    def _store(self, solution: Solution, flat: bool, names: np.ndarray | None, **state: Any) -> Self:
        for warning in solution.warnings:
            warn(warning)
        coef, intercept = solution.coef, solution.intercept
        return self._commit(
            {
                "coef_": coef[0] if flat else coef,
                "intercept_": intercept[0] if flat else intercept,
                "n_features_in_": coef.shape[1],
                "feature_names_in_": names,
                "result_": solution.result,
                "n_iter_": solution.result.n_iter,
                **solution.attributes,
                **state,
            }
        )

    def _scores(self, X: Any) -> np.ndarray:
        """N × (targets or classes)."""
        matrix, names = self._matrix(X)
        coef, intercept = self._weights()
        return scores(matrix, coef, intercept, arguments.jobs(self.n_jobs), names)

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` as a matrix and `intercept_` as a vector, checked, since users may assign to them."""
        coef = np.atleast_2d(np.asarray(self.coef_, dtype=np.float64))
        if coef.shape[1:] != (self.n_features_in_,):
            raise ValueError(f"coef_ has shape {np.shape(self.coef_)}, but the model has {self.n_features_in_} features.")
        return coef, np.full(len(coef), self.intercept_, dtype=np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(Model):
    """Scored by R²."""

    _multi_output = True

    def predict(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R² of the predictions for X."""
        predicted = np.asarray(self.predict(X))
        predicted = predicted.reshape(len(predicted), -1)
        targets = as_targets(y, len(predicted)).reshape(len(predicted), -1)
        if targets.shape != predicted.shape:
            raise ValueError(f"y has {targets.shape[1]} columns, but the model predicts {predicted.shape[1]}.")
        require_finite("y", targets)
        return r_squared(targets, predicted, as_weights(sample_weight, len(targets)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required, tags.target_tags.multi_output = True, self._multi_output
        return tags


class LinearRegressor(LinearModel, Regressor):
    def predict(self, X: Any) -> np.ndarray:
        """The predicted y for each row of X, in float64."""
        predicted = self._scores(X)
        return predicted[:, 0] if np.ndim(self.coef_) == 1 else predicted
