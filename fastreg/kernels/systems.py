"""Many small regressions, from their sums of z·z' for z = [1, x − centre, y − centre].

`LANES` of them are solved at once, one to a lane. One that would lose digits is marked, and is summed and solved again
in double-double arithmetic, which has digits to spare for a squared condition number.
"""

import math
from typing import Any, NamedTuple

from fastreg.kernels.compensated import two_sum
from fastreg.kernels.jit import Dense, Ints, Matrix, OutCube, OutMatrix, Vector, helper, inline
from fastreg.kernels.simd import LANES, fma, load, muladd, splat, store

CENTRED, STANDARDIZE, INFLATION, NOISE = range(4)  # places in `options`
CAREFUL = -math.inf  # the intercept of a system that must be solved again
_CANCELLED = 1e-7  # a residual sum below this share of y's squares has lost the digits that standard errors need
_EXACT_NOISE = 1e-27  # double-double sums cannot tell this share of a column's squares about its centre from 0

Pair = tuple[float, float]


class GroupedRows(NamedTuple):
    """Group g has the rows ``order[starts[g]:starts[g + 1]]``. An empty order is that of the rows themselves."""

    y: Vector
    weight: Vector
    order: Ints
    starts: Ints


@inline
def pair_plus(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + a[1] + b[1])


