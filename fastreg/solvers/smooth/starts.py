"""Where a fit with a smooth penalty starts: at the answer to a cheaper problem. The certificate never rests on it."""

import math
from dataclasses import replace

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.problem.factor import cholesky, triangular_solve
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.threads import blas_threads
from fastreg.solvers import plan
from fastreg.solvers.smooth.in_cache import CachedPath
from fastreg.solvers.smooth.newton import Retreat, newton
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.steps import SmoothStepper

_SAMPLE_STEPS, _ROW_SPACE_STEPS = 15, 200
_CLOSER = 0.03  # of `tol`: a start this close usually needs no step
_BEFORE_TAILS = 1e-10  # of the objective: nearer than this to an optimum that does not exist, its tail could be missed
_JITTER = 1e-12  # of a row's squared length, so that equal rows can be factored


def in_one_kernel(objective: Objective, x: np.ndarray, tol: float, history: History) -> tuple[np.ndarray, int]:
    """Newton's steps on rows that stay in cache, and their number."""
    near = max((_CLOSER * tol) ** 2, _BEFORE_TAILS)
    found = CachedPath(objective, math.inf, near).solve(x, history)
    return (x, 0) if found is None else (found.point.x, found.n_iter)


def warm_start(objective: Objective, x: np.ndarray, tol: float) -> tuple[np.ndarray, Retreat | None]:
    if plan.row_space_pays(objective.source, objective.loss) and objective.l2[: objective.d].all():
        return _from_row_space(objective, x, tol), None
    return _from_sample(objective, x)


def _from_sample(objective: Objective, x: np.ndarray) -> tuple[np.ndarray, Retreat | None]:
    """The solution on a sample of the rows, found no more closely than the sample can tell."""
    sample = objective.sample if isinstance(objective.source, Rows) else objective.gathered_sample()
    if sample is None:
        return x, None
    tol = math.sqrt(min(x.size / sample.shape.rows, 0.01))
    start, retreat = _from_sample(sample, x)
    found = newton(SmoothStepper(sample, tol, rough=True), start, tol, _SAMPLE_STEPS, History("", False), retreat)
    if retreat is None and objective.loss.curvature_bound == math.inf:
        retreat = Retreat(x, sample.evaluate(x).value)
    return found.point.x, retreat


def _from_row_space(objective: Objective, x: np.ndarray, tol: float) -> np.ndarray:
    """An L2 penalty keeps w among the rows' combinations, so N columns with the same row products stand for the D."""
    data, d = objective.source, objective.d
    assert isinstance(data, Rows)
    if objective.dwarfing.size:  # they would drown the other columns in those products
        return x
    shift, l2 = objective.shift[:d], objective.l2[:d]
    products = data.design.row_gram(shift, EMPTY, np.sqrt(l2), data.n_jobs)
    with blas_threads(len(products) ** 3 / 3, data.n_jobs):
        factor = cholesky(products, _JITTER * (products.diagonal() + products.diagonal().mean()))
    if factor is None or factor.kept is not None:
        return x
    rows = data.replace(X=np.ascontiguousarray((factor.upper * factor.scale).T))
    small = Objective(replace(objective.problem, training=Training(rows), penalty=Penalty(l2=1.0)))
    stepper = SmoothStepper(small, _CLOSER * tol, rough=True)
    found = newton(stepper, small.null_model(), _CLOSER * tol, _ROW_SPACE_STEPS, History("", False))
    coef, level = small.unpack(found.point.x)
    with blas_threads(coef.size * len(products)):
        duals = triangular_solve(factor.upper, coef.T).T / factor.scale
    return np.column_stack(
        [data.design.correlations(duals, shift, data.n_jobs) / l2, level - objective.shift[-1]]
    ).ravel()
