"""Notes below a table, such as a source or a copyright. A row is taken for one only where it cannot be data."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

_VALUE = re.compile(r"[-+−($€£¥ ]*[.,]?\d[\d\s.,:/'TeEZ+-]*[)%$€£¥]?|[-+]?(?i:nan|inf|infinity)")  # a number or a date
_PROSE = re.compile(r": |©|^\s*[*#(]|(\S+\s+){3}\S")  # such as "Source: a survey", a footnote, or four words


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _is_words(cell: Any, marks: Sequence[str]) -> bool:
    return isinstance(cell, str) and cell.strip() not in ("", *marks) and not _VALUE.fullmatch(cell.strip())


def _may_be_level(row: Sequence[Any], width: int) -> bool:
    return len(row) >= width and not is_blank(row[0]) and not _PROSE.search(row[0])


def count_notes(
    last: Sequence[Sequence[Any]], earlier: Iterable[Sequence[Any]], width: int, marks: Sequence[str]
) -> int:
    """How many of the `last` rows, from the first note on, are no part of a table that is `width` cells wide.

    A note begins with words and holds no number, and is short or fills its first cell alone. It cannot be data if the
    first column has no words elsewhere, unless it could be a level in a row of missing values; or, in a text file, if
    it is short and stands below an empty line.
    """

    def may_be_note(row: Sequence[Any]) -> bool:
        filled = [cell for cell in row if not is_blank(cell)]
        sparse = len(row) < width or len(filled) == 1
        return not filled or (sparse and _is_words(row[0], marks) and all(_is_words(cell, marks) for cell in filled))

    first = len(last)
    while width > 1 and first > 0 and may_be_note(last[first - 1]):
        first -= 1
    if all(is_blank(cell) for row in last[first:] for cell in row):
        return 0
    column = [row[0] for rows in (earlier, last[:first]) for row in rows if row and not is_blank(row[0])]
    if column and not any(_is_words(cell, marks) for cell in column):
        while first < len(last) and _may_be_level(last[first], width):
            first += 1
        return len(last) - first
    for place in range(first, len(last)):
        if not last[place] and all(len(row) < width for row in last[place:]):
            return len(last) - place
    return 0


def filled_rows(rows: Iterable[Sequence[Any]]) -> int:
    return sum(not all(map(is_blank, row)) for row in rows)
