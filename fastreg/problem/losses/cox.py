"""Minus the logarithm of Cox's partial likelihood. It is no sum over rows, so it is made for one set of them."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.cost import Shape
from fastreg.kernels import risk_sets
from fastreg.kernels.risk_sets import CURVATURE, DEVIATION, ROW_SHIFT, SHARE, Steps, Tape
from fastreg.problem.gram import weighted_gram
from fastreg.problem.losses.base import CoupledLoss
from fastreg.problem.risk_sets import RiskSets, sweep_steps
from fastreg.problem.rows import Rows, joined, merge_all
from fastreg.runtime.threads import parallel_map

T = TypeVar("T")

MONOTONE = (
    "The partial likelihood has no finite maximum: along some columns, no row that is at risk ever ranks above the one "
    "that has the event, as when a level has no events. Their coefficients would grow for ever. Add a penalty, merge "
    "the level, or make it a stratum."
)
_LEAST_SPARE = 1 << 20  # steps of room for summing afresh, which is enough for any risks on some thousands of rows
_USUAL_SPARE = 32  # rows for each spare step at first; a set that just dwindles sums a thousandth of itself afresh
_BLOCK_VALUES = 1 << 16  # values of X that are gathered at a time, so that they stay in cache
_HELD_VALUES = 1 << 20  # values of the blocks' own Hessians that are held before they are summed


class Deviations(NamedTuple):
    """Each of the `rows` is one of X less the mean of those at risk before it. The Hessian is Σ curvature·row·row'."""

    rows: np.ndarray
    curvatures: np.ndarray  # negative for a row that leaves

    def hessian(self, n_jobs: int | None) -> np.ndarray:
        data = Rows(self.rows, np.empty((len(self.rows), 0)), EMPTY, None, n_jobs)
        origin = np.zeros(data.n_features)
        gram = weighted_gram(data, np.maximum(self.curvatures, 0.0), origin)
        if (leaving := np.flatnonzero(self.curvatures < 0)).size:
            gram -= weighted_gram(data.take(leaving), -self.curvatures[leaving], origin)
        return gram[:-1, :-1]


def _new_tape(size: int) -> Tape:
    return Tape(np.empty(size + 1, np.int64), np.empty((risk_sets.TAPE_ROWS, size)))


