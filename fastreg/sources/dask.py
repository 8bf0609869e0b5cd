"""Dask arrays and frames as a `Source`: a pass is a task for each block of rows, and a tree of additions."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fastreg.core.data import ALL_WEIGHTS_ZERO, Arrays, Source, merge_all
from fastreg.core.inputs import column_names
from fastreg.sources.streams import validate_chunk

T = TypeVar("T")

_FAN_IN = 8


def is_dask(value: Any) -> bool:
    return type(value) is not np.ndarray and hasattr(type(value), "__dask_graph__")


def _numeric(X: Any) -> Any:
    """A frame's columns in one float dtype."""
    for name, dtype in X.dtypes.items():
        if dtype.kind not in "fiub":
            raise ValueError(f"X must hold numbers, but column {name!r} has dtype {dtype}. Encode it as numbers first.")
    return X if all(dtype == np.float32 for dtype in X.dtypes) else X.astype(np.float64)


def _array(value: Any) -> Any:
    """Any array or frame as a Dask array whose block sizes are known."""
    import dask.array

    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=True)
    array = value if is_dask(value) else dask.array.from_array(np.asarray(value), chunks=-1)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _rows_of(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but it has {X.ndim}.")
    return X.rechunk({1: -1})


def _on_block(
    function: Callable[[Arrays], T], labels: bool, names: Any, number: int, offset: int, *parts: Any
) -> T | None:
    chunk = validate_chunk(parts, number, offset, n_jobs=1, labels=labels)  # Dask supplies the threads
    if chunk is None:
        return None
    chunk.names = names
    return function(chunk)


def _first_rows(chunk: Arrays) -> Arrays:
    return chunk.take(np.arange(0, chunk.n_rows, chunk.n_rows // 256 + 1))


class DaskSource(Source):
    def __init__(self, X: Any, y: Any, sample_weight: Any, groups: Any, n_jobs: int | None, labels: bool) -> None:
        self.names, self.labels, self.n_jobs = column_names(X), labels, n_jobs
        X = _rows_of(_array(_numeric(X) if hasattr(X, "dtypes") and X.ndim == 2 else X))
        self.known_rows, self.sizes = X.shape[0], X.chunks[0]
        self.blocks = [X.to_delayed().ravel()]
        for name, value in ("y", y), ("sample_weight", sample_weight), ("groups", groups):
            if value is None or np.isscalar(value):
                self.blocks.append([value] * len(self.sizes))
                continue
            array = _array(value)
            if array.shape[0] != X.shape[0]:
                raise ValueError(
                    f"X has {X.shape[0]:,} rows but {name} has {array.shape[0]:,}: inconsistent numbers of samples."
                )
            self.blocks.append(array.rechunk((self.sizes, *array.shape[1:])).to_delayed().ravel())

    def _tasks(self, function: Callable[[Arrays], Any]) -> Iterator[Any]:
        import dask

        task = dask.delayed(partial(_on_block, function, self.labels, self.names), name="fastreg-block", pure=False)
        offsets = np.cumsum([0, *self.sizes]).tolist()
        return (task(k, offsets[k], *parts) for k, parts in enumerate(zip(*self.blocks, strict=True)) if self.sizes[k])

    def chunks(self) -> Iterator[Arrays]:
        """Brings the blocks to this process one by one, which only SGD needs."""
        return (task.compute() for task in self._tasks(lambda chunk: chunk))

    @cached_property
    def _head(self) -> Arrays:
        for task in self._tasks(_first_rows):
            return task.compute()
        raise ValueError(ALL_WEIGHTS_ZERO)

    def head(self) -> Arrays:
        return self._head

    def reduce(self, function: Callable[[Arrays], T]) -> T:
        import dask

        level = list(self._tasks(function))
        while len(level) > 1:
            level = [dask.delayed(merge_all)(level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        total = level[0].compute() if level else None
        if total is None:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return total


def map_rows(function: Callable[[Any], np.ndarray], X: Any) -> Any:
    """`function` on each block of rows, lazily. It is tried at once on a row of ones, to learn its shape."""
    if hasattr(X, "to_dask_array"):
        X = _numeric(X).to_dask_array(lengths=True)
    X = _rows_of(X)
    example = function(np.ones((1, X.shape[1])))

    def on_block(block: Any) -> np.ndarray:
        return function(block) if block.shape[0] else example[:0]

    dropped = [1] if example.ndim == 1 else []
    return X.map_blocks(
        on_block, chunks=(X.chunks[0], *example.shape[1:]), drop_axis=dropped, meta=example[:0], dtype=example.dtype
    )
