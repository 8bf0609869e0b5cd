"""Number the distinct keys of the rows."""

from typing import Any

import numpy as np

from fastreg.kernels.levels import mark_codes

_SPAN_PER_ROW = 4  # integers within this many for each row are marked in a table, which beats a sort


def _numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's place among the distinct ones, and those in order."""
    if labels.dtype.kind == "O":
        met: dict[Any, int] = {}  # sorting every row's object would compare each some twenty times
        codes = np.fromiter((met.setdefault(label, len(met)) for label in labels), np.intp, labels.size)
        distinct = np.fromiter(met, object, len(met))
        order = np.argsort(distinct)
        return np.argsort(order)[codes], distinct[order]
    if labels.dtype.kind in "iu" and labels.size:
        least = labels.min()
        span = int(labels.max()) - int(least)
        if span < _SPAN_PER_ROW * labels.size:
            are_codes = labels.dtype == np.int32 and not least  # which need no wider copy
            above: Any = np.ascontiguousarray(labels, dtype=np.int32 if are_codes else np.int64)
            above = above - least.astype(np.int64) if least else above
            seen = np.zeros(span + 1, dtype=np.int64)
            mark_codes(above, seen)
            present = np.flatnonzero(seen)
            places = above if present.size == seen.size else (np.cumsum(seen, dtype=above.dtype) - 1)[above]
            return places, (present + least.astype(np.int64)).astype(labels.dtype)
    distinct, places = np.unique(labels, return_inverse=True)
    return places, distinct


def _as_codes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers from 0 in the labels' order, and the label that each stands for. Small codes serve as they are."""
    if labels.dtype.kind == "i" and labels.size and labels.min() >= 0 and (most := int(labels.max())) < labels.size:
        return labels, np.arange(most + 1, dtype=labels.dtype)
    return _numbered(labels)


def grouped(
    columns: list[np.ndarray], dtype: type = np.int64, *, gaps: bool = False
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's group, and the columns of the groups' keys, in sorted order. With `gaps`, some may have no rows."""
    codes, labels = _as_codes(columns[0]) if gaps or len(columns) > 1 else _numbered(columns[0])
    keys = [labels]
    for column in columns[1:]:
        inner, labels = _as_codes(column)
        few = keys[0].size * labels.size <= np.iinfo(np.int32).max
        pairs = np.multiply(codes, labels.size, dtype=np.int32 if few else np.int64)
        pairs += inner
        codes, present = _numbered(pairs)
        of_earlier, of_column = np.divmod(present, labels.size)
        keys = [*(key[of_earlier] for key in keys), labels[of_column]]
    return np.ascontiguousarray(codes, dtype), keys


def places_in(known: np.ndarray, columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the `known` combinations of codes, which new ones follow; and all those combinations."""
    if not len(known):
        places, keys = grouped(columns, np.int32)
        return places, np.column_stack(keys)
    groups, keys = grouped([np.concatenate(pair) for pair in zip(known.T, columns, strict=True)])
    numbers = np.full(keys[0].size, -1, np.int32)
    numbers[groups[: len(known)]] = np.arange(len(known))
    new = np.flatnonzero(numbers < 0)
    numbers[new] = len(known) + np.arange(new.size)
    return numbers[groups[len(known) :]], np.vstack([known, np.column_stack(keys)[new]])
