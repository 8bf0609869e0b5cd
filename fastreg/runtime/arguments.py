"""Checks of scalar arguments. Each returns the value or raises an error that names the argument."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, ends: str = "[)") -> float:
    """A real number between `low` and `high`; `ends` says which of them are allowed, as in interval notation."""
    if isinstance(value, bool) or not isinstance(value, (float, int, np.floating, np.integer)):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (low < value < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")):
        raise ValueError(f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    return number(name, value, ends="()")


def integer(name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, options: Collection[Any]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def jobs(value: Any) -> int | None:
    if value is None:
        return None
    if integer("n_jobs", value, -(1 << 30)) == 0:
        raise ValueError("n_jobs must be None, a number of threads, or -1 for all cores, not 0.")
    return int(value)


def non_negative_array(
    name: str, value: Any, size: int | None = None, each: str = "", *, finite: bool = True
) -> np.ndarray:
    """A non-empty float64 vector of values ≥ 0, with `size` of them if that is given."""
    try:
        array = np.array(value, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must hold numbers, not {value!r}.") from None
    if array.ndim != 1 or array.size == 0 or size not in (None, array.size):
        wanted = "be a non-empty list of numbers" if size is None else f"hold {size} values, one for each {each}"
        raise ValueError(f"{name} must {wanted}; its shape is {array.shape}.")
    bad = np.flatnonzero(~(array >= 0) | (finite & np.isinf(array)))
    if bad.size:
        which = f", for {each} {bad[0]}," if each else ""
        wanted = "be finite and not negative" if finite else "be a number that is not negative"
        raise ValueError(f"{name} must {wanted}, but {name}[{bad[0]}]{which} is {array[bad[0]]}.")
    return array


def generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, a Generator or a RandomState. None is a fixed seed: fits repeat by default."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(1 << 31))
    return np.random.default_rng(0 if random_state is None else integer("random_state", random_state, 0))
