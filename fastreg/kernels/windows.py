"""A regression for the window that ends at each row. No row is ever subtracted from a sum.

A series is cut into blocks as long as the window. A window is then a suffix of one block and a prefix of the next,
and always holds that block's first row, about which both are centred. Of the suffix sums, only one for each run of
rows is stored, and the run's own are made when it is reached.

Standard errors under decay need a second set of all these sums, with the decay squared.
"""

from typing import NamedTuple

from fastreg.kernels.decayed import decayed_errors, decayed_errors_exactly
from fastreg.kernels.jit import (
    Dense,
    Ints,
    OutInts,
    OutMatrix,
    OutSums,
    OutSumSets,
    OutVector,
    Vector,
    helper,
    inline,
    kernel,
)
from fastreg.kernels.simd import LANES
from fastreg.kernels.systems import (
    CAREFUL,
    CENTRED,
    GroupedRows,
    add_row,
    clear,
    combine,
    load_row,
    solve_exactly,
    solve_lanes,
    to_lane,
)

PREFIX, WINDOW, NOTHING = range(3)  # entries of `sums`
SERIES, COUNT = range(2)  # entries of `state`: the current series, and the decayed number of its window's rows


class WindowSettings(NamedTuple):
    window: int  # rows
    least: int  # windows with fewer rows are left alone
    decays: Vector  # of the weights from one row to the next, and for standard errors its square too
    l2: Vector
    options: Vector


class WindowSpace(NamedTuple):
    """`sums`, `marks`, `run` and `lanes` have a set for each decay. A second layer of sums makes them double-double."""

    state: OutVector
    sums: OutSumSets
    marks: OutSumSets  # the suffix sums at which each run begins
    run: OutSumSets  # the suffix sums of the present run
    z: OutMatrix  # the row being summed, and the centre
    lanes: OutSums  # several windows' systems, which are solved side by side
    places: OutInts  # the row at which each lane's window ends


@inline
def _row(order: Ints, k: int) -> int:
    return order[k] if order.size else k


@inline
def _counts(weight: Vector, row: int) -> float:
    return 1.0 if not weight.size or weight[row] > 0 else 0.0


@helper
def _sum_suffixes(
    X: Dense, data: GroupedRows, block: int, begun: int, behind: int, decay: float, z: OutMatrix, sums: OutSums,
    marks: OutSums, run: OutSums,
) -> None:  # fmt: skip
    """Those that reach from `begun` to `behind` rows back from the place `block`, going on from a mark."""
    y, weight, order, _ = data
    whole, nothing, length = sums[WINDOW], sums[NOTHING], run.shape[0]
    combine(whole, 0.0, nothing, marks[begun // length] if begun else nothing)
    share = decay**begun
    for back in range(begun, behind):
        if back & (length - 1) == 0:
            combine(marks[back // length], 0.0, nothing, whole)
        earlier = _row(order, block - 1 - back)
        share *= decay
        load_row(X, y, earlier, z[2], z)
        add_row(whole, 1.0, z, share * (weight[earlier] if weight.size else 1.0))
        combine(run[back & (length - 1)], 0.0, nothing, whole)


@helper
def _solve_filled(
    lanes: OutSums, places: Ints, l2: Vector, options: Vector, coefs: OutMatrix, errors: OutMatrix
) -> None:
    solve_lanes(lanes[0], places, l2, options, coefs, errors)
    if lanes.shape[0] > 1:
        decayed_errors(lanes[0], lanes[1], places, coefs, errors)


@kernel
def roll(
    X: Dense, data: GroupedRows, first: int, last: int, settings: WindowSettings, space: WindowSpace, coefs: OutMatrix,
    errors: OutMatrix,
) -> None:  # fmt: skip
    """The places from `first` to `last` in the order: from the start of a block, or going on from the last call.

    With two layers of sums, it solves only the windows that are marked as needing care.
    """
    y, weight, order, starts = data
    window, least, decays, l2, options = settings
    state, sums, marks, run, z, lanes, places = space
    d, centre, length, exact = X.shape[1], z[2], run.shape[1], sums.shape[2] > 1
    within = length - 1  # the length is a power of two: a division would cost as much as a row's sums
    series, count = int(state[SERIES]), state[COUNT]
    oldest = decays[0] ** (window - 1)
    into = filled = 0
    for k in range(first, last):
        while starts[series + 1] <= k:
            series += 1
        place, row = k - starts[series], _row(order, k)
        into += 1  # the place within the block
        if k == first or place == 0 or into == window:
            into = place % window
        behind = window - 1 - into if place >= window else 0  # the rows of the suffix

        # Count the window's rows. A new block takes its first row as the centre.
        if into == 0:
            for j in range(d):
                centre[j + 1] = X[row, j] * options[CENTRED]
            centre[d + 1] = y[row] * options[CENTRED]
            count = 0.0
            for back in range(behind, 0, -1):
                count = decays[0] * count + _counts(weight, _row(order, k - back))
        elif place >= window:
            count -= oldest * _counts(weight, _row(order, k - window))
        count = decays[0] * count + _counts(weight, row)

        if behind and (into == 0 or behind & within == 0):
            # A new block sums every run, to mark where each begins. Later, one run is summed again from its mark.
            begun = 0 if into == 0 else behind - length
            for s in range(decays.size):
                _sum_suffixes(X, data, k - into, begun, behind, decays[s], z, sums[s], marks[s], run[s])

        # Add the row to the block's prefix.
        load_row(X, y, row, centre, z)
        for s in range(decays.size):
            if into == 0:
                clear(sums[s, PREFIX])
            add_row(sums[s, PREFIX], decays[s], z, weight[row] if weight.size else 1.0)
        if min(place + 1, window) < least or (exact and coefs[row, 0] != CAREFUL):
            continue

        # Join the suffix and the prefix, and solve.
        for s in range(decays.size):
            suffix = run[s, (behind - 1) & within] if behind else sums[s, NOTHING]
            combine(sums[s, WINDOW], decays[s] ** into if behind and decays[s] < 1 else 1.0, suffix, sums[s, PREFIX])
            if not exact:
                to_lane(sums[s, WINDOW], centre, count, filled, lanes[s])
        places[filled] = row
        if exact:
            solve_exactly(sums[0, WINDOW], centre, count, l2, options, z[3:], row, coefs, errors)
            if decays.size > 1:
                solved, squared = sums[0, WINDOW], sums[1, WINDOW]
                decayed_errors_exactly(solved, squared, centre, count, options, lanes, places[:1], coefs, errors)
            continue
        filled += 1
        if filled == LANES:
            _solve_filled(lanes, places, l2, options, coefs, errors)
            filled = 0
    if filled:
        _solve_filled(lanes, places[:filled], l2, options, coefs, errors)
    state[SERIES], state[COUNT] = series, count
