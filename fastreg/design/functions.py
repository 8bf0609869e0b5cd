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
