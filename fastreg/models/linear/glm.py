"""`GLM`, and scikit-learn's `PoissonRegressor`, `GammaRegressor` and `TweedieRegressor`."""

import contextlib
import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.design.vectors import as_targets
from fastreg.inference.likelihood import deviance_and_pearson, family_estimates, has_estimates
from fastreg.inference.meat import Sandwich
from fastreg.models.base.loss_regressor import LossRegressor
from fastreg.models.base.model import lazy_on_dask
from fastreg.models.base.options import penalty_of, solver_for, warn_of_idle_groups
from fastreg.models.base.reporting import NO_HESSIAN, PENALISED, mean_interval
from fastreg.problem.losses import binomial
from fastreg.problem.losses.family import Family
from fastreg.problem.losses.links import LINKS
from fastreg.problem.losses.negative_binomial import NegativeBinomial
from fastreg.problem.losses.tweedie import NAMES, Gaussian, Tweedie
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Targets
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source, count_observations
from fastreg.runtime import arguments
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.selection.metrics import RowLosses, explained
from fastreg.selection.protocol import Posed

_POWERS = {name: power for power, name in NAMES.items()}
_FAMILIES = (*_POWERS, "binomial", "tweedie", "negative_binomial", "quasipoisson", "quasibinomial")
_POWER_LINKS = ("log", *(name for name, link in LINKS.items() if link.exponent))


def _tweedie(power: Any, link: str | None) -> Family:
    power = arguments.number("power", power, -math.inf, ends="()")
    if 0 < power < 1:
        raise ValueError(f"power must be at most 0 or at least 1, where a Tweedie family exists, not {power!r}.")
    link = arguments.choice("link", link or ("identity" if power <= 0 else "log"), _POWER_LINKS)
    return Gaussian() if (power, link) == (0, "identity") else Tweedie(power, LINKS[link])


def _at_fitted_theta(family: NegativeBinomial, solution: Solution) -> NegativeBinomial:
    fitted = NegativeBinomial(solution.attributes.setdefault("theta_", family.parameter))
    if family.estimates and fitted.parameter > fitted.limits[1] / 2:
        solution.warnings.append(ConvergenceWarning(
            "The counts vary no more than Poisson's do, so theta has no finite estimate. Use family='poisson'."
        ))  # fmt: skip
    return fitted


