"""How one column becomes numbers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastreg.kernels.levels import mark_codes
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import parallel_map
from fastreg.sources.tables.dialect import Dialect
from fastreg.sources.tables.reader import Reader

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*|BOOLEAN|\"NULL\"")
_TEMPORAL = re.compile(r"(DATE|TIME|INTERVAL)[A-Z_ ]*")
_TEXT = re.compile(r"VARCHAR|UUID|ENUM\(.*\)", re.DOTALL)
_WHOLE = re.compile(r"^(-?\d+)\.0+$")
_ANY_WHOLE = re.compile(r"\|-?\d+\.0+\|")  # the same, among texts that are joined by bars
_TIDY_RUN = 64  # levels that are checked together, so that a few untidy ones do not send all through a loop
ISO_DATE = r"\d{4}-\d\d?-\d\d?([ T]\d\d?:[\d:.]+ ?(Z|UTC|GMT|[-+][\d:]+|[A-Z][a-z]+/[\w/]+)?)?"
ZONE_LETTERS = r":\d\d(\.\d+)? ?[A-Z]{3,5}$"  # such as BST, CST and IST, each of which names several zones
ZONE_ADVICE = "Letters can stand for several time zones. Write an offset such as +01:00, or use UTC."
_MARKS = frozenset(
    {"na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?", "-"}
)  # by which programs write a missing value
_SPELLINGS = frozenset({*_MARKS, *map(str.upper, _MARKS), "NaN"})
_THREADED_ROWS = 30_000  # numbering the levels of fewer rows takes less time than a round trip to a thread
MISSING = "(missing)"  # the level, or the indicator, that missing="fill" adds
_WRITTEN = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−])?(?P<before>[$€£¥])? ?(?P<late>-)?"
    r"(?P<digits>[\d.,][\d.,' ]*?) ?(?P<after>[$€£¥%])?(?(open)\))",
    re.ASCII,
)
BOOLEAN_TWINS = {"true": "1", "false": "0", "1": "true", "0": "false"}


def kind_of(name: str, sql_type: str) -> str:
    for kind, pattern in ("number", _NUMERIC), ("date", _TEMPORAL), ("text", _TEXT):
        if pattern.fullmatch(sql_type):
            return kind
    raise ValueError(
        f"Column {name!r} has the type {sql_type}, which is not a number, a date or text. Leave it out with drop=."
    )


def level_of(text: str) -> str:
    """One spelling for a level, whether it came from a CSV file, a float or a Boolean."""
    text = (text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")).strip()
    if "." in text:
        return _WHOLE.sub(r"\1", text)
    return text.lower() if text.lower() in ("true", "false") else text


def as_number(text: str, decimal: str = ".") -> float | None:
    if "_" in text or not text.isascii() or (decimal != "." and "." in text):
        return None
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return None


class Written(NamedTuple):
    """A number as a spreadsheet shows it."""

    value: float
    unit: str
    grouped: bool  # it has a mark between thousands
    ambiguous: bool  # which could be a decimal mark instead


def as_written(text: str, decimal: str) -> Written | None:
    """Such as "1,234.50", "$1,200", "(35)" or "-1.25%", which is −0.0125."""
    if (plain := as_number(text, decimal)) is not None:
        return Written(plain, "", False, False)
    if not (found := _WRITTEN.fullmatch(text.replace("\u202f", " "))):
        return None
    whole, point, fraction = found["digits"].partition(decimal)
    grouped = re.fullmatch(r"[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*", whole)
    if (value := as_number((whole.replace(grouped[1], "") if grouped else whole) + point + fraction, decimal)) is None:
        return None
    unit = found["before"] or found["after"] or ""
    sign = -1 if found["open"] or found["late"] or found["sign"] in ("-", "−") else 1
    ambiguous = bool(
        grouped and grouped[1] in ".," and not (grouped[2] or point or (found["before"] and decimal == "."))
    )
    return Written(sign * value / (100 if unit == "%" else 1), unit, bool(grouped), ambiguous)


@pickled_by_name
@dataclass
class Column:
    """A "number"; a "date", in days since 1970; "text", with an indicator for each of ``levels[first:]``; a "key",
    whose levels get no columns; or one that is "kept" as it is.

    A key may combine several `parts`. Its levels are then the rows of `cells`, which hold a code of each part.
    """

    name: str
    kind: str
    levels: list[str] = field(default_factory=list)
    first: int = 0
    grouped: bool = False  # its numbers are known to have marks between thousands
    fill: float | None = None  # the mean, if that stands in for a missing number
    marked: bool = False  # whether missing numbers have an indicator
    parts: tuple[Column, ...] = ()
    cells: np.ndarray | None = field(default=None, compare=False)
    slopes: tuple[Column, ...] = ()  # the numbers on which each level of an absorbed key has a slope

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The table's columns that it is made from."""
        return *(self.parts or [self]), *self.slopes

    @property
    def n_levels(self) -> int:
        return len(self.levels if self.cells is None else self.cells)

    @property
    def coded(self) -> bool:
        return self.kind in ("text", "key")

    @property
    def places(self) -> dict[str, int]:
        """Each level's number. Where the levels are true and false, 1 and 0 stand for them, and the other way round."""
        places = {level: k for k, level in enumerate(self.levels)}
        if places.keys() <= BOOLEAN_TWINS.keys():
            return {BOOLEAN_TWINS[level]: k for level, k in places.items()} | places
        return places

    def expression(self, reader: Reader) -> str:
        name, stored = reader.column(self.name), reader.types[self.name]
        if self.kind == "kept":
            return name
        found = kind_of(self.name, stored)
        if self.coded or (self.kind, found) == ("number", "text"):
            return f"CAST({name} AS VARCHAR)"
        if found == "text":  # an empty column, or dates held as text; a bare cast would put 01/02/20 in the year 1
            text, pattern = f"trim(CAST({name} AS VARCHAR))", "getvariable('pattern')"
            return (
                f"epoch(CASE WHEN list_contains(getvariable('marks'), {text}) THEN NULL "
                f"WHEN regexp_full_match({text}, '{ISO_DATE}') AND try_strptime({text}, {pattern}) IS NULL "
                f"THEN CAST({text} AS TIMESTAMPTZ) "
                f"WHEN regexp_matches({text}, '{ZONE_LETTERS}') AND {text}[-3:] NOT IN ('UTC', 'GMT') "
                f"THEN error({text} || ': {ZONE_ADVICE}') ELSE strptime({text}, {pattern}) END) / 86400"
            )
        if found != self.kind:
            raise ValueError(f"Column {self.name!r} held {self.kind}s in the fit, but holds {found}s here.")
        if self.kind == "date":
            return f"epoch({name}) / 86400"
        return name if stored == "FLOAT" else f"CAST({name} AS DOUBLE)"


