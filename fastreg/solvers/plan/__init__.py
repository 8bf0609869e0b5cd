"""Which route solves a problem. The rules read shapes, scales and the tolerance, and time nothing."""

import math

from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.machine import square_fits
from fastreg.solvers.descent.methods import Method
from fastreg.solvers.plan.columns import l1_fallback, on_columns
from fastreg.solvers.plan.conditions import has_l2_throughout, is_wide, possible
from fastreg.solvers.plan.losses import dual_trial, for_any_loss, for_newton
from fastreg.solvers.plan.routes import Plan, Route, StartFrom, forced, forced_plan
from fastreg.solvers.plan.sizes import direct_passes
from fastreg.solvers.plan.squared import for_lasso, for_least_squares, for_ridge

__all__ = ["Plan", "Route", "StartFrom", "choose", "fallback_plan", "forced", "possible", "trial_limit"]

# Descent may spend this share of a direct solve's cost; columns that need more are ill conditioned.
_UNPENALISED_TRIAL = 0.1


def choose(problem: Problem, control: Control, *, path: bool = False) -> Plan:
    """With `path`, for many strengths of the penalty."""
    wanted = forced_plan()
    if wanted is None or wanted not in possible(problem):
        wanted = _fastest(problem, control, path)
    return Plan(wanted.route, wanted.start, wanted.fallback or _fallback(problem, control, wanted))


def _fastest(problem: Problem, control: Control, path: bool) -> Plan:
    penalty = problem.penalty
    if problem.loss.slope_range():
        return Plan(Route.INTERIOR)
    if penalty.group:
        return _for_groups(problem, control)
    if not problem.loss.quadratic:
        return for_any_loss(problem, control, path)
    # The N × N system penalises every column.
    partly_penalised = penalty.l2 and not has_l2_throughout(problem) and is_wide(problem)
    if not penalty.smooth or control.solver == "cd" or partly_penalised:
        return for_lasso(problem, control, path)
    if isinstance(control.solver, Method):
        return Plan(Route.DESCENT)
    if control.solver == "newton":
        return Plan(Route.NEWTON, StartFrom.SAMPLE)
    return for_ridge(problem, control, path) if penalty.l2 else for_least_squares(problem, control, path)


def _for_groups(problem: Problem, control: Control) -> Plan:
    if problem.penalty.bounds is not None or not problem.loss.smooth:
        raise ValueError("A penalty on groups needs a smooth loss, and takes no bounds.")
    if problem.loss.quadratic and for_lasso(problem, control, path=False).route is Route.GRAM:
        return Plan(Route.COLUMNS, StartFrom.MOMENTS)
    if not isinstance(problem.training.rows, Rows):
        raise ValueError("With this loss, a penalty on groups needs the rows in memory.")
    return on_columns(problem, control)


def _fallback(problem: Problem, control: Control, chosen: Plan) -> Route | None:
    if chosen.route in (Route.GRAM, Route.COLUMNS):
        return l1_fallback(problem, control)
    if chosen.route is Route.DUAL and control.solver != "cd":
        return Route.NEWTON if problem.loss.smooth else Route.LAGRANGIAN
    if chosen.start is StartFrom.SCALES and problem.loss.quadratic and is_wide(problem):
        may_try = control.max_iter is None and forced_plan() is None and square_fits(problem.training.stats().n_samples)
        return Route.WIDE if may_try else None
    return None


def fallback_plan(problem: Problem, control: Control, chosen: Plan) -> Plan:
    """The fallback of that plan, with its start. It has no fallback of its own."""
    assert chosen.fallback is not None
    if chosen.fallback is not Route.NEWTON or chosen.route is Route.COLUMNS:
        return Plan(chosen.fallback)
    return Plan(Route.NEWTON, StartFrom.SCALES) if problem.loss.quadratic else for_newton(problem, control)


def trial_limit(problem: Problem, control: Control, chosen: Plan) -> int | None:
    """The iterations that a route may take. One on trial stops when it has cost as much as its fallback."""
    data = problem.training.in_memory()
    if data is None or chosen.fallback is None or chosen.route in (Route.GRAM, Route.COLUMNS):
        return control.max_iter
    if chosen.route is Route.DUAL:
        steps = dual_trial(problem).limit
    else:
        steps = direct_passes(data.design.shape) / data.y.shape[1] * (1.0 if problem.penalty else _UNPENALISED_TRIAL)
    return control.max_iter if steps == math.inf else min(math.ceil(steps), control.limit(math.ceil(steps)))
