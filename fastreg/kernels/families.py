"""Half the unit deviance of each family, with its first two derivatives in the score.

Each function gives (value, slope, curvature) for one row. The curvature is the observed one, which is negative where
a family and link are not convex. A score outside the link's domain has an infinite value.
"""

import math

from fastreg.kernels.elementary import exp, exp_negative, exp_remainder, log, log1p, log1p_unit, remainder_ratio
from fastreg.kernels.jit import helper, inline

Terms = tuple[float, float, float]

_FAR_TAIL = 35.0  # standard deviations, past which erfc nears underflow and its asymptotic series has every digit
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@inline
def poisson(y: float, mean: float, t: float) -> Terms:
    """With the log link: y·(eᵗ − 1 − t), from the `mean` eᶠ and t = f − log y."""
    value = y * t * t * remainder_ratio(t) if abs(t) < 0.5 else mean - y - y * t
    return value if y > 0 else mean, mean - y, mean


@inline
def _bend(rate: float, t: float) -> float:
    """(e^(rate·t) − 1 − rate·t) / rate, which is 0 at a rate of 0."""
    return exp_remainder(rate * t) / rate if rate != 0 else 0.0


@inline
def tweedie(power: float, y: float, f: float) -> Terms:
    """With the variance μ^power and the log link."""
    low, high, log_y = 1 - power, 2 - power, log(y)
    own, target_term = exp(high * f), y * exp(low * f) if y != 0 else 0.0
    positive = exp(high * log_y) * (_bend(high, f - log_y) - _bend(low, f - log_y))
    other = own / high - (target_term / low if y != 0 else 0.0) + (0.5 * y * y if power == 0 else 0.0)
    return max(positive if y > 0 else other, 0.0), own - target_term, high * own - low * target_term


@inline
def tweedie_power_link(power: float, exponent: float, y: float, f: float) -> Terms:
    """With μ = f^exponent for f > 0, by the chain rule from the log link."""
    value, slope, curvature = tweedie(power, y, exponent * log(f))
    curvature = exponent * (exponent * curvature - slope) / (f * f)
    return math.inf if f <= 0 else value, 0.0 if f <= 0 else exponent * slope / f, 0.0 if f <= 0 else curvature


@inline
def negative_binomial(theta: float, y: float, f: float) -> Terms:
    """With the variance μ + μ²/θ and the log link."""
    mean = exp(f)
    share = 1 / (mean + theta)
    own = y * (log(y) - f) if y > 0 else 0.0
    gap = (y - mean) * share
    value = own - (y + theta) * (log1p(gap) if gap > -0.5 else log((y + theta) * share))
    return max(value, 0.0), -theta * gap, theta * share * mean * share * (y + theta)


@inline
def _entropy(y: float) -> float:
    return -(y * log(y) + (1 - y) * log(1 - y)) if 0 < y < 1 else 0.0


@inline
def logit(y: float, f: float) -> Terms:
    e = exp_negative(-abs(f))
    likelier, towards = 1 / (1 + e), y if f < 0 else 1 - y
    value = log1p_unit(e) + towards * abs(f) - _entropy(y)
    return max(value, 0.0), (towards - e * likelier) * (-1.0 if f < 0 else 1.0), e * likelier * likelier


@helper
def _normal_tail(z: float) -> Terms:
    """−log Φ(z), and its derivatives."""
    if z < -_FAR_TAIL:
        u = 1 / (z * z)
        short = u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u * (1 - 9 * u * (1 - 11 * u)))))
        mills = -z / (1 - short)
        return 0.5 * z * z + _LOG_ROOT_TWO_PI + math.log(mills), -mills, mills * mills * short
    rest = 0.5 * math.erfc(abs(z) / math.sqrt(2))
    value = -math.log(rest) if z < 0 else -math.log1p(-rest)
    mills = math.exp(value - 0.5 * z * z - _LOG_ROOT_TWO_PI)
    return value, -mills, mills * (mills + z)


@inline
def probit(y: float, f: float) -> Terms:
    up, down = _normal_tail(f) if y > 0 else (0.0, 0.0, 0.0), _normal_tail(-f) if y < 1 else (0.0, 0.0, 0.0)
    value = y * up[0] + (1 - y) * down[0] - _entropy(y)
    return max(value, 0.0), y * up[1] - (1 - y) * down[1], y * up[2] + (1 - y) * down[2]


@inline
def cloglog(y: float, f: float) -> Terms:
    """With the chance 1 − exp(−h) for the hazard h = eᶠ."""
    hazard = exp(min(f, 700.0))
    survival, rare = exp_negative(-hazard), hazard < 0.5
    rest = hazard * remainder_ratio(-hazard)
    chance = 1 - rest if rare else (1 - survival) / hazard  # for each unit of hazard
    up = -f - log1p_unit(-rest) if rare else -log1p(-survival)
    inverse_odds = survival / chance  # times the hazard
    bend = inverse_odds * (rest if rare else 1 - chance) / chance
    value = y * up + (1 - y) * hazard - _entropy(y)
    return max(value, 0.0), (1 - y) * hazard - y * inverse_odds, (1 - y) * hazard + y * bend
