"""Proximal Newton along a path, on a set of columns, for any smooth loss.

At each alpha, from a forecast:

1. Stop if the duality gap is small.
2. List the active coordinates: those in use, and those near to entering.
3. Minimise the quadratic model over them. Sweeps do that until they cost as much as a Hessian would.
4. Search along the step.
"""

import math

from fastreg.kernels.jit import OutVector, helper, inline, kernel, linked
from fastreg.kernels.l1 import workspace
from fastreg.kernels.l1.columns import stored
from fastreg.kernels.l1.hessian import forget_hessian, solve_by_hessian, update_hessian
from fastreg.kernels.l1.objective import (
    evaluate,
    find_descent,
    group_norm,
    group_pull,
    penalty_of,
    penalty_parts,
    relative_gap,
    take_curvature,
)
from fastreg.kernels.l1.steps import bound, forecast, pull
from fastreg.kernels.l1.sweeps import copy_coefs, solve_by_sweeps
from fastreg.kernels.l1.workspace import (
    ACTIVE,
    AGE,
    DIFFICULTY,
    DONE,
    EARLIER,
    ELAPSED,
    EVALUATED,
    HESSIAN_SIZE,
    LOSS,
    NOISE,
    STEPS,
    SWEEPS,
    WASTED,
    Coefs,
    Columns,
    Goal,
    Hessian,
    Path,
    Penalties,
    RowSpace,
    SweepSpace,
    Targets,
)

_NEAR = 0.98  # a coordinate is active from this share of the gradient that lets it in
_SLOW = 0.05  # a step from a good Hessian shrinks the gain by more than this
_QUICK_STEPS = 1  # that a fit on a path takes with a new Hessian
_DECREASE, _HALVINGS = 1e-4, 40  # of Armijo's search
_ROUNDING = 1e-13  # of the objective
_IDLE_STEPS = 4  # in a row that lower neither the objective nor the gap, after which rounding has won
_LEAST_SHRINK, _MOST_SHRINK = 0.3, 0.02  # of the sweeps' moves in one step; past the second, the model itself is off
_PAUSE_NS = 2e8

# Rough costs in nanoseconds. Only their ratios matter.
_FULL_NS, _SPARSE_NS = 0.12, 0.8  # a value of a column, in a product with a vector
_COORDINATE_NS = 12.0  # the rest of a step
_ROW_NS = 5.0  # the loss of one score

_forecast = linked(forecast)


@inline
def _column_ns(columns: Columns, j: int, n: int) -> float:
    return stored(columns, j) * (_FULL_NS if stored(columns, j) == n else _SPARSE_NS)


@helper
def _list_active(
    columns: Columns, penalties: Penalties, coefs: Coefs, space: SweepSpace, n: int, alpha: float, noise: float,
    near: float,
) -> tuple[int, float]:  # fmt: skip
    """Column by column, so a group's are together. Returns their number, and the cost of one product with each."""
    count, cost, in_group = 0, 0.0, True
    for j in range(0 if columns.indptr[1] else 1, coefs.x.shape[1]):
        if j and penalties.starts.size and j == penalties.starts[penalties.owners[j]]:
            g = penalties.owners[j]
            in_use = group_norm(coefs.x, j, penalties.starts[g + 1]) > 0
            in_group = in_use or group_pull(columns, penalties, coefs, g, alpha, noise) > near
        threshold = near * alpha * penalties.l1[j] + noise * columns.lengths[j]
        for k in range(coefs.x.shape[0]):
            if j == 0 or penalties.starts.size:
                active = in_group
            else:
                active = coefs.x[k, j] != 0 or pull(coefs.descent[k, j], penalties.box, j) > threshold
            if active:
                space.lists[ACTIVE, count], space.lists[ACTIVE + 1, count] = j, k
                count += 1
                cost += _column_ns(columns, j, n)
    return count, cost


