"""Dot products and scaled sums of contiguous runs, for use inside kernels."""

from fastreg.kernels.jit import Dense, OutVector, Vector, inline
from fastreg.kernels.simd import LANES, load, load_first, muladd, splat, store, store_first, total


@inline
def dot(a: Vector, b: Vector, start: int, stop: int) -> float:
    """``a[start:stop] @ b[start:stop]``."""
    even = odd = splat(0.0)
    j = start
    while j + 2 * LANES <= stop:
        even = muladd(load(a, j), load(b, j), even)
        odd = muladd(load(a, j + LANES), load(b, j + LANES), odd)
        j += 2 * LANES
    while j < stop:
        left = min(LANES, stop - j)
        even = muladd(load_first(a, j, left), load_first(b, j, left), even)
        j += LANES
    return total(even + odd)


@inline
def add_scaled(out: OutVector, factor: float, a: Vector, start: int, stop: int) -> None:
    """``out[start:stop] += factor * a[start:stop]``."""
    scale = splat(factor)
    j = start
    while j + LANES <= stop:
        store(out, j, muladd(scale, load(a, j), load(out, j)))
        j += LANES
    if j < stop:
        store_first(out, j, muladd(scale, load_first(a, j, stop - j), load_first(out, j, stop - j)), stop - j)


@inline
def dot_rows(matrix: Dense, first: int, count: int, b: Vector, out: OutVector) -> None:
    """``out[:count] = matrix[first:first + count] @ b`` for contiguous rows, four of which share each load of b."""
    whole = b.size - b.size % LANES
    for k in range(0, count - count % 4, 4):
        p = q = r = s = splat(0.0)
        row = first + k
        for j in range(0, whole, LANES):
            v = load(b, j)
            p, q = muladd(load(matrix, (row, j)), v, p), muladd(load(matrix, (row + 1, j)), v, q)
            r, s = muladd(load(matrix, (row + 2, j)), v, r), muladd(load(matrix, (row + 3, j)), v, s)
        out[k], out[k + 1], out[k + 2], out[k + 3] = total(p), total(q), total(r), total(s)
        for own in range(4):
            for j in range(whole, b.size):
                out[k + own] += matrix[row + own, j] * b[j]
    for k in range(count - count % 4, count):
        out[k] = dot(matrix[first + k], b, 0, b.size)


@inline
def add_rows(out: OutVector, factors: Vector, matrix: Dense, first: int, count: int) -> None:
    """``out += factors[:count] @ matrix[first:first + count]``, likewise."""
    whole = out.size - out.size % LANES
    for k in range(0, count - count % 4, 4):
        p, q, r = splat(factors[k]), splat(factors[k + 1]), splat(factors[k + 2])
        s, row = splat(factors[k + 3]), first + k
        for j in range(0, whole, LANES):
            v = muladd(load(matrix, (row, j)), p, muladd(load(matrix, (row + 1, j)), q, load(out, j)))
            store(out, j, muladd(load(matrix, (row + 2, j)), r, muladd(load(matrix, (row + 3, j)), s, v)))
        for own in range(4):
            for j in range(whole, out.size):
                out[j] += factors[k + own] * matrix[row + own, j]
    for k in range(count - count % 4, count):
        add_scaled(out, factors[k], matrix[first + k], 0, out.size)
