"""`fit_by`: one model for each key."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import NO_ROWS
from fastreg.design.grouping import grouped
from fastreg.design.inputs import column_names
from fastreg.kernels.systems import CAREFUL
from fastreg.models.linear.lasso import ElasticNet, Lasso
from fastreg.models.linear.least_squares import LinearRegression, Ridge
from fastreg.models.many.group_fits import GroupFits
from fastreg.models.many.keyed_table import KeyedTable
from fastreg.models.many.keys import key_columns
from fastreg.models.many.stacking import Stacked, stack_models
from fastreg.models.tables.model import TableModel
from fastreg.models.tables.reading import texts
from fastreg.problem.columns import column_stats
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import RankWarning, SeparationWarning, listing, warn, warnings_held
from fastreg.runtime.estimator import clone
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import parallel_map
from fastreg.selection.protocol import is_classifier, is_survival, recipe_of
from fastreg.selection.sample import Sample
from fastreg.solvers.many import Grouping, solve_groups_of_rows
from fastreg.sources.opening import require_alone
from fastreg.sources.tables.learning import learns_from_rows

_LARGE_GROUP = 2e7  # rows × columns², past which the tiled, threaded pass of an ordinary fit is faster
_MOST_DENSE_VALUES = 1 << 25  # the kernels take dense rows: sparse X that would need more than 256 MB is not made so
_THREADED_VALUES = 20_000  # if an average group has fewer values, its fit is mostly Python, which threads do not share


def kernel_penalty(model: Any) -> Penalty | None:
    """The model's penalty, if the kernels for many small fits can solve it."""
    plain = (
        type(model) in (LinearRegression, Ridge, Lasso, ElasticNet)
        and getattr(model, "cov_type", "nonrobust") == "nonrobust"
        and getattr(model, "weight_type", None) is None
    )
    if not (recipe := recipe_of(model) if plain else None) or recipe.solve:
        return None
    problem = recipe.pose(Training(None)).problem.at(recipe.strength)
    penalty = problem.penalty
    if penalty.excludes:
        return None
    if penalty.smooth:
        return None if penalty.l2 and penalty.averaged else penalty
    around_zero = penalty.bounds is None or penalty.bounds[0].max() <= 0 <= penalty.bounds[1].min()
    return penalty if penalty.l1 and problem.relax == 1 and around_zero else None


def _fitted(fit: Callable[[np.ndarray], Any], rows: np.ndarray) -> tuple[Any, list[Warning]]:
    with warnings_held() as caught:
        try:
            fitted = fit(rows)
        except ValueError as error:
            return error, []
    undetermined = [warning for warning in caught if isinstance(warning, RankWarning | SeparationWarning)]
    return (ValueError(str(undetermined[0])), []) if undetermined else (fitted, caught)


def _fit_part(model: Any, sample: Sample, rows: np.ndarray) -> Any:
    return sample.take(rows).fit(clone(model))


class _Found(NamedTuple):
    stacked: Stacked
    models: list[Any] | None
    failures: list[ValueError]


def _name_bad_rows(model: Any, data: Rows) -> None:
    """Refuse a NaN, or a target that is out of range, by its row in the whole and not in its group."""
    column_stats(data if data.y.dtype.kind == "f" else data.without_targets())
    if recipe := recipe_of(model):
        recipe.pose(Training(data))


def _in_a_loop(fit: Callable[[np.ndarray], Any], grouping: Grouping, groups: np.ndarray, threads: int | None) -> _Found:
    with progress_bar(True, total=groups.size, unit=" groups") as advance:

        def run(g: int) -> tuple[Any, list[Warning]]:
            advance(1)
            return _fitted(fit, grouping.order[grouping.starts[g] : grouping.starts[g + 1]])

        outcomes = parallel_map(run, groups.tolist(), threads)
    for warning in {type(each): each for _, caught in outcomes for each in caught}.values():
        warn(type(warning)(f"In a group: {warning}"))
    failures = [fitted for fitted, _ in outcomes if isinstance(fitted, ValueError)]
    models = [None if isinstance(fitted, ValueError) else fitted for fitted, _ in outcomes]
    return _Found(stack_models(models), models, failures)


def _in_kernels(model: Any, sample: Sample, grouping: Grouping, data: Rows, penalty: Penalty) -> _Found:
    """Groups that are large, or that fall short there, get an ordinary fit."""
    sizes, d = np.diff(grouping.starts), data.n_features
    errors = NO_ROWS if penalty else np.full((sizes.size, d + 1), np.nan)
    chosen = sizes * (d + 2) ** 2 <= _LARGE_GROUP
    if chosen.any() and (data.design.shape.filled == 1 or data.n_rows * d <= _MOST_DENSE_VALUES):
        weights = solve_groups_of_rows(data, grouping, chosen, penalty, model.fit_intercept, errors)
    else:
        weights = np.full((sizes.size, d + 1), CAREFUL)
    if data.weight.size or not np.isfinite(weights).all():  # otherwise a bad value would have shown in the sums
        _name_bad_rows(model, data)
    pending = np.flatnonzero(weights[:, 0] == CAREFUL)
    rest = _in_a_loop(partial(_fit_part, model, sample), grouping, pending, 1)
    weights[pending] = rest.stacked.weights
    if errors.size and rest.stacked.errors is not None:
        errors[pending] = rest.stacked.errors
    return _Found(Stacked(weights, errors if errors.size else None), None, rest.failures)


