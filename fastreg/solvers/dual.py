"""Dual coordinate descent, for an L2 penalty on the hinges, logistic or squared loss. It needs no D × D matrix.

This is LIBLINEAR's method (Hsieh et al. 2008), with shrinking and over-relaxation. The objective is divided by the
largest penalty λ, and column j by √(λⱼ/λ). That gives Σ weight·loss + ½‖w‖² on rows Z, which are X itself where the
penalty is even.
"""

import math
from dataclasses import replace

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.kernels import dual as kernels
from fastreg.kernels.compressed import compressed_arrays
from fastreg.kernels.simd import aligned_zeros
from fastreg.problem.cholesky import EPS
from fastreg.problem.losses.base import DualBox
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Result, Solution, stack
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.threads import blas_threads, checkpoint
from fastreg.solvers.descent.driver import not_converged
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.objective import Objective

MAX_ITER = 5000  # the default limit on sweeps; the plan's fallback takes over long before it
SMALLEST_GAP = 1e-14  # the least relative gap that rounding lets a difference of two objectives show
UNITS_ADVICE = ", or pass standardize=True if the columns' units differ widely"
_SMALLEST_SQUARED_GAP = 1e-28  # the least relative gap under squared loss, where it is computed as a sum of squares
_CHECK_EVERY = 3  # full sweeps before the gap is first checked, and between checks under the plain hinge
_MOST_SWEEPS = 30  # the most sweeps between checks, however few rows are active, unless they are quicker than this:
_BETWEEN_CHECKS_NS = 4e5  # a few times the Python around a check
# A step takes a row's squared length as this share of what it is, and so goes further: over-relaxation. Any share
# over a half converges. This one saves a fifth of the sweeps on hard problems, and costs easy ones little.
_RELAXATION = 0.75
_COUPLING = 0.05  # each extra column adds this share of a usual row's curvature to the dual


class _Extra:
    """The intercept and the weakly penalised columns, as orthogonal columns with a diagonal penalty.

    They take proximal-point steps of size `coupling`. `keep` is the share of its last value that a step is anchored at.
    """

    def __init__(self, objective: Objective, data: Rows, l2: np.ndarray, coupling: float) -> None:
        self.columns, n = objective.weak_columns, data.n_rows
        basis, penalty, self.centre, self.to_coef = np.empty((n, 0)), np.empty(0), np.empty(0), np.empty((0, 0))
        if self.columns.size:
            raw = data.design.select(self.columns).dense() - objective.shift[self.columns]
            self.centre, root = raw.mean(axis=0) * objective.fit_intercept, np.sqrt(l2[self.columns])
            left, values, right = np.linalg.svd((raw - self.centre) / root, full_matrices=False)
            real = values > n * EPS * values[0]
            basis, penalty = left[:, real] * np.sqrt(n), n / values[real] ** 2  # on columns of unit mean square
            self.to_coef = right[real].T * np.sqrt(penalty) / root[:, None]
        if objective.fit_intercept:
            basis, penalty = np.column_stack([basis, np.ones(n)]), np.append(penalty, 0.0)
        self.keep = 1 / (1 + coupling * penalty)
        self.scale = np.sqrt(coupling * self.keep)
        self.matrix, self.penalty = np.ascontiguousarray(basis * self.scale), penalty * self.scale**2

    def write(self, v: np.ndarray, x: np.ndarray) -> None:
        count, weights = self.to_coef.shape[1], v * self.scale
        x[self.columns] = self.to_coef @ weights[:count]
        x[-1] = weights[count:].sum() - self.centre @ x[self.columns]

    def feasible(self, dual: np.ndarray, sign: np.ndarray, box: DualBox, v: np.ndarray) -> np.ndarray | None:
        """Dual values near these whose sums over the columns balance their penalty, if any are found."""
        unbounded = box.lower == -math.inf
        if not self.keep.size:
            return dual
        if not (self.columns.size or unbounded):
            return _balanced(dual, sign)
        room = 1 / box.softness if unbounded else np.minimum(dual, box.upper - dual)
        wanted = self.penalty * v
        system = (self.matrix.T * room) @ self.matrix
        missing = wanted - (dual * sign) @ self.matrix
        change = np.linalg.lstsq(system, missing, rcond=None)[0] if self.columns.size else missing / system[0]
        moved = np.clip(dual + room * sign * self.matrix.dot(change), box.lower, box.upper)
        rounding = sign.size * EPS * (np.abs(moved) @ np.abs(self.matrix))
        return moved if (np.abs((moved * sign) @ self.matrix - wanted) <= rounding).all() else None


