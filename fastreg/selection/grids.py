"""Grids of parameters: their candidates, which is simplest, and their edges."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.runtime.errors import ConvergenceWarning, warn
from fastreg.runtime.estimator import clone
from fastreg.selection.protocol import explicit

_ENDS = {"alpha": (0,), "degree": (1,), "l1_ratio": (0, 1), "C": (math.inf,), "l1_bound": (0,)}  # nothing lies beyond


def expand_grid(estimator: Any, grid: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[Any]]:
    """Every combination, and an estimator for each. A nested parameter may go by its last name alone."""
    if not isinstance(grid, Mapping) or not grid:
        raise TypeError("grid must be a dict from parameter names to lists of values.")
    estimator = explicit(estimator)
    known, names, lists = estimator.get_params(), {}, []
    for key, values in grid.items():
        matches = [key] if key in known else [name for name in known if name.endswith(f"__{key}")]
        if len(matches) != 1 and "__" not in key:
            raise ValueError(
                f"grid names {key!r}, which is not one parameter of the estimator. "
                f"It has: {', '.join(matches or known)}."
            )
        if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
            raise ValueError(f"grid[{key!r}] must be a non-empty list of values.")
        names[key] = matches[0] if matches else key
        lists.append([value.item() if isinstance(value, np.generic) else value for value in values])
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]
    return points, [
        clone(estimator).set_params(**{names[key]: clone(value) for key, value in point.items()}) for point in points
    ]


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, np.number)) and not isinstance(value, bool)


def complexity(point: dict[str, Any]) -> list[float]:
    return [
        (-value if name.endswith(("alpha", "l1_ratio")) else value) if _is_number(value) else 0
        for name, value in point.items()
    ]


def warn_at_edge(name: str, best: Any, values: Sequence[Any] | np.ndarray, ends: tuple[float, ...] = ()) -> None:
    """`ends` are further values past which nothing could be better."""
    numbers = [value for value in values if _is_number(value)]
    if (
        _is_number(best)
        and min(numbers) < max(numbers)
        and best not in (*ends, *_ENDS.get(name.rpartition("__")[2], ()))
        and best in (min(numbers), max(numbers))
    ):
        side = "smallest" if best == min(numbers) else "largest"
        warn(
            ConvergenceWarning(
                f"The best {name}, {best:g}, is at the edge of the grid: it is the {side} value tried. "
                "Extend the grid past it."
            )
        )
