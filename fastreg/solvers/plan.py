"""Which route solves a problem. The rules read shapes, scales and the tolerance, and time nothing."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from enum import Enum, auto

import numpy as np

from fastreg.design.cost import Shape, factorisation
from fastreg.kernels import library
from fastreg.kernels.proximal import MOST_ROUNDS
from fastreg.problem.losses.base import Loss
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.machine import square_fits
from fastreg.solvers.descent.methods import Method


class Route(Enum):
    DIRECT = auto()  # the normal equations, from the moments
    WIDE = auto()  # the N × N system
    GRAM = auto()  # coordinate descent on the moments
    SCREENED = auto()  # the same on a few rows of the Gram matrix
    COLUMNS = auto()  # coordinate descent on working sets of columns
    DESCENT = auto()  # the method that the user named
    NEWTON = auto()  # Newton's method, from the best Hessian that is cheap
    QUASI_NEWTON = auto()  # the same, from the columns' scales alone
    PROXIMAL = auto()  # proximal Newton, with the Hessian of all columns
    WORKING_SET = auto()  # the same on working sets of columns
    DUAL = auto()  # dual coordinate descent
    LAGRANGIAN = auto()  # an augmented Lagrangian, for a margin with a corner
    INTERIOR = auto()  # an interior-point method, for a residual with a corner
    PROFILE = auto()  # in turn for the scores and for a parameter of the loss
    BLOCKS = auto()  # block coordinate descent, for a penalty on groups


ALWAYS_GRAM = 64  # columns, up to which a Gram matrix costs no more than a few passes
TINY_GRAM = 200  # the same on so few rows that the Python of working sets would outlast it
# A Gram matrix costs about D/30 passes. Working sets take some 25 for one alpha and 130 for a path.
GRAM_ONE_ALPHA, GRAM_PATH, GRAM_SPARSE_PATH = 800, 4000, 2000
THIN_COLUMNS, THIN_GRAM = 700, 12  # past both, in columns and in its entries for each value, a Gram matrix outweighs X
SCREENED_WORK, SCREENED_COLUMNS = 5e9, 150  # the least N·D² and D; below them a wrong guess costs too large a share
SCREENED_SAMPLE = 32  # one row in this many guesses the support
SMALL_VALUES, SMALL_COLUMNS = 50_000, 48  # up to these, the Python between kernels would outlast the arithmetic
CACHED_VALUES, CACHED_COLUMNS = 600_000, 1000  # past these, sharing passes among strengths saves more than its Python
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
DWARFS = 1e4  # a column dwarfs its penalty if the ratio of its squares to it is this many times the usual one
MOST_DWARFING = 64  # columns, so that their joint Gram matrix costs a few passes at most

_forced: ContextVar[Route | None] = ContextVar("fastreg_route", default=None)


@contextlib.contextmanager
def forced(route: Route) -> Iterator[None]:
    """Take `route` wherever it can solve the problem, so that a test sees on small data what large data get."""
    token = _forced.set(route)
    try:
        yield
    finally:
        _forced.reset(token)


def choose(problem: Problem, control: Control, *, path: bool = False) -> Route:
    """With `path`, for many strengths of the penalty."""
    if problem.penalty.group and not (problem.loss.quadratic and problem.penalty.bounds is None):
        raise ValueError("A group penalty is solved only for squared loss, with no bounds.")
    if problem.loss.estimates:
        return Route.PROFILE
    if problem.loss.slope_range():
        return Route.INTERIOR
    if problem.penalty.group:
        return Route.BLOCKS
    wanted = _forced.get()
    if wanted is not None and wanted in possible(problem):
        return wanted
    if not problem.loss.quadratic:
        return _for_any_loss(problem, control.solver, path)
    factor = problem.penalty.factor
    uneven = problem.penalty.l2 and factor is not None and not factor.all() and is_wide(problem)
    if not problem.penalty.smooth or control.solver == "cd" or uneven:  # the N × N system penalises every column
        return _for_lasso(problem, path)
    if isinstance(control.solver, Method):
        return Route.DESCENT
    if control.solver == "newton":
        return Route.NEWTON
    return _for_ridge(problem, control, path)


def is_small(rows: int, columns: int) -> bool:
    """Whether a direct solve should be one kernel call."""
    return 0 < columns < rows and columns <= SMALL_COLUMNS and rows * columns <= SMALL_VALUES and _forced.get() is None


def is_tiny(shape: Shape) -> bool:
    return shape.rows * shape.columns <= SMALL_VALUES and _forced.get() is None


def stays_in_cache(data: Source, loss: Loss) -> bool:
    """Whether an L1 path should run in one kernel. A forced route is tested as large data take it."""
    if not isinstance(data, Rows) or loss.n_scores > 1 or not loss.convex or _forced.get() is not None:
        return False
    return data.n_rows * (data.n_features + 8) <= CACHED_VALUES and data.n_features <= CACHED_COLUMNS


def settles_in_cache(data: Source, loss: Loss, max_iter: float, verbose: bool) -> bool:
    """Whether one fit may run in that kernel, which has its own limit and prints nothing."""
    return max_iter > MOST_ROUNDS and not verbose and stays_in_cache(data, loss)


def steps_in_cache(data: Source, loss: Loss, control: Control) -> bool:
    """The same with a smooth penalty, where the kernel only gives the start."""
    if not library.IN_USE:  # compiling that kernel takes longer than thousands of such fits
        return False
    if not (isinstance(data, Rows) and settles_in_cache(data, loss, math.inf, control.verbose)) or loss.quadratic:
        return False
    shape, free_hand = data.design.shape, control.solver == "auto" and control.max_iter is None
    return free_hand and shape.rows * (shape.columns + 8) <= STEPPED_VALUES and shape.columns <= NEWTON_SIZE


def has_row_space(data: Rows) -> bool:
    """Whether Newton's steps should be taken on N × N Hessians, and not on larger ones."""
    return data.n_features > max(ROW_SPACE_WIDTH * data.n_rows, ALWAYS_GRAM) and square_fits(data.n_rows)


