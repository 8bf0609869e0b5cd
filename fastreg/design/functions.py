"""The functions of a column that are known by name. Only these can be saved."""

from collections.abc import Callable

import numpy as np

_NUMPY = "square sqrt cbrt reciprocal exp log log2 log10 log1p sin cos tan tanh arctan"


def _cube(x: np.ndarray) -> np.ndarray:
    return x * x * x


FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.positive,
    "cube": _cube,
    "abs": np.abs,
    **{name: getattr(np, name) for name in _NUMPY.split()},
}

DERIVATIVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.ones_like,
    "cube": lambda x: 3 * x * x,
    "abs": np.sign,
    "square": lambda x: 2 * x,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "cbrt": lambda x: 1 / (3 * np.cbrt(x) ** 2),
    "reciprocal": lambda x: -1 / (x * x),
    "exp": np.exp,
    "log": np.reciprocal,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: 1 / np.cos(x) ** 2,
    "tanh": lambda x: 1 / np.cosh(x) ** 2,
    "arctan": lambda x: 1 / (1 + x * x),
}


def chained(outer: np.ndarray | float, inner: np.ndarray) -> np.ndarray:
    """The chain rule's product. Where the inner value does not move, an infinite outer slope does not matter."""
    return np.where(inner == 0, 0.0, outer * inner)
