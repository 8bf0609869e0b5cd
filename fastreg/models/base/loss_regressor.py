"""The base of the models that fit one quantity by a loss other than the squared one."""

from fastreg.models.base.linear import LinearModel
from fastreg.models.base.options import is_constrained, penalty_of
from fastreg.problem.losses.base import Loss
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem, Targets
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.selection.protocol import Posed, Recipe


class LossRegressor(LinearModel):
    alpha: float
    _multi_output = False
    _has_path = True
    _needs_hessian = True  # for its standard errors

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
        self._require_one_target(training)
        loss = self._loss(source)
        if loss.quadratic and source.head().offset.size:
            source = source.map(Rows.less_offset)
            training = Training(source)
        targets, fit_intercept = Targets.of(source, loss), arguments.flag("fit_intercept", self.fit_intercept)
        return Posed(Problem(training, loss, self._penalty(), fit_intercept, targets))

    def _recipe(self) -> Recipe:
        alpha = arguments.number("alpha", self.alpha)
        return Recipe(self, self._pose, self._own_control(), alpha, needs_hessian=self._needs_hessian)
