"""Which route solves a problem. The rules read shapes, scales and the tolerance, and time nothing."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fastreg.design.cost import Shape, factorisation
from fastreg.kernels import library
from fastreg.problem.losses.base import Loss
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.machine import square_fits
from fastreg.solvers.descent.methods import Method


class Route(Enum):
    DIRECT = auto()  # the normal equations, from the moments
    WIDE = auto()  # the N × N system
    GRAM = auto()  # coordinate descent on the moments
    COLUMNS = auto()  # proximal Newton in one kernel, on working sets of columns
    PASSES = auto()  # proximal Newton by passes over the rows, with the Hessian of all columns
    NEWTON = auto()  # Newton's method, from the best Hessian that is cheap
    DESCENT = auto()  # the method that the user named
    DUAL = auto()  # dual coordinate descent
    LAGRANGIAN = auto()  # an augmented Lagrangian, for a margin with a corner
    INTERIOR = auto()  # an interior-point method, for a residual with a corner


class StartFrom(Enum):
    """How a route begins. That decides its time, and never its answer."""

    NULL = auto()  # the null model, or the answer that the caller brings
    SAMPLE = auto()  # a fit to a sample of the rows
    KERNEL = auto()  # Newton's steps in the kernel of COLUMNS
    ROW_SPACE = auto()  # a fit to an N × N factor of the rows' products
    SCALES = auto()  # L-BFGS from the columns' scales, with no Hessian until that is slow
    ALL_COLUMNS = auto()  # a working set of every column, which needs no screening
    MOMENTS = auto()  # a few rows with the same moments as all


class Plan(NamedTuple):
    route: Route
    start: StartFrom = StartFrom.NULL
    fallback: Route | None = None  # which takes over if the route falls short


ALWAYS_GRAM = 64  # columns, up to which a Gram matrix costs no more than a few passes
TINY_GRAM = 200  # the same on so few rows that the Python of working sets would outlast it
# A Gram matrix costs about D/30 passes. Working sets take some 25 for one alpha and 130 for a path.
GRAM_ONE_ALPHA, GRAM_PATH, GRAM_SPARSE_PATH = 800, 4000, 2000
THIN_COLUMNS, THIN_GRAM = 700, 12  # past both, in columns and in its entries for each value, a Gram matrix outweighs X
SCREENED_WORK, SCREENED_COLUMNS = 5e9, 150  # the least N·D² and D; below them a wrong guess costs too large a share
SCREENED_SAMPLE = 32  # one row in this many guesses the support
SMALL_VALUES, SMALL_COLUMNS = 200_000, 48  # up to these, a second thread saves less than the Python around it
TINY_VALUES = 50_000  # up to this many, the Python around a pass outlasts its arithmetic
CACHED_VALUES = 600_000  # past these, passes that several strengths and threads share beat a copy of the columns
SMALLEST_GAP = 1e-13  # that rounding lets a duality gap show
SPARSE_COST = 4.0  # of a stored value, in dense ones
FEW_COLUMNS = 100  # of which so many enter a fit that screening the others saves nothing
UNSCREENED_NS = 4e4  # a gradient of all columns that costs less than this is cheaper than the Python of screening
STEPPED_VALUES = 250_000  # past these, a copy of X and one thread cost one fit more than its Python
WIDE_PASSES, CHECKING_PASSES = 35, 10  # that L-BFGS takes on wide data: in all, and from a good start
NEWTON_PASSES = 25  # a Hessian may cost this many: Newton needs some five, and L-BFGS often over a hundred passes
NEWTON_SIZE = 150  # coefficients, up to which its factor costs less than the Python around a step
PROXIMAL_PASSES = 80  # the same for an L1 penalty, where the alternative copies columns
DUAL_COLUMNS = 300  # past this, a sweep of the dual is much cheaper than a Newton step
DUAL_RARE = 0.1  # with a class this rare, most rows soon rest at a bound and leave the sweeps
DUAL_SEPARABLE = 2  # rows a column, up to which a plane can usually part any labels, and the hinge's sweeps settle fast
DUAL_FILLED = 100  # values a column; with fewer, L-BFGS spends more on its vectors than on X
ROW_SPACE_WIDTH = 1.5  # columns a row, past which the rows' products cost less than they save in a few Hessians
WIDE_PATH_PASSES = 2000  # along a path, the N × N system may cost this many, as L-BFGS would start anew at each alpha
LEAST_PASSES = 5  # of L-BFGS for each digit, before it is worth a trial
LEAST_SPARSE_PASSES = 2.5  # the same on sparse columns, which are seldom as correlated
DWARFS = 1e4  # a column dwarfs its penalty if the ratio of its squares to it is this many times the usual one
MOST_DWARFING = 64  # columns, so that their joint Gram matrix costs a few passes at most

_forced: ContextVar[Plan | None] = ContextVar("fastreg_plan", default=None)


@contextlib.contextmanager
def forced(route: Route, start: StartFrom = StartFrom.NULL) -> Iterator[None]:
    """Take that route and start wherever they are `possible`, so that a test sees on small data what large data get."""
    token = _forced.set(Plan(route, start))
    try:
        yield
    finally:
        _forced.reset(token)


def choose(problem: Problem, control: Control, *, path: bool = False) -> Plan:
    """With `path`, for many strengths of the penalty."""
    wanted = _forced.get()
    if wanted is None or wanted not in possible(problem):
        wanted = _fastest(problem, control, path)
    return with_fallback(problem, control, wanted)


def with_fallback(problem: Problem, control: Control, chosen: Plan) -> Plan:
    return Plan(chosen.route, chosen.start, _fallback(problem, control, chosen))


def _fastest(problem: Problem, control: Control, path: bool) -> Plan:
    if problem.loss.slope_range():
        return Plan(Route.INTERIOR)
    if problem.penalty.group:
        return _for_groups(problem, control)
    if not problem.loss.quadratic:
        return _for_any_loss(problem, control, path)
    factor = problem.penalty.factor
    uneven = problem.penalty.l2 and factor is not None and not factor.all() and is_wide(problem)
    if not problem.penalty.smooth or control.solver == "cd" or uneven:  # the N × N system penalises every column
        return _for_lasso(problem, control, path)
    if isinstance(control.solver, Method):
        return Plan(Route.DESCENT)
    if control.solver == "newton":
        return Plan(Route.NEWTON, StartFrom.SAMPLE)
    route = _for_ridge(problem, control, path)
    return Plan(route, StartFrom.SCALES if route is Route.NEWTON else StartFrom.NULL)


def _fallback(problem: Problem, control: Control, chosen: Plan) -> Route | None:
    if chosen.route is Route.COLUMNS and squares_its_tolerance(problem, control):
        return Route.NEWTON
    if chosen.route in (Route.GRAM, Route.COLUMNS):
        has_passes = problem.training.rows is not None and not problem.penalty.group
        return Route.PASSES if has_passes and control.tol > 0 else None
    if chosen.route is Route.DUAL and control.solver != "cd":
        return Route.NEWTON if problem.loss.smooth else Route.LAGRANGIAN
    if chosen.start is StartFrom.SCALES and problem.loss.quadratic and is_wide(problem):
        may_try = control.max_iter is None and _forced.get() is None and square_fits(problem.training.stats().n_samples)
        return Route.WIDE if may_try else None
    return Route.LAGRANGIAN if chosen.route is Route.NEWTON and may_have_hard_margin(problem, control) else None


def is_small(rows: int, columns: int) -> bool:
    """Whether a direct solve should be one kernel call."""
    return 0 < columns < rows and columns <= SMALL_COLUMNS and rows * columns <= SMALL_VALUES and _forced.get() is None


def is_tiny(shape: Shape) -> bool:
    return shape.rows * shape.columns <= TINY_VALUES and _forced.get() is None


def for_newton(problem: Problem, control: Control) -> Plan:
    data, loss = problem.training.rows, problem.loss
    if (
        isinstance(data, Rows)
        and data.n_features * loss.n_scores <= NEWTON_SIZE
        and _suits_the_kernel(problem, control)
    ):
        return Plan(Route.NEWTON, StartFrom.KERNEL)
    wide = isinstance(data, Rows) and row_space_pays(data, loss)
    return Plan(Route.NEWTON, StartFrom.ROW_SPACE if wide else StartFrom.SAMPLE)


def _suits_the_kernel(problem: Problem, control: Control) -> bool:
    """Whether a fit with a smooth penalty is small enough for COLUMNS. There it has its own limit on steps."""
    data, loss = problem.training.rows, problem.loss
    if not library.IN_USE:  # compiling that kernel takes longer than thousands of such fits
        return False
    if not isinstance(data, Rows) or loss.quadratic or not loss.convex:
        return False
    n, d, stored, sparse = data.design.shape
    free_hand = control.solver == "auto" and control.max_iter is None and not control.verbose
    values = (stored * (SPARSE_COST if sparse else 1) + 8 * n) * loss.n_scores
    return free_hand and values <= STEPPED_VALUES and (d * loss.n_scores <= NEWTON_SIZE or (sparse and n >= 2 * d))


def has_row_space(data: Rows) -> bool:
    """Whether Newton's steps should be taken on N × N Hessians, and not on larger ones."""
    return data.n_features > max(ROW_SPACE_WIDTH * data.n_rows, ALWAYS_GRAM) and square_fits(data.n_rows)


