"""Minibatch SGD with a step for each column, on runs of rows that begin at `starts`.

`state` has a row for each of: the weights; Σ (averaging mass so far)·(change), from which the average follows
without touching every weight at every step; and the L1 penalty's running sums. A weight is its `FREE` sum,
soft-thresholded by all the penalty `OWED` so far, so that noise alone does not move it off zero.
"""

from typing import Any

import numpy as np

from fastreg.kernels.gradient import GROUP, add_panel_gradient, panel_scores
from fastreg.kernels.jit import Dense, Indices, Ints, Matrix, OutMatrix, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.losses import TARGETS, WEIGHT, apply_loss, load_weights
from fastreg.kernels.panel import load_panel, row_address
from fastreg.kernels.simd import LANES, clip, load, muladd, prefetch, splat, store, total

WEIGHTS, LAG, FREE, OWED = range(4)  # rows of `state`
GAIN, L1, L2, SHIFT = range(4)  # rows of `columns`; the gain is the reciprocal of the column's curvature
BIAS, BIAS_LAG, STEPS, MASS, NORMS = range(5)  # entries of `clock`
# Entries of `plan`:
RATE, TAU, KAPPA, FASTEST, REACH, CURVATURE, BIAS_GAIN, Y_SHIFT, ROW_WEIGHT, AVERAGE_FROM, BATCH = range(11)


@inline
def _rate(plan: Vector, clock: Vector) -> float:
    """α₀ / (τ + t)^κ, for each row of the batch."""
    return min(plan[RATE] / (plan[TAU] + clock[STEPS]) ** plan[KAPPA], plan[FASTEST]) / plan[BATCH]


@helper
def _slopes(
    loss: Vector, count: int, rate: float, plan: Vector, f: OutMatrix, norms: Vector, work: OutMatrix, clock: OutVector
) -> tuple[float, float]:
    """Turn scores into weighted slopes. An outlier's slope is cut, lest it overshoot.

    Returns their sum, and their energy: their product with the unweighted slopes.
    """
    apply_loss(loss, f, count, work)
    slopes = sizes = energy = 0.0
    for i in range(count):
        work[WEIGHT, i] *= plan[ROW_WEIGHT]
        size = work[WEIGHT, i] * plan[CURVATURE] * (norms[i] + plan[BIAS_GAIN])
        cut = f[0, i] * work[WEIGHT, i] / max(1.0, rate * size)
        slopes, sizes, energy, f[0, i] = slopes + cut, sizes + size, energy + cut * f[0, i], cut
    clock[NORMS] += sizes
    return slopes, energy


@inline
def _begin_step(rate: float, slopes: float, energy: float, length: float, plan: Vector, clock: OutVector) -> float:
    """Settle the rate for a gradient of this squared `length`, and step the intercept.

    Rows that share a rare column overshoot together. A step cannot move away from weights that fit the batch
    exactly if it stays within twice Polyak's, so it is held to `REACH` times that.
    """
    curved = plan[CURVATURE] * (length + plan[BIAS_GAIN] * slopes * slopes)
    if rate * curved > plan[REACH] * energy:
        rate = plan[REACH] * energy / curved
    change = -rate * plan[BIAS_GAIN] * slopes
    clock[BIAS] += change
    clock[BIAS_LAG] += clock[MASS] * change
    return rate


@inline
def _stepped(free: Any, owed: Any, l1: Any, l2: Any, descent: Any, one: Any) -> tuple[Any, Any, Any]:
    """The new weight, `FREE` and `OWED`, of one column or a vector of them. The terms include gain and rate."""
    free, owed = free + descent, owed + l1
    taken = clip(free, owed)
    new = (free - taken) / (one + l2)
    return new, new + taken, owed


@inline
def _step(state: OutMatrix, columns: Matrix, j: int, descent: float, penalty_rate: float, mass: float) -> None:
    gain = columns[GAIN, j]
    l1, l2 = penalty_rate * gain * columns[L1, j], penalty_rate * gain * columns[L2, j]
    new, state[FREE, j], state[OWED, j] = _stepped(state[FREE, j], state[OWED, j], l1, l2, gain * descent, 1.0)
    state[LAG, j] += mass * (new - state[WEIGHTS, j])
    state[WEIGHTS, j] = new


@inline
def _step_all(state: OutMatrix, columns: Matrix, gradient: OutVector, rate: float, count: int, mass: float) -> None:
    """`_step` for every column. It clears `gradient`."""
    for j in range(0, state.shape[1], LANES):
        gain = load(columns, (GAIN, j)) * splat(rate)
        l1, l2 = gain * splat(count) * load(columns, (L1, j)), gain * splat(count) * load(columns, (L2, j))
        descent = splat(0.0) - gain * load(gradient, j)
        new, free, owed = _stepped(load(state, (FREE, j)), load(state, (OWED, j)), l1, l2, descent, splat(1.0))
        store(state, (LAG, j), muladd(splat(mass), new - load(state, (WEIGHTS, j)), load(state, (LAG, j))))
        store(state, (WEIGHTS, j), new)
        store(state, (FREE, j), free)
        store(state, (OWED, j), owed)
        store(gradient, j, splat(0.0))


