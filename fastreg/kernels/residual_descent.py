"""The elastic net on the columns themselves: coordinate sweeps with Anderson extrapolation.

Column j is a_j − mean_j·u, for a_j stored as CSC and the unit vector u of root weights. It is never formed:
r holds y − Σ a_j·w_j, and `level` holds u'r.
"""

from typing import Any

import numpy as np

from fastreg.kernels.jit import (
    Int32s,
    Ints,
    Matrix,
    OutIntMatrix,
    OutInts,
    OutMatrix,
    OutVector,
    Vector,
    helper,
    kernel,
)
from fastreg.kernels.l1.gram import GAP, ITERATIONS, WORK
from fastreg.kernels.l1.steps import bound, coordinate_minimum, relative_gap
from fastreg.kernels.lines import line_add, line_dot
from fastreg.kernels.vectors import add_scaled, dot

DEPTH = 6  # sweeps between extrapolations
_SPARE = 0.5  # of the tolerance: sweeps stop early if the gap should be below this
_RESTLESS = 0.1  # of the mean squared move of a sweep: a coefficient that moved more has not settled
_FEW = 4  # extra sweeps over the unsettled coefficients pay if this many cost no more than one over all
_STEP = 5  # values of a column that take as long as the rest of its step


@helper
def _objective(
    indptr: Ints,
    indices: Int32s,
    values: Vector,
    mean: Vector,
    y: Vector,
    l1: Vector,
    l2: Vector,
    alpha: float,
    w: Vector,
    r: OutVector,
) -> tuple[float, float]:
    """Fill r for `w`. Returns the objective and the level."""
    for i in range(y.size):
        r[i] = y[i]
    level = penalty = 0.0
    for j in range(w.size):
        if w[j] != 0:
            line_add(indptr, indices, values, j, -w[j], r)
            level -= mean[j] * w[j]
            penalty += (l1[j] + 0.5 * l2[j] * abs(w[j])) * abs(w[j])
    return 0.5 * (dot(r, r, 0, r.size) - level * level) + alpha * penalty, level


@helper
def _extrapolate(past: OutMatrix, system: OutMatrix, k: int, out: OutVector) -> None:
    """Mix the iterates in `past` with the weights, summing to 1, that make their differences shortest."""
    for a in range(DEPTH):
        for j in range(k):
            past[a, j] = past[a + 1, j] - past[a, j]
    for a in range(DEPTH):
        for b in range(a + 1):
            system[a, b] = system[b, a] = dot(past[a], past[b], 0, k)
        system[a, a] *= 1 + 1e-10
        system[a, DEPTH] = 1.0
    for a in range(DEPTH):  # Gauss-Jordan; the matrix is positive definite
        for b in range(DEPTH):
            if b != a:
                add_scaled(system[b], -system[b, a] / system[a, a], system[a], a, DEPTH + 1)
    weights = earlier = 0.0
    for a in range(DEPTH):
        weights += system[a, DEPTH] / system[a, a]
    for j in range(k):
        out[j] = past[DEPTH, j]
    for a in range(DEPTH):
        add_scaled(out, -earlier, past[a], 0, k)
        earlier += system[a, DEPTH] / system[a, a] / weights


@helper
def _sweep(
    indptr: Ints, indices: Int32s, values: Vector, mean: Vector, l1: Vector, l2: Vector, box: Matrix,
    alpha: float, noise: float, columns: Ints, w: OutVector, r: OutVector, level: float,
) -> tuple[float, float]:  # fmt: skip
    """One step on each of `columns`. Returns the sum of the squared moves, and the new level."""
    moves = 0.0
    for q in range(columns.size):
        j: Any = np.uint32(columns[q])  # unsigned, so that Numba tests for no negative index
        slope = line_dot(indptr, indices, values, j, r) - mean[j] * level
        new = coordinate_minimum(w[j], slope, alpha * l1[j], alpha * l2[j], box, j, noise)
        if new != w[j]:
            line_add(indptr, indices, values, j, w[j] - new, r)
            level += mean[j] * (w[j] - new)
            moves += (w[j] - new) ** 2
            w[j] = new
    return moves, level


