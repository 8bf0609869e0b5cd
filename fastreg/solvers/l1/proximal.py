"""Proximal Newton for any smooth loss, on working sets of columns or by passes: one fit, a path, and its entry."""

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.problem.problem import Control
from fastreg.runtime.history import History
from fastreg.solvers.descent.line_search import Iterate
from fastreg.solvers.l1.batched import follow
from fastreg.solvers.l1.points import ALL_PENALISED_ARE_ZERO, PathIterates, approach, entry_strength
from fastreg.solvers.l1.screening import ColumnPath
from fastreg.solvers.l1.stepper import HessianStepper
from fastreg.solvers.plan import Plan, Route, StartFrom
from fastreg.solvers.plan.conditions import ALWAYS_GRAM
from fastreg.solvers.smooth.newton import MAX_ITER, NewtonExit, newton
from fastreg.solvers.smooth.objective import Objective

_ENTRY_TOL = 1e-8  # the tolerance of the fit to the unpenalised columns, whose gradient places a path's first alpha
# The first alpha is raised by this factor, so that its fit is all zeros despite that tolerance.
_ENTRY_MARGIN = 1 + 1e-9


def minimise_proximal(
    objective: Objective, x: np.ndarray, control: Control, plan: Plan, history: History, *, cold: bool
) -> NewtonExit:
    if plan.route is Route.PASSES:
        stepper = HessianStepper(objective, control.tol, polish=True)
        outcome = newton(stepper, x, control.tol, control.limit(MAX_ITER), history)
        return outcome._replace(point=outcome.point._replace(x=objective.least_penalised(outcome.point.x)))
    path = ColumnPath(objective, x, control, plan, history, single=True)
    alphas = approach(
        path.entry_guess() if cold and objective.d > ALWAYS_GRAM and not path.tol_bounds_decrement else 0.0
    )
    points = path.solve(alphas, alphas.size - 1)
    point = Iterate(objective.least_penalised(points.coefs[-1]), path.smooth_part, EMPTY)
    unbounded = path.fallback_exit is not None and path.fallback_exit.unbounded
    return NewtonExit(point, path.certificate(float(points.gaps[-1])), int(points.n_iter[-1]), unbounded)


def proximal_path(objective: Objective, alphas: np.ndarray, control: Control, plan: Plan, most: float) -> PathIterates:
    """At falling multiples of the objective's penalty, until more than the `most` columns are in use."""
    x, history = objective.null_model(), History("cd", control.verbose)
    if plan.route is Route.COLUMNS:
        path = ColumnPath(objective, x, control, plan, history if control.verbose else None, single=False)
        return path.solve(alphas, most=most)
    stepper = HessianStepper(objective, control.tol, polish=False)
    outcomes = follow(stepper, objective.penalty, alphas, x, control.limit(MAX_ITER), history, most)
    coefs = np.array([outcome.point.x for outcome in outcomes])
    gaps = np.array([np.inf if outcome.unbounded else outcome.certificate.value for outcome in outcomes])
    return PathIterates(coefs, gaps, np.array([max(outcome.n_iter, 1.0) for outcome in outcomes]))


def proximal_entry(objective: Objective, control: Control, plan: Plan) -> float:
    """The multiple of the objective's penalty, which has no L2 term, below which the first coefficient leaves zero."""
    x, penalty, quadratic = objective.null_model(), objective.penalty, objective.loss.quadratic
    inexact = objective.head.offset.size > 0 or (objective.loss.of_residual and not quadratic)
    if plan.route is Route.COLUMNS:
        plan = plan._replace(start=StartFrom.NULL)  # since few columns will be wanted
    if inexact or (penalty.factor is not None and not penalty.factor.all()):
        objective.set_penalty(penalty.times(ALL_PENALISED_ARE_ZERO))
        tight = control._replace(tol=min(control.tol, _ENTRY_TOL))
        x = minimise_proximal(objective, x, tight, plan, History("", False), cold=False).point.x
        objective.set_penalty(penalty)
    if penalty.group or quadratic:
        entry = ColumnPath(objective, x, control, plan, None, single=False).entry_guess()
    else:
        entry = entry_strength(-objective.evaluate(x).gradient, objective.l1, objective.box)
    return entry if quadratic else entry * _ENTRY_MARGIN
