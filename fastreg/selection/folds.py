"""Which rows each fold holds out, and the moments of its two sides."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from fastreg.problem.moments import Moments, chunk_moments
from fastreg.problem.rows import Mapped, Parts, Rows, Source, merge, merge_all
from fastreg.runtime import arguments
from fastreg.runtime.threads import parallel_map, row_blocks

GATHERED_VALUES = 1 << 18  # values of X copied at a time when a fold's rows are picked out
_MOST_SHUFFLED = 1 << 22  # rows; more are dealt by a pattern, which takes no memory
_THREADED_VALUES = 100_000  # fewer take less time than handing a fold to a thread


def gather_rows(source: Source) -> int:
    head = source.head() if isinstance(source, Rows) else None
    return 1 << 14 if head is None else max(4 * head.n_features, GATHERED_VALUES * head.n_rows // (head.stored + 1))


class Folds:
    count: int

    def rows(self, k: int, held: bool, first: int, n: int) -> np.ndarray:
        """Among the n rows from `first`, those that fold k holds out or trains on, counted from there."""
        raise NotImplementedError

    def side(self, source: Source, k: int, held: bool, *, lazy: bool) -> Source:
        """Lazily, no more than a block of rows is copied at a time."""
        source.require_fixed_order()
        pick = partial(_pick, self, k, held)
        return Mapped(source, pick, gather_rows(source)) if lazy else source.map(pick)

    def moments(self, source: Source) -> list[tuple[Moments, Moments]]:
        """Those of the training rows and of the held-out rows, for each fold."""

        def both(k: int) -> Any:
            return tuple(self.side(source, k, held, lazy=True).reduce(chunk_moments) for held in (False, True))

        return [_weighty(k, *both(k)) for k in range(self.count)]

    def whole(self, source: Source, pairs: list[tuple[Moments, Moments]]) -> Moments:
        return source.reduce(chunk_moments)


def _pick(folds: Folds, k: int, held: bool, data: Rows) -> Rows:
    return data.take(folds.rows(k, held, data.first_row, data.n_rows))


def _weighty(k: int, training: Moments | None, held: Moments | None) -> tuple[Moments, Moments]:
    if not (training and training.n_samples and held and held.n_samples):
        raise ValueError(
            f"Fold {k} has zero weight to train on, or to hold out. Check sample_weight, or use fewer folds."
        )
    return training, held


class Given(Folds):
    def __init__(self, splits: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.splits, self.count = splits, len(splits)

    def rows(self, k: int, held: bool, first: int, n: int) -> np.ndarray:
        rows = self.splits[k][held]
        return rows[(rows >= first) & (rows < first + n)] - first


class Partition(Folds):
    """Each row is held out once. `assign` takes row numbers to folds."""

    def __init__(
        self, count: int, assign: Callable[[np.ndarray], np.ndarray], bounds: np.ndarray | None = None
    ) -> None:
        self.count, self.assign, self.bounds = count, assign, bounds

    def rows(self, k: int, held: bool, first: int, n: int) -> np.ndarray:
        return np.flatnonzero((self.assign(np.arange(first, first + n)) == k) == held)

    def _chunk_moments(self, data: Rows) -> Parts:
        if self.bounds is not None:  # runs of rows need no copy
            ends = np.clip(self.bounds - data.first_row, 0, data.n_rows).tolist()
            runs = [slice(*ends[k : k + 2]) for k in range(self.count)]
            shared = data.stored > _THREADED_VALUES and self.count >= 4 and data.design.shape.filled == 1
            threads = data.n_jobs if shared else 1
            return Parts(
                parallel_map(lambda run: chunk_moments(data.take(run)) if run.stop > run.start else None, runs, threads)
            )

        def on_block(block: Rows) -> Parts:
            folds = self.assign(np.arange(block.first_row, block.first_row + block.n_rows))
            picked = (np.flatnonzero(folds == k) for k in range(self.count))
            try:
                return Parts(chunk_moments(block.take(rows)) if rows.size else None for rows in picked)
            except ValueError:
                block.require_finite()  # names the row by its place in the whole
                raise

        step = self.count * gather_rows(data)
        parts = [data.take(slice(*block)) for block in row_blocks(data.n_rows, 0.1 * data.n_features, 8)]
        return merge_all(parallel_map(lambda part: merge_all(map(on_block, part.blocks(step))), parts, data.n_jobs))

    def moments(self, source: Source) -> list[tuple[Moments, Moments]]:
        """One pass. A training side is the sum of the other folds: subtracting from the total would cancel."""
        held = source.reduce(self._chunk_moments)
        before, after = [None, *accumulate(held[:-1], merge)], [None, *accumulate(held[:0:-1], merge)][::-1]
        return [_weighty(k, merge(before[k], after[k]), held[k]) for k in range(self.count)]

    def whole(self, source: Source, pairs: list[tuple[Moments, Moments]]) -> Moments:
        return pairs[0][0] + pairs[0][1]


def _fold_count(cv: Any, n: int | None) -> int:
    count = arguments.integer("cv", cv, 2)
    if n is not None and count > n:
        raise ValueError(f"cv={count} asks for more folds than there are rows: n_samples={n}.")
    return count


def consecutive(cv: Any, n: int | None) -> Partition:
    """Runs of rows, as scikit-learn's KFold. Where their number is unknown, row i goes to fold i mod K."""
    count = _fold_count(cv, n)
    if n is None:
        return Partition(count, lambda rows: rows % count)
    bounds = np.cumsum([0, *(n // count + (np.arange(count) < n % count))])
    return Partition(count, lambda rows: np.searchsorted(bounds, rows, side="right") - 1, bounds)


def shuffled(cv: Any, n: int | None, rng: np.random.Generator) -> Partition:
    """A random partition. Where the number of rows is unknown or huge, each run of K is dealt to the K folds."""
    count = _fold_count(cv, n)
    if n is not None and n <= _MOST_SHUFFLED:
        deals = rng.permutation(np.arange(n, dtype=np.int32) % count)
    else:
        runs = max(1, min(1021, (1 << 20) // count))
        deals = rng.permuted(np.tile(np.arange(count, dtype=np.int32), (runs, 1)), axis=1).ravel()
    return Partition(count, lambda rows: deals[rows % deals.size])


def stratified(cv: Any, y: np.ndarray, rng: np.random.Generator | None) -> Partition:
    """Each class is shared evenly between the folds; without `rng` in order, as scikit-learn's StratifiedKFold."""
    count = _fold_count(cv, len(y))
    _, firsts, codes = np.unique(y, return_index=True, return_inverse=True)
    folds, start = np.empty(len(y), dtype=np.int32), 0
    for code in np.argsort(firsts):
        rows = np.flatnonzero(codes.ravel() == code)
        dealt = np.sort(np.arange(start, start + rows.size) % count)
        folds[rows], start = rng.permutation(dealt) if rng else dealt, start + rows.size
    return Partition(count, folds.__getitem__)


def given(cv: Any, X: Any, y: Any, n: int | None, groups: Any = None) -> Folds:
    """From a scikit-learn splitter, or from pairs of training and held-out rows."""
    if isinstance(cv, (str, float, bool)) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(f"cv must be a number of folds, a splitter, or pairs of row numbers, not {cv!r}.")
    if n is None:
        raise ValueError("A stream's length is unknown, so its cv must be a number of folds.")
    if hasattr(cv, "split"):
        cv = cv.split(np.empty((n, 0)) if X is None else X, y, **({} if groups is None else {"groups": groups}))
    splits = [_checked_split(k, pair, n) for k, pair in enumerate(cv)]
    if not splits:
        raise ValueError("cv holds no splits. If it is a generator, it may have been used up: pass a list.")
    once = np.bincount(np.concatenate([held for _, held in splits]), minlength=n)
    if (once == 1).all() and all(
        np.count_nonzero(np.bincount(train)) == train.size == n - held.size for train, held in splits
    ):
        folds = np.empty(n, dtype=np.int32)
        for k, (_, held) in enumerate(splits):
            folds[held] = k
        return Partition(len(splits), folds.__getitem__)
    return Given(splits)


def _checked_split(k: int, pair: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    if not np.iterable(pair) or len(pair := tuple(pair)) != 2:
        raise ValueError(f"Split {k} of cv must be a pair: the training rows and the held-out rows.")
    train, held = (
        np.flatnonzero(rows) if rows.dtype == bool and rows.size == n else rows for rows in map(np.asarray, pair)
    )
    for rows in train, held:
        if rows.ndim != 1 or rows.size == 0 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n:
            raise ValueError(f"Split {k} of cv must hold two non-empty lists of row numbers from 0 to {n - 1}.")
    if np.bincount(train, minlength=n)[held].any():
        raise ValueError(f"Split {k} of cv trains on rows that it also holds out.")
    return train.astype(np.int64), held.astype(np.int64)


def as_in_sklearn(cv: Any, source: Source, labels: bool = False, groups: Any = None) -> Folds:
    """What `cv` means to the CV estimators: by default five folds, not shuffled, stratified for labels."""
    data = source if isinstance(source, Rows) else None
    y = None if data is None else data.y[:, 0] if data.flat else data.y
    cv = 5 if cv is None else cv
    if not isinstance(cv, (int, np.integer)):
        return given(cv, data and data.design.matrix, y, source.known_rows, groups)
    if groups is not None:
        raise ValueError("groups needs a splitter that uses them as cv, such as scikit-learn's GroupKFold().")
    return stratified(cv, y, None) if labels and y is not None else consecutive(cv, source.known_rows)
