"""Gradient descent, BFGS and L-BFGS on a smooth loss, in coordinates where the columns are standardised."""

import math

import numpy as np

from fastreg.problem.problem import Control
from fastreg.problem.result import Certificate
from fastreg.runtime.history import History
from fastreg.solvers.descent.driver import descend
from fastreg.solvers.descent.line_search import Iterate, inner
from fastreg.solvers.smooth.bounds import Hessian, has_gap, penalty_gap
from fastreg.solvers.smooth.coordinates import Coordinates
from fastreg.solvers.smooth.flatness import Flatness
from fastreg.solvers.smooth.newton import NewtonExit, uncertified

_FREE_CHECK_NS = 3e6  # a Hessian that costs less than this is made whenever it could help
_SAMPLE_FAILURES = 5  # after this many failed checks, the sample's Hessian must be all but blind in some direction
_HOPELESS = 1e-9  # an unpenalised objective or gradient this small is left to Newton's method to explain


class Judge:
    """Certifies iterates. A small gradient only starts the check, since a flat direction can hide behind it.

    Given the `flatness`, which has looked for such directions, it needs no Hessian.
    """

    def __init__(self, coordinates: Coordinates, tol: float, floor: float, flatness: Flatness | None) -> None:
        self.coordinates, self.objective, self.tol, self.floor = coordinates, coordinates.objective, tol, floor
        self.flatness = flatness
        self.flattest = flatness.least_curvature if flatness else 1.0
        self.passes, self.failures, self.threshold = 0, 0, tol
        self.previous: Iterate | None = None
        self.hessian: Hessian | None = None
        self.possible = has_gap(self.objective) or self.objective.hessian_passes() < math.inf

    def __call__(self, point: Iterate) -> Certificate:
        if self.previous is not None:
            s = point.x - self.previous.x
            length, rise = inner(s, s), inner(s, point.gradient - self.previous.gradient)
            if rise > 0 and length > 0:
                self.flattest = min(self.flattest, rise / length)
        self.previous, self.passes = point, self.passes + 1
        if self.flatness:
            return self.check(point, self.tol)
        relative = self._relative_gradient(point)
        if relative > self.threshold or not self.possible:
            shown = relative * self.tol / self.threshold if self.threshold else relative
            return Certificate("relative_gradient", shown, self.tol)
        certificate = self.check(point, self.tol)
        if certificate.value > certificate.tolerance:
            power = 0.5 if certificate.kind == "duality_gap" else 1.0
            self.threshold = relative * max((certificate.tolerance / certificate.value) ** power, 0.2) * 0.8
            self.failures += 1
        return certificate

    def _relative_gradient(self, point: Iterate) -> float:
        """For least squares, Stewart's backward error ‖X'r‖/‖r‖, over the root of the least curvature seen."""
        size = 2 * (point.value + self.floor / self.coordinates.unit)
        return math.sqrt(inner(point.gradient, point.gradient) / (size * self.flattest or 1.0))

    def check(self, at: Iterate, tol: float, *, whole: bool = False) -> Certificate:
        """A bound at `at`, which is in θ. With `whole`, no sample's Hessian stands in for that of all rows."""
        objective = self.objective
        if self.flatness:
            return Certificate("backward_error", self._relative_gradient(at), tol)
        if not self.possible:
            return uncertified(tol)
        point = objective.evaluate(self.coordinates.to_x(at.x))
        size = 2 * (point.value + self.floor) or 1.0
        allowed = max(self.passes * (0.25 + self.failures / 8), _FREE_CHECK_NS / objective.shape.gradient())
        if self.hessian is None and has_gap(objective) and objective.hessian_passes(sampled=True) > allowed:
            return Certificate("duality_gap", penalty_gap(objective, point, tol**2 * size).value / size, tol**2)
        hessian, whole = self.hessian, whole or self.failures >= _SAMPLE_FAILURES
        stale = hessian is None or objective.loss.curvature_fall(objective.longest_move(point.x - hessian.x)) > 2
        if hessian is None or stale or (whole and hessian.sampled):
            dear = not whole and objective.hessian_passes() > allowed
            hessian = Hessian(
                objective, point.x, sample=(objective.sample or objective.thin_sample()) if dear else None
            )
            self.hessian = hessian = Hessian(objective, point.x) if hessian.blind else hessian
        return Certificate("newton_decrement", math.sqrt(hessian.bound(point, tol**2 * size).value / size), tol)


def first_order(
    coordinates: Coordinates, x: np.ndarray, control: Control, history: History, floor: float, flatness: Flatness | None
) -> tuple[NewtonExit, Hessian | None]:
    """Descend from x by ``control.solver``. Also returns the last Hessian that checked an iterate."""
    objective, judge = coordinates.objective, Judge(coordinates, control.tol, floor, flatness)

    def evaluate(theta: np.ndarray) -> Iterate:
        point = objective.evaluate(coordinates.to_x(theta))
        return Iterate(theta, point.value / coordinates.unit, coordinates.gradient(point.gradient))

    def hopeless(point: Iterate) -> bool:
        may_fall = objective.loss.no_optimum is not None and not objective.penalised
        return may_fall and min(point.value, np.abs(point.gradient).max()) < _HOPELESS

    history.unit = coordinates.unit
    with np.errstate(over="ignore", invalid="ignore"):
        start, quadratic = evaluate(coordinates.to_theta(x)), objective.loss.quadratic
        end, result = descend(
            evaluate, start, control.solver, judge, control, history, quadratic=quadratic, visit=hopeless
        )
    history.unit = 1.0
    certificate, tol = result.certificate, control.tol
    if result.converged and certificate.kind == "proposed_step":  # comparing objectives resolves only half the digits
        certificate = judge.check(end, tol := math.sqrt(tol))
    elif result.converged and certificate.kind == "relative_gradient":
        certificate = uncertified(tol)
    if certificate.value > certificate.tolerance and judge.hessian and judge.hessian.sampled:
        certificate = judge.check(end, tol, whole=True)
    point = Iterate(coordinates.to_x(end.x), end.value * coordinates.unit, end.gradient)
    return NewtonExit(point, certificate, result.n_iter), judge.hessian
