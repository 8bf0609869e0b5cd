"""A table in memory with the keys of `fit_by`, and a `TableModel` fitted to some of its rows."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastreg.models.tables.model import TableModel
from fastreg.models.tables.reading import texts
from fastreg.models.tables.training import adapted, fitted_state, with_offset_taken
from fastreg.problem.rows import Rows
from fastreg.runtime.estimator import clone
from fastreg.selection.sample import Sample
from fastreg.sources.tables.batches import Batch
from fastreg.sources.tables.learning import learns_from_rows, learnt_again
from fastreg.sources.tables.panel import Values
from fastreg.sources.tables.source import TableSource

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


class KeyedTable:
    """`inner` is the model for the terms in `sample`, and `keys` hold a value of each key column for each row."""

    def __init__(self, model: TableModel, data: Any, names: list[str]) -> None:
        if model.absorb or model.cluster or "|" in (model.formula or ""):
            raise ValueError("Fits by group take no absorbed effects, no instruments and no clusters.")
        self.model = clone(model).set_params(drop=[*texts(model.drop), *names])
        self.source, rows = self.model._training(data, names)
        assert isinstance(rows, Rows) and rows.by_levels is not None
        self.inner, self.sample = adapted(self.source.layout, model._inner()), Sample.in_source(rows)
        self.keys = [self._levels(name)[codes] for name, codes in zip(names, rows.by_levels.T, strict=True)]

    def _levels(self, name: str) -> np.ndarray:
        levels = self.source.batches.numberings[name, "key"].levels
        return np.array(levels, np.int64 if all(map(_INTEGER.fullmatch, levels)) else object)

    def reading(self) -> TableModel:
        """One that makes the terms of new rows, and has no coefficients."""
        layout = self.source.layout
        return clone(self.model)._commit({"_columns": layout, "n_features_in_": len(layout.inputs)})

    def part_fitter(self) -> Callable[[np.ndarray], TableModel]:
        """From the numbers of some rows, to their fit. This reads the table's columns again."""
        source = self.source
        batches = [
            source.encode(whole, targets=True)[0] for whole in source.read(*source.layout.extras, *source.keys.columns)
        ]
        values = {key: np.concatenate([batch.values[key] for batch in batches]) for key in batches[0].values}
        return partial(self._fit_part, values)

    def _fit_part(self, values: Values, rows: np.ndarray) -> TableModel:
        layout = self.source.layout
        batch = Batch({key: each[rows] for key, each in values.items()}, [], 0, rows.size)
        if learns_from_rows(layout):
            layout, batch = learnt_again(layout, batch, self.source.has_counts)
        source = TableSource(self.source.batches, layout, self.source.labels)
        source.has_counts = self.source.has_counts
        data = source.encode(batch, targets=True)[1]
        if data is None:
            raise ValueError("The formula is undefined on all of its rows.")
        source.used = data.n_rows
        return clone(self.model)._commit(fitted_state(self.model, source, with_offset_taken(self.model, layout, data)))
