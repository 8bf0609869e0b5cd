from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastreg.runtime.pickling import pickled_by_name


@pickled_by_name
@dataclass(frozen=True, eq=False)
class Dataset:
    """`X` and `y`, which it also unpacks to; `feature_names`; and the true `coef`, where that is known."""

    X: np.ndarray
    y: np.ndarray
    feature_names: list[str]
    coef: np.ndarray | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.X, self.y))
