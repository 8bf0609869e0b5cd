"""The one working-set loop, for every loss and for groups.

Several alphas are solved on the set, and then one pass over X checks the KKT conditions of all the other columns for
all of them. Where they hold, the set's certificate is that of the whole problem. As in the strong rules, columns join
the set on their extrapolated gradients. One fit is a short path. An item is a column, or a group of columns.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.kernels.l1.workspace import EARLIER, GAP, SMOOTH_PART, STEPS, SWEEPS, Goal, Path
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control
from fastreg.problem.result import Certificate
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.progress import progress_bar
from fastreg.solvers.l1.batched import follow
from fastreg.solvers.l1.gram import MAX_SWEEPS
from fastreg.solvers.l1.items import Items
from fastreg.solvers.l1.points import MOST_WAYPOINTS, PASS_SCORES, PathIterates, next_batch
from fastreg.solvers.l1.stepper import HessianStepper
from fastreg.solvers.l1.working_set import LARGEST_HESSIAN, WorkingSet
from fastreg.solvers.plan import Plan, Route, StartFrom
from fastreg.solvers.plan.columns import outgrows_the_kernel
from fastreg.solvers.plan.conditions import may_separate, tol_bounds_decrement
from fastreg.solvers.smooth.newton import MAX_ITER, NewtonExit
from fastreg.solvers.smooth.objective import Objective

_LARGEST_FALLBACK = 4000  # coordinates; past this, even LAPACK's factor costs more than sweeps would
_WHOLE_BATCH = 25  # alphas in one call where no column needs a check, which is often enough for a progress bar
_MARGIN = 0.1  # a column joins the working set when its gradient is within this share of its penalty
_GROWTH = 96  # columns that may join at once, or as many as are in use
_MANY_VIOLATORS = 2  # with this many times more KKT violators than may join, the next check is sure to fail
_IDLE_SHARE = 0.25  # when this share of the working set is idle, it is worth copying to drop those columns
_ROUGH = 1e-2  # a gap that is enough to choose the next columns by
_PATIENCE = 60  # after this many Newton steps, a fit that has a fallback takes it
_REUSE = 4.0  # fits on a path that one Hessian usually serves
_QUADRATIC_REUSE = 20.0  # fits on a path that one Hessian serves under squared loss, where it never goes stale


class _Check(NamedTuple):
    alpha: float
    gradient: np.ndarray  # of all columns there


class ColumnPath:
    """Follows multiples of the objective's penalty, each from wherever it last stopped."""

    def __init__(
        self,
        objective: Objective,
        x: np.ndarray,
        control: Control,
        plan: Plan,
        history: History | None,
        *,
        single: bool,
    ) -> None:
        """A `single` fit is solved more closely than the points of a path, where that costs little."""
        assert isinstance(objective.source, Rows)
        self.objective, self.data, self.control, self.history = objective, objective.source, control, history
        self.items, self.single = Items(objective), single
        self.whole = plan.start is StartFrom.ALL_COLUMNS
        self.fallback = plan.fallback
        self.tol_bounds_decrement = tol_bounds_decrement(objective.problem, control)
        self.tol = control.tol**2 if self.tol_bounds_decrement else control.tol
        self.set = WorkingSet(objective, self.items, x, whole=self.whole)
        self.limit = control.limit(MAX_SWEEPS if objective.loss.quadratic else MAX_ITER)
        self.smooth_part = math.nan  # of the objective, at the last fit
        self.fallback_exit: NewtonExit | None = None  # the last fit, if it fell back
        self._hard = may_separate(objective.problem)  # whether every fit from now on takes the fallback
        self._last: _Check | None = None  # the last check of all columns
        self._before: _Check | None = None  # an earlier one, from which the gradients are carried ahead
        self._failed: np.ndarray | None = None  # each item's largest ratio, if the last check failed

    def entry_guess(self) -> float:
        """The largest alpha at which the present gradient would move a penalised coefficient."""
        return self.items.entry_strength(self._last_check().gradient)

    def solve(self, alphas: np.ndarray, waypoints: int = 0, most: float = math.inf) -> PathIterates:
        """The objective's points at `alphas`, best given in falling order, until over the `most` columns are in use.

        The first few may be mere `waypoints`, which are solved roughly, and with no care for a few missing columns.
        """
        out = PathIterates(
            np.zeros((alphas.size, self.objective.l1.size)), np.empty(alphas.size), np.zeros(alphas.size)
        )
        done = 0
        with progress_bar(alphas.size > MOST_WAYPOINTS + 1, total=alphas.size, unit=" fits") as advance:
            while done < alphas.size:
                if done < waypoints and self._passes_are_faster():  # which need no waypoints
                    done, self._hard = waypoints, True
                if self.whole:
                    batch = alphas[done : waypoints if done < waypoints else done + _WHOLE_BATCH]
                    path = self._solve_on_set(batch, rough=done < waypoints)
                    passed, self._last = batch.size, None
                else:
                    batch = alphas[done : done + 1] if done < waypoints else self._next_batch(alphas[done:])
                    path, passed = self._solve_and_check(batch, waypoint=done < waypoints)
                steps = path.report[SWEEPS if self.objective.loss.quadratic else STEPS]
                out.n_iter[done : done + batch.size] += np.maximum(steps, 1)
                if passed == 0 and out.n_iter[done] >= self.limit:  # give up on it, with a bound that always holds
                    passed, path.report[GAP, 0] = 1, 1.0
                self.set.write(path.solutions[:passed], out.coefs[done : done + passed])
                out.gaps[done : done + passed] = path.report[GAP, :passed]
                self.set.accept(path, passed)
                self.smooth_part = path.report[SMOOTH_PART, -1]
                done += passed
                advance(passed)
                if passed and most < math.inf and self.objective.columns_in_use(out.coefs[done - 1]) > most:
                    return PathIterates(*(each[:done] for each in out))
        return out

    def _next_batch(self, alphas: np.ndarray) -> np.ndarray:
        """A check of dense X waits for memory or for Python, so that twice the usual scores cost little more.

        A longer batch needs a larger set, though, which outweighs that on sparse X and for the slow sweeps of groups.
        """
        is_longer = not (self.data.design.shape.sparse or self.items.grouped)
        return next_batch(alphas, len(self.set.x), 2 * PASS_SCORES if is_longer else PASS_SCORES)

    def _solve_and_check(self, batch: np.ndarray, *, waypoint: bool) -> tuple[Path, int]:
        """The fits on the set, and how many of them hold for all columns before the first that does not."""
        many_left_out = self._choose(batch[-1])
        rough = waypoint or (many_left_out and batch.size == 1)
        path = self._solve_on_set(batch, rough=rough)
        gradients = self._gradients(path.slopes)
        self._before = _Check(batch[0], gradients[0]) if batch.size > 1 else self._last
        self._last = _Check(batch[-1], gradients[-1])
        passed, failed = self.items.check(gradients, batch, self.set.members, self.set.noise)
        self._failed = failed if passed < batch.size else None
        if rough:
            passed = int(waypoint and (passed or not many_left_out))
        return path, passed

    def _gradients(self, slopes: np.ndarray) -> np.ndarray:
        """Fits × scores × columns, from one pass over X."""
        flat = slopes.reshape(-1, slopes.shape[2])[:, : self.data.n_rows]
        found = self.data.design.correlations(flat, self.objective.shift[: self.objective.d], self.data.n_jobs)
        if self.items.grouped:
            found /= self.items.unit
        return np.ascontiguousarray(found).reshape(*slopes.shape[:2], self.objective.d)

    def _last_check(self) -> _Check:
        if self._last is None:
            self._last = _Check(math.nan, self._gradients(self.set.slopes_at(self.set.x)[None])[0])
        return self._last

    def _choose(self, alpha: float) -> bool:
        """Bring in the items that failed the last check, and those likely to enter by `alpha`.

        Returns whether so many were turned away that the next check is sure to fail too.
        """
        last, gradient = self._last_check()
        before, earlier = self._before or self._last_check()
        ahead = min((alpha - last) / (last - before), 2.0) if alpha < last < before else 0.0
        ratios = self.items.ratios(gradient, alpha, self.set.noise, earlier, ahead)
        members, used = self.set.members, self.set.in_use()
        # A group's gradient sums over its columns, so it strays less from its forecast.
        threshold = 1 - _MARGIN * math.sqrt(self.items.count / (self.objective.d or 1))
        kept = used | (ratios[members] > threshold)
        if self._failed is not None:
            failed = np.flatnonzero(self._failed > 1)
            ratios[failed] = 1e100 * np.minimum(self._failed[failed], 1e100)  # ahead of any forecast
        ratios[members] = 0.0
        entering = np.flatnonzero(ratios > threshold)
        most = max(_GROWTH * self.items.count // (self.objective.d or 1), int(np.count_nonzero(used)), _GROWTH // 3)
        many_left_out = bool(np.count_nonzero(ratios[entering] > 1) > _MANY_VIOLATORS * most)
        if entering.size > most:
            entering = np.sort(entering[np.argpartition(ratios[entering], -most)[-most:]])
        drops = np.count_nonzero(~kept) > _IDLE_SHARE * kept.size and (self._failed is None or alpha != last)
        if entering.size or drops:
            self.set.change(entering, kept if drops else None)
        return many_left_out

    def _goal(self, *, rough: bool, has_fallback: bool) -> Goal:
        tol, quadratic = self.tol, self.objective.loss.quadratic
        if quadratic:
            # Sparse columns overlap so little that sweeps stay quick as their number grows.
            gain_tol, reuse = tol, _REUSE if self.single or self.data.design.shape.sparse else _QUADRATIC_REUSE
        else:
            gain_tol, reuse = (self.control.tol**2, 1.0) if self.single else (min(tol, self.control.tol**1.5), _REUSE)
        # Under L1 alone the gap far overstates f − f*. With an L2 term it does not, so like accuracy needs less.
        if self.objective.penalty.l2 and not self.tol_bounds_decrement:
            tol /= 10
        # The Hessian of groups holds for one step, and a factor with an L2 term for one alpha.
        if self.items.grouped or (quadratic and self.objective.penalty.l2):
            reuse = 1.0
        if rough:
            tol = gain_tol = max(tol, _ROUGH)
        steps = min(self.limit, _PATIENCE) if has_fallback or self.fallback is Route.NEWTON else self.limit
        sweeps = self.limit if quadratic else self.limit * MAX_SWEEPS
        return Goal(tol, gain_tol, steps, sweeps, LARGEST_HESSIAN, reuse, self.single and not rough)

    def _has_fallback(self) -> bool:
        return self.fallback is Route.PASSES and self.set.x.size <= _LARGEST_FALLBACK

    def _passes_are_faster(self) -> bool:
        """Along a path, alphas share their Hessian. One fit repays it only on dense X with most columns in the set."""
        if not self._has_fallback():
            return False
        shape = self.set.shape
        if self.single and (shape.sparse or 2 * shape.columns < self.objective.d):
            return False
        return outgrows_the_kernel(self.objective.loss, shape, int(np.count_nonzero(self.set.x)))

    def _solve_on_set(self, alphas: np.ndarray, *, rough: bool) -> Path:
        """Follow `alphas` with the other columns held at 0."""
        has_fallback = self._has_fallback()
        path = self.set.new_path(alphas, with_slopes=not self.whole)
        goal = self._goal(rough=rough, has_fallback=has_fallback)
        tol, self.fallback_exit = max(self.tol, goal.tol), None
        if (has_fallback and self._hard) or self._passes_are_faster():
            self._solve_by_fallback(path, 0, tol, goal.polish)
            return path
        while not self.set.advance(path, goal, self.history):
            stopped = self.set.done - 1
            limited = self.control.max_iter is not None and path.report[[STEPS, SWEEPS], stopped].max() >= self.limit
            if has_fallback and not limited and not path.report[GAP, stopped] <= tol:
                self._hard = True
                self._solve_by_fallback(path, stopped, tol, goal.polish)
                break
        return path

    def _solve_by_fallback(self, path: Path, first: int, tol: float, polish: bool) -> None:
        """The fallback, for the fits from the `first` on. It can certify by a decrement, and detect separation."""
        whole, columns, start = self.objective, self.set.columns, self.set.x
        penalty = whole.penalty.on(columns)
        part = Objective(replace(whole.problem, training=Training(self.data.select(columns)), penalty=penalty))
        shift = whole.shift[columns]
        x = part.pack(start[:, 1:], start[:, 0] + whole.shift[-1] - np.einsum("ij,j", start[:, 1:], shift))
        history, limit = self.history or History("", False), self.control.limit(MAX_ITER)
        outcomes = follow(
            HessianStepper(part, tol, polish=polish), penalty, path.alphas[first + EARLIER :], x, limit, history
        )
        for t, outcome in enumerate(outcomes, first):
            coef, intercept = part.unpack(outcome.point.x)
            level = (intercept - whole.shift[-1] + np.einsum("ij,j", coef, shift)) * whole.fit_intercept
            path.solutions[t] = path.guides[t + EARLIER] = np.column_stack([level, coef])
            path.report[GAP, t] = math.inf if outcome.unbounded else outcome.certificate.value
            path.report[[STEPS, SWEEPS], t] += outcome.n_iter
            path.report[SMOOTH_PART, t] = outcome.point.value
            slopes = self.set.slopes_at(path.solutions[t])
            if len(path.slopes):
                path.slopes[t] = slopes
        self.fallback_exit = outcomes[-1]

    def certificate(self, gap: float) -> Certificate:
        """Of the last fit."""
        return Certificate(self.fallback_exit.certificate.kind if self.fallback_exit else "duality_gap", gap, self.tol)
