"""Dual coordinate descent (Hsieh et al. 2008): one row's dual value at a time, with w = Σ sign·dual·row in step."""

import math

import numpy as np

from fastreg.kernels.compressed import compressed_add, compressed_dot
from fastreg.kernels.elementary import exp
from fastreg.kernels.jit import Int32s, Ints, Matrix, OutInts, OutMatrix, OutVector, Vector, inline, kernel
from fastreg.kernels.simd import prefetch
from fastreg.kernels.vectors import dot

# What the table holds for each row, in one cache line. See `DualBox`.
SIGN = 0  # the label; 1 for a regression
AIM = 1  # the margin at which the loss vanishes
NORM = 2  # the row's squared length, or a little less for longer steps
LOWER = 3  # the dual variable's lower bound
UPPER = 4  # the dual variable's upper bound
SOFTNESS = 5  # the curvature of the loss's conjugate, which is 0 for the plain hinge
DUAL = 6  # the dual variable
LOGIT = 7  # log(dual / (upper − dual)), for the logistic loss
FIELDS = 8
_AHEAD = 4  # rows between asking for one and using it: in a random order, each is a wait for memory


@inline
def _logit_step(margin: float, norm: float, dual: float, upper: float, t: float) -> tuple[float, float]:
    """Solve t + margin + norm·(a − dual) = 0 for a = upper·σ(t), from the last t. Returns both."""
    share = dual / upper
    if dual <= 0:  # no earlier t is known
        t = min(-margin, -math.log(norm * upper + 1))
        share = 1 / (1 + exp(-t))
    for _ in range(20):
        step = (t + margin + norm * (upper * share - dual)) / (1 + norm * upper * share * (1 - share))
        longest = max(abs(t) / 2, 2.0) if step * t > 0 else math.inf  # towards 0, the curvature grows
        t -= min(max(step, -longest), longest)
        share = 1 / (1 + exp(-t))
        if abs(step) < 0.1:
            break
    return t, upper * share


@inline
def _shuffle(rows: OutInts, seed: int) -> None:
    """The generator is Knuth's MMIX."""
    state = np.uint64(seed)
    for k in range(rows.size - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32)
        rows[k], rows[other] = rows[other], rows[k]


@inline
def _fetch(indptr: Ints, indices: Int32s, values: Vector, table: Matrix, order: Ints, place: int) -> None:
    far, near = order[min(place + 2 * _AHEAD, order.size - 1)], order[min(place + _AHEAD, order.size - 1)]
    prefetch(np.int64(indptr.ctypes.data) + 8 * far)
    prefetch(np.int64(table.ctypes.data) + 8 * FIELDS * far)
    for line in range(3):
        prefetch(np.int64(indices.ctypes.data) + 4 * indptr[near] + 64 * line)
    for line in range(6):
        prefetch(np.int64(values.ctypes.data) + 8 * indptr[near] + 64 * line)


@kernel
def dual_sweeps(
    indptr: Ints, indices: Int32s, values: Vector, table: OutMatrix, entropy: bool, order: OutInts, first: int,
    sweeps: int, extra: Matrix, keep: Vector, w: OutVector, v: OutMatrix,
) -> None:  # fmt: skip
    """Sweep the rows in `order`, which is shuffled anew for each number from the `first`.

    The `extra` columns have too weak a penalty for this method, so their weights ``v[0]`` are held near an anchor
    ``v[1]``, which each sweep moves to `keep` times them: the proximal point method.
    """
    for sweep in range(first, first + sweeps):
        _shuffle(order, sweep)
        for place, i in enumerate(order):
            _fetch(indptr, indices, values, table, order, place)
            row, score = table[i], compressed_dot(indptr, indices, values, i, w)
            for k in range(keep.size):
                score += extra[i, k] * v[0, k]
            if entropy:
                row[LOGIT], new = _logit_step(row[SIGN] * score, row[NORM], row[DUAL], row[UPPER], row[LOGIT])
            else:
                slope = row[SIGN] * score - row[AIM] + row[SOFTNESS] * row[DUAL]
                new = min(max(row[DUAL] - slope / (row[NORM] + row[SOFTNESS]), row[LOWER]), row[UPPER])
            if new != row[DUAL]:
                change = (new - row[DUAL]) * row[SIGN]
                row[DUAL] = new
                compressed_add(indptr, indices, values, i, change, w)
                for k in range(keep.size):
                    v[0, k] += change * extra[i, k]
        for k in range(keep.size):
            anchor = keep[k] * v[0, k]
            v[0, k] += anchor - v[1, k]
            v[1, k] = anchor


@kernel
def scores_and_combination(
    indptr: Ints, indices: Int32s, values: Vector, w: Vector, factors: Vector, scores: OutVector, combined: OutVector
) -> None:
    """``scores += Z @ w`` and ``combined += factors @ Z``, from one pass."""
    for i in range(scores.size):
        scores[i] += compressed_dot(indptr, indices, values, i, w)
        if factors[i]:
            compressed_add(indptr, indices, values, i, factors[i], combined)


@kernel
def squared_lengths(indptr: Ints, values: Vector, out: OutVector) -> None:
    for i in range(out.size):
        out[i] = dot(values, values, indptr[i], indptr[i + 1])
