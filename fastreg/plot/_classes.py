"""How well a classifier ranks, and whether its probabilities are true."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.plot._canvas import MOST_LABELS, literal, new_axes, outcomes
from fastreg.runtime import arguments

_MOST_CORNERS = 2000  # the most points on a ROC curve, about twice a figure's pixels


def _by_class(model: Any, X: Any, y: Any, method: str) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """For the second of two classes, or the ten commonest of more: its name, its rows, its scores and the weights."""
    if not hasattr(model, "classes_"):
        raise TypeError(f"This plot needs a fitted classifier, not {type(model).__name__}.")
    truth, scores, weight = outcomes(model, X, y, method)
    truth, scores, classes = np.ravel(truth), scores.reshape(len(scores), -1), model.classes_
    totals = np.array([weight[truth == label].sum() for label in classes])
    if np.count_nonzero(totals) < 2:
        raise ValueError("This plot needs rows of at least two of the model's classes.")
    for k in [1] if len(classes) == 2 else np.sort(np.argsort(-totals)[: min(MOST_LABELS, np.count_nonzero(totals))]):
        yield literal(classes[k]), truth == classes[k], scores[:, min(k, scores.shape[1] - 1)], weight


def _square(ax: Any, xlabel: str, ylabel: str) -> Any:
    ax = new_axes(ax, xlabel, ylabel)
    ax.axline((0, 0), slope=1, color="0.6", linestyle="--", linewidth=0.8)
    return ax


def roc(model: Any, X: Any, y: Any = None, *, ax: Any = None) -> Any:
    """The ROC curve and its area; with several classes, each against the rest."""
    several = len(getattr(model, "classes_", ())) > 2 and hasattr(model, "predict_proba")
    method = "predict_proba" if several or not hasattr(model, "decision_function") else "decision_function"
    curves = list(_by_class(model, X, y, method))
    ax = _square(ax, "false positive rate", "true positive rate")
    for name, inside, scores, weight in curves:
        places = np.unique(-scores, return_inverse=True)[1]
        false, true = (np.append(0, np.cumsum(np.bincount(places, weight * side))) for side in (~inside, inside))
        false, true = false / false[-1], true / true[-1]
        area = np.diff(false) @ (true[1:] + true[:-1]) / 2
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _MOST_CORNERS)).clip(max=false.size - 1))
        ax.plot(false[shown], true[shown], label=f"{name} (AUC {area:.3f})")
    ax.legend(fontsize="small", loc="lower right")
    return ax


def calibration(model: Any, X: Any, y: Any = None, *, bins: int = 10, ax: Any = None) -> Any:
    """How often a class occurs against its predicted probability, in `bins` of equally many rows."""
    bins, curves = arguments.integer("bins", bins), list(_by_class(model, X, y, "predict_proba"))
    ax = _square(ax, "predicted probability", "observed share")
    for name, inside, chances, weight in curves:
        places = np.searchsorted(np.quantile(chances, np.linspace(0, 1, bins + 1)[1:-1]), chances)
        total, predicted, observed = (np.bincount(places, weight * values) for values in (1, chances, inside))
        used = total > 0
        ax.plot(predicted[used] / total[used], observed[used] / total[used], "o-", markersize=4, label=name)
    ax.legend(fontsize="small", loc="upper left")
    return ax
