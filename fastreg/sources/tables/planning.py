"""From a table and the user's choice of columns to a `Layout`, with every column's role, kind and levels."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from fastreg.runtime.errors import listing, warn
from fastreg.sources.formula.expressions import Shift
from fastreg.sources.formula.keys import Key, merged
from fastreg.sources.formula.parsing import parse_formula
from fastreg.sources.formula.terms import Formula
from fastreg.sources.tables.columns import BOOLEAN_TWINS, ISO_DATE, Column, as_number
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.panel import Panel
from fastreg.sources.tables.reader import Reader
from fastreg.sources.tables.survey import settle_dates, survey

_SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # as pandas and Dask name it in Parquet

Outcome = Literal["number", "label", "share"]  # a share may also be given as two words, such as yes and no


@dataclass
class Choice:
    """The roles that the user gave to columns."""

    target: str | None
    formula: str | None
    features: list[str] | None
    drop: list[str]
    categorical: list[str]
    absorb: list[Key]
    cluster: list[Key]
    panel: list[str]  # the unit, if there is one, and the time
    by: list[str]
    weight: str | None
    offset: str | None
    exposure: str | None

    @property
    def amounts(self) -> list[str]:
        return [name for name in (self.weight, self.offset, self.exposure) if name is not None]

    @property
    def keys(self) -> list[str]:
        """The columns that say where a row belongs."""
        return [*(name for key in (*self.absorb, *self.cluster) for name in key.inputs), *self.panel, *self.by]


def _others(reader: Reader, choice: Choice) -> list[str]:
    taken = {choice.target, *choice.drop, *choice.amounts, *choice.keys}
    return [name for name in reader.types if name not in taken and not _SAVED_INDEX.fullmatch(name)]


def _feature_names(reader: Reader, choice: Choice, target: str) -> list[str]:
    if choice.features is None:
        return _others(reader, choice)
    taken = [target, *choice.amounts, *(key.name for key in choice.absorb)]
    if twice := [repr(name) for name in choice.features if name in taken or choice.features.count(name) > 1]:
        raise ValueError(
            f"features names {listing(twice)} twice, or also as the target or the weight, or in another role."
        )
    return [name for name in choice.features if name not in choice.drop]


class _Roles(NamedTuple):
    """The columns that a formula, or else `target` and `features`, ask for."""

    formula: Formula | None
    target: str | None  # if the response is one column as it stands
    responses: list[str]  # the columns that the response is computed from, otherwise
    features: list[str]
    categorical: list[str]
    effects: list[Key]
    shifts: list[Shift]  # these make some of those columns
    strata: Sequence[str] = ()

    @property
    def shifted(self) -> list[str]:
        """The columns that the shifts read."""
        return list(dict.fromkeys(name for shift in self.shifts for name in shift.columns))


def _roles(reader: Reader, choice: Choice) -> _Roles:
    named = [*choice.amounts, *(choice.features or ()), *choice.drop, *choice.categorical, *choice.keys]
    reader.require([*filter(None, [choice.target]), *named])
    if choice.formula is None:
        if choice.target is None:
            raise ValueError("TableModel needs target=, the name of the column to predict, or formula=.")
        names = _feature_names(reader, choice, choice.target)
        return _Roles(None, choice.target, [], names, list(choice.categorical), merged(choice.absorb), [])
    if choice.target is not None or choice.features is not None:
        raise ValueError("A formula stands in place of target= and features=. Give one or the other.")
    formula, effects, shifts, strata = parse_formula(
        choice.formula, reader.types, reader.require, partial(_others, reader, choice)
    )
    if shifts and not choice.panel:
        raise ValueError(f"The formula's {shifts[0].name} needs panel=, with the columns of units and of times.")
    names, left, made = formula.columns("column", "C", "i", "level"), formula.response, [each.name for each in shifts]
    reader.require_distinct(names)
    roots = [left.node, *(shift.node for shift in shifts)]
    elsewhere = (node for root in roots for node in root.walk() if node.operation in ("C", "level"))
    categorical = [*choice.categorical, *formula.columns("C", "i", "level"), *(node.value for node in elsewhere)]
    if coded := [name for name in categorical if name in made]:
        raise ValueError(f"{coded[0]} is a number, and has no levels. Shift a condition instead: lag(g == 'a').")
    roles = _Roles(formula, None, left.columns, names, categorical, merged([*choice.absorb, *effects]), shifts, strata)
    if left.node.operation not in ("column", "C") or left.label in made:
        return roles
    if left.label in names:
        raise ValueError(f"The formula has {left.label!r} on both sides.")
    return roles._replace(target=left.label, responses=[])


def _make_numeric(reader: Reader, column: Column) -> None:
    if column.kind == "text":
        if reader.types[column.name] != "BOOLEAN":
            raise ValueError(
                f"Column {column.name!r} must hold numbers, but has {column.levels[-1]!r}. "
                "To predict classes, use a classifier."
            )
        column.kind, column.levels = "number", []


def _as_quantity(column: Column, role: str) -> Column:
    """A column that is read as a factor may serve as a number or a date too."""
    if column.kind != "text":
        return column
    if all(as_number(level) is not None or level in BOOLEAN_TWINS for level in column.levels):
        return Column(column.name, "number")
    if all(re.fullmatch(ISO_DATE, level) for level in column.levels):
        return Column(column.name, "date")
    raise ValueError(f"Column {column.name!r} is {role}, so it must hold numbers or dates; not {column.levels[-1]!r}.")


def key_column(key: Key, slopes: tuple[Column, ...] = ()) -> Column:
    parts = tuple(Column(name, "key") for name in key.columns) if len(key.columns) > 1 else ()
    return Column(key.name, "key", parts=parts, slopes=slopes)


def _survey(reader: Reader, choice: Choice, roles: _Roles, outcome: Outcome) -> tuple[dict[str, Column], list[str]]:
    """The columns that hold values, by name; and the formats of their dates."""
    target, made = roles.target, [shift.name for shift in roles.shifts]
    special = [*choice.amounts, *filter(None, [target])]
    if target in choice.amounts or (target in roles.categorical and outcome == "number"):
        raise ValueError(f"The target {target!r} cannot also be the weight or, in a regression, categorical.")
    reader.categories = [name for name in reader.categories if name not in special]
    coded = [name for name in reader.categories if name in roles.features and reader.types[name] != "VARCHAR"]
    categorical = [*roles.categorical, *coded]
    quantities = [*choice.panel[-1:], *(name for key in roles.effects for name in key.slopes)]
    asked = dict.fromkeys([*quantities, *roles.shifted, *roles.features, *roles.responses, *choice.amounts])
    wanted = [*(name for name in asked if name != target and name not in made), *filter(None, [target])]
    formats = settle_dates(reader, [name for name in wanted if name not in categorical], [])
    found = {one.name: one for one in survey(reader, wanted, categorical, target if outcome == "label" else None)}
    for name in [*special, *quantities, *(wanted if roles.formula else ())]:
        if name not in found and name in reader.named:
            raise ValueError(f"Column {name!r} of {reader.label} has no values.")
    return found | {name: Column(name, "number") for name in made}, formats


def _target(reader: Reader, column: Column, outcome: Outcome) -> Column:
    if outcome == "label":
        return replace(column, levels=[])
    if (
        outcome == "share"
        and column.kind == "text"
        and not all(as_number(level) is not None for level in column.levels)
    ):
        if len(column.levels) != 2:
            raise ValueError(
                f"A binomial target of text needs two values, such as yes and no; but column {column.name!r} has "
                f"{listing(list(map(repr, column.levels)))}."
            )
        column.levels = sorted(column.levels, key=str.casefold)  # or "Yes" would come before "no"
    else:
        _make_numeric(reader, column)
    return column


def survey_layout(reader: Reader, choice: Choice, outcome: Outcome) -> Layout:
    """Every column's kind and levels."""
    roles = _roles(reader, choice)
    formula, (found, formats) = roles.formula, _survey(reader, choice, roles, outcome)
    unasked = [name for name in roles.features if name in reader.types and name not in reader.named]  # as by a dot
    if formula is not None and (empty := set(unasked) - found.keys()):
        formula.terms = [term for term in formula.terms if not any(empty.intersection(part.columns) for part in term)]
    for name in choice.amounts:
        _make_numeric(reader, found[name])
    if roles.target:
        target = _target(reader, found[roles.target], outcome)
    else:
        target = Column(formula.response.label if formula else "", "number")
    features = [found[name] for name in roles.features if name in found]
    if reader.format == "workbook":
        _warn_of_empty([name for name in unasked if name not in found])
    _require_named(reader, [name for name in unasked if name in found], [column.name for column in features])

    labelling = [name for key in (*roles.effects, *choice.cluster) for name in key.columns]
    reader.keep_as_text([*labelling, *choice.panel[:-1], *choice.by, *roles.strata])
    absorbed = tuple(
        key_column(key, tuple(_as_quantity(found[name], "a slope") for name in key.slopes)) for key in roles.effects
    )
    weight, offset, exposure = (found.get(name or "") for name in (choice.weight, choice.offset, choice.exposure))
    responses = tuple(found[name] for name in roles.responses)
    layout = Layout(features, target, weight, formats, formula, offset, exposure, absorbed, responses)
    layout.strata = tuple(Column(name, "key") for name in roles.strata)
    if choice.panel:
        *units, time = choice.panel
        read = [copy.deepcopy(found[name]) for name in roles.shifted if name in reader.types]
        unit = Column(units[0], "key") if units else None
        layout.panel = Panel(unit, _as_quantity(found[time], "the panel's time"), roles.shifts, read)
    if formula is not None:
        _mark_factors(layout, formula, {*choice.categorical, *reader.categories})
    return layout