def row_space_pays(data: Source, loss: Loss) -> bool:
    """Whether a fit to the N × N factor of the rows' products costs less than the passes that it saves."""
    if not isinstance(data, Rows) or loss.quadratic or loss.positive_scores or not square_fits(data.n_rows):
        return False
    if _forced.get() is Route.QUASI_NEWTON:  # which is to be tested from a cold start
        return False
    n, shape = data.n_rows, data.design.shape
    cost = (
        shape.transposed().gram() + factorisation(n) + WIDE_PASSES * Shape(n, n, n * n, False).gradient(loss.n_scores)
    )
    return n < shape.columns and cost < (WIDE_PASSES - CHECKING_PASSES) * shape.gradient(loss.n_scores)


def possible(problem: Problem) -> set[Route]:
    """The routes that can solve `problem`."""
    loss, penalty, training = problem.loss, problem.penalty, problem.training
    has_rows, in_memory = training.rows is not None, training.in_memory() is not None
    conditions = {
        Route.DIRECT: loss.quadratic and penalty.smooth,
        Route.WIDE: loss.quadratic and penalty.smooth and is_wide(problem, 0),
        Route.GRAM: loss.quadratic,
        Route.SCREENED: loss.quadratic and in_memory and penalty.l1 > 0 and training.columns()[2] == 1,
        Route.COLUMNS: loss.quadratic and in_memory,
        Route.NEWTON: loss.smooth and penalty.smooth and has_rows,
        Route.QUASI_NEWTON: loss.smooth and penalty.smooth and has_rows,
        Route.PROXIMAL: loss.smooth and not penalty.smooth and has_rows,
        Route.WORKING_SET: loss.smooth and not penalty.smooth and in_memory,
        Route.DUAL: _has_dual(problem),
        Route.LAGRANGIAN: not loss.smooth and in_memory,
    }
    return {route for route, holds in conditions.items() if holds}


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
        return Route.DIRECT if fits and not _descent_pays(problem, control.tol) else Route.QUASI_NEWTON
    if not automatic:  # without a penalty, only the direct solve finds the shortest of many exact fits
        return Route.WIDE
    if path:
        return Route.WIDE if direct_passes(data.design.shape) < WIDE_PATH_PASSES else Route.QUASI_NEWTON
    return Route.QUASI_NEWTON if _descent_pays(problem, control.tol) else Route.WIDE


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
    if passes_per_digit <= LEAST_PASSES:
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