class Cox(CoupledLoss):
    trust = 0.25  # two scores that move this far apart change their odds as one logistic score does
    no_optimum = MONOTONE
    never_reaches_zero = True

    def __init__(self, data: Rows, *, efron: bool) -> None:
        """For rows whose y has times and events."""
        self.n_rows, self.efron = data.n_rows, efron
        self.outcomes = data.replace(X=np.empty((data.n_rows, 0)))
        sets = RiskSets.of(data)
        if not sets.times.size:
            raise ValueError("y has no events, among the rows with weight, so there is nothing to fit.")
        self.times, self.stratum_bounds, self.labels = sets.times, sets.stratum_bounds, sets.labels
        self.steps, self.observations = sweep_steps(sets, data, efron=efron)
        self.event_weight = float(self.steps.events.sum())
        self._taped_scores = EMPTY

    @cached_property
    def sets(self) -> RiskSets:
        """Found again for the few statistics that need them, so that a fit need not hold them beside its steps."""
        return RiskSets.of(self.outcomes)

    @property
    def tape_size(self) -> int:
        """The most steps that a sweep may take."""
        size = self.steps.codes.size
        if self.steps.leaves_at.size:
            size += min(size * self.steps.events.size, max(2 * self.n_rows, _LEAST_SPARE))
        return max(size, risk_sets.LEAST_TAPE)

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def null_curvature(self, mean: np.ndarray) -> float:
        return float(mean[0])

    def yardstick(self, value: float, weight_sum: float) -> float:
        """The loss grows as events·log N, and its curvature only as the events."""
        return min(value, self.event_weight)

    @cached_property
    def _tape(self) -> Tape:
        """It starts with little to spare, since few sweeps sum many rows afresh."""
        usual = self.steps.codes.size + max(self.n_rows // _USUAL_SPARE, risk_sets.LEAST_TAPE)
        return _new_tape(min(usual, self.tape_size))

    def _sweep(
        self, steps: Steps, scores: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, log_risks: np.ndarray
    ) -> float:
        while True:
            value = risk_sets.partial_likelihood(steps, scores, self._tape, slopes, curvatures, log_risks)
            ran_out = self._tape.codes[-1] == 0
            if not ran_out or self._tape.values.shape[1] == self.tape_size:
                return value
            self._tape = _new_tape(self.tape_size)

    def on_all_rows(self, scores: np.ndarray, curvatures: np.ndarray = EMPTY) -> tuple[float, np.ndarray]:
        """The Hessians then refer to this sweep."""
        self._taped_scores = scores
        slopes = np.empty(self.n_rows)
        return self._sweep(self.steps, scores, slopes, curvatures, EMPTY), slopes

    def reweighted_slopes(self, scores: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """A sweep in which each time's part in the loss is multiplied by its factor."""
        sets, slopes, self._taped_scores = self.sets, np.empty(self.n_rows), EMPTY
        steps = self.steps._replace(events=self.steps.events * np.repeat(factors, self.observations))
        self._sweep(steps, scores, slopes, EMPTY, EMPTY)
        events = sets.rows[sets.has_event]
        slopes[events] += self.outcomes.weights[events] * (1 - factors[sets.first[sets.has_event]])
        return slopes

    def on_sample(self, rows: slice, factor: float, enough: int) -> "Cox | None":
        """It is the events that inform."""
        part = self.outcomes.take(rows)
        if np.count_nonzero(part.y[:, -1] * part.weights) < max(enough, 1):
            return None
        return Cox(part.replace(weight=part.weights * factor), efron=self.efron)

    def value(self, scores: np.ndarray, log_risks: np.ndarray = EMPTY) -> float:
        """The loss alone. `log_risks` receives the logarithm of each observed set's risk."""
        self._taped_scores = EMPTY
        return self._sweep(self.steps, scores, EMPTY, EMPTY, log_risks)

    def _move_to(self, scores: np.ndarray) -> None:
        if not np.array_equal(scores, self._taped_scores):
            self.on_all_rows(np.array(scores))

    def _taken(self) -> tuple[np.ndarray, np.ndarray]:
        """The codes and the values of the last sweep's steps."""
        count = self._tape.codes[-1]
        return self._tape.codes[:count], self._tape.values[:, :count]

    def times_hessian(self, vector: np.ndarray, means: np.ndarray = EMPTY) -> np.ndarray:
        """At the last sweep. `means` receives each observed set's mean of the vector."""
        product = np.array(vector, dtype=np.float64)
        risk_sets.times_hessian(self._tape, product, means)
        return product

    def sum_over_deviations(self, function: Callable[[Deviations], T], data: Rows, shift: np.ndarray) -> T:
        """The sum, by ``+``, of `function` over blocks of the last sweep's.

        Threads gather blocks and apply the function side by side. Only the means between must go from block to block.
        """
        (codes, values), d = self._taken(), data.n_features
        means, size = np.zeros((2, d)), max(_BLOCK_VALUES // (d or 1), 4 * d)
        done = [threading.Event() for _ in range(0, codes.size, size)]

        def run(k: int) -> T:
            own = slice(k * size, (k + 1) * size)
            try:
                rows = np.ascontiguousarray(data.design.take(codes[own] >> ROW_SHIFT).dense(), dtype=np.float64)
                if k:
                    done[k - 1].wait()
                risk_sets.to_deviations(codes[own], values[SHARE, own], shift[:d], means, rows)
            finally:
                done[k].set()
            return function(Deviations(rows, values[CURVATURE, own]))

        at_once = max(_HELD_VALUES // (d * d + 1), 1)
        rounds = (range(len(done))[first : first + at_once] for first in range(0, len(done), at_once))
        return merge_all(merge_all(parallel_map(run, blocks, data.n_jobs)) for blocks in rounds)

    def swept_hessian(self, data: Rows, shift: np.ndarray) -> np.ndarray:
        """D × D, at the last sweep."""
        return self.sum_over_deviations(partial(Deviations.hessian, n_jobs=data.n_jobs), data, shift)

    def hessian_at(self, scores: np.ndarray, data: Rows, shift: np.ndarray) -> np.ndarray:
        """The intercept changes no loss and has no gradient, so any curvature will do for it."""
        hessian = np.zeros((data.n_features + 1, data.n_features + 1))
        hessian[-1, -1] = self.event_weight
        if data.n_features:
            self._move_to(scores)
            hessian[:-1, :-1] = self.swept_hessian(data, shift)
        return hessian

    def hessian_cost(self, shape: Shape) -> float:
        """The deviations are dense, whatever X is, and gathering them costs as much as a pass."""
        rows = self.steps.codes.size
        dense = Shape(rows, shape.columns, rows * shape.columns, False)
        return dense.gram() + dense.gradient()

    def overreach_at(self, scores: np.ndarray, moves: np.ndarray) -> float:
        self._move_to(scores)
        self.times_hessian(moves)
        values = self._taken()[1]
        return float(np.abs(values[CURVATURE]).sum(where=np.abs(values[DEVIATION]) > 2 * self.trust))

    def compared(self, data: Rows, shift: np.ndarray) -> Rows:
        """The deviations under equal risks, about `shift`, and one row that stands at it."""
        self._move_to(np.zeros(self.n_rows))
        blocks = [
            (np.zeros((1, data.n_features)), np.ones(1)),
            *self.sum_over_deviations(lambda block: [block], data, shift),
        ]
        whole = joined([Rows(block + shift, np.zeros(len(block)), np.abs(own), data.names) for block, own in blocks])
        whole.single_precision, whole.n_jobs = data.single_precision, data.n_jobs
        return whole
