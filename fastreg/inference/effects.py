"""Average marginal effects, with standard errors by the delta method.

A gradient here is with respect to each score's ``[w, the score at centre]``, as `Estimates` are.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.inference.base import Estimates
from fastreg.inference.report import interval_columns
from fastreg.problem.losses.base import Loss
from fastreg.problem.rows import Parts, Rows
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.pickling import pickled_by_name

SLOPE, ONE_UNIT, LEVEL = "slope", "one unit", "level"


@pickled_by_name
@dataclass(eq=False, repr=False)
class MarginalEffects(Tabular):
    """The mean change in the prediction for each unit of a term, as ``effects``, with their ``stderr``.

    ``table`` has a row for each term, with its test and interval. If some column passes through a step, its effect is
    that of adding one unit, and the table's ``change`` tells such rows from the others. An effect that the data do not
    determine is NaN.
    """

    table: Table
    effects: np.ndarray
    stderr: np.ndarray


class Averages(NamedTuple):
    """Means over the rows, for each of T terms and K outcomes."""

    effects: np.ndarray  # T × K
    gradients: np.ndarray  # T × K × K × (D + 1)
    sizes: np.ndarray  # T × K: how many times a row of X each gradient holds, which sets the scale of its rounding

    def determined(self, estimates: Estimates) -> np.ndarray:
        finite = np.isfinite(self.effects) & np.isfinite(self.gradients).all(axis=(2, 3))
        found = np.zeros(finite.shape, dtype=bool)
        found[finite] = estimates.determines_quantities(self.gradients[finite], self.sizes[finite])
        return found


def effects_table(
    estimates: Estimates, averages: Averages, terms: list[tuple[str, str]], targets: list[Any], level: float
) -> MarginalEffects:
    """Each of the `terms` is a name and a kind of change."""
    determined = averages.determined(estimates)
    effects, stderr = np.where(determined, averages.effects, np.nan), np.full(determined.shape, np.nan)
    stderr[determined] = estimates.stderr_of(averages.gradients[determined])
    columns = {"effect": effects, **interval_columns(estimates, effects, stderr, level)}
    labelled = any(change == ONE_UNIT for _, change in terms)
    table = Table(
        {**({"target": target} if len(targets) > 1 else {}), "term": name}
        | {key: float(values[j, t]) for key, values in columns.items()}
        | ({"change": change} if labelled else {})
        for t, target in enumerate(targets)
        for j, (name, change) in enumerate(terms)
    )
    return MarginalEffects(table, *(values[:, 0] if len(targets) == 1 else values.T for values in (effects, stderr)))


def _scores(weights: np.ndarray, data: Rows) -> np.ndarray:
    return data.scores(weights[:, :-1], weights[:, -1].copy())


def _weighted_sums(multipliers: np.ndarray, data: Rows, centre: np.ndarray) -> np.ndarray:
    """Σ weight·multiplier·[x − centre, 1], for `multipliers` of any shape after their axis of rows."""
    flat = np.ascontiguousarray(multipliers.reshape(data.n_rows, -1).T * data.weights)
    sums = np.column_stack([data.design.correlations(flat, centre, data.n_jobs), flat.sum(axis=1)])
    return sums.reshape(*multipliers.shape[1:], -1)


def jacobian_sums(loss: Loss, weights: np.ndarray, centre: np.ndarray, data: Rows) -> Parts:
    """Σ ∂mean_k/∂f_l; its gradient; and the size of that."""
    first, second = loss.mean_jacobians(_scores(weights, data))
    sizes = np.tensordot(data.weights, np.abs(second).sum(axis=3), 1)
    return Parts([np.tensordot(data.weights, first, 1), _weighted_sums(second, data, centre), sizes])


def column_slopes(coef: np.ndarray, jacobian: np.ndarray, gradient: np.ndarray, sizes: np.ndarray) -> Averages:
    """The effects of the columns of X themselves, from the means of `jacobian_sums`."""
    gradients, columns = np.einsum("lj,klmi->jkmi", coef, gradient), np.arange(coef.shape[1])
    gradients[columns, :, :, columns] += jacobian
    return Averages((jacobian @ coef).T, gradients, (sizes @ np.abs(coef)).T)


class EffectSums(NamedTuple):
    """Sums over rows, of which `Averages` are the means."""

    effect: np.ndarray
    gradient: np.ndarray
    size: np.ndarray
    move: np.ndarray  # the change in [x, 1], where a column is changed by a whole unit or level
    weight: float

    def __add__(self, other: Any) -> "EffectSums":
        return EffectSums(*(a + b for a, b in zip(self, other, strict=True)))

    def less(self, before: "EffectSums") -> "EffectSums":
        """The change from the sums of the same rows `before`."""
        effect, gradient = self.effect - before.effect, self.gradient - before.gradient
        return EffectSums(effect, gradient, self.size + before.size, self.move - before.move, self.weight)


def slope_sums(loss: Loss, weights: np.ndarray, centre: np.ndarray, data: Rows, slopes: Rows) -> EffectSums:
    """Those of one term, if the columns and the offset of `data` change at the rates `slopes`."""
    first, second = loss.mean_jacobians(_scores(weights, data))
    moves = slopes.scores(weights[:, :-1], np.zeros(len(weights)))
    bends = np.einsum("iklm,il->ikm", second, moves)
    gradient = _weighted_sums(bends, data, centre)
    gradient[:, :, :-1] += _weighted_sums(first, slopes, np.zeros(centre.size))[:, :, :-1]
    effect, size = np.einsum("i,ikl,il->k", data.weights, first, moves), data.weights @ np.abs(bends).sum(axis=2)
    return EffectSums(effect, gradient, size, np.zeros(centre.size + 1), data.weight_sum)


def mean_sums(loss: Loss, weights: np.ndarray, centre: np.ndarray, data: Rows) -> EffectSums:
    """Those of the predictions themselves."""
    scores = _scores(weights, data)
    first = loss.mean_jacobians(scores)[0]
    gradient, rows = _weighted_sums(first, data, centre), _weighted_sums(np.ones(data.n_rows), data, centre)
    size = data.weights @ np.abs(first).sum(axis=2)
    return EffectSums(data.weights @ loss.mean(scores), gradient, size, rows, data.weight_sum)
