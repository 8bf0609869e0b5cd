"""What `fit_by` returns."""

import os
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fastreg.design.base import Design
from fastreg.design.inputs import as_design, column_names, indexable, is_sparse, require_finite, require_same_names
from fastreg.design.vectors import as_offset
from fastreg.models.many.keys import key_columns, places_among
from fastreg.models.tables.reading import reopen
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.estimator import Estimator
from fastreg.runtime.text import after_intercept, distinct
from fastreg.selection.protocol import is_classifier
from fastreg.selection.sample import take_rows
from fastreg.solvers.many import Grouping


@dataclass(eq=False, repr=False)
class GroupFits(Tabular, Estimator):
    """What `fit_by` returns. It prints a row for each group.

    Attributes
    ----------
    keys : ndarray of shape (G,), or (G, columns of `by`)
        In sorted order.
    coefs : ndarray of shape (G, D)
        NaN for a group that does not determine them.
    intercepts, n_rows : ndarray of shape (G,)
    stderr, intercept_stderr : ndarray
        Where the model has standard errors.
    models : list, or None
        For a model that was not solved in the kernels, each group's fit; None in place of one that failed.
    classes : ndarray, or None
        For a classifier of more than two, the labels along the second axis of `coefs`.
    """

    key_names: list[str]
    key_columns: list[np.ndarray]
    weights: np.ndarray  # a row [b, w] for each group, and for each class where there are several
    errors: np.ndarray | None
    n_rows: np.ndarray
    feature_names: np.ndarray | None
    models: list[Any] | None = field(default=None)
    classes: np.ndarray | None = field(default=None)
    reading: Any = field(default=None)  # where the kernels fitted a table, a `TableModel` that makes its terms

    __saved__: ClassVar[dict[str, str]] = {}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def keys(self) -> np.ndarray:
        columns = self.key_columns
        alike = len({column.dtype for column in columns}) == 1
        return (
            columns[0]
            if len(columns) == 1
            else np.column_stack(columns if alike else [np.array(list(each), object) for each in columns])
        )

    @property
    def coefs(self) -> np.ndarray:
        return self.weights[..., 1:]

    @property
    def intercepts(self) -> np.ndarray:
        return self.weights[..., 0]

    def _errors(self) -> np.ndarray:
        if self.errors is None:
            raise UnavailableError("This model has no standard errors. Fit one without a penalty.")
        return self.errors

    @property
    def stderr(self) -> np.ndarray:
        return self._errors()[..., 1:]

    @property
    def intercept_stderr(self) -> np.ndarray:
        return self._errors()[..., 0]

    def _columns(self) -> dict[str, np.ndarray]:
        columns = {**dict(zip(self.key_names, self.key_columns, strict=True))}
        weights = weight_columns(self.weights, self.errors, self.feature_names, self.classes)
        for name, values in [("rows", self.n_rows), *weights]:
            columns[distinct(name, columns)] = values
        return columns

    @property
    def table(self) -> Table:
        return Table.of(self._columns())

    def predict(self, X: Any, *, by: Any, offset: Any = None) -> np.ndarray:
        """Each row by the model of its key; NaN, or the label None, where that is undetermined."""
        if self.reading is not None and not isinstance(X, np.ndarray | list):
            return self._from_table(X, by, offset)
        if self.reading is not None and self.reading._fitted_layout().has_offset and offset is None:
            raise ValueError("These fits have an offset. Pass the table, or offset= beside its terms.")
        require_same_names(self.feature_names if self.models is None else None, column_names(X))
        X = indexable(X)
        places = places_among(self.key_columns, key_columns(by, X, X.shape[0])[1])
        offset = None if offset is None else as_offset(offset, places.size)
        if self.models is None:
            return self._scores(as_design(X), places) + (0 if offset is None else offset)
        labels = any(model is not None and is_classifier(model) for model in self.models)
        (order, starts), out = Grouping.of(places, len(self.models)), np.empty(0)
        for model, first, last in zip(self.models, starts, starts[1:], strict=False):
            if model is not None and last > first:
                rows = order[first:last]
                found = np.asarray(
                    model.predict(take_rows(X, rows), **{} if offset is None else {"offset": offset[rows]})
                )
                out = out if out.size else np.full((places.size, *found.shape[1:]), None if labels else np.nan)
                out[rows] = found
        out = out if out.size else np.full(places.size, None if labels else np.nan)
        return np.array(out.tolist()) if labels else out

    def _from_table(self, X: Any, by: Any, offset: Any) -> np.ndarray:
        if offset is not None:
            raise ValueError("A table holds its own offset: name the column in the TableModel.")
        source = reopen(self.reading, X, [])
        out = np.full(source.reader.count(), np.nan)
        places = places_among(self.key_columns, key_columns(by, X, out.size)[1])
        for whole in source.read():
            batch, data = source.encode(whole, targets=False)
            if data is not None:
                rows = batch.first + (np.arange(batch.size) if batch.rows is None else batch.rows)
                out[rows] = self._scores(data.design, places[rows]) + (data.offset if data.offset.size else 0.0)
        return out

    def _scores(self, design: Design, places: np.ndarray) -> np.ndarray:
        if design.shape.columns != self.coefs.shape[1]:
            raise ValueError(f"X has {design.shape.columns} features, but the fit had {self.coefs.shape[1]}.")
        require_finite("X", design, self.feature_names)
        if not is_sparse(design.matrix):
            return np.einsum("ij,ij->i", design.dense(), self.coefs[places]) + self.intercepts[places]
        entries = design.matrix.tocoo()
        products = entries.data * self.coefs[places[entries.row], entries.col]
        return np.bincount(entries.row, products, places.size) + self.intercepts[places]

    def plot(self, term: str | int = 0, ax: Any = None) -> Any:
        """Draw one coefficient across the groups."""
        from fastreg import plot

        return plot.by_group(self, term=term, ax=ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a JSON file, atomically. `fastreg.load` reads it."""
        from fastreg.saving.files import save

        save(self, path)


def weight_columns(
    weights: np.ndarray, errors: np.ndarray | None, names: np.ndarray | None, classes: np.ndarray | None = None
) -> list[tuple[str, np.ndarray]]:
    labels = after_intercept([f"x{j}" for j in range(weights.shape[-1] - 1)] if names is None else list(names))
    if weights.ndim > 2:
        targets = range(weights.shape[1]) if classes is None else classes.tolist()
        labels = [f"{target}:{term}" for target in targets for term in labels]
    columns = list(zip(labels, weights.reshape(len(weights), -1).T, strict=True))
    if errors is not None:
        columns += zip((f"stderr {label}" for label in labels), errors.reshape(len(errors), -1).T, strict=True)
    return columns
