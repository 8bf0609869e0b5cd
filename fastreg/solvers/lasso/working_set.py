"""The columns that are solved for at one time, with their own small Gram matrix while that pays."""

from typing import Any

import numpy as np

from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.solvers.lasso.forms import ColumnForm
from fastreg.solvers.lasso.inner import Goal, Points, SupportFactor, solve_gram, solve_residual

_LARGEST_GRAM = 4000
_PATIENCE = 400  # sweeps on the columns, after which the problem is hard enough to be worth a Gram matrix
_LARGEST_SPARSE_GRAM = 600


class WorkingSet:
    """``columns[slot]`` is a column of X, ``slots[column]`` its slot or −1, and `w` has a value for each slot."""

    def __init__(self, form: ColumnForm, target: int) -> None:
        self.form, self.y = form, form.y[target]
        self.columns, self.w = np.empty(0, dtype=np.int64), np.empty(0)
        self.slots = np.full(form.scale.size, -1, dtype=np.int64)
        # A sweep costs size² on the Gram matrix, and twice the stored values on the columns.
        self.gram_limit = _LARGEST_SPARSE_GRAM if form.data.sparse else min(_LARGEST_GRAM, max(3 * self.y.size, 256))
        self._rows: Any = None
        self._dense, self._gram, self._factor = np.empty((0, self.y.size)), np.empty((0, 0)), SupportFactor()
        self._in_gram = np.empty(0, dtype=np.int64)  # the column that each row of the Gram matrix is for

    def include(self, entering: np.ndarray, idle: np.ndarray) -> None:
        """Add the `entering` columns. They take over `idle` slots with a zero coefficient first."""
        old = self.columns.size
        held = np.zeros(old, dtype=bool)
        held[: self._in_gram.size] = self._factor.holds(self._in_gram.size)
        free = np.flatnonzero(idle & (self.w == 0) & ~held)[: entering.size]
        added = entering.size - free.size
        slots = np.concatenate([free, np.arange(old, old + added)])
        self.slots[self.columns[free]] = -1
        self.columns, self.w = (np.append(self.columns, entering[free.size :]), np.append(self.w, np.zeros(added)))
        self.columns[slots], self.slots[entering] = entering, slots
        size = self.columns.size
        if self.form.data.sparse:
            self._rows = self.form.columns(self.columns)
            return
        if size > len(self._dense):
            self._dense, kept = np.empty((min(2 * size, self.slots.size), self.y.size)), self._dense[:old]
            self._dense[:old] = kept
        self._dense[slots] = self.form.columns(entering)
        self._rows = self._dense[:size]

    def solve(self, goal: Goal, alphas: np.ndarray) -> Points:
        goal, size = goal.restricted(self.columns), self.columns.size
        if size > self.gram_limit:
            patient = size > _LARGEST_GRAM or goal.max_iter <= _PATIENCE
            limited = goal if patient else goal._replace(max_iter=_PATIENCE)
            points = solve_residual(self.form.compressed(self._rows, self.columns), self.y, limited, alphas, self.w)
            if patient or (points.gaps <= goal.tol).all():
                return points
            self.gram_limit, self.w = _LARGEST_GRAM, points.coefs[0].copy()
        self._update_gram()
        return solve_gram(self._gram, self._rows @ self.y, self.y @ self.y, goal, alphas, self.w, self._factor)

    def residuals(self, coefs: np.ndarray) -> np.ndarray:
        return self.y - coefs @ self._rows

    def _update_gram(self) -> None:
        size, old = self.columns.size, self._in_gram.size
        if size > len(self._gram):
            capacity = padded(min(size + size // 2, self.slots.size))
            self._gram, kept = aligned_zeros(capacity, capacity), self._gram[:old, :old]
            self._gram[:old, :old] = kept
            self._factor = self._factor.enlarged(capacity)
        stale = np.concatenate([np.flatnonzero(self._in_gram != self.columns[:old]), np.arange(old, size)])
        block = self._rows[stale] @ self._rows.T
        if self.form.data.sparse:
            mean = self.form.leftover(self.columns)
            block = block.toarray() - np.outer(mean[stale], mean)
        self._gram[stale, :size], self._gram[:size, stale] = block, block.T
        self._in_gram = self.columns.copy()
