"""exp and log for kernels, to a few units in the last place. They hold no branch and no call, so loops vectorise."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from fastreg.kernels.jit import inline
from fastreg.kernels.simd import DOUBLE, I64, muladd

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_UNDERFLOW, _OVERFLOW = -700.0, 709.0  # between these, the power of two is a normal number with room to spare
SMALLEST_NORMAL = 2.0**-1022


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


_exp_series = _polynomial(tuple(1 / math.factorial(k) for k in range(12, -1, -1)))
_remainder_series = _polynomial(tuple(1 / math.factorial(k) for k in range(15, 1, -1)))
_atanh_series = _polynomial(tuple(2 / (2 * k + 1) for k in range(15, -1, -1)))


@intrinsic
def _power_of_two(_: Any, rounded: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.add(builder.bitcast(args[0], I64), I64(1023))
        return builder.bitcast(builder.shl(exponent, I64(52)), DOUBLE)

    return types.float64(types.float64), emit


@intrinsic
def _split_exponent(_: Any, x: Any) -> Any:
    """m in [√½, √2) and n, with x = m·2ⁿ."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], I64)
        n = builder.ashr(builder.sub(bits, I64(_ROOT_HALF_BITS)), I64(52))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, I64(52))), DOUBLE)
        return context.make_tuple(builder, signature.return_type, [m, builder.sitofp(n, DOUBLE)])

    return types.UniTuple(types.float64, 2)(types.float64), emit


@inline
def exp_negative(x: float) -> float:
    """eˣ for x ≤ 0, and 0 below −700."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    value = _exp_series(muladd(n, -_LOG2_LOW, muladd(n, -_LOG2_HIGH, x))) * _power_of_two(rounded)
    return 0.0 if x < _UNDERFLOW else value


@inline
def exp(x: float) -> float:
    """eˣ: 0 below −700, and infinite above 709."""
    value = exp_negative(x)
    return math.inf if x > _OVERFLOW else value


@inline
def remainder_ratio(x: float) -> float:
    """(eˣ − 1 − x) / x², for x in [−½, ½]."""
    return _remainder_series(x)


@inline
def exp_remainder(x: float) -> float:
    """eˣ − 1 − x, which cancels near 0 if it is computed as it is written."""
    near, far = x * x * _remainder_series(x), exp(x) - 1 - x
    return near if abs(x) < 0.5 else far


@inline
def log1p_unit(e: float) -> float:
    """log(1 + e) = 2·atanh(e / (2 + e)), for e in [−½, 1]."""
    s = e / (2 + e)
    return s * _atanh_series(s * s)


@inline
def log(x: float) -> float:
    """The natural logarithm. Subnormal numbers count as 0."""
    m, n = _split_exponent(x)
    value = muladd(n, _LOG2_HIGH, muladd(n, _LOG2_LOW, log1p_unit(m - 1)))
    value = value if x < math.inf else x
    value = -math.inf if x < SMALLEST_NORMAL else value
    return math.nan if x < 0 else value


@inline
def log1p(x: float) -> float:
    """log(1 + x). The second term restores what the sum 1 + x rounded away."""
    whole = 1 + x
    lost = (x - (whole - 1)) / whole
    return log(whole) + (lost if abs(lost) < 1 else 0.0)
