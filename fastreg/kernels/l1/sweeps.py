"""Minimise the quadratic model by coordinate descent on the active list, with Anderson's extrapolation."""

import math

from fastreg.kernels.jit import OutMatrix, OutVector, Vector, helper, inline
from fastreg.kernels.l1.columns import column_dot, stored, weigh_column
from fastreg.kernels.l1.groups import find_blocks, sweep_groups
from fastreg.kernels.l1.model import first_swept, model_descent, model_value, move_scores, move_to
from fastreg.kernels.l1.objective import penalty_of
from fastreg.kernels.l1.steps import boxed, coordinate_minimum
from fastreg.kernels.l1.workspace import (
    ACTIVE,
    DEPTH,
    MASS,
    NOISE,
    RESTLESS,
    Coefs,
    Columns,
    Penalties,
    RowSpace,
    SweepSpace,
)
from fastreg.kernels.vectors import add_scaled, dot

_CANCELLED = 1e-13  # a centred sum of squares below this share of the raw one is rounding
_RESTLESS = 0.1  # a coordinate has not settled if its squared move was over this share of the sweep's mean
_FEW = 4  # extra sweeps over the unsettled coordinates pay if this many cost no more than one sweep over all
# Coordinates between asking for a column and reading it. On a set that outgrows the cache, that saves a third.
_AHEAD = 2
_STEP_VALUES = 5  # values of a column that take as long as the rest of its step


@helper
def _find_curvatures(
    columns: Columns, coefs: Coefs, rows: RowSpace, space: SweepSpace, count: int, mass: float
) -> None:
    """Of the active coordinates that lack one."""
    weighted, centred = rows.spare, first_swept(columns, rows) > 0
    for p in range(first_swept(columns, rows), count):
        j, k = space.lists[ACTIVE, p], space.lists[ACTIVE + 1, p]
        if coefs.inverse[k, j] == 0:
            weigh_column(columns, j, rows.curvature[k], 1.0, rows.chances[k], 0, weighted.size, weighted)
            squares = column_dot(columns, j, weighted)
            centre = column_dot(columns, j, rows.curvature[0]) / math.sqrt(mass) if centred else 0.0
            coefs.centre[k, j] = centre
            coefs.inverse[k, j] = 1 / (max(squares - centre * centre, _CANCELLED * squares) + 1e-150)


@helper
def _sweep(
    columns: Columns, penalties: Penalties, coefs: Coefs, rows: RowSpace, space: SweepSpace,
    which: int, first: int, last: int, alpha: float, noise: float,
) -> float:  # fmt: skip
    """One step on some coordinates of a list. Returns the sum of their squared moves, each times its curvature."""
    moves = 0.0
    for p in range(first, last):
        j, k = space.lists[which, p], space.lists[which + 1, p]
        old, inverse = coefs.target[k, j], coefs.inverse[k, j]
        upcoming = space.lists[which, min(p + _AHEAD, last - 1)]
        descent = model_descent(columns, coefs, rows, space.levels, j, k, upcoming) * inverse
        l1, l2 = alpha * penalties.l1[j] * inverse, alpha * penalties.l2[j] * inverse
        new = coordinate_minimum(old, descent, l1, l2, penalties.box, j, noise * columns.lengths[j] * inverse)
        if new != old:
            move_scores(columns, coefs, rows, space.levels, j, k, new - old)
            coefs.target[k, j] = new
            moves += (new - old) ** 2 / inverse
    return moves


@inline
def _list_restless(
    columns: Columns, coefs: Coefs, space: SweepSpace, first: int, count: int, before: Vector, moves: float
) -> tuple[int, int]:
    """List the coordinates that a sweep still moved. Returns their number, and how many extra sweeps they get.

    Between two nearly parallel columns, weight creeps over for thousands of sweeps after the others have settled.
    """
    found, cost, whole = 0, _STEP_VALUES, 0
    for p in range(first, count):
        j, k = space.lists[ACTIVE, p], space.lists[ACTIVE + 1, p]
        each = stored(columns, j) + _STEP_VALUES
        whole += each
        if (
            coefs.target[k, j] - before[p] / (columns.lengths[j] or 1.0)
        ) ** 2 * count > _RESTLESS * moves * coefs.inverse[k, j]:
            space.lists[RESTLESS, found], space.lists[RESTLESS + 1, found] = j, k
            found += 1
            cost += each
    return found, whole // cost if whole >= _FEW * cost else 0


@inline
def _remember(columns: Columns, coefs: Coefs, space: SweepSpace, count: int, place: int) -> None:
    """The target as an iterate, on columns of unit length, so that their units do not decide the mix."""
    for p in range(count):
        j, k = space.lists[ACTIVE, p], space.lists[ACTIVE + 1, p]
        space.past[place, p] = coefs.target[k, j] * columns.lengths[j]


