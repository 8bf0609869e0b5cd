"""The penalty on a set of columns, and the duality gap."""

import math

import numpy as np

from fastreg.kernels.jit import Matrix, OutVector, helper, inline, linked
from fastreg.kernels.l1 import workspace
from fastreg.kernels.l1.steps import penalised_gap
from fastreg.kernels.l1.workspace import LOSS, NOISE, PEARSON, Coefs, Columns, Penalties

_penalised_gap = linked(penalised_gap)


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
