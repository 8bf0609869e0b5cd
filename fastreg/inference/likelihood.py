"""Inference for a loss that is a likelihood: its Hessian, dispersion, null deviance and log-likelihood."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastreg.inference.gaussian import PRECISIONS, SAMPLING_WEIGHTS
from fastreg.inference.meat import Sandwich
from fastreg.inference.sandwich import make_robust, roots_under
from fastreg.inference.separation import keep_finite_part, lost_degrees
from fastreg.inference.wald import Wald
from fastreg.problem.cholesky import TriangularFactor, cholesky
from fastreg.problem.gram import own_gram
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.family import Family
from fastreg.problem.losses.negative_binomial import NegativeBinomial
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source, count_observations
from fastreg.runtime.machine import square_fits
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import column_factor
from fastreg.solvers.solve import solve

_NULL_TOL = 1e-6  # the tolerance of the null model's fit, whose deviance is off by its square
_MOST_CONDITION = 1e5  # if a Hessian's condition number is larger, the factor comes from a QR of the weighted rows


@pickled_by_name
@dataclass(eq=False)
class Likelihood(Wald):
    """A family's, from the factor of its expected Hessian. A row's variance is dispersion·V(μ)/weight."""

    dispersion: float = 1.0
    value: float = math.nan  # the log-likelihood
    estimated: int = 0  # further parameters, which the criteria count
    family: str = ""
    theta: float | None = None  # of the negative binomial
    quasi: bool = False  # the family gives a mean and a variance, and no distribution
    dispersed: bool = False  # the dispersion was estimated

    @property
    def has_sigma(self) -> bool:
        return self.dispersed

    def _weights_note(self) -> str:
        if self.estimated:
            return " Weights are counts in the estimate of theta. Pass an exposure as an offset, not as a weight."
        if self.robust_roots is not None:
            return SAMPLING_WEIGHTS
        return PRECISIONS.replace("noise has the variance sigma²", "variance is dispersion · V(mean)")

    def classical_roots(self) -> np.ndarray:
        return math.sqrt(self.dispersion) * self.unit_roots()

    def log_likelihood(self) -> np.ndarray:
        return np.array([self.value])

    def aic(self) -> np.ndarray:
        return super().aic() + 2 * self.estimated

    def bic(self) -> np.ndarray:
        return super().bic() + math.log(self.n_samples) * self.estimated

    def facts(self) -> list[dict[str, Any]]:
        spread = {"dispersion": self.dispersion} if self.theta is None else {"theta": self.theta}
        return [{"family": self.family, **spread, **super().facts()[0]}]

    def _criteria(self, t: int) -> dict[str, Any]:
        return {"residual df": self.n_samples - self.n_parameters} if self.quasi else super()._criteria(t)


def null_deviance(problem: Problem, n_jobs: int | None) -> float:
    """That of the intercept and the offset alone."""
    source, loss, targets = problem.training.source(""), problem.loss, problem.targets
    assert targets is not None
    if not source.head().offset.size:
        return 2 * source.total(partial(_constant_loss, loss, loss.null_scores(targets.mean)))
    bare = Training(source.map(lambda data: data.replace(X=np.empty((data.n_rows, 0)))))
    deviance = solve(Problem(bare, loss, Penalty(), True, targets), Control(_NULL_TOL, n_jobs=n_jobs)).deviance
    return math.nan if deviance is None else float(deviance[0])


def _constant_loss(loss: Loss, scores: np.ndarray, data: Rows) -> float:
    values = loss.terms(data.y[:, 0], np.broadcast_to(scores, (data.n_rows, scores.size)))[0]
    return float(np.einsum("i,i", values, data.weights))


def deviance_and_pearson(family: Family, solution: Solution, data: Rows) -> np.ndarray:
    y, scores = data.y[:, 0], data.scores(solution.coef, solution.intercept)
    with np.errstate(all="ignore"):
        deviance = 2 * _weighted_sum(data, family.terms(y, scores)[0])
        if not family.dispersed:
            return np.array([deviance, 0.0])
        mean = family.mean(scores[:, 0])
        return np.array(
            [deviance, _weighted_sum(data, np.where(y == mean, 0.0, (y - mean) ** 2 / family.variance(mean)))]
        )


def _weighted_sum(data: Rows, values: np.ndarray) -> float:
    """A row of weight 0 adds nothing, even if its value is infinite."""
    return (data.weight * values).sum(where=data.weight > 0) if data.weight.size else values.sum()


def _saturated(family: Family, dispersion: float, data: Rows) -> float:
    data = data.counted()
    counts = data.observations
    return float(np.einsum("i,i", counts, family.saturated(data.y[:, 0], data.weights / counts, dispersion)))


def _informed(family: Family, solution: Solution, data: Rows) -> Rows:
    def weights(block: Rows) -> list[np.ndarray]:
        information = family.information(block.scores(solution.coef, solution.intercept)[:, 0])
        return [np.where(block.weights > 0, block.weights * information, 0.0)]

    return data.without_targets(np.concatenate(data.in_blocks(weights)))


def _expected_factor(rows: Source, centre: np.ndarray, fit_intercept: bool) -> TriangularFactor | None:
    """None if the weighted columns are too nearly dependent for their Gram matrix."""
    hessian = rows.reduce(partial(own_gram, centre, None))
    if not fit_intercept:
        hessian[-1] = hessian[:, -1] = 0.0
    with blas_threads(len(hessian) ** 3, rows.n_jobs):
        factor = cholesky(hessian)
    return factor if factor is not None and factor.condition < _MOST_CONDITION else None


def hessian_from_rows(rows: Source, fit_intercept: bool) -> tuple[TriangularFactor, np.ndarray]:
    """The factor of Σ weight·z·z' for z = [x − centre, 1], which keeps its digits on nearly dependent columns."""
    moments = Training(rows).summed()
    own, d = column_factor(moments, rows, fit_intercept), moments.n_features
    kept, dependent = (
        np.arange(d) if own.kept is None else own.kept,
        np.empty(0, int) if own.dependent is None else own.dependent,
    )
    mix = np.zeros((own.rank, 0)) if own.mix is None else own.mix
    if not fit_intercept:
        return TriangularFactor(
            own.upper, own.scale, own.condition, kept, np.append(dependent, d), np.pad(mix, ((0, 0), (0, 1)))
        ), np.zeros(d)
    upper = np.asfortranarray(np.pad(own.upper, (0, 1)))
    upper[-1, -1], scale = 1.0, np.append(own.scale, math.sqrt(moments.weight_sum))
    return TriangularFactor(
        upper, scale, own.condition, np.append(kept, d), dependent, np.pad(mix, ((0, 1), (0, 0)))
    ), moments.mean[:d]


