"""The objective on a set of columns: its loss, its gradient, its penalty and its duality gap."""

import math

import numpy as np

from fastreg.kernels.gradient import pearson_sum
from fastreg.kernels.jit import Matrix, OutMatrix, OutVector, helper, inline, linked
from fastreg.kernels.l1 import workspace
from fastreg.kernels.l1.columns import add_column, column_dot, four_dots
from fastreg.kernels.l1.steps import ROUNDING, penalised_gap
from fastreg.kernels.l1.workspace import (
    LAST_TAPE,
    LOSS,
    MODEL_TAPE,
    NOISE,
    PEARSON,
    TILE,
    Coefs,
    Columns,
    Penalties,
    RowSpace,
    Targets,
)
from fastreg.kernels.losses import CURVATURE, TARGETS, VALUE, WEIGHT, apply_loss, silence_dropped
from fastreg.kernels.risk_sets import Steps, Tape, partial_likelihood
from fastreg.kernels.vectors import dot, dot_runs

# A row's curvature is at least this times its slope, which keeps IRLS's working response finite.
_LEAST_CURVATURE = 1e-5

_penalised_gap = linked(penalised_gap)
_partial_likelihood = linked(partial_likelihood)


@inline
def _loss_by_rows(targets: Targets, rows: RowSpace) -> tuple[float, float]:
    """Turn the scores into weighted slopes. Returns the loss and its Pearson sum."""
    slopes, work, n = rows.slopes, rows.work, targets.y.shape[1]
    loss, pearson, each = 0.0, 0.0, slopes.shape[0] // targets.y.shape[0]
    for t in range(targets.y.shape[0]):
        own = slopes[t * each : (t + 1) * each]
        for i in range(np.uint64(n)):
            work[TARGETS, i] = targets.y[t, i]
        apply_loss(targets.loss, own, n, work)
        if targets.weight.size:
            silence_dropped(own, n, work)
        loss += dot(work[VALUE], work[WEIGHT], 0, n)
        if not targets.quadratic:
            pearson = pearson_sum(own, n, work) if targets.pearson else math.inf
    for k in range(slopes.shape[0]):
        for i in range(np.uint64(targets.weight.size)):
            slopes[k, i] *= targets.weight[i]
    return loss, loss if targets.quadratic else pearson


@inline
def _loss_of_risk_sets(targets: Targets, rows: RowSpace) -> tuple[float, float]:
    """The same for Cox's loss. Its curvatures come weighted, so ``work[WEIGHT]`` holds ones."""
    steps = Steps(targets.step_codes, targets.events, targets.leaves_at, targets.weight, targets.saturated)
    tape = Tape(rows.tape_codes[LAST_TAPE], rows.tape_values[LAST_TAPE])
    scores, nowhere = rows.slopes[0], rows.mean_moves
    return _partial_likelihood(steps, scores, tape, scores, rows.work[CURVATURE], nowhere), math.inf


@helper
def evaluate(columns: Columns, targets: Targets, x: Matrix, rows: RowSpace, state: OutVector) -> float:
    """The loss at x, which leaves the rows' weighted slopes. ``work[WEIGHT]`` must hold their weights."""
    slopes, n = rows.slopes, targets.y.shape[1]
    fitted_size = 0.0
    for k in range(x.shape[0]):
        scores = slopes[k]
        for i in range(np.uint64(n)):
            scores[i] = targets.offset[i] if targets.offset.size else 0.0
        for j in range(x.shape[1]):
            if x[k, j] != 0:
                add_column(columns, j, x[k, j], scores)
                fitted_size += abs(x[k, j]) * columns.lengths[j]
    loss, pearson = _loss_of_risk_sets(targets, rows) if targets.step_codes.size else _loss_by_rows(targets, rows)
    squares = 0.0
    for k in range(x.shape[0]):
        squares += dot(slopes[k], slopes[k], 0, n)
    state[LOSS], state[PEARSON] = loss, pearson
    state[NOISE] = ROUNDING * (math.sqrt(squares / targets.mean_weight) + min(fitted_size, targets.largest_fit))
    return loss


