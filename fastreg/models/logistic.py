"""`LogisticRegression`."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastreg.core import arguments
from fastreg.core.objective import Penalty
from fastreg.core.result import Path, Solution, path_of
from fastreg.inference.estimates import Wald
from fastreg.kernels.losses import LOGISTIC, MULTINOMIAL
from fastreg.models.base import lazy_on_dask
from fastreg.models.classifier import Labelled, LinearClassifier, log_probabilities, probabilities
from fastreg.models.options import l1_share, solver_choice
from fastreg.models.reporting import PENALISED
from fastreg.solvers.descent.methods import Method
from fastreg.solvers.smooth.classification import entry_strength, solve_classifier
from fastreg.solvers.smooth.problem import SmoothProblem

_SOLVERS = {
    **{name: name for name in ("auto", "newton", "gd", "bfgs", "lbfgs", "cd")},
    **dict.fromkeys(("liblinear", "sag", "saga", "newton-cg"), "auto"),  # scikit-learn's
    "newton-cholesky": "newton",
}
_NO_HESSIAN = (
    "Inference needs the Hessian at a finite maximum of the likelihood. Use solver='newton', on classes that overlap."
)


class LogisticModel(LinearClassifier):
    """What logistic regression shares with its cross-validated form."""

    solver: Any
    standardize: bool

    def _problem(self, training: Labelled, C: float, share: float) -> SmoothProblem:
        if training.classes.size == 2:
            return SmoothProblem(training.against_rest(1)[0], LOGISTIC, 1, self._penalty(C, share), self.fit_intercept)
        return SmoothProblem(
            training.numbered(), MULTINOMIAL, training.classes.size, self._penalty(C, share), self.fit_intercept
        )

    def _penalty(self, C: float, share: float) -> Penalty:
        return Penalty(share / C, (1 - share) / C, standardize=arguments.flag("standardize", self.standardize))

    def _solve(
        self, training: Labelled, problem: SmoothProblem, C: float, start: tuple[np.ndarray, np.ndarray] | None
    ) -> Solution:
        solver = solver_choice(self.solver, _SOLVERS)
        if problem.penalty.l1 and isinstance(solver, Method):
            raise ValueError(
                f"solver={self.solver!r} needs a smooth objective, and an L1 penalty is not. Use solver='auto'."
            )
        return solve_classifier(problem, training.totals, solver, self._control(), C if math.inf > C else 1.0, start)

    def _along(self, training: Labelled, Cs: np.ndarray, share: float) -> list[Solution]:
        """Fit each C from the one before."""
        problem, solutions = self._problem(training, Cs[0], share), list[Solution]()
        for C in Cs:
            problem.set_penalty(self._penalty(C, share))
            solutions.append(
                self._solve(training, problem, C, (solutions[-1].coef, solutions[-1].intercept) if solutions else None)
            )
        return solutions

    def _fit(self, training: Labelled, C: float, share: float, **state: Any) -> Self:
        problem = self._problem(training, C, share)
        solution = self._solve(training, problem, C, self._previous((problem.count, problem.d)))
        estimates: Wald | str = PENALISED if problem.penalised else _NO_HESSIAN
        if not problem.penalised and solution.factor is not None and solution.rss is not None:
            shares = training.totals / training.totals.sum() if self.fit_intercept else 1 / training.totals.size
            null_deviance = -2 * float(np.sum(training.totals * np.log(shares)))
            estimates = Wald(
                solution.factor,
                problem.shift[:-1],
                training.n_samples,
                self.fit_intercept,
                float(solution.rss[0]),
                null_deviance,
            )
        state = {
            "n_iter_": np.array([solution.result.n_iter]),
            "classes_": training.classes,
            "solver_": solution.result.solver,
            "_estimates": estimates,
            **state,
        }
        return self._store(solution, False, problem.head.names, **state)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, for each row of X."""
        return probabilities(self._scores(X), self.n_jobs)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, finite at any margin."""
        return log_probabilities(self._scores(X))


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
    class_weight : dict or "balanced", optional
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
        return self._strength()[0] < math.inf

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X."""
        C, share = self._strength()
        return self._fit(self._training(X, y, sample_weight), C, share)

    def _path(self, training: Labelled, alphas: np.ndarray | int, eps: float | None) -> Path:
        share, weight = self._strength()[1], training.totals.sum()
        if isinstance(alphas, int):
            largest = entry_strength(self._problem(training, 1.0, 1.0), training.totals) / (share or 1e-3) / weight
            alphas = (largest or 1.0) * np.geomspace(1, eps or (1e-3 if share else 1e-6), alphas)
        with np.errstate(divide="ignore"):
            Cs = 1 / (alphas * weight)
        path = path_of(alphas, self._along(training, Cs, share))
        path.Cs = Cs
        return path
