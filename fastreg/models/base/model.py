"""What every estimator on columns shares: checks of its input, saving, and scikit-learn's conventions."""

import functools
import html
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from fastreg.design.base import Design
from fastreg.design.inputs import as_design, column_names, require_same_names
from fastreg.design.vectors import warn_if_misaligned
from fastreg.models.base.metadata_routing import get_metadata_routing, request_setter
from fastreg.runtime.estimator import Estimator
from fastreg.selection.sample import Sample
from fastreg.sources.dask import map_rows
from fastreg.sources.opening import open_source
from fastreg.sources.pairing import is_dask, require_paired

F = TypeVar("F", bound=Callable[..., Any])


def lazy_on_dask(method: F) -> F:
    """Make a method of rows return a lazy array for a Dask array or frame."""

    @functools.wraps(method)
    def call(self: "Model", X: Any, **offset: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X, **offset)
        return map_rows(getattr(self._for_dask(X), method.__name__), X, **offset)

    return cast(F, call)


class Model(Estimator):
    """An estimator that is fitted to columns and checks that later input has the same ones."""

    n_features_in_: int
    feature_names_in_: np.ndarray
    _labels: ClassVar[bool] = False  # y holds class labels
    _survival: ClassVar[bool] = False  # y holds times and events

    get_metadata_routing = get_metadata_routing
    set_fit_request = request_setter("fit")
    set_partial_fit_request = request_setter("partial_fit")
    set_predict_request = request_setter("predict")
    set_predict_proba_request = request_setter("predict_proba")
    set_predict_log_proba_request = request_setter("predict_log_proba")
    set_decision_function_request = request_setter("decision_function")
    set_score_request = request_setter("score")

    @property
    def _estimator_type(self) -> str | None:
        """The mark by which scikit-learn knew a classifier before it had tags."""
        if self._labels:
            return "classifier"
        return "regressor" if hasattr(self, "predict") and not self._survival else None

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
