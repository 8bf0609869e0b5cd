"""The plan for every loss but the squared one."""

import math
from typing import NamedTuple

from fastreg.design.cost import Shape, factorisation
from fastreg.kernels import library
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.machine import square_fits
from fastreg.solvers.descent.methods import Method
from fastreg.solvers.plan.columns import for_proximal
from fastreg.solvers.plan.conditions import ALWAYS_GRAM, has_dual, has_l2_throughout, is_hinge
from fastreg.solvers.plan.routes import Plan, Route, StartFrom
from fastreg.solvers.plan.sizes import DUAL_TALLEST, NEWTON_SIZE, SPARSE_COST, direct_passes
from fastreg.solvers.weak_penalty import lower_median

_SMALLEST_GAP = 1e-13  # the least relative duality gap that rounding lets the L1 kernel show
_STEPPED_VALUES = 250_000  # past this many values of X, a copy and a single thread cost a fit more than its Python does
_STEPPED_SIZE = 300  # coefficients, past which the kernel loses to L-BFGS unless X is tall and sparse
# Along a path the kernel copies X once and extrapolates its starts, and folds run side by side without the GIL.
_PATH_VALUES = 750_000  # values of X, up to which that makes it the faster
_PATH_SIZE = 600  # coefficients, past which its Hessians at weak penalties undo that gain
_COUPLED_VALUES = 100_000  # values of sparse X, past which the many sweeps that coupled classes need lose to L-BFGS
_PATH_FILLED = 100  # values a column of sparse X, past which a Hessian is much cheaper by rows than in the kernel
_WIDE_PASSES = 35  # passes that L-BFGS takes on wide data from the null model
_UNEVEN = 100  # the largest variance of a column over the median, past which one scale suits them badly
_UNEVEN_PASSES = 100  # passes that L-BFGS then takes
_CHECKING_PASSES = 10  # passes that L-BFGS takes on wide data to certify a good start
_ROW_SPACE_WIDTH = 1.5  # columns a row, past which the rows' products cost less than they save in a few Hessians
_DEAREST_ROW_SPACE = 2000  # passes; if an N × N Hessian costs more, L-BFGS is the better way even across corners
_DUAL_COLUMNS = 300  # past this many columns, a sweep of the dual is much cheaper than a Newton step
_DUAL_RARE = 0.1  # with a class this rare, most rows soon rest at a bound and leave the sweeps
_DUAL_SEPARABLE = 2  # rows a column, up to which a plane can usually part any labels, and the sweeps settle fast
_DUAL_FILLED = 100  # values a column; with fewer, L-BFGS spends more on its vectors than on X
_SMOOTH_PASSES = 100  # the passes that L-BFGS usually costs, and so how long the dual may try first
_RIDGE_SWEEPS = 1000  # L-BFGS needs at least as many dearer passes on any ridge that takes the dual this long
_HINGE_HESSIANS = 10  # Newton's steps on a hinge cost about this many whole Hessians, as few rows enter most of theirs
_WIDE_HESSIANS = 30  # the same where X is wide, as most rows then lie near the margin
_CORNERS_NS = 5e6  # the Python around the dozens of steps that Newton's method takes across corners


def for_any_loss(problem: Problem, control: Control, path: bool) -> Plan:
    if _dual_pays(problem, control.solver, path):
        return Plan(Route.DUAL)
    if not problem.loss.smooth:
        return Plan(Route.LAGRANGIAN)
    if not problem.penalty.smooth or (control.solver == "cd" and problem.penalty):
        return for_proximal(problem, control, path=path)
    if isinstance(control.solver, Method):
        return Plan(Route.DESCENT)
    # A gap is a share of the whole objective, which a few far targets can swamp under a robust loss.
    has_gap = has_l2_throughout(problem) and control.tol**2 >= _SMALLEST_GAP and not problem.loss.of_residual
    if has_gap and _suits_the_kernel(problem, control, path=path):
        return Plan(Route.COLUMNS, StartFrom.ALL_COLUMNS)  # whose own gap certifies it
    return for_newton(problem, control)


def for_newton(problem: Problem, control: Control) -> Plan:
    data, loss = problem.training.rows, problem.loss
    if (
        isinstance(data, Rows)
        and data.n_features * loss.n_scores <= NEWTON_SIZE
        and _suits_the_kernel(problem, control)
    ):
        return Plan(Route.NEWTON, StartFrom.KERNEL)
    return Plan(Route.NEWTON, StartFrom.ROW_SPACE if row_space_pays(problem) else StartFrom.SAMPLE)


def _suits_the_kernel(problem: Problem, control: Control, *, path: bool = False) -> bool:
    """Whether a fit with a smooth penalty is small enough for COLUMNS. There it has its own limit on steps."""
    data, loss = problem.training.rows, problem.loss
    if not library.IN_USE:  # compiling that kernel takes longer than thousands of such fits
        return False
    if not isinstance(data, Rows) or loss.quadratic or not loss.convex:
        return False
    n, d, stored, sparse = data.design.shape
    free_hand = control.solver == "auto" and control.max_iter is None and not control.verbose
    values = (stored * (SPARSE_COST if sparse else 1) + 8 * n) * loss.n_scores
    size = d * loss.n_scores
    for_one_fit = values <= _STEPPED_VALUES and (size <= _STEPPED_SIZE or (sparse and n >= 2 * d))
    by_sweeps = sparse and (loss.n_scores == 1 or values <= _COUPLED_VALUES)
    suits_a_path = (by_sweeps or size <= _PATH_SIZE) and not (sparse and stored > _PATH_FILLED * d)
    for_a_path = values <= _PATH_VALUES and suits_a_path
    return free_hand and (for_one_fit or (path and for_a_path))


