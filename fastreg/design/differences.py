"""The slopes and the jumps of a user's own function of a column, which can only be called."""

from collections.abc import Callable

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]

_STEP = 1e-5  # a central difference over this share of a column's spread, or of a value, is right to about ten digits
# A function is smooth at a step's scale if halving the step changes its slope by less than this share.
_AGREEMENT = 1e-7
_INTERVALS = 256  # a column's range is cut into this many intervals, each of which is searched for a jump
_HALVINGS = 60  # this many bisections leave an interval no wider than the rounding of its ends
_JUMP = 1e-5  # a rise of this share of a function's range, across an interval as narrow as rounding, is a step


def _values(function: Function, x: np.ndarray) -> np.ndarray:
    return np.asarray(function(x.copy()), dtype=np.float64)


def _spread(x: np.ndarray) -> float:
    return float(x.std() or np.abs(x).max() or 1.0)


def _central(function: Function, x: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    above, below = x + step, x - step
    return (_values(function, above) - _values(function, below)) / (above - below)


def differentiate(function: Function, x: np.ndarray) -> np.ndarray:
    """Steps follow the column's spread; but each value's own size where that is too coarse, as for log x near 0."""
    step = _STEP * _spread(x)
    wide, half = _central(function, x, step), _central(function, x, step / 2)
    narrow = _central(function, x, np.where(x == 0, step, np.minimum(_STEP * np.abs(x), step)))
    return np.where(np.abs(wide - half) <= _AGREEMENT * np.abs(half), wide, narrow)


def has_jump(function: Function, x: np.ndarray) -> bool:
    """Whether it has a step within the range of x. Bisection shrinks any rise but that of a step."""
    margins = _STEP * np.array([abs(x.min()) or _spread(x), abs(x.max()) or _spread(x)])
    even = np.linspace(x.min() - margins[0], x.max() + margins[1], _INTERVALS)
    edges = np.union1d(even, np.quantile(x, np.linspace(0, 1, _INTERVALS)))
    heights = _values(function, edges)
    low, high, at_low, at_high = edges[:-1], edges[1:], heights[:-1], heights[1:]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        at_middle = _values(function, middle)
        left = np.abs(at_middle - at_low) >= np.abs(at_high - at_middle)
        low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
        high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
    rises = np.abs(at_high - at_low)
    return bool((rises[np.isfinite(rises)] > _JUMP * np.ptp(heights[np.isfinite(heights)])).any())
