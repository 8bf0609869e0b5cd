"""Newton's steps for an L1 term or a constraint: the lasso's kernels minimise each quadratic model.

The certificate is the duality gap. It cannot be closed for a column whose penalty is lost beside its scale; where
there is one, the certificate is the decrement under the true Hessian.
"""

import math

import numpy as np

from fastreg.kernels.l1.gram import FACTORED_ALPHA
from fastreg.kernels.l1.steps import penalised_gap
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.cholesky import EPS, GRAM_NOISE, cholesky
from fastreg.problem.penalty import clipped
from fastreg.problem.result import Certificate
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.descent.line_search import ROUNDING, Iterate, inner
from fastreg.solvers.l1.gram import Goal, empty_support, factor_at_once, solve_gram
from fastreg.solvers.smooth.newton import Proposal
from fastreg.solvers.smooth.objective import Objective

FREE = 1e-4  # a penalty below this share of a column's length is far below its gradient's chance level
_FAST = 0.05  # a step from a good model shrinks the squared decrement by more than this
_SWEEPS = 200  # the most sweeps over one quadratic model; exact steps leave few to take
_UNSOLVED = 0.2  # the model's own solver stops when it has less than this share of the fit's tolerance left to gain
_DECREASE = 1e-4  # Armijo's condition: a step must achieve this share of the decrease that the model predicts
_HALVINGS = 40  # halvings of a step before the line search gives up, which leave 1e-12 of it
# No objective falls below 0, so a step that promises more than this many times its value is cut before any halving.
# Rows far on the wrong side have a slope and next to no curvature, and can ask for one that is 1e20 times too long.
_MOST_GAIN = 100.0
_ONE = np.ones(1)


def free_columns(objective: Objective, lengths: np.ndarray) -> np.ndarray:
    """Those whose penalty is too weak to close a duality gap with."""
    d = objective.d
    return (objective.l1[:d] < FREE * lengths) & (objective.l2[:d] < (FREE * lengths) ** 2)


