"""Products with a few dense rows, taken four at a time.

The rows are either a part of X whose rows are contiguous, which is read in place and has its `shift` taken off on the
way; or a panel, for which `shift` is None. Only a panel may go without one: it is shifted already, and padded so that
whole vectors can be read. The arithmetic is the same in both, and so are the bits.
"""

from typing import Any, TypeAlias

from fastreg.kernels.jit import Dense, OutVector, Vector, inline
from fastreg.kernels.simd import LANES, farther, load, load_first, muladd, prefetch, splat, store, total

GROUP = 4  # rows that share each load of the coefficients; a panel holds a multiple of it
Four: TypeAlias = tuple[Any, Any, Any, Any]  # a vector for each row of a group


@inline
def shifted(rows: Dense, shift: Vector | None, i: int, j: int, width: int) -> Any:
    """A vector of row i, which has `width` columns left from j. Past those it holds zeros."""
    if shift is None:
        return load(rows, (i, j))
    if width >= LANES:
        return load(rows, (i, j)) - load(shift, j)
    return load_first(rows, (i, j), width) - load_first(shift, j, width)


@inline
def _group(rows: Dense, shift: Vector | None, i: int, j: int, width: int) -> Four:
    """The same for the four rows from i. The last row stands in for any that are past the end."""
    last = rows.shape[0] - 1
    a, b = shifted(rows, shift, i, j, width), shifted(rows, shift, min(i + 1, last), j, width)
    c, d = shifted(rows, shift, min(i + 2, last), j, width), shifted(rows, shift, min(i + 3, last), j, width)
    return a, b, c, d


@inline
def _whole_columns(rows: Dense, shift: Vector | None, padded: int) -> int:
    """The columns that can be read in whole vectors. A panel is padded, so all of its can."""
    return padded if shift is None else rows.shape[1] - rows.shape[1] % LANES


@inline
def _fetch_group(ahead: int, step: int) -> int:
    for line in range(GROUP):
        prefetch(ahead + line * step)
    return ahead + GROUP * step


@inline
def _add_products(sums: Four, z: Four, w: Any) -> Four:
    return muladd(z[0], w, sums[0]), muladd(z[1], w, sums[1]), muladd(z[2], w, sums[2]), muladd(z[3], w, sums[3])


@inline
def row_scores(
    rows: Dense, shift: Vector | None, coef: Vector, intercept: float, out: OutVector, ahead: int, step: int
) -> None:
    """``out = rows @ coef + intercept`` for padded `coef`, prefetching `step` bytes from `ahead` for each vector."""
    whole = _whole_columns(rows, shift, coef.size)
    for i in range(0, rows.shape[0], GROUP):
        sums = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for j in range(0, whole, LANES):
            ahead = _fetch_group(ahead, step)
            sums = _add_products(sums, _group(rows, shift, i, j, LANES), load(coef, j))
        if whole < coef.size:
            ahead = _fetch_group(ahead, step)
            sums = _add_products(sums, _group(rows, shift, i, whole, rows.shape[1] % LANES), load(coef, whole))
        out[i], out[i + 1] = total(sums[0]) + intercept, total(sums[1]) + intercept
        out[i + 2], out[i + 3] = total(sums[2]) + intercept, total(sums[3]) + intercept


@inline
def _add_combination(z: Four, factors: Four, out: OutVector, j: int) -> None:
    half = muladd(z[0], factors[0], muladd(z[1], factors[1], load(out, j)))
    store(out, j, muladd(z[2], factors[2], muladd(z[3], factors[3], half)))


@inline
def add_row_gradient(
    rows: Dense, shift: Vector | None, slopes: OutVector, out: OutVector, ahead: int, step: int
) -> None:
    """``out += slopes @ rows``, prefetching likewise. `slopes` has room for a whole last group."""
    count, whole = rows.shape[0], _whole_columns(rows, shift, out.size)
    for i in range(count, count + -count % GROUP):
        slopes[i] = 0.0
    for i in range(0, count, GROUP):
        factors = splat(slopes[i]), splat(slopes[i + 1]), splat(slopes[i + 2]), splat(slopes[i + 3])
        for j in range(0, whole, LANES):
            ahead = _fetch_group(ahead, step)
            _add_combination(_group(rows, shift, i, j, LANES), factors, out, j)
        if whole < out.size:
            ahead = _fetch_group(ahead, step)
            _add_combination(_group(rows, shift, i, whole, rows.shape[1] % LANES), factors, out, whole)


@inline
def widen_reach(rows: Dense, shift: Vector | None, reach: OutVector) -> None:
    """Raise each column's `reach` to the largest size that it has in these rows."""
    for j in range(0, reach.size, LANES):
        largest = load(reach, j)
        for i in range(rows.shape[0]):
            largest = farther(largest, shifted(rows, shift, i, j, rows.shape[1] - j))
        store(reach, j, largest)
