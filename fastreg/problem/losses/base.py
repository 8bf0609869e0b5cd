"""`Loss`: all that a solver may ask about one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.cost import Shape
from fastreg.kernels.gradient import loss_terms
from fastreg.kernels.losses import CURVATURE, TARGETS, VALUE, WORK_ROWS, loss_vector
from fastreg.problem.cholesky import cholesky
from fastreg.problem.gram import weighted_gram
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import blas_threads

_INDEFINITE = 1e-10  # a Hessian with an eigenvalue below minus this share of its diagonal is not merely singular


class DualBox(NamedTuple):
    """Each row's dual value a lies in [lower, upper]. It earns aim·a − ½·softness·a², or the `entropy` of a / upper.

    The aim is the margin at which the loss vanishes: 1 for a label, and the target for squared loss.
    """

    upper: np.ndarray
    softness: np.ndarray
    entropy: bool = False
    lower: float = 0.0

    @property
    def least_curvature(self) -> np.ndarray:
        """Of what each row's dual value earns. An entropy's is least halfway between the bounds."""
        return 4 / self.upper if self.entropy else self.softness

    def slack(self, dual: np.ndarray, aim: np.ndarray, margins: np.ndarray, loss: float) -> float:
        """The rows' part of a duality gap, given their summed `loss` at these margins (Fenchel and Young)."""
        if self.lower == -math.inf:  # a sum of squares, so that nothing cancels
            return float(np.sum((aim - margins - self.softness * dual) ** 2 / self.softness)) / 2
        if not self.entropy:
            return loss + float(np.sum(dual * (margins - aim + self.softness * dual / 2)))
        share = np.clip(dual / self.upper, 1e-300, 1 - 2.0**-53)
        return loss + float(
            np.sum(dual * margins + self.upper * (share * np.log(share) + (1 - share) * np.log1p(-share)))
        )


