"""Warnings, and the wording that errors share."""

import contextlib
import importlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance, or a search ended at the edge of its grid."""


class RankWarning(UserWarning):
    """Some columns are linearly dependent, so the data do not determine their coefficients."""


class SeparationWarning(UserWarning):
    """The classes are separable, so the unpenalised likelihood has no finite maximum."""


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
    warnings.warn(warning, stacklevel=level)


def column_label(column: int, names: Any) -> str:
    return str(column) if names is None else repr(str(names[column]))


def listing(labels: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(labels[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def optional(module: str, extra: str) -> Any:
    """Import a module that one of the package's extras provides."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"This needs {module}: install fastreg with its [{extra}] extra.") from error
