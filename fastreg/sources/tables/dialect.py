"""The options for reading a table, and the errors that name them."""

from dataclasses import dataclass

WHITESPACE = r"\s+"  # as a separator, any run of spaces and tabs
_ADVICE = (
    "If a value marks a missing one, pass it in na=. For dates, pass date_format='%d/%m/%Y' or the like; for decimal "
    "commas, decimal=','; for text that is not UTF-8, encoding=. Every row must have the header's fields."
)
_CAUSE_LINES = 3  # the lines of DuckDB's message that give the cause; the later ones advise on its own options


@dataclass(frozen=True)
class Dialect:
    """How to read a CSV file. A `sep` or `skip` of None is found from it. `na` applies to every kind of table."""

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


def explain(label: str, message: str, *, advise: bool) -> str:
    """DuckDB's account of the fault, with this library's options in place of its own."""
    lines = [line.strip()[:200] for line in message.splitlines() if line.strip()]
    cause = " ".join(line for line in lines[:_CAUSE_LINES] if not line.endswith(":"))
    cause = cause if cause.isprintable() else ascii(cause)[1:-1]
    return f"Cannot read {label}. {cause} {_ADVICE}" if advise else f"Cannot read {label}. {cause}"
