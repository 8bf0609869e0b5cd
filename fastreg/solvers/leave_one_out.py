"""Exact leave-one-out residuals of ridge regression, for all alphas from one factorisation.

Let the weighted, centred X be Q·diag(s)·V' with Q orthonormal, and let c = Q'y and k = α / (s² + α). Leaving
out row i gives the residual (r_i + Σ q_ij·k_j·c_j) / (1 − h_i + Σ q_ij²·k_j), for the least-squares residual r
and leverage h. Where that denominator is lost in rounding, as at leverage 1, the row is refitted.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.design.inputs import finite_scores
from fastreg.design.multiplier import Multiplier
from fastreg.kernels import tridiagonal
from fastreg.problem.cholesky import EPS, triangular_solve
from fastreg.problem.gram import weighted_blocks
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Mapped, Parts, Rows, merge_all
from fastreg.runtime.deferred import scipy
from fastreg.runtime.machine import require_square
from fastreg.runtime.threads import blas_threads, parallel_map, row_blocks, serial_blas
from fastreg.solvers.direct import TOLERANCE, solve_direct
from fastreg.solvers.path import PathDriver
from fastreg.solvers.plan.conditions import is_wide
from fastreg.solvers.small import solve_small_rows
from fastreg.solvers.wide import Standardized, WideRidge

_ORTHONORMAL = 1e3  # up to this condition number, the Q from a Cholesky factor is orthonormal to ten digits
_SQUARED = 1e3  # the spread of singular values up to which their squares, as eigenvalues, keep ten digits
_GRADED = 1e6  # the spread of singular values up to which the usual SVD keeps ten digits of the small ones
_KERNEL_RANGE = 1e-7  # an eigenvalue of ZZ' below this share of the largest has too few digits
_DOUBT = 1e-6  # a denominator below this is mostly rounding
_BLOCK_VALUES = 1 << 16  # values of X at a time, which stay in cache across the products
_FOLDS_INSTEAD = "Use cv=10 in place of leave-one-out."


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
        path = PathDriver(ridge, Control(TOLERANCE)).follow(alphas)[0]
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


def _left_vectors(matrix: np.ndarray, alpha: float, condition: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
    """U and s of a matrix no taller than it is wide, by the cheapest method that keeps the digits of each s² + α.

    Jacobi's method is the dearest, and keeps a small s accurate beside a huge one.
    """
    spread = min(condition, np.linalg.norm(matrix) / math.sqrt(alpha)) if alpha else condition
    if spread <= _SQUARED or not matrix.size:
        squares, vectors = np.linalg.eigh(matrix @ matrix.T)
        return vectors, np.sqrt(np.maximum(squares, 0.0))
    if spread <= _GRADED:
        return np.linalg.svd(matrix, full_matrices=False)[:2]
    values, _, vectors, work, _, _ = scipy.linalg.lapack.dgejsv(
        matrix.T, joba=2, jobu=3, jobv=0, jobr=0, jobt=0, jobp=0
    )
    return vectors, values * (work[0] / work[1])


def _sums(data: Rows, top: np.ndarray, free: np.ndarray, doubt: float, keep: bool) -> Parts:
    """From the weighted training residuals `top`, N × alphas × targets, and their denominators."""
    training = np.einsum("iat,iat->at", top, top)
    doubtful = np.unique(np.flatnonzero(~(free > doubt)) // free.shape[1])  # rows, found without a pass along each
    free[doubtful] = np.inf
    top /= free[:, :, None]
    kept = [top / np.sqrt(np.where(data.weights > 0, data.weights, 1.0))[:, None, None]] if keep else []
    rows = [(data.first_row + int(i), data.take(np.array([i]))) for i in doubtful if data.weights[i] > 0]
    return Parts([np.einsum("iat,iat->at", top, top), training, kept, rows])


def _least_squares(problem: Problem) -> Solution:
    """With a factor that makes the columns orthonormal."""
    rows = problem.training.source("")
    found = solve_small_rows(rows, problem.fit_intercept) or solve_direct(problem, n_jobs=rows.n_jobs)
    assert found.factor is not None
    if found.result.solver == "cholesky" and found.factor.condition > _ORTHONORMAL:
        return solve_direct(problem, qr=True, n_jobs=rows.n_jobs)
    return found


def _tall(problem: Problem, alphas: np.ndarray, keep: bool) -> tuple[Parts, float, int]:
    require_square(problem.training.columns()[0], _FOLDS_INSTEAD)
    rows, moments, fit_intercept = problem.training.source(""), problem.training.summed(), problem.fit_intercept
    _require_two(moments.n_samples)
    d, targets = moments.n_features, moments.n_targets
    base = _least_squares(problem)
    factor = base.factor
    assert factor is not None
    rank, noise = factor.rank, EPS * factor.condition ** (1 if base.result.solver == "qr" else 2)
    with blas_threads(10 * d**3, rows.n_jobs):
        upper, spread = factor.in_units(), factor.scale.max(initial=0) / factor.scale.min(initial=np.inf)
        U, values = _left_vectors(upper, alphas.min(), spread * factor.condition)
        shrink = alphas / (values[:, None] ** 2 + alphas)
        shrinkage = (shrink[:, :, None] * (U.T @ upper @ base.coef.T)[:, None, :]).reshape(rank, alphas.size * targets)
        # One product takes the rows √weight·x to Q and to their fitted values.
        turn = np.hstack([factor.place(triangular_solve(factor.upper, U).T).T, base.coef.T])
    leverage = 1 - shrink
    shift, doubt = moments.mean * fit_intercept, min(max(_DOUBT, 1e8 * noise), 0.5)
    by_turn, by_shrinkage, by_leverage = map(Multiplier, (turn, shrinkage, leverage))

    def on_block(data: Rows) -> Parts:
        block = next(weighted_blocks(data, shift, data.n_rows))
        Q = by_turn(block)
        residuals = block[:, d : d + targets] - Q[:, rank : rank + targets]
        top = by_shrinkage(Q)[:, : shrinkage.shape[1]].reshape(-1, alphas.size, targets) + residuals[:, None]
        Q *= Q
        beside_intercept = 1 - fit_intercept * data.weights / moments.weight_sum
        return _sums(data, top, beside_intercept[:, None] - by_leverage(Q)[:, : alphas.size], doubt, keep)

    def on_chunk(data: Rows) -> Parts:
        step = max(512, _BLOCK_VALUES // max(d, shrinkage.shape[1]))
        parts = [data.take(slice(*block)) for block in row_blocks(data.n_rows, 0.04 * d * (d + 2 * alphas.size), 64)]
        with serial_blas():
            return merge_all(parallel_map(lambda part: merge_all(map(on_block, part.blocks(step))), parts, data.n_jobs))

    return rows.reduce(on_chunk), moments.weight_sum, moments.n_samples


class _Tridiagonal(NamedTuple):
    """ZZ' = basis' · T · basis, for orthonormal rows that leave out the intercept's direction."""

    basis: np.ndarray
    diagonal: np.ndarray
    beside: np.ndarray
    apart: np.ndarray  # the columns of Z that were kept out, each in a column


