"""`CoxRegression`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from fastreg.design.vectors import warn_if_misaligned
from fastreg.inference.baseline import Baseline
from fastreg.inference.cox import add_cox_sandwich, cox_estimates
from fastreg.inference.hazards import TRANSFORMS, score_tests
from fastreg.inference.hypotheses import Anova
from fastreg.inference.likelihood import has_estimates
from fastreg.inference.meat import Sandwich
from fastreg.inference.report import Summary
from fastreg.models.base.linear import LinearModel
from fastreg.models.base.options import has_counts, is_constrained, penalty_of, solver_for, warn_of_idle_groups
from fastreg.models.base.reporting import NO_HESSIAN, PENALISED
from fastreg.problem.losses.cox import Cox
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem, Targets
from fastreg.problem.result import PathSolution, Solution
from fastreg.problem.rows import Rows, joined
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.selection.protocol import Posed, Recipe
from fastreg.selection.survival import Pairs, scores_by_fit
from fastreg.sources.opening import open_survival

_COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster")


def _parts(problem: Problem) -> tuple[Cox, Rows, np.ndarray]:
    """The loss, the rows, and a row among them from which the scores are measured."""
    loss, data = problem.loss, problem.training.rows
    assert isinstance(loss, Cox) and isinstance(data, Rows)
    return loss, data, data.design.typical_row(data.weight)


def _baseline(loss: Cox, scores: np.ndarray, level: float) -> tuple[Baseline, float]:
    """And the loss. `level` is what the `scores` lack of X·w."""
    log_risks = np.empty(loss.steps.events.size)
    value = loss.value(scores, log_risks)
    return Baseline.of(loss, log_risks + level), value


@dataclass(eq=False, repr=False)
class CoxRegression(LinearModel):
    """Cox's proportional hazards: each row's hazard is a common baseline times exp(x·w).

    It minimises the mean negative log partial likelihood + alpha·[l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2].

    Parameters
    ----------
    alpha, l1_ratio : float
    ties : "efron" or "breslow"
        How events at one time are handled. Efron's method is the more accurate, and Breslow's is glmnet's.
    standardize, penalty_factor, bounds
        As for `ElasticNet`.
    penalty_groups
        As for `GLM`.
    cov_type : "nonrobust", "HC0", "HC1" or "cluster"
        "HC0" is Lin and Wei's robust estimate. Use "cluster" if a subject has several events.
    weight_type
        As for `LinearRegression`.
    solver, tol, max_iter, warm_start, n_jobs, verbose
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_, result_, n_iter_
    stderr_, cov_, tvalues_, pvalues_, log_likelihood_, aic_, bic_
        With no penalty.

    Examples
    --------
    >>> from fastreg import CoxRegression
    >>> treated, days, died = [[0], [0], [0], [1], [1], [1]], [2, 3, 6, 5, 8, 9], [1, 1, 1, 1, 1, 0]
    >>> model = CoxRegression().fit(treated, np.column_stack([days, died]))
    >>> np.exp(model.coef_).round(2), model.predict_survival([[0], [1]], [4, 7]).round(2)
    (array([0.18]), array([[0.51, 0.13],
           [0.88, 0.69]]))
    """

    alpha: float = 0.0
    l1_ratio: float = 0.0
    ties: str = "efron"
    _: KW_ONLY
    standardize: bool = False
    penalty_factor: Any = None
    penalty_groups: Any = None
    bounds: Any = None
    cov_type: str = "nonrobust"
    weight_type: str | None = None
    solver: Any = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False

    fit_intercept = False  # the baseline hazard stands in for one
    maxlags = None
    _survival = True
    _has_path = True
    _needs_memory = True
    __saved__: ClassVar[dict[str, str]] = {**LinearModel.__saved__, "baseline": "_baseline"}

    def _penalised(self) -> bool:
        return bool(self.alpha) or is_constrained(self)

    def _penalty(self) -> Penalty:
        return penalty_of(self, arguments.number("l1_ratio", self.l1_ratio, 0, 1, ends="[]"), averaged=True)

    def _loss(self, data: Rows) -> Cox:
        return Cox(data, efron=arguments.choice("ties", self.ties, ("efron", "breslow")) == "efron")

    def _rows(self, *data: Any) -> Rows:
        rows = open_survival(*data, n_jobs=arguments.jobs(self.n_jobs))
        return rows.with_counts() if has_counts(self) else rows

    def _pose(self, training: Training) -> Posed:
        """The solvers see the events as y, and are given an intercept, so that they centre the columns."""
        data = self._rows(joined(list(training.source("CoxRegression").chunks())), None)
        loss, data = self._loss(data), data.replace(y=data.y[:, -1])
        return Posed(Problem(Training(data), loss, self._penalty(), True, Targets.of(data, loss)))

    def _recipe(self) -> Recipe:
        control = self._control(solver_for(self._penalty(), self.solver))
        return Recipe(self, self._pose, control, arguments.number("alpha", self.alpha), needs_hessian=True)

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, strata: Any = None, groups: Any = None,
        offset: Any = None,
    ) -> Self:  # fmt: skip
        """Fit to X and y, in memory.

        Parameters
        ----------
        y : array of shape (N, 2) or (N, 3), or scikit-survival's record array
            The columns (time, event), or (start, stop, event) for rows that are at risk only after their start. An
            event is 1, and a censored time 0.
        sample_weight : array of shape (N,), optional
        strata : array of shape (N,), optional
            Each stratum has a baseline hazard of its own.
        groups : array of shape (N,) or (N, 2), optional
            The clusters for ``cov_type="cluster"``.
        offset : array of shape (N,), optional
            Added to each row's log hazard ratio. `predict` then needs one too.
        """
        arguments.choice("cov_type", self.cov_type, _COV_TYPES)
        if (sandwich := Sandwich.of(self, groups)) and self._penalised():
            raise ValueError(f"cov_type={sandwich.cov_type!r} needs a fit with no penalty: pass alpha=0.")
        warn_of_idle_groups(self, self.l1_ratio)
        return self._run(self._recipe(), Training(self._rows(X, y, sample_weight, groups, offset, strata)))

    def _shaped_weights(self, solution: Solution, flat: bool) -> dict[str, Any]:
        return {"coef_": solution.coef[0], "intercept_": 0.0}

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        loss, data, shift = _parts(posed.problem)
        (scores,) = scores_by_fit(data, solution.coef, shift)
        baseline, value = _baseline(loss, scores, float(np.einsum("j,j", solution.coef[0], shift)))
        if posed.problem.penalty:
            return {"_baseline": baseline, "_estimates": PENALISED}
        estimates = cox_estimates(loss, data, solution, shift, scores, value) if has_estimates(solution) else None
        if estimates and self.cov_type != "nonrobust":
            add_cox_sandwich(estimates, loss, data, shift, scores, self.cov_type)
        return {"_baseline": baseline, "_estimates": estimates or NO_HESSIAN}

    def __fastreg_points__(self, posed: Posed, fits: PathSolution) -> list[dict[str, Any]]:
        (loss, data, shift), coefs = _parts(posed.problem), fits.coefs[:, 0]
        fits.intercepts[:] = 0.0
        each = zip(scores_by_fit(data, coefs, shift), np.einsum("aj,j->a", coefs, shift), strict=True)
        baselines = (_baseline(loss, scores, level)[0] for scores, level in each)
        states = super().__fastreg_points__(posed, fits)
        return [state | {"_baseline": baseline} for state, baseline in zip(states, baselines, strict=True)]

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The log hazard ratio of each row, X·w plus any `offset`, against a row of zeros."""
        return super().predict(X, offset=offset)

    def predict_survival(self, X: Any, times: Any, *, strata: Any = None, offset: Any = None) -> np.ndarray:
        """The probability that each row outlives each of the `times`, as rows × times.

        A model with strata needs each row's, or one label for all. Past the last event, a curve stays level.
        """
        scores, baseline = self._scores(X, offset)[:, 0], self.__dict__["_baseline"]
        warn_if_misaligned(X, strata=strata)
        return baseline.survival(scores, baseline.numbers(strata, len(scores)), times)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, strata: Any = None, offset: Any = None) -> float:
        """Harrell's concordance: of the pairs whose order of events is known, the share that the model ranks rightly.

        Only rows of one stratum are compared, so a model with `strata` needs them here too.
        """
        scores = self._scores(X, offset)[:, 0]
        self.__dict__["_baseline"].require_strata(strata)
        return Pairs(open_survival(X, y, sample_weight, None, None, strata), scores).concordance()

    def _score_of(self, predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
        return Pairs(open_survival(predicted[:, None], y, sample_weight), predicted).concordance()

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients by name, with their hazard ratios. Without a penalty, both have intervals."""
        summary = super().summary(level)
        names = {"coef": "hazard ratio", "lower": "ratio lower", "upper": "ratio upper"}
        with np.errstate(over="ignore"):
            for row in summary.table:
                row.update({title: float(np.exp(row[key])) for key, title in names.items() if key in row})
        return summary

    def proportional_hazards_test(
        self, X: Any, y: Any, sample_weight: Any = None, *, strata: Any = None, offset: Any = None,
        transform: str = "km",
    ) -> Anova:  # fmt: skip
        """Test whether each coefficient, and whether any, changes with time. Pass the data of the fit.

        `transform` is the scale of time: "km", one less Kaplan and Meier's survival; "rank"; "identity"; or "log".
        """
        self._design(X)
        terms = {name: np.array([j]) for j, name in enumerate(self._names())}
        return self._test_terms(self._rows(X, y, sample_weight, None, offset, strata), terms, transform)

    def _test_terms(self, data: Rows, terms: dict[str, np.ndarray], transform: str) -> Anova:
        if self._inference().runaway_roots is not None:
            raise UnavailableError("The test needs a finite maximum of the likelihood, which this fit does not have.")
        if not terms:
            raise ValueError("The model has no terms to test.")
        data.require_finite()
        if self.cov_type != "nonrobust" and data.is_weighted:  # sampling weights have no scale
            data = data.replace(weight=data.weight / data.weight.mean(where=data.weight > 0))
        shift = data.design.typical_row(data.weight)
        (scores,) = scores_by_fit(data, self._weights()[0], shift)
        transform = arguments.choice("transform", transform, TRANSFORMS)
        return score_tests(self._loss(data), data, shift, scores, terms, transform)

    def _family(self) -> NoReturn:
        raise UnavailableError(
            "Cox's model predicts no mean, so it has no marginal effects or leverages. See the hazard ratios in "
            "summary(), predict_survival and proportional_hazards_test."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = tags.regressor_tags = None
        return tags
