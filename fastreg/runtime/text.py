"""Plain-text tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_MOST_ROWS = 200


def format_cell(value: Any) -> str:
    if isinstance(value, (float, np.floating)):
        return f"{value:.6g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]  # a name cannot break a line or steer a terminal


def format_table(columns: Mapping[str, Any]) -> str:
    """Text on the left of its column and numbers on the right. A very long table loses its middle."""
    count, half = len(next(iter(columns.values()))), _MOST_ROWS // 2
    shown = [*range(count)] if count <= _MOST_ROWS else [*range(half), *range(count - half, count)]
    aligned = []
    for title, values in columns.items():
        cells = [title, *(format_cell(values[i]) for i in shown)]
        pad = str.ljust if count and isinstance(values[0], str) else str.rjust
        width = max(map(len, cells))
        aligned.append([pad(cell, width) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    if count > _MOST_ROWS:
        lines.insert(half + 1, f"... {count - _MOST_ROWS:,} more rows ...")
    return "\n".join(lines)


class Table(list[dict[str, Any]]):
    """Rows with the same keys, which print as a table and which ``pandas.DataFrame`` accepts."""

    def column(self, key: str) -> np.ndarray:
        return np.array([row[key] for row in self])

    def __repr__(self) -> str:
        return format_table({key: [row[key] for row in self] for key in self[0]}) if self else ""
