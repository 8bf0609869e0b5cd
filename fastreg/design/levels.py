"""X as terms side by side: numbers, factors of one integer a row, and factors times a number.

A pass costs the same for five levels as for 500,000, and no matrix of indicators is built. The common passes read
the codes themselves; the others write a few rows at a time in the form that the sparse kernels read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import EMPTY, TILED_SCORES, Block, Design, LossPass, LossSpace, LossSums
from fastreg.design.cost import Shape
from fastreg.design.dense import Dense
from fastreg.design.frame import Frame
from fastreg.design.sparse import Piece, Sparse
from fastreg.kernels.levels import spread_term
from fastreg.kernels.panel import new_panel
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.kernels.terms import term_gradient, term_gram, term_residual_sums, term_scores
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import parallel_map, row_blocks

NO_CODES = np.empty(0, dtype=np.int32)
# Rows at a time; a term's values then fill an odd number of cache lines, so terms share no cache set.
_STAGED_ROWS = 136
_PIECE_VALUES = 1 << 16  # values written at a time: they stay in cache, and outweigh the Python between two kernels


class Term(NamedTuple):
    """`width` columns. Row i has ``values[i]``, or else 1, in column ``codes[i] - skipped`` if there is one."""

    codes: np.ndarray = NO_CODES  # empty for a number
    values: np.ndarray = EMPTY
    width: int = 1
    skipped: int = 0

    def take(self, rows: slice | np.ndarray) -> Term:
        codes, values = (np.ascontiguousarray(part[rows]) if part.size else part for part in self[:2])
        return self._replace(codes=codes, values=values)

    def columns(self) -> list[np.ndarray]:
        if not self.codes.size:
            return [self.values]
        marks = [self.codes == self.skipped + k for k in range(self.width)]
        return [mark * self.values for mark in marks] if self.values.size else marks


def side_by_side(terms: Sequence[Term], rows: int) -> Design:
    """The layout that is faster for them. A few levels among many numbers suit the dense kernels."""
    terms = [term for term in terms if term.width]
    if not terms:
        return Dense(np.empty((rows, 0)))
    width = sum(term.width for term in terms)
    coded, plain = Shape(rows, width, rows * len(terms), True), Shape(rows, width, rows * width, False)
    if width > len(terms) and coded.with_rows(1 << 20).gram() < plain.with_rows(1 << 20).gram():
        return Levels(terms, rows)
    return Frame([column for term in terms for column in term.columns()])


class Levels(Sparse):
    """What needs columns and not rows makes the sparse matrix, once."""

    def __init__(self, terms: Sequence[Term], rows: int) -> None:
        self.single_precision = any(term.values.dtype.char == "f" for term in terms)
        self.terms = [
            Term(np.require(codes, np.int32, ["C", "A"]), np.require(values, np.float64, ["C", "A"]), *rest)
            for codes, values, *rest in terms
        ]
        self.firsts = np.cumsum([0, *(term.width for term in terms)]).tolist()
        self.shape = Shape(rows, self.firsts[-1], rows * len(terms), True)
        self._plain, self._shifted = {}, {}

    @cached_property
    def matrix(self) -> Any:  # type: ignore[override]
        parts, _, _ = next(self._spread((0, self.shape.rows), np.zeros(self.shape.columns), self.shape.rows or 1))
        matrix = scipy.sparse.csr_array(parts[::-1], shape=self.shape[:2])
        matrix.eliminate_zeros()
        return matrix

    def __reduce__(self) -> tuple[type, tuple[list[Term], int]]:
        """Addresses mean nothing to a copy."""
        return Levels, (self.terms, self.shape.rows)

    @cached_property
    def _table(self) -> tuple[np.ndarray, int]:
        """The terms as the kernels take them, and how many are numbers."""
        rows = [
            (first, *(part.ctypes.data if part.size else 0 for part in term[:2]), term.skipped)
            for first, term in zip(self.firsts, self.terms, strict=False)
        ]
        numbers, factors = [row for row in rows if not row[1]], [row for row in rows if row[1]]
        return np.array(numbers + factors, dtype=np.int64), len(numbers)

    def _staging(self) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
        """The kernels' first arguments, for one thread."""
        shape = len(self.terms) + 1, _STAGED_ROWS
        return *self._table, np.empty(shape, dtype=np.int64), np.ones(shape)

    def scores(
        self, coef: np.ndarray, intercept: np.ndarray, shift: np.ndarray | None, n_jobs: int | None
    ) -> tuple[np.ndarray, bool]:
        if self._is_coded_shift(shift):
            return super().scores(coef, intercept, shift, n_jobs)
        out, weights = np.empty((self.shape.rows, len(coef))), np.ascontiguousarray(np.column_stack([coef, intercept]))
        centre = np.zeros(self.shape.columns) if shift is None else np.ascontiguousarray(shift)

        def run(block: Block) -> bool:
            return term_scores(*self._staging(), *block, centre, weights, np.empty(_STAGED_ROWS), out)

        return out, all(parallel_map(run, row_blocks(self.shape.rows, len(self.terms) * len(coef)), n_jobs))

    def _loss_blocks(self, task: LossPass) -> tuple[Callable[[Block], LossSums], float]:
        count, weights = len(task.weights), np.ascontiguousarray(task.weights)
        if count >= TILED_SCORES or self._is_coded_shift(task.shift):
            return super()._loss_blocks(task)

        def run(block: Block) -> LossSums:
            space = LossSpace(task, _STAGED_ROWS, count)
            for first, term in zip(self.firsts, self.terms, strict=False):
                space.reach[first : first + term.width] = not term.values.size
            term_gradient(*self._staging(), task.rows(*block), weights, space.arrays)
            return space.sums()

        return run, (2.5 + 0.5 * len(self.terms)) * count

    def _add_gram(self, block: Block, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, sums: np.ndarray) -> None:
        if self._is_coded_shift(shift):
            return super()._add_gram(block, y, weight, shift, sums)
        d = self.shape.columns
        y_shift = np.append(np.zeros(self._table[1]), shift[d:])
        width = padded(y_shift.size + 1)
        space = new_panel(_STAGED_ROWS, width)[None], aligned_zeros(width, width), aligned_zeros(d, width)
        return term_gram(*self._staging(), *block, y, weight, shift, y_shift, *space, sums)

    def residual_sums(self, y: np.ndarray, weight: np.ndarray, coef: np.ndarray, block: Block) -> tuple[Any, float]:
        out, zeros, work = np.zeros((2, coef.size)), np.zeros(coef.size), np.zeros((4, _STAGED_ROWS))
        return out, term_residual_sums(*self._staging(), *block, y, weight, coef, zeros, work, out)

    def _is_coded_shift(self, shift: np.ndarray | None) -> bool:
        """Whether it moves a factor's column, which then fills in."""
        if shift is None:
            return False
        table, numbers = self._table
        return bool(np.count_nonzero(shift[: self.shape.columns]) > np.count_nonzero(shift[table[:numbers, 0]]))

    def _prepare(self, shift: np.ndarray | None = None) -> None:
        if self._is_coded_shift(shift):
            super()._prepare(shift)

    def _pieces(self, block: Block, shift: np.ndarray | None = None) -> Iterator[Piece]:
        if self._is_coded_shift(shift):
            return iter(super()._pieces(block, shift))
        shift = np.zeros(self.shape.columns) if shift is None else np.ascontiguousarray(shift)
        return self._spread(block, shift, max(_PIECE_VALUES // len(self.terms), 256))

    def _spread(self, block: Block, shift: np.ndarray, step: int) -> Iterator[Piece]:
        count, rows = len(self.terms), min(step, block[1] - block[0])
        indptr = np.arange(0, (rows + 1) * count, count, dtype=np.int32 if rows * count < 2**31 else np.int64)
        indices, values = np.empty(rows * count, np.int32), np.empty(rows * count)
        for first in range(block[0], max(block[1], block[0] + 1), step):
            last = min(first + step, block[1])
            for slot, (codes, own, _, skipped) in enumerate(self.terms):
                part = codes[first:last], own[first:last], self.firsts[slot], skipped
                spread_term(*part, shift, slot, count, indices, values)
            yield (indptr[: last - first + 1], indices, values), first, last

    def _full_columns(self, step: int) -> np.ndarray:
        return Sparse(self.take(np.arange(0, self.shape.rows, step)).matrix)._full_columns(1)

    def take(self, rows: slice | np.ndarray) -> Design:
        count = len(range(self.shape.rows)[rows]) if isinstance(rows, slice) else rows.size
        return Levels([term.take(rows) for term in self.terms], count)

    def stacked(self, others: Sequence[Design]) -> Design:
        parts = [part for part in (self, *others) if isinstance(part, Levels)]
        if len(parts) <= len(others):
            return super().stacked(others)
        terms = [
            same[0]._replace(
                codes=np.concatenate([one.codes for one in same]), values=np.concatenate([one.values for one in same])
            )
            for same in zip(*(part.terms for part in parts), strict=True)
        ]
        return Levels(terms, sum(part.shape.rows for part in parts))
