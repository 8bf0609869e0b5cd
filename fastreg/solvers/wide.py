"""Ridge and minimum-norm least squares with more columns than rows: w = Z'(ZZ' + αI)⁻¹y, an N × N system."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from fastreg.core.columns import ColumnStats, column_stats
from fastreg.core.data import Arrays, merge_all
from fastreg.core.factor import EPS, Factor, cholesky, pivoted_qr, storage_noise, triangular_solve
from fastreg.core.gram import raw_gram
from fastreg.core.inputs import NO_WEIGHT
from fastreg.core.machine import TooWideError, memory_bytes, require_square
from fastreg.core.objective import Penalty
from fastreg.core.result import Certificate, Result, Solution
from fastreg.core.threads import blas_threads
from fastreg.solvers.direct import QR_NOISE, TOLERANCE, digits_warning, rank_warning
from fastreg.solvers.qr import upper_factor

_MOST_ERROR = 1e-9  # past this, a column in large units is drowning the others in ZZ'


class Standardized:
    """Z = √weight · (X − mean) / scale and the matching y, for the rows with weight. Z is not stored."""

    def __init__(self, data: Arrays, stats: ColumnStats, scale: np.ndarray, fit_intercept: bool) -> None:
        data, d = data.counted(), data.n_features
        self.data, self.scale, self.centred = data, scale, fit_intercept
        self.mean = stats.mean if fit_intercept else np.zeros_like(stats.mean)
        self.root = np.sqrt(data.weights)
        self.shift = stats.far_means() if fit_intercept else np.zeros(d)
        self.y = self._project(self.root[:, None] * (data.y - self.mean[d:]))
        if data.sparse:
            self.sparse = data.csr(self.shift).multiply(self.root[:, None]).multiply(1 / scale).tocsr()

    def _project(self, columns: np.ndarray) -> np.ndarray:
        """Take out what is left of the mean."""
        if self.centred:
            columns -= np.outer(self.root, self.root @ columns / (self.root @ self.root))
        return columns

    def _strips(self) -> Iterator[np.ndarray]:
        if self.data.X.dtype == np.float64 and not (
            self.shift.any() or self.data.weight.size or (self.scale != 1).any()
        ):
            yield self.data.X
            return
        step = max(4 * self.data.n_rows, (1 << 18) // self.data.n_rows)
        for j in range(0, self.data.n_features, step):
            strip = self.data.X[:, j : j + step] - self.shift[j : j + step]
            if self.data.weight.size:
                strip *= self.root[:, None]
            if (self.scale[j : j + step] != 1).any():
                strip /= self.scale[j : j + step]
            yield strip

    def dense(self) -> np.ndarray:
        return self._project(self.sparse.toarray() if self.data.sparse else np.hstack(list(self._strips())))

    def kernel(self) -> np.ndarray:
        """ZZ'."""
        if self.data.sparse:
            kernel = (self.sparse @ self.sparse.T).toarray()
        else:
            origin = np.zeros(self.data.n_rows)
            strips = (
                Arrays(strip.T, np.empty((strip.shape[1], 0)), NO_WEIGHT, n_jobs=self.data.n_jobs)
                for strip in self._strips()
            )
            kernel = merge_all(raw_gram(strip, origin) for strip in strips)[:-1, :-1]
        return self._project(self._project(kernel).T)

    def coefficients(self, dual: np.ndarray) -> np.ndarray:
        """Rows of w in the user's units, from columns of dual weights."""
        dual = self._project(dual)
        with blas_threads(1e6):
            products = (
                (self.sparse.T @ dual).T
                if self.data.sparse
                else np.hstack([dual.T @ strip for strip in self._strips()])
            )
        return products / self.scale

    def intercept(self, coef: np.ndarray) -> np.ndarray:
        d = self.data.n_features
        return self.mean[d:] - coef @ self.mean[:d]


