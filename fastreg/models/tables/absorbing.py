"""Fit a model with the effects of some factors absorbed."""

import copy
from typing import Any

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.inference.meat import Sandwich
from fastreg.models.base.linear import LinearModel
from fastreg.problem.moments import Training
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import ConvergenceWarning, RankWarning, SeparationWarning, listing, warn
from fastreg.selection.protocol import Posed, Recipe, recipe_of, takes_offset
from fastreg.solvers.absorbed.factors import Categorical
from fastreg.solvers.absorbed.solve import Within, absorb
from fastreg.sources.tables.source import TableSource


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


def _factors(source: TableSource, rows: Rows) -> list[Categorical]:
    """From the rows' codes. The layout's keys learn their levels here."""
    assert rows.effect_levels is not None
    factors, slopes = [], iter([] if rows.slope_values is None else rows.slope_values.T)
    for key, codes in zip(source.layout.absorbed, rows.effect_levels.T, strict=True):
        for column in key.parts or [key]:
            column.levels = source.batches.numberings[column.name, "key"].levels
        key.cells = source.cells[key.name] if key.parts else None
        own = tuple(np.ascontiguousarray(next(slopes)) for _ in key.slopes)
        factors.append(Categorical(np.ascontiguousarray(codes), key.n_levels, own))
    rows.effect_levels = rows.slope_values = None
    return factors


def take_out_effects(model: Any, source: TableSource, data: Rows) -> Within:
    """Its rows are ready for `model`, which must have no intercept."""
    factors = _factors(source, data)
    recipe, posed = _recipe_for(model, data)
    problem = posed.problem.at(recipe.strength)
    if problem.penalty.standardize and problem.penalty:
        raise ValueError("standardize=True cannot be combined with absorbed effects. Use penalty_factor.")
    sandwich = Sandwich(getattr(model, "cov_type", "nonrobust"))
    if sandwich.cov_type == "HAC" and data.panel is None:
        raise ValueError(
            "cov_type='HAC' takes the rows as one series in time, which a panel with absorbed effects is not. "
            "Pass panel= with the columns of units and of times; or cluster= with the units, for any correlation."
        )
    within = absorb(
        problem, factors, recipe.control, data.clusters, observed=bool(sandwich), leverage=sandwich.needs_leverage
    )
    rows, weight = within.rows, within.weight
    if posed.classes is not None:  # the model codes its labels, and weighs its classes, again
        rows, weight = rows.replace(y=data.y[:, 0]), data.weights * (weight > 0)
        if isinstance(model.class_weight, str) and not weight.all():
            raise ValueError("class_weight='balanced' would change as rows are dropped. Give the weights as a dict.")
    rows.weight = weight if data.weight.size or not weight.all() else EMPTY
    rows.given_unweighted = not data.weight.size
    within.rows = rows
    _warn_of_effects(within, data.names)
    return within


def _warn_of_effects(within: Within, names: np.ndarray | None) -> None:
    if within.explained.any() and names is not None:
        explained = listing([repr(name) for name in names[within.explained]])
        warn(RankWarning(f"The absorbed effects explain {explained} wholly, so the coefficient of each is NaN."))
    if within.endless:
        warn(SeparationWarning(
            f"{within.endless:,} rows were dropped, as their levels' effects have no finite optimum: the targets of "
            "such a level are all 0, or all 1. Their count is in n_separated_."
        ))  # fmt: skip
    if not within.converged:
        warn(ConvergenceWarning("The absorbed effects did not converge. The data may be separated; see result_."))


def news_among(caught: list[Warning], model: Any, explained: np.ndarray) -> list[Warning]:
    """The warnings of a fit, except those about the columns that the effects have `explained`."""
    if not caught:
        return caught
    involved = np.empty(0) if isinstance(model._estimates, str) else model._estimates.factor.involved()
    known = np.isin(involved, [*np.flatnonzero(explained), explained.size]).all()
    return [warning for warning in caught if not (known and isinstance(warning, RankWarning))]


def absorbed_state(within: Within, model: Any, columns: np.ndarray, target: int | None = None) -> dict[str, Any]:
    """What a `TableModel` keeps of a fit to some `columns` of the rows, whose `target` may be another."""
    coef = np.zeros(within.explained.size)
    coef[columns] = np.ravel(model.coef_)
    state = {
        "n_singletons_": within.singletons,
        "n_separated_": within.endless,
        "_effects": within.effects(coef, target),
    }
    if within.null_effects is not None:
        state["_null_effects"] = within.null_effects
    if within.explained[columns].any():
        state["coef_"] = np.where(within.explained[columns], np.nan, model.coef_)
    return state
