"""From the syntax of one variable of a formula, such as ``log(a / b)``, to a `Node`. Only what is known becomes one."""

import inspect
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from fastreg.sources.formula.expressions import NAMED, Node, Shift, arity, nearest
from fastreg.sources.formula.syntax import MOST_DEPTH, Syntax
from fastreg.sources.formula.transforms import TRANSFORMS

_BINARY = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power", "**": "power",
    "%/%": "floor_divide", "//": "floor_divide", "%%": "mod", "%": "mod",
    "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal",
    "&": "logical_and", "&&": "logical_and", "|": "logical_or", "||": "logical_or",
}  # fmt: skip
_UNARY = {"-": "negative", "+": "positive", "!": "logical_not", "~": "logical_not"}
_TRUTHS = {"TRUE": True, "FALSE": False, "True": True, "False": False}
# A column of the same name comes first.
_CONSTANTS = {**_TRUTHS, "T": True, "F": False, "pi": np.pi, "np.pi": np.pi, "Inf": np.inf, "np.inf": np.inf}
_SYNONYMS = {"factor": "C", "as.factor": "C", "as.numeric": "identity", "where": "ifelse"}
# Functions of fixest and of R's survival package, which are written otherwise here.
_ELSEWHERE = {
    "l": "Write lag()",
    "f": "Write lead()",
    "d": "Write diff()",
    "cluster": "Pass that column as cluster=",
    "pspline": "For a spline, write ns()",
}
_BASELINE_KEYWORDS = ("ref", "reference", "base", "baseline")
_MOST_MEMBERS = 1000  # the most values on the right of %in%
_MOST_PERIODS = 10**9  # the longest lag, so that periods stay well within 64 bits
SHIFTS = ("lag", "lead", "diff")
_OUTERMOST = ("C", "i", "cut", "offset")  # these make no number that a function could take


def _refuse(tree: Syntax, why: str = "it takes columns, numbers, arithmetic and functions") -> NoReturn:
    raise ValueError(f"The formula cannot hold {str(tree)[:80]!r}: {why}.")


