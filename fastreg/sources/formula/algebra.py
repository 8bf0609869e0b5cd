"""R's algebra of terms: what + - : * / %in% and ^ make of a formula's variables (Wilkinson and Rogers 1973).

A term is a set of variables. A list of terms is a dict from each set, as the bits of an integer, to its variables'
numbers in the order that they were written.
"""

import itertools
from collections.abc import Callable, Iterable

from fastreg.sources.formula.syntax import Syntax

Terms = dict[int, tuple[int, ...]]

MOST_TERMS = 20_000  # the most terms in a formula, which are expanded in a fraction of a second
# The most pairs of terms that one formula's products may try, which takes about a fifth of a second.
_MOST_PAIRS = 1_000_000
_TERM_OPERATORS = ("+", "-", ":", "*", "/", "%in%", "^", "**")


def require_few_terms(count: int) -> None:
    if count > MOST_TERMS:
        raise ValueError(f"A formula may expand to at most {MOST_TERMS:,} terms. Use a lower power, or fewer columns.")


def _united(terms: Terms) -> Terms:
    """The one term that has all their variables."""
    variables = tuple(dict.fromkeys(itertools.chain(*terms.values())))
    return {sum(1 << k for k in variables): variables}


class Expansion:
    """`variables` gives the numbers of those that a piece of syntax stands for: one, or several for a dot."""

    def __init__(self, variables: Callable[[Syntax], Iterable[int]]) -> None:
        self.variables = variables
        self.intercept = True
        self.removing = False  # within what a minus takes away, 0 and 1 change places
        self.pairs = 0

    def terms(self, tree: Syntax) -> Terms:
        steps = []
        while tree.is_operator(*_TERM_OPERATORS):  # a long sum leans to the left, too far for recursion
            steps.append((tree.value, tree.parts[1]))
            tree = tree.parts[0]
        terms = self._operand(tree)
        for sign, right in reversed(steps):
            terms = self._applied(sign, terms, right)
            require_few_terms(len(terms))
        return terms

    def _operand(self, tree: Syntax) -> Terms:
        match tree:
            case Syntax("number", 0 | 1 as value):
                self.intercept = bool(value) != self.removing
                return {}
            case Syntax("number" | "text"):
                raise ValueError(f"The formula has {tree} as a term. For arithmetic, write I(...); for a name, `...`.")
            case Syntax("brackets", "(", (inner,)) | Syntax("operator", "+", (inner,)):
                return self.terms(inner)
            case Syntax("operator", "-", (inner,)):
                return self._applied("-", {}, inner)
        return {1 << k: (k,) for k in self.variables(tree)}

    def _applied(self, sign: str, left: Terms, operand: Syntax) -> Terms:
        """`left` may be changed."""
        if sign in ("^", "**"):
            return self._power(left, operand)
        self.removing ^= sign == "-"
        right = self.terms(operand)
        self.removing ^= sign == "-"
        self._count(len(right))
        if sign == "-":
            for term in right:
                left.pop(term, None)
            return left
        if sign == "+":
            return self._extended(left, right)
        if not left:  # as in R, nothing is left of 1 * a
            return left
        if sign == ":":
            return self._products(left, right)
        if sign == "%in%":
            return self._products(left, _united(right))
        if sign == "/":
            return self._extended(left, self._products(_united(left), right))
        products = self._products(left, right)
        return self._extended(self._extended(left, right), products)

    def _extended(self, terms: Terms, more: Terms) -> Terms:
        for term, variables in more.items():
            terms.setdefault(term, variables)
        return terms

    def _count(self, pairs: int) -> None:
        self.pairs += pairs
        if self.pairs > _MOST_PAIRS:
            raise ValueError(f"A formula may multiply out at most {_MOST_PAIRS:,} pairs of terms. Use a lower power.")

    def _products(self, left: Terms, right: Terms) -> Terms:
        self._count(len(left) * len(right))
        found: Terms = {}
        for a, first in left.items():
            for b, second in right.items():
                if a | b not in found:
                    self._count(len(first) + len(second))
                    found[a | b] = tuple(dict.fromkeys(first + second))
            require_few_terms(len(found))
        return found

    def _power(self, terms: Terms, exponent: Syntax) -> Terms:
        while exponent.kind == "brackets" and len(exponent.parts) == 1:
            exponent = exponent.parts[0]
        if exponent.kind != "number" or not (exponent.value >= 1 and float(exponent.value).is_integer()):
            raise ValueError(
                f"Terms can be raised only to a whole power, not {exponent}. For arithmetic, write I(...)."
            )
        found, variables = terms, len(next(iter(_united(terms).values())))
        for _ in range(min(int(exponent.value), variables) - 1):
            found = self._products(terms, found)
        return found
