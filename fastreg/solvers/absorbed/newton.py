"""Newton's method for a smooth loss of one score, with the effects of some factors taken out of every step."""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.products import copy_rows
from fastreg.problem.cholesky import EPS
from fastreg.problem.losses.base import WithParameter
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.absorbed import counting
from fastreg.solvers.absorbed.factors import Categorical
from fastreg.solvers.absorbed.projection import Projection, weighted_squares
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.profile import best_parameter
from fastreg.solvers.solve import solve

_ABSORBED = 1e-9  # if the effects leave less than this share of a column's spread, they explain it
_STORAGE_NOISE = 4  # units in the last place of a column's values: if the effects leave less, they explain it
_DESCENT_NOISE = 1e-10  # the most that conjugate gradients were seen to leave of columns that the effects explain
_ERROR_MARGIN = 100  # on a projection's error, which adds up over the columns of a dependence
_MOST_INEXACTNESS = 1e-7  # or one column that the effects all but explain would make the others look dependent
_STEPS = 200  # the most steps; Fisher's scoring, which a loss that is not convex takes, converges only linearly
_HALVINGS = 30  # halvings of a step before the line search gives up, which leave 1e-9 of it
_SETTLED = 1e-7  # the largest move of a score in the last step, relative to its size
_LEAST_CURVATURE = 1e-10  # a row's curvature is at least this times its slope, which keeps its working response finite
_ENDLESS = 1e-12  # a row with less than this share of the mean curvature is running away to its loss's limit
_ALL_ROWS = np.empty(0, dtype=np.int64)


class Projected(NamedTuple):
    values: np.ndarray  # [X target] within the levels
    effects: list[np.ndarray]  # what was taken out: levels × (D + 1) for each factor
    explained: np.ndarray  # the columns that this leaves empty
    projection: Projection
    inexactness: float  # a combination of the columns that is shorter than this share of them may really be 0


class Optimum(NamedTuple):
    scores: np.ndarray
    coef: np.ndarray
    converged: bool


