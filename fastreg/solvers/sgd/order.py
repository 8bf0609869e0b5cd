"""The order of the rows in an epoch."""

import math

import numpy as np

from fastreg.problem.rows import Rows

_CACHED = 500_000  # values of X that can be read in any order at no cost
_PAIRS = 512  # of neighbouring rows, enough to tell whether the rows are shuffled


def run_length(data: Rows, batch: int) -> int:
    """Neighbouring rows that travel together, to read memory in long pieces.

    Shuffled rows fill a batch from one place. Others mix several runs, which are short enough that rows alike in
    a rare column do not overshoot together.
    """
    if data.design.shape.sparse or data.stored <= _CACHED:
        return 1
    products = _neighbour_products(data)
    longest = min(8 if data.design.by_columns else max(4, 512 // data.n_features), batch // 4)
    longest = min(longest, int(3 * batch / np.nanmax(products[:, : data.n_features], initial=1.0)))
    if len(products) == _PAIRS and (np.abs(products.mean(axis=0)) < 4.5 / math.sqrt(_PAIRS)).all():
        longest = min(batch, 64)
    return max((run for run in range(1, longest + 1) if batch % run == 0), default=1)


@np.errstate(all="ignore")
def _neighbour_products(data: Rows) -> np.ndarray:
    """Sampled rows of [X y weight], standardised, times the next rows. NaN in a column that is constant there."""
    pairs = min(_PAIRS, data.n_rows // 64)
    rows = (np.arange(pairs) * (data.n_rows - 1) // max(pairs, 1) + [[0], [1]]).ravel()
    sample = data.take(rows)
    Z = np.column_stack([part for part in (sample.design.dense(), sample.y, sample.weight) if part.size])
    Z -= Z.sum(axis=0) / len(Z)
    return Z[:pairs] * Z[pairs:] / (np.einsum("ij,ij->j", Z, Z) / len(Z))


class Order:
    """A seeded permutation of the runs of `run` rows, any stretch of which is computed on demand.

    Past a small size it is k → (a·k + b) mod count, with a/count badly approximable. That takes no memory, and
    spreads every stretch evenly over the rows: sorted rows are mixed better than by chance.
    """

    def __init__(self, rows: int, run: int, rng: np.random.Generator | None) -> None:
        count = -(-rows // run)
        self.count, self.run, self.table, self.stride, self.origin = count, run, None, 1, 0
        if rng is not None and count <= 4096:
            self.table = rng.permutation(count)
        elif rng is not None:
            self.origin = int(rng.integers(count))
            while self.stride == 1 or math.gcd(self.stride, count) > 1 or _largest_quotient(self.stride, count) > 12:
                self.stride = int(rng.integers(2, count))

    def stretch(self, start: int, stop: int) -> np.ndarray:
        if self.table is not None:
            return self.table[start:stop]
        return (np.arange(stop - start) * self.stride + (start * self.stride + self.origin) % self.count) % self.count


def _largest_quotient(a: int, b: int) -> int:
    largest = 0
    while a:
        largest, a, b = max(largest, b // a), b % a, a
    return largest
