"""Passes over factors, which hold one integer a row."""

import numpy as np

from fastreg.kernels.jit import (
    Codes,
    Indices,
    Int32s,
    Matrix,
    OutInt32s,
    OutInts,
    OutMatrix,
    OutVector,
    Strided,
    Vector,
    inline,
    kernel,
)
from fastreg.kernels.simd import LANES, load, load_first, muladd, prefetch, splat, store

_AHEAD = 32  # rows between asking for a level's memory and using it; past about 24, more hide no more of the wait


@inline
def _fetch_level(codes: Int32s, i: int, table: Matrix) -> None:
    """Both ends of the row of `table` that a later row will need."""
    size = 8 * table.shape[1]
    address = np.int64(table.ctypes.data) + size * codes[np.uint64(min(i + _AHEAD, codes.size - 1))]
    prefetch(address)
    prefetch(address + size - 8)


@kernel
def spread_term(
    codes: Int32s, values: Vector, first: int, skipped: int, shift: Vector, slot: int, count: int,
    indices: OutInt32s, out: OutVector,
) -> None:  # fmt: skip
    """Write one term into every `count`-th place from `slot`. With no codes it is a number; with no values, ones."""
    rows = np.uint64(max(codes.size, values.size))
    step, places, entries = np.uint64(count), indices[slot:], out[slot:]
    if not codes.size:
        for i in range(rows):
            places[i * step], entries[i * step] = first, values[i] - shift[first]
        return
    for i in range(rows):
        places[i * step] = first + max(codes[i] - skipped, 0)
        entries[i * step] = (values[i] if values.size else 1.0) if codes[i] >= skipped else 0.0


@kernel
def recode(codes: Codes, places: Int32s, out: OutInt32s) -> None:
    """``out = places[codes]``, for codes that are known to be within it."""
    for i in range(codes.size):
        out[i] = places[np.uint64(codes[i])]


@kernel
def mark_codes(codes: Codes, seen: OutInts) -> bool:
    """Set `seen` to 1 at each code. Returns whether all are within it."""
    low = high = 0
    for i in range(codes.size):
        low, high = min(low, codes[i]), max(high, codes[i])
    if low < 0 or high >= seen.size:
        return False
    for i in range(codes.size):
        seen[np.uint64(codes[i])] = 1
    return True


@kernel
def level_sums(codes: Int32s, weight: Vector, values: Strided, shift: Vector, out: OutMatrix) -> None:
    """Add each weighted row of ``values - shift`` to the row of its level.

    `shift` and `out` may be wider than the `values`, which are then 0 past their end.
    """
    given, width = values.shape[1], out.shape[1]
    whole = width - width % LANES if values.strides[1] == values.itemsize else 0
    for i in range(codes.size):
        _fetch_level(codes, i, out)
        sums, factor = out[np.uint64(codes[i])], weight[i]
        for j in range(0, whole, LANES):
            row = load_first(values, (i, j), min(given - j, LANES)) - load(shift, j)
            store(sums, j, muladd(splat(factor), row, load(sums, j)))
        for k in range(np.uint64(whole), np.uint64(given)):
            sums[k] += factor * (values[i, k] - shift[k])
        for k in range(np.uint64(max(whole, given)), np.uint64(width)):
            sums[k] -= factor * shift[k]


@kernel
def level_totals(codes: Int32s, weight: Vector, out: OutVector) -> None:
    """Add each weight to its level. The two halves go in step, so that rows sorted by level do not wait in line."""
    half = codes.size // 2
    for i in range(half):
        out[np.uint64(codes[i])] += weight[i]
        out[np.uint64(codes[half + i])] += weight[half + i]
    for i in range(2 * half, codes.size):
        out[np.uint64(codes[i])] += weight[i]


@kernel
def subtract_levels(codes: Int32s, effects: Matrix, values: OutMatrix) -> None:
    for i in range(codes.size):
        _fetch_level(codes, i, effects)
        level = np.uint64(codes[i])
        for j in range(np.uint64(values.shape[1])):
            values[i, j] -= effects[level, j]


