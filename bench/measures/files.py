"""Fits from Parquet and CSV against DuckDB's time to deliver the batches."""

import itertools
import json
from pathlib import Path

import duckdb
import pyarrow
import pyarrow.csv

import fastreg
from bench.timing import in_new_process

_FILE_ROWS, _COLUMNS = 1_000_000, 20
_MEASURE = """
import json, duckdb, fastreg
from bench.measures.resources import resident
from bench.timing import timed
files = {files!r}
def fit(): assert fastreg.TableModel(target="y").fit(files).result_.converged
def deliver():
    connection = duckdb.connect(config={{"enable_external_file_cache": False}})
    connection.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '{buffer}'")
    for part in files if {singly} else [files]:
        for _ in connection.read_{suffix}(part).to_arrow_reader({rows}): pass
times = [timed({call}).seconds for _ in range(3)]
print(json.dumps([min(times), resident("VmHWM")]))
"""
# DuckDB alone gets the best of these: rows in a batch, its buffer, and whether each file is a query of its own.
_SETTINGS = list(itertools.product((16_384, 122_880), ("1MB", "64MB"), (False, True)))


def _measure(call: str, files: list[str], suffix: str, rows: int, buffer: str, singly: bool) -> list[float]:
    code = _MEASURE.format(call=call, files=files, suffix=suffix, rows=rows, buffer=buffer, singly=singly)
    return json.loads(in_new_process(code).answer.splitlines()[-1])


def _write(folder: Path, suffix: str, count: int) -> list[str]:
    paths = [folder / f"{k:03}.{suffix}" for k in range(count)]
    for k, path in enumerate(paths):
        if not path.exists():
            X, y = fastreg.datasets.make_regression(_FILE_ROWS, _COLUMNS, random_state=k)
            table = pyarrow.table({**{f"x{j}": X[:, j] for j in range(_COLUMNS)}, "y": y})
            if suffix == "csv":
                pyarrow.csv.write_csv(table, path)
            else:
                duckdb.from_arrow(table).write_parquet(str(path))
    return list(map(str, paths))


def main(folder: Path, millions: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, share in ("parquet", 10), ("parquet", 1), ("csv", 20):
        files = _write(folder, suffix, max(millions // share, 1))
        ours, peak = _measure("fit", files, suffix, *_SETTINGS[0])
        theirs = min(_measure("deliver", files, suffix, *setting)[0] for setting in _SETTINGS)
        print(
            f"{suffix}, {len(files) * _FILE_ROWS:,} x {_COLUMNS}: fit {ours:.2f} s, DuckDB alone {theirs:.2f} s, "
            f"ratio {ours / theirs:.2f} (bar 1.3), peak memory {peak / 1e6:,.0f} MB",
            flush=True,
        )
