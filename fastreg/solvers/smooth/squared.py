"""Least squares and ridge without a Gram matrix: by a chosen method, or by L-BFGS on a budget."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.core.data import Arrays, Source
from fastreg.core.history import History
from fastreg.core.objective import Control, Penalty
from fastreg.core.result import Certificate, Solution, stack
from fastreg.kernels.losses import SQUARED
from fastreg.solvers.descent import driver
from fastreg.solvers.descent.line_search import Point, inner
from fastreg.solvers.descent.methods import LBFGS, Method
from fastreg.solvers.direct import rank_warning
from fastreg.solvers.smooth import newton
from fastreg.solvers.smooth.dependence import settle_dependence
from fastreg.solvers.smooth.first_order import Coordinates, first_order
from fastreg.solvers.smooth.problem import SmoothProblem

_PROBE_SLACK = 10.0  # a coefficient's error may exceed that of the predictions by the condition number


def _size(problem: SmoothProblem) -> float:
    """Twice the objective of the first target at w = 0."""
    stats, d = problem.stats, problem.d
    return float(stats.squares[d] + (not problem.fit_intercept) * stats.weight_sum * stats.mean[d] ** 2) or 1.0


def _floor(size: float, tol: float) -> float:
    """The objective below which a gradient `tol` times smaller would be rounding error."""
    return size * min((1e-14 / (tol or 1e-14)) ** 2, 1.0)


def solve_iteratively(
    source: Source, penalty: Penalty, fit_intercept: bool, method: Method | None, control: Control
) -> Solution:
    """Each target by `method`, or by Newton's method if that is None."""
    targets = range(source.head().y.shape[1])
    parts = [source] if len(targets) == 1 else [source.map(partial(_only_target, t)) for t in targets]
    return stack(
        [_one_target(SmoothProblem(part, SQUARED, 1, penalty, fit_intercept), method, control) for part in parts]
    )


def _only_target(target: int, data: Arrays) -> Arrays:
    return data.replace(y=data.y[:, target])


def _one_target(problem: SmoothProblem, method: Method | None, control: Control) -> Solution:
    size, start = _size(problem), np.zeros(problem.d + 1)
    history, floor = (History(method.name if method else "newton", control.verbose, 2.0), _floor(size, control.tol))
    if method is None:
        outcome = newton.newton(problem, start, control, history, floor=floor)
        factor, limit = outcome.factor, newton.MAX_ITER
    else:
        outcome, judge = first_order(Coordinates(problem, 1.0, size), start, method, control, history, floor=floor)
        factor, limit = judge.factor, driver.MAX_ITER
    solution = Solution(*problem.unpack(outcome.point.x), replace(outcome.result, history=history.arrays()))
    if not solution.result.converged:
        solution.warnings.append(
            driver.not_converged(solution.result, control.limit(limit), ", or use solver='cholesky'")
        )
    n, d = problem.stats.n_samples, problem.d
    if not problem.penalised and factor is not None and problem.deficient(factor):
        settle_dependence(problem, solution)
    elif not problem.penalised and n - problem.fit_intercept < d:
        solution.warnings.append(
            rank_warning(n - problem.fit_intercept, d, np.arange(d), problem.head.names, n, problem.fit_intercept)
        )
    return solution


def solve_on_budget(
    data: Arrays, penalty: Penalty, fit_intercept: bool, control: Control, budget: float
) -> Solution | int:
    """One target by L-BFGS; or the passes spent, once more than `budget` of them seem to lie ahead.

    With more rows than columns, a probe rides along: a second target of zeros, from a random start. Its
    solution is 0, so what is left of it is the relative error of the coefficients, even in directions too
    flat to show in a gradient. With dependent columns it never vanishes, and the direct solve takes over.
    """
    d, probing = data.n_features, data.n_rows > data.n_features
    source = data.replace(y=np.column_stack([data.y, np.zeros(data.n_rows)])) if probing else data
    problem = SmoothProblem(source, SQUARED, 1 + probing, penalty, fit_intercept)
    size, theta = _size(problem), np.zeros((1 + probing, d + 1))
    theta[1:, :d] = np.random.default_rng(0).standard_normal(d) / math.sqrt(d)
    errors: list[float] = []

    def give_up(point: Point) -> bool:
        watched = point.x[d + 1 :] if probing else point.gradient
        errors.append(math.sqrt(inner(watched, watched)) + 1e-300)
        steps, since = len(errors) - 1, (len(errors) - 1) // 2
        if steps < (3 if probing else budget / 4):
            return False
        rate = math.log(errors[since] / errors[-1]) / (steps - since)
        return steps > 2 * budget or math.log(errors[-1] / errors[0] / max(control.tol, 1e-16)) > rate * budget

    history, floor = History("lbfgs", control.verbose, 2.0), _floor(size, control.tol)
    coordinates = Coordinates(problem, 1.0, size)
    outcome, judge = first_order(
        coordinates, theta.ravel(), LBFGS(), control, history, floor=floor, check=False, give_up=give_up
    )
    result = replace(outcome.result, history=history.arrays())
    if not result.converged or (probing and errors[-1] > _PROBE_SLACK * max(control.tol, 1e-13)):
        return result.n_iter + 2
    if probing:
        result.certificate = Certificate(
            "relative_error", max(result.certificate.value, errors[-1] / _PROBE_SLACK), control.tol
        )
    coef, intercept = problem.unpack(outcome.point.x)
    return Solution(
        coef[:1],
        intercept[:1],
        result,
        attributes={"rank_": d, "condition_": math.sqrt(judge.steepest / judge.flattest)},
    )
