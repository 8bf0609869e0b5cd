"""Newton's steps for a smooth objective, from a ladder of ever better and dearer stand-ins for its Hessian.

A stand-in is reused, with L-BFGS corrections, while that is cheaper than making it again. A rung is left once it has
cost more than the next one would. Whichever one steers, the certificate is a bound from `bounds.py`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.design.cost import factorisation
from fastreg.problem.factor import Factor
from fastreg.problem.result import Certificate
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.machine import square_fits
from fastreg.solvers import plan
from fastreg.solvers.descent.line_search import Point, inner, wolfe
from fastreg.solvers.descent.methods import RecentSteps, learn
from fastreg.solvers.smooth.bounds import Bound, Hessian, has_gap, penalty_gap
from fastreg.solvers.smooth.coordinates import Coordinates, SharedGram
from fastreg.solvers.smooth.newton import Proposal, Retreat, newton
from fastreg.solvers.smooth.objective import Objective

Metric = Hessian | Coordinates | SharedGram

_FAST = 0.1  # the squared decrement falls by more than this in a good step; on a loss's tail, by only 1/e
_MEMORY = 10
_MANY_SCORES_PASSES = 8  # one Gram matrix for all scores needs so few steps that a dearer Hessian loses to it
_SCALES_PASSES = 2.0  # what the columns' weighted statistics cost
_CHEAP_PASSES, _CHEAP_STREAMED_PASSES = 1.5, 8.0  # a Hessian that costs less is made at every step
_NEAR_END = 1e-3  # of the relative excess: from here, inference has its Hessian made at every step
_INFERENCE_TOL = 1e-7  # the Hessian that gives standard errors is taken this close to the optimum
_HESSIANS_TO_FINISH = 3
_LOOSE, _TIGHT = 0.9, 0.01  # how flat a line search must end; tight across corners and along tails
_WARM_STEPS = 15


class _Rung(NamedTuple):
    make: Callable[[np.ndarray], Metric]
    passes: float
    name: str


def _ladder(objective: Objective) -> list[_Rung]:
    shape, size = objective.shape, objective.d + 1
    rungs = [_Rung(partial(Coordinates.at, objective), _SCALES_PASSES, "L-BFGS on scaled columns")]
    if objective.count > 1 and square_fits(size):
        passes = (shape.gram() + factorisation(size)) / shape.gradient(objective.count)
        rungs.append(_Rung(partial(SharedGram, objective), passes, "L-BFGS with one Gram matrix for all classes"))
    if objective.sample is not None:
        name = "Newton's method with the Hessian of a sample of the rows"
        rungs.append(_Rung(partial(Hessian, objective, sampled=True), objective.hessian_passes(sampled=True), name))
    rungs.append(_Rung(partial(Hessian, objective, sampled=False), objective.hessian_passes(), "Newton's method"))
    return [rung for rung in rungs if rung.passes < math.inf]


class SmoothStepper:
    """`tol` bounds the Newton decrement √(g'H⁻¹g / 2f), where f is the objective plus a `floor`."""

    def __init__(
        self, objective: Objective, tol: float, *,
        budget: float = plan.NEWTON_PASSES, floor: float = 0.0, rough: bool = False, inference: bool = False,
        polish: bool = True,
    ) -> None:  # fmt: skip
        """The first rung is the best that costs at most `budget` passes. A `rough` answer needs no certificate.

        With `polish`, a last exact step is taken if one is at hand, which squares the error.
        """
        self.objective, self.tol, self.floor, self.rough, self.inference = objective, tol, floor, rough, inference
        self.goal = min(tol, _INFERENCE_TOL) ** 2 if inference else tol**2
        self.rungs, self.polish = _ladder(objective), polish
        self.small = small = budget > 0 and objective.l2.size <= plan.NEWTON_SIZE
        affordable = [k for k, rung in enumerate(self.rungs) if rung.passes <= budget or small]
        self.level = max(affordable, default=0)
        if (
            objective.count > 1
            and budget < math.inf
            and not small
            and self.rungs[self.level].passes > _MANY_SCORES_PASSES
        ):
            self.level = min(self.level, 1)
        if objective.sample is not None and self.level == len(self.rungs) - 1 and self.level > 0:
            self.level -= 1
        self.metric: Metric | None = None
        self.recent = RecentSteps(objective.l2.size, _MEMORY)
        self.age = self.spent = self.waited = 0  # steps with this metric, on this rung, and for a certificate
        self.previous, self.step, self.slow = 0.0, 1.0, False

    @property
    def description(self) -> str:
        return self.rungs[self.level].name

    @property
    def name(self) -> str:
        return "newton" if isinstance(self.metric, Hessian) else "lbfgs"

    @property
    def _on_top(self) -> bool:
        return self.level == len(self.rungs) - 1

    @property
    def _tiny(self) -> bool:
        """Whether one more Hessian, and the exact step that it gives, cost next to nothing."""
        return plan.is_tiny(self.objective.shape)

    def exact_factor(self) -> Factor | None:
        """That of the Hessian of all rows at the last point, if it is what steers."""
        metric = self.metric
        current = self.age == 0 or self.objective.loss.quadratic
        return metric.factor if isinstance(metric, Hessian) and not metric.sampled and current else None

    def evaluate(self, x: np.ndarray) -> Point:
        if isinstance(self.objective.source, Rows):
            return self.objective.evaluate(x, for_hessian=self._on_top or self.objective.sample is None)
        return self.objective.evaluate(x, for_hessian=self._on_top)

    def _renew(self, point: Point, *, climb: bool = False) -> None:
        if climb:
            self.level, self.spent = self.level + 1, 0
        self.metric = metric = self.rungs[self.level].make(point.x)
        self.age = 0
        if isinstance(metric, Hessian) and metric.blind and not (self.rough or self._on_top):
            self._renew(point, climb=True)
        elif metric.exact:
            self.recent = RecentSteps(point.x.size, _MEMORY, metric.solve)
        else:  # past steps still know more than it does
            self.recent.precondition(metric.solve)

    def improve(self, point: Point) -> bool:
        if self.age == 0 and self._on_top:
            return False
        self.recent = RecentSteps(point.x.size, _MEMORY)
        self._renew(point, climb=self.age == 0)
        return True

    def propose(self, point: Point, last: bool) -> Proposal:
        size = 2 * (self.objective.yardstick(point.value) + self.floor) or 1.0
        if self.metric is None:
            self._renew(point)
        while True:
            direction = self.recent.direction(point.gradient)
            gain = max(-inner(point.gradient, direction), 0.0)
            estimate, self.slow = gain / size, gain > _FAST * self.previous > 0
            if self.rough and estimate <= self.goal:
                return Proposal(direction, gain, settled=True)
            if not (last or self.rough or self._on_top) and self._should_climb(estimate):
                self._renew(point, climb=True)
            elif self.age and not last and self._should_renew(estimate):
                self._renew(point)
            elif estimate > (self.tol**2 if last else self.goal):
                return Proposal(direction, gain, Certificate("newton_decrement", math.sqrt(estimate), self.tol))
            elif proposal := self._certify(point, direction, gain, size, last):
                return proposal

    def _should_climb(self, estimate: float) -> bool:
        assert self.metric is not None
        better = self.rungs[self.level + 1].passes
        if not self.metric.exact:
            return self.spent >= _HESSIANS_TO_FINISH * better
        return self.step < 0.5 or self.spent > 5 + better or (self.inference and estimate < _NEAR_END**2)

    def _should_renew(self, estimate: float) -> bool:
        assert self.metric is not None
        passes = self.rungs[self.level].passes
        if not self.metric.exact:  # each time that the steps have doubled, as curvature settles down
            return not self.objective.loss.quadratic and self.age >= max(4 * passes, self.spent - self.age)
        if self.objective.loss.quadratic:
            return False
        cheap = _CHEAP_PASSES if isinstance(self.objective.source, Rows) else _CHEAP_STREAMED_PASSES
        finishing = (self.inference and estimate < _NEAR_END) or (
            self.small and self.polish and estimate <= self.goal and self._tiny
        )
        at_every_step = self._on_top and (passes < cheap or finishing)
        return at_every_step or (self.slow and self.age >= passes / 2)

    def _certify(self, point: Point, direction: np.ndarray, gain: float, size: float, last: bool) -> Proposal | None:
        """None if a better metric was made instead, as that now costs less than the steps spent waiting."""
        objective, metric, enough = self.objective, self.metric, (self.tol**2 if last else self.goal) * size
        assert metric is not None
        best = self.exact_factor() is not None
        bound, kind = Bound(), "newton_decrement"
        if isinstance(metric, Hessian) and (best or not self.inference or last):
            bound = metric.bound(point, enough)
        dear = not metric.exact or self.rungs[self.level].passes > _SCALES_PASSES  # else a new one is cheaper
        if bound.value > enough and dear and not (best or bound.tail) and has_gap(objective):
            gap = penalty_gap(objective, point, enough)
            if gap.value < bound.value or gap.tail:
                bound, kind = gap, "duality_gap"
        if kind == "duality_gap":
            certificate = Certificate(kind, bound.value / size, self.tol**2)
        else:
            certificate = Certificate(kind, math.sqrt(bound.value / size), self.tol)
        if bound.value <= enough:
            return Proposal(direction, gain, certificate, settled=True, final=best and self.polish)
        if not best and self._pay_for_hessian(point, at_once=last or bound.tail > 0 or bound.value == math.inf):
            return None
        self.waited += 1
        helpless = best and not bound.tail and gain < 1e-3 * enough  # what is left lies where the factor is blind
        return Proposal(direction, gain, certificate if bound.value < math.inf else None, helpless, bound.tail)

    def _pay_for_hessian(self, point: Point, at_once: bool) -> bool:
        """Make the cheapest Hessian that is better than the metric, if there is one and it is due."""
        assert self.metric is not None
        climb = not (self.metric.exact and self.age) or (self.inference and not self._on_top)
        if climb and self._on_top:
            return False
        passes = self.rungs[self.level + climb].passes
        if climb and not self.metric.exact:  # only a Hessian certifies, so the rungs between do not help
            first = len(self.rungs) - 1 - (self.objective.sample is not None)
            if self.objective.hessian_passes() == math.inf:
                return False
            passes = self.rungs[first].passes
            if has_gap(self.objective) and self.waited + 1 < passes:
                return False
            self.level = first - 1
        elif not at_once and self.waited + 1 < passes / 2 + climb:
            return False
        self._renew(point, climb=climb)
        return True

    def search(self, point: Point, proposal: Proposal) -> tuple[Point, float] | None:
        assert self.metric is not None
        cornered = self.objective.loss.trust == 0 and self.metric.exact
        flatness = _TIGHT if cornered or proposal.tail else _LOOSE
        found = wolfe(self.evaluate, point, proposal.direction, 1.0, flatness)
        if found:
            learn(self.recent, point, found[0])
            self.previous, self.step = proposal.gain, found[1]
            self.age, self.spent = self.age + 1, self.spent + 1
        return found


def warm_start(objective: Objective, x: np.ndarray) -> tuple[np.ndarray, Retreat | None]:
    """The solution on a sample of the rows, found no more closely than the sample can tell."""
    sample = objective.sample if isinstance(objective.source, Rows) else objective.gathered_sample()
    if sample is None:
        return x, None
    tol = math.sqrt(min(x.size / sample.shape.rows, 0.01))
    start, retreat = warm_start(sample, x)
    found = newton(SmoothStepper(sample, tol, rough=True), start, tol, _WARM_STEPS, History("", False), retreat)
    if retreat is None and objective.loss.curvature_bound == math.inf:
        retreat = Retreat(x, sample.evaluate(x).value)
    return found.point.x, retreat
