"""The losses of a score f, with their first two derivatives, for a run of rows at a time.

A label is ±1, or a class number for the multinomial loss. The loops have no branch and no call, so they
vectorise, and no margin overflows.
"""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from fastreg.kernels.jit import OutMatrix, Vector, helper, inline
from fastreg.kernels.simd import DOUBLE, I64, muladd

SQUARED, LOGISTIC, SQUARED_HINGE, HINGE, MULTINOMIAL = range(5)
VALUE, CURVATURE, WEIGHT, TARGETS = range(4)  # rows of the work space; the targets take one row each

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(15, -1, -1))


def _polynomial(coefficients: tuple[float, ...]) -> Any:
    """Horner's rule in x², on the even and odd terms side by side, unrolled."""

    @intrinsic
    def evaluate(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def step(a: Any, b: Any, c: Any) -> Any:
                return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

            square, halves = builder.fmul(args[0], args[0]), []
            for terms in coefficients[::-2], coefficients[-2::-2]:
                value = DOUBLE(terms[-1])
                for term in terms[-2::-1]:
                    value = step(value, square, DOUBLE(term))
                halves.append(value)
            return step(halves[1], args[0], halves[0])

        return types.float64(types.float64), emit

    return evaluate


_exp_series, _atanh_series = _polynomial(_EXP_SERIES), _polynomial(_ATANH_SERIES)


@intrinsic
def _power_of_two(_: Any, rounded: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.add(builder.bitcast(args[0], I64), I64(1023))
        return builder.bitcast(builder.shl(exponent, I64(52)), DOUBLE)

    return types.float64(types.float64), emit


@inline
def exp_negative(x: float) -> float:
    """eˣ for x ≤ 0, and 0 below −700."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    value = _exp_series(muladd(n, -_LOG2_LOW, muladd(n, -_LOG2_HIGH, x))) * _power_of_two(rounded)
    return 0.0 if x < -700 else value


@inline
def _log1p_unit(e: float) -> float:
    """log(1 + e) = 2·atanh(e / (2 + e)), for e in [0, 1]."""
    s = e / (2 + e)
    return s * _atanh_series(s * s)


@helper
def _multinomial(f: OutMatrix, count: int, work: OutMatrix) -> None:
    """Leaves p − [k is the label] in f."""
    top, rest, label = work[VALUE], work[CURVATURE], work[TARGETS]
    for i in range(count):
        top[i], rest[i] = f[0, i], 0.0
    for k in range(1, f.shape[0]):
        for i in range(count):
            top[i] = max(top[i], f[k, i])
    own = work[TARGETS + 1]
    for i in range(count):
        own[i] = f[int(label[i]), i] - top[i]
    for k in range(f.shape[0]):
        for i in range(count):
            f[k, i] = exp_negative(f[k, i] - top[i])
            rest[i] += 0.0 if label[i] == k else f[k, i]
    for i in range(count):
        k = int(label[i])
        others, total = rest[i], rest[i] + f[k, i]
        top[i] = math.log1p(others) if own[i] == 0 else math.log(total) - own[i]
        f[k, i], rest[i] = -others, 1 / total
    for k in range(f.shape[0]):
        for i in range(count):
            f[k, i] *= rest[i]


@helper
def apply_loss(loss: int, f: OutMatrix, count: int, work: OutMatrix) -> None:
    """Replace the scores ``f[:, :count]`` by the loss's slopes, and fill in `VALUE` and `CURVATURE`."""
    value, curvature, y, score = work[VALUE], work[CURVATURE], work[TARGETS], f[0]
    if loss == LOGISTIC:
        for i in range(count):
            margin = y[i] * score[i]
            e = exp_negative(-abs(margin))
            likelier = 1 / (1 + e)
            value[i] = _log1p_unit(e) - min(margin, 0.0)
            score[i] = -y[i] * (likelier if margin < 0 else e * likelier)
            curvature[i] = e * likelier * likelier
    elif loss == SQUARED:
        for i in range(count):
            value[i], curvature[i] = 0.0, 1.0
        for k in range(f.shape[0]):
            for i in range(count):
                f[k, i] -= work[TARGETS + k, i]
                value[i] += 0.5 * f[k, i] * f[k, i]
    elif loss == MULTINOMIAL:
        _multinomial(f, count, work)
    else:
        for i in range(count):
            short = max(1 - y[i] * score[i], 0.0)
            curvature[i] = 2.0 if short > 0 else 0.0
            value[i] = short if loss == HINGE else short * short
            score[i] = -y[i] * (0.5 * curvature[i] if loss == HINGE else 2 * short)


@inline
def load_weights(weight: Vector, first: int, count: int, work: OutMatrix, at: int) -> None:
    for i in range(count):
        work[WEIGHT, at + i] = weight[first + i] if weight.size else 1.0
