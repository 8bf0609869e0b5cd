"""Progress bars, on stderr."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(wanted: bool, **options: Any) -> Iterator[Callable[[float], Any]]:
    """A function that advances a bar. It shows on a terminal only, and only with the `progress` extra."""
    if not (wanted and importlib.util.find_spec("tqdm")):
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(disable=None, leave=False, **options) as bar:
        yield bar.update
