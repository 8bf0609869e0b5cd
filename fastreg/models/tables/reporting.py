"""What a fitted `TableModel` reports beyond its inner model: by terms, by levels, and on the rows that it dropped."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.vectors import as_weights
from fastreg.inference.effects import MarginalEffects
from fastreg.inference.hypotheses import WaldTest, joint_test
from fastreg.inference.report import Summary
from fastreg.models.base.contrasts import Contrast, contrast_effects, table_contrasts
from fastreg.models.base.linear import LinearModel
from fastreg.models.tables.reading import reader_for, reopen, texts
from fastreg.runtime.pickling import pickled_by_name
from fastreg.sources.formula.parsing import term_labels
from fastreg.sources.tables.columns import Column, level_of
from fastreg.sources.tables.variations import Variations

if TYPE_CHECKING:
    from fastreg.models.tables.model import TableModel

_DROPPED = {
    "n_dropped_": "with missing values",
    "n_singletons_": "alone in a level",
    "n_separated_": "in a level with no finite effect",
}


@pickled_by_name
class Effects(dict[str, float]):
    """From a level, as text, to its effect. A level can also be looked up by its own value, and a pair by a tuple."""

    def __missing__(self, level: Any) -> float:
        spelt = "^".join(level_of(str(part)) for part in (level if isinstance(level, tuple) else [level]))
        if spelt not in self:
            raise KeyError(level)
        return self[spelt]


def _effect_names(key: Column) -> list[str]:
    return [key.name, *(f"{key.name}[{slope.name}]" for slope in key.slopes)]


def effects_by_level(keys: tuple[Column, ...], effects: list[np.ndarray]) -> dict[str, Effects]:
    found = {}
    for key, values in zip(keys, effects, strict=True):
        levels = key.levels
        if key.cells is not None:
            each = (np.array(part.levels, object)[codes] for part, codes in zip(key.parts, key.cells.T, strict=True))
            levels = list(map("^".join, zip(*each, strict=True)))
        for name, own in zip(_effect_names(key), values.reshape(-1, key.n_levels).tolist(), strict=True):
            found[name] = Effects(zip(levels, own, strict=True))
    return found


def summary(model: TableModel, level: float = 0.95) -> Summary:
    """The inner model's summary, with the terms by name and the number of rows dropped."""
    found, layout = model._offered("summary")(level), model._fitted_layout()
    for name, why in _DROPPED.items():
        if name == "n_dropped_" and layout.panel and layout.panel.shifts:
            why += " or no neighbour in time"
        if count := model.__dict__.get(name):
            found.note += f" {count:,} rows {why} were dropped." if count > 1 else f" 1 row {why} was dropped."
    if notes := model.__dict__.get("n_notes_"):
        lines = "1 line of notes was" if notes == 1 else f"{notes:,} lines of notes were"
        found.note += f" {lines} passed over below the table."
    outcome = layout.formula.response.label if layout.formula else layout.target.name
    if layout.target.kind == "text" and not model._labels:
        outcome += f"={layout.target.levels[1]}"
        found.note += f" The mean is the probability that {layout.target.name} is {layout.target.levels[1]!r}."
    if layout.absorbed:
        each = (f"{', '.join(_effect_names(key))} ({key.n_levels:,} levels)" for key in layout.absorbed)
        found.note += f" Absorbed: {', '.join(each)}."
        for row, coef in zip(found.table, np.ravel(model.coef_).tolist(), strict=True):
            row["coef"] = coef
    found.roles = {
        "outcome": [outcome],
        "effects": [name for key in layout.absorbed for name in _effect_names(key)],
        "clusters": texts(model.cluster),
        "instruments": model.__dict__.get("instruments_", []),
    }
    if instruments := found.roles["instruments"]:
        found.note += f" Instrumented: {', '.join(model.first_stage_)}. Instruments: {', '.join(instruments)}."
    return found


def columns_by_term(model: TableModel) -> dict[str, np.ndarray]:
    return {":".join(labels): np.array(own) for labels, own in model._fitted_layout().columns_by_term().items()}


