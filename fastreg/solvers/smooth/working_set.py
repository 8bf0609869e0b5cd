"""An L1 path for any smooth loss: on a working set of columns."""

import numpy as np

from fastreg.kernels.l1.steps import ROUNDING
from fastreg.problem.penalty import NO_BOX, pulls
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.solvers import plan
from fastreg.solvers.l1.batched import follow
from fastreg.solvers.l1.gram import LARGEST_GRAM
from fastreg.solvers.l1.screening import Points, WorkingSet
from fastreg.solvers.smooth.in_cache import Trail
from fastreg.solvers.smooth.newton import Outcome
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.proximal import ColumnStepper, HessianStepper, free_columns

_PATIENCE = 25  # steps on the columns, after which the problem is hard enough to be worth a Hessian


class SmoothSet(WorkingSet):
    """`weights` has a row for each score: a value for each slot, and then the intercept."""

    def __init__(self, objective: Objective, x: np.ndarray, tol: float, max_iter: int, history: History) -> None:
        """The objective's penalty is that of an alpha of 1."""
        assert isinstance(objective.source, Rows)
        d, stats = objective.d, objective.stats
        lengths = np.sqrt(stats.squares[:d] + stats.weight_sum * (stats.x_mean - objective.shift[:d]) ** 2)
        scale = np.where(lengths > 0, lengths, 1.0)
        self.own_box = objective.penalty.box(scale)
        super().__init__(scale, objective.l1[:d] / scale, self.own_box if objective.count == 1 else NO_BOX, max_iter)
        self.objective, self.data, self.penalty = objective, objective.source, objective.penalty
        self.tol, self.history, self.width, self.hard = tol, history, x.size, False
        self.outcome: Outcome | None = None  # of the last alpha
        self.weights, self.part, self._slope_length = objective.rows(x)[:, -1:], objective, 0.0
        self.design = self.data.design.select(self.columns)
        self.trail: Trail = []
        self.include(np.flatnonzero(objective.rows(x)[:, :-1].any(axis=0)))
        self.weights[:, :-1] = objective.rows(x)[:, self.columns]

    def current(self) -> np.ndarray:
        return self.weights.ravel()

    def restart(self, coefs: np.ndarray) -> None:
        self.weights = coefs.reshape(self.weights.shape).copy()
        self.trail.clear()

    def in_use(self) -> np.ndarray:
        return np.count_nonzero(self.weights[:, :-1], axis=0) > 0

    def changed(self, slots: np.ndarray) -> None:
        def moved(weights: np.ndarray) -> np.ndarray:
            old, new = weights.reshape(len(self.weights), -1), np.zeros((len(self.weights), self.columns.size + 1))
            new[:, : old.shape[1] - 1], new[:, -1] = old[:, :-1], old[:, -1]
            new[:, slots] = 0.0
            return new

        self.weights, self.trail = moved(self.weights), [(alpha, moved(x).ravel()) for alpha, x in self.trail]
        self.design = self.data.design.reselect(self.columns, self.design, slots)
        self.part = self.objective.on_columns(self.columns, self.design)

    def noise(self) -> float:
        self.last_gradient()
        return ROUNDING * self._slope_length

    def gradients(self, coefs: np.ndarray) -> np.ndarray:
        """With several scores, each column's is that of the score that pulls it hardest."""
        slopes = self.part.slopes(coefs)[1:]
        self._slope_length = float(np.sqrt(slopes[-1] ** 2 @ self.data.weights))
        slopes *= -self.data.weights
        found = self.data.design.correlations(slopes, self.objective.shift[:-1], self.data.n_jobs)
        if self.objective.count == 1:
            return found
        return pulls(found.reshape(len(coefs), self.objective.count, -1), self.own_box).max(axis=1)

    def write(self, coefs: np.ndarray, out: np.ndarray) -> None:
        whole = out.reshape(len(out), len(self.weights), self.objective.d + 1)
        whole[:, :, np.append(self.columns, self.objective.d)] = coefs.reshape(len(out), *self.weights.shape)

    def solve_on_set(self, alphas: np.ndarray, least_tol: float) -> Points:
        tol, exact = max(self.tol, least_tol), not least_tol and alphas.size == 1 and alphas[0] == 1
        part, penalty, x = self.part, self.penalty.on(self.columns), self.current()
        part.set_penalty(penalty.times(alphas[-1]))
        affordable = x.size <= LARGEST_GRAM
        needed = self.hard or free_columns(part, self.scale[self.columns]).any()
        cheap = plan.stays_in_cache(part.source, part.loss) or part.hessian_passes() <= plan.PROXIMAL_PASSES / 4
        outcomes = None
        if not (affordable and (needed or cheap)):
            limit = min(self.max_iter, _PATIENCE * part.count) if affordable else self.max_iter
            outcomes = follow(ColumnStepper(part, tol), penalty, alphas, x, limit, self.history, self.trail)
            if limit < self.max_iter and not all(outcome.converged for outcome in outcomes):
                x, outcomes, self.hard, self.trail = outcomes[0].point.x, None, True, []
        if outcomes is None:
            stepper = HessianStepper(part, tol, polish=exact)
            outcomes = follow(stepper, penalty, alphas, x, self.max_iter, self.history, self.trail)
        self.outcome = outcomes[-1]
        self.weights = self.outcome.point.x.reshape(self.weights.shape).copy()
        return points_of(outcomes)


def points_of(outcomes: list[Outcome]) -> Points:
    coefs = np.array([outcome.point.x for outcome in outcomes])
    gaps = np.array([np.inf if outcome.unbounded else outcome.certificate.value for outcome in outcomes])
    return Points(coefs, gaps, np.array([max(outcome.n_iter, 1.0) for outcome in outcomes]))
