"""A working set of groups: sweeps with Anderson extrapolation, Newton's steps where those crawl, and the gap."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastreg.kernels.l1.groups import group_sweeps
from fastreg.kernels.l1.steps import ROUNDING
from fastreg.problem.factor import cholesky
from fastreg.runtime.threads import checkpoint

_DEPTH = 7  # sweeps between extrapolations
_PATIENCE = 140  # sweeps between Newton's steps
_SINGLE_RANGE = 1e12  # of a length, so that no product or ratio of two leaves the range of a float32
_LARGEST_HESSIAN = 2000
_CHEAP_HESSIAN = 200  # coefficients, up to which Newton's steps cost no more than the sweeps before them


@dataclass(eq=False)
class GroupPenalty:
    """For each unit of alpha. `l1` and `l2` are by column, and group g has the columns from ``starts[g]``."""

    starts: np.ndarray
    weights: np.ndarray
    l1: np.ndarray
    l2: np.ndarray

    def norms(self, w: np.ndarray) -> np.ndarray:
        """Of each group, for w with a row for each column."""
        return np.sqrt(np.add.reduceat(np.einsum("...t,...t->...", w, w), self.starts[:-1], axis=-1))

    def value(self, w: np.ndarray) -> float:
        return float(self.weights @ self.norms(w) + self.l1 @ np.abs(w).sum(axis=1) + self.l2 @ (w * w).sum(axis=1) / 2)

    def pulls(self, gradient: np.ndarray, alpha: float | np.ndarray, noise: np.ndarray) -> np.ndarray:
        """On each group at 0, as a share of what lets it in."""
        excess = np.maximum(np.abs(gradient) - (np.multiply.outer(alpha, self.l1) + noise)[..., None], 0.0)
        return self.norms(excess) / (np.multiply.outer(alpha, self.weights) + 1e-300)

    def columns(self, groups: np.ndarray) -> np.ndarray:
        sizes = np.diff(self.starts)[groups]
        return np.repeat(self.starts[groups] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())

    def on(self, groups: np.ndarray) -> "GroupPenalty":
        columns, starts = self.columns(groups), np.append(0, np.cumsum(np.diff(self.starts)[groups]))
        return GroupPenalty(starts, self.weights[groups], self.l1[columns], self.l2[columns])


class Fit(NamedTuple):
    w: np.ndarray
    residuals: np.ndarray
    gap: float  # relative to the objective
    sweeps: int


@dataclass(eq=False)
class GroupDescent:
    """`lines` are the columns, `y` has a row for each target, and no fit explains the `rest` of their squares."""

    lines: np.ndarray
    blocks: np.ndarray
    penalty: GroupPenalty
    y: np.ndarray
    rest: float
    lengths: np.ndarray  # of the columns

    def suits_single_precision(self) -> bool:
        sizes = np.append(self.lengths[self.lengths > 0], np.abs(self.y).max())
        return bool(sizes.min() > 1 / _SINGLE_RANGE and sizes.max() < _SINGLE_RANGE)

    def _residuals(self, w: np.ndarray) -> np.ndarray:
        return self.y - w.T.astype(self.lines.dtype, copy=False) @ self.lines

    def solve(self, w: np.ndarray, alpha: float, tol: float, max_iter: int, polish: bool) -> Fit:
        """With `polish`, exact steps finish."""
        penalty, w, sweeps = self.penalty, w.copy(), 0
        residuals, scratch = self._residuals(w), np.zeros((3, len(self.y), self.blocks.shape[1]))
        past, past_residuals = np.empty((_DEPTH, *w.shape)), np.empty((_DEPTH, *residuals.shape))
        active, noise = np.arange(penalty.weights.size), self.noise(w)
        while True:
            checkpoint()
            if sweeps:
                descent = self.lines @ residuals.T.astype(self.lines.dtype, copy=False)
                gap, pulls = self.gap(w, residuals, alpha, noise if sweeps < _PATIENCE else self.noise(w), descent)
                if gap <= tol and polish and np.count_nonzero(w) <= _CHEAP_HESSIAN:
                    w, polish = self._newton(w, alpha), False
                    residuals = self._residuals(w)
                    continue
                if gap <= tol or sweeps >= max_iter:
                    return Fit(w, residuals, gap, sweeps)
                active = np.flatnonzero((pulls > 1) | (penalty.norms(w) > 0))
            rounds = min(_DEPTH, max_iter - sweeps)
            group_sweeps(
                self.lines, self.blocks, penalty.starts, active, penalty.weights, penalty.l1, penalty.l2, alpha,
                w, residuals, scratch, past[:rounds], past_residuals,
            )  # fmt: skip
            sweeps += rounds
            if sweeps % _PATIENCE == 0:
                w = self._newton(w, alpha)
                residuals = self._residuals(w)
            elif rounds == _DEPTH and (mix := _anderson(past_residuals)) is not None:
                trial = np.einsum("k,kjt->jt", mix, past[1:]), np.einsum("k,kti->ti", mix, past_residuals[1:])
                if (trial[0][w == 0] == 0).all() and self._value(*trial, alpha) < self._value(w, residuals, alpha):
                    w, residuals = trial

    def _value(self, w: np.ndarray, residuals: np.ndarray, alpha: float) -> float:
        return (np.vdot(residuals, residuals) + self.rest) / 2 + alpha * self.penalty.value(w)

    def noise(self, w: np.ndarray) -> np.ndarray:
        """The rounding error of each column's gradient."""
        size = np.sqrt(np.vdot(self.y, self.y) + self.rest) + self.lengths @ np.abs(w).max(axis=1)
        return ROUNDING * self.lengths * size

    def gap(
        self, w: np.ndarray, residuals: np.ndarray, alpha: float, noise: np.ndarray, descent: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The L2 term counts as more rows. Dividing the residuals by the largest pull makes them a dual point."""
        penalty = self.penalty
        gradient, curved = descent - alpha * penalty.l2[:, None] * w, penalty.l2 @ (w * w).sum(axis=1)
        pulls = penalty.pulls(gradient, alpha, noise)
        share, squares = 1 / max(pulls.max(), 1.0), np.vdot(residuals, residuals) + self.rest + alpha * curved
        kinked = alpha * (penalty.value(w) - curved / 2)
        gap = (1 - share) ** 2 * squares / 2 + kinked - share * np.vdot(gradient, w) - noise @ np.abs(w).sum(axis=1)
        return max(gap, 0.0) / (squares / 2 + kinked or 1.0), pulls

    def _newton(self, w: np.ndarray, alpha: float) -> np.ndarray:
        """Steps on the coefficients that are not 0, where the objective is smooth."""
        penalty, best = self.penalty, self._value(w, self._residuals(w), alpha)
        owners = np.repeat(np.arange(penalty.weights.size), np.diff(penalty.starts))
        for _ in range(10):
            columns, targets = np.nonzero(w)
            if not 0 < columns.size <= _LARGEST_HESSIAN:
                break
            groups, values, lines = owners[columns], w[columns, targets], self.lines[columns]
            norms = penalty.norms(w)[groups]
            bend, unit = alpha * penalty.weights[groups] / norms, values / norms
            slope = np.einsum("ji,ji->j", lines, self._residuals(w)[targets]) - bend * values
            slope -= alpha * (penalty.l1[columns] * np.sign(values) + penalty.l2[columns] * values)
            hessian = lines @ lines.T * np.equal.outer(targets, targets)
            hessian += np.diag(bend + alpha * penalty.l2[columns])
            hessian -= np.outer(bend * unit, unit) * np.equal.outer(groups, groups)
            if (factor := cholesky(hessian, 1e-14 * hessian.diagonal())) is None:
                break
            step, before = np.zeros(w.shape), best
            step[columns, targets] = factor.solve(slope[None])[0]
            for share in 0.5 ** np.arange(30):
                trial = w + share * step
                trial[(trial * w < 0) & (penalty.l1[:, None] > 0)] = 0.0
                trial[(np.add.reduceat((trial * w).sum(axis=1), penalty.starts[:-1]) * penalty.weights < 0)[owners]] = (
                    0.0
                )
                if (value := self._value(trial, self._residuals(trial), alpha)) <= best * (1 + 1e-15):
                    w, best = trial, value
                    break
            if not best < before * (1 - 1e-14):
                break
        return w


def _anderson(iterates: np.ndarray) -> np.ndarray | None:
    """The weights, summing to 1, that make the iterates' differences shortest."""
    steps = (iterates[1:] - iterates[:-1]).reshape(len(iterates) - 1, -1)
    gram = steps @ steps.T
    if not gram.diagonal().all():
        return None
    mix = np.linalg.solve(gram + 1e-12 * np.diag(gram.diagonal()), np.ones(len(gram)))
    return mix / mix.sum()
