"""Sandwich covariances (White; MacKinnon and White; Liang and Zeger; Cameron, Gelbach and Miller; Newey and West).

One more pass sums the rows' scores, in coordinates where the inverse Hessian is the identity.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.grouping import grouped
from fastreg.inference.estimates import Estimates
from fastreg.kernels.levels import level_sums
from fastreg.kernels.products import copy_rows
from fastreg.problem.cholesky import GRAM_NOISE, pivoted_cholesky
from fastreg.problem.gram import weighted_gram
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import column_label, listing, warn
from fastreg.runtime.threads import blas_threads

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_EIGEN_ROUNDING = 1e-15  # an eigenvalue below this share of the largest is rounding
_INDEFINITE = 1e-9  # a two-way sum with an eigenvalue below minus this share of the largest is no covariance
_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
_BLOCK_VALUES = 1 << 18  # values of X at a time, so that the temporaries stay small
_PLAIN_CONDITION = 100.0  # up to this condition number, a Gram matrix of scores keeps twelve digits
_HESSIAN_CONDITION = 1e3  # up to this condition number, a Gram matrix that is whitened afterwards keeps ten digits

# From rows and their centred X, or None: the unweighted slopes of the loss, a column for each score, and its curvature.
Slopes = Callable[[Rows, Any], tuple[np.ndarray, Any]]


class Sandwich(NamedTuple):
    cov_type: str
    maxlags: int | None = None

    @classmethod
    def of(cls, model: Any, groups: Any = None) -> Sandwich:
        cov_type = arguments.choice("cov_type", model.cov_type, COV_TYPES)
        if groups is not None and cov_type != "cluster":
            raise ValueError("groups is used only with cov_type='cluster'.")
        if model.maxlags is not None and cov_type not in ("HAC", "nonrobust"):
            raise ValueError("maxlags is used only with cov_type='HAC'.")
        return cls(cov_type, None if model.maxlags is None else arguments.integer("maxlags", model.maxlags, 0))

    def __bool__(self) -> bool:
        return self.cov_type != "nonrobust"

    @property
    def needs_leverage(self) -> bool:
        return self.cov_type in _LEVERAGE_POWER

    @property
    def correlated(self) -> bool:
        """Whether it multiplies the scores of different rows, so that their signs matter."""
        return self.cov_type in ("cluster", "HAC")


def _summed(labels: np.ndarray, scores: np.ndarray, weight: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `labels`, and the weighted sum of the scores of each."""
    places, keys = grouped(list(labels.T))
    count = keys[0].size
    sums = np.zeros((count, math.prod(scores.shape[1:])))
    flat = np.ascontiguousarray(scores).reshape(len(scores), sums.shape[1])
    level_sums(places.astype(np.int32), np.ones(len(flat)) if weight is None else weight, flat, sums)
    return np.array(keys).T, sums.reshape(count, *scores.shape[1:])


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σ over rows, for each target."""
    return left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)


@dataclass
class _Cells:
    """The summed scores of each cluster, or pair of clusters. Parts merge once they have doubled: linear work."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: _Cells) -> _Cells:
        both = _Cells(self.parts + other.parts)
        doubled = sum(len(part[0]) for part in both.parts) > 2 * len(both.parts[0][0])
        return _Cells([both.merged()]) if doubled else both

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        return _summed(*map(np.concatenate, zip(*self.parts, strict=True)))

    def meat(self) -> tuple[np.ndarray, int]:
        """With two ways, that of each less that of their pairs. Also returns the least number of clusters."""
        labels, sums = self.merged()
        if labels.shape[1] == 1:
            return _outer(sums, sums), len(sums)
        first, second = (_summed(way[:, None], sums)[1] for way in labels.T)
        return _outer(first, first) + _outer(second, second) - _outer(sums, sums), min(len(first), len(second))


@dataclass
class _Serial:
    """Products of scores up to `lags` rows apart, with Bartlett's weights; and the rows that reach past each end."""

    lags: int
    meat: np.ndarray
    head: np.ndarray
    tail: np.ndarray

    @classmethod
    def of(cls, lags: int, scores: np.ndarray) -> _Serial:
        """Two rows that are k apart share lags + 1 − k windows."""
        pad = np.zeros((lags + 1, *scores.shape[1:]))
        running = np.cumsum(np.concatenate([pad, scores, pad[1:]]), axis=0)
        windows = running[lags + 1 :] - running[: -lags - 1]
        return cls(lags, _outer(windows, windows) / (lags + 1), scores[:lags], scores[max(len(scores) - lags, 0) :])

    def __add__(self, other: _Serial) -> _Serial:
        seam = np.concatenate([self.tail, other.head])
        across = [_Serial.of(self.lags, rows).meat for rows in (seam, self.tail, other.head)]
        tails = np.concatenate([self.tail, other.tail])
        head, tail = np.concatenate([self.head, other.head])[: self.lags], tails[max(len(tails) - self.lags, 0) :]
        return _Serial(self.lags, self.meat + other.meat + across[0] - across[1] - across[2], head, tail)