@inline
def _hessian_ns(count: int, products_ns: float, scores: int) -> float:
    """To make and to factor one, given the cost of one product with each of its columns."""
    return products_ns * (0.25 * count + EARLIER * scores) + 3.0 * count * count + 0.1 * count * count * count


@inline
def _sweeps_for_a_hessian(goal: Goal, count: int, sweep_ns: float, hessian_ns: float, state: OutVector) -> float:
    """The sweeps for one fit that cost as much as to solve it from a Hessian."""
    if count > goal.largest_hessian:
        return math.inf
    sunk = 3.0 if state[HESSIAN_SIZE] else 1.0  # lest it go to and fro
    return (hessian_ns / goal.reuse + 2.0 * count * count) / (sunk * sweep_ns + 1)


@helper
def _renew_model(targets: Targets, coefs: Coefs, rows: RowSpace, hessian: Hessian, state: OutVector) -> None:
    """From the curvatures at x. What was made from the earlier ones is forgotten."""
    take_curvature(targets, rows, state)
    forget_hessian(hessian, state)
    for k in range(coefs.x.shape[0]):
        for j in range(coefs.x.shape[1]):
            coefs.inverse[k, j] = 0.0
    state[AGE] = state[WASTED] = 0.0


@helper
def _gain(penalties: Penalties, coefs: Coefs, alpha: float) -> float:
    """The objective's fall from x to the target, if the loss were linear."""
    gain = penalty_of(penalties, coefs.x, alpha) - penalty_of(penalties, coefs.target, alpha)
    for k in range(coefs.x.shape[0]):
        for j in range(coefs.x.shape[1]):
            gain += coefs.descent[k, j] * (coefs.target[k, j] - coefs.x[k, j])
    return max(gain, 0.0)


@helper
def _try(
    columns: Columns, targets: Targets, penalties: Penalties, coefs: Coefs, rows: RowSpace,
    alpha: float, ceiling: float, state: OutVector,
) -> bool:  # fmt: skip
    """Move x to the trial if the objective there is finite, and no higher than the `ceiling`."""
    total = evaluate(columns, targets, coefs.trial, rows, state) + penalty_of(penalties, coefs.trial, alpha)
    state[EVALUATED] = total <= ceiling and total < math.inf
    if state[EVALUATED]:
        copy_coefs(coefs.trial, coefs.x)
        find_descent(columns, rows.slopes, coefs.descent)
    return state[EVALUATED] > 0


@inline
def _search(
    columns: Columns, targets: Targets, penalties: Penalties, coefs: Coefs, rows: RowSpace,
    alpha: float, total: float, gain: float, state: OutVector,
) -> float:  # fmt: skip
    """Move x towards the target. Returns the share of the way, or 0 if the objective falls nowhere."""
    step = 1.0
    for _ in range(_HALVINGS):
        for k in range(coefs.x.shape[0]):
            for j in range(coefs.x.shape[1]):
                value = coefs.target[k, j] + (1 - step) * (coefs.x[k, j] - coefs.target[k, j])
                coefs.trial[k, j] = math.copysign(min(abs(value), abs(bound(value, penalties.box, j))), value)
        ceiling = total * (1 + _ROUNDING) - _DECREASE * step * gain
        if _try(columns, targets, penalties, coefs, rows, alpha, ceiling, state):
            return step
        step /= 2
    return 0.0


@inline
def _note(path: Path, total: float, gain: float, state: OutVector) -> None:
    row = path.history[int(state[workspace.HISTORY_ROWS])]
    row[0], row[1], row[2] = total, gain, state[workspace.LAST_STEP]
    state[workspace.HISTORY_ROWS] += 1


