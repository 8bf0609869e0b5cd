"""Proximal Newton along a path, on a set of columns, for any smooth loss.

At each alpha, from a forecast:

1. Stop if the duality gap is small.
2. List the active coordinates: those in use, and those near to entering.
3. Minimise the quadratic model over them. Sweeps do that until they cost as much as a Hessian would.
4. Search along the step, from `coefs.x` to the model's minimum, `coefs.target`.

A step from a Hessian is called exact, as it minimises the model exactly; the model's curvatures may still be old.
"""

import math

from fastreg.kernels.jit import OutVector, helper, inline, kernel, linked
from fastreg.kernels.l1 import workspace
from fastreg.kernels.l1.active import NEAR, Costs, costs_of, list_active
from fastreg.kernels.l1.groups import stop_turned_groups
from fastreg.kernels.l1.hessian import forget_hessian, room_needed, solve_by_hessian, update_hessian
from fastreg.kernels.l1.loss import evaluate, take_curvature
from fastreg.kernels.l1.objective import penalty_of, penalty_parts, relative_gap
from fastreg.kernels.l1.steps import boxed, forecast
from fastreg.kernels.l1.sweeps import copy_coefs, solve_by_sweeps
from fastreg.kernels.l1.workspace import (
    AGE,
    DIFFICULTY,
    DONE,
    EARLIER,
    ELAPSED,
    EVALUATED,
    FIT_SWEEPS,
    GAP_FALL,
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

_SLOW = 0.05  # a step from a good Hessian leaves less than this share of the previous step's gain
_PATIENCE = 4.0  # a slow Hessian is renewed once a new one costs no more than this many times its steps so far
# A step that lowers the objective by rounding only is progress if the gap falls below this share of its least.
_PROGRESS = 0.9
_QUICK_STEPS = 1  # the steps that a fit on a path takes with a new Hessian; further ones count against the old Hessian
_DECREASE = 1e-4  # Armijo's condition: a step must achieve this share of the decrease that the model predicts
_HALVINGS = 40  # halvings of a step before the line search gives up, which leave 1e-12 of it
_JUST_PAST = 1 + 1e-9  # a step to a group's corner goes this much further, so that rounding cannot leave it short
_EXACT_RUN = 30  # the most exact steps on groups in a row, while corners cut them short, before sweeps take a turn
_ROUNDING = 1e-13  # a relative change of the objective below this is rounding
_IDLE_STEPS = 4  # after this many steps in a row that lower neither the objective nor the gap, the fit stops
_LEAST_SHRINK = 0.3  # within one step, sweeps go on until their moves have fallen to this share at least
# Sweeps stop when their moves have fallen to this share, as the model itself is then the larger error.
_MOST_SHRINK = 0.02
_FASTEST_FALL = 0.1  # a gap that falls below this share of what the moves foretold has done so by luck
_RENEW = math.inf  # as the age of the quadratic model, this asks for a new one
_PAUSE_NS = 2e8  # nanoseconds after which the kernel returns, so that Python can hear Ctrl-C

_forecast = linked(forecast)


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
    loss = evaluate(columns, targets, coefs.trial, coefs.descent, rows, state)
    total = loss + penalty_of(penalties, coefs.trial, alpha)
    state[EVALUATED] = total <= ceiling and total < math.inf
    if state[EVALUATED]:
        copy_coefs(coefs.trial, coefs.x)
    return state[EVALUATED] > 0


@inline
def _search(
    columns: Columns, targets: Targets, penalties: Penalties, coefs: Coefs, rows: RowSpace,
    alpha: float, total: float, gain: float, by_hessian: bool, state: OutVector,
) -> float:  # fmt: skip
    """Move x towards the target. Returns the share of the way, or 0 if the objective falls nowhere."""
    step = 1.0
    for _ in range(_HALVINGS):
        for k in range(coefs.x.shape[0]):
            for j in range(coefs.x.shape[1]):
                value = coefs.target[k, j] if step == 1 else coefs.x[k, j] + step * (coefs.target[k, j] - coefs.x[k, j])
                coefs.trial[k, j] = boxed(value, penalties.box, j)
        # An exact step knows nothing of the corner of a group's norm.
        corner = stop_turned_groups(penalties, coefs.x, coefs.trial) if by_hessian else 1.0
        ceiling = total * (1 + _ROUNDING) - _DECREASE * step * gain
        if _try(columns, targets, penalties, coefs, rows, alpha, ceiling, state):
            return step
        step *= corner * _JUST_PAST if corner < 0.5 else 0.5
    return 0.0


@inline
def _note(path: Path, total: float, gain: float, state: OutVector) -> None:
    row = path.history[int(state[workspace.HISTORY_ROWS])]
    row[0], row[1], row[2] = total, gain, state[workspace.LAST_STEP]
    state[workspace.HISTORY_ROWS] += 1


@inline
def _hessian_pays(costs: Costs, state: OutVector) -> bool:
    """Whether the model should be minimised from a Hessian."""
    return max(state[DIFFICULTY], state[FIT_SWEEPS]) >= costs.break_even and costs.break_even < math.inf


@inline
def _is_stale(targets: Targets, state: OutVector) -> bool:
    """Whether the model's curvatures are those of another point."""
    return state[AGE] > 0 and not targets.quadratic


@inline
def _is_worn_out(costs: Costs, gain: float, state: OutVector) -> bool:
    """Whether a stale Hessian has cost more, in slow steps, than a new one would."""
    slow = gain > _SLOW * state[workspace.LAST_GAIN] > 0 and _PATIENCE * state[AGE] * costs.step >= costs.hessian
    return slow or state[WASTED] * costs.step > costs.hessian


@inline
def _sweeps_allowed(costs: Costs, state: OutVector) -> int:
    """For one step: until a Hessian would have been as cheap, or it is time to pause; but enough to extrapolate."""
    return int(max(min(costs.break_even - state[FIT_SWEEPS], _PAUSE_NS / costs.sweep), workspace.DEPTH + 2))


@helper
def _solve(
    columns: Columns, targets: Targets, penalties: Penalties, goal: Goal, path: Path, coefs: Coefs, rows: RowSpace,
    space: SweepSpace, hessian: Hessian, state: OutVector,
) -> int:  # fmt: skip
    """At the next alpha, from x. If it settles, the target is the best guess of the optimum."""
    t = int(state[DONE])
    grouped, polish = penalties.starts.size > 0, goal.polish
    alphas, report = path.alphas[t + EARLIER :], path.report[:, t]
    alpha = alphas[0]
    least_total = least_gap = math.inf
    idle = exact_run = 0
    expected_gap = 0.0  # after sweeps, if it falls as their moves did
    while True:
        # The duality gap at x, and the active coordinates.
        if not state[EVALUATED]:
            evaluate(columns, targets, coefs.x, coefs.descent, rows, state)
            state[EVALUATED] = True
        if state[AGE] == _RENEW:
            _renew_model(targets, coefs, rows, hessian, state)
        total = state[LOSS] + penalty_of(penalties, coefs.x, alpha)
        gap = report[workspace.GAP] = relative_gap(columns, penalties, coefs, alpha, total, state)
        if expected_gap:  # a running geometric mean, by which later sweeps know when to stop
            state[GAP_FALL] = math.sqrt(state[GAP_FALL] * min(max(gap / expected_gap, _FASTEST_FALL), 1.0))
            expected_gap = 0.0
        count = list_active(columns, penalties, coefs, space, alpha, state[NOISE], NEAR)
        costs = costs_of(columns, rows, space, goal, count, state)
        by_hessian, certified = _hessian_pays(costs, state), gap <= goal.tol

        # Where a Hessian makes it cheap, a certified fit goes on until its model has little left to gain.
        if certified and not (by_hessian and (polish or (gap > goal.gain_tol and not grouped))):
            copy_coefs(coefs.x, coefs.target)
            _note(path, total, gap * total, state)
            return workspace.SETTLED

        # Give up at a limit, or when rounding prevents progress.
        if total < least_total * (1 - _ROUNDING) or gap < _PROGRESS * least_gap:
            idle = 0
        elif not exact_run:  # a step that only reaches a group's corner may gain next to nothing
            idle += 1
        least_total, least_gap = min(total, least_total), min(gap, least_gap)
        sweeps_left = goal.most_sweeps - int(report[SWEEPS])
        if report[STEPS] >= goal.most_steps or sweeps_left <= 0 or idle > _IDLE_STEPS or not total < math.inf:
            _note(path, total, gap * total, state)
            return workspace.STOPPED
        if state[ELAPSED] > _PAUSE_NS or state[workspace.HISTORY_ROWS] + 1 >= path.history.shape[0]:
            return workspace.PAUSED

        # Minimise the quadratic model, from a Hessian or by sweeps.
        if grouped and by_hessian:  # an exact step moves only the groups in use, so it takes turns with sweeps
            cut_short = state[workspace.LAST_STEP] < 1 and 0 < exact_run < _EXACT_RUN
            by_hessian = certified or cut_short or state[workspace.SWEPT_LAST] > 0
            exact_run = exact_run + 1 if by_hessian else 0
            count = list_active(columns, penalties, coefs, space, alpha, state[NOISE], math.inf if by_hessian else NEAR)
        if grouped or not by_hessian:
            forget_hessian(hessian, state)
        if _is_stale(targets, state) and not state[HESSIAN_SIZE]:
            _renew_model(targets, coefs, rows, hessian, state)
        if by_hessian:
            state[workspace.ROOM] = room_needed(hessian, space, count, state)
            if state[workspace.ROOM] > hessian.matrix.shape[0]:
                return workspace.NEEDS_ROOM
            state[DIFFICULTY] = max(state[DIFFICULTY], state[FIT_SWEEPS])
            state[ELAPSED] += costs.step + (costs.sweep if state[HESSIAN_SIZE] else costs.hessian)
            update_hessian(columns, penalties, coefs, rows, space, hessian, count, costs.by_pairs, alpha, state)
            sweeps = solve_by_hessian(penalties, coefs, hessian, alphas, total, goal.gain_tol / 10, sweeps_left, state)
        else:
            shrink = min(max(0.5 * goal.tol / (gap * state[GAP_FALL]), _MOST_SHRINK), _LEAST_SHRINK)
            expected_gap = shrink * gap
            most = min(_sweeps_allowed(costs, state), sweeps_left)
            sweeps = solve_by_sweeps(columns, penalties, coefs, rows, space, count, alpha, shrink, most, state)
            state[FIT_SWEEPS] += sweeps
            state[ELAPSED] += costs.step + sweeps * costs.sweep
        report[SWEEPS] += max(sweeps, 1)
        gain = _gain(penalties, coefs, alpha)

        # Stop if the model has next to nothing to gain, and renew it if it is too old to say so.
        little_to_gain = certified and (gain <= 2 * goal.gain_tol * total or grouped)
        if little_to_gain and not polish:
            _note(path, total, gain, state)
            return workspace.SETTLED
        if _is_stale(targets, state) and (little_to_gain or _is_worn_out(costs, gain, state)):
            state[AGE] = _RENEW
            idle -= 1  # as no step was taken
            continue
        polish = polish and not little_to_gain

        # Search along the step.
        step = _search(columns, targets, penalties, coefs, rows, alpha, total, gain, by_hessian, state)
        if step:
            _note(path, total, gain, state)
            state[workspace.LAST_STEP] = step
            report[STEPS] += 1
        state[workspace.LAST_GAIN], state[workspace.SWEPT_LAST] = gain, not by_hessian
        state[WASTED] += report[STEPS] > _QUICK_STEPS
        state[AGE] = _RENEW if step < 1 and _is_stale(targets, state) else state[AGE] + 1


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
            state[workspace.HISTORY_ROWS] = 0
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
        if state[workspace.SWEPT_LAST]:
            state[DIFFICULTY] = (state[DIFFICULTY] + state[FIT_SWEEPS]) / 2
        state[FIT_SWEEPS] = state[workspace.SWEPT_LAST] = state[workspace.LAST_GAIN] = state[workspace.LAST_STEP] = 0
        state[DONE] += 1
        state[workspace.STARTED] = False
        if status == workspace.STOPPED:
            return status
    return workspace.SETTLED
