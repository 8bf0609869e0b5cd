"""Block coordinate descent on  ½‖Y − ZW‖² + α·(Σ_g weight_g·‖W_g‖ + Σ_j l1_j·|W_j| + ½·l2_j·W_j²).

The columns of Z are the rows of `lines`, with each group's side by side from ``starts[g]``. W has a row for each
column and a value for each target. The rows of `blocks` are those of each group's own Gram matrix, padded.
"""

import math

from fastreg.kernels.jit import Floats, Ints, Matrix, OutCube, OutMatrix, Vector, helper, inline, kernel
from fastreg.kernels.simd import LANES
from fastreg.kernels.vectors import add_rows, add_scaled, dot, dot_rows

_INNER_SWEEPS = 2  # within a group; more would gain less than the other groups then take back


@inline
def _shrunk(value: float, by: float) -> float:
    return math.copysign(max(abs(value) - by, 0.0), value)


@inline
def _stretch(
    c: Matrix, g: OutMatrix, l1: Vector, l2: Vector, alpha: float, weight: float, w: OutMatrix, size: int
) -> None:
    """The exact minimum along w itself, on which the norm is linear."""
    gain = curved = length = 0.0
    for t in range(w.shape[0]):
        for j in range(size):
            gain += c[t, j] * w[t, j] - alpha * l1[j] * abs(w[t, j])
            curved += w[t, j] * (c[t, j] - g[t, j] + alpha * l2[j] * w[t, j])
            length += w[t, j] * w[t, j]
    stretch = max((gain - weight * math.sqrt(length)) / curved, 0.0) if curved > 0 else 1.0
    for t in range(w.shape[0]):
        for j in range(size):
            w[t, j], g[t, j] = stretch * w[t, j], c[t, j] - stretch * (c[t, j] - g[t, j])


@helper
def _solve_block(
    block: Matrix, c: OutMatrix, g: OutMatrix, l1: Vector, l2: Vector, alpha: float, weight: float, w: OutMatrix,
    size: int,
) -> None:  # fmt: skip
    """Lower ½·w'Bw − c'w + the penalty, given g = c − Bw: to 0 if that is best, else by sweeps and stretches."""
    pull, trace, wide = 0.0, 0.0, size + -size % LANES
    for j in range(size):  # a first step of c over this is short enough that Bw does not drown c, whatever the units
        trace += block[j, j] + alpha * l2[j]
    for t in range(w.shape[0]):
        for j in range(size):
            c[t, j] = g[t, j] + dot(block[j], w[t], 0, wide)
            pull += _shrunk(c[t, j], alpha * l1[j]) ** 2
    for _ in range(_INNER_SWEEPS):
        length = 0.0
        for t in range(w.shape[0]):
            for j in range(size):
                length += w[t, j] * w[t, j]
        damping = weight / math.sqrt(length)  # the norm lies below the parabola with this curvature that touches it
        for t in range(w.shape[0]):
            for j in range(size):
                if pull <= weight * weight:
                    new = 0.0
                elif length == 0:
                    new = _shrunk(c[t, j], alpha * l1[j]) / trace if trace > 0 else 0.0
                else:
                    own = block[j, j] + alpha * l2[j] + damping
                    new = _shrunk(g[t, j] + block[j, j] * w[t, j], alpha * l1[j]) * (1 / own if own > 0 else 0.0)
                add_scaled(g[t], w[t, j] - new, block[j], 0, wide)
                w[t, j] = new
        if pull <= weight * weight:
            return
        _stretch(c, g, l1, l2, alpha, weight, w, size)


@kernel
def group_sweeps(
    lines: Floats, blocks: Matrix, starts: Ints, active: Ints, weights: Vector, l1: Vector, l2: Vector, alpha: float,
    w: OutMatrix, residuals: OutMatrix, scratch: OutCube, past: OutCube, past_residuals: OutCube,
) -> None:  # fmt: skip
    """A sweep of the `active` groups for each entry of `past`, which receives w after it; likewise the residuals.

    A group that is 0 after the first waits for the next call.
    """
    (targets, n), c, own, descent = residuals.shape, scratch[0], scratch[1], scratch[2]
    for sweep in range(past.shape[0]):
        for g in active:
            first, size = starts[g], starts[g + 1] - starts[g]
            idle = sweep > 0
            for t in range(targets):
                for j in range(size):
                    own[t, j] = w[first + j, t]
                    idle &= own[t, j] == 0
            if idle:
                continue
            for t in range(targets):
                dot_rows(lines, first, size, residuals[t], descent[t])
            _solve_block(blocks[first:], c, descent, l1[first:], l2[first:], alpha, alpha * weights[g], own, size)
            for t in range(targets):
                moved = False
                for j in range(size):
                    c[t, j], w[first + j, t] = w[first + j, t] - own[t, j], own[t, j]
                    moved |= c[t, j] != 0
                if moved:
                    add_rows(residuals[t], c[t], lines, first, size)
        for t in range(targets):
            for j in range(w.shape[0]):
                past[sweep, j, t] = w[j, t]
            for i in range(n):
                past_residuals[sweep, t, i] = residuals[t, i]
