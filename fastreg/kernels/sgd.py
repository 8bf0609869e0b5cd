"""Minibatch SGD on dense or CSR rows, and the coefficients that it has reached. See `online.py` for the state.

`places` gives each column's record, or 0 if it has none. The rows come in runs, the k-th of which is number
(stride·k + origin) mod runs, for k from `order[FIRST]` up to `order[STOP]`.
"""

from typing import Any

import numpy as np

from fastreg.kernels import online
from fastreg.kernels.gradient import GROUP, add_panel_gradient, panel_scores
from fastreg.kernels.jit import (
    Dense,
    Index,
    Indices,
    Int32s,
    Ints,
    Matrix,
    OutCube,
    OutInt32s,
    OutMatrix,
    OutVector,
    Vector,
    helper,
    inline,
    kernel,
)
from fastreg.kernels.online import AVERAGE, CURRENT, GRADIENT, LIMIT, OUTLIERS, SHIFT, SQUARES, STORED, SUM, Learning
from fastreg.kernels.online_columns import choose_centres, clear_slot, penalties, tamed
from fastreg.kernels.online_step import (
    catch_up,
    find_slopes,
    load_row,
    mass,
    open_batch,
    score_average,
    take_step,
    width_of,
)
from fastreg.kernels.panel import load_panel, row_address
from fastreg.kernels.simd import (
    LANES,
    clip,
    farther,
    lanes_of,
    load,
    load_as,
    muladd,
    prefetch,
    splat,
    splat_as,
    store,
    total,
)

FIRST, STOP, RUN, RUNS, STRIDE, ORIGIN = range(6)  # entries of `order`
_COEF, _PER_ROW, _GRADIENT = range(3)  # rows of the dense kernel's scratch space, for one class at a time
_LINE_BYTES = 64
_CACHED_ROWS = 16  # of a panel, which are summed while they are still in the first-level cache
_SUMMED_ROWS = 50_000  # that count in full in the statistics, which is enough to meet all but the rarest columns
_CACHED_VALUES = 500_000  # of X, up to which its rows need not be fetched early


@inline
def _run_at(order: Ints, k: int) -> int:
    return (order[STRIDE] * k + order[ORIGIN]) % order[RUNS]


@inline
def _next_run(order: Ints, run: int) -> int:
    run += order[STRIDE]
    return run - order[RUNS] if run >= order[RUNS] else run


@inline
def _record_of(places: OutInt32s, clock: OutVector, column: Index) -> int:
    if not places[column]:
        places[column] = int(clock[online.RECORDS])
        clock[online.RECORDS] += 1
    return places[column]


@inline
def _sum_panel(state: Learning, panel: OutMatrix, first: int, stop: int, d: int) -> None:
    """Add those rows to the sums. Column j has slot j + 1, and its largest deviation is left in `OUTLIERS`."""
    slots = state.slots
    for j in range(0, d, LANES):
        stored, largest = load(slots, (STORED, j + 1)), load(slots, (OUTLIERS, j + 1))
        sums, squares = load(slots, (SUM, j + 1)), load(slots, (SQUARES, j + 1))
        shift = load(slots, (SHIFT, j + 1))
        for i in range(first, stop):
            z = load(panel, (i, j))
            held = clip((z + shift) * splat(1e300), splat(1.0))  # ±1, or 0 for a zero
            stored, squares = muladd(held, held, stored), muladd(z, z, squares)
            sums, largest = sums + z, farther(largest, z)
        store(slots, (STORED, j + 1), stored)
        store(slots, (SUM, j + 1), sums)
        store(slots, (SQUARES, j + 1), squares)
        store(slots, (OUTLIERS, j + 1), largest)


@inline
def _tame_panel(state: Learning, panel: OutMatrix, count: int, d: int) -> None:
    slots = state.slots
    for slot in range(1, d + 1):
        largest = slots[OUTLIERS, slot]
        slots[OUTLIERS, slot] = 0.0
        if largest**2 > slots[LIMIT, slot]:
            slots[SUM, slot] = slots[SQUARES, slot] = 0.0
            for i in range(count):
                z = panel[i, slot - 1]
                z = tamed(state, slot, i, z) if z * z > slots[LIMIT, slot] else z
                slots[SUM, slot] += z
                slots[SQUARES, slot] += z * z


