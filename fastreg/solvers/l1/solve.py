"""The elastic net, ‖r‖²/2N + penalty, on the Gram matrix of all columns: at one strength, or along a path."""

import numpy as np

from fastreg.problem.penalty import Penalty, clipped
from fastreg.problem.problem import Control
from fastreg.problem.result import Certificate, PathSolution, Result, Solution
from fastreg.solvers.l1.forms import GramForm
from fastreg.solvers.l1.gram import MAX_SWEEPS, Goal, empty_support, solve_gram
from fastreg.solvers.l1.points import (
    ALL_PENALISED_ARE_ZERO,
    PathIterates,
    approach,
    entry_strength,
    gap_warning,
    path_warning,
    with_gaps,
)
from fastreg.solvers.plan.conditions import ALWAYS_GRAM


class GramPath:
    """One target, solved from wherever it last stopped. Coefficients go in and out in the user's units."""

    def __init__(self, form: GramForm, target: int, goal: Goal, start: np.ndarray | None) -> None:
        self.form, self.target, self.goal, self.scale = form, target, goal, form.scaling.scale
        self._w = np.zeros(self.scale.size) if start is None else start * self.scale * (form.scaling.variance > 0)
        self._w = clipped(self._w, goal.box)
        self._factor = empty_support(self._w.size)

    def solve(self, alphas: np.ndarray) -> PathIterates:
        """The solutions at `alphas`, best given in falling order."""
        form, t = self.form, self.target
        points = solve_gram(form.gram, form.correlations[t], form.yy[t], self.goal, alphas, self._w, self._factor)
        np.divide(points.coefs, self.scale, out=points.coefs)
        return points

    def solve_until(self, alphas: np.ndarray, most: float) -> PathIterates:
        """The same, up to the first that uses more than the `most` columns."""
        points: list[PathIterates] = []
        while len(points) < alphas.size and np.count_nonzero(self._w) <= most:
            points.append(self.solve(alphas[len(points) :][:1]))
        return PathIterates(*map(np.concatenate, zip(*points, strict=True)))

    def solution(self, alphas: np.ndarray) -> Solution:
        """At the last of them."""
        points, tol = self.solve(alphas), self.goal.tol
        gap, coef, sweeps = float(points.gaps[-1]), points.coefs[-1:].copy(), max(int(points.n_iter[-1]), 1)
        certificate = Certificate("duality_gap", gap, tol)
        result = Result("cd", gap <= tol, sweeps, certificate, "Coordinate descent on the Gram matrix.")
        return Solution(coef, self.intercepts(coef), result, [] if result.converged else [gap_warning(gap, tol)])

    def solution_at(self, alpha: float) -> Solution:
        return self.solution(np.array([alpha]))

    def entry(self) -> float:
        """The alpha below which the first penalised coefficient leaves zero; 0 if none ever does."""
        if not self.goal.l1.all():
            self.solve(np.array([ALL_PENALISED_ARE_ZERO / max(self.goal.l1.max(), 1e-100)]))
        return self.entry_guess()

    def entry_guess(self) -> float:
        """The largest alpha at which the present gradient would move a penalised coefficient."""
        support = self._w.nonzero()[0]
        explained = np.einsum("i,ij->j", self._w[support], self.form.gram[support, : self._w.size])
        return entry_strength(self.form.correlations[self.target] - explained, self.goal.l1, self.goal.box)

    def intercepts(self, coefs: np.ndarray) -> np.ndarray:
        return self.form.scaling.intercepts(coefs, self.target)


def gram_paths(form: GramForm, penalty: Penalty, control: Control, start: np.ndarray | None = None) -> list[GramPath]:
    """One for each target."""
    scaling = form.scaling
    l1, l2 = penalty.for_mean(scaling.weight_sum).weights(scaling.variance)
    box = penalty.box(scaling.scale)
    goal = Goal(l1 / scaling.scale, l2 / scaling.scale**2, box, control.tol, control.limit(MAX_SWEEPS))
    return [GramPath(form, t, goal, None if start is None else start[t]) for t in range(scaling.y_centre.size)]


def lasso_path(form: GramForm, penalty: Penalty, alphas: np.ndarray, control: Control, most: float) -> PathSolution:
    """Fit `alphas`, which fall, and multiply the penalty; until more than the `most` columns are in use."""
    each = []
    for path in gram_paths(form, penalty, control):
        coefs, gaps, sweeps = path.solve(alphas) if most == np.inf else path.solve_until(alphas, most)
        intercepts, warnings = path.intercepts(coefs)[:, None], path_warning(gaps, control.tol)
        each.append(
            PathSolution(coefs[:, None], intercepts, gaps, gaps <= control.tol, sweeps.astype(np.int64), warnings)
        )
    return PathSolution.of_targets(each)


def solve_lasso(form: GramForm, penalty: Penalty, control: Control, start: np.ndarray | None = None) -> Solution:
    cold = start is None and form.scaling.scale.size > ALWAYS_GRAM
    paths = gram_paths(form, penalty, control, start)
    return with_gaps([path.solution(approach(path.entry_guess() if cold else 0.0)) for path in paths])
