"""What users pass beside X, with a value for each row: targets, labels, weights and offsets."""

import sys
from typing import Any

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.inputs import as_numpy, is_sparse, real_array, require_finite
from fastreg.runtime.errors import NotFiniteError, warn

NO_WEIGHT = EMPTY


def as_targets(y: Any, rows: int) -> np.ndarray:
    """y as contiguous float64, with its one or two dimensions."""
    targets = real_array("y", y.toarray() if is_sparse(y) else y)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(
            f"y must be a vector, or a matrix with a column for each target; its shape is {targets.shape}."
        )
    require_rows("y", targets, rows)
    return np.ascontiguousarray(targets, dtype=np.float64)


def is_missing(label: Any) -> bool:
    """None, or a value that does not equal itself: NaN, NaT, or pandas's NA, which compares as neither."""
    is_itself = label == label
    return label is None or (is_itself is not True and is_itself is not np.True_)


def as_labels(name: str, values: Any, rows: int) -> np.ndarray:
    """One label of any type for each row, none of them missing."""
    labels = as_numpy(values)
    if np.ma.is_masked(values):
        row = int(np.ma.getmaskarray(values).argmax())
        raise ValueError(f"{name} has a missing label (masked) at row {row}. Drop such rows.")
    if labels.dtype.kind == "U" and isinstance(values, list) and any(value != value for value in values):
        labels = np.array(values, dtype=object)  # NumPy has spelt a NaN among texts as "nan"
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = flatten_column(labels)
    if labels.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, with one label for each row; its shape is {labels.shape}.")
    require_rows(name, labels, rows)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {labels.dtype}.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        require_finite(name, labels[:, None])
    if labels.dtype.kind in "mM" and np.isnat(labels).any():
        raise ValueError(f"{name} has a missing label (NaT) at row {np.isnat(labels).argmax()}. Drop such rows.")
    if labels.dtype.kind == "T" and hasattr(labels.dtype, "na_object"):
        labels = labels.astype(object)
    if labels.dtype.kind == "O" and set(map(type, labels)) != {str}:
        for row, label in enumerate(labels):
            if is_missing(label):
                raise ValueError(f"{name} has a missing label ({label!r}) at row {row}. Drop such rows.")
        if len({isinstance(label, str) for label in labels}) > 1:
            raise TypeError(f"{name} mixes text and numbers. Give all labels one type.")
    return labels


def as_clusters(groups: Any, rows: int) -> np.ndarray:
    """One label a row, or two side by side."""
    if np.ndim(groups) != 2 or np.shape(groups)[1] != 2:
        return as_labels("groups", groups, rows)
    ways = [as_labels("groups", way, rows) for way in columns_of(groups)]
    return np.column_stack(ways if ways[0].dtype == ways[1].dtype else [way.astype(object) for way in ways])


def columns_of(table: Any) -> list[Any]:
    """Those of a frame, each in its own type, or of a matrix."""
    if hasattr(table, "iloc"):
        return [column for _, column in table.items()]
    if hasattr(table, "num_rows"):
        return table.columns
    return table.get_columns() if hasattr(table, "get_columns") else list(np.asarray(table).T)


def comparable_labels(y: Any, rows: int, example: Any) -> np.ndarray:
    """True labels that can be compared with predictions such as `example`."""
    labels = as_labels("y", y, rows)
    if isinstance(labels[0], str) != isinstance(example, str):
        raise TypeError(f"y has labels such as {labels[0]!r}, but the model predicts labels such as {example!r}.")
    return labels


def flatten_column(y: np.ndarray) -> np.ndarray:
    """Accept N × 1 for a vector, with the warning that scikit-learn gives."""
    category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
    warn(category("A column-vector y was passed when a 1d array was expected. Pass y.ravel()."))
    return y[:, 0]


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """One finite weight ≥ 0 a row, or `NO_WEIGHT`."""
    if sample_weight is None:
        return NO_WEIGHT
    weight = real_array("sample_weight", sample_weight)
    if weight.ndim > 1:
        raise ValueError(f"sample_weight must be a vector; its shape is {weight.shape}.")
    weight = np.full(rows, float(weight)) if weight.ndim == 0 else np.ascontiguousarray(weight, dtype=np.float64)
    require_rows("sample_weight", weight, rows)
    if rows and not (weight[weight.argmin()] >= 0 and weight[weight.argmax()] < np.inf):
        row = np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))[0]
        raise ValueError(f"sample_weight must be finite and not negative, but row {row} has {weight[row]}.")
    return weight


def require_rows(name: str, array: Any, rows: int) -> None:
    if len(array) != rows:
        raise ValueError(f"X has {rows:,} rows but {name} has {len(array):,}: inconsistent numbers of samples.")


def as_offset(offset: Any, rows: int) -> np.ndarray:
    """One finite number a row."""
    values = real_array("offset", offset)
    if values.ndim > 1:
        raise ValueError(f"offset must be a vector; its shape is {values.shape}.")
    values = np.full(rows, float(values)) if values.ndim == 0 else np.ascontiguousarray(values, dtype=np.float64)
    require_rows("offset", values, rows)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        hint = " If it is the logarithm of an exposure, that must be positive." if not values[row] > 0 else ""
        raise NotFiniteError(f"offset must be finite, but row {row} has {values[row]}.{hint}")
    return values


def warn_if_misaligned(frame: Any, **others: Any) -> None:
    """Rows are paired by position. The same pandas labels in another order suggest that this was not meant."""
    index = getattr(frame, "index", None) if hasattr(frame, "iloc") else None
    for name, value in others.items():
        if index is None or not hasattr(value, "iloc") or index.equals(value.index):
            continue
        if index.isin(value.index).all() and value.index.isin(index).all():
            warn(UserWarning(
                f"X and {name} have the same row labels in different orders, and are paired by position, not by "
                f"label. If the labels are what counts, pass {name}.loc[X.index]."
            ))  # fmt: skip