def literal(tree: Syntax) -> Any:
    match tree:
        case Syntax("number" | "text", value):
            return value
        case Syntax("name", name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case Syntax("keyword", _, (inner,)) | Syntax("brackets", "(", (inner,)):
            return literal(inner)
        case Syntax("operator", "-", (Syntax("number" | "name") as inner,)):
            return -literal(inner)
        case Syntax("operator", ":", ends):
            first, last = map(literal, ends)
            if isinstance(first, int) and isinstance(last, int) and 0 <= last - first < _MOST_MEMBERS:
                return list(range(first, last + 1))
        case Syntax("brackets", "(" | "[", items) | Syntax("call", "c", items):
            return [literal(item) for item in items]
    _refuse(tree, "a plain number or text is needed there")


def _any_of(tests: list[Node]) -> Node:
    """A balanced tree, which stays shallow."""
    half = len(tests) // 2
    return Node("logical_or", arguments=[_any_of(tests[:half]), _any_of(tests[half:])]) if half else tests[0]


class _Reader:
    def __init__(self, columns: Collection[str], shifts: list[Shift]) -> None:
        self.columns, self.shifts = columns, shifts

    def node(self, tree: Syntax) -> Node:
        match tree:
            case Syntax("name", name) if name in _CONSTANTS and name not in self.columns:
                return Node("constant", float(_CONSTANTS[name]))
            case Syntax("name", "."):
                _refuse(tree, "a dot stands for columns only among the terms")
            case Syntax("name" | "quoted", name):
                return Node("column", name)
            case Syntax("number", value):
                return Node("constant", float(value))
            case Syntax("brackets", "(" | "{", (inner,)):
                return self.node(inner)
            case Syntax("operator", sign, (operand,)):
                return Node(_UNARY[sign], arguments=[self.node(operand)])
            case Syntax("operator", "==" | "!=" as sign, (a, b)) if "text" in (a.kind, b.kind):
                test = self.equals(a, b.value) if b.kind == "text" else self.equals(b, a.value)
                return test if sign == "==" else Node("logical_not", arguments=[test])
            case Syntax("operator", "%in%", (left, right)):
                members = literal(right)
                members = members if isinstance(members, list) else [members]
                if not 0 < len(members) <= _MOST_MEMBERS or left.depth > 1:
                    _refuse(tree, f"%in% takes a column, and from 1 to at most {_MOST_MEMBERS} values")
                return _any_of([self.equals(left, member) for member in members])
            case Syntax("operator", sign, operands) if sign in _BINARY:
                return Node(_BINARY[sign], arguments=list(map(self.node, operands)))
            case Syntax("call"):
                return self.call(tree)
        _refuse(tree)

    def equals(self, tree: Syntax, value: Any) -> Node:
        node = self.node(tree)
        if isinstance(value, int | float):
            return Node("equal", arguments=[node, Node("constant", float(value))])
        if node.operation != "column" or not isinstance(value, str):
            _refuse(tree, "only a column can be compared with text")
        return Node("level", node.value, options={"level": value})

    def call(self, tree: Syntax) -> Node:
        name = re.sub(r"^(np|numpy)\.", "", tree.value)
        name, known = _SYNONYMS.get(name, name), [*NAMED, *TRANSFORMS, *_SYNONYMS, *SHIFTS, "C", "i", "Q", "offset"]
        if name == "cbind":
            _refuse(tree, "cbind(successes, failures) can only be the whole left side")
        if name not in known:
            hint = f" {_ELSEWHERE[name]}." if name in _ELSEWHERE else nearest(name, known)
            raise ValueError(f"The formula uses the function {name!r}, which is not known.{hint}")
        if not tree.parts or tree.parts[0].kind == "keyword":
            _refuse(tree, f"{name} takes a column first")
        first, *options = tree.parts
        if name == "Q" and not options:
            return Node("column", str(literal(first)))
        if name == "C":
            return self.categorical(tree, self.node(first), options)
        if name == "i":
            return self.by_level(tree, self.node(first), options)
        if name in SHIFTS:
            return self.shifted(tree, name, self.node(first), options)
        if name in TRANSFORMS:
            return Node(name, arguments=[self.node(first)], options=_options(tree, name, options))
        if name == "log" and len(options) == 1 and (options[0].kind != "keyword" or options[0].value == "base"):
            base = options[0].parts[0] if options[0].kind == "keyword" else options[0]
            return Node("divide", arguments=[Node("log", arguments=[self.node(each)]) for each in (first, base)])
        count = arity(name) if name in NAMED else 1
        if len(tree.parts) != count or any(part.kind == "keyword" for part in options):
            _refuse(tree, f"{name} takes only its {'value' if count == 1 else f'{count} values'}")
        return Node(name, arguments=list(map(self.node, tree.parts)))

    def shifted(self, tree: Syntax, name: str, node: Node, options: list[Syntax]) -> Node:
        """It reads a column of its own, which the panel supplies."""
        periods = literal(options[0]) if options else 1
        named_otherwise = options and options[0].kind == "keyword" and options[0].value not in ("k", "n", "lag")
        if len(options) > 1 or named_otherwise or type(periods) is not int or abs(periods) > _MOST_PERIODS:
            _refuse(tree, f"{name} takes a column and a whole number of periods")
        if any(each.operation in (*TRANSFORMS, *_OUTERMOST) for each in node.walk()):
            _refuse(tree, f"{name} takes columns and arithmetic. Put it inside the other function")
        if str(tree) in self.columns:
            _refuse(tree, "the table has a column of that name, which goes between backticks")
        shift = Shift(str(tree), node, -periods if name == "lead" else periods, name == "diff")
        if not shift.columns:
            _refuse(tree, f"{name} takes a column first")
        for earlier in self.shifts:
            if replace(shift, name=earlier.name) == earlier:
                return Node("column", earlier.name)
        self.shifts.append(shift)
        return Node("column", shift.name)

    def by_level(self, tree: Syntax, column: Node, given: list[Syntax]) -> Node:
        """fixest's ``i(year, treated, ref=2010)``."""
        plain = [each for each in given if each.kind != "keyword"]
        named = {each.value: each.parts[0] for each in given if each.kind == "keyword"}
        arguments = dict(zip(("var", "ref"), plain, strict=False)) | named
        if column.operation != "column" or len(arguments) < len(given) or not arguments.keys() <= {"var", "ref"}:
            _refuse(
                tree, "i takes a column, a number to multiply by, and a reference, as in i(year, treated, ref=2010)"
            )
        node = Node("i", column.value)
        if "ref" in arguments:
            levels = literal(arguments["ref"])
            node.options["ref"] = list(map(str, levels if isinstance(levels, list) else [levels]))
        if "var" in arguments:
            node.arguments, node.options["times"] = [self.node(arguments["var"])], str(arguments["var"])
        return node

    def categorical(self, tree: Syntax, column: Node, options: list[Syntax]) -> Node:
        """The baseline may be written "b", ``ref="b"``, ``Treatment("b")`` or ``contr.treatment(base="b")``."""
        if column.is_logical and not options:
            return column
        if column.operation != "column":
            _refuse(tree, "C takes the name of a column, or a comparison")
        if options and options[0].value in ("Treatment", "contr.treatment") and options[0].kind in ("call", "name"):
            options = [*options[0].parts, *options[1:]]
        if not options:
            return Node("C", column.value)
        baseline, *others = options
        if (
            others
            or baseline.kind == "call"
            or (baseline.kind == "keyword" and baseline.value not in _BASELINE_KEYWORDS)
        ):
            _refuse(tree, "C takes only a baseline, as in C(g, ref='b')")
        return Node("C", column.value, options={"baseline": str(literal(baseline))})


def _options(tree: Syntax, name: str, given: list[Syntax]) -> dict[str, Any]:
    """A transform's arguments after the first, by name."""
    plain = [literal(each) for each in given if each.kind != "keyword"]
    named = {each.value.replace(".", "_"): literal(each) for each in given if each.kind == "keyword"}
    try:
        bound = inspect.signature(TRANSFORMS[name]).bind(None, None, *plain, **named).arguments
    except TypeError as error:
        raise ValueError(f"In the formula's {tree}: {error}.") from None
    return dict(list(bound.items())[2:])


def node_of(tree: Syntax, columns: Collection[str], shifts: list[Shift]) -> Node:
    """Its lags, leads and differences are added to `shifts`, each after those that it reads."""
    if tree.depth > MOST_DEPTH:
        raise ValueError(f"One expression of a formula may be at most {MOST_DEPTH} operations deep.")
    root = _Reader(columns, shifts).node(tree)
    if inner := [node.operation for node in list(root.walk())[:-1] if node.operation in _OUTERMOST]:
        raise ValueError(f"In the formula's {tree}: {inner[0]}() cannot stand inside another function.")
    return root