def has_row_space(data: Rows) -> bool:
    """Whether Newton's steps should be taken on N × N Hessians, and not on larger ones."""
    return data.n_features > max(_ROW_SPACE_WIDTH * data.n_rows, ALWAYS_GRAM) and square_fits(data.n_rows)


def _wide_passes(problem: Problem, data: Rows) -> int:
    """Those that L-BFGS is likely to take. On wide data it shares one scale among the columns.

    Uneven scales count only where Hessians of the N × N factor would spare it: for one score, and far fewer rows.
    """
    spared = problem.loss.n_scores == 1 and has_row_space(data)
    if data.design.shape.sparse or problem.penalty.standardize or not spared:
        return _WIDE_PASSES
    variance = problem.training.stats().variance
    return _UNEVEN_PASSES if variance.max() > _UNEVEN * lower_median(variance) else _WIDE_PASSES


def row_space_pays(problem: Problem) -> bool:
    """Whether a fit to the N × N factor of the rows' products costs less than the passes that it saves."""
    data, loss = problem.training.rows, problem.loss
    if not isinstance(data, Rows) or loss.quadratic or loss.positive_scores or not square_fits(data.n_rows):
        return False
    n, shape = data.n_rows, data.design.shape
    if n >= shape.columns:
        return False
    cost = (
        shape.transposed().gram() + factorisation(n) + _WIDE_PASSES * Shape(n, n, n * n, False).gradient(loss.n_scores)
    )
    return cost < (_wide_passes(problem, data) - _CHECKING_PASSES) * shape.gradient(loss.n_scores)


def _is_separable(data: Rows) -> bool:
    return data.n_rows <= _DUAL_SEPARABLE * data.n_features


def _dual_pays(problem: Problem, solver: str | Method, path: bool) -> bool:
    data = problem.training.in_memory()
    if data is None or (data.n_features <= ALWAYS_GRAM and solver != "cd") or not has_dual(problem):
        return False
    if is_hinge(problem.loss):
        rare = problem.targets is not None and problem.targets.mean.min() < _DUAL_RARE
        easy = _is_separable(data) or (rare and not problem.loss.smooth)
        worth_it = data.n_features > (ALWAYS_GRAM if easy else _DUAL_COLUMNS)
        too_tall = problem.loss.smooth and data.n_rows > DUAL_TALLEST * data.n_features
        return solver == "cd" or (solver == "auto" and worth_it and not too_tall)
    n, d, stored, _ = data.design.shape
    thin = d > max(n, _DUAL_COLUMNS) and stored < _DUAL_FILLED * d
    return solver == "auto" and not path and thin and not row_space_pays(problem)


class DualTrial(NamedTuple):
    """How long the dual may try before its fallback takes over, in sweeps."""

    limit: float
    judged_from: float = 0.0  # from here on it stops if its rate shows that it would pass the limit


def dual_trial(problem: Problem) -> DualTrial:
    data, loss = problem.training.in_memory(), problem.loss
    assert data is not None
    shape = data.design.shape
    if loss.quadratic:
        return DualTrial(_RIDGE_SWEEPS)
    hessian = direct_passes(shape if has_row_space(data) else shape._replace(rows=max(shape.rows, shape.columns)))
    hessians = _WIDE_HESSIANS if has_row_space(data) else _HINGE_HESSIANS
    fallback = (hessians * hessian * shape.gradient() + _CORNERS_NS) / shape.sweep()
    if not loss.smooth:
        return DualTrial(fallback, math.inf)
    # On separable rows the gap stays near 1 for the first sweeps, and Newton's steps would cross corner after corner.
    # So it spends as much as those would, and then goes on while what is left costs no more.
    if is_hinge(loss) and _is_separable(data) and hessian < _DEAREST_ROW_SPACE:
        return DualTrial(2 * fallback, fallback)
    return DualTrial(min(hessian, _SMOOTH_PASSES))


def crawls_across_corners(problem: Problem) -> bool:
    """Whether L-BFGS would, and an N × N Hessian is affordable. Wide rows are separable, with many at the margin."""
    data = problem.training.in_memory()
    if data is None or not (problem.loss.smooth and is_hinge(problem.loss) and has_row_space(data)):
        return False
    return direct_passes(data.design.shape) < _DEAREST_ROW_SPACE


def may_have_hard_margin(problem: Problem, control: Control) -> bool:
    """Whether a smooth fit that fell short is worth a second look as a hard margin."""
    data, free_hand = problem.training.in_memory(), control.solver in ("auto", "newton") and control.max_iter is None
    if not (data and free_hand and square_fits(data.n_features)):
        return False
    return problem.loss.smooth and is_hinge(problem.loss) and has_dual(problem)