@kernel
def cross_counts(rows: Int32s, columns: Int32s, weight: Vector, out: OutMatrix, first: int) -> None:
    """The weight of each pair of levels, with the columns from `first` on."""
    for i in range(rows.size):
        later = np.uint64(min(i + _AHEAD, rows.size - 1))
        prefetch(np.int64(out.ctypes.data) + 8 * (out.shape[1] * rows[later] + first + columns[later]))
        out[np.uint64(rows[i]), np.uint64(first + columns[i])] += weight[i]


@kernel
def sparse_cross_counts(
    rows: Int32s, columns: Int32s, weight: Vector, places: OutInts, indptr: OutInts, indices: OutInt32s,
    values: OutVector,
) -> None:  # fmt: skip
    """The same as a CSR matrix, in which a row's columns come in any order.

    `indptr` starts at 0, and `places` at −1 for each column. `indices` and `values` are as long as the `weight`.
    """
    for i in range(rows.size):
        indptr[np.uint64(rows[i] + 1)] += 1
    start = 0
    for level in range(1, indptr.size):  # each row's end begins at its start, and moves on as the row fills
        start, indptr[level] = start + indptr[level], start
    for i in range(rows.size):
        row_end = np.uint64(rows[i] + 1)
        free = np.uint64(indptr[row_end])
        indices[free], values[free] = columns[i], weight[i]
        indptr[row_end] += 1
    start = kept = 0
    for level in range(1, indptr.size):  # add up the pairs that are repeated
        for p in range(np.uint64(start), np.uint64(indptr[level])):
            column = np.uint64(indices[p])
            if places[column] >= indptr[level - 1]:
                values[np.uint64(places[column])] += values[p]
            else:
                places[column], indices[kept], values[kept] = kept, indices[p], values[p]
                kept += 1
        start, indptr[level] = indptr[level], kept


@kernel
def subtract_explained(
    indptr: Indices, indices: Indices, counts: Vector, share: Vector, effects: Matrix, out: OutMatrix
) -> None:
    """``out -= C.T @ (share * (C @ effects))`` for CSR `counts` C, in one pass. The matrices' rows are padded."""
    for k in range(0, effects.shape[1], LANES):
        for level in range(share.size):
            row, even, odd = range(np.uint64(indptr[level]), np.uint64(indptr[level + 1])), splat(0.0), splat(0.0)
            for p in row:
                even, odd = odd, muladd(splat(counts[p]), load(effects, (np.int64(indices[p]), k)), even)
            mean = (even + odd) * splat(-share[level])
            for p in row:
                place = np.int64(indices[p]), k
                store(out, place, muladd(splat(counts[p]), mean, load(out, place)))


@inline
def _root(parents: OutInts, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def count_joins(left: Int32s, right: Int32s, first: int, weight: Vector, parents: OutInts) -> int:
    """Join the two levels of each row that has weight, the right ones numbered from `first`. Returns the merges."""
    joins = 0
    for i in range(left.size):
        if weight[i] > 0 and parents[np.uint64(left[i])] != parents[np.uint64(first + right[i])]:
            a, b = _root(parents, np.int64(left[i])), _root(parents, first + right[i])  # type: ignore[arg-type]
            parents[min(a, b)] = parents[left[i]] = parents[first + right[i]] = max(a, b)
            joins += a != b
    return joins


@kernel
def stays_within(codes: Int32s, clusters: Int32s, weight: Vector, homes: OutInt32s) -> bool:
    """Whether the rows of a level that have weight all share one cluster. `homes` starts at −1 for each level."""
    for i in range(codes.size):
        level = np.uint64(codes[i])
        if weight[i] > 0 and homes[level] != clusters[i]:
            if homes[level] >= 0:
                return False
            homes[level] = clusters[i]
    return True
