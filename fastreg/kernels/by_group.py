"""One small regression for each group of rows."""

import math
from typing import NamedTuple

import numpy as np

from fastreg.kernels.jit import Dense, Ints, Matrix, OutCube, OutInts, OutMatrix, Vector, helper, kernel, linked
from fastreg.kernels.l1.gram import GramProblem, Support, gram_path
from fastreg.kernels.panel import row_address
from fastreg.kernels.simd import LANES, load, muladd, prefetch, splat, store
from fastreg.kernels.systems import (
    CAREFUL,
    CENTRED,
    STANDARDIZE,
    GroupedRows,
    add_row,
    clear,
    load_row,
    solve_exactly,
    solve_lanes,
    to_lane,
)

PANEL_ROWS = 64  # rows whose products are summed at a time, which stay in the first-level cache
_AHEAD = 24  # rows between asking for one and using it, which covers the wait for memory
_MOST_CANCELLED = 1e5  # if a column's raw squares exceed its centred ones by more, the group gets an ordinary fit

_gram_path = linked(gram_path)


class LassoSettings(NamedTuple):
    penalty: Matrix  # each column's L1 and L2 weights, beside the mean loss
    box: Matrix
    options: Vector
    tol: float
    max_iter: int


class LassoSpace(NamedTuple):
    sums: OutCube  # of the products of [1, x, y] over a group
    z: OutMatrix  # the rows being summed, and their centre
    gram: OutMatrix
    vectors: OutMatrix  # the scales, c, l1, l2, w, alpha and the solution
    box: OutMatrix  # for unit columns
    report: OutMatrix


@kernel
def sort_by_group(codes: Ints, next_place: OutInts, order: OutInts) -> None:
    for i in range(codes.size):
        prefetch(np.int64(order.ctypes.data) + 8 * next_place[codes[min(i + _AHEAD, codes.size - 1)]])
        order[next_place[codes[i]]] = i
        next_place[codes[i]] += 1


@helper
def _add_panel(sums: OutMatrix, panel: OutMatrix, count: int) -> None:
    """Add the products of its first rows, on and below the diagonal."""
    for k in range(count, count + -count % 4):
        for j in range(panel.shape[1]):
            panel[k, j] = 0.0
    for j in range(0, sums.shape[0], LANES):
        for i in range(j, sums.shape[0]):
            a = b = c = d = splat(0.0)
            for k in range(0, count, 4):
                a = muladd(splat(panel[k, i]), load(panel, (k, j)), a)
                b = muladd(splat(panel[k + 1, i]), load(panel, (k + 1, j)), b)
                c = muladd(splat(panel[k + 2, i]), load(panel, (k + 2, j)), c)
                d = muladd(splat(panel[k + 3, i]), load(panel, (k + 3, j)), d)
            store(sums, (i, j), load(sums, (i, j)) + (a + b) + (c + d))


@helper
def _sum_group(X: Dense, data: GroupedRows, g: int, centred: float, sums: OutCube, z: OutMatrix) -> int:
    """Leaves the centre in ``z[2]``, and returns the rows that have weight. z ends with a panel."""
    y, weight, order, starts = data
    centre, panel = z[2], z[z.shape[0] - PANEL_ROWS :]
    d = X.shape[1]
    rows = held = 0
    clear(sums)
    for k in range(starts[g], starts[g + 1]):
        ahead = order[min(k + _AHEAD, order.size - 1)]
        prefetch(row_address(X, ahead)[0])
        prefetch(row_address(X, ahead + 1)[0] - 1)
        prefetch(np.int64(y.ctypes.data) + 8 * ahead)
        row = order[k]
        if weight.size and weight[row] == 0:
            continue
        if rows == 0:
            for j in range(X.shape[1]):
                centre[j + 1] = X[row, j] * centred
            centre[X.shape[1] + 1] = y[row] * centred
        rows += 1
        if sums.shape[0] > 1:
            load_row(X, y, row, centre, z)
            add_row(sums, 1.0, z, weight[row] if weight.size else 1.0)
            continue
        root = math.sqrt(weight[row]) if weight.size else 1.0
        for j in range(d):
            panel[held, j + 1] = root * (X[row, j] - centre[j + 1])
        panel[held, 0] = root
        panel[held, d + 1] = root * (y[row] - centre[d + 1])
        held += 1
        if held == PANEL_ROWS:
            _add_panel(sums[0], panel, held)
            held = 0
    _add_panel(sums[0], panel, held)
    return rows


