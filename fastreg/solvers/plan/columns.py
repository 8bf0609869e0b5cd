"""The plan for the L1 engine: on working sets of columns, or by passes over the rows."""

from fastreg.design.cost import Shape, factorisation
from fastreg.problem.losses.base import Loss
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Rows
from fastreg.solvers.plan.conditions import may_separate, tol_bounds_decrement
from fastreg.solvers.plan.routes import Plan, Route, StartFrom
from fastreg.solvers.plan.sizes import NEWTON_SIZE, SPARSE_COST

_FEW_COLUMNS = 100  # with this few columns, most enter a fit, and screening the others saves nothing
_UNSCREENED_NS = 4e4  # a gradient of all columns that costs less than this is cheaper than the Python of screening
# Past this many values of X, passes that several alphas and threads share beat a copy of the columns.
_CACHED_VALUES = 600_000
_ROW_VALUES = 8  # values of X that cost the kernel as much as a row's loss does
_PATH_VALUES = 1_200_000  # `_CACHED_VALUES` for a path, where the kernel evaluates the loss less often than passes
_HESSIAN_PASSES = 35  # if a Hessian of all columns costs more passes than this, working sets are faster
# The same for several classes whose columns are in use. They share each pass, while each costs a sweep of its own.
_COUPLED_HESSIAN_PASSES = 140
_FILLED_SHARE = 1 / 3  # of a working set's coefficients; with fewer in use, sweeps gain by skipping the others


def on_columns(problem: Problem, control: Control) -> Plan:
    data = problem.training.rows
    assert isinstance(data, Rows)
    _, d, stored, sparse = data.design.shape
    gradient_ns = ((0.8 if sparse else 0.12) * stored + 15 * d) * problem.loss.n_scores * data.y.shape[1]
    whole = d <= _FEW_COLUMNS or gradient_ns <= _UNSCREENED_NS
    start = StartFrom.ALL_COLUMNS if whole else StartFrom.NULL
    return Plan(Route.COLUMNS, start, l1_fallback(problem, control))


def l1_fallback(problem: Problem, control: Control) -> Route | None:
    """Gradients from the rows keep the digits that a Gram matrix of nearly equal columns loses."""
    if tol_bounds_decrement(problem, control):
        return Route.NEWTON
    has_passes = problem.training.rows is not None and not problem.penalty.group
    return Route.PASSES if has_passes and control.tol > 0 else None


def for_proximal(problem: Problem, control: Control, *, path: bool = False) -> Plan:
    data = problem.training.in_memory()
    if data is None:
        return Plan(Route.PASSES)
    shape = data.design.shape
    # A sparse column costs several times a dense one in a Hessian, which a path seldom needs, and less in a pass.
    each = 1.0 if not shape.sparse else 1 / SPARSE_COST if path else SPARSE_COST
    large = each * shape.stored + _ROW_VALUES * shape.rows > (_PATH_VALUES if path else _CACHED_VALUES)
    if (large or may_separate(problem) or not problem.loss.convex) and _whole_hessian_pays(problem, data):
        return Plan(Route.PASSES)
    return on_columns(problem, control)


def _whole_hessian_pays(problem: Problem, data: Rows) -> bool:
    shape, loss = data.design.shape, problem.loss
    size = loss.n_scores * (shape.columns + 1)
    return size <= 2 * NEWTON_SIZE or _affords_hessians(loss, shape, in_use=shape.columns <= _FEW_COLUMNS)


def outgrows_the_kernel(loss: Loss, shape: Shape, in_use: int) -> bool:
    """Whether passes would be faster on a working set of this `shape`, with so many coefficients that are not 0.

    No plan can know that beforehand, as it depends on how weak the penalty is.
    """
    filled = in_use > max(NEWTON_SIZE, _FILLED_SHARE * loss.n_scores * shape.columns)
    large = shape.stored > _CACHED_VALUES
    return filled and large and not loss.quadratic and _affords_hessians(loss, shape, in_use=True)


def _affords_hessians(loss: Loss, shape: Shape, *, in_use: bool) -> bool:
    """Of all these columns, which may be known to be `in_use`."""
    size = loss.n_scores * (shape.columns + 1)
    passes = (loss.hessian_cost(shape) + factorisation(size)) / shape.gradient(loss.n_scores)
    most_passes = _COUPLED_HESSIAN_PASSES if in_use and loss.n_scores > 1 else _HESSIAN_PASSES
    return size <= shape.rows and passes <= most_passes