@helper
def _solve(
    columns: Columns, targets: Targets, penalties: Penalties, goal: Goal, path: Path, coefs: Coefs, rows: RowSpace,
    space: SweepSpace, hessian: Hessian, state: OutVector,
) -> int:  # fmt: skip
    """At the next alpha, from x. If it settles, the target is the best guess of the optimum."""
    t, (scores, n), grouped = int(state[DONE]), rows.slopes.shape, penalties.starts.size > 0
    alpha, report = path.alphas[t + EARLIER], path.report[:, t]
    step_ns = _ROW_NS * scores * n + columns.indptr[-1] * scores * (_SPARSE_NS if columns.indices.size else _FULL_NS)
    promised, least_total, least_gap, idle = 0.0, math.inf, math.inf, 0
    polish, swept, sweeps = goal.polish, False, 0
    while True:
        if not state[EVALUATED]:
            evaluate(columns, targets, coefs.x, rows, state)
            find_descent(columns, rows.slopes, coefs.descent)
            state[EVALUATED] = True
        if state[AGE] == math.inf:
            _renew_model(targets, coefs, rows, hessian, state)
        total = state[LOSS] + penalty_of(penalties, coefs.x, alpha)
        gap = report[workspace.GAP] = relative_gap(columns, penalties, coefs, alpha, total, state)
        count, products_ns = _list_active(columns, penalties, coefs, space, n, alpha, state[NOISE], _NEAR)
        sweep_ns = products_ns * (3.5 if rows.mean_moves.size else 2.2) + _COORDINATE_NS * count
        hessian_ns = _hessian_ns(count, products_ns, scores)
        break_even = _sweeps_for_a_hessian(goal, count, sweep_ns, hessian_ns, state)
        exact = max(state[DIFFICULTY], sweeps) >= break_even and break_even < math.inf
        if gap <= goal.tol and not (exact and (polish or (gap > goal.near and not grouped))):
            copy_coefs(coefs.x, coefs.target)
            gain = gap * total if gap < math.inf else 0.0
            break
        idle = 0 if total < least_total * (1 - _ROUNDING) or gap < 0.9 * least_gap else idle + 1
        least_total, least_gap = min(total, least_total), min(gap, least_gap)
        spent = report[STEPS] >= goal.most_steps or report[SWEEPS] >= goal.most_sweeps
        if spent or idle > _IDLE_STEPS or not total < math.inf:
            _note(path, total, gap * total, state)
            return workspace.STOPPED
        if state[ELAPSED] > _PAUSE_NS or state[workspace.HISTORY_ROWS] + 1 >= path.history.shape[0]:
            state[DIFFICULTY] = max(state[DIFFICULTY], sweeps)
            return workspace.PAUSED
        state[ELAPSED] += step_ns
        allowed = goal.most_sweeps - int(report[SWEEPS])
        if grouped and exact:  # exact steps hold the groups that are in use, so they take turns with sweeps
            exact = swept or gap <= goal.tol
        if exact:
            state[DIFFICULTY] = max(state[DIFFICULTY], sweeps)
            state[workspace.ROOM] = state[HESSIAN_SIZE] + _missing(hessian, space, count)
            if state[workspace.ROOM] > hessian.matrix.shape[0]:
                return workspace.NEEDS_ROOM
            if grouped:
                count = _list_active(columns, penalties, coefs, space, n, alpha, state[NOISE], math.inf)[0]
            if state[AGE] and not targets.quadratic and (grouped or not state[HESSIAN_SIZE]):
                _renew_model(targets, coefs, rows, hessian, state)
            state[ELAPSED] += sweep_ns if state[HESSIAN_SIZE] else hessian_ns
            update_hessian(columns, penalties, coefs, rows, space, hessian, count, alpha, state)
            report[SWEEPS] += max(
                solve_by_hessian(
                    penalties, coefs, hessian, path.alphas[t + EARLIER :], total, goal.near / 10, allowed, state
                ),
                1,
            )
            gain = _gain(penalties, coefs, alpha)
            near = gap <= goal.tol and (gain <= 2 * goal.near * total or grouped)
            if near and not polish:
                break
            stale = state[AGE] > 0 and not targets.quadratic
            slow = gain > _SLOW * promised > 0 and 4 * state[AGE] * step_ns >= hessian_ns
            if stale and (near or slow or state[WASTED] * step_ns > hessian_ns):
                state[AGE], idle = math.inf, idle - 1
                continue
            polish = polish and not near
            if grouped:
                forget_hessian(hessian, state)
        else:
            if state[AGE] and not targets.quadratic:
                _renew_model(targets, coefs, rows, hessian, state)
            forget_hessian(hessian, state)
            shrink = min(max(0.5 * goal.tol / gap, _MOST_SHRINK), _LEAST_SHRINK)
            most = min(max(break_even - sweeps, workspace.DEPTH + 2), _PAUSE_NS / sweep_ns + workspace.DEPTH, allowed)
            taken = solve_by_sweeps(columns, penalties, coefs, rows, space, count, alpha, shrink, int(most), state)
            sweeps += taken
            report[SWEEPS] += taken
            state[ELAPSED] += taken * sweep_ns
            gain = _gain(penalties, coefs, alpha)
        step = _search(columns, targets, penalties, coefs, rows, alpha, total, gain, state)
        if step:
            _note(path, total, gain, state)
            state[workspace.LAST_STEP] = step
            report[STEPS] += 1
        state[WASTED] += report[STEPS] > _QUICK_STEPS
        state[AGE] = math.inf if step < 1 and state[AGE] and not targets.quadratic else state[AGE] + 1
        promised, swept = gain, not exact
    if swept:
        state[DIFFICULTY] = (state[DIFFICULTY] + sweeps) / 2
    _note(path, total, gain, state)
    return workspace.SETTLED


