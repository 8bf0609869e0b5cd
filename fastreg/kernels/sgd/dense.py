"""Minibatch SGD on dense rows, which are copied to a panel a batch at a time, unless they can be read in place."""

from typing import Any

import numpy as np

from fastreg.kernels.by_rows import GROUP, add_row_gradient, row_scores
from fastreg.kernels.jit import Dense, Ints, OutInt32s, OutMatrix, Vector, helper, inline, kernel
from fastreg.kernels.panel import load_panel, row_address
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.batches import FIRST, LINE_BYTES, RUN, STOP, Labels, load_targets, next_run, record_of, run_at
from fastreg.kernels.sgd.columns import choose_centres, clear_slot, tamed
from fastreg.kernels.sgd.online import (
    AVERAGE,
    CURRENT,
    GRADIENT,
    LIMIT,
    OUTLIERS,
    SHIFT,
    SQUARES,
    STORED,
    SUM,
    Learning,
)
from fastreg.kernels.sgd.step import find_slopes, open_batch, score_average, take_step, width_of
from fastreg.kernels.simd import LANES, clip, farther, load, muladd, prefetch, splat, store

_COEF, _PER_ROW, _GRADIENT = range(3)  # rows of the dense kernel's scratch space, for one class at a time
_CACHED_ROWS = 16  # rows of a panel that are summed at a time, while they are still in the first-level cache
# Rows that count in full in the columns' statistics, which is enough to meet all but the rarest columns.
_SUMMED_ROWS = 50_000
_CACHED_VALUES = 500_000  # an X of up to this many values is in cache, so its rows need not be prefetched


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
def _batch_scores(
    state: Learning, rows: Dense, shift: Vector | None, d: int, plane: int, scratch: OutMatrix, ahead: int, step: int
) -> None:
    width, coef, scores = state.terms.shape[2], scratch[_COEF, : d + -d % LANES], scratch[_PER_ROW]
    for k in range(width):
        coefs, out = state.terms[plane, 1:, k], state.f[0, k::width]
        for j in range(np.uint64(d)):
            coef[j] = coefs[j]
        is_class = k < state.clock[online.CLASSES]
        if is_class:
            row_scores(rows, shift, coef, state.terms[plane, 0, k], scores, ahead, step)
        for i in range(np.uint64(rows.shape[0])):
            out[i] = scores[i] if is_class else 0.0


@inline
def _batch_gradient(
    state: Learning, rows: Dense, shift: Vector | None, d: int, scratch: OutMatrix, ahead: int, step: int
) -> None:
    width, gradient, slopes = state.terms.shape[2], scratch[_GRADIENT, : d + -d % LANES], scratch[_PER_ROW]
    for k in range(int(state.clock[online.CLASSES])):
        own, out = state.f[0, k::width], state.terms[GRADIENT, 1:, k]
        for i in range(np.uint64(rows.shape[0])):
            slopes[i] = own[i]
        add_row_gradient(rows, shift, slopes, gradient, ahead, step)
        for j in range(np.uint64(d)):
            out[j] = gradient[j]
            gradient[j] = 0.0


@helper
def _dense_step(
    state: Learning, rows: Dense, shift: Vector | None, d: int, scratch: OutMatrix, upcoming: int, size: int, one: Any
) -> None:
    """On rows as `by_rows.py` takes them. Each of the two products fetches `size` bytes, from `upcoming` on."""
    count = rows.shape[0]
    step = size * LANES // (max(count, GROUP) * d) + 1
    compared = open_batch(state, d + 1, count, one)
    if compared:
        _batch_scores(state, rows, shift, d, AVERAGE, scratch, upcoming, 0)
        score_average(state, count * width_of(state, one))
    _batch_scores(state, rows, shift, d, CURRENT, scratch, upcoming, step)
    find_slopes(state, count, compared, one)
    _batch_gradient(state, rows, shift, d, scratch, upcoming + size, step)
    take_step(state, d + 1, count, one)


@inline
def _is_sampled(state: Learning) -> bool:
    """Where no outlier is looked for, the first rows of a batch soon say enough about the columns."""
    return not state.plan[online.GUARDED] and state.clock[online.ROWS] > _SUMMED_ROWS


@inline
def _load_batch(state: Learning, X: Dense, panel: OutMatrix, order: Ints, first: int, runs: int, in_place: bool) -> int:
    """The rows of those `runs` less their centres, and their sums. Returns their number.

    Of a batch that is read `in_place`, only the rows that are summed are loaded.
    """
    for slot in range(np.uint64(X.shape[1] + 1)):
        clear_slot(state, slot, np.uint64(state.members[slot]))
    sampled = _is_sampled(state)
    count = summed = 0
    run, later = run_at(order, first), run_at(order, first + runs)
    for k in range(runs):
        rows = min(order[RUN], X.shape[0] - run * order[RUN])
        for done in range(0, rows, _CACHED_ROWS):
            some = min(_CACHED_ROWS, rows - done)
            start, upcoming = run * order[RUN] + done, later * order[RUN] + done
            if not (in_place and summed):
                load_panel(X, start, some, upcoming, state.slots[SHIFT, 1:], panel[count:])
            count += some
            due = count - summed >= _CACHED_ROWS or (k == runs - 1 and done + some == rows)
            if due and not (sampled and summed):
                _sum_panel(state, panel, summed, count, X.shape[1])
                summed = count
        if runs > 1 and X.size > _CACHED_VALUES:  # the step fetches only one run
            ahead, row_bytes = row_address(X, later * order[RUN])
            for address in range(ahead, ahead + rows * row_bytes, LINE_BYTES):
                prefetch(address)
        run, later = next_run(order, run), next_run(order, later)
    for row in range(SQUARES + 1 if summed < count else 0):
        for slot in range(np.uint64(X.shape[1] + 1)):
            state.slots[row, slot] *= count / summed
    return count


@kernel
def dense_steps(
    X: Dense, panel: OutMatrix, scratch: OutMatrix, labels: Labels, order: Ints, places: OutInt32s, state: Learning
) -> None:
    d, each = X.shape[1], int(state.plan[online.BATCH]) // order[RUN]
    has_one_score = state.terms.shape[2] == 1
    state.members[0] = 0
    for j in range(d):
        state.members[j + 1] = record_of(places, state.clock, j)
    for first in range(order[FIRST], order[STOP], each):
        runs, count = min(each, order[STOP] - first), 0
        load_targets(state, labels, order, first, runs)
        in_place = runs == 1 and has_one_score and X.strides[1] == X.itemsize and _is_sampled(state)
        for attempt in range(2):
            count = _load_batch(state, X, panel, order, first, runs, in_place)
            if attempt or not choose_centres(state, d + 1, count):
                break
        _tame_panel(state, panel, count, d)
        upcoming, row_bytes = row_address(X, run_at(order, first + runs) * order[RUN])
        # The next run is fetched during the two products, except for a third that its copy to the panel waits for.
        size = order[RUN] * row_bytes // (2 if in_place else 3)
        if in_place:
            rows = X[run_at(order, first) * order[RUN] :][:count]
            _dense_step(state, rows, state.slots[SHIFT, 1:], d, scratch, upcoming, size, 1.0)
        elif has_one_score:
            _dense_step(state, panel[:count], None, d, scratch, upcoming, size, 1.0)
        else:
            _dense_step(state, panel[:count], None, d, scratch, upcoming, size, splat(1.0))
