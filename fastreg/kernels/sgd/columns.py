"""The online learner's running statistics of each column, which let it step on raw data and discount outliers."""

import math

import numpy as np

from fastreg.kernels.jit import Index, OutMatrix, helper, inline
from fastreg.kernels.losses import WEIGHT
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.online import CENTRE, COUNT, OFFSET, SQUARE, SQUARES, STORED, SUM, Learning

MEMORY = 1 / 8  # running statistics remember this share of the rows so far, so an early outlier fades as 1/rows⁸
_ROUNDING = 1e-14  # deviations below this share of a column's centre are errors in that centre


@inline
def _squared_limit(square: float, count: float, guarded: float) -> float:
    """Past this, a squared deviation is an outlier: ten deviations at first, and ever more, so that no bias is left."""
    return square * (100 + count * 0.01) if guarded and square > 0 else math.inf


@inline
def clear_slot(state: Learning, slot: Index, r: Index) -> None:
    records, slots = state.records, state.slots
    slots[STORED, slot] = slots[SUM, slot] = slots[SQUARES, slot] = slots[online.OUTLIERS, slot] = 0.0
    slots[online.SHIFT, slot] = records[r, CENTRE]
    slots[online.LIMIT, slot] = _squared_limit(records[r, SQUARE], records[r, COUNT], state.plan[online.GUARDED])


@inline
def tamed(state: Learning, slot: Index, row: int, deviation: float) -> float:
    """An outlier counts in its column's statistics as if it lay at the limit, and its row loses weight to match."""
    share, width = state.slots[online.LIMIT, slot] / deviation**2, state.terms.shape[2]
    for k in range(row * width, (row + 1) * width):
        state.work[WEIGHT, k] *= share
    state.slots[online.OUTLIERS, slot] = 1.0
    return deviation * math.sqrt(share)


@inline
def move_centre(records: OutMatrix, r: Index, width: int, change: float) -> None:
    """The intercept follows, so no score changes."""
    records[r, CENTRE] += change
    for k in range(width):
        coef = np.uint64(online.STATISTICS + online.COEF * width + k)
        lag = np.uint64(online.STATISTICS + online.LAG * width + k)
        records[0, coef] += change * records[r, coef]
        records[0, lag] += change * records[r, lag]


@helper
def choose_centres(state: Learning, used: int, count: int) -> bool:
    """Centre the columns that most rows hold, and no others. Returns whether the batch's sums must be made again."""
    records, centred, clock, slots = state.records, state.centred, state.clock, state.slots
    rows, width, changed = clock[online.ROWS] + count, state.terms.shape[2], False
    for slot in range(np.uint64(1), np.uint64(used if state.plan[online.FIT_INTERCEPT] else 1)):
        r, listed = np.uint64(state.members[slot]), int(clock[online.CENTRED])
        held = records[r, COUNT] + slots[STORED, slot]
        if held > rows / 2 and records[r, CENTRE] == 0 and slots[SUM, slot] / count and listed < centred.size:
            change = slots[SUM, slot] / count
            centred[listed] = r
            clock[online.CENTRED] += 1
        elif records[r, CENTRE] and held < rows / 4:  # well below a half, so that it does not go to and fro
            change = -records[r, CENTRE]
            for place in range(listed):
                if centred[place] == r:
                    centred[place] = centred[listed - 1]
            clock[online.CENTRED] -= 1
        else:
            continue
        if records[r, online.LAST] <= clock[online.AVERAGE_START]:  # its lag belongs to an earlier average
            for k in range(width):
                records[r, online.STATISTICS + online.LAG * width + k] = 0.0
        move_centre(records, r, width, change)
        records[r, OFFSET] = records[r, SQUARE] = 0.0
        changed = True
    return changed


@inline
def update_statistics(
    records: OutMatrix, r: Index, slots: OutMatrix, slot: Index, rows: float, count: int, standardize: float
) -> None:
    """Leaves in the slot's `SUM` how far its centre is to move after the step."""
    centre, square, held = records[r, CENTRE], records[r, SQUARE], records[r, COUNT]
    earlier, new = (rows, float(count)) if centre else (held, slots[STORED, slot])
    records[r, COUNT] = held + slots[STORED, slot]
    share = 1 / max(new + (MEMORY * earlier if square else 0.0), 1.0)
    square += share * (slots[SQUARES, slot] - new * square)
    records[r, SQUARE] = 0.0 if square <= (_ROUNDING * centre) ** 2 else square
    if centre:
        slots[SUM, slot] *= share
    elif standardize:
        records[r, OFFSET] += share * (slots[SUM, slot] - new * records[r, OFFSET])


@inline
def penalties(
    records: OutMatrix, r: Index, rows: float, l1: float, l2: float, standardize: float
) -> tuple[float, float]:
    """Those on one column."""
    if r == 0:
        return 0.0, 0.0
    if not standardize:
        return l1, l2
    share = 1.0 if records[r, CENTRE] else records[r, COUNT] / max(rows, 1.0)
    variance = share * records[r, SQUARE] - (share * records[r, OFFSET]) ** 2
    return (l1 * math.sqrt(variance), l2 * variance) if variance > 0 else (l1, l2)