@helper
def _missing(hessian: Hessian, space: SweepSpace, count: int) -> int:
    """The active coordinates that it lacks."""
    missing = 0
    for p in range(count):
        missing += hessian.positions[space.lists[ACTIVE + 1, p], space.lists[ACTIVE, p]] < 0
    return missing


@kernel
def newton_path(
    columns: Columns, targets: Targets, penalties: Penalties, goal: Goal, path: Path, coefs: Coefs, rows: RowSpace,
    space: SweepSpace, hessian: Hessian, state: OutVector,
) -> int:  # fmt: skip
    """Solve at the path's alphas from ``state[DONE]`` on, and return why it stopped.

    A fit that is `STOPPED` is recorded like one that has settled, and is the last that is done.
    """
    state[ELAPSED] = 0.0
    while state[DONE] < path.solutions.shape[0]:
        t = int(state[DONE])
        alpha = path.alphas[t + EARLIER]
        if not state[workspace.STARTED]:
            state[workspace.STARTED] = True
            state[workspace.LAST_STEP] = state[workspace.HISTORY_ROWS] = 0.0
            # Under squared loss, a step from the Hessian is itself the exact forecast.
            linear = targets.quadratic and not penalties.starts.size
            if not (linear and state[HESSIAN_SIZE]) and _forecast(
                path.guides[t:], path.alphas[t:], linear, penalties.l1, penalties.box, coefs.trial
            ):
                ceiling = state[LOSS] + penalty_of(penalties, coefs.x, alpha)
                _try(columns, targets, penalties, coefs, rows, alpha, ceiling, state)
                state[AGE] += 1
        status = _solve(columns, targets, penalties, goal, path, coefs, rows, space, hessian, state)
        if status in (workspace.PAUSED, workspace.NEEDS_ROOM):
            return status
        path.report[workspace.SMOOTH_PART, t] = state[LOSS] + alpha * penalty_parts(penalties, coefs.x)[1]
        copy_coefs(coefs.x, path.solutions[t])
        copy_coefs(coefs.x if status == workspace.STOPPED else coefs.target, path.guides[t + EARLIER])
        if path.slopes.shape[0]:
            copy_coefs(rows.slopes, path.slopes[t])
        state[DONE] += 1
        state[workspace.STARTED] = False
        if status == workspace.STOPPED:
            return status
    return workspace.SETTLED
