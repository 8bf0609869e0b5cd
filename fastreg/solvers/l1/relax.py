"""The relaxed lasso: a blend of its answer and of least squares on its support."""

import numpy as np

from fastreg.problem.moments import Training, on_columns
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.solvers.direct import solve_direct


def relaxed(problem: Problem, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    training, share = problem.training, 1 - problem.relax
    coef, intercept = coef.copy(), intercept.copy()
    for target, row in enumerate(coef):
        if not (support := np.flatnonzero(row)).size:
            continue
        if (data := training.in_memory()) is not None:
            part = Training(data.select(support).replace(y=data.y[:, target]))
        else:
            part = Training(None, on_columns(training.summed(), support, target))
        free = solve_direct(Problem(part, problem.loss, Penalty(), problem.fit_intercept))
        row[support] += share * (free.coef[0] - row[support])
        intercept[target] += share * (free.intercept[0] - intercept[target])
    return coef, intercept