def _meat(sandwich: Sandwich, centre: np.ndarray, roots: np.ndarray, slopes_of: Slopes, data: Rows) -> Any:
    first_row, data = data.first_row, data.counted()
    if not data.n_rows:
        return None
    rows, cov_type = np.ones((data.n_rows, centre.size + 1)), sandwich.cov_type
    copy_rows(data.design.dense(), np.empty(0, np.int64), np.ascontiguousarray(centre), rows)
    centred = rows[:, :-1]
    if cov_type == "cluster" and data.clusters is None:
        raise ValueError(
            "cov_type='cluster' needs each row's cluster: pass groups= to fit, or as the fourth item of every chunk."
        )
    clusters: Any = None if data.clusters is None else data.clusters.reshape(data.n_rows, -1)
    with blas_threads(data.n_rows * roots.size, data.n_jobs):
        slopes, curvature = slopes_of(data, centred)
        slopes = slopes * data.weight[:, None] if data.weight.size else slopes
        if cov_type == "cluster" and slopes.shape[1] == 1:  # the sums are fewer than the rows, so whiten those
            labels, sums = _summed(clusters, rows, np.ascontiguousarray(slopes[:, 0]))
            return _Cells([(labels, (sums @ roots[0].T)[:, None])])
        whitened = rows @ roots.transpose(0, 2, 1)
        if sandwich.needs_leverage:
            free = 1 - data.weights * curvature * np.einsum("ij,ij->i", whitened[0], whitened[0])
            if data.effect_leverage.size:
                free -= data.effect_leverage
            if free.min() < 1e-10:
                raise ValueError(
                    f"cov_type={cov_type!r} divides by 1 − leverage, and row {first_row + free.argmin()} has leverage "
                    "1: it alone determines a coefficient. Use 'HC1', or drop that row's column."
                )
            slopes /= free[:, None] ** _LEVERAGE_POWER[cov_type]
        if len(roots) > 1:
            scores = np.einsum("ik,kir->ir", slopes, whitened)[:, None]
        else:
            scores = slopes[:, :, None] * whitened[0][:, None]
        if cov_type == "HAC":
            return _Serial.of(sandwich.maxlags or 0, scores)
        if cov_type != "cluster":
            return _outer(scores, scores)
    return _Cells([_summed(clusters, scores)])


def _plain_meat(centre: np.ndarray, slopes_of: Slopes, data: Rows) -> np.ndarray:
    """As a weighted Gram matrix, which is far faster and on well-conditioned columns as good.

    It is that of [x − centre, 1] times the first slope, beside the slopes of any scores that are the same for all rows.
    """
    slopes = np.where(data.weights > 0, slopes_of(data, None)[0].T * data.weights, 0.0)
    first, further = slopes[0], slopes[1:]
    gram = weighted_gram(data, first * first, centre)
    if not len(further):
        return gram
    products = np.ascontiguousarray(further * first)
    across = np.column_stack([data.design.correlations(products, centre, data.n_jobs), products.sum(axis=1)])
    return np.block([[gram, across.T], [across, np.einsum("ki,li->kl", further, further)]])


