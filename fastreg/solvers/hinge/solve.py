"""The hinge by the augmented Lagrangian, and what wide or separable rows need under any hinge."""

from dataclasses import replace

import numpy as np

from fastreg.problem.gram import weighted_gram
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Result, Solution
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.solvers.descent.driver import not_converged
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.dual import SMALLEST_GAP, UNITS_ADVICE
from fastreg.solvers.hinge import lagrangian
from fastreg.solvers.plan.losses import for_newton, has_row_space
from fastreg.solvers.smooth.dependence import rotation_for
from fastreg.solvers.smooth.objective import Objective, Start
from fastreg.solvers.smooth.row_space import RowSpace
from fastreg.solvers.smooth.solve import solve_objective

_CLOSER = 0.01  # a start within this share of `tol` needs no step, and so no D × D Hessian


def solve_hinge(problem: Problem, control: Control, *, may_rotate: bool = True) -> Solution:
    if not isinstance(problem.training.rows, Rows):
        raise ValueError(
            "loss='hinge' keeps a multiplier for every row, so it needs X in memory. "
            "Use SGDClassifier(loss='hinge'), or loss='squared_hinge'."
        )
    data, history = problem.training.rows.counted(), History("hinge", control.verbose, control.scale)
    objective = Objective(replace(problem, training=Training(data)))
    found = _in_row_space(objective, control, history) if has_row_space(data) else None
    if found is None:
        gram = weighted_gram(data, data.weight, objective.shift)
        if may_rotate and (rotation := rotation_for(objective, gram)):
            return rotation.restore(solve_hinge(rotation.problem, control, may_rotate=False))
        found = lagrangian.solve_lagrangian(objective, data, control, history, gram)
    x, result = found
    coef, intercept = objective.unpack(x)
    limit = control.limit(lagrangian.MAX_ITER)
    warnings: list[Warning] = [] if result.converged else [not_converged(result, limit, UNITS_ADVICE)]
    return Solution(coef.copy(), intercept, replace(result, history=history.arrays()), warnings)


def start_in_row_space(problem: Problem, control: Control) -> Start | None:
    """For a smooth hinge on wide rows: the answer of Newton's method with N × N Hessians, if there is one."""
    objective = Objective(problem)
    if (space := RowSpace.of(objective)) is None:
        return None
    exact = control._replace(solver="newton", tol=_CLOSER * control.tol, verbose=False)
    near = solve_objective(space.small, exact, for_newton(space.small.problem, exact), None)
    return objective.unpack(space.restore(near.coef, near.intercept))


def _in_row_space(objective: Objective, control: Control, history: History) -> tuple[np.ndarray, Result] | None:
    """The Lagrangian with N × N Hessians. Its lower bound holds for the whole problem, where the answer is judged."""
    if (space := RowSpace.of(objective)) is None:
        return None
    small = space.small
    x, result = lagrangian.solve_lagrangian(small, space.rows, control._replace(tol=control.tol / 2), history)
    lower = small.evaluate(x).value * (1 - result.certificate.value)
    x = space.restore(*small.unpack(x))
    gap = max(1 - lower / objective.evaluate(x).value, 0.0)
    certificate = Certificate("duality_gap", gap, control.tol)
    return (x, replace(result, converged=True, certificate=certificate)) if gap <= control.tol else None


def solve_hard_margin(problem: Problem, control: Control) -> Solution | None:
    """For a soft hinge whose penalty is lost in its Hessian's rounding: the widest margin, if that is as good.

    That has no loss under any hinge. Its multipliers sum to at most twice its objective, which bounds what their
    softness takes off the dual.
    """
    rows = problem.training.in_memory()
    assert rows is not None
    data, goal = rows.counted(), max(control.tol**2, SMALLEST_GAP)
    objective, history = Objective(replace(problem, training=Training(data))), History("newton", False, control.scale)
    x, result = lagrangian.solve_lagrangian(objective, data, control._replace(tol=goal / 2), history)
    box, value = problem.loss.dual_box(data.weights), objective.evaluate(x).value
    assert box is not None
    loss = 1 - inner(objective.l2 * x, x) / 2 / value
    gap = result.certificate.value + loss + 2 * box.softness.max() * value
    if not gap <= goal:
        return None
    result = Result("newton", True, result.n_iter, Certificate("duality_gap", gap, goal), "The widest hard margin.")
    coef, intercept = objective.unpack(x)
    return Solution(coef.copy(), intercept, replace(result, history=history.arrays()))
