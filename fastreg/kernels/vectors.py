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
