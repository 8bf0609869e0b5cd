"""Any smooth loss with any penalty, by the route that the plan chose: one fit, or a path."""

import contextlib
import math

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, PathSolution, Result, Solution, stack
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import RankWarning, SeparationWarning, column_label, listing
from fastreg.runtime.history import History
from fastreg.runtime.threads import blas_threads
from fastreg.solvers import plan
from fastreg.solvers.descent import driver
from fastreg.solvers.l1.points import path_warning, with_gaps
from fastreg.solvers.l1.proximal import minimise_proximal, proximal_path
from fastreg.solvers.plan import Plan, Route, StartFrom
from fastreg.solvers.plan.conditions import may_separate, squares_its_tolerance
from fastreg.solvers.smooth.bounds import Hessian, hessian_factor, is_deficient
from fastreg.solvers.smooth.coordinates import FLATTEST, Coordinates
from fastreg.solvers.smooth.dependence import Dependence, Rotation
from fastreg.solvers.smooth.first_order import first_order
from fastreg.solvers.smooth.flatness import Flatness, constant_columns, find_flatness, hessian_is_dear
from fastreg.solvers.smooth.newton import MAX_ITER, NewtonExit, newton
from fastreg.solvers.smooth.objective import Objective, Start
from fastreg.solvers.smooth.starts import from_row_space, from_sample, in_one_kernel
from fastreg.solvers.smooth.steps import NEWTON_PASSES, SmoothStepper
from fastreg.solvers.weak_penalty import MOST_WEAK

_L1_ROUTES = (Route.PASSES, Route.COLUMNS)
_GRADIENT_ROUNDING = 1e-14
_ESCAPING = 0.05  # of the furthest that a column moves a score, in a step along a tail


def solve_smooth(problem: Problem, control: Control, chosen: Plan, start: Start | None = None) -> Solution:
    problem.training.source(f"solver={getattr(control.solver, 'name', control.solver)!r}")
    solutions, each = [], problem.by_target()
    for t, one in enumerate(each):
        own = start if start is None or len(each) == 1 else (start[0][t : t + 1], start[1][t : t + 1])
        with _one_limit(objective := Objective(one)):
            solutions.append(solve_objective(objective, control, chosen, own))
    return with_gaps(solutions) if problem.loss.quadratic and chosen.route in _L1_ROUTES else stack(solutions)


def _one_limit(objective: Objective) -> contextlib.AbstractContextManager[None]:
    """For a whole fit, since setting BLAS's threads around each small product takes longer than the product."""
    return blas_threads(objective.l2.size**3 / 3, objective.source.n_jobs)


def _first_point(objective: Objective, start: Start | None) -> tuple[np.ndarray, bool]:
    """Where to begin, and whether that owes nothing to an earlier answer."""
    absorbed = objective.head.absorbed
    if absorbed and absorbed.coef is not None:
        return objective.settled(np.append(absorbed.coef, 0.0)), False
    if start is None or (objective.loss.no_optimum and not objective.penalised):  # it may lie far out along a tail
        return objective.null_model(), True
    x = objective.settled(objective.pack(*start))
    if not objective.loss.quadratic:  # far enough out, a loss overflows or has no curvature left to step by
        x = min(objective.null_model(), x, key=lambda each: objective.total(objective.evaluate(each)))
    return x, False


