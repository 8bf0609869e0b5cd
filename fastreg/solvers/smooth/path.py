"""Any smooth loss along a path: in the L1 engine, or else fit by fit from warm starts."""

import numpy as np

from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import PathSolution, Solution
from fastreg.runtime.errors import SeparationWarning
from fastreg.solvers import plan
from fastreg.solvers.l1.points import path_warning
from fastreg.solvers.l1.proximal import proximal_path
from fastreg.solvers.plan import Plan
from fastreg.solvers.plan.conditions import may_separate, tol_bounds_decrement
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.solve import L1_ROUTES, balanced, blas_limit, solve_objective


def smooth_path(problem: Problem, strengths: np.ndarray, control: Control, chosen: Plan, most: float) -> PathSolution:
    """At falling multiples of the problem's penalty. It may stop once more than the `most` columns are in use."""
    each = []
    for one in problem.by_target():
        with blas_limit(objective := Objective(one)):
            if chosen.route in L1_ROUTES and (strengths.all() or problem.loss.quadratic):
                each.append(_proximal_fits(objective, strengths, control, chosen, most))
            else:
                each.append(_one_by_one(objective, strengths, control, chosen))
    return PathSolution.of_targets(each)


def _one_by_one(objective: Objective, strengths: np.ndarray, control: Control, chosen: Plan) -> PathSolution:
    solutions: list[Solution] = []
    for strength in strengths:
        objective.set_penalty(objective.problem.penalty.times(strength))
        start = (solutions[-1].coef, solutions[-1].intercept) if solutions else None
        own = chosen if strength else plan.choose(objective.problem.at(0.0), control)
        solutions.append(solve_objective(objective, control._replace(near_start=True), own, start))
    return PathSolution.of(solutions)


def _proximal_fits(
    objective: Objective, strengths: np.ndarray, control: Control, chosen: Plan, most: float
) -> PathSolution:
    points = proximal_path(objective, strengths, control, chosen, most)
    coefs, intercepts = objective.unpack(points.coefs)
    tol = control.tol**2 if tol_bounds_decrement(objective.problem, control) else control.tol
    warnings = path_warning(points.gaps, tol)
    if may_separate(objective.problem) and np.isinf(points.gaps).all():
        warnings = [SeparationWarning(objective.loss.no_optimum)]
    converged, n_iter = points.gaps <= tol, points.n_iter.astype(np.int64)
    return PathSolution(coefs, balanced(objective, intercepts), points.gaps, converged, n_iter, warnings)
