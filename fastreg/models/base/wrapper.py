"""The base of models that build columns and hand them to another model."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from fastreg.inference.hypotheses import WaldTest
from fastreg.inference.report import Summary
from fastreg.models.base import reporting
from fastreg.models.base.model import Model
from fastreg.runtime.errors import UnavailableError
from fastreg.selection.metrics import RowLosses, own_losses
from fastreg.selection.protocol import is_classifier, is_survival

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

    @property
    def _survival(self) -> bool:  # type: ignore[override]
        return is_survival(self._inner())

    def __getattr__(self, name: str) -> Any:
        if name in _BY_ROW and hasattr(self._inner(), name):

            def by_row(X: Any, *, offset: Any = None) -> Any:
                return self._apply(name, X, offset)

            by_row.__name__ = name
            return by_row
        if self._forwards(name):
            return getattr(self.model_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _forwards(self, name: str) -> bool:
        fitted = name.endswith("_") and not name.startswith("_")
        return fitted and name != "feature_names_in_" and "model_" in self.__dict__

    def __setattr__(self, name: str, value: Any) -> None:
        """An assignment to `coef_` must reach the model that predicts."""
        if self._forwards(name) and name not in self.__dict__ and hasattr(self.model_, name):
            setattr(self.model_, name, value)
        else:
            super().__setattr__(name, value)

    def __copy__(self) -> Self:
        """With a copy of the inner model, or an assignment to the copy's `coef_` would change this model too."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        if "model_" in vars(self):
            vars(twin)["model_"] = copy.copy(self.model_)
        return twin

    def __dir__(self) -> list[str]:
        inner = dir(self.__dict__["model_"]) if "model_" in self.__dict__ else []
        return sorted({*super().__dir__(), *filter(self._forwards, inner)})

    def __fastreg_metrics__(self) -> dict[str, RowLosses]:
        return own_losses(self.__dict__.get("model_", self._inner()))

    def _apply(self, method: str, X: Any, offset: Any = None) -> np.ndarray:
        return self._join(X, lambda block, **by_row: getattr(self.model_, method)(block, **by_row), offset=offset)

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """One prediction for each row of X."""
        return self._apply("predict", X, offset)

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> WaldTest:
        """The inner model's, with the terms by name."""
        return self._offered("wald_test")(hypothesis, value)

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """The inner model's."""
        return self._offered("conf_int")(level)

    def _offered(self, method: str) -> Any:
        self._require_fitted()
        if not hasattr(self.model_, method):
            raise UnavailableError(f"{type(self.model_).__name__} has no {method}.")
        return getattr(self.model_, method)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str | None = None, sample_weight: Any = None, *, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for each row: on a new "observation" where the model has that, or on its "mean"."""
        interval = self._offered("predict_interval")

        kinds = [kind] if kind else []  # each model has its own default

        def both(block: Any, **by_row: Any) -> np.ndarray:
            return np.stack(interval(block, level, *kinds, **by_row), axis=-1)

        bounds = self._join(X, both, sample_weight=sample_weight, offset=offset)
        return bounds[..., 0], bounds[..., 1]

    def summary(self, level: float = 0.95) -> Summary:
        """The inner model's summary, with the terms by name."""
        return self._offered("summary")(level)

    to_frame = reporting.to_frame
    to_markdown = reporting.to_markdown
    to_latex = reporting.to_latex

    def to_sklearn(self) -> Any:
        """Refused: scikit-learn cannot build this model's columns."""
        raise UnavailableError(
            f"scikit-learn cannot express a {type(self).__name__}, which builds its own columns. Its "
            "model_.to_sklearn() predicts from the columns that term_names_ lists."
        )


def innermost(model: Any) -> Any:
    """The model under all wrappers: the fitted one, where there is one."""
    while isinstance(model, Wrapper):
        model = model.__dict__.get("model_", model._inner())
    return model
