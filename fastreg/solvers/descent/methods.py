"""The descent methods. Each is a frozen settings object that yields one iterate after another."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastreg.kernels import quasi_newton
from fastreg.runtime import arguments
from fastreg.runtime.machine import require_square
from fastreg.runtime.pickling import pickled_by_name
from fastreg.solvers.descent.line_search import ROUNDING, Function, Iterate, exact, inner, wolfe

Iterates = Iterator[tuple[Iterate, float]]  # each with the step that led to it; they end when no step helps


class Method:
    name: ClassVar[str]

    def _iterates(self, function: Function, point: Iterate, quadratic: bool) -> Iterates:
        raise NotImplementedError


@pickled_by_name
@dataclass(frozen=True)
class GradientDescent(Method):
    """Gradient descent (LMS): x ← x − step · gradient, O(DN) a step.

    Parameters
    ----------
    step : float, "auto", "adaptive" or "line_search"
        A number is a fixed step. Models apply it to the mean loss on standardised columns, where 0.1 is a
        usual value. "auto" fixes it at the reciprocal of the largest curvature. "adaptive" moves along the
        normalised gradient: the step grows 1.2 times if the objective does not rise, and is otherwise
        rejected and halved. "line_search" finds each step anew.

    Examples
    --------
    >>> from fastreg import GradientDescent, LinearRegression
    >>> model = LinearRegression(solver=GradientDescent(step=0.1)).fit([[1], [2], [4]], [3, 5, 9])
    >>> model.coef_.round(6)
    array([2.])
    """

    step: float | str = "auto"
    name: ClassVar[str] = "gd"

    def __post_init__(self) -> None:
        if isinstance(self.step, str):
            arguments.choice("step", self.step, ("auto", "adaptive", "line_search"))
        else:
            arguments.positive("step", self.step)

    def _iterates(self, function: Function, point: Iterate, quadratic: bool) -> Iterates:
        if self.step == "adaptive":
            return _adaptive(function, point)
        if self.step == "line_search":
            return _steepest(function, point, quadratic)
        return _fixed(function, point, None if self.step == "auto" else float(self.step))


def _fixed(function: Function, point: Iterate, given: float | None) -> Iterates:
    step, first = given or 1 / _largest_curvature(function, point), point
    while step > 0:
        trial = function(point.x - step * point.gradient)
        noise = ROUNDING * (abs(point.value) + 1e-3 * abs(first.value))
        if given is None and not trial.value <= point.value + noise:  # the curvature is larger here
            step /= 2
            continue
        if not trial.value <= first.value + 100 * (abs(first.value) + step * inner(first.gradient, first.gradient)):
            raise ValueError(
                f"Gradient descent diverged: step={given:g} is too large, and the objective grew without bound. "
                f"Use a step below {2 / _largest_curvature(function, first):.3g}, or step='auto'."
            )
        point = trial
        yield point, step


def _largest_curvature(function: Function, point: Iterate) -> float:
    """Power iteration on differences of the gradient."""
    v, curvature = np.random.default_rng(0).standard_normal(point.x.size), 0.0
    reach = 1e-5 * (1 + np.abs(point.x).max())
    for _ in range(20):
        v = (function(point.x + reach * v / _norm(v)).gradient - point.gradient) / reach
        previous, curvature = curvature, _norm(v)
        if not previous * 1.02 < curvature < math.inf:
            break
    return curvature if 0 < curvature < math.inf else 1.0


def _adaptive(function: Function, point: Iterate) -> Iterates:
    step = 0.1
    while (length := _norm(point.gradient)) > 0:
        trial = function(point.x - step / length * point.gradient)
        accepted = trial.value <= point.value
        point = trial if accepted else point
        yield point, step
        step *= 1.2 if accepted else 0.5


def _steepest(function: Function, point: Iterate, quadratic: bool) -> Iterates:
    step = _first_step(point)
    while found := (
        exact(function, point, -point.gradient, step)
        if quadratic
        else wolfe(function, point, -point.gradient, step, 0.4)
    ):
        point, step = found
        yield found


@pickled_by_name
@dataclass(frozen=True)
class BFGS(Method):
    """BFGS with a Wolfe line search. It keeps a D × D estimate of the inverse Hessian.

    Examples
    --------
    >>> from fastreg import BFGS, Ridge
    >>> Ridge(solver=BFGS()).fit([[1], [2], [4]], [3, 5, 9]).result_.solver
    'bfgs'
    """

    name: ClassVar[str] = "bfgs"

    def _iterates(self, function: Function, point: Iterate, quadratic: bool) -> Iterates:
        require_square(point.x.size, "Use solver='lbfgs'.")
        return _quasi_newton(function, point, quadratic, lambda: _InverseHessian(point.x.size))


@pickled_by_name
@dataclass(frozen=True)
class LBFGS(Method):
    """Limited-memory BFGS with a Wolfe line search.

    Parameters
    ----------
    memory : int
        How many past steps it keeps.

    Examples
    --------
    >>> from fastreg import LBFGS, Ridge
    >>> Ridge(solver=LBFGS(memory=20)).fit([[1], [2], [4]], [3, 5, 9]).result_.converged
    True
    """

    memory: int = 10
    name: ClassVar[str] = "lbfgs"

    def __post_init__(self) -> None:
        arguments.integer("memory", self.memory)

    def _iterates(self, function: Function, point: Iterate, quadratic: bool) -> Iterates:
        return _quasi_newton(function, point, quadratic, lambda: RecentSteps(point.x.size, self.memory))


class _InverseHessian:
    def __init__(self, size: int) -> None:
        self.matrix, self.stored = np.eye(size), 0

    def add(self, s: np.ndarray, y: np.ndarray) -> None:
        if not self.stored:
            self.matrix *= inner(s, s) / inner(s, y)  # the longer guess: BFGS shortens faster than it lengthens
        quasi_newton.bfgs_update(self.matrix, s, y, np.empty(s.size))
        self.stored += 1

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        out = np.empty(gradient.size)
        quasi_newton.multiply(self.matrix, -gradient, out)
        return out


class RecentSteps:
    """The L-BFGS inverse Hessian, on top of `first_guess` or else of a multiple of the identity."""

    def __init__(self, size: int, memory: int, first_guess: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        self.steps, self.changes = np.empty((2, memory, size))
        self.rho, self.shares = np.empty((2, memory))
        self.stored, self.scale, self.first_guess, self.rescaled = 0, 1.0, first_guess, first_guess is None

    def precondition(self, first_guess: Callable[[np.ndarray], np.ndarray], *, rescaled: bool) -> None:
        """Build on another guess. Each step corrects the size of one that is `rescaled`."""
        self.first_guess, self.rescaled, self.scale = first_guess, rescaled, 1.0

    def add(self, s: np.ndarray, y: np.ndarray) -> None:
        k, sy = self.stored % self.rho.size, inner(s, y)
        self.steps[k], self.changes[k], self.rho[k] = s, y, 1 / sy
        if self.rescaled:
            self.scale = sy / (inner(y, self.first_guess(y) if self.first_guess else y) or sy)
        self.stored += 1

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        q, ring = -gradient, (self.steps, self.changes, self.rho, self.stored, self.shares)
        if self.stored:
            quasi_newton.newest_to_oldest(*ring, q)
        if self.first_guess:
            q = np.ascontiguousarray(self.first_guess(q))
        if self.scale != 1:
            q *= self.scale
        if self.stored:
            quasi_newton.oldest_to_newest(*ring, q)
        return q


def learn(model: Any, old: Iterate, new: Iterate) -> None:
    """The curvature guard: a step on which the slope did not rise would make the model indefinite."""
    s, y = new.x - old.x, new.gradient - old.gradient
    if inner(s, y) > 1e-10 * abs(inner(s, old.gradient)) and inner(y, y) > 0:
        model.add(s, y)


def _quasi_newton(function: Function, point: Iterate, quadratic: bool, new_model: Callable[[], Any]) -> Iterates:
    model, search = new_model(), exact if quadratic else wolfe
    while True:
        found = search(function, point, model.direction(point.gradient), 1.0 if model.stored else _first_step(point))
        if found:
            learn(model, point, found[0])
            point = found[0]
            yield found
        elif model.stored:
            model = new_model()
        else:
            return


def _first_step(point: Iterate) -> float:
    return 1 / max(1.0, _norm(point.gradient))


def _norm(vector: np.ndarray) -> float:
    return math.sqrt(inner(vector, vector))


METHODS: dict[str, Method] = {"gd": GradientDescent(), "bfgs": BFGS(), "lbfgs": LBFGS()}
