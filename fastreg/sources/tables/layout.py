"""`Layout`: the columns that a fit reads, and the terms that it makes of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.functions import chained
from fastreg.design.levels import NO_CODES, Term
from fastreg.runtime.machine import memory_bytes
from fastreg.runtime.pickling import pickled_by_name
from fastreg.sources.formula.expressions import Node, nearest
from fastreg.sources.formula.terms import Formula, Part
from fastreg.sources.tables.columns import BOOLEAN_TWINS, MISSING, Column, level_of
from fastreg.sources.tables.panel import Panel, Values

Computed = Callable[[Part], np.ndarray]

MOST_CROSSED_COLUMNS = 200_000  # whose names are made in a fraction of a second
_BYTES_PER_TERM = 1000  # for its name, and a solver's vectors


@pickled_by_name
@dataclass(eq=False)
class Layout:
    """A text `target` holds classes. With a `formula`, `features` are the columns that its right side reads."""

    features: list[Column]
    target: Column
    weight: Column | None
    date_formats: list[str]
    formula: Formula | None = None
    offset: Column | None = None
    exposure: Column | None = None
    absorbed: tuple[Column, ...] = ()
    responses: tuple[Column, ...] = ()  # what the left side of the formula reads, if it is more than a column
    panel: Panel | None = None
    strata: tuple[Column, ...] = ()

    @property
    def inputs(self) -> list[Column]:
        """What a prediction reads."""
        keys = (column for key in self.absorbed for column in key.inputs)
        return [*self.features, *filter(None, [self.offset, self.exposure]), *keys]

    def in_table(self, columns: list[Column]) -> list[Column]:
        """What the table must have for these `columns`, of which some may be made from its panel."""
        if self.panel is None:
            return columns
        shifts, read = self.panel.needs([column.name for column in columns])
        made = {shift.name for shift in shifts}
        return [*(column for column in columns if column.name not in made), *read, *(self.panel.keys if made else ())]

    def with_formula(self, formula: Formula) -> Layout:
        """For some of its terms or offsets, and so with only the features that they read."""
        used = set(formula.columns("column", "C", "i", "level"))
        return replace(self, formula=formula, features=[column for column in self.features if column.name in used])

    def without_offsets(self) -> Layout:
        layout = self.with_formula(replace(self.formula, offsets=[])) if self.formula else self
        return replace(layout, offset=None, exposure=None)

    @property
    def extras(self) -> list[Column]:
        """What a fit reads beside those."""
        return [*(self.responses or [self.target]), *filter(None, [self.weight]), *self.strata]

    @property
    def has_offset(self) -> bool:
        return bool(self.offset or self.exposure or (self.formula and self.formula.offsets))

    @property
    def offset_parts(self) -> list[Part]:
        """All that is added to the score: the formula's offsets, the offset, and the exposure's logarithm."""
        parts = list(self.formula.offsets) if self.formula else []
        if self.offset:
            parts.append(Part(self.offset.name, Node("column", self.offset.name)))
        if self.exposure:
            parts.append(Part(f"log({self.exposure.name})", Node("log", None, [Node("column", self.exposure.name)])))
        return parts

    def factor(self, name: str) -> Column | None:
        return next((one for one in (*self.features, *self.responses) if one.name == name and one.kind == "text"), None)

    def _products(self) -> list[list[tuple[Part, Column | None]]]:
        """The parts of each term, with the column of those that are factors."""
        if self.formula is not None:
            factors = {column.name: column for column in self.features if column.kind == "text"}
            return [[each for part in term for each in _expanded(part, factors)] for term in self.formula.terms]
        return [
            [(Part(one.name, Node("column", one.name), one.first), one if one.kind == "text" else None)]
            for one in self.features
        ]

    def check_size(self) -> None:
        """Refuse more columns than the limit, or than memory holds, before any is made."""
        sizes = [(len(term), math.prod(_part_width(*each) for each in term)) for term in self._products()]
        if (crossed := sum(size for count, size in sizes if count > 1)) > MOST_CROSSED_COLUMNS:
            shown = f"{crossed:,}" if crossed < 1e15 else "over 1e15"
            raise ValueError(
                f"The formula's interactions would make {shown} columns, and may make at most {MOST_CROSSED_COLUMNS:,}."
            )
        if (total := sum(size for _, size in sizes)) * _BYTES_PER_TERM > memory_bytes():
            raise ValueError(f"The terms would make {total:,} columns, more than memory holds.")

    def check(self) -> None:
        """Hold a layout from a file to the limits of a fit's."""
        if self.formula is not None:
            self.formula.check_size()
            left = [self.formula.response, *filter(None, [self.formula.trials]), *self.formula.survival]
            for part in (*left, *self.formula.offsets, *itertools.chain(*self.formula.terms)):
                part.node.check()
                if part.first not in (None, 0, 1):
                    raise ValueError(f"its factor {part.label!r} leaves out {part.first!r} levels")
        for shift in self.panel.shifts if self.panel else ():
            shift.node.check()
        self.check_size()

    def _names(self) -> list[list[str]]:
        """Of each term's columns. Numbers vary slowest, so that each of their columns has a run of levels."""
        names = []
        for term in self._products():
            each = [_part_names(part, factor) for part, factor in term]
            order = sorted(range(len(term)), key=lambda k: term[k][1] is not None)
            back = np.argsort(order).tolist()
            names.append([":".join(some[k] for k in back) for some in itertools.product(*(each[k] for k in order))])
        return names + [[f"{column.name}={MISSING}"] for column in self.features if column.marked]

    @property
    def terms(self) -> np.ndarray:
        return np.array(list(itertools.chain(*self._names())), dtype=object)

    @property
    def groups(self) -> np.ndarray:
        """The number of the term that each column belongs to."""
        sizes = list(map(len, self._names()))
        return np.repeat(np.arange(len(sizes)), sizes)

    def columns_by_term(self) -> dict[tuple[str, ...], list[int]]:
        """From the labels of each term's parts to its columns. A number's mark of missing values belongs to it."""
        terms = self.formula.terms if self.formula else [[part for part, _ in term] for term in self._products()]
        labels = [tuple(part.label for part in term) for term in terms]
        labels += [(column.name,) for column in self.features if column.marked]
        found: dict[tuple[str, ...], list[int]] = {}
        for column, term in enumerate(self.groups.tolist()):
            found.setdefault(labels[term], []).append(column)
        return found

    def leaf(self, values: Values, node: Node) -> np.ndarray:
        """A column as numbers, or the test of one of its levels."""
        name = node.value
        if (
            node.operation == "column"
            and (found := values.get((name, "number"), values.get((name, "date")))) is not None
        ):
            return found
        factor = self.factor(name)
        assert factor is not None
        if node.operation == "column" and not set(factor.levels) <= BOOLEAN_TWINS.keys():
            raise ValueError(
                f"The formula does arithmetic on {name!r}, which holds text such as {factor.levels[0]!r}. "
                "For 0 and 1, compare it with one level by ==."
            )
        level = level_of(node.options["level"]) if node.operation == "level" else "true"
        if level not in factor.places and node.operation == "level":
            raise ValueError(f"Column {name!r} has no level {level!r}.{nearest(level, factor.levels)}")
        return 1.0 * (values[name, "text"] == factor.places.get(level, -2))

    def _coded(self, values: Values, term: list[tuple[Part, Column | None]], computed: Computed) -> Term:
        """The indicators of a term's factors, crossed. If a row has no level, they have values: NaN there, else 1."""
        codes, width, skipped, known = NO_CODES, 1, 0, EMPTY
        for part, factor in ((part, factor) for part, factor in term if factor is not None):
            if part.node.operation == "i":
                own = self._among(values, factor)
            elif part.node.labels:
                numbers = computed(part)
                own = np.nan_to_num(numbers).astype(np.int32)
                if np.isnan(numbers).any():
                    known = 0 * numbers + (known if known.size else 1.0)
            else:
                own = values[factor.name, "text"]
            first = part.first or 0
            size = len(factor.levels) - first
            if codes.size:
                pairs = (codes - np.int32(skipped)) * np.int32(size) + (own - np.int32(first))
                codes, skipped = np.where((codes < skipped) | (own < first), np.int32(-1), pairs), 0
            else:
                codes, skipped = own, first
            width *= size
        return Term(codes, known, width, skipped)

    def _among(self, values: Values, some: Column) -> np.ndarray:
        """Each row's place among `some` of a factor's levels, or −1."""
        whole, places = self.factor(some.name), {level: k for k, level in enumerate(some.levels)}
        assert whole is not None
        return np.array([places.get(level, -1) for level in whole.levels], np.int32)[values[some.name, "text"]]

    def design_terms(self, values: Values, computed: Computed) -> list[Term]:
        """`computed` gives the numbers of a part."""
        terms = []
        for term in self._products():
            coded = self._coded(values, term, computed)
            numbers = [np.atleast_2d(computed(part)) for part, factor in term if factor is None]
            for some in itertools.product(*numbers):
                product = some[0] if len(some) == 1 else np.prod(some, axis=0, dtype=np.float64) if some else EMPTY
                terms.append(_times(coded, product))
        return terms + [Term(values=values[column.name, "gap"]) for column in self.features if column.marked]

    def design_slopes(
        self, values: Values, rows: int, computed: Computed, slope: Callable[[Part], np.ndarray | None]
    ) -> list[Term]:
        """The derivatives of `design_terms`, by the product rule. `slope` gives that of a part, or None for 0."""
        terms, zeros = [], np.zeros(rows)
        for term in self._products():
            coded, parts = self._coded(values, term, computed), [part for part, factor in term if factor is None]
            slopes = {k: np.atleast_2d(found) for k, found in enumerate(map(slope, parts)) if found is not None}
            numbers = [np.atleast_2d(computed(part)) for part in parts] if slopes else []
            for places in itertools.product(*(range(part.node.width or 1) for part in parts)):
                total = zeros
                for k, own in slopes.items():
                    others = [each[places[j]] for j, each in enumerate(numbers) if j != k]
                    total = total + chained(own[places[k]], np.prod(others, axis=0, dtype=np.float64))
                terms.append(_times(coded, total))
        return terms + [Term(values=zeros) for column in self.features if column.marked]

    def evaluated(self, values: Values, rows: int, node: Node) -> np.ndarray:
        found = node.evaluate(partial(self.leaf, values))
        return found if found.ndim else np.full(rows, float(found))


def _expanded(part: Part, factors: dict[str, Column]) -> list[tuple[Part, Column | None]]:
    """With its column if it is a factor. ``i(year, treated)`` is a factor and a number."""
    node = part.node
    if node.operation == "i":
        levels = Part(node.value, node, 0), Column(node.value, "text", node.labels or [])
        return [levels, *((Part(node.options["times"], each), None) for each in node.arguments)]
    if part.first is None:
        return [(part, None)]
    return [(part, Column(part.label, "text", node.labels) if node.labels else factors[part.label])]


def _times(coded: Term, numbers: np.ndarray) -> Term:
    if not numbers.size:
        return coded
    return coded._replace(values=coded.values * numbers if coded.values.size else numbers)


def _part_width(part: Part, factor: Column | None) -> int:
    return (part.node.width or 1) if factor is None else len(factor.levels) - (part.first or 0)


def _part_names(part: Part, factor: Column | None) -> list[str]:
    if factor is not None:
        return [f"{part.label}={level}" for level in factor.levels[part.first :]]
    return [f"{part.label}[{k + 1}]" for k in range(width)] if (width := part.node.width) else [part.label]
