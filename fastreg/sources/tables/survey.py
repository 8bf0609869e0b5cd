"""Decide what each column is, before a fit. Only tables with text or empty columns take a pass for it."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from fastreg.runtime.errors import listing, warn
from fastreg.sources.tables.columns import ISO_DATE, Column, as_number, distinct, kind_of, numbers
from fastreg.sources.tables.reader import Reader

MOST_LEVELS = 5000  # of a column named in `categorical`
MOST_FOUND_LEVELS = 200  # of one that is not
MOST_FOUND_INDICATORS = 1000
_FIRST_ROWS = 2048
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
    """Of one column. `levels` stop growing soon after `MOST_LEVELS`."""

    filled: int = 0
    levels: set[str] = field(default_factory=set)


def survey(reader: Reader, names: Sequence[str], categorical: Sequence[str], labels: str | None) -> list[Column]:
    """The columns among `names` that are not wholly empty. `labels` names a column of classes."""
    reader.keep_as_text(categorical)
    kinds = {name: "text" if name in categorical else kind_of(name, reader.types[name]) for name in names}
    kinds.update({name: "text" for name in names if reader.types[name] == "BOOLEAN" and name != names[-1]})
    kinds.update({name: "date" for name in names if name in reader.iso_dates})
    columns = [Column(name, kind) for name, kind in kinds.items()]
    seen = _look(reader, columns, _FIRST_ROWS)
    if doubtful := [column for column in columns if column.kind == "text" or not seen[column.name].filled]:
        seen.update(_look(reader, doubtful, None))
    columns = [column for column in columns if seen[column.name].filled]
    faults, indicators = [], 0
    for column in (column for column in columns if column.kind == "text"):
        levels = column.levels = sorted(seen[column.name].levels, key=_natural)
        if column.name in categorical or column.name == labels or reader.types[column.name].startswith("ENUM"):
            if len(levels) > MOST_LEVELS:
                faults.append(f"Column {column.name!r} has more than {MOST_LEVELS:,} levels, which is the limit.")
        elif all(
            as_number(level, reader.dialect.decimal) is not None and not re.match(r"0\d", level) for level in levels
        ):
            column.kind, column.levels = "number", []
        elif all(_is_date(level, reader) for level in levels):
            column.kind, column.levels = "date", []
        elif fault := _date_fault(column, reader) or _fault(column, seen[column.name].filled, reader.dialect.decimal):
            faults.append(fault)
        else:
            indicators += len(levels)
            _warn_of_units(column)
    if faults:
        raise ValueError(" ".join(faults[:3]))
    if indicators > MOST_FOUND_INDICATORS:
        raise ValueError(
            f"The text columns would make {indicators:,} indicators. Name them in categorical= if that is "
            "meant, or leave some out with drop=."
        )
    return columns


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


def _look(reader: Reader, columns: list[Column], limit: int | None) -> dict[str, _Seen]:
    seen = {column.name: _Seen() for column in columns}
    for batch in reader.batches([column.expression(reader) for column in columns], 1 << 16, limit):
        for column, array in zip(columns, batch.columns, strict=True):
            found = seen[column.name]
            if column.kind != "text":
                found.filled += int(np.count_nonzero(~np.isnan(numbers(column.name, array, reader))))
            elif len(found.levels) <= MOST_LEVELS:
                levels, codes = distinct(array, reader.dialect.na)
                found.levels.update(filter(None, levels))
                found.filled += int(np.count_nonzero(np.array([level is not None for level in levels])[codes]))
        if any(len(found.levels) > MOST_LEVELS and not _measured(found.levels, reader) for found in seen.values()):
            break  # the table will be refused
    return seen


def _measured(levels: set[str], reader: Reader) -> bool:
    """Whether these are mostly numbers or dates."""
    found = sum(as_number(level.replace(",", ".")) is not None or _is_date(level, reader) for level in levels)
    return 2 * found > len(levels)


def _is_date(level: str, reader: Reader) -> bool:
    if reader.dialect.date_format:
        with contextlib.suppress(ValueError, re.error):
            return bool(datetime.strptime(level, reader.dialect.date_format))
    return bool(re.fullmatch(ISO_DATE, level))


def _date_fault(column: Column, reader: Reader) -> str | None:
    """Why a text column that is mostly dates cannot be read as dates."""
    name, other = column.name, [level for level in column.levels if not _is_date(level, reader)]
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
    other = [level for level in levels if as_number(level, decimal) is None]
    formatted = [level for level in other if _FORMATTED.fullmatch(level) or _DECIMAL_COMMA.fullmatch(level)]
    keep = f"If it holds categories, pass categorical=[{name!r}]."
    if other and 2 * (len(levels) - len(other) + len(formatted)) >= len(levels):
        if not formatted:
            marks = listing([repr(level) for level in other], 5)
            return (
                f"Column {name!r} holds numbers and also {marks}. "
                f"If that marks a missing value, pass na=[{other[0]!r}]. {keep}"
            )
        if decimal == "." and all(_DECIMAL_COMMA.fullmatch(level) for level in formatted):
            return (
                f"Column {name!r} holds numbers with commas, such as {formatted[0]!r}. "
                "If those are decimal commas, pass decimal=','; if they mark thousands, remove them."
            )
        return (
            f"Column {name!r} holds formatted numbers, such as {formatted[0]!r}. "
            f"Remove units and thousands marks, and check that decimal={decimal!r} is right. {keep}"
        )
    if len(levels) > min(MOST_FOUND_LEVELS, max(5, filled / 2)):
        dated = " If it holds dates, pass date_format=." * bool(re.search(r"\d[-/. ]\w+[-/., ]+\d", levels[0]))
        return (
            f"Column {name!r} has {len(levels):,} different values in {filled:,} rows, such as {levels[0]!r}, so it "
            "looks like an "
            f"identifier or free text. Leave it out with drop=[{name!r}], or list the others in features=. "
            f"{keep}{dated}"
        )
    return None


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
