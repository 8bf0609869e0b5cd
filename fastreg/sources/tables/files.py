"""The files of a table: which they are, in what order, and what their folders' names say about them."""

import glob
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_NULL_KEYS = ("NULL", "__HIVE_DEFAULT_PARTITION__")
_GZIP_RATIO = 5  # about how much larger a CSV file is than its compressed form


class Files:
    """`keys` has a value for each file, from the folders named ``key=value`` that lie within the table."""

    def __init__(self, data: Any) -> None:
        paths, roots = [], []
        for item in data if isinstance(data, (list, tuple)) and data else [data]:
            found, root = _matches(item)
            paths += found
            roots.append(root)
        self.paths = [path for path in paths if os.path.getsize(path)]
        if not self.paths:
            raise ValueError(f"{paths[0]} is empty.")
        for path in self.paths:
            _check_gzip(path)
        root = os.path.commonpath(list(map(os.path.abspath, roots)))
        below = (Path(os.path.abspath(path)).parent.relative_to(root).parts for path in self.paths)
        named = [dict(unquote(part).partition("=")[::2] for part in parts if "=" in part[1:]) for parts in below]
        self.keys = {
            key: [None if each.get(key) in _NULL_KEYS else each.get(key) for each in named]
            for key in sorted(set().union(*named))
        }

    def runs(self, most_bytes: int) -> list[list[str]]:
        """Consecutive files, of about `most_bytes` together."""
        runs, room = list[list[str]](), -1
        for path in self.paths:
            size = os.path.getsize(path) * (_GZIP_RATIO if path.lower().endswith((".gz", ".zst")) else 1)
            if size > room:
                runs.append([])
                room = most_bytes
            runs[-1].append(path)
            room -= size
        return runs


def _matches(item: Any) -> tuple[list[str], str]:
    """The files of one path, folder or glob, and the folder that they lie under."""
    if not isinstance(item, (str, os.PathLike)):
        raise TypeError(
            f"A table is a path, a glob, a list of paths, or a pandas or Polars frame; not a {type(item).__name__}."
        )
    path = os.path.expanduser(item)
    if os.path.isfile(path):
        return [path], os.path.dirname(path)
    if os.path.isdir(path):
        root, pattern = path, os.path.join(glob.escape(path), "**", "*.parquet")
    else:
        root, pattern = str(Path(*itertools.takewhile(lambda part: not glob.has_magic(part), Path(path).parts))), path
    spelt_out = any(part.startswith("_") for part in Path(path).parts[len(Path(root).parts) :])
    found = [name for name in glob.glob(pattern, recursive=True) if os.path.isfile(name)]
    found = [name for name in found if spelt_out or not _hidden(Path(os.path.relpath(name, root)).parts)]
    if not found:
        hint = f" For CSV files, pass a glob such as {os.path.join(path, '*.csv')!r}." if os.path.isdir(path) else ""
        raise FileNotFoundError(f"No file matches {pattern}.{hint}")
    return sorted(found, key=_natural), root


def _hidden(parts: Sequence[str]) -> bool:
    """Spark and Dask keep their notes and unfinished parts under such names. A glob already skips those with a dot."""
    return any(part.startswith("_") and "=" not in part for part in parts)


def _natural(path: str) -> list[Any]:
    """So that part 2 comes before part 10."""
    return [(int(piece), piece) if k % 2 else piece for k, piece in enumerate(re.split("([0-9]+)", path))]


def _check_gzip(path: str) -> None:
    """DuckDB does not look at the checksum."""
    if path.lower().endswith(".gz"):
        try:
            with gzip.open(path) as file:
                file.seek(0, os.SEEK_END)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is damaged, or is not gzip: {error}. Fetch it again.") from None
