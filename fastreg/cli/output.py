"""Results as JSON, CSV and Parquet."""

import contextlib
import csv
import itertools
import json
import math
import sys
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np

from fastreg.runtime.files import replacing
from fastreg.sources.tables.columns import as_number
from fastreg.sources.tables.reader import PARQUET
from fastreg.sources.tables.workbooks import WORKBOOKS


def as_json(value: Any) -> str:
    """Strict JSON, with null for NaN and infinity."""
    return json.dumps(_plain(value), allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_table(
    path: str | None,
    json_rows: bool,
    header: list[str],
    blocks: Iterable[list[Any]],
    examples: dict[str, Any] | None = None,
) -> None:
    """A block has a NumPy or Arrow array for each column. `examples` give the types of those that may be None."""
    remaining = iter(blocks)
    blocks = itertools.chain([next(remaining)], remaining)  # an error in the input comes before any output
    if path and path.lower().endswith(PARQUET) and not json_rows:
        return _write_parquet(path, header, blocks, examples or {})
    if path and path.lower().endswith((*WORKBOOKS, ".gz")):
        raise ValueError(f"Cannot write {path}: the output is CSV, JSON or Parquet.")
    lists = ([each.to_pylist() if hasattr(each, "to_pylist") else each.tolist() for each in block] for block in blocks)
    with replacing(path) if path else contextlib.nullcontext(sys.stdout) as file:
        (_write_json if json_rows else _write_csv)(
            file, header, (row for block in lists for row in zip(*block, strict=True))
        )


def _write_parquet(path: str, header: list[str], blocks: Iterable[list[Any]], examples: dict[str, Any]) -> None:
    import pyarrow.parquet

    types = {name: pyarrow.array(values).type for name, values in examples.items()}
    with replacing(path) as file, contextlib.ExitStack() as stack:
        writer = None
        for block in blocks:
            arrays = [
                pyarrow.array(values, types.get(name), from_pandas=True) if isinstance(values, np.ndarray) else values
                for name, values in zip(header, block, strict=True)
            ]
            table = pyarrow.Table.from_arrays(arrays, header)
            writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(file.buffer, table.schema))
            writer.write_table(table)


def _write_json(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    file.write("[")
    for k, row in enumerate(rows):
        file.write((",\n" if k else "\n") + as_json(dict(zip(header, row, strict=True))))
    file.write("\n]\n")


def _write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # The writer quotes only the line breaks that are in its own terminator. So it gets both, and loses one here.
    writer = csv.writer(SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n")), lineterminator="\r\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe leads it."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) and as_number(value) is None:
        return "'" + value
    return None if value != value else value
