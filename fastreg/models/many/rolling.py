"""`rolling`: a fit for the window that ends at each row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastreg.design.grouping import grouped
from fastreg.models.many.by_group import kernel_penalty
from fastreg.models.many.group_fits import weight_columns
from fastreg.models.many.keys import key_columns
from fastreg.problem.columns import column_stats
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.errors import RankWarning, UnavailableError, warn
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.text import distinct
from fastreg.runtime.threads import parallel_map
from fastreg.solvers.many import NO_ORDER, Grouping, solve_windows
from fastreg.sources.pairing import require_paired

_BLOCK_ROWS = 1 << 14  # rows at a time, so that the temporaries stay small
_SHOWN = 10  # the last windows that are printed


@pickled_by_name
@dataclass(eq=False, repr=False)
class RollingFits(Tabular):
    """What `rolling` returns. It prints its last rows; ``to_frame()`` has all.

    Attributes
    ----------
    coefs : ndarray of shape (N, D)
        Row i is the fit to the window that ends at row i, or NaN.
    intercepts, forecast : ndarray of shape (N,)
        The forecast for a row comes from the window that ends just before it.
    stderr, intercept_stderr : ndarray
        For least squares. They are computed when first asked for, from X and y, which must not have changed.
    """

    _weights: np.ndarray
    forecast: np.ndarray
    feature_names: np.ndarray | None
    _series: Grouping
    _solve: Callable[..., np.ndarray] | None
    _index: Any
    _keys: list[np.ndarray]

    @property
    def coefs(self) -> np.ndarray:
        return self._weights[:, 1:]

    @property
    def intercepts(self) -> np.ndarray:
        return self._weights[:, 0]

    @cached_property
    def _errors(self) -> np.ndarray:
        if self._solve is None:
            raise UnavailableError("A penalised fit has no standard errors.")
        errors = np.full(self._weights.shape, np.nan)
        again = self._solve(errors)
        for first in range(0, len(again), _BLOCK_ROWS):
            new, old = (values[first : first + _BLOCK_ROWS, 1:] for values in (again, self._weights))
            if (np.isnan(new) != np.isnan(old)).any() or (
                np.abs(new - old).max(axis=1) > 1e-6 * np.abs(old).max(axis=1) + 1e-12
            ).any():
                raise ValueError(
                    "X, y or the coefficients have changed since the fit, so its errors are lost. Fit again."
                )
        return errors

    @property
    def stderr(self) -> np.ndarray:
        return self._errors[:, 1:]

    @property
    def intercept_stderr(self) -> np.ndarray:
        return self._errors[:, 0]

    def _columns(self) -> dict[str, np.ndarray]:
        columns = dict(weight_columns(self._weights, None, self.feature_names))
        return {**columns, distinct("forecast", columns): self.forecast}

    def to_frame(self) -> Any:
        """The coefficients and forecasts as a pandas frame, with the index of X if that had one."""
        frame = super().to_frame()
        return frame if self._index is None else frame.set_index(self._index)

    @property
    def table(self) -> Table:
        rows = np.arange(len(self.forecast))[-_SHOWN:]
        return Table.of({"row": rows, **{name: values[rows] for name, values in self._columns().items()}})

    def __fastreg_lines__(self, most: int) -> tuple[str, np.ndarray, dict[str, np.ndarray]]:
        """What the rows are plotted against, by name and value; and the rows of the first series."""
        (order, starts), rows = self._series, np.arange(len(self.forecast))
        keys = [", ".join(map(str, key)) for key in zip(*(column[:most] for column in self._keys), strict=True)]
        series = dict(zip(keys or [""], np.split(order if order.size else rows, starts[1 : most + 1]), strict=False))
        if self._index is None or self._index.dtype.kind not in "iufM":
            return "row", rows, series
        return str(self._index.name or "index"), np.asarray(self._index.values), series

    def plot(self, ax: Any = None, *, terms: Any = None) -> Any:
        """Draw the coefficients against the row."""
        from fastreg import plot

        return plot.rolling(self, terms=terms, ax=ax)


def _forecast(data: Rows, weights: np.ndarray, series: Grouping) -> np.ndarray:
    (order, starts), X, out = series, data.design.dense(), np.empty(data.n_rows)

    def run(first: int) -> None:
        last = min(first + _BLOCK_ROWS, data.n_rows)
        now, before = slice(first, last), slice(first - 1, last - 1)
        rows, earlier = (order[now], weights[order[before]]) if order.size else (now, weights[before])
        out[rows] = np.einsum("ij,ij->i", X[rows], earlier[:, 1:]) + earlier[:, 0]

    parallel_map(run, range(1, data.n_rows, _BLOCK_ROWS), data.n_jobs)
    out[order[starts[:-1]] if order.size else 0] = np.nan
    return out


def _without_missing(data: Rows) -> tuple[Rows, np.ndarray]:
    """Rows with NaN get no weight. Also returns those that lack some of X, and so a forecast.

    A gap takes the last value before it, or the first of all, since a window may be centred at any of its rows.
    """
    values = np.column_stack([data.design.dense(), data.y]).astype(np.float64, copy=False)
    gaps = np.isnan(values)
    if (dropped := gaps.any(axis=1)).all():
        raise ValueError("Every row of X or y has NaN, so missing='drop' leaves nothing to fit.")
    for j in np.flatnonzero(gaps.any(axis=0)):
        known = np.where(gaps[:, j], gaps[:, j].argmin(), np.arange(data.n_rows))
        values[:, j] = values[np.maximum.accumulate(known), j]
    filled = data.replace(X=values[:, :-1], y=values[:, -1], weight=data.weights * ~dropped, names=data.names)
    filled.single_precision = data.single_precision
    return filled, np.flatnonzero(gaps[:, :-1].any(axis=1))


def rolling(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, window: int | None = None, halflife: float | None = None,
    min_rows: int | None = None, by: Any = None, missing: str = "error",
) -> RollingFits:  # fmt: skip
    """Least squares or ridge for the window that ends at each row, in time that does not depend on its length.

    Parameters
    ----------
    model : LinearRegression or Ridge
    window : int, optional
        Its rows. By default it holds all the rows so far.
    halflife : float, optional
        A row's weight halves with each that many rows after it. An old row is not taken to be noisier, so the standard
        errors are a sandwich, and do not shrink as the series grows.
    min_rows : int, optional
        The first fit is at this row of a series: by default once the window is full or, with no window, once there
        are as many rows as coefficients.
    by : keys, optional
        As for `fit_by`. Each key's rows are a series of their own, in the order that they have in X.
    missing : "error" or "drop"
        With "drop", a row that has NaN counts for nothing in its windows, which still reach back `window` rows.

    Examples
    --------
    >>> from fastreg import LinearRegression, rolling
    >>> rolling(LinearRegression(), [[0], [1], [2], [3]], [0, 1, 3, 6], window=2).forecast.round(6).tolist()
    [nan, nan, 2.0, 5.0]
    """
    if (penalty := kernel_penalty(model)) is None or not penalty.smooth:
        raise TypeError(f"rolling takes LinearRegression or Ridge, with no bounds and classical errors; not {model!r}.")
    require_paired(X, y=y, sample_weight=sample_weight)
    data = Rows.validate(X, y, sample_weight, n_jobs=arguments.jobs(model.n_jobs))
    if data.y.shape[1] > 1:
        raise ValueError(f"rolling fits one target, but y has {data.y.shape[1]} columns.")
    unknown = None
    if arguments.choice("missing", missing, ("error", "drop")) == "drop":
        data, unknown = _without_missing(data)
    column_stats(data)
    length = data.n_rows + 1 if window is None else min(arguments.integer("window", window), 1 << 60)
    needed = 1 if penalty else data.n_features + model.fit_intercept
    least = (needed if window is None else length) if min_rows is None else arguments.integer("min_rows", min_rows)
    if window is not None and least > length:
        raise ValueError(f"min_rows={least} is more than the window of {window} rows ever holds.")
    decay = 1.0 if halflife is None else 0.5 ** (1 / arguments.positive("halflife", halflife))
    series, keys = Grouping(NO_ORDER, np.array([0, data.n_rows])), list[np.ndarray]()
    if by is not None:
        codes, keys = grouped(key_columns(by, X, data.n_rows)[1])
        series = Grouping.of(codes, keys[0].size)
    solve = partial(solve_windows, data, series, length, least, decay, penalty, model.fit_intercept)
    weights, full = solve(), int(np.maximum(np.diff(series.starts) - least + 1, 0).sum())
    if lost := full - data.n_rows + np.count_nonzero(np.isnan(weights[:, 0])):
        warn(RankWarning(
            f"{lost:,} of {full:,} windows do not determine their coefficients, which are NaN. They have too few "
            "rows, or constant or dependent columns."
        ))  # fmt: skip
    index = X.index if hasattr(X, "iloc") else None
    forecast = _forecast(data, weights, series)
    if unknown is not None:
        forecast[unknown] = np.nan
    return RollingFits(weights, forecast, data.names, series, None if penalty else solve, index, keys)
