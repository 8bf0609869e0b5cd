"""How flat an unpenalised objective can be, found in O(D) memory where a Hessian would cost too much.

Conjugate gradients on X'X·v = 0, from a random v, remove every direction that the data curve. What is left of v marks
the columns that are nearly dependent, such as two timestamps, whose direction no gradient would show. The same steps
are Lanczos's, so they also give the least curvature among the other directions.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import checkpoint, serial_blas
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.coordinates import Coordinates
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.weak_penalty import MOST_WEAK

_CHEAP_PASSES = 5  # a Hessian of up to this many passes, about a tenth of a descent, certifies the fit instead
_FREE_NS = 3e6  # a Hessian that takes fewer nanoseconds than this also certifies the fit instead
_MOST_PASSES = 300  # the limit on the search where no Hessian fits in memory to take over
_REMOVED = 1e-3  # the median entry of v at the end; a hidden direction's entries begin this small once in 300 times
_STANDS_OUT = 4.0  # an entry stands out at this many times the median, which 1% of the others reach by chance
_CLOSER = 10.0  # where many stand out, the median must fall this much further, after which none does by chance
# Columns far from 0 rank this much higher, or thousands of duplicated words would hide two timestamps.
_FAR_PRIORITY = 100.0


class Flatness(NamedTuple):
    suspects: np.ndarray  # the columns that may be nearly dependent
    least_curvature: float  # of the others, once they are standardised


def hessian_is_dear(objective: Objective) -> bool:
    """Whether an unpenalised fit should be certified without one."""
    if objective.penalised or objective.count > 1:
        return False
    sample = objective.thin_sample() or objective
    passes = sample.hessian_passes()
    if not isinstance(objective.source, Rows):  # each pass would read the rows again
        return passes == math.inf
    cost = passes * sample.shape.gradient()
    return cost > max(_CHEAP_PASSES * objective.shape.gradient(), _FREE_NS)


def constant_columns(objective: Objective) -> np.ndarray:
    """Without an intercept, only columns of zeros count."""
    stats = objective.stats
    return (stats.variance == 0) & (objective.fit_intercept | (stats.x_mean == 0))


def _with_zero_target(data: Rows) -> Rows:
    return data.replace(y=np.zeros(data.n_rows))


def find_flatness(objective: Objective, max_iter: int) -> Flatness | None:
    """None where a Hessian should certify: this has cost as much as one, or has found too many suspects."""
    stats, training = objective.stats, Training(objective.source.map(_with_zero_target))
    squares = Objective(Problem(training, SQUARED_LOSS, Penalty(), objective.fit_intercept, objective.problem.targets))
    squares.stats, squares.shift[-1] = stats, 0.0
    coordinates = Coordinates(squares, squares.source, stats, 1.0, 1.0)

    def times_gram(theta: np.ndarray) -> np.ndarray:
        checkpoint()
        return coordinates.gradient(squares.evaluate(coordinates.to_x(theta)).gradient)

    varies = np.append(~constant_columns(objective), objective.fit_intercept)
    v = np.random.default_rng(0).standard_normal(varies.size) * varies
    direction = residual = -times_gram(v)
    length, steps, ratios = inner(residual, residual), [], []
    hessian_passes = objective.hessian_passes()
    for _ in range(int(min(hessian_passes, _MOST_PASSES, max_iter))):
        product = times_gram(direction)
        if not (curvature := inner(direction, product)) > 0:
            break
        steps.append(length / curvature)
        v = v + steps[-1] * direction
        residual = residual - steps[-1] * product
        earlier, length = length, inner(residual, residual)
        ratios.append(length / earlier)
        direction = residual + ratios[-1] * direction
        too_many = np.count_nonzero(np.abs(v) > _STANDS_OUT * _REMOVED) > MOST_WEAK
        if np.median(np.abs(v[varies])) <= (_REMOVED / _CLOSER if too_many else _REMOVED):
            break
        # With more columns than rows, most of v is a direction that no row sees, and only the residual falls.
        if length <= (_REMOVED**2 / max(steps)) ** 2 * varies.sum():
            break
    else:
        if hessian_passes <= min(_MOST_PASSES, max_iter):
            return None
    sizes = np.abs(v[:-1])
    usual = np.median(np.abs(v[varies])) if varies.any() else 0.0
    found = np.flatnonzero(sizes > _STANDS_OUT * max(usual, _REMOVED))
    complete = found.size <= MOST_WEAK and usual <= _STANDS_OUT * _REMOVED
    if not complete and hessian_passes < math.inf:
        return None
    priority = sizes[found] * np.where(stats.x_mean[found] ** 2 > stats.variance[found], _FAR_PRIORITY, 1.0)
    suspects = np.sort(found[np.argsort(-priority)[:MOST_WEAK]])
    return Flatness(suspects, _least_ritz_value(np.array(steps), np.array(ratios)))


def _least_ritz_value(steps: np.ndarray, ratios: np.ndarray) -> float:
    """Of Lanczos's tridiagonal matrix, from the coefficients of conjugate gradients (Saad 2003, section 6.7.3)."""
    if not steps.size:
        return 1.0
    diagonal = 1 / steps + np.append(0.0, ratios[:-1] / steps[:-1])
    with serial_blas():
        least = np.linalg.eigvalsh(np.diag(diagonal) + np.diag(np.sqrt(ratios[:-1]) / steps[:-1], -1))[0]
    return float(np.clip(least, 1e-13, 1.0))
