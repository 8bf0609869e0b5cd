"""`Loss`: all that a solver may ask about one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.kernels.gradient import loss_terms
from fastreg.kernels.losses import CURVATURE, TARGETS, VALUE, WORK_ROWS
from fastreg.problem.rows import Rows

Gram = Callable[[np.ndarray], np.ndarray]  # from a weight for each row, to Σ weight·z·z'


class DualBox(NamedTuple):
    """Each row's dual value a lies in [0, upper]. It earns a − ½·softness·a², or else the `entropy` of a / upper."""

    upper: np.ndarray
    softness: np.ndarray
    entropy: bool = False

    def earned(self, dual: np.ndarray) -> float:
        if not self.entropy:
            return float(np.sum(dual - self.softness * dual * dual / 2))
        share = np.clip(dual / self.upper, 1e-300, 1 - 2.0**-53)
        return -float(np.sum(self.upper * (share * np.log(share) + (1 - share) * np.log1p(-share))))


class Loss(ABC):
    """A function of a row's target and its scores f, which is never negative. Twice its sum is the deviance."""

    n_scores = 1
    quadratic = False  # then `Moments` say everything about the rows
    smooth = True  # its slope is continuous
    curvature_bound = math.inf
    trust = 0.5  # a score may move this far before the curvature at its start stops being a guide
    no_optimum: str | None = None  # what it means that the objective can fall for ever, if it can
    vanishes = False  # it tends to 0 and never gets there, so no fit is exact
    pearson = True  # scaling its slopes by s lowers its dual by at most (1 − s)²·Σ slope²/curvature
    sgd_floor = 0.1  # SGD measures its excess against the objective plus this share of the null model's

    def __init__(self, code: int, *parameters: float) -> None:
        self.kernel = np.array([code, *parameters], dtype=np.float64)

    @abstractmethod
    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        """The best constant scores, from the mean of y or the classes' shares."""

    def null_curvature(self, mean: np.ndarray) -> float:
        """The mean curvature there."""
        return self.curvature_bound

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """What a regressor predicts from its scores."""
        return scores

    def terms(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's loss, its slopes and its curvature, for N × `n_scores` scores."""
        slopes, work = np.array(scores.T, order="C"), np.empty((WORK_ROWS, len(scores)))
        work[TARGETS] = y
        loss_terms(self.kernel, slopes, work)
        return work[VALUE], slopes.T, work[CURVATURE]

    def new_detail(self, rows: int) -> np.ndarray:
        """Room for what `hessian` needs a pass to record."""
        return np.empty((1, rows))

    def hessian(self, gram: Gram, data: Rows, detail: np.ndarray) -> np.ndarray:
        return gram(detail[0])

    def hessian_grams(self) -> int:
        """How many Gram matrices that takes."""
        return 1

    def score_curvatures(self, data: Rows, detail: np.ndarray) -> np.ndarray:
        """The weighted curvature along each score alone, scores × N, from a detail with slopes."""
        return detail[:1]

    def curvature_fall(self, move: float) -> float:
        """The largest factor by which a row's curvature can fall while no score moves further than `move`."""
        return math.exp(min(move / (2 * self.trust), 700.0)) if move else 1.0

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The curvature of each row that Newton's step would carry beyond its quadratic model; 0 for the others.

        For the others, the slope that the model predicts is a feasible dual point, so the decrement bounds the gap.
        """
        return self.terms(y, scores)[2] * (np.abs(moves[:, 0]) > self.trust)

    def pin(self, hessian: np.ndarray, columns: slice = slice(None)) -> None:  # noqa: B027
        """Give curvature to the directions among `columns` that change no loss, if there are any."""

    def settle(self, weights: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        """Among the rows of weights with the same losses, those with the least penalty."""
        return weights

    def separates(self, value: float, lightest: Callable[[], float]) -> bool:
        """Whether a summed loss of `value` alone shows that there is no finite optimum, given the least weight."""
        return False

    def dual_box(self, weight: np.ndarray) -> DualBox | None:
        """For a loss of the margin y·f whose conjugate lives on a box."""
        return None

    def smoothed(self, width: float) -> "Loss":
        """A smooth loss that is at least this one, and equal to it further than `width` from any corner."""
        return self
