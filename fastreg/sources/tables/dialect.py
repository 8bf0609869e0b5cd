"""The options for reading a table, and the errors that name them."""

import re
from dataclasses import dataclass

_ADVICE = {
    "support the encoding": "Pass encoding='latin-1' or encoding='utf-16', or save the file as UTF-8.",
    "compression type": "Unpack the file, or compress it with gzip.",
    "not utf-8|unicode": "The file is not UTF-8: pass encoding='latin-1' or encoding='utf-16'.",
    "DATE|TIMESTAMP|timestamp|format specifier": "Pass date_format='%d/%m/%Y' or the like; or na= if the "
    "value marks a missing one.",
    "convert": "If that value marks a missing one, pass it in na=. For decimal commas, pass decimal=','.",
    "Expected Number of Columns|sniffing": "Every row must have the header's columns and line ending. "
    "Check sep=, and pass skip= if lines stand above the header.",
}


@dataclass(frozen=True)
class Dialect:
    """How to read a CSV file. None is left to DuckDB's sniffer. `na` applies to every kind of table."""

    sep: str | None = None
    decimal: str = "."
    encoding: str = "utf-8"
    skip: int | None = None
    na: tuple[str, ...] = ()
    date_format: str | None = None
    thousands: str | None = None
    sheet: str | int | None = None
    rows: int | None = None  # to read, from the top


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def explain(label: str, message: str) -> str:
    """DuckDB's account of the fault, with this library's options in place of its own."""
    hints = "Possible (?:fix|Solution)|The search space|It is possible that|The compression was"
    cause = re.split(rf"{hints}|Column \S+ is being|\n\s*file = |LINE \d", message)[0]
    lines = [line.strip()[:200] for line in cause.splitlines() if line.strip()]
    cause = " ".join(lines[:4])
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, cause)), "")
    return f"Cannot read {label}. {cause if cause.isprintable() else ascii(cause)[1:-1]} {advice}".strip()
