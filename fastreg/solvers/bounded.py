"""Bounds that exclude 0. The solvers start from 0, so w is measured from the nearest point within the bounds."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.problem.moments import Training, less_scores
from fastreg.problem.problem import Problem, Targets
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows


class Anchored:
    def __init__(self, problem: Problem, bounds: np.ndarray) -> None:
        training, loss, d = problem.training, problem.loss, problem.training.columns()[0]
        problem.penalty.require_columns(d)
        self.bounds = np.broadcast_to(bounds, (2, d))
        self.anchor = anchor = np.clip(0.0, *self.bounds)
        penalty = replace(problem.penalty, bounds=self.bounds - anchor, anchor=anchor)
        self.problem = replace(problem, penalty=penalty)
        if loss.n_scores > 1:  # every score moves alike, which changes no loss
            return
        rows = training.rows and training.rows.map(partial(_moved, anchor, loss.quadratic))
        self.problem.training = Training(rows, training.moments and less_scores(training.moments, anchor))
        if problem.targets is not None and rows is not None and not loss.quadratic:
            self.problem.targets = problem.targets._replace(offset=Targets.of(rows, loss).offset)

    @classmethod
    def of(cls, problem: Problem) -> "Anchored | None":
        bounds = problem.penalty.bounds
        return cls(problem, bounds) if bounds is not None and (bounds[0].max() > 0 or bounds[1].min() < 0) else None

    def restore(self, solution: Solution) -> Solution:
        return replace(solution, coef=np.clip(solution.coef + self.anchor, *self.bounds))


def _moved(anchor: np.ndarray, into_targets: bool, data: Rows) -> Rows:
    scores = data.scores(anchor[None], np.zeros(1))
    if not np.isfinite(scores).all():
        data.require_finite()
    moved = data.replace(y=data.y - scores) if into_targets else data.replace()
    moved.flat, moved.offset = data.flat, data.offset if into_targets else scores[:, 0]
    return moved
