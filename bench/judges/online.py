"""Judges for SGD: the held-out loss after one pass, and the objective of a whole fit."""

from functools import partial
from typing import Any

import numpy as np

from bench.judges import Judge
from bench.peers.online import scikit_learn, vowpal_wabbit
from bench.problems import Problem
from bench.problems.online import ALPHA


class NoWorse(Judge):
    """Its optimum is a peer's answer, which a contender may beat."""

    def excess(self, problem: Problem, answer: Any) -> float:
        return float(self.objective(problem, answer) / problem.extra["optimum"] - 1)


def _held_out_loss(problem: Problem, probabilities: np.ndarray) -> float:
    y = problem.y[problem.extra["held_from"] :]
    return -np.log(np.maximum(probabilities[np.arange(y.size), y], 1e-15)).mean()


AS_SKLEARN = NoWorse(_held_out_loss, lambda problem: _held_out_loss(problem, scikit_learn(problem).answer))
AS_VOWPAL_WABBIT = NoWorse(_held_out_loss, lambda problem: _held_out_loss(problem, vowpal_wabbit(problem).answer))


def _against_the_rest(problem: Problem, answer: Any) -> float:
    """The sum over the classes of the mean log loss and the penalty."""
    coef, signs = answer[0], np.where(problem.y[:, None] == np.unique(problem.y), 1.0, -1.0)
    losses = np.logaddexp(0, -signs * (problem.X @ coef.T + answer[1]))
    return losses.mean(axis=0).sum() + ALPHA * np.sum(coef**2) / 2


def _best_against_the_rest(problem: Problem) -> float:
    from sklearn.linear_model import LogisticRegression

    exact = partial(LogisticRegression, C=1 / (ALPHA * len(problem.y)), solver="newton-cg", tol=1e-8)
    fits = [exact().fit(problem.X, problem.y == label) for label in np.unique(problem.y)]
    answer = np.vstack([fit.coef_ for fit in fits]), np.hstack([fit.intercept_ for fit in fits])
    return _against_the_rest(problem, answer)


ONE_AGAINST_THE_REST = Judge(_against_the_rest, _best_against_the_rest)