def solve_objective(
    objective: Objective, control: Control, chosen: Plan, start: Start | None, *, may_rotate: bool = True
) -> Solution:
    x, cold = _first_point(objective, start)
    route = chosen.route
    history = History(getattr(control.solver, "name", control.solver), control.verbose, control.scale)
    if route in _L1_ROUTES:
        outcome = minimise_proximal(objective, x, control, chosen, history, cold=cold)
        where = "working sets of columns" if route is Route.COLUMNS else "the Hessian"
        factor, name, message = None, "cd", f"Proximal Newton, by coordinate descent on {where}."
        if squares_its_tolerance(objective.problem, control):
            name, message = "newton", "Newton's method."
    elif route is Route.DESCENT:
        outcome, factor = _descend(objective, x, control, history)
        name, message = control.solver.name, ""
    else:
        stepper = _stepper(objective, control, from_scales=chosen.start is StartFrom.SCALES)
        outcome = _minimise_smooth(stepper, x, control, chosen.start, history, cold=cold)
        factor, name, message = stepper.exact_factor(), stepper.name, f"{stepper.description}."
    # Rounding can carry x along a direction that only the penalty sees, which a pinned Hessian does not.
    coef, intercept = objective.unpack(outcome.point.x if route in _L1_ROUTES else objective.settled(outcome.point.x))
    intercept = _balanced(objective, intercept)
    result = Result(name, outcome.converged, outcome.n_iter, outcome.certificate, message, history.arrays())
    deviance = np.array([2 * outcome.point.value])
    solution = Solution(coef.copy(), intercept, result, [], factor, deviance, objective.shift[: objective.d])

    unbounded = outcome.unbounded or _separates(objective, outcome)
    singular = factor is not None and is_deficient(objective, factor)
    if factor is not None and singular and not (unbounded or (objective.penalised and result.converged)):
        dependence = Dependence.behind(objective, factor)
        if dependence.explains(factor) and not objective.penalised:
            dependence.settle(solution)
        elif dependence.factor and (dependence.nearly or objective.penalised):
            if may_rotate and route is not Route.DESCENT and (rotation := Rotation(dependence)).possible:
                turned = solve_objective(Objective(rotation.problem), control, chosen, None, may_rotate=False)
                solution = rotation.restore(turned)
                if not objective.penalised:
                    dependence.settle(solution)
                return solution
            _withdraw(solution)
        elif objective.loss.no_optimum and not objective.penalised:
            unbounded = True
        else:
            _withdraw(solution)
    elif factor is None and not objective.penalty and objective.shape.rows - objective.fit_intercept < objective.d:
        solution.warnings.append(_undetermined(f"X has {objective.d} columns and n_samples={objective.shape.rows}"))
    elif outcome.certificate.kind == "backward_error":
        settle_suspects(objective, solution)
    if unbounded:
        result.converged, solution.factor = False, None
        solution.warnings = [SeparationWarning(f"{objective.loss.no_optimum}{_culprits(objective, outcome, factor)}")]
    elif not result.converged:
        limit = control.limit(driver.MAX_ITER if route is Route.DESCENT else MAX_ITER)
        solution.warnings.append(
            driver.not_converged(result, limit, ", or use solver='auto'" * (route is Route.DESCENT))
        )
    return solution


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


def _culprits(objective: Objective, outcome: NewtonExit, factor: TriangularFactor | None) -> str:
    """Names the columns whose coefficients grow along the tail, or that the Hessian no longer sees."""
    columns = np.empty(0, dtype=np.int64)
    if outcome.beyond is not None and outcome.beyond.size == outcome.point.x.size and objective.reach is not None:
        moves = np.abs(objective.rows(outcome.beyond - outcome.point.x))[:, :-1].max(axis=0) * objective.reach
        columns = np.flatnonzero(moves > _ESCAPING * moves.max(initial=0.0))
    if factor is not None:
        columns = np.union1d(columns, factor.involved() % (objective.d + 1))
    labels = [column_label(j, objective.head.names) for j in columns.tolist() if j < objective.d]
    return f" The columns involved are {listing(labels)}." if labels else ""


def _withdraw(solution: Solution) -> None:
    """The Hessian was blind in a direction that the data do determine, so its decrement bounds nothing."""
    result = solution.result
    if result.converged:
        result.converged, result.certificate = False, Certificate("none", math.inf, result.certificate.tolerance)
    solution.factor = None


