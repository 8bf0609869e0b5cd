"""The plan for squared loss, which has direct solves beside the iterative ones."""

import math

from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.machine import square_fits
from fastreg.solvers.plan.columns import on_columns
from fastreg.solvers.plan.conditions import ALWAYS_GRAM, has_dual, is_wide, possible
from fastreg.solvers.plan.routes import Plan, Route, StartFrom
from fastreg.solvers.plan.sizes import DUAL_TALLEST, direct_passes, is_tiny

# Least squares and ridge
# If a direct solve costs more passes than this, descent is far faster even with its checks of rank.
_DEAR_DIRECT_PASSES = 1000
_KEPT_ROWS_SHARE = 4  # X is copied for later standard errors only if its Gram matrix has this many times its values
_WIDE_PATH_PASSES = 2000  # passes that the N × N system may cost along a path, as L-BFGS would start anew at each alpha
_LEAST_PASSES = 5  # the fewest passes that L-BFGS takes for each digit; a direct solve that costs less always wins
_LEAST_SPARSE_PASSES = 2.5  # the fewest passes for each digit on sparse columns, which are seldom as correlated
_DUAL_PASSES = 20  # the fewest passes that the sweeps and checks of dual coordinate descent cost
_DUAL_ROW_LENGTH = 3.0  # a row's mean squared length over the penalty, past which L-BFGS is faster on tall X
_WIDE_DUAL_ROW_LENGTH = 50.0  # that ratio's limit for wide X, where the dual does better as rows are nearly independent

# The lasso. A Gram matrix costs about D/30 passes; working sets take some 25 for one alpha, and 130 for a path.
_GRAM_ONE_ALPHA = 800  # columns, up to which one fit is faster on the Gram matrix
_GRAM_PATH = 4000  # columns, up to which a path is faster on the Gram matrix
_GRAM_SPARSE_PATH = 2000  # columns, up to which a path on sparse X is faster on the Gram matrix
_TINY_GRAM = 200  # columns, up to which a few rows are fitted on the Gram matrix even if X is wide
_THIN_COLUMNS = 700  # from this many columns, a very sparse X can be much smaller than its Gram matrix
_THIN_GRAM = 12  # entries of the Gram matrix for each value of X, past which sweeps on X itself are faster
_SCREENED_WORK = 5e9  # the least N·D² at which a sample guesses the support; on less, a wrong guess costs too much
# With fewer columns no support is guessed, since reading X costs as much as its whole Gram matrix.
_SCREENED_COLUMNS = 150
SCREENED_SAMPLE = 32  # the support is guessed from one row in this many


def for_least_squares(problem: Problem, control: Control, path: bool) -> Plan:
    """With no penalty. Of many exact fits, only the direct solves find the shortest."""
    data, direct = problem.training.in_memory(), Route.WIDE if is_wide(problem) else Route.DIRECT
    if data is None or path or control.solver != "auto":
        return Plan(direct)
    shape = data.design.shape
    if not square_fits(min(shape.rows, shape.columns)):
        return Plan(Route.DESCENT)
    if shape.sparse and direct is Route.DIRECT and shape.stored < shape.columns**2 / _KEPT_ROWS_SHARE:
        dear = direct_passes(shape) > _DEAR_DIRECT_PASSES * data.y.shape[1]
        return Plan(Route.DESCENT, fallback=Route.DIRECT) if dear and problem.may_defer_inference else Plan(direct)
    return Plan(direct)


def for_ridge(problem: Problem, control: Control, path: bool) -> Plan:
    training, wide = problem.training, is_wide(problem)
    data, direct = training.in_memory(), Route.WIDE if wide else Route.DIRECT
    by_descent = Plan(Route.NEWTON, StartFrom.SCALES)
    if control.solver != "auto" or training.rows is None or training.moments is not None or training.has_row_products:
        return Plan(direct)
    if data is None or (path and not wide):
        return Plan(direct) if square_fits(training.columns()[0]) else by_descent
    if path:
        return Plan(direct) if direct_passes(data.design.shape) < _WIDE_PATH_PASSES else by_descent
    if _dual_pays(problem, data):
        return Plan(Route.DUAL)
    return by_descent if _descent_pays(problem, control.tol) else Plan(direct)


def _dual_pays(problem: Problem, data: Rows) -> bool:
    """A sweep of the dual shrinks the error by about the share that a row's squared length has beside the penalty."""
    shape = data.design.shape
    if shape.rows > DUAL_TALLEST * shape.columns:
        return False
    if not (shape.sparse and has_dual(problem) and direct_passes(shape) > _DUAL_PASSES * data.y.shape[1]):
        return False
    stats = problem.training.stats()
    l2 = problem.penalty.for_sum(stats.weight_sum).weights(stats.variance)[1]
    longest = _WIDE_DUAL_ROW_LENGTH if is_wide(problem) else _DUAL_ROW_LENGTH
    return (stats.squares[: shape.columns] / l2).sum() <= longest * shape.rows


def _descent_pays(problem: Problem, tol: float) -> bool:
    """Whether L-BFGS is likely to beat the direct solve of a ridge problem."""
    data = problem.training.in_memory()
    assert data is not None
    shape, digits = data.design.shape, -math.log10(min(max(tol, 1e-16), 0.1))
    passes_per_digit = direct_passes(shape) / (data.y.shape[1] * digits)
    if passes_per_digit <= (_LEAST_SPARSE_PASSES if shape.sparse else _LEAST_PASSES):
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


def for_lasso(problem: Problem, control: Control, path: bool) -> Plan:
    data = problem.training.in_memory()
    if data is None or data.n_features <= (_TINY_GRAM if is_tiny(data.design.shape) else ALWAYS_GRAM):
        return Plan(Route.GRAM)
    n, d, stored, sparse = data.design.shape
    if d > _THIN_COLUMNS and d * d > _THIN_GRAM * stored and (problem.penalty.l2 or n >= 2 * d) and problem.penalty.l1:
        return on_columns(problem, control)  # few sweeps are needed, and each is far cheaper on the columns
    most = _GRAM_ONE_ALPHA
    if path or not (problem.penalty.l1 or problem.penalty.group):
        most = _GRAM_SPARSE_PATH if sparse else _GRAM_PATH
    if n < d or d > most:
        return on_columns(problem, control)
    large = n * d * d >= _SCREENED_WORK and _SCREENED_COLUMNS <= d <= n // SCREENED_SAMPLE
    screened = Plan(Route.GRAM, StartFrom.SAMPLE)
    return screened if large and not (path or sparse) and screened in possible(problem) else Plan(Route.GRAM)
