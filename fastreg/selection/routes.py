"""The training and held-out errors of many candidates on many folds, by the fastest exact route.

An estimator offers the fast routes through ``_moment_route()``: None, or its basis (which may be None) and
the squared-loss model to solve on the expanded rows.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.core.data import Arrays, Source
from fastreg.core.errors import warn, warnings_once
from fastreg.core.estimator import clone, fingerprint
from fastreg.core.moments import Training
from fastreg.core.threads import parallel_map
from fastreg.inference.robust import COV_TYPES
from fastreg.selection.folds import Folds
from fastreg.selection.metrics import Metric
from fastreg.selection.rows import Rows
from fastreg.selection.squared import Fold, FoldedData, mean_squares
from fastreg.solvers.leave_one_out import leave_one_out

_THREADED_VALUES = 20_000


@dataclass(eq=False)
class Plan:
    """How to hold rows out: `folds`, or one `validation` set. With `one_out`, the folds are single rows."""

    rows: Rows
    folds: Folds | None
    validation: Rows | None
    one_out: bool
    metric: Metric
    n_jobs: int | None

    @property
    def count(self) -> int:
        return self.folds.count if self.folds else 1

    def sides(self, k: int) -> tuple[Rows, Rows]:
        if self.folds is None:
            assert self.validation is not None
            return self.rows, self.validation
        if self.rows.y is None:
            train, held = (Rows(self.folds.side(self.rows.X, k, held, lazy=False)) for held in (False, True))
        else:
            train, held = (self.rows.take(self.folds.rows(k, held, 0, len(self.rows.y))) for held in (False, True))
        return train, held


def robust_options(estimator: Any) -> dict[str, str]:
    return {
        key: value
        for key, value in estimator.get_params().items()
        if key.endswith("cov_type") and value in COV_TYPES[1:]
    }


def fold_errors(candidates: list[Any], plan: Plan) -> tuple[np.ndarray, np.ndarray, Training | None]:
    """Held-out errors (candidates × folds), mean training errors, and the moments of all rows if they were made."""
    groups: dict[Any, list[int]] = defaultdict(list)
    # Robust covariances change no prediction.
    candidates = [clone(one).set_params(**dict.fromkeys(robust_options(one), "nonrobust")) for one in candidates]
    for index, candidate in enumerate(candidates):
        groups[_route_key(candidate, plan)].append(index)
    held, trained, whole = np.empty((len(candidates), plan.count)), np.empty(len(candidates)), None
    with warnings_once("In cross-validation: "):
        for key, members in groups.items():
            chosen = [candidates[index] for index in members]
            errors: Any
            if key is None:
                errors = _refit(chosen, plan)
            elif plan.one_out:
                errors = _one_out(chosen, plan)
            else:
                errors, data = _from_moments(chosen, plan)
                whole = data if key[0] is None else whole
            held[members], trained[members] = errors[0], errors[1].mean(axis=1)
    return held, trained, whole


def _route_key(candidate: Any, plan: Plan) -> Any:
    """Candidates with the same key share their passes over the data. None is for those that refit."""
    route = candidate._moment_route() if hasattr(candidate, "_moment_route") and plan.metric.from_squares else None
    if route is None:
        return None
    basis, model = route
    learns = basis is not None and basis._learns
    if plan.one_out and (getattr(model, "_ridge_alpha", lambda: None)() is None or (learns and model._penalised())):
        return None  # the formula would let a row help to scale its own penalty
    return fingerprint(basis), learns and model._penalised(), model.fit_intercept


def _refit(candidates: list[Any], plan: Plan) -> np.ndarray:
    def on_fold(k: int) -> list[tuple[float, float]]:
        train, held = plan.sides(k)
        if plan.one_out and held.weight is not None and not held.weight.any():
            return [(0.0, np.nan)] * len(candidates)
        models = (train.fit(clone(candidate)) for candidate in candidates)
        return [(plan.metric(model, held), plan.metric(model, train)) for model in models]

    # Small fits are mostly Python, a stream has one reader, and a cluster has its own threads.
    large = plan.rows.y is not None and np.prod(plan.rows.X.shape) > _THREADED_VALUES
    try:
        errors = np.array(parallel_map(on_fold, range(plan.count), plan.n_jobs if large else 1)).transpose(2, 1, 0)
    except ValueError as error:
        if "first at row" in str(error):
            plan.rows.fit(clone(candidates[0]))  # names the row by its place in the whole
        raise
    errors[1] = np.nanmean(errors[1], axis=1, keepdims=True)
    return errors


def _from_moments(candidates: list[Any], plan: Plan) -> tuple[np.ndarray, Training | None]:
    basis, first = candidates[0]._moment_route()
    models, source = [candidate._moment_route()[1] for candidate in candidates], plan.rows.source(plan.n_jobs)

    def score(fold: Fold) -> np.ndarray:
        solutions = [model._solve(fold.training) for model in models]
        for warning in (warning for solution in solutions for warning in solution.warnings):
            warn(warning)
        fits = np.array([one.coef for one in solutions]), np.array([one.intercept for one in solutions])
        squares = mean_squares(fold.held, *fits), mean_squares(fold.training, *fits, exact=False)
        return plan.metric.finish(np.mean(squares, axis=2))

    if plan.folds is not None and not (basis is not None and basis._learns):
        data = FoldedData(source if basis is None else basis._for(source, first)._expand(source), plan.folds)
        return np.stack(data.each(score), axis=2), data.whole
    if isinstance(source, Arrays):
        source.require_finite()
    errors = []
    for k in range(plan.count):
        train, held = _source_sides(plan, source, k)
        if basis is not None:
            learnt = basis._for(train, first)
            train, held = learnt._expand(train), learnt._expand(held)
        errors.append(score(Fold(Training(train), Training(held))))
    return np.stack(errors, axis=2), None


def _source_sides(plan: Plan, source: Source, k: int) -> tuple[Source, Source]:
    if plan.folds is None:
        return source, plan.sides(k)[1].source(plan.n_jobs)
    lazy = not isinstance(source, Arrays) or source.stored > 1 << 22
    return plan.folds.side(source, k, False, lazy=lazy), plan.folds.side(source, k, True, lazy=lazy)


def _one_out(candidates: list[Any], plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    basis, first = candidates[0]._moment_route()
    source = plan.rows.source(plan.n_jobs)
    source = source if basis is None else basis._for(source, first)._expand(source)
    alphas = np.array([candidate._moment_route()[1]._ridge_alpha() for candidate in candidates])
    left = leave_one_out(Training(source), alphas, first.fit_intercept, keep=True)
    assert left.residuals is not None
    trained = left.training_squares.mean(axis=1, keepdims=True) / left.weight_sum
    return plan.metric.finish(np.mean(left.residuals**2, axis=2).T), plan.metric.finish(trained)
