"""Rows as the user gave them, which any estimator can be fitted to and scored on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.core.data import Arrays, Source
from fastreg.core.estimator import fingerprint
from fastreg.core.inputs import as_weights, is_sparse, require_rows
from fastreg.sources.dask import is_dask
from fastreg.sources.opening import holds_targets, open_source, require_alone


def is_classifier(estimator: Any) -> bool:
    if hasattr(estimator, "_labels"):
        return bool(estimator._labels)
    return hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().estimator_type == "classifier"


def is_table_model(estimator: Any) -> bool:
    return hasattr(type(estimator), "_table_rows")


def fitted_to_rows(candidate: Any, original: Any) -> Any:
    """The part of `candidate` that `Rows` of `original` are for: a table model has read its table by then."""
    if not is_table_model(candidate):
        return candidate
    reading = [name for name in original.get_params(deep=False) if name != "model"]
    if any(fingerprint(getattr(candidate, name)) != fingerprint(getattr(original, name)) for name in reading):
        raise ValueError("The table is read once, so grid may vary only the parameters of a TableModel's model.")
    return candidate._inner()


def indexable(X: Any) -> Any:
    return X.tocsr() if is_sparse(X) else X if hasattr(X, "shape") else np.asarray(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


@dataclass(eq=False)
class Rows:
    """X, y and weights in memory; or, with y as None, a `Source` in place of X."""

    X: Any
    y: np.ndarray | None = None
    weight: np.ndarray | None = None

    @classmethod
    def of(
        cls, owner: str, estimator: Any, X: Any, y: Any, sample_weight: Any = None, n_jobs: int | None = None
    ) -> Rows:
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"{owner} needs an estimator, such as Ridge(), not {estimator!r}.")
        if np.isscalar(sample_weight):
            raise ValueError(
                f"sample_weight must hold a weight for each row, not {sample_weight!r}. Pass folds as cv=."
            )
        if is_table_model(estimator):
            require_alone(X, y, sample_weight)
            return estimator._table_rows(X, fitted=False)[1]
        if holds_targets(X) or is_dask(X) or y is None:
            return cls(open_source(owner, X, y, sample_weight, n_jobs=n_jobs, labels=is_classifier(estimator)))
        X, y = indexable(X), np.asarray(y)
        if not X.shape or not y.shape:
            raise ValueError("X and y must have a row for each sample.")
        require_rows("y", y, X.shape[0])
        return cls(X, y, None if sample_weight is None else as_weights(sample_weight, len(y)))

    @classmethod
    def in_source(cls, source: Source) -> Rows:
        if not isinstance(source, Arrays):
            return cls(source)
        return cls(source.X, source.y[:, 0], source.weight if source.weight.size else None)

    @property
    def count(self) -> int | None:
        return self.X.known_rows if self.y is None else len(self.y)

    def source(self, n_jobs: int | None) -> Source:
        return self.X if self.y is None else Arrays.validate(self.X, self.y, self.weight, n_jobs=n_jobs)

    def take(self, rows: np.ndarray) -> Rows:
        assert self.y is not None
        return Rows(take_rows(self.X, rows), self.y[rows], None if self.weight is None else self.weight[rows])

    def fit(self, estimator: Any) -> Any:
        return estimator.fit(self.X, self.y, **({} if self.weight is None else {"sample_weight": self.weight}))

    def outcomes(self, predict: Callable[[Any], Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The targets, the predictions and the weights."""
        if self.y is not None:
            return self.y, np.asarray(predict(self.X)), self.weight

        def on_chunk(chunk: Arrays) -> list[tuple[np.ndarray, ...]]:  # copies, as a stream may reuse its buffers
            return [((chunk.y[:, 0] if chunk.flat else chunk.y).copy(), predict(chunk.X), chunk.weights.copy())]

        parts = self.X.reduce(on_chunk)
        y, predicted, weight = map(np.concatenate, zip(*parts, strict=True))
        return y, predicted, None if (weight == 1).all() else weight
