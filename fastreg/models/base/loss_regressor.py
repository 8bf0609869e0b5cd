"""The base of the models that fit one quantity by a loss other than the squared one."""

from typing import Any

import numpy as np

from fastreg.design.vectors import flatten_column
from fastreg.models.base.model import LinearRegressor
from fastreg.models.base.options import is_constrained, penalty_of
from fastreg.models.base.reporting import Reporting
from fastreg.problem.losses.base import Loss
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem, Targets
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.selection.protocol import Posed, Recipe
from fastreg.solvers.solve import solve


class QuantityModel(LinearRegressor, Reporting):
    alpha: float
    _multi_output = False
    _has_inference = True

    def _loss(self, source: Source) -> Loss:
        raise NotImplementedError

    def _penalty(self) -> Penalty:
        """At an alpha of 1."""
        return penalty_of(self, 0.0, averaged=False)

    def _own_control(self) -> Control:
        return self._control()

    def _penalised(self) -> bool:
        return bool(self.alpha) or is_constrained(self)

    def _pose(self, training: Training) -> Posed:
        source = training.source(type(self).__name__)
        if (count := source.head().y.shape[1]) > 1:
            raise ValueError(f"{type(self).__name__} fits one target, but y has {count} columns. Fit a model for each.")
        loss = self._loss(source)
        if loss.quadratic and source.head().offset.size:
            training = Training(source := source.map(less_offset))
        targets, fit_intercept = Targets.of(source, loss), arguments.flag("fit_intercept", self.fit_intercept)
        return Posed(Problem(training, loss, self._penalty(), fit_intercept, targets))

    def __fastreg_recipe__(self) -> Recipe:
        return Recipe(self, self._pose, self._own_control(), arguments.number("alpha", self.alpha))

    def _solved(self, source: Source) -> tuple[Problem, Solution]:
        recipe = self.__fastreg_recipe__()
        if not source.head().flat and source.head().y.shape[1] == 1:
            flatten_column(np.empty((0, 1)))
        problem = recipe.pose(Training(source)).problem.at(recipe.strength)
        problem.needs_inference = self._has_inference and not problem.penalty
        return problem, solve(problem, recipe.control, self._previous((1, source.head().n_features)))

    def _keep(self, source: Source, solution: Solution, **state: Any) -> Any:
        head = source.head()
        return self._store(solution, True, head.names, _had_offset=head.offset.size > 0, **state)


def less_offset(data: Rows) -> Rows:
    """For a loss of the residual, the same problem with no offset."""
    moved = data.replace(y=data.y[:, 0] - data.offset)
    moved.offset = data.offset[:0]
    return moved
