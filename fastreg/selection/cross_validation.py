"""The one cross-validation driver: folds × paths. Squared loss is solved and scored from each fold's moments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fastreg.problem.cholesky import EPS
from fastreg.problem.columns import column_stats
from fastreg.problem.losses.cox import Cox
from fastreg.problem.moments import Moments, Training, products
from fastreg.problem.result import PathSolution
from fastreg.problem.rows import Mapped, Rows, Source, joined
from fastreg.runtime.errors import warn, warnings_once
from fastreg.runtime.machine import memory_bytes
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import blas_threads, parallel_map
from fastreg.selection.folds import Folds
from fastreg.selection.metrics import NOTHING_HELD, Metric, area_under_curve, binary_classes, log_probabilities
from fastreg.selection.protocol import Posed, Recipe, Terms
from fastreg.selection.survival import Pairs, held_deviances, scores_by_fit
from fastreg.solvers.plan.conditions import ALWAYS_GRAM

T = TypeVar("T")

_MOST_MOMENT_COLUMNS = 3000  # past this many columns, working sets on each fold's rows beat their Gram matrices
_THREADED_COLUMNS = 50  # with fewer columns, a fold's path is mostly Python, which threads do not share
# With fewer values of X, a fold's path on the rows is mostly Python, which threads do not share.
_THREADED_VALUES = 10_000
_LAZY_VALUES = 1 << 22  # past this many values of X, a fold that is read once is not copied
_SCORED_VALUES = 1 << 17  # scores made at a time, which stay in cache
_RANKED_VALUES = 1 << 24  # scores held at a time for the AUC, which needs those of all rows together
_TRUSTED_ROUNDING = 1e-9  # if a residual sum of squares from moments may be off by this share, the rows are read


class Fold(NamedTuple):
    training: Training
    held: Training


class Track(NamedTuple):
    """Fits that differ in the strength of their penalty alone."""

    recipe: Recipe
    strengths: np.ndarray


class Fitted(NamedTuple):
    """One track on one fold."""

    fold: Fold
    recipe: Recipe
    posed: Posed
    fits: PathSolution

    def errors(self, metric: Metric, *, held: bool = True) -> np.ndarray:
        """Fits × targets, on the held-out rows or on the training rows."""
        data = self.fold.held if held else self.fold.training
        problem, classes, _ = self.posed
        fits = self.fits
        if metric.from_squares and problem.loss.quadratic and data.moments is not None:
            squares, trusted = _squares_from_moments(data.moments, fits)
            if trusted or not held or data.rows is None:
                return metric.finish(squares)

        if isinstance(problem.loss, Cox):
            return np.array(self._survival_errors(problem.loss, metric, held=held))[:, None]
        if metric.is_auc:
            return _areas(data.source(""), fits, classes, softmax=problem.loss.n_scores > 1)[:, None]

        def losses(block: Rows, scores: np.ndarray) -> np.ndarray:
            if classes is not None:
                return metric.of_scores(block.y[:, 0], scores, classes)[:, :, None]
            return metric.of_values(self.recipe.model)(block.y[:, None, :], problem.loss.mean(scores))

        return metric.finish(_mean_over_rows(data.source(""), fits, losses))

    def _survival_errors(self, loss: Cox, metric: Metric, *, held: bool) -> list[float]:
        training, others = (joined(list(side.source("").chunks())) for side in self.fold)
        data, coefs = others if held else training, self.fits.coefs[:, 0]
        shift = training.design.typical_row(training.weight)
        if not data.weight_sum:
            raise ValueError(NOTHING_HELD)
        if metric.name == "concordance":
            return [Pairs(data, scores).concordance() for scores in scores_by_fit(data, coefs, shift)]
        if not held:
            return [2 * loss.value(scores) / data.weight_sum for scores in scores_by_fit(data, coefs, shift)]
        both = zip(scores_by_fit(training, coefs, shift), scores_by_fit(others, coefs, shift), strict=True)
        return held_deviances(loss, others, both)


class FoldedData:
    """The folds of `source`, with their moments where those are cheaper than the rows."""

    def __init__(self, source: Source, folds: Folds | Source, moments: bool, terms: Terms | None = None) -> None:
        """In place of `folds` there may be one set of held-out rows."""
        if terms is not None and not terms.learnt and isinstance(folds, Folds):
            source, terms = terms.learn(source)(source), None
        self.source, self.folds, self.terms, self.whole = source, folds, terms, Training(source)
        self.count, self.summed = folds.count if isinstance(folds, Folds) else 1, moments
        self.pairs: list[tuple[Moments, Moments]] | None = None
        if moments and isinstance(folds, Folds) and terms is None and _suits_moments(source, folds.count):
            self.pairs = folds.moments(source)
            self.whole.moments = folds.whole(source, self.pairs)
        elif isinstance(source, Rows):  # name a bad row by its place in the whole
            column_stats(source if source.y.dtype.kind == "f" else source.without_targets())

    def fold(self, k: int) -> Fold:
        source, folds = self.source, self.folds
        if isinstance(folds, Folds):
            read_once = self.summed and self.terms and not (isinstance(source, Rows) and source.stored <= _LAZY_VALUES)
            sides = [folds.side(source, k, held, lazy=bool(self.pairs or read_once)) for held in (False, True)]
        else:
            sides = [source, folds]
        if self.terms is not None:
            sides = list(map(self.terms.learn(sides[0]), sides))
        return Fold(*map(Training, sides, self.pairs[k] if self.pairs else (None, None)))

    def cross(self, tracks: Sequence[Track], judge: Callable[[Fitted], T]) -> list[list[T]]:
        """What `judge` makes of each track on each fold, as folds × tracks."""

        def on_fold(k: int) -> list[T]:
            fold, found = self.fold(k), []
            for recipe, strengths in tracks:
                fits, posed = recipe.follow(fold.training, strengths)
                for warning in fits.warnings:
                    warn(warning)
                found.append(judge(Fitted(fold, recipe, posed, fits)))
                advance(1)
            return found

        with warnings_once("In cross-validation: "), progress_bar(True, total=self.count * len(tracks)) as advance:
            return parallel_map(on_fold, range(self.count), self.source.n_jobs if self._threads_pay() else 1)

    def _threads_pay(self) -> bool:
        """A stream has one reader, and a cluster has its own threads."""
        if not isinstance(self.source, Rows):
            return False
        return self.source.n_features > _THREADED_COLUMNS if self.pairs else self.source.stored > _THREADED_VALUES


def _suits_moments(source: Source, count: int) -> bool:
    if not isinstance(source, Rows):
        return True
    d = source.n_features
    tall = d <= ALWAYS_GRAM or (2 * d <= source.n_rows and d <= _MOST_MOMENT_COLUMNS)
    return tall and 4 * 8 * count * d * d <= memory_bytes() / 4


def _squares_from_moments(moments: Moments, fits: PathSolution) -> tuple[np.ndarray, bool]:
    """The mean squared residuals, and whether no fit is so close that they cancel."""
    d, sums, coefs = moments.n_features, products(moments, True), fits.coefs
    with blas_threads(coefs.size * d):
        explained = np.einsum("atj,atj->at", coefs, 2 * sums.cross - coefs @ sums.gram)
        level = moments.mean[d:] - fits.intercepts - coefs @ moments.mean[:d]
        size = sums.squares + (np.abs(coefs) @ np.sqrt(sums.gram.diagonal())) ** 2
    squares = np.maximum(sums.squares - explained, 0.0) + moments.weight_sum * level**2
    return squares / moments.weight_sum, bool((EPS * size <= _TRUSTED_ROUNDING * squares).all())


def scorer_of(fits: PathSolution) -> Callable[[Rows], np.ndarray]:
    """From rows to their scores, rows × fits × scores. Only the columns that some fit uses are read."""
    flat = fits.coefs.reshape(fits.intercepts.size, -1)
    used = np.flatnonzero(flat.any(axis=0))
    weights = np.ascontiguousarray(flat[:, used].T)

    def scores(block: Rows) -> np.ndarray:
        design = block.design if used.size == block.n_features else block.design.select(used)
        with blas_threads(block.n_rows * weights.size):
            found = (design.matrix @ weights).reshape(-1, *fits.intercepts.shape) + fits.intercepts
        return found + block.offset[:, None, None] if block.offset.size else found

    return scores


def _mean_over_rows(rows: Source, fits: PathSolution, losses: Callable[[Rows, np.ndarray], np.ndarray]) -> np.ndarray:
    scores = scorer_of(fits)

    def on_block(block: Rows) -> np.ndarray:
        block = block.counted()
        if not block.n_rows:
            return np.zeros(1)
        if not np.isfinite(found := scores(block)).all():
            block.require_finite()
        return np.append(np.einsum("i,iat->at", block.weights, losses(block, found)), block.weight_sum)

    sums = Mapped(rows, lambda block: block, max(_SCORED_VALUES // fits.intercepts.size, 256)).reduce(on_block)
    if sums[-1] == 0:
        raise ValueError(NOTHING_HELD)
    return sums[:-1].reshape(len(fits.coefs), -1) / sums[-1]


def _scored(scores: Callable[[Rows], np.ndarray], block: Rows) -> list[tuple[np.ndarray, ...]]:
    if not np.isfinite(found := scores(block)).all():
        block.require_finite()
    return [(block.y[:, 0].copy(), found, block.weights.copy())]


def _areas(rows: Source, fits: PathSolution, classes: np.ndarray | None, *, softmax: bool) -> np.ndarray:
    """The AUC of each fit, from a pass for as many fits as there is room for."""
    areas: list[float] = []
    count = max(_RANKED_VALUES // ((rows.known_rows or _RANKED_VALUES) * fits.intercepts.shape[1]), 1)
    while (first := len(areas)) < len(fits.coefs):
        some = replace(fits, coefs=fits.coefs[first : first + count], intercepts=fits.intercepts[first : first + count])
        y, scores, weight = map(np.concatenate, zip(*rows.reduce(partial(_scored, scorer_of(some))), strict=True))
        classes = binary_classes(y) if classes is None else classes
        for own in scores.swapaxes(0, 1):
            areas.append(area_under_curve(y, log_probabilities(own) if softmax else own, classes, weight))
        count = max(_RANKED_VALUES // own.size, 1)
    return np.array(areas)
