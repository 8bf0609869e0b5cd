"""X as a float64 CSR or CSC matrix with no duplicates. The columns within a CSR row may be in any order.

Shift only its nearly full columns, since the others would fill in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastreg.design.base import TILED_SCORES, Block, Design, LossPass, LossSpace, LossSums, summed_blocks
from fastreg.design.compact import Compact
from fastreg.design.cost import Shape
from fastreg.design.dense import Dense
from fastreg.kernels.columns import sparse_column_sums, sparse_correlations
from fastreg.kernels.compact import count_columns
from fastreg.kernels.compensated import sparse_residual_sums
from fastreg.kernels.gradient import sparse_gradient, sparse_tiled_gradient
from fastreg.kernels.gram import sparse_gram
from fastreg.kernels.products import gather_sparse_columns, sparse_scores
from fastreg.kernels.sgd.sparse import sparse_steps
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import interruptible, parallel_map, row_blocks

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]
Piece = tuple[Compressed, int, int]  # some rows, the first of them, and the one past the last

FAR = 4.0  # standard deviations from 0, past which a column's mean would cancel four bits and so is subtracted
_SAMPLED_ROWS = 200  # rows that are looked at to find the columns that lie far from 0
_LOSS_ROWS = 64  # rows whose loss is evaluated at a time: enough for vector instructions, and still in cache
_CACHED_WIDTH = 400  # up to this many columns, each thread's own Gram matrix stays in cache
_NS_PER_SUM = 10  # a wider Gram matrix is copied for each thread only if there is this much work for each entry


class Sparse(Design):
    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = Shape(*matrix.shape, matrix.nnz, True)  # type: ignore[call-arg]
        self._plain: dict[str, Any] = {matrix.format: matrix}
        self._shifted: dict[str, tuple[np.ndarray, Any]] = {}
        self._compact: dict[bool, Compact] = {}

    @cached_property
    def column_counts(self) -> np.ndarray:
        if self.matrix.format == "csc":
            return np.diff(self.matrix.indptr)
        return self._counts_in_rows(1)

    def _counts_in_rows(self, step: int) -> np.ndarray:
        """The number of values that each column has in every `step`-th row."""
        counts = np.zeros(self.shape.columns, np.int32)
        count_columns(*self._rows()[:2], step, counts)
        return counts

    def _full_columns(self, step: int) -> np.ndarray:
        """Those that every `step`-th row holds."""
        indptr, indices, _ = self._rows()
        first = indices[: indptr[1]] if self.shape.rows else indices
        return first[self._counts_in_rows(step)[first] == len(range(0, self.shape.rows, step))]

    def compact(self, *, merge: bool) -> Compact:
        """It is kept, for the fits of other targets."""
        if merge not in self._compact:
            self._compact[merge] = Compact(self._form("csr"), self.column_counts, merge=merge)
        return self._compact[merge]

    def _form(self, form: str, shift: np.ndarray | None = None) -> Any:
        """X − shift as "csr" or "csc". The last one of each is kept."""
        if form not in self._plain:
            self._plain[form] = self.matrix.asformat(form)
        if shift is None or not (shift := shift[: self.shape.columns]).any():
            return self._plain[form]
        kept = self._shifted.get(form)
        if kept is None or not np.array_equal(kept[0], shift):
            ones = scipy.sparse.csr_array(np.ones((self.shape.rows, 1)))
            moved = self._plain[form] - ones @ scipy.sparse.csr_array(shift[None, :])
            kept = self._shifted[form] = shift.copy(), moved.asformat(form).sorted_indices()
        return kept[1]

    def _rows(self, shift: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        X = self._form("csr", shift)
        return X.indptr, X.indices, X.data

    def _pieces(self, block: Block, shift: np.ndarray | None = None) -> Iterable[Piece]:
        """The rows of a block, less the shift. Each piece may overwrite the one before."""
        indptr, indices, values = self._rows(shift)
        return (((indptr[block[0] : block[1] + 1], indices, values), *block),)

    def _prepare(self, shift: np.ndarray | None = None) -> None:
        """Convert once, before the threads ask for pieces."""
        self._form("csr", shift)

    @property
    def _per_row(self) -> float:
        return self.shape.stored / (self.shape.rows or 1)

    def take(self, rows: slice | np.ndarray) -> Design:
        return Sparse(self._form("csr")[rows])

    def select(self, columns: np.ndarray) -> Design:
        return Sparse(self._form("csc")[:, columns])

    def stacked(self, others: Sequence[Design]) -> Design:
        parts = [scipy.sparse.csr_array(part.matrix, dtype=np.float64) for part in (self, *others)]
        return Sparse(scipy.sparse.vstack(parts, format="csr"))

    def dense(self) -> np.ndarray:
        return self.matrix.toarray()

    def first_not_finite(self) -> tuple[int, int, float] | None:
        entries = self.matrix.tocoo()
        bad = ~np.isfinite(entries.data)
        return min(zip(entries.row[bad], entries.col[bad], entries.data[bad], strict=True), default=None)

    def guess_mean(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        n, d = self.shape[:2]
        step, shift = n // _SAMPLED_ROWS + 1, np.zeros(d + y.shape[1])
        full = self._full_columns(step)
        if not (full.size or y.size):
            return shift
        rows = np.arange(0, n, step)
        values = self.take(rows).matrix[:, full].toarray() if full.size else np.empty((rows.size, 0))
        guess = Dense(values).guess_mean(y[rows], weight[rows] if weight.size else weight)
        shift[d:] = guess[full.size :]
        if full.size:
            with np.errstate(all="ignore"):
                far = np.abs(guess[: full.size]) > FAR * values.std(axis=0)
            shift[full[far]] = guess[: full.size][far]
        return shift

    def typical_row(self, weight: np.ndarray) -> np.ndarray:
        return self.guess_mean(np.empty((self.shape.rows, 0)), weight)

    def column_sums(self, weight: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        self._prepare(shift)
        n, d = self.shape[:2]

        def run(block: Block) -> np.ndarray:
            out = np.zeros((2, d))
            for parts, first, last in self._pieces(block, shift):
                sparse_column_sums(*parts, weight[first:last], 0, last - first, out)
            return out

        blocks = row_blocks(n, 4 + 0.7 * self._per_row, most=self.shape.stored // (64 * d))
        return summed_blocks(run, blocks, n_jobs)

    def gram(self, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        if "csr" in self._plain and not self._plain["csr"].has_sorted_indices:  # the kernel fills one triangle
            self._plain["csr"] = self._plain["csr"].sorted_indices()
        self._prepare(shift)
        size, row_ns = padded(shift.size + 1), 10 + 0.4 * self._per_row**2
        halves = size <= _CACHED_WIDTH or self.shape.rows * row_ns > _NS_PER_SUM * size * size
        most = max(1 + halves, self.shape.stored // (8 * size * size))  # each block has sums of its own
        blocks = row_blocks(self.shape.rows, row_ns, most)
        sums = aligned_zeros(len(blocks) * size, size).reshape(-1, size, size)

        def run(k: int) -> None:
            for rows in interruptible(blocks[k], row_ns):
                self._add_gram(rows, y, weight, shift, sums[k])

        parallel_map(run, range(len(blocks)), n_jobs)
        return sums

    def _add_gram(self, block: Block, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, sums: np.ndarray) -> None:
        for parts, first, last in self._pieces(block, shift):
            sparse_gram(*parts, y[first:last], weight[first:last], shift, 0, last - first, sums)

    def scores(
        self, coef: np.ndarray, intercept: np.ndarray, shift: np.ndarray | None, n_jobs: int | None
    ) -> tuple[np.ndarray, bool]:
        self._prepare(shift)
        out, coef = np.empty((self.shape.rows, len(coef))), np.ascontiguousarray(coef)

        def run(block: Block) -> bool:
            pieces = self._pieces(block, shift)
            return all([sparse_scores(*parts, coef, intercept, 0, b - a, out[a:b]) for parts, a, b in pieces])  # noqa: C419

        blocks = row_blocks(self.shape.rows, (3 + 1.2 * self._per_row) * len(coef))
        return out, all(parallel_map(run, blocks, n_jobs))

    def correlations(self, residuals: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        X, count = self._form("csc", shift), len(residuals)
        weighted, out = aligned_zeros(self.shape.rows, padded(count)), np.empty((count, self.shape.columns))
        weighted[:, :count] = residuals.T

        def run(block: Block) -> None:
            sparse_correlations(X.indptr, X.indices, X.data, weighted, *block, aligned_zeros(64, padded(count)), out)

        parallel_map(run, row_blocks(self.shape.columns, 5 + self.shape.stored / self.shape.columns, 8), n_jobs)
        return out

    def _loss_blocks(self, task: LossPass) -> tuple[Callable[[Block], LossSums], float]:
        self._prepare(task.shift)
        count, intercept = len(task.weights), task.weights[:, -1].copy()
        tiled = count >= TILED_SCORES
        coef = aligned_zeros(self.shape.columns, padded(count)) if tiled else np.ascontiguousarray(task.weights[:, :-1])
        if tiled:
            coef[:, :count] = task.weights[:, :-1].T

        def run(block: Block) -> LossSums:
            space = LossSpace(task, _LOSS_ROWS, padded(count) if tiled else count, by_column=tiled)
            for parts, first, last in self._pieces(block, task.shift):
                rows = task.rows(first, last)
                if tiled:
                    scores = aligned_zeros(_LOSS_ROWS, padded(count))
                    sparse_tiled_gradient(*parts, rows, coef, intercept, space.arrays, scores)
                else:
                    sparse_gradient(*parts, rows, coef, intercept, space.arrays)
            return space.sums()

        return run, 2.5 * count + 0.75 * self._per_row * (count / 3 if tiled else count)

    def residual_sums(self, y: np.ndarray, weight: np.ndarray, coef: np.ndarray, block: Block) -> tuple[Any, float]:
        out, pieces = np.zeros((2, self.shape.columns + 1)), self._pieces(block)
        return out, sum(
            sparse_residual_sums(*parts, y[a:b], weight[a:b], coef, 0, b - a, out) for parts, a, b in pieces
        )

    def standardized(self, shift: np.ndarray, root: np.ndarray, scale: np.ndarray) -> Any:
        X = self._form("csr", shift)
        if not root.size and (scale == 1).all():
            return X
        values = X.data / (scale[:1] if (scale == scale[:1]).all() else scale.take(X.indices))
        if root.size:
            values *= np.repeat(root, np.diff(X.indptr))
        return type(X)((values, X.indices, X.indptr), shape=X.shape)

    def column_ends(self, columns: np.ndarray, shift: np.ndarray) -> np.ndarray:
        indptr = self._form("csc", shift).indptr
        return (indptr[columns + 1] - indptr[columns]).cumsum(dtype=np.int64)

    def gather(
        self, columns: np.ndarray, shift: np.ndarray, scale: np.ndarray, rows: np.ndarray, values: np.ndarray
    ) -> None:
        X = self._form("csc", shift)
        gather_sparse_columns(X.indptr, X.indices, X.data, self.shape.rows, columns, scale, rows, values)

    def row_gram(self, shift: np.ndarray, root: np.ndarray, scale: np.ndarray, n_jobs: int | None) -> np.ndarray:
        Z = self.standardized(shift, root, scale)
        return (Z @ Z.T).toarray()

    def sgd_steps(self, batch: int) -> tuple[Callable[..., None], int]:
        indptr, indices, values = self._rows()
        longest = int((indptr[1:] - indptr[:-1]).max())
        most = min(batch * longest, values.size)
        space = np.empty(batch, np.int32), np.empty(most, np.int32), np.empty(most)
        return partial(sparse_steps, indptr, indices, values, *space), longest