@helper
def find_descent(columns: Columns, slopes: Matrix, descent: OutMatrix) -> None:
    scores, n = slopes.shape
    if scores == 1 and not columns.indices.size:  # dense columns after the intercept share each load of the slopes
        descent[0, 0] = column_dot(columns, 0, slopes[0])
        dot_runs(columns.values[columns.indptr[1] :], descent.shape[1] - 1, slopes[0], descent[0, 1:])
        for j in range(descent.shape[1]):
            descent[0, j] = -descent[0, j]
        return
    for j in range(descent.shape[1]):
        if scores == 1:
            descent[0, j] = -column_dot(columns, j, slopes[0])
            continue
        for first in range(0, scores, TILE):
            products = four_dots(columns, j, slopes, first, 0, n)
            for k in range(min(TILE, scores - first)):
                descent[first + k, j] = -products[k]


@inline
def _keep_tape(rows: RowSpace) -> None:
    codes, values = rows.tape_codes, rows.tape_values
    codes[MODEL_TAPE, -1] = codes[LAST_TAPE, -1]
    for t in range(codes[LAST_TAPE, -1]):
        codes[MODEL_TAPE, t] = codes[LAST_TAPE, t]
        for field in range(values.shape[1]):
            values[MODEL_TAPE, field, t] = values[LAST_TAPE, field, t]


@helper
def take_curvature(targets: Targets, rows: RowSpace, state: OutVector) -> None:
    """Make the quadratic model that of the last evaluation. A negative curvature counts by its size."""
    work, n, mass = rows.work, targets.y.shape[1], math.inf
    for k in range(rows.curvature.shape[0]):
        curvature, slopes = rows.curvature[k], rows.slopes[k]
        if rows.mean_moves.size:
            chances = rows.chances[k]
            for i in range(np.uint64(n)):
                curvature[i] = slopes[i] + (work[WEIGHT, i] if targets.y[0, i] == k else 0.0)
                chances[i] = curvature[i] / work[WEIGHT, i] if work[WEIGHT, i] else 0.0
                work[VALUE, i] = 1 - chances[i]
            mass = min(mass, dot(curvature, work[VALUE], 0, n))
        else:
            least = 0.0 if targets.quadratic else _LEAST_CURVATURE
            for i in range(np.uint64(n)):
                curvature[i] = max(abs(work[CURVATURE, i]) * work[WEIGHT, i], least * abs(slopes[i]))
                work[VALUE, i] = 1.0
            mass = dot(curvature, work[VALUE], 0, n)
    state[workspace.MASS] = mass + 1e-300
    if targets.step_codes.size:
        _keep_tape(rows)


@inline
def group_norm(x: Matrix, first: int, last: int) -> float:
    squares = 0.0
    for k in range(x.shape[0]):
        for j in range(first, last):
            squares += x[k, j] * x[k, j]
    return math.sqrt(squares)


@helper
def penalty_parts(penalties: Penalties, x: Matrix) -> tuple[float, float]:
    """For an alpha of 1: the L1 and group terms, and the L2 term."""
    kinked = curved = 0.0
    for k in range(x.shape[0]):
        for j in range(np.uint64(x.shape[1])):
            kinked += penalties.l1[j] * abs(x[k, j])
            curved += penalties.l2[j] * x[k, j] * x[k, j]
    for g in range(penalties.group_weights.size):
        kinked += penalties.group_weights[g] * group_norm(x, penalties.starts[g], penalties.starts[g + 1])
    return kinked, curved / 2


@inline
def penalty_of(penalties: Penalties, x: Matrix, alpha: float) -> float:
    kinked, curved = penalty_parts(penalties, x)
    return alpha * (kinked + curved)


