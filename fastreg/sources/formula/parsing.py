"""From the text of a formula, ``y ~ terms | effects | endogenous ~ instruments``, to a `Formula`."""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from fastreg.runtime.errors import warn
from fastreg.sources.formula.algebra import Expansion
from fastreg.sources.formula.arithmetic import SHIFTS, literal, node_of
from fastreg.sources.formula.expressions import Node, Shift
from fastreg.sources.formula.keys import Key, key_of
from fastreg.sources.formula.syntax import Syntax, parse
from fastreg.sources.formula.terms import Formula, Part, label_of


class _Sides(NamedTuple):
    response: Syntax
    terms: Syntax
    effects: list[Syntax]
    instrumented: list[Syntax]  # none, or the endogenous terms and their instruments


def _sides(text: str) -> _Sides:
    response, *right = parse(text).operands("~")
    if not right:
        raise ValueError(f"The formula {text[:200]!r} needs a left side, as in 'y ~ x'.")
    terms, *bars = right[0].operands("|")
    instrumented = [bars.pop(), right[1]] if bars and len(right) == 2 else []
    if len(bars) > 1 or (len(right) > 1 and (not instrumented or right[1].is_operator("|"))):
        raise ValueError(
            f"The formula {text[:200]!r} may have one ~, and at most one bar on its right; or, with instruments, the "
            "form 'y ~ x | effects | d ~ z', in which the effects may be left out."
        )
    effects = [each for bar in bars for each in bar.operands("+")]
    effects = [each for each in effects if (each.kind, each.value) not in (("number", 0), ("number", 1))]
    return _Sides(response, terms, effects, instrumented)


def _each_lag(tree: Syntax) -> list[Syntax]:
    """``lag(x, 1:3)`` stands for three variables."""
    match tree:
        case Syntax("call", name, (column, periods)) if name in SHIFTS and isinstance(many := literal(periods), list):
            return [tree._replace(parts=(column, Syntax("number", each))) for each in many]
    return [tree]


def _strata(tree: Syntax) -> Part:
    if not tree.parts or any(each.kind not in ("name", "quoted") for each in tree.parts):
        raise ValueError(f"The formula's {tree} must name columns, as in strata(centre, sex).")
    return Part(str(tree), Node("strata", arguments=[Node("column", each.value) for each in tree.parts]))


class _Variables:
    """Numbers the variables of the right side. Two spellings of one expression are one variable."""

    def __init__(self, columns: Collection[str]) -> None:
        self.columns, self.dotted = columns, list[str]()
        self.parts, self.places, self.shifts = list[Part](), dict[str, int](), list[Shift]()

    def part(self, tree: Syntax) -> Part:
        if (tree.kind, tree.value) == ("call", "strata"):
            return _strata(tree)
        node = node_of(tree, self.columns, self.shifts)
        if node.operation in ("column", "C"):
            return Part(node.value, node)
        is_factor = node.is_logical or node.operation == "cut"
        return Part(str(tree.parts[0] if tree.kind == "brackets" else tree), node, 0 if is_factor else None)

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
        return [self._place(self.part(each)) for each in _each_lag(tree)]

    def expand(self, tree: Syntax) -> tuple[list[list[Part]], bool]:
        """The terms, from the lowest order up, and whether there is an intercept."""
        expansion = Expansion(self)
        terms = sorted(expansion.terms(tree).values(), key=len)
        return [[self.parts[k] for k in term] for term in terms], expansion.intercept


_NO_NUMBERS = ("offset", "strata", "i", "cut", "C")


def _left_side(tree: Syntax, variables: _Variables) -> Formula:
    """A formula that has no terms yet."""
    if tree.kind != "call" or tree.value not in ("cbind", "Surv"):
        response = variables.part(tree)
        if not response.columns or response.node.operation in _NO_NUMBERS[:-1]:
            raise ValueError(f"The left side of the formula, {response.label}, must be made of columns.")
        return Formula(replace(response, first=None), [])
    if any(each.kind == "keyword" for each in tree.parts):
        raise ValueError(f"The formula's {tree} must give its arguments in order, without names.")
    parts = [replace(variables.part(each), first=None) for each in tree.parts]
    nodes = [part.node for part in parts]
    are_numbers = not any(node.operation in _NO_NUMBERS for node in nodes)
    if tree.value == "Surv":
        if len(parts) not in (2, 3) or not are_numbers or not any(part.columns for part in parts):
            raise ValueError(f"The formula's {tree} must be Surv(time, event) or Surv(start, stop, event).")
        together = functools.reduce(lambda left, right: Node("add", arguments=[left, right]), nodes)
        return Formula(Part(str(tree), together), [], survival=parts)
    if len(nodes) != 2 or not are_numbers:
        raise ValueError(f"The formula's {tree} must have two numbers: cbind(successes, failures).")
    trials = Node("add", arguments=nodes)
    share = Node("ifelse", arguments=[trials, Node("divide", arguments=[nodes[0], trials]), nodes[0]])
    return Formula(Part(str(tree), share), [], trials=Part(str(tree), trials))


