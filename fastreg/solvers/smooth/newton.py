"""Newton's method: x ← x − t·H⁻¹g, with t from a line search.

A Hessian costs several gradients, so it is reused, with L-BFGS corrections, while progress is fast. Many
rows start from the solution on a sample, whose Hessian serves until it proves too rough. The certificate
is the Newton decrement √(g'H⁻¹g / 2f), from a Hessian at the final point; its square estimates the
objective's relative excess.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.factor import Factor
from fastreg.core.history import History
from fastreg.core.objective import Control
from fastreg.core.result import Certificate, Result
from fastreg.kernels.losses import SQUARED_HINGE
from fastreg.solvers.descent.line_search import Point, inner, wolfe
from fastreg.solvers.descent.methods import RecentSteps, learn
from fastreg.solvers.smooth.problem import SmoothProblem, newton_step

MAX_ITER = 1000
_FAST = 0.1  # the squared decrement falls by more than this in a good step; on a loss's tail, by only 1/e
_SMALL = 100_000  # values of X, on which a further step costs next to nothing


class Outcome(NamedTuple):
    point: Point
    result: Result
    factor: Factor | None  # of the exact Hessian at the end
    unbounded: bool = False  # the objective kept falling along a tail


def warm_start(problem: SmoothProblem, x: np.ndarray) -> np.ndarray:
    """The solution on a sample of the rows, found no more closely than the sample can tell."""
    sample = problem.sample if isinstance(problem.source, Arrays) else problem.gathered_sample()
    if sample is None:
        return x
    tol = math.sqrt(min(x.size / sample.shape.rows, 0.01))
    return newton(sample, warm_start(sample, x), Control(tol, 15), History("", False), rough=True).point.x


def newton(
    problem: SmoothProblem,
    x: np.ndarray,
    control: Control,
    history: History,
    *,
    rough: bool = False,
    floor: float = 0.0,
) -> Outcome:
    """Iterate from x. `floor` is an objective too small to be told from 0."""
    exacting = not rough and (not problem.penalised or problem.shape.stored <= _SMALL)
    goal = (min(control.tol, 1e-7) if exacting else control.tol) ** 2
    flatness = 0.01 if problem.loss == SQUARED_HINGE else 0.9  # across its kinks, a rough search zigzags
    basis = problem.sample or problem  # whose Hessian is used
    point = problem.evaluate(x, for_hessian=basis is problem)
    first, previous, creeping, step, age, n_iter = point.value, 0.0, 0, 0.0, -1, 0
    while True:
        if age < 0:
            factor = basis.curvature(point.x)
            if basis is not problem and problem.deficient(factor) and not rough:
                basis = problem
                continue
            model, age = RecentSteps(x.size, 10, partial(newton_step, factor)), 0
        direction = model.direction(point.gradient)
        squared = max(-inner(point.gradient, direction), 0.0)
        excess, slow = squared / (2 * (point.value + floor) or 1.0), squared > _FAST * previous
        if (
            basis is not problem
            and not rough
            and (0 < step < 0.5 or n_iter > 5 + problem.hessian_passes() or (exacting and excess < 1e-6))
        ):
            basis, age = problem, -1
            continue
        cost = problem.hessian_passes(sampled=basis is not problem)
        stale = (slow and age >= cost / 2) or (
            basis is problem
            and (cost < (1.5 if isinstance(problem.source, Arrays) else 8) or (exacting and excess < 1e-3))
        )
        if age and not (rough and excess <= goal) and (stale or excess <= goal):
            age = -1
            continue
        history.add(point.value, math.sqrt(squared), step)
        creeping = creeping + 1 if slow else 0
        unbounded = not (problem.penalised or floor) and (
            point.value < 1e-9 * first or (creeping > 4 and excess < 1e-12)
        )
        settled = excess <= goal and (rough or not creeping or excess < (1e-13 if creeping > 4 else 1e-24))
        if settled or unbounded or n_iter >= control.limit(MAX_ITER):
            break
        found = wolfe(partial(problem.evaluate, for_hessian=basis is problem), point, direction, 1.0, flatness)
        if found:
            learn(model, point, found[0])
            (point, step), previous, age, n_iter = found, squared, age + 1, n_iter + 1
        elif age or basis is not problem:
            basis, age = problem, -1
        else:
            break
    exact = age == 0 and basis is problem
    if settled and exact and not creeping:  # a last step this short needs no check
        point = point._replace(x=point.x + direction)
    certificate = Certificate("newton_decrement", math.sqrt(excess), control.tol)
    message = "Newton's method" + ("." if basis is problem else ", with the Hessian of a sample of the rows.")
    result = Result("newton", excess <= control.tol**2 and not unbounded, n_iter, certificate, message)
    return Outcome(point, result, factor if exact else None, unbounded)
