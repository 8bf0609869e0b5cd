"""Ordinary least squares among combinations of some rows' columns, which share one pass for their `Moments`."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import Design
from fastreg.design.either_form import beside
from fastreg.design.frame import Frame
from fastreg.inference.base import Estimates
from fastreg.inference.correlated import Cells, combined
from fastreg.inference.likelihood import note_absorbed
from fastreg.inference.meat import Meat, Sandwich, Scores, cell_sums, has_cells, meat_from, meat_of
from fastreg.inference.sandwich import adopt_meat
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.problem.moments import Moments, Training, of_combinations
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
        """The combination that each is."""
        plain = np.zeros((self.columns.size, self.target.size))
        plain[np.arange(len(plain)), self.columns] = 1.0
        return np.vstack([plain, self.further])


class _StageSums(NamedTuple):
    residual: np.ndarray
    cells: Cells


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
        """`model` is unfitted, and gives each fit its arguments. The `responses` are places in [X, y].

        Each gets one regression, its stage. The residuals of any later one must be a combination of the stages'.
        """
        self._responses, self._stages = responses, list[_StageSums]()
        self.model, self.rows, self.moments = model, rows, Training(rows).summed()
        self._mean = self.moments.mean[: self.moments.n_features]
        self._condition = column_factor(self.moments, rows, model.fit_intercept).condition
        self._derives_moments = self._condition <= _MOST_CONDITION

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
        made = np.vstack([regression.regressors(), regression.target])
        with blas_threads(made.size * len(made), self.rows.n_jobs):
            return of_combinations(self.moments, made[:, :-1], made[:, -1], regression.names)

    def _rows_of(self, regression: Regression) -> Source:
        """Where the moments are enough, they will seldom be read. Many are then made only if they are."""
        combine = partial(_combined, regression, self._mean)
        if self._derives_moments and self.moments.n_samples * self._mean.size > FREE_VALUES:
            return Mapped(self.rows, combine)
        return self.rows.map(combine)

    def meat(self, regression: Regression, estimates: Estimates, residual: np.ndarray, *, stage: bool = False) -> Meat:
        """Of the model's own sandwich, for that combination. Sums by cluster take a pass only for a `stage`."""
        sandwich, rows, own = Sandwich.of(self.model), self.rows, estimates.unit_roots()
        with blas_threads(own.size * self._mean.size, rows.n_jobs):
            roots = np.dstack([own[:, :, :-1] @ regression.regressors()[:, : self._mean.size], own[:, :, -1]])
        slopes, centre = partial(_as_slopes, residual, self._mean), self._mean * self.model.fit_intercept
        if not has_cells(sandwich, rows):
            return meat_of(rows, estimates, sandwich, Scores(slopes, roots, centre, self._condition))
        if stage:
            terms = [rows.reduce(partial(cell_sums, sandwich.cov_type, centre, slopes))]
            self._stages.append(_StageSums(residual, terms[0]))
        else:
            of_stages = np.array([each.residual[self._responses] for each in self._stages])
            shares = np.linalg.solve(of_stages.T, residual[self._responses])
            terms, roots = [each.cells for each in self._stages], shares[:, None, None] * roots
        return meat_from(combined(terms, roots, rows.n_jobs), rows, estimates, sandwich)

    def fit(self, regression: Regression, *, stage: bool = False) -> tuple[LinearRegression, list[Warning]]:
        """With the model's own covariance; and the warnings, which are held back."""
        model, rows = copy.copy(self.model), self._rows_of(regression)
        model.cov_type = "nonrobust"
        with warnings_held() as caught:
            model._refit(Training(rows, self.moments_of(regression) if self._derives_moments else None))
            model.cov_type, estimates = self.model.cov_type, model._inference()
            note_absorbed(estimates, self.rows.head())
            if sandwich := Sandwich.of(model):
                meat = self.meat(regression, estimates, regression.target - self.fitted(model, regression), stage=stage)
                adopt_meat(rows, estimates, sandwich, meat, estimates.unit_roots())
        return model, caught

    def fit_classical(self, regression: Regression) -> LinearRegression:
        """For its coefficients and its factor, which seldom need the rows again."""
        model = LinearRegression(fit_intercept=self.model.fit_intercept, n_jobs=self.model.n_jobs)
        if self._derives_moments:
            training = Training(None, self.moments_of(regression))
        else:
            training = Training(self._rows_of(regression))
        with warnings_held():
            return model._refit(training)
