"""The losses of a score f, with their first two derivatives, for a run of rows at a time.

Each is a kernel that replaces the scores ``f[:, :count]`` by its slopes, and fills in `VALUE` and `CURVATURE`. Other
kernels are given a loss as a vector: its address, and then its parameters. So a loss is compiled once, if it is used.

A label is ±1, or a class number for the multinomial loss. The loops have no branch and no call, so they vectorise, and
no margin overflows. The commonest losses take their exponentials and logarithms in separate loops: a processor works on
several rounds of a short loop at once, and a long one leaves it waiting.
"""

import functools
import math

import numpy as np

from fastreg.kernels import families
from fastreg.kernels.elementary import exp, exp_negative, log, log1p, log1p_unit
from fastreg.kernels.jit import OutMatrix, Vector, address, inline, intrinsic, kernel
from fastreg.kernels.vectors import dot

WORK_ROWS = 5
VALUE, CURVATURE, WEIGHT, TARGETS, SPARE = range(WORK_ROWS)  # rows of the work space
# Past the corner, Huber's loss keeps this share of IRLS's curvature, so that a Hessian is never singular.
_HUBER_TRACE = 1e-7

_call_loss = intrinsic("scalars.call_loss")


@kernel
def squared(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    value, curvature = work[VALUE], work[CURVATURE]
    for i in range(count):
        f[0, i] -= work[TARGETS, i]
        value[i], curvature[i] = 0.5 * f[0, i] * f[0, i], 1.0


@kernel
def logistic(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        curvature[i] = exp_negative(-abs(y[i] * scores[i]))
    for i in range(count):
        margin, e = y[i] * scores[i], curvature[i]
        likelier = 1 / (1 + e)
        value[i] = log1p_unit(e) - min(margin, 0.0)
        scores[i] = -y[i] * (likelier if margin < 0 else e * likelier)
        curvature[i] = e * likelier * likelier


@kernel
def squared_hinge(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        short = max(1 - y[i] * scores[i], 0.0)
        value[i], scores[i] = short * short, -2 * y[i] * short
        curvature[i] = 2.0 if short > 0 else 0.0


@kernel
def hinge(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    """With its corner rounded by a parabola over margins within `width` / 2 of 1. A width of 0 is the hinge itself."""
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    width = loss[1]
    for i in range(count):
        short = 1 - y[i] * scores[i]
        rounded = abs(short) < width / 2
        share = short / width + 0.5 if rounded else 1.0 * (short > 0)
        value[i] = 0.5 * width * share * share if rounded else max(short, 0.0)
        scores[i], curvature[i] = -y[i] * share, 1 / width if rounded else 0.0


@inline
def _ramp(excess: float, curvature: float, steepest: float) -> families.Terms:
    """0 up to an `excess` of 0, then a parabola until its slope is the `steepest`, and then a line."""
    slope = min(curvature * max(excess, 0.0), steepest)
    beyond = _HUBER_TRACE * slope / excess if excess > 0 else 0.0
    return slope * (excess - 0.5 * slope / curvature), slope, curvature if excess >= 0 and slope < steepest else beyond


@kernel
def modified_huber(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        value[i], slope, curvature[i] = _ramp(1 - y[i] * scores[i], 2.0, 4.0)
        scores[i] = -y[i] * slope


@kernel
def band(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    """A ramp on each side of the residuals within ±`width`."""
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    width, bend, steepest = loss[1], loss[2], loss[3]
    for i in range(count):
        residual = scores[i] - y[i]
        value[i], slope, curvature[i] = _ramp(abs(residual) - width, bend, steepest)
        scores[i] = math.copysign(slope, residual)


@kernel
def multinomial(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    """Leaves p − [k is the label] in f. The curvature is the mean over classes of p·(1 − p)."""
    top, rest, label, own = work[VALUE], work[CURVATURE], work[TARGETS], work[SPARE]
    classes = f.shape[0]
    for i in range(count):
        top[i], rest[i], own[i] = f[0, i], 0.0, 0.0
    for k in range(1, classes):
        for i in range(count):
            top[i] = max(top[i], f[k, i])
    for k in range(classes):
        for i in range(count):
            below = f[k, i] - top[i]
            f[k, i] = exp_negative(below)
            own[i] += below if label[i] == k else 0.0
            rest[i] += 0.0 if label[i] == k else f[k, i]
    for i in range(count):
        total = rest[i] + exp_negative(own[i])
        likeliest, other = log1p(rest[i]), log(total) - own[i]
        top[i], own[i] = likeliest if own[i] == 0 else other, 1 / total
    for k in range(classes):
        for i in range(count):
            f[k, i] = (-rest[i] if label[i] == k else f[k, i]) * own[i]
    for i in range(count):
        rest[i] = 0.0
    for k in range(classes):
        for i in range(count):
            rest[i] += abs(f[k, i]) * max(1 - abs(f[k, i]), 0.0) * (1 / classes)


@inline
def _huber(epsilon: float, scale: float, r: float) -> families.Terms:
    """Of the residual f − y. A trace of curvature outside the band lets a step move columns with no row in it."""
    inside = abs(r) <= epsilon * scale
    value = 0.5 * r * r / scale if inside else epsilon * (abs(r) - 0.5 * epsilon * scale)
    slope = r / scale if inside else math.copysign(epsilon, r)
    return value + 0.5 * scale, slope, 1 / scale if inside else _HUBER_TRACE * epsilon / abs(r)


@inline
def _pinball(quantile: float, r: float) -> families.Terms:
    slope = 1 - quantile if r > 0 else -quantile
    return slope * r, slope, 0.0


@kernel
def poisson(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        curvature[i] = exp(scores[i])
    for i in range(count):
        value[i] = scores[i] - log(y[i])
    for i in range(count):
        value[i], scores[i], curvature[i] = families.poisson(y[i], curvature[i], value[i])


@kernel
def tweedie(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    power = loss[1]
    for i in range(count):
        value[i], scores[i], curvature[i] = families.tweedie(power, y[i], scores[i])


@kernel
def tweedie_power_link(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    power, exponent = loss[1], loss[2]
    for i in range(count):
        value[i], scores[i], curvature[i] = families.tweedie_power_link(power, exponent, y[i], scores[i])


@kernel
def negative_binomial(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    theta = loss[1]
    for i in range(count):
        value[i], scores[i], curvature[i] = families.negative_binomial(theta, y[i], scores[i])


@kernel
def logit(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        value[i], scores[i], curvature[i] = families.logit(y[i], scores[i])


@kernel
def probit(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        value[i], scores[i], curvature[i] = families.probit(y[i], scores[i])


@kernel
def cloglog(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    for i in range(count):
        value[i], scores[i], curvature[i] = families.cloglog(y[i], scores[i])


@kernel
def huber(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    epsilon, scale = loss[1], loss[2]
    for i in range(count):
        value[i], scores[i], curvature[i] = _huber(epsilon, scale, scores[i] - y[i])


@kernel
def pinball(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    scores, y, value, curvature = f[0], work[TARGETS], work[VALUE], work[CURVATURE]
    quantile = loss[1]
    for i in range(count):
        value[i], scores[i], curvature[i] = _pinball(quantile, scores[i] - y[i])


@functools.lru_cache(maxsize=256)
def loss_vector(name: str, *parameters: float) -> np.ndarray:
    """For the kernel of that name. It holds an address, so it means nothing in another process."""
    vector = np.array([address(globals()[name]), *parameters], dtype=np.float64)  # an address has under 53 bits
    vector.flags.writeable = False
    return vector


@inline
def apply_loss(loss: Vector, f: OutMatrix, count: int, work: OutMatrix) -> None:
    _call_loss(int(loss[0]), loss, f, count, work)


@inline
def load_weights(weight: Vector, first: int, count: int, work: OutMatrix) -> None:
    given = weight[first:]
    for i in range(count):
        work[WEIGHT, i] = given[i] if weight.size else 1.0


@inline
def _silence_dropped(f: OutMatrix, count: int, work: OutMatrix) -> None:
    for i in range(count):
        overflowed = work[WEIGHT, i] == 0 and (abs(f[0, i]) == math.inf or work[VALUE, i] == math.inf)
        work[VALUE, i], f[0, i] = 0.0 if overflowed else work[VALUE, i], 0.0 if overflowed else f[0, i]
        work[CURVATURE, i] = 0.0 if overflowed else work[CURVATURE, i]


@inline
def summed_loss(loss: Vector, f: OutMatrix, count: int, work: OutMatrix, weighted: bool) -> float:
    """`apply_loss`, and then Σ weight·value.

    A row of weight 0 adds nothing, even where its loss overflows. NaN stays, so that it can be named.
    """
    apply_loss(loss, f, count, work)
    value = dot(work[VALUE], work[WEIGHT], 0, count)
    if weighted and math.isnan(value + dot(f[0], work[WEIGHT], 0, count)):
        _silence_dropped(f, count, work)
        value = dot(work[VALUE], work[WEIGHT], 0, count)
    return value