def row_space_pays(data: Source, loss: Loss) -> bool:
    """Whether a fit to the N × N factor of the rows' products costs less than the passes that it saves."""
    if not isinstance(data, Rows) or loss.quadratic or loss.positive_scores or not square_fits(data.n_rows):
        return False
    n, shape = data.n_rows, data.design.shape
    cost = (
        shape.transposed().gram() + factorisation(n) + WIDE_PASSES * Shape(n, n, n * n, False).gradient(loss.n_scores)
    )
    return n < shape.columns and cost < (WIDE_PASSES - CHECKING_PASSES) * shape.gradient(loss.n_scores)


def possible(problem: Problem) -> set[Plan]:
    """The routes and starts that can solve `problem`."""
    loss, penalty, training = problem.loss, problem.penalty, problem.training
    has_rows, in_memory = training.rows is not None, training.in_memory() is not None
    if loss.slope_range():
        return {Plan(Route.INTERIOR)}
    smooth, lasso = loss.smooth and penalty.smooth and has_rows, loss.quadratic and not penalty.group
    columns = loss.smooth and in_memory and (loss.quadratic or not penalty.smooth or _has_l2_throughout(problem))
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


def _for_ridge(problem: Problem, control: Control, path: bool) -> Route:
    training, automatic = problem.training, control.solver == "auto" and problem.penalty.l2 > 0
    data = training.in_memory()
    if (
        control.solver == "auto"
        and not (problem.penalty or path)
        and data
        and not square_fits(min(data.design.shape[:2]))
    ):
        return Route.DESCENT
    if data is None or not is_wide(problem):
        fits = training.rows is None or training.moments is not None or square_fits(training.columns()[0])
        if not automatic or (fits and (path or data is None)):
            return Route.DIRECT
        return Route.DIRECT if fits and not _descent_pays(problem, control.tol) else Route.NEWTON
    if not automatic:  # without a penalty, only the direct solve finds the shortest of many exact fits
        return Route.WIDE
    if path:
        return Route.WIDE if direct_passes(data.design.shape) < WIDE_PATH_PASSES else Route.NEWTON
    return Route.NEWTON if _descent_pays(problem, control.tol) else Route.WIDE


