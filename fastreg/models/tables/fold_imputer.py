"""In cross-validation of a table with missing="fill", each fold fills with the means of its own training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.design.inputs import as_design
from fastreg.models.base.wrapper import Wrapper
from fastreg.problem.moments import Training
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.deferred import scipy
from fastreg.runtime.estimator import clone
from fastreg.selection.protocol import Recipe, Terms, recipe_of
from fastreg.sources.opening import open_source


@dataclass(eq=False, repr=False)
class Refilled(Wrapper):
    """`filled` has a row for each filled column: its place, that of its indicator, and the value that it holds now."""

    model: Any
    filled: Any

    def _inner(self) -> Any:
        return self.model

    def __fastreg_explicit__(self) -> Self:
        return self

    def _mixer(self, source: Source) -> Any:
        """The matrix that adds to each column its indicator, times how far the known values' mean is from the fill."""
        columns, marks = (np.array([row[k] for row in self.filled]) for k in (0, 1))
        stats = Training(source.map(Rows.without_targets)).stats()
        known = 1 - stats.mean[marks]
        moves = (stats.mean[columns] - [row[2] for row in self.filled]) / np.where(known > 0, known, np.inf)
        size = stats.n_features
        return (
            scipy.sparse.eye_array(size) + scipy.sparse.coo_array((moves, (marks, columns)), shape=(size, size))
        ).tocsr()

    def __fastreg_recipe__(self) -> Recipe | None:
        recipe = recipe_of(self.model)
        if recipe is None or recipe.terms is not None:
            return None
        terms = Terms("refilled", lambda source: partial(_mixed, self._mixer(source)), learnt=True)
        return replace(recipe, terms=terms, refit=None)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> Self:
        source = open_source("TableModel", X, y, sample_weight, None, offset, labels=self._labels)
        mixer = self._mixer(source)
        fitted = clone(self.model).fit(_mixed(mixer, source))
        return self._commit({"model_": fitted, "mixer_": mixer, "n_features_in_": mixer.shape[0]})

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        yield function(as_design(X).matrix @ self.__dict__["mixer_"], **by_row)


def _mixed(mixer: Any, source: Source) -> Source:
    return source.map(lambda data: data.replace(X=as_design(data.design.matrix @ mixer), names=data.names))