def _some_of(keys: np.ndarray, chosen: np.ndarray) -> str:
    examples = listing([repr(key) for key in keys[chosen][:4].tolist()], 3).replace(" and 1 more", " and more")
    return f"{chosen.sum():,} of {chosen.size:,} groups ({examples})"


def _warn_of_missing_classes(keys: np.ndarray, found: _Found) -> None:
    if (classes := found.stacked.classes) is None or found.models is None:
        return
    lacking = np.array([one is not None and len(one.classes_) < classes.size for one in found.models])
    if lacking.any():
        warn(RankWarning(
            f"{_some_of(keys, lacking)} lack some class. Its coefficients are NaN there, and the other classes are "
            "compared only with one another."
        ))  # fmt: skip


def _warn_of_lost(keys: np.ndarray, found: _Found) -> None:
    if found.models is None:
        lost = np.isnan(found.stacked.weights[:, 0])
    else:
        lost = np.array([one is None for one in found.models])
    if not lost.any():
        return
    cause = "They have too few rows, or constant or dependent columns."
    if found.failures:
        cause = f"The first: {found.failures[0]}"
    warn(RankWarning(f"{_some_of(keys, lost)} do not determine their coefficients, which are NaN. {cause}"))


def fit_by(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: Any,
    offset: Any = None,
    n_jobs: int | None = None,
) -> GroupFits:
    """Fit `model` to the rows of each key alone.

    Least squares, ridge, the lasso and the elastic net run in kernels. Any other model is fitted in a loop.

    Parameters
    ----------
    by : array of shape (N,), or several as a matrix, a frame or a list
        Keys of any type, in any order. For a `TableModel`, which takes its table as X, the names of columns.
        Its transforms, such as ``scale(x)``, and its fill values are learnt from each key's rows alone.

    Returns
    -------
    GroupFits
        A group that does not determine its coefficients has NaN, and one `RankWarning` counts those.

    Examples
    --------
    >>> from fastreg import LinearRegression, fit_by
    >>> fits = fit_by(LinearRegression(), [[0], [1], [0], [1]], [0, 2, 1, 4], by=["b", "b", "a", "a"])
    >>> fits.keys.tolist(), fits.coefs.round(6).tolist()
    (['a', 'b'], [[3.0], [2.0]])
    """
    terms: np.ndarray | None
    table = None
    if is_survival(model):
        raise ValueError("fit_by takes no survival model. Give the groups as strata, and cross the terms with them.")
    if isinstance(model, TableModel):
        require_alone(X, y, sample_weight, offset)
        table = KeyedTable(model, X, names := texts(by))
        model, sample, terms, columns = table.inner, table.sample, table.source.terms, table.keys
    else:
        sample, terms = Sample.of("fit_by", model, X, y, sample_weight, offset), column_names(X)
        if sample.y is None:
            raise ValueError("fit_by needs X and y in memory.")
        names, columns = key_columns(by, X, len(sample.y))
    n_jobs = arguments.jobs(getattr(model, "n_jobs", None) if n_jobs is None else n_jobs)
    codes, keys = grouped(columns)
    grouping, penalty = Grouping.of(codes, keys[0].size), kernel_penalty(model)
    sizes = np.diff(grouping.starts)
    data = sample.source(n_jobs, is_classifier(model)) if hasattr(model, "n_jobs") else None
    shared_terms = table is None or not learns_from_rows(table.source.layout)
    if penalty is not None and shared_terms and isinstance(data, Rows) and data.y.shape[1] == 1:
        found = _in_kernels(model, sample, grouping, data, penalty)
    else:
        if isinstance(data, Rows):
            _name_bad_rows(model, data)
        threads = n_jobs if np.prod(sample.X.shape) > _THREADED_VALUES * sizes.size else 1
        fit = partial(_fit_part, model, sample) if table is None else table.part_fitter()
        found = _in_a_loop(fit, grouping, np.arange(sizes.size), threads)
        if len(found.failures) == sizes.size:
            raise ValueError(f"No group could be fitted. The first: {found.failures[0]}")
    _warn_of_lost(keys[0], found)
    _warn_of_missing_classes(keys[0], found)
    weights, errors, own_terms, classes = found.stacked
    rows = sizes if sample.weight is None else np.bincount(codes[sample.weight > 0], minlength=sizes.size)
    terms = terms if own_terms is None else own_terms
    reading = table.reading() if table is not None and found.models is None else None
    return GroupFits(names, keys, weights, errors, rows, terms, found.models, classes, reading)
