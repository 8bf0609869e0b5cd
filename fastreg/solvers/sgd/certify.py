"""Bound how far SGD's answer is from the optimum, and finish from it if that is too far.

SGD cannot see a flat direction, such as the one between two timestamps: its objective simply stops changing.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Result, Solution, excess_of
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.solvers import plan
from fastreg.solvers.descent.driver import not_converged
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.descent.methods import LBFGS
from fastreg.solvers.l1.proximal import minimise_proximal
from fastreg.solvers.plan.columns import for_proximal
from fastreg.solvers.plan.conditions import has_dual
from fastreg.solvers.smooth.diagnosis import check_suspects
from fastreg.solvers.smooth.flatness import Flatness, find_flatness, hessian_is_dear
from fastreg.solvers.smooth.newton import MAX_ITER, NewtonExit, newton
from fastreg.solvers.smooth.objective import Objective, Start
from fastreg.solvers.smooth.passes import row_scores
from fastreg.solvers.smooth.solve import descend_from
from fastreg.solvers.smooth.steps import SmoothStepper
from fastreg.solvers.solve import solve

_WIDTHS = (0.1, 0.02, 4e-3, 8e-4, 1e-4)  # over which a corner is rounded, in turn; the bound is off by their square


def certify(problem: Problem, start: Start, tol: float, floor: float) -> Solution:
    """`tol` is the excess allowed, relative to the summed objective plus `floor`."""
    objective = Objective(problem)
    if problem.loss.smooth and hessian_is_dear(objective) and (flatness := find_flatness(objective, MAX_ITER)):
        return _without_a_hessian(objective, start, tol, floor, flatness)
    if problem.loss.smooth:
        outcome = _minimise(objective, objective.pack(*start), tol, floor)
        answer = objective.unpack(outcome.point.x) if outcome.n_iter else start
        certificate, steps = outcome.certificate, outcome.n_iter
    elif has_dual(problem) and plan.choose(problem, Control(tol)).route is plan.Route.DUAL:
        answer, certificate, steps = _by_the_dual(problem, start, tol, floor)
    else:
        answer, certificate, steps = _by_rounding(problem, start, tol, floor)
    return _warned(_solution(answer, certificate, steps), steps)


def _solution(answer: Start, certificate: Certificate, steps: int) -> Solution:
    message = f"SGD stopped short of the optimum, and {steps} steps on all rows finished." if steps else ""
    result = Result("sgd", certificate.value <= certificate.tolerance, 0, certificate, message or "Minibatch SGD.")
    return Solution(answer[0].copy(), answer[1].copy(), result)


def _warned(solution: Solution, steps: int) -> Solution:
    if not solution.result.converged:
        solution.warnings.append(not_converged(replace(solution.result, n_iter=steps), MAX_ITER))
    return solution


def _without_a_hessian(objective: Objective, start: Start, tol: float, floor: float, flatness: Flatness) -> Solution:
    control = Control(tol**0.5, MAX_ITER, solver=LBFGS())
    outcome = descend_from(objective, objective.pack(*start), control, History("", False), floor, flatness)[0]
    solution = _solution(
        objective.unpack(outcome.point.x) if outcome.n_iter else start, outcome.certificate, outcome.n_iter
    )
    check_suspects(objective, solution)
    solution.warnings.clear()  # SGD promises no particular one among equally good coefficients
    return _warned(solution, outcome.n_iter)


def _by_the_dual(problem: Problem, start: Start, tol: float, floor: float) -> tuple[Start, Certificate, int]:
    """For the hinge on many columns, where sweeps of the dual are far cheaper than Newton's steps."""
    objective, dual = Objective(problem), solve(problem, Control(tol))
    own, value = (objective.evaluate(objective.pack(*each)).value for each in (start, (dual.coef, dual.intercept)))
    lower = value * (1 - min(dual.result.certificate.value, 1.0))
    if (gap := max(own - lower, 0.0) / (own + floor)) <= tol:
        return start, Certificate("duality_gap", gap, tol), 0
    gap = (value - lower) / (value + floor)
    return (dual.coef, dual.intercept), Certificate("duality_gap", gap, tol), dual.result.n_iter


def _by_rounding(problem: Problem, start: Start, tol: float, floor: float) -> tuple[Start, Certificate, int]:
    """The optimum with the loss's corner rounded gives a lower bound on the true one."""
    exact = Objective(problem)
    x = exact.pack(*start)
    own, steps = exact.total(exact.evaluate(x)), 0
    unit = (own + floor) / exact.weight_sum if problem.loss.of_residual else 1.0  # a margin has none
    for width in _WIDTHS:
        rounded = Objective(replace(problem, loss=problem.loss.smoothed(width * unit)))
        outcome = _minimise(rounded, x, tol / 4, floor)
        x, steps = outcome.point.x, steps + outcome.n_iter
        penalty = inner(exact.l1 + exact.l2 * np.abs(x) / 2, np.abs(x))
        value, tangent = exact.source.reduce(partial(_corner_sums, exact, rounded, x)) + penalty
        excess = excess_of(outcome.certificate) * (outcome.point.value + floor) if outcome.converged else np.inf
        own_gap, gap = (min(max(each - tangent + excess, 0.0) / (each + floor), 1.0) for each in (own, value))
        if min(own_gap, gap) <= tol or not outcome.converged:
            break
    if own_gap <= max(tol, gap):
        return start, Certificate("duality_gap", own_gap, tol), 0
    return exact.unpack(x), Certificate("duality_gap", gap, tol), steps


def _minimise(objective: Objective, x: np.ndarray, tol: float, floor: float) -> NewtonExit:
    silent = History("", False)
    if not objective.penalty.smooth:
        chosen = for_proximal(objective.problem, Control(tol))
        return minimise_proximal(objective, x, Control(tol), chosen, silent, cold=False)
    return newton(
        SmoothStepper(objective, tol**0.5, floor=floor, polish=objective.loss.trust > 0), x, tol**0.5, MAX_ITER, silent
    )


def _corner_sums(exact: Objective, rounded: Objective, x: np.ndarray, data: Rows) -> np.ndarray:
    """The loss at x, and the tangents to it that have the rounded loss's slopes, which lie below it everywhere."""
    y, scores = data.y[:, 0] - exact.shift[-1], row_scores(data, exact.shift, x[None])
    slopes = rounded.loss.terms(y, scores)[1][:, 0]
    values = exact.loss.terms(y, scores)[0], exact.loss.tangents(y, scores[:, 0], slopes)
    return np.array([inner(data.weights, each) for each in values])
