"""`Panel`: the unit and the period of each row, and the lags, leads and differences that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.runtime.pickling import pickled_by_name
from fastreg.sources.formula.expressions import Node, Shift
from fastreg.sources.tables.columns import Column

Values = dict[tuple[str, str], np.ndarray]  # by a column's name and kind: its numbers, or its levels' places
Leaf = Callable[[Values, Node], np.ndarray]

CODES = Column("", "panel")  # stands for the numbers of each row's unit and period, side by side
EXACT_INTEGERS = 2.0**53  # from here on, a double cannot hold every integer
_LONGEST_WAIT = 1.5  # times the longest in training: more than a month or a year varies, and less than two of them


@pickled_by_name
@dataclass(eq=False)
class Panel:
    """Whole numbers as times are periods a `step` apart. Of other times, each different one is the next period."""

    unit: Column | None  # a single series has none
    time: Column
    shifts: list[Shift]  # each comes after those that it reads
    columns: list[Column]  # what the shifts read from the table
    step: int | None = None
    times: np.ndarray | None = None  # those of the training rows, or just the first where there is a step

    @property
    def keys(self) -> list[Column]:
        return [*filter(None, [self.unit]), self.time]

    def needs(self, names: Collection[str]) -> tuple[list[Shift], list[Column]]:
        """The shifts that those `names` stand for or rest on, and the table's columns that they read."""
        wanted, shifts = set(names), list[Shift]()
        for shift in reversed(self.shifts):
            if shift.name in wanted:
                shifts.insert(0, shift)
                wanted.update(shift.columns)
        read = {name for shift in shifts for name in shift.columns}
        return shifts, [column for column in self.columns if column.name in read]

    def learn_periods(self, values: Values) -> None:
        times = np.unique(values[self.time.name, self.time.kind])
        self.times = times = times[~np.isnan(times)]
        if self.time.kind == "number" and (times == np.round(times)).all() and np.abs(times).max() < EXACT_INTEGERS:
            self.step, self.times = int(np.gcd.reduce(np.diff(times).astype(np.int64))) or 1, times[:1]

    def _in_turn(self, times: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each different time is the next period, unless it follows a much longer wait than any in training."""
        assert self.times is not None
        distinct = np.union1d(self.times, times[known])
        is_gap = np.diff(distinct) > _LONGEST_WAIT * np.diff(self.times).max(initial=0.0)
        return np.append(0, np.cumsum(1 + is_gap)).take(np.searchsorted(distinct, times), mode="clip")

    def codes(self, values: Values) -> np.ndarray:
        """A row of the unit's number and the period's for each row. The unit is −1 if either is missing."""
        times = values[self.time.name, self.time.kind]
        units = values[self.unit.name, "key"] if self.unit else np.zeros(times.size, np.int32)
        known = ~np.isnan(times) & (units >= 0)
        assert self.times is not None
        periods: np.ndarray
        if self.step is None:
            periods = self._in_turn(times, known)
        else:
            periods = np.where(known, times - self.times[0], 0.0) / self.step
            if (between := (periods != np.round(periods)) | (np.abs(periods) >= EXACT_INTEGERS)).any():
                raise ValueError(
                    f"Column {self.time.name!r} has {times[between][0]:g} in data row {between.argmax() + 1:,}, but "
                    f"the fit's periods are {self.step} apart from {self.times[0]:g}."
                )
        return np.column_stack([np.where(known, units, -1), periods]).astype(np.int64)


class Neighbours:
    """Finds the row of the same unit in another period. A repeated pair of unit and period is refused."""

    def __init__(self, panel: Panel, codes: np.ndarray) -> None:
        self.rows = np.flatnonzero(codes[:, 0] >= 0)
        self.size, (self.units, self.periods) = len(codes), codes[self.rows].T
        self.distinct, self.places = np.unique(self.periods, return_inverse=True)
        keys = self.units * self.distinct.size + self.places
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]
        if (repeated := np.flatnonzero(self.keys[1:] == self.keys[:-1])).size:
            first, second = self.rows[self.order[repeated[0] : repeated[0] + 2]] + 1
            names = " and ".join(repr(column.name) for column in panel.keys)
            raise ValueError(
                f"Data rows {first:,} and {second:,} have the same {names}, so the table is no panel. "
                "Each unit may have one row for each time: merge or drop the repeats."
            )

    def first_cut_off(self) -> int | None:
        """A row of the first period after the start whose period before is absent for every unit."""
        cut_off = np.flatnonzero(np.diff(self.distinct) > 1)
        return int(self.rows[np.argmax(self.places == cut_off[0] + 1)]) if cut_off.size else None

    def earlier(self, values: np.ndarray, periods: int) -> np.ndarray:
        """Each row's value that many periods before, or NaN where the unit has no such row."""
        out = np.full(self.size, np.nan)
        if not self.rows.size:
            return out
        wanted = self.distinct - periods
        place = np.minimum(np.searchsorted(self.distinct, wanted), self.distinct.size - 1)
        keys = self.units * self.distinct.size + place[self.places]
        found = np.minimum(np.searchsorted(self.keys, keys), self.keys.size - 1)
        exists = (self.distinct[place] == wanted)[self.places] & (self.keys[found] == keys)
        out[self.rows[exists]] = values[self.rows[self.order[found[exists]]]]
        return out


def shifted_values(shifts: list[Shift], neighbours: Neighbours, values: Values, leaf: Leaf, *, strict: bool) -> Values:
    """Of every row, from the `values` of every row. If `strict`, what is undefined for another reason is refused."""
    values = dict(values)
    for shift in shifts:
        missing = np.zeros(neighbours.size, bool)
        for (name, kind), own in values.items():
            if name in shift.columns and kind != "key":
                missing |= own < 0 if kind == "text" else np.isnan(own)
        now = np.where(missing, np.nan, shift.node.evaluate(partial(leaf, values)))
        undefined = ~np.isfinite(now)
        if strict and (faulty := undefined & ~missing).any():
            raise ValueError(
                f"What {shift.name} reads is not a finite number in data row {faulty.argmax() + 1:,}. "
                "Pass missing='drop' to leave out the rows that need it."
            )
        now[undefined] = np.nan
        before = neighbours.earlier(now, shift.periods)
        values[shift.name, "number"] = now - before if shift.is_change else before
    return {(shift.name, "number"): values[shift.name, "number"] for shift in shifts}
