"""Plain-text tables."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

_MOST_ROWS = 200  # rows of a printed table; of a longer one, only the start and the end are shown


def format_cell(value: Any) -> str:
    if isinstance(value, (float, np.floating)):
        return f"{value:.6g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]  # a name cannot break a line or steer a terminal


def shown_rows(count: int) -> list[int]:
    half = _MOST_ROWS // 2
    return [*range(count)] if count <= _MOST_ROWS else [*range(half), *range(count - half, count)]


def format_table(columns: Mapping[str, Any], on_the_left: Container[str]) -> str:
    """Columns are aligned on the right, but for those `on_the_left`. A very long table loses its middle."""
    count = len(next(iter(columns.values())))
    shown, aligned = shown_rows(count), []
    for title, values in columns.items():
        cells = [format_cell(title), *(format_cell(values[i]) for i in shown)]
        pad = str.ljust if title in on_the_left else str.rjust
        width = max(map(len, cells))
        aligned.append([pad(cell, width) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    if count > len(shown):
        lines.insert(len(shown) // 2 + 1, f"... {count - len(shown):,} more rows ...")
    return "\n".join(lines)


def distinct(name: str, taken: Container[str]) -> str:
    """`name`, with as many underscores after it as set it apart."""
    while name in taken:
        name += "_"
    return name


def after_intercept(names: Sequence[str]) -> list[str]:
    """The labels of [b, w]. A column that is itself named "intercept" gives way to the real one."""
    return ["intercept", *(distinct(name, names) if name == "intercept" else name for name in names)]