@inline
def _tick(plan: Vector, clock: OutVector) -> None:
    """An iterate counts in the average by its age, so the first ones are soon forgotten."""
    clock[STEPS] += 1
    clock[MASS] += max(clock[STEPS] - plan[AVERAGE_FROM], 0.0)


@kernel
def dense_steps(
    X: Dense, panel: OutMatrix, y: Matrix, weight: Vector, loss: Vector, starts: Ints, run: int, plan: Vector,
    columns: Matrix, state: OutMatrix, clock: OutVector, f: OutMatrix, work: OutMatrix, scratch: OutMatrix,
) -> None:  # fmt: skip
    width, batch = state.shape[1], int(plan[BATCH]) // run
    gradient, norms, later, row_bytes = scratch[0, :width], scratch[1], scratch[2], row_address(X, 0)[1]
    # The next batch's rows are fetched a third in each phase, so that memory never waits for arithmetic.
    third = GROUP * row_bytes // 3 if run % GROUP == 0 else 0
    step = third * LANES // (GROUP * width) + 1
    for first in range(0, starts.size, batch):
        count = 0
        for k in range(first, min(first + batch, starts.size)):
            rows, upcoming = min(run, X.shape[0] - starts[k]), starts[min(k + batch, starts.size - 1)]
            load_panel(X, starts[k], rows, upcoming, columns[SHIFT], panel[count:])
            load_weights(weight, starts[k], rows, work, count)
            for i in range(0, run, 8):
                prefetch(row_address(y, upcoming + i)[0])
            for i in range(rows):
                ahead = row_address(X, upcoming + i - i % GROUP)[0]
                later[count + i], work[TARGETS, count + i] = ahead, y[starts[k] + i, 0] - plan[Y_SHIFT]
                ahead += i % GROUP * (third // GROUP if third else row_bytes)
                squares = splat(0.0)
                for j in range(0, width, LANES):
                    prefetch(ahead)
                    ahead += step if third else LANES * X.itemsize
                    z = load(panel, (count + i, j))
                    squares = muladd(z * z, load(columns, (GAIN, j)), squares)
                norms[count + i] = total(squares)
            count += rows
        rate = _rate(plan, clock)
        for i in range(0, count, GROUP):
            panel_scores(panel[i:], GROUP, state[WEIGHTS], clock[BIAS], f[0, i:], int(later[i]) + third, step)
        slopes, energy = _slopes(loss, count, rate, plan, f, norms, work, clock)
        for i in range(0, count, GROUP):
            add_panel_gradient(panel[i:], min(GROUP, count - i), f[0, i:], gradient, int(later[i]) + 2 * third, step)
        lengths = splat(0.0)
        for j in range(0, width, LANES):
            lengths = muladd(load(gradient, j) * load(columns, (GAIN, j)), load(gradient, j), lengths)
        rate = _begin_step(rate, slopes, energy, total(lengths), plan, clock)
        _step_all(state, columns, gradient, rate, count, clock[MASS])
        _tick(plan, clock)


@kernel
def sparse_steps(
    indptr: Indices, indices: Indices, values: Vector, y: Matrix, weight: Vector, loss: Vector, starts: Ints, run: int,
    plan: Vector, columns: Matrix, state: OutMatrix, clock: OutVector, f: OutMatrix, work: OutMatrix,
    scratch: OutMatrix,
) -> None:  # fmt: skip
    """The same on single CSR rows. A column is penalised only when a row holds it, so `L1` and `L2` are
    divided by the share of rows that do."""
    batch, gradient, norms = int(plan[BATCH]), scratch[0], scratch[1]
    for first in range(0, starts.size, batch):
        count = min(batch, starts.size - first)
        for i in range(count):
            row, score, squares = starts[first + i], clock[BIAS], 0.0
            later = indptr[starts[min(first + i + 4, starts.size - 1)]]
            prefetch(np.int64(values.ctypes.data) + 8 * later)
            prefetch(np.int64(indices.ctypes.data) + indices.itemsize * later)
            for p in range(indptr[row], indptr[row + 1]):
                j = np.uint64(indices[p])
                score += values[p] * state[WEIGHTS, j]
                squares += values[p] * values[p] * columns[GAIN, j]
            f[0, i], norms[i], work[TARGETS, i] = score, squares, y[row, 0] - plan[Y_SHIFT]
            load_weights(weight, row, 1, work, i)
        rate, mass = _rate(plan, clock), clock[MASS]
        slopes, energy = _slopes(loss, count, rate, plan, f, norms, work, clock)
        length = 0.0
        for i in range(count):
            row = starts[first + i]
            for p in range(indptr[row], indptr[row + 1]):
                j, term = np.uint64(indices[p]), f[0, i] * values[p]
                length += columns[GAIN, j] * term * (2 * gradient[j] + term)
                gradient[j] += term
        rate = _begin_step(rate, slopes, energy, length, plan, clock)
        for i in range(count):
            row = starts[first + i]
            for p in range(indptr[row], indptr[row + 1]):
                column: Any = np.uint64(indices[p])
                gradient[column] = 0.0
                _step(state, columns, column, -rate * f[0, i] * values[p], rate * work[WEIGHT, i], mass)
        _tick(plan, clock)
