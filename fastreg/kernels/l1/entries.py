"""The entries of the loss's Hessian, on and below the diagonal, for the coordinates that it lists."""

from fastreg.kernels.jit import Matrix, OutVector, helper, inline, linked
from fastreg.kernels.l1.columns import add_column, clear_column, four_dots, weigh_column
from fastreg.kernels.l1.workspace import (
    COLUMN,
    MODEL_TAPE,
    ORDER,
    RESTLESS,
    SCORE,
    SPAN,
    TILE,
    Columns,
    Hessian,
    RowSpace,
    SweepSpace,
)
from fastreg.kernels.pair_grams import add_pair_grams
from fastreg.kernels.risk_sets import Tape, times_hessian
from fastreg.kernels.vectors import add_scaled

_add_pair_grams = linked(add_pair_grams)
_times_hessian = linked(times_hessian)


@inline
def _times_risk_sets(columns: Columns, j: int, rows: RowSpace, out: OutVector) -> None:
    """Column j times the Hessian of Cox's loss, which fills every row."""
    for i in range(out.size):
        out[i] = 0.0
    add_column(columns, j, 1.0, out)
    _times_hessian(Tape(rows.tape_codes[MODEL_TAPE], rows.tape_values[MODEL_TAPE]), out, rows.mean_moves)


@helper
def _add_tile(
    columns: Columns, rows: RowSpace, hessian: Hessian, first: int, last: int, score: int, start: int, stop: int
) -> None:
    """The products of the coordinates from `first` to `last` in the order, with those of one `score` up to `last`."""
    listed, coupled = hessian.listed, rows.mean_moves.size > 0
    for a in range(first, last):
        j, k = listed[COLUMN, listed[ORDER, a]], listed[SCORE, listed[ORDER, a]]
        curvature, chances = rows.curvature[k if coupled else 0], rows.chances[score if coupled else 0]
        if rows.tape_codes.size:
            _times_risk_sets(columns, j, rows, rows.tile[a - first])
        else:
            weigh_column(columns, j, curvature, 1.0 * (k == score), chances, start, stop, rows.tile[a - first])
    for b in range(last):
        q = listed[ORDER, b]
        if listed[SCORE, q] == score:
            products = four_dots(columns, listed[COLUMN, q], rows.tile, 0, start, stop)
            for a in range(first, last):
                if coupled or listed[SCORE, listed[ORDER, a]] == score:
                    hessian.matrix[listed[ORDER, a], q] += products[a - first]
    for a in range(first, last):
        clear_column(columns, listed[COLUMN, listed[ORDER, a]], rows.tile[a - first])


@inline
def fill_by_tiles(columns: Columns, rows: RowSpace, hessian: Hessian, old: int, size: int) -> None:
    """The rows of the coordinates that come after the `old` ones in the order."""
    scores, n = rows.slopes.shape
    for a in range(old, size):
        for q in range(size):
            hessian.matrix[hessian.listed[ORDER, a], q] = 0.0
    span = n if columns.indices.size or rows.tape_codes.size else SPAN
    for start in range(0, n, span):
        for last in range(size, old, -TILE):  # from the end, so that a part-filled tile has the fewest products
            for score in range(scores):
                _add_tile(columns, rows, hessian, max(last - TILE, old), last, score, start, min(start + span, n))


@inline
def _of_pair(sums: Matrix, entry: int, own: int, other: int) -> float:
    later, earlier = max(own, other), min(own, other)
    return sums[entry, later * (later - 1) // 2 + earlier]


@helper
def fill_by_pairs(columns: Columns, rows: RowSpace, space: SweepSpace, hessian: Hessian, size: int) -> None:
    """All rows, for coupled scores. The coordinates are listed column by column."""
    listed, sums = hessian.listed, rows.pair_sums
    starts, ranks, width = space.lists[RESTLESS], space.lists[RESTLESS + 1], 0  # which only sweeps use otherwise
    for p in range(size):
        if p == 0 or listed[COLUMN, p] != listed[COLUMN, p - 1]:
            starts[width] = columns.indptr[listed[COLUMN, p]]
            width += 1
        ranks[p] = width - 1
    for entry in range(width * (width + 1) // 2):
        for pair in range(sums.shape[1]):
            sums[entry, pair] = 0.0
    weight = rows.spare
    for i in range(weight.size):
        weight[i] = 0.0
    for k in range(rows.curvature.shape[0]):  # weight·p, over all classes
        add_scaled(weight, 1.0, rows.curvature[k], 0, weight.size)
    _add_pair_grams(columns.values, starts[:width], weight, rows.chances, rows.by_columns, rows.by_classes, sums)
    for p in range(size):
        for q in range(p + 1):
            entry, own = ranks[p] * (ranks[p] + 1) // 2 + ranks[q], listed[SCORE, p]
            if own != listed[SCORE, q]:
                hessian.matrix[p, q] = -_of_pair(sums, entry, own, listed[SCORE, q])
                continue
            hessian.matrix[p, q] = 0.0
            for other in range(rows.chances.shape[0]):  # p·(1 − p), with nothing to cancel
                if other != own:
                    hessian.matrix[p, q] += _of_pair(sums, entry, own, other)
