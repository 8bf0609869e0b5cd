"""Progress bars, on stderr."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

_DELAY_SECONDS = 2.0  # shorter work shows no bar


@contextlib.contextmanager
def progress_bar(wanted: bool, **options: Any) -> Iterator[Callable[[float], Any]]:
    """A function that advances a bar. It shows on a terminal only, and only with the `progress` extra."""
    if not (wanted and sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm")):
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(disable=None, leave=False, delay=_DELAY_SECONDS, **options) as bar:
        yield bar.update