def _reduced(wide: WideRidge) -> _Tridiagonal:
    """That is the first half of the work of finding eigenvectors, and all that a solve for each alpha needs."""
    lapack, kernel, Z = scipy.linalg.lapack, wide.kernel, wide.Z
    n = len(kernel)
    packed, diagonal, beside, scalars, _ = lapack.dsytrd(kernel.T, lower=True, lwork=64 * n)
    basis = np.zeros((n, n))
    basis[0, 0] = 1.0
    basis[1:, 1:] = lapack.dorgqr(packed[1:, :-1], scalars, lwork=64 * n, overwrite_a=True)[0].T
    if Z.centred:
        unit = Z.root / np.linalg.norm(Z.root)
        scipy.linalg.blas.dger(-1.0, unit, basis @ unit, a=basis.T, overwrite_a=True)
    apart = Z.columns_apart() if Z.apart.size else np.empty((n, 0))
    return _Tridiagonal(basis, diagonal, beside, apart)


def _keeps_its_digits(system: _Tridiagonal, alpha: float) -> bool:
    """Whether every eigenvalue of T + αI is above a share of the largest: with that taken off, it still factors."""
    largest, factor = system.diagonal.max() + 2 * np.abs(system.beside).max(), np.empty((2, system.diagonal.size))
    tridiagonal.factor_shifted(system.diagonal, system.beside, alpha - _KERNEL_RANGE * largest, factor)
    return bool(np.isfinite(factor).all())


