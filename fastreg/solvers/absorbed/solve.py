"""Take the effects of some factors out of a problem, for any smooth loss of one score.

What is left are rows `within` the levels: X less its weighted fit by the factors, and an offset that restores the
optimal scores. With no intercept, their problem has the same coefficients and the same Hessian as the whole one has
with the effects eliminated, so the ordinary solvers and inference finish the work.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.problem.columns import column_stats
from fastreg.problem.losses.base import WithParameter
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.rows import Absorbed, Rows
from fastreg.solvers.absorbed import counting
from fastreg.solvers.absorbed.factors import Categorical
from fastreg.solvers.absorbed.newton import Absorber
from fastreg.solvers.solve import solve

# If the projection may be off by this share of a column's length, reported digits could be wrong.
_PROJECTION_ERROR = 1e-8


@dataclass(eq=False)
class Within:
    rows: Rows
    weight: np.ndarray  # of the rows that stay in the fit, and 0 for the others
    explained: np.ndarray  # the columns that the effects absorb, which are 0 in `rows`
    singletons: int
    endless: int  # rows whose effects have no finite optimum
    converged: bool
    null_effects: list[np.ndarray] | None  # see `counting.null_effects`
    _base: list[np.ndarray]
    _of_columns: list[np.ndarray]

    def effects(self, coef: np.ndarray, column: int | None = None) -> list[np.ndarray]:
        """For each factor. A level with no finite optimum has ±inf, and one with no rows NaN.

        They are those of the target or, under squared loss, of the `column` of X that takes its place.
        """
        coef, found = np.where(self.explained, 0.0, coef), []
        for base, part in zip(self._base, self._of_columns, strict=True):
            own = base if column is None else np.where(np.isnan(base), np.nan, part[:, column])
            found.append(own - np.einsum("ij,j->i", part, coef))
        return found


def absorb(
    problem: Problem,
    factors: list[Categorical],
    control: Control,
    clusters: np.ndarray | None,
    *,
    observed: bool,
    leverage: bool,
) -> Within:
    """The effects are eliminated from the `observed` Hessian, which a sandwich uses, or else from the expected one.

    With `leverage`, the rows carry the part of theirs that is due to the effects. Effects that are nested in the
    `clusters` are counted apart.
    """
    absorber = Absorber(problem, factors, control)
    data, d = absorber.data, absorber.data.n_features
    if problem.loss.quadratic:
        target = absorber.y - data.offset if data.offset.size else absorber.y
        values, effects, explained, projection, inexactness = absorber.project(absorber.weight, target)
        rows = data.replace(X=values[:, :d], y=values[:, d], names=data.names)
        rows.offset = EMPTY
        start, converged = None, True
    else:
        scores, coef, converged = absorber.newton()
        curvatures = absorber.curvatures(scores, observed=observed and converged)
        values, effects, explained, projection, inexactness = absorber.project(curvatures, scores - absorber.offset)
        rows = data.replace(X=values[:, :d], names=data.names)
        rows.offset = np.where(absorber.weight > 0, scores - np.einsum("ij,j->i", values[:, :d], coef), 0.0)
        # A fit that ran along a tail starts afresh, to be diagnosed. Under a power link no other start is known.
        start = np.where(explained, 0.0, coef) if converged or problem.loss.positive_scores else None
    rows.inexactness = inexactness
    converged &= projection.error <= _PROJECTION_ERROR

    whole, informative = counting.singletons(factors, absorber.weight, data.counts)
    base, weight = [one[:, d] for one in effects], informative.weight
    for factor, own, in_use, side in zip(factors, base, whole.in_use, absorber.sides, strict=True):
        constants = own[: factor.size]
        constants[~in_use] = np.nan
        constants[side != 0] = np.inf * side[side != 0]
    if not weight.any():
        raise ValueError("Every row is alone in some level, so the effects fit them all and nothing is left.")
    null_deviance = _null_deviance(replace(problem, loss=absorber.loss), weight)
    null_effects = counting.null_effects(projection, whole)
    count = counting.parameters(
        factors,
        informative,
        data.n_jobs,
        only_constants=null_effects is None,
        with_singletons=projection if problem.loss.quadratic else None,
    )
    beside_clusters = count if clusters is None else _beside(clusters, factors, informative, count, data.n_jobs)
    rows.absorbed = Absorbed(count, beside_clusters, null_deviance, start, converged)
    if leverage:
        rows.effect_leverage = projection.leverages()
    given, finite, left = (int(np.count_nonzero(each)) for each in (data.weights, absorber.weight, weight))
    of_columns = [one[:, :d] for one in effects]
    return Within(rows, weight, explained, finite - left, given - finite, converged, null_effects, base, of_columns)


def _beside(
    clusters: np.ndarray, factors: list[Categorical], rows: counting.Occupancy, count: int, n_jobs: int | None
) -> int:
    """Of the `count` parameters, those that are not nested in a cluster. As in fixest, every slope stays."""
    ways = clusters.reshape(rows.weight.size, -1).T
    nested = [any(counting.is_nested(one, way, rows.weight) for way in ways) for one in factors]
    if not any(nested):
        return count
    if not any(factor.slopes for factor in factors):
        others = [not inside for inside in nested]
        return counting.parameters(list(compress(factors, others)), rows.of_some(others), n_jobs)
    constants = [Categorical(one.codes, one.size) for one in compress(factors, nested)]
    return count - counting.parameters(constants, rows.of_some(nested), n_jobs) + 1


def _null_deviance(problem: Problem, weight: np.ndarray) -> float:
    """Of a constant and the offset, on the rows that stay."""
    data, loss = problem.training.rows, problem.loss
    assert isinstance(data, Rows)
    bare = data.replace(X=np.empty((data.n_rows, 0)), weight=weight)
    if loss.quadratic:
        return float(column_stats(bare.less_offset() if bare.offset.size else bare).squares[0])
    loss = loss.at(loss.parameter) if isinstance(loss, WithParameter) else loss
    found = solve(
        Problem(Training(bare), loss, Penalty(), True, problem.targets), Control(1e-7, n_jobs=data.n_jobs)
    ).deviance
    return np.nan if found is None else float(found[0])
