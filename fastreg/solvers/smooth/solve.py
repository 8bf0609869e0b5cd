"""Any smooth loss with any penalty, by the route that the plan chose: one fit, or a path."""

import contextlib
import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.problem.factor import Factor
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Fits, Result, Solution, stack
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import RankWarning, SeparationWarning, column_label, listing
from fastreg.runtime.history import History
from fastreg.runtime.threads import blas_threads
from fastreg.solvers import plan
from fastreg.solvers.descent import driver
from fastreg.solvers.l1.batched import follow, polished_in_cache
from fastreg.solvers.l1.screening import approach, entry_strength
from fastreg.solvers.l1.solve import path_warning
from fastreg.solvers.plan import Route
from fastreg.solvers.smooth.bounds import Hessian, hessian_factor, is_deficient
from fastreg.solvers.smooth.coordinates import FLATTEST, Coordinates
from fastreg.solvers.smooth.dependence import Dependence, Rotation
from fastreg.solvers.smooth.first_order import first_order
from fastreg.solvers.smooth.flatness import Flatness, constant_columns, find_flatness, hessian_is_dear
from fastreg.solvers.smooth.newton import MAX_ITER, Outcome, newton
from fastreg.solvers.smooth.objective import Objective, Start
from fastreg.solvers.smooth.proximal import HessianStepper
from fastreg.solvers.smooth.starts import in_one_kernel, warm_start
from fastreg.solvers.smooth.steps import SmoothStepper
from fastreg.solvers.smooth.working_set import SmoothSet, points_of

_L1_ROUTES = (Route.PROXIMAL, Route.WORKING_SET)
_GRADIENT_ROUNDING = 1e-14
_ESCAPING = 0.05  # of the furthest that a column moves a score, in a step along a tail
_ALL_PENALISED_ARE_ZERO = 1e100


def solve_smooth(problem: Problem, control: Control, route: Route, start: Start | None = None) -> Solution:
    source = problem.training.source(f"solver={getattr(control.solver, 'name', control.solver)!r}")
    targets = source.head().y.shape[1]
    if targets == 1:
        with _one_limit(objective := Objective(problem)):
            return solve_objective(objective, control, route, start)
    each = (replace(problem, training=Training(source.map(partial(_only_target, t)))) for t in range(targets))
    return stack([solve_objective(Objective(one), control, route, None) for one in each])


def _one_limit(objective: Objective) -> contextlib.AbstractContextManager[None]:
    """For a whole fit, since setting BLAS's threads around each small product takes longer than the product."""
    return blas_threads(objective.l2.size**3 / 3, objective.source.n_jobs)


def _only_target(target: int, data: Rows) -> Rows:
    return data.replace(y=data.y[:, target])


def _first_point(objective: Objective, start: Start | None) -> tuple[np.ndarray, bool]:
    """Where to begin, and whether that owes nothing to an earlier answer."""
    absorbed = objective.head.absorbed
    if absorbed and absorbed.coef is not None:
        return objective.settled(np.append(absorbed.coef, 0.0)), False
    if start is None or (objective.loss.no_optimum and not objective.penalised):  # it may lie far out along a tail
        return objective.null_model(), True
    x = objective.settled(objective.pack(*start))
    if objective.loss.curvature_bound == math.inf:
        x = min(objective.null_model(), x, key=lambda each: objective.total(objective.evaluate(each)))
    return x, False


def solve_objective(
    objective: Objective, control: Control, route: Route, start: Start | None, *, may_rotate: bool = True
) -> Solution:
    x, cold = _first_point(objective, start)
    history = History(getattr(control.solver, "name", control.solver), control.verbose, control.scale)
    if route in _L1_ROUTES:
        outcome, factor, name = minimise_proximal(objective, x, control, route, history, cold), None, "cd"
        message = "Proximal Newton, by coordinate descent" + (
            " on working sets." if route is Route.WORKING_SET else "."
        )
    elif route is Route.DESCENT:
        outcome, factor = _descend(objective, x, control, history)
        name, message = control.solver.name, ""
    else:
        stepper = _stepper(objective, control, route)
        outcome = _minimise_smooth(stepper, x, control, history, cold)
        factor, name, message = stepper.exact_factor(), stepper.name, f"{stepper.description}."
    # Rounding can carry x along a direction that only the penalty sees, which a pinned Hessian does not.
    coef, intercept = objective.unpack(outcome.point.x if route in _L1_ROUTES else objective.settled(outcome.point.x))
    intercept = _balanced(objective, intercept)
    result = Result(name, outcome.converged, outcome.n_iter, outcome.certificate, message, history.arrays())
    deviance = np.array([2 * outcome.point.value])
    solution = Solution(coef.copy(), intercept, result, [], factor, deviance, objective.shift[:-1])

    unbounded = outcome.unbounded or _separates(objective, outcome)
    singular = factor is not None and is_deficient(objective, factor)
    if factor is not None and singular and not (unbounded or (objective.penalised and result.converged)):
        dependence = Dependence.behind(objective, factor)
        if dependence.explains(factor) and not objective.penalised:
            dependence.settle(solution)
        elif dependence.factor and (dependence.nearly or objective.penalised):
            if may_rotate and route is not Route.DESCENT and (rotation := Rotation(dependence)).possible:
                turned = solve_objective(Objective(rotation.problem), control, route, None, may_rotate=False)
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


