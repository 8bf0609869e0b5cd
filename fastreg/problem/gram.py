"""The pass behind `Moments`: means and centred cross-products of [X y] for rows in memory."""

from collections.abc import Iterator

import numpy as np

from fastreg.design.base import symmetric
from fastreg.kernels.gram import centre_sums, weighted_rows
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import column_label
from fastreg.runtime.machine import require_square

LOSS = 64.0  # centring may cancel six bits before the pass is repeated about the mean that it found
MOST_PASSES = 4  # each pass centres some 16 digits better than the last, so more than this never help
TINY = 1e-140  # a column's squares would vanish below this


def centred_sums(data: Rows) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The sum of the weights, the means, their rounding errors, and the centred cross-products.

    Products are summed about a guess of the mean, so that one pass is enough and little cancels.
    """
    width = data.n_features + data.y.shape[1]
    require_square(width, "Use fewer columns, or a fit that needs no Gram matrix, such as Ridge(solver='lbfgs').")
    summary, cross = np.empty((3, width)), np.empty((width, width))
    mean, mean_low, raw_squares = summary
    shift = data.design.guess_mean(data.y, data.weight)
    for _ in range(MOST_PASSES):
        weight, loss = centre_sums(data.design.gram(data.y, data.weight, shift, data.n_jobs), shift, summary, cross)
        if loss != loss:
            refuse_sums(data, raw_squares)
        if loss <= LOSS:
            break
        shift = np.where(raw_squares > LOSS * cross.diagonal(), mean, shift)
    if width and raw_squares[raw_squares.argmin()] < TINY**2:
        refuse_underflow(data, mean, raw_squares)
    return weight, mean, mean_low, cross


def refuse_sums(data: Rows, squares: np.ndarray) -> None:
    """Explain why the columns' sums of squares are not all finite."""
    data.require_finite()
    raise ValueError(f"{_describe(data, ~np.isfinite(squares))} is too large to square in float64. Rescale it.")


def refuse_underflow(data: Rows, mean: np.ndarray, squares: np.ndarray) -> None:
    """Refuse a column so small that its squares vanish, which would pass for a constant."""
    tiny = (squares < TINY**2) & ((squares > 0) | ((mean != 0) & (np.abs(mean) < TINY)))
    if tiny.any():
        raise ValueError(f"{_describe(data, tiny)} is too small to square in float64. Rescale it.")


def _describe(data: Rows, bad: np.ndarray) -> str:
    column = int(bad.argmax())
    return f"Column {column_label(column, data.names)} of X" if column < data.n_features else "y"


def weighted_gram(data: Rows, weight: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Σ weight·z·z' for z = [x − shift, 1]."""
    blocks = data.design.gram(np.empty((data.n_rows, 0)), weight, shift[: data.n_features], data.n_jobs)
    return symmetric(blocks, data.n_features + 1)


def own_gram(shift: np.ndarray, columns: np.ndarray | None, data: Rows) -> np.ndarray:
    """The same with the rows' own weights, as a pass over a `Source`. With `columns`, `shift` is for those alone."""
    return weighted_gram(data if columns is None else data.select(columns), data.weight, shift)


def weighted_blocks(data: Rows, shift: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    """Dense blocks of √w·[x − shift, y − shift, 1], padded with zero columns. They share one buffer."""
    buffer = aligned_zeros(min(rows, data.n_rows), padded(shift.size + 1))
    for part in data.blocks(rows):
        weighted_rows(part.design.dense(), part.y, part.weight, shift, 0, part.n_rows, buffer)
        yield buffer[: part.n_rows]