@helper
def _unsettled(indptr: Ints, columns: Ints, before: Vector, w: Vector, moves: float, out: OutInts) -> tuple[int, int]:
    """List the `columns` that a sweep still moved. Returns their number, and how many extra sweeps they get.

    Between two nearly parallel columns, weight creeps over for thousands of sweeps after the others have settled.
    """
    count, cost, whole = 0, _STEP, 0
    for j in columns:
        each = indptr[j + 1] - indptr[j] + _STEP
        whole += each
        if (w[j] - before[j]) ** 2 * columns.size > _RESTLESS * moves:
            out[count] = j
            count, cost = count + 1, cost + each
    return count, whole // cost if whole >= _FEW * cost else 0


@kernel
def residual_path(
    indptr: Ints, indices: Int32s, values: Vector, mean: Vector, y: Vector, l1: Vector, l2: Vector, box: Matrix,
    alphas: Vector, first: int, tol: float, max_iter: int,
    w: OutVector, residuals: OutMatrix, scratch: OutMatrix, lists: OutIntMatrix, system: OutMatrix,
    coefs: OutMatrix, report: OutMatrix,
) -> int:  # fmt: skip
    """`gram_path` without the Gram matrix. `residuals` and `lists` have two rows, and `scratch` has `DEPTH` + 3."""
    k, yy = w.size, dot(y, y, 0, y.size)
    r, spare, g, trial = residuals[0], residuals[1], scratch[DEPTH + 1], scratch[DEPTH + 2]
    work, t, swept = 0.0, first, False
    level = _objective(indptr, indices, values, mean, y, l1, l2, 0.0, w, r)[1]
    while t < alphas.size and work < WORK:
        alpha = alphas[t]
        rss = max(dot(r, r, 0, r.size) - level * level, 0.0)
        current = 0.5 * rss
        for j in range(k):
            current += alpha * (l1[j] + 0.5 * l2[j] * abs(w[j])) * abs(w[j])
        forecast = t >= 2 and report[ITERATIONS, t] == 0
        if swept:
            _extrapolate(scratch, system, k, trial)
        elif forecast:  # the path is piecewise linear: continue its last piece
            ahead = (alpha - alphas[t - 1]) / (alphas[t - 1] - alphas[t - 2])
            for j in range(k):
                trial[j] = w[j] + (coefs[t - 1, j] - coefs[t - 2, j]) * ahead
        if swept or forecast:
            for j in range(k):
                if not trial[j] * w[j] > 0:
                    trial[j] = 0.0
                elif abs(trial[j]) > abs(bound(w[j], box, j)):
                    trial[j] = bound(w[j], box, j)
            value, trial_level = _objective(indptr, indices, values, mean, y, l1, l2, alpha, trial, spare)
            if value <= current * (1 + 1e-14):
                r, spare, level = spare, r, trial_level
                rss = max(dot(r, r, 0, r.size) - level * level, 0.0)
                for j in range(k):
                    w[j] = trial[j]
        swept = False
        for j in range(k):
            g[j] = line_dot(indptr, indices, values, j, r) - mean[j] * level
        gap, noise, rounded = relative_gap(w, g, l1, l2, alpha, box, rss, yy)
        work += (2 * DEPTH + 2) * (indptr[k] + 10 * k)
        if gap <= tol or rounded or report[ITERATIONS, t] >= max_iter:
            for j in range(k):
                coefs[t, j] = w[j]
            report[GAP, t] = gap
            t += 1
            continue
        count = 0
        for j in range(k):  # list the columns worth sweeping
            lists[0, count], trial[j] = j, w[j]
            count += w[j] != 0 or coordinate_minimum(0.0, g[j], 0.99 * alpha * l1[j], 0.0, box, j, noise) != 0
        columns, few, extra, first_moves = lists[0][:count], lists[1][:0], 0, 0.0
        for sweep in range(min(DEPTH + 1, max_iter - int(report[ITERATIONS, t]))):
            for _ in range(extra):
                level = _sweep(indptr, indices, values, mean, l1, l2, box, alpha, noise, few, w, r, level)[1]
            moves, level = _sweep(indptr, indices, values, mean, l1, l2, box, alpha, noise, columns, w, r, level)
            if sweep == 0 and report[ITERATIONS, t] > DEPTH:  # extrapolation needs the later sweeps to be alike
                count, extra = _unsettled(indptr, columns, trial, w, moves, lists[1])
                few = lists[1][:count]
            for j in range(k):
                scratch[sweep, j] = w[j]
            report[ITERATIONS, t] += 1
            first_moves, swept = first_moves or moves, sweep == DEPTH
            if moves * gap**2 < first_moves * (_SPARE * tol) ** 2:  # the gap falls as the moves do
                break
    return t
