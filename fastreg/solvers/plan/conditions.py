"""Which routes can solve a problem at all, whatever they cost."""

import numpy as np

from fastreg.problem.losses.base import Loss
from fastreg.problem.problem import Control, Problem
from fastreg.solvers.plan.routes import Plan, Route, StartFrom

_ONE = np.ones(1)
ALWAYS_GRAM = 64  # columns, up to which a Gram matrix costs no more than a few passes over X


def possible(problem: Problem) -> set[Plan]:
    """The routes and starts that can solve `problem`."""
    loss, penalty, training = problem.loss, problem.penalty, problem.training
    has_rows, in_memory = training.rows is not None, training.in_memory() is not None
    if loss.slope_range():
        return {Plan(Route.INTERIOR)}
    smooth, lasso = loss.smooth and penalty.smooth and has_rows, loss.quadratic and not penalty.group
    columns = loss.smooth and in_memory and (loss.quadratic or not penalty.smooth or has_l2_throughout(problem))
    conditions = {
        Plan(Route.DIRECT): loss.quadratic and penalty.smooth,
        Plan(Route.WIDE): loss.quadratic and penalty.smooth and is_wide(problem, 0),
        Plan(Route.GRAM): lasso,
        Plan(Route.GRAM, StartFrom.SAMPLE): lasso and in_memory and penalty.l1 > 0 and training.columns()[2] == 1,
        Plan(Route.COLUMNS): columns,
        Plan(Route.COLUMNS, StartFrom.ALL_COLUMNS): columns,
        Plan(Route.COLUMNS, StartFrom.MOMENTS): loss.quadratic and penalty.group,
        Plan(Route.PASSES): loss.smooth and not (penalty.smooth or penalty.group) and has_rows,
        Plan(Route.NEWTON): smooth,
        Plan(Route.NEWTON, StartFrom.SCALES): smooth,
        Plan(Route.NEWTON, StartFrom.KERNEL): smooth and in_memory and not loss.quadratic,
        Plan(Route.DUAL): has_dual(problem),
        Plan(Route.LAGRANGIAN): not loss.smooth and in_memory,
    }
    return {each for each, holds in conditions.items() if holds}


def is_wide(problem: Problem, least: int = ALWAYS_GRAM) -> bool:
    """Whether the N × N system is the smaller one, by enough to matter."""
    data = problem.training.in_memory()
    return data is not None and data.n_features > max(data.n_rows, least)


def has_l2_throughout(problem: Problem) -> bool:
    penalty = problem.penalty
    return penalty.l2 > 0 and (penalty.factor is None or bool(penalty.factor.all()))


def has_dual(problem: Problem) -> bool:
    """Whether dual coordinate descent can solve it."""
    data, penalty = problem.training.in_memory(), problem.penalty
    if data is None or data.offset.size or problem.loss.dual_box(_ONE) is None:
        return False
    return penalty.smooth and has_l2_throughout(problem)


def is_hinge(loss: Loss) -> bool:
    """Whether it is 0 past a margin, as the hinge and its smoother forms are."""
    box = loss.dual_box(_ONE)
    return box is not None and not (box.entropy or loss.quadratic)


def may_separate(problem: Problem) -> bool:
    """Whether the objective could fall for ever along columns with no penalty, which only PASSES can tell."""
    penalty = problem.penalty
    unpenalised = not (penalty.l1 or penalty.l2 or penalty.group) or not (
        penalty.factor is None or penalty.factor.all()
    )
    return unpenalised and problem.loss.no_optimum is not None


def tol_bounds_decrement(problem: Problem, control: Control) -> bool:
    """Whether `tol` is that of Newton's decrement, so that a duality gap must be within its square."""
    return problem.penalty.smooth and control.solver == "auto" and not problem.loss.quadratic
