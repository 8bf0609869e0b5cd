"""Fit a model with the effects of some factors absorbed."""

import copy
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.inference.sandwich import Sandwich
from fastreg.models.base.linear import LinearModel
from fastreg.problem.moments import Training
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import ConvergenceWarning, RankWarning, SeparationWarning, listing, warn, warnings_held
from fastreg.selection.protocol import Posed, Recipe, recipe_of, takes_offset
from fastreg.solvers.absorbed.projection import Categorical
from fastreg.solvers.absorbed.solve import Within, absorb


class AbsorbedFit(NamedTuple):
    effects: list[np.ndarray]
    null_effects: list[np.ndarray] | None  # they add to 0 for the combinations of levels that have a prediction
    explained: np.ndarray  # the columns that the effects absorb
    singletons: int
    separated: int


def _recipe_for(model: Any, data: Rows) -> tuple[Recipe, Posed]:
    """Of the `model` with an intercept, which the effects stand in for."""
    if isinstance(model, LinearModel):
        with_intercept = copy.copy(model)
        with_intercept.fit_intercept = True
        recipe = recipe_of(with_intercept)
        posed = recipe and recipe.pose(Training(data))
        if recipe and posed and posed.problem.loss.n_scores == 1:
            is_least_squares = posed.problem.loss.quadratic and posed.classes is None
            if is_least_squares or takes_offset(model):
                return recipe, posed
    raise ValueError(
        "Effects can be absorbed in least squares, ridge, the lasso, the GLMs and logistic regression of two "
        f"classes; not in {model!r} on these rows."
    )


def fit_absorbed(model: Any, data: Rows, factors: list[Categorical]) -> AbsorbedFit:
    """Fits `model`, which must have no intercept, to the rows within the levels."""
    recipe, posed = _recipe_for(model, data)
    problem = posed.problem.at(recipe.strength)
    if problem.penalty.standardize and problem.penalty:
        raise ValueError("standardize=True cannot be combined with absorbed effects. Use penalty_factor.")
    sandwich = Sandwich(getattr(model, "cov_type", "nonrobust"))
    if sandwich.cov_type == "HAC":
        raise ValueError(
            "cov_type='HAC' takes the rows as one series in time, which a panel with absorbed effects is not. "
            "Pass cluster= with the column of units, which allows any correlation within each."
        )
    within, weight = absorb(problem, factors, recipe.control, observed=bool(sandwich), leverage=sandwich.needs_leverage)
    rows = within.rows
    if posed.classes is not None:  # the model codes its labels, and weighs its classes, again
        rows, weight = rows.replace(y=data.y[:, 0]), data.weights * (weight > 0)
        if isinstance(model.class_weight, str) and not weight.all():
            raise ValueError("class_weight='balanced' would change as rows are dropped. Give the weights as a dict.")
    rows.weight = weight
    if not data.weight.size:
        rows = rows.counted()
        rows.weight = EMPTY
    with warnings_held() as caught:
        model.fit(rows)
    _report(model, data, within, caught)
    effects = within.effects(np.ravel(model.coef_))
    return AbsorbedFit(effects, within.null_effects, within.explained, within.singletons, within.endless)


def _report(model: Any, data: Rows, within: Within, caught: list[Warning]) -> None:
    """Pass on the model's warnings, except those about columns that the effects explain, and add the effects' own."""
    estimates, explained = model._estimates, np.flatnonzero(within.explained)
    involved = np.empty(0) if isinstance(estimates, str) else estimates.factor.involved()
    for warning in caught:
        if not (isinstance(warning, RankWarning) and np.isin(involved, [*explained, data.n_features]).all()):
            warn(warning)
    if explained.size and data.names is not None:
        names = listing([repr(name) for name in data.names[explained]])
        warn(RankWarning(f"The absorbed effects explain {names} wholly, so the coefficient of each is NaN."))
    if within.endless:
        warn(SeparationWarning(
            f"{within.endless:,} rows were dropped, as their levels' effects have no finite optimum: the targets of "
            "such a level are all 0, or all 1. Their count is in n_separated_."
        ))  # fmt: skip
    if not within.converged:
        warn(ConvergenceWarning("The absorbed effects did not converge. The data may be separated; see result_."))
