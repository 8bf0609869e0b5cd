"""scikit-learn's parameter protocol, without importing scikit-learn."""

import copy
import functools
import inspect
import numbers
import sys
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from fastreg.runtime.pickling import pickled_by_name

T = TypeVar("T")
_CONSTANT_TYPES = (type(None), bool, int, float, str)


class NotFittedError(ValueError, AttributeError):
    """A model was used before ``fit``."""


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


class Estimator:
    """An object whose constructor only stores its arguments, and whose ``fit`` replaces its state whole."""

    __saved__: ClassVar[dict[str, str]] = {}  # from a key in a saved file, to the private attribute that it holds

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("fastreg."):
            pickled_by_name(cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; with `deep`, those of nested estimators too, as ``outer__inner``."""
        params = {name: getattr(self, name) for name in _defaults(type(self))}  # type: ignore[arg-type]
        for name, value in list(params.items()) if deep else ():
            if hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{key}": inner for key, inner in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments by name."""
        known = _defaults(type(self))  # type: ignore[arg-type]
        for key in params:
            if key.partition("__")[0] not in known:
                raise ValueError(
                    f"Invalid parameter {key!r} for {type(self).__name__}. Valid parameters are: {sorted(known)}."
                )
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self))  # type: ignore[arg-type]
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=InputTags())

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            # Code that catches scikit-learn's error has imported it.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @classmethod
    def __restore__(cls, params: dict[str, Any], state: dict[str, Any]) -> Self:
        """From a saved file. An argument that is newer than the file takes its default."""
        known = _defaults(cls)  # type: ignore[arg-type]
        model = cls(**{name: value for name, value in params.items() if name in known})
        vars(model).update({name: value for name, value in params.items() if name not in known})  # the user's own
        return model._commit(state) if state else model

    def _commit(self, state: dict[str, Any]) -> Self:
        """Replace the fitted state. Nothing may fail after this, so that a failed fit changes nothing."""
        attributes = self.__dict__
        for name in (*attributes.pop("_fitted", ()), "_had_offset"):
            attributes.pop(name, None)
        if state.get("feature_names_in_", ()) is None:
            del state["feature_names_in_"]
        attributes.update(state, _fitted=tuple(state))
        return self


def fingerprint(value: Any) -> Any:
    """A hashable that is equal only for equal arguments. A repr is not: it abbreviates arrays."""
    if isinstance(value, Estimator):
        return type(value), fingerprint(list(value.get_params(deep=False).values()))
    if isinstance(value, (list, tuple, range)) or (hasattr(value, "shape") and np.ndim(value)):
        return tuple(map(fingerprint, value))
    return value if value is None or isinstance(value, (str, numbers.Number)) else (type(value), id(value))


def clone(estimator: T) -> T:
    """An unfitted copy of any estimator that follows the protocol, scikit-learn's included."""
    if type(estimator) in _CONSTANT_TYPES:  # most arguments are, and asking them the rest takes time
        return estimator
    if isinstance(estimator, (list, tuple)) and type(estimator) in (list, tuple):
        return type(estimator)(map(clone, estimator))  # type: ignore[return-value]
    if hasattr(estimator, "__sklearn_clone__") and not isinstance(estimator, type):
        return estimator.__sklearn_clone__()
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        twin: Any = type(estimator)(**{name: clone(value) for name, value in estimator.get_params(deep=False).items()})
        if (request := getattr(estimator, "_metadata_request", None)) is not None:
            twin._metadata_request = request
        return twin
    return copy.deepcopy(estimator)
