"""An L1 path for any smooth loss: on all columns, or on a working set of them."""

import numpy as np

from fastreg.kernels.elastic import ROUNDING
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.solvers import plan
from fastreg.solvers.lasso.inner import LARGEST_GRAM
from fastreg.solvers.screening import Points, WorkingSet
from fastreg.solvers.smooth.newton import Outcome, newton
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.proximal import ColumnStepper, HessianStepper, free_columns

_PATIENCE = 25  # steps on the columns, after which the problem is hard enough to be worth a Hessian


def follow(
    stepper: HessianStepper | ColumnStepper, penalty: Penalty, alphas: np.ndarray, x: np.ndarray, max_iter: int,
    history: History,
) -> list[Outcome]:  # fmt: skip
    """Solve at each multiple of `penalty` in turn, each from a forecast by the two before it."""
    outcomes: list[Outcome] = []
    for t, alpha in enumerate(alphas):
        stepper.objective.set_penalty(penalty.times(alpha))
        stepper.restart()
        if t >= 2 and alphas[t - 2] > alphas[t - 1] >= alpha > 0:
            ahead = min(np.log(alphas[t - 1] / alpha) / np.log(alphas[t - 2] / alphas[t - 1]), 1.0)
            forecast = x + ahead * (x - outcomes[-2].point.x)
            x = np.where((forecast * x > 0) | (stepper.objective.l1 == 0), forecast, 0.0)
        outcomes.append(newton(stepper, x, stepper.tol, max_iter, history))
        x = outcomes[-1].point.x
    return outcomes


class SmoothSet(WorkingSet):
    """`weights` has a row for each score: a value for each slot, and then the intercept."""

    def __init__(self, objective: Objective, x: np.ndarray, tol: float, max_iter: int, history: History) -> None:
        """The objective's penalty is that of an alpha of 1."""
        assert isinstance(objective.source, Rows)
        d, stats = objective.d, objective.stats
        lengths = np.sqrt(stats.squares[:d] + stats.weight_sum * (stats.x_mean - objective.shift[:d]) ** 2)
        scale = np.where(lengths > 0, lengths, 1.0)
        super().__init__(scale, objective.l1[:d] / scale, objective.penalty.positive, max_iter)
        self.objective, self.data, self.penalty = objective, objective.source, objective.penalty
        self.tol, self.history, self.width, self.hard = tol, history, x.size, False
        self.outcome: Outcome | None = None  # of the last alpha
        self.weights, self.part, self._slope_length = objective.rows(x)[:, -1:], objective, 0.0
        self.include(np.flatnonzero(objective.rows(x)[:, :-1].any(axis=0)))
        self.weights[:, :-1] = objective.rows(x)[:, self.columns]

    def current(self) -> np.ndarray:
        return self.weights.ravel()

    def restart(self, coefs: np.ndarray) -> None:
        self.weights = coefs.reshape(self.weights.shape).copy()

    def in_use(self) -> np.ndarray:
        return np.count_nonzero(self.weights[:, :-1], axis=0) > 0

    def changed(self, slots: np.ndarray) -> None:
        old, self.weights = self.weights, np.zeros((len(self.weights), self.columns.size + 1))
        self.weights[:, : old.shape[1] - 1], self.weights[:, -1] = old[:, :-1], old[:, -1]
        self.part = self.objective.on_columns(self.columns)

    def noise(self) -> float:
        self.last_gradient()
        return ROUNDING * self._slope_length

    def gradients(self, coefs: np.ndarray) -> np.ndarray:
        """With several scores, each column's is that of the score that pulls it hardest."""
        slopes = np.vstack([self.part.slopes(x)[1:] for x in coefs])
        self._slope_length = float(np.sqrt(slopes[-1] ** 2 @ self.data.weights))
        slopes *= -self.data.weights
        pulls = self.data.design.correlations(slopes, self.objective.shift[:-1], self.data.n_jobs)
        if self.objective.count == 1:
            return pulls
        pulls = pulls.reshape(len(coefs), self.objective.count, -1)
        return (pulls if self.positive else np.abs(pulls)).max(axis=1)

    def write(self, coefs: np.ndarray, out: np.ndarray) -> None:
        whole = out.reshape(len(out), len(self.weights), self.objective.d + 1)
        whole[:, :, np.append(self.columns, self.objective.d)] = coefs.reshape(len(out), *self.weights.shape)

    def solve_on_set(self, alphas: np.ndarray) -> Points:
        part, penalty, x = self.part, self.penalty.on(self.columns), self.current()
        part.set_penalty(penalty.times(alphas[-1]))
        affordable = x.size <= LARGEST_GRAM
        needed = self.hard or free_columns(part, self.scale[self.columns]).any()
        outcomes = None
        if not (affordable and (needed or part.hessian_passes() <= plan.PROXIMAL_PASSES / 4)):
            limit = min(self.max_iter, _PATIENCE * part.count) if affordable else self.max_iter
            outcomes = follow(ColumnStepper(part, self.tol), penalty, alphas, x, limit, self.history)
            if limit < self.max_iter and not all(outcome.converged for outcome in outcomes):
                x, outcomes, self.hard = outcomes[0].point.x, None, True
        if outcomes is None:
            stepper = HessianStepper(part, self.tol, polish=alphas.size == 1)
            outcomes = follow(stepper, penalty, alphas, x, self.max_iter, self.history)
        self.outcome = outcomes[-1]
        self.restart(self.outcome.point.x)
        return points_of(outcomes)


def points_of(outcomes: list[Outcome]) -> Points:
    coefs = np.array([outcome.point.x for outcome in outcomes])
    gaps = np.array([np.inf if outcome.unbounded else outcome.certificate.value for outcome in outcomes])
    return Points(coefs, gaps, np.array([max(outcome.n_iter, 1.0) for outcome in outcomes]))