def _columns_named(model: TableModel, text: str) -> list[int] | None:
    """None unless the `text` is a list of the model's terms."""
    layout = model._fitted_layout()
    terms = {frozenset(labels): own for labels, own in layout.columns_by_term().items()}
    named = [frozenset([text])] if frozenset([text]) in terms else term_labels(text, model.feature_names_in_.tolist())
    if not named or not all(each in terms for each in named):
        return None
    return sorted({column for each in named for column in terms[each]})


def wald_test(model: TableModel, hypothesis: Any, value: Any = 0.0) -> WaldTest:
    """Test that whole terms add nothing, as in ``"occupation"`` or ``"poly(age, 2), sex:age"``; or any restrictions.

    Those are equations among the names in `summary`, such as ``"a = b, c = 0"``, or a matrix.
    """
    model._require_fitted()
    inner = model.model_
    if isinstance(hypothesis, list | tuple) and all(isinstance(each, str) for each in hypothesis):
        hypothesis = ", ".join(hypothesis)
    by_term = isinstance(hypothesis, str) and isinstance(inner, LinearModel) and "term_names_" in vars(model)
    if not (columns := _columns_named(model, hypothesis.strip()) if by_term else None):
        return model._offered("wald_test")(hypothesis, value)
    if np.any(value):
        raise ValueError("value goes with a matrix. For terms by name, write an equation, such as 'x = 1'.")
    test = joint_test(inner._require_one_fit("wald_test"), inner._weights()[0], np.array(columns))
    if np.isnan(test.statistic):
        raise ValueError(
            f"The data do not determine {hypothesis!r}, so it cannot be tested: other terms make it up, it has no "
            "finite estimate, or it has more columns than the clusters can test."
        )
    return test


def marginal_effects(model: TableModel, X: Any, *, level: float = 0.95) -> MarginalEffects:
    """Averages over the rows: of the slope in each number, and of the change from each factor's first level.

    They follow a column through every term of the formula that uses it. One that passes through a step, such as
    ``I(x > 0)``, has the effect of one more unit. A lag counts as a column of its own.
    """
    layout = model._fitted_layout()
    weight = [layout.weight] if layout.weight and layout.weight.name in reader_for(model, X).types else []
    source = reopen(model, X, weight)

    def contrasts() -> Iterator[Contrast]:
        for whole in source.read(*weight):
            batch = source.encode(whole, targets=False)[0]
            own = batch.values[weight[0].name, "number"] if weight else np.ones(batch.count)
            if (kept := as_weights(own, batch.count) > 0).any():
                values = {key: each[kept] for key, each in batch.values.items()}
                yield from table_contrasts(Variations(layout, values, own[kept].astype(np.float64)))

    return contrast_effects(model.model_, contrasts(), level)


def events(model: TableModel, term: str | None) -> tuple[str, list[str], list[str | None]]:
    """For a plot of one ``i()``: its column, that column's levels, and each one's term or, for a reference, None."""
    layout = model._fitted_layout()
    terms = layout.formula.terms if layout.formula else []
    parts = [each[0] for each in terms if len(each) == 1 and each[0].node.operation == "i"]
    spelt = term and term_labels(term, model.feature_names_in_.tolist())
    chosen = [part for part in parts if term in (None, part.node.value) or spelt == [frozenset([part.label])]]
    if not parts:
        raise ValueError("An event study draws a term such as i(year, treated), and this model's formula has no i().")
    if len(chosen) != 1:
        known = ", ".join(part.label for part in parts)
        raise ValueError(f"term must name one i() of the formula, which has {known}; not {term!r}.")
    node, names = chosen[0].node, model.term_names_[layout.columns_by_term()[chosen[0].label,]]
    factor, by_level = layout.factor(node.value), dict(zip(node.labels or (), names, strict=True))
    assert factor is not None
    return node.value, factor.levels, [by_level.get(level) for level in factor.levels]
