"""Ordinary least squares among combinations of some rows' columns, which share one pass for their `Moments`."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import EMPTY, Design
from fastreg.design.dense import Dense
from fastreg.design.either_form import beside
from fastreg.design.frame import Frame
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.problem.moments import Moments, Training, of_combinations
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import warnings_held
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import column_factor

_MOST_CONDITION = 300.0  # past this condition number, a combination's moments would lose over five digits


class Regression(NamedTuple):
    """Of a `target` on some `columns` as they are, and some `further` ones. A combination multiplies [X, y, 1]."""

    columns: np.ndarray
    further: np.ndarray  # a row for each
    target: np.ndarray
    names: np.ndarray


def _by_columns(data: Rows) -> Rows:
    """One copy of dense X, after which each regression picks its columns without another."""
    if type(data.design) is not Dense:
        return data
    d = data.n_features
    columns = np.empty((d, data.n_rows))
    data.design.gather(np.arange(d), np.zeros(d), np.ones(d), EMPTY, columns.ravel())
    return data.replace(X=Frame(list(columns)), names=data.names)


def _values(combination: np.ndarray, shift: np.ndarray, data: Rows) -> np.ndarray:
    d, used = data.n_features, np.flatnonzero(combination)
    if used.size == 1 and combination[: d + 1].sum() == 1:  # one column, or y, as it stands
        column = data.y if used[0] == d else data.design.select(used).dense()
        return np.asarray(column[:, 0], np.float64)
    coef = combination[None, :d]
    values = data.design.scores(coef, combination[-1] + coef @ shift, shift, data.n_jobs)[0][:, 0]
    if combination[d]:
        values += combination[d] * data.y[:, 0]
    return values


def _beside(design: Design, further: list[np.ndarray]) -> Any:
    if isinstance(design, Frame):
        return Frame([*design.columns, *further])
    return beside(design.matrix if design.shape.sparse else design.dense(), np.column_stack(further))


def _combined(regression: Regression, shift: np.ndarray, data: Rows) -> Rows:
    design = data.design.select(regression.columns)
    if len(regression.further):
        design = _beside(design, [_values(combination, shift, data) for combination in regression.further])
    return data.replace(X=design, y=_values(regression.target, shift, data), names=regression.names)


class Regressions:
    def __init__(self, model: LinearRegression, rows: Source) -> None:
        """`model` is unfitted, and gives each fit its arguments."""
        self.model, self.moments = model, Training(rows).summed()
        self.rows = _by_columns(rows) if isinstance(rows, Rows) else rows
        self._derives_moments = column_factor(self.moments, rows, model.fit_intercept).condition <= _MOST_CONDITION

    def column(self, place: int) -> np.ndarray:
        """The combination that is one column of [X, y]."""
        return np.eye(1, self.moments.n_features + 2, place)[0]

    def fitted(self, model: LinearRegression, regression: Regression) -> np.ndarray:
        """The combination that a fit predicts."""
        own, further = np.split(model.coef_, [regression.columns.size])
        found = further @ regression.further
        found[regression.columns] += own
        found[-1] += model.intercept_
        return found

    def moments_of(self, regression: Regression) -> Moments:
        plain = np.zeros((regression.columns.size, regression.target.size))
        plain[np.arange(len(plain)), regression.columns] = 1.0
        made = np.vstack([plain, regression.further, regression.target])
        with blas_threads(made.size * len(made), self.rows.n_jobs):
            return of_combinations(self.moments, made[:, :-1], made[:, -1], regression.names)

    def rows_of(self, regression: Regression) -> Source:
        head = self.rows.head()
        shift = head.design.guess_mean(head.y, head.weight)[: head.n_features]  # or far origins would cost digits
        return self.rows.map(partial(_combined, regression, shift))

    def fit(self, regression: Regression) -> tuple[LinearRegression, list[Warning]]:
        """With the model's own covariance; and the warnings, which are held back."""
        moments = self.moments_of(regression) if self._derives_moments else None
        with warnings_held() as caught:
            return copy.copy(self.model)._refit(Training(self.rows_of(regression), moments)), caught

    def fit_classical(self, regression: Regression) -> LinearRegression:
        """For its coefficients and its factor, which seldom need the rows again."""
        model = LinearRegression(fit_intercept=self.model.fit_intercept, n_jobs=self.model.n_jobs)
        training = (
            Training(None, self.moments_of(regression)) if self._derives_moments else Training(self.rows_of(regression))
        )
        with warnings_held():
            return model._refit(training)
