"""Text files as DuckDB reads them exactly: UTF-8 or Latin-1, with the header's fields on every line.

DuckDB reads strictly, from a separator and a header that it is told, so it drops nothing on a guess. A file in any
other form is first copied into that one by Python's csv module.
"""

import csv
import io
import itertools
import math
import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

from fastreg.runtime.errors import warn
from fastreg.sources.tables.dialect import WHITESPACE, Dialect
from fastreg.sources.tables.header import Header, Record, find_header, find_separator, records_of
from fastreg.sources.tables.notes import count_notes, filled_rows, is_blank

_NATIVE_ENCODINGS = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "iso8859-1": "latin-1"}  # Python's names, and DuckDB's
_TAIL_BYTES = 1 << 13  # the end of a file that is read to look for notes beneath the table
_MOST_NOTES = 200  # lines, which are held back until the end of the file shows whether they are rows


class Form(NamedTuple):
    """How a file is laid out, as far as its ends show."""

    sep: str
    skip: int  # the lines above the header
    row_names: bool  # the header has no name for the first field, as R's write.table leaves it
    escaped_quotes: bool  # a backslash precedes a quote within quotes, as in R's write.table
    regular: bool  # DuckDB can read it as it is, but perhaps for its encoding


def native_encoding(dialect: Dialect) -> str | None:
    return _NATIVE_ENCODINGS.get(dialect.encoding)


def _text(path: str, dialect: Dialect) -> io.TextIOWrapper:
    import pyarrow

    encoding = "utf-8-sig" if dialect.encoding == "utf-8" else dialect.encoding
    return io.TextIOWrapper(pyarrow.input_stream(path), encoding, newline="")


def _tail(path: str, dialect: Dialect) -> list[str]:
    """Its last lines; none if it is compressed."""
    if path.lower().endswith((".gz", ".zst")):
        return []
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - _TAIL_BYTES, 0))
        return io.StringIO(file.read().decode(dialect.encoding, "replace"), newline="").readlines()[1:]


def inspect(path: str, dialect: Dialect, characters: int) -> Form:
    """From about that many `characters` at its start, and from its last lines."""
    with _text(path, dialect) as file:
        try:
            for _ in itertools.islice(file, dialect.skip or 0):
                pass
            lines = file.readlines(characters)
            whole = not file.read(1)
        except UnicodeError as error:
            _refuse_encoding(path, dialect, error)
    if any("\0" in line for line in lines[:2]):
        _refuse_encoding(path, dialect, "it has zero bytes")
    sep = dialect.sep or find_separator(lines, dialect.decimal)
    escaped = any('\\"' in line for line in lines) and _faults(_doubled(lines), sep) < _faults(lines, sep)
    header = find_header(list(_doubled(lines)) if escaped else lines, sep, first=dialect.skip is not None)
    if header.row_names and not any(line.startswith('"') for line in lines[header.lines_above + 1 :][:1]):
        warn(UserWarning(f"The header of {path} has one name too few, so the first field is taken for row names."))
    plain = sep != WHITESPACE and not (escaped or header.row_names) and header.lines_above == header.records_above
    regular = plain and _is_even(header, lines, None if whole else _tail(path, dialect), sep, dialect)
    return Form(sep, (dialect.skip or 0) + header.lines_above, header.row_names, escaped, regular)


def _doubled(lines: Iterable[str]) -> Iterator[str]:
    return (line.replace('\\"', '""') for line in lines)


def _faults(lines: Iterable[str], sep: str) -> int:
    """The lines that have a fault in their quotes, each taken alone."""
    count = 0
    for line in lines:
        try:
            next(records_of([line], sep, strict=True), None)
        except csv.Error:
            count += 1
    return count


def _is_even(header: Header, lines: list[str], tail: list[str] | None, sep: str, dialect: Dialect) -> bool:
    """Whether all lines end alike, with the header's fields and no notes. The `tail` is None if `lines` are all."""
    records = header.records if tail is None else header.records[:-1]  # the last may be cut within quotes
    if not records:
        return False
    width = len(records[0])
    last = list(records_of(tail or [], sep))
    endings = {line[len(line.rstrip("\r\n")) :] for line in (*lines, *(tail or []))} - {""}
    if len(endings) > 1 or not set(map(len, (*records, *last))) <= {0, width}:
        return False
    if last:
        return not count_notes(last, records[1:], width, dialect.na)
    return not count_notes(records[1:], [], width, dialect.na)


def _refuse_encoding(path: str, dialect: Dialect, cause: object) -> NoReturn:
    raise ValueError(
        f"{path} is not {dialect.encoding} text: {cause}. Pass its encoding, such as encoding='cp1252' for a file from "
        "Windows, encoding='latin-1' or encoding='utf-16'."
    ) from None


def _fitted(path: str, line: int, record: Record, width: int) -> Record:
    """With the header's number of fields."""
    if not all(map(is_blank, record[width:])):
        raise ValueError(
            f"Line {line:,} of {path} has {len(record)} fields, but the header has {width}. Check sep= and the quotes "
            "on that line. If lines stand above the header, pass skip=; if another table begins there, pass rows=."
        )
    return record[:width] + [""] * (width - len(record))


def _numbered_records(path: str, file: Iterable[str], dialect: Dialect, form: Form) -> Iterator[tuple[int, Record]]:
    """The header and the rows that are wanted, without their names, each with the number of its first line."""
    lines = itertools.islice(file, form.skip, None)
    reader = records_of(_doubled(lines) if form.escaped_quotes else lines, form.sep, strict=True)
    line = form.skip + 1
    rows_left = dialect.rows or math.inf
    try:
        for record in reader:
            is_row = line > form.skip + 1
            if is_row and (len(record) > 1 or filled_rows([record])):
                rows_left -= 1
            yield line, record[1:] if is_row and form.row_names and len(record) > 1 else record
            if rows_left == 0:  # what follows may be another table, of another width
                return
            line = form.skip + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {line:,} of {path} has a quote that is not closed where it should be: {error}."
        ) from None
    except UnicodeError as error:
        _refuse_encoding(path, dialect, error)


def transcode(path: str, dialect: Dialect, target: str) -> None:
    """Copy it to `target` as UTF-8."""
    with _text(path, dialect) as file, open(target, "w", encoding="utf-8", newline="") as out:
        try:
            shutil.copyfileobj(file, out)
        except UnicodeError as error:
            _refuse_encoding(path, dialect, error)


def rewrite(path: str, dialect: Dialect, form: Form, target: str) -> int:
    """Copy it to `target` in the regular form, with commas. Returns the number of notes that it left out."""
    with _text(path, dialect) as file, open(target, "w", encoding="utf-8", newline="") as out:
        records = _numbered_records(path, file, dialect, form)
        _, header = next(records, (0, []))
        writer = csv.writer(out)
        writer.writerow(header)

        def write(line: int, record: Record) -> None:
            if len(header) == 1 or len(record) > 1 or filled_rows([record]):
                writer.writerow(_fitted(path, line, record, len(header)))

        held: deque[tuple[int, Record]] = deque()
        first_rows: list[Record] = []
        for numbered in records:
            held.append(numbered)
            if len(held) > _MOST_NOTES:
                line, record = held.popleft()
                write(line, record)
                if len(first_rows) < _MOST_NOTES:
                    first_rows.append(record)
        last = [record for _, record in held]
        kept = len(last) - count_notes(last, first_rows, len(header), dialect.na)
        for line, record in itertools.islice(held, kept):
            write(line, record)
    return filled_rows(last[kept:])
