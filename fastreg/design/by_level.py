"""Weighted sums of rows within each level of a factor."""

from collections.abc import Callable

import numpy as np

from fastreg.kernels.levels import level_sums
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.runtime.threads import parallel_map, row_blocks

_ROWS_PER_LEVEL = 6  # each thread has sums of its own, and takes this many rows a level so that merging costs little
_MOST_SHARES = 8  # more copies of the sums would crowd each other out of the cache


def sums_by_level(
    codes: np.ndarray,
    levels: int,
    weighted_rows: Callable[[slice], tuple[np.ndarray, np.ndarray]],
    shift: np.ndarray,
    step: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Σ weight·(row − shift) in each level. `weighted_rows` gives the weights and values of up to `step` rows.

    Past the values' last column a row is 0, so a shift of −1 there sums the weights.
    """
    width = shift.size
    # A level is a wait for memory, which whole vectors shorten; but padding must not double the sums.
    room = padded(width) if padded(width) < 2 * width else width
    shift = np.concatenate([shift, np.zeros(room - width)])

    def run(share: tuple[int, int]) -> np.ndarray:
        sums = aligned_zeros(levels, room)
        for first in range(*share, step):
            part = slice(first, min(first + step, share[1]))
            weight, values = weighted_rows(part)
            level_sums(codes[part], np.ascontiguousarray(weight), np.asarray(values, np.float64), shift, sums)
        return sums

    most = min(codes.size // (_ROWS_PER_LEVEL * levels) + 1, _MOST_SHARES)
    sums, *others = parallel_map(run, row_blocks(codes.size, 2.0 + 0.5 * width, most=most), n_jobs)
    for other in others:
        sums += other
    return sums[:, :width]
