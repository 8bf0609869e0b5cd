"""Upper bounds on g'H⁻¹g for the true Hessian H at a point. Half of that is the objective's excess.

The last claim holds where no row `overreach`es: the slopes that Newton's step predicts are then a feasible dual point.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg.problem.cholesky import GRAM_NOISE, TriangularFactor, cholesky, pivoted_cholesky
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.descent.line_search import Iterate, inner
from fastreg.solvers.smooth.objective import Objective


class Bound(NamedTuple):
    value: float = math.inf
    tail: float = 0.0  # the curvature of the rows that overreach, if they are why there is no bound


def hessian_factor(objective: Objective, x: np.ndarray, columns: np.ndarray | None = None) -> TriangularFactor:
    """With the penalty. Steps from it leave dependent columns alone."""
    hessian, l2 = objective.hessian(x, columns), objective.l2[_places(objective, columns)]
    objective.loss.pin(hessian)
    with blas_threads(l2.size**3 / 3, objective.source.n_jobs):
        factor = cholesky(hessian, l2)
        if factor is None or factor.condition * GRAM_NOISE > 1:
            hessian.flat[:: l2.size + 1] += l2
            factor = pivoted_cholesky(hessian, GRAM_NOISE * np.sqrt(hessian.diagonal()))
    return factor


def _places(objective: Objective, columns: np.ndarray | None) -> np.ndarray | slice:
    """Where those columns and the intercept are in x."""
    if columns is None:
        return slice(None)
    return (np.arange(objective.count)[:, None] * (objective.d + 1) + np.append(columns, objective.d)).ravel()


def is_deficient(objective: Objective, factor: TriangularFactor) -> bool:
    return factor.rank < objective.count * (objective.d + objective.fit_intercept)


def newton_step(factor: TriangularFactor, gradient: np.ndarray) -> np.ndarray:
    with blas_threads(factor.rank**2 / 20):
        return factor.solve(gradient[None])[0]


def _dropped_gap(objective: Objective, factor: TriangularFactor, point: Iterate, places: np.ndarray | slice) -> float:
    """Along the directions that rounding hides from the factor, only the penalty is known to curve."""
    if factor.mix is None or factor.dependent is None:
        return 0.0
    assert objective.reach is not None
    gradient, l2 = point.gradient[places], objective.l2[places]
    sizes = np.tile(np.append(objective.reach, 1.0), objective.count)[places][factor.dependent]
    left = gradient[factor.dependent] - np.einsum("i,ij->j", gradient[factor.kept], factor.mix)
    curved = l2[factor.dependent] > 0
    sloping = np.abs(left) > objective.loss.slope_rounding * point.value * sizes
    if sloping[~curved & ~factor.mix.any(axis=0)].any():  # a slope with no curvature, as far out on the wrong side
        return math.inf
    return inner(left[curved], left[curved] / l2[factor.dependent][curved])


class Hessian:
    """The factor of the Hessian at x, of all rows or of a sample."""

    exact = True

    def __init__(self, objective: Objective, x: np.ndarray, *, sample: Objective | None = None) -> None:
        basis = sample or objective
        self.objective, self.x = objective, x
        self.factor = hessian_factor(basis, x)
        self.sampled = basis is not objective
        self.stride = basis.stride if self.sampled else 1.0
        self.blind = self.sampled and is_deficient(objective, self.factor)  # the sample lacks some direction

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return newton_step(self.factor, gradient)

    def bound(self, point: Iterate, enough: float) -> Bound:
        """The rows of a sample give at least 1/stride of its Hessian, and curvature falls only so fast from x."""
        objective = self.objective
        if self.blind:
            return Bound()
        step = -self.solve(point.gradient)
        drift = 0.0 if point.x is self.x else objective.longest_move(point.x - self.x)
        slack = self.stride * objective.loss.curvature_fall(drift)
        value = slack * max(-inner(point.gradient, step), 0.0) if slack < math.inf else math.inf
        value += _dropped_gap(objective, self.factor, point, slice(None))
        if value > enough:
            return Bound(value)
        tail = objective.overreach(point.x, slack * step)
        return Bound(math.inf, tail) if tail else Bound(value)


def has_gap(objective: Objective) -> bool:
    """Whether the penalty bounds all but a few columns."""
    if not objective.penalty.l2:
        return False
    if objective.penalty.factor is None:
        return True
    free = np.flatnonzero((objective.l2[: objective.d] == 0) & (objective.stats.variance > 0))
    return bool(np.isin(free, objective.weak_columns).all())


def penalty_gap(objective: Objective, point: Iterate, enough: float) -> Bound:
    """Twice the duality gap, Σ g²/l2, which needs no Hessian of the columns that their penalty bounds.

    The intercept and the few other columns first take an exact Newton step of their own, which costs one pass.
    """
    places, l2 = _places(objective, objective.weak_columns), objective.l2
    inverse = np.divide(1.0, l2, out=np.zeros(l2.size), where=l2 > 0)
    inverse[places] = 0.0
    value = inner(point.gradient * inverse, point.gradient)
    if not (objective.fit_intercept or objective.weak_columns.size):
        return Bound(value)
    if value > 4 * enough:  # that step seldom takes more than this off
        return Bound()
    factor, step = hessian_factor(objective, point.x, objective.weak_columns), np.zeros(l2.size)
    step[places] = -newton_step(factor, point.gradient[places])
    if tail := objective.overreach(point.x, step):
        return Bound(math.inf, tail)
    stepped = objective.evaluate(point.x + step)
    gradient = stepped.gradient
    value = inner(gradient * inverse, gradient) + _dropped_gap(objective, factor, stepped, places)
    return Bound(value - inner(point.gradient, step) + inner(gradient[places], newton_step(factor, gradient[places])))
