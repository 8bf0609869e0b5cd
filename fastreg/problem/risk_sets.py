"""Who is at risk at each time of an event, and the steps by which `kernels/risk_sets.py` sweeps through those sets.

A row is at risk at the times t with start < t ≤ stop, within its own stratum. The times are numbered in the order of
the sweep: stratum by stratum, and from the latest to the earliest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastreg.design.grouping import grouped
from fastreg.kernels.risk_sets import ACTION, BEGINS, JOIN, LEAVE, MERGE, OBSERVES, OF_EVENT, ROW_SHIFT, TIE, Steps
from fastreg.problem.rows import Rows

_NO_ROWS = np.empty(0, np.int64)
_MOST_MERGES = 50_000_000  # events that frequency weights may stand for under Efron's method, which takes a step each


class RiskSets(NamedTuple):
    """`rows` are those with weight that are at risk at some time, in order of their `first`."""

    rows: np.ndarray
    first: np.ndarray  # the number of the latest time at which each is at risk
    past: np.ndarray  # the number after that of the earliest
    has_event: np.ndarray  # at its first time
    times: np.ndarray
    stratum_bounds: np.ndarray  # the number of each stratum's first time, and then the number of times
    labels: np.ndarray | None  # of all the strata, if there are any

    @classmethod
    def of(cls, data: Rows) -> RiskSets:
        """From y, whose last columns are the stop and the event."""
        rows = np.argsort(np.negative(data.y[:, -2]))
        if not data.weight.all():
            rows = rows[data.weight[rows] > 0]
        labels, strata = None, np.zeros(rows.size, np.int8)
        if data.strata is not None:
            codes, (labels,) = grouped([data.strata])
            rows = rows[np.argsort(codes[rows], kind="stable")]
            strata = codes[rows]
        has_event = (data.y[:, -1] > 0)[rows]
        first, times, time_strata = _number_times(data.y[:, -2][rows], strata, has_event)
        bounds = np.searchsorted(time_strata, np.arange(1 + (1 if labels is None else labels.size)))
        is_late = data.y.shape[1] == 3
        past = _first_not_after(times, time_strata, data.y[:, 0][rows], strata) if is_late else bounds[1:][strata]
        if not (at_risk := first < past).all():
            rows, first, past, has_event = rows[at_risk], first[at_risk], past[at_risk], has_event[at_risk]
        return cls(rows, first, past, has_event, times, bounds, labels)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each time, the sum over its events of some `values` of the rows. Empty values are ones."""
        events = np.flatnonzero(self.has_event)
        return np.bincount(self.first[events], values[self.rows[events]] if values.size else None, self.times.size)


def _number_times(stops: np.ndarray, strata: np.ndarray, has_event: np.ndarray) -> tuple[np.ndarray, ...]:
    """For sorted rows: the number of the latest time that each reaches; the times; and the stratum of each."""
    # Runs of rows with one stop. Those with an event are the times.
    opens = np.ones(stops.size, dtype=bool)
    opens[1:] = (stops[1:] != stops[:-1]) | (strata[1:] != strata[:-1])
    runs = np.flatnonzero(opens)
    is_time = has_event if runs.size == stops.size else np.logical_or.reduceat(has_event, runs)
    examples = runs[np.flatnonzero(is_time)]
    first = np.cumsum(is_time) - is_time
    if runs.size < stops.size:
        first = np.repeat(first, np.diff(runs, append=stops.size))
    return first, stops[examples], strata[examples]


def _first_not_after(times: np.ndarray, time_strata: np.ndarray, starts: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each start, the number of the first time in its stratum that is not later; or else the stratum's end."""
    distinct = np.unique(times)

    def key(values: np.ndarray, own_strata: np.ndarray) -> np.ndarray:
        later = distinct.size - np.searchsorted(distinct, values, side="right")
        return own_strata.astype(np.int64) * (distinct.size + 1) + later

    return np.searchsorted(key(times, time_strata), key(starts, strata))


def _group_sizes(sets: RiskSets, counts: np.ndarray | None) -> np.ndarray:
    """Under Efron's method, each time's number of events."""
    sizes = sets.totals(np.empty(0) if counts is None else counts)
    if counts is not None and sizes.sum() > _MOST_MERGES:
        raise ValueError(
            f"The frequency weights stand for {sizes.sum():,.0f} events, and Efron's method takes up to "
            f"{_MOST_MERGES:,}. Pass ties='breslow'."
        )
    return sizes.astype(np.int64, copy=False)


def sweep_steps(sets: RiskSets, data: Rows, *, efron: bool) -> tuple[Steps, np.ndarray]:
    """And how often each time's set is observed: once for each of Efron's tied events, or else once."""
    count, events = sets.times.size, sets.totals(data.weight)
    sizes = np.broadcast_to(np.int64(1), count)
    if efron and (data.counts is not None or np.count_nonzero(sets.has_event) > count):
        sizes = _group_sizes(sets, data.counts)
    tied = np.flatnonzero(sizes > 1)

    # Where no row is at risk at two neighbouring times, the sum begins again, and so the rows need not leave it.
    joined = np.cumsum(np.bincount(sets.first, minlength=count))
    begins = np.append(True, np.maximum.accumulate(sets.past)[joined - 1] <= np.arange(1, count + 1))
    leaving, merging = np.flatnonzero(~begins[sets.past]), np.repeat(tied, sizes[tied])

    # Within a time: censored rows join, late rows leave, the rows of its events join or are tied, and those are merged.
    codes, turns = sets.rows << ROW_SHIFT | JOIN | OF_EVENT * sets.has_event, 4 * sets.first + 2 * sets.has_event
    if tied.size:
        codes[(sizes > 1)[sets.first] & sets.has_event] |= TIE
    if tied.size or leaving.size or (turns[1:] < turns[:-1]).any():
        leaves, merges = sets.rows[leaving] << ROW_SHIFT | LEAVE, sizes[merging] << ROW_SHIFT | MERGE | OBSERVES
        turns = np.concatenate([turns, 4 * sets.past[leaving] + 1, 4 * merging + 3])
        codes = np.concatenate([codes, leaves, merges])[np.argsort(turns, kind="stable")]
        joined = np.cumsum(np.bincount(turns >> 2, minlength=count))
    codes[joined - 1] |= OBSERVES
    codes[np.append(0, joined[:-1])[begins[:-1]]] |= BEGINS

    leaves_at = _NO_ROWS
    if leaving.size:
        leaves_at, steps = np.full(data.n_rows, codes.size), np.flatnonzero(codes & ACTION == LEAVE)
        leaves_at[codes[steps] >> ROW_SHIFT] = steps

    # In a perfect fit, the events are all that is at risk: for Efron, one more d-th of them at each merge.
    events = least_risks = events.astype(np.float64, copy=False)
    if tied.size:
        events = np.repeat(events / sizes, sizes)
        least_risks = events * (np.arange(1, events.size + 1) - np.repeat(np.cumsum(sizes) - sizes, sizes))
    return Steps(codes, events, leaves_at, data.weight, float(np.einsum("i,i", events, np.log(least_risks)))), sizes