def whitened_gram(estimates: Estimates, root: np.ndarray, data: Rows, weight: np.ndarray) -> np.ndarray:
    """Σ weight·u·u' for u = root·[x − centre, 1]. Nearly dependent columns are whitened before they are squared."""
    centre = estimates.centre
    if estimates.factor.condition <= _HESSIAN_CONDITION:
        gram = weighted_gram(data, np.maximum(weight, 0.0), centre)
        if weight.min() < 0:
            gram -= weighted_gram(data, np.maximum(-weight, 0.0), centre)
        return root @ gram @ root.T

    def on_block(block: Rows) -> np.ndarray:
        whitened = (block.design.dense() - centre) @ root[:, :-1].T + root[:, -1]
        return (whitened.T * block.weight) @ whitened

    return data.replace(weight=weight).in_blocks(on_block, max(256, _BLOCK_VALUES // root.shape[1]))


def inverse_root(hessian: np.ndarray) -> np.ndarray:
    """R with R'R the inverse of a Hessian in whitened coordinates."""
    return pivoted_cholesky(hessian, GRAM_NOISE * np.sqrt(np.maximum(hessian.diagonal(), 0.0))).inverse_root()


def roots_under(source: Source, estimates: Estimates, curvature: Callable[[Rows], np.ndarray]) -> np.ndarray:
    """The bread of a sandwich: the roots of the inverse Hessian, if the rows have that unweighted `curvature`."""
    roots = estimates.unit_roots()

    def hessian(data: Rows) -> np.ndarray:
        return whitened_gram(estimates, roots[0], data, np.where(data.weights > 0, data.weights * curvature(data), 0.0))

    with blas_threads(roots.size * roots.shape[1], source.n_jobs):
        return inverse_root(source.total(hessian)) @ roots


def make_robust(source: Source, estimates: Estimates, sandwich: Sandwich, slopes: Slopes, roots: np.ndarray) -> None:
    """Give `estimates` that covariance. `roots` are those of the inverse Hessian, as from `Estimates.unit_roots`.

    For a loss that has no classical errors, "nonrobust" has the meat of HC0.
    """
    n, cov_type, head = estimates.n_samples, sandwich.cov_type, source.head()
    if sandwich.needs_leverage and len(roots) > 1:
        raise ValueError(f"cov_type={cov_type!r} needs leverages, which several classes lack. Use 'HC1'.")
    if cov_type == "HAC":
        lags = int(4 * (n / 100) ** (2 / 9)) if sandwich.maxlags is None else sandwich.maxlags
        if lags >= n:
            raise ValueError(f"maxlags={lags} must be below the number of rows, {n}.")
        sandwich = sandwich._replace(maxlags=lags)
    rows = max(256, _BLOCK_VALUES // (roots.shape[2] * max(len(roots), head.y.shape[1])))
    task = partial(_meat, sandwich, estimates.centre, roots, slopes)
    single = head.y.shape[1] == 1 and not roots[1:, :, :-1].any()  # only one score depends on the columns
    if (
        cov_type in ("nonrobust", "HC0", "HC1")
        and single
        and estimates.factor.condition <= _PLAIN_CONDITION
        and head.design.shape.filled == 1
    ):
        joined = np.column_stack([roots[0], *roots[1:, :, -1]])
        meat = (joined @ source.total(partial(_plain_meat, estimates.centre, slopes)) @ joined.T)[None]
    else:
        meat = source.reduce(partial(Rows.in_blocks, function=task, rows=rows))
    correction = n / estimates.residual_degrees if cov_type == "HC1" else 1.0
    with blas_threads(roots.size * roots.shape[1], source.n_jobs):
        if isinstance(meat, _Cells):
            meat, estimates.clusters = meat.meat()
            if estimates.clusters < 2:
                raise ValueError("cov_type='cluster' needs at least two clusters in groups.")
            nested = head.absorbed.parameters - head.absorbed.beside_clusters if head.absorbed else 0
            correction = estimates.clusters / (estimates.clusters - 1) * (n - 1) / (estimates.residual_degrees + nested)
        values, vectors = np.linalg.eigh(correction * (meat.meat if isinstance(meat, _Serial) else meat))
        if (values[:, :1] < -_INDEFINITE * values[:, -1:]).any():
            warn(UserWarning("The two-way covariance had negative eigenvalues, which were set to 0. It is rough."))
        values = np.where(values > _EIGEN_ROUNDING * values[:, -1:], values, 0.0)
        classical = estimates.stderr()
        robust_roots = (vectors * np.sqrt(values)[:, None, :]).transpose(0, 2, 1) @ roots
    estimates.robust_roots = robust_roots[: len(classical)]  # a further score is a nuisance, such as Huber's scale
    del estimates.roots
    estimates.cov_type = cov_type
    lost = np.flatnonzero((np.isnan(estimates.stderr()) & ~np.isnan(classical)).any(axis=0))
    if lost.size:
        labels = listing(
            [column_label(j, head.names) if j < head.n_features else "the intercept" for j in lost.tolist()]
        )
        unit = "cluster" if cov_type == "cluster" else "row"
        warn(UserWarning(
            f"cov_type={cov_type!r} gives no standard error for {labels}: the fit matches each {unit} that bears on "
            f"them exactly, as it does where a column marks one {unit}. They are NaN."
        ))  # fmt: skip


def residual_slopes(
    coef: np.ndarray, centre: np.ndarray, level: np.ndarray, data: Rows, centred: Any
) -> tuple[np.ndarray, float]:
    """Those of least squares. `level` is the score at the centre."""
    explained = data.design.scores(coef, 0 * level, centre, data.n_jobs)[0] if centred is None else centred @ coef.T
    return (data.y - level) - explained, 1.0
