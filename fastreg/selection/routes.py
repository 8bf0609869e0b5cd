"""The training and held-out errors of many candidates on many folds: along paths where they offer one."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.meat import COV_TYPES
from fastreg.problem.moments import Training
from fastreg.runtime.errors import NotFiniteError, warnings_once
from fastreg.runtime.estimator import clone, fingerprint
from fastreg.runtime.threads import parallel_map
from fastreg.selection.cross_validation import Fitted, FoldedData, Track
from fastreg.selection.folds import Folds
from fastreg.selection.metrics import Metric
from fastreg.selection.protocol import Recipe, is_classifier, recipe_of
from fastreg.selection.sample import Sample
from fastreg.solvers.leave_one_out import leave_one_out

_THREADED_VALUES = 20_000  # smaller fits are mostly Python
_STRENGTHS = ("alpha", "C")


@dataclass(eq=False)
class Plan:
    """How to hold rows out: `folds`, or one `validation` set. With `one_out`, the folds are single rows."""

    rows: Sample
    folds: Folds | None
    validation: Sample | None
    one_out: bool
    metric: Metric
    n_jobs: int | None

    @property
    def count(self) -> int:
        return self.folds.count if self.folds else 1

    def sides(self, k: int) -> tuple[Sample, Sample]:
        if self.folds is None:
            assert self.validation is not None
            return self.rows, self.validation
        if self.rows.y is None:
            train, held = (Sample(self.folds.side(self.rows.X, k, held, lazy=False)) for held in (False, True))
        else:
            train, held = (self.rows.take(self.folds.rows(k, held, 0, len(self.rows.y))) for held in (False, True))
        return train, held


def robust_options(estimator: Any) -> dict[str, str]:
    return {
        key: value
        for key, value in estimator.get_params().items()
        if key.endswith("cov_type") and value in COV_TYPES[1:]
    }


def _without_robust_errors(estimator: Any) -> Any:
    """They change no prediction."""
    robust = robust_options(estimator)
    return clone(estimator).set_params(**dict.fromkeys(robust, "nonrobust")) if robust else estimator


def fold_errors(candidates: list[Any], plan: Plan) -> tuple[np.ndarray, np.ndarray, Training | None]:
    """Held-out errors (candidates × folds), mean training errors, and the moments of all rows if they were made."""
    candidates = list(map(_without_robust_errors, candidates))
    recipes: list[Any] = [recipe_of(one) if plan.metric.function is None else None for one in candidates]
    groups: dict[Any, list[int]] = defaultdict(list)
    for index, recipe in enumerate(recipes):
        groups[_data_key(recipe, plan)].append(index)
    held, trained, whole = np.empty((len(candidates), plan.count)), np.empty(len(candidates)), None
    for key, members in groups.items():
        errors: Any
        if key is None:
            errors = _refit([candidates[index] for index in members], plan)
        elif plan.one_out:
            errors = _one_out([recipes[index] for index in members], plan)
        else:
            errors, data = _along_paths([recipes[index] for index in members], plan)
            whole = data.whole if recipes[members[0]].terms is None else whole
        held[members], trained[members] = errors[0], errors[1].mean(axis=1)
    return held, trained, whole


def _data_key(recipe: Recipe | None, plan: Plan) -> Any:
    """Candidates with the same key share their folds. None is for those that refit."""
    if recipe is None or (plan.one_out and not _has_formula(recipe, plan)):
        return None
    return recipe.terms and recipe.terms.key, recipe.from_moments, plan.one_out and recipe.model.fit_intercept


def _has_formula(recipe: Recipe, plan: Plan) -> bool:
    """Whether one fit gives every row's leave-one-out residual. It does not if a row helps to scale its own penalty."""
    if not (recipe.from_moments and plan.metric.from_squares) or recipe.solve:
        return False
    penalty = recipe.pose(Training(None)).problem.penalty.times(recipe.strength)
    scaled = penalty.standardize or penalty.factor is not None or (recipe.terms is not None and recipe.terms.learnt)
    return penalty.smooth and not penalty.excludes and not (penalty.l2 and (scaled or penalty.averaged))


def _refit(candidates: list[Any], plan: Plan) -> np.ndarray:
    def on_fold(k: int) -> list[tuple[float, float]]:
        train, held = plan.sides(k)
        if plan.one_out and held.weight is not None and not held.weight.any():
            return [(0.0, np.nan)] * len(candidates)
        models = (train.fit(clone(candidate)) for candidate in candidates)
        return [(plan.metric(model, held), plan.metric(model, train)) for model in models]

    large = plan.rows.y is not None and np.prod(plan.rows.X.shape) > _THREADED_VALUES
    try:
        with warnings_once("In cross-validation: "):
            found = parallel_map(on_fold, range(plan.count), plan.n_jobs if large else 1)
    except NotFiniteError:
        plan.rows.fit(clone(candidates[0]))  # names the row by its place in the whole
        raise
    errors = np.array(found).transpose(2, 1, 0)
    errors[1] = np.nanmean(errors[1], axis=1, keepdims=True)
    return errors


def _along_paths(recipes: list[Recipe], plan: Plan) -> tuple[np.ndarray, FoldedData]:
    first, families = recipes[0], defaultdict(list)
    for index, recipe in enumerate(recipes):
        others = [value for name, value in recipe.model.get_params(deep=False).items() if name not in _STRENGTHS]
        families[type(recipe.model), fingerprint(others), recipe.solve and index].append(index)
    tracks = [Track(recipes[kin[0]], np.array([recipes[i].strength for i in kin])) for kin in families.values()]
    labels = is_classifier(first.model)
    folds = plan.folds or plan.sides(0)[1].source(plan.n_jobs, labels)
    data = FoldedData(plan.rows.source(plan.n_jobs, labels), folds, first.from_moments, first.terms)

    def judge(fitted: Fitted) -> np.ndarray:
        metric = plan.metric
        mean = Metric("mse") if metric.from_squares else metric  # the root is taken after the mean over targets
        return metric.finish(np.array([fitted.errors(mean, held=held).mean(axis=1) for held in (True, False)]))

    errors = np.empty((2, len(recipes), plan.count))
    errors[:, np.concatenate(list(families.values()))] = np.stack(list(map(np.hstack, data.cross(tracks, judge))), -1)
    return errors, data


def _one_out(recipes: list[Recipe], plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    source, first = plan.rows.source(plan.n_jobs), recipes[0]
    source = source if first.terms is None else first.terms.learn(source)(source)
    alphas = np.array([one.pose(Training(None)).problem.penalty.times(one.strength).l2 for one in recipes])
    left = leave_one_out(Training(source), alphas, first.model.fit_intercept, keep=True)
    assert left.residuals is not None
    trained = left.training_squares.mean(axis=1, keepdims=True) / left.weight_sum
    return plan.metric.finish(np.mean(left.residuals**2, axis=2).T), plan.metric.finish(trained)
