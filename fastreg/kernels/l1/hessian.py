"""Minimise the quadratic model from the Hessian of the active coordinates, with `gram_path`'s exact steps.

The Hessian is kept from step to step and from alpha to alpha. A coordinate that becomes active takes the position of an
idle one, or a new position, and its row is made from the curvatures that the others were made from.
"""

import math

from fastreg.kernels.jit import OutVector, Vector, helper, inline, linked
from fastreg.kernels.l1 import workspace
from fastreg.kernels.l1.entries import fill_by_pairs, fill_by_tiles
from fastreg.kernels.l1.gram import CREDIT, ITERATIONS, SIZE, GramProblem, Support, gram_path
from fastreg.kernels.l1.objective import group_norm
from fastreg.kernels.l1.steps import bound
from fastreg.kernels.l1.sweeps import copy_coefs
from fastreg.kernels.l1.workspace import (
    ACTIVE,
    COLUMN,
    HESSIAN_SIZE,
    ORDER,
    SCALE,
    SCORE,
    UNIT_L1,
    UNIT_L2,
    WANTED,
    Coefs,
    Columns,
    Hessian,
    Penalties,
    RowSpace,
    SweepSpace,
)
from fastreg.kernels.vectors import add_scaled, dot

_FLATTEST = 1e-5  # of a column's length: the scale of a coordinate with no curvature, which its penalty can then move
_DAMPING = 1e-12  # of the diagonal, which keeps a step finite where there are more groups than the rows can tell apart
_MOST_SWEEPS = 200  # sweeps over the Hessian for one Newton step; exact steps leave few to take

_gram_path = linked(gram_path)


@helper
def forget_hessian(hessian: Hessian, state: OutVector) -> None:
    for p in range(int(state[HESSIAN_SIZE])):
        hessian.positions[hessian.listed[SCORE, p], hessian.listed[COLUMN, p]] = -1
        hessian.members[1, p] = -1
    hessian.factor_state[SIZE] = hessian.factor_state[CREDIT] = 0.0
    state[HESSIAN_SIZE] = 0


@helper
def room_needed(hessian: Hessian, space: SweepSpace, count: int, state: OutVector) -> int:
    """At most, to hold the active coordinates as well."""
    size = int(state[HESSIAN_SIZE])
    for p in range(count):
        size += hessian.positions[space.lists[ACTIVE + 1, p], space.lists[ACTIVE, p]] < 0
    return size


@inline
def _place_active(hessian: Hessian, space: SweepSpace, count: int, size: int) -> tuple[int, int]:
    """Give each active coordinate a position, and order the positions with the new ones last.

    Returns how many are old, and how many there are.
    """
    listed, positions, is_new = hessian.listed, hessian.positions, 2
    for p in range(size):
        listed[WANTED, p] = hessian.members[1, p] >= 0
    for a in range(count):
        held = positions[space.lists[ACTIVE + 1, a], space.lists[ACTIVE, a]]
        if held >= 0:
            listed[WANTED, held] = 1
    free, end = 0, size
    for a in range(count):
        j, k = space.lists[ACTIVE, a], space.lists[ACTIVE + 1, a]
        if positions[k, j] >= 0:
            continue
        while free < end and listed[WANTED, free] > 0:
            free += 1
        if free < end:
            positions[listed[SCORE, free], listed[COLUMN, free]] = -1
        end = max(end, free + 1)
        positions[k, j] = free
        listed[COLUMN, free], listed[SCORE, free], listed[WANTED, free] = j, k, is_new
    old = 0
    for p in range(end):
        if listed[WANTED, p] != is_new:
            listed[ORDER, old] = p
            old += 1
    placed = old
    for p in range(end):
        if listed[WANTED, p] == is_new:
            listed[ORDER, placed] = p
            placed += 1
    return old, end


@inline
def _lone_weight(penalties: Penalties, j: int, scores: int) -> float:
    """That of column j's group, if it has one coordinate. Its norm is then an L1 term, which exact steps can handle."""
    if penalties.starts.size == 0 or scores > 1:
        return 0.0
    g = penalties.owners[j]
    return penalties.group_weights[g] if penalties.starts[g + 1] - penalties.starts[g] == 1 else 0.0


@inline
def _add_group_curvature(penalties: Penalties, coefs: Coefs, hessian: Hessian, size: int, alpha: float) -> None:
    """Away from 0 a group's norm is smooth, with the Hessian (I − uu')/‖x‖ for its direction u."""
    listed, first = hessian.listed, 0
    while first < size:
        g = penalties.owners[listed[COLUMN, first]]
        last = first + (penalties.starts[g + 1] - penalties.starts[g]) * coefs.x.shape[0]
        norm = group_norm(coefs.x, penalties.starts[g], penalties.starts[g + 1])
        for p in range(first, last if norm else first):
            own = coefs.x[listed[SCORE, p], listed[COLUMN, p]] / norm
            for q in range(first, p + 1):
                other = coefs.x[listed[SCORE, q], listed[COLUMN, q]] / norm
                hessian.matrix[p, q] += alpha * penalties.group_weights[g] / norm * ((p == q) - own * other)
            hessian.matrix[p, p] *= 1 + _DAMPING
        first = last


