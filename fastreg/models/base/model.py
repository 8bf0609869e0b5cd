"""What every linear model shares: reading its input, storing a solution, and predicting."""

import copy
import functools
import html
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from fastreg.design.base import Design
from fastreg.design.inputs import as_design, column_names, finite_scores, require_finite, require_same_names
from fastreg.design.vectors import as_offset, as_targets, as_weights, warn_if_misaligned
from fastreg.kernels.small import few_scores
from fastreg.models.base.metadata_routing import Routed
from fastreg.problem.problem import Control
from fastreg.problem.result import Result, Solution
from fastreg.problem.rows import Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.runtime.estimator import Estimator
from fastreg.selection.metrics import r_squared
from fastreg.selection.protocol import takes_offset
from fastreg.selection.sample import Sample
from fastreg.sources.dask import map_rows
from fastreg.sources.opening import open_source
from fastreg.sources.pairing import is_dask, require_paired

_FLOAT = np.dtype(np.float64)
_FEW_VALUES = 512  # up to which setting up the blocked kernel would take longer than a plain loop

F = TypeVar("F", bound=Callable[..., Any])


def lazy_on_dask(method: F) -> F:
    """Make a method of rows return a lazy array for a Dask array or frame."""

    @functools.wraps(method)
    def call(self: "Model", X: Any, **offset: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X, **offset)
        return map_rows(getattr(self._for_dask(X), method.__name__), X, **offset)

    return cast(F, call)


class Model(Estimator, Routed):
    """An estimator that is fitted to columns and checks that later input has the same ones."""

    n_features_in_: int
    feature_names_in_: np.ndarray
    _labels: ClassVar[bool] = False  # y holds class labels

    @property
    def _estimator_type(self) -> str | None:
        """The mark by which scikit-learn knew a classifier before it had tags."""
        return "classifier" if self._labels else "regressor" if hasattr(self, "predict") else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a JSON file, atomically. `fastreg.load` reads it."""
        self._require_fitted()
        from fastreg.saving.files import save

        save(self, path)

    def _repr_html_(self) -> str:
        if self.__sklearn_is_fitted__() and hasattr(self, "summary"):
            return self.summary()._repr_html_()
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _for_dask(self, X: Any) -> Self:
        """Check the columns. Returns a copy for Dask's tasks, which no later fit changes and which runs serially."""
        self._require_fitted()
        self._check_columns(len(X.columns) if hasattr(X, "columns") else X.shape[-1], column_names(X))
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, n_jobs=1)
        return twin

    def _outcomes(self: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> tuple[np.ndarray, Any, Any]:
        """The predictions for X, with the targets and weights that belong to them. Dask makes all three in one pass."""
        if is_dask(X):
            rows = open_source("score", X, y, sample_weight, None, offset, labels=self._labels)
            y, predicted, sample_weight = Sample(rows).outcomes(self._for_dask(X).predict)
            return predicted, y, sample_weight
        require_paired(X, y=y, sample_weight=sample_weight)
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return np.asarray(self.predict(X) if offset is None else self.predict(X, offset=offset)), y, sample_weight

    def _names(self) -> list[str]:
        names = self.__dict__.get("feature_names_in_")
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)

    def _check_columns(self, count: int, names: np.ndarray | None) -> None:
        require_same_names(self.__dict__.get("feature_names_in_"), names)
        if count != self.n_features_in_:
            raise ValueError(
                f"X has {count} features, but {type(self).__name__} is expecting {self.n_features_in_} features as "
                "input."
            )

    def _design(self, X: Any) -> tuple[Design, np.ndarray | None]:
        """Validated X for a fitted model, and its column names."""
        self._require_fitted()
        names = None if type(X) is np.ndarray else column_names(X)
        require_same_names(self.__dict__.get("feature_names_in_"), names)
        design = as_design(X)
        self._check_columns(design.shape.columns, None)
        return design, names


