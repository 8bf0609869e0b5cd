"""`cross_validate` and `select`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg import plot
from fastreg.design.inputs import column_names, require_same_names
from fastreg.design.vectors import as_labels
from fastreg.runtime import arguments
from fastreg.runtime.errors import ConvergenceWarning, listing, warn
from fastreg.runtime.estimator import clone
from fastreg.runtime.text import Table
from fastreg.selection import folds
from fastreg.selection.metrics import Metric
from fastreg.selection.protocol import explicit, is_classifier, is_table_model, recipe_of
from fastreg.selection.routes import Plan, fold_errors, robust_options
from fastreg.selection.sample import Sample, fitted_to_rows
from fastreg.selection.splitting import deal_groups

_ENDS = {"alpha": (0,), "degree": (1,), "l1_ratio": (0, 1), "C": (math.inf,), "l1_bound": (0,)}  # nothing lies beyond


@dataclass(eq=False, repr=False)
class CrossValidation:
    """Cross-validated errors. It prints as a table.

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

    def __repr__(self) -> str:
        return f"{self.metric} over {self.errors.shape[1]:,} folds\n{self.table!r}"

    def plot(self, ax: Any = None) -> Any:
        """Draw the errors with their error bars."""
        return plot.cv_curve(self, ax=ax)


@dataclass(eq=False, repr=False, kw_only=True)
class Selection(CrossValidation):
    """A `CrossValidation`, with the chosen ``best_params`` and the ``best_model`` refitted to all rows."""

    best_params: dict[str, Any]
    best_model: Any

    def __repr__(self) -> str:
        chosen = ", ".join(f"{name}={value!r}" for name, value in self.best_params.items())
        return f"{super().__repr__()}\nChosen: {chosen}"


def make_plan(
    owner: str, estimator: Any, X: Any, y: Any, sample_weight: Any, cv: Any, validation: Any, groups: Any,
    metric: Any, random_state: Any, n_jobs: Any, offset: Any = None,
) -> Plan:  # fmt: skip
    n_jobs, rng = arguments.jobs(n_jobs), arguments.generator(random_state)
    rows = Sample.of(owner, estimator, X, y, sample_weight, offset, n_jobs)
    plan = Plan(rows, None, None, isinstance(cv, str) and validation is None, Metric.of(metric, estimator), n_jobs)
    n = rows.count
    if validation is not None:
        if is_table_model(estimator):
            raise ValueError("A TableModel takes cv=, not validation=. Score it on another table with evaluate.")
        if not np.iterable(validation) or len(parts := tuple(validation)) not in (2, 3, 4):
            raise TypeError("validation must be (X, y) or (X, y, sample_weight), with the offset last if there is one.")
        plan.validation = Sample.of(owner, estimator, *parts)
        require_same_names(column_names(X), column_names(parts[0]))
        if rows.y is not None and plan.validation.X.shape[1:] != rows.X.shape[1:]:
            raise ValueError(
                f"validation has X of shape {plan.validation.X.shape}, but the training X has {rows.X.shape}."
            )
    elif plan.one_out:
        if cv != "loo":
            raise ValueError(f"cv must be a number of folds, 'loo', a splitter or pairs of row numbers, not {cv!r}.")
        if rows.y is None or groups is not None:
            raise ValueError("cv='loo' needs X and y in memory, and no groups. Use a number of folds, or RidgeCV.")
        plan.folds = folds.consecutive(max(len(rows.y), 2), n)
    elif not isinstance(cv, (int, np.integer)):
        plan.folds = folds.given(cv, None if rows.y is None else rows.X, rows.y, n, groups)
    elif groups is not None:
        count = arguments.integer("cv", cv, 2)
        dealt = deal_groups(
            as_labels("groups", groups, len(groups) if n is None else n), np.full(count, 1 / count), rng
        )
        plan.folds = folds.Partition(count, dealt.__getitem__)
    else:
        plan.folds = (
            folds.stratified(cv, rows.y, rng)
            if rows.y is not None and is_classifier(estimator)
            else folds.shuffled(cv, n, rng)
        )
    if is_classifier(estimator):
        _warn_of_lone_classes(plan)
    return plan


