"""Newton's steps for a smooth objective, from a ladder of ever better and dearer stand-ins for its Hessian.

A stand-in is reused, with L-BFGS corrections, while that is cheaper than making it again. A rung is left once it has
cost more than the next one would. Whichever one steers, the certificate is a bound from `bounds.py`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.result import Certificate
from fastreg.problem.rows import Rows
from fastreg.runtime.machine import square_fits
from fastreg.solvers.descent.line_search import Iterate, inner, wolfe
from fastreg.solvers.descent.methods import RecentSteps, learn
from fastreg.solvers.plan.sizes import NEWTON_SIZE, is_tiny
from fastreg.solvers.smooth.blocks import OwnGrams, SharedGram
from fastreg.solvers.smooth.bounds import Bound, Hessian, has_gap, penalty_gap
from fastreg.solvers.smooth.coordinates import Coordinates
from fastreg.solvers.smooth.newton import Proposal
from fastreg.solvers.smooth.objective import Objective

Metric = Hessian | Coordinates | SharedGram | OwnGrams

NEWTON_PASSES = 25  # passes that a Hessian may cost: Newton needs some five, and L-BFGS often over a hundred passes
_FAST = 0.1  # the squared decrement falls by more than this in a good step; on a loss's tail, by only 1/e
_MEMORY = 10  # the steps that L-BFGS remembers, as is usual
_MANY_SCORES_PASSES = 4  # with many classes, a Hessian that costs more passes loses to a Gram matrix for each class
_SCALES_PASSES = 2.0  # passes that the columns' weighted means and variances cost
_CHEAP_PASSES = 1.5  # a Hessian that costs fewer passes is made at every step
# On a stream, whose every pass is a slow read, a Hessian of this many passes is still cheap.
_CHEAP_STREAMED_PASSES = 8.0
_NEAR_END = 1e-3  # from this relative excess, Newton's steps converge quadratically
_INFERENCE_TOL = 1e-7  # the Hessian that gives standard errors is taken this close to the optimum
_PATIENCE = 3.0  # steps taken for each pass that a new preconditioner costs, before it is made
_OWN_PATIENCE = 0.25  # steps taken for each pass that the classes' own Gram matrices cost, which save most of the steps
_EARLY = 0.2  # the rate of convergence is judged after this share of the steps that patience allows
_EARLY_QUADRATIC = 0.1  # under squared loss, this share of a Hessian's cost is spent to learn the rate of descent
_STEADY = 0.25  # a cheap preconditioner is kept while a mean step leaves less than this share of the squared decrement
_NEWTON_STEPS = 2  # the Newton steps that finish a fit from near its end
_CROSSING = 0.1  # the rows times the decrement, which is about the chance that the next step takes one across a corner
_LEAST_SEEN = 1e-14  # the least relative fall in the objective that a line search can see
_LOOSE = 0.9  # Wolfe's condition: a line search usually ends when the slope is below this share of the first
_CORNERED = 0.25  # Wolfe's condition for a loss with corners, across which a loose search wastes steps
_TIGHT = 0.01  # Wolfe's condition where coefficients may run away, so that each step goes far


class _Rung(NamedTuple):
    make: Callable[[np.ndarray], Metric]
    passes: float
    name: str
    patience: float = _PATIENCE


def _ladder(objective: Objective) -> list[_Rung]:
    size = objective.d + 1
    rungs = [_Rung(partial(Coordinates.at, objective), _SCALES_PASSES, "L-BFGS on scaled columns")]
    if objective.count > 1 and square_fits(size):
        name = "L-BFGS with one Gram matrix for all classes"
        rungs.append(_Rung(partial(SharedGram, objective), SharedGram.passes(objective), name))
        if isinstance(objective.source, Rows) and square_fits(size * math.isqrt(objective.count - 1) + size):
            name = "L-BFGS with a Gram matrix for each class"
            rungs.append(_Rung(partial(OwnGrams, objective), OwnGrams.passes(objective), name, _OWN_PATIENCE))
    if objective.sample is not None:
        name = "Newton's method with the Hessian of a sample of the rows"
        rungs.append(
            _Rung(partial(Hessian, objective, sample=objective.sample), objective.hessian_passes(sampled=True), name)
        )
    rungs.append(_Rung(partial(Hessian, objective), objective.hessian_passes(), "Newton's method"))
    return [rung for rung in rungs if rung.passes < math.inf]


class SmoothStepper:
    """`tol` bounds the Newton decrement √(g'H⁻¹g / 2f), where f is the objective plus a `floor`."""

    def __init__(
        self, objective: Objective, tol: float, *,
        budget: float = NEWTON_PASSES, floor: float = 0.0, rough: bool = False, inference: bool = False,
        polish: bool = True,
    ) -> None:  # fmt: skip
        """The first rung is the best that costs at most `budget` passes. A `rough` answer ends on an estimate.

        With `polish`, a last exact step is taken if one is at hand, which squares the error.
        """
        self.objective, self.tol, self.floor, self.rough, self.inference = objective, tol, floor, rough, inference
        self.goal = min(tol, _INFERENCE_TOL) ** 2 if inference else tol**2
        self.rungs, self.polish = _ladder(objective), polish
        self.trial_steps: int | None = None  # after which a direct solve takes over, if one does
        self.small = small = budget > 0 and objective.l2.size <= NEWTON_SIZE
        affordable = [k for k, rung in enumerate(self.rungs) if rung.passes <= budget or small]
        self.level = max(affordable, default=0)
        if objective.count > 1 and budget < math.inf and not small:
            while self.level > 1 and self.rungs[self.level].passes > _MANY_SCORES_PASSES:
                self.level -= 1
        if objective.sample is not None and self.level == len(self.rungs) - 1 and self.level > 0:
            self.level -= 1
        self.metric: Metric | None = None
        self.recent = RecentSteps(objective.l2.size, _MEMORY)
        self.age = self.spent = self.waited = 0  # steps with this metric, on this rung, and for a certificate
        self.previous, self.step, self.rate = 0.0, 1.0, 0.0  # the last gain and step, and how the gain fell since
        self.first_gain, self.size = 0.0, 1.0  # the first gain with this metric, and what gains are measured against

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
    def _needs_exact(self) -> bool:
        """Whether it will end on the Hessian of all rows. Across corners, no other one bounds anything."""
        return self.inference or (self.objective.loss.trust == 0 and not has_gap(self.objective))

    @property
    def _tiny(self) -> bool:
        """Whether one more Hessian, and the exact step that it gives, cost next to nothing."""
        return is_tiny(self.objective.shape)

    def exact_factor(self) -> TriangularFactor | None:
        """That of the Hessian of all rows at the last point, if it is what steers."""
        metric = self.metric
        current = self.age == 0 or self.objective.loss.quadratic
        return metric.factor if isinstance(metric, Hessian) and not metric.sampled and current else None

    def evaluate(self, x: np.ndarray) -> Iterate:
        ending = self.waited > 0 or (self._needs_exact and 0 < self.previous < _NEAR_END * self.size)
        soon = isinstance(self.objective.source, Rows) and (self.objective.sample is None or ending)
        return self.objective.evaluate(x, for_hessian=self._on_top or soon)

    def _renew(self, point: Iterate, *, climb: bool = False) -> None:
        if climb:
            self.level, self.spent = self.level + 1, 0
        self.metric = metric = self.rungs[self.level].make(point.x)
        self.age = 0
        if isinstance(metric, Hessian) and metric.blind and not (self.rough or self._on_top):
            self._renew(point, climb=True)
        elif metric.exact:
            self.recent = RecentSteps(point.x.size, _MEMORY, metric.solve)
        else:  # past steps still know more than it does
            self.recent.precondition(metric.solve, rescaled=not isinstance(metric, OwnGrams))

    def improve(self, point: Iterate) -> bool:
        if self.age == 0 and self._on_top:
            return False
        self.recent = RecentSteps(point.x.size, _MEMORY)
        self._renew(point, climb=self.age == 0)
        return True

    def propose(self, point: Iterate, last: bool) -> Proposal:
        size = self.size = 2 * (self.objective.yardstick(point.value) + self.floor) or 1.0
        if self.metric is None:
            self._renew(point)
        while True:
            direction = self.recent.direction(point.gradient)
            gain = max(-inner(point.gradient, direction), 0.0)
            estimate, self.rate = gain / size, gain / self.previous if self.previous else 0.0
            self.first_gain = self.first_gain if self.age else gain
            if self.rough and estimate <= self.goal:
                return Proposal(direction, gain, Certificate("newton_decrement", math.sqrt(estimate), self.tol), True)
            if self._fails_its_trial(estimate):
                return Proposal(direction, gain, settled=True)
            if not (last or self.rough or self._on_top) and self._should_climb(estimate):
                self._renew(point, climb=True)
            elif self.age and not last and self._should_renew(estimate):
                self._renew(point)
            elif estimate > (self.tol**2 if last else self._goal_before_certifying()):
                return Proposal(direction, gain, Certificate("newton_decrement", math.sqrt(estimate), self.tol))
            elif proposal := self._certify(point, direction, gain, size, last):
                return proposal

    def _goal_before_certifying(self) -> float:
        """A row that the next step takes across a corner spoils the bound, so first take more of the cheap steps."""
        if self.objective.loss.trust or not (isinstance(self.metric, Hessian) and self.metric.sampled):
            return self.goal
        return min(self.goal, max((_CROSSING / self.objective.shape.rows) ** 2, _LEAST_SEEN))

    def _fails_its_trial(self, estimate: float) -> bool:
        """Whether the rate so far shows that the direct solve will be needed anyway."""
        steps = self.trial_steps
        return steps is not None and self.spent >= _EARLY_QUADRATIC * steps and self._lags(estimate, steps - self.spent)

    def _should_climb(self, estimate: float) -> bool:
        assert self.metric is not None
        better = self.rungs[self.level + 1]
        if not self.metric.exact:
            if self.objective.loss.quadratic:  # one Hessian ends it, and the rate so far foretells the rest
                return self.spent >= _EARLY_QUADRATIC * better.passes and self._lags(estimate, better.passes)
            allowed = better.patience * better.passes
            if self.spent < allowed:  # leave early only for a Hessian, and if as many steps again would not finish
                return self.objective.count == 1 and self.spent >= _EARLY * allowed and self._lags(estimate, allowed)
            return self._lags(estimate, better.passes / 2)
        if self.inference and estimate < _NEAR_END**2:
            return self._hessian_saves(estimate, better.passes)
        return self.step < 0.5 or self.spent > 5 + better.passes

    def _lags(self, estimate: float, steps: float) -> bool:
        """Whether this metric is slow, and at its mean rate would not finish in that many `steps`."""
        if not (self.age and self.first_gain):
            return False
        rate = min(self.rate * self.previous / self.first_gain, 1.0) ** (1 / self.age)
        return rate > _STEADY and estimate * rate**steps > self.goal

    def _hessian_saves(self, estimate: float, passes: float) -> bool:
        """Whether the steps that are left at the present rate cost more than a Hessian and the steps with that."""
        return estimate * min(self.rate, 1.0) ** (passes + _NEWTON_STEPS) > self.goal

    def _should_renew(self, estimate: float) -> bool:
        assert self.metric is not None
        _, passes, _, patience = self.rungs[self.level]
        if not self.metric.exact:  # each time that the steps have doubled, as curvature settles down
            due = self.age >= max(patience * passes, self.spent - self.age, _NEWTON_STEPS)
            return due and self._lags(estimate, passes / 2) and not self.objective.loss.quadratic
        if self.objective.loss.quadratic:
            return False
        cheap = _CHEAP_PASSES if isinstance(self.objective.source, Rows) else _CHEAP_STREAMED_PASSES
        finishing = (self.inference and estimate < _NEAR_END and self._hessian_saves(estimate, passes)) or (
            self.small and self.polish and estimate <= self.goal and self._tiny
        )
        at_every_step = self._on_top and (passes < cheap or finishing)
        return at_every_step or (self.rate > _FAST and self.age >= passes / 2)

    def _certify(self, point: Iterate, direction: np.ndarray, gain: float, size: float, last: bool) -> Proposal | None:
        """None if a better metric was made instead, as that now costs less than the steps spent waiting."""
        objective, metric, enough = self.objective, self.metric, (self.tol**2 if last else self.goal) * size
        assert metric is not None
        best = self.exact_factor() is not None
        bound, kind = Bound(), "newton_decrement"
        if isinstance(metric, Hessian) and (best or last or not self._needs_exact):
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

    def _pay_for_hessian(self, point: Iterate, at_once: bool) -> bool:
        """Make the cheapest Hessian that is better than the metric, if there is one and it is due."""
        assert self.metric is not None
        climb = not (self.metric.exact and self.age) or (self._needs_exact and not self._on_top)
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

    def search(self, point: Iterate, proposal: Proposal) -> tuple[Iterate, float] | None:
        assert self.metric is not None
        cornered = self.objective.loss.trust == 0 and self.metric.exact
        flatness = _TIGHT if proposal.tail else _CORNERED if cornered else _LOOSE
        found = wolfe(self.evaluate, point, proposal.direction, 1.0, flatness)
        if found:
            learn(self.recent, point, found[0])
            self.previous, self.step = proposal.gain, found[1]
            self.age, self.spent = self.age + 1, self.spent + 1
        return found
