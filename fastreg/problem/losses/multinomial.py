"""log Σ exp(f_k) − f_y, for a class number y. Adding one number to every score changes nothing."""

import math
from collections.abc import Callable

import numpy as np

from fastreg.design.cost import Shape
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.logistic import SEPARABLE
from fastreg.problem.pair_grams import pair_grams_cost, subtract_pair_grams
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import blas_threads


class Multinomial(Loss):
    curvature_bound = 0.5
    trust = 0.25  # two scores that move this far apart change a probability as one logistic score does
    no_optimum = SEPARABLE
    never_reaches_zero = True

    def __init__(self, classes: int) -> None:
        super().__init__("multinomial")
        self.n_scores = classes

    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        logs = np.log(mean)
        return logs - logs.mean()

    def null_curvature(self, mean: np.ndarray) -> float:
        return float(np.mean(mean * (1 - mean)))

    def mean(self, scores: np.ndarray) -> np.ndarray:
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def mean_jacobians(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = self.mean(scores)
        apart = np.eye(self.n_scores) - p[:, None, :]
        first = p[:, :, None] * apart
        return first, first[:, :, None, :] * apart[:, :, :, None] - p[:, :, None, None] * first[:, None]

    def new_derivatives(self, rows: int) -> np.ndarray:
        return np.empty((1 + self.n_scores, rows))

    def _chances(self, data: Rows, derivatives: np.ndarray) -> np.ndarray:
        return derivatives[1:] + (np.arange(self.n_scores)[:, None] == data.y.T)

    def hessian(self, data: Rows, shift: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        """Σ (e_k − e_l)(e_k − e_l)' ⊗ Σ_i p_ik·p_il·z_i·z_i' over pairs of classes, in which nothing cancels."""
        count, size = self.n_scores, data.n_features + 1
        hessian, own = np.zeros((count, size, count, size)), np.arange(count)
        subtract_pair_grams(data, shift, self._chances(data, derivatives), hessian)
        hessian[own, :, own] = -hessian.sum(axis=2)
        return hessian.reshape(count * size, -1)

    def intercept_hessian(self, data: Rows, derivatives: np.ndarray) -> np.ndarray:
        p = self._chances(data, derivatives)
        with blas_threads(p.size * self.n_scores):
            pairs = (p * data.weights) @ p.T
        np.fill_diagonal(pairs, 0.0)
        return np.diag(pairs.sum(axis=1)) - pairs

    def hessian_cost(self, shape: Shape) -> float:
        return pair_grams_cost(shape, self.n_scores)

    def score_curvatures(self, data: Rows, derivatives: np.ndarray) -> np.ndarray:
        sizes = np.abs(derivatives[1:])
        return sizes * np.maximum(1 - sizes, 0.0) * data.weights

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        slopes = self.terms(y, scores)[1]
        p = slopes + (np.arange(self.n_scores) == y[:, None])
        far = np.abs(moves - (p * moves).sum(axis=1, keepdims=True)) > 2 * self.trust
        return (np.abs(slopes) * (1 - np.abs(slopes)) * far).max(axis=1)

    def pin(self, hessian: np.ndarray, columns: slice = slice(None)) -> None:
        """No gradient has a part in such a direction, so any curvature will do."""
        count, size = self.n_scores, len(hessian) // self.n_scores
        blocks = hessian.reshape(count, size, count, size)[:, columns, :, columns]
        blocks += (np.einsum("kikj->ij", blocks) / count**2)[None, :, None, :]

    def least_penalised(self, weights: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        """The best constant for a column is the median of its weights and of the stationary points between them."""
        count, best = self.n_scores, weights.sum(axis=0) / self.n_scores
        if not np.count_nonzero(l1):
            return weights - best
        kinked = np.flatnonzero((l1 > 0) & weights.any(axis=0))
        if kinked.size:
            ratio = l1[kinked] / (count * np.maximum(l2[kinked], 1e-30 * l1[kinked]))
            between = best[kinked] + np.outer(count - 2 * np.arange(count + 1), ratio)
            best[kinked] = np.median(np.vstack([weights[:, kinked], between]), axis=0)
            # Without an L2 term, any constant between the middle two weights is as good: 0 is kept if it is one.
            signs = np.sign(weights[:, kinked])
            tied = (l2[kinked] == 0) & (np.abs(signs.sum(axis=0)) <= (signs == 0).sum(axis=0))
            best[kinked[tied]] = 0.0
        return weights - best

    def separates(self, value: float, lightest: Callable[[], float]) -> bool:
        return value < math.log(2) * lightest()