class Loss(ABC):
    """A function of a row's target and its scores f, which is never negative. Twice its sum is the deviance."""

    n_scores = 1
    quadratic = False  # then `Moments` say everything about the rows
    of_residual = False  # it depends on y − f alone, so y can be shifted
    smooth = True  # its slope is continuous
    convex = True  # otherwise a row's curvature may be negative, and a certificate is of a local minimum
    positive_scores = False  # it is infinite unless f > 0
    estimates: str | None = None  # the attribute for a parameter of its own that the fit estimates too
    curvature_bound = math.inf
    trust = 0.5  # a score may move this far before the curvature at its start stops being a guide
    no_optimum: str | None = None  # what it means that the objective can fall for ever, if it can
    never_reaches_zero = False  # it tends to 0 and never gets there, so no fit is exact
    slope_rounding = 0.0  # of the loss: the error of summed slopes that cancel even where it has no curvature left
    pearson = True  # scaling its slopes by s lowers its dual by at most (1 − s)²·Σ slope²/curvature
    sgd_floor = 0.1  # SGD measures its excess against the objective plus this share of the null model's

    def __init__(self, kernel: str, *parameters: float) -> None:
        """`kernel` names a function of `kernels.losses`."""
        self._kernel = kernel, *parameters

    @property
    def kernel(self) -> np.ndarray:
        """The loss as kernels take it."""
        return loss_vector(*self._kernel)

    @abstractmethod
    def null_scores(self, mean: np.ndarray) -> np.ndarray:
        """The best constant scores, from the mean of y or the classes' shares."""

    def null_curvature(self, mean: np.ndarray) -> float:
        """The mean curvature there."""
        return self.curvature_bound

    def yardstick(self, value: float, weight_sum: float) -> float:
        """What an excess is measured against, at an objective of `value`. It is never more than that."""
        return value

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """What a regressor predicts from its scores."""
        return scores

    def mean_slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first two derivatives of that."""
        return np.ones(scores.shape), np.zeros(scores.shape)

    def mean_jacobians(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for K scores, as N × K × K and N × K × K × K."""
        (first, second), same = self.mean_slopes(scores), np.eye(scores.shape[1])
        return first[:, :, None] * same, second[:, :, None, None] * same[:, :, None] * same

    def check_targets(self, data: Rows) -> None:  # noqa: B027
        """Name the first row whose target it is not defined for."""

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        """+1 or −1 for each row whose loss falls for ever as its score goes that way, and 0 for the others."""
        return np.zeros(y.size)

    def terms(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's loss, its slopes and its curvature, for N × `n_scores` scores."""
        slopes, work = np.array(scores.T, order="C"), np.empty((WORK_ROWS, len(scores)))
        work[TARGETS] = y
        loss_terms(self.kernel, slopes, work)
        return work[VALUE], slopes.T, work[CURVATURE]

    def new_derivatives(self, rows: int) -> np.ndarray:
        """Room for what `hessian` needs a pass to record."""
        return np.empty((1, rows))

    def hessian(self, data: Rows, shift: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        """In the coefficients of [X − shift, 1]."""
        return self._from_curvatures(lambda weight: weighted_gram(data, weight, shift), derivatives)

    def _from_curvatures(self, gram: Callable[[np.ndarray], np.ndarray], derivatives: np.ndarray) -> np.ndarray:
        """The true one or, where that is not convex, the one with every row's curvature made positive."""
        if self.convex or derivatives[0].min() >= 0:
            return gram(derivatives[0])
        up, down = gram(np.maximum(derivatives[0], 0.0)), gram(np.maximum(-derivatives[0], 0.0))
        with blas_threads(len(up) ** 3):
            definite = cholesky(up - down, _INDEFINITE * up.diagonal() + 1e-300) is not None
        return up - down if definite else up + down

    def intercept_hessian(self, data: Rows, derivatives: np.ndarray) -> np.ndarray:
        """The Hessian with no columns."""
        return self._from_curvatures(lambda weight: np.full((1, 1), weight.sum()), derivatives)

    def hessian_cost(self, shape: Shape) -> float:
        """In the nanoseconds of `Shape`."""
        return shape.gram()

    def score_curvatures(self, data: Rows, derivatives: np.ndarray) -> np.ndarray:
        """The weighted curvature along each score alone, scores × N, from derivatives that include the slopes."""
        return np.abs(derivatives[:1])

    def curvature_fall(self, move: float) -> float:
        """The largest factor by which a row's curvature can fall while no score moves further than `move`."""
        return math.exp(min(move / (2 * self.trust), 700.0)) if move else 1.0

    def overreach(self, y: np.ndarray, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The curvature of each row that Newton's step would carry beyond its quadratic model; 0 for the others.

        For the others, the slope that the model predicts is a feasible dual point, so the decrement bounds the gap.
        """
        return np.abs(self.terms(y, scores)[2]) * (np.abs(moves[:, 0]) > self.trust)

    def pin(self, hessian: np.ndarray, columns: slice = slice(None)) -> None:  # noqa: B027
        """Give curvature to the directions among `columns` that change no loss, if there are any."""

    def least_penalised(self, weights: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        """Among the rows of weights with the same losses, those with the least penalty."""
        return weights

    def separates(self, value: float, lightest: Callable[[], float]) -> bool:
        """Whether a summed loss of `value` alone shows that there is no finite optimum, given the least weight."""
        return False

    def dual_box(self, weight: np.ndarray) -> DualBox | None:
        """For a loss whose conjugate is simple enough for dual coordinate descent."""
        return None

    def smoothed(self, width: float) -> "Loss":
        """A smooth loss whose slope is this one's further than `width` from any corner."""
        return self

    def tangents(self, y: np.ndarray, scores: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """For a loss with a corner: the highest lines below it that have those `slopes`, at the `scores`."""
        return slopes * (scores - y)

    def slope_range(self) -> tuple[float, float] | None:
        """For a loss of the residual that is linear on each side of one corner, its two slopes."""
        return None


class WithParameter(Loss):
    """A loss with a positive parameter, which is minimised over together with the scores if `estimates` is set."""

    parameter: float
    limits: tuple[float, float]  # of the parameter, for the search

    @abstractmethod
    def at(self, parameter: float, *, fixed: bool = True) -> "WithParameter":
        """The loss with that value, or starting from it."""

    def negligible(self, tol: float) -> bool:
        """Whether the parameter is a scale that has fallen below `tol` of the targets' own."""
        return False

    @abstractmethod
    def parameter_sums(self, parameter: float, y: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The first two derivatives of the summed objective in the parameter's logarithm."""


class CoupledLoss(Loss):
    """A function of all rows' scores together, which adding one number to all of them does not change.

    A pass then has three stages: all the scores, the loss, and X'·slopes. The rows must be in memory. What a pass
    records for a Hessian is the scores.
    """

    pearson = False
    slope_rounding = 1e-13

    @property
    def kernel(self) -> np.ndarray:
        return EMPTY

    @abstractmethod
    def on_all_rows(self, scores: np.ndarray, curvatures: np.ndarray = EMPTY) -> tuple[float, np.ndarray]:
        """The loss, and each row's weighted slope. `curvatures`, unless empty, receives the Hessian's diagonal."""

    @abstractmethod
    def on_sample(self, rows: slice, factor: float, enough: int) -> "CoupledLoss | None":
        """The loss of some rows, with their weights times `factor`; None unless `enough` of them are informative."""

    @abstractmethod
    def hessian_at(self, scores: np.ndarray, data: Rows, shift: np.ndarray) -> np.ndarray:
        """In the coefficients of [X − shift, 1]."""

    @abstractmethod
    def overreach_at(self, scores: np.ndarray, moves: np.ndarray) -> float:
        """The sum of `overreach`."""

    @abstractmethod
    def compared(self, data: Rows, shift: np.ndarray) -> Rows:
        """Rows on which a combination of the columns is constant exactly if it changes no loss."""
