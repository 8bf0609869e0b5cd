"""The lasso on a working set of columns, which has its own small Gram matrix while that pays."""

import numpy as np

from fastreg.design.lines import Lines
from fastreg.kernels.l1.steps import ROUNDING
from fastreg.kernels.lines import as_lines
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.solvers.l1.forms import ColumnForm
from fastreg.solvers.l1.gram import LARGEST_GRAM, Goal, SupportFactor, solve_gram, solve_residual
from fastreg.solvers.l1.screening import Points, WorkingSet

_PATIENCE = 400  # the fewest sweeps on the columns, after which a problem is hard enough to be worth a Gram matrix


class LassoSet(WorkingSet):
    """`w` has a value for each slot, on the unit columns."""

    def __init__(self, form: ColumnForm, target: int, goal: Goal, start: np.ndarray) -> None:
        scaling = form.scaling
        super().__init__(scaling.scale, goal.l1, goal.box, goal.max_iter)
        self.form, self.y, self.goal, self.width = form, form.y[target], goal, start.size
        self.lines = Lines(form.data.design, scaling.shift, form.root, scaling.scale)
        self.gram_limit = self.lines.gram_pays(LARGEST_GRAM)
        self.w, self._gram, self._factor = np.empty(0), np.empty((0, 0)), SupportFactor()
        self._in_gram = np.empty(0, dtype=np.int64)  # the column that each row of the Gram matrix is for
        self.include(np.flatnonzero(start))
        self.w[:] = start[self.columns]

    def current(self) -> np.ndarray:
        return self.w

    def restart(self, coefs: np.ndarray) -> None:
        self.w = coefs.copy()

    def in_use(self) -> np.ndarray:
        used = self.w != 0
        used[: self._in_gram.size] |= self._factor.holds(self._in_gram.size)
        return used

    def changed(self, slots: np.ndarray) -> None:
        self.w = np.append(self.w, np.zeros(self.columns.size - self.w.size))
        self.lines.update(self.columns, slots)

    def noise(self) -> float:
        return ROUNDING * float(np.linalg.norm(self.y) + np.abs(self.w).sum())

    def gradients(self, coefs: np.ndarray) -> np.ndarray:
        return self.form.gradients(self.y - coefs @ self.lines.matrix)

    def write(self, coefs: np.ndarray, out: np.ndarray) -> None:
        out[:, self.columns] = coefs / self.scale[self.columns]

    def solve_on_set(self, alphas: np.ndarray, least_tol: float) -> Points:
        goal, size = self.goal.restricted(self.columns), self.columns.size
        goal = goal._replace(tol=max(goal.tol, least_tol))
        if size > self.gram_limit:
            patience = max(_PATIENCE, self.lines.sweeps_for_a_factor())
            patient = size > LARGEST_GRAM or goal.max_iter <= patience
            limited = goal if patient else goal._replace(max_iter=patience)
            lines = *as_lines(self.lines.matrix), self.form.scaling.leftover(self.columns)
            points = solve_residual(lines, self.y, limited, alphas, self.w)
            if patient or (points.gaps <= goal.tol).all():
                return points
            self.gram_limit, self.w = LARGEST_GRAM, points.coefs[0].copy()
        self._update_gram()
        return solve_gram(self._gram, self.lines.matrix @ self.y, self.y @ self.y, goal, alphas, self.w, self._factor)

    def _update_gram(self) -> None:
        size, old = self.columns.size, self._in_gram.size
        if size > len(self._gram):
            capacity = padded(min(size + size // 2, self.slots.size))
            self._gram, kept = aligned_zeros(capacity, capacity), self._gram[:old, :old]
            self._gram[:old, :old] = kept
            self._factor = self._factor.enlarged(capacity)
        stale = np.concatenate([np.flatnonzero(self._in_gram != self.columns[:old]), np.arange(old, size)])
        block, leftover = self.lines.products(stale), self.form.scaling.leftover(self.columns)
        if leftover.any():
            block -= np.outer(leftover[stale], leftover)
        self._gram[stale, :size], self._gram[:size, stale] = block, block.T
        self._in_gram = self.columns.copy()