def has_estimates(solution: Solution) -> bool:
    """Whether an unpenalised fit ended at the likelihood's maximum, or far out towards one that is not finite."""
    return (solution.result.converged or solution.separated) and square_fits(solution.coef.shape[1])


def _information_factor(problem: Problem, solution: Solution) -> tuple[TriangularFactor, np.ndarray]:
    """The factor of a family's expected Hessian, and the centre of its columns."""
    family, source, factor, centre = problem.loss, problem.training.source(""), solution.factor, solution.centre
    assert isinstance(family, Family)
    if solution.separated:
        return hessian_from_rows(source.map(Rows.without_targets), problem.fit_intercept)
    if family.canonical and factor and centre is not None:
        return factor, centre
    informed = source.map(partial(_informed, family, solution))
    if centre is not None and (factor := _expected_factor(informed, centre, problem.fit_intercept)):
        return factor, centre
    return hessian_from_rows(informed, problem.fit_intercept)


def family_estimates(
    problem: Problem, solution: Solution, sums: np.ndarray, sandwich: Sandwich, n_jobs: int | None
) -> Likelihood | None:
    """For a fit that `has_estimates`. `sums` are its deviance and its Pearson statistic."""
    family, source, targets = problem.loss, problem.training.source(""), problem.targets
    assert isinstance(family, Family) and targets is not None
    head, (factor, centre) = source.head(), _information_factor(problem, solution)
    deviance, pearson = sums.tolist()
    null = math.nan if head.absorbed else null_deviance(problem, n_jobs)
    n = count_observations(source, targets.n_samples)
    weighted = head.is_weighted
    estimates = Likelihood(factor, centre, n, problem.fit_intercept, deviance, null, weighted, quasi=family.quasi)
    estimates.family = f"{family.name}, {family.link.name} link"
    estimates.theta = family.parameter if isinstance(family, NegativeBinomial) else None
    note_absorbed(estimates, head)
    degrees = n - estimates.n_parameters
    if solution.separated:
        if not keep_finite_part(problem, solution, estimates):
            return None
        degrees -= lost_degrees(problem, solution, estimates)
    if family.dispersed:
        estimates.dispersed = True
        estimates.dispersion = pearson / degrees if degrees > 0 else math.nan
    # As in least squares, the Gaussian likelihood takes the variance that maximises it.
    dispersion = deviance / n if family.quadratic else estimates.dispersion
    if dispersion > 0 and not family.quasi:
        estimates.value = source.total(partial(_saturated, family, dispersion)) - deviance / (2 * dispersion)
    if sandwich:
        add_sandwich(problem, solution, estimates, sandwich)
    return estimates


