"""The blocks of the multinomial Hessian: Σ weight·p_k·p_l·z·z' for each pair of classes, with z = [x − shift, 1]."""

import math
from itertools import combinations

import numpy as np

from fastreg.design.base import Block, summed_blocks
from fastreg.design.cost import Shape
from fastreg.kernels.pair_grams import (
    ENTRY_NS,
    MOST_PAIRED_CLASSES,
    MOST_PAIRED_COLUMNS,
    PRODUCT_NS,
    add_pair_grams,
    pair_space,
)
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.gram import weighted_gram
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import checkpoint, parallel_map, row_blocks, thread_count

_PAIRS_PER_THREAD = 4  # with fewer pairs of classes for each, some threads would idle while others finish
_THREADED_VALUES = 50_000  # from this many values of X, a Gram matrix takes longer than the Python around it
_FEWEST_CLASSES = 4  # with fewer, their pairs fill too little of a vector to share a pass
_CALL_NS = 1e5  # nanoseconds of Python around the shared pass
_COPIED_ROWS = 1024  # rows that are copied out of X at a time, which outweigh the Python between two kernels


def _share_a_pass(shape: Shape, classes: int) -> bool:
    return (
        _FEWEST_CLASSES <= classes <= MOST_PAIRED_CLASSES and shape.columns <= MOST_PAIRED_COLUMNS and not shape.sparse
    )


def pair_grams_cost(shape: Shape, classes: int) -> float:
    """In the nanoseconds of `Shape`."""
    pairs = math.comb(classes, 2)
    if not _share_a_pass(shape, classes):
        return pairs * shape.gram()
    return _CALL_NS + shape.rows * _row_ns(shape.columns + 1, pairs) / 2  # on two cores


def _row_ns(width: int, pairs: int) -> float:
    return width + pairs + math.comb(width + 1, 2) * (ENTRY_NS + PRODUCT_NS * padded(pairs))


def subtract_pair_grams(data: Rows, shift: np.ndarray, chances: np.ndarray, out: np.ndarray) -> None:
    """From the zeros ``out[k, :, l]`` and ``out[l, :, k]``. `chances` has a row for each class."""
    classes, weights = len(chances), data.weights
    if _share_a_pass(data.design.shape, classes):
        later, earlier = np.nonzero(np.tri(classes, k=-1))
        out[later, :, earlier] = out[earlier, :, later] = -_in_one_pass(data, shift, chances, weights)
        return

    def subtract(pair: tuple[int, int]) -> None:
        left, right = pair
        gram = weighted_gram(data, weights * chances[left] * chances[right], shift)
        out[left, :, right] = out[right, :, left] = -gram

    # Enough pairs keep the threads busy, with one hand-over in place of one for each Gram matrix.
    pairs = list(combinations(range(classes), 2))
    shared = data.stored > _THREADED_VALUES and len(pairs) > _PAIRS_PER_THREAD * thread_count(data.n_jobs)
    parallel_map(subtract, pairs, data.n_jobs if shared else 1)


def _in_one_pass(data: Rows, shift: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pairs × columns × columns, in the order of a lower triangle's rows."""
    d, classes = data.n_features, len(chances)
    width, pairs = d + 1, math.comb(classes, 2)
    columns, ones, no_rows = np.arange(d), np.ones(d), np.empty(0, np.int32)

    def run(block: Block) -> np.ndarray:
        space, values = pair_space(width, classes), aligned_zeros(width, _COPIED_ROWS).ravel()
        weight = np.zeros(_COPIED_ROWS)
        for first in range(*block, _COPIED_ROWS):
            checkpoint()
            rows = slice(first, min(first + _COPIED_ROWS, block[1]))
            p = np.ascontiguousarray(chances[:, rows])
            height = padded(p.shape[1])
            data.design.take(rows).gather(columns, shift, ones, no_rows, values[: d * height])
            values[d * height : width * height] = 1.0
            weight[: p.shape[1]] = weights[rows]
            add_pair_grams(values, height * np.arange(width), weight, p, *space)
        return space[-1]

    most = max(2, data.stored // (4 * width**2 * pairs))  # each block has sums of its own
    blocks = row_blocks(data.n_rows, _row_ns(width, pairs), most)
    sums = summed_blocks(run, blocks, data.n_jobs)
    row, column = np.arange(width)[:, None], np.arange(width)
    later, earlier = np.maximum(row, column), np.minimum(row, column)
    return sums[later * (later + 1) // 2 + earlier, :pairs].transpose(2, 0, 1)
