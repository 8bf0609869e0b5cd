"""Number the distinct keys of the rows."""

from typing import Any

import numpy as np

from fastreg.kernels.levels import mark_codes

_SPAN_PER_ROW = 4  # integers within this many for each row are marked in a table, which beats a sort


def _numbered(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Each label's place among the distinct ones in order, and their number."""
    if labels.dtype.kind == "O":
        met: dict[Any, int] = {}  # sorting every row's object would compare each some twenty times
        codes = np.fromiter((met.setdefault(label, len(met)) for label in labels), np.intp, labels.size)
        return np.argsort(np.argsort(np.fromiter(met, object, len(met))))[codes], len(met)
    if labels.dtype.kind in "iu" and labels.size:
        least = labels.min()
        span = int(labels.max()) - int(least)
        if span < _SPAN_PER_ROW * labels.size:
            above = np.ascontiguousarray(labels, dtype=np.int64)
            above = above - least.astype(np.int64) if least else above
            seen = np.zeros(span + 1, dtype=np.int64)
            mark_codes(above, seen)
            places = np.cumsum(seen) - 1
            return above if places[-1] + 1 == places.size else places[above], int(places[-1]) + 1
    distinct, places = np.unique(labels, return_inverse=True)
    return places, distinct.size


def grouped(columns: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's group, and the columns of the groups' keys, in sorted order."""
    codes, count = _numbered(columns[0])
    for column in columns[1:]:
        inner, size = _numbered(column)
        codes, count = _numbered(codes * size + inner)
    keys = [np.empty(count, column.dtype) for column in columns]
    for own, column in zip(keys, columns, strict=True):
        own[codes] = column
    return codes, keys