@dataclass(eq=False, repr=False, kw_only=True)
class _Generalized(LossRegressor):
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    penalty_groups: Any = None
    bounds: Any = None
    cov_type: str = "nonrobust"
    maxlags: int | None = None
    weight_type: str | None = None
    solver: Any = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    def _unfitted_family(self) -> Family:
        raise NotImplementedError

    def _loss(self, source: Source) -> Family:
        return self._unfitted_family()

    def _family(self) -> Family:
        return NegativeBinomial(self.__dict__["theta_"]) if "theta_" in self.__dict__ else self._unfitted_family()

    def _penalty(self) -> Penalty:
        return penalty_of(self, arguments.number("l1_ratio", self.l1_ratio, 0, 1, ends="[]"), averaged=True)

    def _own_control(self) -> Control:
        control = self._control(solver_for(self._penalty(), self.solver))
        return control._replace(tol=control.tol / 100) if self._unfitted_family().quadratic else control

    def __fastreg_metrics__(self) -> dict[str, RowLosses]:
        return {"deviance": self._family().deviance}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, groups: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X.

        Parameters
        ----------
        sample_weight : array of shape (N,), optional
            Divides each row's variance: the number of trials behind a share, or the exposure behind a rate.
        offset : array of shape (N,), optional
            Added to each row's score, such as the logarithm of an exposure. `predict` then needs one too.
        groups : array of shape (N,) or (N, 2), optional
            The clusters for ``cov_type="cluster"``.
        """
        if (sandwich := Sandwich.of(self, groups)) and self._penalised():
            raise ValueError(f"cov_type={sandwich.cov_type!r} needs a fit with no penalty: pass alpha=0.")
        warn_of_idle_groups(self, self.l1_ratio)
        return self._fit(X, y, sample_weight, groups, offset)

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        problem, estimated = posed.problem, posed.problem.loss.estimates is not None
        if isinstance(problem.loss, NegativeBinomial):
            problem.loss = _at_fitted_theta(problem.loss, solution)
        family = problem.loss
        assert isinstance(family, Family) and problem.targets is not None
        if family.dispersed or problem.penalty or solution.deviance is None:
            sums = problem.training.source("").total(partial(deviance_and_pearson, family, solution))
        else:
            sums = np.array([solution.deviance[0], 0.0])
        state = {"deviance_": float(sums[0]), "dispersion_": 1.0, "_estimates": PENALISED}
        if family.dispersed:
            n = count_observations(problem.training.source(""), problem.targets.n_samples)
            degrees = n - self.fit_intercept - np.count_nonzero(solution.coef)
            state["dispersion_"] = sums[1] / degrees if degrees > 0 else math.nan
        if not problem.penalty:
            found = has_estimates(solution) and family_estimates(
                problem, solution, sums, Sandwich.of(self), self.n_jobs
            )
            state["_estimates"] = found or NO_HESSIAN
            if found:
                found.estimated = int(estimated)
                state.update(dispersion_=found.dispersion, null_deviance_=found.whole_deviance or found.null_deviance)
        solution.attributes = {name: value for name, value in solution.attributes.items() if name == "theta_"}
        return state

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The mean of y for each row of X."""
        return self._family().mean(self._scores(X, offset)[:, 0])

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "mean", *, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on each row's mean."""
        return mean_interval(self, X, level, kind, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the deviance of a constant prediction that the model explains."""
        return self._score_of(*self._outcomes(X, y, sample_weight, offset))

    def _score_of(self, predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
        family = self._family()
        data = Rows.validate(predicted[:, None], as_targets(y, len(predicted)).reshape(len(predicted)), sample_weight)
        means, data = (Targets.of(data, family).mean, data.counted())
        own, null = (data.weights @ family.deviance(data.y[:, 0], mean) for mean in (data.design.dense()[:, 0], means))
        return float(explained(own, null))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(ValueError, TypeError):  # `fit` will say what is wrong
            tags.target_tags.positive_only = not self._unfitted_family().allows(np.array([-1.0]))[0]
        return tags


@dataclass(eq=False, repr=False)
class GLM(_Generalized):
    """A generalised linear model: minimise deviance/2N + alpha·[l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2].

    Parameters
    ----------
    family : str
        "gaussian", "binomial" (y is 0, 1 or a share), "poisson", "gamma", "inverse_gaussian", "tweedie" or
        "negative_binomial". "quasipoisson" and "quasibinomial" scale the errors by Pearson's dispersion.
    link : str, optional
        By default "identity" for the Gaussian, "logit" for the binomial, and "log" for the others. The binomial also
        takes "probit" and "cloglog"; all but it and the negative binomial take "identity", "log", "inverse",
        "inverse_squared" and "sqrt".
    alpha, l1_ratio : float
    power : float
        Of the mean, in the Tweedie variance.
    theta : float, optional
        In the negative binomial variance μ + μ²/θ. By default it is estimated.
    fit_intercept, standardize, penalty_factor, bounds
        As for `ElasticNet`.
    penalty_groups : array of shape (D,), optional
        A label for each column. The L1 part of the penalty becomes Σ √size·‖w_g‖, so that a group enters as one. In a
        `TableModel`, "terms" makes a group of each term, such as a factor's levels.
    cov_type, maxlags, weight_type
        As for `LinearRegression`.
    solver, tol, max_iter, warm_start, n_jobs, verbose
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_, intercept_, deviance_, result_, n_iter_
    dispersion_ : float
        Pearson's estimate; 1 for the binomial, the Poisson and the negative binomial.
    theta_ : float
    null_deviance_, stderr_, intercept_stderr_, cov_, tvalues_, pvalues_, log_likelihood_, aic_, bic_
        With no penalty.

    Examples
    --------
    >>> from fastreg import GLM
    >>> years = np.array([1.0, 2.0, 1.0, 4.0])
    >>> model = GLM("poisson").fit([[0], [0], [1], [1]], [1, 2, 3, 7], offset=np.log(years))
    >>> model.predict([[0], [1]], offset=0).round(6)
    array([1., 2.])
    """

    family: str = "gaussian"
    link: str | None = None
    alpha: float = 0.0
    _: KW_ONLY
    power: float = 1.5
    theta: float | None = None

    def _unfitted_family(self) -> Family:
        family = arguments.choice("family", self.family, _FAMILIES)
        if self.theta is not None and family != "negative_binomial":
            raise ValueError("theta is used only with family='negative_binomial'.")
        if self.power != 1.5 and family != "tweedie":
            raise ValueError("power is used only with family='tweedie'.")
        if family.startswith("quasi"):
            return self._family_named(family.removeprefix("quasi")).as_quasi()
        return self._family_named(family)

    def _family_named(self, family: str) -> Family:
        if family == "binomial":
            return binomial.Binomial(LINKS[arguments.choice("link", self.link or "logit", binomial.LINK_NAMES)])
        if family == "negative_binomial":
            arguments.choice("link", self.link or "log", ("log",))
            theta = 1.0 if self.theta is None else arguments.positive("theta", self.theta)
            return NegativeBinomial(theta, fixed=self.theta is not None)
        return _tweedie(_POWERS.get(family, self.power), self.link)


@dataclass(eq=False, repr=False, kw_only=True)
class PoissonRegressor(_Generalized):
    """`GLM` with the Poisson family and the log link, and scikit-learn's default of ``alpha=1``.

    Examples
    --------
    >>> from fastreg import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    alpha: float = 1.0

    def _unfitted_family(self) -> Family:
        return Tweedie(1.0)


@dataclass(eq=False, repr=False, kw_only=True)
class GammaRegressor(_Generalized):
    """`GLM` with the Gamma family and the log link, and scikit-learn's default of ``alpha=1``."""

    alpha: float = 1.0

    def _unfitted_family(self) -> Family:
        return Tweedie(2.0)


@dataclass(eq=False, repr=False, kw_only=True)
class TweedieRegressor(_Generalized):
    """`GLM` with the variance μ^power, and scikit-learn's default of ``alpha=1``.

    `link` is "identity", "log", or "auto": the first for a `power` of at most 0, and otherwise the second.
    """

    power: float = 0.0
    alpha: float = 1.0
    link: str = "auto"

    def _unfitted_family(self) -> Family:
        return _tweedie(self.power, None if self.link == "auto" else self.link)
