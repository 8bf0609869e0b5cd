"""Turn what users pass as X into a `Design` that kernels may read without checks."""

import contextlib
import sys
from typing import Any

import numpy as np

from fastreg.design.base import Design
from fastreg.design.dense import Dense
from fastreg.design.frame import PIECE_VALUES, Frame
from fastreg.design.sparse import Sparse
from fastreg.kernels.products import has_duplicates, inspect_compressed
from fastreg.runtime.errors import NotFiniteError, column_label, listing

_CONVERTED_VALUES = 1 << 20  # up to here X is copied to float64 and int32, so that the JIT needs no other variant
_FREE_MARKS = 100_000  # marks that are cleared in the time that SciPy takes to copy the smallest matrix
_MARKS_PER_VALUE = 8  # columns for each value, past which sorting the rows is quicker than clearing a mark a column
_TIMES = ("Date", "Time", "Duration", "date", "time", "duration")  # how Polars and Arrow begin such types' names
_READABLE = frozenset(np.dtype(code) for code in "dfbhilqBHILQ")


def is_sparse(X: Any) -> bool:
    sparse = None if type(X) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def as_numpy(value: Any) -> np.ndarray:
    """`np.asarray`; but Arrow's own conversion gives a null in a dictionary one of the dictionary's values."""
    if not type(value).__module__.startswith("pyarrow"):
        return np.asarray(value)
    if hasattr(value, "num_rows"):
        return np.column_stack(list(map(as_numpy, value.columns))) if value.num_columns else np.asarray(value)
    return np.asarray(value.cast(value.type.value_type) if hasattr(value.type, "index_type") else value)


def column_names(X: Any) -> np.ndarray | None:
    """The names of a frame's columns, if they are all text."""
    if isinstance(X, Design):
        return None
    columns = getattr(X, "column_names" if hasattr(type(X), "num_rows") else "columns", None)
    if columns is None:
        return None
    names = np.array(columns, dtype=object)
    return names if names.ndim == 1 and all(issubclass(kind, str) for kind in set(map(type, names))) else None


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


def design_of(matrix: Any) -> Design:
    """The layout for a matrix that is already valid."""
    if isinstance(matrix, Design):
        return matrix
    return Dense(matrix) if isinstance(matrix, np.ndarray) else Sparse(matrix)


