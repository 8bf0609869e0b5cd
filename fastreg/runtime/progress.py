"""Progress bars, on a terminal or in a notebook. Work within work shows none, so there is one at a time."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_DELAY_SECONDS = 2.0  # shorter work shows no bar
_NO_BAR = contextlib.nullcontext(lambda amount: None)
_within: ContextVar[bool] = ContextVar("fastreg_progress", default=False)


def _is_watched() -> bool:
    ipython = sys.modules.get("IPython")
    in_notebook = hasattr(ipython and ipython.get_ipython(), "kernel")
    return bool(sys.stderr and (in_notebook or sys.stderr.isatty()) and importlib.util.find_spec("tqdm"))


def progress_bar(wanted: bool, **options: Any) -> contextlib.AbstractContextManager[Callable[[float], Any]]:
    """A function that advances a bar. It needs the `progress` extra."""
    return _shown(options) if wanted and not _within.get() and _is_watched() else _NO_BAR


@contextlib.contextmanager
def _shown(options: dict[str, Any]) -> Iterator[Callable[[float], Any]]:
    from tqdm import tqdm

    _within.set(True)
    try:
        with tqdm(**{"leave": False, "delay": _DELAY_SECONDS, **options}) as bar:
            yield bar.update
    finally:
        _within.set(False)
