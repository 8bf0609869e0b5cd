"""`fit_by`: one model for each key."""

import os
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fastreg import plot
from fastreg.design.base import NO_DETAIL
from fastreg.design.inputs import as_design, column_names, indexable, require_finite, require_same_names
from fastreg.design.vectors import as_offset
from fastreg.kernels.systems import CAREFUL
from fastreg.models.keys import grouped, key_columns, places_among
from fastreg.models.lasso import ElasticNet, Lasso
from fastreg.models.least_squares import LinearRegression, Ridge
from fastreg.models.table import TableModel
from fastreg.models.table_base import texts
from fastreg.problem.columns import column_stats
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.errors import RankWarning, SeparationWarning, UnavailableError, listing, warn, warnings_held
from fastreg.runtime.estimator import Estimator, clone
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import parallel_map
from fastreg.saving.files import save
from fastreg.selection.protocol import is_classifier, recipe_of
from fastreg.selection.sample import Sample, take_rows
from fastreg.solvers.many import Grouping, solve_groups_of_rows

_LARGE_GROUP = 2e7  # rows × columns², past which the tiled, threaded pass of an ordinary fit is faster
_THREADED_VALUES = 20_000  # in an average group; smaller fits are mostly Python, which threads do not share


@dataclass(eq=False, repr=False)
class GroupFits(Tabular, Estimator):
    """What `fit_by` returns. It prints a row for each group.

    Attributes
    ----------
    keys : ndarray of shape (G,), or (G, columns of `by`)
        In sorted order.
    coefs : ndarray of shape (G, D)
        NaN for a group that does not determine them.
    intercepts, n_rows : ndarray of shape (G,)
    stderr, intercept_stderr : ndarray
        Where the model has standard errors.
    models : list, or None
        For a model that was not solved in the kernels, each group's fit; None in place of one that failed.
    """

    key_names: list[str]
    key_columns: list[np.ndarray]
    weights: np.ndarray  # a row [b, w] for each group, and for each class where there are several
    errors: np.ndarray | None
    n_rows: np.ndarray
    feature_names: np.ndarray | None
    models: list[Any] | None = field(default=None)

    __saved__: ClassVar[dict[str, str]] = {}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def keys(self) -> np.ndarray:
        columns = self.key_columns
        alike = len({column.dtype for column in columns}) == 1
        return (
            columns[0]
            if len(columns) == 1
            else np.column_stack(columns if alike else [np.array(list(each), object) for each in columns])
        )

    @property
    def coefs(self) -> np.ndarray:
        return self.weights[..., 1:]

    @property
    def intercepts(self) -> np.ndarray:
        return self.weights[..., 0]

    def _errors(self) -> np.ndarray:
        if self.errors is None:
            raise UnavailableError("This model has no standard errors. Fit one without a penalty.")
        return self.errors

    @property
    def stderr(self) -> np.ndarray:
        return self._errors()[..., 1:]

    @property
    def intercept_stderr(self) -> np.ndarray:
        return self._errors()[..., 0]

    def _columns(self) -> dict[str, np.ndarray]:
        columns = {**dict(zip(self.key_names, self.key_columns, strict=True))}
        for name, values in [("rows", self.n_rows), *weight_columns(self.weights, self.errors, self.feature_names)]:
            columns[name + "_" * (name in columns)] = values
        return columns

    @property
    def table(self) -> Table:
        return Table.of(self._columns())

    def predict(self, X: Any, *, by: Any, offset: Any = None) -> np.ndarray:
        """Each row by the model of its key; NaN, or the label None, where that is undetermined."""
        require_same_names(self.feature_names if self.models is None else None, column_names(X))
        X = indexable(X)
        places = places_among(self.key_columns, key_columns(by, X.shape[0])[1])
        offset = None if offset is None else as_offset(offset, places.size)
        if self.models is None:
            matrix = as_design(X).dense()
            if matrix.shape[1] != self.coefs.shape[1]:
                raise ValueError(f"X has {matrix.shape[1]} features, but the fit had {self.coefs.shape[1]}.")
            require_finite("X", matrix, self.feature_names)
            return (
                np.einsum("ij,ij->i", matrix, self.coefs[places])
                + self.intercepts[places]
                + (0 if offset is None else offset)
            )
        labels = any(model is not None and is_classifier(model) for model in self.models)
        (order, starts), out = Grouping.of(places, len(self.models)), np.empty(0)
        for model, first, last in zip(self.models, starts, starts[1:], strict=False):
            if model is not None and last > first:
                rows = order[first:last]
                found = np.asarray(
                    model.predict(take_rows(X, rows), **{} if offset is None else {"offset": offset[rows]})
                )
                out = out if out.size else np.full((places.size, *found.shape[1:]), None if labels else np.nan)
                out[rows] = found
        out = out if out.size else np.full(places.size, None if labels else np.nan)
        return np.array(out.tolist()) if labels else out

    def plot(self, term: str | int = 0, ax: Any = None) -> Any:
        """Draw one coefficient across the groups."""
        return plot.by_group(self, term=term, ax=ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a JSON file, atomically. `fastreg.load` reads it."""
        save(self, path)


def weight_columns(
    weights: np.ndarray, errors: np.ndarray | None, names: np.ndarray | None
) -> list[tuple[str, np.ndarray]]:
    terms = ["intercept", *((f"x{j}" for j in range(weights.shape[-1] - 1)) if names is None else names)]
    labels = terms if weights.ndim == 2 else [f"{k}:{term}" for k in range(weights.shape[1]) for term in terms]
    found = list(zip(labels, weights.reshape(len(weights), -1).T, strict=True))
    return found + (
        []
        if errors is None
        else list(zip((f"stderr {label}" for label in labels), errors.reshape(len(errors), -1).T, strict=True))
    )


def kernel_penalty(model: Any) -> Penalty | None:
    """The model's penalty, if the kernels for many small fits can solve it."""
    plain = (
        type(model) in (LinearRegression, Ridge, Lasso, ElasticNet)
        and getattr(model, "cov_type", "nonrobust") == "nonrobust"
    )
    if not (recipe := recipe_of(model) if plain else None) or recipe.solve:
        return None
    problem = recipe.pose(Training(None)).problem.at(recipe.strength)
    penalty = problem.penalty
    if penalty.smooth:
        return None if penalty.l2 and penalty.averaged else penalty
    around_zero = penalty.bounds is None or penalty.bounds[0].max() <= 0 <= penalty.bounds[1].min()
    return penalty if penalty.l1 and problem.relax == 1 and around_zero else None


def _fitted(model: Any, sample: Sample, rows: np.ndarray) -> tuple[Any, list[Warning]]:
    with warnings_held() as caught:
        try:
            fitted = sample.take(rows).fit(clone(model))
        except ValueError as error:
            return error, []
    undetermined = [warning for warning in caught if isinstance(warning, RankWarning | SeparationWarning)]
    return (ValueError(str(undetermined[0])), []) if undetermined else (fitted, caught)


def _weights_of(model: Any, coef: str, intercept: str) -> np.ndarray | None:
    if not hasattr(model, coef):
        return None
    rows = np.atleast_2d(getattr(model, coef))
    both = np.column_stack([np.broadcast_to(getattr(model, intercept, 0.0), len(rows)), rows])
    return both[0] if len(both) == 1 else both


def _stacked(parts: list[np.ndarray | None]) -> np.ndarray | None:
    if not (shapes := [part.shape for part in parts if part is not None]):
        return None
    shape = max(shapes, key=np.prod)
    return np.array([part if part is not None and part.shape == shape else np.full(shape, np.nan) for part in parts])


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
    if isinstance(model, TableModel):
        model, sample, terms, columns = model._by_key(X, names := texts(by))
    else:
        sample, terms = Sample.of("fit_by", model, X, y, sample_weight, offset), column_names(X)
        if sample.y is None:
            raise ValueError("fit_by needs X and y in memory.")
        names, columns = key_columns(by, len(sample.y))
    n_jobs = arguments.jobs(getattr(model, "n_jobs", None) if n_jobs is None else n_jobs)
    codes, keys = grouped(columns)
    grouping, penalty, errors = Grouping.of(codes, keys[0].size), kernel_penalty(model), None
    sizes, data = (
        np.diff(grouping.starts),
        sample.source(n_jobs, is_classifier(model)) if hasattr(model, "n_jobs") else None,
    )
    if isinstance(data, Rows):
        column_stats(
            data if data.y.dtype.kind == "f" else data.without_targets()
        )  # names a NaN by its row in the whole
        if recipe := recipe_of(model):
            recipe.pose(Training(data))  # and a target that is out of range
    pending = np.arange(sizes.size)
    if in_kernels := penalty is not None and isinstance(data, Rows) and data.y.shape[1] == 1:
        assert isinstance(data, Rows) and penalty is not None
        errors = None if penalty else np.full((sizes.size, data.n_features + 1), np.nan)
        chosen = sizes * (data.n_features + 2) ** 2 <= _LARGE_GROUP
        weights = solve_groups_of_rows(
            data, grouping, chosen, penalty, model.fit_intercept, NO_DETAIL if errors is None else errors
        )
        pending = np.flatnonzero(weights[:, 0] == CAREFUL)
    threads = n_jobs if not in_kernels and np.prod(sample.X.shape) > _THREADED_VALUES * sizes.size else 1
    with progress_bar(True, total=pending.size, unit=" groups") as advance:

        def run(g: int) -> tuple[Any, list[Warning]]:
            advance(1)
            return _fitted(model, sample, grouping.order[grouping.starts[g] : grouping.starts[g + 1]])

        outcomes = parallel_map(run, pending.tolist(), threads)
    failures = [fitted for fitted, _ in outcomes if isinstance(fitted, ValueError)]
    models = [None if isinstance(fitted, ValueError) else fitted for fitted, _ in outcomes]
    if failures and len(failures) == sizes.size and not in_kernels:
        raise ValueError(f"No group could be fitted. The first: {failures[0]}")
    found = _stacked([_weights_of(one, "coef_", "intercept_") for one in models])
    found_errors = _stacked([_weights_of(one, "stderr_", "intercept_stderr_") for one in models])
    if in_kernels:
        weights[pending] = np.nan if found is None else found
        if errors is not None and found_errors is not None:
            errors[pending] = found_errors
        lost = np.isnan(weights[:, 0])
    else:
        weights, errors, lost = (
            np.zeros((sizes.size, 1)) * np.nan if found is None else found,
            found_errors,
            np.equal(models, None),
        )
        terms = next((one.term_names_ for one in models if hasattr(one, "term_names_")), terms)
    for warning in {type(each): each for _, caught in outcomes for each in caught}.values():
        warn(type(warning)(f"In a group: {warning}"))
    if lost.any():
        examples = listing([repr(key) for key in keys[0][lost][:4].tolist()], 3).replace(" and 1 more", " and more")
        cause = (
            f" The first: {failures[0]}" if failures else " They have too few rows, or constant or dependent columns."
        )
        warn(
            RankWarning(
                f"{lost.sum():,} of {lost.size:,} groups ({examples}) do not determine their coefficients, "
                f"which are NaN.{cause}"
            )
        )
    rows = sizes if sample.weight is None else np.bincount(codes[sample.weight > 0], minlength=sizes.size)
    return GroupFits(names, keys, weights, errors, rows, terms, None if in_kernels else models)
