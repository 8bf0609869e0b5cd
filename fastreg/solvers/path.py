"""The path driver: one problem at many strengths of its penalty, each solved from the one before."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastreg.problem.losses.base import WithParameter
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, PathSolution, Result, Solution
from fastreg.solvers import plan
from fastreg.solvers.bounded import Anchored
from fastreg.solvers.compacted import Compacted
from fastreg.solvers.excluded import Excluded
from fastreg.solvers.l1.condensed import Condensed
from fastreg.solvers.l1.constrained import BOUND_TOL, meet_bound
from fastreg.solvers.l1.forms import GramForm
from fastreg.solvers.l1.points import with_gaps
from fastreg.solvers.l1.proximal import proximal_entry
from fastreg.solvers.l1.relax import relaxed
from fastreg.solvers.l1.solve import gram_paths, lasso_path
from fastreg.solvers.plan import Route, StartFrom
from fastreg.solvers.plan.columns import for_proximal, on_columns
from fastreg.solvers.quantile.solve import corner_entry
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.path import smooth_path
from fastreg.solvers.smooth.solve import solve_smooth
from fastreg.solvers.solve import solve, with_fallback
from fastreg.solvers.wide import WideRidge

_RIDGE_LIKE = 1e-3  # the L1 share that places the grid of a penalty with none, as in glmnet


class PathDriver:
    """The strengths multiply the problem's penalty. What a pass learns of the data serves both grid and path."""

    def __init__(self, problem: Problem, control: Control, *, compact: bool = True) -> None:
        self._excluded = Excluded.of(problem)
        problem = self._excluded.problem if self._excluded else problem
        self._anchored = Anchored.of(problem)
        self._whole, self.control = self._anchored.problem if self._anchored else problem, control
        self._compacted = Compacted.of(self._whole) if compact else None
        self.problem = self._compacted.problem if self._compacted else self._whole
        self.plan = plan.choose(_at_its_parameter(self.problem), control, path=True)

    @property
    def route(self) -> Route:
        return self.plan.route

    @cached_property
    def _form(self) -> GramForm:
        return GramForm(self.problem.training.summed(), self.problem.fit_intercept)

    @cached_property
    def _condensed(self) -> Condensed:
        return Condensed(self.problem)

    def entry_grid(self, count: int, eps: float) -> np.ndarray:
        """`count` strengths, from where the first penalised coefficient enters down to `eps` of that."""
        return (self._entry() or 1.0) * np.geomspace(1, eps, count)

    def _entry(self) -> float:
        if self.route is Route.INTERIOR:
            return corner_entry(self.problem, self.control)
        problem = self._condensed.problem if self.plan.start is StartFrom.MOMENTS else _at_its_parameter(self._whole)
        penalty = problem.penalty
        placing = replace(penalty, l1=penalty.l1 if penalty.group else penalty.l1 or _RIDGE_LIKE, l2=0.0)
        if problem.loss.quadratic and self.route is not Route.COLUMNS and not self._compacted:
            return max(path.entry() for path in gram_paths(self._form, placing, self.control))
        problem = replace(problem, penalty=placing)
        sparse_answer = self.route is Route.COLUMNS or self._compacted
        chosen = (on_columns if sparse_answer else for_proximal)(problem, self.control)
        return max(proximal_entry(Objective(one), self.control, chosen) for one in problem.by_target())

    def shrinkage_grid(self, count: int, eps: float | None) -> np.ndarray:
        """For ridge: from where every coefficient is shrunk to under 1%, to where the smallest column barely is."""
        problem = self._whole
        if self.route is Route.DIRECT and not self._compacted:
            problem.training.summed()
        stats = problem.training.stats()
        mean_squares = stats.variance if problem.fit_intercept else stats.variance + stats.x_mean**2
        l2 = problem.penalty.for_mean(stats.weight_sum).weights(stats.variance)[1]
        halving = mean_squares[l2 > 0] / l2[l2 > 0]  # the strength that would halve each column's own coefficient
        largest = 100 * halving.sum() or 1.0
        smallest = largest * eps if eps else 1e-4 * halving.min(initial=largest, where=halving > 0)
        return np.geomspace(largest, smallest, count)

    def follow(self, strengths: np.ndarray, most_columns: float = math.inf) -> tuple[PathSolution, np.ndarray]:
        """The fits at `strengths`, in the order given; and those strengths. They are solved from the strongest down.

        The path ends before the first fit that uses more than `most_columns`.
        """
        if self._compacted and not strengths.all():  # with no penalty, a warning must name the user's own columns
            return PathDriver(self._whole, self.control, compact=False).follow(strengths, most_columns)
        order = None if (np.diff(strengths) <= 0).all() else np.argsort(-strengths, kind="stable")
        fits = self._falling(strengths if order is None else strengths[order], most_columns)
        for k in range(len(fits.coefs) if self.problem.relax != 1 else 0):
            fits.coefs[k], fits.intercepts[k] = relaxed(self.problem, fits.coefs[k], fits.intercepts[k])
        if self._compacted:
            fits.coefs = self._compacted.compact.expanded(fits.coefs)
        if self._anchored:
            fits.coefs += self._anchored.anchor
        if self._excluded:
            fits.coefs = self._excluded.expanded(fits.coefs)
        if most_columns < math.inf:
            fits = fits.within(most_columns)
        if order is None:
            return fits, strengths[: len(fits.coefs)]
        order = order[: len(fits.coefs)]
        return fits.take(np.argsort(order)), strengths[np.sort(order)]

    def within(self, bound: float) -> Solution:
        """For the lasso, the point of the path at which the L1 norm is `bound`."""
        if self._anchored or self.problem.relax != 1:
            raise ValueError("l1_bound cannot be combined with relax, or with bounds that exclude 0.")
        tight, found = self.control._replace(tol=min(self.control.tol, BOUND_TOL)), []
        if self.route is Route.GRAM:
            for path in gram_paths(self._form, self.problem.penalty, tight):
                weights = path.goal.l1 * path.scale
                found.append(meet_bound(path.solution_at, weights, path.entry(), bound))
        else:
            found = [self._within_on_columns(one, tight, bound) for one in self.problem.by_target()]
        for one in found:  # only the user's own tolerance has to hold
            one.result.certificate = one.result.certificate._replace(tolerance=self.control.tol)
            if one.result.certificate.value <= self.control.tol:
                one.result.converged, one.warnings = True, []
        alphas = np.array([one.attributes["alpha_"] for one in found])
        solution = with_gaps(found)
        solution.attributes["alpha_"] = alphas if alphas.size > 1 else float(alphas[0])
        return self._excluded.restore(solution) if self._excluded else solution

    def _within_on_columns(self, problem: Problem, control: Control, bound: float) -> Solution:
        objective, earlier = Objective(problem), list[Solution]()

        def solve_at(alpha: float) -> Solution:
            start = (earlier[-1].coef, earlier[-1].intercept) if earlier else None
            earlier.append(solve_smooth(problem.at(alpha), control, self.plan, start))
            return earlier[-1]

        weights = objective.l1[:-1] / objective.weight_sum
        return meet_bound(solve_at, weights, proximal_entry(objective, control, self.plan), bound)

    def _mended(self, fits: PathSolution, strengths: np.ndarray) -> PathSolution:
        """Each point that fell short takes the plan's fallback."""
        for k in np.flatnonzero(~fits.converged):
            result = Result("", False, int(fits.n_iter[k]), Certificate("", fits.gaps[k], self.control.tol))
            first = Solution(fits.coefs[k], fits.intercepts[k], result)
            second = with_fallback(self.problem.at(strengths[k]), self.control, self.plan, first)
            if second.result.converged:
                fits.coefs[k], fits.intercepts[k] = second.coef, second.intercept
                fits.gaps[k], fits.converged[k] = second.result.certificate.value, True
                fits.warnings = [] if fits.converged.all() else fits.warnings
        return fits

    def _falling(self, strengths: np.ndarray, most: float) -> PathSolution:
        """The L1 engine stops soon after it has more than the `most` columns in use."""
        problem, control = self.problem, self.control
        if problem.loss.estimates:
            return PathSolution.of(list(self._with_parameter(strengths)))
        if self.plan.start is StartFrom.MOMENTS:
            small = self._condensed.problem
            fits = smooth_path(small, strengths, control, on_columns(small, control), most)
            return replace(fits, intercepts=self._condensed.scaling.intercepts(fits.coefs))
        if self.route is Route.GRAM:
            return self._mended(lasso_path(self._form, problem.penalty, strengths, control, most), strengths)
        if self.route in (Route.COLUMNS, Route.PASSES):
            return self._mended(smooth_path(problem, strengths, control, self.plan, most), strengths)
        if self.route is Route.WIDE:
            wide = WideRidge(problem)
            return PathSolution.of([wide.solve(strength, qr=control.solver == "qr") for strength in strengths])
        if self.route is Route.DIRECT:
            problem.training.summed()
        if problem.loss.quadratic or self.route in (Route.DUAL, Route.LAGRANGIAN, Route.INTERIOR):
            return PathSolution.of([solve(replace(problem.at(strength), relax=1.0), control) for strength in strengths])
        return smooth_path(problem, strengths, control, self.plan, most)

    def _with_parameter(self, strengths: np.ndarray) -> Iterator[Solution]:
        """The loss's own parameter follows the path too."""
        loss, start = self.problem.loss, None
        assert isinstance(loss, WithParameter)
        for strength in strengths:
            yield (solution := solve(replace(self.problem.at(strength), loss=loss), self.control, start))
            loss = loss.at(solution.attributes[loss.estimates or ""], fixed=False)
            start = solution.coef, solution.intercept


def _at_its_parameter(problem: Problem) -> Problem:
    """With the loss's own parameter, if it estimates one, held where it starts."""
    loss = problem.loss
    if isinstance(loss, WithParameter) and loss.estimates:
        return replace(problem, loss=loss.at(loss.parameter))
    return problem
