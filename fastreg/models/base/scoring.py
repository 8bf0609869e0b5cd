"""scikit-learn's `scoring` argument, for the CV estimators. Higher is better."""

from typing import Any

import numpy as np

from fastreg.models.base.linear import LinearModel
from fastreg.problem.rows import Rows, Source


def in_memory(rows: Source, what: Any) -> Rows:
    if not isinstance(rows, Rows):
        raise ValueError(f"{what} needs X and y in memory.")
    return rows


class Echo(LinearModel):
    """Predicts its input, so that a scorer can judge predictions that are already made."""

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        return X
