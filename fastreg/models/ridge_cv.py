"""`RidgeCV`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastreg.models.least_squares import Ridge
from fastreg.models.scoring import Echo, in_memory, scorer_for
from fastreg.models.squared import SquaredLossModel
from fastreg.problem.moments import Training
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import warnings_once
from fastreg.selection import folds
from fastreg.selection.crossing import Fitted, FoldedData, Track, scorer_of
from fastreg.selection.metrics import Metric, explained
from fastreg.selection.protocol import Recipe
from fastreg.selection.search import warn_at_edge
from fastreg.solvers.leave_one_out import leave_one_out

_FROM_SQUARES = (None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error")


@dataclass(eq=False, repr=False)
class RidgeCV(SquaredLossModel):
    """`Ridge` with its alpha chosen by cross-validation: by default exact leave-one-out, from one factorisation.

    Parameters
    ----------
    alphas : array
        A `ConvergenceWarning` says when the best is at the edge.
    cv : int, a splitter or pairs of row numbers, optional
        A number is that many runs of rows, not shuffled.
    scoring : str or callable, optional
        By default minus the mean squared error for leave-one-out, and R² for folds.
    fit_intercept : bool
    standardize : bool
        Scales are learnt in each fold, so leave-one-out must then refit for every row.
    store_cv_results : bool
        Keep each row's weighted squared leave-one-out error in ``cv_results_``.
    alpha_per_target : bool
    n_jobs : int, optional
    gcv_mode
        Ignored.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_, result_
    scores_ : ndarray of shape (alphas,), or (alphas, targets)

    Examples
    --------
    >>> from fastreg import RidgeCV, datasets
    >>> RidgeCV([1e-4, 1e-2, 1.0]).fit(*datasets.load_housing()).alpha_
    0.01
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    scoring: Any = None
    cv: Any = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    n_jobs: int | None = None
    gcv_mode: str | None = None

    def _ridge(self, alpha: Any = 1.0) -> Ridge:
        return Ridge(alpha, fit_intercept=self.fit_intercept, standardize=self.standardize, n_jobs=self.n_jobs)

    def _recipe(self) -> Recipe:
        recipe = self._ridge().__fastreg_recipe__()
        assert recipe is not None
        return recipe

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X."""
        alphas, state = arguments.non_negative_array("alphas", self.alphas), dict[str, Any]()
        if arguments.flag("store_cv_results", self.store_cv_results) and self.cv is not None:
            raise ValueError("store_cv_results keeps leave-one-out errors, so it needs cv=None.")
        training = Training(self._open(X, y, sample_weight))
        if self.cv is None:
            scores = self._leave_one_out(training, alphas, state)
        else:
            data = FoldedData(training.source(""), folds.as_in_sklearn(self.cv, training.source("")), moments=True)
            scores = np.mean(data.cross([Track(self._recipe(), alphas)], self._fold_scores), axis=(0, 1))
            training = data.whole
        each = arguments.flag("alpha_per_target", self.alpha_per_target) and scores.shape[1] > 1
        scores = scores if each else scores.mean(axis=1)
        best, top = alphas[scores.argmax(axis=0)], scores.max(axis=0)
        with warnings_once(""):
            for value in np.ravel(best):
                warn_at_edge("alpha", value, alphas)
        state.update(alpha_=best if each else float(best), best_score_=top if each else float(top), scores_=scores)
        return self._finish(training, self._ridge(state["alpha_"])._solve(training), **state)

    def _from_squares(self, squares: np.ndarray, data: Training, default: str) -> np.ndarray:
        if (self.scoring or default) == "r2":
            stats = data.stats()
            return explained(squares, stats.squares[stats.n_features :] / stats.weight_sum)
        return -np.sqrt(squares) if self.scoring == "neg_root_mean_squared_error" else -squares

    def _fold_scores(self, fitted: Fitted) -> np.ndarray:
        if self.scoring in _FROM_SQUARES:
            return self._from_squares(fitted.errors(Metric("mse")), fitted.fold.held, "r2")
        scores, scorer = scorer_of(fitted.fits), scorer_for(self.scoring)
        parts = [(scores(block), block.y.copy(), block.weight.copy()) for block in fitted.fold.held.source("").chunks()]
        predicted, y, weight = map(np.concatenate, zip(*parts, strict=True))
        return np.array([[scorer(Echo(), _squeezed(each), _squeezed(y), weight)] for each in predicted.swapaxes(0, 1)])

    def _leave_one_out(self, training: Training, alphas: np.ndarray, state: dict[str, Any]) -> np.ndarray:
        rows, keep = training.source(""), self.store_cv_results or self.scoring not in _FROM_SQUARES
        if arguments.flag("standardize", self.standardize):
            data = in_memory(rows, "Leave-one-out with standardize=True")
            residuals = self._refitted_residuals(data, alphas)
            squares = np.einsum("i,iat->at", data.weights, residuals**2)
            weight = data.weight_sum
            n = int(np.count_nonzero(data.weights))
        else:
            squares, _, weight, n, kept = leave_one_out(training, alphas, self.fit_intercept, keep)
            residuals = np.empty(0) if kept is None else kept
        if self.store_cv_results:
            data = in_memory(rows, "store_cv_results")
            errors = (data.weights[:, None, None] * residuals**2).transpose(0, 2, 1)
            state["cv_results_"] = errors[:, 0] if data.flat else errors
        if self.scoring in _FROM_SQUARES:  # by default scikit-learn divides by the rows, not by their weight
            return self._from_squares(squares / (weight if self.scoring else n), training, "neg_mean_squared_error")
        data, scorer = in_memory(rows, f"scoring={self.scoring!r}"), scorer_for(self.scoring)
        targets = range(data.y.shape[1])
        return np.array(
            [
                [scorer(Echo(), data.y[:, t] - residuals[:, a, t], data.y[:, t], data.weight) for t in targets]
                for a in range(alphas.size)
            ]
        )

    def _refitted_residuals(self, data: Rows, alphas: np.ndarray) -> np.ndarray:
        single, residuals = folds.consecutive(max(data.n_rows, 2), data.n_rows), []
        for row in range(data.n_rows):
            fits = self._recipe().follow(Training(single.side(data, row, False, lazy=False)), alphas)[0]
            residuals.append(data.y[row] - scorer_of(fits)(data.take(slice(row, row + 1)))[0])
        return np.array(residuals)


def _squeezed(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns
