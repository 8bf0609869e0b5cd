"""`solve`: take a problem down the route that the plan picks for it."""

import numpy as np

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.solvers import plan
from fastreg.solvers.bounded import Anchored
from fastreg.solvers.descent.methods import LBFGS
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.groups.solve import solve_groups
from fastreg.solvers.hinge.solve import solve_hard_margin, solve_with_margins
from fastreg.solvers.l1.relax import relaxed
from fastreg.solvers.l1.screened import solve_screened
from fastreg.solvers.l1.solve import form_for, solve_lasso
from fastreg.solvers.plan import Route
from fastreg.solvers.profile import solve_profile
from fastreg.solvers.quantile.solve import solve_quantile
from fastreg.solvers.smooth.objective import Start
from fastreg.solvers.smooth.solve import solve_smooth
from fastreg.solvers.wide import solve_wide


def solve(problem: Problem, control: Control, start: Start | None = None) -> Solution:
    """`start` is an earlier answer, which a route that iterates begins from."""
    if anchored := Anchored.of(problem):
        return anchored.restore(solve(anchored.problem, control))
    solution = _by_route(problem, control, start)
    if problem.relax != 1:
        solution.coef, solution.intercept = relaxed(problem, solution.coef, solution.intercept)
    return solution


def _by_route(problem: Problem, control: Control, start: Start | None) -> Solution:
    route = plan.choose(problem, control)
    if route is Route.PROFILE:
        return solve_profile(problem, control, start, solve)
    if route is Route.INTERIOR:
        return solve_quantile(problem, control)
    if route is Route.BLOCKS:
        return solve_groups(problem, control)
    if route is Route.DIRECT:
        return solve_direct(problem, qr=control.solver == "qr", n_jobs=control.n_jobs)
    if route is Route.DESCENT and control.solver == "auto":
        control = control._replace(solver=LBFGS())
    if route is Route.WIDE:
        return solve_wide(problem, qr=control.solver == "qr")
    if route is Route.QUASI_NEWTON and problem.loss.quadratic and (steps := plan.trial_steps(problem, control)):
        tried = solve_smooth(problem, control._replace(max_iter=steps), route, start)
        return tried if tried.result.converged else solve_wide(problem, qr=False)
    if route is Route.SCREENED and start is None and (solution := solve_screened(problem, control)):
        return solution
    if route in (Route.GRAM, Route.SCREENED, Route.COLUMNS):
        form = form_for(problem, columns=route is Route.COLUMNS)
        solution = solve_lasso(form, problem.penalty, control, start and start[0])
        return _from_rows(problem, control, solution) if plan.rows_may_help(problem, control, solution) else solution
    if route in (Route.DUAL, Route.LAGRANGIAN):
        solution = solve_with_margins(problem, control, dual=route is Route.DUAL)
    else:
        solution = solve_smooth(problem, control, route, start)
    if not solution.result.converged and plan.may_have_hard_margin(problem, control):
        return solve_hard_margin(problem, control) or solution
    return solution


def _from_rows(problem: Problem, control: Control, lasso: Solution) -> Solution:
    """Go on with gradients from the rows, which keep the digits that a Gram matrix of nearly equal columns loses."""
    route = Route.NEWTON if problem.penalty.smooth else plan.proximal_route(problem)
    solution = solve_smooth(problem, control._replace(solver="auto"), route, (lasso.coef, lasso.intercept))
    if not solution.result.converged:
        return lasso
    kind, value, _ = solution.result.certificate
    gap = value if kind == "duality_gap" else value**2
    solution.attributes = {"dual_gap_": gap if len(lasso.coef) == 1 else np.full(len(lasso.coef), gap)}
    return solution
