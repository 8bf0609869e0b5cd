"""Logistic regression and the squared hinge: Σ weight·loss + penalty, by whichever smooth solver suits."""

import math
from dataclasses import replace

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.errors import SeparationWarning
from fastreg.core.history import History
from fastreg.core.objective import Control
from fastreg.core.result import Solution
from fastreg.kernels.losses import LOGISTIC, MULTINOMIAL, SQUARED_HINGE
from fastreg.solvers.descent import driver
from fastreg.solvers.descent.line_search import Point
from fastreg.solvers.descent.methods import LBFGS, Method
from fastreg.solvers.smooth import newton, proximal
from fastreg.solvers.smooth.dependence import settle_dependence
from fastreg.solvers.smooth.first_order import Coordinates, first_order
from fastreg.solvers.smooth.newton import Outcome
from fastreg.solvers.smooth.problem import SmoothProblem

_NEWTON_PASSES = 25  # Newton needs some five Hessians, and L-BFGS often over a hundred passes


def null_model(problem: SmoothProblem, totals: np.ndarray) -> np.ndarray:
    """The best weights with w = 0, from the classes' weight sums."""
    weights, logs = problem.rows(np.zeros(problem.l2.size)), np.log(totals)
    if problem.fit_intercept:
        levels = {
            LOGISTIC: logs[1] - logs[0],
            SQUARED_HINGE: (totals[1] - totals[0]) / totals.sum(),
            MULTINOMIAL: logs - logs.mean(),
        }
        weights[:, -1] = levels[problem.loss]
    return weights.ravel()


def entry_strength(problem: SmoothProblem, totals: np.ndarray) -> float:
    """The multiple of the problem's L1 penalty below which the first coefficient leaves zero."""
    gradient, penalised = problem.evaluate(null_model(problem, totals)).gradient, problem.l1 > 0
    return float((np.abs(gradient[penalised]) / problem.l1[penalised]).max()) * (1 + 1e-9)


def solve_classifier(
    problem: SmoothProblem,
    totals: np.ndarray,
    solver: str | Method,
    control: Control,
    scale: float,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> Solution:
    """`solver` is "auto", "newton", "cd" or a method. The history shows `scale` times the objective."""
    start = start if problem.penalised else None  # an earlier fit may have run far out along a tail
    x = null_model(problem, totals) if start is None else problem.pack(*start)
    if problem.loss == MULTINOMIAL and not problem.penalty.l1:
        x = (problem.rows(x) - problem.rows(x).mean(axis=0)).ravel()
    history = History(solver if isinstance(solver, str) else solver.name, control.verbose, scale)
    if problem.penalty.l1 or (solver == "cd" and problem.penalised):
        outcome, limit = proximal.proximal_newton(problem, x, control, history), proximal.MAX_ITER
    else:
        outcome = _smooth(problem, x, totals, solver, control, history, cold=start is None)
        limit = newton.MAX_ITER if outcome.result.solver == "newton" else driver.MAX_ITER
    coef, intercept = problem.unpack(outcome.point.x)
    if problem.loss == MULTINOMIAL:
        intercept -= intercept.mean()
    solution = Solution(coef, intercept, replace(outcome.result, history=history.arrays()), factor=outcome.factor)
    solution.rss = np.array([2 * outcome.point.value])  # the deviance, where there is no penalty
    if not problem.penalised and _separated(problem, outcome, solution):
        solution.result.converged, solution.factor = False, None
        solution.warnings = [SeparationWarning(
            "The classes are separable, wholly or in part, so the likelihood has no finite maximum: the "
            "coefficients would grow for ever. Use a finite C, or drop the columns that give the label away."
        )]  # fmt: skip
    elif not solution.result.converged:
        advice = "" if outcome.result.solver in ("newton", "cd") else ", or use solver='newton'"
        solution.warnings.append(driver.not_converged(solution.result, control.limit(limit), advice))
    return solution


def _smooth(
    problem: SmoothProblem,
    x: np.ndarray,
    totals: np.ndarray,
    solver: str | Method,
    control: Control,
    history: History,
    cold: bool,
) -> Outcome:
    cost = problem.hessian_passes(sampled=True)
    if solver in ("newton", "cd") or (solver == "auto" and (cost <= _NEWTON_PASSES or x.size <= 150)):
        return newton.newton(problem, newton.warm_start(problem, x) if cold else x, control, history)
    budget = control
    if solver == "auto" and math.isfinite(cost):
        budget = replace(control, max_iter=min(control.limit(driver.MAX_ITER), int(6 * cost)))
    shares = totals / totals.sum()
    curvature = 2.0 if problem.loss == SQUARED_HINGE else float(np.mean(shares * (1 - shares)))
    coordinates = Coordinates(problem, curvature, curvature * totals.sum())
    method = solver if isinstance(solver, Method) else LBFGS()

    def hopeless(point: Point) -> bool:
        return not problem.penalised and min(point.value, np.abs(point.gradient).max()) < 1e-9

    outcome = first_order(coordinates, coordinates.to_theta(x), method, budget, history, give_up=hopeless)[0]
    if solver == "auto" and not outcome.result.converged and budget.max_iter != control.max_iter:
        passes, outcome = outcome.result.n_iter, newton.newton(problem, outcome.point.x, control, history)
        outcome.result.message = f"L-BFGS spent its budget of {passes} passes, and Newton's method finished."
    elif not problem.penalised and problem.hessian_passes() <= 4 * _NEWTON_PASSES:
        # Only Newton's steps tell a maximum from a tail, and standard errors need its Hessian.
        result = outcome.result
        probe = newton.newton(problem, outcome.point.x, Control(control.tol), History("", False))
        if not result.converged and result.n_iter >= control.limit(driver.MAX_ITER):
            return outcome._replace(unbounded=probe.unbounded)
        return probe._replace(result=result if result.converged else probe.result)
    return outcome


def _separated(problem: SmoothProblem, outcome: Outcome, solution: Solution) -> bool:
    """Also settles dependent columns, since they too make the Hessian singular."""
    if outcome.unbounded or outcome.point.value < math.log(2) * min(problem.source.reduce(_lightest)):
        return True  # below that loss, every row is on the right side
    if outcome.factor is not None and problem.deficient(outcome.factor):
        return outcome.factor.rank < problem.count * (settle_dependence(problem, solution) + problem.fit_intercept)
    return False


def _lightest(data: Arrays) -> list[float]:
    return [data.weight.min(initial=math.inf, where=data.weight > 0) if data.weight.size else 1.0]