@helper
def _mix_iterates(past: OutMatrix, system: OutMatrix, count: int) -> None:
    """Overwrite the last iterate by their mix, with weights that sum to 1 and make their differences shortest."""
    for a in range(DEPTH):
        for p in range(count):
            past[a, p] = past[a + 1, p] - past[a, p]
    for a in range(DEPTH):
        for b in range(a + 1):
            system[a, b] = system[b, a] = dot(past[a], past[b], 0, count)
        system[a, a] *= 1 + 1e-10
        system[a, DEPTH] = 1.0
    for a in range(DEPTH):  # Gauss-Jordan; the matrix is positive definite
        for b in range(DEPTH):
            if b != a:
                add_scaled(system[b], -system[b, a] / system[a, a], system[a], a, DEPTH + 1)
    weights = earlier = 0.0
    for a in range(DEPTH):
        weights += system[a, DEPTH] / system[a, a]
    for a in range(DEPTH):
        add_scaled(past[DEPTH], -earlier, past[a], 0, count)
        earlier += system[a, DEPTH] / system[a, a] / weights


@helper
def _extrapolate(
    columns: Columns, penalties: Penalties, coefs: Coefs, rows: RowSpace, space: SweepSpace,
    count: int, alpha: float, mass: float,
) -> None:  # fmt: skip
    """Move the target to the mix of the last iterates, if the model is lower there. No coefficient crosses 0."""
    target, trial = coefs.target, coefs.trial
    present = model_value(columns, coefs, rows, space, count, target) + penalty_of(penalties, target, alpha)
    _mix_iterates(space.past, space.system, count)
    copy_coefs(target, trial)
    for p in range(first_swept(columns, rows), count):
        j, k = space.lists[ACTIVE, p], space.lists[ACTIVE + 1, p]
        mixed = space.past[DEPTH, p] / (columns.lengths[j] or 1.0)
        kept = mixed * target[k, j] > 0 or (penalties.l1[j] == 0 and target[k, j] != 0)
        trial[k, j] = boxed(mixed, penalties.box, j) if kept else 0.0
    move_to(columns, coefs, rows, space, count, mass, trial)
    if model_value(columns, coefs, rows, space, count, trial) + penalty_of(penalties, trial, alpha) <= present:
        copy_coefs(trial, target)
    else:
        move_to(columns, coefs, rows, space, count, mass, target)


@inline
def copy_coefs(source: OutMatrix, out: OutMatrix) -> None:
    for k in range(source.shape[0]):
        for j in range(source.shape[1]):
            out[k, j] = source[k, j]


@helper
def solve_by_sweeps(
    columns: Columns, penalties: Penalties, coefs: Coefs, rows: RowSpace, space: SweepSpace,
    count: int, alpha: float, shrink: float, most: int, state: OutVector,
) -> int:  # fmt: skip
    """Sweep from x until the moves are `shrink` times the first ones. Leaves the target, and returns the sweeps."""
    first, mass, noise, grouped = first_swept(columns, rows), state[MASS], state[NOISE], penalties.starts.size > 0
    if grouped:
        find_blocks(columns, penalties, coefs, rows, space, count, mass)
    else:
        _find_curvatures(columns, coefs, rows, space, count, mass)
    copy_coefs(coefs.x, coefs.target)
    move_to(columns, coefs, rows, space, count, mass, coefs.x)
    sweeps, restless, extra, first_moves = 0, 0, 0, 0.0
    while True:
        place = sweeps % (DEPTH + 1)
        if grouped:
            moves = sweep_groups(columns, penalties, coefs, rows, space, count, alpha, place > 0)
        else:
            for _ in range(extra):
                _sweep(columns, penalties, coefs, rows, space, RESTLESS, 0, restless, alpha, noise)
            moves = _sweep(columns, penalties, coefs, rows, space, ACTIVE, first, count, alpha, noise)
        sweeps += 1
        first_moves = first_moves or moves
        if not moves > shrink * shrink * first_moves or sweeps >= most:
            break
        if place == 0 and sweeps > 1 and not grouped:  # only here, as extrapolation needs its sweeps to be alike
            restless, extra = _list_restless(columns, coefs, space, first, count, space.past[DEPTH], moves)
        _remember(columns, coefs, space, count, place)
        if place == DEPTH:
            _extrapolate(columns, penalties, coefs, rows, space, count, alpha, mass)
            extra = 0
            _remember(columns, coefs, space, count, DEPTH)
    for k in range(first):
        coefs.target[k, 0] = coefs.x[k, 0] - space.levels[k] / math.sqrt(mass)
    return sweeps
