"""Batches of a table's columns as numbers and level codes, with missing values refused, filled or marked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.kernels.levels import recode
from fastreg.runtime.progress import progress_bar
from fastreg.sources.tables.columns import MISSING, Column, distinct, numbers, read_columns, refuse_marks
from fastreg.sources.tables.numbering import Numbering
from fastreg.sources.tables.panel import Values
from fastreg.sources.tables.reader import Reader

_BATCH_VALUES = 1 << 20  # values in a batch: 8 MB, which outweighs the Python around it
_YEAR_100 = -683_003  # in days since 1970; DuckDB reads 14/01/20 under %Y as the year 20
MISSING_POLICIES = ("error", "drop", "fill")


@dataclass(eq=False)
class Batch:
    """`values` hold the `rows` that can be used, out of `size`. `kept` columns hold all."""

    values: Values
    kept: list[Any]
    first: int  # its number in the table
    size: int
    rows: np.ndarray | None = None  # None is all
    blank: int = 0  # of the others, those that are wholly empty
    # A mask of the rows whose lags are undefined, which are dropped whatever they hold.
    lacks_neighbour: Any = np.False_

    @property
    def count(self) -> int:
        return self.size if self.rows is None else self.rows.size

    def place(self, row: int) -> str:
        return f"data row {self.first + (row if self.rows is None else self.rows[row]) + 1:,}"

    def without(self, bad: np.ndarray) -> Batch:
        kept = np.flatnonzero(~bad)
        values = {key: each[kept] for key, each in self.values.items()}
        return Batch(
            values, self.kept, self.first, self.size, kept if self.rows is None else self.rows[kept], self.blank
        )


class Batches:
    def __init__(self, reader: Reader, missing: str, verbose: bool, training: bool) -> None:
        """In `training`, a key's levels are numbered as they come."""
        self.reader, self.missing, self.verbose, self.training = reader, missing, verbose, training
        self.declared: Collection[str] = ()  # keys whose levels the user vouches for
        self.places: dict[tuple[str, str], dict[str, int]] = {}  # for the columns whose levels are known
        self.numberings = defaultdict[tuple[str, str], Numbering](Numbering)  # for the others
        # Values such as lags, which are known for every row of the table. Rows where one is NaN are dropped.
        self.supplied: Values = {}

    def read(self, columns: Sequence[Column], fillable: Sequence[Column] = ()) -> Iterator[Batch]:
        reader, first = self.reader, 0
        columns = _distinct(columns)
        supplied = {
            key: self.supplied[key] for column in columns if (key := (column.name, column.kind)) in self.supplied
        }
        columns = [column for column in columns if (column.name, column.kind) not in supplied]
        counting = not columns  # a formula such as y ~ 1 needs only the number of rows
        columns = columns or [Column(next(iter(reader.types)), "kept")]
        features = {column.name for column in fillable}
        fillable, names = fillable if self.missing == "fill" else (), {column.name for column in columns}
        # Parquet is spared this test, which would read columns that nothing else needs.
        unused = [] if reader.format == "parquet" else [name for name in reader.types if name not in names]
        test = (
            [" AND ".join(f"{reader.column(name)} IS NULL" for name in unused)]
            if unused and reader.frame is None
            else []
        )
        with progress_bar(self.verbose, unit=" rows", unit_scale=True) as advance:
            for arrays in read_columns(reader, columns, max(2048, _BATCH_VALUES // len(columns)), *test):
                batch, gaps = Batch({}, [], first, len(arrays[0])), dict[int, np.ndarray]()
                own = {key: values[first : first + batch.size] for key, values in supplied.items()}
                if undefined := [np.isnan(values) for (_, kind), values in own.items() if kind == "number"]:
                    batch.lacks_neighbour = np.any(undefined, axis=0)
                for k, (column, array) in enumerate(zip(columns, arrays, strict=False)):
                    if column.kind == "kept":
                        batch.kept += [] if counting else [array]
                        continue
                    values, gap = (self._codes if column.coded else self._numbers)(column, array, batch)
                    batch.values[column.name, column.kind] = values
                    if gap is not None:
                        gaps[k] = gap
                blank = np.zeros(batch.size, dtype=bool)
                if gaps and len(gaps) == len(batch.values) and (blank := np.all(list(gaps.values()), axis=0)).any():
                    blank &= arrays[-1].to_numpy(zero_copy_only=False) if test else self._all_null(unused)
                for k, column in enumerate(columns):
                    if any(column is each for each in fillable) and _fill(column, batch.values, gaps.get(k)):
                        gaps.pop(k, None)
                batch.values |= own
                yield self._complete(batch, {columns[k].name: gap for k, gap in gaps.items()}, blank, features)
                first += batch.size
                advance(batch.size)
        for column in columns:
            if self.training and column.kind == "key" and column.name not in self.declared:
                refuse_marks(column.name, self.numberings[column.name, "key"].levels)

    def whole(self, columns: Sequence[Column]) -> Values:
        """Every row of these columns. A missing number is NaN, and a missing level −1."""
        columns, first = _distinct(columns), 0
        pieces: list[list[np.ndarray]] = [[np.empty(0, np.int32 if each.coded else float)] for each in columns]
        for arrays in read_columns(self.reader, columns, max(2048, _BATCH_VALUES // len(columns))):
            batch = Batch({}, [], first, len(arrays[0]))
            for column, array, own in zip(columns, arrays, pieces, strict=True):
                own.append((self._codes if column.coded else self._numbers)(column, array, batch)[0])
            first += batch.size
        return {(column.name, column.kind): np.concatenate(own) for column, own in zip(columns, pieces, strict=True)}

    def forget_levels(self) -> None:
        self.places.clear()
        self.numberings.clear()

    def _all_null(self, names: list[str]) -> Any:
        return np.all([self.reader.stored(name).is_null().to_numpy() for name in names], axis=0)

    def _complete(self, batch: Batch, gaps: dict[str, np.ndarray], blank: np.ndarray, features: set[str]) -> Batch:
        excused = blank | batch.lacks_neighbour
        if not gaps and not excused.any():
            return batch
        incomplete = np.any([excused, *gaps.values()], axis=0)
        if self.missing == "error" and (refused := incomplete & ~excused).any():
            row = int(refused.argmax())
            name = next(name for name, gap in gaps.items() if gap[row])
            how = "out"
            if name in features:
                how += f", missing='fill' to fill it in, or drop=[{name!r}] to fit without the column"
            raise ValueError(
                f"Column {name!r} has a missing value in {batch.place(row)}. "
                f"Pass missing='drop' to leave such rows {how if self.training else 'without a prediction'}."
                + (
                    " If it is a note below the table, pass rows=."
                    if refused[-1] and self.reader.format != "frame"
                    else ""
                )
            )
        batch.blank = int(np.count_nonzero(blank))
        return batch.without(incomplete)

    def _numbers(self, column: Column, array: Any, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """The values, and which are missing if any is."""
        values = numbers(column, array, self.reader.dialect)
        if column.kind == "date" and self.reader.parses_dates(column.name) and (early := values < _YEAR_100).any():
            raise ValueError(
                f"Column {column.name!r} has a year of two digits in {batch.place(int(early.argmax()))}, where "
                "date_format or the other rows have four. Write all its dates in one way."
            )
        if values.dtype.kind != "f" or (finite := np.isfinite(values)).all():
            return values, None
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"Column {column.name!r} is infinite in {batch.place(int(infinite.argmax()))}. "
                f"If that marks a missing value, pass na=['{values[infinite][0]}']."
            )
        return values, ~finite

    def _codes(self, column: Column, array: Any, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's level, or −1 where it is missing or new."""
        found, key = distinct(array, self.reader.dialect.na), (column.name, column.kind)
        levels, codes, new = found.levels, found.codes, list[int]()
        if not column.levels:  # a key, or labels
            table: Any = self.numberings[key].places_of(found)
        else:
            if (places := self.places.get(key)) is None:
                places = self.places[key] = column.places
            table = [places.get(level or "", -1) for level in levels]
            new = [k for k, level in enumerate(levels) if table[k] < 0 and level is not None]
            if new and self.missing == "error" and (refused := np.isin(codes, new) & ~batch.lacks_neighbour).any():
                raise ValueError(
                    f"Column {column.name!r} has the level {levels[codes[refused.argmax()]]!r} in "
                    f"{batch.place(int(refused.argmax()))}, which the fit never saw. "
                    "Pass missing='drop' to leave such rows without a prediction."
                )
        lookup, values = np.array(table, dtype=np.int32), np.empty(batch.size, dtype=np.int32)
        recode(codes, lookup, values)
        return values, values < 0 if found.gaps or new else None


def _distinct(columns: Sequence[Column]) -> list[Column]:
    """The first of each name and kind."""
    return list({(column.name, column.kind): column for column in reversed(columns)}.values())[::-1]


def _fill(column: Column, values: Values, gap: np.ndarray | None) -> bool:
    """Returns whether nothing is missing now. A level that is new counts as missing."""
    own = values[column.name, column.kind]
    if not column.coded:
        values[column.name, "gap"] = np.zeros(own.size, dtype=bool) if gap is None else gap
    stand_in = column.fill if not column.coded else column.levels.index(MISSING) if MISSING in column.levels else None
    if gap is not None and stand_in is not None:
        values[column.name, column.kind] = np.where(gap, own.dtype.type(stand_in), own)
    return stand_in is not None
