"""The sums over one chunk of rows that smooth solvers need: loss, gradient and Hessian.

Weights are a matrix with a row ``[w, b]`` for each score (X − shift)·w + b.
"""

from itertools import combinations
from typing import Any

import numpy as np

from fastreg.core.data import Arrays, Parts, merge_all
from fastreg.core.gram import guess_mean, raw_gram
from fastreg.core.scores import scores, stream_rows
from fastreg.core.threads import parallel_map, row_blocks
from fastreg.kernels.gradient import dense_gradient, sparse_gradient
from fastreg.kernels.losses import MULTINOMIAL, TARGETS
from fastreg.kernels.panel import new_panel
from fastreg.kernels.simd import aligned_zeros, padded

_NO_DETAIL = np.empty((0, 0))


def typical_row(data: Arrays) -> np.ndarray:
    """A shift for X that lies among the bulk of each column, whatever its outliers."""
    if data.sparse:
        return guess_mean(data)[: data.n_features]
    rows = np.flatnonzero(data.weight) if data.weight.any() and not data.weight.all() else range(data.n_rows)
    sample = np.sort(data.X[rows[:: len(rows) // 31 + 1], :], axis=0)
    return np.nan_to_num(sample[len(sample) // 2].astype(np.float64), posinf=0.0, neginf=0.0)


def gradient_sums(
    loss: int, shift: np.ndarray, weights: np.ndarray, data: Arrays, detail: np.ndarray = _NO_DETAIL
) -> np.ndarray:
    """The gradient, flattened, and then the loss. `shift` covers X and y."""
    count, d = len(weights), data.n_features
    coef = aligned_zeros(count, padded(d))
    coef[:, :d], intercept = weights[:, :d], weights[:, d].copy()
    parts = data.csr_parts(shift[:d]) if data.sparse else None
    rows = 64 if parts else stream_rows(data.X)

    def run(block: tuple[int, int]) -> np.ndarray:
        gradient, slope_sums = aligned_zeros(*coef.shape), np.zeros(count)
        f, work = np.empty((count, rows)), np.empty((TARGETS + count + 1, rows))
        shared: Any = (data.y, data.weight, shift, loss, coef, intercept, *block, f, work, gradient, slope_sums, detail)
        out = np.empty(weights.size + 1)
        out[-1] = sparse_gradient(*parts, *shared) if parts else dense_gradient(data.X, new_panel(rows, d), *shared)
        table = out[:-1].reshape(weights.shape)
        table[:, :d], table[:, d] = gradient[:, :d], slope_sums
        return out

    row_ns = count * (5 + (1.5 if parts else 0.4) * data.stored / data.n_rows)
    blocks = row_blocks(data.n_rows, row_ns / 2, most=data.stored // (16 * d))
    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(parallel_map(run, blocks, data.n_jobs))


def shifted_scores(data: Arrays, shift: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(X − shift)·w + b for ``x = [w, b]``."""
    centre = shift[: data.n_features]
    X = data.csr(centre) if data.sparse else data.X
    return scores(X, x[None, :-1], x[-1:], data.n_jobs, data.names, centre)[:, 0]


def new_detail(loss: int, count: int, data: Arrays) -> np.ndarray:
    return np.empty((1 + count if loss == MULTINOMIAL else 1, data.n_rows))


def weighted_gram(data: Arrays, weight: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Σ weight·z·z' for z = [x − shift, 1]."""
    return raw_gram(data.replace(y=np.empty((data.n_rows, 0)), weight=weight), shift[: data.n_features])


def hessian_sums(
    loss: int, shift: np.ndarray, weights: np.ndarray, data: Arrays, detail: np.ndarray | None = None
) -> np.ndarray:
    """The loss's Hessian. `detail` saves a pass, if `gradient_sums` filled it at the same weights.

    The multinomial one is Σ (e_k − e_l)(e_k − e_l)' ⊗ Σ_i p_ik·p_il·z_i·z_i' over pairs of classes.
    """
    count, size = weights.shape
    if detail is None:
        gradient_sums(loss, shift, weights, data, detail := new_detail(loss, count, data))
    if loss != MULTINOMIAL:
        gram = weighted_gram(data, detail[0], shift)
        return gram if count == 1 else np.kron(np.eye(count), gram)
    p = detail[1:] + (np.arange(count)[:, None] == data.y.T)
    hessian = np.zeros((count, size, count, size))
    for a, b in combinations(range(count), 2):
        gram = weighted_gram(data, data.weights * p[a] * p[b], shift)
        hessian[a, :, b] = hessian[b, :, a] = -gram
        hessian[a, :, a] += gram
        hessian[b, :, b] += gram
    return hessian.reshape(count * size, -1)


def gradient_and_hessian(loss: int, shift: np.ndarray, weights: np.ndarray, data: Arrays) -> Parts:
    detail = new_detail(loss, len(weights), data)
    return Parts([gradient_sums(loss, shift, weights, data, detail), hessian_sums(loss, shift, weights, data, detail)])
