"""Dask arrays and frames as a `Source`: a pass is a task for each block of rows, and a tree of additions.

X, y and the weights come from one graph. A merge or a shuffle orders its rows anew each time that it runs, so
computing them apart would pair them at random.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fastreg.design.inputs import as_numpy, column_names
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source, merge_all
from fastreg.sources.pairing import is_dask, is_dask_frame, is_shuffled, require_paired
from fastreg.sources.streams import validate_chunk

T = TypeVar("T")

_FAN_IN = 8  # partial results that one task merges, which keeps the tree shallow and each task's memory small
_OTHERS = ("y", "sample_weight", "groups", "offset")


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
    if is_dask_frame(value):
        return list(value.to_delayed(optimize_graph=False))
    return list((value if value.ndim == 1 else value.rechunk({1: -1})).to_delayed(optimize_graph=False).ravel())


def _sizes(value: Any, blocks: Sequence[Any]) -> tuple[int, ...]:
    return _lengths(blocks) if is_dask_frame(value) or np.isnan(value.shape[0]) else value.chunks[0]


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


def _blocks_beside(name: str, value: Any, sizes: tuple[int, ...]) -> list[Any]:
    """`value`, in the blocks of an X with these `sizes`."""
    import dask.array

    if value is None or np.isscalar(value):
        return [value] * len(sizes)
    value = value if is_dask(value) else dask.array.from_array(as_numpy(value), chunks=-1)
    blocks = _blocks(value)
    own = _sizes(value, blocks)
    if sum(own) != sum(sizes):
        raise ValueError(f"X has {sum(sizes):,} rows but {name} has {sum(own):,}: inconsistent numbers of samples.")
    return blocks if own == sizes else _cut(blocks, own, sizes)


def _checked(X: Any) -> Any:
    if is_dask_frame(X) and X.ndim == 2:
        _require_numbers(X)
        return X
    return _rows_of(X)


class DaskSource(Source):
    def __init__(self, X: Any, others: Sequence[Any], n_jobs: int | None, labels: bool) -> None:
        self.names, self.labels, self.n_jobs = column_names(X), labels, n_jobs
        X, named = _checked(X), dict(zip(_OTHERS, others, strict=True))
        require_paired(X, **named)
        self.unsteady = is_shuffled(X)
        blocks = _blocks(X)
        self.sizes = _sizes(X, blocks)
        self.known_rows = sum(self.sizes)
        self.blocks = [blocks, *(_blocks_beside(name, value, self.sizes) for name, value in named.items())]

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


def map_rows(function: Callable[..., np.ndarray], X: Any, offset: Any = None) -> Any:
    """`function` on each block of rows, and on its part of any `offset`, lazily.

    It is tried at once on a row of ones, to learn its shape.
    """
    import dask
    import dask.array

    X = _checked(X)
    require_paired(X, offset=offset)

    def on_block(block: Any, part: Any) -> np.ndarray:
        if not block.shape[0]:
            return example[:0]
        return function(block) if part is None else function(block, offset=part)

    example = on_block(np.ones((1, X.shape[1])), None if offset is None else 0.0)
    if not is_dask_frame(X) and (offset is None or np.isscalar(offset)):  # the sizes of its blocks need not be known
        dropped, chunks = [1] if example.ndim == 1 else [], (X.chunks[0], *example.shape[1:])
        return X.map_blocks(on_block, offset, chunks=chunks, drop_axis=dropped, meta=example[:0], dtype=example.dtype)
    blocks = _blocks(X)
    sizes = _sizes(X, blocks)
    return dask.array.concatenate([
        dask.array.from_delayed(dask.delayed(on_block)(block, part), (size, *example.shape[1:]), meta=example[:0])
        for block, part, size in zip(blocks, _blocks_beside("offset", offset, sizes), sizes, strict=True)
    ])  # fmt: skip
