"""Dot products and scaled sums of contiguous runs, for use inside kernels."""

from fastreg.kernels.jit import OutVector, Vector, inline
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
def dot_runs(values: Vector, count: int, b: Vector, out: OutVector) -> None:
    """``out[:count] = A @ b``, for the rows of A one after another in `values`. Four share each load of b."""
    n = b.size
    whole = n - n % LANES
    for k in range(0, count - count % 4, 4):
        p = q = r = s = splat(0.0)
        run = values[k * n :]
        for j in range(0, whole, LANES):
            v = load(b, j)
            p, q = muladd(load(run, j), v, p), muladd(load(run, n + j), v, q)
            r, s = muladd(load(run, 2 * n + j), v, r), muladd(load(run, 3 * n + j), v, s)
        out[k], out[k + 1], out[k + 2], out[k + 3] = total(p), total(q), total(r), total(s)
        for own in range(4):
            for j in range(whole, n):
                out[k + own] += run[own * n + j] * b[j]
    for k in range(count - count % 4, count):
        out[k] = dot(values[k * n :], b, 0, n)


@inline
def add_runs(out: OutVector, factors: Vector, values: Vector, count: int) -> None:
    """``out += factors[:count] @ A``, likewise."""
    n = out.size
    whole = n - n % LANES
    for k in range(0, count - count % 4, 4):
        p, q, r, s = splat(factors[k]), splat(factors[k + 1]), splat(factors[k + 2]), splat(factors[k + 3])
        run = values[k * n :]
        for j in range(0, whole, LANES):
            v = muladd(load(run, j), p, muladd(load(run, n + j), q, load(out, j)))
            store(out, j, muladd(load(run, 2 * n + j), r, muladd(load(run, 3 * n + j), s, v)))
        for own in range(4):
            for j in range(whole, n):
                out[j] += factors[k + own] * run[own * n + j]
    for k in range(count - count % 4, count):
        add_scaled(out, factors[k], values[k * n :], 0, n)
