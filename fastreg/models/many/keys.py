"""Keys of any type, in one column or several, as group numbers."""

from typing import Any

import numpy as np

from fastreg.design.grouping import grouped
from fastreg.design.vectors import as_labels, columns_of, warn_if_misaligned
from fastreg.sources.pairing import require_paired


def key_columns(by: Any, X: Any, rows: int) -> tuple[list[str], list[np.ndarray]]:
    """Their names, and their values. `by` is a vector, a matrix or frame, or a list of vectors."""
    if isinstance(by, str):
        raise TypeError(f"by must hold a key for each row, such as frame[{by!r}], and not a name.")
    if (
        isinstance(by, (list, tuple))
        and by
        and np.ndim(by[0]) == 1
        and len(by[0]) == rows
        and not isinstance(by[0], tuple)
    ):
        columns = list(by)
    elif isinstance(by, list) and by and isinstance(by[0], tuple):
        columns = [list(column) for column in zip(*by, strict=True)]
    else:
        columns = columns_of(by) if len(getattr(by, "shape", ())) == 2 else [by]
    names = [
        str(getattr(column, "name", None) or "key" + str(k) * (len(columns) > 1)) for k, column in enumerate(columns)
    ]
    for column in columns:
        require_paired(X, by=column)
        warn_if_misaligned(X, by=column)
    return names, [as_labels("by", column, rows) for column in columns]


def places_among(keys: list[np.ndarray], columns: list[np.ndarray]) -> np.ndarray:
    """Each row's place among the `keys`. One that is new is an error."""
    if len(columns) != len(keys):
        raise ValueError(f"by has {len(columns)} columns, but the fit's had {len(keys)}.")
    codes, found = grouped(columns)
    found = [
        new.astype(old.dtype) if new.dtype.kind == old.dtype.kind in "mM" else new
        for new, old in zip(found, keys, strict=True)
    ]
    known = {key: k for k, key in enumerate(zip(*(column.tolist() for column in keys), strict=True))}
    wanted = list(zip(*(column.tolist() for column in found), strict=True))
    places = np.array([known.get(key, -1) for key in wanted])[codes]
    if (places < 0).any():
        row = int(places.argmin())
        key = ", ".join(
            repr(column[row].item() if column.dtype.kind not in "OmM" else column[row]) for column in columns
        )
        raise ValueError(f"by has the key {key} at row {row}, which the fit never saw.")
    return places
