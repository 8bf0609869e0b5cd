"""The base of the squared-loss models, which fit from rows or from `Moments`."""

from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.vectors import as_weights
from fastreg.inference.gaussian import Gaussian
from fastreg.inference.likelihood import note_absorbed
from fastreg.models.base.linear import LinearModel
from fastreg.models.base.options import has_counts
from fastreg.models.base.reporting import INTERVAL_KINDS, PENALISED, score_interval
from fastreg.models.base.updating import moments_to_keep
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Moments, Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.selection.protocol import Posed
from fastreg.sources.opening import open_training

_NO_FACTOR = (
    "Inference needs the factor of X'X, which this fit did not form. It takes solver='cholesky' or 'qr', "
    "more rows than columns, no constraint, and memory for X'X."
)


class SquaredLossModel(LinearModel):
    _moments: Moments | None  # of the rows so far, if `partial_fit` can add to them
    _several_targets: ClassVar[bool] = False  # whether y must have columns
    __saved__: ClassVar[dict[str, str]] = {**LinearModel.__saved__, "moments": "_moments", "updated": "_updated"}

    def _training(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None) -> Training:
        arguments.flag("fit_intercept", self.fit_intercept)
        options: dict[str, Any] = {"n_jobs": arguments.jobs(self.n_jobs), "takes_offset": False, "moments": True}
        training = open_training(type(self).__name__, X, y, sample_weight, groups, **options)
        if has_counts(self) and training.rows is not None:
            training.rows = training.rows.map(Rows.with_counts)
        return self._checked_targets(training)

    def _checked_targets(self, training: Training) -> Training:
        if self._several_targets and training.columns()[3]:
            raise ValueError(f"For mono-task outputs, use {type(self).__name__.removeprefix('MultiTask')}.")
        return super()._checked_targets(training)

    def _pose(self, penalty: Penalty, training: Training) -> Posed:
        return Posed(Problem(training, SQUARED_LOSS, penalty, arguments.flag("fit_intercept", self.fit_intercept)))

    def _refit(self, training: Training) -> Self:
        return self._run(self._recipe(), training)

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        training = posed.problem.training
        state: dict[str, Any] = {"_estimates": self._estimates_of(training, solution)}
        if hasattr(self, "partial_fit"):
            state.update(_moments=moments_to_keep(self, training, solution), _updated=training.rows is None)
        if self._multi_output and not training.columns()[3]:  # scikit-learn keeps its axis for a column
            state["intercept_"] = solution.intercept
        return state

    def _estimates_of(self, training: Training, solution: Solution) -> Gaussian | str:
        if self._penalised():
            return PENALISED
        of_centred_columns = solution.centre is None
        if not (training.moments and solution.factor and of_centred_columns) or solution.deviance is None:
            return _NO_FACTOR
        estimates = Gaussian.of(training.moments, solution.factor, solution.deviance, self.fit_intercept)
        if has_counts(self):
            estimates.n_samples, estimates.log_weight_sum = round(estimates.weight_sum), 0.0
        if isinstance(training.rows, Rows):
            note_absorbed(estimates, training.rows)
        return estimates

    @property
    def sigma_(self) -> Any:
        """The noise's standard deviation at weight 1: √(RSS / residual degrees of freedom)."""
        return self._shaped(self._inference().sigma())

    def _dispersion(self, data: Rows) -> float:
        return float(self._inference().sigma()[0] ** 2)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "observation", sample_weight: Any = None, *, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for each row: on a new "observation", by default of weight 1, or on its "mean"."""
        kind, estimates = arguments.choice("kind", kind, INTERVAL_KINDS), self._inference()
        predicted, spread, reach = score_interval(self, X, level, offset)
        if kind in ("observation", "prediction"):
            weight = as_weights(None if has_counts(self) else sample_weight, len(spread))  # a count is no precision
            with np.errstate(divide="ignore"):
                spread = np.hypot(spread, estimates.sigma() / (np.sqrt(weight)[:, None] if weight.size else 1.0))
        return self._shaped((predicted - reach * spread).T).T, self._shaped((predicted + reach * spread).T).T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = not self._several_targets
        return tags
