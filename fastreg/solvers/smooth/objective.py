"""A problem with a smooth loss, as a function of the flattened rows ``[w, b]``, with b the score at `shift`."""

from __future__ import annotations

import copy
import math
from functools import cached_property, partial

import numpy as np

from fastreg.design.cost import Shape, factorisation
from fastreg.design.dense import Dense
from fastreg.design.scaling import ColumnStats, Scaling, times_vector
from fastreg.problem.cholesky import GRAM_NOISE, pivoted_cholesky
from fastreg.problem.columns import column_stats
from fastreg.problem.gram import TINY, own_gram, refuse_sums
from fastreg.problem.losses.base import CoupledLoss
from fastreg.problem.penalty import NO_BOX, Penalty, clipped
from fastreg.problem.problem import Problem
from fastreg.problem.rows import Rows, Source, joined
from fastreg.runtime.machine import require_square, square_fits
from fastreg.solvers.descent.line_search import Iterate, inner
from fastreg.solvers.smooth.passes import (
    Extras,
    curved_rows,
    every_few,
    hessian_from_derivatives,
    loss_sums,
    overreach_sum,
    sums_and_hessian,
)
from fastreg.solvers.weak_penalty import weakly_penalised

Start = tuple[np.ndarray, np.ndarray]  # coefficients and intercepts, a row for each score

_STRIDES = (13, 7, 5)  # prime, so that a sample seldom falls in step with periodic rows
_SAMPLE_ROWS_PER_COLUMN = 25  # the fewest rows a column that give a useful Hessian
_SAMPLE_ROWS = 2000  # the fewest rows in a sample, however few the columns
# The thinnest sample that certifies a fit; it loosens the bound threefold, beside the stride.
_THIN_ROWS_PER_COLUMN = 1.5
# The first sample has this many times the fewest rows, as its Hessian also serves the last steps.
_FIRST_SAMPLE_PLENTY = 6
_GATHERED_VALUES = 1_000_000  # the most values of a stream that are gathered in memory as a sample
# Reading a stream again costs about this many passes, so a cheaper Hessian is made with each gradient.
_REREAD_PASSES = 8
_ORDINARY_SQUARES = 1e40 * TINY**2  # from this sum of squares, not even the last digits of a column underflow
_TINY_SHIFT = 1e-100  # a column whose centre is smaller than this may have squares that underflow


