"""A batch of a table's rows as they would be if one column changed."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.design.levels import Term, side_by_side
from fastreg.problem.rows import Rows
from fastreg.sources.formula.derivatives import derivative, passes_through_step
from fastreg.sources.formula.terms import Part
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.panel import Values


@dataclass(eq=False)
class Variations:
    """What is undefined is NaN here, and no row is dropped. Absorbed effects are left out."""

    layout: Layout
    values: Values
    weight: np.ndarray

    @property
    def count(self) -> int:
        return self.weight.size

    def _computed(self, values: Values, part: Part) -> np.ndarray:
        return self.layout.evaluated(values, self.count, part.node)

    def _assembled(self, terms: list[Term], offsets: list[np.ndarray]) -> Rows:
        rows = Rows(side_by_side(terms, self.count), np.empty((self.count, 0)), self.weight)
        if offsets:
            rows.offset = np.sum(offsets, axis=0, dtype=np.float64)
        return rows

    def rows(self, changed: Values | None = None) -> Rows:
        values = self.values | (changed or {})
        computed = partial(self._computed, values)
        offsets = list(map(computed, self.layout.offset_parts))
        return self._assembled(self.layout.design_terms(values, computed), offsets)

    def slopes(self, name: str) -> Rows | None:
        """The derivatives of the terms and of the offset in a column. None if it passes through a step."""
        layout = self.layout
        if layout.formula and any(passes_through_step(node, name) for node in layout.formula.nodes()):
            return None

        def slope(part: Part) -> np.ndarray | None:
            found = derivative(part.node, partial(layout.leaf, self.values), name)
            return found if found is None or found.ndim else np.full(self.count, float(found))

        terms = layout.design_slopes(self.values, self.count, partial(self._computed, self.values), slope)
        return self._assembled(terms, [found for found in map(slope, layout.offset_parts) if found is not None])
