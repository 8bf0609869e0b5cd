"""Ridge and minimum-norm least squares with more columns than rows: w = Z'(ZZ' + αI)⁻¹y, an N × N system.

A few columns in huge units would drown the others in ZZ'. They stay out of it, and are solved for by generalised
least squares against it.
"""

import math
from functools import cached_property

import numpy as np

from fastreg.design.either_form import as_array
from fastreg.design.scaling import Scaling
from fastreg.kernels.normal_equations import centre_products
from fastreg.problem.cholesky import (
    EPS,
    QR_NOISE,
    TriangularFactor,
    cholesky,
    pivoted_qr,
    storage_noise,
    triangular_solve,
)
from fastreg.problem.problem import Problem
from fastreg.problem.result import Certificate, Result, Solution
from fastreg.problem.rows import Rows
from fastreg.runtime.deferred import scipy
from fastreg.runtime.machine import TooWideError, memory_bytes, require_square
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import TOLERANCE, digits_warning, rank_warning
from fastreg.solvers.qr import upper_factor
from fastreg.solvers.weak_penalty import WEAK_RATIO, lower_median

_MOST_ERROR = 1e-9  # with a larger estimated error, the N × N system has lost too many digits and QR takes over
_QR_COPIES = 8  # the memory that QR takes, in copies of X as a dense matrix
_MOST_APART = 0.25  # the most columns that are kept out of the N × N system, as a share of the number of rows


class Standardized:
    """Z = √weight · (X − centre) / scale and the matching y, for the rows with weight. Z is not stored."""

    def __init__(self, problem: Problem, scale: np.ndarray) -> None:
        rows, stats = problem.training.rows, problem.training.stats()
        assert isinstance(rows, Rows)
        self.data, self.scale, self.centred = rows.counted(), scale, problem.fit_intercept
        self.scaling, self.root = Scaling(stats, self.centred), np.sqrt(self.data.weights)
        self._direction = self.root / math.sqrt(stats.weight_sum)  # of the intercept among the rows, as a unit vector
        self.shift = stats.far_means() if self.centred else np.zeros(scale.size)
        self.y = self._project(self.root[:, None] * (self.data.y - self.scaling.y_centre))
        squares = self.scaling.mean_square / scale**2
        usual = lower_median(squares[squares > 0]) if squares.any() else 0.0
        huge = np.flatnonzero(squares > WEAK_RATIO * self.data.n_rows * usual)
        self.apart = huge if huge.size <= _MOST_APART * self.data.n_rows else huge[:0]
        self._rest_scale = scale.copy()
        self._rest_scale[self.apart] = np.inf

    def _project(self, columns: np.ndarray) -> np.ndarray:
        """Take out what is left of the mean."""
        if self.centred:
            columns -= self._direction[:, None] * np.einsum("i,ij->j", self._direction, columns)
        return columns

    def dense(self) -> np.ndarray:
        return self._project(as_array(self.data.design.standardized(self.shift, self.root, self.scale)))

    def columns_apart(self) -> np.ndarray:
        columns = self.data.design.select(self.apart)
        return self._project(as_array(columns.standardized(self.shift[self.apart], self.root, self.scale[self.apart])))

    def kernel(self) -> np.ndarray:
        """ZZ', without the columns that are kept apart. The null direction of centring is given a usual size."""
        root = self.root if self.data.weight.size else self.root[:0]
        kernel = np.ascontiguousarray(self.data.design.row_gram(self.shift, root, self._rest_scale, self.data.n_jobs))
        if self.centred:
            centre_products(kernel, self._direction, np.empty(len(kernel)))
        return kernel

    def coefficients(self, dual: np.ndarray) -> np.ndarray:
        """Rows of w in the user's units, from columns of dual weights."""
        residuals = self._project(dual).T * self.root
        return self.data.design.correlations(residuals, self.shift, self.data.n_jobs) / self._rest_scale**2


def solve_wide(problem: Problem, *, qr: bool = False) -> Solution:
    return WideRidge(problem).solve(1.0, qr=qr)


