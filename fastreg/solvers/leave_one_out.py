"""Exact leave-one-out residuals of ridge regression, for all alphas from one factorisation.

Let the weighted, centred X be Q·diag(s)·V' with Q orthonormal, and let c = Q'y and k = α / (s² + α). Leaving
out row i gives the residual (r_i + Σ q_ij·k_j·c_j) / (1 − h_i + Σ q_ij²·k_j), for the least-squares residual r
and leverage h. Where that denominator is lost in rounding, as at leverage 1, the row is refitted.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.design.inputs import finite_scores
from fastreg.design.multiplier import Multiplier
from fastreg.problem.factor import EPS, triangular_solve
from fastreg.problem.gram import weighted_blocks
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Mapped, Parts, Rows, merge_all
from fastreg.runtime.deferred import scipy
from fastreg.runtime.machine import require_square
from fastreg.runtime.threads import blas_threads, parallel_map, row_blocks, serial_blas
from fastreg.solvers.direct import TOLERANCE, solve_direct
from fastreg.solvers.path import PathDriver
from fastreg.solvers.plan import is_wide
from fastreg.solvers.wide import WideRidge

_ORTHONORMAL = 1e3  # the condition number up to which a Cholesky factor gives a Q that is
_GRADED = 1e5  # the spread of singular values from which the small ones need Jacobi's method
_KERNEL_RANGE = 1e-7  # of the largest eigenvalue of ZZ': a smaller one has too few digits
_DOUBT = 1e-6  # a denominator below this is mostly rounding
_BLOCK_VALUES = 1 << 16


class LeftOut(NamedTuple):
    """Rows of shape (alphas, targets), and if they were kept, residuals of shape (N, alphas, targets)."""

    squares: np.ndarray  # Σ weight·residual², left out
    training_squares: np.ndarray
    weight_sum: float
    n_samples: int
    residuals: np.ndarray | None


def leave_one_out(training: Training, alphas: np.ndarray, fit_intercept: bool, keep: bool) -> LeftOut:
    rows = training.source("Leave-one-out")
    problem = Problem(training, SQUARED_LOSS, Penalty(), fit_intercept)
    route = _wide if is_wide(problem) else _tall
    (squares, training_squares, kept, doubtful), weight_sum, n_samples = route(problem, alphas, keep)
    residuals = np.concatenate(kept) if keep else None
    for row, chunk in doubtful:
        rest = Mapped(rows, partial(_without, row)) if route is _tall else rows.map(partial(_without, row))
        ridge = Problem(Training(rest), SQUARED_LOSS, Penalty(l2=1.0), fit_intercept)
        path = PathDriver(ridge, Control(TOLERANCE)).follow(alphas)
        predicted = finite_scores(chunk.design, path.coefs.reshape(-1, chunk.n_features), path.intercepts.ravel(), 1)
        residual = chunk.y[0] - predicted.reshape(path.intercepts.shape)
        squares += chunk.weights[0] * residual**2
        if residuals is not None:
            residuals[row] = residual
    return LeftOut(squares, training_squares, weight_sum, n_samples, residuals)


def _without(row: int, data: Rows) -> Rows:
    return data.replace(weight=data.weights * (data.first_row + np.arange(data.n_rows) != row))


def _require_two(n_samples: int) -> None:
    if n_samples < 2:
        raise ValueError(f"Leave-one-out needs at least 2 rows with weight, but n_samples={n_samples}.")


def _left_vectors(matrix: np.ndarray, graded: bool) -> tuple[np.ndarray, np.ndarray]:
    """U and s of a matrix no taller than it is wide. Jacobi's method keeps a small s accurate beside a huge one."""
    if not graded or not matrix.size:
        return np.linalg.svd(matrix, full_matrices=False)[:2]
    values, _, vectors, work, _, _ = scipy.linalg.lapack.dgejsv(
        matrix.T, joba=2, jobu=3, jobv=0, jobr=0, jobt=0, jobp=0
    )
    return vectors, values * (work[0] / work[1])


def _sums(data: Rows, top: np.ndarray, free: np.ndarray, doubt: float, keep: bool) -> Parts:
    """From the weighted training residuals `top`, N × alphas × targets, and their denominators."""
    training = np.einsum("iat,iat->at", top, top)
    doubtful = np.flatnonzero(~(free.min(axis=1) > doubt))
    free[doubtful] = np.inf
    top /= free[:, :, None]
    kept = [top / np.sqrt(np.where(data.weights > 0, data.weights, 1.0))[:, None, None]] if keep else []
    rows = [(data.first_row + int(i), data.take(np.array([i]))) for i in doubtful if data.weights[i] > 0]
    return Parts([np.einsum("iat,iat->at", top, top), training, kept, rows])


