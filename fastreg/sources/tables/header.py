"""The separator and the header of a text file, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from fastreg.sources.tables.dialect import WHITESPACE
from fastreg.sources.tables.notes import filled_rows, is_blank

_SEPARATORS = ",;\t|"
_SEPARATOR_LINES = 200  # this many lines are enough to tell a separator from a sign within the values
_NUMBER = re.compile(r"-?\d*[.,]?\d+")
_QUOTED_AND_SPACED = re.compile(r'"[^"]*"( "[^"]*")+\s*')  # a header as R's write.table saves it by default

Record = list[str]


class Header(NamedTuple):
    lines_above: int
    records_above: int  # fewer than the lines, where a title has a line break within quotes
    row_names: bool  # it has no name for the first field, as R's write.table leaves it
    records: list[Record]  # from the header on


def records_of(lines: Iterable[str], sep: str, *, strict: bool = False) -> Any:
    """A `strict` reader raises `csv.Error` at a quote that does not close."""
    csv.field_size_limit(1 << 30)
    if sep == WHITESPACE:
        trimmed = (line.expandtabs().strip() for line in lines)
        return csv.reader(trimmed, delimiter=" ", skipinitialspace=True, strict=strict)
    if len(sep) > 1:  # the csv module takes one character, and this one is made for the purpose
        return csv.reader((line.replace(sep, "\x1f") for line in lines), delimiter="\x1f", strict=strict)
    return csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ", strict=strict)


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of fields, and how many records have it. A tie goes to the wider."""
    counts = Counter(len(record) for record in records if filled_rows([record]))
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def find_separator(lines: list[str], decimal: str) -> str:
    """The one that gives the most lines one width, of more than one field."""
    lines = lines[:_SEPARATOR_LINES]

    def merit(sep: str) -> tuple[int, int]:
        width, count = _usual_width(list(records_of(lines, sep)))
        return (count, width) if width > 1 else (0, 0)

    if lines and _QUOTED_AND_SPACED.fullmatch(lines[0]):
        return " "
    best = max(_SEPARATORS.replace(decimal, ""), key=merit)
    # Commas part the fields as well as the decimals only where nothing else does, and then the header has them too.
    if decimal == "," and merit(best) == (0, 0) and lines and "," in lines[0]:
        return ","
    return best


def _is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field.strip()))


def _has_number(record: Record) -> bool:
    return any(map(_is_number, record))


def _begins_a_table(record: Record, below: list[Record]) -> bool:
    """Whether it is a row of names, above two rows of as many values."""
    rows = [row for row in below[:2] if len(row) == len(record) and _has_number(row)]
    return len(record) > 1 and not _has_number(record) and len(rows) == 2


def _are_row_names(rows: list[Record], first_line: str) -> bool:
    """Whether the first fields of `rows`, which have one field more than their header, are names and not values."""
    names = [row[0].strip() for row in rows]
    if len(set(names)) < len(names):
        return False
    no_last_value = [is_blank(row[-1]) for row in rows]  # as where a separator ends each line
    if first_line.startswith('"'):
        # R quotes the numbers that name its rows, and no others.
        numbered_by_r = _is_number(names[0]) and any(_is_number(f) and f'"{f}"' not in first_line for f in rows[0][1:])
        return numbered_by_r or not any(no_last_value)
    whole_numbers = all(name.isdecimal() for name in names)
    return (whole_numbers or not _has_number(names)) and not any(no_last_value)


def find_header(lines: list[str], sep: str, *, first: bool) -> Header:
    """With `first`, it is the first filled record. Otherwise lines with too few fields to be rows are a title."""
    reader = records_of(lines, sep)
    starts = [0]
    records = []
    for record in reader:
        records.append(record)
        starts.append(reader.line_num)
    width = _usual_width(records[1:] or records)[0]
    for place, record in enumerate(records):
        if not filled_rows([record]):
            continue
        below = records[place + 1 :]
        found = Header(starts[place], place, False, records[place:])
        if len(record) == width - 1 and below and len(below[0]) == width:
            looks_like_a_row = first or _has_number(below[0][1:])
            rows = [row for row in below if len(row) == width]
            if looks_like_a_row and _are_row_names(rows, lines[starts[place + 1]]):
                return found._replace(row_names=True)
            if is_blank(below[0][-1]) or _is_number(below[0][0]):
                return found
        if first or len(record) >= width or _begins_a_table(record, below):
            return found
    return Header(0, 0, False, records)
