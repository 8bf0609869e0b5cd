"""Decide what each column is, before a fit. Only tables with text or empty columns take a pass for it."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from fastreg.runtime.errors import listing, warn
from fastreg.sources.tables.columns import (
    ISO_DATE,
    ZONE_ADVICE,
    ZONE_LETTERS,
    Column,
    as_number,
    as_written,
    distinct,
    kind_of,
    level_of,
    numbers,
    read_columns,
    shows_thousands,
    stray_mark,
    two_meanings,
)
from fastreg.sources.tables.reader import Reader

_MANY_LEVELS = 5000  # after this many different values, a column of numbers or of identifiers has shown what it is
_ALL_DIFFERENT = 0.9  # the share of different values, in the rows so far, that marks an identifier early
_FIRST_ROWS = 2048  # the rows that are looked at first, to guess each column's kind
_FORMATTED = re.compile(r"[-+(]?[$€£]?\s?(\d{1,3}([,.' \xa0]\d{3})+|\d+)([.,]\d+)?\s?[%€$)]?")
_WITH_UNIT = re.compile(
    r"(?:(?:USD|EUR|GBP|Rs\.?) ?\d[\d,.]*|[-+]?\d[\d,.]* ?(?!(?:st|nd|rd|th)$)([^\d\s,.+-]\D{0,11}[23]?))"
)
_MOST_UNITS = 3  # more different endings are codes, such as the seats 12A to 12F
_ISO_PATTERNS = re.compile(r"%Y-%m-%d([ T]%H:%M.*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_DATED = re.compile(r"(\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d\d?, )\d{4}\b|\d+/\d\d?/\d\d\b")


@dataclass
class _Seen:
    filled: int = 0
    levels: set[str] = field(default_factory=set)
    closed: bool = False  # no more levels are collected


def survey(reader: Reader, names: Sequence[str], categorical: Sequence[str], labels: str | None) -> list[Column]:
    """The columns among `names` that are not wholly empty. `labels` names a column of classes."""
    reader.keep_as_text(categorical)
    kinds = {name: "text" if name in categorical else kind_of(name, reader.types[name]) for name in names}
    kinds.update({name: "text" for name in names if reader.types[name] == "BOOLEAN" and name != names[-1]})
    kinds.update({name: "date" for name in names if name in reader.iso_dates})
    columns = [Column(name, kind) for name, kind in kinds.items()]
    declared = {*categorical, labels, *(name for name in names if reader.types[name].startswith("ENUM"))}
    seen = _look(reader, [column for column in columns if column.kind != "text"], _FIRST_ROWS, declared)
    seen |= _look(
        reader, [column for column in columns if column.kind == "text" or not seen[column.name].filled], None, declared
    )
    columns, faults, decimal = [column for column in columns if seen[column.name].filled], [], reader.dialect.decimal
    for column in (column for column in columns if column.kind == "text"):
        levels = column.levels = sorted(seen[column.name].levels, key=_natural)
        if column.name in reader.categories:
            column.levels = _in_declared_order(levels, reader.declared_levels(column.name))
        if column.name in declared:
            _warn_of_marks(column, reader)
            continue
        if reader.dialect.date_format and all(_is_date(level, reader) for level in levels):
            column.kind, column.levels = "date", []  # even if it is all digits
            continue
        written = list(itertools.takewhile(bool, (as_written(level, decimal) for level in levels)))
        numeric = len(written) == len(levels)
        if numeric and column.name in reader.categories:  # the frame says that these numbers are codes
            continue
        if numeric and not any(re.match(r"0\d", level) for level in levels):
            faults.append(_number_fault(column, written, reader))
            column.kind, column.levels, column.grouped = "number", [], shows_thousands(written)
        elif all(_is_date(level, reader) for level in levels):
            column.kind, column.levels = "date", []
        elif fault := _date_fault(column, reader) or _fault(column, seen[column.name].filled, decimal):
            faults.append(fault)
        else:
            _warn_of_units(column)
            _warn_of_twins(column)
    if any(faults):
        raise ValueError(" ".join(list(filter(None, faults))[:3]))
    return columns


def _in_declared_order(levels: list[str], declared: list[Any]) -> list[str]:
    order = dict.fromkeys(level_of(str(level)) for level in declared)
    places = {level: place for place, level in enumerate(order)}
    return sorted(levels, key=lambda level: places.get(level, len(places)))


def _warn_of_marks(column: Column, reader: Reader) -> None:
    if column.name not in reader.categories and (mark := stray_mark(column.places)):
        warn(UserWarning(
            f"Column {column.name!r} holds numbers and also {mark!r}, which became a level. If that marks a missing "
            f"value, pass na=[{mark!r}]."
        ))  # fmt: skip


def _warn_of_twins(column: Column) -> None:
    """Levels such as "Oslo" and "oslo." are mostly slips of typing, but only the user can know."""
    first: dict[str, str] = {}
    for level in column.levels:
        twin = first.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if twin != level:
            warn(UserWarning(
                f"Column {column.name!r} has both {twin!r} and {level!r}, which count as different levels. "
                f"If they are one, spell them alike. If not, pass categorical=[{column.name!r}]."
            ))  # fmt: skip
            return


def _number_fault(column: Column, written: list[Any], reader: Reader) -> str | None:
    if len(units := sorted({number.unit for number in written} - {""})) > 1:
        return f"Column {column.name!r} mixes the units {listing(units)}. Convert them to one."
    doubtful = next((level for level, number in zip(column.levels, written, strict=True) if number.ambiguous), None)
    if doubtful and not (reader.dialect.thousands or shows_thousands(written)):
        return two_meanings(column.name, doubtful, reader.dialect.decimal)
    return None


def _warn_of_units(column: Column) -> None:
    matches = [found for level in column.levels if (found := _WITH_UNIT.fullmatch(level))]
    if len(matches) > max(2, len(column.levels) / 2) and len({found[1] for found in matches}) <= _MOST_UNITS:
        warn(UserWarning(
            f"Column {column.name!r} holds numbers with a unit, such as {matches[0][0]!r}, and became an indicator for "
            f"each of its {len(column.levels)} values. Remove the unit to use it as a number, or pass "
            f"categorical=[{column.name!r}] if that is meant."
        ))  # fmt: skip


def _natural(level: str) -> tuple[float, str]:
    number = as_number(level)
    return (np.inf if number is None or number != number else number), level


def _look(reader: Reader, columns: list[Column], limit: int | None, declared: set[str | None]) -> dict[str, _Seen]:
    seen = {column.name: _Seen() for column in columns}
    for arrays in read_columns(reader, columns, 1 << 16, limit=limit) if columns else ():
        for column, array in zip(columns, arrays, strict=True):
            found = seen[column.name]
            if column.kind != "text":
                found.filled += int(np.count_nonzero(~np.isnan(numbers(column, array, reader.dialect))))
            elif not found.closed:
                levels, codes, gaps, _ = distinct(array, reader.dialect.na)
                found.levels.update(filter(None, levels))
                found.filled += codes.size - (int(np.isin(codes, gaps).sum()) if gaps else 0)
                if len(found.levels) > _MANY_LEVELS and column.name not in declared:
                    found.closed = column.name not in reader.categories and _measured(found.levels, reader)
                    if not found.closed and len(found.levels) > _ALL_DIFFERENT * found.filled:
                        raise ValueError(_identifier(column.name, min(found.levels), len(found.levels), found.filled))
    return seen


def _measured(levels: set[str], reader: Reader) -> bool:
    """Whether these are mostly numbers or dates."""
    some = list(itertools.islice(levels, _FIRST_ROWS))
    found = sum(bool(as_written(level, ".") or as_written(level, ",")) or _is_date(level, reader) for level in some)
    return 2 * found > len(some) and not any(re.match(r"0\d+$", level) for level in some)


def _is_date(level: str, reader: Reader) -> bool:
    if reader.dialect.date_format:
        with contextlib.suppress(ValueError, re.error):
            return bool(datetime.strptime(level, reader.dialect.date_format))
    return bool(re.fullmatch(ISO_DATE, level))


def _date_fault(column: Column, reader: Reader) -> str | None:
    """Why a text column that is mostly dates cannot be read as dates."""
    name, other = column.name, [level for level in column.levels if not _is_date(level, reader)]
    if zoned := [level for level in other if re.search(ZONE_LETTERS, level) and re.search(r"\d{4}", level)]:
        return f"Column {name!r} holds times such as {zoned[0]!r}. {ZONE_ADVICE}"
    dated = [level for level in other if _DATED.match(level)]
    if 2 * (len(other) - len(dated)) > len(column.levels):
        return None
    if dated:
        return (
            f"Column {name!r} holds dates such as {dated[0]!r}. Pass date_format= with their pattern, such as "
            f"'%d/%m/%Y' or '%d %b %Y'; all must share it. If it holds categories, pass categorical=[{name!r}]."
        )
    return (
        f"Column {name!r} holds dates and also {listing([repr(level) for level in other], 5)}. "
        f"If that marks a missing value, pass na=[{other[0]!r}]; if its row is a total or a header, remove the row."
    )


def _fault(column: Column, filled: int, decimal: str) -> str | None:
    """Why a text column should not silently become indicators."""
    name, levels = column.name, column.levels
    other = [level for level in levels if as_written(level, decimal) is None]
    formatted = [level for level in other if _FORMATTED.fullmatch(level) or _DECIMAL_COMMA.fullmatch(level)]
    keep = f"If it holds categories, pass categorical=[{name!r}]."
    if other and 2 * (len(levels) - len(other) + len(formatted)) >= len(levels):
        if name.strip() in other:
            return (
                f"The header {name!r} comes again further down, as if a second table began. "
                "Pass rows= to read the first."
            )
        if not formatted:
            return (
                f"Column {name!r} holds numbers and also {listing([repr(level) for level in other], 5)}. If that marks "
                f"a missing value, pass na=[{other[0]!r}]; if it stands below the table, pass rows=. {keep}"
            )
        if decimal == "." and all(as_written(level, ",") for level in formatted):
            return f"Column {name!r} holds numbers with decimal commas, such as {formatted[0]!r}. Pass decimal=','."
        return (
            f"Column {name!r} holds formatted numbers, such as {formatted[0]!r}. "
            f"Check that decimal={decimal!r} is right. {keep}"
        )
    return _identifier(name, levels[0], len(levels), filled) if len(levels) > max(5, filled / 2) else None


def _identifier(name: str, example: str, count: int, rows: int) -> str:
    like_a_date = re.search(r"\d[-/. ]\w+[-/., ]+\d", example)
    dated = " If it holds dates, pass date_format=." if like_a_date else ""
    return (
        f"Column {name!r} has {count:,} different values in {rows:,} rows, such as {example!r}, so it looks like an "
        f"identifier or free text. Leave it out with drop=[{name!r}], or list the others in features=. "
        f"If it holds categories, pass categorical=[{name!r}].{dated}"
    )


def settle_dates(reader: Reader, names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Refuse dates that read two ways, unless a pattern is `known` from the fit. Returns the patterns in use."""
    if reader.format != "csv" or not (dated := [name for name in names if reader.types[name] in ("DATE", "TIMESTAMP")]):
        return []
    formats, used = reader.date_formats(), []
    kinds = {name: reader.types[name] for name in dated}
    for kind in set(kinds.values()):
        columns = [name for name in dated if kinds[name] == kind]
        pattern = formats[kind]
        if not reader.dialect.date_format and _ISO_PATTERNS.fullmatch(pattern or "%Y-%m-%d"):
            reader.keep_as_text(columns)  # the sniffed type would drop a time of day or an offset that comes later
            reader.iso_dates.update(columns)
            continue
        if pattern and len(reader.files) > 1 and not reader.dialect.date_format:  # or each file is guessed alone
            reader.set_date_format(pattern)
            if any(reader.types[name] != kind for name in columns):
                continue  # they are text now, and are read or refused as such
        if not pattern or pattern.startswith("%Y"):
            continue
        telling = " OR ".join(f"day({reader.column(name)}) > 12" for name in columns)
        if pattern != reader.dialect.date_format and (pattern.startswith("%y") or not reader.any_row(telling)):
            fitting = [other for other in known if len(other) == len(pattern)]
            if not fitting:
                swapped = re.sub("%[dm]", lambda part: "%m" if part[0] == "%d" else "%d", pattern)
                raise ValueError(
                    f"The dates in column {columns[0]!r} can be read in more than one way. "
                    f"Pass date_format={pattern!r}, date_format={swapped!r} or the like."
                )
            reader.set_date_format(pattern := fitting[0])
        used.append(pattern)
    return used
