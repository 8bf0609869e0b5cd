"""pandas and Polars frames as Arrow tables that DuckDB reads rightly."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg.runtime.errors import listing, optional
from fastreg.sources.tables.categories import unordered_field

_OPAQUE = "binary"  # stands for a column that Arrow refuses: it is an error only if it is used
_SIMPLE = {
    "double": "DOUBLE",
    "float": "FLOAT",
    r"u?int\d+": "BIGINT",
    "bool": "BOOLEAN",
    "(large_)?string": "VARCHAR",
    r"timestamp\[\w+\]": "TIMESTAMP",
    r"date32\[day\]": "DATE",
}


def as_arrow(frame: Any) -> Any:
    import pyarrow

    if hasattr(frame, "iloc"):
        items, convert = list(frame.items()), _from_pandas
        names, columns = [str(name) for name, _ in items], [column for _, column in items]
    elif hasattr(frame, "get_columns"):
        names, convert, columns = frame.columns, _from_polars, frame.get_columns()
    else:
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else pyarrow.table(frame)
        names, convert, columns = table.column_names, lambda column: column, table.columns
    if twice := [name for name in set(names) if names.count(name) > 1]:
        raise ValueError(f"The frame has more than one column named {twice[0]!r}. Rename the others.")
    arrays = []
    for column in columns:
        try:
            array = convert(column)
        except (pyarrow.ArrowException, ValueError, TypeError, OverflowError):
            array = pyarrow.nulls(len(column), _OPAQUE)
        arrays.append(array.cast(pyarrow.float32()) if array.type == pyarrow.float16() else array)
    fields = [pyarrow.field(name, array.type) for name, array in zip(names, arrays, strict=True)]
    if convert is _from_polars:
        fields = [field if getattr(field.type, "ordered", True) else unordered_field(field) for field in fields]
    return pyarrow.Table.from_arrays(arrays, schema=pyarrow.schema(fields))


def read_stata(paths: Sequence[str]) -> Any:
    """A variable is a category of its value labels if each of its values has one, and otherwise a number."""
    pandas = optional("pandas", "tables")

    def read(path: str) -> Any:
        frame = pandas.read_stata(path)
        labelled = frame.select_dtypes("category")
        partly = [name for name in labelled if not all(isinstance(level, str) for level in frame[name].cat.categories)]
        if partly:
            frame[partly] = pandas.read_stata(path, columns=partly, convert_categoricals=False)
        return frame

    try:
        return as_arrow(pandas.concat(map(read, paths)))
    except (ValueError, OSError, struct.error) as error:
        raise ValueError(f"Cannot read {listing(paths)} as Stata's: {' '.join(str(error).split())}") from None


def _from_polars(column: Any) -> Any:
    return (column.cast(str) if str(column.dtype).endswith("Int128") else column).to_arrow()


def _from_pandas(column: Any) -> Any:
    import pandas
    import pyarrow

    if isinstance(column.dtype, pandas.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(column.dtype, pandas.SparseDtype):
        column = column.sparse.to_dense()
    elif column.dtype.kind == "O":
        values = getattr(column.dtype, "categories", column)
        if pandas.api.types.infer_dtype(values) in ("mixed", "mixed-integer", "interval", "period"):
            spelt = pandas.Series(values).astype(object).astype("string")
            keeps_order = values is not column and spelt.is_unique
            column = (
                column.cat.rename_categories(list(spelt)) if keeps_order else column.astype(object).astype("string")
            )
    if (
        isinstance(column.dtype, np.dtype)
        and column.dtype.kind == "f"
        and not np.isnan(values := column.to_numpy()).any()
    ):
        return pyarrow.array(values)  # Arrow's own search for NaN is several times slower
    if isinstance(column.dtype, pandas.CategoricalDtype) and (codes := column.array.codes).min(initial=0) >= 0:
        return pyarrow.DictionaryArray.from_arrays(codes, pyarrow.array(column.dtype.categories), safe=False)
    return pyarrow.array(column, from_pandas=True)


def sql_types(frame: Any) -> dict[str, str] | None:
    """The types that DuckDB would give, where all are simple. Asking it takes longer than many fits."""
    types = {}
    for field in frame.schema:
        stored = str(field.type.value_type if str(field.type).startswith("dictionary") else field.type)
        types[field.name] = next((kind for pattern, kind in _SIMPLE.items() if re.fullmatch(pattern, stored)), "")
    distinct = len({name.lower() for name in types if name}) == len(frame.schema)
    return types if distinct and all(types.values()) else None
