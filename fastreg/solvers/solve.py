"""`solve`: take a problem down the route that the plan picks for it, and down its fallback if that falls short."""

from dataclasses import replace

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.solvers import plan
from fastreg.solvers.bounded import Anchored
from fastreg.solvers.compacted import Compacted
from fastreg.solvers.descent.methods import LBFGS
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.hinge.solve import solve_hard_margin, solve_with_margins
from fastreg.solvers.l1.condensed import Condensed
from fastreg.solvers.l1.forms import GramForm
from fastreg.solvers.l1.relax import relaxed
from fastreg.solvers.l1.screened import solve_screened
from fastreg.solvers.l1.solve import solve_lasso
from fastreg.solvers.plan import Plan, Route, StartFrom
from fastreg.solvers.profile import solve_profile
from fastreg.solvers.quantile.solve import solve_quantile
from fastreg.solvers.smooth.objective import Start
from fastreg.solvers.smooth.solve import solve_smooth
from fastreg.solvers.wide import solve_wide


def solve(problem: Problem, control: Control, start: Start | None = None) -> Solution:
    """`start` is an earlier answer, which a route that iterates begins from."""
    if anchored := Anchored.of(problem):
        return anchored.restore(solve(anchored.problem, control))
    if problem.loss.estimates:
        return solve_profile(problem, control, start, solve)
    chosen = plan.choose(problem, control)
    if compacted := Compacted.of(problem, chosen.route):
        start = start and (compacted.compact.reduced(start[0]), start[1])
        solution = compacted.restore(
            by_plan(compacted.problem, control, plan.choose(compacted.problem, control), start)
        )
    else:
        solution = by_plan(problem, control, chosen, start)
    if problem.relax != 1:
        solution.coef, solution.intercept = relaxed(problem, solution.coef, solution.intercept)
    return solution


def by_plan(problem: Problem, control: Control, chosen: Plan, start: Start | None) -> Solution:
    solution = _by_route(problem, control, chosen, start)
    if solution.result.converged or chosen.fallback is None:
        return solution
    return _by_fallback(problem, control, chosen, solution)


def _by_route(problem: Problem, control: Control, chosen: Plan, start: Start | None) -> Solution:
    route = chosen.route
    if route is Route.DIRECT:
        return solve_direct(problem, qr=control.solver == "qr", n_jobs=control.n_jobs)
    if route is Route.WIDE:
        return solve_wide(problem, qr=control.solver == "qr")
    if route is Route.INTERIOR:
        return solve_quantile(problem, control)
    if route in (Route.DUAL, Route.LAGRANGIAN):
        return solve_with_margins(problem, control, dual=route is Route.DUAL)
    if route is Route.GRAM:
        if chosen.start is StartFrom.SAMPLE and start is None and (solution := solve_screened(problem, control)):
            return solution
        form = GramForm(problem.training.summed(), problem.fit_intercept)
        return solve_lasso(form, problem.penalty, control, start and start[0])
    if chosen.start is StartFrom.MOMENTS:
        condensed = Condensed(problem)
        solution = solve_smooth(condensed.problem, control, plan.on_columns(condensed.problem, control), start)
        return replace(solution, intercept=condensed.intercepts(solution.coef), deviance=None)
    if route is Route.DESCENT and control.solver == "auto":
        control = control._replace(solver=LBFGS())
    if chosen.fallback is Route.WIDE:
        control = control._replace(max_iter=plan.trial_steps(problem))
    return solve_smooth(problem, control, chosen, start)


def _by_fallback(problem: Problem, control: Control, chosen: Plan, first: Solution) -> Solution:
    """DUAL has taken its own already, and so has a working set that needed PASSES."""
    if chosen.fallback is Route.WIDE:
        return solve_wide(problem, qr=False)
    if chosen.route is Route.GRAM:
        if control.max_iter is not None and first.result.n_iter >= control.max_iter:
            return first
        # Gradients from the rows keep the digits that a Gram matrix of nearly equal columns loses.
        second = solve_smooth(problem, control, Plan(Route.PASSES), (first.coef, first.intercept))
        return second if second.result.converged else first
    if chosen.route is Route.COLUMNS and chosen.fallback is Route.NEWTON:
        return by_plan(problem, control, plan.with_fallback(problem, control, Plan(Route.NEWTON)), None)
    if plan.may_have_hard_margin(problem, control):
        return solve_hard_margin(problem, control) or first
    return first
