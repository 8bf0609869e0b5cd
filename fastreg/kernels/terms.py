"""The passes over terms that lie side by side: `numbers` of them are one column each, and the rest are factors.

`terms` has a row for each, numbers first. Some rows at a time are staged in `values` and `places`, a row for each term.
Sums by level go row by row: those of several factors then overlap, where one alone would wait for its last sum.
"""

import numpy as np

from fastreg.kernels.compensated import add_product, two_sum, weighted_pair
from fastreg.kernels.frames import pointer
from fastreg.kernels.gradient import LossRows, PassSpace, weighted_loss
from fastreg.kernels.gram import add_panel_gram, load_rows
from fastreg.kernels.jit import IntMatrix, Matrix, OutCube, OutIntMatrix, OutMatrix, OutVector, Vector, helper, kernel
from fastreg.kernels.simd import LANES, fma, load, load_first, muladd, splat, store
from fastreg.kernels.vectors import add_scaled, dot

FIRST, CODES, VALUES, SKIPPED = range(4)  # a term's first column, two addresses or 0, and its levels with no column


@helper
def _stage(terms: IntMatrix, start: int, count: int, shift: Vector, places: OutIntMatrix, values: OutMatrix) -> None:
    for t in range(terms.shape[0]):
        first, skipped, place, value = terms[t, FIRST], terms[t, SKIPPED], places[t], values[t]
        codes, own = pointer(terms[t, CODES] + 4 * start, np.int32(0)), pointer(terms[t, VALUES] + 8 * start, 0.0)
        if not terms[t, CODES]:
            centre = shift[first]
            for i in range(count):
                value[i] = own[i] - centre
            continue
        for i in range(count):
            place[i], value[i] = first + max(codes[i] - skipped, 0), 1.0 if codes[i] >= skipped else 0.0
        if terms[t, VALUES]:
            for i in range(count):
                value[i] = own[i] if value[i] else 0.0


@helper
def _scores(
    terms: IntMatrix, numbers: int, places: IntMatrix, values: Matrix, count: int, coef: Vector, out: OutVector
) -> None:
    """`coef` ends with the intercept."""
    for i in range(count):
        out[i] = coef[-1]
    for t in range(numbers):
        add_scaled(out, coef[terms[t, FIRST]], values[t], 0, count)
    for t in range(numbers, terms.shape[0]):
        place, value = places[t], values[t]
        for i in range(count):
            out[i] += value[i] * coef[np.uint64(place[i])]


@kernel
def term_scores(
    terms: IntMatrix, numbers: int, places: OutIntMatrix, values: OutMatrix, start: int, stop: int, shift: Vector,
    weights: Matrix, f: OutVector, out: OutMatrix,
) -> bool:  # fmt: skip
    """As `dense_scores`, for `weights` with a row ``[w, b]`` for each score."""
    finite = True
    for first in range(start, stop, f.size):
        count = min(f.size, stop - first)
        _stage(terms, first, count, shift, places, values)
        for k in range(weights.shape[0]):
            _scores(terms, numbers, places, values, count, weights[k], f)
            for i in range(count):
                out[first + i, k] = f[i]
                finite &= 0.0 * f[i] == 0
    return finite


@kernel
def term_gradient(
    terms: IntMatrix,
    numbers: int,
    places: OutIntMatrix,
    values: OutMatrix,
    rows: LossRows,
    weights: Matrix,
    space: PassSpace,
) -> None:
    """As `dense_gradient`. It leaves the reach of a plain factor, which is 1."""
    f, gradient, reach = space.f, space.gradient, space.reach
    n = rows.y.shape[0]
    factors = range(np.uint64(numbers), np.uint64(terms.shape[0]))
    for first in range(0, n, f.shape[1]):
        count = min(f.shape[1], n - first)
        _stage(terms, rows.first_row + first, count, rows.shift, places, values)
        for k in range(weights.shape[0]):
            _scores(terms, numbers, places, values, count, weights[k], f[k])
        for t in range(terms.shape[0] if reach.size else 0):
            for i in range(count if terms[t, VALUES] else 0):
                j = np.uint64(terms[t, FIRST] if t < numbers else places[t, i])
                if abs(values[t, i]) > reach[j]:
                    reach[j] = abs(values[t, i])
        weighted_loss(rows, first, count, f, space)
        for k in range(weights.shape[0]):
            slopes, sums = f[k], gradient[k]
            for t in range(numbers):
                sums[terms[t, FIRST]] += dot(slopes, values[t], 0, count)
            for i in range(count):
                slope = slopes[i]
                for u in factors:
                    sums[np.uint64(places[u, i])] += slope * values[u, i]


