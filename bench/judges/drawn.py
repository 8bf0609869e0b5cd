"""The judges of drawn problems, whose optimum is the lowest objective that any contender reaches."""

from typing import Any

import numpy as np
from scipy import special

from bench.judges import Judge
from bench.peers.drawn import ours
from bench.problems import Problem
from bench.problems.drawn import Draw

_EXACT_FIT = 1e-8  # of the target's variance, added to the objective, as a real table may determine its target exactly


def _objective(draw: Draw, matrix: Any, coef: Any, intercept: Any, alpha: float) -> float:
    w, y = np.atleast_2d(coef).astype(float), draw.y
    scores = matrix @ w.T + intercept
    f = scores[:, 0]
    if len(w) > 1 and draw.loss == "hinge":  # each class against the rest
        losses = (np.maximum(0, 1 + (1 - 2 * np.eye(len(w))[y]) * scores) ** 2).sum(axis=1)
    elif len(w) > 1:
        losses = special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    elif draw.loss == "logistic":
        losses = np.logaddexp(0, (1 - 2 * y) * f)
    elif draw.loss == "hinge":
        losses = np.maximum(0, 1 + (1 - 2 * y) * f) ** 2
    else:
        losses = special.kl_div(y, np.exp(f)) if draw.loss == "poisson" else (y - f) ** 2 / 2
    penalty = draw.l1_ratio * np.abs(w).sum() + (1 - draw.l1_ratio) * np.sum(w**2) / 2
    floor = _EXACT_FIT * y.var() if draw.loss == "squared" else 0.0
    return np.average(losses, weights=draw.weight) + alpha * penalty + floor


def _objectives(draw: Any, answer: Any) -> np.ndarray:
    matrix = draw.matrix
    return np.array([_objective(draw, matrix, *fit, alpha) for fit, alpha in zip(answer, draw.alphas, strict=True)])


class _Lowest(Judge):
    """An answer that is lower than the optimum so far becomes the optimum."""

    def excess(self, problem: Problem, answer: Any) -> float:
        values, lowest = self.objective(problem, answer), problem.extra["optimum"]
        np.fmin(lowest, values, out=lowest)
        return float(np.max(values / lowest - 1))


OBJECTIVE = _Lowest(_objectives, lambda draw: np.full(draw.alphas.size, np.inf))
# A rough fit may predict better by luck, so a held-out error must be near that of the converged fits, on either side.
HELD_OUT_ERROR = Judge(lambda draw, errors: np.min(errors), lambda draw: np.min(ours(draw)))
