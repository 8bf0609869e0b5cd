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
def add_dots(values: Vector, stride: int, count: int, b: Vector, out: OutVector) -> None:
    """``out[:count] += A @ b``, for rows of A that start `stride` apart in `values`. Four share each load of b."""
    n = b.size
    whole = n - n % LANES
    for k in range(0, count - count % 4, 4):
        p = q = r = s = splat(0.0)
        run = values[k * stride :]
        for j in range(0, whole, LANES):
            v = load(b, j)
            p, q = muladd(load(run, j), v, p), muladd(load(run, stride + j), v, q)
            r, s = muladd(load(run, 2 * stride + j), v, r), muladd(load(run, 3 * stride + j), v, s)
        for own, product in enumerate((total(p), total(q), total(r), total(s))):
            out[k + own] += product
            for j in range(whole, n):
                out[k + own] += run[own * stride + j] * b[j]
    for k in range(count - count % 4, count):
        out[k] += dot(values[k * stride :], b, 0, n)


@inline
def _next_nonzero(factors: Vector, k: int) -> int:
    while k < factors.size and factors[k] == 0:
        k += 1
    return k


@inline
def add_runs(out: OutVector, factors: Vector, values: Vector, stride: int) -> None:
    """``out += factors @ A``, likewise. Rows with a factor of 0 are not read."""
    n, a = out.size, _next_nonzero(factors, 0)
    whole = n - n % LANES
    while a < factors.size:
        b = _next_nonzero(factors, a + 1)
        c = _next_nonzero(factors, b + 1)
        d = _next_nonzero(factors, c + 1)
        if d >= factors.size:
            add_scaled(out, factors[a], values[a * stride :], 0, n)
            a = b
            continue
        p, q, r, s = splat(factors[a]), splat(factors[b]), splat(factors[c]), splat(factors[d])
        for j in range(0, whole, LANES):
            v = muladd(load(values, a * stride + j), p, muladd(load(values, b * stride + j), q, load(out, j)))
            store(out, j, muladd(load(values, c * stride + j), r, muladd(load(values, d * stride + j), s, v)))
        for k in a, b, c, d:
            for j in range(whole, n):
                out[j] += factors[k] * values[k * stride + j]
        a = _next_nonzero(factors, d + 1)
