"""Losses of the margin with a box for a dual: dual coordinate descent, and what follows if it is slow."""

import math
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
from fastreg.solvers.hinge import dual as dual_descent
from fastreg.solvers.hinge import lagrangian
from fastreg.solvers.plan import direct_passes, for_newton, has_row_space
from fastreg.solvers.smooth.dependence import rotation_for
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.row_space import RowSpace
from fastreg.solvers.smooth.solve import solve_objective

_LAGRANGIAN_HESSIANS = 10  # what the augmented Lagrangian costs, as few rows enter most of its Hessians
_SMOOTH_PASSES = 100  # what L-BFGS costs
_DEAREST_ROW_SPACE = 2000  # passes; if an N × N Hessian costs more, L-BFGS is still the better way on
_SMALLEST_GAP = 1e-14
_CLOSER = 0.01  # of `tol`: a start this close needs no step, and so no D × D Hessian


def solve_with_margins(problem: Problem, control: Control, *, dual: bool, may_rotate: bool = True) -> Solution:
    """Unless it was asked for, dual coordinate descent gets about as long as the other route would take."""
    if not isinstance(problem.training.rows, Rows):
        raise ValueError(
            "loss='hinge' keeps a multiplier for every row, so it needs X in memory. "
            "Use SGDClassifier(loss='hinge'), or loss='squared_hinge'."
        )
    data, smooth = problem.training.rows.counted(), problem.loss.smooth
    objective = Objective(replace(problem, training=Training(data)))
    history, result, limit = (
        History("hinge", control.verbose, control.scale),
        None,
        control.limit(dual_descent.MAX_ITER),
    )
    if dual:
        cost = direct_passes(objective.shape) if has_row_space(data) else objective.hessian_passes()
        # Wide rows are separable. L-BFGS then crawls across a hinge's corners, and the gap stays near 1 at first.
        patient = smooth and problem.loss.trust == 0 and has_row_space(data) and cost < _DEAREST_ROW_SPACE
        budget = min(cost, _SMOOTH_PASSES) if smooth and not patient else _LAGRANGIAN_HESSIANS * cost
        budget = math.inf if control.solver == "cd" else budget
        # A smooth loss's gap is quadratic in the error, as the square of Newton's decrement is.
        tol = max(control.tol**2, _SMALLEST_GAP) if smooth else control.tol
        trial = control._replace(tol=tol, max_iter=int(min(limit, budget)))
        may_give_up = budget < math.inf and not patient
        x, result = dual_descent.solve_dual(objective, data, trial, history, may_give_up)
        if not result.converged and smooth and budget < math.inf:
            if patient and (space := RowSpace.of(objective)):
                exact = control._replace(solver="newton", tol=_CLOSER * control.tol, verbose=False)
                near = solve_objective(space.small, exact, for_newton(space.small.problem, exact), None)
                x = space.restore(near.coef, near.intercept)
            return solve_objective(objective, control, for_newton(problem, control), objective.unpack(x))
        if not result.converged and budget < limit:
            result = None
    if result is None and has_row_space(data) and (found := _in_row_space(objective, control, history)):
        x, result = found
    if result is None:
        gram = weighted_gram(data, data.weight, objective.shift)
        if may_rotate and (rotation := rotation_for(objective, gram)):
            return rotation.restore(solve_with_margins(rotation.problem, control, dual=dual, may_rotate=False))
        x, result = lagrangian.solve_lagrangian(objective, data, control, history, gram)
        limit = control.limit(lagrangian.MAX_ITER)
    coef, intercept = objective.unpack(x)
    advice = ", or pass standardize=True if the columns' units differ widely"
    warnings: list[Warning] = [] if result.converged else [not_converged(result, limit, advice)]
    return Solution(coef.copy(), intercept, replace(result, history=history.arrays()), warnings)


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
    data, goal = rows.counted(), max(control.tol**2, _SMALLEST_GAP)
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
