"""X as one array, of any real dtype and any strides."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from fastreg.design.base import (
    EMPTY,
    NO_ROWS,
    TILED_SCORES,
    Block,
    Design,
    LossPass,
    LossSpace,
    LossSums,
    summed_blocks,
    symmetric,
)
from fastreg.design.cost import Shape
from fastreg.kernels import gram as gram_kernels
from fastreg.kernels.by_columns import column_gradient, column_scores, correlate_columns, sum_columns
from fastreg.kernels.by_rows import GROUP
from fastreg.kernels.columns import (
    SUMMED_COLUMNS,
    SUMMED_ROWS,
    column_medians,
    correlate_rows,
    dense_column_sums,
    dense_correlations,
)
from fastreg.kernels.compensated import dense_residual_sums, residual_space
from fastreg.kernels.gradient import dense_gradient, tiled_gradient
from fastreg.kernels.narrow_gram import is_narrow, narrow_gram, narrow_panel_shape
from fastreg.kernels.panel import new_panel
from fastreg.kernels.products import copy_rows, dense_scores, gather_columns
from fastreg.kernels.sgd.dense import dense_steps
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.runtime.threads import interruptible, parallel_map, row_blocks, thread_count

Piece = tuple[np.ndarray, int, int]  # some rows as an array, the first of them, and the one past the last

_SHARED_WIDTH = 400  # past this, a second matrix of sums costs more than loading each panel twice
_SHARED_NS = 3e5  # less work than this is not worth a second thread
_THREADED_VALUES = 1 << 19  # an X with fewer values is read in less time than it takes to hand half to a thread
_TALL = 4  # rows for each column in a block, from which a strip of columns would waste the lines that it reads
_SCANNED_VALUES = 1 << 20  # values looked at in one go, so that a mask stays small
_STRIP_VALUES = 1 << 18  # values copied in one go, so that they stay in cache
_RUN_ROWS = 1024  # rows of X in Fortran order that are read at a time, whose scores stay in the first-level cache
_TYPICAL_ROWS = 31  # the median of this many rows stands for a column's
_SORTED_COLUMNS = 64  # columns of those rows that are sorted side by side, in the first-level cache
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in step with no period of the rows


@functools.cache
def _even_shares(count: int) -> np.ndarray:
    return np.sort(np.arange(1, count + 1) * _GOLDEN % 1)


def typical_rows(rows: int, weight: np.ndarray, count: int = _TYPICAL_ROWS) -> np.ndarray:
    """The numbers of about `count` rows that stand for all those with weight."""
    shares = _even_shares(count)
    if weight.size and weight.max() * _TYPICAL_ROWS > weight.sum():
        # Off its centre, a heavy row would swamp what the others add to every entry of a Hessian.
        running = np.cumsum(weight)
        return np.searchsorted(running, running[-1] * shares)
    kept = np.flatnonzero(weight) if weight.size and weight.any() and not weight.all() else None
    size = rows if kept is None else kept.size
    places = np.arange(size) if size <= count else (shares * size).astype(np.int64)
    return places if kept is None else kept[places]


class Dense(Design):
    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.shape = Shape(*matrix.shape, matrix.size, False)  # type: ignore[call-arg]
        self.single_precision = matrix.dtype.char == "f"
        self.by_columns = abs(matrix.strides[0]) < abs(matrix.strides[1])

    def _pieces(self, block: Block) -> Iterable[Piece]:
        """The rows of a block as arrays. Each may overwrite the one before."""
        return ((self.matrix[block[0] : block[1]], *block),)

    def take(self, rows: slice | np.ndarray) -> Design:
        X = self.matrix
        if isinstance(rows, slice):
            return Dense(X[rows])
        in_cache = X.flags.c_contiguous and X.size < _THREADED_VALUES
        if not in_cache and X.dtype == np.float64 and _all_within(rows, len(X)):
            part = np.empty((rows.size, X.shape[1]))  # NumPy is several times slower on strided or scattered rows
            copy_rows(X, np.ascontiguousarray(rows), np.zeros(X.shape[1]), part)
            return Dense(part)
        return Dense(X.take(rows, axis=0) if X.flags.c_contiguous else X[rows])

    def select(self, columns: np.ndarray) -> Design:
        X = self.matrix
        return Dense(X.take(columns, axis=1) if X.flags.c_contiguous else X.T[columns].T)

    def stacked(self, others: Sequence[Design]) -> Design:
        return Dense(np.concatenate([part.dense() for part in (self, *others)]))

    def dense(self) -> np.ndarray:
        return self.matrix

    def first_not_finite(self) -> tuple[int, int, float] | None:
        step = max(1, _SCANNED_VALUES // self.shape.columns)
        for start in range(0, self.shape.rows, step):
            part = self.take(slice(start, start + step)).dense()
            bad = ~np.isfinite(part)
            if bad.any():
                row, column = divmod(int(bad.argmax()), self.shape.columns)
                return start + row, column, part[row, column]
        return None

    def guess_mean(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        shift = np.empty(self.shape.columns + y.shape[1])
        gram_kernels.sample_mean(self.matrix, y, weight, shift)
        return shift

    def typical_row(self, weight: np.ndarray) -> np.ndarray:
        median, rows = np.empty(self.shape.columns), typical_rows(self.shape.rows, weight)
        assert rows.size
        column_medians(self.matrix, rows, np.zeros((rows.size, _SORTED_COLUMNS)), median)
        return median

    def column_sums(self, weight: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        n, d = self.shape[:2]
        if not d:
            return np.zeros((2, 0))

        def by_columns(block: Block) -> np.ndarray:
            out = np.zeros((2, d))
            for X, first, last in self._pieces(block):
                sum_columns(X.T, weight[first:last], shift, out)
            return out

        def by_rows(block: Block) -> np.ndarray:
            out, panel = np.zeros((2, padded(d))), self._panel(SUMMED_ROWS, min(d, SUMMED_COLUMNS))
            for X, first, last in self._pieces(block):
                dense_column_sums(X, weight[first:last], shift, panel, out)
            return out[:, :d]

        run, row_ns = (by_columns, 0.3 * d) if self._has_contiguous_columns() else (by_rows, 2 + 0.3 * d)
        return summed_blocks(run, row_blocks(n, row_ns, most=n // 64), n_jobs)

    def gram(self, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        n, width = self.shape.rows, shift.size + 1
        size, row_ns = padded(width), gram_row_ns(width)
        narrow, wide = is_narrow(width, self.by_columns), width > _SHARED_WIDTH
        blocks = row_blocks(n, row_ns, most=max(1 if wide else 2, self.shape.stored // (8 * size * size)))
        sums = aligned_zeros(len(blocks) * size, size).reshape(-1, size, size)
        parts = 1
        if wide and n * row_ns > _SHARED_NS:  # too few blocks for the threads are shared by columns; no sum changes
            parts = min(-(-thread_count(n_jobs) // len(blocks)), width // 64)

        def run(task: int) -> None:
            k, part = divmod(task, parts)
            panels = aligned_zeros(*narrow_panel_shape(n, width)) if narrow else gram_kernels.new_panels(n, width)
            for run_of_rows in interruptible(blocks[k], row_ns / parts, panels.shape[1]):
                for X, first, last in self._pieces(run_of_rows):
                    rows = y[first:last], weight[first:last]
                    if narrow:
                        narrow_gram(X, *rows, shift, panels, sums[k])
                    else:
                        gram_kernels.dense_gram(X, *rows, shift, 0, len(X), part, parts, panels, sums[k])

        parallel_map(run, range(len(blocks) * parts), n_jobs)
        return sums

    def gram_rows(
        self, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, chosen: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        n, width = self.shape.rows, shift.size + 1

        def run(block: Block) -> np.ndarray:
            sums = aligned_zeros(padded(chosen.size) + 1, padded(width))
            panels = new_panel(64, width), new_panel(64, chosen.size)
            for X, first, last in self._pieces(block):
                rows = y[first:last], weight[first:last]
                gram_kernels.dense_gram_rows(X, *rows, shift, chosen, 0, len(X), *panels, sums)
            return sums

        blocks = row_blocks(n, width * (0.3 + 0.04 * chosen.size), most=n // (64 * chosen.size))
        sums = summed_blocks(run, blocks, n_jobs)
        return sums[: chosen.size, :width], sums[-1, :width]

    def _has_contiguous_columns(self) -> bool:
        return (self.by_columns or self.shape.columns == 1) and self.matrix.strides[0] == self.matrix.itemsize

    def _in_runs(self, scores: int) -> bool:
        """Whether a pass for so many `scores` should run down the columns."""
        return scores < TILED_SCORES and self._has_contiguous_columns()

    def _has_contiguous_rows(self) -> bool:
        return not self.by_columns and self.matrix.strides[1] == self.matrix.itemsize

    def _panel(self, rows: int, columns: int) -> np.ndarray:
        """For a kernel that reads contiguous rows in place, which is up to twice as fast as copying them."""
        return NO_ROWS if self._has_contiguous_rows() else new_panel(rows, columns)

    def _rows_at_a_time(self) -> int:
        """For rows that are read once or twice: enough to outweigh a call of the loss, and few enough for the cache."""
        d = self.shape.columns or 1
        if self.by_columns:  # which needs long runs of each column
            return max(8, min(128, 65536 // d) // 8 * 8)
        return max(8, min(256, 16384 // d) // 8 * 8)

    def scores(
        self, coef: np.ndarray, intercept: np.ndarray, shift: np.ndarray | None, n_jobs: int | None
    ) -> tuple[np.ndarray, bool]:
        n, d = self.shape[:2]
        out, wide = np.empty((n, len(coef))), np.zeros((len(coef), padded(d)))
        wide[:, :d] = coef
        centre, rows = np.zeros(d) if shift is None else shift, min(n + -n % GROUP, self._rows_at_a_time())

        def by_columns(block: Block) -> bool:
            f, finite = np.empty((len(coef), _RUN_ROWS)), True
            for X, first, last in self._pieces(block):
                finite &= column_scores(X.T, centre, wide, intercept, f, out[first:last])
            return finite

        def by_rows(block: Block) -> bool:
            space, finite = (self._panel(rows, d), np.empty(rows)), True
            for X, first, last in self._pieces(block):
                finite &= dense_scores(X, centre, wide, intercept, *space, out[first:last])
            return finite

        run, row_ns = (by_columns, 0.5 + 0.3 * d) if self._in_runs(len(coef)) else (by_rows, 3 + 0.4 * d)
        return out, not n or all(parallel_map(run, row_blocks(n, row_ns * len(coef)), n_jobs))

    def correlations(self, residuals: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Threads share tall X by rows, and wide X by columns."""
        X, (n, d) = self.matrix, self.shape[:2]
        threaded = X.size > _THREADED_VALUES
        blocks = row_blocks(n, 4 + 0.4 * d, most=n // (_TALL * d + 1) if threaded else 1)
        width = padded(d // 4 + 1 if threaded and len(blocks) == 1 else d or 1)
        sums = np.zeros((len(blocks), len(residuals), d))

        def run(task: tuple[int, int]) -> None:
            rows, columns = slice(*blocks[task[0]]), slice(task[1], task[1] + width)
            _correlate(X[rows, columns], shift[columns], residuals[:, rows], sums[task[0]], columns)

        parallel_map(run, list(product(range(len(blocks)), range(0, d, width))), n_jobs)
        return sums[0] if len(blocks) == 1 else sums.sum(axis=0)

    def _loss_blocks(self, task: LossPass) -> tuple[Callable[[Block], LossSums], float]:
        count, d = len(task.weights), self.shape.columns
        tiled, intercept = count >= TILED_SCORES, task.weights[:, d].copy()
        in_runs = self._in_runs(count)
        if tiled:
            rows, coef = max(16, min(64, 32768 // (d + 1)) // 8 * 8), aligned_zeros(d, padded(count))
            coef[:, :count] = task.weights[:, :d].T
        else:
            rows, coef = _RUN_ROWS if in_runs else self._rows_at_a_time(), aligned_zeros(count, padded(d))
            coef[:, :d] = task.weights[:, :d]

        def run(block: Block) -> LossSums:
            space = LossSpace(task, rows, padded(count) if tiled else count)
            panel = NO_ROWS if in_runs else (new_panel if tiled else self._panel)(rows, d)
            for X, first, last in self._pieces(block):
                part = task.rows(first, last)
                if tiled:
                    tiled_gradient(X, panel, part, coef, intercept, space.arrays, aligned_zeros(rows, padded(count)))
                elif in_runs:
                    column_gradient(X.T, part, coef, intercept, space.arrays)
                else:
                    dense_gradient(X, panel, part, coef, intercept, space.arrays)
            return space.sums()

        return run, 2.5 * count + d * (0.15 + 0.05 * count)

    def residual_sums(self, y: np.ndarray, weight: np.ndarray, coef: np.ndarray, block: Block) -> tuple[Any, float]:
        d, squares = self.shape.columns, 0.0
        out = np.zeros((2, d + 1))
        for X, first, last in self._pieces(block):
            work = residual_space(len(X), d)
            squares += dense_residual_sums(X, y[first:last], weight[first:last], coef, 0, len(X), work, out)
        return out, squares

    def standardized(self, shift: np.ndarray, root: np.ndarray, scale: np.ndarray) -> Any:
        Z = np.subtract(self.matrix, shift, order="C")
        if (scale != 1).any():
            Z /= scale
        if root.size:
            Z *= root[:, None]
        return Z

    def column_ends(self, columns: np.ndarray, shift: np.ndarray) -> np.ndarray:
        height = padded(self.shape.rows)
        return np.arange(height, height * columns.size + 1, height)

    def gather(
        self, columns: np.ndarray, shift: np.ndarray, scale: np.ndarray, rows: np.ndarray, values: np.ndarray
    ) -> None:
        gather_columns(self.matrix, columns, shift, scale, values.reshape(columns.size, padded(self.shape.rows)))

    def row_gram(self, shift: np.ndarray, root: np.ndarray, scale: np.ndarray, n_jobs: int | None) -> np.ndarray:
        n = self.shape.rows
        total = None
        for strip in self._strips(shift, scale):
            blocks = Dense(strip.T).gram(np.empty((strip.shape[1], 0)), EMPTY, np.zeros(n), n_jobs)
            total = symmetric(blocks, n) if total is None else np.add(total, symmetric(blocks, n), out=total)
        assert total is not None
        return total * np.outer(root, root) if root.size else total

    def _strips(self, shift: np.ndarray, scale: np.ndarray) -> Iterator[np.ndarray]:
        """(X − shift)/scale, some columns at a time."""
        if not shift.any() and (scale == 1).all():
            yield self.matrix
            return
        step = max(4 * self.shape.rows, _STRIP_VALUES // self.shape.rows)
        for j in range(0, self.shape.columns, step):
            strip = self.matrix[:, j : j + step] - shift[j : j + step]
            strip /= scale[j : j + step]
            yield strip

    def sgd_steps(self, batch: int) -> tuple[Callable[..., None], int]:
        rows, d = batch + GROUP, self.shape.columns
        return functools.partial(dense_steps, self.matrix, new_panel(rows, d), np.zeros((3, max(rows, padded(d))))), d


def gram_row_ns(width: int) -> float:
    """What one row adds to the time of a Gram matrix."""
    return 0.3 * width + 0.02 * width**2


def _correlate(X: np.ndarray, shift: np.ndarray, residuals: np.ndarray, out: np.ndarray, columns: slice) -> None:
    """``residuals @ (X - shift)``, into those `columns` of zeros."""
    count, (n, d) = len(residuals), X.shape
    if count == 1 and X.strides[1] == X.itemsize:
        correlate_rows(X, shift, np.ascontiguousarray(residuals[0]), out[0, columns])
    elif count == 1 and X.strides[0] == X.itemsize:
        correlate_columns(X.T, shift, np.ascontiguousarray(residuals[0]), out[0, columns])
    else:
        # A panel of whole tiles that fits in the first-level cache, or else has long runs of each column.
        rows, strip = (128, 120) if abs(X.strides[0]) < abs(X.strides[1]) else (16, min(216, padded(d)))
        weighted, sums = aligned_zeros(n, padded(count)), aligned_zeros(padded(count), strip)
        weighted[:, :count] = residuals.T
        dense_correlations(X, shift, weighted, aligned_zeros(rows, strip), sums, columns.start, out)


def _all_within(rows: np.ndarray, count: int) -> bool:
    return rows.dtype == np.int64 and rows.ndim == 1 and rows.size > 0 and rows.min() >= 0 and rows.max() < count
