"""A table as a `Source`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.levels import Term, side_by_side
from fastreg.problem.rows import Rows, Source, joined
from fastreg.runtime.errors import RankWarning, warn
from fastreg.solvers.absorbed.counting import UNDETERMINED
from fastreg.sources.formula.terms import Part
from fastreg.sources.tables.batches import Batch, Batches
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.layout import Layout

_EXACT_INTEGERS = 2.0**53  # from here on, a double cannot hold every integer
_NARROW = 48  # values a row, up to which reading is the larger job and DuckDB needs the other cores
_FAR = 750.0  # stands for an infinite effect: its exponential is exactly 0 or infinite
IN_MEMORY_VALUES = 1 << 22  # a table this small is read once and kept for the fit


class Keys(NamedTuple):
    """The columns whose levels label the rows, by their role."""

    clusters: Sequence[Column] = ()
    by: Sequence[Column] = ()
    absorbed: Sequence[Column] = ()

    @property
    def columns(self) -> list[Column]:
        return [*self.clusters, *self.by, *self.absorbed]


NO_KEYS = Keys()


class TableSource(Source):
    def __init__(
        self,
        batches: Batches,
        layout: Layout,
        labels: bool,
        keys: Keys = NO_KEYS,
        effects: Sequence[np.ndarray] = (),
        null_effects: Sequence[np.ndarray] = (),
    ) -> None:
        """The rows carry the codes of the `keys`. The `effects` of the absorbed columns join the offset.

        Their sum is determined only for the rows whose `null_effects` add to 0.
        """
        self.null_effects = null_effects
        self.batches, self.layout, self.labels, self.keys, self.effects = batches, layout, labels, keys, effects
        self.reader, self.n_jobs = batches.reader, batches.reader.n_jobs
        self.used = self.dropped = 0  # rows, on the last whole pass
        self._begun: Iterator[Rows] | None = None
        self._head: Rows | None = None

    @cached_property
    def terms(self) -> np.ndarray:
        return self.layout.terms

    def read(self, *extras: Column) -> Iterator[Batch]:
        return self.batches.read([*self.layout.inputs, *extras], self.layout.features)

    def encode(self, batch: Batch, *, targets: bool) -> tuple[Batch, Rows | None]:
        """The batch less the rows on which the formula or the effects are undefined, and its rows, if any are left."""
        layout, values, n = self.layout, batch.values, batch.count
        bad: list[np.ndarray] = []  # masks of the rows to leave out
        if not n:
            return batch, None

        def require(fine: np.ndarray, fault: str, advice: str = "") -> None:
            if not fine.all():
                if not advice or self.batches.missing == "error":
                    raise ValueError(f"{fault} in {batch.place(int(fine.argmin()))}.{advice}")
                bad.append(~fine)

        def computed(part: Part) -> np.ndarray:
            found = layout.evaluated(values, n, part.node)
            if part.node.operation != "column":
                advice = " Pass missing='drop' to leave such rows out."
                require(np.isfinite(np.atleast_2d(found)).all(axis=0), f"{part.label} is not a finite number", advice)
            return found

        if layout.exposure:
            exposure = values[layout.exposure.name, "number"]
            require(exposure > 0, f"Column {layout.exposure.name!r} is the exposure, but is not positive")
        terms, offsets = layout.design_terms(values, computed), list(map(computed, layout.offset_parts))
        if self.effects:
            each = self._looked_up(self.effects, batch)
            with np.errstate(invalid="ignore"):
                total = np.where(np.isinf(each).any(axis=0), np.nansum(each, axis=0), each.sum(axis=0))
            require(
                ~np.isnan(total),
                "The fit has no effect for a level",
                " Pass missing='drop' to leave such rows without a prediction.",
            )
            if self.null_effects and not (fine := self._determined(batch) | ~np.isfinite(total)).all():
                self._warn_of_components(batch, fine)
                bad.append(~fine)
            offsets.append(np.where(np.isinf(total), np.sign(total) * _FAR, total))
        y = computed(layout.formula.response) if targets and layout.formula and layout.responses else None
        if bad:
            return self.encode(batch.without(np.any(bad, axis=0)), targets=targets)
        return batch, self._rows(batch, terms, offsets, y, targets=targets)

    def _weights(self, batch: Batch) -> np.ndarray:
        if not (column := self.layout.weight):
            return EMPTY
        weight = np.ascontiguousarray(batch.values[column.name, "number"], dtype=np.float64)
        if not (fine := weight >= 0).all():
            fault = f"Column {column.name!r} holds the weights, but has {weight.min():g}, which is negative,"
            raise ValueError(f"{fault} in {batch.place(int(fine.argmin()))}.")
        return weight

    def _rows(
        self, batch: Batch, terms: list[Term], offsets: list[np.ndarray], y: np.ndarray | None, *, targets: bool
    ) -> Rows:
        values, n = batch.values, batch.count
        weight = self._weights(batch) if targets else EMPTY
        design = side_by_side(terms, n)
        threads = 1 if design.shape.stored <= _NARROW * n and self.reader.frame is None else self.n_jobs
        rows = Rows(design, self._targets(batch, y) if targets else np.empty((n, 0)), weight, self.terms, threads)
        if offsets:
            rows.offset = np.sum(offsets, axis=0, dtype=np.float64)
        if targets:
            codes = [np.array([values[key.name, "key"] for key in role]).T if role else None for role in self.keys]
            rows.clusters, rows.by_levels, rows.effect_levels = codes
        return rows

    def _looked_up(self, effects: Sequence[np.ndarray], batch: Batch) -> np.ndarray:
        """Absorbed columns × rows."""
        codes = (batch.values[column.name, "key"] for column in self.layout.absorbed)
        return np.array([own[each] for own, each in zip(effects, codes, strict=True)])

    def _determined(self, batch: Batch) -> np.ndarray:
        return np.abs(self._looked_up(self.null_effects, batch).sum(axis=0)) <= UNDETERMINED * len(self.null_effects)

    def _warn_of_components(self, batch: Batch, fine: np.ndarray) -> None:
        if self.batches.missing != "drop":
            warn(RankWarning(
                f"No training rows connect the absorbed levels of {batch.place(int(fine.argmin()))}, so the sum of "
                "their effects is not determined. Such rows have no prediction."
            ))  # fmt: skip

    def _targets(self, batch: Batch, computed: np.ndarray | None) -> np.ndarray:
        target = self.layout.target
        y = batch.values[target.name, target.kind] if computed is None else computed
        if y.ndim > 1:
            raise ValueError(f"The left side of the formula, {target.name}, must be one column.")
        if target.kind == "text":
            return np.array(list(self.batches.places[target.name, "text"]))[y]
        y = np.ascontiguousarray(y, dtype=np.float64)
        return _whole_labels(y, target.name, self.reader.types.get(target.name) == "BOOLEAN") if self.labels else y

    def _read(self) -> Iterator[Rows]:
        used = dropped = 0
        for whole in self.read(*self.layout.extras, *self.keys.columns):
            batch, rows = self.encode(whole, targets=True)
            dropped += batch.size - batch.count - batch.blank
            if rows is not None:
                rows.first_row, used = used, used + rows.n_rows
                rows.place = ", counting the rows in use from 0"
                yield rows
        if not used:
            why = f": each of its {dropped:,} lacks some value. Leave out the emptiest columns with drop="
            raise ValueError(f"There are no rows to use in {self.reader.label}{why * bool(dropped)}.")
        self.used, self.dropped = used, dropped

    def chunks(self) -> Iterator[Rows]:
        begun, self._begun = self._begun, None
        return begun or self._read()

    def head(self) -> Rows:
        if self._head is None:
            first = next(self._read())
            self._head = first.take(np.arange(0, first.n_rows, first.n_rows // 256 + 1))
        return self._head

    def gathered(self, most_values: float = IN_MEMORY_VALUES) -> Source:
        """The rows in memory, if they are few or a frame's. Otherwise this source, whose first pass goes on."""
        chunks, kept, values = self._read(), [], 0
        for chunk in chunks:
            kept.append(chunk)
            if (values := values + chunk.stored) > most_values and self.reader.frame is None:
                self._head = kept[0].take(np.arange(0, kept[0].n_rows, kept[0].n_rows // 256 + 1))
                self._begun = itertools.chain(_emptying(kept), chunks)
                return self
        whole = joined(kept)
        whole.n_jobs = self.n_jobs
        return whole


def _emptying(chunks: list[Rows]) -> Iterator[Rows]:
    while chunks:
        yield chunks.pop(0)


def _whole_labels(y: np.ndarray, name: str, boolean: bool) -> np.ndarray:
    if np.abs(y).max(initial=0) >= _EXACT_INTEGERS:
        raise ValueError(
            f"Column {name!r} has labels past 2^53, which would merge if they were read as numbers. "
            f"Pass categorical=[{name!r}] to read them as they are written."
        )
    return y.astype(bool if boolean else np.int64) if (y == np.round(y)).all() else y
