"""The state of SGD for one target, and the steps that advance it."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass

import numpy as np

from fastreg.kernels import sgd
from fastreg.kernels.losses import WORK_ROWS
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.losses.base import Loss
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import checkpoint, parallel_map
from fastreg.solvers.sgd.geometry import Census, column_table, overlap
from fastreg.solvers.sgd.order import Order

_SLICE = 1 << 23  # values of X between returns to Python, which listens for Ctrl-C
_ROWS_BEFORE_DECAY = 100_000
_COPY_ROWS, _COPY_VALUES = 2000, 8e6  # a copy of the state needs this many rows for each column, and this much work
_MOST_COPIES = 8
_REACH = 1.5  # the longest default step, in Polyak steps


@dataclass(frozen=True)
class Settings:
    """The model's arguments, checked. None is a choice left to the data."""

    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    schedule: str
    eta0: float | None
    kappa: float
    tau: float | None
    batch_size: int | None
    average_from: float  # rows; infinite for no averaging
    shuffle: bool

    def batch(self, rows: int) -> int:
        return min(self.batch_size or max(1, min(32, rows // 8)), rows)


@dataclass(eq=False)
class Learner:
    """Scores are (x − shift)·w + b + `y_shift`. The weights are in the user's units."""

    census: Census
    columns: np.ndarray
    state: np.ndarray
    clock: np.ndarray
    y_shift: float = 0.0
    largest: float = 1.0
    spread: float = 1.0
    expected_length: float = 1.0
    caution: float = 1.0  # multiplies the rate
    rows_seen: int = 0

    @classmethod
    def start(cls, census: Census, settings: Settings, sample: Rows) -> Learner:
        width = padded(census.stats.n_features)
        learner = cls(census, np.zeros((4, width)), np.zeros((4, width)), np.zeros(5))
        learner.adopt(census, settings, sample)
        learner.clock[sgd.BIAS] = 0.0
        return learner

    def resumed(self) -> Learner:
        """A copy to go on with. A saved or pickled one may have been padded for another processor."""
        d, twin = self.census.stats.n_features, copy.deepcopy(self)
        twin.columns, twin.state, twin.clock = (aligned_zeros(4, padded(d)), aligned_zeros(4, padded(d)), np.zeros(5))
        twin.columns[:, :d], twin.state[:, :d], twin.clock[:] = (self.columns[:, :d], self.state[:, :d], self.clock)
        return twin

    def adopt(self, census: Census, settings: Settings, sample: Rows | None) -> None:
        """Step by the statistics of `census` from now on, without changing any score."""
        columns, self.expected_length = column_table(census, settings.loss, settings.penalty, settings.fit_intercept)
        # A weight learnt while its column barely varied is mostly noise, and would now be magnified.
        grown = np.flatnonzero(100 * columns[sgd.GAIN] < self.columns[sgd.GAIN])
        self.state[:, grown] *= np.sqrt(columns[sgd.GAIN, grown] / self.columns[sgd.GAIN, grown])
        y_shift = float(census.stats.mean[-1]) * (settings.fit_intercept and settings.loss.quadratic)
        self.clock[:2] += np.einsum("ij,j->i", self.state[:2], columns[sgd.SHIFT] - self.columns[sgd.SHIFT])
        self.clock[sgd.BIAS] += self.y_shift - y_shift
        self.census, self.columns, self.y_shift = census, columns, y_shift
        if sample is not None:
            self.largest, self.spread = overlap(
                sample, columns, settings.loss, settings.fit_intercept, self._mean_weight
            )

    @property
    def _mean_weight(self) -> float:
        return self.census.stats.weight_sum / self.census.stats.n_samples

    @property
    def shift(self) -> np.ndarray:
        return self.columns[sgd.SHIFT, : self.census.stats.n_features]

    def estimate(self) -> np.ndarray:
        """[w, b], averaged if averaging has begun."""
        d, mass = self.shift.size, self.clock[sgd.MASS] or math.inf
        return (
            np.append(self.state[sgd.WEIGHTS, :d], self.clock[sgd.BIAS])
            - np.append(self.state[sgd.LAG, :d], self.clock[sgd.BIAS_LAG]) / mass
        )

    def coefficients(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x[None, :-1].copy(), x[-1:] + self.y_shift - np.einsum("j,j", x[:-1], self.shift)

    def place(self, coef: np.ndarray, intercept: float) -> None:
        """Start from these coefficients."""
        self.state[[sgd.WEIGHTS, sgd.FREE], : coef.size] = coef
        self.clock[sgd.BIAS] = intercept + np.einsum("j,j", coef, self.shift) - self.y_shift

    def forget_average(self) -> None:
        self.state[sgd.LAG] = self.clock[sgd.BIAS_LAG] = self.clock[sgd.MASS] = 0.0

    def plan(self, settings: Settings, batch: int) -> np.ndarray:
        stable = 1 / (self.largest + self.spread / batch)
        tau, kappa, fastest = settings.tau or _ROWS_BEFORE_DECAY / batch, settings.kappa, math.inf
        rate = (settings.eta0 or stable) * tau**kappa
        if settings.schedule == "invscaling":  # eta0 / rows^κ for each row, as scikit-learn counts
            rate, tau, fastest = (settings.eta0 or 0.01) * batch ** (1 - kappa), settings.tau or 1.0, stable
        curvature, reach = settings.loss.curvature_bound, math.inf if settings.eta0 else _REACH
        return np.array([
            rate * self.caution, tau, kappa, fastest, reach, curvature, settings.fit_intercept / curvature,
            self.y_shift, 1 / self._mean_weight, settings.average_from / batch, batch,
        ])  # fmt: skip

    def rate(self, plan: np.ndarray) -> float:
        return min(plan[sgd.RATE] / (plan[sgd.TAU] + self.clock[sgd.STEPS]) ** plan[sgd.KAPPA], plan[sgd.FASTEST])

    def learn(
        self,
        data: Rows,
        settings: Settings,
        batch: int,
        order: Order | np.ndarray,
        share: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        """Step through a `share` of the runs or rows in `order`. Large data are dealt to a few copies of the
        state, which are then averaged; their number depends on the data alone."""
        count, run = (order.count, order.run) if isinstance(order, Order) else (order.size, 1)
        first, last = (round(count * end) for end in share)
        wanted = min(data.n_rows / (_COPY_ROWS * data.n_features), data.stored / _COPY_VALUES, _MOST_COPIES)
        copies = 1 << int(math.log2(max(wanted, 1.0)))
        plan, columns, d = self.plan(settings, batch), aligned_zeros(*self.columns.shape), data.n_features
        columns[:] = self.columns
        if settings.schedule not in ("constant", "invscaling") and not settings.eta0:
            # A column that its penalty curves needs no step above 2 / (l2·t), and a longer one only adds noise.
            travelled = self.rate(plan) * self.clock[sgd.STEPS]
            columns[sgd.GAIN] /= np.maximum(1.0, columns[sgd.GAIN] * columns[sgd.L2] * travelled / 2)
        if data.design.shape.sparse:  # a column is penalised only by the rows that store it
            present = np.where(self.shift != 0, 1.0, self.census.present / self.census.stats.weight_sum)
            columns[sgd.L1 : sgd.L2 + 1, :d] /= np.where(present > 0, present, 1.0)
        each = max(1, _SLICE * data.n_rows // (data.stored + 20 * data.n_rows) // batch) * (batch // run)

        def advance(number: int) -> tuple[np.ndarray, np.ndarray]:
            state, clock, rows = aligned_zeros(*self.state.shape), self.clock.copy(), padded(batch + 4)
            state[:] = self.state
            work = (np.empty((1, rows)), np.empty((WORK_ROWS, rows)), aligned_zeros(3, max(rows, state.shape[1])))
            steps = data.design.sgd_steps(self.shift, rows)
            start, stop = (first + (last - first) * k // copies for k in (number, number + 1))
            for at in range(start, stop, each):
                end = min(at + each, stop)
                starts = (order.stretch(at, end) if isinstance(order, Order) else order[at:end]) * run
                checkpoint()
                steps(data.y, data.weight, settings.loss.kernel, starts, run, plan, columns, state, clock, *work)
            return state, clock

        before = self.clock[sgd.NORMS]
        with np.errstate(all="ignore"):
            self.state, self.clock = (
                np.mean(part, axis=0) for part in zip(*parallel_map(advance, range(copies), data.n_jobs), strict=True)
            )
        self.clock[sgd.NORMS] += (copies - 1) * (self.clock[sgd.NORMS] - before)
        self.rows_seen += (last - first) * run
