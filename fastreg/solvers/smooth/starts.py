"""Where a fit with a smooth penalty starts: at the answer to a cheaper problem. The certificate never rests on it."""

import math

import numpy as np

from fastreg.kernels.l1.workspace import STEPS, Goal
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.solvers.l1.gram import MAX_SWEEPS
from fastreg.solvers.l1.items import Items
from fastreg.solvers.l1.working_set import WorkingSet
from fastreg.solvers.smooth.newton import Retreat, newton
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.row_space import RowSpace
from fastreg.solvers.smooth.steps import SmoothStepper

_KERNEL_STEPS = 25  # Newton steps in the kernel; a fit that needs more has a tail or a corner, which Python handles
_SAMPLE_STEPS = 15  # Newton steps on a sample, which only has to give a warm start
_ROW_SPACE_STEPS = 200  # Newton steps on the N × N problem, which are many where the loss has corners
_CLOSER = 0.03  # a start within this share of `tol` usually needs no further step
# The start stops at this relative excess, or an optimum that does not exist could pass for one that does.
_BEFORE_TAILS = 1e-10


def in_one_kernel(objective: Objective, x: np.ndarray, tol: float, history: History) -> tuple[np.ndarray, int]:
    """Newton's steps on rows that stay in cache, and their number."""
    near = max((_CLOSER * tol) ** 2, _BEFORE_TAILS)
    columns = WorkingSet(objective, Items(objective), x, whole=True)
    columns.prefer_hessians()
    path, steps = columns.new_path(np.ones(1), with_slopes=False), History("", False, history.scale)
    if not columns.advance(path, Goal(math.inf, near, _KERNEL_STEPS, MAX_SWEEPS, x.size, 1.0, False), steps):
        return x, 0
    history.rows += steps.rows
    found = np.zeros((1, x.size))
    columns.write(path.solutions, found)
    return objective.least_penalised(found[0]), int(path.report[STEPS, 0])


def from_sample(objective: Objective, x: np.ndarray) -> tuple[np.ndarray, Retreat | None]:
    """The solution on a sample of the rows, found no more closely than the sample can tell."""
    sample = objective.sample if isinstance(objective.source, Rows) else objective.gathered_sample()
    if sample is None:
        return x, None
    tol = math.sqrt(min(x.size / sample.shape.rows, 0.01))
    start, retreat = from_sample(sample, x)
    found = newton(SmoothStepper(sample, tol, rough=True), start, tol, _SAMPLE_STEPS, History("", False), retreat)
    if retreat is None and objective.loss.curvature_bound == math.inf:
        retreat = Retreat(x, sample.evaluate(x).value)
    return found.point.x, retreat


def from_row_space(objective: Objective, x: np.ndarray, tol: float) -> np.ndarray:
    """The solution on N columns that stand for the D; `x` if there are none."""
    if (space := RowSpace.of(objective)) is None:
        return x
    small, near = space.small, _CLOSER * tol
    found = newton(SmoothStepper(small, near), small.null_model(), near, _ROW_SPACE_STEPS, History("", False))
    return space.restore(*small.unpack(found.point.x))
