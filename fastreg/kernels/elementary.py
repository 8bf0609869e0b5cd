"""exp and log for kernels, to a few units in the last place. They hold no branch and no call, so loops vectorise."""

import math

from fastreg.kernels.jit import inline, intrinsic
from fastreg.kernels.simd import muladd

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_UNDERFLOW = -700.0  # below this argument exp is taken as 0, well before its power of two stops being a normal number
_OVERFLOW = 709.0  # the largest whole argument whose exp is finite
SMALLEST_NORMAL = 2.0**-1022


_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_REMAINDER_SERIES = tuple(1 / math.factorial(k) for k in range(15, 1, -1))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(15, -1, -1))
_SHORT_ATANH_SERIES = _ATANH_SERIES[-10:]  # which has every digit for a mantissa in [√½, √2)

_polynomial = intrinsic("scalars.polynomial")
_power_of_two = intrinsic("scalars.power_of_two")
_split_exponent = intrinsic("scalars.split_exponent")


@inline
def exp_negative(x: float) -> float:
    """eˣ for x ≤ 0, and 0 below −700."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    value = _polynomial(_EXP_SERIES, muladd(n, -_LOG2_LOW, muladd(n, -_LOG2_HIGH, x))) * _power_of_two(rounded)
    return 0.0 if x < _UNDERFLOW else value


@inline
def exp(x: float) -> float:
    """eˣ: 0 below −700, and infinite above 709."""
    value = exp_negative(x)
    return math.inf if x > _OVERFLOW else value


@inline
def remainder_ratio(x: float) -> float:
    """(eˣ − 1 − x) / x², for x in [−½, ½]."""
    return _polynomial(_REMAINDER_SERIES, x)


@inline
def exp_remainder(x: float) -> float:
    """eˣ − 1 − x, which cancels near 0 if it is computed as it is written."""
    near, far = x * x * _polynomial(_REMAINDER_SERIES, x), exp(x) - 1 - x
    return near if abs(x) < 0.5 else far


@inline
def log1p_unit(e: float) -> float:
    """log(1 + e) = 2·atanh(e / (2 + e)), for e in [−½, 1]."""
    s = e / (2 + e)
    return s * _polynomial(_ATANH_SERIES, s * s)


@inline
def log(x: float) -> float:
    """The natural logarithm. Subnormal numbers count as 0."""
    m, n = _split_exponent(x)
    s = (m - 1) / (m + 1)
    value = muladd(n, _LOG2_HIGH, muladd(n, _LOG2_LOW, s * _polynomial(_SHORT_ATANH_SERIES, s * s)))
    value = value if x < math.inf else x
    value = -math.inf if x < SMALLEST_NORMAL else value
    return math.nan if x < 0 else value


@inline
def log1p(x: float) -> float:
    """log(1 + x). The second term restores what the sum 1 + x rounded away."""
    whole = 1 + x
    lost = (x - (whole - 1)) / whole
    return log(whole) + (lost if abs(lost) < 1 else 0.0)