class Absorber:
    """`weight` is 0 for the rows whose effects have no finite optimum, and `loss` has its parameter's estimate."""

    def __init__(self, problem: Problem, factors: list[Categorical], control: Control) -> None:
        data = problem.training.rows
        assert isinstance(data, Rows)
        self.problem, self.loss, self.data, self.factors, self.control = problem, problem.loss, data, factors, control
        self.stats, self.y = problem.training.stats(), data.y[:, 0]
        self.offset = data.offset if data.offset.size else 0.0
        self.weight, self.sides = counting.without_limits(factors, data.weights, self.loss.at_limit(self.y))
        if not self.weight.any():
            raise ValueError("Every level has targets that are all at one limit, so no rows are left to fit.")

    def project(self, weight: np.ndarray, target: np.ndarray) -> Projected:
        data, stats, d = self.data, self.stats, self.data.n_features
        values, level = np.empty((data.n_rows, d + 1)), inner(weight, target) / weight.sum()

        def centre(block: Rows) -> None:
            first = block.first_row - data.first_row
            rows = slice(first, first + block.n_rows)
            copy_rows(block.design.dense(), _ALL_ROWS, stats.x_mean, values[rows])
            np.subtract(target[rows], level, out=values[rows, d])

        data.in_blocks(centre)
        projection = Projection(self.factors, weight, data.n_jobs)
        effects = projection.remove(values)
        effects[0][: self.factors[0].size] += np.append(stats.x_mean, level)
        left = weighted_squares(values, projection.sizes, data.n_jobs)[:d] / projection.sizes.sum()
        explained = left <= _ABSORBED**2 * stats.variance + (_STORAGE_NOISE * data.epsilon * stats.x_mean) ** 2
        values[:, np.flatnonzero(explained)] = 0.0
        shrinkage = np.sqrt(np.max(stats.variance[~explained] / left[~explained], initial=1.0))
        inexactness = _ERROR_MARGIN * (_DESCENT_NOISE if projection.rest else EPS) * shrinkage
        return Projected(values, effects, explained, projection, min(inexactness, _MOST_INEXACTNESS))

    def curvatures(self, scores: np.ndarray, *, observed: bool) -> np.ndarray:
        """Weighted. Under a link that is not canonical the observed ones are not the expected, and may be negative."""
        if observed or not hasattr(self.loss, "information"):
            own = self.loss.terms(self.y, scores[:, None])[2]
        else:
            own = self.loss.information(scores)
        return np.where(self.weight > 0, self.weight * (own + 1e-300), 0.0)

    def _terms(self, scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss, the rows' weighted curvatures, and their Newton steps."""
        values, slopes, curvature = self.loss.terms(self.y, scores[:, None])
        if not self.loss.convex:
            curvature = self.loss.information(scores)  # type: ignore[attr-defined]
        kept = self.weight > 0
        curvature = np.where(kept, curvature, 0.0)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * np.abs(slopes[:, 0]) + 1e-300)
        step = np.where(kept, -slopes[:, 0] / curvature, 0.0)
        return inner(self.weight, np.where(kept, values, 0.0)), np.where(kept, self.weight * curvature, 0.0), step

    def _newton_point(
        self, scores: np.ndarray, curvature: np.ndarray, step: np.ndarray, penalty: Penalty
    ) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients that minimise the quadratic model, and how far that moves each score."""
        d, n_jobs = self.data.n_features, self.data.n_jobs
        values, effects, _, _, inexactness = self.project(curvature, scores - self.offset + step)
        rows = Rows(values[:, :d], values[:, d].copy(), curvature, n_jobs=n_jobs)
        rows.inexactness = inexactness
        coef = solve(Problem(Training(rows), SQUARED_LOSS, penalty, False), Control(1e-12, n_jobs=n_jobs)).coef[0]
        # From the effects, not the residuals: a row of little curvature has a step so long that it would swamp them.
        move = np.einsum("ij,j->i", values[:, :d], coef) - (scores - self.offset)
        for factor, own in zip(self.factors, effects, strict=True):
            move += factor.scores(own[:, d])
        return coef, np.where(self.weight > 0, move, 0.0)

    def _update_parameter(self, scores: np.ndarray, weight: np.ndarray) -> float:
        """Returns its relative change."""
        loss = self.loss
        assert isinstance(loss, WithParameter)
        scored = Rows(scores[:, None], self.y, weight, n_jobs=self.data.n_jobs)
        self.loss = loss.at(best_parameter(loss, scored), fixed=False)
        return abs(self.loss.parameter / loss.parameter - 1)

    @np.errstate(over="ignore", invalid="ignore")
    def newton(self) -> Optimum:
        targets = self.problem.targets
        assert targets is not None
        penalty = self.problem.penalty.for_sum(targets.weight_sum).with_scales(self.stats.variance)
        l1, l2 = penalty.weights(self.stats.variance)
        limits = self.loss.at_limit(self.y)
        # The final fit leaves out the rows that are alone in a level, so they must not move the loss's parameter.
        informative = None
        if self.loss.estimates:
            informative = counting.singletons(self.factors, self.weight, self.data.counts).excluded.weight

        def penalised(value: float, coef: np.ndarray) -> float:
            return value + inner(l1 + l2 * np.abs(coef) / 2, np.abs(coef))

        scores = np.full(self.y.size, self.loss.null_scores(targets.mean)[0] - targets.offset) + self.offset
        coef = np.zeros(self.data.n_features)
        value, curvature, step = self._terms(scores)
        if penalty.bounds is not None:  # w = 0 may lie outside them
            value = np.inf
        for _ in range(self.control.limit(_STEPS)):
            checkpoint()
            goal, move = self._newton_point(scores, curvature, step, penalty)
            before = penalised(value, coef)
            for share in 0.5 ** np.arange(_HALVINGS):
                trial, found = coef + share * (goal - coef), self._terms(scores + share * move)
                if penalised(found[0], trial) <= before * (1 + 1e-12):
                    break
            else:
                break
            scores += share * move
            coef = trial
            change = 0.0
            if informative is not None and informative.any():
                change = self._update_parameter(scores, informative)
                found = self._terms(scores)
            value, curvature, step = found
            flat = curvature < _ENDLESS * self.weight * self.loss.null_curvature(targets.mean)
            endless = flat & (move * limits > 0.01)
            sizes = np.abs(scores) if self.loss.positive_scores else np.maximum(np.abs(scores), 1.0)
            if change <= _SETTLED and (endless | (np.abs(move) <= _SETTLED * sizes)).all():
                self.weight = self.weight * ~endless
                return Optimum(scores, coef, True)
        return Optimum(scores, coef, False)