def _warn_of_empty(names: list[str]) -> None:
    if named := [repr(name) for name in names if not name.startswith("__UNNAMED__")]:
        warn(UserWarning(
            f"The workbook has no values under {listing(named)}, as when cells hold errors or formulas that were never "
            "calculated. The fit goes on without them; name them in drop= if that is meant."
        ))  # fmt: skip


def _mark_factors(layout: Layout, formula: Formula, declared: set[str]) -> None:
    """A column that is a factor only where C() says so is read as numbers too, if it is also used bare."""
    for name in set(formula.columns("C", "i")) & set(formula.columns("column")) - declared:
        if (factor := layout.factor(name)) and all(
            re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", level) for level in factor.levels
        ):
            layout.features.append(Column(name, "number"))
    numeric = {column.name for column in layout.features if column.kind != "text"}
    for part in itertools.chain(*formula.terms):
        if part.node.operation == "C" or (part.node.operation == "column" and part.label not in numeric):
            part.first = 0


def _require_named(reader: Reader, unasked: list[str], features: list[str]) -> None:
    """The readers make up names for blank headers, as pandas does."""
    for k, name in enumerate(reader.types if reader.format in ("csv", "workbook") else ()):
        made_up = re.fullmatch(rf"column0*{k}|Unnamed: 0|__UNNAMED__\d+", name)
        if name in unasked and made_up and any(not other.startswith("column") for other in features):
            cause = "some line has more fields than the header" if k else "it is a saved row index"
            raise ValueError(
                f"Column {k + 1} of {reader.label} has no name, as when {cause}. "
                f"Leave it out with drop=[{name!r}], or list it in features=."
            )
