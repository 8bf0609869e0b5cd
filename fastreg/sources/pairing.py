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


def _shuffles(tasks: set[str]) -> set[str]:
    return set(filter(_SHUFFLE.search, tasks)) if any(map(_SHUFFLING.search, tasks)) else set()


def is_shuffled(value: Any) -> bool:
    """Whether its rows may come in another order each time that it is computed."""
    return bool(_shuffles(_task_names(value)))


def _was_sorted(value: Any) -> bool:
    """Whether `from_pandas` changed the order of its rows."""
    steps = value.expr.walk() if is_dask_frame(value) else ()
    entries = (step for step in steps if type(step).__name__ == "FromPandas" and step.sort)
    return any(not step.operand("frame").index.is_monotonic_increasing for step in entries)


def _keeps_order(value: Any, tasks: set[str]) -> bool | None:
    """False if `from_pandas` sorted it, True if nothing did, and None if that makes no difference or is unknown."""
    if is_dask_frame(value):
        if _was_sorted(value):
            return False
        return None if value.known_divisions else True
    if hasattr(value, "iloc"):
        return None if value.index.is_monotonic_increasing else True
    return None if any("frompandas" in task for task in tasks) else True


def require_paired(X: Any, **others: Any) -> None:
    """Refuse values whose rows Dask would order differently from those of X."""
    if not (is_dask(X) or any(map(is_dask, others.values()))):
        return
    others = {name: value for name, value in others.items() if value is not None and not np.isscalar(value)}
    tasks = _task_names(X)
    own = _keeps_order(X, tasks)
    for name, value in others.items():
        its_tasks = _task_names(value)
        if _shuffles(tasks) != _shuffles(its_tasks):
            raise ValueError(
                f"X or {name} comes from a merge or a shuffle that the other does not share, so their rows have no "
                "fixed order to pair them by. Pass columns of one Dask frame, or call persist() on the frame first."
            )
        its = _keeps_order(value, its_tasks)
        # An array no longer shows whether its frame was sorted, but unsorted labels beside it say that it may be.
        maybe_sorted = own is None and is_dask(X) and not is_dask_frame(X) and its and hasattr(value, "iloc")
        if {own, its} == {True, False} or maybe_sorted:
            raise ValueError(
                f"dask.dataframe.from_pandas sorts rows by their labels, so X and {name} may be in different orders. "
                "Pass columns of one Dask frame, or call sort_index() on the pandas data first."
            )