def _minimise_smooth(stepper: SmoothStepper, x: np.ndarray, control: Control, history: History, cold: bool) -> Outcome:
    objective, retreat, steps = stepper.objective, None, 0
    if plan.steps_in_cache(objective.source, objective.loss, control):
        x, steps = in_one_kernel(objective, x, control.tol, history)
    elif cold:
        x, retreat = warm_start(objective, x, control.tol)
    outcome = newton(stepper, x, control.tol, control.limit(MAX_ITER), history, retreat)
    return outcome._replace(n_iter=outcome.n_iter + steps)


def _culprits(objective: Objective, outcome: Outcome, factor: Factor | None) -> str:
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


def _stepper(objective: Objective, control: Control, route: Route) -> SmoothStepper:
    budget = math.inf if control.solver == "newton" else plan.NEWTON_PASSES
    inference = objective.problem.needs_inference and not (objective.penalised or objective.loss.quadratic)
    floor = _floor(objective, min(control.tol, 1e-7) if inference else control.tol)
    budget = 0 if route is Route.QUASI_NEWTON else budget
    return SmoothStepper(objective, control.tol, budget=budget, floor=floor, inference=inference)


def descend_from(
    objective: Objective, x: np.ndarray, control: Control, history: History, floor: float, flatness: Flatness | None
) -> tuple[Outcome, Hessian | None]:
    """By ``control.solver``. The columns that the `flatness` suspects are whitened together."""
    targets = objective.problem.targets
    curvature = 1.0 if targets is None else objective.loss.null_curvature(targets.mean)
    if flatness:
        objective.dwarfing = flatness.suspects
    coordinates = Coordinates(objective, objective.source, objective.stats, curvature, _null_size(objective))
    return first_order(coordinates, x, control, history, floor, flatness)


def settle_suspects(objective: Objective, solution: Solution) -> None:
    """After `descend_from`: name those that are dependent, and distrust a fit if some are too nearly so to whiten."""
    factor = hessian_factor(objective, objective.pack(solution.coef, solution.intercept), objective.dwarfing)
    involved = factor.involved()
    dependence = Dependence(objective, objective.dwarfing[involved[involved < objective.dwarfing.size]])
    dependence.settle(solution)
    constant = np.flatnonzero(constant_columns(objective))
    if constant.size or (solution.warnings and objective.dwarfing.size == plan.MOST_DWARFING):  # the rank is not known
        labels = [column_label(j, objective.head.names) for j in np.union1d(constant, dependence.columns).tolist()]
        solution.warnings = [_undetermined(f"X has constant or dependent columns, among them {listing(labels)}")]
    if dependence.factor and dependence.factor.condition**2 * FLATTEST > 1:
        _withdraw(solution)


def _undetermined(cause: str) -> RankWarning:
    return RankWarning(f"{cause}, so other coefficients fit as well as these. Drop columns or add a ridge penalty.")


