"""The sums of `gram.py` for X of few columns, whose rows would fill little of a vector.

Here a panel has a row for each column of z, and vectors run down the rows of X.
"""

import math
from typing import Any

import numpy as np

from fastreg.kernels.jit import Dense, Matrix, OutMatrix, Vector, helper, inline, kernel
from fastreg.kernels.panel import load_panel
from fastreg.kernels.simd import LANES, load, muladd, padded, prefetch, splat, store, total

_PANEL_ROWS = 256  # rows of X in a panel: it stays in the first-level cache, and adding up a vector's lanes is rare
_SPARE_ROWS = 3  # rows of zeros after a panel's own, which fill its last block
_NARROW = 6  # columns of z, up to which this saves more than it costs to transpose rows
_NARROW_BY_COLUMNS = 14  # the same for X that is stored by columns, which it is `gram.py` that has to transpose


def is_narrow(width: int, by_columns: bool) -> bool:
    return width <= (_NARROW_BY_COLUMNS if by_columns else _NARROW)


def narrow_panel_shape(rows: int, width: int) -> tuple[int, int]:
    return width + _SPARE_ROWS, min(padded(rows or 1), _PANEL_ROWS)


@inline
def _add_four(sums: Any, z: Any, others: Any) -> Any:
    return (
        muladd(z, others[0], sums[0]),
        muladd(z, others[1], sums[1]),
        muladd(z, others[2], sums[2]),
        muladd(z, others[3], sums[3]),
    )


@helper
def _add_triangle(panel: Matrix, width: int, count: int, sums: OutMatrix) -> None:
    """In blocks of two rows by four, whose sums stay in registers."""
    for a in range(0, width, 2):
        for b in range(0, a + 1, 4):
            upper = lower = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
            for k in range(0, count, LANES):
                others = load(panel, (b, k)), load(panel, (b + 1, k)), load(panel, (b + 2, k)), load(panel, (b + 3, k))
                upper = _add_four(upper, load(panel, (a, k)), others)
                lower = _add_four(lower, load(panel, (a + 1, k)), others)
            for q in range(4):
                if b + q <= a:
                    sums[a, b + q] += total(upper[q])
                if b + q <= a + 1 < width:
                    sums[a + 1, b + q] += total(lower[q])


@helper
def _weigh(weight: Vector, shift: Vector, count: int, panel: OutMatrix, upcoming: Dense) -> None:
    """Turn the rows of [X y] into √weight · z, with zeros up to a whole vector. Prefetches the `upcoming` rows."""
    by_columns = upcoming.strides[0] == upcoming.itemsize
    ahead, column_bytes = np.int64(upcoming.ctypes.data), upcoming.strides[1] * (1 if by_columns else count)
    roots = panel[shift.size]
    for i in range(count):
        roots[i] = math.sqrt(weight[i]) if weight.size else 1.0
    for j in range(shift.size):
        for k in range(0, count, LANES):
            prefetch(ahead + min(j, upcoming.shape[1] - 1) * column_bytes + k * upcoming.itemsize)
            store(panel, (j, k), (load(panel, (j, k)) - splat(shift[j])) * load(roots, k))
    for j in range(shift.size + 1):
        for i in range(count, count + -count % LANES):
            panel[j, i] = 0.0


@kernel
def narrow_gram(X: Dense, y: Matrix, weight: Vector, shift: Vector, panel: OutMatrix, sums: OutMatrix) -> None:
    d, zeros = X.shape[1], panel[-1]
    for first in range(0, X.shape[0], panel.shape[1]):
        count = min(panel.shape[1], X.shape[0] - first)
        load_panel(X[first : first + count].T, 0, d, 0, zeros, panel)
        targets = y[first:]
        for t in range(y.shape[1]):
            row = panel[d + t]
            for i in range(count):
                row[i] = targets[i, t]
        _weigh(weight[first:], shift, count, panel, X[first + count :])
        _add_triangle(panel, shift.size + 1, count, sums)
