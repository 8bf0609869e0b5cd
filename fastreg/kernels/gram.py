"""Weighted cross-products of the rows z = [x − shift, y − shift, 1], as a lower triangle of raw sums.

An empty `weight` stands for weights of 1.
"""

import numpy as np

from fastreg.kernels.compensated import two_sum
from fastreg.kernels.jit import (
    Cube,
    Dense,
    Indices,
    Ints,
    Matrix,
    OutCube,
    OutMatrix,
    OutVector,
    Vector,
    helper,
    inline,
    kernel,
)
from fastreg.kernels.panel import load_panel, new_panel, row_address, scale_row
from fastreg.kernels.simd import LANES, aligned_zeros, lane, load, load_first, muladd, root, store
from fastreg.kernels.tile import HALF, TILE_VECTORS, add_tile

_STRIP = TILE_VECTORS * LANES
_PANEL_WIDTH = 72  # columns in a panel: whole strips for any `LANES`, and an odd number of cache lines


def new_panels(rows: int, width: int) -> np.ndarray:
    """Panels that hold some rows side by side. In a single wide one, a tile would touch a new page at each step."""
    if width <= 400:
        return new_panel(min(rows, 128), width)[None]
    return aligned_zeros(-(-width // _PANEL_WIDTH) * 96, _PANEL_WIDTH).reshape(-1, 96, _PANEL_WIDTH)


@helper
def add_panel_gram(
    panels: Cube, count: int, width: int, part: int, parts: int, sums: OutMatrix, ahead: tuple[int, int]
) -> None:
    """``sums += Z.T @ Z`` on and below the diagonal, for Z the `panels` side by side. Prefetches the rows `ahead`.

    It fills one strip of columns in every `parts`, so that threads can share `sums`.
    """
    address, row_bytes = ahead
    blocks = (width + LANES - 1) // LANES
    tiles = 0
    for block in range(part * TILE_VECTORS, blocks, parts * TILE_VECTORS):
        tiles += blocks - block
    stride = (row_bytes + tiles - 1) // max(tiles, 1)
    span = panels.shape[2]
    for g in range(panels.shape[0]):
        for h in range(g, panels.shape[0]):  # one pair of panels at a time, which stays in cache
            right, left = panels[g], panels[h]
            for j in range(g * span, min(width, (g + 1) * span), _STRIP):
                if parts > 1 and j // _STRIP % parts != part:
                    continue
                for i in range(max(j, h * span), min(width, (h + 1) * span), LANES):
                    shape = HALF if width - i <= HALF else LANES, min((i - j) // LANES + 1, TILE_VECTORS)
                    add_tile(sums, left, right, count, (i, j), (i - h * span, j - g * span), shape, (address, stride))
                    address += stride * count


@inline
def load_rows(
    X: Dense, y: Matrix, weight: Vector, shift: Vector, start: int, count: int, left: int, panel: OutMatrix
) -> None:
    """Fill `panel` with the columns of √weight · z from `left` on."""
    d, right = X.shape[1], left + panel.shape[1]
    if left < d:
        load_panel(X[:, left:right], start, count, start + count, shift[left:], panel)
    targets, weights = y[start:], weight[start:]
    for j in range(max(d, left), min(shift.size, right)):
        place, target, centre = np.uint64(j - left), np.uint64(j - d), shift[j]
        for k in range(np.uint64(count)):
            panel[k, place] = targets[k, target] - centre
    if shift.size < right:
        place = np.uint64(shift.size - left)
        for k in range(np.uint64(count)):
            panel[k, place] = 1.0
    for first in range(0, count if weight.size else 0, LANES):  # a vector's square roots take no longer than one's
        size = min(LANES, count - first)
        roots = root(load_first(weights, first, size))
        for row in range(size):
            scale_row(panel, first + row, lane(roots, row))


@kernel
def weighted_rows(X: Dense, y: Matrix, weight: Vector, shift: Vector, start: int, stop: int, out: OutMatrix) -> None:
    """The rows √weight · z themselves, for BLAS and LAPACK to work on."""
    for first in range(start, stop, 64):
        load_rows(X, y, weight, shift, first, min(64, stop - first), 0, out[first - start :])


@kernel
def dense_gram(
    X: Dense,
    y: Matrix,
    weight: Vector,
    shift: Vector,
    start: int,
    stop: int,
    part: int,
    parts: int,
    panels: OutCube,
    sums: OutMatrix,
) -> None:
    for first in range(start, stop, panels.shape[1]):
        count = min(panels.shape[1], stop - first)
        for g in range(panels.shape[0]):
            load_rows(X, y, weight, shift, first, count, g * panels.shape[2], panels[g])
        add_panel_gram(panels, count, shift.size + 1, part, parts, sums, row_address(X, first + count))


@kernel
def dense_gram_rows(
    X: Dense, y: Matrix, weight: Vector, shift: Vector, chosen: Ints, start: int, stop: int,
    panel: OutMatrix, picked: OutMatrix, sums: OutMatrix,
) -> None:  # fmt: skip
    """Only the `chosen` rows of the sums, whole. The last row of `sums` receives the diagonal."""
    width, last = sums.shape[1], sums.shape[0] - 1
    tiles = (width + _STRIP - 1) // _STRIP * (last // LANES)
    for first in range(start, stop, panel.shape[0]):
        count = min(panel.shape[0], stop - first)
        load_rows(X, y, weight, shift, first, count, 0, panel)
        for k in range(count):
            for a in range(chosen.size):
                picked[k, a] = panel[k, np.uint64(chosen[a])]
            for j in range(0, width, LANES):
                z = load(panel, (k, j))
                store(sums, (last, j), muladd(z, z, load(sums, (last, j))))
        address, row_bytes = row_address(X, first + count)
        stride = (row_bytes + tiles - 1) // tiles
        for j in range(0, width, _STRIP):
            for i in range(0, last, LANES):
                shape = HALF if chosen.size - i <= HALF else LANES, min((width - j) // LANES, TILE_VECTORS)
                add_tile(sums, picked, panel, count, (i, j), (i, j), shape, (address, stride))
                address += stride * count


@kernel
def sparse_gram(
    indptr: Indices,
    indices: Indices,
    values: Vector,
    y: Matrix,
    weight: Vector,
    shift: Vector,
    start: int,
    stop: int,
    sums: OutMatrix,
) -> None:
    """The same sums from CSR rows with sorted indices. Only y is shifted here."""
    ones = shift.size
    d = ones - y.shape[1]
    for i in range(start, stop):
        w = weight[i] if weight.size else 1.0
        first, last = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        for p in range(first, last):
            j, wx = np.uint64(indices[p]), w * values[p]
            sums[ones, j] += wx
            for q in range(first, p + np.uint64(1)):
                sums[j, np.uint64(indices[q])] += wx * values[q]
        for t in range(d, ones):
            wy = w * (y[i, t - d] - shift[t])
            for p in range(first, last):
                sums[t, np.uint64(indices[p])] += wy * values[p]
            for u in range(d, t + 1):
                sums[t, u] += wy * (y[i, u - d] - shift[u])
            sums[ones, t] += wy
        sums[ones, ones] += w


@kernel
def sample_mean(X: Dense, y: Matrix, weight: Vector, shift: OutVector) -> None:
    """The weighted mean of about 32 evenly spaced rows of [X y]. A constant column gives its exact value."""
    n, d = X.shape
    for j in range(shift.size):
        shift[j] = 0.0
    seen = 0.0
    for i in range(0, n, n // 32 + 1):
        w = weight[i] if weight.size else 1.0
        if w > 0:
            seen += w
            share = w / seen
            for j in range(d):
                shift[j] += share * (X[i, j] - shift[j])
            for j in range(d, shift.size):
                shift[j] += share * (y[i, j - d] - shift[j])


@inline
def _mirror(matrix: OutMatrix) -> None:
    """Copy the lower triangle to the upper, in strips that stay in cache."""
    size = matrix.shape[0]
    for first in range(0, size, 16):
        for i in range(first, size):
            for j in range(first, min(first + 16, i)):
                matrix[j, i] = matrix[i, j]


@kernel
def centre_sums(blocks: Cube, shift: Vector, mean: OutMatrix, cross: OutMatrix) -> tuple[float, float]:
    """Add the blocks' raw sums in order and centre them.

    `mean` receives three rows: the means, their rounding errors, and each column's raw sum of squares.
    Returns the sum of the weights and the largest ratio of a raw to a centred sum of squares, which
    measures the digits lost; it is NaN if any sum is not finite.
    """
    p = shift.size
    weight = 0.0
    for j in range(p):
        mean[1, j] = 0.0
    for b in range(blocks.shape[0]):
        weight += blocks[b, p, p]
        for j in range(p):
            mean[1, j] += blocks[b, p, j]
    share = 1.0 / weight if weight > 0 else 0.0
    loss, finite = 1.0, 0.0
    for i in range(p):
        for j in range(i + 1):
            cross[i, j] = blocks[0, i, j]
        for b in range(1, blocks.shape[0]):
            for j in range(i + 1):
                cross[i, j] += blocks[b, i, j]
        raw = mean[2, i] = cross[i, i]
        for j in range(i + 1):
            cross[i, j] -= mean[1, i] * share * mean[1, j]
        finite += 0.0 * raw
        if raw > 0:
            cross[i, i] = max(cross[i, i], 0.0)
            loss = max(loss, raw / cross[i, i])
    _mirror(cross)
    for j in range(p):
        mean[0, j], mean[1, j] = two_sum(shift[j], mean[1, j] * share)
    return weight, loss + finite


@kernel
def mirror_sum(blocks: Cube, out: OutMatrix) -> None:
    """Add the blocks' lower triangles in order, into both triangles of `out`."""
    for i in range(out.shape[0]):
        for j in range(i + 1):
            out[i, j] = blocks[0, i, j]
        for b in range(1, blocks.shape[0]):
            for j in range(i + 1):
                out[i, j] += blocks[b, i, j]
    _mirror(out)
