"""Dask arrays and frames as a `Source`: a pass is a task for each block of rows, and a tree of additions.

X, y and the weights come from one graph. A merge or a shuffle orders its rows anew each time that it runs, so
computing them apart would pair them at random.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fastreg.design.inputs import column_names
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source, merge_all
from fastreg.sources.streams import validate_chunk

T = TypeVar("T")

_FAN_IN = 8
_OTHERS = ("y", "sample_weight", "groups", "offset")


def is_dask(value: Any) -> bool:
    return type(value) is not np.ndarray and hasattr(type(value), "__dask_graph__")


def _is_frame(value: Any) -> bool:
    return hasattr(value, "to_dask_array")


def _require_numbers(X: Any) -> None:
    for name, dtype in X.dtypes.items():
        if dtype.kind not in "fiub":
            raise ValueError(f"X must hold numbers, but column {name!r} has dtype {dtype}. Encode it as numbers first.")


def _rows_of(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but it has {X.ndim}.")
    return X.rechunk({1: -1})


def _lengths(blocks: Sequence[Any]) -> tuple[int, ...]:
    import dask

    return dask.compute(*(dask.delayed(len)(block) for block in blocks))


def _blocks(value: Any) -> list[Any]:
    """Unoptimised: optimising would fuse partitions, and rename the tasks that X and y share."""
    if _is_frame(value):
        return list(value.to_delayed(optimize_graph=False))
    return list((value if value.ndim == 1 else value.rechunk({1: -1})).to_delayed(optimize_graph=False).ravel())


def _sizes(value: Any, blocks: Sequence[Any]) -> tuple[int, ...]:
    return _lengths(blocks) if _is_frame(value) or np.isnan(value.shape[0]) else value.chunks[0]


def _cut(blocks: Sequence[Any], sizes: Sequence[int], wanted: Sequence[int]) -> list[Any]:
    """The same rows in blocks of the `wanted` sizes."""
    import dask

    starts, ends, cut = np.cumsum([0, *sizes]), np.cumsum([0, *wanted]), []
    for first, last in zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True):
        a, b = np.searchsorted(starts, first, "right") - 1, np.searchsorted(starts, last)
        skipped = first - int(starts[a])
        cut.append(dask.delayed(_join)(skipped, skipped + last - first, *blocks[a:b]) if last > first else None)
    return cut


def _join(first: int, last: int, *blocks: Any) -> np.ndarray:
    return np.concatenate([np.asarray(block) for block in blocks])[first:last]


def _on_block(
    function: Callable[[Rows], T], labels: bool, names: Any, number: int, first: int, *parts: Any
) -> T | None:
    chunk = validate_chunk(parts, number, first, n_jobs=1, labels=labels)  # Dask supplies the threads
    if chunk is None:
        return None
    chunk.names = names
    return function(chunk)


def _first_rows(chunk: Rows) -> Rows:
    return chunk.take(np.arange(0, chunk.n_rows, chunk.n_rows // 256 + 1))


def _reorders(frame: Any) -> bool:
    """Whether its rows may come in another order each time that it is computed."""
    return any(
        "Shuffle" in type(step).__name__ or "P2P" in type(step).__name__
        for step in frame.optimize(fuse=False).expr.walk()
    )


class DaskSource(Source):
    def __init__(self, X: Any, others: Sequence[Any], n_jobs: int | None, labels: bool) -> None:
        import dask.array

        self.names, self.labels, self.n_jobs = column_names(X), labels, n_jobs
        if _is_frame(X) and X.ndim == 2:
            _require_numbers(X)
        else:
            X = _rows_of(X)
        self.unsteady = _is_frame(X) and _reorders(X)
        self.blocks = [_blocks(X)]
        self.sizes = _sizes(X, self.blocks[0])
        self.known_rows = sum(self.sizes)
        for name, value in zip(_OTHERS, others, strict=True):
            if value is None or np.isscalar(value):
                self.blocks.append([value] * len(self.sizes))
                continue
            value = value if is_dask(value) else dask.array.from_array(np.asarray(value), chunks=-1)
            blocks = _blocks(value)
            sizes = _sizes(value, blocks)
            if sum(sizes) != self.known_rows:
                raise ValueError(
                    f"X has {self.known_rows:,} rows but {name} has {sum(sizes):,}: inconsistent numbers of samples."
                )
            if self.unsteady and not (_is_frame(value) and sizes == self.sizes):
                raise ValueError(
                    f"X comes from a merge or a shuffle, so its rows have no fixed order to pair {name} with. "
                    f"Make {name} a column of the same frame, or call persist() on the frame first."
                )
            self.blocks.append(blocks if sizes == self.sizes else _cut(blocks, sizes, self.sizes))

    def require_fixed_order(self) -> None:
        if self.unsteady:
            raise ValueError(
                "X comes from a merge or a shuffle, so its rows change places between passes, and held-out rows "
                "would leak into training. Call persist() on the frame first."
            )

    def _tasks(self, function: Callable[[Rows], Any]) -> Iterator[Any]:
        import dask

        task = dask.delayed(partial(_on_block, function, self.labels, self.names), name="fastreg-block", pure=False)
        firsts = np.cumsum([0, *self.sizes]).tolist()
        return (task(k, firsts[k], *parts) for k, parts in enumerate(zip(*self.blocks, strict=True)) if self.sizes[k])

    def chunks(self) -> Iterator[Rows]:
        """Brings the blocks to this process one by one, which only SGD needs."""
        return (task.compute() for task in self._tasks(lambda chunk: chunk))

    @cached_property
    def _head(self) -> Rows:
        for task in self._tasks(_first_rows):
            return task.compute()
        raise ValueError(ALL_WEIGHTS_ZERO)

    def head(self) -> Rows:
        return self._head

    def reduce(self, function: Callable[[Rows], T]) -> T:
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
    import dask
    import dask.array

    if _is_frame(X):
        _require_numbers(X)
    else:
        X = _rows_of(X)
    example = function(np.ones((1, X.shape[1])))

    def on_block(block: Any) -> np.ndarray:
        return function(block) if block.shape[0] else example[:0]

    if not _is_frame(X):
        dropped, chunks = [1] if example.ndim == 1 else [], (X.chunks[0], *example.shape[1:])
        return X.map_blocks(on_block, chunks=chunks, drop_axis=dropped, meta=example[:0], dtype=example.dtype)
    blocks = _blocks(X)
    return dask.array.concatenate([
        dask.array.from_delayed(dask.delayed(on_block)(block), (size, *example.shape[1:]), meta=example[:0])
        for block, size in zip(blocks, _lengths(blocks), strict=True)
    ])  # fmt: skip


def map_with_offset(function: Any, X: Any, offset: Any = None) -> Any:
    """`map_rows` of a function that may take an offset. As one more column, that follows its rows into each block."""
    if np.ndim(offset) == 0:
        given = {} if offset is None else {"offset": offset}
        return map_rows(lambda block: function(block, **given), X)
    import dask.array

    if hasattr(X, "columns"):
        both = X.assign(__offset=offset)
    else:
        both = dask.array.concatenate([X, dask.array.asarray(offset)[:, None]], axis=1).rechunk({1: -1})
    return map_rows(lambda block: function(np.asarray(block)[:, :-1], offset=np.asarray(block)[:, -1]), both)
