"""Models as versioned JSON files. No code in one is ever run."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from fastreg.runtime.estimator import Estimator
from fastreg.runtime.files import replacing
from fastreg.saving import version1
from fastreg.saving.schema import VERSION
from fastreg.saving.values import decode, encode

_FORMAT = "fastreg-model"


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    body = encode(model, type(model).__name__)
    document = {"format": _FORMAT, "version": VERSION, "sha256": _digest(body), "model": body}
    with replacing(path) as file:
        file.write(json.dumps(document, separators=(",", ":")) + "\n")


def read(path: str | os.PathLike[str], estimators: Mapping[str, type[Estimator]]) -> Any:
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
        if version not in range(1, VERSION + 1) or document["sha256"] != _digest(document["model"]):
            raise ValueError("its version or checksum does not match its contents")
        model = decode(estimators, version1.upgraded(document["model"]) if version == 1 else document["model"])
        if not (isinstance(model, Estimator) and model.__sklearn_is_fitted__()):
            raise ValueError("it holds no fitted model")
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: {error}.") from None
    return model


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()).hexdigest()
