"""A triangular factor of a Gram matrix, with its rank, its condition and its null space."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastreg.kernels.cholesky import factor_in_place, inverse_norm, solve_factored, solve_lower
from fastreg.kernels.normal_equations import equilibrate
from fastreg.runtime.deferred import scipy
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads

EPS = 2.0**-52
GRAM_NOISE = 4.5e-7  # the square root of the rounding error in a cross-product of long columns
QR_NOISE = 256 * EPS  # what QR leaves of a dependent column, as a share of its length
_KERNEL_COLUMNS = 480  # up to this size the kernel factors faster than LAPACK, which packs its blocks for the cache
_KERNEL_SOLVES = 5  # up to this many right-hand sides, one at a time is faster than LAPACK's packing of the factor
_KERNEL_SOLVE_WORK = 50_000  # right-hand sides × size², past which LAPACK's blocked solve of several is faster


@pickled_by_name
@dataclass(eq=False)
class TriangularFactor:
    """R with R'R = Z'Z, for Z the `kept` columns of X divided by `scale`.

    The other columns are `dependent`, with ``X[:, dependent] = X[:, kept] @ mix``.
    """

    upper: np.ndarray
    scale: np.ndarray
    condition: float  # of Z with unit columns, estimated in the 1-norm
    kept: np.ndarray | None = None  # None: all columns, in order
    dependent: np.ndarray | None = None
    mix: np.ndarray | None = None

    @property
    def rank(self) -> int:
        return self.scale.size

    @property
    def size(self) -> int:
        return self.rank + (0 if self.dependent is None else self.dependent.size)

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Solve X'X w = rhs for each row of `rhs`, with the dependent columns left at 0."""
        if self.kept is None:
            return self._solve_unit(rhs / self.scale) / self.scale
        out = np.zeros_like(rhs)
        if self.rank:
            out[:, self.kept] = self._solve_unit(rhs[:, self.kept] / self.scale) / self.scale
        return out

    def _solve_unit(self, rhs: np.ndarray) -> np.ndarray:
        if not rhs.size:
            return rhs
        if len(rhs) > _KERNEL_SOLVES and rhs.size * self.rank > _KERNEL_SOLVE_WORK:
            return scipy.linalg.lapack.dpotrs(self.upper, rhs.T)[0].T
        solved = np.array(rhs, order="C")
        solve_factored(np.ascontiguousarray(self.upper.T), solved)
        return solved

    def place(self, basic: np.ndarray) -> np.ndarray:
        """Rows of coefficients of Z, as coefficients of X."""
        out = np.zeros((len(basic), self.size))
        out[:, slice(None) if self.kept is None else self.kept] = basic / self.scale
        return out

    def involved(self) -> np.ndarray:
        """Every column that takes part in a linear dependence."""
        if self.mix is None or self.kept is None or self.dependent is None:
            return np.empty(0, dtype=int)
        return np.union1d(self.dependent, self.kept[self.mix.any(axis=1)])

    def in_units(self) -> np.ndarray:
        """R, rank × D, with R'R = X'X."""
        out = self.place(self.upper * self.scale**2)
        if self.mix is not None:
            out[:, self.dependent] = out[:, self.kept] @ self.mix
        return out

    def basic(self, coef: np.ndarray) -> np.ndarray:
        """Rows that predict as those of `coef` do, with the dependent columns at 0."""
        out = coef.copy()
        if self.mix is not None:
            out[:, self.kept] += coef[:, self.dependent] @ self.mix.T
            out[:, self.dependent] = 0.0
        return out

    def minimum_norm(self, coef: np.ndarray) -> np.ndarray:
        """The shortest rows w that predict as the rows of `coef`, from `solve`, do."""
        if self.mix is None or self.kept is None or self.dependent is None or not self.mix.any():
            return coef
        sharing, used = self.mix.any(axis=1), self.mix.any(axis=0)
        mix, kept = self.mix[np.ix_(sharing, used)], self.kept[sharing]
        # w lies in the span of [I; mix']. Sorted rows and pivoting keep QR stable whatever the columns' units.
        span = np.vstack([np.eye(kept.size), mix.T])
        order = np.argsort(-np.abs(span).max(axis=1))
        q, r, pivots = scipy.linalg.qr(
            span[order], mode="economic", pivoting=True, overwrite_a=True, check_finite=False
        )
        spread = (q @ triangular_solve(r, coef[:, kept[pivots]].T, transpose=True))[np.argsort(order)[kept.size :]]
        out = coef.copy()
        out[:, self.dependent[used]] = spread.T
        out[:, kept] -= (mix @ spread).T
        return out

    def inverse(self) -> np.ndarray:
        """The matrix that `solve` applies."""
        upper = np.triu(scipy.linalg.lapack.dpotri(self.upper)[0]) if self.rank else self.upper
        whole = (upper + np.triu(upper, 1).T) / self.scale / self.scale[:, None]
        if self.kept is None:
            return whole
        out = np.zeros((self.size, self.size))
        out[np.ix_(self.kept, self.kept)] = whole
        return out

    def inverse_root(self) -> np.ndarray:
        """A, rank × D, with A'A the pseudo-inverse of X'X."""
        return self.minimum_norm(self.place(triangular_inverse(self.upper).T))


