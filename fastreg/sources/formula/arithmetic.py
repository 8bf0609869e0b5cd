"""From the syntax of one variable of a formula, such as ``log(a / b)``, to a `Node`. Only what is known becomes one."""

import inspect
import re
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from fastreg.sources.formula.expressions import NAMED, Node, arity, nearest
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
_CONSTANTS = {**_TRUTHS, "T": True, "F": False, "pi": np.pi, "np.pi": np.pi}  # unless a column has that name
_SYNONYMS = {"factor": "C", "as.factor": "C", "as.numeric": "identity", "where": "ifelse"}
_BASELINE_KEYWORDS = ("ref", "reference", "base", "baseline")
_MOST_MEMBERS = 1000  # the most values on the right of %in%


def _refuse(tree: Syntax, why: str = "it takes columns, numbers, arithmetic and functions") -> NoReturn:
    raise ValueError(f"The formula cannot hold {str(tree)[:80]!r}: {why}.")


def _literal(tree: Syntax) -> Any:
    match tree:
        case Syntax("number" | "text", value):
            return value
        case Syntax("name", name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case Syntax("keyword", _, (inner,)) | Syntax("brackets", "(", (inner,)):
            return _literal(inner)
        case Syntax("operator", "-", (Syntax("number", value),)):
            return -value
        case Syntax("operator", ":", (Syntax("number", int(first)), Syntax("number", int(last)))):
            if 0 <= last - first < _MOST_MEMBERS:
                return list(range(first, last + 1))
        case Syntax("brackets", "(" | "[", items) | Syntax("call", "c", items):
            return [_literal(item) for item in items]
    _refuse(tree, "a plain number or text is needed there")


def _any_of(tests: list[Node]) -> Node:
    """A balanced tree, which stays shallow."""
    half = len(tests) // 2
    return Node("logical_or", arguments=[_any_of(tests[:half]), _any_of(tests[half:])]) if half else tests[0]


class _Reader:
    def __init__(self, columns: Collection[str]) -> None:
        self.columns = columns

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
                members = _literal(right)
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
        name, known = _SYNONYMS.get(name, name), [*NAMED, *TRANSFORMS, *_SYNONYMS, "C", "Q", "offset"]
        if name not in known:
            raise ValueError(f"The formula uses the function {name!r}, which is not known.{nearest(name, known)}")
        if not tree.parts or tree.parts[0].kind == "keyword":
            _refuse(tree, f"{name} takes a column first")
        first, *options = tree.parts
        if name == "Q" and not options:
            return Node("column", str(_literal(first)))
        if name == "C":
            return self.categorical(tree, self.node(first), options)
        if name in TRANSFORMS:
            return Node(name, arguments=[self.node(first)], options=_options(tree, name, options))
        if name == "log" and len(options) == 1 and (options[0].kind != "keyword" or options[0].value == "base"):
            base = options[0].parts[0] if options[0].kind == "keyword" else options[0]
            return Node("divide", arguments=[Node("log", arguments=[self.node(each)]) for each in (first, base)])
        count = arity(name) if name in NAMED else 1
        if len(tree.parts) != count or any(part.kind == "keyword" for part in options):
            _refuse(tree, f"{name} takes only its {'value' if count == 1 else f'{count} values'}")
        return Node(name, arguments=list(map(self.node, tree.parts)))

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
        return Node("C", column.value, options={"baseline": str(_literal(baseline))})


def _options(tree: Syntax, name: str, given: list[Syntax]) -> dict[str, Any]:
    """A transform's arguments after the first, by name."""
    plain = [_literal(each) for each in given if each.kind != "keyword"]
    named = {each.value: _literal(each) for each in given if each.kind == "keyword"}
    try:
        bound = inspect.signature(TRANSFORMS[name]).bind(None, *plain, **named).arguments
    except TypeError as error:
        raise ValueError(f"In the formula's {tree}: {error}.") from None
    return dict(list(bound.items())[1:])


def node_of(tree: Syntax, columns: Collection[str]) -> Node:
    if tree.depth > MOST_DEPTH:
        raise ValueError(f"One expression of a formula may be at most {MOST_DEPTH} operations deep.")
    root = _Reader(columns).node(tree)
    if any(node.operation in ("C", "offset") for node in list(root.walk())[:-1]):
        raise ValueError(f"In the formula's {tree}: C() and offset() cannot stand inside another function.")
    return root
