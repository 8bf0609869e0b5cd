"""The loss on a set of columns, its gradient, and the rows' curvatures."""

import math

import numpy as np

from fastreg.kernels.gradient import pearson_sum
from fastreg.kernels.jit import Matrix, OutMatrix, OutVector, helper, inline, linked
from fastreg.kernels.l1.columns import add_column, column_dot, four_dots
from fastreg.kernels.l1.steps import ROUNDING
from fastreg.kernels.l1.workspace import (
    LAST_TAPE,
    LOSS,
    MASS,
    MODEL_TAPE,
    NOISE,
    PEARSON,
    SPAN,
    TILE,
    Columns,
    RowSpace,
    Targets,
)
from fastreg.kernels.losses import CURVATURE, TARGETS, WEIGHT, load_weights, summed_loss
from fastreg.kernels.risk_sets import Steps, Tape, partial_likelihood
from fastreg.kernels.vectors import add_dots, add_runs, dot

# A row's curvature is at least this times its slope, which keeps IRLS's working response finite.
_LEAST_CURVATURE = 1e-5

_partial_likelihood = linked(partial_likelihood)


@inline
def _find_scores(columns: Columns, targets: Targets, x: Matrix, start: int, stop: int, out: OutMatrix) -> None:
    """Of the rows from `start` to `stop`, which must be all if the columns are sparse."""
    for k in range(x.shape[0]):
        scores, offset = out[k, start:stop], targets.offset[start:stop]
        real, level = scores[: targets.y.shape[1] - start], x[k, 0]
        for i in range(real.size):
            real[i] = level + offset[i] if offset.size else level
        for i in range(real.size, scores.size):  # a step that overflowed would have left NaN in the padding
            scores[i] = 0.0
        if not columns.indices.size:
            add_runs(scores, x[k, 1:], columns.values[columns.indptr[1] + start :], out.shape[1])
            continue
        for j in range(1, x.shape[1]):
            if x[k, j] != 0:
                add_column(columns, j, x[k, j], scores)


@inline
def _loss_by_rows(targets: Targets, rows: RowSpace, start: int, stop: int) -> tuple[float, float]:
    """Turn those rows' scores into weighted slopes. Returns their loss and its Pearson sum."""
    f, work, loss, pearson = rows.f, rows.work, 0.0, 0.0 if targets.pearson else math.inf
    for first in range(start, stop, SPAN):
        count = min(SPAN, stop - first)
        load_weights(targets.weight, first, count, work)
        for t in range(targets.y.shape[0]):
            y, own = targets.y[t, first:], rows.slopes[t * f.shape[0] :]
            for i in range(count):
                work[TARGETS, i] = y[i]
            for k in range(f.shape[0]):
                scores = own[k, first:]
                for i in range(count):
                    f[k, i] = scores[i]
            loss += summed_loss(targets.loss, f, count, work, targets.weight.size > 0)
            if targets.pearson and not targets.quadratic:
                pearson += pearson_sum(f, count, work)
            for k in range(f.shape[0]):
                slopes = own[k, first:]
                for i in range(count):
                    slopes[i] = f[k, i] * work[WEIGHT, i]
        curvature = rows.last_curvature[first:]
        for i in range(count):
            curvature[i] = work[CURVATURE, i] * work[WEIGHT, i]
    return loss, loss if targets.quadratic else pearson


@inline
def _loss_of_risk_sets(targets: Targets, rows: RowSpace) -> tuple[float, float]:
    """The same for Cox's loss, on all rows."""
    steps = Steps(targets.step_codes, targets.events, targets.leaves_at, targets.weight, targets.saturated)
    tape = Tape(rows.tape_codes[LAST_TAPE], rows.tape_values[LAST_TAPE])
    scores, nowhere = rows.slopes[0, : targets.y.shape[1]], rows.mean_moves
    return _partial_likelihood(steps, scores, tape, scores, rows.last_curvature, nowhere), math.inf


@inline
def _add_gradient(columns: Columns, slopes: Matrix, start: int, stop: int, out: OutMatrix) -> None:
    scores, n = slopes.shape
    if scores == 1 and not columns.indices.size:  # dense columns share each load of the slopes
        first = 0 if columns.indptr[1] else 1
        add_dots(columns.values[start:], n, out.shape[1] - first, slopes[0, start:stop], out[0, first:])
        return
    for j in range(out.shape[1]):
        if scores == 1:
            out[0, j] += column_dot(columns, j, slopes[0])
            continue
        for first in range(0, scores, TILE):
            products = four_dots(columns, j, slopes, first, start, stop)
            for k in range(min(TILE, scores - first)):
                out[first + k, j] += products[k]


@helper
def evaluate(
    columns: Columns, targets: Targets, x: Matrix, descent: OutMatrix, rows: RowSpace, state: OutVector
) -> float:
    """The loss at x. It leaves minus its gradient in `descent`, and the rows' weighted slopes."""
    slopes, n = rows.slopes, rows.slopes.shape[1]
    loss = pearson = squares = fitted_size = 0.0
    for k in range(x.shape[0]):
        for j in range(x.shape[1]):
            descent[k, j] = 0.0
    span = n if columns.indices.size or targets.step_codes.size else SPAN
    for start in range(0, n, span):
        stop = min(start + span, n)
        _find_scores(columns, targets, x, start, stop, slopes)
        if targets.step_codes.size:
            part = _loss_of_risk_sets(targets, rows)
        else:
            part = _loss_by_rows(targets, rows, start, min(stop, targets.y.shape[1]))
        loss, pearson = loss + part[0], pearson + part[1]
        for k in range(x.shape[0]):
            squares += dot(slopes[k], slopes[k], start, stop)
        _add_gradient(columns, slopes, start, stop, descent)
    for k in range(x.shape[0]):
        for j in range(x.shape[1]):
            descent[k, j] = -descent[k, j]
            fitted_size += abs(x[k, j]) * columns.lengths[j]
    state[LOSS], state[PEARSON] = loss, pearson
    noise = ROUNDING * (math.sqrt(squares / targets.mean_weight) + min(fitted_size, targets.largest_fit))
    state[NOISE] = noise if noise < math.inf else 0.0  # an estimate that overflowed would excuse any gradient
    return loss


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
    shares, n, mass = rows.spare, targets.y.shape[1], math.inf
    for k in range(rows.curvature.shape[0]):
        curvature, slopes = rows.curvature[k], rows.slopes[k]
        if rows.mean_moves.size:
            chances = rows.chances[k]
            for i in range(np.uint64(n)):
                weight = targets.weight[i] if targets.weight.size else 1.0
                curvature[i] = slopes[i] + (weight if targets.y[0, i] == k else 0.0)
                chances[i] = curvature[i] / weight if weight else 0.0
                shares[i] = 1 - chances[i]
        else:
            least = 0.0 if targets.quadratic else _LEAST_CURVATURE
            for i in range(np.uint64(n)):
                curvature[i] = max(abs(rows.last_curvature[i]), least * abs(slopes[i]))
                shares[i] = 1.0
        mass = min(mass, dot(curvature, shares, 0, n))
    state[MASS] = mass + 1e-300
    if targets.step_codes.size:
        _keep_tape(rows)
