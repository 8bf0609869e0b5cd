"""The inference attributes and ``summary`` of linear models."""

from typing import Any, ClassVar

import numpy as np

from fastreg.inference.estimates import Estimates
from fastreg.inference.summary import Summary, coefficient_table, wald_columns
from fastreg.models.base import LinearModel
from fastreg.runtime.errors import UnavailableError

PENALISED = (
    "A penalty shrinks the coefficients, and may choose among them, so the usual standard errors, p-values and "
    "intervals do not hold. Fit without a penalty for those, or bootstrap."
)


class Reporting(LinearModel):
    _estimates: Estimates | str = PENALISED  # or why there are none
    __saved__: ClassVar[dict[str, str]] = {"estimates": "_estimates"}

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
            chosen = {name: self.__dict__[name] for name in ("alpha_", "C_") if name in self.__dict__}
            facts = [{name[:-1]: np.ravel(value)[0] for name, value in chosen.items()}]
            facts[0].update({"solver": result.solver, result.certificate.kind: result.certificate.value})
            note = str(reason)
        note += "" if result.converged else " The fit is not certified: see result_."
        targets = self.__dict__["classes_"].tolist()[-len(weights) :] if self._labels else list(range(len(weights)))
        return Summary(repr(self), coefficient_table(self._names(), targets, columns, self.fit_intercept), facts, note)


def _single(values: np.ndarray) -> Any:
    return float(values[0]) if values.size == 1 else values
