"""Predictions from a table, with intervals and probabilities, a batch of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.inputs import real_array
from fastreg.models.tables.reading import predicted
from fastreg.sources.tables.columns import Column

if TYPE_CHECKING:
    from fastreg.models.tables.model import TableModel


def prediction_batches(
    model: TableModel, X: Any, keep: list[str], wanted: bool | str, level: float, given_offset: Any, times: Any
) -> Iterator[dict[str, Any]]:
    model._require_fitted()
    inner = model.model_
    interval = model._offered("predict_interval") if wanted else None
    kind = wanted if isinstance(wanted, str) else None
    kinds = [kind] if kind else []  # each model has its own default
    has_probabilities = hasattr(inner, "predict_proba")
    names = ["prediction", *(["lower", "upper"] if interval else [])]
    names += [f"probability_{label}" for label in inner.classes_] if has_probabilities else []
    survival = None if times is None else model._offered("predict_survival")
    names += [f"survival_{time:.15g}" for time in np.ravel(real_array("times", times))] if survival else []
    if len(set(names)) < len(names):
        raise ValueError("times has one value twice.")
    if clash := set(keep) & set(names):
        raise ValueError(f"keep= names {clash.pop()!r}, which is a column of the output too.")

    def columns(terms: Any, sample_weight: Any = None, strata: Any = None, **offset: Any) -> np.ndarray:
        parts = [inner.predict(terms, **offset)]
        if interval:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            parts += interval(terms, level, *kinds, **weights, **offset)
        if has_probabilities:
            parts.append(inner.predict_proba(terms, **offset))
        if survival:
            parts.append(survival(terms, times, strata=strata, **offset))
        table = np.column_stack([part.astype(object if model._labels else float) for part in parts])
        if table.shape[1] != len(names):
            raise ValueError("A table gets the predictions of one target, and this model has several.")
        return table

    weight = model._interval_weights(X, kind) if interval else None
    by_row = {"sample_weight": weight} if weight else {}
    kept = [Column(name, "kept") for name in keep]
    batches = predicted(model, X, columns, kept, given_offset, stratified=bool(survival), **by_row)
    return (dict(zip([*keep, *names], [*batch.kept, *out.T], strict=True)) for batch, out in batches)
