"""Results as JSON and CSV."""

import csv
import json
import math
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np

from fastreg.sources.tables.columns import as_number


def as_json(value: Any) -> str:
    """Strict JSON, with null for NaN and infinity."""
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    file.write("[")
    for k, row in enumerate(rows):
        file.write((",\n" if k else "\n") + as_json(dict(zip(header, row, strict=True))))
    file.write("\n]\n")


def write_csv_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # The writer quotes only the line breaks that are in its own terminator. So it gets both, and loses one here.
    writer = csv.writer(SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n")), lineterminator="\r\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe leads it."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) and as_number(value) is None:
        return "'" + value
    return None if value != value else value