def direct_passes(shape: Shape) -> float:
    """The cost of the direct solve, in passes of descent; infinite if it does not fit in memory."""
    system = shape.transposed() if shape.columns > shape.rows else shape
    cost = system.gram() + factorisation(system.columns)
    return cost / shape.gradient() if square_fits(system.columns) else math.inf


def _descent_pays(problem: Problem, tol: float) -> bool:
    """Whether L-BFGS is likely to beat the direct solve of a ridge problem."""
    data = problem.training.in_memory()
    assert data is not None
    shape, digits = data.design.shape, -math.log10(min(max(tol, 1e-16), 0.1))
    passes_per_digit = direct_passes(shape) / (data.y.shape[1] * digits)
    if passes_per_digit <= (LEAST_SPARSE_PASSES if shape.sparse else LEAST_PASSES):
        return False
    stats = problem.training.stats()
    l2 = problem.penalty.for_sum(stats.weight_sum).weights(stats.variance)[1]
    ridge = l2.sum() / (stats.squares[: shape.columns].sum() or 1.0)
    # The edges of uncorrelated columns' spectrum (Marchenko and Pastur) give the rate of conjugate gradients.
    spread = math.sqrt(shape.columns / shape.rows)
    # Dense columns are seldom uncorrelated, so of tall ones only what the penalty ensures is assumed.
    lowest = (1 - spread) ** 2 if shape.sparse or spread > 1 else 0.0
    root = math.sqrt(((1 + spread) ** 2 + ridge) / (lowest + ridge + 1e-300))
    return passes_per_digit * math.log10((root + 1) / max(root - 1, 1e-300)) > 1


