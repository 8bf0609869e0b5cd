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
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from fastreg.sources.tables.dialect import WHITESPACE, Dialect
from fastreg.sources.tables.notes import count_notes, filled_rows, is_blank

_NATIVE_ENCODINGS = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "iso8859-1": "latin-1"}  # Python's names, and DuckDB's
_SEPARATORS = ",;\t|"
_SEPARATOR_LINES = 200  # which are enough to tell a separator from a sign within the values
_TAIL_BYTES = 1 << 13
_MOST_NOTES = 200  # lines, which are held back until the end of the file shows whether they are rows

Record = list[str]


class Form(NamedTuple):
    """How a file is laid out, as far as its ends show."""

    sep: str
    skip: int  # the lines above the header
    row_names: bool  # the header has no name for the first field, as R's write.table leaves it
    regular: bool  # DuckDB can read it as it is, but perhaps for its encoding


def native_encoding(dialect: Dialect) -> str | None:
    return _NATIVE_ENCODINGS.get(dialect.encoding)


def _text(path: str, dialect: Dialect) -> io.TextIOWrapper:
    import pyarrow

    encoding = "utf-8-sig" if dialect.encoding == "utf-8" else dialect.encoding
    return io.TextIOWrapper(pyarrow.input_stream(path), encoding, newline="")


def _records(lines: Iterable[str], sep: str) -> Any:
    csv.field_size_limit(1 << 30)
    if sep == WHITESPACE:
        return csv.reader((line.expandtabs().strip() for line in lines), delimiter=" ", skipinitialspace=True)
    if len(sep) > 1:  # the csv module takes one character, and this one is made for the purpose
        return csv.reader((line.replace(sep, "\x1f") for line in lines), delimiter="\x1f")
    return csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of fields, and how many records have it. A tie goes to the wider."""
    counts = Counter(len(record) for record in records if filled_rows([record]))
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator(lines: list[str]) -> str:
    """The one that gives the most lines one width, of more than one field."""

    def merit(sep: str) -> tuple[int, int]:
        width, count = _usual_width(list(_records(lines[:_SEPARATOR_LINES], sep)))
        return (count, width) if width > 1 else (0, 0)

    return max(_SEPARATORS, key=merit)


def _are_row_names(records: list[Record], width: int) -> bool:
    """Whether the first fields can be, and the last ones are no mere separator at the end of each line."""
    full = [record for record in records if len(record) == width]
    names = [record[0].strip() for record in full]
    distinct = len(set(names)) == len(names) and not any("." in name and name[-1].isdecimal() for name in names)
    return distinct and not all(is_blank(record[-1]) for record in full)


def _has_number(record: Record) -> bool:
    return any(field.strip().lstrip("-").replace(".", "", 1).isdecimal() for field in record[1:])


def _find_header(lines: list[str], sep: str, told: bool) -> tuple[int, bool, list[Record]]:
    """The lines above it, whether the rows have names, and the records from it on. Unless its place was `told`, lines
    with too few fields to be rows are a title."""
    reader, starts, records = _records(lines, sep), [0], []
    for record in reader:
        records.append(record)
        starts.append(reader.line_num)
    width = _usual_width(records[1:] or records)[0]
    for place, record in enumerate(records):
        if not filled_rows([record]):
            continue
        below = records[place + 1 :]
        lacks_one = len(record) == width - 1 and bool(below) and len(below[0]) == width
        heads_rows = lacks_one and (told or _has_number(below[0]) or is_blank(below[0][-1]))
        if told or len(record) >= width or heads_rows:
            return starts[place], heads_rows and _are_row_names(below, width), records[place:]
    return 0, False, records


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
    sep = dialect.sep or _separator(lines)
    above, row_names, records = _find_header(lines, sep, told=dialect.skip is not None)
    regular = bool(records) and sep != WHITESPACE and not row_names
    if regular and not whole:
        records.pop()  # it may be cut within quotes
    if regular:
        width, tail = len(records[0]), [] if whole else _tail(path, dialect)
        last = list(_records(tail, sep))
        endings = {line[len(line.rstrip("\r\n")) :] for line in (*lines, *tail)} - {""}
        regular = len(endings) <= 1 and set(map(len, (*records, *last))) <= {0, width}
        regular = regular and not count_notes(last or records[1:], records[1:] if last else [], width, dialect.na)
    return Form(sep, (dialect.skip or 0) + above, row_names, regular)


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


def _numbered(reader: Any, form: Form) -> Iterator[tuple[int, Record]]:
    for record in reader:
        yield form.skip + reader.line_num, record[1:] if form.row_names and len(record) > 1 else record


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
        reader, writer = _records(itertools.islice(file, form.skip, None), form.sep), csv.writer(out)
        wanted = dialect.rows or math.inf
        held, first_rows = deque[tuple[int, Record]](), list[Record]()

        def write(line: int, record: Record) -> None:
            if width == 1 or len(record) > 1 or filled_rows([record]):
                writer.writerow(_fitted(path, line, record, width))

        try:
            header: Record = next(reader, [])
            width = len(header)
            writer.writerow(header)
            for numbered in _numbered(reader, form):
                if wanted == 0:  # what follows may be another table, of another width
                    break
                wanted -= len(numbered[1]) > 1 or filled_rows([numbered[1]])
                held.append(numbered)
                if len(held) > _MOST_NOTES:
                    write(*(oldest := held.popleft()))
                    first_rows += [oldest[1]] if len(first_rows) < _MOST_NOTES else []
        except UnicodeError as error:
            _refuse_encoding(path, dialect, error)
        last = [record for _, record in held]
        kept = len(last) - count_notes(last, first_rows, width, dialect.na)
        for numbered in itertools.islice(held, kept):
            write(*numbered)
    return filled_rows(last[kept:])
