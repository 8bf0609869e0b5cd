"""The threaded pass behind `Moments`: means and centred cross-products of [X y] for rows in memory."""

from collections.abc import Iterator

import numpy as np

from fastreg.core.data import Arrays, merge_all
from fastreg.core.errors import column_label
from fastreg.core.machine import require_square
from fastreg.core.threads import parallel_map, row_blocks, thread_count
from fastreg.kernels import gram as kernels
from fastreg.kernels.panel import new_panel
from fastreg.kernels.simd import aligned_zeros, padded

_SHARED_WIDTH = 400  # past this, a second matrix of sums costs more than loading each panel twice
LOSS = 64.0  # centring may cancel six bits before the pass is repeated about the mean that it found
_UNCOMPILED = 2048  # values, on which NumPy is as fast as the kernels and spares a first fit their compilation
_TINY = 1e-140


def centred_sums(data: Arrays) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The sum of the weights, the means, their rounding errors, and the centred cross-products.

    Products are summed about a guess of the mean, so that one pass is enough and little cancels.
    """
    width = data.n_features + data.y.shape[1]
    require_square(width, "Use fewer columns, or a solver that needs no Gram matrix, such as solver='lbfgs'.")
    mean, cross = np.empty((3, width)), np.empty((width, width))
    small = not data.sparse and data.n_rows * width <= _UNCOMPILED
    weight = (_numpy_sums if small else _kernel_sums)(data, mean, cross)
    if mean[2, mean[2].argmin()] < _TINY**2:
        refuse_underflow(data, mean[0], mean[2])
    return weight, mean[0], mean[1], cross


def _kernel_sums(data: Arrays, mean: np.ndarray, cross: np.ndarray) -> float:
    """Fill `cross`, and `mean` as `kernels.centre_sums` does. Returns the sum of the weights."""
    shift = guess_mean(data)
    for _ in range(4):
        weight, loss = kernels.centre_sums(raw_sums(data, shift), shift, mean, cross)
        if loss != loss:
            refuse_sums(data, mean[2])
        if loss <= LOSS:
            break
        shift = np.where(mean[2] > LOSS * cross.diagonal(), mean[0], shift)
    return weight


@np.errstate(all="ignore")
def _numpy_sums(data: Arrays, mean: np.ndarray, cross: np.ndarray) -> float:
    """The same in two passes over a copy. Shifting by a row first keeps a constant column at exactly 0."""
    Z, weights, weight = np.concatenate([data.X, data.y], axis=1), data.weights, data.weight_sum
    shift = Z[weights.argmax()].copy()
    Z -= shift
    move = weights @ Z / (weight or 1.0)
    Z -= move
    Z *= np.sqrt(weights)[:, None]
    np.dot(Z.T, Z, out=cross)
    mean[0], mean[2] = shift + move, cross.diagonal()
    mean[1] = move - (mean[0] - shift)
    if not np.isfinite(mean[2]).all():
        refuse_sums(data, mean[2])
    return weight


def guess_mean(data: Arrays) -> np.ndarray:
    """A shift for [X y] from a few rows. For sparse X it is 0 except in columns far from zero."""
    shift = np.empty(data.n_features + data.y.shape[1])
    if not data.sparse:
        kernels.sample_mean(data.X, data.y, data.weight, shift)
        return shift
    sample = data.take(np.arange(0, data.n_rows, data.n_rows // 200 + 1))
    full = np.flatnonzero(np.bincount(sample.X.indices, minlength=data.n_features) == sample.n_rows)
    values, guess = sample.X[:, full].toarray(), np.empty(full.size + data.y.shape[1])
    kernels.sample_mean(values, sample.y, sample.weight, guess)
    shift[:] = 0.0
    with np.errstate(all="ignore"):
        shift[full] = np.where(np.abs(guess[: full.size]) > 4 * values.std(axis=0), guess[: full.size], 0.0)
    shift[data.n_features :] = guess[full.size :]
    return shift


def refuse_sums(data: Arrays, squares: np.ndarray) -> None:
    """Explain why the columns' sums of squares are not all finite."""
    data.require_finite()
    raise ValueError(f"{_describe(data, ~np.isfinite(squares))} is too large to square in float64. Rescale it.")