@helper
def _panel_scores(
    state: Learning, panel: OutMatrix, count: int, d: int, plane: int, scratch: OutMatrix, ahead: int, step: int
) -> None:
    width, coef, scores = state.terms.shape[2], scratch[_COEF, : d + -d % LANES], scratch[_PER_ROW]
    for k in range(width):
        coefs, out = state.terms[plane, 1:, k], state.f[0, k::width]
        for j in range(np.uint64(d)):
            coef[j] = coefs[j]
        is_class = k < state.clock[online.CLASSES]
        panel_scores(panel, count if is_class else 0, coef, state.terms[plane, 0, k], scores, ahead, step)
        for i in range(np.uint64(count)):
            out[i] = scores[i] if is_class else 0.0


@inline
def _panel_gradient(
    state: Learning, panel: OutMatrix, count: int, d: int, scratch: OutMatrix, ahead: int, step: int
) -> None:
    width, gradient, slopes = state.terms.shape[2], scratch[_GRADIENT, : d + -d % LANES], scratch[_PER_ROW]
    for k in range(int(state.clock[online.CLASSES])):
        own, out = state.f[0, k::width], state.terms[GRADIENT, 1:, k]
        for i in range(np.uint64(count)):
            slopes[i] = own[i]
        add_panel_gradient(panel, count, slopes, gradient, ahead, step)
        for j in range(np.uint64(d)):
            out[j] = gradient[j]
            gradient[j] = 0.0


