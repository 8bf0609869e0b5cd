"""Block coordinate descent on  ½‖Y − ZW‖² + α·(Σ_g weight_g·‖W_g‖ + Σ_j l1_j·|W_j| + ½·l2_j·W_j²).

The columns of Z are the rows of `lines`, with each group's side by side from ``starts[g]``. W has a row for each
column and a value for each target. The rows of `blocks` are those of each group's own Gram matrix.
"""

import math

from fastreg.kernels.jit import Ints, Matrix, OutCube, OutMatrix, Vector, helper, inline, kernel
from fastreg.kernels.vectors import add_scaled, dot

_INNER_SWEEPS = 2  # within a group; more would gain less than the other groups then take back


@inline
def _shrunk(value: float, by: float) -> float:
    return math.copysign(max(abs(value) - by, 0.0), value)


@helper
def _stretch(
    block: Matrix, c: Matrix, l1: Vector, l2: Vector, alpha: float, weight: float, w: OutMatrix, size: int
) -> None:
    """The exact minimum along w itself, on which the norm is linear."""
    gain = curved = length = 0.0
    for t in range(w.shape[0]):
        for j in range(size):
            gain += c[t, j] * w[t, j] - alpha * l1[j] * abs(w[t, j])
            curved += w[t, j] * (dot(block[j], w[t], 0, size) + alpha * l2[j] * w[t, j])
            length += w[t, j] * w[t, j]
    stretch = (gain - weight * math.sqrt(length)) / curved if curved > 0 else 1.0
    for t in range(w.shape[0]):
        for j in range(size):
            w[t, j] *= max(stretch, 0.0)


@helper
def _solve_block(
    block: Matrix, c: Matrix, l1: Vector, l2: Vector, alpha: float, weight: float, w: OutMatrix, size: int
) -> None:
    """Lower ½·w'Bw − c'w + the penalty: to 0 if that is best, else by sweeps and stretches in turn."""
    pull = 0.0
    for t in range(w.shape[0]):
        for j in range(size):
            pull += _shrunk(c[t, j], alpha * l1[j]) ** 2
    for _ in range(_INNER_SWEEPS):
        length = 0.0
        for t in range(w.shape[0]):
            length += dot(w[t], w[t], 0, size)
        damping = weight / math.sqrt(length)  # the norm lies below the parabola with this curvature that touches it
        for t in range(w.shape[0]):
            for j in range(size):
                if pull <= weight * weight:
                    w[t, j] = 0.0
                elif length == 0:
                    w[t, j] = _shrunk(c[t, j], alpha * l1[j])
                else:
                    own, rest = block[j, j] + alpha * l2[j] + damping, c[t, j] - dot(block[j], w[t], 0, size)
                    w[t, j] = _shrunk(rest + block[j, j] * w[t, j], alpha * l1[j]) / own if own > 0 else 0.0
        if pull <= weight * weight:
            return
        _stretch(block, c, l1, l2, alpha, weight, w, size)


@kernel
def group_sweeps(
    lines: Matrix, blocks: Matrix, starts: Ints, active: Ints, weights: Vector, l1: Vector, l2: Vector, alpha: float,
    w: OutMatrix, residuals: OutMatrix, scratch: OutCube, past: OutCube, past_residuals: OutCube,
) -> None:  # fmt: skip
    """A sweep of the `active` groups for each entry of `past`, which receives w after it; likewise the residuals."""
    (targets, n), c, own = residuals.shape, scratch[0], scratch[1]
    for sweep in range(past.shape[0]):
        for g in active:
            first, size = starts[g], starts[g + 1] - starts[g]
            for t in range(targets):
                for j in range(size):
                    own[t, j] = w[first + j, t]
                for j in range(size):
                    c[t, j] = dot(lines[first + j], residuals[t], 0, n) + dot(blocks[first + j], own[t], 0, size)
            _solve_block(blocks[first:], c, l1[first:], l2[first:], alpha, alpha * weights[g], own, size)
            for t in range(targets):
                for j in range(size):
                    if own[t, j] != w[first + j, t]:
                        add_scaled(residuals[t], w[first + j, t] - own[t, j], lines[first + j], 0, n)
                        w[first + j, t] = own[t, j]
        for t in range(targets):
            for j in range(w.shape[0]):
                past[sweep, j, t] = w[j, t]
            for i in range(n):
                past_residuals[sweep, t, i] = residuals[t, i]
