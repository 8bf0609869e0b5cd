"""Validated rows. Every pass over data is a function of `Rows`, summed over a `Source`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastreg.design.base import EMPTY, Design
from fastreg.design.dense import typical_rows
from fastreg.design.inputs import as_design, column_names, design_of, require_finite
from fastreg.design.vectors import as_clusters, as_labels, as_offset, as_targets, as_weights, warn_if_misaligned
from fastreg.runtime.threads import parallel_map

T = TypeVar("T")

BLOCK_ROWS = 1 << 15  # rows at a time, whose vectors stay in cache between NumPy calls
_TYPICAL_TARGETS = 1000  # the quantiles of this many targets are within a few percent of those of all

# The attributes of `Rows` that are None, or else have an entry for each row.
_BY_ROW = ("counts", "clusters", "panel", "strata", "effect_levels", "by_levels", "slope_values")
ALL_WEIGHTS_ZERO = "There are no rows to fit: the data are empty, or every sample_weight is zero."


class Parts(tuple[Any, ...]):
    """Several sums of one pass, which ``+`` adds one by one. None is a sum of nothing."""

    def __add__(self, other: Any) -> Parts:
        return Parts(map(merge, self, other))


def merge(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


def merge_all(parts: Iterable[Any]) -> Any:
    total = None
    for part in parts:
        total = merge(total, part)
    return total


class Absorbed(NamedTuple):
    """Effects that the rows no longer show."""

    parameters: int
    beside_clusters: int  # the same, less the effects that are nested in a cluster
    null_deviance: float  # of the rows as they were
    coef: np.ndarray | None = None  # the optimum, where finding the effects took Newton's steps
    converged: bool = True  # whether the effects did


class Source:
    """Rows that can be read any number of times, in chunks."""

    n_jobs: int | None = None
    known_rows: int | None = None  # their number, where that takes no pass

    def chunks(self) -> Iterator[Rows]:
        """The non-empty chunks, in order. Each may overwrite the one before."""
        raise NotImplementedError

    def reduce(self, function: Callable[[Rows], T]) -> T:
        """One pass: the sum, by ``+``, of `function` over the chunks."""
        total = merge_all(map(function, self.chunks()))
        if total is None:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return total

    def total(self, function: Callable[[Rows], T]) -> T:
        """The same for a `function` that makes vectors as long as its rows, and so gets a few at a time."""
        return self.reduce(partial(Rows.in_blocks, function=function))

    def map(self, function: Callable[[Rows], Rows]) -> Source:
        """The same rows with `function` applied to each chunk."""
        return Mapped(self, function)

    def head(self) -> Rows:
        """At least one of the first rows: enough to know the columns and their rough size."""
        raise NotImplementedError

    def require_fixed_order(self) -> None:
        """From now on, refuse a pass whose rows come in another order. Folds know a row by its place."""


class Mapped(Source):
    """A source whose chunks are transformed as they are read, at most `rows` rows at a time."""

    def __init__(self, source: Source, function: Callable[[Rows], Rows], rows: int | None = None) -> None:
        self.source, self.function, self.rows = source, function, rows
        self.n_jobs, self.known_rows = source.n_jobs, source.known_rows

    def chunks(self) -> Iterator[Rows]:
        for chunk in self.source.chunks():
            yield from _transformed(self.function, self.rows, chunk)

    def require_fixed_order(self) -> None:
        self.source.require_fixed_order()

    def head(self) -> Rows:
        head = self.source.head()
        return next(_transformed(self.function, 256, head), head)  # only a choice of rows can leave none

    def reduce(self, function: Callable[[Rows], T]) -> T:
        transform, rows = self.function, self.rows  # not `self`: a cluster would be sent the whole source
        return self.source.reduce(lambda chunk: merge_all(map(function, _transformed(transform, rows, chunk))))


def _transformed(function: Callable[[Rows], Rows], rows: int | None, chunk: Rows) -> Iterator[Rows]:
    return (part for part in map(function, chunk.blocks(rows)) if part.n_rows)


class Rows(Source):
    """Rows in memory: a `design`, y as N × targets, and a `weight` and an `offset` that are empty if there are none.

    NaN is not looked for here. It shows in the sums of the first pass, which then calls `require_finite`.
    """

    first_row = 0  # its number in the whole source
    place = ""  # how an error names this chunk
    single_precision = False  # whether some column was once stored as float32
    inexactness = 0.0  # the relative error of columns that were computed, as by projecting effects out
    given_unweighted = False  # whether the user gave no weights, so that any here only mark dropped rows with 0
    offset = EMPTY  # added to each row's score
    offset_in_targets = False  # whether one was subtracted from y instead
    clusters: np.ndarray | None = None  # each row's, or a column for each of two, for clustered standard errors
    counts: np.ndarray | None = None  # under frequency weights, how many rows each stands for; a factor of its weight
    panel: np.ndarray | None = None  # two columns: the number of each row's unit, and of its period
    strata: np.ndarray | None = None  # each row's label, for a survival model
    effect_levels: np.ndarray | None = None  # a column of codes for each factor that is still to be absorbed
    slope_values: np.ndarray | None = None  # a column for each variable on which those factors have slopes
    by_levels: np.ndarray | None = None  # a column of codes for each key of `fit_by`
    absorbed: Absorbed | None = None  # what was taken out of these rows, for inference
    effect_leverage = EMPTY  # the part of each row's leverage that is due to those effects, if it was asked for

    def __init__(
        self, X: Any, y: np.ndarray, weight: np.ndarray, names: np.ndarray | None = None, n_jobs: int | None = None
    ) -> None:
        self.weight, self.n_jobs, self.names = weight, n_jobs, names
        self.flat = y.ndim == 1
        self.y = y[:, None] if self.flat else y
        self._set_design(design_of(X))
        self.single_precision = self.design.single_precision

    def _set_design(self, design: Design) -> None:
        self.design = design
        self.n_rows, self.n_features, self.stored, _ = design.shape
        self.known_rows = self.n_rows

    @classmethod
    def validate(
        cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None, *,
        n_jobs: int | None = None, labels: bool = False, allow_empty: bool = False,
    ) -> Rows:  # fmt: skip
        """With `labels`, y keeps its dtype until a classifier encodes it."""
        design = as_design(X, allow_empty=allow_empty)
        rows = design.shape.rows
        names = None if type(X) is np.ndarray else column_names(X)
        targets = as_labels("y", y, rows) if labels else as_targets(y, rows)
        data = cls(design, targets, as_weights(sample_weight, rows), names, n_jobs)
        if groups is not None:
            data.clusters = as_clusters(groups, rows)
        if offset is not None:
            data.offset = as_offset(offset, rows)
        if hasattr(X, "iloc"):
            warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups, offset=offset)
        return data

    @property
    def epsilon(self) -> float:
        """How well X is known: the relative spacing of the numbers that it was stored in, or its `inexactness`."""
        return max(2.0**-23 if self.single_precision else 2.0**-52, self.inexactness)

    @property
    def weight_sum(self) -> float:
        return float(self.weight.sum()) if self.weight.size else float(self.n_rows)

    @property
    def weights(self) -> np.ndarray:
        """One for each row, even where none were given."""
        return self.weight if self.weight.size else np.ones(self.n_rows)

    @property
    def is_weighted(self) -> bool:
        """Whether the user gave weights other than frequencies."""
        return bool(self.weight.size) and self.counts is None and not self.given_unweighted

    def __copy__(self) -> Rows:
        """The general way takes several times as long, which shows in a small update."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def chunks(self) -> Iterator[Rows]:
        yield self

    def reduce(self, function: Callable[[Rows], T]) -> T:
        return function(self)

    def map(self, function: Callable[[Rows], Rows]) -> Rows:
        return function(self)

    def head(self) -> Rows:
        return self

    def replace(
        self, *, y: np.ndarray | None = None, weight: np.ndarray | None = None, X: Any = None, names: Any = None
    ) -> Rows:
        """The same rows with other targets, weights or columns."""
        other = copy.copy(self)
        if y is not None:
            other.flat = y.ndim == 1
            other.y = np.ascontiguousarray(y[:, None] if other.flat else y)
        if weight is not None:
            other.weight = weight
        if X is not None:
            other._set_design(design_of(X))
            other.names = names
        return other

    def take(self, rows: slice | np.ndarray) -> Rows:
        """Some rows, by a slice or by their numbers."""
        part = copy.copy(self)
        part._set_design(self.design.take(rows))
        part.y = np.ascontiguousarray(self.y[rows])
        part.weight = np.ascontiguousarray(self.weight[rows]) if self.weight.size else self.weight
        part.offset = np.ascontiguousarray(self.offset[rows]) if self.offset.size else self.offset
        if self.effect_leverage.size:
            part.effect_leverage = self.effect_leverage[rows]
        for name in _BY_ROW:
            if (codes := getattr(self, name)) is not None:
                setattr(part, name, codes[rows])
        part.first_row += (rows.start or 0) if isinstance(rows, slice) else 0
        return part

    def select(self, columns: np.ndarray) -> Rows:
        """Some columns."""
        return self.replace(X=self.design.select(columns), names=None if self.names is None else self.names[columns])

    def with_counts(self) -> Rows:
        """The same rows, whose weights say how often each occurs."""
        if self.counts is not None or not self.weight.size:
            return self
        if not (whole := self.weight == np.round(self.weight)).all():
            row = int(whole.argmin())
            raise ValueError(
                f"weight_type='frequency' needs whole numbers, but row {self.first_row + row} has the weight "
                f"{self.weight[row]:g}{self.place}."
            )
        counted = copy.copy(self)
        counted.counts = self.weight
        return counted

    @property
    def observations(self) -> np.ndarray:
        """How many each row stands for: its count or else 1, and 0 if it has no weight."""
        return (self.weights > 0) * (1.0 if self.counts is None else self.counts)

    def less_offset(self) -> Rows:
        """For a loss of the residual, the same problem with the offset taken from y."""
        moved = self.replace(y=self.y[:, 0] - self.offset)
        moved.offset, moved.offset_in_targets = EMPTY, True
        return moved

    @property
    def has_offset(self) -> bool:
        """Whether a fit to these rows needs an offset to predict, as absorbed effects are one."""
        return self.offset.size > 0 or self.offset_in_targets or self.absorbed is not None

    def without_targets(self, weight: np.ndarray | None = None) -> Rows:
        return self.replace(y=np.empty((self.n_rows, 0)), weight=weight)

    def blocks(self, rows: int | None) -> Iterator[Rows]:
        if rows is None or rows >= self.n_rows:
            yield self
        else:
            yield from (self.take(slice(first, first + rows)) for first in range(0, self.n_rows, rows))

    def in_blocks(self, function: Callable[[Rows], T], rows: int = BLOCK_ROWS) -> T:
        """The sum of `function` over runs of rows, which the threads share."""
        if self.n_rows <= rows:
            return function(self)
        firsts = range(0, self.n_rows, rows)
        return merge_all(parallel_map(lambda k: function(self.take(slice(k, k + rows))), firsts, self.n_jobs))

    def scores(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """N × scores, with the offset."""
        scores = self.design.scores(coef, intercept, None, self.n_jobs)[0]
        if self.offset.size:
            scores += self.offset[:, None]
        return scores

    def typical_targets(self) -> np.ndarray:
        """Some that stand for all, in order."""
        rows = typical_rows(self.n_rows, self.weight, _TYPICAL_TARGETS)
        return np.sort(self.y[rows, 0])

    def typical_target(self, quantile: float = 0.5) -> float:
        """One that lies among the bulk, whatever the outliers."""
        targets = self.typical_targets()
        level = float(targets[int(quantile * targets.size)])
        return level if np.isfinite(level) else 0.0

    def counted(self) -> Rows:
        """Without the rows of weight 0, at the price of a copy."""
        return self if not self.weight.size or self.weight.all() else self.take(np.flatnonzero(self.weight))

    def require_finite(self) -> None:
        require_finite("X", self.design, self.names, self.first_row, self.place)
        if self.y.dtype.kind == "f" and self.y.size:
            require_finite("y", self.y, None, self.first_row, self.place)


def joined(parts: list[Rows]) -> Rows:
    """The rows of all `parts`."""
    if len(parts) == 1:
        return parts[0]
    first, y = parts[0], np.concatenate([part.y[:, 0] if parts[0].y.shape[1] == 1 else part.y for part in parts])
    weight = np.concatenate([part.weights for part in parts]) if any(part.weight.size for part in parts) else None
    design = first.design.stacked([part.design for part in parts[1:]])
    whole = first.replace(X=design, y=y, weight=weight, names=first.names)
    whole.offset = np.concatenate([part.offset for part in parts])
    for name in _BY_ROW:
        codes = [getattr(part, name) for part in parts]
        setattr(whole, name, None if any(each is None for each in codes) else np.concatenate(codes))
    return whole


def count_observations(source: Source, rows_with_weight: int) -> int:
    """Under frequency weights this takes a pass."""
    if source.head().counts is None:
        return rows_with_weight
    return int(source.reduce(lambda data: data.observations.sum()))