@helper
def group_entry_ratio(
    columns: Columns, penalties: Penalties, coefs: Coefs, g: int, alpha: float, noise: float
) -> float:
    """The length of what the L1 and L2 terms leave of a group's gradient, over what its norm can hold back."""
    squares = 0.0
    for k in range(coefs.x.shape[0]):
        for j in range(penalties.starts[g], penalties.starts[g + 1]):
            gradient = coefs.descent[k, j] - alpha * penalties.l2[j] * coefs.x[k, j]
            squares += max(abs(gradient) - alpha * penalties.l1[j] - noise * columns.lengths[j], 0.0) ** 2
    return math.sqrt(squares) / (alpha * penalties.group_weights[g] + 1e-300)


@inline
def _own_gap(
    columns: Columns, penalties: Penalties, coefs: Coefs, g: int, alpha: float, dual_scale: float, noise: float
) -> float:
    """One group's part of the gap. Its gradients' rounding error can excuse only that part."""
    first, last = penalties.starts[g], penalties.starts[g + 1]
    gap = alpha * penalties.group_weights[g] * group_norm(coefs.x, first, last)
    for k in range(coefs.x.shape[0]):
        for j in range(first, last):
            x = coefs.x[k, j]
            gradient = coefs.descent[k, j] - alpha * penalties.l2[j] * x
            gap += (alpha * penalties.l1[j] - noise * columns.lengths[j]) * abs(x) - dual_scale * gradient * x
    return max(gap, 0.0)


@inline
def _group_gap(columns: Columns, penalties: Penalties, coefs: Coefs, alpha: float, state: OutVector) -> float:
    """The L2 term counts as more rows of squared loss. The slopes over the largest entry ratio are dual feasible."""
    largest = 1.0
    for g in range(1, penalties.group_weights.size):
        largest = max(largest, group_entry_ratio(columns, penalties, coefs, g, alpha, state[NOISE]))
    lost = 1 - 1 / largest
    gap = min(lost * state[LOSS], lost * lost * state[PEARSON]) if lost else 0.0
    gap += lost * lost * alpha * penalty_parts(penalties, coefs.x)[1]
    for g in range(1, penalties.group_weights.size):
        gap += _own_gap(columns, penalties, coefs, g, alpha, 1 / largest, state[NOISE])
    return gap


@inline
def _elastic_gap(columns: Columns, penalties: Penalties, coefs: Coefs, alpha: float, state: OutVector) -> float:
    """Each gradient first moves towards optimality by its rounding error; else a free column could close no gap."""
    x, moved = coefs.x, coefs.trial
    for k in range(x.shape[0]):
        moved[k, 0] = 0.0
        for j in range(np.uint64(1), np.uint64(x.shape[1])):
            optimal = alpha * (math.copysign(penalties.l1[j], x[k, j]) + penalties.l2[j] * x[k, j]) if x[k, j] else 0.0
            off, noise = coefs.descent[k, j] - optimal, state[NOISE] * columns.lengths[j]
            moved[k, j] = optimal if abs(off) <= noise else coefs.descent[k, j] - math.copysign(noise, off)
    return _penalised_gap(x, moved, penalties.l1, penalties.l2, alpha, penalties.box, state[LOSS], state[PEARSON])


@helper
def relative_gap(
    columns: Columns, penalties: Penalties, coefs: Coefs, alpha: float, total: float, state: OutVector
) -> float:
    """At x, over the `total` objective. An intercept is taken to lie within the distance that would double that."""
    if penalties.starts.size:
        gap = _group_gap(columns, penalties, coefs, alpha, state)
    else:
        gap = _elastic_gap(columns, penalties, coefs, alpha, state)
    for k in range(coefs.x.shape[0]):
        if abs(coefs.descent[k, 0]) > state[NOISE] * columns.lengths[0]:
            gap += abs(coefs.descent[k, 0]) * math.sqrt(2 * total / state[workspace.MASS])
    return gap / total if gap else 0.0
