"""Exactly dependent columns, such as the indicators of all a factor's levels.

The Gram matrix only suggests a dependence, as it resolves half the digits. The rows then have to confirm it.
A null vector v has X·v = 0, and a 1 at the column that the others explain. All but `null_sums` is for a small X.
"""

import math

import numpy as np

from fastreg.kernels import small
from fastreg.kernels.cholesky import factor_columns, factor_upper, inverse_norm, solve_one
from fastreg.kernels.jit import (
    Dense,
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
from fastreg.kernels.simd import LANES, load, muladd, splat, store, total
from fastreg.kernels.vectors import add_scaled, dot

# If the other columns leave less than this share of a column's squares, the rest may be the Gram matrix's rounding.
_SUSPECT = 1e-10
# A unit column with a smaller coefficient is left out of a dependence; if it matters, the rows will show that.
_LEAST_PART = 1e-3
# Up to this condition number of the other columns, one step of refinement gives a dependence all its digits.
CONFIRMED_CONDITION = 1e4
_UNREFINED_CONDITION = 100.0  # up to this one, the Gram matrix alone gives it eleven

_inverse_norm = linked(inverse_norm)


@inline
def _null_vector(
    gram: Matrix, scale: Vector, j: int, involved: Ints, lower: OutMatrix, work: OutVector, null: OutVector
) -> float:
    """Regress column j on the `involved` ones alone, so that the others have exact zeros. Returns their condition."""
    norm = factor_columns(gram, scale, involved, lower, work)
    condition = math.sqrt(norm * _inverse_norm(involved.size, lower, work))
    for a, i in enumerate(involved):
        work[a] = gram[j, i] / scale[i]
    solve_one(involved.size, lower, work)
    for a, i in enumerate(involved):
        null[i] = -work[a] / scale[i]
    return condition


@inline
def _parts(upper: Matrix, j: int, parts: OutVector) -> None:
    """The coefficients of column j on the independent columns before it, from their factor."""
    for i in range(j - 1, -1, -1):
        parts[i] = (upper[i, j] - dot(upper[i], parts, i + 1, j)) / upper[i, i] if upper[i, i] else 0.0


@kernel
def split_columns(table: OutMatrix, squares: OutCube, orders: OutIntMatrix, spare: OutMatrix) -> tuple[int, bool]:
    """``orders[0]`` gets the independent columns, and from its end backwards the dependent ones.

    Cholesky's method skips a column whose pivot vanishes. Each of those gets a null vector.
    Returns the rank, or 0 if one of those would need more care; and whether any needs a step of refinement.
    """
    gram, upper, nulls = squares[small.GRAM], squares[small.LOWER], squares[small.NULLS]
    scale, work, order, involved = table[small.UNITS], table[small.SOLVED], orders[0], orders[1]
    d, rank, rough = order.size, 0, False
    for j in range(d):
        work[j] = 1 / scale[j] if scale[j] else 0.0
    for i in range(d):
        row, given, own = upper[i], gram[i], work[i]
        for k in range(np.uint64(d)):
            row[k] = given[k] * (own * work[k])
    factor_upper(d, upper, _SUSPECT)
    for j in range(d):
        if upper[j, j]:
            order[rank] = j
            rank += 1
            continue
        _parts(upper, j, work)
        dropped, count = j - rank, 0
        for i in range(j):
            if abs(work[i]) > _LEAST_PART:
                involved[count] = i
                count += 1
        order[d - 1 - dropped], nulls[dropped, j] = j, 1.0
        condition = _null_vector(gram, scale, j, involved[:count], spare, work, nulls[dropped]) if count else 1.0
        if not condition <= CONFIRMED_CONDITION:
            return 0, False
        rough |= condition > _UNREFINED_CONDITION
    return rank, rough


@kernel
def null_sums(
    X: Dense, weight: Vector, centre: Vector, nulls: Matrix, refining: bool, panel: OutMatrix, products: OutMatrix
) -> None:
    """For each of the `nulls` v and r = (x − centre)·v, add Σ weight·r² to the end of its row of `products`.

    If `refining`, the columns that take part in v get Σ weight·r·(x − centre) before it. The `panel` is zeroed, and has
    a row for each column and three more.
    """
    n, d = X.shape
    image, weighted, zeros = panel[d], panel[d + 1], panel[d + 2]
    for first in range(0, n, panel.shape[1]):
        count, own_weight = min(panel.shape[1], n - first), weight[first:]
        load_panel(X[first : first + count].T, 0, d, 0, zeros, panel)
        for t in range(len(nulls)):
            for i in range(count):
                image[i] = 0.0
            for j in range(d):
                part, middle = splat(nulls[t, j]), splat(centre[j])
                for k in range(0, count if nulls[t, j] else 0, LANES):
                    store(image, k, muladd(part, load(panel, (j, k)) - middle, load(image, k)))
            for i in range(count):
                weighted[i] = image[i] * own_weight[i] if weight.size else image[i]
            for i in range(count, count + -count % LANES):
                weighted[i] = 0.0
            products[t, d] += dot(image, weighted, 0, count)
            for j in range(d if refining else 0):
                if nulls[t, j]:
                    sums, middle = splat(0.0), splat(centre[j])
                    for k in range(0, count, LANES):
                        sums = muladd(load(panel, (j, k)) - middle, load(weighted, k), sums)
                    products[t, j] += total(sums)


@kernel
def rows_confirm(
    products: Matrix, refining: bool, limits: Vector, orders: OutIntMatrix, spare: OutMatrix, table: OutMatrix,
    squares: OutCube,
) -> bool:  # fmt: skip
    """Whether ‖X·v‖ is within the noise of one of its columns, for each null vector. See `storage_noise`.

    If `refining`, each first takes a step from its `null_sums`, which removes the Gram matrix's rounding.
    """
    gram, cross, nulls = squares[small.GRAM], squares[small.CROSS], squares[small.NULLS]
    scale, step, involved, d = table[small.UNITS], table[small.SOLVED], orders[1], orders.shape[1]
    for t in range(len(products)):
        count, allowed, left = 0, 0.0, products[t, d]
        for j in range(d):
            length = math.sqrt(cross[j, j] + table[small.FIGURES, small.WEIGHT_SUM] * table[small.MEAN, j] ** 2)
            noise = (limits[small.STORED_EPS] + 3 * small.EPS) * length + limits[small.QR_NOISE] * scale[j]
            allowed = max(allowed, abs(nulls[t, j]) * noise)
            if nulls[t, j] and j != orders[0, d - 1 - t]:
                involved[count] = j
                count += 1
        if count and refining:
            factor_columns(gram, scale, involved[:count], spare, step)
            for a in range(count):
                step[a] = products[t, involved[a]] / scale[involved[a]]
            solve_one(count, spare, step)
            for a in range(count):
                nulls[t, involved[a]] -= step[a] / scale[involved[a]]
                left -= step[a] / scale[involved[a]] * products[t, involved[a]]
        if not left <= allowed * allowed:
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