def trial_steps(problem: Problem, control: Control) -> int | None:
    """How long L-BFGS may try on wide ridge: until it has cost as much as the N × N system, which then takes over."""
    data = problem.training.in_memory()
    if data is None or not is_wide(problem) or control.max_iter is not None or _forced.get() is not None:
        return None
    passes = direct_passes(data.design.shape) / data.y.shape[1]
    return math.ceil(passes) if passes < math.inf else None


def _for_lasso(problem: Problem, path: bool) -> Route:
    data = problem.training.in_memory()
    if data is None or data.n_features <= (TINY_GRAM if is_tiny(data.design.shape) else ALWAYS_GRAM):
        return Route.GRAM
    n, d, stored, sparse = data.design.shape
    if d > THIN_COLUMNS and d * d > THIN_GRAM * stored and (problem.penalty.l2 or n >= 2 * d) and problem.penalty.l1:
        return Route.COLUMNS  # few sweeps are needed, and each is far cheaper on the columns
    most = (
        (GRAM_SPARSE_PATH if sparse else GRAM_PATH)
        if path or not (problem.penalty.l1 or problem.penalty.group)
        else GRAM_ONE_ALPHA
    )
    if n < d or d > most:
        return Route.COLUMNS
    large = n * d * d >= SCREENED_WORK and SCREENED_COLUMNS <= d <= n // SCREENED_SAMPLE
    return Route.SCREENED if large and not (path or sparse) and Route.SCREENED in possible(problem) else Route.GRAM


def groups_on_columns(problem: Problem) -> bool:
    """Whether a penalty on groups should descend on the rows themselves, and not on a factor of their moments."""
    wanted = _forced.get()
    return (wanted if wanted in (Route.GRAM, Route.COLUMNS) else _for_lasso(problem, path=False)) is Route.COLUMNS


def _has_dual(problem: Problem, *, cornered: bool = False) -> bool:
    """With `cornered`, only for the hinges."""
    box, data, penalty = problem.loss.dual_box(np.ones(1)), problem.training.in_memory(), problem.penalty
    if box is None or data is None or data.offset.size or (cornered and box.entropy):
        return False
    return penalty.smooth and penalty.l2 > 0 and (penalty.factor is None or bool(penalty.factor.all()))


def _dual_pays(problem: Problem, solver: str | Method, path: bool) -> bool:
    data = problem.training.in_memory()
    if data is None or not _has_dual(problem):
        return False
    if _has_dual(problem, cornered=True):
        rare = problem.targets is not None and problem.targets.mean.min() < DUAL_RARE
        easy = not problem.loss.smooth and (rare or data.n_rows <= DUAL_SEPARABLE * data.n_features)
        worth_it = data.n_features > (ALWAYS_GRAM if easy else DUAL_COLUMNS)
        return solver == "cd" or (solver == "auto" and worth_it)
    n, d, stored, _ = data.design.shape
    thin = d > max(n, DUAL_COLUMNS) and stored < DUAL_FILLED * d
    return solver == "auto" and not path and thin and not row_space_pays(data, problem.loss)


def rows_may_help(problem: Problem, control: Control, lasso: Solution) -> bool:
    """Whether coordinate descent fell short through rounding, or with no limit from the user."""
    limited = control.max_iter is not None and lasso.result.n_iter >= control.max_iter
    return not (lasso.result.converged or limited) and problem.training.rows is not None and control.tol > 0


def may_have_hard_margin(problem: Problem, control: Control) -> bool:
    """Whether a smooth fit that fell short is worth a second try as a hard margin."""
    data, free_hand = problem.training.in_memory(), control.solver in ("auto", "newton") and control.max_iter is None
    return bool(
        data
        and free_hand
        and problem.loss.smooth
        and _has_dual(problem, cornered=True)
        and square_fits(data.n_features)
    )


def _for_any_loss(problem: Problem, solver: str | Method, path: bool) -> Route:
    if _dual_pays(problem, solver, path):
        return Route.DUAL
    if not problem.loss.smooth:
        return Route.LAGRANGIAN
    if not problem.penalty.smooth or (solver == "cd" and problem.penalty):
        return proximal_route(problem)
    return Route.DESCENT if isinstance(solver, Method) else Route.NEWTON


def proximal_route(problem: Problem) -> Route:
    data = problem.training.in_memory()
    return Route.PROXIMAL if data is None or _whole_hessian_pays(problem, data) else Route.WORKING_SET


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
