"""Sweeps of block coordinate descent, for a penalty of  Σ_g weight_g·‖x_g‖  beside the L1 and L2 terms.

A group is a run of columns, in all scores. Its block of the Hessian is taken score by score. For coupled scores it is
doubled, which makes up for what one score does to another, since diag(p) − pp' lies below twice its diagonal.
"""

import math

from fastreg.kernels.jit import Cube, Matrix, OutMatrix, Vector, helper, inline
from fastreg.kernels.l1.columns import clear_column, column_dot, weigh_column
from fastreg.kernels.l1.model import block_descent, first_swept, move_block
from fastreg.kernels.l1.objective import group_norm
from fastreg.kernels.l1.workspace import ACTIVE, Coefs, Columns, Penalties, RowSpace, SweepSpace
from fastreg.kernels.simd import LANES
from fastreg.kernels.vectors import add_scaled, dot

_INNER_SWEEPS = 2  # sweeps within one group at a visit; more would gain less than the other groups then take back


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
    blocks: Cube, first: int, c: OutMatrix, g: OutMatrix, l1: Vector, l2: Vector, alpha: float, weight: float,
    w: OutMatrix, size: int,
) -> None:  # fmt: skip
    """Lower ½·w'Bw − c'w + the penalty, given g = c − Bw: to 0 if that is best, else by sweeps and stretches."""
    gradient_squares, trace, wide = 0.0, 0.0, size + -size % LANES
    for t in range(w.shape[0]):
        block = blocks[min(t, blocks.shape[0] - 1), first:]
        for j in range(size):
            trace += block[j, j] + alpha * l2[j]  # a first step of c over this is short, whatever the units
            c[t, j] = g[t, j] + dot(block[j], w[t], 0, wide)
            gradient_squares += _shrunk(c[t, j], alpha * l1[j]) ** 2
    for _ in range(_INNER_SWEEPS):
        length = 0.0
        for t in range(w.shape[0]):
            for j in range(size):
                length += w[t, j] * w[t, j]
        damping = weight / math.sqrt(length)  # the norm lies below the parabola with this curvature that touches it
        for t in range(w.shape[0]):
            block = blocks[min(t, blocks.shape[0] - 1), first:]
            for j in range(size):
                if gradient_squares <= weight * weight:
                    new = 0.0
                elif length == 0:
                    new = _shrunk(c[t, j], alpha * l1[j]) / trace if trace > 0 else 0.0
                else:
                    own = block[j, j] + alpha * l2[j] + damping
                    new = _shrunk(g[t, j] + block[j, j] * w[t, j], alpha * l1[j]) * (1 / own if own > 0 else 0.0)
                add_scaled(g[t], w[t, j] - new, block[j], 0, wide)
                w[t, j] = new
        if gradient_squares <= weight * weight:
            return
        _stretch(c, g, l1, l2, alpha, weight, w, size)


@helper
def stop_turned_groups(penalties: Penalties, x: Matrix, trial: OutMatrix) -> float:
    """A group whose step from x has taken it through 0 stops there. Returns the share of the step to the first."""
    earliest = 1.0
    for g in range(penalties.group_weights.size):
        first, last, onward = penalties.starts[g], penalties.starts[g + 1], 0.0
        for k in range(x.shape[0]):
            onward += dot(x[k], trial[k], first, last)
        if onward * penalties.group_weights[g] < 0:
            squares = group_norm(x, first, last) ** 2
            earliest = min(earliest, squares / (squares - onward))
            for k in range(x.shape[0]):
                for j in range(first, last):
                    trial[k, j] = 0.0
    return earliest


@inline
def _group_at(penalties: Penalties, space: SweepSpace, place: int) -> tuple[int, int, int]:
    """The group that begins at that place in the active list, its first column and its size."""
    first = space.lists[ACTIVE, place]
    g = penalties.owners[first]
    return g, first, penalties.starts[g + 1] - first


@helper
def find_blocks(
    columns: Columns, penalties: Penalties, coefs: Coefs, rows: RowSpace, space: SweepSpace, count: int, mass: float
) -> None:
    """Of the active groups that lack them."""
    weighted, place, centred = rows.tile[0], first_swept(columns, rows), first_swept(columns, rows) > 0
    margin = 2.0 if rows.mean_moves.size else 1.0
    while place < count:
        _, first, size = _group_at(penalties, space, place)
        place += size * coefs.x.shape[0]
        if coefs.inverse[0, first]:
            continue
        coefs.inverse[0, first] = 1.0  # as a mark
        for k in range(space.blocks.shape[0]):
            block, centre = space.blocks[k, first:], coefs.centre[k, first:]
            for a in range(size):
                centre[a] = column_dot(columns, first + a, rows.curvature[0]) / math.sqrt(mass) if centred else 0.0
                weigh_column(columns, first + a, rows.curvature[k], 1.0, rows.chances[k], 0, weighted.size, weighted)
                for b in range(a + 1):
                    product = column_dot(columns, first + b, weighted) - centre[a] * centre[b]
                    block[a, b] = block[b, a] = margin * product
                clear_column(columns, first + a, weighted)


@helper
def sweep_groups(
    columns: Columns, penalties: Penalties, coefs: Coefs, rows: RowSpace, space: SweepSpace,
    count: int, alpha: float, skip_zeros: bool,
) -> float:  # fmt: skip
    """One step on each active group. Returns the sum of the squared moves, each times its curvature."""
    linear, own, descent = space.block_work[0], space.block_work[1], space.block_work[2]
    scores, place, moves = coefs.x.shape[0], first_swept(columns, rows), 0.0
    while place < count:
        g, first, size = _group_at(penalties, space, place)
        place += size * scores
        idle = skip_zeros
        for k in range(scores):
            for a in range(size):
                own[k, a] = coefs.target[k, first + a]
                idle &= own[k, a] == 0
        if idle:
            continue
        for k in range(scores):
            block_descent(columns, coefs, rows, space.levels, first, size, k, descent[k])
        l1, l2, weight = penalties.l1[first:], penalties.l2[first:], alpha * penalties.group_weights[g]
        _solve_block(space.blocks, first, linear, descent, l1, l2, alpha, weight, own, size)
        for k in range(scores):
            block, changes = space.blocks[min(k, space.blocks.shape[0] - 1), first:], linear[k]
            for a in range(size):
                changes[a] = own[k, a] - coefs.target[k, first + a]
                coefs.target[k, first + a] = own[k, a]
                moves += changes[a] * changes[a] * block[a, a]
            move_block(columns, coefs, rows, space.levels, first, size, k, changes)
    return moves
