"""Choose the solver for a support vector machine with two classes."""

import math
from dataclasses import replace

import numpy as np

from fastreg.core.data import Arrays, Source
from fastreg.core.history import History
from fastreg.core.objective import Control, Penalty
from fastreg.core.result import Solution
from fastreg.kernels.losses import HINGE
from fastreg.solvers.descent.driver import not_converged
from fastreg.solvers.descent.methods import Method
from fastreg.solvers.hinge import dual, lagrangian
from fastreg.solvers.smooth.classification import solve_classifier
from fastreg.solvers.smooth.problem import SmoothProblem

_NEWTON_COLUMNS = 300


def solve_svm(
    source: Source,
    loss: int,
    totals: np.ndarray,
    penalty: Penalty,
    fit_intercept: bool,
    solver: str | Method,
    control: Control,
    scale: float,
) -> Solution:
    """Dual coordinate descent goes first on many columns, for about as long as Newton's method would take."""
    if loss == HINGE and not isinstance(source, Arrays):
        raise ValueError(
            "loss='hinge' keeps a multiplier for every row, so it needs X in memory. "
            "Use SGDClassifier(loss='hinge'), or loss='squared_hinge'."
        )
    data = source.counted() if isinstance(source, Arrays) else None
    problem = SmoothProblem(data or source, loss, 1, penalty, fit_intercept)
    history, result = History("hinge", control.verbose, scale), None
    if data and not penalty.l1 and (solver == "cd" or (solver == "auto" and problem.d > _NEWTON_COLUMNS)):
        limit, cost = control.limit(dual.MAX_ITER), problem.hessian_passes()
        budget = math.inf if solver == "cd" else 10 * cost if loss == HINGE else min(cost, 100)
        # A squared hinge's gap is quadratic in the error, as the square of Newton's decrement is.
        tol = control.tol if loss == HINGE else max(control.tol**2, 1e-14)
        x, result = dual.solve_dual(problem, data, replace(control, tol=tol, max_iter=int(min(limit, budget))), history)
        if not result.converged and budget < math.inf and (loss != HINGE or budget < limit):
            result = None
    if result is None:
        if loss != HINGE or data is None:
            return solve_classifier(problem, totals, solver, control, scale)
        (x, result) = lagrangian.solve_lagrangian(problem, data, control, history)
        limit = control.limit(lagrangian.MAX_ITER)
    advice = ", or pass standardize=True if the columns' units differ widely"
    return Solution(
        *problem.unpack(x),
        replace(result, history=history.arrays()),
        [] if result.converged else [not_converged(result, limit, advice)],
    )
