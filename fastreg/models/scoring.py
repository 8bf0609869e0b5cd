"""scikit-learn's `scoring` argument, for the CV estimators. Higher is better."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.models.base import Regressor
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import optional


def scorer_for(scoring: Any, classes: np.ndarray | None = None) -> Callable[[Any, Any, np.ndarray, np.ndarray], float]:
    """For a callable, or for a name that only scikit-learn knows. It is told of `classes` that its rows lack."""
    scorer = scoring if callable(scoring) else optional("sklearn.metrics", "dev").get_scorer(scoring)
    metric = getattr(scorer, "_score_func", None)
    if classes is not None and metric and "labels" in inspect.signature(metric).parameters:
        scorer = copy.copy(scorer)
        known = {"labels": classes}
        if classes.size == 2 and "pos_label" in inspect.signature(metric).parameters:
            known["pos_label"] = classes[1]
        scorer._kwargs = known | scorer._kwargs
    return lambda model, X, y, weight: float(scorer(model, X, y, **({"sample_weight": weight} if weight.size else {})))


def in_memory(rows: Source, what: Any) -> Rows:
    if not isinstance(rows, Rows):
        raise ValueError(f"{what} needs X and y in memory.")
    return rows


class Echo(Regressor):
    """Predicts its input, so that a scorer can judge predictions that are already made."""

    def predict(self, X: Any) -> np.ndarray:
        return X
