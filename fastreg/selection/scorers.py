"""Users' own metrics: scikit-learn's scorers, and plain functions of targets and predictions."""

import copy
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.runtime.errors import optional

Scorer = Callable[[Any, Any, np.ndarray, np.ndarray], float]  # of a model, X, y, and weights that may be empty

_SCORE_ARGUMENTS = ("y_score", "y_prob", "y_proba", "pred_decision", "probas_pred")  # as scikit-learn names them
_PROBE_ROWS = 64  # distinct targets on which a user's metric is tried, to tell whether greater is better


def scorer_for(scoring: Any, classes: np.ndarray | None = None) -> Scorer:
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


def scorer_names() -> list[str]:
    """None without scikit-learn."""
    try:
        from sklearn.metrics import get_scorer_names
    except ImportError:
        return []
    return get_scorer_names()


def _required_arguments(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # it is compiled
        return []
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [each.name for each in parameters if each.kind in positional and each.default is each.empty]


def is_scorer(function: Callable[..., Any]) -> bool:
    """Whether it takes ``(estimator, X, y)``."""
    required = _required_arguments(function)
    return hasattr(function, "_score_func") or (len(required) > 2 and required[2] != "sample_weight")


def _tried(function: Callable[..., Any], y: np.ndarray, predicted: np.ndarray) -> float:
    """NaN if it cannot judge these made-up rows, which then say nothing about it."""
    weights = {"sample_weight": np.ones(len(y))} if "sample_weight" in _required_arguments(function) else {}
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return float(function(y.copy(), predicted.copy(), **weights))
    except Exception:
        return np.nan


def _wants_scores(function: Callable[..., Any]) -> bool:
    """Whether it names them, judges their order alone, or grows as the logarithm of a wrong probability does."""
    if any(name in _SCORE_ARGUMENTS for name in _required_arguments(function)):
        return True
    y = np.arange(_PROBE_ROWS) % 2
    right, wrong = _tried(function, y, y), _tried(function, y, 1 - y)
    in_order, out_of_order = _tried(function, y, 0.6 + 0.1 * y), _tried(function, y, 0.7 - 0.1 * y)
    if right != wrong and (in_order, out_of_order) == (right, wrong):
        return True
    mild, bold, bolder = (abs(_tried(function, y, np.abs(y - chance))) for chance in (0.9, 0.999, 0.99999))
    return bool(bolder - bold > (bold - mild) / 2 > 0)


def require_error(name: str, function: Callable[..., Any], y: np.ndarray, *, labels: bool) -> None:
    """Refuse a function that is not an error of predictions, of which less is better. `y` holds some real targets."""
    if labels and _wants_scores(function):
        raise ValueError(
            f"metric={name} needs scores or probabilities, but a function is given predicted labels. Pass "
            f"metric='auc' or 'log_loss', or sklearn.metrics.make_scorer({name}, response_method='predict_proba'), "
            "with greater_is_better=False for a loss."
        )
    distinct = np.unique(y, axis=0 if y.ndim > 1 else None)
    spaced = distinct[:: len(distinct) // _PROBE_ROWS + 1]
    truth = np.concatenate([spaced, spaced])
    if _tried(function, truth, truth) > _tried(function, truth, np.roll(truth, max(len(spaced) // 2, 1), axis=0)):
        raise ValueError(
            f"metric={name} is higher for better predictions, but a function is taken as an error, and minimised. "
            f"Pass sklearn.metrics.make_scorer({name}), or a scorer's name such as 'r2' or 'f1', which are maximised."
        )
