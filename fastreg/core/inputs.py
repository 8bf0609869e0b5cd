"""Turn what users pass as X, y and weights into arrays that kernels may read without checks."""

import contextlib
import sys
from typing import Any

import numpy as np

from fastreg.core.errors import column_label, listing, warn
from fastreg.kernels.products import inspect_compressed

NO_WEIGHT = np.empty(0)
_READABLE = frozenset(np.dtype(code) for code in "dfbhilqBHILQ")


def is_sparse(X: Any) -> bool:
    sparse = None if type(X) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def column_names(X: Any) -> np.ndarray | None:
    """The names of a frame's columns, if they are all text."""
    columns = getattr(X, "column_names", None) if hasattr(X, "num_rows") else getattr(X, "columns", None)
    if columns is None or not all(isinstance(name, str) for name in columns):
        return None
    return np.array(list(columns), dtype=object)


def require_same_names(expected: np.ndarray | None, given: np.ndarray | None) -> None:
    """Refuse columns that differ from the expected ones. The first lines are the ones scikit-learn uses."""
    if expected is None or given is None or np.array_equal(expected, given):
        return
    message = "The feature names should match those that were passed during fit.\n"
    unseen, missing = sorted(set(given) - set(expected)), sorted(set(expected) - set(given))
    for title, names in ("unseen at fit time", unseen), ("seen at fit time, yet now missing", missing):
        if names:
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in names[:12])
    if not unseen and not missing:
        moved = [f"{new!r} where {old!r} was" for old, new in zip(expected, given, strict=False) if old != new]
        message += f"Feature names must be in the same order as they were in fit.\nFound {listing(moved)}."
    raise ValueError(message)


