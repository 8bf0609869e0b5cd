"""The inner loops of the augmented Lagrangian."""

import numpy as np

from fastreg.kernels.jit import OutInts, OutVector, Vector, kernel


@kernel
def exact_step(pressure: Vector, change: Vector, weight: Vector, slope: float, curvature: float) -> float:
    """The root s of the rising  slope + s·curvature − Σ weight·change·clip(pressure − s·change, 0, 1)."""
    low, high, step = 0.0, np.inf, 1.0
    for _ in range(100):
        value, rise, size = slope + step * curvature, curvature, abs(slope)
        for i in range(pressure.size):
            t, weighted_change = pressure[i] - step * change[i], weight[i] * change[i]
            share = min(max(t, 0.0), 1.0)
            value -= weighted_change * share
            size += abs(weighted_change) * share
            rise += weighted_change * change[i] if share == t else 0.0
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