class WideRidge:
    """Solves at multiples of the problem's penalty, through the N × N system or, where that loses digits, QR."""

    def __init__(self, problem: Problem) -> None:
        self._training = problem.training
        self.stats = stats = problem.training.stats()
        require_square(stats.n_samples, "Use a penalty and solver='auto'.")
        penalty = problem.penalty.for_sum(stats.weight_sum)
        self.l2, l2 = penalty.l2, penalty.weights(stats.variance)[1]
        self.Z = Standardized(problem, np.sqrt(l2 / penalty.l2) if penalty.l2 else np.ones(stats.n_features))

    @cached_property
    def kernel(self) -> np.ndarray:
        """The training data keep it, for the fit that follows a search."""
        key = self.Z.centred, self.Z.scale.tobytes()
        if self._training.row_products[0] != key:
            self._training.row_products = key, self.Z.kernel()
        return self._training.row_products[1]

    @cached_property
    def pivoted(self) -> tuple[TriangularFactor, np.ndarray]:
        """The factor of Z, and Q'y."""
        Z, stats = self.Z, self.stats
        n, d = stats.n_samples, stats.n_features
        if _QR_COPIES * 8 * n * d > memory_bytes():
            raise TooWideError(
                f"X ({n:,} × {d:,}) is too ill-conditioned for its N × N system and too large for QR. "
                "Use solver='lbfgs'."
            )
        raw = (stats.squares[:d] + stats.weight_sum * stats.x_mean**2) / Z.scale**2
        squares = stats.squares[:d] / Z.scale**2 if Z.centred else raw
        return pivoted_qr(Z.dense(), Z.y, storage_noise(squares, raw, EPS, max(QR_NOISE, n * EPS)))

    def solve(self, strength: float, *, qr: bool = False) -> Solution:
        Z, n, d, alpha = self.Z, self.stats.n_samples, self.stats.n_features, strength * self.l2
        with blas_threads(n * n * (d if qr else n / 3), Z.data.n_jobs):
            factor = None if qr or n <= Z.centred else cholesky(self.kernel, alpha)
            if factor is not None and factor.rank == n and (error := EPS * factor.condition**2) <= _MOST_ERROR:
                solver, rank, how = "cholesky", n - Z.centred, "Cholesky of the N × N system, as D exceeds N."
                coef, involved, condition = self._from_kernel(factor), np.arange(d), factor.condition
            else:
                factor, (coef, condition) = self.pivoted[0], self._from_qr(alpha)
                solver, rank, how = "qr", factor.rank, "Pivoted QR of the rows, as D exceeds N."
                error, involved = EPS * condition, factor.involved()
        warnings: list[Warning] = [] if alpha else [rank_warning(rank, d, involved, Z.data.names, n, Z.centred)]
        if error > TOLERANCE:
            warnings.append(digits_warning(error, condition))
        result = Result(solver, error <= TOLERANCE, 1, Certificate("relative_error", error, TOLERANCE), how)
        attributes = {"rank_": d if alpha else rank, "condition_": condition}
        return Solution(coef, Z.scaling.intercepts(coef), result, warnings, attributes=attributes)

    def _from_kernel(self, factor: TriangularFactor) -> np.ndarray:
        """With K the factored matrix, the columns A that are apart have the v that minimises r'K⁻¹r + ‖v‖²."""
        Z, count = self.Z, self.Z.apart.size
        if not count:
            return Z.coefficients(factor.solve(Z.y.T).T)
        A = Z.columns_apart()
        whitened = triangular_solve(factor.upper, np.hstack([A, Z.y]) / factor.scale[:, None], transpose=True)
        both = upper_factor(np.vstack([whitened, np.eye(count, whitened.shape[1])]))
        v = triangular_solve(both[:count, :count], both[:count, count:])
        coef = Z.coefficients(factor.solve((Z.y - A @ v).T).T)
        coef[:, Z.apart] = v.T / Z.scale[Z.apart]
        return coef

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
