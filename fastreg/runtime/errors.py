"""Warnings, and the wording that errors share."""

import contextlib
import functools
import importlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any


# The warnings give their public path as their module, since Dask has its own way to pickle every exception.
class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance, or a search ended at the edge of its grid."""

    __module__ = "fastreg"


class RankWarning(UserWarning):
    """Some columns are linearly dependent, so the data do not determine their coefficients."""

    __module__ = "fastreg"


class SeparationWarning(UserWarning):
    """The likelihood has no finite maximum, as where classes are separable or a level has only zero counts."""

    __module__ = "fastreg"


class NotFiniteError(ValueError):
    """The data hold a NaN or an infinity."""


class UnavailableError(ValueError, AttributeError):
    """This fit cannot give what was asked of it. To ``hasattr``, the attribute is absent."""


_collected: ContextVar[list[Warning] | None] = ContextVar("fastreg_warnings", default=None)


@contextlib.contextmanager
def warnings_held() -> Iterator[list[Warning]]:
    """Collect this library's warnings instead of issuing them. Other threads are not affected."""
    caught: list[Warning] = []
    token = _collected.set(caught)
    try:
        yield caught
    finally:
        _collected.reset(token)


@contextlib.contextmanager
def warnings_once(prefix: str) -> Iterator[None]:
    """Hold back the warnings of many fits, and then issue the first of each kind."""
    with warnings_held() as caught:
        yield
    for warning in {type(warning): warning for warning in reversed(caught)}.values():
        warn(type(warning)(f"{prefix}{warning}"))


def warn(warning: Warning) -> None:
    """Issue `warning` at the line that called into the library."""
    if (caught := _collected.get()) is not None:
        caught.append(warning)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("fastreg.", "contextlib")):
        frame, level = frame.f_back, level + 1
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", None)
    if theirs is not None and type(warning) is ConvergenceWarning:  # a filter on it has imported it
        warning = _both(theirs)(*warning.args)
    warnings.warn(warning, stacklevel=level)


@functools.cache
def _both(theirs: type) -> Any:
    members = {"__module__": __name__, "__reduce__": lambda self: (ConvergenceWarning, self.args)}
    return type("ConvergenceWarning", (ConvergenceWarning, theirs), members)


def column_label(column: int, names: Any) -> str:
    """A name in quotes, or a number without them."""
    name = int(column) if names is None else names[column]
    return str(name) if isinstance(name, int) else repr(str(name))


def listing(labels: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(labels[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def optional(module: str, extra: str) -> Any:
    """Import a module that one of the package's extras provides."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from the [{extra}] extra. In fastreg's folder, run: pip install '.[{extra}]'. "
            "The name fastreg on PyPI belongs to another project."
        ) from error