def _from_singular_values(Z: Standardized, least_alpha: float) -> _Tridiagonal:
    """From Z itself, where ZZ' has lost its small eigenvalues. The intercept's direction is first reflected away."""
    n, first = Z.root.size, int(Z.centred)
    mirror = Z.root / np.linalg.norm(Z.root) + np.eye(1, n)[0]
    mirror *= Z.centred * np.sqrt(2 / (mirror @ mirror))

    def reflect(matrix: np.ndarray) -> np.ndarray:
        return matrix - np.outer(mirror, mirror @ matrix)

    U, values = _left_vectors(reflect(Z.dense())[first:], least_alpha)
    basis = np.ascontiguousarray(reflect(np.vstack([np.zeros((first, n - first)), U])).T)
    floor = (values.max() * EPS) ** 2 + 1e-300
    return _Tridiagonal(basis, np.maximum(values**2, floor), np.zeros(n), np.empty((n, 0)))


def _wide(problem: Problem, alphas: np.ndarray, keep: bool) -> tuple[Parts, float, int]:
    """With G = (ZZ' + αI)⁻¹, row i's residual is (Gy)_i / G_ii. At α = 0 that is the limit: the minimum-norm fit."""
    data = problem.training.rows
    assert isinstance(data, Rows)
    n = problem.training.stats().n_samples
    _require_two(n)
    require_square(2 * n, _FOLDS_INSTEAD)
    wide = WideRidge(problem)
    Z, counted = wide.Z, data.weights > 0
    top, free = np.zeros((data.n_rows, alphas.size, Z.y.shape[1])), np.zeros((data.n_rows, alphas.size))
    with blas_threads(n**3, data.n_jobs):
        system, singular = _reduced(wide), False
        if not _keeps_its_digits(system, alphas.min()):
            system = _from_singular_values(Z, alphas.min())
            squares = system.diagonal
            singular = squares.min() + alphas.min() < 1e-20 * np.median(squares) + 2 * (squares.max() * EPS**2 + 1e-300)
        turned = system.basis @ np.hstack([Z.y, system.apart])
    with serial_blas():
        found = parallel_map(partial(_at_alpha, system, turned), alphas.tolist(), data.n_jobs)
    for a, (products, diagonal) in enumerate(found):
        top[counted, a], free[counted, a] = products.T, diagonal
    left, trained, kept, doubtful = _sums(data, top, free, np.inf if singular else 0.0, keep)
    return Parts([left, trained * alphas[:, None] ** 2, kept, doubtful]), wide.stats.weight_sum, n


def _at_alpha(system: _Tridiagonal, turned: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Gy for each target, and G's diagonal. `turned` holds y and then the columns that are apart, in T's basis."""
    factor, whitened, apart = np.empty((2, len(turned))), np.empty_like(turned), system.apart.shape[1]
    targets = turned.shape[1] - apart
    tridiagonal.factor_shifted(system.diagonal, system.beside, alpha, factor)
    tridiagonal.whiten(factor, turned, whitened)
    if apart:  # Woodbury's identity brings those columns in, through an orthonormal basis for them
        whitened[:, targets:] = np.linalg.qr(np.vstack([whitened[:, targets:], np.eye(apart)]))[0][: len(turned)]
    sums = np.zeros((turned.shape[1] + 2, system.basis.shape[1]))
    tridiagonal.whitened_sums(factor, system.basis, whitened, sums)
    products, spread, diagonal = sums[:targets], sums[targets:-2], sums[-2]
    if not apart:
        return products, diagonal
    left = diagonal - np.einsum("ki,ki->i", spread, spread)
    products = products - whitened[:, :targets].T @ whitened[:, targets:] @ spread
    return products, np.where(left > _DOUBT * diagonal, left, 0.0)