def _snapped(x: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Within the bounds, and exactly on those that rounding has just missed."""
    if not box.size:
        return x
    beyond = clipped(x * (1 + 8 * EPS), box)
    return np.where((beyond == box[0]) | (beyond == box[1]), beyond, x)


class HessianStepper:
    """The model has the Hessian of all the objective's columns. It is kept, along a path too, while steps contract."""

    def __init__(self, objective: Objective, tol: float, *, polish: bool) -> None:
        """With `polish`, for one fit and not a path, the last step is an exact one, which squares the error."""
        self.objective, self.tol = objective, tol
        self.mass = 0.0  # the intercept's curvature
        self.polish, self.passes = polish, objective.hessian_passes()
        self.near = tol**2 if polish else tol**1.5  # the most that the model may still promise, over the objective
        self.gram = self.scale = self.lengths = np.empty(0)
        self.factor, self.age, self.previous, self.idle = empty_support(), -1, 0.0, 0

    def restart(self) -> None:
        """The penalty has changed."""
        self.factor.state[FACTORED_ALPHA] = math.nan
        self.previous, self.idle, self.age = 0.0, 0, self.age + (self.age >= 0)

    def evaluate(self, x: np.ndarray) -> Iterate:
        return self.objective.evaluate(x, for_hessian=True)

    def gap(self, x: np.ndarray, descent: np.ndarray, loss: float, pearson: float, size: float, alpha: float) -> float:
        """At `alpha` times the penalty, over `size`/2. The intercept is within the distance that doubles that."""
        objective = self.objective
        penalised = objective.rows(descent).copy()
        penalised[:, -1] = 0.0
        gap = penalised_gap(
            objective.rows(x), penalised, objective.l1, objective.l2, alpha, objective.box, loss, pearson
        )
        if objective.fit_intercept:
            slopes = descent[objective.d :: objective.d + 1].tolist()
            gap += sum(map(abs, slopes)) * math.sqrt(size / (self.mass or 1e-300))
        return 2 * gap / size

    def _gap(self, point: Iterate, size: float) -> float:
        ridge_gradient = self.objective.l2 * point.x
        loss = point.value - inner(ridge_gradient, point.x) / 2
        return self.gap(point.x, ridge_gradient - point.gradient, loss, self.objective.pearson(point.x), size, 1.0)

    def _gain(self, point: Iterate, target: np.ndarray) -> float:
        fall = -inner(point.gradient, target - point.x) - inner(self.objective.l1, np.abs(target) - np.abs(point.x))
        return max(fall, 0.0)

    def renew(self, x: np.ndarray, alpha: float = 1.0) -> None:
        objective, size = self.objective, x.size
        hessian = objective.hessian(x)
        self.mass = float(objective.rows(hessian.diagonal())[:, -1].min())
        objective.loss.pin(hessian, slice(-1, None))
        roots = np.sqrt(hessian.diagonal())
        self.lengths = objective.rows(roots)[:, :-1].max(axis=0, initial=0.0)
        # A column with no curvature gets a little, so that its penalty can still move it.
        self.scale = np.where(roots > 0, roots, np.sqrt(objective.l2) + objective.l1 * FREE + 1e-150)
        self.gram = aligned_zeros(size, padded(size))
        np.divide(hessian, self.scale, out=self.gram[:, :size])
        self.gram[:, :size] /= self.scale[:, None]
        np.fill_diagonal(self.gram, 1.0)
        self.factor, self.age = empty_support(size), 0
        factor_at_once(self.factor, self.gram, np.flatnonzero(x), alpha * objective.l2 / self.scale / self.scale, alpha)

    def improve(self, point: Iterate) -> bool:
        stale = self.age != 0
        if stale:
            self.renew(point.x)
        return stale

    def targets(self, xs: np.ndarray, gradients: np.ndarray, sizes: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """The model's minimum from each row of `xs`, given the loss's gradient there and a multiple of the penalty."""
        objective, scale, count = self.objective, self.scale, xs.shape[1]
        ws, slopes = xs * scale, gradients / scale
        with blas_threads(xs.size * count):
            cs = ws @ self.gram[:, :count] - slopes
        yys = 2 * sizes + np.einsum("ij,ij->i", ws, cs - slopes)  # so that the model's value is of the objective's size
        box = objective.box * scale if objective.box.size else objective.box
        near = self.near if xs.shape[0] > 1 else min(self.near, self.tol**2)  # one fit may end on its decrement
        goal = Goal(objective.l1 / scale, objective.l2 / scale / scale, box, _UNSOLVED / 2 * near, _SWEEPS)
        for k, yy in enumerate(yys.tolist()):
            solve_gram(self.gram, cs[k], yy, goal, alphas[k : k + 1], ws[k], self.factor)
        if not objective.fit_intercept:
            ws[:, objective.d :: objective.d + 1] = 0.0
        return _snapped(ws / scale, objective.box)

    def _target(self, point: Iterate, size: float) -> np.ndarray:
        gradient = point.gradient - self.objective.l2 * point.x
        return self.targets(point.x[None], gradient[None], np.array([size]), _ONE)[0]

    def propose(self, point: Iterate, last: bool) -> Proposal:
        objective = self.objective
        size = 2 * objective.total(point) or 1.0
        if self.age < 0:
            self.renew(point.x)
        while True:
            target = self._target(point, size)
            gain, gap = self._gain(point, target), self._gap(point, size)
            near = gain <= self.near * size
            free = (
                gain <= (1 - _UNSOLVED) * self.tol**2 * size
                and gap > self.tol
                and free_columns(objective, self.lengths).any()
            )
            slow = gain > _FAST * self.previous > 0 and self.age >= self.passes / 4
            if self.age and (
                free or (self.polish and near and self.passes < 2) or (slow and not (near and gap <= self.tol))
            ):
                self.renew(point.x)
            else:
                break
        direction, certificate = target - point.x, Certificate("duality_gap", gap, self.tol)
        if near and gap <= self.tol:
            return Proposal(direction, gain, certificate, settled=True, final=self.age == 0 and self._safe(direction))
        if free and self._resolves(target):
            direction, gain = max((direction, gain), self._on_support(point), key=lambda step: step[1])
            if gain > (1 - _UNSOLVED) * self.tol**2 * size:
                self.idle += 1
                return Proposal(direction, gain, certificate, settled=self.idle > _HALVINGS)
            if tail := objective.overreach(point.x, direction):
                return Proposal(direction, gain, certificate, tail=tail)
            decrement = math.sqrt(gain / size + _UNSOLVED * self.tol**2)
            return Proposal(direction, gain, Certificate("newton_decrement", decrement, self.tol), True)
        self.idle += gain <= self.tol**2 * size and self.age == 0 and gain > _FAST * self.previous
        return Proposal(direction, gain, certificate, settled=self.idle > _HALVINGS)

    def _safe(self, direction: np.ndarray) -> bool:
        return self.objective.longest_move(direction) <= self.objective.loss.trust

    def _on_support(self, point: Iterate) -> tuple[np.ndarray, float]:
        """Newton's step with the signs held, as far as they do hold, and its gain.

        The lasso's kernels take their gradient as c − Gw, which cancels where large coefficients offset each other.
        """
        objective, x, step = self.objective, point.x, np.zeros(point.x.size)
        inside = (x > objective.box[0]) & (x < objective.box[1]) if objective.box.size else True
        places = np.flatnonzero((x != 0) & inside)
        scale, slope = self.scale[places], (point.gradient + objective.l1 * np.sign(x))[places]
        with blas_threads(places.size**3 / 3):
            block = self.gram[np.ix_(places, places)]
            if not places.size or (factor := cholesky(block, objective.l2[places] / scale / scale)) is None:
                return step, 0.0
            step[places] = -factor.solve((slope / scale)[None])[0] / scale
        crossing = (objective.l1 > 0) & (x * step < 0)
        step *= min(1.0, np.min(-x[crossing] / step[crossing], initial=1.0))
        step = clipped(x + step, objective.box) - x
        return step, self._gain(point, x + step)

    def _resolves(self, target: np.ndarray) -> bool:
        """Whether rounding hides no direction among the coefficients that are in use or free."""
        objective = self.objective
        movable = objective.rows(target) != 0
        movable[:, :-1] |= free_columns(objective, self.lengths)
        places = np.flatnonzero(movable)
        block = self.gram[np.ix_(places, places)]
        if objective.count > 1:  # only the penalty curves some directions: judge each score's columns alone
            block *= np.equal.outer(places // (objective.d + 1), places // (objective.d + 1))
        with blas_threads(places.size**3 / 3):
            factor = cholesky(block, (objective.l2 / self.scale / self.scale)[places]) if places.size else None
        return not places.size or (factor is not None and factor.condition * GRAM_NOISE <= 1)

    def search(self, point: Iterate, proposal: Proposal) -> tuple[Iterate, float] | None:
        self.previous = proposal.gain
        value = self.objective.total(point)
        step = _MOST_GAIN * value / proposal.gain if proposal.gain > _MOST_GAIN * value > 0 else 1.0
        for _ in range(_HALVINGS if proposal.direction.any() else 0):
            trial = self.evaluate(_snapped(point.x + step * proposal.direction, self.objective.box))
            if self.objective.total(trial) <= value * (1 + ROUNDING) - _DECREASE * step * proposal.gain:
                self.age += 1
                return trial, step
            step /= 2
        return None
