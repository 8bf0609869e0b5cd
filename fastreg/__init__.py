"""Fast, exact linear models on Numba kernels.

A name is imported when it is first used, from the module that ``__init__.pyi`` gives for it. So a script loads only the
estimators that it asks for.
"""

import ast
import importlib
import os
import sys
from typing import Any

from fastreg._version import __version__ as __version__


def _modules_by_name() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as stub:
        imports = [node for node in ast.parse(stub.read()).body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


_MODULES = _modules_by_name()
__all__ = sorted(name for name in _MODULES if not name.startswith("_"))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] == __name__:
        return importlib.import_module(f"{__name__}.{name}")
    globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def unpickle(name: str, *arguments: Any) -> Any:
    """The one function that a pickle of this library names: a new instance of a class, whose state then follows."""
    loaded = importlib.import_module("fastreg.runtime.pickling").LOADED
    cls = loaded.get(name) or importlib.import_module("fastreg.saving.moved").class_named(name)
    return cls.__new__(cls, *arguments)


class _EarlierModules:
    """Python asks this last, so only about a module that does not exist, such as one that an old pickle names."""

    @staticmethod
    def find_spec(name: str, *context: Any) -> Any:
        return importlib.import_module("fastreg.saving.moved").find_spec(name) if name.startswith("fastreg.") else None


sys.meta_path.append(_EarlierModules)  # type: ignore[arg-type]
