"""Cox's model from its definition, in extended precision and N² work."""

from dataclasses import dataclass

import numpy as np

from tests import truth
from tests.truth import LONG


def survival_times(rng, scores, *, late=False, ties=False):
    """With about a third censored."""
    times, ends = rng.exponential(np.exp(-scores)), rng.exponential(2.5, scores.size)
    stop = np.ceil(4 * np.minimum(times, ends)) if ties else np.minimum(times, ends)
    start = stop * rng.uniform(-0.5, 1, scores.size)
    event = (times < ends) | (np.arange(scores.size) == 0)
    return np.column_stack([*([np.floor(start) if ties else start] if late else []), stop, event]).astype(float)


class RiskSets:
    """A row for each term of the partial likelihood: the weight of its events, and that of each row in its sum."""

    def __init__(self, y, weight=None, strata=None, ties="efron"):
        weight = np.ones(len(y)) if weight is None else weight
        strata = np.zeros(len(y)) if strata is None else np.asarray(strata)
        start, stop, event = y[:, 0] if y.shape[1] == 3 else -np.inf, y[:, -2], (y[:, -1] > 0) & (weight > 0)
        members, events, self.saturated, self.keys = [], [], 0.0, []
        for stratum, time in sorted(set(zip(strata[event].tolist(), stop[event].tolist(), strict=True))):
            at_risk = (strata == stratum) & (start < time) & (stop >= time)
            dying = at_risk & event & (stop == time)
            count = dying.sum() if ties == "efron" else 1
            for gone in np.arange(count) / count:
                members.append(weight * (at_risk - gone * dying))
                events.append(weight * dying / count)
                self.saturated += events[-1].sum() * np.log(weight @ dying * (1 - gone))
                self.keys.append((stratum, time))
        self.members, self.events = np.array(members, LONG), np.array(events, LONG)

    def shares(self, scores):
        """And the logarithm of each sum, less its largest score; and that score."""
        own = np.where(self.members > 0, scores, -np.inf)
        top = own.max(axis=1, keepdims=True)
        risks = self.members * np.exp(own - top)
        return risks / risks.sum(axis=1, keepdims=True), np.log(risks.sum(axis=1)), top

    def loss(self, scores):
        """Minus the log partial likelihood."""
        _, logs, top = self.shares(scores)
        return self.events.sum(axis=1) @ logs + (self.events * (top - scores)).sum()

    def slopes(self, scores):
        return self.events.sum(axis=1) @ self.shares(scores)[0] - self.events.sum(axis=0)

    def hessian_root(self, scores, X):
        shares = self.shares(scores)[0]
        roots = np.sqrt(self.events.sum(axis=1)[:, None] * shares)
        sets, rows = np.nonzero(roots > 1e-30)
        return roots[sets, rows, None] * (X[rows] - (shares @ X)[sets])

    def survival(self, scores, score, time, stratum=0.0):
        """Of a new row with that `score`."""
        _, logs, top = self.shares(scores)
        reached = [own == stratum and at <= time for own, at in self.keys]
        return float(np.exp(-np.sum((self.events.sum(axis=1) * np.exp(score - logs - top[:, 0]))[reached])))


@dataclass
class Objective(truth.Objective):
    """Its `loss` is the `RiskSets`."""

    def summed_loss(self, W, width):
        return self.loss.loss(self.Z[:, :-1] @ W[0, :-1]) - self.loss.saturated

    def derivatives(self, W, width):
        X = np.column_stack([self.Z[:, :-1], np.zeros(len(self.y))])
        scores = X @ W[0]
        root = np.linalg.qr(self.loss.hessian_root(scores, X).astype(float), mode="r")
        return (self.loss.slopes(scores) @ X)[None], root


def concordance(y, scores, weight, strata):
    start, stop, event = y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf), y[:, -2], y[:, -1] > 0
    outlives = (stop > stop[:, None]) | ((stop == stop[:, None]) & ~event)
    pairs = event[:, None] & outlives & (start < stop[:, None]) & (strata == strata[:, None])
    weights = pairs * np.outer(weight, weight)
    return np.sum(weights * (np.sign(scores[:, None] - scores) + 1) / 2) / weights.sum() if weights.any() else None
