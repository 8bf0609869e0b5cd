"""The terms of a formula, and which indicators each one gets."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from fastreg.runtime.errors import optional
from fastreg.sources.formula.expressions import Node, nearest, parse_expression

_HIGHEST_POWER = 4  # of a sum of terms; the parser's work grows as their number to that power
_MOST_PRODUCTS = 10  # likewise, as 2 to this power


@dataclass
class Part:
    """One factor of a term. For a factor's levels, `first` is 1 if the baseline is left out; for numbers it is None."""

    label: str
    node: Node
    first: int | None = None


@dataclass
class Formula:
    response: Part
    terms: list[list[Part]]
    intercept: bool = True
    absorbed: list[str] = field(default_factory=list)
    offsets: list[Part] = field(default_factory=list)

    def nodes(self, *, response: bool = False) -> Iterator[Node]:
        parts = [*itertools.chain(*self.terms), *self.offsets, *[self.response] * response]
        return (node for part in parts for node in part.node.walk())

    def columns(self, *operations: str) -> list[str]:
        """Those of the right side that are used in these ways."""
        return list(dict.fromkeys(node.value for node in self.nodes() if node.operation in operations))


def parse_formula(text: str, columns: Collection[str], others: Collection[str]) -> Formula:
    """A dot stands for the `others`, less what the left side and the absorbed effects use."""
    formulaic = optional("formulaic", "tables")
    bare = re.sub(r"`[^`]*`|\w\([^()]*\)|{[^}]*}", "x", text)
    if any(int(power) > _HIGHEST_POWER for power in re.findall(r"\)\s*(?:\^|\*\*)\s*(\d+)", bare)) or any(
        piece.count("*") > _MOST_PRODUCTS for piece in re.split("[+|~]", bare)
    ):
        raise ValueError(
            f"A formula may raise a sum to the power {_HIGHEST_POWER}, and cross {_MOST_PRODUCTS + 1} terms, at most."
        )

    def parsed(available: Collection[str]) -> tuple[list, list]:
        try:
            sides = formulaic.parser.DefaultFormulaParser().get_terms(
                text, context={"__formulaic_variables_available__": list(available)}
            )
            left, right = sides.lhs, sides.rhs if isinstance(sides.rhs, tuple) else (sides.rhs,)
        except (formulaic.errors.FormulaicError, SyntaxError, RecursionError) as error:
            raise ValueError(f"The formula {text[:200]!r} cannot be read: {str(error).splitlines()[0]}") from None
        except AttributeError:
            raise ValueError(f"The formula {text!r} needs a left side, as in 'y ~ x'.") from None
        if isinstance(left, tuple) or len(left) != 1 or len(next(iter(left)).factors) != 1 or len(right) > 2:
            raise ValueError(f"The formula {text!r} must have one term on the left, and at most one bar on the right.")
        return [part(factor) for factor in next(iter(left)).factors], list(right)

    def part(factor: object) -> Part:
        expression, method = factor.expr, factor.eval_method.value  # type: ignore[attr-defined]
        if method == "literal":
            raise ValueError(f"The formula has the number {expression} as a term. For arithmetic, write I(...).")
        node = Node("column", expression) if method == "lookup" else parse_expression(expression, columns)
        for name in (each.value for each in node.walk() if each.operation in ("column", "level", "C")):
            if name not in columns and name.strip() not in map(str.strip, columns):
                raise ValueError(f"The formula uses {name!r}, which is no column of the table.{nearest(name, columns)}")
        return Part(node.value if node.operation in ("column", "C") else expression.replace("`", ""), node)

    (response,), right = parsed(others)
    absorbed = [[part(factor) for factor in term.factors] for side in right[1:] for term in side if term != "1"]
    if any(len(term) > 1 or term[0].node.operation not in ("column", "C") for term in absorbed):
        raise ValueError("What follows the bar in a formula must be columns, joined by +.")
    names = [term[0].node.value for term in absorbed]
    taken = {*names, *(node.value for node in response.node.walk() if isinstance(node.value, str))}
    main = parsed([name for name in others if name not in taken])[1][0]
    terms = [
        [part(factor) for factor in term.factors] for term in sorted(main, key=lambda term: term.degree) if term != "1"
    ]
    offsets = [term[0] for term in terms if term[0].node.operation == "offset" and len(term) == 1]
    terms = [term for term in terms if not any(term[0] is one for one in offsets)]
    if any(one.node.operation == "offset" for one in [response, *itertools.chain(*terms)]):
        raise ValueError("offset() must be a term of its own, on the right of a formula.")
    return Formula(
        response,
        terms,
        any(term == "1" for term in main),
        names,
        [replace(one, node=one.node.arguments[0]) for one in offsets],
    )


def with_baselines(terms: list[list[Part]], constant: bool) -> list[list[Part]]:
    """Terms that span the same space with no column twice. Parts whose `first` is not None are factors.

    A term spans a piece for each subset of its factors, each without its baseline. It keeps the pieces that no earlier
    term has, and two pieces that differ by one factor join, which gives that factor its baseline back.
    """
    seen, out = {(frozenset[str](), frozenset[str]())} if constant else set(), []
    for term in terms:
        numbers = frozenset(part.label for part in term if part.first is None)
        factors = [part.label for part in term if part.first is not None]
        subsets = [
            frozenset(some) for size in range(len(factors) + 1) for some in itertools.combinations(factors, size)
        ]
        pieces = [dict.fromkeys(some, 1) for some in subsets if (numbers, some) not in seen]
        seen.update((numbers, some) for some in subsets)
        while pair := next(
            ((a, b, name) for a in pieces for b in pieces for name in b if b == {**a, name: 1} and name not in a), None
        ):
            pieces.remove(pair[0])
            pair[1][pair[2]] = 0
        for piece in pieces:
            out.append(
                [
                    replace(part, first=piece.get(part.label))
                    for part in term
                    if part.first is None or part.label in piece
                ]
            )
    return out
