"""Take the effects of some factors out of a problem, for any smooth loss of one score.

What is left are rows `within` the levels: X less its weighted fit by the factors, and an offset that restores the
optimal scores. With no intercept, their problem has the same coefficients and the same Hessian as the whole one has
with the effects eliminated, so the ordinary solvers and inference finish the work.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.kernels.products import copy_rows
from fastreg.problem.losses.base import WithParameter
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Absorbed, Rows
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.absorbed import counting
from fastreg.solvers.absorbed.projection import Factor, Projection, weighted_squares
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.profile import best_parameter
from fastreg.solvers.solve import solve

_ABSORBED = 1e-9  # of a column's spread: if the effects leave less of it, they explain it
_STORAGE_NOISE = 4  # units in the last place of a column's values, likewise
_STEPS, _HALVINGS = 100, 30
_SETTLED = 1e-7  # the largest move of a score in the last step, after which the error is about its square
_LEAST_CURVATURE = 1e-10  # of the mean: it keeps each row's working response finite
_ENDLESS = 1e-12  # of the mean curvature: a row with less, whose loss has a limit, is on its way there
_PROJECTION_ERROR = 1e-8
_ALL_ROWS = np.empty(0, dtype=np.int64)


@dataclass(eq=False)
class Within:
    rows: Rows
    explained: np.ndarray  # the columns that the effects absorb, which are 0 in `rows`
    singletons: int
    endless: int  # rows whose effects have no finite optimum
    converged: bool
    _base: list[np.ndarray]
    _of_columns: list[np.ndarray]

    def effects(self, coef: np.ndarray) -> list[np.ndarray]:
        """For each factor. A level with no finite optimum has ±inf, and one with no rows NaN."""
        coef = np.where(self.explained, 0.0, coef)
        return [
            base - np.einsum("ij,j->i", part, coef) for base, part in zip(self._base, self._of_columns, strict=True)
        ]


class _Absorber:
    def __init__(self, problem: Problem, factors: list[Factor], control: Control) -> None:
        data = problem.training.rows
        assert isinstance(data, Rows)
        self.problem, self.loss, self.data, self.factors, self.control = problem, problem.loss, data, factors, control
        self.stats, self.y = problem.training.stats(), data.y[:, 0]
        self.weight, self.sides = counting.without_limits(factors, data.weights, self.loss.at_limit(self.y))
        if not self.weight.any():
            raise ValueError("Every level has targets that are all at one limit, so no rows are left to fit.")
        self.error = 0.0

    def project(self, weight: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """[X target] within the levels, the effects that were taken out, and the columns that this leaves empty."""
        data, stats, d = self.data, self.stats, self.data.n_features
        values, level = np.empty((data.n_rows, d + 1)), inner(weight, target) / weight.sum()

        def centre(block: Rows) -> None:
            first = block.first_row - data.first_row
            copy_rows(block.design.dense(), _ALL_ROWS, stats.x_mean, values[first : first + block.n_rows])

        data.in_blocks(centre)
        np.subtract(target, level, out=values[:, d])
        projection = Projection(self.factors, weight, data.n_jobs)
        effects = projection.remove(values)
        effects[0] += np.append(stats.x_mean, level)
        left = weighted_squares(values, weight, data.n_jobs)[:d] / weight.sum()
        explained = left <= _ABSORBED**2 * stats.variance + (_STORAGE_NOISE * data.epsilon * stats.x_mean) ** 2
        values[:, np.flatnonzero(explained)], self.error = 0.0, projection.error
        return values, effects, explained

    def terms(self, scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss, the rows' weighted curvatures, and their Newton steps."""
        values, slopes, curvature = self.loss.terms(self.y, scores[:, None])
        if not self.loss.convex:
            curvature = self.loss.information(scores)  # type: ignore[attr-defined]
        kept = self.weight > 0
        curvature = np.where(kept, curvature, 0.0)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * np.abs(slopes[:, 0]) + 1e-300)
        step = np.where(kept, -slopes[:, 0] / curvature, 0.0)
        return inner(self.weight, np.where(kept, values, 0.0)), np.where(kept, self.weight * curvature, 0.0), step

    @np.errstate(over="ignore", invalid="ignore")
    def newton(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """The optimal scores and coefficients, the curvatures there, and whether it converged."""
        data, targets, d = self.data, self.problem.targets, self.data.n_features
        assert targets is not None
        penalty, offset = self.problem.penalty.for_sum(targets.weight_sum), data.offset if data.offset.size else 0.0
        penalty = penalty.with_scales(self.stats.variance)
        l1, l2 = penalty.weights(self.stats.variance)
        scores, coef = (
            np.full(data.n_rows, self.loss.null_scores(targets.mean)[0] - targets.offset) + offset,
            np.zeros(d),
        )
        value, curvature, step = self.terms(scores)
        value, limits = np.inf if penalty.bounds is not None else value, self.loss.at_limit(self.y)
        for _ in range(self.control.limit(_STEPS)):
            checkpoint()
            values = self.project(curvature, scores - offset + step)[0]
            rows = Training(Rows(values[:, :d], values[:, d].copy(), curvature, n_jobs=data.n_jobs))
            goal = solve(Problem(rows, SQUARED_LOSS, penalty, False), Control(1e-12, n_jobs=data.n_jobs)).coef[0]
            move = np.where(self.weight > 0, step - values[:, d] + np.einsum("ij,j->i", values[:, :d], goal), 0.0)
            before = value + inner(l1 + l2 * np.abs(coef) / 2, np.abs(coef))
            for share in 0.5 ** np.arange(_HALVINGS):
                trial, found = coef + share * (goal - coef), self.terms(scores + share * move)
                if found[0] + inner(l1 + l2 * np.abs(trial) / 2, np.abs(trial)) <= before * (1 + 1e-12):
                    break
            else:
                break
            scores, coef, (value, curvature, step), moved = scores + share * move, trial, found, 0.0
            if isinstance(loss := self.loss, WithParameter) and loss.estimates:
                scored = Rows(scores[:, None], self.y, self.weight, n_jobs=data.n_jobs)
                self.loss = loss.at(best_parameter(loss, scored), fixed=False)
                (value, curvature, step), moved = self.terms(scores), abs(self.loss.parameter / loss.parameter - 1)
            endless = (curvature < _ENDLESS * self.weight * self.loss.null_curvature(targets.mean)) & (
                move * limits > 0.01
            )
            if max(np.abs(move[~endless]).max(initial=0.0), moved) <= _SETTLED * (
                np.abs(scores).mean() if self.loss.positive_scores else 1.0
            ):
                self.weight = self.weight * ~endless
                return scores, coef, curvature * ~endless, True
        return scores, coef, curvature, False


def absorb(problem: Problem, factors: list[Factor], control: Control) -> tuple[Within, np.ndarray]:
    """Also returns the weights of the rows that stay in the fit, which are 0 for the others."""
    absorber = _Absorber(problem, factors, control)
    data, d, offset = (
        absorber.data,
        absorber.data.n_features,
        absorber.data.offset if absorber.data.offset.size else 0.0,
    )
    if problem.loss.quadratic:
        values, effects, explained = absorber.project(absorber.weight, absorber.y - offset)
        rows, base, converged = (
            data.replace(X=values[:, :d], y=values[:, d], names=data.names),
            [one[:, d] for one in effects],
            True,
        )
        rows.offset = EMPTY
    else:
        scores, coef, curvature, converged = absorber.newton()
        values, effects, explained = absorber.project(curvature, scores - offset)
        rows, base = data.replace(X=values[:, :d], names=data.names), [one[:, d] for one in effects]
        rows.offset = np.where(absorber.weight > 0, scores - np.einsum("ij,j->i", values[:, :d], coef), 0.0)
    for factor, own, side in zip(factors, base, absorber.sides, strict=True):
        own[factor.totals(absorber.weight) == 0] = np.nan
        own[side != 0] = np.inf * side[side != 0]
    weight = counting.without_singletons(factors, absorber.weight)
    if not weight.any():
        raise ValueError("Every row is alone in some level, so the effects fit them all and nothing is left.")
    count = beside = counting.parameters(factors, weight)
    if data.groups is not None:
        ways = data.groups.reshape(data.n_rows, -1).T
        apart = [one for one in factors if not any(counting.is_nested(one, way, weight) for way in ways)]
        beside = count if len(apart) == len(factors) else counting.parameters(apart, weight)
    rows.absorbed = Absorbed(count, beside, _null_deviance(replace(problem, loss=absorber.loss), weight))
    rows_with, rows_finite, rows_left = (np.count_nonzero(each) for each in (data.weights, absorber.weight, weight))
    counts = int(rows_finite - rows_left), int(rows_with - rows_finite)
    converged &= absorber.error <= _PROJECTION_ERROR
    return Within(rows, explained, *counts, converged, base, [one[:, :d] for one in effects]), weight


def _null_deviance(problem: Problem, weight: np.ndarray) -> float:
    """Of a constant and the offset, on the rows that stay."""
    data, loss = problem.training.rows, problem.loss
    assert isinstance(data, Rows)
    if loss.quadratic:
        y = data.y[:, 0] - data.offset if data.offset.size else data.y[:, 0]
        apart = y - inner(weight, y) / weight.sum()
        return inner(weight * apart, apart)
    bare = Training(data.replace(X=np.empty((data.n_rows, 0)), weight=weight))
    loss = loss.at(loss.parameter) if isinstance(loss, WithParameter) else loss
    found = solve(Problem(bare, loss, Penalty(), True, problem.targets), Control(1e-7, n_jobs=data.n_jobs)).deviance
    return np.nan if found is None else float(found[0])
