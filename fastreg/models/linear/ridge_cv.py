"""`RidgeCV`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from fastreg.models.base.choosing import choose_strength
from fastreg.models.base.scoring import Echo, in_memory
from fastreg.models.base.squared_loss import SquaredLossModel
from fastreg.models.linear.least_squares import Ridge
from fastreg.problem.moments import Training
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import warnings_once
from fastreg.selection import folds
from fastreg.selection.cross_validation import Fitted, FoldedData, Track, scorer_of
from fastreg.selection.metrics import RULES, Metric, explained
from fastreg.selection.protocol import Posed, Recipe
from fastreg.selection.scorers import scorer_for
from fastreg.solvers.leave_one_out import leave_one_out

_SHARED = ("fit_intercept", "standardize", "penalty_factor", "bounds", "n_jobs")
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
    penalty_factor, bounds
        As for `Ridge`. With either, leave-one-out refits too.
    rule : "best" or "one_se"
        The alpha of the best score, or the largest within one standard error of it.
    store_cv_results : bool
        Keep each row's weighted squared leave-one-out error in ``cv_results_``; with `scoring`, its prediction.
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
    penalty_factor: Any = None
    bounds: Any = None
    rule: str = "best"
    scoring: Any = None
    cv: Any = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    n_jobs: int | None = None
    gcv_mode: str | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        source = self._open(X, y, sample_weight)
        one_out = self.cv is None and groups is None
        splits = None if one_out else folds.as_in_sklearn(self.cv, source, groups=groups)

        def judge(predicted: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
            return scorer_for(self.scoring)(Echo(), _squeezed(predicted), _squeezed(y), weight)

        search = RidgeSearch(self, None if self.scoring in _FROM_SQUARES else judge)
        training, recipe, state = search.run(source, splits)
        return self._run(recipe, training, **state)

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        return super()._describe(posed, solution) | {"solver_": solution.result.solver}


class RidgeSearch:
    """Scores are folds × alphas × targets. Without a `judge` of predictions, they come from squared errors."""

    def __init__(self, model: RidgeCV, judge: Callable[[np.ndarray, np.ndarray, np.ndarray], float] | None) -> None:
        self.model, self.judge, self.alphas = model, judge, arguments.non_negative_array("alphas", model.alphas)
        self.each = arguments.flag("alpha_per_target", model.alpha_per_target)
        self.one_se = arguments.choice("rule", model.rule, RULES) == "one_se"
        self.ridge = Ridge(**{name: getattr(model, name) for name in _SHARED})
        self.recipe = self.ridge._recipe()
        if arguments.flag("store_cv_results", model.store_cv_results) and model.cv is not None:
            raise ValueError("store_cv_results keeps leave-one-out errors, so it needs cv=None.")
        if self.one_se and model.cv is None and model.scoring is not None:
            raise ValueError("rule='one_se' with scoring needs folds: pass cv=.")

    def run(self, source: Source, splits: folds.Folds | None) -> tuple[Training, Recipe, dict[str, Any]]:
        """The data with what the search has summed of them, the recipe at the chosen alpha, and what was found."""
        training, alphas, state = Training(source), self.alphas, dict[str, Any]()
        if splits is None:
            scores, by_fold = self._leave_one_out(training, state)
        else:
            data = FoldedData(source, splits, moments=True)
            by_fold = np.array(data.cross([Track(self.recipe, alphas)], self._fold_scores))[:, 0]
            scores, training = by_fold.mean(axis=0), data.whole
        each = self.each and scores.shape[1] > 1
        scores, by_fold = (values if each else values.mean(axis=-1, keepdims=True) for values in (scores, by_fold))
        chosen = np.empty(scores.shape[1], np.int64)
        with warnings_once(""):
            for t in range(chosen.size):
                errors, means = -by_fold[:, :, t].T[None], -scores[None, :, t]
                chosen[t] = choose_strength(errors, alphas[None], self.model.rule, means=means)[1]
        best, top = alphas[chosen], scores[chosen, np.arange(chosen.size)]
        state["alpha_"], state["best_score_"] = (best, top) if each else (float(best[0]), float(top[0]))
        state["scores_"] = scores if each else scores[:, 0]
        return training, self.ridge.set_params(alpha=state["alpha_"])._recipe(), state

    def _from_squares(self, squares: np.ndarray, data: Training, default: str) -> np.ndarray:
        if (self.model.scoring or default) == "r2":
            stats = data.stats()
            return explained(squares, stats.squares[stats.n_features :] / stats.weight_sum)
        return -np.sqrt(squares) if self.model.scoring == "neg_root_mean_squared_error" else -squares

    def _judged(self, predicted: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """From predictions that are rows × alphas × targets."""
        assert self.judge is not None
        parts = [slice(t, t + 1) for t in range(y.shape[1])] if self.each else [slice(None)]
        return np.array([[self.judge(one[:, t], y[:, t], weight) for t in parts] for one in predicted.swapaxes(0, 1)])

    def _fold_scores(self, fitted: Fitted) -> np.ndarray:
        if self.judge is None:
            return self._from_squares(fitted.errors(Metric("mse")), fitted.fold.held, "r2")
        scores = scorer_of(fitted.fits)
        parts = [(scores(block), block.y.copy(), block.weight.copy()) for block in fitted.fold.held.source("").chunks()]
        return self._judged(*map(np.concatenate, zip(*parts, strict=True)))

    def _leave_one_out(self, training: Training, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The scores; and each row's own, if the rule needs them."""
        model, rows, by_row = self.model, training.source(""), np.empty((0, 0, training.columns()[2]))
        if model.standardize or model.penalty_factor is not None or model.bounds is not None:
            data = in_memory(rows, "Leave-one-out with standardize, penalty_factor or bounds")
            residuals: Any = self._refitted_residuals(data)
            squares = np.einsum("i,iat->at", data.weights, residuals**2)
            weight, n = data.weight_sum, int(np.count_nonzero(data.weights))
        else:
            keep = model.store_cv_results or self.one_se or self.judge is not None
            squares, _, weight, n, residuals = leave_one_out(training, self.alphas, model.fit_intercept, keep)
        if model.store_cv_results or self.one_se:
            data = in_memory(rows, "store_cv_results" if model.store_cv_results else "rule='one_se'")
            errors = data.weights[:, None, None] * residuals**2
            by_row = -errors[data.weights > 0]
            if model.store_cv_results:
                kept = (errors if model.scoring is None else data.y[:, None] - residuals).transpose(0, 2, 1)
                state["cv_results_"] = kept[:, 0] if data.flat else kept
        if self.judge is None:  # by default scikit-learn divides by the rows, not by their weight
            return self._from_squares(
                squares / (weight if model.scoring else n), training, "neg_mean_squared_error"
            ), by_row
        data = in_memory(rows, f"scoring={model.scoring!r}")
        return self._judged(data.y[:, None] - residuals, data.y, data.weight), by_row

    def _refitted_residuals(self, data: Rows) -> np.ndarray:
        single, residuals = folds.consecutive(max(data.n_rows, 2), data.n_rows), []
        for row in range(data.n_rows):
            fits = self.recipe.follow(Training(single.side(data, row, False, lazy=False)), self.alphas)[0]
            residuals.append(data.y[row] - scorer_of(fits)(data.take(slice(row, row + 1)))[0])
        return np.array(residuals)


def _squeezed(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns
