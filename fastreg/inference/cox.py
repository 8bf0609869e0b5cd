"""Inference for Cox's model: classical, robust and clustered errors, by the conventions of R's survival package."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.likelihood import hessian_from_rows
from fastreg.inference.meat import Sandwich
from fastreg.inference.sandwich import inverse_root, make_robust
from fastreg.inference.separation import split_directions
from fastreg.inference.wald import Wald
from fastreg.problem.losses.cox import Cox, Deviations
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads, checkpoint, serial_blas


@pickled_by_name
@dataclass(eq=False)
class PartialLikelihood(Wald):
    """Its deviances are −2 times the log partial likelihood. The factor's last column is an intercept of no effect."""

    events: int = 0
    strata: int = 1
    family: str = ""

    @property
    def n_parameters(self) -> int:
        kept = self.factor.kept
        return self.centre.size if kept is None else int(np.count_nonzero(kept < self.centre.size))

    @property
    def t_degrees(self) -> float:
        return math.inf

    def unit_roots(self) -> np.ndarray:
        roots = super().unit_roots()
        return roots * (np.arange(roots.shape[2]) < self.centre.size)

    def bic(self) -> np.ndarray:
        """The events are what carries information, so they count in place of the rows (Volinsky and Raftery)."""
        return math.log(self.events) * self.n_parameters - 2 * self.log_likelihood()

    def _weights_note(self) -> str:
        if self.robust_roots is not None:
            return super()._weights_note()
        return " The errors take weights as counts. For sampling weights, pass cov_type='HC0'."

    def facts(self) -> list[dict[str, Any]]:
        from scipy import special

        facts: dict[str, Any] = {"family": self.family, "rows": self.n_samples, "events": self.events}
        if self.strata > 1:
            facts["strata"] = self.strata
        facts |= self._criteria(0) | self._covariance_facts()
        if self.compares_deviances and self.n_parameters:
            ratio = max(self.null_deviance - self.deviance, 0.0)
            facts |= {"likelihood ratio": ratio, "p of ratio": float(special.chdtrc(self.n_parameters, ratio))}
        return [facts]


def _whitened_hessian(loss: Cox, data: Rows, shift: np.ndarray, root: np.ndarray) -> np.ndarray:
    """At the last sweep. The columns are whitened before they are squared, which keeps nearly dependent ones apart."""

    def on_block(block: Deviations) -> np.ndarray:
        whitened = block.rows @ root[:, :-1].T
        return (whitened.T * block.curvatures) @ whitened

    with serial_blas():
        return loss.sum_over_deviations(on_block, data, shift)


def _from_the_rows(
    estimates: PartialLikelihood, loss: Cox, data: Rows, shift: np.ndarray, scores: np.ndarray, *, separated: bool
) -> bool:
    """Where the solver left no factor, `estimates` hold that of the columns under equal risks."""
    root, slopes = estimates.factor.inverse_root(), loss.on_all_rows(scores)[1]
    root = root[root[:, :-1].any(axis=1)]  # less the intercept's direction
    hessian = _whitened_hessian(loss, data, shift, root)
    if not separated:
        estimates.finite_roots = (inverse_root(hessian) @ root)[None]
        return True
    gradient = root[:, :-1] @ data.design.correlations(slopes[None], shift, data.n_jobs)[0]
    return split_directions(estimates, root[None], gradient, hessian, 1.0)


def cox_estimates(
    loss: Cox, data: Rows, solution: Solution, shift: np.ndarray, scores: np.ndarray, value: float
) -> PartialLikelihood | None:
    """For a fit that `has_estimates`, with its `scores` on the columns less `shift`, and its loss there."""
    null = loss.value(data.offset if data.offset.size else np.zeros(data.n_rows))
    deviances = 2 * (value + loss.steps.saturated), 2 * (null + loss.steps.saturated)
    origin, counts = np.zeros(data.n_features), data.observations
    factor = solution.factor or hessian_from_rows(loss.compared(data, shift), True)[0]
    weighted = data.is_weighted
    estimates = PartialLikelihood(factor, origin, int(counts.sum()), False, *deviances, weighted)
    estimates.events = int(np.einsum("i,i", counts, data.y[:, 0]))
    estimates.family = f"Cox, {'Efron' if loss.efron else 'Breslow'}'s ties"
    estimates.strata = 1 if loss.labels is None else loss.labels.size
    if solution.factor:
        return estimates
    with blas_threads(10 * factor.rank**3, data.n_jobs):
        found = _from_the_rows(estimates, loss, data, shift, scores, separated=solution.separated)
    return estimates if found else None


def _score_residuals(loss: Cox, data: Rows, shift: np.ndarray) -> np.ndarray:
    """Each row's weighted part in the gradient at the last sweep, as columns × rows.

    It is its own event's deviation from the mean of the risk set, less that which its risk led one to expect.
    """
    sets, residuals = loss.sets, np.subtract(data.design.dense().T, shift[:, None], order="C")
    events, their_times = sets.rows[sets.has_event], sets.first[sets.has_event]
    weights, firsts = data.weights[events], np.cumsum(loss.observations) - loss.observations
    means = np.empty(loss.steps.events.size)
    for column in residuals:
        checkpoint()
        expected = loss.times_hessian(column, means)
        by_time = np.add.reduceat(means, firsts) / loss.observations
        expected[events] -= weights * (column[events] - by_time[their_times])
        np.negative(expected, out=column)
    return residuals


def _unweighting(data: Rows) -> tuple[np.ndarray, float]:
    """The slopes under which rows that hold their weighted scores are their own scores."""
    return np.divide(1.0, data.weights, out=np.zeros(data.n_rows), where=data.weights > 0)[:, None], 1.0


def add_cox_sandwich(
    estimates: PartialLikelihood, loss: Cox, data: Rows, shift: np.ndarray, scores: np.ndarray, cov_type: str
) -> None:
    """Lin and Wei's. It holds the score residuals, which are as many as the values of a dense X."""
    loss.on_all_rows(scores)
    residuals = data.replace(X=_score_residuals(loss, data, shift).T, names=data.names)
    # R corrects for the number of clusters in no way. It has no two-way form, which needs that to cover.
    is_two_way = data.clusters is not None and data.clusters.size > data.n_rows
    sandwich = Sandwich(cov_type, corrects_clusters=is_two_way)
    make_robust(residuals, estimates, sandwich, _unweighting, estimates.unit_roots())
