"""The penalty on all columns, as the kernels take it. An item enters a fit as one: a column, or a group of them."""

import numpy as np

from fastreg.kernels.l1.screen import check_others, entry_ratios
from fastreg.kernels.l1.workspace import Penalties
from fastreg.problem.penalty import NO_BOX
from fastreg.solvers.smooth.objective import Objective

_NO_GROUPS = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
_INTERCEPT_BOX = np.array([[-np.inf], [np.inf]])


class Items:
    """Columns are divided by their `unit`, in which a group's norm is measured. Without groups that is 1."""

    def __init__(self, objective: Objective) -> None:
        d, penalty = objective.d, objective.penalty
        self.grouped, self.count, self.unit = bool(penalty.group), d, np.ones(d)
        self.lengths = objective.column_lengths()
        l1, l2, groups = objective.l1[:d], objective.l2[:d], _NO_GROUPS
        if self.grouped:
            penalty = penalty.for_sum(objective.weight_sum)
            self.unit = np.sqrt(penalty.units(objective.stats.variance))
            l1, l2, self.lengths = l1 / self.unit, l2 / self.unit**2, self.lengths / self.unit
            owners = np.arange(d) if penalty.groups is None else penalty.groups
            self._order, self._sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
            factors = 1.0 if penalty.factor is None else np.bincount(owners, penalty.factor) / self._sizes
            groups = owners, np.append(0, np.cumsum(self._sizes)), penalty.group * np.sqrt(self._sizes) * factors
            self.count = self._sizes.size
        self.penalties = Penalties(l1, l2, penalty.box(self.unit), *groups)

    @property
    def thresholds(self) -> np.ndarray:
        """Each item's own weight in the penalty. One of 0 is never held at 0."""
        return self.penalties.group_weights if self.grouped else self.penalties.l1

    def sizes(self, items: np.ndarray) -> np.ndarray:
        return self._sizes[items] if self.grouped else np.ones(items.size, np.int64)

    def columns(self, items: np.ndarray) -> np.ndarray:
        if not self.grouped:
            return items
        sizes = self._sizes[items]
        first_places = np.cumsum(sizes) - sizes
        return self._order[np.repeat(self.penalties.starts[items] - first_places, sizes) + np.arange(sizes.sum())]

    def holding(self, columns: np.ndarray) -> np.ndarray:
        """The items that these columns belong to."""
        return np.unique(self.penalties.owners[columns]) if self.grouped else columns

    def penalties_on(self, items: np.ndarray, columns: np.ndarray) -> Penalties:
        """Those on the `columns` of some `items`, after an intercept."""
        l1, l2, box = np.zeros(columns.size + 1), np.zeros(columns.size + 1), self.penalties.box
        l1[1:], l2[1:] = self.penalties.l1.take(columns), self.penalties.l2.take(columns)
        box = np.hstack([_INTERCEPT_BOX, box.take(columns, axis=1)]) if box.size else NO_BOX
        if not self.grouped:
            return Penalties(l1, l2, box, *_NO_GROUPS)
        sizes = np.append(1, self._sizes[items])
        owners, starts = np.repeat(np.arange(sizes.size), sizes), np.append(0, np.cumsum(sizes))
        return Penalties(l1, l2, box, owners, starts, np.append(0.0, self.penalties.group_weights[items]))

    def ratios(
        self, gradient: np.ndarray, alpha: float, noise: float, earlier: np.ndarray | None = None, ahead: float = 0.0
    ) -> np.ndarray:
        """An item at 0 would enter where its ratio is above 1. See `entry_ratios`."""
        out = np.empty(self.count)
        earlier = gradient if earlier is None else earlier
        entry_ratios(gradient, earlier, ahead, self.penalties, self.lengths, alpha, noise, out)
        return out

    def check(
        self, gradients: np.ndarray, alphas: np.ndarray, members: np.ndarray, noise: float
    ) -> tuple[int, np.ndarray]:
        """How many fits hold before the first that leaves out an item; and each item's worst ratio where any fail."""
        ratios, failed = np.empty(self.count), np.zeros(self.count)
        alphas = np.ascontiguousarray(alphas, np.float64)
        return check_others(gradients, alphas, members, self.penalties, self.lengths, noise, ratios, failed), failed

    def entry_strength(self, gradient: np.ndarray) -> float:
        """The largest alpha at which this gradient would move a penalised item away from 0."""
        penalised = self.thresholds > 0
        if not (self.grouped and self.penalties.l1.any()):
            return float(self.ratios(gradient, 1.0, 0.0).max(initial=0.0, where=penalised))
        norms = np.sqrt(np.bincount(self.penalties.owners, (gradient**2).sum(axis=0)))
        low, high = 0.0, (norms[penalised] / self.thresholds[penalised]).max(initial=0.0)
        while high - low > 1e-13 * high:
            middle = (low + high) / 2
            if (self.ratios(gradient, middle, 0.0)[penalised] > 1).any():
                low = middle
            else:
                high = middle
        return float(high)