def trial_steps(problem: Problem) -> int:
    """How long L-BFGS may try on wide ridge: until it has cost as much as the N × N system, which then takes over."""
    data = problem.training.in_memory()
    assert data is not None
    return math.ceil(min(direct_passes(data.design.shape) / data.y.shape[1], 1e9))


def _for_lasso(problem: Problem, control: Control, path: bool) -> Plan:
    data = problem.training.in_memory()
    if data is None or data.n_features <= (TINY_GRAM if is_tiny(data.design.shape) else ALWAYS_GRAM):
        return Plan(Route.GRAM)
    n, d, stored, sparse = data.design.shape
    if d > THIN_COLUMNS and d * d > THIN_GRAM * stored and (problem.penalty.l2 or n >= 2 * d) and problem.penalty.l1:
        return on_columns(problem, control)  # few sweeps are needed, and each is far cheaper on the columns
    most = GRAM_ONE_ALPHA
    if path or not (problem.penalty.l1 or problem.penalty.group):
        most = GRAM_SPARSE_PATH if sparse else GRAM_PATH
    if n < d or d > most:
        return on_columns(problem, control)
    large = n * d * d >= SCREENED_WORK and SCREENED_COLUMNS <= d <= n // SCREENED_SAMPLE
    screened = Plan(Route.GRAM, StartFrom.SAMPLE)
    return screened if large and not (path or sparse) and screened in possible(problem) else Plan(Route.GRAM)


def on_columns(problem: Problem, control: Control) -> Plan:
    data = problem.training.rows
    assert isinstance(data, Rows)
    _, d, stored, sparse = data.design.shape
    gradient_ns = ((0.8 if sparse else 0.12) * stored + 15 * d) * problem.loss.n_scores * data.y.shape[1]
    whole = d <= FEW_COLUMNS or gradient_ns <= UNSCREENED_NS
    return with_fallback(problem, control, Plan(Route.COLUMNS, StartFrom.ALL_COLUMNS if whole else StartFrom.NULL))


def _for_groups(problem: Problem, control: Control) -> Plan:
    if problem.penalty.bounds is not None or not problem.loss.smooth:
        raise ValueError("A penalty on groups needs a smooth loss, and takes no bounds.")
    if problem.loss.quadratic and _for_lasso(problem, control, path=False).route is Route.GRAM:
        return Plan(Route.COLUMNS, StartFrom.MOMENTS)
    if not isinstance(problem.training.rows, Rows):
        raise ValueError("With this loss, a penalty on groups needs the rows in memory.")
    return on_columns(problem, control)


def has_dual(problem: Problem, *, cornered: bool = False) -> bool:
    """With `cornered`, only for the hinges."""
    box, data, penalty = problem.loss.dual_box(np.ones(1)), problem.training.in_memory(), problem.penalty
    if box is None or data is None or data.offset.size or (cornered and box.entropy):
        return False
    return penalty.smooth and _has_l2_throughout(problem)


def _dual_pays(problem: Problem, solver: str | Method, path: bool) -> bool:
    data = problem.training.in_memory()
    if data is None or not has_dual(problem):
        return False
    if has_dual(problem, cornered=True):
        rare = problem.targets is not None and problem.targets.mean.min() < DUAL_RARE
        easy = not problem.loss.smooth and (rare or data.n_rows <= DUAL_SEPARABLE * data.n_features)
        worth_it = data.n_features > (ALWAYS_GRAM if easy else DUAL_COLUMNS)
        return solver == "cd" or (solver == "auto" and worth_it)
    n, d, stored, _ = data.design.shape
    thin = d > max(n, DUAL_COLUMNS) and stored < DUAL_FILLED * d
    return solver == "auto" and not path and thin and not row_space_pays(data, problem.loss)


