"""A regression for the window that ends at each row. No row is ever subtracted from a sum.

A series is cut into blocks as long as the window. A window is then a suffix of one block and a prefix of the next,
and always holds that block's first row, about which both are centred. Of the suffix sums, only one for each run of
rows is stored, and the run's own are made when it is reached.
"""

from fastreg.kernels.jit import Dense, Ints, OutCube, OutInts, OutMatrix, OutSums, Vector, inline, kernel
from fastreg.kernels.simd import LANES
from fastreg.kernels.systems import (
    CAREFUL,
    CENTRED,
    add_row,
    clear,
    combine,
    load_row,
    solve_exactly,
    solve_lanes,
    to_lane,
)

PREFIX, WINDOW, NOTHING = range(3)  # entries of `sums`
SERIES, COUNT = range(2)  # entries of `state`


@inline
def _row(order: Ints, k: int) -> int:
    return order[k] if order.size else k


@kernel
def roll(
    X: Dense, y: Vector, weight: Vector, order: Ints, starts: Ints, first: int, last: int, window: int, least: int,
    decay: float, l2: Vector, options: Vector, state: OutInts, sums: OutSums, marks: OutSums, run: OutSums,
    z: OutMatrix, lanes: OutCube, places: OutInts, coefs: OutMatrix, errors: OutMatrix,
) -> None:  # fmt: skip
    """The places from `first` to `last` in `order`: from the start of a block, or going on from the last call.

    With two layers of sums, it solves only the windows that are marked. Those with under `least` rows are left alone.
    """
    d, centre, length, filled, exact = X.shape[1], z[2], run.shape[0], 0, sums.shape[1] > 1
    prefix, whole, nothing = sums[PREFIX], sums[WINDOW], sums[NOTHING]
    within, into = length - 1, 0  # the length is a power of two: a division would cost as much as a row's sums
    for k in range(first, last):
        while starts[state[SERIES] + 1] <= k:
            state[SERIES] += 1
        place, row, into = k - starts[state[SERIES]], _row(order, k), into + 1
        if k == first or place == 0 or into == window:
            into = place % window
        block, behind = k - into, window - 1 - into if place >= window else 0  # the rows of the suffix
        if into == 0:
            for j in range(d):
                centre[j + 1] = X[row, j] * options[CENTRED]
            centre[d + 1], state[COUNT] = y[row] * options[CENTRED], 0
            clear(prefix)
            for back in range(1, behind + 1):
                state[COUNT] += weight[_row(order, k - back)] > 0 if weight.size else 1
        elif place >= window:
            state[COUNT] -= weight[_row(order, k - window)] > 0 if weight.size else 1
        if behind and (into == 0 or behind & within == 0):
            # A new block sums every run, to mark where each begins. Later, one run is summed again from its mark.
            begun = 0 if into == 0 else behind - length
            combine(whole, 0.0, nothing, marks[begun // length] if begun else nothing)
            share = decay**begun
            for back in range(begun, behind):
                if back & within == 0:
                    combine(marks[back // length], 0.0, nothing, whole)
                earlier, share = _row(order, block - 1 - back), share * decay
                load_row(X, y, earlier, centre, z)
                add_row(whole, 1.0, z, share * (weight[earlier] if weight.size else 1.0))
                combine(run[back & within], 0.0, nothing, whole)
        load_row(X, y, row, centre, z)
        add_row(prefix, decay, z, weight[row] if weight.size else 1.0)
        state[COUNT] += weight[row] > 0 if weight.size else 1
        if min(place + 1, window) < least or (exact and coefs[row, 0] != CAREFUL):
            continue
        combine(whole, decay**into if decay < 1 else 1.0, run[(behind - 1) & within] if behind else nothing, prefix)
        if exact:
            solve_exactly(whole, centre, state[COUNT], l2, options, z[3:], row, coefs, errors)
            continue
        to_lane(whole, centre, state[COUNT], filled, lanes)
        places[filled], filled = row, filled + 1
        if filled == LANES:
            solve_lanes(lanes, places, l2, options, coefs, errors)
            filled = 0
    if filled:
        solve_lanes(lanes, places[:filled], l2, options, coefs, errors)
