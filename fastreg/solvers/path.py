"""The path driver: one problem at many strengths of its penalty, each solved from the one before."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastreg.problem.losses.base import WithParameter
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Fits, Solution
from fastreg.solvers import plan
from fastreg.solvers.bounded import Anchored
from fastreg.solvers.groups.solve import GroupPath
from fastreg.solvers.l1.forms import ColumnForm, GramForm
from fastreg.solvers.l1.relax import relaxed
from fastreg.solvers.l1.solve import form_for, lasso_entry, lasso_path, solve_bounded
from fastreg.solvers.plan import Route
from fastreg.solvers.quantile.solve import corner_entry
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.solve import smooth_entry, smooth_path
from fastreg.solvers.solve import solve
from fastreg.solvers.wide import WideRidge

_RIDGE_LIKE = 1e-3  # the L1 share that places the grid of a penalty with none, as in glmnet
_LASSO_ROUTES = (Route.GRAM, Route.SCREENED, Route.COLUMNS)


class PathDriver:
    """The strengths multiply the problem's penalty. What a pass learns of the data serves both grid and path."""

    def __init__(self, problem: Problem, control: Control) -> None:
        self._anchored = Anchored.of(problem)
        self.problem, self.control = self._anchored.problem if self._anchored else problem, control
        self.route = plan.choose(self.problem, control, path=True)

    @cached_property
    def _form(self) -> GramForm | ColumnForm:
        return form_for(self.problem, columns=self.route is Route.COLUMNS)

    @cached_property
    def _objective(self) -> Objective:
        problem, loss = self.problem, self.problem.loss
        if isinstance(loss, WithParameter) and loss.estimates:
            problem = replace(problem, loss=loss.at(loss.parameter))
        return Objective(problem)

    @cached_property
    def _groups(self) -> GroupPath:
        return GroupPath(self.problem, self.control)

    def entry_grid(self, count: int, eps: float) -> np.ndarray:
        """`count` strengths, from where the first penalised coefficient enters down to `eps` of that."""
        placing = replace(self.problem.penalty, l1=self.problem.penalty.l1 or _RIDGE_LIKE, l2=0.0)
        if self.route is Route.BLOCKS:
            largest = self._groups.entry()
        elif self.route is Route.INTERIOR:
            largest = corner_entry(self.problem, self.control)
        elif self.problem.loss.quadratic:
            largest = lasso_entry(self._form, placing, self.control)
        else:
            largest = smooth_entry(self._objective, placing, self.control)
        return (largest or 1.0) * np.geomspace(1, eps, count)

    def shrinkage_grid(self, count: int, eps: float | None) -> np.ndarray:
        """For ridge: from where every coefficient is shrunk to under 1%, to where the smallest column barely is."""
        problem = self.problem
        if self.route is Route.DIRECT:
            problem.training.summed()
        stats = problem.training.stats()
        mean_squares = stats.variance if problem.fit_intercept else stats.variance + stats.x_mean**2
        l2 = problem.penalty.for_mean(stats.weight_sum).weights(stats.variance)[1]
        halving = mean_squares[l2 > 0] / l2[l2 > 0]  # the strength that would halve each column's own coefficient
        largest = 100 * halving.sum() or 1.0
        smallest = largest * eps if eps else 1e-4 * halving.min(initial=largest, where=halving > 0)
        return np.geomspace(largest, smallest, count)

    def follow(self, strengths: np.ndarray) -> Fits:
        """The fits at `strengths`, in the order given. They are solved from the strongest down."""
        if (np.diff(strengths) <= 0).all():
            fits = self._falling(strengths)
        else:
            order = np.argsort(-strengths, kind="stable")
            fits = self._falling(strengths[order]).take(np.argsort(order))
        for k in range(strengths.size if self.problem.relax != 1 else 0):
            fits.coefs[k], fits.intercepts[k] = relaxed(self.problem, fits.coefs[k], fits.intercepts[k])
        if self._anchored:
            fits.coefs += self._anchored.anchor
        return fits

    def within(self, bound: float) -> Solution:
        """For the lasso, the point of the path at which the L1 norm is `bound`."""
        if self._anchored or self.problem.relax != 1:
            raise ValueError("l1_bound cannot be combined with relax, or with bounds that exclude 0.")
        return solve_bounded(self._form, self.problem.penalty, bound, self.control)

    def _falling(self, strengths: np.ndarray) -> Fits:
        problem, control = self.problem, self.control
        if self.route is Route.BLOCKS:
            return self._groups.follow(strengths)
        if self.route in _LASSO_ROUTES:
            return lasso_path(self._form, problem.penalty, strengths, control)
        if self.route is Route.WIDE:
            wide = WideRidge(problem)
            return Fits.of([wide.solve(strength, qr=control.solver == "qr") for strength in strengths])
        if self.route is Route.DIRECT:
            problem.training.summed()
        if self.route is Route.PROFILE:
            return Fits.of(list(self._with_parameter(strengths)))
        if problem.loss.quadratic or self.route in (Route.DUAL, Route.LAGRANGIAN, Route.INTERIOR):
            return Fits.of([solve(replace(problem.at(strength), relax=1.0), control) for strength in strengths])
        return smooth_path(self._objective, strengths, control, self.route)

    def _with_parameter(self, strengths: np.ndarray) -> Iterator[Solution]:
        """The loss's own parameter follows the path too."""
        loss, start = self.problem.loss, None
        assert isinstance(loss, WithParameter)
        for strength in strengths:
            yield (solution := solve(replace(self.problem.at(strength), loss=loss), self.control, start))
            loss = loss.at(solution.attributes[loss.estimates or ""], fixed=False)
            start = solution.coef, solution.intercept
