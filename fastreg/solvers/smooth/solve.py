"""Any smooth loss with any penalty, by the route that the plan chose."""

import contextlib
import math

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Result, Solution, stack
from fastreg.runtime.history import History
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.descent import driver
from fastreg.solvers.l1.points import with_gaps
from fastreg.solvers.l1.proximal import minimise_proximal
from fastreg.solvers.plan import Plan, Route, StartFrom
from fastreg.solvers.plan.conditions import tol_bounds_decrement
from fastreg.solvers.smooth.bounds import Hessian
from fastreg.solvers.smooth.coordinates import Coordinates
from fastreg.solvers.smooth.dependence import Rotation
from fastreg.solvers.smooth.diagnosis import diagnose, report_separation, withdraw_certificate
from fastreg.solvers.smooth.first_order import first_order
from fastreg.solvers.smooth.flatness import Flatness, find_flatness, hessian_is_dear
from fastreg.solvers.smooth.newton import MAX_ITER, NewtonExit, newton
from fastreg.solvers.smooth.objective import Objective, Start
from fastreg.solvers.smooth.starts import from_row_space, from_sample, in_one_kernel
from fastreg.solvers.smooth.steps import NEWTON_PASSES, SmoothStepper

L1_ROUTES = (Route.PASSES, Route.COLUMNS)
_GRADIENT_ROUNDING = 1e-14  # the rounding error of a gradient, relative to its size at w = 0


def solve_smooth(problem: Problem, control: Control, chosen: Plan, start: Start | None = None) -> Solution:
    name = getattr(control.solver, "name", control.solver)
    problem.training.source(f"solver={name!r}")  # raises if there are only moments, and no rows
    solutions, each = [], problem.by_target()
    for t, one in enumerate(each):
        own = start if start is None or len(each) == 1 else (start[0][t : t + 1], start[1][t : t + 1])
        with blas_limit(objective := Objective(one)):
            solutions.append(solve_objective(objective, control, chosen, own))
    return with_gaps(solutions) if problem.loss.quadratic and chosen.route in L1_ROUTES else stack(solutions)


def blas_limit(objective: Objective) -> contextlib.AbstractContextManager[None]:
    """For a whole fit, since setting BLAS's threads around each small product takes longer than the product."""
    return blas_threads(objective.l2.size**3 / 3, objective.source.n_jobs)


def _first_point(objective: Objective, start: Start | None, *, near: bool) -> tuple[np.ndarray, bool]:
    """Where to begin, and whether the start is cold: that is, no earlier answer was there to be used."""
    absorbed = objective.head.absorbed
    if absorbed and absorbed.coef is not None:
        return objective.least_penalised(np.append(absorbed.coef, 0.0)), False
    if start is None or (objective.loss.no_optimum and not objective.penalised):  # it may lie far out along a tail
        return objective.null_model(), True
    x = objective.least_penalised(objective.pack(*start))
    # Far enough out, a loss overflows or has no curvature left to step by.
    if not (objective.loss.quadratic or near):
        x = min(objective.null_model(), x, key=lambda each: objective.total(objective.evaluate(each)))
    return x, False


def solve_objective(
    objective: Objective, control: Control, chosen: Plan, start: Start | None, *, may_rotate: bool = True
) -> Solution:
    """Solve, diagnose, report."""
    x, cold = _first_point(objective, start, near=control.near_start)
    outcome, solution = _minimise(objective, control, chosen, x, cold=cold)
    unbounded, dependence = diagnose(objective, outcome, solution)
    by_descent = chosen.route is Route.DESCENT
    if dependence is not None:
        if may_rotate and not by_descent and (rotation := Rotation(dependence)).possible:
            rotated = solve_objective(Objective(rotation.problem), control, chosen, None, may_rotate=False)
            solution = rotation.restore(rotated)
            if not objective.penalised:
                dependence.to_minimum_norm(solution)
            return solution
        withdraw_certificate(solution)
    if unbounded:
        report_separation(objective, outcome, solution)
    elif not solution.result.converged:
        limit = control.limit(driver.MAX_ITER if by_descent else MAX_ITER)
        advice = ", or use solver='auto'" if by_descent else ""
        solution.warnings.append(driver.not_converged(solution.result, limit, advice))
    return solution


