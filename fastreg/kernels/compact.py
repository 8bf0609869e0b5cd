"""Drop columns from a compressed matrix: the empty or lone ones of CSR rows, or any of CSC."""

import math

import numpy as np

from fastreg.kernels.jit import Indices, Ints, OutInt32s, OutInts, OutVector, Vector, kernel


@kernel
def count_columns(indptr: Indices, indices: Indices, step: int, counts: OutInt32s) -> None:
    """Add those of every `step`-th row."""
    for i in range(0, indptr.size - 1, step):
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            counts[np.uint64(indices[p])] += 1


@kernel
def compact_rows(
    indptr: Indices, indices: Indices, values: Vector, kept: int, sources: OutInts, shares: OutVector,
    new_indptr: OutInt32s, new_indices: OutInt32s, new_values: OutVector, lone: OutInts,
) -> int:  # fmt: skip
    """Returns the number of new columns. `lone` is work space, with a place for each column of X.

    A column that is `kept` has its new place in `sources`, and a share of 1. A row's other values become one new
    column, which holds their length. Each then gets that column as its source, and its share of the length.
    """
    at, columns = np.uint64(0), kept
    new_indptr[0] = 0
    for i in range(indptr.size - 1):
        count, largest = np.uint64(0), 0.0
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):  # with no branch, as lone values come at random
            j = np.uint64(indices[p])
            new_indices[at], new_values[at], lone[count] = sources[j], values[p], p
            at += np.uint64(shares[j] != 0)
            count += np.uint64(shares[j] == 0)
        for p in lone[:count]:
            largest = max(largest, abs(values[p]))
        if largest:
            squares = 0.0
            for p in lone[:count]:
                squares += (values[p] / largest) ** 2
            length = largest * math.sqrt(squares)
            for p in lone[:count]:
                sources[indices[p]], shares[indices[p]] = columns, values[p] / length
            new_indices[at], new_values[at] = columns, length
            at += np.uint64(1)
            columns += 1
        new_indptr[i + 1] = at
    return columns


@kernel
def keep_columns(kept: Ints, indptr: OutInts, indices: OutInt32s, values: OutVector) -> None:
    """Move the `kept` columns of a CSC matrix, whose numbers rise, to its front. A dense one has no `indices`."""
    written = 0
    for place, j in enumerate(kept):
        first, size = indptr[j], indptr[j + 1] - indptr[j]
        indptr[place] = written
        if first > written:
            old, new = values[first:], values[written:]
            for p in range(np.uint64(size)):
                new[p] = old[p]
            for p in range(size if indices.size else 0):
                indices[written + p] = indices[first + p]
        written += size
    indptr[kept.size] = written
