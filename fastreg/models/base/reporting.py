"""The inference attributes and ``summary`` of linear models."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.vectors import comparable_labels, warn_if_misaligned
from fastreg.inference.diagnostics import Diagnostics, diagnose
from fastreg.inference.effects import SLOPE, MarginalEffects, column_slopes, effects_table, jacobian_sums
from fastreg.inference.estimates import Estimates
from fastreg.inference.hypotheses import WaldTest, wald_test
from fastreg.inference.summary import Summarised, Summary, coefficient_table, wald_columns
from fastreg.models.base.model import LinearModel
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.family import Family
from fastreg.problem.losses.tweedie import Gaussian
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.text import after_intercept
from fastreg.runtime.threads import blas_threads, serial_blas
from fastreg.sources.pairing import require_paired

PENALISED = (
    "A penalty shrinks the coefficients, and may choose among them, so the usual standard errors, p-values and "
    "intervals do not hold. Fit without a penalty (alpha=0, or C=np.inf) for those, or bootstrap."
)
NO_HESSIAN = "Inference needs the Hessian at a finite maximum of the likelihood, which this fit did not reach."
INTERVAL_KINDS = ("observation", "prediction", "mean", "confidence")
_CHOSEN = ("alpha_", "C_", "scale_", "theta_", "deviance_")
_BLOCK_VALUES = 1 << 18


class Reporting(LinearModel, Summarised):
    _estimates: Estimates | str = PENALISED  # or why there are none
    __saved__: ClassVar[dict[str, str]] = {"estimates": "_estimates", "had_offset": "_had_offset"}

    def _family(self) -> Loss:
        """What links the scores to the mean."""
        return Gaussian()

    def _inference(self) -> Any:
        self._require_fitted()
        if isinstance(self._estimates, str):
            raise UnavailableError(self._estimates)
        return self._estimates

    def _shaped(self, values: np.ndarray) -> Any:
        """Without the axis of targets, if `coef_` has none."""
        return values[0] if np.ndim(self.coef_) == 1 else values

    def _wald(self, level: float = 0.95) -> list[np.ndarray]:
        return list(wald_columns(self._inference(), np.column_stack(self._weights()), level).values())

    @property
    def stderr_(self) -> np.ndarray:
        """The standard errors of `coef_`."""
        return self._shaped(self._inference().stderr()[:, :-1])

    @property
    def intercept_stderr_(self) -> Any:
        return self._shaped(self._inference().stderr()[:, -1])

    @property
    def tvalues_(self) -> np.ndarray:
        """`coef_` over `stderr_`."""
        return self._shaped(self._wald()[1][:, :-1])

    @property
    def pvalues_(self) -> np.ndarray:
        """Two-sided p-values for each coefficient being 0."""
        return self._shaped(self._wald()[2][:, :-1])

    @property
    def log_likelihood_(self) -> Any:
        return _single(self._inference().log_likelihood())

    @property
    def aic_(self) -> Any:
        """Akaike's criterion. As in statsmodels, σ is not counted as a parameter."""
        return _single(self._inference().aic())

    @property
    def bic_(self) -> Any:
        return _single(self._inference().bic())

    @property
    def cov_(self) -> np.ndarray:
        """The covariance of the intercept, if there is one, and then `coef_`; one for each target, or each class."""
        estimates = self._inference()
        roots, errors = estimates.plain_roots(), np.roll(estimates.stderr(), 1, axis=1)[:, not self.fit_intercept :]
        with blas_threads(roots.size * roots.shape[2], self.n_jobs):
            covariance = roots.transpose(0, 2, 1) @ roots + 0 * errors[:, :, None] * errors[:, None, :]
        return covariance[0] if len(covariance) == 1 else covariance

    def _targets(self) -> list[Any]:
        count = len(self._weights()[0])
        return self.__dict__["classes_"].tolist()[-count:] if self._labels else list(range(count))

    def _require_one_fit(self, what: str) -> Any:
        if len(self._weights()[0]) > 1 and not self._labels:
            raise UnavailableError(f"{what} needs a fit to one target.")
        return self._inference()

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> WaldTest:
        """Test linear restrictions: equations such as ``"a = b, c = 0"``, or a matrix R with R·[b, w] = `value`.

        The terms are named as in `summary`; with several classes, as ``class:term``.
        """
        estimates, (coef, intercept) = self._require_one_fit("wald_test"), self._weights()
        terms, targets = after_intercept(self._names()) if self.fit_intercept else self._names(), self._targets()
        names = terms if len(targets) == 1 else [f"{target}:{term}" for target in targets for term in terms]
        weights = np.column_stack([intercept, coef])[:, not self.fit_intercept :].ravel()
        return wald_test(estimates, weights, names, hypothesis, value)

    def _rows(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Rows:
        """For a fitted model. Without y, the targets are zeros."""
        require_paired(X, y=y, sample_weight=sample_weight)
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        count, design = len(self._scores(X, offset)), self._design(X)[0]
        data = Rows.validate(
            design, np.zeros(count) if y is None else y, sample_weight, None, offset, n_jobs=self.n_jobs
        )
        data.require_finite()
        return data

    def marginal_effects(
        self, X: Any, sample_weight: Any = None, *, offset: Any = None, level: float = 0.95
    ) -> MarginalEffects:
        """The prediction's slope in each column, averaged over the rows of X, with standard errors."""
        estimates, weights = self._require_one_fit("marginal_effects"), np.column_stack(self._weights())
        data = self._rows(X, None, sample_weight, offset)
        task = partial(jacobian_sums, self._family(), weights, estimates.centre)
        with serial_blas():
            sums = data.in_blocks(task, max(64, _BLOCK_VALUES // (data.n_features + len(weights) ** 3)))
            averages = column_slopes(weights[:, :-1], *(each / data.weight_sum for each in sums))
        return effects_table(estimates, averages, [(name, SLOPE) for name in self._names()], self._targets(), level)

    def diagnostics(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Diagnostics:
        """Leverage, Cook's distance and studentised residuals of the rows of the fit, and each column's VIF."""
        estimates, family = self._require_one_fit("diagnostics"), self._family()
        if not isinstance(family, Family) or estimates.absorbed:
            raise UnavailableError("diagnostics need leverages, which several classes and absorbed effects lack.")
        if self._labels:
            y = comparable_labels(y, len(y), self.__dict__["classes_"][0]) == self.__dict__["classes_"][1]
        data = self._rows(X, y, sample_weight, offset)
        return diagnose(family, np.column_stack(self._weights()), estimates, self._dispersion(data), data)

    def _dispersion(self, data: Rows) -> float:
        return getattr(self._inference(), "dispersion", 1.0)

    def _score_interval(self, X: Any, level: float, offset: Any = None) -> tuple[np.ndarray, np.ndarray, float]:
        """The scores, their standard errors, and how many of those an interval reaches."""
        estimates = self._inference()
        if estimates.absorbed:
            raise UnavailableError("Absorbed effects have no standard errors, so predictions have no intervals.")
        reach, scores, design = estimates.quantile(level), self._scores(X, offset), self._design(X)[0]
        blocks = Rows(design, scores, EMPTY).blocks(max(256, _BLOCK_VALUES // design.shape.columns))

        def stderr(rows: np.ndarray) -> np.ndarray:
            errors = estimates.score_stderr(rows)
            return errors if estimates.full_rank else np.where(estimates.determines(rows)[:, None], errors, np.nan)

        return scores, np.vstack([stderr(block.design.dense()) for block in blocks]), reach

    def _mean_interval(self, X: Any, level: float, kind: str, offset: Any) -> tuple[np.ndarray, np.ndarray]:
        """That of the score, carried through the link."""
        if arguments.choice("kind", kind, INTERVAL_KINDS) in INTERVAL_KINDS[:2] or len(self._targets()) > 1:
            raise UnavailableError("This model has intervals only for the mean of one score: pass kind='mean'.")
        (scores, spread, reach), family = self._score_interval(X, level, offset), self._family()
        ends = scores + np.array([-reach, reach]) * spread
        lower, upper = np.sort(family.mean(np.maximum(ends, 1e-300) if family.positive_scores else ends), axis=1).T
        return lower, upper

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals for `coef_`, with lower and upper on a last axis. `summary` has the intercept's."""
        return self._shaped(np.stack(self._wald(level)[3:], axis=-1)[:, :-1])

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients by name: with standard errors, tests and intervals, or the reason why there are none."""
        self._require_fitted()
        weights, result = np.column_stack(self._weights()), self.result_
        columns = {"coef": weights}
        try:
            columns.update(wald_columns(self._inference(), weights, level))
            facts, note = (self._inference().facts(), f"lower and upper bound {100 * level:g}% confidence intervals.")
            note += self._inference().note()
        except UnavailableError as reason:
            chosen = {name: self.__dict__[name] for name in _CHOSEN if name in self.__dict__}
            facts = [{name[:-1]: np.ravel(value)[0] for name, value in chosen.items()}]
            facts[0].update({"solver": result.solver, result.certificate.kind: result.certificate.value})
            note = str(reason)
        note += "" if result.converged else " The fit is not certified: see result_."
        table = coefficient_table(self._names(), self._targets(), columns, self.fit_intercept)
        return Summary(repr(self), table, facts, note)


def _single(values: np.ndarray) -> Any:
    return float(values[0]) if values.size == 1 else values
