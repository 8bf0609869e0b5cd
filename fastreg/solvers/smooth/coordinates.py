"""The cheapest stand-in for the Hessian: the columns' scales."""

import math
from functools import partial

import numpy as np

from fastreg.design.scaling import ColumnStats, Scaling
from fastreg.kernels.scales import scale_gradient, unscale_point
from fastreg.problem.columns import chunk_stats
from fastreg.problem.gram import own_gram
from fastreg.problem.rows import Rows, Source
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.objective import Objective

FLATTEST = 1e-13  # a Gram matrix of unit columns says nothing about a direction with less curvature than this
_CLUSTER = 0.9  # the quantile of the columns' curvatures that wide data share
_APART = 1e4  # a column of wide data with this many times the shared curvature keeps a scale of its own


class Coordinates:
    """θ with x = T·θ, such that the objective over `unit` has a Hessian with about unit diagonal.

    Each of `rows` is taken to have `curvature` times its weight. Columns are centred through the intercept; with
    none, their common direction is shrunk instead. The few that dwarf their penalty are whitened together.
    """

    exact = False

    def __init__(self, objective: Objective, rows: Source, stats: ColumnStats, curvature: float, unit: float) -> None:
        self.objective, self.unit, d = objective, unit, objective.d
        scaling, mass = Scaling(stats, objective.fit_intercept), curvature * stats.weight_sum
        self.offset = stats.x_mean - objective.shift[:d]
        self._centre = self.offset if objective.fit_intercept else np.zeros(d)
        variance = scaling.variance if scaling.centred else np.maximum(scaling.variance, 1e-6 * stats.x_mean**2)
        diagonal = mass * variance + objective.l2[:d]
        self.few = few = objective.weak_columns
        if d > objective.shape.rows:
            diagonal = _clustered(diagonal, variance > 0, few)
        diagonal = np.append(diagonal, mass if scaling.centred else 0.0)
        self.scale = np.sqrt(np.divide(unit, diagonal, out=np.zeros(d + 1), where=diagonal > 0))
        self.common = np.zeros(d + 1)
        if not scaling.centred:
            self.common[:d] = self.offset * self.scale[:d] * math.sqrt(mass / unit)
            self.common[few] = 0.0
        squared = inner(self.common, self.common)
        self.shrink = (1 - 1 / math.sqrt(1 + squared)) / squared if squared else 0.0
        self.whiten = self.colour = np.empty((0, 0))
        if few.size:
            sums = curvature * rows.reduce(partial(own_gram, objective.shift[few], few))  # which keeps sparse rows so
            gram = sums[:-1, :-1] - scaling.centred * np.outer(sums[-1, :-1], sums[-1, :-1]) / sums[-1, -1]
            gram = (gram + np.diag(objective.l2[few])) * np.outer(self.scale[few], self.scale[few]) / unit
            values, vectors = np.linalg.eigh(gram)
            roots = np.sqrt(np.maximum(values, FLATTEST * values[-1]))
            self.whiten, self.colour = vectors / roots @ vectors.T, vectors * roots @ vectors.T

    @classmethod
    def at(cls, objective: Objective, x: np.ndarray) -> "Coordinates":
        """From the rows' curvatures at x."""
        rows = objective.curved(x)
        if isinstance(rows, Rows) and not objective.rows(x)[:, :-1].any() and rows.weight_sum > 0:
            return cls(objective, objective.source, objective.stats, rows.weight_sum / objective.stats.weight_sum, 1.0)
        stats = rows.reduce(partial(chunk_stats, checked=False))
        if stats.weight_sum > 0:
            return cls(objective, rows, stats, 1.0, 1.0)
        return cls(objective, objective.source, objective.stats, 1.0, 1.0)

    def _mix(self, rows: np.ndarray, shrink: float, block: np.ndarray) -> np.ndarray:
        """The symmetric part of T, or of its inverse. It may overwrite `rows`."""
        if shrink:
            rows -= shrink * np.einsum("ij,j->i", rows, self.common)[:, None] * self.common
        if block.size:
            rows[:, self.few] = rows[:, self.few] @ block
        return rows

    def to_x(self, theta: np.ndarray) -> np.ndarray:
        return self._overwrite_by_x(theta.copy())

    def _overwrite_by_x(self, theta: np.ndarray) -> np.ndarray:
        unscale_point(self._centre, self.scale, self._mix(self.objective.rows(theta), self.shrink, self.whiten))
        return theta

    def to_theta(self, x: np.ndarray) -> np.ndarray:
        rows = self.objective.rows(x).copy()
        rows[:, -1] += np.einsum("ij,j->i", rows[:, :-1], self.offset)
        rows = np.divide(rows, self.scale, out=np.zeros_like(rows), where=self.scale > 0)
        return self._mix(rows, self.shrink / (self.shrink * inner(self.common, self.common) - 1), self.colour).ravel()

    def gradient(self, gradient: np.ndarray) -> np.ndarray:
        """That of the objective over `unit` in θ, from that of the objective in x."""
        rows = np.empty((self.objective.count, self.scale.size))
        scale_gradient(self.objective.rows(gradient), self._centre, self.scale, 1 / self.unit, rows)
        return self._mix(rows, self.shrink, self.whiten).ravel()

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self._overwrite_by_x(self.gradient(gradient))


def _clustered(diagonal: np.ndarray, varies: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """With more columns than rows, most directions have the penalty's curvature alone. One scale keeps them in one
    cluster, which costs one iteration; so only columns far larger than the rest get their own."""
    common = np.quantile(diagonal[varies], _CLUSTER) if varies.any() else 1.0
    shared = np.where(diagonal > _APART * common, diagonal / math.sqrt(_APART), common)
    shared[apart] = diagonal[apart]
    return shared
