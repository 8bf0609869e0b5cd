"""The meat of a sandwich: one more pass sums the products of the rows' scores, as each `cov_type` asks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.by_level import sums_by_level
from fastreg.design.grouping import grouped
from fastreg.inference.base import Estimates
from fastreg.inference.correlated import Cells, Serial, outer_sum, sum_of_transformed, summed_by
from fastreg.kernels.levels import level_totals
from fastreg.kernels.products import copy_rows
from fastreg.problem.gram import weighted_gram
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.threads import blas_threads

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC", "DK")
_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
_BLOCK_VALUES = 1 << 18  # values of X at a time, so that they and the temporaries stay in cache
_PLAIN_CONDITION = 100.0  # up to this condition number, a Gram matrix of scores keeps twelve digits

# From some rows: the unweighted slopes of the loss, a column for each score, and its curvature.
Slopes = Callable[[Rows], tuple[np.ndarray, Any]]


class RowScores(NamedTuple):
    """A row's score is its weighted `slopes` times ``roots @ [x - centre, 1]``."""

    slopes: Slopes
    roots: np.ndarray
    centre: np.ndarray
    condition: float  # of the centred columns


class Sandwich(NamedTuple):
    cov_type: str
    maxlags: int | None = None
    corrects_clusters: bool = True  # for their number, as fixest does

    @classmethod
    def of(cls, model: Any, groups: Any = None) -> Sandwich:
        cov_type = arguments.choice("cov_type", model.cov_type, COV_TYPES)
        if groups is not None and cov_type != "cluster":
            raise ValueError("groups is used only with cov_type='cluster'.")
        if model.maxlags is not None and cov_type not in ("HAC", "DK", "nonrobust"):
            raise ValueError("maxlags is used only with cov_type='HAC' or 'DK'.")
        return cls(cov_type, None if model.maxlags is None else arguments.integer("maxlags", model.maxlags, 0))

    def __bool__(self) -> bool:
        return self.cov_type != "nonrobust"

    @property
    def needs_leverage(self) -> bool:
        return self.cov_type in _LEVERAGE_POWER

    @property
    def correlated(self) -> bool:
        """Whether it multiplies the scores of different rows, so that their signs matter."""
        return self.cov_type in ("cluster", "HAC", "DK")


def _cell_labels(cov_type: str, data: Rows) -> np.ndarray | None:
    """By which the rows' scores are summed before they are multiplied; None if they are not."""
    if cov_type == "cluster":
        if data.clusters is None:
            raise ValueError(
                "cov_type='cluster' needs each row's cluster: pass groups= to fit, or as the fourth item of every "
                "chunk."
            )
        return data.clusters.reshape(data.n_rows, -1)
    if cov_type == "DK":
        if data.panel is None:
            raise ValueError("cov_type='DK' needs each row's period: fit a TableModel with panel=(unit, time).")
        return data.panel * [0, 1]  # all units as one
    return data.panel if cov_type == "HAC" else None


def _free_of_leverage(cov_type: str, data: Rows, first_row: int, forms: np.ndarray) -> np.ndarray:
    """1 − leverage for each observation. `forms` are the leverages at a weight of 1, without the absorbed effects."""
    leverage = data.weights * forms + (data.effect_leverage if data.effect_leverage.size else 0.0)
    free = 1 - leverage / data.observations
    if free.min() < 1e-10:
        raise ValueError(
            f"cov_type={cov_type!r} divides by 1 − leverage, and row {first_row + free.argmin()} has leverage "
            "1: it alone determines a coefficient. Use 'HC1', or drop that row's column."
        )
    return free


def _densified(data: Rows) -> Rows:
    return data.replace(X=data.design.dense(), names=data.names)


def has_cells(sandwich: Sandwich, source: Source) -> bool:
    """Whether the rows' scores are summed, by cluster or by period, before they are multiplied."""
    return _cell_labels(sandwich.cov_type, source.head().take(slice(1))) is not None


