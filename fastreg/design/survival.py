"""The target of a survival model: columns of (time, event), or of (start, stop, event)."""

from typing import Any

import numpy as np

from fastreg.design.inputs import real_array

_FORMS = "y must have the columns (time, event) or (start, stop, event), or be scikit-survival's record array"


def _columns_of_records(y: np.ndarray) -> np.ndarray:
    """The event is the Boolean field or, failing that, the last."""
    fields = [y[name] for name in y.dtype.names or ()]
    flags = [field for field in fields if field.dtype.kind == "b"]
    if y.ndim != 1 or len(flags) > 1:
        raise ValueError(f"{_FORMS}; its dtype is {y.dtype}.")
    return np.column_stack([real_array("y", field) for field in fields if field.dtype.kind != "b"] + flags)


def first_fault(y: np.ndarray) -> tuple[int, str] | None:
    """The first row that is no survival time, and what is wrong with it."""
    times, event = y[:, :-1], y[:, -1]
    if not np.isfinite(times).all():
        row = int(np.isfinite(times).all(axis=1).argmin())
        return row, f"a time that is not finite ({times[row][~np.isfinite(times[row])][0]})"
    if not (fine := (event == 0) | (event == 1)).all():
        row = int(fine.argmin())
        advice = "; if 2 marks an event, pass status == 2" if np.isin(event, (1, 2)).all() else ""
        return row, f"an event that is not 0 or 1 ({event[row]:g}{advice})"
    if times.shape[1] == 2 and not (fine := times[:, 0] < times[:, 1]).all():
        row = int(fine.argmin())
        return row, f"a start ({times[row, 0]:g}) that is not before its stop ({times[row, 1]:g})"
    return None


def as_survival(y: Any) -> np.ndarray:
    """As a checked float64 matrix."""
    if y is None:
        raise ValueError(f"A survival model requires y to be passed, but the target y is None. {_FORMS}.")
    has_fields = isinstance(y, np.ndarray) and y.dtype.names
    targets = _columns_of_records(y) if has_fields else real_array("y", y)
    if targets.ndim != 2 or targets.shape[1] not in (2, 3):
        raise ValueError(f"{_FORMS}; its shape is {targets.shape}.")
    targets = np.ascontiguousarray(targets, dtype=np.float64)
    if fault := first_fault(targets):
        raise ValueError(f"y has {fault[1]} at row {fault[0]}.")
    return targets
