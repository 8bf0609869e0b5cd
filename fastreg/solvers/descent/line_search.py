"""A step that satisfies the strong Wolfe conditions, by bracketing and cubic interpolation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.kernels.quasi_newton import long_dot


class Iterate(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray


Function = Callable[[np.ndarray], Iterate]

ROUNDING = 1e-13  # a relative change of an objective below this is rounding
_DECREASE = 1e-4  # Armijo's condition: a step must achieve this share of the decrease that the slope predicts
_TRIALS = 60  # trial steps before the search gives up; as many bisections exhaust a double's digits
_SERIAL_BLAS = 8192  # the longest dot product for which BLAS starts no thread


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """``a @ b``. Long vectors stay away from BLAS, whose threads would spin through the next pass."""
    if a.size <= _SERIAL_BLAS:
        return float(a.dot(b))
    return long_dot(np.ascontiguousarray(a, np.float64), np.ascontiguousarray(b, np.float64))


class _Trial(NamedTuple):
    step: float
    value: float
    slope: float


def wolfe(
    function: Function, start: Iterate, direction: np.ndarray, step: float, flatness: float = 0.9
) -> tuple[Iterate, float] | None:
    """The new point and its step, or None if the objective falls nowhere along `direction`.

    The slope must shrink to `flatness` of its first value. Once the decrease is lost in rounding, the slope
    alone decides (Hager and Zhang's approximate conditions).
    """
    first = low = _Trial(0.0, start.value, inner(start.gradient, direction))
    if not first.slope < 0:
        return None
    noise = ROUNDING * abs(start.value)
    high: _Trial | None = None
    best = None
    for _ in range(_TRIALS):
        point = function(start.x + step * direction)
        trial = _Trial(step, point.value, inner(point.gradient, direction))
        lower = trial.value <= start.value + _DECREASE * step * first.slope + noise and math.isfinite(trial.slope)
        if lower and abs(trial.slope) <= -flatness * first.slope:
            return point, step
        if lower and trial.value < (start.value - noise if best is None else best[0].value):
            best = point, step
        if lower and trial.slope < 0 and trial.value <= low.value + noise:
            previous, low = low, trial
        else:
            high = trial
        if high is None:
            rise = low.slope - previous.slope
            secant = low.step - low.slope * (low.step - previous.step) / rise if rise > 0 else math.inf
            step = min(max(secant, 1.1 * step), 100 * step)
        elif high.step - low.step <= 1e-9 * high.step:
            break
        else:
            step = _interpolate(low, high, noise)
    return best


def _interpolate(low: _Trial, high: _Trial, noise: float) -> float:
    """The minimum of the cubic through both ends, kept away from them."""
    width, share = high.step - low.step, 0.1
    if abs(high.value - low.value) <= 100 * noise and high.slope > low.slope:
        share = low.slope / (low.slope - high.slope)
    elif math.isfinite(high.value + high.slope):
        a = low.slope + high.slope - 3 * (high.value - low.value) / width
        b = math.sqrt(max(a * a - low.slope * high.slope, 0.0))
        if 0 < (denominator := high.slope - low.slope + 2 * b) < math.inf:
            share = 1 - (high.slope + b - a) / denominator
    return low.step + width * min(max(share, 0.1 if low.step else 0.01), 0.9)


def exact(function: Function, start: Iterate, direction: np.ndarray, step: float) -> tuple[Iterate, float] | None:
    """The minimum of a quadratic along `direction`. One evaluation is enough, as its gradient is linear."""
    slope = inner(start.gradient, direction)
    change = function(start.x + step * direction).gradient - start.gradient
    rise = inner(change, direction)
    if not slope < 0 < rise:
        return None
    share = -slope / rise
    step *= share
    return Iterate(
        start.x + step * direction, max(start.value + step * slope / 2, 0.0), start.gradient + share * change
    ), step