def _without(operation: str, terms: list[list[Part]], variables: _Variables) -> tuple[list[list[Part]], list[Part]]:
    """The other terms, and the parts such as offset() that get no coefficient."""
    parts = [part for part in variables.parts if part.node.operation == operation]
    others = [term for term in terms if not any(part.node.operation == operation for part in term)]
    alone = [term for term in terms if len(term) == 1 and term[0].node.operation == operation]
    if not len(parts) == len(alone) == len(terms) - len(others):
        raise ValueError(f"In a formula, {operation}() must be added as a term of its own.")
    return others, parts


def _check_instruments(
    exogenous: list[list[Part]], endogenous: list[list[Part]], instruments: list[list[Part]]
) -> None:
    if not endogenous:
        raise ValueError("The formula has instruments but no endogenous term, as d is in 'y ~ x | d ~ z'.")
    roles: dict[frozenset[str], str] = {}
    for role, terms in ("a control", exogenous), ("endogenous", endogenous), ("an instrument", instruments):
        for term in terms:
            if (earlier := roles.setdefault(frozenset(repr(part.node) for part in term), role)) != role:
                raise ValueError(f"The formula has {label_of(term)!r} both as {earlier} and as {role}.")
    alone = {term[0].columns[0] for term in endogenous if len(term) == 1 and len(term[0].columns) == 1}
    for term in *exogenous, *instruments:
        if shared := sorted(alone.intersection(name for part in term for name in part.columns)):
            warn(UserWarning(
                f"The formula takes {label_of(term)!r} as exogenous, although it is made from the endogenous "
                f"{shared[0]!r}. If that is not meant, list it among the endogenous terms, with an instrument."
            ))  # fmt: skip


class Parsed(NamedTuple):
    formula: Formula
    effects: list[Key]
    shifts: list[Shift]
    strata: list[str]


def parse_formula(
    text: str, columns: Collection[str], require: Callable[[Sequence[str]], None], others: Callable[[], list[str]]
) -> Parsed:
    """`require` finds named columns among the table's, or refuses them.

    A dot stands for the `others`, less what the left side, the absorbed effects, the strata and the instruments use.
    """
    sides, variables = _sides(text), _Variables(columns)
    formula, effects = _left_side(sides.response, variables), list(map(key_of, sides.effects))
    taken = [*formula.response.columns, *(name for shift in variables.shifts for name in shift.columns)]
    instrumented = [variables.expand(each)[0] for each in sides.instrumented]
    taken += [name for key in effects for name in key.inputs]
    taken += [name for part in variables.parts for name in part.columns]

    # A name takes the formula's spelling, so the names must be found before a dot can stand for the rest.
    variables.expand(sides.terms)
    named = taken + [name for part in variables.parts for name in part.columns]
    named += [name for shift in variables.shifts for name in shift.columns]
    require([name for name in named if not any(name == shift.name for shift in variables.shifts)])
    strata = [name for part in variables.parts if part.node.operation == "strata" for name in part.columns]
    variables.dotted = [name for name in others() if name not in taken and name not in strata]

    terms, intercept = variables.expand(sides.terms)
    plain, offsets = _without("offset", _without("strata", terms, variables)[0], variables)
    if strata and not formula.survival:
        raise ValueError("strata() is for a survival model, whose left side is Surv(time, event).")
    formula.terms, formula.intercept = plain, intercept or bool(formula.survival)  # a baseline hazard is one
    formula.absorbed = [key.name for key in effects]
    formula.offsets = [replace(part, node=part.node.arguments[0]) for part in offsets]
    if instrumented:
        endogenous, instruments = instrumented
        _check_instruments(plain, endogenous, instruments)
        formula.terms = [*plain, *endogenous, *instruments]
        formula.n_endogenous, formula.n_instruments = len(endogenous), len(instruments)
    formula.check_size()
    return Parsed(formula, effects, variables.shifts, list(dict.fromkeys(strata)))


def term_labels(text: str, columns: Collection[str]) -> list[frozenset[str]] | None:
    """For a list of terms such as ``"C(g), x:z"``, the labels of each one's parts. None if it is no such list."""
    try:
        variables, items = _Variables(columns), parse(f"c({text})").parts
        terms = (term for item in items for term in itertools.product(*map(_each_lag, item.operands(":"))))
        return [frozenset(variables.part(each).label for each in term) for term in terms]
    except ValueError:
        return None
