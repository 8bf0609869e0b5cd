"""Follow an L1 path with a stepper: several strengths in step while that works, and otherwise one by one.

A pass over the rows costs little more for eight fits than for one, and they can share a Hessian. So a batch takes
Newton's steps together, with no line search. A fit that has not settled after a few goes to the Newton loop.
"""

import numpy as np

from fastreg.problem.penalty import Penalty, clipped
from fastreg.problem.result import Certificate
from fastreg.runtime.history import History
from fastreg.runtime.threads import checkpoint
from fastreg.solvers import plan
from fastreg.solvers.descent.line_search import ROUNDING, Point
from fastreg.solvers.smooth.in_cache import CachedPath, Trail
from fastreg.solvers.smooth.newton import Outcome, newton
from fastreg.solvers.smooth.proximal import ColumnStepper, HessianStepper, free_columns

_SCORES = 8  # in one pass, which fill a vector
_BATCH_RANGE = 0.5  # the least ratio of a batch's last strength to its first; past that, one Hessian suits too few
_ROUNDS = 10
_QUICK_ROUNDS = 3  # a batch that takes more has a stale Hessian
_SLOW = 0.2  # a round that shrinks the squared decrement by less has a wrong one
_FURTHEST_FORECAST = 9.0  # in lengths of the last step along the path