def refuse_underflow(data: Arrays, mean: np.ndarray, squares: np.ndarray) -> None:
    """Refuse a column so small that its squares vanish, which would pass for a constant."""
    tiny = (squares < _TINY**2) & ((squares > 0) | ((mean != 0) & (np.abs(mean) < _TINY)))
    if tiny.any():
        raise ValueError(f"{_describe(data, tiny)} is too small to square in float64. Rescale it.")


def _describe(data: Arrays, bad: np.ndarray) -> str:
    column = int(bad.argmax())
    return f"Column {column_label(column, data.names)} of X" if column < data.n_features else "y"


def raw_sums(data: Arrays, shift: np.ndarray) -> np.ndarray:
    """Lower triangles of Σ w·z·z' for z = [x − shift, y − shift, 1], one for each block of rows."""
    n, width = data.n_rows, shift.size + 1
    size = padded(width)
    filled = data.stored / n
    row_ns = 10 + 0.4 * filled**2 if data.sparse else 2 + 0.3 * width + 0.02 * width**2
    blocks = row_blocks(n, row_ns, most=max(2 if width <= _SHARED_WIDTH else 1, data.stored // (8 * size * size)))
    sums = aligned_zeros(len(blocks) * size, size).reshape(-1, size, size)
    compressed = data.csr_parts(shift[: data.n_features]) if data.sparse else None
    # Too few blocks for the threads are shared by columns, which changes no sum.
    shared = width > _SHARED_WIDTH and n * row_ns > 3e5 and not compressed
    parts = min(-(-thread_count(data.n_jobs) // len(blocks)), width // 64) if shared else 1

    def run(task: int) -> None:
        k, part = divmod(task, parts)
        if compressed:
            kernels.sparse_gram(*compressed, data.y, data.weight, shift, *blocks[k], sums[k])
        else:
            panels = kernels.new_panels(n, width)
            kernels.dense_gram(data.X, data.y, data.weight, shift, *blocks[k], part, parts, panels, sums[k])

    parallel_map(run, range(len(blocks) * parts), data.n_jobs)
    return sums


def raw_gram(data: Arrays, shift: np.ndarray) -> np.ndarray:
    """The same sums as one symmetric matrix."""
    size = shift.size + 1
    lower = raw_sums(data, shift)[:, :size, :size].sum(axis=0)
    return np.where(np.tri(size, dtype=bool), lower, lower.T)


def raw_gram_rows(data: Arrays, shift: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `chosen` rows of that matrix, and its diagonal, for dense X. Their cost is O(N·D·chosen)."""
    width = shift.size + 1

    def run(block: tuple[int, int]) -> np.ndarray:
        sums = aligned_zeros(padded(chosen.size) + 1, padded(width))
        panels = new_panel(64, width), new_panel(64, chosen.size)
        kernels.dense_gram_rows(data.X, data.y, data.weight, shift, chosen, *block, *panels, sums)
        return sums

    blocks = row_blocks(data.n_rows, width * (0.3 + 0.04 * chosen.size), most=data.n_rows // (64 * chosen.size))
    with np.errstate(all="ignore"):
        sums = merge_all(parallel_map(run, blocks, data.n_jobs))
    return sums[: chosen.size, :width], sums[-1, :width]


def weighted_blocks(data: Arrays, shift: np.ndarray, start: int, stop: int, rows: int) -> Iterator[np.ndarray]:
    """Dense blocks of √w·[x − shift, y − shift, 1], padded with zero columns. They share one buffer."""
    buffer = aligned_zeros(min(rows, stop - start), padded(shift.size + 1))
    for first in range(start, stop, rows):
        part = data.take(slice(first, min(first + rows, stop)))
        kernels.weighted_rows(part.dense(), part.y, part.weight, shift, 0, part.n_rows, buffer)
        yield buffer[: part.n_rows]