def _tall(problem: Problem, alphas: np.ndarray, keep: bool) -> tuple[Parts, float, int]:
    rows, moments, fit_intercept = problem.training.source(""), problem.training.summed(), problem.fit_intercept
    _require_two(moments.n_samples)
    d, targets = moments.n_features, moments.n_targets
    base = solve_direct(problem, n_jobs=rows.n_jobs)
    if base.result.solver == "cholesky" and base.attributes["condition_"] > _ORTHONORMAL:
        base = solve_direct(problem, qr=True, n_jobs=rows.n_jobs)
    factor = base.factor
    assert factor is not None
    rank, noise = factor.rank, EPS * factor.condition ** (1 if base.result.solver == "qr" else 2)
    with blas_threads(10 * d**3, rows.n_jobs):
        upper, spread = factor.in_units(), factor.scale.max(initial=0) / factor.scale.min(initial=np.inf)
        U, values = _left_vectors(upper, spread * factor.condition > _GRADED)
        shrink = alphas / (values[:, None] ** 2 + alphas)
        pulled = (shrink[:, :, None] * (U.T @ upper @ base.coef.T)[:, None, :]).reshape(rank, alphas.size * targets)
        # One product takes the rows √weight·x to Q and to their fitted values.
        turn = np.hstack([factor.place(triangular_solve(factor.upper, U).T).T, base.coef.T])
    leverage = 1 - shrink
    shift, doubt = moments.mean * fit_intercept, min(max(_DOUBT, 1e8 * noise), 0.5)
    by_turn, by_pulled, by_leverage = map(Multiplier, (turn, pulled, leverage))

    def on_block(data: Rows) -> Parts:
        block = next(weighted_blocks(data, shift, data.n_rows))
        Q = by_turn(block)
        residuals = block[:, d : d + targets] - Q[:, rank : rank + targets]
        top = by_pulled(Q)[:, : pulled.shape[1]].reshape(-1, alphas.size, targets) + residuals[:, None]
        Q *= Q
        beside_intercept = 1 - fit_intercept * data.weights / moments.weight_sum
        return _sums(data, top, beside_intercept[:, None] - by_leverage(Q)[:, : alphas.size], doubt, keep)

    def on_chunk(data: Rows) -> Parts:
        step = max(512, _BLOCK_VALUES // max(d, pulled.shape[1]))
        parts = [data.take(slice(*block)) for block in row_blocks(data.n_rows, 0.04 * d * (d + 2 * alphas.size), 64)]
        with serial_blas():
            return merge_all(parallel_map(lambda part: merge_all(map(on_block, part.blocks(step))), parts, data.n_jobs))

    return rows.reduce(on_chunk), moments.weight_sum, moments.n_samples


def _wide(problem: Problem, alphas: np.ndarray, keep: bool) -> tuple[Parts, float, int]:
    """Q is square here, once the intercept's direction is reflected away, so r = 0 and h = 1 exactly."""
    data, fit_intercept = problem.training.rows, problem.fit_intercept
    assert isinstance(data, Rows)
    wide = WideRidge(problem)
    Z, n = wide.Z, wide.stats.n_samples
    _require_two(n)
    require_square(2 * n, "Use cv=10 in place of leave-one-out.")
    mirror = Z.root / np.linalg.norm(Z.root) + np.eye(1, n)[0]
    mirror *= fit_intercept * np.sqrt(2 / (mirror @ mirror))

    def reflect(matrix: np.ndarray) -> np.ndarray:
        return matrix - np.outer(mirror, mirror @ matrix)

    first = int(fit_intercept)
    with blas_threads(n * n * (data.n_features + 10 * n), data.n_jobs):
        squares, U = np.linalg.eigh(reflect(reflect(Z.kernel()).T)[first:, first:])
        apart = Z.apart.size > 0
        if squares[0] + alphas.min() < _KERNEL_RANGE * squares[-1]:
            U, values = _left_vectors(reflect(Z.dense())[first:], graded=True)
            squares, apart = values**2, False
        Q = np.zeros((data.n_rows, n - first))
        Q[data.weights > 0] = reflect(np.vstack([np.zeros((first, n - first)), U]))
        # The common factor α is left out of k, so that α = 0 gives the limit: the minimum-norm fit.
        floor = squares.max() * EPS**2 + 1e-300
        inverse = 1 / (np.maximum(squares, floor)[:, None] + alphas)
        turned = Q[data.weights > 0].T @ Z.y
        top = np.einsum("ij,jat->iat", Q, inverse[:, :, None] * turned[:, None, :], optimize=True)
        free = (Q * Q) @ inverse
        if apart:
            _add_columns(Q[data.weights > 0].T @ Z.columns_apart(), Q, inverse, turned, top, free)
    singular = squares.min() + alphas.min() < 1e-20 * np.median(squares) + floor
    left, trained, kept, doubtful = _sums(data, top, free, np.inf if singular else 0.0, keep)
    return Parts([left, trained * alphas[:, None] ** 2, kept, doubtful]), wide.stats.weight_sum, n


def _add_columns(
    columns: np.ndarray, Q: np.ndarray, inverse: np.ndarray, turned: np.ndarray, top: np.ndarray, free: np.ndarray
) -> None:
    """Woodbury's identity, for the `columns` that were kept out of ZZ'. They and y are `turned` into Q's basis."""
    for a, root in enumerate(np.sqrt(inverse).T):
        basis = np.linalg.qr(np.vstack([root[:, None] * columns, np.eye(columns.shape[1])]))[0][: root.size]
        spread = Q @ (root[:, None] * basis)
        top[:, a] -= spread @ (basis.T @ (root[:, None] * turned))
        left = free[:, a] - np.einsum("ij,ij->i", spread, spread)
        free[:, a] = np.where(left > _DOUBT * free[:, a], left, 0.0)
