"""`RidgeClassifier` and `RidgeClassifierCV`: ridge regression on labels coded as ±1."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.models.base.classifier import LinearClassifier
from fastreg.models.base.labels import Labelled
from fastreg.models.linear.least_squares import Ridge
from fastreg.models.linear.ridge_cv import RidgeCV, RidgeSearch
from fastreg.problem.moments import Training
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.selection import folds
from fastreg.selection.metrics import weighted_mean
from fastreg.selection.protocol import Posed, Recipe
from fastreg.selection.scorers import scorer_for


def _coded(count: int, data: Rows) -> Rows:
    return data.replace(y=np.where(data.y == np.arange(count), 1.0, -1.0))


def _signs(labelled: Labelled) -> Source:
    count = labelled.classes.size
    return labelled.encoded(1) if count == 2 else labelled.encoded(None).map(partial(_coded, count))


class _OnSigns(LinearClassifier):
    def _regressor(self, kind: Any) -> Any:
        return kind(**{name: value for name, value in self.get_params(deep=False).items() if name != "class_weight"})

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        return {
            "classes_": posed.classes,
            "coef_": solution.coef[0] if len(solution.coef) == 1 else solution.coef,
            "intercept_": solution.intercept if self.fit_intercept else 0.0,
            "solver_": solution.result.solver,
        }


@dataclass(eq=False, repr=False)
class RidgeClassifier(_OnSigns):
    """`Ridge` on a target of ±1 for each class, all from one pass. It predicts the class of the largest score.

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
            labelled = self._labelled(training)
            return Posed(recipe.pose(Training(_signs(labelled))).problem, labelled.classes)

        return replace(recipe, model=self, pose=pose, from_moments=False, refit=None)

    def __fastreg_recipe__(self) -> Recipe | None:
        return self._recipe() if np.size(self.alpha) == 1 else None


class _Chosen(LinearClassifier):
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
        labelled = self._labelled(whole)
        one_out = self.cv is None and groups is None
        splits = None if one_out else folds.as_in_sklearn(self.cv, labelled.rows, labels=True, groups=groups)
        echo = _Chosen()._commit({"classes_": labelled.classes})

        def judge(scores: np.ndarray, signs: np.ndarray, weight: np.ndarray) -> float:
            if self.scoring in (None, "accuracy"):
                return float(weighted_mean(echo.predict(scores) == echo.predict(signs), weight))
            return scorer_for(self.scoring)(echo, scores, echo.predict(signs), weight)

        by_squares = self.scoring is None and self.cv is None
        search = RidgeSearch(self._regressor(RidgeCV), None if by_squares else judge)
        signs, recipe, state = search.run(_signs(labelled), splits)
        if (results := state.get("cv_results_")) is not None:
            state["cv_results_"] = results.reshape(len(results), signs.columns()[2], -1)
        posed = Posed(recipe.pose(signs).problem, labelled.classes)
        return self._run(replace(recipe, pose=lambda _: posed), whole, **state)
