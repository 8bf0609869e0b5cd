"""`solve`: take a problem down the route that the plan picks for it."""

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.solvers import plan
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.hinge.solve import solve_hard_margin, solve_with_margins
from fastreg.solvers.lasso.screened import solve_screened
from fastreg.solvers.lasso.solve import form_for, solve_lasso
from fastreg.solvers.plan import Route
from fastreg.solvers.smooth.objective import Start
from fastreg.solvers.smooth.solve import solve_smooth
from fastreg.solvers.wide import solve_wide


def solve(problem: Problem, control: Control, start: Start | None = None) -> Solution:
    """`start` is an earlier answer, which a route that iterates begins from."""
    route = plan.choose(problem, control)
    if route is Route.DIRECT:
        return solve_direct(problem, qr=control.solver == "qr", n_jobs=control.n_jobs)
    if route is Route.WIDE:
        return solve_wide(problem, qr=control.solver == "qr")
    if route is Route.SCREENED and start is None and (solution := solve_screened(problem, control)):
        return solution
    if route in (Route.GRAM, Route.SCREENED, Route.COLUMNS):
        form = form_for(problem, columns=route is Route.COLUMNS)
        return solve_lasso(form, problem.penalty, control, start and start[0])
    if route in (Route.DUAL, Route.LAGRANGIAN):
        solution = solve_with_margins(problem, control, dual=route is Route.DUAL)
    else:
        solution = solve_smooth(problem, control, route, start)
    if not solution.result.converged and plan.may_have_hard_margin(problem, control):
        return solve_hard_margin(problem, control) or solution
    return solution
