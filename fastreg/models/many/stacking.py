"""The coefficients of separate fits as one array, lined up by the label of each class and the name of each term."""

from typing import Any, NamedTuple

import numpy as np

from fastreg.models.base.wrapper import Wrapper
from fastreg.models.linear.logistic import LogisticModel


class Stacked(NamedTuple):
    weights: np.ndarray  # a row [b, w] for each fit, and for each class or target where there are several
    errors: np.ndarray | None
    terms: np.ndarray | None = None  # if the models name them
    classes: np.ndarray | None = None  # if there are more than two


def _rows_of(model: Any, coef: str, intercept: str) -> np.ndarray | None:
    if model is None or not hasattr(model, coef):
        return None
    rows = np.atleast_2d(getattr(model, coef))
    return np.column_stack([np.broadcast_to(getattr(model, intercept, 0.0), len(rows)), rows])


def _layers(model: Any) -> list[Any]:
    """The model, and those inside it."""
    return [model, *_layers(model.model_)] if isinstance(model, Wrapper) else [model]


def _terms_of(model: Any) -> list[str]:
    named = [layer for layer in _layers(model) if "term_names_" in vars(layer)]
    return list(named[-1].term_names_) if named else []


def _both_classes(model: Any, row: np.ndarray) -> np.ndarray:
    """The one score of two classes as a score for each: halved where, as in the multinomial, they sum to 0."""
    share = 0.5 if isinstance(_layers(model)[-1], LogisticModel) else 1.0
    return share * np.vstack([-row, row])


def _stack(models: list[Any], parts: list[np.ndarray | None], terms: list[str], classes: np.ndarray | None) -> Any:
    if not (shapes := [part.shape for part in parts if part is not None]):
        return None
    scores, width = np.max(shapes, axis=0)
    out = np.full((len(parts), scores if classes is None else classes.size, len(terms) + 1 if terms else width), np.nan)
    places = {term: j for j, term in enumerate(terms, 1)}
    for model, part, own in zip(models, parts, out, strict=True):
        if part is None:
            continue
        rows = np.arange(len(part))
        if classes is not None:
            rows = np.searchsorted(classes, model.classes_)
            part = _both_classes(model, part) if len(part) == 1 else part
        columns = np.array([0, *(places[term] for term in _terms_of(model))]) if terms else np.arange(part.shape[1])
        own[np.ix_(rows, columns)] = part
    return out[:, 0] if out.shape[1] == 1 else out


def stack_models(models: list[Any]) -> Stacked:
    """What a fit lacks is NaN. None stands for a fit that failed."""
    fitted = [model for model in models if model is not None]
    longest_first = sorted(map(_terms_of, fitted), key=len, reverse=True)
    terms = list(dict.fromkeys(term for own in longest_first for term in own))
    labels = [model.classes_ for model in fitted if hasattr(model, "classes_")]
    classes = np.unique(np.concatenate(labels)) if labels else None
    if classes is not None and classes.size == 2:
        classes = None
    weights = _stack(models, [_rows_of(model, "coef_", "intercept_") for model in models], terms, classes)
    errors = _stack(models, [_rows_of(model, "stderr_", "intercept_stderr_") for model in models], terms, classes)
    if weights is None:
        return Stacked(np.full((len(models), 1), np.nan), None)
    return Stacked(
        weights, None if errors is None else np.abs(errors), np.array(terms, object) if terms else None, classes
    )