def as_matrix(X: Any, *, allow_empty: bool = False) -> Any:
    """A real 2-D array in its own layout and dtype, or a canonical float64 CSR or CSC matrix."""
    sparse = is_sparse(X)
    matrix = X if sparse else _real_array("X", X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have 2 dimensions, rows and columns, but its shape is {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    if matrix.shape[1] == 0 or (matrix.shape[0] == 0 and not allow_empty):
        what = "feature(s)" if matrix.shape[0] else "sample(s)"
        raise ValueError(f"X is empty: it has 0 {what} (shape={matrix.shape}) while a minimum of 1 is required.")
    return _compressed(matrix) if sparse else matrix


def as_targets(y: Any, rows: int) -> np.ndarray:
    """y as contiguous float64, with its one or two dimensions."""
    targets = _real_array("y", y.toarray() if is_sparse(y) else y)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(
            f"y must be a vector, or a matrix with a column for each target; its shape is {targets.shape}."
        )
    require_rows("y", targets, rows)
    return np.ascontiguousarray(targets, dtype=np.float64)


def as_labels(name: str, values: Any, rows: int) -> np.ndarray:
    """One label of any type for each row, none of them missing."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = flatten_column(labels)
    if labels.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, with one label for each row; its shape is {labels.shape}.")
    require_rows(name, labels, rows)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {labels.dtype}.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        require_finite(name, labels[:, None])
    if labels.dtype.kind == "O" and set(map(type, labels)) != {str}:
        for row, label in enumerate(labels):
            if label is None or ((label == label) is not True and (label == label) is not np.True_):
                raise ValueError(f"{name} has a missing label ({label!r}) at row {row}. Drop such rows.")
        if len({isinstance(label, str) for label in labels}) > 1:
            raise TypeError(f"{name} mixes text and numbers. Give all labels one type.")
    return labels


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
    weight = _real_array("sample_weight", sample_weight)
    if weight.ndim > 1:
        raise ValueError(f"sample_weight must be a vector; its shape is {weight.shape}.")
    weight = np.full(rows, float(weight)) if weight.ndim == 0 else np.ascontiguousarray(weight, dtype=np.float64)
    require_rows("sample_weight", weight, rows)
    if rows and not (weight.min() >= 0 and weight.max() < np.inf):
        row = np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))[0]
        raise ValueError(f"sample_weight must be finite and not negative, but row {row} has {weight[row]}.")
    return weight


def require_rows(name: str, array: Any, rows: int) -> None:
    if len(array) != rows:
        raise ValueError(f"X has {rows:,} rows but {name} has {len(array):,}: inconsistent numbers of samples.")


def require_finite(name: str, matrix: Any, names: Any = None, offset: int = 0, place: str = "") -> None:
    """Name the first NaN or infinity. This is slow: call it once a sum has shown that there may be one."""
    step = max(1, (1 << 20) // matrix.shape[1])
    if is_sparse(matrix):
        entries = matrix.tocoo()
        bad = ~np.isfinite(entries.data)
        found = sorted(zip(entries.row[bad], entries.col[bad], entries.data[bad], strict=True))[:1]
    else:
        found = []
        for start in range(0, matrix.shape[0], step):
            if (bad := ~np.isfinite(matrix[start : start + step])).any():
                row, column = divmod(int(bad.argmax()), matrix.shape[1])
                found = [(start + row, column, matrix[start + row, column])]
                break
    for row, column, value in found:
        where = "" if name != "X" and matrix.shape[1] == 1 else f", column {column_label(column, names)}"
        what = "NaN" if np.isnan(value) else "infinity"
        raise ValueError(
            f"{name} contains {what}, first at row {offset + row}{where}{place}. Drop or fill in such values."
        )


def _real_array(name: str, value: Any) -> np.ndarray:
    if type(value) is np.ndarray:
        array = value
    elif hasattr(value, "iloc") and all(dtype.kind in "fiub" for dtype in np.atleast_1d(value.dtypes)):
        array = _from_pandas(value)
    else:
        if np.ma.is_masked(value):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must have the same number of values in every row: {error}") from None
    if array.dtype in _READABLE and array.flags.aligned:
        return array
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.kind in "fiu" or array.size == 0:
        return array.astype(np.float64)
    if array.dtype.kind != "O":
        what = "text" if array.dtype.kind in "UST" else f"values of dtype {array.dtype}"
        raise ValueError(f"{name} must hold numbers, but it holds {what}. Encode them as numbers first.")
    return _from_objects(name, array, column_names(value))


def _from_pandas(frame: Any) -> np.ndarray:
    dtypes = set(np.atleast_1d(frame.dtypes))
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)  # mixed or nullable columns would become objects


def _from_objects(name: str, array: np.ndarray, names: Any) -> np.ndarray:
    if not any(issubclass(kind, (str, bytes)) for kind in set(map(type, array.flat))):
        with contextlib.suppress(TypeError, ValueError):
            return array.astype(np.float64)
    for index, value in np.ndenumerate(np.atleast_1d(array)):
        where = f"row {index[0]}" + (f", column {column_label(index[1], names)}" if len(index) > 1 else "")
        if isinstance(value, (str, bytes)):
            raise ValueError(f"{name} holds text ({value!r}) at {where}. Encode it as numbers first.")
        try:
            float(np.nan if value is None else value)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} holds {value!r} at {where}: {error}") from None
    raise TypeError(f"{name} must hold numbers.")


def _compressed(X: Any) -> Any:
    if X.dtype.kind not in "fiub":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    if X.format not in ("csr", "csc"):
        X = _checked_coordinates(X).tocsr()
    major, minor = X.shape if X.format == "csr" else X.shape[::-1]
    if X.indptr.shape != (major + 1,) or X.indptr[0] != 0 or X.indices.ndim != 1 or X.indices.shape != X.data.shape:
        raise ValueError("X is a malformed sparse matrix: its indptr, indices and data do not match its shape.")
    parts = (np.ascontiguousarray(X.data, np.float64), np.ascontiguousarray(X.indices), np.ascontiguousarray(X.indptr))
    bad, canonical = inspect_compressed(parts[2], parts[1], minor)
    if bad >= 0:
        axis = "row" if X.format == "csr" else "column"
        raise ValueError(f"X is a malformed sparse matrix: the indices of {axis} {bad} are out of bounds.")
    # A new container over the same arrays, since SciPy's methods may set flags on it or prune it.
    sparse = sys.modules["scipy.sparse"]
    X = (sparse.csr_array if X.format == "csr" else sparse.csc_array)(parts, shape=X.shape, copy=not canonical)
    if canonical:
        X.has_canonical_format = True
    X.sum_duplicates()
    return X


def _checked_coordinates(X: Any) -> Any:
    """X as COO. SciPy checks coordinates when it builds a matrix, but not when it converts one."""
    entries = X.tocoo()
    try:
        return type(entries)((entries.data, (entries.row, entries.col)), shape=entries.shape)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}.") from None