@inline
def pair_times(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    return high, fma(a[0], b[0], -high) + a[0] * b[1] + a[1] * b[0]


@helper
def pair_less(a: Pair, b: Pair, c: Pair) -> Pair:
    """a − b·c."""
    return pair_plus(a, pair_times((-b[0], -b[1]), c))


@inline
def pair_over(a: Pair, b: Pair) -> Pair:
    high = a[0] / b[0]
    return two_sum(high, pair_less(a, (high, 0.0), b)[0] / b[0])


@inline
def pair_at(sums: Any, i: int, j: int) -> Pair:
    return sums[0, i, j], sums[1, i, j]


@inline
def load_row(X: Dense, y: Vector, row: int, centre: Vector, z: OutMatrix) -> None:
    """Into the high and low rows of z."""
    d = X.shape[1]
    for j in range(d):
        z[0, j + 1], z[1, j + 1] = two_sum(X[row, j] * 1.0, -centre[j + 1])
    z[0, 0] = 1.0
    z[0, d + 1], z[1, d + 1] = two_sum(y[row], -centre[d + 1])


@helper
def _add_exactly(sums: OutCube, kept: float, z: Matrix, weight: float) -> None:
    for i in range(sums.shape[1]):
        left = pair_times((z[0, i], z[1, i]), (-weight, 0.0))
        for j in range(i + 1):
            sums[0, i, j], sums[1, i, j] = pair_less(
                pair_times(pair_at(sums, i, j), (kept, 0.0)), left, (z[0, j], z[1, j])
            )


@inline
def add_row(sums: OutCube, kept: float, z: Matrix, weight: float) -> None:
    """``sums = kept·sums + weight·z·z'``, on and below the diagonal. Two layers of sums are high and low parts."""
    if sums.shape[0] > 1:
        _add_exactly(sums, kept, z, weight)
        return
    plain = sums[0]
    for j in range(0, plain.shape[0], LANES):
        right = splat(weight) * load(z, (0, j))
        for i in range(j, plain.shape[0]):
            store(plain, (i, j), muladd(splat(z[0, i]), right, splat(kept) * load(plain, (i, j))))


@helper
def _combine_exactly(out: OutCube, share: float, first: Any, second: Any) -> None:
    for i in range(out.shape[1]):
        for j in range(i + 1):
            out[0, i, j], out[1, i, j] = pair_less(pair_at(second, i, j), (-share, 0.0), pair_at(first, i, j))


@inline
def combine(out: OutCube, share: float, first: Any, second: Any) -> None:
    """``out = share·first + second``."""
    if out.shape[0] > 1:
        _combine_exactly(out, share, first, second)
        return
    for j in range(0, out.shape[1], LANES):
        for i in range(j, out.shape[1]):
            store(out, (0, i, j), muladd(splat(share), load(first, (0, i, j)), load(second, (0, i, j))))


@inline
def clear(sums: OutCube) -> None:
    for layer in range(sums.shape[0]):
        for i in range(sums.shape[1]):
            for j in range(0, sums.shape[2], LANES):
                store(sums, (layer, i, j), splat(0.0))


@inline
def to_lane(sums: Any, centre: Vector, rows: float, lane: int, lanes: OutCube) -> None:
    """`lanes` has p rows for the triangles, then one each for the centres, the squares, the results and the counts."""
    p = sums.shape[1]
    for i in range(p):
        lanes[p, i, lane], lanes[p + 1, i, lane] = centre[i], sums[0, i, i]
        for j in range(i + 1):
            lanes[i, j, lane] = sums[0, i, j]
    lanes[p + 3, 0, lane] = rows


@helper
def solve_lanes(A: OutCube, places: Ints, l2: Vector, options: Vector, coefs: OutMatrix, errors: OutMatrix) -> None:
    """LDL' and L⁻¹, whose row i comes to lie above the diagonal in column i. Rows of the outputs are ``[b, w]``."""
    p, zero, one = A.shape[1], splat(0.0), splat(1.0)
    last, centred = p - 1, options[CENTRED]
    for j in range(last):
        if j == 1:
            for k in range(1, last):
                unit = load(A, (k, k, 0)) / load(A, (0, 0, 0)) if options[STANDARDIZE] else one
                store(A, (k, k, 0), muladd(unit, splat(l2[k - 1]), load(A, (k, k, 0))))
        inverse = splat(centred if j == 0 else 1.0) / load(A, (j, j, 0))
        store(A, (p + 2, j, 0), inverse)
        for i in range(j + 1, p):
            factor = zero - load(A, (i, j, 0)) * inverse
            for k in range(j + 1, i + 1):
                store(A, (i, k, 0), muladd(factor, load(A, (k, j, 0)), load(A, (i, k, 0))))
            for k in range(j):
                store(A, (k, i, 0), muladd(factor, load(A, (k, j, 0)), load(A, (k, i, 0))))
            store(A, (j, i, 0), factor)
    level, spread = load(A, (p, last, 0)) - load(A, (0, last, 0)), load(A, (p + 2, 0, 0))
    for j in range(1, last):  # the inverse's diagonal, and the same form for the row x = 0
        own, at_zero = load(A, (p + 2, j, 0)), load(A, (0, j, 0)) - load(A, (p, j, 0))
        for i in range(j + 1, last):
            own = muladd(load(A, (j, i, 0)) * load(A, (j, i, 0)), load(A, (p + 2, i, 0)), own)
        for k in range(1, j):
            at_zero = at_zero - load(A, (k, j, 0)) * load(A, (p, k, 0))
        spread = muladd(at_zero * at_zero, load(A, (p + 2, j, 0)), spread)
        level = muladd(load(A, (j, last, 0)), load(A, (p, j, 0)), level)
        store(A, (p + 3, j, 0), own)
    store(A, (p + 3, last, 0), spread)
    store(A, (p + 2, last, 0), level)
    for lane in range(places.size):
        row, rss = places[lane], A[last, last, lane]
        fine = errors.size == 0 or rss > _CANCELLED * A[p + 1, last, lane]
        for j in range(1, last):
            stored = A[p + 1, j, lane] * (1 / options[INFLATION]) + options[NOISE] * A[0, 0, lane] * A[p, j, lane] ** 2
            fine &= (A[j, j, lane] > 0) & (A[p + 3, j, lane] * stored < 1)
            coefs[row, j] = -A[j, last, lane]
        coefs[row, 0] = A[p + 2, last, lane] * centred if fine else CAREFUL
        if errors.size:
            degrees = A[p + 3, 0, lane] - (last - 1) - centred
            for j in range(last):
                form = A[p + 3, j, lane] if j else A[p + 3, last, lane] * centred
                errors[row, j] = math.sqrt(form * rss / degrees) if degrees > 0 else math.nan


@helper
def solve_exactly(
    A: OutCube, centre: Vector, rows: float, l2: Vector, options: Vector, raw: OutMatrix, row: int, coefs: OutMatrix,
    errors: OutMatrix,
) -> None:  # fmt: skip
    """The same for one system of high and low parts, which it overwrites. NaN if a column is lost in rounding."""
    p, centred, total = A.shape[1], options[CENTRED], A[0, 0, 0]
    last, determined = p - 1, total > 0
    for k in range(1, last):
        variance = (
            pair_less(pair_at(A, k, k), pair_at(A, k, 0), pair_over(pair_at(A, k, 0), pair_at(A, 0, 0)))[0] / total
        )
        ridge = l2[k - 1] * (variance if options[STANDARDIZE] and variance > 0 else 1.0)
        stored = A[0, k, k] + centre[k] * (2 * A[0, k, 0] + total * centre[k])
        raw[0, k] = 0.0 if ridge > 0 else options[NOISE] * stored + _EXACT_NOISE * A[0, k, k]
        A[0, k, k], A[1, k, k] = pair_plus(pair_at(A, k, k), (ridge, 0.0))
    for j in range(last):
        determined &= A[0, j, j] > 0
        for i in range(j + 1, p):
            factor = pair_over(pair_at(A, i, j), pair_at(A, j, j)) if j or centred else (0.0, 0.0)
            for k in range(j + 1, i + 1):
                A[0, i, k], A[1, i, k] = pair_less(pair_at(A, i, k), factor, pair_at(A, k, j))
            for k in range(j):
                A[0, k, i], A[1, k, i] = pair_less(pair_at(A, k, i), factor, pair_at(A, k, j))
            A[0, j, i], A[1, j, i] = -factor[0], -factor[1]
    raw[1, 0], level = 1 / total, pair_less((centre[last], 0.0), pair_at(A, 0, last), (1.0, 0.0))
    for j in range(1, last):
        raw[1, j], at_zero = 1 / A[0, j, j], pair_plus(pair_at(A, 0, j), (-centre[j], 0.0))
        for i in range(j + 1, last):
            raw[1, j] += A[0, j, i] ** 2 / A[0, i, i]
        for k in range(1, j):
            at_zero = pair_less(at_zero, pair_at(A, k, j), (centre[k], 0.0))
        raw[1, 0] += at_zero[0] ** 2 / A[0, j, j]
        level = pair_less(level, pair_at(A, j, last), (-centre[j], 0.0))
        determined &= raw[1, j] * raw[0, j] < 1
    degrees = rows - (last - 1) - centred
    for j in range(last):
        coefs[row, j] = (-A[0, j, last] if j else level[0] * centred) if determined else math.nan
        if errors.size:
            variance = raw[1, j] * (1.0 if j else centred) * max(A[0, last, last], 0.0) / degrees
            errors[row, j] = math.sqrt(variance) if determined and degrees > 0 else math.nan
