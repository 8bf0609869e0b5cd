"""Follow an L1 path on a working set of columns, for any loss.

Several alphas are solved on the set, and then one pass over X checks all the other columns for all of them. Where
none would enter, the set's certificate is that of the whole problem.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastreg.kernels.l1.steps import forecast_pulls, screen
from fastreg.problem.penalty import pulls
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import serial_blas

_BATCH = 8  # alphas checked in one pass over X
_BATCH_RANGE = 0.5  # the least ratio of the last of them to the first; past that, forecasts are poor
_NEAR = 0.9  # a column joins the working set at this share of the pull that lets it in
_GROWTH = 96  # columns that may join at once, or as many as are in use
_CROWD = 2  # times as many columns as may join
_ROUGH = 1e-2  # a gap that is enough to choose the next columns by
_APPROACH_RATIO, _APPROACH_STEPS = 2.5, 12


class Points(NamedTuple):
    """Solutions at several alphas, with their certificates' values and their iterations."""

    coefs: np.ndarray
    gaps: np.ndarray
    sweeps: np.ndarray


class WorkingSet(ABC):
    """``columns[slot]`` is a column of X, and ``slots[column]`` its slot or −1."""

    width: int  # of a solution of the whole problem

    def __init__(self, scale: np.ndarray, l1: np.ndarray, box: np.ndarray, max_iter: int) -> None:
        """`l1` is the penalty for each unit of alpha, on the columns divided by `scale`."""
        self.scale, self.l1, self.box, self.max_iter = scale, l1, box, max_iter
        self.columns, self.slots = np.empty(0, dtype=np.int64), np.full(scale.size, -1, dtype=np.int64)
        self._gradients, self._gradient_alphas = np.empty((0, scale.size)), np.empty(0)
        self._ratios = np.zeros(scale.size)

    @abstractmethod
    def current(self) -> np.ndarray:
        """The solution that the set holds now, as a row of `Points.coefs`."""

    @abstractmethod
    def restart(self, coefs: np.ndarray) -> None:
        """Hold this one instead."""

    @abstractmethod
    def in_use(self) -> np.ndarray:
        """Which slots must keep their columns."""

    @abstractmethod
    def changed(self, slots: np.ndarray) -> None:
        """These slots, some of them new, have other columns now, with coefficients of 0."""

    @abstractmethod
    def solve_on_set(self, alphas: np.ndarray, least_tol: float) -> Points:
        """Follow `alphas` with the other columns held at 0, to the set's own tolerance or to a looser `least_tol`."""

    @abstractmethod
    def gradients(self, coefs: np.ndarray) -> np.ndarray:
        """Minus the loss's gradient at each of those solutions, for all columns, from one pass."""

    @abstractmethod
    def write(self, coefs: np.ndarray, out: np.ndarray) -> None:
        """Put those solutions into rows of zeros, as solutions of the whole problem."""

    @abstractmethod
    def noise(self) -> float:
        """The rounding error of a gradient over `scale`."""

    def include(self, entering: np.ndarray, idle: np.ndarray | bool = False) -> None:
        """Add the `entering` columns. They take over `idle` slots that are not in use first."""
        old = self.columns.size
        free = np.flatnonzero(idle & ~self.in_use())[: entering.size]
        slots = np.concatenate([free, np.arange(old, old + entering.size - free.size)])
        self.slots[self.columns[free]] = -1
        self.columns = np.append(self.columns, entering[free.size :])
        self.columns[slots], self.slots[entering] = entering, slots
        self.changed(slots)

    def last_gradient(self) -> np.ndarray:
        if not len(self._gradients):
            with serial_blas():
                self._gradients = np.ascontiguousarray(self.gradients(self.current()[None]))
        return self._gradients[-1]

    def solve(self, alphas: np.ndarray, waypoints: int = 0) -> Points:
        """The solutions of the whole problem at `alphas`, best given in falling order.

        The first few may be mere `waypoints`, which are solved roughly, and with no care for a few missing columns.
        """
        out = Points(np.zeros((alphas.size, self.width)), np.empty(alphas.size), np.zeros(alphas.size))
        done = 0
        with serial_blas(), progress_bar(alphas.size > _APPROACH_STEPS + 1, total=alphas.size, unit=" fits") as advance:
            while done < alphas.size:
                batch = alphas[done : done + (1 if done < waypoints else _BATCH)]
                batch = batch[: max(1, np.count_nonzero(batch >= _BATCH_RANGE * batch[0]))]
                noise = self.noise() + 1e-300
                crowded = self._choose_columns(batch[-1], noise)
                rough = done < waypoints or (crowded and batch.size == 1)
                points = self.solve_on_set(batch, _ROUGH if rough else 0.0)
                self._gradients, self._gradient_alphas = np.ascontiguousarray(self.gradients(points.coefs)), batch
                passed = screen(self._gradients, self.scale, self.l1, self.box, self.slots, batch, noise, self._ratios)
                if rough:
                    passed = int(done < waypoints and (passed or not crowded))
                out.sweeps[done : done + batch.size] += points.sweeps
                if passed == 0 and out.sweeps[done] >= self.max_iter:  # give up on it, with a bound that always holds
                    passed, points.gaps[0] = 1, 1.0
                advance(passed)
                self.write(points.coefs[:passed], out.coefs[done : done + passed])
                out.gaps[done : done + passed] = points.gaps[:passed]
                done += passed
                if passed < batch.size:
                    self.restart(points.coefs[passed])
        return out

    def _choose_columns(self, alpha: float, noise: float) -> bool:
        """Bring in the columns that failed the last check, and those likely to enter by `alpha`.

        Returns whether so many were turned away that the next check is sure to fail too.
        """
        known, gradient = self._gradient_alphas, self.last_gradient()
        ahead, ratios = 0.0, np.empty(gradient.size)
        if known.size > 1 and alpha < known[-1] < known[0]:  # gradients are piecewise linear in alpha, or nearly
            ahead = min((alpha - known[-1]) / (known[-1] - known[0]), 2.0)
        penalty = self.scale, self.l1, self.box
        forecast_pulls(self._gradients[0], gradient, ahead, *penalty, alpha, noise, self._ratios, ratios)
        wanted = np.flatnonzero(ratios > _NEAR)
        entering = wanted[self.slots[wanted] < 0]
        most = max(_GROWTH, int(np.count_nonzero(self.in_use())))
        crowded = bool(np.count_nonzero(ratios[entering] > 1) > _CROWD * most)
        if entering.size > most:
            entering = np.sort(entering[np.argpartition(ratios[entering], -most)[-most:]])
        if entering.size:
            self.include(entering, ratios[self.columns] < _NEAR)
        return crowded


def entry_strength(gradient: np.ndarray, l1: np.ndarray, box: np.ndarray) -> float:
    """The largest alpha at which minus the `gradient` would move a penalised coefficient off zero."""
    pull, penalised = pulls(gradient, box), l1 > 0
    return float((pull[penalised] / l1[penalised]).max(initial=0.0))


def approach(entry: float) -> np.ndarray:
    """A short path down to an alpha of 1. From a cold start, far too many columns would enter at once."""
    if entry <= 1:
        return np.ones(1)
    steps = min(int(np.log(entry) / np.log(_APPROACH_RATIO)), _APPROACH_STEPS)
    return np.geomspace(entry, 1.0, steps + 2)[1:]
