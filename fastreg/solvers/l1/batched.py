"""Follow an L1 path by passes over the rows: several strengths in step while that works, or else one by one.

A pass over the rows costs little more for eight fits than for one, and they can share a Hessian. So a batch takes
Newton's steps together, with no line search. A fit that has not settled after a few goes to the Newton loop.
"""

import numpy as np

from fastreg.kernels.l1.steps import forecast
from fastreg.problem.penalty import Penalty
from fastreg.problem.result import Certificate
from fastreg.runtime.history import History
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.descent.line_search import ROUNDING, Iterate
from fastreg.solvers.l1.points import next_batch
from fastreg.solvers.l1.stepper import HessianStepper, free_columns
from fastreg.solvers.smooth.newton import NewtonExit, newton
from fastreg.solvers.smooth.objective import Objective

Solved = list[tuple[float, np.ndarray]]  # the last three strengths, with their solutions

_ROUNDS = 10  # Newton steps that a batch of alphas takes together, before the rest are solved one by one
_QUICK_ROUNDS = 3  # a batch that takes more rounds than this has a stale Hessian
_SLOW = 0.2  # a round that leaves more than this share of the squared decrement has a poor Hessian


def follow(
    stepper: HessianStepper, penalty: Penalty, alphas: np.ndarray, x: np.ndarray, max_iter: int, history: History,
    most: float = np.inf,
) -> list[NewtonExit]:  # fmt: skip
    """Solve at each multiple of `penalty`, from x and then from forecasts, until over the `most` columns are in use."""
    objective, outcomes, wasted = stepper.objective, list[NewtonExit](), np.inf
    together, solved = not stepper.polish and max_iter > _ROUNDS, [(0.0, x)] * 3
    while len(outcomes) < alphas.size and objective.columns_in_use(x) <= most:
        objective.set_penalty(penalty)
        left = alphas[len(outcomes) :]
        batch = next_batch(left, objective.count) if together else left[:1]
        starts = _starts(objective, solved, x, batch)
        found: list[NewtonExit | None] = [None] * batch.size
        if together:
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
                outcome = newton(stepper, start if _is_tame(stepper, start, x) else x, stepper.tol, max_iter, history)
                stepper.restart()
            outcomes.append(outcome)
            x = outcome.point.x
            solved = [*solved[1:], (alpha, x if outcome.beyond is None or outcome.unbounded else outcome.beyond)]
    return outcomes


def _is_tame(stepper: HessianStepper, start: np.ndarray, known: np.ndarray) -> bool:
    """Whether a forecast can be trusted not to overflow, or leave the loss's domain."""
    objective = stepper.objective
    if objective.loss.curvature_bound < np.inf or np.array_equal(start, known):
        return True
    guessed, safe = objective.losses(np.array([start, known]))[0]
    return bool(guessed <= 2 * safe)


def _starts(objective: Objective, solved: Solved, x: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """A forecast for each alpha, or else x."""
    earlier, starts = np.array([point[None] for _, point in solved]), np.tile(x, (alphas.size, 1))
    for alpha, start in zip(alphas, starts, strict=True):
        strengths = np.array([*(strength for strength, _ in solved), alpha])
        forecast(earlier, strengths, False, objective.l1, objective.box, start[None])
    return starts


@np.errstate(over="ignore", invalid="ignore")
def _in_step(stepper: HessianStepper, alphas: np.ndarray, best: np.ndarray) -> tuple[list[NewtonExit | None], int]:
    """The fits that settled, and the rounds taken. `best` holds the starts, and is left with the lowest points met."""
    objective, tol = stepper.objective, stepper.tol
    found: list[NewtonExit | None] = [None] * alphas.size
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
                    point = Iterate(xs[k], loss + curved[fell][k], slopes[k])
                    found[moving[k]] = NewtonExit(
                        point, Certificate("duality_gap", gap, tol), rounds, beyond=targets[k]
                    )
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