def cell_sums(source: Source, cov_type: str, score: RowScores) -> Cells:
    """Each cell's Σ weight·slope·[x − centre, 1], for a loss of one score. They are whitened afterwards."""
    return source.reduce(partial(_chunk_cell_sums, cov_type, score.centre, score.slopes)).in_one_part()


def _chunk_cell_sums(cov_type: str, centre: np.ndarray, slopes_of: Slopes, data: Rows) -> Cells:
    labels = _cell_labels(cov_type, data)
    assert labels is not None
    places, keys = grouped(list(labels.T), np.int32, gaps=True)
    count, shift = keys[0].size, np.append(centre, -1.0)  # past its end x counts as 0, so this gives the 1

    def weighted_rows(part: slice) -> tuple[np.ndarray, np.ndarray]:
        block = _densified(data.take(part))
        slopes = slopes_of(block)[0][:, 0]
        if block.weight.size:
            slopes = np.where(block.weight > 0, slopes, 0.0) * block.weight
        return slopes, block.design.dense()

    sums = sums_by_level(places, count, weighted_rows, shift, max(256, _BLOCK_VALUES // shift.size), data.n_jobs)
    labels, weights = np.array(keys).T, np.zeros(count)
    level_totals(places, np.ascontiguousarray(data.weights), weights)
    if not weights.all():
        labels, sums = labels.compress(weights > 0, axis=0), sums[weights > 0]
    return Cells([(labels, sums[:, None])])


def _meat(sandwich: Sandwich, score: RowScores, data: Rows) -> Any:
    first_row, data = data.first_row, _densified(data.counted())
    if not data.n_rows:
        return None
    roots, cov_type = score.roots, sandwich.cov_type
    rows, labels = np.ones((data.n_rows, score.centre.size + 1)), _cell_labels(cov_type, data)
    copy_rows(data.design.dense(), np.empty(0, np.int64), np.ascontiguousarray(score.centre), rows)
    with blas_threads(data.n_rows * roots.size, data.n_jobs):
        slopes, curvature = score.slopes(data)
        slopes = slopes * data.weight[:, None] if data.weight.size else slopes
        whitened = rows @ roots.transpose(0, 2, 1)
        if sandwich.needs_leverage:
            forms = curvature * np.einsum("ij,ij->i", whitened[0], whitened[0])
            slopes /= _free_of_leverage(cov_type, data, first_row, forms)[:, None] ** _LEVERAGE_POWER[cov_type]
        if len(roots) > 1:
            scores = np.einsum("ik,kir->ir", slopes, whitened)[:, None]
        else:
            scores = slopes[:, :, None] * whitened[0][:, None]
        if labels is not None:
            return Cells([summed_by(labels, scores)])
        # A row's score is the sum of those of its repeats.
        of_one = scores if data.counts is None else scores / data.counts[:, None, None]
        if cov_type != "HAC":
            return outer_sum(of_one, scores)
        lags = sandwich.maxlags or 0
        return Serial.of(lags, scores) if data.counts is None else Serial.of_repeated(lags, of_one, data.counts)


class _InUnit(NamedTuple):
    """A sum of products of two weights, each in units of the largest, so that none overflows or vanishes."""

    matrix: np.ndarray
    unit: float

    def __add__(self, other: Any) -> _InUnit:
        light, heavy = sorted([self, other], key=lambda each: each.unit)
        share = light.unit / heavy.unit if light.unit else 0.0
        return _InUnit(heavy.matrix + share**2 * light.matrix, heavy.unit)


def _plain_meat(centre: np.ndarray, slopes_of: Slopes, data: Rows) -> _InUnit:
    """As a weighted Gram matrix, which is far faster and on well-conditioned columns as good.

    It is that of [x − centre, 1] times the first slope, beside the slopes of any scores that are the same for all rows.
    """
    slopes, unit = np.ascontiguousarray(slopes_of(data)[0].T), 1.0
    if data.weight.size or not data.n_rows:
        unit = float(data.weight.max(initial=0.0))
        slopes = np.where(data.weight > 0, slopes, 0.0) * (data.weight / (unit or 1.0))
    if data.counts is not None:
        slopes = slopes / np.sqrt(np.maximum(data.counts, 1.0))
    first, further = slopes[0], slopes[1:]
    gram = weighted_gram(data, first * first, centre)
    if not len(further):
        return _InUnit(gram, unit)
    products = np.ascontiguousarray(further * first)
    across = np.column_stack([data.design.correlations(products, centre, data.n_jobs), products.sum(axis=1)])
    return _InUnit(np.block([[gram, across.T], [across, np.einsum("ki,li->kl", further, further)]]), unit)


def _summed_meat(source: Source, n: int, sandwich: Sandwich, score: RowScores) -> Any:
    roots, cov_type, head = score.roots, sandwich.cov_type, source.head()
    if sandwich.needs_leverage and len(roots) > 1:
        raise ValueError(f"cov_type={cov_type!r} needs leverages, which several classes lack. Use 'HC1'.")
    if cov_type == "HAC" and head.panel is None:
        lags = int(4 * (n / 100) ** (2 / 9)) if sandwich.maxlags is None else sandwich.maxlags
        if lags >= n:
            raise ValueError(f"maxlags={lags} must be below the number of rows, {n}.")
        sandwich = sandwich._replace(maxlags=lags)
    single = head.y.shape[1] == 1 and not roots[1:, :, :-1].any()  # only one score depends on the columns
    well_conditioned = score.condition <= _PLAIN_CONDITION and head.design.shape.filled == 1
    if cov_type in ("nonrobust", "HC0", "HC1") and single and well_conditioned:
        matrix, unit = source.total(partial(_plain_meat, score.centre, score.slopes))
        joined = unit * np.column_stack([roots[0], *roots[1:, :, -1]])
        return (joined @ matrix @ joined.T)[None]
    if has_cells(sandwich, source) and len(roots) == head.y.shape[1] == 1:
        return sum_of_transformed([cell_sums(source, cov_type, score)], roots, source.n_jobs)
    rows = max(256, _BLOCK_VALUES // (roots.shape[2] * max(len(roots), head.y.shape[1])))
    task = partial(_meat, sandwich, score)
    return source.reduce(partial(Rows.in_blocks, function=task, rows=rows))


class Meat(NamedTuple):
    """The covariance of the summed scores, in coordinates where the inverse Hessian is the identity."""

    matrix: np.ndarray  # one for each target
    correction: float  # for small samples, as in fixest
    clusters: int | None = None
    lags: int | None = None


def meat_of(source: Source, estimates: Estimates, sandwich: Sandwich, score: RowScores) -> Meat:
    """For a loss that has no classical errors, "nonrobust" is HC0."""
    return meat_from(_summed_meat(source, estimates.n_samples, sandwich, score), source, estimates, sandwich)


def meat_from(sums: Serial | Cells | np.ndarray, source: Source, estimates: Estimates, sandwich: Sandwich) -> Meat:
    """From the sums of a pass: multiply those of cells, and correct for the size of the sample."""
    n = estimates.n_samples
    if isinstance(sums, Serial):
        return Meat(sums.meat, 1.0)
    if not isinstance(sums, Cells):
        return Meat(sums, n / estimates.residual_degrees if sandwich.cov_type == "HC1" else 1.0)
    scores = sums.parts[0][1]
    with blas_threads(scores.size * scores.shape[2], source.n_jobs):
        if sandwich.cov_type == "cluster":
            (matrix, count), lags = sums.meat(), None
        else:
            matrix, count, lags = sums.meat_over_periods(sandwich.maxlags)
    if count < 2:
        raise ValueError("cov_type='cluster' needs at least two clusters in groups.")
    if not sandwich.corrects_clusters:
        return Meat(matrix, 1.0, count, lags)
    absorbed = source.head().absorbed
    nested = absorbed.parameters - absorbed.beside_clusters if absorbed else 0
    return Meat(matrix, count / (count - 1) * (n - 1) / (estimates.residual_degrees + nested), count, lags)
