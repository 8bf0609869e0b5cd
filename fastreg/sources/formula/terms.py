"""A formula: its response, its terms, its offsets and the factors that it absorbs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from fastreg.runtime.pickling import pickled_by_name
from fastreg.sources.formula.algebra import require_few_terms
from fastreg.sources.formula.expressions import Node

MOST_VARIABLES = 30  # the most variables in one term
_READS_COLUMN = ("column", "level", "C", "i")


@pickled_by_name
@dataclass
class Part:
    """One variable of a term. For a factor's levels, `first` is 1 if the baseline is left out; for numbers, None."""

    label: str
    node: Node
    first: int | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.node.walk() if node.operation in _READS_COLUMN))


@pickled_by_name
@dataclass
class Formula:
    """With instruments, `terms` has the exogenous ones, then the endogenous ones, and then the instruments."""

    response: Part
    terms: list[list[Part]]
    intercept: bool = True
    absorbed: list[str] = field(default_factory=list)
    offsets: list[Part] = field(default_factory=list)
    trials: Part | None = None  # for cbind(successes, failures), whose share of successes is then the response
    n_endogenous: int = 0
    n_instruments: int = 0
    survival: list[Part] = field(default_factory=list)  # the arguments of Surv(); the response then only lists them

    def by_role(self) -> tuple[list[list[Part]], ...]:
        """The exogenous terms, the endogenous ones, and the instruments."""
        last = len(self.terms) - self.n_instruments
        first = last - self.n_endogenous
        return self.terms[:first], self.terms[first:last], self.terms[last:]

    def nodes(self, *, response: bool = False) -> Iterator[Node]:
        parts = [*itertools.chain(*self.terms), *self.offsets, *([self.response] if response else [])]
        roots = {id(part.node): part.node for part in parts}  # terms share their variables
        return (node for root in roots.values() for node in root.walk())

    def columns(self, *operations: str) -> list[str]:
        """Those of the right side that are used in these ways."""
        return list(dict.fromkeys(node.value for node in self.nodes() if node.operation in operations))

    def check_size(self) -> None:
        require_few_terms(len(self.terms))
        if any(len(term) > MOST_VARIABLES for term in self.terms):
            raise ValueError(f"One term of a formula may have at most {MOST_VARIABLES} variables.")


def label_of(term: list[Part]) -> str:
    return ":".join(part.label for part in term)