def triangular_solve(upper: np.ndarray, rhs: np.ndarray, *, transpose: bool = False) -> np.ndarray:
    """LAPACK's wakes BLAS's threads for a system of any size, which then spin beside the passes that follow."""
    if not rhs.size:
        return rhs
    if rhs.size * len(upper) > _KERNEL_SOLVE_WORK:
        with blas_threads(rhs.size * len(upper), None):
            return scipy.linalg.lapack.dtrtrs(upper, rhs, trans=int(transpose))[0]
    solved = np.array(rhs.T, np.float64, order="C")
    solve_lower(np.ascontiguousarray(upper.T), not transpose, solved.reshape(-1, len(upper)))
    return solved.T


def triangular_inverse(upper: np.ndarray) -> np.ndarray:
    work = len(upper) ** 3
    if work <= _KERNEL_SOLVE_WORK:
        return triangular_solve(upper, np.eye(len(upper)))
    with blas_threads(work / 3, None):
        return np.triu(scipy.linalg.lapack.dtrtri(upper)[0])


def cholesky(gram: np.ndarray, ridge: np.ndarray | float = 0.0) -> TriangularFactor | None:
    """Factor ``gram + diag(ridge)`` at unit diagonal, or None if it is not positive definite.

    Columns of zeros are set aside as dependent.
    """
    d = len(gram)
    if not d:
        return TriangularFactor(np.empty((0, 0)), np.empty(0), 1.0)
    ridge = ridge if isinstance(ridge, np.ndarray) else np.full(d, float(ridge))
    scale, unit = np.empty(d), np.empty((d, d))
    norm = equilibrate(gram, ridge, scale, unit)
    if norm < 0:
        diagonal = gram.diagonal() + ridge
        kept, zero = np.flatnonzero(diagonal), np.flatnonzero(diagonal == 0)
        factor = cholesky(gram[np.ix_(kept, kept)], ridge[kept])
        if factor is not None:
            factor.kept, factor.dependent, factor.mix = kept, zero, np.zeros((kept.size, zero.size))
        return factor
    if d <= _KERNEL_COLUMNS:
        upper, failed = unit.T, not factor_in_place(d, unit)
    else:
        upper, failed = scipy.linalg.lapack.dpotrf(unit.T, overwrite_a=True)
    condition = math.nan if failed else math.sqrt(norm * inverse_norm(d, upper.T, np.empty(d)))
    return TriangularFactor(upper, scale, condition) if condition < math.inf else None


def pivoted_cholesky(gram: np.ndarray, noise: np.ndarray) -> TriangularFactor:
    """A rank-revealing factor. A column is dependent if the others explain it to within its `noise`."""
    noise = np.where(noise > 0, noise, 1.0)
    scaled = gram / noise / noise[:, None]
    largest = scaled.diagonal().max(initial=0.0)
    upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, tol=1.0, overwrite_a=True)
    return _reveal(np.triu(upper[: rank if largest > 1 else 0]), pivots - 1, noise)


def pivoted_qr(matrix: np.ndarray, targets: np.ndarray, noise: np.ndarray) -> tuple[TriangularFactor, np.ndarray]:
    """The same from the rows of `matrix`, which does not square the condition. Also returns Q'·targets."""
    noise = np.where(noise > 0, noise, 1.0)
    rotated, upper, pivots = scipy.linalg.qr_multiply(matrix / noise, targets.T, pivoting=True, overwrite_a=True)
    rank = int(np.cumprod(np.abs(upper.diagonal()) > 1).sum())
    return _reveal(upper[:rank], pivots, noise), rotated.T[:rank]


def _reveal(trapezoid: np.ndarray, pivots: np.ndarray, noise: np.ndarray) -> TriangularFactor:
    """Split the leading rows of a pivoted factor, in units of each column's noise, into a `TriangularFactor`."""
    rank = len(trapezoid)
    kept, dependent = pivots[:rank], pivots[rank:]
    upper, rest = trapezoid[:, :rank], trapezoid[:, rank:]
    norms = np.linalg.norm(upper, axis=0)
    unit, inverse = np.asfortranarray(upper / norms), triangular_inverse(upper)
    condition = 1.0
    if rank:
        condition = math.sqrt(np.linalg.norm(unit.T @ unit, 1) * inverse_norm(rank, unit.T, np.empty(rank)))
    mix = triangular_solve(upper, rest)
    # An entry that noise alone could explain must be exactly 0: times the huge coefficient of a column in
    # tiny units, it would move the minimum-norm solution.
    spread = np.linalg.norm(inverse, axis=1)
    real = np.abs(mix) > spread[:, None]
    cleaned = mix * real
    for j in np.flatnonzero(np.linalg.norm(upper @ cleaned - rest, axis=0) > 0.1):
        free, zero = real[:, j], ~real[:, j]
        if free.sum() <= zero.sum():
            cleaned[free, j] = np.linalg.lstsq(unit[:, free], rest[:, j], rcond=EPS)[0] / norms[free]
        else:  # the same fit from the smaller system: the least change that makes those entries 0
            change = np.linalg.lstsq(inverse[zero] / spread[zero, None], mix[zero, j] / spread[zero], rcond=EPS)[0]
            cleaned[:, j] = (mix[:, j] - inverse @ change) * free
        if np.linalg.norm(upper @ cleaned[:, j] - rest[:, j]) > 1:
            cleaned[:, j] = mix[:, j]
    return TriangularFactor(
        unit, noise[kept] * norms, condition, kept, dependent, cleaned * noise[dependent] / noise[kept, None]
    )


def storage_noise(squares: np.ndarray, raw_squares: np.ndarray, epsilon: float, floor: float) -> np.ndarray:
    """The norm of each column's own error: rounding of its stored values, plus `floor` of its length."""
    return (epsilon + 3 * EPS) * np.sqrt(raw_squares) + floor * np.sqrt(squares)