def may_have_hard_margin(problem: Problem, control: Control) -> bool:
    """Whether a smooth fit that fell short is worth a second try as a hard margin."""
    data, free_hand = problem.training.in_memory(), control.solver in ("auto", "newton") and control.max_iter is None
    return bool(
        data and free_hand and problem.loss.smooth and has_dual(problem, cornered=True) and square_fits(data.n_features)
    )


def _for_any_loss(problem: Problem, control: Control, path: bool) -> Plan:
    if _dual_pays(problem, control.solver, path):
        return Plan(Route.DUAL)
    if not problem.loss.smooth:
        return Plan(Route.LAGRANGIAN)
    if not problem.penalty.smooth or (control.solver == "cd" and problem.penalty):
        return for_proximal(problem, control, path=path)
    if isinstance(control.solver, Method):
        return Plan(Route.DESCENT)
    # A gap is a share of the whole objective, which a few far targets can swamp under a robust loss.
    has_gap = _has_l2_throughout(problem) and control.tol**2 >= SMALLEST_GAP and not problem.loss.of_residual
    if has_gap and _suits_the_kernel(problem, control):
        return Plan(Route.COLUMNS, StartFrom.ALL_COLUMNS)  # whose own gap certifies it
    return for_newton(problem, control)


def _has_l2_throughout(problem: Problem) -> bool:
    penalty = problem.penalty
    return penalty.l2 > 0 and (penalty.factor is None or bool(penalty.factor.all()))


def squares_its_tolerance(problem: Problem, control: Control) -> bool:
    """Whether `tol` is that of Newton's decrement, so that a duality gap must be within its square."""
    return problem.penalty.smooth and control.solver == "auto" and not problem.loss.quadratic


def for_proximal(problem: Problem, control: Control, *, path: bool = False) -> Plan:
    data = problem.training.in_memory()
    if data is None:
        return Plan(Route.PASSES)
    shape = data.design.shape
    # A sparse column costs several times a dense one in a Hessian, which a path seldom needs, and less in a pass.
    each = 1.0 if not shape.sparse else 1 / SPARSE_COST if path else SPARSE_COST
    large = each * shape.stored + 8 * shape.rows > CACHED_VALUES
    if (large or may_separate(problem) or not problem.loss.convex) and _whole_hessian_pays(problem, data):
        return Plan(Route.PASSES)
    return on_columns(problem, control)


def may_separate(problem: Problem) -> bool:
    """Whether the objective could fall for ever along columns with no penalty, which only PASSES can tell."""
    penalty = problem.penalty
    unpenalised = not (penalty.l1 or penalty.l2 or penalty.group) or not (
        penalty.factor is None or penalty.factor.all()
    )
    return unpenalised and problem.loss.no_optimum is not None


def _whole_hessian_pays(problem: Problem, data: Rows) -> bool:
    shape, loss = data.design.shape, problem.loss
    size = loss.n_scores * (shape.columns + 1)
    cost = loss.hessian_grams() * shape.gram() + factorisation(size)
    return size <= 2 * NEWTON_SIZE or (size <= shape.rows and cost <= PROXIMAL_PASSES * shape.gradient(loss.n_scores))


def dwarfing_columns(squares: np.ndarray, l2: np.ndarray, dwarfs: float = DWARFS) -> np.ndarray:
    """The few columns whose penalty is too weak to bound them: only those can hide a flat direction."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(squares > 0, squares / l2, 0.0)
    usual = ratios[(ratios > 0) & (l2 > 0)]
    if not usual.size or ratios.max() <= dwarfs * max(usual.min(), 1.0):
        return np.empty(0, dtype=np.int64)
    found = np.flatnonzero(ratios > dwarfs * max(np.quantile(usual, 0.5, method="lower"), 1.0))
    return np.sort(found[np.argsort(-ratios[found])[:MOST_DWARFING]])