def _descend(objective: Objective, x: np.ndarray, control: Control, history: History) -> tuple[Outcome, Factor | None]:
    # A likelihood needs its Hessian in any case, below.
    searching = objective.loss.quadratic and hessian_is_dear(objective)
    flatness = find_flatness(objective, control.limit(driver.MAX_ITER)) if searching else None
    outcome, hessian = descend_from(objective, x, control, history, _floor(objective, control.tol), flatness)
    if objective.penalised or objective.loss.quadratic or objective.hessian_passes() == math.inf:
        return outcome, hessian.factor if hessian and not hessian.sampled else None
    # Only Newton's steps tell a maximum from a tail, and standard errors need its Hessian.
    stepper = _stepper(objective, control._replace(solver="newton"), Route.NEWTON)
    probe = newton(stepper, outcome.point.x, control.tol, MAX_ITER, History("", False))
    if not outcome.converged and outcome.n_iter >= control.limit(driver.MAX_ITER):
        return outcome._replace(unbounded=probe.unbounded), None
    return probe._replace(n_iter=outcome.n_iter), stepper.exact_factor()


def _separates(objective: Objective, outcome: Outcome) -> bool:
    if objective.penalised:
        return False
    return objective.loss.separates(outcome.point.value, lambda: min(objective.source.reduce(_lightest)))


def _lightest(data: Rows) -> list[float]:
    return [data.weight.min(initial=math.inf, where=data.weight > 0) if data.weight.size else 1.0]


def minimise_proximal(
    objective: Objective, x: np.ndarray, control: Control, route: Route, history: History, cold: bool
) -> Outcome:
    limit = control.limit(MAX_ITER)
    if route is Route.PROXIMAL:
        stepper = HessianStepper(objective, control.tol, polish=True)
        outcome = polished_in_cache(stepper, x, limit, history) or newton(stepper, x, control.tol, limit, history)
        return outcome._replace(point=outcome.point._replace(x=objective.settled(outcome.point.x)))
    chosen = SmoothSet(objective, x, control.tol, limit, history)
    entry = entry_strength(chosen.last_gradient() / chosen.scale, chosen.l1, chosen.box) if cold else 0.0
    alphas = approach(entry)
    points = chosen.solve(alphas, alphas.size - 1)
    assert chosen.outcome is not None
    certificate = chosen.outcome.certificate._replace(value=float(points.gaps[-1]))
    point = chosen.outcome.point._replace(x=objective.settled(points.coefs[-1]))
    return Outcome(point, certificate, int(points.sweeps[-1]), chosen.outcome.unbounded)


def smooth_entry(objective: Objective, penalty: Penalty, control: Control) -> float:
    """The multiple of the L1 `penalty` below which the first penalised coefficient leaves zero."""
    x, inexact = objective.null_model(), objective.head.offset.size > 0 or objective.loss.of_residual
    if inexact or (penalty.factor is not None and not penalty.factor.all()):
        objective.set_penalty(penalty.times(_ALL_PENALISED_ARE_ZERO))
        tight = control._replace(tol=min(control.tol, 1e-8))
        route = plan.choose(replace(objective.problem, penalty=penalty), tight._replace(solver="auto"))
        x = minimise_proximal(objective, x, tight, route, History("", False), cold=False).point.x
    objective.set_penalty(penalty)
    return entry_strength(-objective.evaluate(x).gradient, objective.l1, objective.box) * (1 + 1e-9)


def smooth_path(objective: Objective, strengths: np.ndarray, control: Control, route: Route) -> Fits:
    """At falling multiples of the problem's penalty."""
    with _one_limit(objective):
        return _path(objective, strengths, control, route)


def _path(objective: Objective, strengths: np.ndarray, control: Control, route: Route) -> Fits:
    penalty = objective.problem.penalty
    if route not in _L1_ROUTES or not strengths.all():
        solutions: list[Solution] = []
        for strength in strengths:
            objective.set_penalty(penalty.times(strength))
            start = (solutions[-1].coef, solutions[-1].intercept) if solutions else None
            each = route if strength else plan.choose(objective.problem.at(0.0), control)
            solutions.append(solve_objective(objective, control, each, start))
        return Fits.of(solutions)
    objective.set_penalty(penalty)
    x, limit, history = objective.null_model(), control.limit(MAX_ITER), History("cd", control.verbose)
    if route is Route.PROXIMAL:
        stepper = HessianStepper(objective, control.tol, polish=False)
        points = points_of(follow(stepper, penalty, strengths, x, limit, history, []))
    else:
        points = SmoothSet(objective, x, control.tol, limit, history).solve(strengths)
    coefs, intercepts = objective.unpack(points.coefs)
    warnings = path_warning(points.gaps, control.tol)
    converged, n_iter = points.gaps <= control.tol, points.sweeps.astype(np.int64)
    return Fits(coefs, _balanced(objective, intercepts), points.gaps, converged, n_iter, warnings)