class LinearModel(Model):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    coef_: np.ndarray
    intercept_: Any
    result_: Result
    fit_intercept: bool
    n_jobs: int | None
    tol: Any
    max_iter: Any
    verbose: Any
    _had_offset = False

    def _open(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None) -> Source:
        arguments.flag("fit_intercept", self.fit_intercept)
        return open_source(
            type(self).__name__,
            X,
            y,
            sample_weight,
            groups,
            offset,
            n_jobs=arguments.jobs(self.n_jobs),
            labels=self._labels,
            takes_offset=takes_offset(self),
        )

    def _control(self, solver: Any = "auto", scale: float = 1.0) -> Control:
        max_iter = None if self.max_iter is None else arguments.integer("max_iter", self.max_iter)
        tol, n_jobs = arguments.number("tol", self.tol), arguments.jobs(self.n_jobs)
        return Control(tol, max_iter, bool(self.verbose), n_jobs, solver, scale)

    def _penalised(self) -> bool:
        """Whether the fit depends on how the columns are expressed, and not only on their span."""
        return True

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

    def _scores(self, X: Any, offset: Any = None) -> np.ndarray:
        """N × (targets or classes)."""
        scores = self._linear_scores(X)
        if offset is not None:
            require_paired(X, offset=offset)
            warn_if_misaligned(X, offset=offset)
            if self._labels and scores.shape[1] > 1:
                raise ValueError(
                    "An offset needs two classes: added to the scores of several, it would change nothing."
                )
            return scores + as_offset(offset, len(scores))[:, None]
        if self._had_offset:
            raise ValueError("This model was fitted with an offset, so it needs offset= here too. Pass 0 for none.")
        return scores

    def _linear_scores(self, X: Any) -> np.ndarray:
        if "n_features_in_" not in self.__dict__ and "coef_" in self.__dict__ and "intercept_" in self.__dict__:
            by_hand = copy.copy(self)
            by_hand.n_features_in_ = np.shape(self.coef_)[-1]
            return by_hand._linear_scores(X)
        if type(X) is np.ndarray and 0 < X.size <= _FEW_VALUES and (scores := self._few_scores(X)) is not None:
            return scores
        design, names = self._design(X)
        coef, intercept = self._weights()
        return finite_scores(design, coef, intercept, arguments.jobs(self.n_jobs), names)

    def _few_scores(self, X: np.ndarray) -> np.ndarray | None:
        """None for anything but plain float64 arrays: the general way takes those, or says what is wrong."""
        try:
            coef = self.coef_[None] if self.coef_.ndim == 1 else self.coef_
            intercept = np.array(self.intercept_, ndmin=1)
            if not (X.dtype == coef.dtype == intercept.dtype == _FLOAT and X.ndim == 2 and X.flags.aligned):
                return None
            out = np.empty((len(X), len(coef)))
            return out if few_scores(X, coef, intercept, out) and X.shape[1] == self.n_features_in_ else None
        except (AttributeError, TypeError):
            return None

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` as a matrix and `intercept_` as a vector, checked, since users may assign to them."""
        coef = np.array(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_, np.float64, ndmin=2)  # type: ignore[attr-defined]
        if coef.shape[1:] != (self.n_features_in_,):
            raise ValueError(
                f"coef_ has shape {np.shape(self.coef_)}, but the model has {self.n_features_in_} features."
            )
        intercept = np.empty(len(coef))
        intercept[:] = self.intercept_
        return coef, intercept

    def _previous(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray] | None:
        """The last fit's weights, if a warm start is asked for and they have this shape."""
        if not (arguments.flag("warm_start", getattr(self, "warm_start", False)) and self.__sklearn_is_fitted__()):
            return None
        coef, intercept = self._weights()
        return (coef, intercept) if coef.shape == shape and np.isfinite(coef).all() else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(Model):
    """Scored by R²."""

    _multi_output: ClassVar[bool] = True

    def predict(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R² of the predictions for X."""
        return self._score_of(*self._outcomes(X, y, sample_weight))

    def _score_of(self, predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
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
    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The predicted y for each row of X, in float64, plus any `offset`."""
        predicted = self._scores(X, offset)
        return predicted[:, 0] if np.ndim(self.coef_) == 1 or hasattr(self.coef_, "toarray") else predicted


class Sparsifiable(LinearModel):
    def sparsify(self) -> Self:
        """Hold `coef_` as a CSR matrix."""
        from scipy.sparse import csr_matrix

        self._require_fitted()
        self.coef_ = csr_matrix(self._weights()[0])
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        self._require_fitted()
        self.coef_ = self._weights()[0] if self._labels else self._weights()[0][0]
        return self