@helper
def update_hessian(
    columns: Columns, penalties: Penalties, coefs: Coefs, rows: RowSpace, space: SweepSpace, hessian: Hessian,
    count: int, by_pairs: bool, alpha: float, state: OutVector,
) -> None:  # fmt: skip
    """Make it hold the `count` active coordinates. With groups it must be empty, as it depends on their directions."""
    matrix, listed, vectors = hessian.matrix, hessian.listed, hessian.vectors
    scores = rows.slopes.shape[0]
    old, size = _place_active(hessian, space, count, int(state[HESSIAN_SIZE]))
    state[HESSIAN_SIZE] = size
    if old == 0:  # sweeps have shown how slow they are, so `gram_path` need not wait as long for its exact step
        sweeps = math.inf if penalties.starts.size else state[workspace.DIFFICULTY]
        hessian.factor_state[CREDIT] = sweeps * size * size
    if old == 0 and by_pairs:
        fill_by_pairs(columns, rows, space, hessian, size)
    else:
        fill_by_tiles(columns, rows, hessian, old, size)
    if old == 0 and rows.mean_moves.size and columns.indptr[1]:
        # Moving all intercepts together changes no loss and has no gradient, so any curvature will do there.
        for p in range(scores):
            for q in range(p + 1):
                matrix[p, q] += state[workspace.MASS] / scores
    if penalties.starts.size:
        _add_group_curvature(penalties, coefs, hessian, size, alpha)
    for a in range(old, size):
        p = listed[ORDER, a]
        j = listed[COLUMN, p]
        scale = math.sqrt(matrix[p, p]) if matrix[p, p] > 0 else _FLATTEST * columns.lengths[j] + 1e-150
        vectors[SCALE, p] = scale
        vectors[UNIT_L1, p] = (penalties.l1[j] + _lone_weight(penalties, j, scores)) / scale
        vectors[UNIT_L2, p] = penalties.l2[j] / scale / scale
        if penalties.box.size:
            hessian.box[0, p], hessian.box[1, p] = penalties.box[0, j] * scale, penalties.box[1, j] * scale
        for b in range(a):
            q = listed[ORDER, b]
            matrix[p, q] = matrix[q, p] = matrix[p, q] / (scale * vectors[SCALE, q])
        matrix[p, p] = 1.0


@helper
def solve_by_hessian(
    penalties: Penalties, coefs: Coefs, hessian: Hessian, alphas: Vector, total: float, tol: float, most: int,
    state: OutVector,
) -> int:  # fmt: skip
    """Leave the target for ``alphas[0]``, to `tol` of the `total` objective. Returns the sweeps."""
    listed, vectors, size = hessian.listed, hessian.vectors, int(state[HESSIAN_SIZE])
    w, c, scale = vectors[workspace.UNIT_X, :size], vectors[workspace.UNIT_DESCENT, :size], vectors[SCALE]
    g, norm = -1, 0.0
    for p in range(size):
        j, k = listed[COLUMN, p], listed[SCORE, p]
        descent = coefs.descent[k, j]
        if penalties.starts.size and coefs.x[k, j] != 0 and not _lone_weight(penalties, j, coefs.x.shape[0]):
            if g != penalties.owners[j]:
                g = penalties.owners[j]
                norm = group_norm(coefs.x, penalties.starts[g], penalties.starts[g + 1])
            descent -= alphas[0] * penalties.group_weights[g] * coefs.x[k, j] / norm
        w[p], c[p] = coefs.x[k, j] * scale[p], descent / scale[p]
    yy = 4 * total + dot(w, c, 0, size)  # so that the model's value is of the objective's size
    for p in range(size):
        if w[p] != 0:
            add_scaled(c, w[p], hessian.matrix[p], 0, size)
    yy += dot(w, c, 0, size)
    hessian.report[ITERATIONS, 0] = 0.0
    l1, l2 = vectors[UNIT_L1, :size], vectors[UNIT_L2, :size]
    model = GramProblem(hessian.matrix, c, yy, l1, l2, hessian.box, tol, min(most, _MOST_SWEEPS))
    support = Support(hessian.factor, hessian.members, hessian.factor_state, hessian.scratch)
    done = 0
    while not done:  # it pauses in the midst of a large factor
        done = _gram_path(model, alphas[:1], 0, w, support, vectors[workspace.UNIT_TARGET :], hessian.report)
    copy_coefs(coefs.x, coefs.target)
    for p in range(size):
        j, k = listed[COLUMN, p], listed[SCORE, p]
        coefs.target[k, j] = bound(w[p], penalties.box, j) if w[p] == bound(w[p], hessian.box, p) else w[p] / scale[p]
    return int(hessian.report[ITERATIONS, 0])
