"""A formula: its response, its terms, its offsets and the factors that it absorbs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from fastreg.runtime.pickling import pickled_by_name
from fastreg.sources.formula.algebra import Expansion, require_few_terms
from fastreg.sources.formula.arithmetic import node_of
from fastreg.sources.formula.expressions import Node
from fastreg.sources.formula.syntax import Syntax, parse

MOST_VARIABLES = 30  # the most variables in one term
_READS_COLUMN = ("column", "level", "C")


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
    response: Part
    terms: list[list[Part]]
    intercept: bool = True
    absorbed: list[str] = field(default_factory=list)
    offsets: list[Part] = field(default_factory=list)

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


def _part(tree: Syntax, columns: Collection[str]) -> Part:
    node = node_of(tree, columns)
    if node.operation in ("column", "C"):
        return Part(node.value, node)
    return Part(str(tree.parts[0] if tree.kind == "brackets" else tree), node, 0 if node.is_logical else None)


def _sides(text: str) -> tuple[Syntax, Syntax, list[Syntax]]:
    """The response, the terms, and what follows the bar."""
    tree = parse(text)
    sides = tree.operands("~")
    if len(sides) == 1:
        raise ValueError(f"The formula {text[:200]!r} needs a left side, as in 'y ~ x'.")
    terms, *bars = sides[1].operands("|")
    if len(sides) > 2 or len(bars) > 1:
        raise ValueError(f"The formula {text[:200]!r} may have one ~, and at most one bar on its right.")
    absorbed = [each for bar in bars for each in bar.operands("+")]
    return sides[0], terms, [each for each in absorbed if (each.kind, each.value) not in (("number", 0), ("number", 1))]


class _Variables:
    """Numbers the variables of the right side. Two spellings of one expression are one variable."""

    def __init__(self, columns: Collection[str]) -> None:
        self.columns, self.dotted = columns, list[str]()
        self.parts, self.places = list[Part](), dict[str, int]()

    def _place(self, part: Part) -> int:
        place = self.places.setdefault(repr(part.node), len(self.parts))
        if place == len(self.parts):
            self.parts.append(part)
        return place

    def __call__(self, tree: Syntax) -> list[int]:
        if (tree.kind, tree.value) == ("name", "."):
            return [self._place(Part(name, Node("column", name))) for name in self.dotted]
        if tree.is_operator("|", "||") and tree.parts[0].operands("+")[0].kind == "number":
            raise ValueError(f"The formula's ({tree}) is a random effect. For a fixed one, write 'y ~ x | g'.")
        return [self._place(_part(tree, self.columns))]


def parse_formula(
    text: str, columns: Collection[str], require: Callable[[Sequence[str]], None], others: Callable[[], list[str]]
) -> Formula:
    """`require` finds named columns among the table's, or refuses them.

    A dot stands for the `others`, less what the left side and the absorbed effects use.
    """
    left, right, after_bar = _sides(text)
    response, absorbed = _part(left, columns), [_part(each, columns) for each in after_bar]
    if any(part.node.operation not in ("column", "C") for part in absorbed):
        raise ValueError("What follows the bar in a formula must be columns, joined by +.")
    if not response.columns or response.node.operation == "offset":
        raise ValueError(f"The left side of the formula, {response.label}, must be made of columns.")
    # A name takes the formula's spelling, so the names must be found before a dot can stand for the rest.
    variables, taken = _Variables(columns), [name for part in (response, *absorbed) for name in part.columns]
    Expansion(variables).terms(right)
    require([*taken, *(name for part in variables.parts for name in part.columns)])
    variables.dotted = [name for name in others() if name not in taken]

    expansion = Expansion(variables)
    terms = [[variables.parts[k] for k in term] for term in sorted(expansion.terms(right).values(), key=len)]
    offsets = [part for part in variables.parts if part.node.operation == "offset"]
    plain = [term for term in terms if not any(part.node.operation == "offset" for part in term)]
    alone = [term for term in terms if len(term) == 1 and term[0].node.operation == "offset"]
    if not len(offsets) == len(alone) == len(terms) - len(plain):
        raise ValueError("In a formula, offset() must be added as a term of its own.")
    formula = Formula(
        replace(response, first=None),
        plain,
        expansion.intercept,
        [part.label for part in absorbed],
        [replace(part, node=part.node.arguments[0]) for part in offsets],
    )
    formula.check_size()
    return formula
