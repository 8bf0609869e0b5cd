"""How a survival model is judged: by Harrell's concordance, or by the deviance of its partial likelihood."""

from collections.abc import Iterator

import numpy as np

from fastreg.kernels.risk_sets import weight_below
from fastreg.problem.losses.cox import Cox
from fastreg.problem.risk_sets import RiskSets
from fastreg.problem.rows import Rows, joined
from fastreg.solvers.smooth.passes import scores_with_offset

SURVIVAL_METRICS = ("deviance", "concordance")
_SCORED_VALUES = 1 << 20  # scores that are held at a time


def _below_and_all(
    places: np.ndarray, ranks: np.ndarray, weight: np.ndarray, limits: np.ndarray, own_ranks: np.ndarray
) -> np.ndarray:
    """For each query, of the items placed before its limit: the weight that ranks below it, and all their weight."""
    items, queries = np.argsort(places, kind="stable"), np.argsort(limits, kind="stable")
    places, weight, found = places[items], weight[items], np.empty((2, limits.size))
    tree, below = np.zeros(max(ranks.max(initial=0), own_ranks.max(initial=0)) + 2), np.empty(limits.size)
    weight_below(places, ranks[items], weight, limits[queries], own_ranks[queries], tree, below)
    found[0, queries] = below
    found[1, queries] = np.append(0.0, np.cumsum(weight))[np.searchsorted(places, limits[queries])]
    return found


class Pairs:
    """An event is compared with each row that is at risk at its time, and does not have its own event then.

    A pair weighs the product of its rows' weights. It agrees if the event has the higher score; a tie counts as half.
    """

    def __init__(self, data: Rows, scores: np.ndarray) -> None:
        self.sets = sets = RiskSets.of(data)
        self.n_rows, self.weight = data.n_rows, data.weights[sets.rows]
        self.ranks = np.unique(scores[sets.rows], return_inverse=True)[1].astype(np.int64, copy=False)
        self.outlives = sets.first + sets.has_event  # the first of the times that each row outlives

    def by_event(self) -> np.ndarray:
        """For each event, the weight of the rows that it rightly ranks above, and of all that it is compared with."""
        sets, late = self.sets, self.sets.past < self.sets.times.size
        places, ranks = np.append(self.outlives, sets.past[late]), np.append(self.ranks, self.ranks[late])
        signed = np.append(self.weight, -self.weight[late])
        return _below_and_all(places, ranks, signed, sets.first[sets.has_event] + 1, self.ranks[sets.has_event])

    def concordance(self) -> float:
        agreeing, compared = np.einsum("ki,i->k", self.by_event(), self.weight[self.sets.has_event])
        if not (self.outlives < self.sets.past).any():
            raise ValueError("The concordance needs a row that outlives another's event, within one stratum.")
        return float(agreeing / compared)

    def by_row(self) -> np.ndarray:
        """The same for each row, over the pairs in which it is either side."""
        sets, found = self.sets, np.zeros((2, self.n_rows))
        events = sets.first[sets.has_event], self.ranks[sets.has_event], self.weight[sets.has_event]
        below, compared = _below_and_all(*events, sets.past, self.ranks) - _below_and_all(
            *events, self.outlives, self.ranks
        )
        found[:, sets.rows] = compared - below, compared
        found[:, sets.rows[sets.has_event]] += self.by_event()
        return found


def held_deviances(loss: Cox, held: Rows, scores: Iterator[tuple[np.ndarray, ...]]) -> list[float]:
    """What the held rows add to the training rows' `loss`, for each unit of weight (Verweij and van Houwelingen).

    Their own risk sets would be too small. `scores` has, for each fit, those of the training rows and of the held ones.
    """
    whole = joined([loss.outcomes, held.replace(X=np.empty((held.n_rows, 0)))])
    of_whole = Cox(whole if loss.outcomes.counts is None else whole.with_counts(), efron=loss.efron)
    return [2 * (of_whole.value(np.concatenate(both)) - loss.value(both[0])) / held.weight_sum for both in scores]


def scores_by_fit(data: Rows, coefs: np.ndarray, shift: np.ndarray) -> Iterator[np.ndarray]:
    """(X − shift)·w + offset for each row of `coefs`, a few from each pass. Wide X is cut to the columns in use."""
    if (used := np.flatnonzero(coefs.any(axis=0))).size < data.n_features // 2:
        data, coefs, shift = data.select(used), coefs[:, used], shift[used]
    step = max(_SCORED_VALUES // data.n_rows, 1)
    for first in range(0, len(coefs), step):
        yield from scores_with_offset(data, shift, np.pad(coefs[first : first + step], ((0, 0), (0, 1))))
