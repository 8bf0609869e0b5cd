"""The order of the rows in an epoch."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastreg.problem.rows import Rows

_CACHED = 500_000  # values of X that can be read in any order at no cost
_PLACES = 32  # when X is in cache, a batch is drawn from this many places in it
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in step with no period of the rows
_EVEN_QUOTIENT = 12  # a stride whose continued fraction has no larger term visits no part of the rows in bursts
_PAIRS = 512  # pairs of neighbouring rows that are compared, enough to tell whether the rows are shuffled


def run_length(data: Rows, batch: int) -> int:
    """Neighbouring rows that travel together, to read memory in long pieces.

    Shuffled rows fill a batch from one place. Others mix several runs, which are short enough that rows alike in
    a rare column do not overshoot together.
    """
    if data.design.shape.sparse:
        return 1
    if data.stored <= _CACHED:
        return batch // _PLACES if batch % _PLACES == 0 else 1
    products = _neighbour_products(data)
    longest = min(8 if data.design.by_columns else max(4, 512 // data.n_features), batch // 4)
    longest = min(longest, int(3 * batch / np.nanmax(products[:, : data.n_features], initial=1.0)))
    if len(products) == _PAIRS and (np.abs(products.mean(axis=0)) < 4.5 / math.sqrt(_PAIRS)).all():
        longest = min(batch, 128)
    return max((run for run in range(1, longest + 1) if batch % run == 0), default=1)


@np.errstate(all="ignore")
def _neighbour_products(data: Rows) -> np.ndarray:
    """Sampled rows of [X y weight], standardised, times the next rows. NaN in a column that is constant there."""
    pairs = min(_PAIRS, data.n_rows // 64, _CACHED // data.n_features)
    rows = (np.arange(pairs) * (data.n_rows - 1) // max(pairs, 1) + [[0], [1]]).ravel()
    sample = data.take(rows)
    Z = np.column_stack([part for part in (sample.design.dense(), sample.y, sample.weight) if part.size])
    Z -= Z.sum(axis=0) / len(Z)
    return Z[:pairs] * Z[pairs:] / (np.einsum("ij,ij->j", Z, Z) / len(Z))


class Order(NamedTuple):
    """A permutation of the runs of `run` rows: k → (stride·k + origin) mod runs.

    With stride/runs badly approximable, every stretch of it is spread evenly over the rows, so sorted rows are mixed
    better than by chance. It takes no memory.
    """

    run: int
    runs: int
    stride: int = 1
    origin: int = 0

    @classmethod
    def of(cls, rows: int, run: int, seed: int | None) -> "Order":
        """In the given order, if there is no `seed`."""
        runs = -(-rows // run)
        if seed is None:
            return cls(run, runs)
        mixed = (seed + 1) * 0x9E3779B97F4A7C15 % 2**64 >> 16  # Knuth's multiplicative hash
        strides = _even_strides(runs)
        return cls(run, runs, strides[mixed // runs % len(strides)], mixed % runs)


@functools.lru_cache(maxsize=64)
def _even_strides(runs: int) -> list[int]:
    """A few, for different epochs."""
    found: list[int] = []
    for k in range(1, 1000):
        stride = int(k * _GOLDEN % 1 * runs)
        if math.gcd(stride, runs) == 1 and _largest_quotient(stride, runs) <= _EVEN_QUOTIENT:
            found.append(stride)
        if len(found) == 8:
            break
    return found or [1]


def _largest_quotient(a: int, b: int) -> int:
    largest = 0
    while a:
        largest, a, b = max(largest, b // a), b % a, a
    return largest
