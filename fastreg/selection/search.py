"""`cross_validate` and `select`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.estimator import clone
from fastreg.runtime.pickling import pickled_by_name
from fastreg.selection.grids import complexity, expand_grid, warn_at_edge
from fastreg.selection.path import own_grid
from fastreg.selection.planning import make_plan, summarise
from fastreg.selection.protocol import is_classifier, is_table_model, recipe_of
from fastreg.selection.routes import Plan, fold_errors, robust_options
from fastreg.selection.sample import fitted_to_rows


@pickled_by_name
@dataclass(eq=False, repr=False)
class CrossValidation(Tabular):
    """Cross-validated errors, or scores. It prints as a table.

    Attributes
    ----------
    table : list of dict
        A row for each candidate: its parameters, the ``mean`` of the folds' errors, its ``stderr``, and the
        mean ``train`` error.
    errors : ndarray of shape (candidates, folds)
    metric : str
    best_index : int
    mean, stderr : float
        Those of the best candidate.
    """

    table: Table
    errors: np.ndarray
    metric: str
    best_index: int = 0

    @property
    def mean(self) -> float:
        return self.table[self.best_index]["mean"]

    @property
    def stderr(self) -> float:
        return self.table[self.best_index]["stderr"]

    def _heading(self) -> list[str]:
        return [f"{self.metric} over {self.errors.shape[1]:,} folds"]

    def plot(self, ax: Any = None) -> Any:
        """Draw the errors with their error bars."""
        from fastreg import plot

        return plot.cv_curve(self, ax=ax)


@pickled_by_name
@dataclass(eq=False, repr=False, kw_only=True)
class Selection(CrossValidation):
    """A `CrossValidation`, with the chosen ``best_params`` and the ``best_model`` refitted to all rows."""

    best_params: dict[str, Any]
    best_model: Any

    def _footing(self) -> list[str]:
        return ["Chosen: " + ", ".join(f"{name}={value!r}" for name, value in self.best_params.items())]


def _tabulate(points: list[dict[str, Any]], errors: np.ndarray, trained: np.ndarray, plan: Plan) -> Table:
    figures = np.column_stack([*summarise(errors, plan), trained]).tolist()
    return Table(
        {**point, **dict(zip(("mean", "stderr", "train"), row, strict=True))}
        for point, row in zip(points, figures, strict=True)
    )


def cross_validate(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, grid: Mapping[str, Any] | None = None,
    cv: Any = 10, validation: Any = None, groups: Any = None, metric: Any = None, random_state: Any = None,
    n_jobs: int | None = None, offset: Any = None, strata: Any = None,
) -> CrossValidation:  # fmt: skip
    """Estimate the error on new rows. Squared-loss models take one pass over X for all folds.

    Parameters
    ----------
    estimator
        Any model with scikit-learn's protocol. It is not changed.
    X, y, sample_weight, offset, strata
        As for its ``fit``.
    grid : dict of lists, optional
        Parameters to try in every combination, such as ``{"degree": [1, 2], "alpha": [0.1, 1]}``.
    cv : int, "loo", a splitter, or pairs of row numbers
        A number of shuffled folds, stratified for a classifier; leave-one-out; or given splits.
    validation : (X, y), optional
        One held-out set, in place of `cv`.
    groups : array of shape (N,), optional
        Rows of one group stay in one fold.
    metric : str or callable
        An error, of which less is better: "mse" (default), "rmse" or "mae"; for a classifier "error" (default) or
        "log_loss"; or a function of ``(y, predicted)``, and of ``sample_weight`` if there are weights. Or a score, of
        which more is better: "auc", or one of scikit-learn's scorers or their names, such as "f1". A function that
        wants probabilities, or that is higher for better predictions, is refused: wrap it in ``make_scorer``.
        For a survival model, "deviance" (default) or the score "concordance".
    random_state : int, optional
        None is a fixed seed.
    n_jobs : int, optional

    Returns
    -------
    CrossValidation
        With ``mean``, ``stderr``, ``errors`` and ``table``.

    Examples
    --------
    >>> from fastreg import LinearRegression, cross_validate, datasets
    >>> round(cross_validate(LinearRegression(), *datasets.load_housing(), cv="loo").mean, 2)
    24.16
    """
    plan = make_plan(
        "cross_validate", estimator, X, y, sample_weight, cv, validation, groups, metric, random_state, n_jobs, offset,
        strata,
    )  # fmt: skip
    points, candidates = ([{}], [clone(estimator)]) if grid is None else expand_grid(estimator, grid)
    errors, trained, _ = fold_errors([plan.rows.adapt(fitted_to_rows(one, estimator)) for one in candidates], plan)
    table = _tabulate(points, errors, trained, plan)
    return CrossValidation(table, errors, plan.metric.name, _best(table, plan))


def select(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, grid: Mapping[str, Any] | None = None,
    cv: Any = 10, rule: str = "best", validation: Any = None, groups: Any = None, metric: Any = None,
    random_state: Any = None, n_jobs: int | None = None, offset: Any = None, strata: Any = None,
) -> Selection:  # fmt: skip
    """Choose parameters by `cross_validate`, whose arguments these are, and refit to all of X.

    A `ConvergenceWarning` says when the best candidate is at the edge of the grid.

    Parameters
    ----------
    grid : dict of lists, optional
        By default, 100 strengths along the model's own path.
    rule : "best" or "one_se"
        The best mean, or the simplest candidate within one standard error of it. Simpler is a larger
        alpha or l1_ratio, a smaller value of any other number, or an earlier value of anything else; the
        grid's first parameter counts most.

    Returns
    -------
    Selection
        With ``best_params``, ``best_model`` and ``table``.

    Examples
    --------
    >>> from fastreg import BasisRegression, Polynomial, datasets, select
    >>> X, y = datasets.load_housing()
    >>> select(BasisRegression(Polynomial()), X[:, -1:], y, grid={"degree": range(1, 9)}, cv="loo").best_params
    {'degree': 6}
    """
    arguments.choice("rule", rule, ("best", "one_se"))
    plan = make_plan(
        "select", estimator, X, y, sample_weight, cv, validation, groups, metric, random_state, n_jobs, offset, strata
    )
    if rule == "one_se" and plan.count < 2:
        raise ValueError("rule='one_se' needs a standard error, and so at least two folds.")
    ends: tuple[float, ...] = ()
    if grid is None:
        inner = plan.rows.adapt(fitted_to_rows(estimator, estimator))
        grid = own_grid(inner, plan.rows.source(plan.n_jobs, is_classifier(estimator)))
        ends = tuple(values[0] for values in grid.values())
    points, candidates = expand_grid(estimator, grid)
    errors, trained, whole = fold_errors([plan.rows.adapt(fitted_to_rows(one, estimator)) for one in candidates], plan)
    table = _tabulate(points, errors, trained, plan)
    best = _best(table, plan)
    for name in grid:
        warn_at_edge(name, table[best][name], [point[name] for point in points], ends)
    if rule == "one_se":
        near = np.flatnonzero(plan.metric.sign * (table.column("mean") - table[best]["mean"]) <= table[best]["stderr"])
        best = int(min(near, key=lambda index: complexity(points[index])))
    model = clone(candidates[best])
    recipe = recipe_of(model)
    if is_table_model(model):
        model.fit(X)
    elif whole and recipe and recipe.refit and not robust_options(model):
        recipe.refit(whole)
    elif groups is not None and "cluster" in robust_options(model).values():
        plan.rows.fit(model, groups=groups)
    else:
        plan.rows.fit(model)
    return Selection(table, errors, plan.metric.name, best, best_params=points[best], best_model=model)


def _best(table: Table, plan: Plan) -> int:
    if np.isnan(means := table.column("mean")).all():
        raise ValueError("The metric is NaN for every candidate.")
    return int(np.nanargmin(plan.metric.sign * means))
