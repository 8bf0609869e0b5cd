"""X as terms side by side: numbers, factors of one integer a row, and factors times a number.

A pass costs the same for five levels as for 500,000. It writes a few rows at a time in the form that the sparse
kernels read, so no matrix of indicators is built.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastreg.design.base import EMPTY, Block, Design
from fastreg.design.cost import Shape
from fastreg.design.frame import Frame
from fastreg.design.sparse import Piece, Sparse
from fastreg.kernels.levels import spread_term

NO_CODES = np.empty(0, dtype=np.int32)
_PIECE_VALUES = 1 << 16  # written at a time: they stay in cache, and outweigh the Python between two kernels


class Term(NamedTuple):
    """`width` columns. Row i has ``values[i]``, or else 1, in the column ``codes[i]``, and in none if that is −1."""

    codes: np.ndarray = NO_CODES  # empty for a number
    values: np.ndarray = EMPTY
    width: int = 1

    def take(self, rows: slice | np.ndarray) -> Term:
        codes, values = (np.ascontiguousarray(part[rows]) if part.size else part for part in self[:2])
        return Term(codes, values, self.width)

    def columns(self) -> list[np.ndarray]:
        if not self.codes.size:
            return [self.values]
        return [(self.codes == k) * self.values if self.values.size else self.codes == k for k in range(self.width)]


def side_by_side(terms: Sequence[Term], rows: int) -> Design:
    """The layout that is faster for them. A few levels among many numbers suit the dense kernels."""
    terms = [term for term in terms if term.width]
    width = sum(term.width for term in terms)
    coded, plain = Shape(rows, width, rows * len(terms), True), Shape(rows, width, rows * width, False)
    if width > len(terms) and coded.with_rows(1 << 20).gram() < plain.with_rows(1 << 20).gram():
        return Levels(terms, rows)
    return Frame([column for term in terms for column in term.columns()])


class Levels(Sparse):
    """What needs columns and not rows makes the sparse matrix, once."""

    def __init__(self, terms: Sequence[Term], rows: int) -> None:
        self.single_precision = any(term.values.dtype.char == "f" for term in terms)
        self.terms = [term._replace(values=np.ascontiguousarray(term.values, np.float64)) for term in terms]
        self.firsts = np.cumsum([0, *(term.width for term in terms)]).tolist()
        self.shape = Shape(rows, self.firsts[-1], rows * len(terms), True)
        self._plain, self._shifted = {}, {}

    @cached_property
    def matrix(self) -> Any:  # type: ignore[override]
        parts, _, _ = next(self._spread((0, self.shape.rows), np.zeros(self.shape.columns), self.shape.rows or 1))
        matrix = scipy.sparse.csr_array(parts[::-1], shape=self.shape[:2])
        matrix.eliminate_zeros()
        return matrix

    def _is_coded_shift(self, shift: np.ndarray | None) -> bool:
        """Whether it moves a factor's column, which then fills in."""
        numbers = [first for first, term in zip(self.firsts, self.terms, strict=False) if not term.codes.size]
        return shift is not None and bool(np.delete(shift[: self.shape.columns], numbers).any())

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
            for slot, (codes, own, _) in enumerate(self.terms):
                spread_term(codes[first:last], own[first:last], self.firsts[slot], shift, slot, count, indices, values)
            yield (indptr[: last - first + 1], indices, values), first, last

    def take(self, rows: slice | np.ndarray) -> Design:
        count = len(range(self.shape.rows)[rows]) if isinstance(rows, slice) else rows.size
        return Levels([term.take(rows) for term in self.terms], count)

    def stacked(self, others: Sequence[Design]) -> Design:
        parts = [part for part in (self, *others) if isinstance(part, Levels)]
        if len(parts) <= len(others):
            return super().stacked(others)
        terms = [
            Term(
                np.concatenate([one.codes for one in same]), np.concatenate([one.values for one in same]), same[0].width
            )
            for same in zip(*(part.terms for part in parts), strict=True)
        ]
        return Levels(terms, sum(part.shape.rows for part in parts))