@kernel
def term_gram(
    terms: IntMatrix, numbers: int, places: OutIntMatrix, values: OutMatrix, start: int, stop: int, y: Matrix,
    weight: Vector, shift: Vector, y_shift: Vector, panels: OutCube, plain: OutMatrix, by_level: OutMatrix,
    sums: OutMatrix,
) -> None:  # fmt: skip
    """As `sparse_gram`. `y_shift` has a 0 for each number first.

    The zeroed `plain` and `by_level` gather the products of [numbers, y, 1] with themselves and with each level.
    """
    panel, width, low = panels[0], y_shift.size + 1, np.uint64(numbers)
    for first in range(start, stop, panel.shape[0]):
        count = min(panel.shape[0], stop - first)
        _stage(terms, first, count, shift, places, values)
        load_rows(values[:numbers].T, y[first:], weight[first:], y_shift, 0, count, 0, panel)
        add_panel_gram(panels, count, width, 0, 1, plain, (0, 0))
        for i in range(count):
            root, w = panel[i, np.uint64(width - 1)], weight[first + i] if weight.size else 1.0
            for t in range(low, np.uint64(terms.shape[0])):
                j, value = np.uint64(places[t, i]), values[t, i]
                for v in range(np.uint64(0), np.uint64(width), np.uint64(LANES)):
                    store(by_level, (j, v), muladd(splat(root * value), load(panel, (i, v)), load(by_level, (j, v))))
                sums[j, j] += w * value * value
                for u in range(low, t):
                    sums[j, np.uint64(places[u, i])] += w * value * values[u, i]
    d = shift.size - y.shape[1]
    for a in range(width):
        own = terms[a, FIRST] if a < numbers else d + a - numbers
        for b in range(a + 1):
            sums[own, terms[b, FIRST] if b < numbers else d + b - numbers] += plain[a, b]
        for column in range(d):
            sums[max(own, column), min(own, column)] += by_level[column, a]


@kernel
def term_residual_sums(
    terms: IntMatrix, numbers: int, places: OutIntMatrix, values: OutMatrix, start: int, stop: int, y: Vector,
    weight: Vector, coef: Vector, zeros: Vector, work: OutMatrix, out: OutMatrix,
) -> float:  # fmt: skip
    """As `dense_residual_sums`. `work` has four rows, and `values` a last one of ones."""
    high, low, other, squares, zero = work[0], work[1], work[2], 0.0, splat(0.0)
    for first in range(start, stop, high.size):
        count = min(high.size, stop - first)
        _stage(terms, first, count, zeros, places, values)
        for i in range(count):
            high[i], low[i] = two_sum(y[first + i], -coef[-1])
        for t in range(terms.shape[0]):
            value = values[t]
            for i in range(count):
                other[i] = -coef[np.uint64(terms[t, FIRST] if t < numbers else places[t, i])]
            for i in range(count):
                high[i], low[i] = add_product(high[i], low[i], value[i], other[i], 0.0)
        for i in range(count):
            high[i], low[i], square = weighted_pair(high[i], low[i], weight[first + i] if weight.size else 1.0, 0.0)
            squares += square
        for t in range(numbers + 1):
            j, value = (terms[t, FIRST], values[t]) if t < numbers else (coef.size - 1, values[-1])
            a = b = zero
            for i in range(0, count, LANES):
                x = load_first(value, i, min(LANES, count - i))
                a, b = add_product(a, b, x, load(high, i), zero)
                b = fma(x, load(low, i), b)
            store(work, (3, 0), a)
            store(work, (3, LANES), b)
            for lane in range(LANES):
                out[0, j], error = two_sum(out[0, j], work[3, lane])
                out[1, j] += error + work[3, LANES + lane]
        for i in range(count):
            for u in range(np.uint64(numbers), np.uint64(terms.shape[0])):
                place, entry = np.uint64(places[u, i]), values[u, i]
                out[0, place], rest = add_product(out[0, place], out[1, place], entry, high[i], 0.0)
                out[1, place] = fma(entry, low[i], rest)
    return squares
