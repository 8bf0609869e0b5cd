"""`LogisticRegression`."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastreg.inference.likelihood import (
    add_class_weight_sandwich,
    add_sandwich,
    has_estimates,
    note_absorbed,
    null_deviance,
    with_factor,
)
from fastreg.inference.meat import Sandwich
from fastreg.inference.separation import keep_finite_part
from fastreg.inference.wald import Wald
from fastreg.models.base.classifier import LinearClassifier, probabilities
from fastreg.models.base.labels import Labelled
from fastreg.models.base.model import lazy_on_dask
from fastreg.models.base.options import (
    GLM_SOLVERS,
    is_constrained,
    l1_share,
    penalty_of,
    solver_for,
    warn_of_idle_groups,
)
from fastreg.models.base.reporting import NO_HESSIAN, PENALISED, mean_interval
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.binomial import Binomial
from fastreg.problem.losses.links import LOGIT
from fastreg.problem.losses.logistic import Logistic
from fastreg.problem.losses.multinomial import Multinomial
from fastreg.problem.moments import Training
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import count_observations
from fastreg.runtime import arguments
from fastreg.selection.metrics import log_probabilities
from fastreg.selection.protocol import Posed, Recipe

_SOLVERS = GLM_SOLVERS | dict.fromkeys(("liblinear", "sag", "saga"), "auto")  # scikit-learn's


class LogisticModel(LinearClassifier):
    """What logistic regression shares with its cross-validated form."""

    solver: Any
    standardize: bool

    def _pose(self, labelled: Labelled, share: float) -> Posed:
        """At C = 1."""
        count, penalty = labelled.classes.size, penalty_of(self, share, averaged=False)
        if count > 2 and labelled.rows.head().offset.size:
            raise ValueError(f"An offset needs two classes, but y has {count}.")
        positive, loss = (1, Logistic()) if count == 2 else (None, Multinomial(count))
        return Posed(labelled.problem(positive, loss, penalty, self.fit_intercept), labelled.classes, labelled)

    def _recipe_at(self, C: float, share: float) -> Recipe:
        """With `share` of the penalty L1."""
        arguments.flag("fit_intercept", self.fit_intercept)
        solver = solver_for(penalty_of(self, share, averaged=False), self.solver, _SOLVERS)

        def pose(training: Training) -> Posed:
            return self._pose(self._labelled(training), share)

        control = self._control(solver, scale=C if math.inf > C else 1.0)
        return Recipe(self, pose, control, 1 / C, "C", needs_hessian=True)

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        problem, result = posed.problem, solution.result
        estimates = PENALISED if problem.penalty else self._estimates_of(posed.labelled, problem, solution)
        n_iter = np.array([result.n_iter])
        return {"classes_": posed.classes, "n_iter_": n_iter, "solver_": result.solver, "_estimates": estimates}

    def _estimates_of(self, labelled: Labelled, problem: Problem, solution: Solution) -> Wald | str:
        head, totals = labelled.rows.head(), labelled.totals
        solution = with_factor(problem, solution) if has_estimates(solution) else solution
        if not solution.factor or solution.deviance is None or solution.centre is None:
            return NO_HESSIAN
        shares = totals / totals.sum() if self.fit_intercept else 1 / totals.size
        null = -2 * float(np.sum(totals * np.log(shares)))
        if head.offset.size and not head.absorbed:
            null = null_deviance(problem, self.n_jobs)
        deviances = float(solution.deviance[0]), null
        n = count_observations(labelled.rows, labelled.n_samples)
        weighted = head.is_weighted
        estimates = Wald(solution.factor, solution.centre, n, self.fit_intercept, *deviances, weighted)
        note_absorbed(estimates, head)
        if solution.separated and not keep_finite_part(problem, solution, estimates):
            return NO_HESSIAN
        if sandwich := Sandwich.of(self) if hasattr(self, "cov_type") else None:
            add_sandwich(problem, solution, estimates, sandwich)
        elif labelled.factors is not None and (labelled.factors != 1).any():
            add_class_weight_sandwich(problem, solution, estimates, labelled.factors)
        return estimates

    def _family(self) -> Loss:
        return Binomial(LOGIT) if self.classes_.size == 2 else Multinomial(self.classes_.size)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "mean", *, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For two classes, lower and upper bounds on the probability of the second."""
        return mean_interval(self, X, level, kind, offset)

    @lazy_on_dask
    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The probability of each of `classes_`, for each row of X."""
        return probabilities(self._scores(X, offset), self.n_jobs)

    @lazy_on_dask
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The logarithms of `predict_proba`, finite at any margin."""
        return log_probabilities(self._scores(X, offset))


