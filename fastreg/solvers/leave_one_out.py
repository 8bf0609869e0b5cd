"""Exact leave-one-out residuals of ridge regression, for all alphas from one factorisation.

Let the weighted, centred X be Q·diag(s)·V' with Q orthonormal, and let c = Q'y and k = α / (s² + α). Leaving
out row i gives the residual (r_i + Σ q_ij·k_j·c_j) / (1 − h_i + Σ q_ij²·k_j), for the least-squares residual r
and leverage h. Where that denominator is lost in rounding, as at leverage 1, the row is refitted.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from fastreg.core.data import Arrays, Mapped, Parts, merge_all
from fastreg.core.factor import EPS, triangular_solve
from fastreg.core.gram import weighted_blocks
from fastreg.core.machine import require_square
from fastreg.core.moments import Training
from fastreg.core.multiplier import Multiplier
from fastreg.core.objective import Control, Penalty
from fastreg.core.scores import scores
from fastreg.core.threads import blas_threads, parallel_map, row_blocks
from fastreg.solvers.auto import is_wide, ridge_path
from fastreg.solvers.direct import solve_direct
from fastreg.solvers.wide import WideRidge

_BLOCK_VALUES = 1 << 16


class LeftOut(NamedTuple):
    """Arrays of shape (alphas, targets), and if they were kept, residuals of shape (N, alphas, targets)."""

    squares: np.ndarray  # Σ weight·residual², left out
    training_squares: np.ndarray
    weight_sum: float
    n_samples: int
    residuals: np.ndarray | None


def leave_one_out(training: Training, alphas: np.ndarray, fit_intercept: bool, keep: bool) -> LeftOut:
    rows = training.source("Leave-one-out")
    route = _wide if is_wide(training) else _tall
    (squares, training_squares, kept, doubtful), weight_sum, n_samples = route(training, alphas, fit_intercept, keep)
    residuals = np.concatenate(kept) if keep else None
    for row, chunk in doubtful:
        rest = Mapped(rows, partial(_without, row)) if route is _tall else rows.map(partial(_without, row))
        path = ridge_path(Training(rest), Penalty(l2=1.0), fit_intercept, alphas, Control(1e-8))
        predicted = scores(chunk.X, path.coefs.reshape(-1, chunk.n_features), path.intercepts.ravel())
        residual = chunk.y[0] - predicted.reshape(path.intercepts.shape)
        squares += chunk.weights[0] * residual**2
        if residuals is not None:
            residuals[row] = residual
    return LeftOut(squares, training_squares, weight_sum, n_samples, residuals)


def _without(row: int, data: Arrays) -> Arrays:
    return data.replace(weight=data.weights * (data.offset + np.arange(data.n_rows) != row))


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
    return vectors, values * (work[1] / work[0])


def _sums(data: Arrays, top: np.ndarray, free: np.ndarray, doubt: float, keep: bool) -> Parts:
    """From the weighted training residuals `top`, N × alphas × targets, and their denominators."""
    training = np.einsum("iat,iat->at", top, top)
    doubtful = np.flatnonzero(~(free.min(axis=1) > doubt))
    free[doubtful] = np.inf
    top /= free[:, :, None]
    kept = [top / np.sqrt(np.where(data.weights > 0, data.weights, 1.0))[:, None, None]] if keep else []
    rows = [(data.offset + int(i), data.take(np.array([i]))) for i in doubtful if data.weights[i] > 0]
    return Parts([np.einsum("iat,iat->at", top, top), training, kept, rows])


def _tall(training: Training, alphas: np.ndarray, fit_intercept: bool, keep: bool) -> tuple[Parts, float, int]:
    rows, moments = training.source(""), training.summed()
    _require_two(moments.n_samples)
    d, targets = moments.n_features, moments.n_targets
    base = solve_direct(moments, rows, Penalty(), fit_intercept, n_jobs=rows.n_jobs)
    if base.result.solver == "cholesky" and base.attributes["condition_"] > 1e3:  # Q would not be orthonormal
        base = solve_direct(moments, rows, Penalty(), fit_intercept, qr=True, n_jobs=rows.n_jobs)
    factor = base.factor
    assert factor is not None
    rank, noise = factor.rank, EPS * factor.condition ** (1 if base.result.solver == "qr" else 2)
    with blas_threads(10 * d**3, rows.n_jobs):
        upper, spread = factor.in_units(), factor.scale.max(initial=0) / factor.scale.min(initial=np.inf)
        U, values = _left_vectors(upper, spread * factor.condition > 1e5)
        shrink = alphas / (values[:, None] ** 2 + alphas)
        pulled = (shrink[:, :, None] * (U.T @ upper @ base.coef.T)[:, None, :]).reshape(rank, alphas.size * targets)
        # One product takes the rows √weight·[x, y, 1] to Q, to r, and to the intercept's part of Q.
        turn = np.zeros((d + targets + 1, rank + targets + 1))
        turn[:d, :rank], turn[:d, rank:-1] = factor.place(triangular_solve(factor.upper, U).T).T, -base.coef.T
        turn[d:-1, rank:-1], turn[-1, -1] = np.eye(targets), fit_intercept / np.sqrt(moments.weight_sum)
    leverage = np.vstack([1 - shrink, np.zeros((targets, alphas.size)), np.ones((1, alphas.size))])
    shift, doubt = moments.mean * fit_intercept, min(max(1e-6, 1e8 * noise), 0.5)
    by_turn, by_pulled, by_leverage = map(Multiplier, (turn, pulled, leverage))

    def on_block(data: Arrays) -> Parts:
        Q = by_turn(next(weighted_blocks(data, shift, 0, data.n_rows, data.n_rows)))
        top = by_pulled(Q)[:, : pulled.shape[1]].reshape(-1, alphas.size, targets) + Q[:, None, rank : rank + targets]
        Q *= Q
        return _sums(data, top, 1 - by_leverage(Q)[:, : alphas.size], doubt, keep)

    def on_chunk(data: Arrays) -> Parts:
        step = max(512, _BLOCK_VALUES // max(d, pulled.shape[1]))
        parts = [data.take(slice(*block)) for block in row_blocks(data.n_rows, 0.04 * d * (d + 2 * alphas.size), 64)]
        with blas_threads(1e6):
            return merge_all(parallel_map(lambda part: merge_all(map(on_block, part.blocks(step))), parts, data.n_jobs))

    return rows.reduce(on_chunk), moments.weight_sum, moments.n_samples


def _wide(training: Training, alphas: np.ndarray, fit_intercept: bool, keep: bool) -> tuple[Parts, float, int]:
    """Q is square here, once the intercept's direction is reflected away, so r = 0 and h = 1 exactly."""
    data = training.rows
    assert isinstance(data, Arrays)
    wide = WideRidge(data, Penalty(), fit_intercept)
    Z, n = wide.Z, wide.stats.n_samples
    _require_two(n)
    require_square(2 * n, "Use cv=10 in place of leave-one-out.")
    mirror = Z.root / np.linalg.norm(Z.root) + np.eye(1, n)[0]
    mirror *= fit_intercept * np.sqrt(2 / (mirror @ mirror))

    def reflect(matrix: np.ndarray) -> np.ndarray:
        return matrix - np.outer(mirror, mirror @ matrix)

    first = int(fit_intercept)
    with blas_threads(n * n * data.n_features, data.n_jobs):
        squares, U = np.linalg.eigh(reflect(reflect(Z.kernel()).T)[first:, first:])
        if squares[0] + alphas.min() < 1e-7 * squares[-1]:
            U, values = _left_vectors(reflect(Z.dense())[first:], graded=True)
            squares = values**2
        Q = np.zeros((data.n_rows, n - first))
        Q[data.weights > 0] = reflect(np.vstack([np.zeros((first, n - first)), U]))
        # The common factor α is left out of k, so that α = 0 gives the limit: the minimum-norm fit.
        floor = squares.max() * EPS**2 + 1e-300
        inverse = 1 / (np.maximum(squares, floor)[:, None] + alphas)
        top = np.einsum(
            "ij,jat->iat", Q, inverse[:, :, None] * (Q[data.weights > 0].T @ Z.y)[:, None, :], optimize=True
        )
        free = (Q * Q) @ inverse
    singular = squares.min() + alphas.min() < 1e-20 * np.median(squares) + floor
    left, trained, kept, doubtful = _sums(data, top, free, np.inf if singular else 0.0, keep)
    return Parts([left, trained * alphas[:, None] ** 2, kept, doubtful]), wide.stats.weight_sum, n
