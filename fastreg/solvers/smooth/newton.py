"""The one Newton loop: minimise a quadratic model of the objective, search along that step, and stop on a bound.

What the model is, and what the bound rests on, belong to a `Stepper`: `steps.py` has the one for smooth penalties,
and `proximal.py` those for an L1 term.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from fastreg.problem.result import Certificate
from fastreg.runtime.history import History
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.descent.line_search import Iterate
from fastreg.solvers.smooth.objective import Objective

MAX_ITER = 1000  # the default limit on steps, which only L-BFGS on badly conditioned columns comes near
_VANISHED = 1e-9  # a loss with no finite optimum that falls to this share of its first value is on its way to 0
_ENDLESS_TAIL = 1e-20  # rows that still run away when their curvature is this share of the objective always will
_TAIL_STEPS = 60  # steps along a tail, each of which cuts its curvature by e, after which it is taken to be endless
_NEAR_ROUNDING = 100  # a gain this many times its own rounding is still sure, and a tail takes a few steps to pass it
_TAIL_SHARE = 0.01  # rows that run away and have this share of a step's gain are what drives the step


class Proposal(NamedTuple):
    direction: np.ndarray
    gain: float  # the slope along it, which is twice the fall that the model predicts
    certificate: Certificate | None = None  # None if nothing could be said of this point
    settled: bool = False  # the point is as good as was asked, or as the model can make it
    tail: float = 0.0  # see `Bound`
    final: bool = False  # the direction is exact and so short that it can be taken unchecked


class Stepper(Protocol):
    objective: Objective

    def evaluate(self, x: np.ndarray) -> Iterate: ...

    def propose(self, point: Iterate, last: bool) -> Proposal:
        """With `last`, no step will follow: certify the point if that is possible at all."""

    def search(self, point: Iterate, proposal: Proposal) -> tuple[Iterate, float] | None:
        """The next point and the share of the step that led to it; None if the objective falls nowhere."""

    def improve(self, point: Iterate) -> bool:
        """Take a better model, if there is one."""


class Retreat(NamedTuple):
    """A safe start, and roughly its objective. A guess from other rows may overflow, or leave the loss's domain."""

    x: np.ndarray
    value: float = math.inf


class NewtonExit(NamedTuple):
    point: Iterate
    certificate: Certificate
    n_iter: int
    unbounded: bool = False  # the objective kept falling along a tail
    beyond: np.ndarray | None = None  # a better guess of the optimum, or a point further along the tail

    @property
    def converged(self) -> bool:
        return self.certificate.value <= self.certificate.tolerance and not self.unbounded


def uncertified(tol: float) -> Certificate:
    return Certificate("none", math.inf, tol)


@np.errstate(over="ignore", invalid="ignore")  # a trial step may overflow
def newton(
    stepper: Stepper, x: np.ndarray, tol: float, max_iter: int, history: History, retreat: Retreat | None = None
) -> NewtonExit:
    objective, point = stepper.objective, stepper.evaluate(x)
    if retreat is not None and not point.value < 2 * retreat.value:
        point = stepper.evaluate(retreat.x)
    may_fall = objective.loss.no_optimum is not None and not _all_penalised(objective)
    first, step, n_iter, tail_steps, stuck = point.value, 0.0, 0, 0, False
    along_tail = None  # the last direction that led along one
    while True:
        checkpoint()
        last = stuck or n_iter >= max_iter
        proposal = stepper.propose(point, last)
        if len(history.rows) == 0 or step:
            history.add(objective.total(point), math.sqrt(proposal.gain), step)
        if proposal.tail > 0:
            tail_steps, along_tail = tail_steps + 1, proposal.direction
        endless = proposal.tail > 0 and (
            proposal.tail < _ENDLESS_TAIL * point.value or stuck or tail_steps > _TAIL_STEPS
        )
        endless = endless or (may_fall and _fades_into_rounding(objective, point, proposal))
        unbounded = may_fall and (endless or (point.value < _VANISHED * first and objective.loss.never_reaches_zero))
        if proposal.settled or unbounded or last or tail_steps > 2 * _TAIL_STEPS:
            break
        found = stepper.search(point, proposal)
        if found:
            (point, step), n_iter = found, n_iter + 1
        else:
            step, stuck = 0.0, not stepper.improve(point)
    if may_fall and proposal.settled and along_tail is not None and _lost_in_rounding(objective, point, along_tail):
        unbounded, proposal = True, proposal._replace(direction=along_tail)
    if proposal.final and not unbounded:
        point = point._replace(x=point.x + proposal.direction)
    escape = point.x + proposal.direction if unbounded else None
    return NewtonExit(point, proposal.certificate or uncertified(tol), n_iter, unbounded, escape)


def _fades_into_rounding(objective: Objective, point: Iterate, proposal: Proposal) -> bool:
    """Whether rows still run away although the gain is so small that the next gradients will be mere rounding."""
    if not 0 < proposal.gain < _NEAR_ROUNDING * objective.loss.slope_rounding * point.value:
        return False
    return objective.overreach(point.x, proposal.direction) > _TAIL_SHARE * proposal.gain


def _lost_in_rounding(objective: Objective, point: Iterate, along_tail: np.ndarray) -> bool:
    """Whether the steps stopped only because the tail has grown too faint for the gradient to show."""
    faintest = objective.loss.slope_rounding * point.value
    return faintest > 0 and 0 < objective.overreach(point.x, along_tail) < faintest


def _all_penalised(objective: Objective) -> bool:
    factor = objective.penalty.factor
    return objective.penalised and (factor is None or bool(factor.all()))
