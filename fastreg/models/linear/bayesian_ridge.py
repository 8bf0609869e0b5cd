"""`BayesianRidge`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.models.base.squared_loss import SquaredLossModel
from fastreg.problem.cholesky import EPS
from fastreg.problem.moments import Training, products
from fastreg.problem.penalty import Penalty
from fastreg.problem.result import Certificate, Solution
from fastreg.runtime import arguments
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.runtime.threads import blas_threads
from fastreg.selection.protocol import Posed, Recipe
from fastreg.solvers.qr import data_triangle
from fastreg.solvers.solve import solve

_MOST_SPREAD = 1e8  # if the Gram matrix's eigenvalues span more than this factor, the small ones need the rows
_CANCELLED = 1e-8  # moments have lost a residual sum that is below this share of y's squares
_PRIORS = ("alpha_1", "alpha_2", "lambda_1", "lambda_2")


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianRidge(SquaredLossModel):
    """Ridge regression whose noise precision ``alpha_`` and prior precision ``lambda_`` maximise the evidence.

    One pass and one eigendecomposition serve every step of MacKay's iteration.

    Parameters
    ----------
    alpha_1, alpha_2, lambda_1, lambda_2 : float
        The shapes and rates of the Gamma priors on the two precisions.
    alpha_init, lambda_init : float, optional
    tol : float
        On the relative change of the precisions in a step.
    max_iter : int
    compute_score : bool
        Keep the log marginal likelihood of each step in ``scores_``.
    fit_intercept, n_jobs, verbose
    copy_X
        Ignored.

    Attributes
    ----------
    coef_, intercept_, alpha_, lambda_, scores_, X_offset_, X_scale_, result_, n_iter_
    sigma_ : ndarray of shape (D, D)
        The posterior covariance of `coef_`.

    Examples
    --------
    >>> from fastreg import BayesianRidge
    >>> model = BayesianRidge().fit([[0], [1], [2], [3]], [0.1, 0.9, 2.1, 2.9])
    >>> mean, deviation = model.predict([[4]], return_std=True)
    >>> mean.round(1), deviation.round(1)
    (array([3.9]), array([0.2]))
    """

    max_iter: int = 300
    tol: float = 1e-8
    alpha_1: float = 1e-6
    alpha_2: float = 1e-6
    lambda_1: float = 1e-6
    lambda_2: float = 1e-6
    alpha_init: float | None = None
    lambda_init: float | None = None
    compute_score: bool = False
    fit_intercept: bool = True
    copy_X: bool = True
    n_jobs: int | None = None
    verbose: bool = False

    _multi_output = False
    __saved__: ClassVar[dict[str, str]] = {**SquaredLossModel.__saved__, "posterior_root": "_root"}

    def _spectrum(self, training: Training) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """X's squared singular values and right vectors, y along its left ones, and what those leave of y's squares."""
        moments = training.summed()
        sums, d = products(moments, self.fit_intercept), moments.n_features
        values, vectors = np.linalg.eigh(sums.gram)
        real = values > d * EPS * values[-1]
        along = np.divide(sums.cross[0] @ vectors, np.sqrt(np.abs(values)), out=np.zeros(d), where=real)
        rest = float(sums.squares[0] - along @ along)
        if training.rows is None or (_MOST_SPREAD * values[0] > values[-1] and rest > _CANCELLED * sums.squares[0]):
            return values * real, vectors, along, max(rest, 0.0)
        upper = data_triangle(training.rows, moments.mean, self.fit_intercept)
        upper = np.pad(upper, ((0, d + 1 - min(len(upper), d + 1)), (0, 0)))
        left, singular, right = np.linalg.svd(upper[:, :d])
        along = upper[:, d] @ left
        return singular**2, right.T, along[:d], float(along[d:] @ along[d:])

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and y, or to `Moments` or a `stream` passed as X."""
        return self._fit(X, y, sample_weight)

    def _recipe(self) -> Recipe:
        return Recipe(self, partial(self._pose, Penalty(l2=1.0)), self._control(), 1.0, None, solve=self._by_evidence)

    def _by_evidence(self, posed: Posed) -> Solution:
        """MacKay's iteration for the two precisions, and then ridge regression at their ratio."""
        control, training = self._control(), posed.problem.training
        a1, a2, l1, l2 = (arguments.number(name, getattr(self, name)) for name in _PRIORS)
        moments = training.summed()
        d = moments.n_features
        with blas_threads(10 * d**3, control.n_jobs):
            values, vectors, along, rest = self._spectrum(training)
        n, scores = moments.weight_sum, []
        variance = products(moments, True).squares[0] / n
        noise = 1 / (variance + EPS) if self.alpha_init is None else arguments.number("alpha_init", self.alpha_init)
        prior = 1.0 if self.lambda_init is None else arguments.number("lambda_init", self.lambda_init)
        n_iter, change = 0, math.inf
        while True:
            precisions = prior + noise * values
            length = np.sum(values * (noise * along / precisions) ** 2)
            rss = rest + np.sum((prior * along / precisions) ** 2)
            fit = d * math.log(prior) + n * math.log(noise / (2 * math.pi)) - noise * rss - prior * length
            hyper = l1 * math.log(prior) - l2 * prior + a1 * math.log(noise) - a2 * noise
            scores.append(hyper + (fit - np.log(precisions).sum()) / 2)
            if change <= control.tol or n_iter == control.limit(300):
                break
            used, before = np.sum(noise * values / precisions), (prior, noise)
            prior, noise = (used + 2 * l1) / (length + 2 * l2), (n - used + 2 * a1) / (rss + 2 * a2)
            n_iter, change = n_iter + 1, abs(math.log(prior / before[0]) - math.log(noise / before[1]))
        solution = solve(posed.problem.at(prior / noise), control._replace(tol=1e-8, max_iter=None))
        solution.result.n_iter = n_iter
        if change > control.tol:
            solution.result.converged, solution.result.certificate = False, Certificate("none", math.inf, control.tol)
            solution.warnings.append(ConvergenceWarning(f"The precisions still move by {change:.1e}. Raise max_iter."))
        solution.attributes = {
            "alpha_": float(noise),
            "lambda_": float(prior),
            "scores_": np.array(scores) if self.compute_score else [],
            "X_offset_": moments.mean[:d] * self.fit_intercept,
            "X_scale_": np.ones(d),
            "_root": vectors / np.sqrt(precisions),
        }
        return solution

    @property
    def sigma_(self) -> np.ndarray:
        self._require_fitted()
        return self.__dict__["_root"] @ self.__dict__["_root"].T

    def predict(self, X: Any, return_std: bool = False, *, offset: Any = None) -> Any:
        """The posterior mean for each row of X; with `return_std`, a new observation's standard deviation too."""
        mean = super().predict(X, offset=offset)
        if not return_std:
            return mean
        whitened = (self._design(X)[0].dense() - self.__dict__["X_offset_"]) @ self.__dict__["_root"]
        return mean, np.sqrt(np.einsum("ij,ij->i", whitened, whitened) + 1 / self.__dict__["alpha_"])
