"""Bound how far SGD's answer is from the optimum, and take Newton's steps from it if that is too far.

SGD cannot see a flat direction, such as the one between two timestamps: its objective simply stops changing.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.solvers import plan
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.newton import MAX_ITER, Outcome, newton
from fastreg.solvers.smooth.objective import Objective, Start
from fastreg.solvers.smooth.passes import row_scores
from fastreg.solvers.smooth.solve import minimise_proximal
from fastreg.solvers.smooth.steps import SmoothStepper

_WIDTHS = (0.1, 0.02, 4e-3, 8e-4, 1e-4)  # over which a corner is rounded, in turn; the bound is off by their square


class Verdict(NamedTuple):
    answer: Start | None  # None if SGD's own holds
    certificate: Certificate
    steps: int


def certify(problem: Problem, start: Start, tol: float, floor: float) -> Verdict:
    """`tol` is the excess allowed, relative to the summed objective plus `floor`."""
    if problem.loss.smooth:
        objective = Objective(problem)
        outcome = _minimise(objective, objective.pack(*start), tol, floor)
        return Verdict(
            objective.unpack(outcome.point.x) if outcome.n_iter else None, outcome.certificate, outcome.n_iter
        )
    exact = Objective(problem)
    own = x = exact.pack(*start)
    own_value, steps = exact.total(exact.evaluate(own)), 0
    for width in _WIDTHS:
        rounded = Objective(replace(problem, loss=problem.loss.smoothed(width)))
        outcome = _minimise(rounded, x, tol / 4, floor)
        x, steps = outcome.point.x, steps + outcome.n_iter
        penalty = inner(exact.l1 + exact.l2 * np.abs(x) / 2, np.abs(x))
        value, tangent = exact.source.reduce(partial(_corner_sums, exact, rounded, x)) + penalty
        lower = tangent - (
            _excess(outcome.certificate) * (outcome.point.value + floor) if outcome.converged else np.inf
        )
        gaps = [min(max(each - lower, 0.0) / (each + floor), 1.0) for each in (own_value, value)]
        if min(gaps) <= tol or not outcome.converged:
            break
    if gaps[0] <= max(tol, gaps[1]):
        return Verdict(None, Certificate("duality_gap", gaps[0], tol), 0)
    return Verdict(exact.unpack(x), Certificate("duality_gap", gaps[1], tol), steps)


def _excess(certificate: Certificate) -> float:
    return certificate.value**2 if certificate.kind == "newton_decrement" else certificate.value


def _minimise(objective: Objective, x: np.ndarray, tol: float, floor: float) -> Outcome:
    silent = History("", False)
    if not objective.penalty.smooth:
        route = plan.proximal_route(objective.problem)
        return minimise_proximal(objective, x, Control(tol), route, silent, cold=False)
    return newton(SmoothStepper(objective, tol**0.5, floor=floor, polish=False), x, tol**0.5, MAX_ITER, silent)


def _corner_sums(exact: Objective, rounded: Objective, x: np.ndarray, data: Rows) -> np.ndarray:
    """The loss at x, and the tangents to it that have the rounded loss's slopes, which lie below it everywhere."""
    y, scores = data.y[:, 0], row_scores(data, exact.shift, x[None])
    slopes = rounded.loss.terms(y, scores)[1][:, 0]
    return np.array(
        [inner(data.weights, each) for each in (exact.loss.terms(y, scores)[0], slopes * (scores[:, 0] - y))]
    )
