"""X as a frame's columns, read where they lie and in their own dtypes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fastreg.design.base import EMPTY, Block, Design
from fastreg.design.cost import Shape
from fastreg.design.dense import Dense, Piece, typical_rows
from fastreg.kernels.frames import DTYPES, copy_columns
from fastreg.kernels.simd import aligned_zeros, padded

PIECE_VALUES = 1 << 16  # values converted at a time: they stay in cache, and outweigh the Python between two kernels
_LONG_PIECE_COLUMNS = 256  # up to this many columns, a piece has hundreds of rows


class Frame(Dense):
    """The passes over rows widen a piece at a time. What needs the whole array at once makes it, once."""

    by_columns = True

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self.columns = [_readable(column) for column in columns]
        n, d = len(columns[0]), len(columns)
        self.shape = Shape(n, d, n * d, False)
        self.single_precision = any(column.dtype.char == "f" for column in self.columns)

    @cached_property
    def matrix(self) -> np.ndarray:  # type: ignore[override]
        return np.array(self.columns, dtype=np.float64).T

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        addresses = np.array([column.ctypes.data for column in self.columns], dtype=np.int64)
        return addresses, np.array([DTYPES.index(column.dtype) for column in self.columns], dtype=np.int64)

    def __reduce__(self) -> tuple[type, tuple[list[np.ndarray]]]:
        """Addresses mean nothing to a copy."""
        return Frame, (self.columns,)

    def _pieces(self, block: Block) -> Iterator[Piece]:
        rows = max(1, PIECE_VALUES // self.shape.columns // 128) * 128
        height = padded(min(rows, block[1] - block[0])) + 8  # the spare line keeps columns off one cache set
        buffer = aligned_zeros(self.shape.columns, height)
        for first in range(*block, rows):
            last = min(first + rows, block[1])
            copy_columns(*self._places, first, last, buffer)
            yield buffer[:, : last - first].T, first, last

    def _has_contiguous_columns(self) -> bool:
        """Those of its pieces are, but a piece of many columns is too short for runs down them."""
        return self.shape.columns <= _LONG_PIECE_COLUMNS

    def take(self, rows: slice | np.ndarray) -> Design:
        return Frame([column[rows] for column in self.columns])

    def stacked(self, others: Sequence[Design]) -> Design:
        parts = [part.columns for part in (self, *others) if isinstance(part, Frame)]
        return (
            Frame(list(map(np.concatenate, zip(*parts, strict=True))))
            if len(parts) > len(others)
            else super().stacked(others)
        )

    def select(self, columns: np.ndarray) -> Design:
        if not columns.size:
            return Dense(np.empty((self.shape.rows, 0)))
        return Frame([self.columns[j] for j in columns])

    def gather(
        self, columns: np.ndarray, shift: np.ndarray, scale: np.ndarray, rows: np.ndarray, values: np.ndarray
    ) -> None:
        chosen = Dense(self.select(columns).dense())
        chosen.gather(np.arange(columns.size), shift[columns], scale[columns], rows, values)

    def typical_row(self, weight: np.ndarray) -> np.ndarray:
        return Dense(self.take(typical_rows(self.shape.rows, weight)).dense()).typical_row(EMPTY)

    def guess_mean(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        rows = np.arange(0, self.shape.rows, self.shape.rows // 31 + 1)
        return Dense(self.take(rows).dense()).guess_mean(y[rows], weight[rows] if weight.size else weight)


def _readable(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "b":
        column = column.view(np.uint8)
    return np.require(column, column.dtype if column.dtype in DTYPES else np.float64, ["C", "A"])
