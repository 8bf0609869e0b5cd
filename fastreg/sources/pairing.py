"""Whether Dask will hand over X and the values beside it in one order. Rows are paired by position."""

import re
from typing import Any

import numpy as np

# Dask names a task after its operation and its inputs, so two graphs share a shuffle exactly if they share its name.
_SHUFFLE = re.compile(r"(disk|task|simple)shuffle-|(shuffle|hash-join)-transfer-")
_SHUFFLING = re.compile(r"zpartd-|split-\w*shuffle-|(shuffle|hash-join)-transfer-")  # which a persisted frame has lost


def is_dask(value: Any) -> bool:
    return type(value) is not np.ndarray and hasattr(type(value), "__dask_graph__")


def is_dask_frame(value: Any) -> bool:
    return hasattr(value, "to_dask_array")


def _task_names(value: Any) -> set[str]:
    if not is_dask(value):
        return set()
    lazy = value.to_delayed(optimize_graph=False)[0] if is_dask_frame(value) else value
    return {str(key[0] if isinstance(key, tuple) else key) for key in lazy.__dask_graph__()}


def _shuffles(value: Any) -> set[str]:
    tasks = _task_names(value)
    return set(filter(_SHUFFLE.search, tasks)) if any(map(_SHUFFLING.search, tasks)) else set()


def is_shuffled(value: Any) -> bool:
    """Whether its rows may come in another order each time that it is computed."""
    return bool(_shuffles(value))


def _is_unsorted_pandas(value: Any) -> bool:
    return not is_dask(value) and hasattr(value, "iloc") and not value.index.is_monotonic_increasing


def _from_pandas_steps(frame: Any) -> list[Any]:
    return [step for step in frame.expr.walk() if type(step).__name__ == "FromPandas"]


def _was_sorted(value: Any) -> bool:
    """Whether it is a Dask frame whose rows `from_pandas` put in another order."""
    steps = _from_pandas_steps(value) if is_dask_frame(value) else []
    return any(step.sort and not step.operand("frame").index.is_monotonic_increasing for step in steps)


def _may_be_sorted(value: Any) -> bool:
    """Whether its rows are in the order of their labels, as far as can be seen."""
    if is_dask_frame(value):
        return value.known_divisions
    if is_dask(value):
        parts = (
            getattr(part, "value", part) for key, part in value.__dask_graph__().items() if "frompandas" in str(key)
        )
        labels = [part.index for part in parts if hasattr(part, "iloc")]
        return bool(labels) and all(each.is_monotonic_increasing for each in labels)
    return hasattr(value, "iloc") and value.index.is_monotonic_increasing


def _sorted_apart(lazy: Any, other: Any) -> bool:
    """Whether `from_pandas` sorted the first and not the second."""
    if _was_sorted(lazy):
        return not _may_be_sorted(other)
    if not (is_dask(lazy) and _is_unsorted_pandas(other) and _may_be_sorted(lazy)):
        return False
    if not is_dask_frame(lazy):
        return True
    # A frame that was persisted no longer shows where it came from, but its labels do.
    same_labels = (lazy.divisions[0], lazy.divisions[-1]) == (other.index.min(), other.index.max())
    return same_labels and not _from_pandas_steps(lazy)


def require_paired(X: Any, **others: Any) -> None:
    """Refuse values whose rows Dask would order differently from those of X."""
    if not (is_dask(X) or any(map(is_dask, others.values()))):
        return
    given = {name: value for name, value in others.items() if value is not None and not np.isscalar(value)}
    shuffles = _shuffles(X) if given else set()
    for name, value in given.items():
        if _shuffles(value) != shuffles:
            raise ValueError(
                f"X or {name} comes from a merge or a shuffle that the other does not share, so their rows have no "
                "fixed order to pair them by. Pass columns of one Dask frame, or persist() the whole frame first."
            )
        if _sorted_apart(X, value) or _sorted_apart(value, X):
            raise ValueError(
                f"dask.dataframe.from_pandas sorts rows by their labels, so X and {name} may be in different orders. "
                "Pass columns of one Dask frame, or call sort_index() on the pandas data first."
            )