def read_columns(
    reader: Reader, columns: Sequence[Column], rows: int, *more: str, limit: int | None = None
) -> Iterator[list[Any]]:
    """Batches of Arrow arrays for `columns`, and for `more` SQL. A frame is one batch, read where it lies."""
    if reader.frame is None:
        expressions = [*(column.expression(reader) for column in columns), *more]
        yield from (batch.columns for batch in reader.batches(expressions, rows, limit) if batch.num_rows)
        return
    import pyarrow

    frame = reader.frame[:limit]
    arrays = [reader.stored(column.name)[:limit] for column in columns]
    if hard := [k for k, column in enumerate(columns) if not _is_plain(column, arrays[k].type)]:
        batches = list(reader.batches([columns[k].expression(reader) for k in hard], rows, limit))
        for place, k in enumerate(hard if batches else []):
            arrays[k] = pyarrow.chunked_array([batch.column(place) for batch in batches])
    if frame.num_rows:
        n_jobs = reader.n_jobs if frame.num_rows > _THREADED_ROWS else 1
        yield parallel_map(lambda k: _in_one_piece(columns[k], arrays[k]), range(len(columns)), n_jobs)


def _in_one_piece(column: Column, chunks: Any) -> Any:
    """Levels are also numbered here, where threads can share that work."""
    import pyarrow

    pieces = [chunk for chunk in chunks.chunks if len(chunk)]
    if len(pieces) > 1 and any(hasattr(piece, "dictionary") and piece.dictionary.null_count for piece in pieces):
        pieces = [piece.dictionary_decode() for piece in pieces]  # Arrow cannot merge such dictionaries
    array = pieces[0] if len(pieces) == 1 else pyarrow.concat_arrays(pieces)
    return _encoded(array) if column.coded else array


def _encoded(array: Any) -> Any:
    return array if hasattr(array, "dictionary") else array.dictionary_encode()


def _is_plain(column: Column, stored: Any) -> bool:
    """Whether an Arrow type needs no SQL to become that column."""
    kind = str(getattr(stored, "value_type", stored)) if str(stored).startswith("dictionary") else str(stored)
    plain = re.fullmatch(r"u?int\d+|double|bool|(large_)?string", kind) is not None
    if column.kind == "number":
        return (plain or kind == "float") and (kind == str(stored) or kind.endswith("string"))
    return column.kind == "kept" or (plain and column.coded)


class Distinct(NamedTuple):
    levels: list[str | None]  # None where the value is missing, or no row has it
    codes: np.ndarray  # each row's place among them
    gaps: list[int]  # the places of the missing values that some row has
    all_differ: bool  # whether it is known that the levels do, and that only the last is None


