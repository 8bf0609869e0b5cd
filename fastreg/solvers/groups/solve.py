"""A path of the group penalty: several alphas on a working set of groups, then one pass to check all the others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastreg.design.lines import as_array
from fastreg.kernels.l1.steps import ROUNDING
from fastreg.kernels.simd import padded
from fastreg.problem.factor import GRAM_NOISE, pivoted_cholesky, triangular_solve
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Fits, Result, Solution
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import parallel_map, serial_blas
from fastreg.solvers import plan
from fastreg.solvers.groups.descent import Fit, GroupDescent, GroupPenalty
from fastreg.solvers.l1.forms import GramForm
from fastreg.solvers.l1.screening import approach
from fastreg.solvers.l1.solve import MAX_ITER, form_for, path_warning

Trail = list[tuple[float, np.ndarray]]  # the alphas solved last, with their solutions

_CACHED_VALUES = 100_000  # of a working set; a larger one leaves the second-level cache
_SINGLE_TOL, _SINGLE_SWEEPS = 1e-5, 100  # single precision reaches no smaller gap, and a fit that takes longer is hard
_BATCH, _BATCH_RANGE = 8, 0.5  # alphas checked in one pass, and the least ratio of the last to the first
_NEAR = 0.9  # a group joins at this share of the pull that lets it in
_GROWTH = 32  # groups that may join at once, or as many as are in use
_ALL_PENALISED_ARE_ZERO = 1e100


class GroupPath:
    """Columns are sorted by group, and measured in the units that the penalty sees."""

    def __init__(self, problem: Problem, control: Control, *, polish: bool = False) -> None:
        """With `polish`, for one fit and not a path."""
        self.polish = polish
        self.control, self.form = control, form_for(problem, columns=plan.groups_on_columns(problem))
        scaling = self.scaling = self.form.scaling
        penalty, d = problem.penalty.for_mean(scaling.weight_sum), scaling.scale.size
        l1, l2 = penalty.weights(scaling.variance)
        labels = np.arange(d) if penalty.groups is None else penalty.groups
        self.order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        self.unit = np.sqrt(penalty.units(scaling.variance))
        factors = 1.0 if penalty.factor is None else np.bincount(labels, penalty.factor) / sizes
        by_column = (l1 / self.unit)[self.order], (l2 / self.unit**2)[self.order]
        self.penalty = GroupPenalty(
            np.append(0, np.cumsum(sizes)), penalty.group * np.sqrt(sizes) * factors, *by_column
        )
        if isinstance(self.form, GramForm):  # D rows with the same products stand in for the N
            with serial_blas():
                factor = pivoted_cholesky(self.form.gram[:, :d], np.full(d, GRAM_NOISE / 10))
                self.root = factor.in_units().T * (scaling.scale / self.unit)[:, None]
                rotated = (self.form.correlations[:, factor.kept] / factor.scale).T
                self.y = np.ascontiguousarray(triangular_solve(factor.upper, rotated, transpose=True).T)
            self.rest = max(self.form.yy.sum() - np.vdot(self.y, self.y), 0.0)
        else:
            self.y, self.rest = self.form.y, 0.0
        self.lengths = (np.sqrt(scaling.mean_square) / self.unit)[self.order]
        self.noise = ROUNDING * self.lengths * np.sqrt(np.vdot(self.y, self.y) + self.rest)
        self.w, self._held = np.zeros((d, len(self.y))), dict[int, tuple[np.ndarray, np.ndarray]]()
        self.gradients, self.alphas = self._gradients(self.y[None]), np.empty(0)

    def _gradients(self, residuals: np.ndarray) -> np.ndarray:
        """Alphas × columns × targets, from one pass."""
        flat = residuals.reshape(len(residuals) * len(self.y), -1)
        found = flat @ self.root.T if isinstance(self.form, GramForm) else self.form.gradients(flat) / self.unit
        return found.take(self.order, axis=1).reshape(len(residuals), len(self.y), -1).transpose(0, 2, 1)

    def _descent(self, groups: np.ndarray) -> GroupDescent:
        form, penalty = self.form, self.penalty.on(groups)
        new = np.array([g for g in groups.tolist() if g not in self._held], dtype=np.int64)
        if new.size:
            columns = self.order[self.penalty.columns(new)]
            if isinstance(form, GramForm):
                lines = self.root[columns]
            else:
                lines = as_array(form.data.design.gather(columns, self.scaling.shift, form.root, self.unit))
                lines -= np.outer((self.scaling.centre - self.scaling.shift)[columns] / self.unit[columns], form.root)
            for g, own in zip(new.tolist(), np.split(lines, self.penalty.on(new).starts[1:-1]), strict=True):
                self._held[g] = own, own @ own.T
        blocks = np.zeros((penalty.l1.size, padded(np.diff(penalty.starts).max())))
        for g, first in zip(groups.tolist(), penalty.starts.tolist(), strict=False):
            block = self._held[g][1]
            blocks[first : first + len(block), : len(block)] = block
        lines = np.ascontiguousarray(np.concatenate([self._held[g][0] for g in groups.tolist()]))
        return GroupDescent(lines, blocks, penalty, self.y, self.rest, self.lengths[self.penalty.columns(groups)])

    def _choose(self, alpha: float, failed: np.ndarray) -> np.ndarray:
        known, gradient = self.alphas, self.gradients[-1]
        if known.size > 1 and alpha < known[-1] < known[0]:
            gradient = gradient + min((alpha - known[-1]) / (known[-1] - known[0]), 2.0) * (
                gradient - self.gradients[0]
            )
        pulls, used = self.penalty.pulls(gradient, alpha, self.noise), failed | (self.penalty.norms(self.w) > 0)
        pulls[used] = 0.0
        strongest = np.argsort(-pulls)[: max(_GROWTH, np.count_nonzero(used))]
        used[strongest[pulls[strongest] > _NEAR]] = True
        used[strongest[0]] |= not used.any()
        return np.flatnonzero(used)

    def _on_set(self, descent: GroupDescent, columns: np.ndarray, alphas: np.ndarray, trail: Trail) -> list[Fit]:
        """The fits at `alphas`, and the gradients of all columns there.

        Sweeps over many columns wait for memory, so they first read them in single precision.
        """
        tol, large = self.control.tol, descent.lines.size > _CACHED_VALUES
        if large and tol >= _SINGLE_TOL and not self.polish and descent.suits_single_precision():
            rough = self._follow(replace(descent, lines=descent.lines.astype(np.float32)), alphas, trail, 0.9 * tol)
            residuals = self.y - np.tensordot(np.array([fit.w for fit in rough]), descent.lines, (1, 0))
            self.gradients, self.alphas = self._gradients(residuals), alphas
            each = zip(rough, residuals, alphas.tolist(), self.gradients[:, columns], strict=True)
            found = [
                Fit(fit.w, own, descent.gap(fit.w, own, alpha, descent.noise(fit.w), gradient)[0], fit.sweeps)
                for fit, own, alpha, gradient in each
            ]
            if all(fit.gap <= tol for fit in found):
                return found
        found = self._follow(descent, alphas, trail, tol)
        self.gradients, self.alphas = self._gradients(np.array([fit.residuals for fit in found])), alphas
        return found

    def _follow(self, descent: GroupDescent, alphas: np.ndarray, trail: Trail, tol: float) -> list[Fit]:
        """On a large set, two alphas at a time start from the same trail, so that two threads can work."""
        found, step = list[Fit](), 2 if descent.lines.size > _CACHED_VALUES else 1
        limit = self.control.limit(MAX_ITER)
        limit = min(limit, _SINGLE_SWEEPS) if descent.lines.dtype == np.float32 else limit

        def solve(alpha: float) -> Fit:
            start = _forecast(trail, alpha, descent.penalty)
            return descent.solve(start, alpha, tol, limit, self.polish and alpha == 1)

        for first in range(0, alphas.size, step):
            some = alphas[first : first + step].tolist()
            found += parallel_map(solve, some, self.control.n_jobs)
            trail = [*trail, *zip(some, (fit.w for fit in found[first:]), strict=True)][-3:]
        return found

    def _points(self, alphas: np.ndarray) -> Iterator[tuple[np.ndarray, float, int]]:
        done, failed, trail = 0, np.zeros(self.penalty.weights.size, dtype=bool), [(0.0, self.w)]
        while done < alphas.size:
            batch = alphas[done : done + _BATCH]
            batch = batch[: max(1, np.count_nonzero(batch >= _BATCH_RANGE * batch[0]))]
            groups = self._choose(batch[-1], failed)
            columns = self.penalty.columns(groups)
            found = self._on_set(self._descent(groups), columns, batch, [(alpha, w[columns]) for alpha, w in trail])
            entering = self.penalty.pulls(self.gradients, batch, self.noise) > 1
            entering[:, groups] = False
            passed = int(entering.any(axis=1).argmax()) if entering.any() else batch.size
            for alpha, (w, _, gap, sweeps) in zip(batch[:passed].tolist(), found, strict=False):
                self.w = np.zeros(self.w.shape)
                self.w[columns], trail = w, [*trail[-2:], (alpha, self.w)]
                yield self.w, gap, sweeps
            failed[:] = entering.any(axis=0)
            failed[groups] = passed < batch.size
            done += passed

    def entry(self) -> float:
        """The alpha below which the first penalised group leaves zero."""
        penalised = self.penalty.weights > 0
        if not penalised.all() and not self.w.any():
            with serial_blas():
                list(self._points(np.array([_ALL_PENALISED_ARE_ZERO])))
        gradient = self.gradients[-1]
        high = (self.penalty.norms(gradient)[penalised] / self.penalty.weights[penalised]).max(initial=0.0)
        low = 0.0 if self.penalty.l1.any() else high
        while high - low > 1e-13 * high:
            middle = (low + high) / 2
            enters = (self.penalty.pulls(gradient, middle, 0 * self.noise)[penalised] > 1).any()
            low, high = (middle, high) if enters else (low, middle)
        return float(high)

    def follow(self, alphas: np.ndarray) -> Fits:
        coefs, (gaps, sweeps) = np.zeros((alphas.size, *self.w.T.shape)), np.zeros((2, alphas.size))
        with serial_blas(), progress_bar(True, total=alphas.size, unit=" fits") as advance:
            for k, (w, gaps[k], sweeps[k]) in enumerate(self._points(alphas)):
                used = np.flatnonzero(w.any(axis=1))
                coefs[k][:, self.order[used]] = w[used].T / self.unit[self.order[used]]
                advance(1)
        intercepts, tol = self.scaling.y_centre - np.einsum("atj,j->at", coefs, self.scaling.centre), self.control.tol
        return Fits(coefs, intercepts, gaps, gaps <= tol, sweeps.astype(np.int64), path_warning(gaps, tol))


def _forecast(trail: Trail, alpha: float, penalty: GroupPenalty) -> np.ndarray:
    """On along the parabola through the last three solutions. A group that would turn round stays as it is."""
    last, w = trail[-1]
    if len(trail) < 2 or not trail[-2][0] > last > alpha:
        return w
    before, earlier = trail[-2]
    slope, step = (w - earlier) / (last - before), max(alpha - last, 2 * (last - before))
    if len(trail) > 2 and trail[-3][0] > before:
        bend = (slope - (earlier - trail[-3][1]) / (before - trail[-3][0])) / (last - trail[-3][0])
        slope = slope + (step + last - before) * bend * (trail[-3][1] != 0)
    ahead = (w + step * slope) * (w != 0)
    onward = np.add.reduceat((ahead * w).sum(axis=1), penalty.starts[:-1]) > 0
    return np.where(np.repeat(onward, np.diff(penalty.starts))[:, None], ahead, w)


def solve_groups(problem: Problem, control: Control) -> Solution:
    path = GroupPath(problem, control, polish=True)
    fits = path.follow(approach(path.entry()))
    gap, sweeps = float(fits.gaps[-1]), max(int(fits.n_iter[-1]), 1)
    certificate = Certificate("duality_gap", gap, control.tol)
    result = Result(
        "cd", gap <= control.tol, sweeps, certificate, "Block coordinate descent on working sets of groups."
    )
    warnings = path_warning(fits.gaps[-1:], control.tol)
    return Solution(fits.coefs[-1].copy(), fits.intercepts[-1], result, warnings, attributes={"dual_gap_": gap})
