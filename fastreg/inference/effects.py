"""Average marginal effects, with standard errors by the delta method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.estimates import Estimates
from fastreg.inference.summary import interval_columns
from fastreg.problem.losses.base import Loss
from fastreg.problem.rows import Rows
from fastreg.runtime.display import Table, Tabular


@dataclass(eq=False, repr=False)
class MarginalEffects(Tabular):
    """The mean change in the prediction for each unit of a term, as ``effects``, with their ``stderr``.

    ``table`` has a row for each term, with its test and interval.
    """

    table: Table
    effects: np.ndarray
    stderr: np.ndarray

    @classmethod
    def of(
        cls,
        estimates: Estimates,
        names: list[str],
        targets: list[Any],
        effects: np.ndarray,
        stderr: np.ndarray,
        level: float,
    ) -> "MarginalEffects":
        """From arrays of scores × terms."""
        columns = {"effect": effects, **interval_columns(estimates, effects, stderr, level)}
        table = Table(
            {**({"target": target} if len(targets) > 1 else {}), "term": name}
            | {key: float(values[t, j]) for key, values in columns.items()}
            for t, target in enumerate(targets)
            for j, name in enumerate(names)
        )
        return cls(table, *(values[0] if len(targets) == 1 else values for values in (effects, stderr)))


def slope_sums(loss: Loss, weights: np.ndarray, estimates: Estimates, data: Rows) -> np.ndarray:
    """Σ ∂mean_k/∂f_l; and after it on the last axis, that sum's derivative along each row of the roots."""
    first, second = loss.mean_jacobians(data.scores(weights[:, :-1], weights[:, -1].copy()))
    roots, weight = estimates.roots, data.weights
    centred = np.column_stack([data.design.dense() - estimates.centre, np.ones(data.n_rows)])
    along = np.einsum("klmj,mrj->klr", np.tensordot(second * weight[:, None, None, None], centred, (0, 0)), roots)
    return np.concatenate([np.tensordot(weight, first, 1)[:, :, None], along], axis=2)


def average_slopes(sums: np.ndarray, coef: np.ndarray, estimates: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """The effects of the columns and their standard errors, from the mean of `slope_sums` over the rows."""
    first, along = sums[:, :, 0], sums[:, :, 1:]
    spread = np.einsum("kl,lrj->krj", first, estimates.roots[:, :, :-1]) + np.einsum("klr,lj->krj", along, coef)
    return first @ coef, np.linalg.norm(spread, axis=1) + 0 * estimates.stderr()[:, :-1]


def mean_sums(loss: Loss, weights: np.ndarray, estimates: Estimates, data: Rows) -> np.ndarray:
    """Σ mean_k; and after it on the last axis, its derivative along each row of the roots."""
    scores = data.scores(weights[:, :-1], weights[:, -1].copy())
    first, count = loss.mean_jacobians(scores)[0] * data.weights[:, None, None], len(weights)
    slopes = np.ascontiguousarray(first.reshape(data.n_rows, -1).T)
    totals = slopes.sum(axis=1, keepdims=True)
    pulled = data.design.correlations(slopes, np.zeros(data.n_features), data.n_jobs) - totals * estimates.centre
    along = np.einsum("klj,lrj->kr", np.hstack([pulled, totals]).reshape(count, count, -1), estimates.roots)
    return np.column_stack([data.weights @ loss.mean(scores), along])
