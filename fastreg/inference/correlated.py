"""The meat of a sandwich where the scores of different rows are correlated: in clusters, in time, or in a panel.

Scores have the shape rows × targets × parameters. The sums of several chunks add with ``+``.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastreg.design.grouping import grouped
from fastreg.kernels.levels import level_sums
from fastreg.runtime.threads import blas_threads


def summed_by(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `labels`, and the sum of the scores of each."""
    places, keys = grouped(list(labels.T), np.int32)
    count = keys[0].size
    sums = np.zeros((count, math.prod(scores.shape[1:])))
    flat = np.ascontiguousarray(scores).reshape(len(scores), sums.shape[1])
    level_sums(places, np.ones(len(flat)), flat, np.zeros(sums.shape[1]), sums)
    return np.array(keys).T, sums.reshape(count, *scores.shape[1:])


def outer_sum(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σ over rows, for each target."""
    return left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)


@dataclass
class Cells:
    """The summed scores of each cluster, or pair of clusters. Parts merge once they have doubled: linear work."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: Cells) -> Cells:
        both = Cells(self.parts + other.parts)
        doubled = sum(len(part[0]) for part in both.parts) > 2 * len(both.parts[0][0])
        return both.in_one_part() if doubled else both

    def in_one_part(self) -> Cells:
        return Cells([self.merged()])

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels are in sorted order."""
        if len(self.parts) == 1:
            return self.parts[0]
        return summed_by(*map(np.concatenate, zip(*self.parts, strict=True)))

    def meat(self) -> tuple[np.ndarray, int]:
        """With two ways, that of each less that of their pairs. Also returns the least number of clusters."""
        labels, sums = self.merged()
        if labels.shape[1] == 1:
            return outer_sum(sums, sums), len(sums)
        first, second = (summed_by(way[:, None], sums)[1] for way in labels.T)
        return outer_sum(first, first) + outer_sum(second, second) - outer_sum(sums, sums), min(len(first), len(second))

    def meat_over_periods(self, lags: int | None) -> tuple[np.ndarray, int, int]:
        """For cells of a unit and a period: Bartlett's weights within each unit. Also the periods and the lags."""
        labels, sums = self.merged()
        (units, times), meat = labels.T, outer_sum(sums, sums)
        periods = np.unique(times).size
        lags = int(periods**0.25) if lags is None else lags
        if lags >= max(periods, 2) or periods < 2:
            raise ValueError(
                f"maxlags={lags} must be below the panel's number of periods, {periods}, and that above 1."
            )
        for k in range(1, lags + 1):  # cells that are k apart in order are at least k periods apart
            kernel = np.maximum(1 - (times[k:] - times[:-k]) / (lags + 1), 0.0) * (units[k:] == units[:-k])
            products = outer_sum(sums[k:] * kernel[:, None, None], sums[:-k])
            meat += products + products.swapaxes(1, 2)
        return meat, periods, lags


def sum_of_transformed(terms: list[Cells], matrices: np.ndarray, n_jobs: int | None) -> Cells:
    """Each term's scores times its matrix, added up. All have the same cells, and one target."""
    labels, sums = terms[0].merged()
    with blas_threads(len(labels) * matrices.size, n_jobs):
        total = sums[:, 0] @ matrices[0].T
        for term, matrix in zip(terms[1:], matrices[1:], strict=True):
            total += term.merged()[1][:, 0] @ matrix.T
    return Cells([(labels, total[:, None])])


@dataclass
class Serial:
    """Products of scores up to `lags` rows apart, with Bartlett's weights; and the rows that reach past each end."""

    lags: int
    meat: np.ndarray
    head: np.ndarray
    tail: np.ndarray

    @classmethod
    def of(cls, lags: int, scores: np.ndarray) -> Serial:
        """Two rows that are k apart share lags + 1 − k windows."""
        pad = np.zeros((lags + 1, *scores.shape[1:]))
        running = np.cumsum(np.concatenate([pad, scores, pad[1:]]), axis=0)
        windows = running[lags + 1 :] - running[: -lags - 1]
        return cls(lags, outer_sum(windows, windows) / (lags + 1), scores[:lags], scores[max(len(scores) - lags, 0) :])

    @classmethod
    def of_repeated(cls, lags: int, scores: np.ndarray, counts: np.ndarray) -> Serial:
        """Each row occurs `counts` times running. Past lags + 1, a repeat adds only a window that it fills alone."""
        written = np.minimum(counts, lags + 1).astype(np.int64)
        serial = cls.of(lags, np.repeat(scores, written, axis=0))
        serial.meat += (lags + 1) * outer_sum(scores * (counts - written)[:, None, None], scores)
        return serial

    def __add__(self, other: Serial) -> Serial:
        seam = np.concatenate([self.tail, other.head])
        across = [Serial.of(self.lags, rows).meat for rows in (seam, self.tail, other.head)]
        tails = np.concatenate([self.tail, other.tail])
        head, tail = np.concatenate([self.head, other.head])[: self.lags], tails[max(len(tails) - self.lags, 0) :]
        return Serial(self.lags, self.meat + other.meat + across[0] - across[1] - across[2], head, tail)