@kernel
def group_squares(
    X: Dense, data: GroupedRows, first: int, last: int, l2: Vector, options: Vector, sums: OutCube, z: OutMatrix,
    lanes: OutCube, places: OutInts, coefs: OutMatrix, errors: OutMatrix,
) -> None:  # fmt: skip
    """Least squares or ridge for the groups from `first` to `last`."""
    for batch in range(first, last, LANES):
        count = min(LANES, last - batch)
        for g in range(batch, batch + count):
            rows = _sum_group(X, data, g, options[CENTRED], sums[:1], z)
            to_lane(sums, z[2], rows, g - batch, lanes)
            places[g - batch] = g
        solve_lanes(lanes, places[:count], l2, options, coefs, errors)
        for g in range(batch, batch + count):
            if coefs[g, 0] == CAREFUL:
                rows = _sum_group(X, data, g, options[CENTRED], sums, z)
                solve_exactly(sums, z[2], rows, l2, options, z[3:], g, coefs, errors)


@helper
def _standardize(settings: LassoSettings, space: LassoSpace) -> bool:
    """Turn a group's sums into a problem on unit columns. False if centring has cancelled too many digits."""
    S, vectors, centred = space.sums[0], space.vectors, settings.options[CENTRED]
    scale, c, l1, l2 = vectors[0], vectors[1], vectors[2], vectors[3]
    d, share = scale.size, 1 / S[0, 0]
    accurate = S[0, 0] > 0
    for j in range(d):
        variance = (S[j + 1, j + 1] - S[j + 1, 0] ** 2 * share) * share
        accurate &= S[j + 1, j + 1] * share <= _MOST_CANCELLED * variance
        square = variance if centred else S[j + 1, j + 1] * share
        scale[j] = math.sqrt(square) if square > 0 else 1.0
        unit = (math.sqrt(variance) if settings.options[STANDARDIZE] and variance > 0 else 1.0) / scale[j]
        l1[j] = settings.penalty[0, j] * unit
        l2[j] = settings.penalty[1, j] * unit * unit
        if settings.box.size:
            space.box[0, j] = settings.box[0, j] * scale[j]
            space.box[1, j] = settings.box[1, j] * scale[j]
        c[j] = (S[d + 1, j + 1] - centred * S[d + 1, 0] * S[j + 1, 0] * share) * share / scale[j]
        for k in range(j + 1):
            product = (S[j + 1, k + 1] - centred * S[j + 1, 0] * S[k + 1, 0] * share) * share
            space.gram[j, k] = space.gram[k, j] = product / (scale[j] * scale[k])
    return accurate


@kernel
def group_lassos(
    X: Dense, data: GroupedRows, first: int, last: int, settings: LassoSettings, space: LassoSpace, support: Support,
    coefs: OutMatrix,
) -> None:  # fmt: skip
    """The elastic net for the groups from `first` to `last`. A group that falls short is marked."""
    d, centred = X.shape[1], settings.options[CENTRED]
    S, centre, vectors, report = space.sums[0], space.z[2], space.vectors, space.report
    scale, c, l1, l2, w, alpha = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5, :1]
    alpha[0] = 1.0
    for g in range(first, last):
        _sum_group(X, data, g, centred, space.sums, space.z)
        solved = _standardize(settings, space)
        share = 1 / S[0, 0]
        for j in range(d):
            w[j] = 0.0
            support.members[1, j] = -1
        support.state[0] = support.state[1] = support.state[2] = report[0, 0] = report[1, 0] = 0.0
        if solved:
            yy = (S[d + 1, d + 1] - centred * S[d + 1, 0] ** 2 * share) * share
            problem = GramProblem(space.gram, c, yy, l1, l2, space.box, settings.tol, settings.max_iter)
            done = _gram_path(problem, alpha, 0, w, support, vectors[6:], report)
            solved = done == 1 and report[0, 0] <= settings.tol
        level = centre[d + 1] + S[d + 1, 0] * share
        for j in range(d):
            coefs[g, j + 1] = w[j] / scale[j]
            level -= coefs[g, j + 1] * (centre[j + 1] + S[j + 1, 0] * share)
        coefs[g, 0] = level * centred if solved else CAREFUL
