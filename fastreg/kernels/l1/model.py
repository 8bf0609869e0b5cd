"""The quadratic model of the loss about x, as sweeps over the columns see it.

The rows hold the `moves` of their scores from x to the target. The intercept of an uncoupled score follows every step
to its own minimum, which centres the columns without filling them in. Coupled intercepts are swept like any column.
"""

import math

import numpy as np

from fastreg.kernels.jit import Matrix, OutVector, Vector, helper, inline
from fastreg.kernels.l1.columns import add_column, add_coupled, weighted_dot
from fastreg.kernels.l1.workspace import ACTIVE, Coefs, Columns, RowSpace, SweepSpace
from fastreg.kernels.vectors import add_dots, add_runs, dot

_SHARED = 4  # columns that share one read of a vector, which is as many as `add_dots` takes


@inline
def first_swept(columns: Columns, rows: RowSpace) -> int:
    """The place in the active list, which begins with the intercepts."""
    return rows.slopes.shape[0] if columns.indptr[1] and not rows.mean_moves.size else 0


@inline
def model_descent(
    columns: Columns, coefs: Coefs, rows: RowSpace, levels: Vector, j: int, k: int, upcoming: int
) -> float:
    """Minus the model's gradient at the target, along column j in score k. The `upcoming` column is prefetched."""
    if rows.mean_moves.size:
        return coefs.descent[k, j] - weighted_dot(
            columns, j, rows.curvature[k], rows.moves[k], rows.mean_moves, upcoming
        )
    bent = weighted_dot(columns, j, rows.curvature[0], rows.moves[k], None, upcoming)
    return coefs.descent[k, j] - bent + coefs.centre[0, j] * levels[k]


@inline
def move_scores(
    columns: Columns, coefs: Coefs, rows: RowSpace, levels: OutVector, j: int, k: int, change: float
) -> None:
    if rows.mean_moves.size:
        add_coupled(columns, j, change, rows.chances[k], rows.moves[k], rows.mean_moves)
    else:
        add_column(columns, j, change, rows.moves[k])
        levels[k] += change * coefs.centre[0, j]


@inline
def _in_runs(columns: Columns, rows: RowSpace, size: int) -> bool:
    """Whether so many neighbouring columns can share each load of the rows' values."""
    return size >= _SHARED and not (columns.indices.size or rows.mean_moves.size)


@inline
def block_descent(
    columns: Columns, coefs: Coefs, rows: RowSpace, levels: Vector, first: int, size: int, k: int, out: OutVector
) -> None:
    """`model_descent` for a run of columns."""
    if not _in_runs(columns, rows, size):
        upcoming = first + size - 1  # the run's own last, as the next group may be skipped
        for a in range(size):
            out[a] = model_descent(columns, coefs, rows, levels, first + a, k, upcoming)
        return
    unbent = rows.spare
    for i in range(np.uint64(unbent.size)):
        unbent[i] = -rows.curvature[0, i] * rows.moves[k, i]
    for a in range(size):
        out[a] = coefs.descent[k, first + a] + coefs.centre[0, first + a] * levels[k]
    add_dots(columns.values[columns.indptr[first] :], unbent.size, size, unbent, out)


@inline
def move_block(
    columns: Columns, coefs: Coefs, rows: RowSpace, levels: OutVector, first: int, size: int, k: int, changes: Vector
) -> None:
    """`move_scores` for a run of columns."""
    if not _in_runs(columns, rows, size):
        for a in range(size):
            if changes[a] != 0:
                move_scores(columns, coefs, rows, levels, first + a, k, changes[a])
    else:
        add_runs(rows.moves[k], changes[:size], columns.values[columns.indptr[first] :], rows.moves.shape[1])
        levels[k] += dot(changes, coefs.centre[0, first:], 0, size)


@helper
def move_to(
    columns: Columns, coefs: Coefs, rows: RowSpace, space: SweepSpace, count: int, mass: float, point: Matrix
) -> None:
    """Set the moves to those from x to a `point` that differs from it only in the `count` active coordinates."""
    for k in range(rows.moves.shape[0]):
        space.levels[k] = -coefs.descent[k, 0] / math.sqrt(mass) if first_swept(columns, rows) else 0.0
        for i in range(np.uint64(rows.moves.shape[1])):
            rows.moves[k, i] = 0.0
    for i in range(np.uint64(rows.mean_moves.size)):
        rows.mean_moves[i] = 0.0
    for p in range(first_swept(columns, rows), count):
        j, k = space.lists[ACTIVE, p], space.lists[ACTIVE + 1, p]
        if point[k, j] != coefs.x[k, j]:
            move_scores(columns, coefs, rows, space.levels, j, k, point[k, j] - coefs.x[k, j])


@helper
def model_value(columns: Columns, coefs: Coefs, rows: RowSpace, space: SweepSpace, count: int, point: Matrix) -> float:
    """The loss's rise from x to the `point` that the moves belong to."""
    value, weighted, n = 0.0, rows.spare, rows.moves.shape[1]
    for k in range(rows.moves.shape[0]):
        moves = rows.moves[k]
        if rows.mean_moves.size:
            for i in range(np.uint64(n)):
                weighted[i] = rows.curvature[k, i] * (moves[i] - rows.mean_moves[i])
        else:
            for i in range(np.uint64(n)):
                weighted[i] = rows.curvature[0, i] * moves[i]
        value += (dot(weighted, moves, 0, n) - space.levels[k] ** 2) / 2
    for p in range(first_swept(columns, rows), count):
        j, k = space.lists[ACTIVE, p], space.lists[ACTIVE + 1, p]
        value -= coefs.descent[k, j] * (point[k, j] - coefs.x[k, j])
    return value
