"""The base of models that build columns and hand them to another model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastreg.inference.summary import Summary
from fastreg.models.base import Model
from fastreg.runtime.errors import UnavailableError
from fastreg.selection.protocol import is_classifier

_BY_ROW = ("predict_proba", "predict_log_proba", "decision_function")


class Wrapper(Model):
    """The fitted attributes of ``model_``, such as `coef_`, are the wrapper's too."""

    model_: Any

    def _inner(self) -> Any:
        """The unfitted model."""
        raise NotImplementedError

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        """`function` of the inner model's columns for X, a block of rows at a time, with their part of `by_row`."""
        raise NotImplementedError

    def _join(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> np.ndarray:
        self._require_fitted()
        given = {name: values for name, values in by_row.items() if values is not None}
        return np.concatenate(list(self._each(X, function, **given)))

    @property
    def _labels(self) -> bool:  # type: ignore[override]
        return is_classifier(self._inner())

    def __getattr__(self, name: str) -> Any:
        if name in _BY_ROW and hasattr(self._inner(), name):

            def by_row(X: Any) -> Any:
                return self._apply(name, X)

            by_row.__name__ = name
            return by_row
        if (
            name.endswith("_")
            and not name.startswith("_")
            and name != "feature_names_in_"
            and "model_" in self.__dict__
        ):
            return getattr(self.model_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _apply(self, method: str, X: Any) -> np.ndarray:
        return self._join(X, lambda block: getattr(self.model_, method)(block))

    def predict(self, X: Any) -> np.ndarray:
        """One prediction for each row of X."""
        return self._apply("predict", X)

    def _offered(self, method: str) -> Any:
        self._require_fitted()
        if not hasattr(self.model_, method):
            raise UnavailableError(f"{type(self.model_).__name__} has no {method}.")
        return getattr(self.model_, method)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "observation", sample_weight: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for each row: on a new "observation", by default of weight 1, or on its "mean"."""
        interval = self._offered("predict_interval")

        def both(block: Any, **by_row: Any) -> np.ndarray:
            return np.stack(interval(block, level, kind, **by_row), axis=-1)

        bounds = self._join(X, both, sample_weight=sample_weight)
        return bounds[..., 0], bounds[..., 1]

    def summary(self, level: float = 0.95) -> Summary:
        """The inner model's summary, with the terms by name."""
        return self._offered("summary")(level)
