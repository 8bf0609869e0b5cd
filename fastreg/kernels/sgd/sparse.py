"""Minibatch SGD on CSR rows. A batch touches only the records of its own columns."""

from typing import Any

import numpy as np

from fastreg.kernels.jit import Indices, Ints, OutInt32s, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.panel import row_address
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.batches import FIRST, LINE_BYTES, STOP, Labels, load_targets, next_run, record_of, run_at
from fastreg.kernels.sgd.columns import choose_centres, clear_slot, tamed
from fastreg.kernels.sgd.online import AVERAGE, CURRENT, GRADIENT, LIMIT, SHIFT, SQUARES, STORED, SUM, Learning
from fastreg.kernels.sgd.step import find_slopes, open_batch, score_average, take_step, width_of
from fastreg.kernels.simd import lanes_of, load_as, prefetch, splat, splat_as, store


@inline
def _gather_rows(
    indptr: Indices, indices: Indices, values: Vector, places: OutInt32s, clock: OutVector, order: Ints, first: int,
    ends: OutInt32s, entries: OutInt32s, gathered: OutVector,
) -> None:  # fmt: skip
    """Copy the batch's values, with the record of each in `entries`. Row i ends at `ends[i]`."""
    at, row, later = np.uint64(0), run_at(order, first), run_at(order, first + 2)
    for i in range(ends.size):
        for k in range(indptr[later], indptr[later + 1], LINE_BYTES // 8):
            prefetch(np.int64(values.ctypes.data) + 8 * k)
            prefetch(np.int64(indices.ctypes.data) + indices.itemsize * k)
        for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            entries[at] = record_of(places, clock, np.uint64(indices[p]))
            gathered[at] = values[p]
            at += np.uint64(1)
        ends[i] = at
        row, later = next_run(order, row), next_run(order, later)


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
    labels: Labels, order: Ints, places: OutInt32s, state: Learning, marks: OutInt32s,
) -> None:  # fmt: skip
    """The runs are single rows. `marks` has a zero for each record, and has again afterwards."""
    batch = int(state.plan[online.BATCH])
    for first in range(order[FIRST], order[STOP], batch):
        ends, used = row_ends[: min(batch, order[STOP] - first)], 0
        load_targets(state, labels, order, first, ends.size)
        for attempt in range(2):
            _gather_rows(indptr, indices, values, places, state.clock, order, first, ends, entries, gathered)
            used = _assign_slots(state, entries[: ends[-1]], marks)
            _sum_rows(state, used, ends, entries, gathered, attempt == 0)
            if attempt or not choose_centres(state, used, ends.size):
                break
        if state.terms.shape[2] == 1:
            _sparse_step(state, used, ends, entries, gathered, 1.0)
        else:
            _sparse_step(state, used, ends, entries, gathered, splat(1.0))