def follow(
    stepper: HessianStepper | ColumnStepper, penalty: Penalty, alphas: np.ndarray, x: np.ndarray, max_iter: int,
    history: History, trail: Trail,
) -> list[Outcome]:  # fmt: skip
    """Solve at each multiple of `penalty`, from x or from a forecast by the `trail`, which grows."""
    objective, outcomes, wasted = stepper.objective, list[Outcome](), np.inf
    together = isinstance(stepper, HessianStepper) and not stepper.polish and max_iter > _ROUNDS
    if together and isinstance(stepper, HessianStepper) and plan.stays_in_cache(objective.source, objective.loss):
        objective.set_penalty(penalty)
        path = CachedPath(objective, stepper.tol, stepper.near)
        while len(outcomes) < alphas.size and (settled := path.follow(alphas[len(outcomes) :], x, trail)):
            outcomes, x = outcomes + settled, settled[-1].point.x
    while len(outcomes) < alphas.size:
        objective.set_penalty(penalty)
        batch = alphas[len(outcomes) :][: max(_SCORES // objective.count, 2) if together else 1]
        batch = batch[: max(1, np.count_nonzero(batch >= _BATCH_RANGE * batch[0]))]
        starts = clipped(_forecast(trail, x, batch, objective.l1 == 0), objective.box)
        found: list[Outcome | None] = [None] * batch.size
        if together and isinstance(stepper, HessianStepper):
            if wasted >= stepper.passes / 4:
                stepper.renew(starts[batch.size // 2], batch[batch.size // 2])
                wasted = 0
            together = not free_columns(objective, stepper.lengths / batch[-1]).any()
            if together:
                found, rounds = _in_step(stepper, batch, starts)
                wasted += max(rounds - _QUICK_ROUNDS, 0.5)
        for alpha, start, outcome in zip(batch.tolist(), starts, found, strict=True):
            if outcome is None:
                objective.set_penalty(penalty.times(alpha))
                stepper.restart()
                start = start if _is_tame(stepper, start, x) else x
                outcome = polished_in_cache(stepper, start, max_iter, history)
                outcome = outcome or newton(stepper, start, stepper.tol, max_iter, history)
                stepper.restart()
            outcomes.append(outcome)
            x = outcome.point.x
            trail[:] = [*trail[-1:], (alpha, x if outcome.beyond is None or outcome.unbounded else outcome.beyond)]
    return outcomes


def polished_in_cache(
    stepper: HessianStepper | ColumnStepper, x: np.ndarray, max_iter: int, history: History
) -> Outcome | None:
    """One fit in one kernel, if it is small and settles."""
    objective = stepper.objective
    if not (isinstance(stepper, HessianStepper) and stepper.polish):
        return None
    if not plan.settles_in_cache(objective.source, objective.loss, max_iter, history.verbose):
        return None
    path = CachedPath(objective, stepper.tol, stepper.near)
    found = path.solve(x, history)
    return found and path.polished(found)


def _is_tame(stepper: HessianStepper | ColumnStepper, start: np.ndarray, known: np.ndarray) -> bool:
    """Whether a forecast can be trusted not to overflow, or leave the loss's domain."""
    objective = stepper.objective
    if objective.loss.curvature_bound < np.inf or np.array_equal(start, known):
        return True
    guessed, safe = objective.losses(np.array([start, known]))[0]
    return bool(guessed <= 2 * safe)


def _forecast(trail: Trail, x: np.ndarray, alphas: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Straight on in the logarithm of the strength. A penalised coefficient stops at 0."""
    if len(trail) < 2 or not trail[0][0] > trail[1][0] >= alphas[0] >= alphas[-1] > 0:
        return np.tile(x, (alphas.size, 1))
    (before, earlier), (last, x) = trail
    ahead = np.minimum(np.log(last / alphas) / np.log(before / last), _FURTHEST_FORECAST)
    forecast = x + ahead[:, None] * (x - earlier)
    return np.where((forecast * x > 0) | free, forecast, 0.0)


@np.errstate(over="ignore", invalid="ignore")
def _in_step(stepper: HessianStepper, alphas: np.ndarray, best: np.ndarray) -> tuple[list[Outcome | None], int]:
    """The fits that settled, and the rounds taken. `best` holds the starts, and is left with the lowest points met."""
    objective, tol = stepper.objective, stepper.tol
    found: list[Outcome | None] = [None] * alphas.size
    trials, lowest, promised = best.copy(), np.full(alphas.size, np.inf), np.full(alphas.size, np.inf)
    pending = np.arange(alphas.size)
    for rounds in range(1, _ROUNDS + 1):
        checkpoint()
        pending = pending[::-1]  # so that the inner solver's factor starts near where it stopped
        xs, strengths = trials[pending], alphas[pending]
        losses, pearson, gradients = objective.losses(xs)
        kinked, curved = (
            strengths * _rows_times(np.abs(xs), objective.l1),
            strengths * _rows_times(xs * xs, objective.l2) / 2,
        )
        totals = losses + kinked + curved
        fell = (totals <= lowest[pending] * (1 + ROUNDING)) & (totals < np.inf)
        slow = rising = pending[~fell]
        if rising.size:
            trials[rising] = (trials[rising] + best[rising]) / 2
            xs, strengths, gradients, totals = xs[fell], strengths[fell], gradients[fell], totals[fell]
        if fell.any():
            moving = pending[fell]
            targets = stepper.targets(xs, gradients, 2 * totals, strengths)
            slopes = gradients + strengths[:, None] * objective.l2 * xs
            gains = (
                np.einsum("ij,ij->i", slopes, xs - targets)
                + kinked[fell]
                - strengths * _rows_times(np.abs(targets), objective.l1)
            )
            slow = np.append(rising, moving[gains > _SLOW * promised[moving]])
            best[moving], lowest[moving], promised[moving], trials[moving] = xs, totals, gains, targets
            for k in np.flatnonzero(gains <= 2 * stepper.near * totals).tolist():
                loss, spread, size = losses[fell][k], pearson[fell][k], 2 * totals[k] or 1.0
                if (gap := stepper.gap(xs[k], -gradients[k], loss, spread, size, strengths[k])) <= tol:
                    point = Point(xs[k], loss + curved[fell][k], slopes[k])
                    found[moving[k]] = Outcome(point, Certificate("duality_gap", gap, tol), rounds, beyond=targets[k])
        pending = np.array([k for k in pending.tolist() if found[k] is None], dtype=np.int64)
        if not pending.size:
            break
        if stalled := [k for k in slow.tolist() if found[k] is None and lowest[k] < np.inf]:
            middle = stalled[len(stalled) // 2]
            stepper.renew(best[middle], alphas[middle])
            promised[:] = np.inf
    return found, rounds


def _rows_times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", matrix, vector)
