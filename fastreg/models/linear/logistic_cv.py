"""`LogisticRegressionCV`."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.models.base.choosing import choose_strength
from fastreg.models.base.labels import Labelled
from fastreg.models.base.options import l1_share, warn_of_idle_groups
from fastreg.models.base.scoring import in_memory
from fastreg.models.linear.logistic import LogisticModel, LogisticRegression
from fastreg.runtime import arguments
from fastreg.selection import folds
from fastreg.selection.cross_validation import Fitted, FoldedData, Track
from fastreg.selection.metrics import RULES, Metric
from fastreg.selection.path import alpha_argument
from fastreg.selection.sample import Sample
from fastreg.selection.scorers import scorer_for

_NEVER = -1e3  # the score of a class that a fold never saw, whose probability is then exactly 0


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegressionCV(LogisticModel):
    """`LogisticRegression` with C and l1_ratio chosen by cross-validation. Each fold follows a path of warm starts.

    Parameters
    ----------
    Cs : int or array
        The values, or how many to place from 1e-4 to 1e4. A `ConvergenceWarning` says when the best is at
        the edge.
    alphas : int or array, optional
        1/C, in place of `Cs`, as scikit-learn has it from 1.10.
    l1_ratios : array, optional
    cv : int, a splitter or pairs of row numbers, default 5
        A number is that many stratified folds, not shuffled. A stream's row i goes to fold i mod `cv`.
    scoring : str or callable, default "accuracy"
    rule : "best" or "one_se"
        The C of the best score, or the smallest within one standard error of it.
    refit : bool
        False averages each fold's best coefficients instead.
    use_legacy_attributes : bool
        True gives the shapes of scikit-learn before 1.10: dicts by class, and arrays for `C_` and `l1_ratio_`.

    The other parameters are those of `LogisticRegression`.

    Attributes
    ----------
    alpha_, alphas_
        The reciprocals of `C_` and `Cs_`.
    C_, Cs_, l1_ratio_, l1_ratios_, scores_, coefs_paths_, classes_, coef_, intercept_, result_, n_iter_

    Examples
    --------
    >>> from fastreg import LogisticRegressionCV, datasets
    >>> LogisticRegressionCV(scoring="neg_log_loss").fit(*datasets.make_classification(300, 5)).scores_[1].shape
    (5, 10)
    """

    Cs: Any = 10
    alphas: Any = None
    l1_ratios: Any = None
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    penalty: str | None = "deprecated"
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    penalty_groups: Any = None
    bounds: Any = None
    rule: str = "best"
    class_weight: Any = None
    solver: Any = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    use_legacy_attributes: bool = True
    dual: bool = False
    intercept_scaling: float = 1
    random_state: Any = None

    C_: ClassVar[Any]  # set by `fit`; the annotation keeps them out of the parameters
    Cs_: ClassVar[np.ndarray]

    @property
    def alpha_(self) -> Any:
        return 1 / self.C_

    @property
    def alphas_(self) -> np.ndarray:
        return 1 / self.Cs_

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        Cs = alpha_argument(self.Cs, "Cs")
        if self.alphas is not None:
            if not isinstance(Cs, int) or Cs != 10:
                raise ValueError("Give Cs or alphas, not both: alpha is 1/C.")
            with np.errstate(divide="ignore"):
                Cs = alphas if isinstance(alphas := alpha_argument(self.alphas), int) else 1 / alphas
        Cs = np.logspace(-4, 4, Cs) if isinstance(Cs, int) else Cs
        ratios = [None] if self.l1_ratios is None else arguments.non_negative_array("l1_ratios", self.l1_ratios)
        shares = list(dict.fromkeys(l1_share(self.penalty, ratio) for ratio in ratios))
        if None in shares or not Cs.all():
            raise ValueError("Cs must be positive, and penalty cannot be None: there would be nothing to choose.")
        return Cs, np.array(shares)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None, groups: Any = None) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        (Cs, shares), rule = self._grid(), arguments.choice("rule", self.rule, RULES)
        warn_of_idle_groups(self, shares)
        whole = self._training(X, y, sample_weight, None, offset)
        training = self._labelled(whole)
        splits = folds.as_in_sklearn(self.cv, training.rows, labels=True, groups=groups)
        tracks = [Track(self._recipe_at(1.0, share), 1 / Cs) for share in shares]
        data = FoldedData(training.rows, splits, moments=False)
        found = data.cross(tracks, lambda fitted: self._assess(fitted, training.classes))
        marks, weights, n_iter = (np.array([[track[i] for track in fold] for fold in found]) for i in range(3))
        strengths, name = np.tile(1 / Cs, (shares.size, 1)), "C" if self.alphas is None else "alpha"
        r, c = choose_strength(-np.moveaxis(marks, 0, -1), strengths, rule, name)
        C, share, state = float(Cs[c]), float(shares[r]), {}
        if not arguments.flag("refit", self.refit):
            ratios, places = np.unravel_index(marks.reshape(splits.count, -1).argmax(axis=1), marks.shape[1:])
            best, own = weights[np.arange(splits.count), ratios, places].mean(axis=0), Cs[places]
            C = float(own.mean() if self.alphas is None or np.isinf(own).all() else 1 / (1 / own).mean())
            share = float(shares[ratios].mean())
            state = {"coef_": best[:, :-1], "intercept_": best[:, -1]}
        state.update(
            self._attributes(training, C, share, marks, weights if self.fit_intercept else weights[..., :-1], n_iter)
        )
        recipe = replace(self._recipe_at(C, share), pose=lambda _: self._pose(training, share))  # labels are known
        return self._run(recipe, whole, Cs_=Cs, l1_ratios_=shares, **state)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """By `scoring`: higher is better."""
        if self.scoring in (None, "accuracy"):
            return super().score(X, y, sample_weight, offset=offset)
        rows = Sample.of("score", self, X, y, sample_weight, offset)
        if self.scoring == "neg_log_loss":
            return -Metric("log_loss")(self, rows)
        if offset is not None:
            raise ValueError(f"scoring={self.scoring!r} cannot pass an offset on. Use 'accuracy' or 'neg_log_loss'.")
        return scorer_for(self.scoring)(self, X, y, np.empty(0) if rows.weight is None else rows.weight)

    def _assess(self, fitted: Fitted, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each C: the held-out score, the rows [w, b] for all `classes`, and the iterations."""
        fits, seen = fitted.fits, fitted.posed.classes
        weights = np.concatenate([fits.coefs, fits.intercepts[:, :, None]], axis=2)
        if seen is not None and seen.size < classes.size:
            known = np.concatenate([0 * weights, weights], axis=1)[:, -seen.size :]
            weights = np.zeros((len(weights), classes.size, weights.shape[2]))
            weights[:, :, -1] = _NEVER
            weights[:, np.searchsorted(classes, seen)] = known
        if self.scoring in (None, "accuracy"):
            return 1 - fitted.errors(Metric("error"))[:, 0], weights, fits.n_iter
        if self.scoring == "neg_log_loss":
            return -fitted.errors(Metric("log_loss"))[:, 0], weights, fits.n_iter
        data = in_memory(fitted.fold.held.source(""), f"scoring={self.scoring!r}")
        scorer = scorer_for(self.scoring, classes if np.unique(data.y).size < classes.size else None)
        if data.offset.size:
            raise ValueError(f"scoring={self.scoring!r} cannot pass an offset on. Use 'accuracy' or 'neg_log_loss'.")
        marks = [
            scorer(_with_weights(each, classes), data.design.matrix, data.y[:, 0], data.weight) for each in weights
        ]
        return np.array(marks), weights, fits.n_iter

    def _attributes(
        self, training: Labelled, C: float, share: float, marks: np.ndarray, weights: np.ndarray, n_iter: np.ndarray
    ) -> dict[str, Any]:
        """From arrays with the axes folds, ratios and Cs."""
        if not self.use_legacy_attributes:
            return {"C_": C, "l1_ratio_": share, "scores_": marks, "coefs_paths_": weights, "n_iter_": n_iter}
        marks, weights, n_iter = (
            part[:, 0] if self.l1_ratios is None else part.swapaxes(1, 2) for part in (marks, weights, n_iter)
        )
        labels = training.classes[training.positives()].tolist()
        return {
            "C_": np.full(len(labels), C),
            "l1_ratio_": np.full(len(labels), share),
            "scores_": dict.fromkeys(labels, marks),
            "coefs_paths_": {label: weights[..., k, :] for k, label in enumerate(labels)},
            "n_iter_": n_iter[None],
        }


def _with_weights(weights: np.ndarray, classes: np.ndarray) -> LogisticRegression:
    state = {"coef_": weights[:, :-1], "intercept_": weights[:, -1], "n_features_in_": weights.shape[1] - 1}
    return LogisticRegression()._commit({**state, "classes_": classes})
