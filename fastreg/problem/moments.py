"""`Moments`: everything that a squared-loss model needs to know about its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastreg.design.cost import Shape
from fastreg.design.inputs import require_same_names
from fastreg.design.scaling import ColumnStats
from fastreg.kernels.columns import log_sum
from fastreg.problem.columns import column_stats
from fastreg.problem.gram import centred_sums
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.pickling import pickled_by_name

# Targets in one pass, unless X has more columns; more would spend most of it on their own products.
_TARGETS_AT_ONCE = 128

_LOGGED_ROWS = 256  # weights whose logarithms are taken at a time


@pickled_by_name
@dataclass(eq=False, repr=False)
class Moments:
    """The row count, weight sum, means and centred cross-products of ``[X y]``, in float64.

    Make them with `from_arrays`, merge them with ``+``, and pass them to ``fit`` in place of X and y.
    Their size is (D + targets)², whatever the number of rows.

    Attributes
    ----------
    n_samples : int
        Rows with a weight above zero.
    n_features : int
        Columns of X. The targets follow them in `mean` and `cross_products`.
    weight_sum : float
    mean : ndarray of shape (D + targets,)
    cross_products : ndarray of shape (D + targets, D + targets)
        Σ w (z − mean)(z − mean)' over the rows z of ``[X y]``.
    feature_names : ndarray of str, or None

    Examples
    --------
    >>> from fastreg import LinearRegression, Moments
    >>> monday = Moments.from_arrays([[0.0], [1.0]], [1.0, 3.0])
    >>> tuesday = Moments.from_arrays([[2.0], [3.0]], [5.0, 7.0])
    >>> LinearRegression().fit(monday + tuesday).coef_.round(12)
    array([2.])
    """

    n_samples: int
    n_features: int
    weight_sum: float
    mean: np.ndarray
    cross_products: np.ndarray
    feature_names: np.ndarray | None
    _mean_low: np.ndarray  # the rounding error of `mean`: merging timestamps needs it
    _log_weight_sum: float  # for the Gaussian likelihood
    _epsilon: float  # the precision that X was stored in
    _flat: bool  # y was a vector
    # A fit to very many targets leaves their products with each other out of `cross_products`, and keeps these.
    _target_squares: np.ndarray | None = None
    __saved__: ClassVar[dict[str, str]] = {
        "mean_low": "_mean_low",
        "log_weight_sum": "_log_weight_sum",
        "epsilon": "_epsilon",
        "flat": "_flat",
        "target_squares": "_target_squares",
    }

    @classmethod
    def from_arrays(cls, X: Any, y: Any, sample_weight: Any = None, *, n_jobs: int | None = None) -> Moments:
        """Read the rows once. X is dense in any layout, memory-mapped, sparse or a frame; it may have no rows."""
        return whole_moments(Rows.validate(X, y, sample_weight, n_jobs=arguments.jobs(n_jobs), allow_empty=True))

    @property
    def n_targets(self) -> int:
        return self.mean.size - self.n_features

    def __add__(self, other: Moments) -> Moments:
        """The moments of both sets of rows (Chan, Golub and LeVeque's update)."""
        if not isinstance(other, Moments):
            return NotImplemented
        names = self._common_names(other)
        heavy, light = (self, other) if self.weight_sum >= other.weight_sum else (other, self)
        weight = heavy.weight_sum + light.weight_sum
        share = light.weight_sum / weight if weight else 0.0
        gap = (light.mean - heavy.mean) + (light._mean_low - heavy._mean_low)
        move = heavy._mean_low + share * gap
        mean = heavy.mean + move
        scaled = gap * np.sqrt(heavy.weight_sum * share)
        width = min(heavy.cross_products.shape[1], light.cross_products.shape[1])
        cross = heavy.cross_products[:, :width] + light.cross_products[:, :width]
        cross += np.outer(scaled, scaled[:width])
        squares = None if width == mean.size else (_squares(heavy) + _squares(light) + scaled**2)[width:]
        return replace(
            heavy,
            n_samples=self.n_samples + other.n_samples,
            weight_sum=weight,
            mean=mean,
            cross_products=cross,
            feature_names=names,
            _mean_low=move - (mean - heavy.mean),
            _log_weight_sum=self._log_weight_sum + other._log_weight_sum,
            _epsilon=max(self._epsilon, other._epsilon),
            _flat=self._flat and other._flat,
            _target_squares=squares,
        )

    def __radd__(self, other: int) -> Moments:
        """Lets the built-in ``sum`` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Moments(n_samples={self.n_samples}, n_features={self.n_features}, n_targets={self.n_targets})"

    def _common_names(self, other: Moments) -> np.ndarray | None:
        if (self.n_features, self.n_targets) != (other.n_features, other.n_targets):
            raise ValueError(f"Cannot add {other!r} to {self!r}: their features or targets differ in number.")
        if self.feature_names is None:
            return other.feature_names
        require_same_names(self.feature_names, other.feature_names)
        return self.feature_names


class Products(NamedTuple):
    """Weighted sums of products, about the means or about zero. Do not write to them."""

    gram: np.ndarray  # X'X
    cross: np.ndarray  # y'X, a row for each target
    squares: np.ndarray  # of each target


# Up to this many columns every fit keeps its moments, and saves them: they cost a few passes, and 80 kB.
KEPT_COLUMNS = 100


class Fineprint(NamedTuple):
    """What `Moments` hold for solvers and inference, beyond their public attributes."""

    mean_low: np.ndarray
    log_weight_sum: float
    epsilon: float


def fineprint(moments: Moments) -> Fineprint:
    return Fineprint(moments._mean_low, moments._log_weight_sum, moments._epsilon)


def _squares(moments: Moments) -> np.ndarray:
    diagonal = moments.cross_products.diagonal()
    return diagonal if moments._target_squares is None else np.concatenate([diagonal, moments._target_squares])


def products(moments: Moments, centred: bool) -> Products:
    d, mean = moments.n_features, moments.mean
    cross, squares = moments.cross_products[:, :d], _squares(moments)[d:]
    if not centred:
        cross = cross + moments.weight_sum * np.outer(mean, mean[:d])
        squares = squares + moments.weight_sum * mean[d:] ** 2
    return Products(cross[:d], cross[d:], squares)


def stats_of(moments: Moments) -> ColumnStats:
    n, d, names = moments.n_samples, moments.n_features, moments.feature_names
    shape = Shape(n, d, n * d, False)
    return ColumnStats.of(shape, n, moments.weight_sum, moments.mean, _squares(moments), names, moments._flat)


def moments_from_sums(data: Rows, weight_sum: float, mean: np.ndarray, cross: np.ndarray) -> Moments:
    """Of some columns of `data` and its one target, to be solved and not added to."""
    return Moments(data.n_rows, mean.size - 1, weight_sum, mean, cross, None, 0 * mean, 0.0, data.epsilon, True)


def plain_moments(
    rows: int, weight_sum: float, mean: np.ndarray, cross: np.ndarray, names: np.ndarray | None, fine: Fineprint
) -> Moments:
    """Of rows with one target."""
    return Moments(rows, mean.size - 1, weight_sum, mean, cross, names, *fine, True)


def less_scores(moments: Moments, coef: np.ndarray) -> Moments:
    """With X·coef taken from every target."""
    d, sums = moments.n_features, products(moments, True)
    explained, mean, cross = sums.gram @ coef, moments.mean.copy(), moments.cross_products[:, :d].copy()
    mean[d:] -= mean[:d] @ coef
    cross[d:] -= explained
    squares = np.maximum(sums.squares - (2 * sums.cross - explained) @ coef, 0.0)
    return replace(moments, mean=mean, cross_products=cross, _target_squares=squares)


def on_columns(moments: Moments, columns: np.ndarray, target: int | None = None) -> Moments:
    """Those of some columns, with one target or with all."""
    targets = moments.n_features + (np.arange(moments.n_targets) if target is None else np.array([target]))
    kept = np.append(columns, targets)
    return replace(
        moments, n_features=columns.size, mean=moments.mean[kept], _mean_low=moments._mean_low[kept],
        cross_products=moments.cross_products[np.ix_(kept, columns)], _target_squares=_squares(moments)[targets],
        feature_names=None,
    )  # fmt: skip


def target_groups(n_features: int, n_targets: int) -> list[slice]:
    """The targets that share a pass, so that time and memory grow in step with their number."""
    step = max(_TARGETS_AT_ONCE, n_features)
    return [slice(first, first + step) for first in range(0, n_targets or 1, step)]


def chunk_moments(data: Rows) -> Moments:
    """All that a fit needs."""
    d = data.n_features
    if data.y.shape[1] <= max(_TARGETS_AT_ONCE, d):
        return whole_moments(data)
    groups = target_groups(d, data.y.shape[1])
    first = whole_moments(data.replace(y=data.y[:, groups[0]]))
    pieces = [(first.mean[:d], first._mean_low[:d], first.cross_products[:d, :d], np.empty(0))]
    for group in groups:
        part = first if group is groups[0] else whole_moments(data.replace(y=data.y[:, group]))
        pieces.append(
            (part.mean[d:], part._mean_low[d:], part.cross_products[d:, :d].copy(), _squares(part)[d:].copy())
        )
    mean, low, cross, squares = map(np.concatenate, zip(*pieces, strict=True))
    return replace(first, mean=mean, _mean_low=low, cross_products=cross, _target_squares=squares)


def whole_moments(data: Rows) -> Moments:
    rows, log_weight = data.n_rows, 0.0
    if data.weight.size:
        rows = int(np.count_nonzero(data.weight))
        log_weight = log_sum(np.ascontiguousarray(data.weight), np.empty(min(rows + 1, _LOGGED_ROWS)))
    if data.n_rows:
        weight, mean, low, cross = centred_sums(data)
    else:
        width = data.n_features + data.y.shape[1]
        weight, mean, low, cross = 0.0, np.zeros(width), np.zeros(width), np.zeros((width, width))
    return Moments(rows, data.n_features, weight, mean, cross, data.names, low, log_weight, data.epsilon, data.flat)


@dataclass(eq=False)
class Training:
    """What a model is fitted to: rows, their moments, or both."""

    rows: Source | None
    moments: Moments | None = None
    known_stats: ColumnStats | None = None
    row_products: tuple[Any, Any] = (None, None)  # for wide rows: how the columns were scaled, and the N × N matrix

    def stats(self) -> ColumnStats:
        """The columns' means and variances, from a pass only if the moments are not known."""
        if self.known_stats is None:
            self.known_stats = column_stats(self.source("")) if self.moments is None else stats_of(self.summed())
        return self.known_stats

    @property
    def has_row_products(self) -> bool:
        return self.row_products[1] is not None

    def in_memory(self) -> Rows | None:
        """The rows, if they are in memory and their moments are yet to be paid for."""
        return self.rows if isinstance(self.rows, Rows) and self.moments is None else None

    def summed(self) -> Moments:
        """The moments, from one pass if they are not yet known."""
        if self.moments is None:
            self.moments = self.source("").reduce(chunk_moments)
        if self.moments.n_samples == 0:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return self.moments

    def source(self, needed_by: str) -> Source:
        if self.rows is None:
            raise ValueError(f"{needed_by} needs the rows themselves, which Moments and partial_fit do not keep.")
        return self.rows

    def columns(self) -> tuple[int, np.ndarray | None, int, bool]:
        """The number of features, their names, the number of targets, and whether y was a vector."""
        if self.moments is not None:
            return (self.moments.n_features, self.moments.feature_names, self.moments.n_targets, self.moments._flat)
        head = self.source("").head()
        return head.n_features, head.names, head.y.shape[1], head.flat


def of_combinations(moments: Moments, matrix: np.ndarray, constants: np.ndarray, names: np.ndarray | None) -> Moments:
    """Those of ``[X y] @ matrix.T + constants``, the last of which is the target."""
    mean = matrix @ moments.mean + constants
    return replace(
        moments, n_features=len(matrix) - 1, mean=mean, cross_products=matrix @ moments.cross_products @ matrix.T,
        _mean_low=matrix @ moments._mean_low, feature_names=names,
    )  # fmt: skip
