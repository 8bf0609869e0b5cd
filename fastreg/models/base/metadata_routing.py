"""scikit-learn's metadata routing. Only its own code, or a user who has switched routing on, comes here."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

_ROUTED = ("fit", "partial_fit", "predict", "predict_proba", "predict_log_proba", "decision_function", "score")
_METADATA = ("sample_weight", "groups", "offset", "strata", "classes")


def _metadata(model: Any, method: str) -> list[str]:
    function = getattr(type(model), method, None)
    return [name for name in _METADATA if function and name in inspect.signature(function).parameters]


def _wants_groups(model: Any) -> bool | None:
    """Groups that are meant for an outer splitter must not trip over a model that has no use for them."""
    if hasattr(routing := getattr(model, "cv", None), "get_metadata_routing"):
        return bool(routing.get_metadata_routing().consumes("split", ["groups"]))  # type: ignore[union-attr]
    return None if getattr(model, "cov_type", None) == "cluster" else False


def request_setter(method: str) -> Callable[..., Any]:
    def set_request(self: Any, **aliases: Any) -> Any:
        import sklearn

        if not sklearn.get_config().get("enable_metadata_routing"):
            raise RuntimeError(
                "This method is only available when metadata routing is enabled. Call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        if unknown := aliases.keys() - set(_metadata(self, method)):
            raise TypeError(
                f"Unexpected args: {unknown} in {method}. Accepted arguments are: {_metadata(self, method)}"
            )
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            if alias != sklearn.utils.metadata_routing.UNCHANGED:
                getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request = request
        return self

    set_request.__name__ = f"set_{method}_request"
    set_request.__doc__ = f"Say which metadata a meta-estimator passes to ``{method}``: True, False, None or a name."
    return set_request


def get_metadata_routing(model: Any) -> Any:
    """The metadata that each method takes, and whether it has asked for them."""
    from sklearn.utils.metadata_routing import MetadataRequest

    if (known := model.__dict__.get("_metadata_request")) is not None:
        return copy.deepcopy(known)
    request = MetadataRequest(owner=type(model).__name__)
    for method in _ROUTED:
        for name in _metadata(model, method):
            getattr(request, method).add_request(param=name, alias=_wants_groups(model) if name == "groups" else None)
    return request
