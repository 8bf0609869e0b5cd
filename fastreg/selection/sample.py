"""Rows as the user gave them, which any estimator can be fitted to and scored on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastreg.design.base import Design
from fastreg.design.inputs import as_numpy, indexable
from fastreg.design.vectors import as_offset, as_weights, require_rows, warn_if_misaligned
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.estimator import fingerprint
from fastreg.selection.protocol import explicit, is_classifier, is_survival, is_table_model, refuse_strata, takes_offset
from fastreg.sources.opening import holds_targets, open_source, open_survival, require_alone
from fastreg.sources.pairing import is_dask, require_paired


def fitted_to_rows(candidate: Any, original: Any) -> Any:
    """The part of `candidate` that `Rows` of `original` are for: a table model has read its table by then."""
    if not is_table_model(candidate):
        return candidate
    reading = [name for name in original.get_params(deep=False) if name != "model"]
    if any(fingerprint(getattr(candidate, name)) != fingerprint(getattr(original, name)) for name in reading):
        raise ValueError("The table is read once, so grid may vary only the parameters of a TableModel's model.")
    return explicit(candidate).model


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, Design):
        return X.take(rows)
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


@dataclass(eq=False)
class Sample:
    """X, y and weights in memory; or, with y as None, a `Source` in place of X."""

    X: Any
    y: np.ndarray | None = None
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    strata: np.ndarray | None = None
    adapt: Callable[[Any], Any] = field(default=lambda estimator: estimator)  # to these rows, if a table made them

    @classmethod
    def of(
        cls, owner: str, estimator: Any, X: Any, y: Any, sample_weight: Any = None, offset: Any = None,
        n_jobs: int | None = None, strata: Any = None,
    ) -> Sample:  # fmt: skip
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"{owner} needs an estimator, such as Ridge(), not {estimator!r}.")
        if np.isscalar(sample_weight):
            raise ValueError(
                f"sample_weight must hold a weight for each row, not {sample_weight!r}. Pass folds as cv=."
            )
        if is_table_model(estimator):
            require_alone(X, y, sample_weight, offset, strata)
            return estimator.__fastreg_table__(X, fitted=False)[1]
        if is_survival(estimator):
            data = open_survival(X, y, sample_weight, None, offset, strata)
            return replace(cls.in_source(data), X=indexable(X))
        refuse_strata(estimator, strata)
        options: dict[str, Any] = {"labels": is_classifier(estimator), "takes_offset": takes_offset(estimator)}
        if holds_targets(X) or is_dask(X) or y is None or (offset is not None and not options["takes_offset"]):
            owner = owner if y is None and not holds_targets(X) else type(estimator).__name__
            return cls(open_source(owner, X, y, sample_weight, None, offset, n_jobs=n_jobs, **options))
        require_paired(X, y=y, sample_weight=sample_weight, offset=offset)
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, offset=offset)
        X, y = indexable(X), as_numpy(y)
        if not X.shape or not y.shape:
            raise ValueError("X and y must have a row for each sample.")
        require_rows("y", y, X.shape[0])
        if options["labels"] and y.ndim > 1 and y.shape[1] > 1:
            raise ValueError(
                f"{owner} takes one label a row. For several, use RidgeClassifierCV, or the model's score."
            )
        weight = None if sample_weight is None else as_weights(sample_weight, len(y))
        return cls(X, y, weight, None if offset is None else as_offset(offset, len(y)))

    @classmethod
    def in_source(cls, source: Source) -> Sample:
        if not isinstance(source, Rows):
            return cls(source)
        weight, offset = (values if values.size else None for values in (source.weight, source.offset))
        return cls(
            _matrix(source), source.y[:, 0] if source.y.shape[1] == 1 else source.y, weight, offset, source.strata
        )

    @property
    def count(self) -> int | None:
        return self.X.known_rows if self.y is None else len(self.y)

    def some_targets(self) -> np.ndarray:
        if self.y is not None:
            return self.y
        head = self.X.head()
        return head.y[:, 0] if head.flat else head.y

    def source(self, n_jobs: int | None, labels: bool = False) -> Source:
        if self.y is None:
            return self.X
        data = Rows.validate(self.X, self.y, self.weight, None, self.offset, n_jobs=n_jobs, labels=labels)
        data.strata = self.strata
        return data

    def take(self, rows: np.ndarray) -> Sample:
        by_row = (
            None if values is None else values[rows] for values in (self.y, self.weight, self.offset, self.strata)
        )
        return Sample(take_rows(self.X, rows), *by_row)  # type: ignore[arg-type]

    def fit(self, estimator: Any, **further: Any) -> Any:
        given = _given(sample_weight=self.weight, offset=self.offset, strata=self.strata)
        return estimator.fit(self.X, self.y, **given, **further)

    def outcomes(self, *methods: Callable[..., Any]) -> tuple[Any, ...]:
        """The targets, what each method makes of the rows, and the weights or None: all from one pass."""
        if self.y is not None:
            return (
                self.y,
                *(np.asarray(method(self.X, **_given(offset=self.offset))) for method in methods),
                self.weight,
            )

        def on_chunk(chunk: Rows) -> list[tuple[np.ndarray, ...]]:  # copies, as a stream may reuse its buffers
            offset = _given(offset=chunk.offset if chunk.offset.size else None)
            found = (method(_matrix(chunk), **offset) for method in methods)
            return [((chunk.y[:, 0] if chunk.flat else chunk.y).copy(), *found, chunk.weights.copy())]

        *found, weight = map(np.concatenate, zip(*self.X.reduce(on_chunk), strict=True))
        return *found, None if (weight == 1).all() else weight


def _matrix(data: Rows) -> Any:
    """In a form that any estimator takes. An array with no columns is refused, so that of y ~ 1 stays a `Design`."""
    return data.design.matrix if data.n_features else data.design


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