@helper
def _dense_step(
    state: Learning, panel: OutMatrix, scratch: OutMatrix, count: int, d: int, upcoming: int, size: int, one: Any
) -> None:
    """A third of the `size` bytes at `upcoming` is fetched in each product, so memory need not wait for that."""
    step = size // 3 * LANES // (max(count, GROUP) * d) + 1
    compared = open_batch(state, d + 1, count, one)
    if compared:
        _panel_scores(state, panel, count, d, AVERAGE, scratch, upcoming, 0)
        score_average(state, count * width_of(state, one))
    _panel_scores(state, panel, count, d, CURRENT, scratch, upcoming, step)
    find_slopes(state, count, compared, one)
    _panel_gradient(state, panel, count, d, scratch, upcoming + size // 3, step)
    take_step(state, d + 1, count, one)


@inline
def _load_batch(state: Learning, X: Dense, panel: OutMatrix, order: Ints, first: int, runs: int) -> int:
    """The rows of those `runs` less their centres, and their sums. Returns their number."""
    for slot in range(np.uint64(X.shape[1] + 1)):
        clear_slot(state, slot, np.uint64(state.members[slot]))
    # Where no outlier is looked for, the first rows of a batch soon say enough about the columns.
    sampled = not state.plan[online.GUARDED] and state.clock[online.ROWS] > _SUMMED_ROWS
    count = summed = 0
    run, later = _run_at(order, first), _run_at(order, first + runs)
    for k in range(runs):
        rows = min(order[RUN], X.shape[0] - run * order[RUN])
        for done in range(0, rows, _CACHED_ROWS):
            some = min(_CACHED_ROWS, rows - done)
            start, upcoming = run * order[RUN] + done, later * order[RUN] + done
            load_panel(X, start, some, upcoming, state.slots[SHIFT, 1:], panel[count:])
            count += some
            due = count - summed >= _CACHED_ROWS or (k == runs - 1 and done + some == rows)
            if due and not (sampled and summed):
                _sum_panel(state, panel, summed, count, X.shape[1])
                summed = count
        if runs > 1 and X.size > _CACHED_VALUES:  # the step fetches only one run
            ahead, row_bytes = row_address(X, later * order[RUN])
            for address in range(ahead, ahead + rows * row_bytes, _LINE_BYTES):
                prefetch(address)
        run, later = _next_run(order, run), _next_run(order, later)
    for row in range(SQUARES + 1 if summed < count else 0):
        for slot in range(np.uint64(X.shape[1] + 1)):
            state.slots[row, slot] *= count / summed
    return count


@helper
def _load_targets(
    state: Learning, y: Vector, weight: Vector, class_weights: Vector, order: Ints, first: int, runs: int
) -> None:
    i, run = 0, _run_at(order, first)
    for _ in range(runs):
        for row in range(run * order[RUN], min((run + 1) * order[RUN], y.size)):
            load_row(state, i, y[row], weight[row] if weight.size else 1.0, class_weights)
            i += 1
        run = _next_run(order, run)
    prefetch(np.int64(y.ctypes.data) + 8 * run * order[RUN])


@kernel
def dense_steps(
    X: Dense, panel: OutMatrix, scratch: OutMatrix,
    y: Vector, weight: Vector, class_weights: Vector, order: Ints, loss: Vector, plan: Vector,
    places: OutInt32s, records: OutMatrix, centred: OutInt32s, clock: OutVector,
    members: OutInt32s, slots: OutMatrix, terms: OutCube, f: OutMatrix, work: OutMatrix, totals: OutMatrix,
) -> None:  # fmt: skip
    state = Learning(records, centred, clock, plan, loss, members, slots, terms, f, work, totals)
    d, each = X.shape[1], int(plan[online.BATCH]) // order[RUN]
    members[0] = 0
    for j in range(d):
        members[j + 1] = _record_of(places, clock, j)
    for first in range(order[FIRST], order[STOP], each):
        runs, count = min(each, order[STOP] - first), 0
        _load_targets(state, y, weight, class_weights, order, first, runs)
        for attempt in range(2):
            count = _load_batch(state, X, panel, order, first, runs)
            if attempt or not choose_centres(state, d + 1, count):
                break
        _tame_panel(state, panel, count, d)
        upcoming, row_bytes = row_address(X, _run_at(order, first + runs) * order[RUN])
        if terms.shape[2] == 1:
            _dense_step(state, panel, scratch, count, d, upcoming, order[RUN] * row_bytes, 1.0)
        else:
            _dense_step(state, panel, scratch, count, d, upcoming, order[RUN] * row_bytes, splat(1.0))


@inline
def _gather_rows(
    indptr: Indices, indices: Indices, values: Vector, places: OutInt32s, clock: OutVector, order: Ints, first: int,
    ends: OutInt32s, entries: OutInt32s, gathered: OutVector,
) -> None:  # fmt: skip
    """Copy the batch's values, with the record of each in `entries`. Row i ends at `ends[i]`."""
    at, row, later = np.uint64(0), _run_at(order, first), _run_at(order, first + 2)
    for i in range(ends.size):
        for k in range(indptr[later], indptr[later + 1], _LINE_BYTES // 8):
            prefetch(np.int64(values.ctypes.data) + 8 * k)
            prefetch(np.int64(indices.ctypes.data) + indices.itemsize * k)
        for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            entries[at] = _record_of(places, clock, np.uint64(indices[p]))
            gathered[at] = values[p]
            at += np.uint64(1)
        ends[i] = at
        row, later = _next_run(order, row), _next_run(order, later)


@helper
def _assign_slots(state: Learning, entries: OutInt32s, marks: OutInt32s) -> int:
    """Replace each record in `entries` by its slot, and count the slots. The centred records get the first ones."""
    members, used = state.members, 1 + int(state.clock[online.CENTRED])
    members[0] = 0
    for slot in range(1, used):
        members[slot] = state.centred[slot - 1]
        marks[members[slot]] = slot
    for at in range(np.uint64(entries.size)):  # with no branch, as a column is about as often new as not
        r = np.uint64(entries[at])
        is_new = marks[r] == 0
        marks[r] = entries[at] = marks[r] + is_new * used
        members[np.uint64(used)] = r
        used += is_new
    for place in range(np.uint64(used)):
        marks[np.uint64(members[place])] = 0
        address, size = row_address(state.records, members[place])
        prefetch(address)
        prefetch(address + size - 1)
    return used


@helper
def _sum_rows(state: Learning, used: int, ends: OutInt32s, entries: OutInt32s, values: Vector, taming: bool) -> None:
    slots, start = state.slots, 0
    for place in range(np.uint64(used)):
        clear_slot(state, place, np.uint64(state.members[place]))
    for i in range(ends.size):
        for at in range(np.uint64(start), np.uint64(ends[i])):
            slot = np.uint64(entries[at])
            if values[at]:
                z = values[at] - slots[SHIFT, slot]
                if z * z > slots[LIMIT, slot] and taming:
                    z = tamed(state, slot, i, z)
                slots[STORED, slot] += 1
                slots[SUM, slot] += z
                slots[SQUARES, slot] += z * z
        start = ends[i]
    for k in range(1, 1 + int(state.clock[online.CENTRED])):
        zeros = ends.size - slots[STORED, k]
        slots[SUM, k] -= zeros * slots[SHIFT, k]
        slots[SQUARES, k] += zeros * slots[SHIFT, k] ** 2


@inline
def _row_scores(state: Learning, ends: OutInt32s, entries: OutInt32s, values: Vector, plane: int, one: Any) -> None:
    coefs, width = state.terms[plane], width_of(state, one)
    for k in range(0, width, lanes_of(one)):
        level, start = load_as(one, coefs, (0, k)), 0
        for slot in range(1, 1 + int(state.clock[online.CENTRED])):
            level = level - splat_as(one, state.slots[SHIFT, slot]) * load_as(one, coefs, (slot, k))
        for i in range(ends.size):
            score = level
            for at in range(np.uint64(start), np.uint64(ends[i])):
                score = score + splat_as(one, values[at]) * load_as(one, coefs, (entries[at], k))
            store(state.f, (0, i * width + k), score)
            start = ends[i]


@helper
def _sparse_step(state: Learning, used: int, ends: OutInt32s, entries: OutInt32s, values: Vector, one: Any) -> None:
    count, width, gradient = ends.size, width_of(state, one), state.terms[GRADIENT]
    compared = open_batch(state, used, count, one)
    if compared:
        _row_scores(state, ends, entries, values, AVERAGE, one)
        score_average(state, count * width)
    _row_scores(state, ends, entries, values, CURRENT, one)
    find_slopes(state, count, compared, one)
    start = 0
    for i in range(count):
        for at in range(np.uint64(start), np.uint64(ends[i])):
            for k in range(0, width, lanes_of(one)):
                term = splat_as(one, values[at]) * load_as(one, state.f, (0, i * width + k))
                store(gradient, (entries[at], k), load_as(one, gradient, (entries[at], k)) + term)
        start = ends[i]
    for slot in range(1, 1 + int(state.clock[online.CENTRED])):
        for k in range(width):
            gradient[slot, k] -= state.slots[SHIFT, slot] * gradient[0, k]
    take_step(state, used, count, one)


@kernel
def sparse_steps(
    indptr: Indices, indices: Indices, values: Vector, row_ends: OutInt32s, entries: OutInt32s, gathered: OutVector,
    y: Vector, weight: Vector, class_weights: Vector, order: Ints, loss: Vector, plan: Vector,
    places: OutInt32s, records: OutMatrix, centred: OutInt32s, clock: OutVector,
    members: OutInt32s, slots: OutMatrix, terms: OutCube, f: OutMatrix, work: OutMatrix, totals: OutMatrix,
    marks: OutInt32s,
) -> None:  # fmt: skip
    """The runs are single rows. `marks` has a zero for each record, and has again afterwards."""
    state = Learning(records, centred, clock, plan, loss, members, slots, terms, f, work, totals)
    batch = int(plan[online.BATCH])
    for first in range(order[FIRST], order[STOP], batch):
        ends, used = row_ends[: min(batch, order[STOP] - first)], 0
        _load_targets(state, y, weight, class_weights, order, first, ends.size)
        for attempt in range(2):
            _gather_rows(indptr, indices, values, places, clock, order, first, ends, entries, gathered)
            used = _assign_slots(state, entries[: ends[-1]], marks)
            _sum_rows(state, used, ends, entries, gathered, attempt == 0)
            if attempt or not choose_centres(state, used, ends.size):
                break
        if terms.shape[2] == 1:
            _sparse_step(state, used, ends, entries, gathered, 1.0)
        else:
            _sparse_step(state, used, ends, entries, gathered, splat(1.0))


@kernel
def read_coefficients(
    wanted: Int32s, records: Matrix, clock: Vector, plan: Vector, copy: OutMatrix, out: OutMatrix
) -> None:
    """A row of `out` for each `wanted` record: its average, or 0 where the L1 penalty holds its iterate at 0.

    Each is brought up to date in the second row of `copy`, so that reading changes nothing.
    """
    width, rows = (records.shape[1] - online.STATISTICS) // online.BLOCKS, clock[online.ROWS]
    per_weight = rows / clock[online.WEIGHT_SUM] if rows else 1.0
    averaged = mass(rows, clock[online.AVERAGE_START])
    for i in range(wanted.size):
        for field in range(np.uint64(records.shape[1])):
            copy[1, field] = records[np.uint64(wanted[i]), field]
        strength = per_weight if wanted[i] else 0.0
        l1, l2 = penalties(
            copy, 1, rows, strength * plan[online.L1], strength * plan[online.L2], plan[online.STANDARDIZE]
        )
        catch_up(copy, 1, width, 1.0, clock, plan, l1, l2)
        for k in range(out.shape[1]):
            w = copy[1, online.STATISTICS + online.COEF * width + k]
            lag = copy[1, online.STATISTICS + online.LAG * width + k]
            out[i, k] = w - lag / averaged if averaged and (w or not l1) else w


@kernel
def sum_of_squares(values: Dense, y: Vector, weight: Vector) -> float:
    """Of all three together, which shows a NaN or a huge value before any step is taken."""
    sizes, rest = splat(0.0), 0.0
    whole = values.shape[1] - values.shape[1] % LANES if values.strides[1] == values.itemsize else 0
    for i in range(values.shape[0]):
        for j in range(0, whole, LANES):
            sizes = muladd(load(values, (i, j)), load(values, (i, j)), sizes)
        for j in range(whole, values.shape[1]):
            rest += float(values[i, j]) ** 2
    for part in y, weight:
        for value in part:
            rest += value * value
    return rest + total(sizes)
