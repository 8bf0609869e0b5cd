"""`RidgeClassifier` and `RidgeClassifierCV`: ridge regression on labels coded as ±1."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.vectors import as_targets, as_weights
from fastreg.models.base.classifier import LinearClassifier
from fastreg.models.base.labels import Labelled
from fastreg.models.base.model import lazy_on_dask
from fastreg.models.linear.least_squares import Ridge
from fastreg.models.linear.ridge_cv import RidgeCV, RidgeSearch
from fastreg.problem.moments import Training
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.selection import folds
from fastreg.selection.metrics import weighted_mean
from fastreg.selection.protocol import Posed, Recipe
from fastreg.selection.scorers import scorer_for
from fastreg.sources.opening import open_source
from fastreg.sources.pairing import is_dask


def _coded(count: int, data: Rows) -> Rows:
    return data.replace(y=np.where(data.y == np.arange(count), 1.0, -1.0))


def _signs(labelled: Labelled) -> Source:
    count = labelled.classes.size
    return labelled.encoded(1) if count == 2 else labelled.encoded(None).map(partial(_coded, count))


def _has_several_labels(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def _signs_of_indicators(data: Rows, class_weight: Any) -> Rows:
    if (others := (data.y != 0) & (data.y != 1)).any():
        row, column = np.argwhere(others)[0]
        raise ValueError(
            f"y has several columns, so it must hold a 0 or a 1 for each label; but row {row}, column {column} has "
            f"{data.y[row, column]:g}."
        )
    if arguments.choice("With several labels a row, class_weight", class_weight, (None, "balanced")) is None:
        return data.replace(y=2 * data.y - 1)
    shares = weighted_mean(data.y, data.weight)
    own_shares = np.where((shares > 0) & (shares < 1), np.where(data.y, shares, 1 - shares), 0.5)
    return data.replace(y=2 * data.y - 1, weight=data.weights / np.prod(2 * own_shares, axis=1))


class _OnSigns(LinearClassifier):
    _multilabel = False  # y had a column of 0 and 1 for each label
    __saved__: ClassVar[dict[str, str]] = {**LinearClassifier.__saved__, "multilabel": "_multilabel"}

    def _open(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None) -> Source:
        if is_dask(X) or not _has_several_labels(y):
            return super()._open(X, y, sample_weight, groups, offset)
        arguments.flag("fit_intercept", self.fit_intercept)
        return open_source(type(self).__name__, X, y, sample_weight, n_jobs=arguments.jobs(self.n_jobs))

    def _coded_targets(self, training: Training) -> tuple[Source, np.ndarray]:
        """The rows with targets of ±1, and the classes that those stand for."""
        if isinstance(data := training.rows, Rows) and data.y.shape[1] > 1:
            return _signs_of_indicators(data, self.class_weight), np.arange(data.y.shape[1])
        labelled = self._labelled(training)
        return _signs(labelled), labelled.classes

    def _run(self, recipe: Recipe, training: Training, **state: Any) -> Self:
        return super()._run(recipe, training, _multilabel=training.columns()[2] > 1, **state)

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The likeliest label for each row of X. After a fit to several labels a row, a 0 or a 1 for each label."""
        return (self._scores(X, offset) > 0).astype(int) if self._multilabel else super().predict(X, offset=offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows that are predicted correctly, in all their labels if they have several."""
        if not self._multilabel:
            return super().score(X, y, sample_weight, offset=offset)
        predicted, y, sample_weight = self._outcomes(X, y, sample_weight, offset)
        if (y := as_targets(y, len(predicted))).shape != predicted.shape:
            raise ValueError(
                f"y must have a column for each of the {predicted.shape[1]} labels; its shape is {y.shape}."
            )
        return float(weighted_mean((predicted == y).all(axis=1), as_weights(sample_weight, len(y))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _regressor(self, kind: Any) -> Any:
        return kind(**{name: value for name, value in self.get_params(deep=False).items() if name != "class_weight"})

    def _shaped_weights(self, solution: Solution, flat: bool) -> dict[str, Any]:
        return {
            "coef_": solution.coef[0] if len(solution.coef) == 1 else solution.coef,
            "intercept_": solution.intercept if self.fit_intercept else 0.0,
        }

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        return {"classes_": posed.classes, "solver_": solution.result.solver}


@dataclass(eq=False, repr=False)
class RidgeClassifier(_OnSigns):
    """`Ridge` on a target of ±1 for each class, all from one pass. It predicts the class of the largest score.

    If y has a column of 0 and 1 for each of several labels, it predicts each label whose score is positive.
    `class_weight` is as for `LogisticRegression`, and the other parameters are those of `Ridge`.

    Examples
    --------
    >>> from fastreg import RidgeClassifier
    >>> RidgeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"]).predict([[0], [5]]).tolist()
    ['no', 'yes']
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    class_weight: Any = None
    solver: Any = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    positive: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    copy_X: bool = True
    random_state: Any = None

    def _penalised(self) -> bool:
        return self._regressor(Ridge)._penalised()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X."""
        return self._fit(X, y, sample_weight)

    def _recipe(self) -> Recipe:
        recipe = self._regressor(Ridge)._recipe()

        def pose(training: Training) -> Posed:
            signs, classes = self._coded_targets(training)
            return Posed(recipe.pose(Training(signs)).problem, classes)

        return replace(recipe, model=self, pose=pose, from_moments=False, refit=None)

    def __fastreg_recipe__(self) -> Recipe | None:
        return self._recipe() if np.size(self.alpha) == 1 else None


class _Chosen(_OnSigns):
    """Takes scores in place of X, so that a scorer can judge those that are already made."""

    def _scores(self, X: Any, offset: Any = None) -> np.ndarray:
        return X


@dataclass(eq=False, repr=False)
class RidgeClassifierCV(_OnSigns):
    """`RidgeClassifier` with its alpha chosen as in `RidgeCV`.

    By default, leave-one-out takes the squared error of the ±1 targets, and stratified folds take the accuracy.
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    class_weight: Any = None
    scoring: Any = None
    cv: Any = None
    rule: str = "best"
    store_cv_results: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        whole = self._training(X, y, sample_weight)
        (coded, classes), several = self._coded_targets(whole), whole.columns()[2] > 1
        one_out = self.cv is None and groups is None
        splits = None if one_out else folds.as_in_sklearn(self.cv, whole.source(""), labels=not several, groups=groups)
        echo = _Chosen()._commit({"classes_": classes, "_multilabel": several})

        def judge(scores: np.ndarray, signs: np.ndarray, weight: np.ndarray) -> float:
            if self.scoring in (None, "accuracy"):
                right = echo.predict(scores) == echo.predict(signs)
                return float(weighted_mean(right.all(axis=1) if several else right, weight))
            return scorer_for(self.scoring)(echo, scores, echo.predict(signs), weight)

        by_squares = self.scoring is None and self.cv is None
        search = RidgeSearch(self._regressor(RidgeCV), None if by_squares else judge)
        signs, recipe, state = search.run(coded, splits)
        if (results := state.get("cv_results_")) is not None:
            state["cv_results_"] = results.reshape(len(results), signs.columns()[2], -1)
        posed = Posed(recipe.pose(signs).problem, classes)
        return self._run(replace(recipe, pose=lambda _: posed), whole, **state)
