"""From a `TableModel` and a table to its training rows, and from those to its fitted state."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.models.base.loss_regressor import LossRegressor
from fastreg.models.base.options import BY_TERM, has_counts
from fastreg.models.base.wrapper import innermost
from fastreg.models.linear.cox import CoxRegression
from fastreg.models.linear.lasso import ElasticNet, Lasso
from fastreg.models.linear.least_squares import LinearRegression, Ridge
from fastreg.models.linear.logistic import LogisticRegression
from fastreg.models.tables.absorbing import absorbed_state, news_among, take_out_effects
from fastreg.models.tables.reading import batches_for, choice_of, reader_for
from fastreg.models.tables.two_stage import Stage, TwoStages
from fastreg.problem.columns import column_stats
from fastreg.problem.losses.binomial import Binomial
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import warn, warnings_held
from fastreg.runtime.estimator import clone
from fastreg.selection.protocol import explicit, takes_offset
from fastreg.solvers.absorbed.solve import Within
from fastreg.sources.formula.terms import Formula, Part, label_of
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.learning import learn_layout
from fastreg.sources.tables.planning import Outcome, key_column, survey_layout
from fastreg.sources.tables.source import IN_MEMORY_VALUES, Keys, TableSource, supply_panel

if TYPE_CHECKING:
    from fastreg.models.tables.model import TableModel

_FITS_A_CONSTANT = (LinearRegression, Ridge, Lasso, ElasticNet, LossRegressor, LogisticRegression, CoxRegression)


def _family(linear: Any) -> Any:
    return linear._unfitted_family() if hasattr(linear, "_unfitted_family") else None


def _check_roles(table: TableModel, layout: Layout) -> None:
    """That the model can use what the table gives it."""
    model, linear = table._inner(), table._linear()
    if layout.has_offset and table._labels and not takes_offset(linear):
        raise ValueError(f"{type(linear).__name__} takes no offset.")
    is_timed = bool(layout.formula and layout.formula.survival)
    if is_timed != table._survival:
        raise ValueError(
            f"CoxRegression and a formula's Surv() go together, but {linear!r} was given {layout.target.name!r}."
        )
    if is_timed and layout.absorbed:
        raise ValueError("Cox's model absorbs no effects. Write strata(g), for a baseline hazard in each level.")
    family = _family(linear)
    if layout.exposure and (family is None or family.link.name not in ("log", "cloglog")):
        raise ValueError(
            "exposure needs a GLM with the log link, or cloglog, such as GLM('poisson'). Otherwise use offset=."
        )
    if layout.formula and layout.formula.trials and not isinstance(family, Binomial):
        raise ValueError(f"{layout.target.name} needs GLM('binomial') or GLM('quasibinomial'), not {linear!r}.")
    if layout.formula and layout.formula.n_endogenous:
        if (
            not isinstance(model, LinearRegression)
            or model._penalised()
            or model.solver not in ("auto", "cholesky", "qr")
        ):
            raise ValueError(f"Instruments need LinearRegression, with no bounds and a direct solver; not {model!r}.")
        if table.missing == "fill":
            raise ValueError("Filled values would bias an instrumented fit. Pass missing='drop'.")


def read_training(table: TableModel, data: Any, by: Sequence[str] = ()) -> tuple[TableSource, Source]:
    """`by` names further columns, whose levels the rows are to carry."""
    reader, linear = reader_for(table, data), table._linear()
    if table.sheet is not None and reader.format != "workbook":
        raise ValueError(f"sheet={table.sheet!r} is for a workbook, which {reader.label} is not.")
    choice = choice_of(table, reader, by)
    outcome: Outcome = "label" if table._labels else "share" if isinstance(_family(linear), Binomial) else "number"
    layout, batches = survey_layout(reader, choice, outcome), batches_for(table, reader, training=True)
    batches.declared = {*choice.categorical, *reader.categories}
    _check_roles(table, layout)
    supply_panel(batches, layout, [*layout.inputs, *layout.extras])
    has_intercept = linear.fit_intercept and (layout.formula is None or layout.formula.intercept)
    constant = has_intercept or bool(layout.absorbed) or table._survival
    learn_layout(layout, batches, baselines=not linear._penalised(), constant=constant, has_counts=has_counts(linear))

    groups, panel = [Column(name, "key") for name in by], layout.panel.keys if layout.panel else ()
    keys = Keys(list(map(key_column, choice.cluster)), groups, layout.absorbed, panel)
    source = TableSource(batches, layout, table._labels, keys)
    source.has_counts = has_counts(linear)
    if not source.terms.size and not (constant and layout.formula and not layout.formula.terms):
        raise ValueError(f"There are no features in {reader.label}, or none that varies.")
    if not source.terms.size and not isinstance(table._inner(), _FITS_A_CONSTANT):
        raise ValueError(
            f"The formula has no terms, so there is nothing for {type(table._inner()).__name__} to choose or make."
        )
    in_memory = layout.absorbed or by or table._survival or getattr(linear, "penalty_groups", None) is not None
    rows = source.gathered(math.inf if in_memory else IN_MEMORY_VALUES)
    return source, with_offset_taken(table, layout, rows)


def with_offset_taken(table: TableModel, layout: Layout, rows: Source) -> Source:
    return rows.map(Rows.less_offset) if layout.has_offset and not takes_offset(table._inner()) else rows


def adapted(layout: Layout, model: Any, *, clustered: bool = False) -> Any:
    """A copy of `model`, with the arguments that the table implies."""
    model = clone(explicit(model))
    linear, implied = innermost(model), dict[str, Any]()
    if layout.absorbed or (layout.formula is not None and not layout.formula.intercept):
        implied["fit_intercept"] = False
    for name in filter(None, [linear._groups_argument, "penalty_groups"]):
        groups = getattr(linear, name, None)
        by_default = groups is None and name == linear._groups_argument
        if linear is model and (by_default or (isinstance(groups, str) and groups == BY_TERM)):
            implied[name] = layout.groups.tolist()
    if clustered:
        default = getattr(type(linear), "cov_type", None)
        if default is None or linear.cov_type not in (default, "nonrobust", "cluster") or linear._penalised():
            raise ValueError(f"cluster= needs a model with no penalty (alpha=0) and no other cov_type, not {linear!r}.")
        implied["cov_type"] = "cluster"
    for name, value in implied.items():  # not by set_params, as a user's subclass may not take them as arguments
        setattr(linear, name, value)
    return model


def _state(source: TableSource, layout: Layout, stage: Stage, within: Within | None) -> dict[str, Any]:
    names = np.array(list(dict.fromkeys(column.name for column in layout.in_table(layout.inputs))), dtype=object)
    state = {
        "model_": stage.model,
        "_columns": layout,
        "term_names_": source.terms[stage.columns],
        "n_features_in_": names.size,
        "feature_names_in_": names,
        "n_rows_": source.used - (within.singletons + within.endless if within else 0),
        "n_dropped_": source.dropped,
        "n_notes_": source.reader.notes,
    }
    return state | (absorbed_state(within, stage.model, stage.columns, stage.target) if within else {})


def _pass_on(stages: list[Stage], within: Within | None) -> None:
    """The stages' warnings, each once."""
    news = {}
    for stage in stages:
        own = news_among(stage.warnings, stage.model, within.explained[stage.columns]) if within else stage.warnings
        news.update({str(warning): warning for warning in own})
    for warning in news.values():
        warn(warning)


