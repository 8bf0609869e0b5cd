"""Excel and OpenDocument workbooks. Calamine hands over each cell with its own type."""

import datetime
import posixpath
import re
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from fastreg.runtime.errors import listing, optional
from fastreg.sources.tables.dialect import Dialect
from fastreg.sources.tables.notes import count_notes, filled_rows, is_blank

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
# Calamine makes the whole rectangle from A1 to the last cell, at 32 bytes a cell. Past this many cells, it must not be
# over `_MOST_EMPTINESS` times as large as what is filled.
_FREE_CELLS = 4_000_000  # a sheet whose rectangle has up to this many cells is always read
_MOST_EMPTINESS = 20  # a larger rectangle is refused if it has this many times more cells than values


class Sheets(NamedTuple):
    table: Any  # of Arrow
    notes: int


def read_workbooks(paths: Sequence[str], dialect: Dialect) -> Sheets:
    """One sheet of each, by default the first that is visible."""
    pyarrow = optional("pyarrow", "tables")
    columns: dict[tuple[str, int], list[Any]] = {}  # by name, and by how often that name came before in its header
    length = notes = 0
    for path in paths:
        names, rows, more_notes = _table(_cells(path, dialect.sheet), dialect)
        for k, name in enumerate(names):
            columns.setdefault((name, names[:k].count(name)), [""] * length).extend(row[k] for row in rows)
        length += len(rows)
        notes += more_notes
        for cells in columns.values():
            cells.extend([""] * (length - len(cells)))
    arrays = [_column(cells, dialect) for cells in columns.values()]
    return Sheets(pyarrow.Table.from_arrays(arrays, [name for name, _ in columns]), notes)


def _cells(path: str, sheet: str | int | None) -> list[list[Any]]:
    """An empty cell, an error and a formula that was never calculated are all ""."""
    calamine = optional("python_calamine", "tables")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is None:
                shown = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
                sheet = next((each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown), 0)
            if sheet not in names and str(sheet).isdecimal() and int(sheet) < len(names):
                sheet = names[int(sheet)]
            if sheet not in names:
                raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {listing(list(map(repr, names)))}.")
            if path.lower().endswith((".xlsx", ".xlsm")):
                _require_compact(path, str(sheet))
            return book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(f"Cannot read {path} as a workbook: {error}") from None


def _sheet_xml(path: str, sheet: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        parts = {name.lower(): name for name in archive.namelist()}
        book, links = (
            ElementTree.fromstring(archive.read(parts[name]))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == key)
        return archive.read(parts[posixpath.normpath(posixpath.join("/xl", target)).lstrip("/").lower()])


def _require_compact(path: str, sheet: str) -> None:
    """Calamine ends the process if it cannot have the memory, and the size that a sheet declares is often wrong."""
    if not (cells := _FILLED_CELL.findall(_sheet_xml(path, sheet))):
        return
    letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
    columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    rows = max(int(row) for _, row in cells)
    if rows * columns > max(_FREE_CELLS, _MOST_EMPTINESS * len(cells)):
        raise ValueError(
            f"Sheet {sheet!r} of {path} reaches to column {letters.decode()} and row {rows:,}, but fills only "
            f"{len(cells):,} cells. Delete the stray cells that lie far from the table."
        )


def _table(cells: list[list[Any]], dialect: Dialect) -> tuple[list[str], list[list[Any]], int]:
    """The names, the rows, and the number of notes below them."""
    cells = cells[dialect.skip or 0 :]
    top = next((k for k, row in enumerate(cells) if filled_rows([row])), len(cells))
    header = cells[top] if top < len(cells) else []
    rows = cells[top + 1 :]
    margin = next((k for k in range(len(header)) if not all(is_blank(row[k]) for row in cells)), 0)
    within = [row[margin:] for row in rows] if margin else rows
    kept = len(rows) - count_notes(within, [], len(header) - margin, dialect.na)
    names = [f"__UNNAMED__{k}" if is_blank(cell) else _spelt(cell, ".").strip() for k, cell in enumerate(header)]
    return names, rows[:kept][: dialect.rows], filled_rows(rows[kept:]) if dialect.rows is None else 0


def _spelt(cell: Any, decimal: str) -> str:
    """With every digit."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)


def _column(cells: list[Any], dialect: Dialect) -> Any:
    """Of the cells' type if they share one, and otherwise text."""
    import pyarrow

    kinds = set(map(type, cells))
    if str in kinds:
        cells = [None if isinstance(cell, str) and cell.strip() in ("", *dialect.na) else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float}:
        return pyarrow.array(cells, pyarrow.float64())
    if bool in kinds and kinds & {int, float} and kinds <= {bool, int, float}:
        return pyarrow.array([None if cell is None else float(cell) for cell in cells], pyarrow.float64())
    if kinds == {datetime.date, datetime.datetime}:  # calamine gives a date for midnight
        midnight = datetime.time()
        return pyarrow.array([datetime.datetime.combine(c, midnight) if type(c) is datetime.date else c for c in cells])
    if len(kinds) == 1:
        return pyarrow.array(cells)
    return pyarrow.array([None if cell is None else _spelt(cell, dialect.decimal) for cell in cells], pyarrow.string())