def _balanced(objective: Objective, intercepts: np.ndarray) -> np.ndarray:
    """Where only the differences between intercepts matter, those that sum to 0."""
    columns = intercepts.reshape(-1, objective.count).T
    return objective.loss.settle(columns, *np.zeros((2, columns.shape[1]))).T.reshape(intercepts.shape)


def _floor(objective: Objective, tol: float) -> float:
    """A fit can be exact. Below this objective, a gradient `tol` times smaller would be rounding error."""
    if objective.loss.vanishes:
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


def settle_suspects(objective: Objective, solution: Solution) -> None:
    """After `descend_from`: name those that are dependent, and distrust a fit if some are too nearly so to whiten."""
    factor = hessian_factor(objective, objective.pack(solution.coef, solution.intercept), objective.weak_columns)
    involved = factor.involved()
    dependence = Dependence(objective, objective.weak_columns[involved[involved < objective.weak_columns.size]])
    dependence.settle(solution)
    constant = np.flatnonzero(constant_columns(objective))
    if constant.size or (solution.warnings and objective.weak_columns.size == MOST_WEAK):  # the rank is not known
        labels = [column_label(j, objective.head.names) for j in np.union1d(constant, dependence.columns).tolist()]
        solution.warnings = [_undetermined(f"X has constant or dependent columns, among them {listing(labels)}")]
    if dependence.factor and dependence.factor.condition**2 * FLATTEST > 1:
        _withdraw(solution)


def _undetermined(cause: str) -> RankWarning:
    return RankWarning(f"{cause}, so other coefficients fit as well as these. Drop columns or add a ridge penalty.")


def _descend(
    objective: Objective, x: np.ndarray, control: Control, history: History
) -> tuple[NewtonExit, TriangularFactor | None]:
    # A likelihood needs its Hessian in any case, below.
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


def _separates(objective: Objective, outcome: NewtonExit) -> bool:
    if objective.penalised:
        return False
    return objective.loss.separates(outcome.point.value, lambda: min(objective.source.reduce(_lightest)))


def _lightest(data: Rows) -> list[float]:
    return [data.weight.min(initial=math.inf, where=data.weight > 0) if data.weight.size else 1.0]


def smooth_path(problem: Problem, strengths: np.ndarray, control: Control, chosen: Plan) -> PathSolution:
    """At falling multiples of the problem's penalty."""
    each = []
    for one in problem.by_target():
        with _one_limit(objective := Objective(one)):
            together = chosen.route in _L1_ROUTES and (strengths.all() or problem.loss.quadratic)
            each.append((_proximal_fits if together else _one_by_one)(objective, strengths, control, chosen))
    return PathSolution.of_targets(each)


def _one_by_one(objective: Objective, strengths: np.ndarray, control: Control, chosen: Plan) -> PathSolution:
    solutions: list[Solution] = []
    for strength in strengths:
        objective.set_penalty(objective.problem.penalty.times(strength))
        start = (solutions[-1].coef, solutions[-1].intercept) if solutions else None
        own = chosen if strength else plan.choose(objective.problem.at(0.0), control)
        solutions.append(solve_objective(objective, control, own, start))
    return PathSolution.of(solutions)


def _proximal_fits(objective: Objective, strengths: np.ndarray, control: Control, chosen: Plan) -> PathSolution:
    points = proximal_path(objective, strengths, control, chosen)
    coefs, intercepts = objective.unpack(points.coefs)
    tol = control.tol**2 if squares_its_tolerance(objective.problem, control) else control.tol
    warnings = path_warning(points.gaps, tol)
    if may_separate(objective.problem) and np.isinf(points.gaps).all():
        warnings = [SeparationWarning(objective.loss.no_optimum)]
    converged, n_iter = points.gaps <= tol, points.n_iter.astype(np.int64)
    return PathSolution(coefs, _balanced(objective, intercepts), points.gaps, converged, n_iter, warnings)