def note_absorbed(estimates: Any, head: Rows) -> None:
    if head.absorbed:
        estimates.absorbed, estimates.whole_deviance = head.absorbed.parameters, head.absorbed.null_deviance


def _loss_slopes(loss: Loss, solution: Solution, data: Rows) -> tuple[np.ndarray, np.ndarray]:
    return loss.terms(data.y[:, 0], data.scores(solution.coef, solution.intercept))[1:]


def add_sandwich(problem: Problem, solution: Solution, estimates: Wald, sandwich: Sandwich) -> None:
    """Its bread is the observed Hessian, which under a canonical link is the one that `estimates` hold."""
    loss, source = problem.loss, problem.training.source("")
    slopes = partial(_loss_slopes, loss, solution)
    if isinstance(loss, Family) and not loss.canonical:
        roots = roots_under(source, estimates, lambda data: slopes(data)[1])
    else:
        roots = estimates.unit_roots()
    make_robust(source, estimates, sandwich, slopes, roots)


def add_class_weight_sandwich(problem: Problem, solution: Solution, estimates: Wald, factors: np.ndarray) -> None:
    """A row's weight is its count times its class's factor. The variance of its score has the count only once."""

    def slopes(data: Rows) -> tuple[np.ndarray, np.ndarray]:
        own, curvature = _loss_slopes(problem.loss, solution, data)
        if data.counts is not None:  # which every sandwich allows for
            return own, curvature
        classes = np.maximum(data.y[:, 0], 0).astype(np.int64)  # two classes are coded as −1 and 1
        counts = np.where(data.weights > 0, data.weights / factors[classes], 1.0)
        return own / np.sqrt(counts)[:, None], curvature

    make_robust(problem.training.source(""), estimates, Sandwich("HC0"), slopes, estimates.unit_roots())
    estimates.class_weighted = True


def _curved(loss: Loss, solution: Solution, data: Rows) -> Rows:
    return data.without_targets(data.weights * _loss_slopes(loss, solution, data)[1])


def with_factor(problem: Problem, solution: Solution) -> Solution:
    """A fit of one score that was solved in other coordinates gets its Hessian from the rows.

    One with no finite maximum gets the factor of its columns.
    """
    source = problem.training.source("")
    if solution.separated:
        rows = source.map(Rows.without_targets)
    elif solution.factor is None and problem.loss.n_scores == 1:
        rows = source.map(partial(_curved, problem.loss, solution))
    else:
        return solution
    factor, centre = hessian_from_rows(rows, problem.fit_intercept)
    return replace(solution, factor=factor, centre=centre)
