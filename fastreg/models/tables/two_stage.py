"""Two-stage least squares, and the tests of its instruments, as a few ordinary regressions.

The columns are the exogenous X, the endogenous D and the instruments Z. The first stage splits D into its fit by
[X Z] and the residuals V. Regressing y − V·β on X and that fit then gives β again, and has the true residuals
y − Xγ − Dβ, so that every covariance of an ordinary fit is that of two-stage least squares.
"""

import math
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from fastreg.inference.gaussian import Gaussian, TwoStage
from fastreg.inference.hypotheses import joint_test, squared_distance
from fastreg.inference.meat import Sandwich
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.models.tables.regressions import Regression, Regressions
from fastreg.problem.moments import products
from fastreg.problem.rows import Source
from fastreg.runtime.errors import listing, warn

_WEAK_F = 10.0  # Staiger and Stock's rule: below this first-stage F, the bias and the intervals cannot be trusted


class Stage(NamedTuple):
    model: LinearRegression
    warnings: list[Warning]
    columns: np.ndarray  # of [X D Z], which its coefficients belong to
    target: int | None = None  # the endogenous column that a first stage explains


class TwoStages:
    def __init__(self, model: LinearRegression, rows: Source, exogenous: int, endogenous: int) -> None:
        """The `rows` have so many `exogenous` columns, then so many `endogenous` ones, and then the instruments."""
        names = rows.head().names
        assert names is not None
        self.names = names
        self.X, self.D, self.Z = np.split(np.arange(names.size), [exogenous, exogenous + endogenous])
        self.fits = Regressions(model, rows, np.append(self.D, names.size))
        self.y = self.fits.column(names.size)
        self._instruments = exogenous + np.arange(self.Z.size)  # their places in a first stage
        self._require_enough(self.Z.size)
        self.first = [self._first_stage(j) for j in self.D.tolist()]
        self._require_enough(len(self.first[0].model._inference().estimable(self._instruments)))
        self.fitted = np.array([self.fits.fitted(one.model, self._on_instruments(self.y)) for one in self.first])
        self.true = np.array([self.fits.column(j) for j in self.D.tolist()])
        self.second = self._second_stage()

    def _labels(self, columns: np.ndarray) -> str:
        return listing([repr(name) for name in self.names[columns]])

    def _require_enough(self, count: int) -> None:
        if count < self.D.size:
            idle = ""
            if count < self.Z.size:
                idle = f" Of {self._labels(self.Z)}, the other terms and effects explain the rest."
            raise ValueError(
                f"There are too few instruments for the endogenous {self._labels(self.D)}: it takes at least "
                f"{self.D.size}, and there {'is' if count == 1 else 'are'} {count}.{idle}"
            )

    def _on_instruments(self, target: np.ndarray) -> Regression:
        columns = np.concatenate([self.X, self.Z])
        return Regression(columns, np.empty((0, target.size)), target, self.names[columns])

    def _on_fitted(self, target: np.ndarray, which: np.ndarray | slice = slice(None)) -> Regression:
        return Regression(self.X, self.fitted[which], target, self.names[np.concatenate([self.X, self.D[which]])])

    def _residual(self, target: np.ndarray, which: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """What two stages leave of the `target`, with some of the endogenous columns; and their coefficients."""
        regression = self._on_fitted(target, which)
        model = self.fits.fit_classical(regression)
        explained = self.fits.fitted(model, regression._replace(further=self.true[which]))
        return target - explained, model.coef_[self.X.size :]

    def _first_stage(self, column: int) -> Stage:
        regression = self._on_instruments(self.fits.column(column))
        return Stage(*self.fits.fit(regression), regression.columns, column)

    def _second_stage(self) -> Stage:
        coef = self._residual(self.y)[1]
        model, warnings = self.fits.fit(self._on_fitted(self.y - coef @ (self.true - self.fitted)))
        estimates: Gaussian = model._inference()
        if (lost := np.intersect1d(estimates.factor.involved(), self.D)).size:
            raise ValueError(
                f"The instruments do not determine the coefficient of {self._labels(lost)}: its first stage is made up "
                "of the other terms and the absorbed effects."
            )
        centred = model.fit_intercept or estimates.own_constant
        estimates.tss = products(self.fits.moments, centred).squares.copy()
        tests = self._strength() | self._endogeneity() | self._overidentification(model)
        model._estimates = TwoStage(
            **{each.name: getattr(estimates, each.name) for each in fields(Gaussian)}, tests=tests
        )
        model._moments = None  # more rows cannot be added to a second stage
        return Stage(model, warnings, np.concatenate([self.X, self.D]))

    def _instruments_f(self, model: LinearRegression) -> tuple[float, float, int]:
        test = joint_test(model._inference(), model.coef_[None], self._instruments)
        return test.statistic, test.pvalue, test.df

    def _strength(self) -> dict[str, float]:
        """Each first stage's F. Of several, also Sanderson and Windmeijer's, for what the others leave of each."""
        tests, weak = dict[str, float](), []
        for k, (name, stage) in enumerate(zip(self.names[self.D], self.first, strict=True)):
            suffix = f" of {name}" if self.D.size > 1 else ""
            f, p, count = self._instruments_f(stage.model)
            tests |= {f"first-stage F{suffix}": f, f"p of first-stage F{suffix}": p}
            if self.D.size > 1:
                apart = self._residual(self.true[k], np.arange(self.D.size) != k)[0]
                f = self._instruments_f(self.fits.fit(self._on_instruments(apart))[0])[0]
                f *= count / (count - self.D.size + 1)
                tests[f"conditional F{suffix}"] = f
            if f < _WEAK_F:
                weak.append(f"{name!r} (F = {f:.3g})")
            elif math.isnan(f):
                warn(UserWarning(
                    f"The strength of the instruments for {name!r} cannot be tested, as when there are no more "
                    "clusters than instruments. They may be weak."
                ))  # fmt: skip
        if weak:
            warn(UserWarning(
                f"The instruments are weak for {listing(weak)}: below a first-stage F of {_WEAK_F:g}, the estimates "
                "lean towards those of least squares, and the intervals do not hold their level."
            ))  # fmt: skip
        return tests

    def _endogeneity(self) -> dict[str, float]:
        """Durbin, Wu and Hausman's test: whether the first stages' residuals add to a regression on [X D]."""
        residuals, columns = self.true - self.fitted, np.concatenate([self.X, self.D])
        kept = self.fits.independent(residuals, self.names[self.D])  # an identity, as of age and experience, drops one
        if not kept.size:
            return {}
        model = self.fits.fit(Regression(columns, residuals[kept], self.y, self.names[[*columns, *self.D[kept]]]))[0]
        test = joint_test(model._inference(), model.coef_[None], columns.size + np.arange(kept.size))
        return {"Wu-Hausman": test.statistic, "p of Wu-Hausman": test.pvalue}

    def _overidentification(self, second: LinearRegression) -> dict[str, float]:
        """Whether the instruments explain the residuals: Sargan's N·R², or under robust errors Hansen's J."""
        from scipy import special

        stages = np.array([stage.model.coef_[self._instruments] for stage in self.first])
        estimable = self.first[0].model._inference().estimable(self._instruments)
        if not (count := len(estimable) - self.D.size):
            return {}
        if math.isnan(self._instruments_f(self.first[0].model)[0]):  # J would be no more than the number of clusters
            return {}
        regression = self._on_instruments(
            self.y - self.fits.fitted(second, self._on_fitted(self.y)._replace(further=self.true))
        )
        model = self.fits.fit_classical(regression)
        estimates, own = model._inference(), second._inference()

        # The combinations of the instruments' coefficients that no first stage has a part in.
        roots = estimates.unit_roots()
        estimable /= np.linalg.norm(roots[0][:, self._instruments] @ estimable.T, axis=0)[:, None]
        restrictions = np.linalg.qr(estimable @ stages.T, mode="complete")[0][:, self.D.size :].T @ estimable
        spread = restrictions @ roots[0][:, self._instruments].T
        if Sandwich.of(second):
            estimates.n_samples, estimates.absorbed = own.n_samples, own.absorbed
            values, vectors = np.linalg.eigh(self.fits.meat(regression, estimates, regression.target).matrix[0])
            name, spread = "Hansen J", spread @ vectors * np.sqrt(np.maximum(values, 0.0))
        else:
            rows = own.n_samples - max(own.absorbed - 1, 0)  # or two periods a unit would double the statistic
            name, spread = "Sargan", spread * math.sqrt(own.rss[0] / rows)
        chi2 = squared_distance(restrictions @ model.coef_[self._instruments], spread)
        return {} if chi2 is None else {name: chi2, f"p of {name}": float(special.chdtrc(count, chi2))}
