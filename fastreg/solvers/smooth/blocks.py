"""Stand-ins for the Hessian of several scores, which leave out how one score bends another."""

from functools import partial

import numpy as np

from fastreg.design.cost import factorisation, product
from fastreg.problem.cholesky import TriangularFactor, cholesky
from fastreg.problem.gram import own_gram, weighted_gram
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import blas_threads, parallel_map, serial_blas
from fastreg.solvers.smooth.coordinates import FLATTEST
from fastreg.solvers.smooth.objective import Objective

_INVERTIBLE = 1e5  # the condition up to which an inverse, which is faster to apply than a factor, stays definite
_INVERSE_SCORES = 50  # columns for each score, past which an inverse costs more to make than it saves
_INVERSE_FACTORS = 3  # a factor and its inverse take the arithmetic of this many factors
_FEWEST_SOLVES = 10  # with a shared Gram matrix, which are two for each step of even a short fit
_DRAWS_PER_COLUMN = 60  # the fewest rows a column that give one class's Gram matrix to a few percent
_DRAWS = 1000  # the fewest rows that are drawn, however few the columns
_SHARINGS = 5  # rounds of rescaling the rows' chances, after which about as many are drawn as were asked for
_CURVED_SHARE = 0.25  # where rows are few, this share of them holds nearly all the curvature of one class
_LEAST_PER_COLUMN = 1.5  # the fewest rows a column that are kept there, so that the matrix is not singular


def _damped_factor(objective: Objective, gram: np.ndarray) -> TriangularFactor:
    if not objective.fit_intercept:
        gram[-1] = gram[:, -1] = 0.0
    damping, factor = FLATTEST * gram.diagonal(), None
    while factor is None:
        factor, damping = cholesky(gram, objective.l2[: len(gram)] + damping), 100 * damping
    return factor


def _inverse_pays(objective: Objective) -> bool:
    return objective.d + 1 < _INVERSE_SCORES * objective.count


class SharedGram:
    """One Gram matrix, weighted by each row's mean curvature, stands for every score's block of the Hessian."""

    exact = False

    def __init__(self, objective: Objective, x: np.ndarray) -> None:
        self.objective, gram = objective, objective.curved(x).reduce(partial(own_gram, objective.shift, None))
        with blas_threads(len(gram) ** 3, objective.source.n_jobs):
            self.factor = factor = _damped_factor(objective, gram)
            self.inverse = factor.inverse() if factor.condition < _INVERTIBLE and _inverse_pays(objective) else None

    @staticmethod
    def passes(objective: Objective) -> float:
        """To make it and to use it. On sparse rows with many classes, one solve can cost several passes."""
        size, count = objective.d + 1, objective.count
        making = objective.shape.gram() + factorisation(size) * (_INVERSE_FACTORS if _inverse_pays(objective) else 1)
        return (making + _FEWEST_SOLVES * product(count, size, size)) / objective.shape.gradient(count)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        rows = self.objective.rows(gradient)
        with blas_threads(gradient.size * self.factor.rank):
            return (self.factor.solve(rows) if self.inverse is None else rows @ self.inverse).ravel()


class OwnGrams:
    """Each score has its own block, from rows in memory that are drawn in proportion to their curvature along it."""

    exact = False

    def __init__(self, objective: Objective, x: np.ndarray) -> None:
        self.objective, basis = objective, objective.sample or objective
        data = basis.source
        assert isinstance(data, Rows)

        def factor(curvature: np.ndarray) -> TriangularFactor:
            rows, weight = _drawn(curvature, _draws(objective))
            return _damped_factor(objective, weighted_gram(data.take(rows), weight, objective.shift))

        curvatures = objective.loss.score_curvatures(data, basis.slopes(x))
        with serial_blas():
            self.factors = parallel_map(factor, list(curvatures), data.n_jobs)

    @staticmethod
    def passes(objective: Objective) -> float:
        drawn = objective.shape.with_rows(min(_draws(objective), objective.shape.rows))
        cost = objective.count * (drawn.gram() + factorisation(objective.d + 1))
        return cost / objective.shape.gradient(objective.count)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """No step is taken along what changes no loss. What is left of a block is steeper by K/(K − 1)."""
        rows = self.objective.rows(gradient)
        count = len(rows)
        rows = rows - rows.sum(axis=0) / count
        with blas_threads(gradient.size * rows.shape[1]):
            steps = np.concatenate([factor.solve(rows[k : k + 1]) for k, factor in enumerate(self.factors)])
        return (steps - steps.sum(axis=0) / count).ravel() * (1 - 1 / count)


def _draws(objective: Objective) -> int:
    plenty = _DRAWS_PER_COLUMN * objective.d / (objective.shape.filled or 1.0)
    curved = max(_CURVED_SHARE * objective.shape.rows, _LEAST_PER_COLUMN * objective.d)
    return int(max(min(plenty, curved), _DRAWS))


def _drawn(weight: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced draws along the running weight: the rows that they hit, and weights that stand for all rows."""
    unit = weight.sum() / draws or 1.0
    for _ in range(_SHARINGS):  # a heavy row is drawn once, and leaves the rest of its share to the others
        unit = np.minimum(weight, unit).sum() / draws or unit
    hits = np.floor(np.cumsum(np.minimum(weight / unit, 1.0)) + 0.5)
    rows = np.flatnonzero(np.diff(hits, prepend=0.0))
    return (rows, np.maximum(weight[rows], unit)) if rows.size else (np.arange(1), np.zeros(1))