@dataclass(eq=False, repr=False)
class LogisticRegression(LogisticModel):
    """Minimise C·Σ log(1 + exp(−y·f)) + l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2; multinomial past two classes.

    Parameters
    ----------
    penalty : "l2", "l1", "elasticnet" or None, optional
        scikit-learn's older way to set `l1_ratio`, or no penalty.
    C : float
        Infinity is no penalty. That fit has standard errors, or a `SeparationWarning`.
    alpha : float, optional
        1/C, in place of `C`, as scikit-learn has it from 1.10.
    l1_ratio : float in [0, 1]
    fit_intercept : bool
    standardize : bool
        Penalise the coefficients of the standardised columns.
    penalty_factor, bounds
        As for `ElasticNet`.
    penalty_groups
        As for `GLM`. With several classes, a group's norm covers them all.
    cov_type, maxlags, weight_type
        As for `LinearRegression`.
    class_weight : dict or "balanced", optional
        These are not counts, so with them the default standard errors are a sandwich.
    solver : str, GradientDescent, BFGS or LBFGS
        "auto" is Newton's method, or L-BFGS on many columns, or proximal Newton ("cd") for an L1 penalty.
        The others are "newton", "lbfgs", "bfgs" and "gd".
    tol : float
        Bounds the Newton decrement, whose square estimates the objective's relative excess.
    max_iter : int, optional
    warm_start : bool
    n_jobs : int, optional
    verbose : bool
    dual, intercept_scaling, random_state
        Ignored.

    Attributes
    ----------
    classes_, coef_, intercept_, result_, n_iter_
    stderr_, intercept_stderr_, tvalues_, pvalues_, log_likelihood_, aic_, bic_
        With no penalty.

    Examples
    --------
    >>> from fastreg import LogisticRegression
    >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0], [5]]).tolist(), model.predict_proba([[2.5]]).round(2)
    (['no', 'yes'], array([[0.5, 0.5]]))
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    alpha: float | None = None
    l1_ratio: float | None = 0.0
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    penalty_groups: Any = None
    bounds: Any = None
    cov_type: str = "nonrobust"
    maxlags: int | None = None
    weight_type: str | None = None
    class_weight: Any = None
    solver: Any = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    dual: bool = False
    intercept_scaling: float = 1
    random_state: Any = None

    def _strength(self) -> tuple[float, float]:
        C, share = arguments.number("C", self.C, ends="(]"), l1_share(self.penalty, self.l1_ratio)
        if self.alpha is not None:
            if C != 1.0:
                raise ValueError("Give C or alpha, not both: alpha is 1/C.")
            C = 1 / alpha if (alpha := arguments.number("alpha", self.alpha)) else math.inf
        return (math.inf, 0.0) if share is None else (C, share)

    def _penalised(self) -> bool:
        return self._strength()[0] < math.inf or is_constrained(self)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, groups: Any = None) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X.

        With two classes, `offset` is added to each row's log odds. `groups` are for ``cov_type="cluster"``.
        """
        if (sandwich := Sandwich.of(self, groups)) and self._penalised():
            raise ValueError(f"cov_type={sandwich.cov_type!r} needs a fit with no penalty: pass C=np.inf.")
        if self.penalty_groups is not None:
            warn_of_idle_groups(self, self._strength()[1])
        return self._fit(X, y, sample_weight, groups, offset)

    def _recipe(self) -> Recipe:
        C, share = self._strength()
        return self._recipe_at(C, share if math.inf > C else 0.0)

    def __fastreg_recipe__(self) -> Recipe:
        """Along a path the L1 share counts, even if this model's own C is infinite."""
        return self._recipe_at(*self._strength())