def _are_tidy(values: list[str]) -> bool:
    """Whether `level_of` is sure to leave them as they are."""
    text = "|".join(["", *values, ""])
    if "\xa0" in text or not unicodedata.is_normalized("NFC", text) or list(map(str.strip, values)) != values:
        return False
    lower = text.lower()
    return not ("|true|" in lower or "|false|" in lower or ("." in text and _ANY_WHOLE.search(text)))


def _level_or_none(value: Any, na: tuple[str, ...], as_levels: bool) -> str | None:
    text = "" if value is None or value != value else str(value).strip()
    spelt = level_of(text) if as_levels or not text.endswith(".000") else text
    return None if not text or text in na or spelt in na else spelt


def distinct(array: Any, na: tuple[str, ...], *, as_levels: bool = True) -> Distinct:
    """A dictionary array keeps its codes. Only `as_levels` are "7.000" and "7" one thing: the first may be 7,000."""
    encoded = _encoded(array)
    size, indices = len(encoded.dictionary), encoded.indices
    codes = (indices.cast("int32").fill_null(size) if indices.null_count else indices).to_numpy()
    codes = codes if codes.dtype in (np.int8, np.int16) else codes.astype(np.int32, copy=False)
    seen = np.zeros(size + 1, dtype=np.int64)
    if not mark_codes(codes, seen):
        raise ValueError("A column of categories has codes that stand for no category.")
    values, levels, as_stored = encoded.dictionary.to_pylist(), list[str | None](), True
    if "int" in str(encoded.dictionary.type) and not (na or encoded.dictionary.null_count):
        levels += map(str, values)
    else:
        may_be_tidy = "string" in str(encoded.dictionary.type) and not na
        for first in range(0, size, _TIDY_RUN):
            some = values[first : first + _TIDY_RUN]
            if may_be_tidy and all(some) and _are_tidy(some):
                levels += some
            else:
                levels += [_level_or_none(value, na, as_levels) for value in some]
                as_stored = False
    gaps = [] if all(levels) else [k for k, level in enumerate(levels) if level is None and seen[k]]
    gaps += [size] if seen[size] else []
    levels.append(None)
    for k in np.flatnonzero(seen == 0).tolist():
        levels[k] = None
    all_differ = bool(seen[:size].all())
    if all_differ and (encoded is array or not as_stored):  # Arrow allows a dictionary to hold a value twice
        all_differ = len(set(levels)) == size + 1
    return Distinct(levels, codes, gaps, all_differ)


def stray_mark(levels: Collection[str]) -> str | None:
    """A level such as NA, if all the others are numbers."""
    marks = sorted(_SPELLINGS.intersection(levels))
    if marks and len(marks) < len(levels) and all(level in marks or as_number(level) is not None for level in levels):
        return marks[0]
    return None


def refuse_marks(name: str, levels: Collection[str]) -> None:
    if mark := stray_mark(levels):
        raise ValueError(
            f"Column {name!r} holds numbers and also {mark!r}. If that marks a missing value, pass na=[{mark!r}]. "
            f"If it is a level, pass categorical=[{name!r}]."
        )


def _parsed(column: Column, levels: list[str | None], dialect: Dialect) -> list[float]:
    name, decimal = column.name, dialect.decimal
    levels = [BOOLEAN_TWINS[level] if level in ("true", "false") else level for level in levels]
    found = [as_written(level or "nan", decimal) for level in levels]
    for level, number in zip(levels, found, strict=True):
        if number is None:
            raise ValueError(
                f"Column {name!r} should hold numbers, but has {level!r}. If that marks a "
                f"missing value, pass it in na=. The decimal mark is set by decimal=, and is now {decimal!r}."
            )
        if number.ambiguous and not (column.grouped or dialect.thousands or shows_thousands(found)):
            raise ValueError(two_meanings(name, level or "", decimal))
    return [number.value for number in found if number]


def shows_thousands(found: Iterable[Written | None]) -> bool:
    return any(number and number.grouped and not number.ambiguous for number in found)


def two_meanings(name: str, example: str, decimal: str) -> str:
    mark = "," if decimal == "." else "."
    return (
        f"Column {name!r} holds numbers such as {example!r}, which can be read in two ways. "
        f"If {mark!r} marks thousands, pass thousands={mark!r}; if it marks decimals, pass decimal={mark!r}."
    )


def numbers(column: Column, array: Any, dialect: Dialect) -> np.ndarray:
    """An Arrow array as numbers, with NaN where a value is missing. It may be the table's own memory."""
    if "string" in str(array.type):
        levels, codes, *_ = distinct(array, dialect.na, as_levels=False)
        values = np.array(_parsed(column, levels, dialect), dtype=np.float64)[codes]
    else:
        values = (array.cast("float64") if str(array.type) == "bool" else array).to_numpy(zero_copy_only=False)
    marks = [number for mark in dialect.na if (number := as_number(mark.replace(",", "."))) is not None]
    return np.where(np.isin(values, np.array(marks, np.result_type(values, "f"))), np.nan, values) if marks else values
