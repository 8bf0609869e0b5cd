"""Gradient descent, BFGS and L-BFGS on a smooth loss, in coordinates where the columns are standardised."""

import math
from collections.abc import Callable

import numpy as np

from fastreg.core.factor import Factor
from fastreg.core.history import History
from fastreg.core.objective import Control
from fastreg.core.result import Certificate
from fastreg.kernels.losses import SQUARED
from fastreg.solvers.descent.driver import descend
from fastreg.solvers.descent.line_search import Point, inner
from fastreg.solvers.descent.methods import Method
from fastreg.solvers.smooth.newton import Outcome
from fastreg.solvers.smooth.problem import SmoothProblem, newton_step

_FREE_CHECK_NS = 3e6


class Coordinates:
    """θ with x = T·θ, such that the objective over `unit` has a Hessian with about unit diagonal.

    Columns are centred through the intercept. With no intercept, their common direction is shrunk instead.
    """

    def __init__(self, problem: SmoothProblem, curvature: float, unit: float) -> None:
        stats, d = problem.stats, problem.d
        self.problem, self.unit = problem, unit
        mass, variance = curvature * stats.weight_sum, stats.variance
        self.offset = stats.x_mean - problem.shift[:d]
        if not problem.fit_intercept:
            variance = np.maximum(variance, 1e-6 * stats.x_mean**2)
        diagonal = mass * variance + problem.l2[:d]
        if d > stats.n_samples:
            # Most directions now have the penalty's curvature alone. One scale keeps them in one cluster,
            # which costs one iteration; so only columns far larger than the rest get their own.
            used = diagonal[variance > 0]
            common = np.quantile(used, 0.9) if used.size else 1.0
            diagonal = np.where(diagonal > 1e4 * common, diagonal / 1e2, common * (stats.variance > 0))
        self.scale = np.sqrt(
            unit / np.append(np.where(diagonal > 0, diagonal, np.inf), mass if problem.fit_intercept else np.inf)
        )
        self.common = (
            np.zeros(d + 1)
            if problem.fit_intercept
            else np.append(self.offset, 0.0) * self.scale * math.sqrt(mass / unit)
        )
        squared = inner(self.common, self.common)
        self.shrink = (1 - 1 / math.sqrt(1 + squared)) / squared if squared else 0.0

    def _reflect(self, rows: np.ndarray, amount: float) -> np.ndarray:
        return rows - amount * np.einsum("ij,j->i", rows, self.common)[:, None] * self.common if amount else rows

    def to_x(self, theta: np.ndarray) -> np.ndarray:
        rows = self._reflect(self.problem.rows(theta), self.shrink) * self.scale
        if self.problem.fit_intercept:
            rows[:, -1] -= np.einsum("ij,j->i", rows[:, :-1], self.offset)
        return rows.ravel()

    def to_theta(self, x: np.ndarray) -> np.ndarray:
        rows = self.problem.rows(x).copy()
        rows[:, -1] += np.einsum("ij,j->i", rows[:, :-1], self.offset)
        rows = np.divide(rows, self.scale, out=np.zeros_like(rows), where=self.scale > 0)
        return self._reflect(rows, self.shrink / (self.shrink * inner(self.common, self.common) - 1)).ravel()

    def evaluate(self, theta: np.ndarray) -> Point:
        point = self.problem.evaluate(self.to_x(theta))
        rows = self.problem.rows(point.gradient)
        rows[:, :-1] -= rows[:, -1:] * self.offset
        return Point(
            theta, point.value / self.unit, self._reflect(rows * (self.scale / self.unit), self.shrink).ravel()
        )


class Judge:
    """Certifies iterates. A small gradient is checked against the Hessian where that is cheap, since a flat
    direction can hide a large error behind it."""

    def __init__(self, coordinates: Coordinates, tol: float, floor: float, check: bool) -> None:
        self.coordinates, self.tol, self.floor, self.check = coordinates, tol, floor, check
        self.flattest, self.steepest, self.passes = 1.0, 1.0, 0
        self.previous: Point | None = None
        self.factor: Factor | None = None
        self.threshold = tol

    def __call__(self, point: Point) -> Certificate:
        if self.previous is not None:
            s = point.x - self.previous.x
            length, rise = inner(s, s), inner(s, point.gradient - self.previous.gradient)
            if rise > 0 and length > 0:
                self.flattest, self.steepest = (min(self.flattest, rise / length), max(self.steepest, rise / length))
        self.previous, self.passes = point, self.passes + 1
        size = 2 * (point.value + self.floor / self.coordinates.unit)
        relative = math.sqrt(inner(point.gradient, point.gradient) / (size * self.flattest or 1.0))
        if relative > self.threshold or not self._affordable():
            return Certificate(
                "relative_gradient", relative * self.tol / self.threshold if self.threshold else relative, self.tol
            )
        problem = self.coordinates.problem
        x = self.coordinates.to_x(point.x)
        if self.factor is None or problem.loss != SQUARED:
            self.factor = (problem.sample or problem).curvature(x)
            if problem.sample and problem.deficient(self.factor):
                self.factor = problem.curvature(x)
        gradient = problem.evaluate(x).gradient
        decrement = math.sqrt(
            max(inner(gradient, newton_step(self.factor, gradient)), 0.0) / (size * self.coordinates.unit or 1.0)
        )
        if decrement > self.tol:
            self.threshold = 0.5 * relative * self.tol / decrement
        return Certificate("newton_decrement", decrement, self.tol)

    def _affordable(self) -> bool:
        problem = self.coordinates.problem
        allowed = max(self.passes / 4, _FREE_CHECK_NS / problem.shape.gradient())
        return self.check and problem.hessian_passes(sampled=True) <= allowed


def first_order(
    coordinates: Coordinates,
    theta: np.ndarray,
    method: Method,
    control: Control,
    history: History,
    *,
    floor: float = 0.0,
    check: bool = True,
    give_up: Callable[[Point], bool] = lambda point: False,
) -> tuple[Outcome, Judge]:
    """Descend from θ. The history's objective is in the problem's own units."""
    judge = Judge(coordinates, control.tol, floor, check)
    quadratic = coordinates.problem.loss == SQUARED
    history.unit = coordinates.unit
    with np.errstate(over="ignore", invalid="ignore"):
        start = coordinates.evaluate(theta)
        end, result = descend(
            coordinates.evaluate, start, method, judge, control, history, quadratic=quadratic, visit=give_up
        )
    history.unit = 1.0
    if result.certificate.kind == "relative_gradient":
        result.message = "The gradient is measured against the flattest direction met so far; no Hessian checked it."
    return Outcome(Point(coordinates.to_x(end.x), end.value * coordinates.unit, end.gradient), result, None), judge
