"""Values as JSON, and back. Only the classes of the schema are ever built."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastreg.design.functions import FUNCTIONS
from fastreg.problem.result import Certificate
from fastreg.runtime.estimator import Estimator
from fastreg.saving.schema import RECORD_NAMES, RECORDS, estimator_parts


def encode(value: Any, where: str) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "fiubU":
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Certificate):
        return {"certificate": encode(list(value), where)}
    if isinstance(value, list | tuple | range):
        items = [encode(item, where) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {"dict": [encode([key, item], where) for key, item in value.items()]}
    if isinstance(value, Estimator) and type(value).__module__.startswith("fastreg."):
        parts = {part: _each(items, where) for part, items in estimator_parts(value).items()}
        return {"estimator": type(value).__name__, **parts}
    if name := RECORD_NAMES.get(type(value)):
        fields = {key: getattr(value, attribute) for key, attribute in RECORDS[name].attributes.items()}
        return {"record": name, "fields": _each(fields, where)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        return {"times": encode(value.view(np.int64), where), "dtype": value.dtype.name}
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "fiubUO":
        order: Any = "F" if array.flags.f_contiguous and array.ndim > 1 else "C"  # sums then round as they did
        flat = array.ravel(order).tolist()
        plain = array.dtype.kind != "O" and (array.dtype.kind != "f" or np.isfinite(array).all())
        dtype = "str" if array.dtype.kind == "U" else array.dtype.name
        return {
            "array": flat if plain else encode(flat, where),
            "dtype": dtype,
            "shape": list(array.shape),
            "order": order,
        }
    for known, function in FUNCTIONS.items():
        if value is function:
            return {"function": known}
    advice = " A saved model holds no code: give Basis its functions by name." if callable(value) else ""
    raise ValueError(f"Cannot save {where}, which holds {value!r}.{advice}")


def _each(items: dict[str, Any], where: str) -> dict[str, Any]:
    return {key: encode(item, f"{where}.{key}") for key, item in items.items()}


def decode(estimators: Mapping[str, type[Estimator]], value: Any) -> Any:
    inner = partial(decode, estimators)
    match value:
        case list():
            return [inner(item) if isinstance(item, list | dict) else item for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"certificate": items}:
            return Certificate(*inner(items))
        case {"times": ticks, "dtype": str(dtype)} if dtype.startswith(("datetime64", "timedelta64")):
            return inner(ticks).view(dtype)
        case {"function": name}:
            return FUNCTIONS[name]
        case {"array": items, "dtype": str(dtype), "shape": shape, "order": order} if (
            dtype.isalnum() and dtype.startswith(("float", "int", "uint", "bool", "str", "object"))
        ):
            # np.array would spread an item that is a tuple over another axis.
            flat = np.fromiter(inner(items), object) if dtype == "object" else np.array(inner(items), dtype=dtype)
            return flat.reshape(shape, order=order)
        case {"record": name, "fields": dict(fields)} if name in RECORDS:
            cls, attributes = RECORDS[name]
            return getattr(cls, "restored", cls)(**{attributes[key]: inner(item) for key, item in fields.items()})
        case {"estimator": name, "params": dict(params), "fitted": dict(fitted), "state": dict(state)} if (
            name in estimators
        ):
            private = {estimators[name].__saved__[key]: item for key, item in state.items()}
            if not all(key.endswith("_") and not key.startswith("_") for key in fitted):
                raise ValueError("it holds an attribute that no fit makes")
            held = {key: inner(item) for key, item in {**fitted, **private}.items()}
            return estimators[name].__restore__({key: inner(item) for key, item in params.items()}, held)
        case dict():
            raise ValueError(f"it holds an unknown kind of value, {str(value)[:60]}")
    return value
