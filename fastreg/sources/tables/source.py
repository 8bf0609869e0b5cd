"""A table as a `Source`: batches of its columns, encoded, with missing values refused or dropped."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.vectors import NO_WEIGHT, as_weights
from fastreg.kernels.products import copy_finite
from fastreg.problem.rows import Rows, Source, joined
from fastreg.runtime.progress import progress_bar
from fastreg.sources.tables.columns import Column, distinct, numbers
from fastreg.sources.tables.reader import Reader

_BATCH_VALUES = 1 << 20
_EXACT_INTEGERS = 2.0**53
_NARROW = 48  # terms, up to which reading is the larger job and DuckDB needs the other cores
IN_MEMORY_VALUES = 1 << 22  # a table this small is read once and kept for the fit


@dataclass(eq=False)
class Layout:
    """The columns of a fit. A text `target` holds classes."""

    features: list[Column]
    target: Column
    weight: Column | None
    date_formats: list[str]

    @property
    def extras(self) -> list[Column]:
        """What a fit reads beside the features."""
        return [self.target, *filter(None, [self.weight])]

    @property
    def terms(self) -> np.ndarray:
        return np.array([term for column in self.features for term in column.terms], dtype=object)


class TableSource(Source):
    def __init__(self, reader: Reader, layout: Layout, drop: bool, verbose: bool, labels: bool) -> None:
        self.reader, self.layout, self.drop, self.verbose, self.labels = reader, layout, drop, verbose, labels
        self.n_jobs, self.terms = reader.n_jobs, layout.terms
        self.used = self.dropped = 0  # rows, on the last whole pass
        self._begun: Iterator[Rows] | None = None
        self._head: Rows | None = None

    def encoded(self, extras: list[Column]) -> Iterator[tuple[np.ndarray, list[np.ndarray], np.ndarray, np.ndarray]]:
        """For each batch: X, the `extras`, and which rows are incomplete, and which of those wholly empty.

        The next batch overwrites X, since fresh memory would cost more than the fit does.
        """
        reader, features = self.reader, self.layout.features
        columns = [*features, *extras]
        expressions, names = [column.expression(reader) for column in columns], {column.name for column in columns}
        # Parquet is spared this test, which would read columns that nothing else needs.
        unused = [] if reader.format == "parquet" else [name for name in reader.types if name not in names]
        expressions += [" AND ".join(f"{reader.column(name)} IS NULL" for name in unused)] * bool(unused)
        places = [column.places for column in features]
        widths = [len(column.terms) for column in columns]
        rows, offset = max(2048, _BATCH_VALUES // (self.terms.size + 1)), 0
        buffer = np.empty((self.terms.size + len(extras), rows)).T
        with progress_bar(self.verbose, unit=" rows", unit_scale=True) as advance:
            for batch in reader.batches(expressions, rows):
                if not (n := batch.num_rows):
                    continue
                X, at, gaps, others = buffer[:n, : self.terms.size], 0, {}, []
                for k, (column, array) in enumerate(zip(columns, batch.columns, strict=False)):
                    inside = k < len(features)
                    if column.kind != "text":
                        values = buffer[:n, at if inside else k - len(columns)]
                        gap = self._copy_numbers(column, array, values, offset)
                    else:
                        values, gap = self._levels(column, array, places[k] if inside else None, offset)
                    if gap is not None:
                        gaps[k] = gap
                    if not inside:
                        others.append(values)
                    elif column.kind == "text":
                        X[:, at : at + widths[k]] = 0.0
                        hot = np.flatnonzero(values >= column.first)
                        X[hot, at - column.first + values[hot].astype(np.intp, copy=False)] = 1.0
                    at += widths[k]
                incomplete = empty = np.zeros(n, dtype=bool)
                if gaps:
                    incomplete = np.any(list(gaps.values()), axis=0)
                    if len(gaps) == len(columns):
                        empty = np.all(list(gaps.values()), axis=0)
                        empty &= batch.columns[-1].to_numpy(zero_copy_only=False) if unused else True
                    if not self.drop and (refused := incomplete & ~empty).any():
                        row = int(refused.argmax())
                        name = next(columns[k].name for k, gap in gaps.items() if gap[row])
                        how = (
                            f"out, or drop=[{name!r}] to fit without the column"
                            if self.layout.target in extras
                            else "without a prediction"
                        )
                        raise ValueError(
                            f"Column {name!r} has a missing value in data row {offset + row + 1:,}. "
                            f"Pass missing='drop' to leave such rows {how}."
                        )
                yield X, others, incomplete, empty
                offset += n
                advance(n)

    def _copy_numbers(self, column: Column, array: Any, out: np.ndarray, offset: int) -> np.ndarray | None:
        """Returns which are missing, if any is."""
        if copy_finite(np.ascontiguousarray(numbers(column.name, array, self.reader), dtype=np.float64), out):
            return None
        if (infinite := np.isinf(out)).any():
            raise ValueError(
                f"Column {column.name!r} is infinite in data row {offset + infinite.argmax() + 1:,}. "
                f"If that marks a missing value, pass na=['{out[infinite][0]}']."
            )
        return np.isnan(out)

    def _levels(
        self, column: Column, array: Any, places: dict[str, int] | None, offset: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Level numbers, or without `places` the labels; and which are missing, if any is."""
        levels, codes = distinct(array, self.reader.dialect.na)
        if places is None:
            values = np.array([level or "" for level in levels])[codes]
            gap = np.array([not level for level in levels])[codes]
        else:
            unseen = [k for k, level in enumerate(levels) if level is not None and level not in places]
            if unseen and not self.drop:
                raise ValueError(
                    f"Column {column.name!r} has the level {levels[unseen[0]]!r} in data row "
                    f"{offset + (codes == unseen[0]).argmax() + 1:,}, which the fit never saw. "
                    "Pass missing='drop' to leave such rows without a prediction."
                )
            values = np.array([places.get(level or "", -1) for level in levels])[codes]
            gap = values < 0
        return values, gap if gap.any() else None

    def _read(self) -> Iterator[Rows]:
        target, weight, used, dropped = self.layout.target, self.layout.weight, 0, 0
        stored = self.reader.types
        threads = 1 if self.terms.size <= _NARROW else self.n_jobs
        single = any(stored[column.name] == "FLOAT" for column in self.layout.features)
        for X, others, incomplete, empty in self.encoded(self.layout.extras):
            if incomplete.any():
                X, others = X[~incomplete], [values[~incomplete] for values in others]
                dropped += int(np.count_nonzero(incomplete & ~empty))
            y = others[0]
            if weight and others[1].min(initial=0) < 0:
                raise ValueError(
                    f"Column {weight.name!r} holds the weights, but has {others[1].min():g}, which is negative."
                )
            if self.labels and target.kind == "number":
                y = _whole_labels(y, target.name, stored[target.name] == "BOOLEAN")
            if len(X):
                chunk = Rows(X, y, as_weights(others[1], len(X)) if weight else NO_WEIGHT, self.terms, threads)
                chunk.first_row, chunk.single_precision, used = used, single, used + len(X)
                yield chunk
        if not used:
            why = f": each of its {dropped:,} lacks some value. Leave out the emptiest columns with drop=" * bool(
                dropped
            )
            raise ValueError(f"There are no rows to use in {self.reader.label}{why}.")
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
        """The rows in memory, if they are few. Otherwise this source, whose first pass goes on from here."""
        chunks, kept, values = self._read(), [], 0
        for chunk in chunks:
            kept.append(
                chunk.replace(
                    X=chunk.design.dense().copy("F"),
                    y=chunk.y[:, 0].copy(),
                    weight=chunk.weight.copy(),
                    names=self.terms,
                )
            )
            if (values := values + chunk.stored) > most_values:
                self._head = kept[0].take(np.arange(0, kept[0].n_rows, kept[0].n_rows // 256 + 1))
                self._begun = itertools.chain(iter(kept), chunks)
                return self
        whole = joined(kept)
        whole.n_jobs = self.n_jobs
        return whole


def _whole_labels(y: np.ndarray, name: str, boolean: bool) -> np.ndarray:
    if np.abs(y).max(initial=0) >= _EXACT_INTEGERS:
        raise ValueError(
            f"Column {name!r} has labels past 2^53, which would merge if they were read as numbers. "
            f"Pass categorical=[{name!r}] to read them as they are written."
        )
    return y.astype(bool if boolean else np.int64) if (y == np.round(y)).all() else y


def prune_levels(source: TableSource) -> None:
    """Forget levels that occur only in rows which are dropped or weigh nothing: they would be columns of zeros."""
    present: Any = source.reduce(lambda chunk: chunk.counted().design.dense().any(axis=0))
    at = 0
    for column in source.layout.features:
        found, at = present[at : at + len(column.terms)], at + len(column.terms)
        column.levels = list(itertools.compress(column.levels, found))
