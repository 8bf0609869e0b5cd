"""Models as versioned JSON. Only the classes listed here are ever built, and none of their code runs on loading.

The format is described in docs/saved-models.md. Renaming a field of these classes changes it.
"""

import hashlib
import importlib
import json
import math
import os
from typing import Any

import numpy as np

from fastreg.core.files import replacing
from fastreg.core.result import Certificate
from fastreg.models.base import Model
from fastreg.models.basis import FUNCTIONS

VERSION = 1
_FORMAT = "fastreg-model"
_HOMES = {
    "models.least_squares": ("LinearRegression", "Ridge"),
    "models.lasso": ("Lasso", "ElasticNet"),
    "models.ridge_cv": ("RidgeCV",),
    "models.lasso_cv": ("LassoCV", "ElasticNetCV"),
    "models.logistic": ("LogisticRegression",),
    "models.logistic_cv": ("LogisticRegressionCV",),
    "models.svm": ("LinearSVC",),
    "models.sgd": ("SGDRegressor", "SGDClassifier"),
    "models.basis": ("Basis",),
    "models.polynomial": ("Polynomial",),
    "models.basis_regression": ("BasisRegression",),
    "models.table": ("TableModel",),
    "sources.tables.columns": ("Column",),
    "sources.tables.source": ("Layout",),
    "inference.estimates": ("Gaussian", "Wald"),
    "solvers.descent.methods": ("GradientDescent", "BFGS", "LBFGS"),
    "solvers.sgd.learner": ("Learner",),
    "solvers.sgd.geometry": ("Census",),
    "core.columns": ("ColumnStats",),
    "core.factor": ("Factor",),
    "core.moments": ("Moments",),
    "core.result": ("Result",),
}
_MODULE_OF = {name: f"fastreg.{module}" for module, names in _HOMES.items() for name in names}
_MOST_KEPT_MOMENTS = 100  # columns; past this they are saved only if partial_fit or Moments made the model


def save(model: Model, path: str | os.PathLike[str]) -> None:
    body = _encode(model, type(model).__name__)
    with replacing(path) as file:
        file.write(
            json.dumps(
                {"format": _FORMAT, "version": VERSION, "sha256": _digest(body), "model": body}, separators=(",", ":")
            )
            + "\n"
        )


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that its ``save`` method wrote. The file is JSON, and no code in it is run.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastreg import Ridge, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 1, 2]).save(pathlib.Path(folder, "model.json"))
    ...     load(pathlib.Path(folder, "model.json")).predict([[3]])
    array([2.])
    """
    name = os.fspath(path)
    with open(path, encoding="utf-8-sig") as file:
        try:
            document = json.load(file)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{name} is damaged, or is not a fastreg model: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError(f"{name} is not a fastreg model.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, newer than the {VERSION} that this fastreg reads. Upgrade fastreg."
        )
    try:
        if version != VERSION or document["sha256"] != _digest(document["model"]):
            raise ValueError("its version or checksum does not match its contents")
        model = _decode(document["model"])
        if not (isinstance(model, Model) and model.__sklearn_is_fitted__()):
            raise ValueError("it holds no fitted model")
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: {error}.") from None
    return model


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def _fields(value: Any) -> dict[str, Any]:
    """Its state, less what is cached, what grows with the rows, and what only a new fit would use."""
    fields = dict(vars(value))
    for name in "roots", "cv_results_":
        fields.pop(name, None)
    for name in "cv", "scoring", "random_state":
        if not isinstance(fields.get(name), int | str | np.integer | None):
            fields[name] = None
    if fields.get("_moments") and not fields["_updated"] and fields["n_features_in_"] > _MOST_KEPT_MOMENTS:
        fields["_moments"] = None
    return fields


def _encode(value: Any, where: str) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "fiubU":
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Certificate):
        return {"certificate": _encode(list(value), where)}
    if isinstance(value, list | tuple | range):
        items = [_encode(item, where) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, dict):
        return {"dict": [_encode([key, item], where) for key, item in value.items()]}
    if _MODULE_OF.get(name := type(value).__name__) == type(value).__module__:
        return {"class": name, "fields": {key: _encode(item, f"{where}.{key}") for key, item in _fields(value).items()}}
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "fiubUO":
        order: Any = "F" if array.flags.f_contiguous and array.ndim > 1 else "C"  # sums then round as they did
        flat = array.ravel(order).tolist()
        plain = array.dtype.kind != "O" and (array.dtype.kind != "f" or np.isfinite(array).all())
        dtype = "str" if array.dtype.kind == "U" else array.dtype.name
        return {
            "array": flat if plain else _encode(flat, where),
            "dtype": dtype,
            "shape": list(array.shape),
            "order": order,
        }
    for known, function in FUNCTIONS.items():
        if value is function:
            return {"function": known}
    advice = " A saved model holds no code: give Basis its functions by name." * callable(value)
    raise ValueError(f"Cannot save {where}, which holds {value!r}.{advice}")


def _decode(value: Any) -> Any:
    match value:
        case list():
            return [_decode(item) if isinstance(item, list | dict) else item for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(_decode(items))
        case {"dict": pairs}:
            return dict(_decode(pairs))
        case {"certificate": items}:
            return Certificate(*_decode(items))
        case {"function": name}:
            return FUNCTIONS[name]
        case {"array": items, "dtype": str(dtype), "shape": shape, "order": order} if (
            dtype.isalnum() and dtype.startswith(("float", "int", "uint", "bool", "str", "object"))
        ):
            return np.array(_decode(items), dtype=dtype).reshape(shape, order=order)
        case {"class": name, "fields": dict(fields)} if name in _MODULE_OF:
            built = object.__new__(getattr(importlib.import_module(_MODULE_OF[name]), name))
            vars(built).update({key: _decode(item) for key, item in fields.items()})
            return built
        case dict():
            raise ValueError(f"it holds an unknown kind of value, {str(value)[:60]}")
    return value