def as_design(X: Any, *, allow_empty: bool = False) -> Design:
    """X in its own layout and dtype. NaN is not looked for: it shows in the sums of the first pass."""
    if isinstance(X, Design):
        return X
    if hasattr(X, "iloc") and (whole := one_array(X)) is not None:
        X = whole
    if type(X) is not np.ndarray and (columns := _frame_columns(X)):
        return Frame(columns)
    sparse = is_sparse(X)
    matrix = X if sparse else real_array("X", X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have 2 dimensions, rows and columns, but its shape is {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    if matrix.shape[1] == 0 or (matrix.shape[0] == 0 and not allow_empty):
        what = "feature(s)" if matrix.shape[0] else "sample(s)"
        raise ValueError(f"X is empty: it has 0 {what} (shape={matrix.shape}) while a minimum of 1 is required.")
    design = Sparse(_short_indices(_compressed(matrix))) if sparse else Dense(_for_kernels(matrix))
    if sparse:
        design.single_precision = X.dtype == np.float32
    elif matrix is not X:
        stored = np.atleast_1d(X.dtypes) if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
        design.single_precision |= any(str(dtype).lower() == "float32" for dtype in set(stored))
    return design


def _for_kernels(matrix: np.ndarray) -> np.ndarray:
    """In a dtype that the kernels have a variant for. Unsigned values are read as signed ones wherever they fit."""
    if matrix.dtype.kind == "f":
        return matrix
    if matrix.size <= _CONVERTED_VALUES:
        return matrix.astype(np.float64)
    if matrix.dtype.kind == "i" or matrix.itemsize == 1:
        return matrix
    signed = matrix.view(f"i{matrix.itemsize}")
    return signed if signed.min() >= 0 else matrix.astype(np.int32 if matrix.itemsize == 2 else np.float64)


def _short_indices(matrix: Any) -> Any:
    if matrix.indices.dtype == np.int32 or max(matrix.nnz, *matrix.shape) > _CONVERTED_VALUES:
        return matrix
    return type(matrix)((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape)


def one_array(frame: Any) -> np.ndarray | None:
    """A pandas frame's numbers, if it holds them in one array."""
    # Each public way to ask takes as long as a small fit. Without this mark a frame is still read rightly, by columns.
    if not getattr(frame, "_can_fast_transpose", False):
        return None
    whole = frame.to_numpy()
    return whole if whole.dtype.kind in "fiub" else None


def _frame_columns(X: Any) -> list[np.ndarray] | None:
    """The columns of a long frame of numbers that lie apart, so that one array of them would be a copy."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) != 2 or shape[0] * shape[1] <= PIECE_VALUES or shape[0] < shape[1]:
        return None
    if hasattr(X, "iloc"):
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(X.dtypes)):
            return None
        return [column.to_numpy() for _, column in X.items()]
    if not (hasattr(X, "get_columns") or hasattr(X, "num_rows")):
        return None
    columns = [as_numpy(column) for column in (X.get_columns() if hasattr(X, "get_columns") else X.columns)]
    return columns if all(column.dtype.kind in "fiub" and column.ndim == 1 for column in columns) else None


def _refuse_times(name: str, frame: Any) -> None:
    """Polars and Arrow would hand over ticks of whatever unit a time is stored in."""
    if str(kind := getattr(frame, "dtype", None) or getattr(frame, "type", "")).startswith(_TIMES):
        raise ValueError(f"{name} must hold numbers, but it has the type {kind}. Convert it to days or seconds.")
    schema: Any = getattr(frame, "schema", None)
    kinds = zip(schema.names, schema.types, strict=True) if hasattr(schema, "types") else dict(schema or {}).items()
    for column, kind in kinds:
        if str(kind).startswith(_TIMES):
            raise ValueError(
                f"{name} must hold numbers, but column {column!r} has the type {kind}. Convert it to a number of "
                "days or seconds, or use TableModel."
            )


def require_finite(name: str, matrix: Any, names: Any = None, first_row: int = 0, place: str = "") -> None:
    """Name the first NaN or infinity. This is slow: call it once a sum has shown that there may be one."""
    design = design_of(matrix)
    found = design.first_not_finite()
    if found is None:
        return
    row, column, value = found
    where = "" if name != "X" and design.shape.columns == 1 else f", column {column_label(column, names)}"
    what = "NaN" if np.isnan(value) else "infinity"
    raise NotFiniteError(
        f"{name} contains {what}, first at row {first_row + row}{where}{place}. Drop or fill in such values."
    )


def finite_scores(
    design: Design, coef: np.ndarray, intercept: np.ndarray, n_jobs: int | None, names: Any = None
) -> np.ndarray:
    """``X @ coef.T + intercept``, or an error that names the first value of X that is not finite."""
    scores, finite = design.scores(coef, intercept, None, n_jobs)
    if not finite:
        require_finite("X", design, names)
    return scores


def indexable(X: Any) -> Any:
    """X in a form whose rows can be picked by number."""
    if is_sparse(X):
        return X.tocsr()
    return X if hasattr(X, "shape") else np.asarray(X)


def real_array(name: str, value: Any) -> np.ndarray:
    if type(value) is np.ndarray:
        array = value
    elif hasattr(value, "iloc") and all(dtype.kind in "fiub" for dtype in np.atleast_1d(value.dtypes)):
        array = _from_pandas(value)
    else:
        if not hasattr(value, "iloc"):
            _refuse_times(name, value)
        if np.ma.is_masked(value):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        try:
            array = as_numpy(value)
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
    X = (sparse.csr_array if X.format == "csr" else sparse.csc_array)(parts, shape=X.shape)
    if canonical:
        X.has_canonical_format = True
        return X
    # Text is often stored with each row's columns in any order. Sorting them takes as long as some whole fits.
    worth_a_look = X.format == "csr" and minor < _FREE_MARKS + _MARKS_PER_VALUE * X.nnz
    if not worth_a_look or has_duplicates(X.indptr, X.indices, np.zeros(minor, np.int64)):
        X = X.copy()
        X.sum_duplicates()
    return X


def _checked_coordinates(X: Any) -> Any:
    """X as COO. SciPy checks coordinates when it builds a matrix, but not when it converts one."""
    entries = X.tocoo()
    try:
        return type(entries)((entries.data, (entries.row, entries.col)), shape=entries.shape)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}.") from None
