"""Excel and OpenDocument workbooks, through fastexcel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.runtime.errors import listing, optional

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbooks(paths: Sequence[str], sheet: str | int | None, skip: int | None) -> Any:
    """One sheet of each, by default the first, as one Arrow table."""
    fastexcel, pyarrow, tables = optional("fastexcel", "tables"), optional("pyarrow", "tables"), []
    for path in paths:
        try:
            book = fastexcel.read_excel(path)
            names = book.sheet_names
            which = int(sheet) if str(sheet).isdecimal() and sheet not in names else sheet or 0  # type: ignore[arg-type]
            if which not in names and which not in range(len(names)):
                raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are {listing(list(map(repr, names)))}.")
            loaded = book.load_sheet(which, header_row=skip or 0, schema_sample_rows=None, whitespace_as_null=True)
            tables.append(_without_notes(pyarrow.Table.from_batches([loaded.to_arrow()])))
        except (fastexcel.FastExcelError, pyarrow.ArrowException) as error:
            raise ValueError(f"Cannot read {path} as a workbook: {str(error).splitlines()[0]}") from None
    try:
        return pyarrow.concat_tables(tables, promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise ValueError(f"The workbooks' columns do not agree: {error}") from None


def _without_notes(table: Any) -> Any:
    """Less the rows at the end that fill no more than their first cell with text, such as a source or a copyright."""
    if table.num_columns < 2 or "string" not in str(table.schema.types[0]):
        return table
    filled = np.flatnonzero(np.any([column.is_valid().to_numpy() for column in table.columns[1:]], axis=0))
    last = filled[-1] + 1 if filled.size else 0
    return table[:last] if last else table
