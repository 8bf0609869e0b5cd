"""Choose the solver for least squares and ridge. The rule reads shapes and the tolerance, and times nothing."""

import math
from dataclasses import replace

import numpy as np

from fastreg.core.columns import column_stats
from fastreg.core.data import Arrays
from fastreg.core.machine import TooWideError, square_fits
from fastreg.core.moments import Training
from fastreg.core.objective import Control, Penalty
from fastreg.core.result import Path, Solution, path_of
from fastreg.solvers.cost import Shape, factorisation
from fastreg.solvers.descent.methods import LBFGS, Method
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.wide import WideRidge

_LEAST_BUDGET = 40  # passes at the default tolerance: a failed trial, of about five, then costs little
_DEFAULT_DIGITS = 8


def is_wide(training: Training) -> bool:
    """Whether the N × N system is the smaller one, by enough to matter."""
    data = training.rows
    return training.moments is None and isinstance(data, Arrays) and data.n_features > max(data.n_rows, 64)


def direct_passes(shape: Shape) -> float:
    """The cost of the direct solve, in passes of descent; infinite if it does not fit in memory."""
    system = shape.transposed() if shape.columns > shape.rows else shape
    cost = system.gram() + factorisation(system.columns)
    return cost / shape.gradient(2) if square_fits(system.columns) else math.inf


def fewest_passes(shape: Shape, tol: float) -> float:
    """What L-BFGS needs on uncorrelated columns, where an iteration shrinks the error by √(D/N) or √(N/D)."""
    digits = -math.log10(min(max(tol, 1e-16), 0.1))
    rate = max(abs(math.log10(shape.rows / shape.columns)) / 2, 0.01)
    return max(3 + digits / rate, _LEAST_BUDGET * digits / _DEFAULT_DIGITS)


def solve_squared(
    training: Training, penalty: Penalty, fit_intercept: bool, solver: str | Method, control: Control
) -> Solution:
    """Minimise ‖r‖² + penalty.l2·‖w‖². `solver` is "auto", "cholesky", "qr", "newton" or a descent method."""
    if solver == "auto":
        return _automatic(training, penalty, fit_intercept, control)
    if solver in ("cholesky", "qr"):
        return _direct(training, penalty, fit_intercept, control, qr=solver == "qr")
    from fastreg.solvers.smooth.squared import solve_iteratively

    method = solver if isinstance(solver, Method) else None
    rows = training.source(f"solver={method.name if method else solver!r}")
    return solve_iteratively(rows, penalty, fit_intercept, method, control)


def _direct(
    training: Training, penalty: Penalty, fit_intercept: bool, control: Control, *, qr: bool = False
) -> Solution:
    if isinstance(training.rows, Arrays) and is_wide(training):
        return WideRidge(training.rows, penalty, fit_intercept).solve(penalty.l2, qr=qr)
    rows = training.source("solver='qr'") if qr else training.rows
    return solve_direct(training.summed(), rows, penalty, fit_intercept, qr=qr, n_jobs=control.n_jobs)


def _automatic(training: Training, penalty: Penalty, fit_intercept: bool, control: Control) -> Solution:
    data, why = training.rows, "Chosen as the cheapest for this shape."
    if isinstance(data, Arrays) and data.n_features > 200 and data.y.shape[1] == 1 and training.moments is None:
        shape = Shape.of(data)
        budget = direct_passes(shape)
        # Without a penalty, only the direct solve finds the shortest of many exact fits.
        if fewest_passes(shape, control.tol) < budget < math.inf and (penalty.l2 or shape.rows > shape.columns):
            from fastreg.solvers.smooth.squared import solve_on_budget

            attempt = solve_on_budget(data, penalty, fit_intercept, replace(control, max_iter=None), budget)
            if isinstance(attempt, Solution):
                attempt.result.message = f"L-BFGS, as the direct solve would cost about {budget:.0f} passes."
                return attempt
            why = f"L-BFGS handed over after {attempt} passes, as it would not finish within {budget:.0f} more."
    try:
        solution = _direct(training, penalty, fit_intercept, control)
    except TooWideError:
        if not penalty.l2:
            raise
        solution = solve_squared(training, penalty, fit_intercept, LBFGS(), control)
        why = "No Gram matrix fits in memory."
    solution.result.message = f"{solution.result.message} {why}".strip()
    return solution


def ridge_grid(training: Training, penalty: Penalty, fit_intercept: bool, count: int, eps: float | None) -> np.ndarray:
    """From where every coefficient is shrunk to under 1%, to where the smallest column is barely shrunk."""
    data = training.rows
    stats = column_stats(data) if isinstance(data, Arrays) and training.moments is None else None
    variance, mean, weight = (
        (stats.variance, stats.mean, stats.weight_sum)
        if stats
        else (training.summed()._variance(), training.summed().mean, training.summed().weight_sum)
    )
    squares = weight * (variance + (not fit_intercept) * mean[: variance.size] ** 2) / penalty.weights(variance)[1]
    largest = 100 * squares.sum() or 1.0
    return np.geomspace(
        largest, largest * eps if eps else 1e-4 * squares.min(initial=largest, where=squares > 0), count
    )


def ridge_path(training: Training, penalty: Penalty, fit_intercept: bool, alphas: np.ndarray, control: Control) -> Path:
    """One Gram matrix for all `alphas`, which multiply ``penalty.l2``."""
    penalties = [replace(penalty, l2=penalty.l2 * alpha) for alpha in alphas]
    if isinstance(training.rows, Arrays) and is_wide(training):
        if direct_passes(Shape.of(training.rows)) < 2000:
            wide = WideRidge(training.rows, penalty, fit_intercept)
            return path_of(alphas, [wide.solve(each.l2) for each in penalties])
    elif not isinstance(training.rows, Arrays) or square_fits(training.rows.n_features):
        training.summed()
    return path_of(alphas, [_automatic(training, each, fit_intercept, control) for each in penalties])