def _minimise(
    objective: Objective, control: Control, chosen: Plan, x: np.ndarray, *, cold: bool
) -> tuple[NewtonExit, Solution]:
    route, factor = chosen.route, None
    history = History(getattr(control.solver, "name", control.solver), control.verbose, control.scale)
    if route in L1_ROUTES:
        outcome = minimise_proximal(objective, x, control, chosen, history, cold=cold)
        where = "working sets of columns" if route is Route.COLUMNS else "the Hessian"
        name, message = "cd", f"Proximal Newton, by coordinate descent on {where}."
        if tol_bounds_decrement(objective.problem, control):
            name, message = "newton", "Newton's method."
    elif route is Route.DESCENT:
        outcome, factor = _descend(objective, x, control, history)
        name, message = control.solver.name, ""
    else:
        stepper = _stepper(objective, control, from_scales=chosen.start is StartFrom.SCALES)
        if chosen.fallback is Route.WIDE:
            stepper.trial_steps = control.max_iter
        outcome = _minimise_smooth(stepper, x, control, chosen.start, history, cold=cold)
        factor = stepper.exact_factor()
        name, message = stepper.name, f"{stepper.description}."
    # Rounding can shift all classes' coefficients together, which changes only the penalty. Undo that.
    x = outcome.point.x if route in L1_ROUTES else objective.least_penalised(outcome.point.x)
    coef, intercept = objective.unpack(x)
    result = Result(name, outcome.converged, outcome.n_iter, outcome.certificate, message, history.arrays())
    deviance, centre = np.array([2 * outcome.point.value]), objective.shift[: objective.d]
    return outcome, Solution(coef.copy(), balanced(objective, intercept), result, [], factor, deviance, centre)


def _minimise_smooth(
    stepper: SmoothStepper, x: np.ndarray, control: Control, start: StartFrom, history: History, *, cold: bool
) -> NewtonExit:
    objective, retreat, steps = stepper.objective, None, 0
    if start is StartFrom.KERNEL:
        x, steps = in_one_kernel(objective, x, control.tol, history)
    elif cold and start is StartFrom.ROW_SPACE:
        x = from_row_space(objective, x, control.tol)
    elif cold and start is not StartFrom.NULL:
        x, retreat = from_sample(objective, x)
    outcome = newton(stepper, x, control.tol, control.limit(MAX_ITER), history, retreat)
    return outcome._replace(n_iter=outcome.n_iter + steps)


def balanced(objective: Objective, intercepts: np.ndarray) -> np.ndarray:
    """Where only the differences between intercepts matter, those that sum to 0."""
    if objective.loss.n_scores == 1:
        return intercepts
    columns = intercepts.reshape(-1, objective.count).T
    return objective.loss.least_penalised(columns, *np.zeros((2, columns.shape[1]))).T.reshape(intercepts.shape)


def _floor(objective: Objective, tol: float) -> float:
    """A fit can be exact. Below this objective, a gradient `tol` times smaller would be rounding error."""
    if objective.loss.never_reaches_zero:
        return 0.0
    return _null_size(objective) * min((_GRADIENT_ROUNDING / (tol or _GRADIENT_ROUNDING)) ** 2, 1.0)


def _null_size(objective: Objective) -> float:
    """About twice the objective at w = 0."""
    targets = objective.problem.targets
    if targets is not None and not objective.loss.quadratic:
        return objective.loss.null_curvature(targets.mean) * targets.weight_sum
    stats = objective.stats
    return float(stats.squares[-1] + (not objective.fit_intercept) * stats.weight_sum * stats.mean[-1] ** 2) or 1.0


def _stepper(objective: Objective, control: Control, *, from_scales: bool = False) -> SmoothStepper:
    budget = math.inf if control.solver == "newton" else NEWTON_PASSES
    inference = objective.problem.needs_inference and not (objective.penalised or objective.loss.quadratic)
    floor = _floor(objective, min(control.tol, 1e-7) if inference else control.tol)
    budget = 0 if from_scales else budget
    return SmoothStepper(objective, control.tol, budget=budget, floor=floor, rough=control.rough, inference=inference)


def descend_from(
    objective: Objective, x: np.ndarray, control: Control, history: History, floor: float, flatness: Flatness | None
) -> tuple[NewtonExit, Hessian | None]:
    """By ``control.solver``. The columns that the `flatness` suspects are whitened together."""
    targets = objective.problem.targets
    curvature = 1.0 if targets is None else objective.loss.null_curvature(targets.mean)
    if flatness:
        objective.weak_columns = flatness.suspects
    coordinates = Coordinates(objective, objective.source, objective.stats, curvature, _null_size(objective))
    return first_order(coordinates, x, control, history, floor, flatness)


def _descend(
    objective: Objective, x: np.ndarray, control: Control, history: History
) -> tuple[NewtonExit, TriangularFactor | None]:
    # Only squared loss searches for flat directions. Other losses have a penalty, or take a Hessian below if they can.
    searching = objective.loss.quadratic and hessian_is_dear(objective)
    flatness = find_flatness(objective, control.limit(driver.MAX_ITER)) if searching else None
    outcome, hessian = descend_from(objective, x, control, history, _floor(objective, control.tol), flatness)
    if objective.penalised or objective.loss.quadratic or objective.hessian_passes() == math.inf:
        return outcome, hessian.factor if hessian and not hessian.sampled else None
    # Only Newton's steps tell a maximum from a tail, and standard errors need its Hessian.
    stepper = _stepper(objective, control._replace(solver="newton"))
    probe = newton(stepper, outcome.point.x, control.tol, MAX_ITER, History("", False))
    if not outcome.converged and outcome.n_iter >= control.limit(driver.MAX_ITER):
        return outcome._replace(unbounded=probe.unbounded), None
    return probe._replace(n_iter=outcome.n_iter), stepper.exact_factor()