class Objective:
    """Σ weight·loss + ½·Σ l2_j·w_j² is its smooth part, and `total` adds Σ l1_j·|w_j|."""

    stride = 1.0  # for a sample, the number of rows that each one stands for

    def __init__(self, problem: Problem) -> None:
        self.problem, self.loss, self.fit_intercept = problem, problem.loss, problem.fit_intercept
        self.source = self._whole = problem.training.source("This solver")
        self.head = self.source.head()
        targets = self.head.y.shape[1] if problem.penalty.group else 1  # which only a group ties together
        self.d, self.count = self.head.n_features, self.loss.n_scores * targets
        self.shift = np.zeros(self.d + targets)  # of X, and of y
        if self.fit_intercept and self.loss.quadratic and not problem.penalty.smooth:
            scaling = Scaling(self.stats, fit_intercept=True)
            self.shift = np.append(scaling.shift, scaling.y_centre)
        elif self.fit_intercept:
            self.shift[:-1] = self.head.design.typical_row(self.head.weight)
            if self.loss.quadratic:
                self.shift[-1] = (problem.targets or self.stats).mean[-1]
            elif self.loss.of_residual:
                self.shift[-1] = self.head.typical_target()
        self.reach: np.ndarray | None = None  # the largest size of each shifted column, once a pass has found it
        self._derivatives: tuple[np.ndarray, np.ndarray] | None = None
        self._hessian: tuple[np.ndarray, np.ndarray] | None = None
        self._pearson: tuple[np.ndarray, float] | None = None
        self.set_penalty(problem.penalty)

    def set_penalty(self, penalty: Penalty) -> None:
        self.penalty = penalty
        summed = penalty.for_sum(self.weight_sum) if penalty.averaged else penalty
        self.l1, self.l2 = np.zeros(self.count * (self.d + 1)), np.zeros(self.count * (self.d + 1))
        weights = summed.weights(self.stats.variance) if penalty.standardize else summed.in_units(self.d)
        self.rows(self.l1)[:, :-1], self.rows(self.l2)[:, :-1] = weights
        self.box = self.flat_box(penalty)
        self.penalised = bool(penalty.l1 or penalty.l2 or penalty.group)
        self._forget("sample", "weak_columns")

    def flat_box(self, penalty: Penalty) -> np.ndarray:
        """The bounds on x."""
        if penalty.bounds is None:
            return NO_BOX
        return np.tile(np.hstack([penalty.box(np.ones(self.d)), [[-np.inf], [np.inf]]]), self.count)

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    @cached_property
    def stats(self) -> ColumnStats:
        return self.problem.training.stats()

    @property
    def weight_sum(self) -> float:
        return (self.problem.targets or self.stats).weight_sum

    @cached_property
    def shape(self) -> Shape:
        if isinstance(self.source, Rows):
            return self.source.design.shape
        return self.head.design.shape.with_rows(
            self.source.known_rows or (self.problem.targets or self.stats).n_samples
        )

    def column_lengths(self) -> np.ndarray:
        """√Σ weight·(x − shift)², for rows in memory. A column of X or y that cannot be squared is refused."""
        data, shift = self.source, self.shift[: self.d]
        assert isinstance(data, Rows)
        if self.problem.training.known_stats is None:  # one plain pass will do, unless some size is extreme
            squares = data.design.column_sums(data.weight, shift, data.n_jobs)[1]
            of_targets = Dense(data.y).column_sums(data.weight, self.shift[self.d :], data.n_jobs)[1]
            if _are_ordinary(squares) and _are_ordinary(of_targets):
                return np.sqrt(squares)
        stats = self.stats
        with np.errstate(over="ignore"):
            squares = stats.squares[: self.d] + stats.weight_sum * (stats.x_mean - shift) ** 2
        if not np.isfinite(squares).all():
            refuse_sums(data, squares)
        return np.sqrt(squares)

    @cached_property
    def weak_columns(self) -> np.ndarray:
        """The few columns that their penalty does not bound."""
        stats = self.stats
        squares = stats.squares[: self.d] + (not self.fit_intercept) * stats.weight_sum * stats.x_mean**2
        return weakly_penalised(squares, self.l2[: self.d])

    @cached_property
    def sample(self) -> Objective | None:
        """The problem on every few rows, with weights that stand for all, where that is enough rows."""
        data = self.source
        if not isinstance(data, Rows):
            return None
        plenty = _FIRST_SAMPLE_PLENTY if data is self._whole else 1
        wanted = max(plenty * _SAMPLE_ROWS_PER_COLUMN * self.d / (self.shape.filled or 1.0), _SAMPLE_ROWS)
        return next((self._strided(data, stride) for stride in _STRIDES if data.n_rows // stride >= wanted), None)

    def thin_sample(self) -> Objective | None:
        """The same on so few rows that their Hessian cannot steer, but still bounds that of all rows from below."""
        wanted = max(_THIN_ROWS_PER_COLUMN * self.d / (self.shape.filled or 1.0), _SAMPLE_ROWS)
        stride = int(self.shape.rows / wanted) - 1 | 1  # odd, as periods are most often even
        return self._strided(self.source, stride) if isinstance(self.source, Rows) and stride > 1 else None

    def _strided(self, data: Rows, stride: int) -> Objective | None:
        rows = slice(stride // 2, None, stride)
        if not (part := data.take(rows)).weight_sum:
            return None
        sample = self._on(part, data.weight_sum / part.weight_sum)
        if not isinstance(self.loss, CoupledLoss):
            return sample
        if (loss := self.loss.on_sample(rows, sample.stride, _SAMPLE_ROWS_PER_COLUMN * self.d)) is None:
            return None
        sample.loss, sample.stride = loss, math.inf  # its Hessian can steer, but bounds that of all rows by no factor
        return sample

    def gathered_sample(self) -> Objective | None:
        """The same for rows that are not in memory. It takes one pass, and saves several."""
        rows = self.shape.rows
        wanted = min(rows // 10, _GATHERED_VALUES * rows // (self.shape.stored + rows))
        if wanted < max(_SAMPLE_ROWS_PER_COLUMN * self.d, _SAMPLE_ROWS):
            return None
        stride = rows // wanted | 1
        part = joined(self.source.reduce(partial(every_few, stride)))
        return self._on(part, stride) if part.weight_sum else None

    def _on(self, part: Rows, stride: float) -> Objective:
        sample = copy.copy(self)
        sample.source, sample.stride = part.replace(weight=part.weights * stride), stride
        sample._derivatives, sample.reach = None, None
        sample._forget("shape", "sample")
        return sample

    def rows(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.count, self.d + 1)

    def columns_in_use(self, x: np.ndarray) -> int:
        return int(np.count_nonzero(self.rows(x)[:, :-1].any(axis=0)))

    def null_model(self) -> np.ndarray:
        """The best weights with w = 0."""
        x, targets = np.zeros(self.l2.size), self.problem.targets
        if targets is None or self.loss.of_residual:
            return x
        if self.fit_intercept:
            self.rows(x)[:, -1] = self.loss.null_scores(targets.mean) - targets.offset
        elif self.loss.positive_scores:
            x[:-1] = self._inside_domain(float(self.loss.null_scores(targets.mean)[0]))
        return x

    def _inside_domain(self, level: float) -> np.ndarray:
        """With no intercept: the coefficients whose scores come closest to a constant `level`."""
        gram = self.source.reduce(partial(own_gram, np.zeros(self.d), None))
        factor = pivoted_cholesky(gram[:-1, :-1], GRAM_NOISE * np.sqrt(gram.diagonal()[:-1]))
        coef = factor.solve(level * gram[-1:, :-1])[0]
        if not math.isfinite(self.evaluate(np.append(coef, 0.0)).value):
            raise ValueError(
                "This link needs a positive score on every row, and no start gives that. Fit an intercept."
            )
        return coef

    def least_penalised(self, x: np.ndarray) -> np.ndarray:
        """The point within the bounds, with the same losses, that has the least penalty."""
        if self.box.size or self.penalty.group:
            return clipped(x, self.box)
        return self.loss.least_penalised(self.rows(x), self.l1[: self.d + 1], self.l2[: self.d + 1]).ravel()

    def pack(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        level = intercept + np.einsum("ij,j->i", coef, self.shift[: self.d]) - self.shift[self.d :]
        return np.column_stack([coef, level * self.fit_intercept]).ravel()

    def unpack(self, x: np.ndarray) -> Start:
        """The coefficients and intercepts of one x, or of each row of several."""
        weights = x.reshape(*x.shape[:-1], self.count, self.d + 1)
        coef = weights[..., :-1]
        intercept = weights[..., -1] + self.shift[self.d :]
        if np.count_nonzero(shift := self.shift[: self.d]):
            intercept -= times_vector(weights, shift)
        return coef, intercept

    def evaluate(self, x: np.ndarray, *, for_hessian: bool = False) -> Iterate:
        """The smooth part. The pass can also keep what a Hessian at x would need."""
        task = self.loss, self.shift, self.rows(x), Extras(self.reach is None, self._wants_pearson)
        if for_hessian and isinstance(self.source, Rows):
            derivatives = (
                self.loss.new_derivatives(self.source.n_rows) if self._derivatives is None else self._derivatives[1]
            )
            sums, self._derivatives = loss_sums(*task, self.source, derivatives), (x, derivatives)
        elif for_hessian and self.hessian_passes() < _REREAD_PASSES:
            sums, hessian = self.source.reduce(partial(sums_and_hessian, *task, None))
            self._hessian = x, hessian
        else:
            sums = self.source.reduce(partial(loss_sums, *task))
        if self.reach is None:
            if not (math.isfinite(sums.value) and np.isfinite(sums.gradient).all()):
                self.explain_overflow()
            self.reach = sums.reach
        if not self.fit_intercept:
            sums.gradient[:, -1] = 0.0
        self._pearson = (x, sums.totals.item(1)) if self._wants_pearson else None
        ridge_gradient = self.l2 * x
        return Iterate(x, sums.value + inner(ridge_gradient, x) / 2, sums.gradient.ravel() + ridge_gradient)

    @property
    def _wants_pearson(self) -> bool:
        return bool(self.penalty.l1) and self.loss.pearson

    def pearson(self, x: np.ndarray) -> float:
        """The sum that sharpens a duality gap, if the last pass found it."""
        return self._pearson[1] if self._pearson is not None and self._pearson[0] is x else math.inf

    def losses(self, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each row of `xs`, from one pass: the loss alone, its Pearson sum, and its gradient."""
        extras = Extras(False, self.loss.pearson, len(xs))
        sums = self.source.reduce(partial(loss_sums, self.loss, self.shift, xs.reshape(-1, self.d + 1), extras))
        if not self.fit_intercept:
            sums.gradient[:, -1] = 0.0
        pearson = sums.totals[1] if extras.pearson else np.full(len(xs), math.inf)
        return sums.totals[0], pearson, sums.gradient.reshape(xs.shape)

    def total(self, point: Iterate) -> float:
        return point.value + inner(self.l1, np.abs(point.x)) if not self.penalty.smooth else point.value

    def yardstick(self, value: float) -> float:
        targets = self.problem.targets
        return value if targets is None else self.loss.yardstick(value, targets.weight_sum)

    def explain_overflow(self) -> None:
        """Name the NaN, or the column too large or too small to square, if there is one."""
        column_stats(self._whole)

    def _known_derivatives(self, x: np.ndarray) -> np.ndarray | None:
        return self._derivatives[1] if self._derivatives is not None and self._derivatives[0] is x else None

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """For rows in memory: each one's weighted curvature, and then a row of unweighted slopes for each score.

        x may have a row for each of several fits.
        """
        assert isinstance(self.source, Rows)
        if (known := self._known_derivatives(x)) is not None and len(known) > self.count:
            return known
        weights = x.reshape(-1, self.d + 1)
        derivatives = np.empty((1 + len(weights), self.source.n_rows))
        loss_sums(self.loss, self.shift, weights, Extras(fits=len(weights) // self.count), self.source, derivatives)
        return derivatives

    def hessian(self, x: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """That of the loss alone, for some `columns` or all. Without an intercept, its rows and columns are 0."""
        width = (self.d if columns is None else columns.size) + 1
        require_square(self.count * width, "Use a penalty and solver='auto'.")
        if columns is None and self._hessian is not None and self._hessian[0] is x:
            hessian = self._hessian[1].copy()
        elif (derivatives := self._known_derivatives(x)) is not None:
            assert isinstance(self.source, Rows)
            hessian = hessian_from_derivatives(self.loss, self.shift, columns, self.source, derivatives)
        elif self.loss.quadratic and self.count == 1:  # whose curvatures need no pass
            hessian = self.source.reduce(
                partial(own_gram, self.shift if columns is None else self.shift[columns], columns)
            )
        else:
            task = partial(sums_and_hessian, self.loss, self.shift, self.rows(x), Extras(), columns)
            hessian = self.source.reduce(task)[1]
        sizes = np.abs(self.shift)
        if not np.isfinite(hessian.diagonal()).all() or ((sizes > 0) & (sizes < _TINY_SHIFT)).any():
            self.explain_overflow()
        if not self.fit_intercept:
            hessian[width - 1 :: width] = hessian[:, width - 1 :: width] = 0.0
        return hessian

    def curved(self, x: np.ndarray) -> Source:
        """The rows, each weighted by its curvature at x."""
        if (derivatives := self._known_derivatives(x)) is not None and not isinstance(self.loss, CoupledLoss):
            assert isinstance(self.source, Rows)
            return self.source.without_targets(derivatives[0] if self.loss.convex else np.abs(derivatives[0]))
        return self.source.map(partial(curved_rows, self.loss, self.shift, self.rows(x)))

    def longest_move(self, step: np.ndarray) -> float:
        """A bound on how far `step` moves any score."""
        assert self.reach is not None
        sizes = np.abs(self.rows(step))
        return float((np.einsum("ij,j->i", sizes[:, :-1], self.reach) + sizes[:, -1]).max())

    def overreach(self, x: np.ndarray, step: np.ndarray) -> float:
        """The summed curvature of the rows for which the quadratic model at x does not hold as far as `step`."""
        if self.longest_move(step) <= self.loss.trust:
            return 0.0
        return self.source.reduce(
            partial(overreach_sum, self.loss, self.shift, np.vstack([self.rows(x), self.rows(step)]))
        )

    def hessian_passes(self, *, sampled: bool = False) -> float:
        """What a Hessian and its factor cost, in passes for the gradient; infinite if they do not fit."""
        size = self.count * (self.d + 1)
        shape = (self.sample or self).shape if sampled else self.shape
        cost = self.loss.hessian_cost(shape) + factorisation(size)
        return cost / self.shape.gradient(self.count) if square_fits(size) else math.inf


def _are_ordinary(squares: np.ndarray) -> bool:
    """False for NaN too, which `argmin` finds first."""
    return squares.size > 0 and squares[squares.argmin()] > _ORDINARY_SQUARES and squares[squares.argmax()] < math.inf
