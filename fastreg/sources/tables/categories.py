"""Columns that a frame or a Parquet file declares to be categories, and the order of their levels."""

from collections.abc import Sequence
from typing import Any

_UNORDERED = b"_PL_CATEGORICAL"  # Polars numbers such levels as they come, and sorts them by their text


def _is_dictionary(field: Any) -> bool:
    return str(field.type).startswith("dictionary")


def category_names(schemas: Sequence[Any]) -> list[str]:
    """Parquet keeps a category of numbers as plain numbers, so only pandas' own notes show it."""
    names = [field.name for schema in schemas for field in schema if _is_dictionary(field)]
    for schema in schemas:
        noted = (schema.pandas_metadata or {}).get("columns", ())
        names += [str(column["field_name"]) for column in noted if column["pandas_type"] == "categorical"]
    return list(dict.fromkeys(names))


def unordered_field(field: Any) -> Any:
    return field.with_metadata({_UNORDERED: b""})


def declared_order(table: Any, name: str) -> list[Any]:
    """The levels of a column of an Arrow table; none if their order says nothing."""
    if name not in table.column_names:
        return []
    field = table.schema.field(name)
    if not _is_dictionary(field) or any(key.startswith(_UNORDERED) for key in field.metadata or ()):
        return []
    return [level for chunk in table.column(name).chunks for level in chunk.dictionary.to_pylist()]


def stored_order(paths: Sequence[str], name: str) -> list[Any]:
    """The same in Parquet files. Each group of rows holds all the levels, so the first of each file is enough."""
    import pyarrow.parquet

    levels = []
    for file in map(pyarrow.parquet.ParquetFile, paths):
        with file:
            if file.num_row_groups and name in file.schema_arrow.names:
                levels += declared_order(file.read_row_group(0, [name]), name)
    return levels
