"""Exactly dependent columns of a small X, such as the indicators of all a factor's levels.

The Gram matrix only suggests a dependence, as it resolves half the digits. The rows then have to confirm it.
A null vector v has X·v = 0, and a 1 at the column that the others explain.
"""

import math

from fastreg.kernels import small
from fastreg.kernels.cholesky import backward, factor_columns, forward, inverse_norm, solve_one
from fastreg.kernels.jit import (
    Floats,
    Ints,
    Matrix,
    OutCube,
    OutIntMatrix,
    OutMatrix,
    OutVector,
    Vector,
    inline,
    kernel,
    linked,
)
from fastreg.kernels.panel import load_panel
from fastreg.kernels.simd import LANES, load, muladd, splat, store
from fastreg.kernels.vectors import add_scaled, dot

# If the other columns leave less than this share of a column's squares, the rest may be the Gram matrix's rounding.
_SUSPECT = 1e-10
# A unit column with a smaller coefficient is left out of a dependence; if it matters, the rows will show that.
_LEAST_PART = 1e-3
# A null vector that the Gram matrix may leave with a larger relative error needs the general route, which refines it.
_MOST_ERROR = 1e-11

_inverse_norm = linked(inverse_norm)


@inline
def _null_vector(
    gram: Matrix, scale: Vector, j: int, involved: Ints, lower: OutMatrix, work: OutVector, null: OutVector
) -> bool:
    """Regress column j on the `involved` ones alone, so that the others have exact zeros. False if digits are lost."""
    norm = factor_columns(gram, scale, involved, lower, work)
    if not small.EPS * norm * _inverse_norm(involved.size, lower, work) <= _MOST_ERROR:
        return False
    for a, i in enumerate(involved):
        work[a] = gram[j, i] / scale[i]
    solve_one(involved.size, lower, work)
    for a, i in enumerate(involved):
        null[i] = -work[a] / scale[i]
    return True


@kernel
def split_columns(table: OutMatrix, squares: OutCube, orders: OutIntMatrix, spare: OutMatrix) -> int:
    """Returns the rank. ``orders[0]`` gets the independent columns, and from its end backwards the dependent ones.

    This is Cholesky's method row by row, which skips a row whose pivot vanishes. Each of those gets a null vector.
    It returns 0 if one of those would need more care.
    """
    gram, lower, nulls = squares[small.GRAM], squares[small.LOWER], squares[small.NULLS]
    scale, work, order, involved = table[small.UNITS], table[small.SOLVED], orders[0], orders[1]
    d, rank = order.size, 0
    for j in range(d):
        row, dropped = lower[rank], j - rank
        for a in range(rank):
            row[a] = gram[j, order[a]] / (scale[j] * scale[order[a]]) if scale[j] else 0.0
        forward(rank, lower, row)
        left = 1 - dot(row, row, 0, rank) if scale[j] else 0.0
        if left > _SUSPECT:
            row[rank], order[rank] = math.sqrt(left), j
            rank += 1
            continue
        backward(rank, lower, row)  # which turns the row into the parts of the earlier columns
        count = 0
        for a in range(rank):
            if abs(row[a]) > _LEAST_PART:
                involved[count] = order[a]
                count += 1
        order[d - 1 - dropped], nulls[dropped, j] = j, 1.0
        if count and not _null_vector(gram, scale, j, involved[:count], spare, work, nulls[dropped]):
            return 0
    return rank


@kernel
def rows_confirm(
    X: Floats, weight: Vector, centred: bool, limits: Vector, nulls: Matrix, work: OutMatrix, table: OutMatrix,
    cross: Matrix,
) -> bool:  # fmt: skip
    """Whether ‖X·v‖ is within the noise of one of its columns, for each of the `nulls`. See `storage_noise`."""
    n, d = X.shape
    image, zeros, rows = work[d], work[d + 1], work.shape[1] - 2 * LANES
    centre, squares = table[small.MEAN if centred else small.ZERO], table[small.SOLVED]
    for t in range(len(nulls)):
        squares[t] = 0.0
    for first in range(0, n, rows):
        count = min(rows, n - first)
        load_panel(X[first : first + count].T, 0, d, 0, zeros, work)
        for t in range(len(nulls)):
            for k in range(0, rows, LANES):
                store(image, k, splat(0.0))
            for j in range(d):
                part, middle = splat(nulls[t, j]), splat(centre[j])
                for k in range(0, rows if nulls[t, j] else 0, LANES):
                    store(image, k, muladd(part, load(work, (j, k)) - middle, load(image, k)))
            for k in range(count if weight.size else 0):
                image[k] *= math.sqrt(weight[first + k])
            squares[t] += dot(image, image, 0, count)
    for t in range(len(nulls)):
        allowed = 0.0
        for j in range(d):
            length = math.sqrt(cross[j, j] + table[small.FIGURES, small.WEIGHT_SUM] * table[small.MEAN, j] ** 2)
            noise = (limits[small.STORED_EPS] + 3 * small.EPS) * length + limits[small.QR_NOISE] * table[small.UNITS, j]
            allowed = max(allowed, abs(nulls[t, j]) * noise)
        if not math.sqrt(squares[t]) <= allowed:
            return False
    return True


@inline
def _project_out(vector: OutVector, basis: Matrix, d: int) -> None:
    """Twice, which is enough for Gram and Schmidt's method whatever the columns' units."""
    for _ in range(2):
        for other in range(len(basis)):
            share = dot(vector, basis[other], 0, d) / dot(basis[other], basis[other], 0, d)
            add_scaled(vector, -share, basis[other], 0, d)


@kernel
def shorten(nulls: Matrix, centred: bool, basis: OutMatrix, table: OutMatrix) -> None:
    """Take from the coefficients their part along the `nulls`, which leaves the shortest that predict the same."""
    d = nulls.shape[1] - 1
    coef, basic = table[small.COEF], table[small.STEP]
    for t in range(len(nulls)):
        for j in range(d):
            basis[t, j] = nulls[t, j]
        _project_out(basis[t], basis[:t], d)
    for j in range(d):
        basic[j] = coef[j]
    _project_out(coef, basis[: len(nulls)], d)
    for j in range(d if centred else 0):
        coef[d] += (basic[j] - coef[j]) * table[small.MEAN, j]