def fitted_state(table: TableModel, source: TableSource, rows: Source) -> dict[str, Any]:
    layout, within = source.layout, None
    model = adapted(layout, table._inner(), clustered=bool(source.keys.clusters))
    if layout.absorbed:
        assert isinstance(rows, Rows)
        within = take_out_effects(model, source, rows)
    if layout.formula and layout.formula.n_endogenous:
        return _instrumented_state(table, model, source, rows, within)
    with warnings_held() as caught:
        stage = Stage(model.fit(within.rows if within else rows), caught, np.arange(source.terms.size))
    _pass_on([stage], within)
    return _state(source, layout, stage, within)


def _instrumented_state(
    table: TableModel, model: LinearRegression, source: TableSource, rows: Source, within: Within | None
) -> dict[str, Any]:
    layout, formula = source.layout, source.layout.formula
    assert formula is not None
    (exogenous, endogenous, instruments), term_of = formula.by_role(), layout.groups
    counts = np.searchsorted(term_of, [len(exogenous), len(exogenous) + len(endogenous)]).tolist()
    stages = TwoStages(model, within.rows if within else rows, counts[0], counts[1] - counts[0])
    _pass_on([*stages.first, stages.second], within)
    single_stage, first_stages = replace(formula, n_endogenous=0, n_instruments=0), {}
    totals = column_stats(rows.head().select(stages.D).without_targets(within.weight)).squares if within else None
    for k, stage in enumerate(stages.first):
        assert stage.target is not None
        term, alone = formula.terms[term_of[stage.target]], np.count_nonzero(term_of == term_of[stage.target]) == 1
        name = label_of(term) if alone else source.terms[stage.target]
        if totals is not None:
            stage.model._inference().whole_deviance = float(totals[k])
        stage.model._had_offset = bool(within)
        own = _first_stage_layout(layout, replace(single_stage, terms=[*exogenous, *instruments]), term, name)
        text = f"{name} ~ {' + '.join(map(label_of, [*exogenous, *instruments]))}"
        text += f" | {' + '.join(formula.absorbed)}" if formula.absorbed else ""
        first = clone(table).set_params(formula=text, offset=None)
        first_stages[name] = first._commit(_state(source, own, stage, within))
    second = layout.with_formula(replace(formula, terms=[*exogenous, *endogenous], n_instruments=0))
    names = {"first_stage_": first_stages, "instruments_": list(map(label_of, instruments))}
    return _state(source, second, stages.second, within) | names


def _first_stage_layout(layout: Layout, formula: Formula, term: list[Part], name: str) -> Layout:
    """It can read its own target from a table if that is one number."""
    first = layout.with_formula(replace(formula, response=replace(term[0], label=name, first=None))).without_offsets()
    part = term[0]
    is_number = len(term) == 1 and part.first is None and not part.node.width and part.node.operation != "i"
    first.responses = tuple(column for column in layout.features if is_number and column.name in part.columns)
    first.target = Column(name if is_number else "", "number")
    return first
