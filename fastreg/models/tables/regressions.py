"""Ordinary least squares among combinations of some rows' columns, which share one pass for their `Moments`."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import Design
from fastreg.design.either_form import beside
from fastreg.design.frame import Frame
from fastreg.inference.base import Estimates
from fastreg.inference.correlated import sum_of_transformed
from fastreg.inference.likelihood import note_absorbed
from fastreg.inference.meat import Meat, RowScores, Sandwich, cell_sums, has_cells, meat_from, meat_of
from fastreg.inference.sandwich import adopt_meat
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.models.tables.stage_sums import StageSums
from fastreg.problem.cholesky import GRAM_NOISE, QR_NOISE, pivoted_cholesky
from fastreg.problem.moments import Moments, Training, fineprint, of_combinations, products
from fastreg.problem.rows import Mapped, Rows, Source
from fastreg.runtime.errors import warnings_held
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import FREE_VALUES, column_factor

_MOST_CONDITION = 300.0  # past this condition number, a combination's moments would lose over five digits


class Regression(NamedTuple):
    """Of a `target` on some `columns` as they are, and some `further` ones. A combination multiplies [X, y, 1]."""

    columns: np.ndarray
    further: np.ndarray  # a row for each
    target: np.ndarray
    names: np.ndarray

    def regressors(self) -> np.ndarray:
        """A row for each: the combination that makes it."""
        plain = np.zeros((self.columns.size, self.target.size))
        plain[np.arange(len(plain)), self.columns] = 1.0
        return np.vstack([plain, self.further])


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


def _as_slopes(combination: np.ndarray, shift: np.ndarray, data: Rows) -> tuple[np.ndarray, float]:
    return _values(combination, shift, data)[:, None], 1.0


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
    def __init__(self, model: LinearRegression, rows: Source, responses: np.ndarray) -> None:
        """`model` is unfitted, and gives each fit its arguments.

        The `responses` are places in [X, y]. The first fits are the stages, one for each; later ones are tests.
        """
        self.model, self.rows, self.moments = model, rows, Training(rows).summed()
        self._mean = self.moments.mean[: self.moments.n_features]
        self._condition = column_factor(self.moments, rows, model.fit_intercept).condition
        self._derives_moments = self._condition <= _MOST_CONDITION
        self._stage_sums = StageSums(responses, self.moments.n_samples)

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

    def _moments_of(self, regression: Regression) -> Moments:
        made = np.vstack([regression.regressors(), regression.target])
        with blas_threads(made.size * len(made), self.rows.n_jobs):
            return of_combinations(self.moments, made[:, :-1], made[:, -1], regression.names)

    def _rows_of(self, regression: Regression) -> Source:
        """A fit to large, well-conditioned data seldom reads its rows, so those are computed only on demand."""
        combine = partial(_combined, regression, self._mean)
        if self._derives_moments and self.moments.n_samples * self._mean.size > FREE_VALUES:
            return Mapped(self.rows, combine)
        return self.rows.map(combine)

    def independent(self, combinations: np.ndarray, names: np.ndarray) -> np.ndarray:
        """The places of as many of the `combinations` as are linearly independent, to within their rounding."""
        d, centred = self._mean.size, self.model.fit_intercept
        alone, sizes = Regression(np.arange(0), combinations, self.column(d), names), np.abs(combinations[:, :d])
        if self._derives_moments:
            gram = products(self._moments_of(alone), centred).gram
            noise = GRAM_NOISE * sizes @ np.sqrt(products(self.moments, centred).gram.diagonal())
        else:  # their terms cancel on the rows, before they are squared
            gram = products(Training(self._rows_of(alone)).summed(), centred).gram
            terms = sizes @ np.sqrt(products(self.moments, False).gram.diagonal())
            noise = GRAM_NOISE * np.sqrt(gram.diagonal()) + max(QR_NOISE, fineprint(self.moments).epsilon) * terms
        kept = pivoted_cholesky(gram, noise).kept
        return np.arange(len(combinations)) if kept is None else kept

    def _row_scores(self, regression: Regression, estimates: Estimates, residual: np.ndarray) -> RowScores:
        """In terms of the rows' own columns, so that no pass has to make the regression's."""
        roots, d = estimates.unit_roots(), self._mean.size
        with blas_threads(roots.size * d, self.rows.n_jobs):
            of_columns = np.dstack([roots[:, :, :-1] @ regression.regressors()[:, :d], roots[:, :, -1]])
        slopes = partial(_as_slopes, residual, self._mean)
        return RowScores(slopes, of_columns, self._mean * self.model.fit_intercept, self._condition)

    def meat(self, regression: Regression, estimates: Estimates, residual: np.ndarray) -> Meat:
        """That of the model's own sandwich, for a regression whose `residual` is that combination."""
        sandwich, rows, stages = Sandwich.of(self.model), self.rows, self._stage_sums
        score = self._row_scores(regression, estimates, residual)
        if not (has_cells(sandwich, rows) and self._derives_moments):
            return meat_of(rows, estimates, sandwich, score)
        if stages.complete:
            matrices = stages.shares_in(residual)[:, None, None] * score.roots
            cells = sum_of_transformed(stages.cells, matrices, rows.n_jobs)
        else:
            own = cell_sums(rows, sandwich.cov_type, score)
            stages.record(residual, own)
            cells = sum_of_transformed([own], score.roots, rows.n_jobs)
        return meat_from(cells, rows, estimates, sandwich)

    def fit(self, regression: Regression) -> tuple[LinearRegression, list[Warning]]:
        """With the model's own covariance; and the warnings, which are held back."""
        model, rows = copy.copy(self.model), self._rows_of(regression)
        model.cov_type = "nonrobust"  # until it is fitted, as `meat` finds its sandwich faster than it would
        with warnings_held() as caught:
            model._refit(Training(rows, self._moments_of(regression) if self._derives_moments else None))
            model.cov_type, estimates = self.model.cov_type, model._inference()
            note_absorbed(estimates, self.rows.head())
            if sandwich := Sandwich.of(model):
                meat = self.meat(regression, estimates, regression.target - self.fitted(model, regression))
                adopt_meat(rows, estimates, sandwich, meat, estimates.unit_roots())
        return model, caught

    def fit_classical(self, regression: Regression) -> LinearRegression:
        """For its coefficients and its factor, which seldom need the rows again."""
        model = LinearRegression(fit_intercept=self.model.fit_intercept, n_jobs=self.model.n_jobs)
        if self._derives_moments:
            training = Training(None, self._moments_of(regression))
        else:
            training = Training(self._rows_of(regression))
        with warnings_held():
            return model._refit(training)
