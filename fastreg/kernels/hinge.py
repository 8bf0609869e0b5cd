"""The inner loops of the augmented Lagrangian, and of dual coordinate descent."""

import math

import numpy as np

from fastreg.kernels.elementary import exp
from fastreg.kernels.jit import (
    Int32s,
    Ints,
    Matrix,
    OutIntMatrix,
    OutInts,
    OutMatrix,
    OutVector,
    Vector,
    inline,
    kernel,
)
from fastreg.kernels.lines import line_add, line_dot
from fastreg.kernels.simd import prefetch

_AHEAD = 4  # rows between asking for one and using it: in a random order, each is a wait for memory


@kernel
def exact_step(pressure: Vector, change: Vector, weight: Vector, slope: float, curvature: float) -> float:
    """The root s of the rising  slope + s·curvature − Σ weight·change·clip(pressure − s·change, 0, 1)."""
    low, high, step = 0.0, np.inf, 1.0
    for _ in range(100):
        value, rise, size = slope + step * curvature, curvature, abs(slope)
        for i in range(pressure.size):
            t, pull = pressure[i] - step * change[i], weight[i] * change[i]
            share = min(max(t, 0.0), 1.0)
            value -= pull * share
            size += abs(pull) * share
            rise += pull * change[i] if share == t else 0.0
        if abs(value) <= 1e-14 * size or abs(value) <= 1e-3 * step * rise:
            return step - value / rise if rise > 0 else step
        low, high = (step, high) if value < 0 else (low, step)
        step -= value / rise
        if not low < step < high:
            step = 4 * low if high == np.inf else (low + high) / 2 if low > 0 else high / 8
    return low


@kernel
def advance(
    short: OutVector, moved: Vector, step: float, multiplier: Vector, sharpness: float, weight: Vector,
    pressure: OutVector, dual: OutVector, rows: OutInts, dual_change: OutVector,
) -> tuple[int, float, float]:  # fmt: skip
    """Lower each margin's shortfall by ``step * moved``, and update the dual point that goes with it.

    Lists the `rows` whose dual value changed or lies inside [0, 1], with their changes. Returns their
    number, the loss, and the loss less its dual estimate.
    """
    count, loss, slack = 0, 0.0, 0.0
    for i in range(short.size):
        u = short[i] = short[i] - step * moved[i]
        t = pressure[i] = multiplier[i] + sharpness * u
        share = min(max(t, 0.0), 1.0)
        loss += weight[i] * max(u, 0.0)
        slack += weight[i] * (max(u, 0.0) - share * u)
        rows[count], dual_change[count] = i, share - dual[i]
        count += (share != dual[i]) | (share == t)
        dual[i] = share
    return count, loss, slack


@inline
def _logit_step(margin: float, norm: float, dual: float, upper: float, t: float) -> tuple[float, float]:
    """Solve t + margin + norm·(a − dual) = 0 for a = upper·σ(t), from the last t. Returns both."""
    share, t = dual / upper, t if dual > 0 else min(-margin, -math.log(norm * upper + 1))
    share = share if dual > 0 else 1 / (1 + exp(-t))
    for _ in range(20):
        step = (t + margin + norm * (upper * share - dual)) / (1 + norm * upper * share * (1 - share))
        longest = max(abs(t) / 2, 2.0) if step * t > 0 else math.inf  # towards 0, the curvature grows
        t -= min(max(step, -longest), longest)
        share = 1 / (1 + exp(-t))
        if abs(step) < 0.1:
            break
    return t, upper * share


@kernel
def dual_sweeps(
    indptr: Ints, indices: Int32s, values: Vector, y: Vector, norms: Vector, upper: Vector, softness: Vector,
    order: Ints, extra: Matrix, keep: Vector, dual: OutVector, logits: OutVector, w: OutVector, v: OutMatrix,
) -> None:  # fmt: skip
    """Dual coordinate descent (Hsieh et al. 2008) over the rows in `order`, where −1 ends a sweep.

    With `logits`, the conjugate is the logistic loss's entropy, and they hold log(dual / (upper − dual)).
    The `extra` columns have too weak a penalty for that, so their weights ``v[0]`` are held near an anchor ``v[1]``,
    which each sweep moves to `keep` times them: the proximal point method.
    """
    for place, i in enumerate(order):
        far, near = order[min(place + 2 * _AHEAD, order.size - 1)], order[min(place + _AHEAD, order.size - 1)]
        for each in (
            indptr.ctypes.data,
            y.ctypes.data,
            norms.ctypes.data,
            upper.ctypes.data,
            softness.ctypes.data,
            dual.ctypes.data,
        ):
            prefetch(np.int64(each) + 8 * far)
        first = indptr[max(near, 0)]
        for line in range(2):
            prefetch(np.int64(indices.ctypes.data) + 4 * first + 64 * line)
        for line in range(3):
            prefetch(np.int64(values.ctypes.data) + 8 * first + 64 * line)
        if i < 0:
            for k in range(keep.size):
                anchor = keep[k] * v[0, k]
                v[0, k], v[1, k] = v[0, k] + anchor - v[1, k], anchor
            continue
        score = line_dot(indptr, indices, values, i, w)
        for k in range(keep.size):
            score += extra[i, k] * v[0, k]
        if logits.size:
            logits[i], new = _logit_step(y[i] * score, norms[i], dual[i], upper[i], logits[i])
        else:
            slope = y[i] * score - 1 + softness[i] * dual[i]
            new = min(max(dual[i] - slope / (norms[i] + softness[i]), 0.0), upper[i])
        if new != dual[i]:
            change, dual[i] = (new - dual[i]) * y[i], new
            line_add(indptr, indices, values, i, change, w)
            for k in range(keep.size):
                v[0, k] += change * extra[i, k]


@kernel
def shuffle_sweeps(rows: OutInts, seed: int, order: OutIntMatrix) -> None:
    """Each row of `order` becomes `rows` in a new order, and then −1. The generator is Knuth's MMIX."""
    state = np.uint64(seed)
    for sweep in range(order.shape[0]):
        for k in range(rows.size - 1, -1, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = (state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32)
            rows[k], rows[other] = rows[other], rows[k]
            order[sweep, k] = rows[k]
        order[sweep, rows.size] = -1
