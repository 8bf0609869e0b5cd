"""Σ weight·loss + ½·Σ l2_j·w_j², as a function of the flattened rows ``[w, b]``, with b the score at `shift`."""

from __future__ import annotations

import copy
import math
from functools import cached_property, partial

import numpy as np

from fastreg.core.columns import ColumnStats, column_stats
from fastreg.core.data import Arrays, Source, joined
from fastreg.core.factor import Factor, cholesky, pivoted_cholesky
from fastreg.core.machine import require_square, square_fits
from fastreg.core.objective import Penalty
from fastreg.core.threads import blas_threads
from fastreg.kernels.losses import MULTINOMIAL, SQUARED
from fastreg.solvers.cost import Shape, factorisation
from fastreg.solvers.descent.line_search import Point, inner
from fastreg.solvers.direct import GRAM_NOISE
from fastreg.solvers.smooth.passes import gradient_and_hessian, gradient_sums, hessian_sums, new_detail, typical_row

_STRIDES = (13, 7, 5)  # prime, so that a sample seldom falls in step with periodic rows
_SAMPLE_ROWS_PER_COLUMN, _SAMPLE_ROWS = 25, 2000
_GATHERED_VALUES = 1_000_000


class SmoothProblem:
    def __init__(self, source: Source, loss: int, count: int, penalty: Penalty, fit_intercept: bool) -> None:
        self.source, self.loss, self.count, self.fit_intercept = source, loss, count, fit_intercept
        self.head = source.head()
        self.d = d = self.head.n_features
        self.shift = np.zeros(d + self.head.y.shape[1])
        if fit_intercept:
            self.shift[:d] = typical_row(self.head)
            if loss == SQUARED:
                self.shift[d:] = self.stats.mean[d:]
        self._whole, self._finite = source, False
        self._detail: tuple[np.ndarray, np.ndarray] | None = None
        self._hessian: tuple[np.ndarray, np.ndarray] | None = None
        self.set_penalty(penalty)

    def set_penalty(self, penalty: Penalty) -> None:
        self.penalty = penalty
        weights = penalty.weights(self.stats.variance if penalty.standardize else np.ones(self.d))
        self.l1, self.l2 = (np.tile(np.append(part, 0.0), self.count) for part in weights)
        self.penalised = bool(penalty.l1 or penalty.l2)
        self.__dict__.pop("sample", None)

    @cached_property
    def stats(self) -> ColumnStats:
        return column_stats(self.source)

    @cached_property
    def shape(self) -> Shape:
        if isinstance(self.source, Arrays):
            return Shape.of(self.source)
        rows = self.source.known_rows or self.stats.n_samples
        return Shape(rows, self.d, self.head.stored * rows // self.head.n_rows, self.head.sparse)

    @cached_property
    def sample(self) -> SmoothProblem | None:
        """The problem on every few rows, with weights that stand for all, where that is enough rows."""
        data = self.source
        if not isinstance(data, Arrays):
            return None
        per_column = _SAMPLE_ROWS_PER_COLUMN * (self.d / (1 + data.stored / data.n_rows) if data.sparse else 1)
        plenty = 1 if data is not self._whole else 6  # the first sample also preconditions the last steps
        for stride in _STRIDES:
            if data.n_rows // stride >= max(plenty * per_column * self.d, _SAMPLE_ROWS):
                part = data.take(slice(stride // 2, None, stride))
                return self._on(part, data.weight_sum / part.weight_sum) if part.weight_sum else None
        return None

    def gathered_sample(self) -> SmoothProblem | None:
        """The same for rows that are not in memory. It takes one pass, and saves several."""
        rows = self.shape.rows
        wanted = min(rows // 10, _GATHERED_VALUES * rows // (self.shape.stored + rows))
        if wanted < max(_SAMPLE_ROWS_PER_COLUMN * self.d, _SAMPLE_ROWS):
            return None
        stride = rows // wanted | 1
        part = joined(self.source.reduce(partial(_every, stride)))
        return self._on(part, stride) if part.weight_sum else None

    def _on(self, part: Arrays, factor: float) -> SmoothProblem:
        sample = copy.copy(self)
        sample.source, sample._detail = part.replace(weight=part.weights * factor), None
        for name in "shape", "sample":
            sample.__dict__.pop(name, None)
        return sample

    def rows(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.count, self.d + 1)

    def pack(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        level = intercept + np.einsum("ij,j->i", coef, self.shift[: self.d]) - self.shift[self.d :]
        return np.column_stack([coef, level * self.fit_intercept]).ravel()

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef, level = self.rows(x)[:, :-1].copy(), self.rows(x)[:, -1]
        return coef, level + self.shift[self.d :] - np.einsum("ij,j->i", coef, self.shift[: self.d])

    def evaluate(self, x: np.ndarray, *, for_hessian: bool = False) -> Point:
        if for_hessian and isinstance(self.source, Arrays):
            detail = new_detail(self.loss, self.count, self.source) if self._detail is None else self._detail[1]
            sums, self._detail = (gradient_sums(self.loss, self.shift, self.rows(x), self.source, detail), (x, detail))
        elif for_hessian and self.hessian_passes() < 8:  # reading the rows again would cost more than it does
            sums, hessian = self.source.reduce(partial(gradient_and_hessian, self.loss, self.shift, self.rows(x)))
            self._hessian = x, hessian
        else:
            sums = self.source.reduce(partial(gradient_sums, self.loss, self.shift, self.rows(x)))
        if not self._finite:
            if not np.isfinite(sums).all():
                self.explain_overflow()
            self._finite = self.source is self._whole
        pull = self.l2 * x
        gradient = sums[:-1] + pull
        if not self.fit_intercept:
            self.rows(gradient)[:, -1] = 0.0
        return Point(x, float(sums[-1]) + inner(pull, x) / 2, gradient)

    def explain_overflow(self) -> None:
        """Name the NaN, or the column too large or too small to square, if there is one."""
        column_stats(self._whole)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        """That of the loss alone. Without an intercept, its rows and columns are 0."""
        require_square(x.size, "Use solver='lbfgs'.")
        detail = self._detail[1] if self._detail is not None and self._detail[0] is x else None
        if self._hessian is not None and self._hessian[0] is x:
            hessian = self._hessian[1].copy()
        else:
            hessian = self.source.reduce(partial(hessian_sums, self.loss, self.shift, self.rows(x), detail=detail))
        if not np.isfinite(hessian.diagonal()).all() or 0 < np.abs(self.shift[self.shift != 0]).min(initial=1) < 1e-100:
            self.explain_overflow()
        if not self.fit_intercept:
            hessian[self.d :: self.d + 1] = hessian[:, self.d :: self.d + 1] = 0.0
        return hessian

    def curvature(self, x: np.ndarray) -> Factor:
        """The factor of the whole Hessian. Steps from it leave dependent columns alone."""
        hessian = self.hessian(x)
        if self.loss == MULTINOMIAL:
            # Adding one vector to every class changes no probability. Steps have no part in that direction,
            # so it may be given any curvature.
            blocks = hessian.reshape(self.count, self.d + 1, self.count, self.d + 1)
            blocks += (np.einsum("kikj->ij", blocks) / self.count**2)[None, :, None, :]
        with blas_threads(x.size**3 / 3, self.source.n_jobs):
            factor = cholesky(hessian, self.l2)
            if factor is None or factor.condition * GRAM_NOISE > 1:
                hessian.flat[:: x.size + 1] += self.l2
                factor = pivoted_cholesky(hessian, GRAM_NOISE * np.sqrt(hessian.diagonal()))
        return factor

    def deficient(self, factor: Factor) -> bool:
        return factor.rank < self.count * (self.d + self.fit_intercept)

    def hessian_passes(self, *, sampled: bool = False) -> float:
        """What a Hessian and its factor cost, in passes for the gradient; infinite if they do not fit."""
        size = self.count * (self.d + 1)
        shape = (self.sample or self).shape if sampled else self.shape
        pairs = self.count * (self.count - 1) // 2 if self.loss == MULTINOMIAL else 1
        cost = pairs * shape.gram() + factorisation(size)
        return cost / self.shape.gradient(self.count) if square_fits(size) else math.inf


def _every(stride: int, data: Arrays) -> list[Arrays]:
    return [data.take(np.arange(-data.offset % stride, data.n_rows, stride))]


def newton_step(factor: Factor, gradient: np.ndarray) -> np.ndarray:
    with blas_threads(factor.rank**2 / 20):
        return factor.solve(gradient[None])[0]
