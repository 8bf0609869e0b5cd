"""The path driver: minimise ‖r‖²/2N + α·penalty for one target, at one alpha after another.

The Gram form holds every column, so its kernel's gap is the whole certificate. The column form solves
several alphas on a working set, then checks all the other columns for all of them in one pass over X:
where none would enter, the working set's gap is that of the whole problem.
"""

import numpy as np

from fastreg.core.threads import blas_threads
from fastreg.kernels.elastic import ROUNDING, screen
from fastreg.solvers.lasso.forms import ColumnForm, GramForm
from fastreg.solvers.lasso.inner import Goal, Points, SupportFactor, solve_gram
from fastreg.solvers.lasso.working_set import WorkingSet

_BATCH = 8  # alphas checked in one pass over X
_NEAR = 0.9  # a column joins the working set at this share of the pull that lets it in
_GROWTH = 96  # columns that may join at once, or as many as are in use
_ALL_PENALISED_ARE_ZERO = 1e100


class PathSolver:
    """Solves from wherever it last stopped. Coefficients go in and out in the user's units."""

    def __init__(
        self, form: GramForm | ColumnForm, target: int, l1: np.ndarray, l2: np.ndarray, positive: bool,
        tol: float, max_iter: int, start: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """The penalty is α·Σ (l1_j·|w_j| + ½·l2_j·w_j²)."""
        self.form, self.target = form, target
        self.goal = Goal(l1 / form.scale, l2 / form.scale**2, positive, tol, max_iter)
        w = np.zeros(l1.size) if start is None else start * form.scale * (form.variance > 0)
        w = np.maximum(w, 0.0) if positive else w
        if isinstance(form, GramForm):
            self._w, self._factor = w, SupportFactor(w.size)
            return
        self._set = WorkingSet(form, target)
        support = np.flatnonzero(w)
        self._set.include(support, np.empty(0, dtype=bool))
        self._set.w[:] = w[support]
        with blas_threads(1e6):
            self._gradients = form.gradients(self._set.residuals(self._set.w[None]))
        self._gradient_alphas = np.empty(0)
        self._ratios = np.zeros(w.size)

    def solve(self, alphas: np.ndarray) -> Points:
        """The solutions at `alphas`, best given in falling order."""
        form = self.form
        if isinstance(form, GramForm):
            t = self.target
            points = solve_gram(form.gram, form.correlations[t], form.yy[t], self.goal, alphas, self._w, self._factor)
            np.divide(points.coefs, form.scale, out=points.coefs)
            return points
        with blas_threads(1e6):
            return self._solve_in_batches(form, alphas)

    def largest_alpha(self) -> float:
        """The alpha below which the first penalised coefficient leaves zero; 0 if none ever does."""
        self.solve(np.array([_ALL_PENALISED_ARE_ZERO / max(self.goal.l1.max(), 1e-100)]))
        return self.entry_guess()

    def entry_guess(self) -> float:
        """The largest alpha at which the present gradient would move a penalised coefficient."""
        form, penalised = self.form, self.goal.l1 > 0
        if isinstance(form, GramForm):
            support = np.flatnonzero(self._w)
            gradient = form.correlations[self.target] - np.einsum(
                "i,ij->j", self._w[support], form.gram[support, : self._w.size]
            )
        else:
            gradient = self._gradients[-1] / form.scale
        pull = gradient if self.goal.positive else np.abs(gradient)
        return float((pull[penalised] / self.goal.l1[penalised]).max(initial=0.0))

    def intercepts(self, coefs: np.ndarray) -> np.ndarray:
        return self.form.y_mean[self.target] - np.einsum("ij,j->i", coefs, self.form.x_mean)

    def _solve_in_batches(self, form: ColumnForm, alphas: np.ndarray) -> Points:
        out = Points(np.zeros((alphas.size, form.scale.size)), np.empty(alphas.size), np.zeros(alphas.size))
        chosen, goal, done = self._set, self.goal, 0
        length = float(np.linalg.norm(chosen.y))
        while done < alphas.size:
            batch = alphas[done : done + _BATCH]
            batch = batch[: max(1, np.count_nonzero(batch >= 0.5 * batch[0]))]
            noise = ROUNDING * (length + np.abs(chosen.w).sum()) + 1e-300
            self._choose_columns(batch[-1], noise)
            points = chosen.solve(goal, batch)
            self._gradients, self._gradient_alphas = form.gradients(chosen.residuals(points.coefs)), batch
            passed = screen(
                self._gradients, form.scale, goal.l1, goal.positive, chosen.slots, batch, noise, self._ratios
            )
            out.sweeps[done : done + batch.size] += points.sweeps
            if passed == 0 and out.sweeps[done] >= goal.max_iter:  # give up on it, with a bound that always holds
                passed, points.gaps[0] = 1, 1.0
            out.coefs[done : done + passed, chosen.columns] = points.coefs[:passed] / form.scale[chosen.columns]
            out.gaps[done : done + passed] = points.gaps[:passed]
            done += passed
            if passed < batch.size:
                chosen.w = points.coefs[passed].copy()
        return out

    def _choose_columns(self, alpha: float, noise: float) -> None:
        """Bring in the columns that failed the last check, and those likely to enter by `alpha`."""
        chosen, known, gradient = self._set, self._gradient_alphas, self._gradients[-1]
        if known.size > 1 and alpha < known[-1] < known[0]:  # gradients are piecewise linear in alpha
            gradient = gradient + (gradient - self._gradients[0]) * min(
                (alpha - known[-1]) / (known[-1] - known[0]), 2.0
            )
        pull = gradient if self.goal.positive else np.abs(gradient)
        ratios = pull / ((alpha * self.goal.l1 + noise) * self.form.scale)
        # A column known to have failed goes ahead of any forecast.
        ratios = np.where(self._ratios > 1, self._ratios + ratios.max(), ratios)
        wanted = np.flatnonzero(ratios > _NEAR)
        entering = wanted[chosen.slots[wanted] < 0]
        most = max(_GROWTH, int(np.count_nonzero(chosen.w)))
        if entering.size > most:
            entering = np.sort(entering[np.argpartition(ratios[entering], -most)[-most:]])
        chosen.include(entering, ratios[chosen.columns] < _NEAR)
