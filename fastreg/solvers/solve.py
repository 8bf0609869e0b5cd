"""`solve`: take a problem down the route that the plan picks for it, and down its fallback if that falls short."""

import math
from dataclasses import replace

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution, stack
from fastreg.runtime.threads import parallel_map
from fastreg.solvers import plan
from fastreg.solvers.bounded import Anchored
from fastreg.solvers.compacted import Compacted
from fastreg.solvers.descent.methods import LBFGS
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.dual import solve_dual
from fastreg.solvers.excluded import Excluded
from fastreg.solvers.hinge.solve import solve_hard_margin, solve_hinge, start_in_row_space
from fastreg.solvers.l1.condensed import Condensed
from fastreg.solvers.l1.forms import GramForm
from fastreg.solvers.l1.relax import relaxed
from fastreg.solvers.l1.screened import solve_screened
from fastreg.solvers.l1.solve import solve_lasso
from fastreg.solvers.plan import Plan, Route, StartFrom
from fastreg.solvers.plan.columns import on_columns
from fastreg.solvers.plan.losses import crawls_across_corners, dual_trial, may_have_hard_margin
from fastreg.solvers.profile import solve_profile
from fastreg.solvers.quantile.solve import solve_quantile
from fastreg.solvers.smooth.objective import Start
from fastreg.solvers.smooth.solve import solve_smooth
from fastreg.solvers.wide import solve_wide

_THREADED_VALUES = 50_000  # from this many values of X, a fit on one thread spends more time in kernels than in Python


def solve(problem: Problem, control: Control, start: Start | None = None) -> Solution:
    """`start` is an earlier answer, which a route that iterates begins from."""
    if excluded := Excluded.of(problem):
        return excluded.restore(solve(excluded.problem, control, start and (start[0][:, excluded.kept], start[1])))
    if anchored := Anchored.of(problem):
        return anchored.restore(solve(anchored.problem, control))
    if problem.loss.estimates:
        return solve_profile(problem, control, start, solve)
    if compacted := Compacted.of(problem):
        start = start and (compacted.compact.reduced(start[0]), start[1])
        solution = compacted.restore(_by_plan(compacted.problem, control, start))
    else:
        solution = _by_plan(problem, control, start)
    if problem.relax != 1:
        solution.coef, solution.intercept = relaxed(problem, solution.coef, solution.intercept)
    return solution


def solve_each(problems: list[Problem], control: Control) -> Solution:
    """Problems on the same X, such as each class against the rest. Routes with no threads of their own share them.

    Where their rows weigh the same, they share X's statistics too.
    """
    if len(problems) > 1 and (compacted := Compacted.of(problems[0])):
        return compacted.restore(solve_each([compacted.reduced(one) for one in problems], control))
    first = problems[0].training.in_memory()
    for training in (one.training for one in problems[1:]):
        if first is not None and training.source("").head().weight is first.weight:
            training.known_stats = problems[0].training.stats()
    large = len(problems) > 1 and first is not None and first.stored >= _THREADED_VALUES
    large = large and not problems[0].penalty.excludes  # which has no plan until its columns are taken out
    together = large and not control.verbose and plan.choose(problems[0], control).route in (Route.DUAL, Route.COLUMNS)
    return stack(parallel_map(lambda one: solve(one, control), problems, control.n_jobs if together else 1))


def _by_plan(problem: Problem, control: Control, start: Start | None) -> Solution:
    chosen = plan.choose(problem, control)
    limit = plan.trial_limit(problem, control, chosen)
    trial = control if limit == control.max_iter else control._replace(max_iter=limit)
    return with_fallback(problem, control, chosen, _by_route(problem, trial, chosen, start))


def with_fallback(problem: Problem, control: Control, chosen: Plan, first: Solution) -> Solution:
    """The `first` solution if it is good, and otherwise that of the plan's fallback."""
    # Only a direct solve can say which of many equally good solutions is the shortest.
    good = first.result.converged and not (first.warnings and chosen.fallback is Route.DIRECT)
    # A working set takes its passes itself, on its own few columns.
    taken = (chosen.route, chosen.fallback) == (Route.COLUMNS, Route.PASSES)
    # The dual's sweeps are far cheaper than its fallback's steps, so they use up none of those.
    used_up = chosen.route is not Route.DUAL and first.result.n_iter >= (control.max_iter or math.inf)
    if good or chosen.fallback is None or taken or used_up:
        return first
    start = None if chosen.route is Route.COLUMNS else (first.coef, first.intercept)
    if chosen.route is Route.DUAL and crawls_across_corners(problem):
        start = start_in_row_space(problem, control) or start
    second = _by_route(problem, control, plan.fallback_plan(problem, control, chosen), start)
    return first if chosen.route is Route.GRAM and not second.result.converged else second


def _by_route(problem: Problem, control: Control, chosen: Plan, start: Start | None) -> Solution:
    route = chosen.route
    if route is Route.DIRECT:
        return solve_direct(problem, qr=control.solver == "qr", n_jobs=control.n_jobs)
    if route is Route.WIDE:
        return solve_wide(problem, qr=control.solver == "qr")
    if route is Route.INTERIOR:
        return solve_quantile(problem, control)
    if route is Route.DUAL:
        return solve_dual(problem, control, dual_trial(problem).judged_from if chosen.fallback else math.inf)
    if route is Route.LAGRANGIAN:
        return solve_hinge(problem, control)
    if route is Route.GRAM:
        if chosen.start is StartFrom.SAMPLE and start is None and (solution := solve_screened(problem, control)):
            return solution
        form = GramForm(problem.training.summed(), problem.fit_intercept)
        return solve_lasso(form, problem.penalty, control, start and start[0])
    if chosen.start is StartFrom.MOMENTS:
        condensed = Condensed(problem)
        solution = solve_smooth(condensed.problem, control, on_columns(condensed.problem, control), start)
        return replace(solution, intercept=condensed.scaling.intercepts(solution.coef), deviance=None)
    if route is Route.DESCENT and control.solver == "auto":
        control = control._replace(solver=LBFGS())
    solution = solve_smooth(problem, control, chosen, start)
    if route is Route.NEWTON and not solution.result.converged and may_have_hard_margin(problem, control):
        return solve_hard_margin(problem, control) or solution
    return solution