def _warn_of_lone_classes(plan: Plan) -> None:
    """A fold that holds out all of a class cannot predict it. Under log loss, those rows outweigh all the others."""
    y, partition = plan.rows.y, plan.folds
    if y is None or plan.metric.name != "log_loss" or not isinstance(partition, folds.Partition):
        return
    classes, codes = np.unique(as_labels("y", y, len(y)), return_inverse=True)
    pairs = np.unique(codes * partition.count + partition.assign(np.arange(len(y))))
    if lone := classes[np.bincount(pairs // partition.count) == 1].tolist():
        warn(UserWarning(
            f"All rows of the class {listing(list(map(repr, lone)))} lie in one fold, whose model never sees it. They "
            "inflate the log loss and its standard error, so that rule='one_se' picks too simple a model. Drop or "
            "merge the class, or use metric='error'."
        ))  # fmt: skip


def summarise(errors: np.ndarray, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The mean over folds and its standard error. Folds of one row count by that row's weight."""
    weight = plan.rows.weight if plan.one_out and plan.rows.weight is not None else np.ones(errors.shape[1])
    share, count, root = (weight / weight.sum(), np.count_nonzero(weight), plan.one_out and plan.metric.name == "rmse")
    values = errors**2 if root else errors
    mean = (values * share).sum(axis=1)
    stderr = np.sqrt(
        (((values - mean[:, None]) * share) ** 2).sum(axis=1) * (count / (count - 1) if count > 1 else np.nan)
    )
    return (np.sqrt(mean), stderr / (2 * np.sqrt(mean) + 1e-300)) if root else (mean, stderr)


def expand_grid(estimator: Any, grid: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[Any]]:
    """Every combination, and an estimator for each. A nested parameter may go by its last name alone."""
    if not isinstance(grid, Mapping) or not grid:
        raise TypeError("grid must be a dict from parameter names to lists of values.")
    estimator = explicit(estimator)
    known, names, lists = estimator.get_params(), {}, []
    for key, values in grid.items():
        matches = [key] if key in known else [name for name in known if name.endswith(f"__{key}")]
        if len(matches) != 1 and "__" not in key:
            raise ValueError(
                f"grid names {key!r}, which is not one parameter of the estimator. "
                f"It has: {', '.join(matches or known)}."
            )
        if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
            raise ValueError(f"grid[{key!r}] must be a non-empty list of values.")
        names[key] = matches[0] if matches else key
        lists.append([value.item() if isinstance(value, np.generic) else value for value in values])
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]
    return points, [
        clone(estimator).set_params(**{names[key]: clone(value) for key, value in point.items()}) for point in points
    ]


def _tabulate(points: list[dict[str, Any]], errors: np.ndarray, trained: np.ndarray, plan: Plan) -> Table:
    figures = np.column_stack([*summarise(errors, plan), trained]).tolist()
    return Table(
        {**point, **dict(zip(("mean", "stderr", "train"), row, strict=True))}
        for point, row in zip(points, figures, strict=True)
    )


def cross_validate(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, grid: Mapping[str, Any] | None = None,
    cv: Any = 10, validation: Any = None, groups: Any = None, metric: Any = None, random_state: Any = None,
    n_jobs: int | None = None, offset: Any = None,
) -> CrossValidation:  # fmt: skip
    """Estimate the error on new rows. Squared-loss models take one pass over X for all folds.

    Parameters
    ----------
    estimator
        Any model with scikit-learn's protocol. It is not changed.
    X, y, sample_weight, offset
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
        "mse" (default), "rmse" or "mae"; for a classifier "error" (default) or "log_loss"; or a function of
        ``(y, predicted)``, and of ``sample_weight`` if there are weights. Lower is better.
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
        "cross_validate", estimator, X, y, sample_weight, cv, validation, groups, metric, random_state, n_jobs, offset
    )
    points, candidates = ([{}], [clone(estimator)]) if grid is None else expand_grid(estimator, grid)
    errors, trained, _ = fold_errors([fitted_to_rows(one, estimator) for one in candidates], plan)
    table = _tabulate(points, errors, trained, plan)
    return CrossValidation(table, errors, plan.metric.name, _lowest(table))


def select(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, grid: Mapping[str, Any], cv: Any = 10,
    rule: str = "best", validation: Any = None, groups: Any = None, metric: Any = None, random_state: Any = None,
    n_jobs: int | None = None, offset: Any = None,
) -> Selection:  # fmt: skip
    """Choose parameters by `cross_validate`, whose arguments these are, and refit to all of X.

    A `ConvergenceWarning` says when the lowest error is at the edge of the grid.

    Parameters
    ----------
    rule : "best" or "one_se"
        The lowest error, or the simplest candidate within one standard error of it. Simpler is a larger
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
        "select", estimator, X, y, sample_weight, cv, validation, groups, metric, random_state, n_jobs, offset
    )
    if rule == "one_se" and plan.count < 2:
        raise ValueError("rule='one_se' needs a standard error, and so at least two folds.")
    points, candidates = expand_grid(estimator, grid)
    errors, trained, whole = fold_errors([fitted_to_rows(one, estimator) for one in candidates], plan)
    table = _tabulate(points, errors, trained, plan)
    best = _lowest(table)
    for name in grid:
        warn_at_edge(name, table[best][name], [point[name] for point in points])
    if rule == "one_se":
        near = np.flatnonzero(table.column("mean") <= table[best]["mean"] + table[best]["stderr"])
        best = int(min(near, key=lambda index: _complexity(points[index])))
    model = clone(candidates[best])
    recipe = recipe_of(model)
    if is_table_model(model):
        model.fit(X)
    elif whole and recipe and recipe.refit and not robust_options(model):
        recipe.refit(whole)
    elif groups is not None and "cluster" in robust_options(model).values():
        model.fit(X, y, sample_weight, groups=groups, **({} if offset is None else {"offset": offset}))
    else:
        plan.rows.fit(model)
    return Selection(table, errors, plan.metric.name, best, best_params=points[best], best_model=model)


def _lowest(table: Table) -> int:
    if np.isnan(means := table.column("mean")).all():
        raise ValueError("The metric is NaN for every candidate.")
    return int(np.nanargmin(means))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, np.number)) and not isinstance(value, bool)


def _complexity(point: dict[str, Any]) -> list[float]:
    return [
        (-value if name.endswith(("alpha", "l1_ratio")) else value) if _is_number(value) else 0
        for name, value in point.items()
    ]


def warn_at_edge(name: str, best: Any, values: Sequence[Any] | np.ndarray, ends: tuple[float, ...] = ()) -> None:
    """`ends` are further values past which nothing could be better."""
    numbers = [value for value in values if _is_number(value)]
    if (
        _is_number(best)
        and min(numbers) < max(numbers)
        and best not in (*ends, *_ENDS.get(name.rpartition("__")[2], ()))
        and best in (min(numbers), max(numbers))
    ):
        side = "smallest" if best == min(numbers) else "largest"
        warn(
            ConvergenceWarning(
                f"The best {name}, {best:g}, is at the edge of the grid: it is the {side} value tried. "
                "Extend the grid past it."
            )
        )
