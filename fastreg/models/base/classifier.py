"""The base of the classifiers: labels of any type in, and out again."""

from typing import Any

import numpy as np

from fastreg.models.base.labels import Labelled
from fastreg.models.base.linear import LinearModel, densify, sparsify
from fastreg.models.base.model import lazy_on_dask
from fastreg.problem.moments import Training
from fastreg.problem.result import Solution
from fastreg.runtime.threads import parallel_map, row_blocks
from fastreg.selection.metrics import accuracy
from fastreg.selection.protocol import Posed


class LinearClassifier(LinearModel):
    """Predicts the class of the largest score; with two classes, the second where the one score is positive."""

    classes_: np.ndarray
    class_weight: Any
    _labels = True

    sparsify = sparsify
    densify = densify

    def _labelled(self, training: Training) -> Labelled:
        return Labelled.of(training.source(""), self.class_weight, type(self).__name__)

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        return {"classes_": posed.classes}

    @lazy_on_dask
    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The scores: a vector for two classes, else a column for each class."""
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The likeliest label for each row of X."""
        scores = self._scores(X, offset)
        return self.classes_.take((scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows that are predicted correctly."""
        return accuracy(*self._outcomes(X, y, sample_weight, offset))


def probabilities(scores: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The softmax of each row; for one score, that of [0, score]."""
    out = np.empty((len(scores), max(scores.shape[1], 2)))

    def run(block: tuple[int, int]) -> None:
        f, p = scores[slice(*block)], out[slice(*block)]
        if f.shape[1] == 1:
            with np.errstate(over="ignore"):
                p[:, 0], p[:, 1] = 1 / (1 + np.exp(f[:, 0])), 1 / (1 + np.exp(-f[:, 0]))
        else:
            np.exp(f - f.max(axis=1, keepdims=True), out=p)
            p /= p.sum(axis=1, keepdims=True)

    parallel_map(run, row_blocks(len(out), 10 * out.shape[1]), n_jobs)
    return out