class WideRidge:
    """Minimises ‖r‖² + α‖w‖² through the N × N system, or through QR where that loses digits."""

    def __init__(self, data: Arrays, penalty: Penalty, fit_intercept: bool) -> None:
        self.stats = stats = column_stats(data)
        require_square(stats.n_samples, "Use solver='lbfgs', which needs none.")
        scale = np.sqrt(replace(penalty, l2=1.0).weights(stats.variance)[1]) if penalty.l2 else np.ones(data.n_features)
        self.Z = Standardized(data, stats, scale, fit_intercept)

    @cached_property
    def _kernel(self) -> np.ndarray:
        Z, kernel = self.Z, self.Z.kernel()
        if Z.centred:  # centring left a null direction, which y has no part in: fill it
            kernel += np.outer(Z.root, Z.root) * (np.trace(kernel) / len(kernel) / self.stats.weight_sum)
        return kernel

    @cached_property
    def pivoted(self) -> tuple[Factor, np.ndarray]:
        """The factor of Z, and Q'y."""
        Z, stats = self.Z, self.stats
        n, d = stats.n_samples, stats.n_features
        if 8 * 8 * n * d > memory_bytes():
            raise TooWideError(
                f"X ({n:,} × {d:,}) is too ill-conditioned for its N × N system and too large for QR. "
                "Use solver='lbfgs'."
            )
        raw = (stats.squares[:d] + stats.weight_sum * stats.x_mean**2) / Z.scale**2
        squares = stats.squares[:d] / Z.scale**2 if Z.centred else raw
        return pivoted_qr(Z.dense(), Z.y, storage_noise(squares, raw, EPS, max(QR_NOISE, n * EPS)))

    def solve(self, alpha: float, *, qr: bool = False) -> Solution:
        Z, n, d = self.Z, self.stats.n_samples, self.stats.n_features
        with blas_threads(n * n * (d if qr else n / 3), Z.data.n_jobs):
            factor = None if qr or n <= Z.centred else cholesky(self._kernel, alpha)
            if factor is not None and factor.rank == n and (error := EPS * factor.condition**2) <= _MOST_ERROR:
                solver, rank, how = "cholesky", n - Z.centred, "Cholesky of the N × N system, as D exceeds N."
                coef, involved, condition = (Z.coefficients(factor.solve(Z.y.T).T), np.arange(d), factor.condition)
            else:
                factor, (coef, condition) = self.pivoted[0], self._from_qr(alpha)
                solver, rank, how = "qr", factor.rank, "Pivoted QR of the rows, as D exceeds N."
                error, involved = EPS * condition, factor.involved()
        warnings: list[Warning] = [] if alpha else [rank_warning(rank, d, involved, Z.data.names, n, Z.centred)]
        if error > TOLERANCE:
            warnings.append(digits_warning(error, condition))
        result = Result(solver, error <= TOLERANCE, 1, Certificate("relative_error", error, TOLERANCE), how)
        attributes = {"rank_": d if alpha else rank, "condition_": condition}
        return Solution(coef, Z.intercept(coef), result, warnings, attributes=attributes)

    def _from_qr(self, alpha: float) -> tuple[np.ndarray, float]:
        """The coefficients, and the condition of the system that gave them."""
        factor, rotated = self.pivoted
        upper, rank, condition = factor.upper, factor.rank, factor.condition
        if alpha and rank:  # w = spread'·v is the shortest w for the kept columns' v: penalise that
            spread = np.sqrt(alpha) * factor.minimum_norm(factor.place(np.eye(rank))).T
            both = upper_factor(np.block([[upper, rotated], [spread, np.zeros((len(spread), rotated.shape[1]))]]))
            upper, rotated = both[:rank, :rank], both[:rank, rank:]
            unit = np.asfortranarray(upper / np.linalg.norm(upper, axis=0))
            condition = scipy.linalg.lapack.dpocon(unit, np.linalg.norm(unit.T @ unit, 1))[0] ** -0.5
        return factor.minimum_norm(factor.place(triangular_solve(upper, rotated).T)) / self.Z.scale, condition