def _balanced(dual: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """Scale the heavier class down until Σ sign·dual = 0, which an unpenalised intercept demands."""
    positive = sign > 0
    plus, minus = dual.sum(where=positive), dual.sum(where=~positive)
    return dual * np.where(positive, min(1.0, minus / (plus or 1.0)), min(1.0, plus / (minus or 1.0)))


class _Dual:
    """The dual values of all rows, and the weights w and v that they give."""

    def __init__(self, objective: Objective, data: Rows) -> None:
        n, d, loss = data.n_rows, objective.d, objective.loss
        self.objective, self.unit = objective, objective.l2.max()
        self.y, self.weight = data.y[:, 0] - objective.shift[-1], data.weights / self.unit
        box = loss.dual_box(self.weight)
        assert box is not None
        self.box, l2 = box, objective.l2[:d] / self.unit
        self.root = np.sqrt(l2)
        self.root[objective.weak_columns] = np.inf
        self.rows = compressed_arrays(data.design.standardized(objective.shift[:d], EMPTY, self.root))
        norms = np.empty(n)
        kernels.squared_lengths(self.rows[0], self.rows[2], norms)
        sample = np.sort((norms + box.least_curvature / 2)[:: n // 500 + 1])
        self.extra = _Extra(objective, data, l2, _COUPLING * (sample[sample.size // 2] or 1.0))
        # The sweeps read a row's numbers together, from the table. NumPy is far faster on vectors of their own.
        self.sign = np.ones(n) if loss.quadratic else self.y
        self.aim = self.y if loss.quadratic else np.ones(n)
        self.dual = np.zeros(n)
        norms += np.einsum("ij,ij->i", self.extra.matrix, self.extra.matrix) + 1e-300
        self.table = table = aligned_zeros(n, kernels.FIELDS)
        table[:, kernels.SIGN], table[:, kernels.AIM], table[:, kernels.NORM] = self.sign, self.aim, _RELAXATION * norms
        table[:, kernels.LOWER], table[:, kernels.UPPER] = box.lower, box.upper
        table[:, kernels.SOFTNESS] = box.softness
        self.w = np.zeros(d)
        self._v = np.zeros((2, self.extra.keep.size))  # the extra columns' weights, and their proximal anchor
        self.active, self._swept = np.arange(n), 0
        self.most_sweeps = max(_MOST_SWEEPS, int(_BETWEEN_CHECKS_NS / data.design.shape.sweep()))

    @property
    def v(self) -> np.ndarray:
        """The extra columns' weights, as the last sweep left them."""
        return self._v[1] / self.extra.keep

    def sweep(self, work: int) -> None:
        """Over the active rows, for as long as `work` sweeps over all would take."""
        sweeps = min(work * len(self.table) // max(self.active.size, 1), self.most_sweeps)
        rows = *self.rows, self.table, self.box.entropy, self.active
        kernels.dual_sweeps(*rows, self._swept, sweeps, self.extra.matrix, self.extra.keep, self.w, self._v)
        self._swept += sweeps
        self.dual = self.table[:, kernels.DUAL].copy()

    def check(self) -> tuple[float, float, np.ndarray]:
        """The objective, the relative duality gap, and the rows' margins."""
        v, sign = self.v, self.sign
        feasible, scores, mismatch = (
            self.extra.feasible(self.dual, sign, self.box, v),
            self.extra.matrix.dot(v),
            -self.w,
        )
        factors = np.zeros(sign.size) if feasible is None else feasible * sign
        kernels.scores_and_combination(*self.rows, self.w, factors, scores, mismatch)
        loss, margins = inner(self.weight, self.objective.loss.terms(self.y, scores[:, None])[0]), sign * scores
        value = loss + (inner(self.w, self.w) + inner(self.extra.penalty * v, v)) / 2
        if feasible is None:
            return value * self.unit, 1.0, margins
        gap = self.box.slack(feasible, self.aim, margins, loss) + inner(mismatch, mismatch) / 2
        return value * self.unit, min(gap / value, 1.0) if not gap <= 0 else 0.0, margins

    def shrink(self, margins: np.ndarray) -> None:
        """Rows that are pressed against a bound by more than the largest KKT violation wait for the next check."""
        if self.box.entropy or self.box.lower == -math.inf:
            return
        dual = self.dual
        slope = self.box.softness * dual - (1 - margins)
        outward = np.where(dual == 0, slope, np.where(dual == self.box.upper, -slope, -np.abs(slope)))
        self.active = np.flatnonzero(outward <= -outward.min())

    def point(self) -> np.ndarray:
        x = np.append(self.w / self.root, 0.0)
        self.extra.write(self.v, x)
        return x


def solve_dual(problem: Problem, control: Control, judged_from: float) -> Solution:
    """An iteration is the work of one sweep over all rows.

    After `judged_from` of them, the fit of a smooth loss stops if its rate shows that it would exceed the limit.
    """
    return stack([_solve_one(one, control, judged_from) for one in problem.by_target()])


def _solve_one(problem: Problem, control: Control, judged_from: float) -> Solution:
    rows, loss, limit = problem.training.rows, problem.loss, control.limit(MAX_ITER)
    assert isinstance(rows, Rows)
    data = rows.counted()
    objective = Objective(problem if data is rows else replace(problem, training=Training(data)))
    # A smooth loss's gap is quadratic in the error, as the square of Newton's decrement is.
    tol = max(control.tol**2, _SMALLEST_SQUARED_GAP if loss.quadratic else SMALLEST_GAP) if loss.smooth else control.tol
    history = History("cd", control.verbose, control.scale)
    n_iter, work, gap = 0, _CHECK_EVERY, 1.0
    with blas_threads(4 * data.n_rows * (1 + objective.weak_columns.size) ** 2):  # for the SVD of the extra columns
        dual = _Dual(objective, data)
        while True:
            checkpoint()
            work = min(work, limit - n_iter)
            dual.sweep(work)
            n_iter += work
            before = gap
            value, gap, margins = dual.check()
            history.add(value, gap, np.nan)
            if not gap > tol or n_iter >= limit:
                break
            swept = dual.active.size
            dual.shrink(margins)
            if loss.smooth:  # the gap then falls at a steady rate for each sweep, however few rows are left in it
                needed = work * math.log(tol / gap) / min(math.log(gap / before), -1e-3)
                needed *= dual.active.size / max(swept, 1)
                if n_iter > max(judged_from, _CHECK_EVERY) and n_iter + needed > limit:
                    break
                work = max(1, min(math.ceil(needed), 2 * n_iter, dual.most_sweeps // 2))
    certificate = Certificate("duality_gap", gap, tol)
    result = Result("cd", gap <= tol, n_iter, certificate, "Dual coordinate descent.", history.arrays())
    coef, intercept = objective.unpack(dual.point())
    return Solution(
        coef.copy(), intercept, result, [] if result.converged else [not_converged(result, limit, UNITS_ADVICE)]
    )
