"""Arithmetic on columns, as a tree of `Node`s."""

from __future__ import annotations

import ast
import difflib
import inspect
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.design.functions import FUNCTIONS
from fastreg.sources.formula.transforms import TRANSFORMS, apply


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """With AVX-512, `np.power` can round a whole number's power wrongly, which an ill-conditioned fit magnifies."""
    return np.square(base) if exponent.ndim == 0 and exponent == 2 else np.float_power(base, exponent)


_OPERATORS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.FloorDiv: "floor_divide", ast.Mod: "mod", ast.USub: "negative", ast.UAdd: "positive",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal", ast.Eq: "equal",
    ast.NotEq: "not_equal", ast.BitAnd: "logical_and", ast.BitOr: "logical_or", ast.Invert: "logical_not",
}  # fmt: skip
_NAMED = {
    **FUNCTIONS,
    **{name: getattr(np, name) for name in "expm1 floor ceil sign minimum maximum arcsinh power".split()},  # noqa: SIM905
    "I": np.positive,
    "pmin": np.minimum,
    "pmax": np.maximum,
}
_OPERATIONS: dict[str, Any] = {**{name: getattr(np, name) for name in _OPERATORS.values()}, **_NAMED, "power": _power}
_CONSTANTS = {"TRUE": True, "FALSE": False}
_BASELINE_KEYWORDS = ("ref", "reference", "base", "baseline")
_LONGEST = 2000  # characters of one expression, so that its tree stays shallow


@dataclass
class Node:
    """A "column" or a "constant" of that `value`; a "level", which tests a column for one; or an operation."""

    operation: str
    value: Any = None
    arguments: list[Node] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    learnt: dict[str, Any] | None = None

    def walk(self) -> Iterator[Node]:
        """Arguments come before what uses them."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    @property
    def unlearnt(self) -> bool:
        return self.operation in TRANSFORMS and self.learnt is None

    @property
    def width(self) -> int | None:
        """How many columns it makes, if they are numbered."""
        if self.operation == "I":
            return self.arguments[0].width
        return self.learnt.get("width") if self.learnt else None

    def learn(self, values: np.ndarray) -> None:
        try:
            self.learnt = TRANSFORMS[self.operation](values, **self.options)
        except (ValueError, TypeError) as error:
            raise ValueError(f"In the formula's {self.operation}(): {error}") from None

    @np.errstate(all="ignore")
    def evaluate(self, leaf: Callable[[Node], np.ndarray]) -> np.ndarray:
        """NaN stays NaN, through comparisons too. `leaf` gives the values of columns and of levels."""
        if self.operation in ("column", "level"):
            return leaf(self)
        if self.operation == "constant":
            return np.array(self.value, dtype=np.float64)
        if self.operation != "I" and any(argument.width for argument in self.arguments):
            raise ValueError("In a formula, poly() and the splines cannot stand inside another function.")
        values = [np.asarray(argument.evaluate(leaf), dtype=np.float64) for argument in self.arguments]
        if self.learnt is not None:
            return apply(self.operation, self.learnt, values[0])
        found = _OPERATIONS[self.operation](*values)
        return found if found.dtype.kind == "f" else np.where(np.isnan(values[0]) | np.isnan(values[-1]), np.nan, found)


def nearest(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name, list(known), 1, 0.5)
    return f" Did you mean {near[0]!r}?" if near else ""


class _Reader:
    """Python's parser finds the structure. Only what is listed here becomes a node."""

    def __init__(self, text: str, columns: Collection[str]) -> None:
        self.text, self.columns, self.quoted = text, columns, dict[str, str]()

    def read(self) -> Node:
        def plain(found: re.Match[str]) -> str:
            if found[1] is None:
                return "**" if found[0] == "^" else found[0]
            self.quoted[name := f"_quoted_{len(self.quoted)}"] = found[1]
            return name

        try:
            if len(self.text) > _LONGEST:
                raise SyntaxError
            return self.node(
                ast.parse(re.sub(r"""`([^`]*)`|'[^']*'|"[^"]*"|\^""", plain, self.text).strip(), mode="eval").body
            )
        except (SyntaxError, RecursionError):
            raise ValueError(
                f"The formula cannot hold {self.text[:80]!r}: it takes columns, numbers, arithmetic and functions."
            ) from None

    def name(self, tree: ast.expr) -> str:
        if isinstance(tree, ast.Attribute):
            return f"{self.name(tree.value)}.{tree.attr}"
        if not isinstance(tree, ast.Name):
            raise SyntaxError
        return self.quoted.get(tree.id, tree.id)

    def literal(self, tree: ast.expr) -> Any:
        if isinstance(tree, ast.List | ast.Tuple) or (isinstance(tree, ast.Call) and self.name(tree.func) == "c"):
            return [self.literal(item) for item in (tree.args if isinstance(tree, ast.Call) else tree.elts)]
        if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
            return -self.literal(tree.operand)
        if isinstance(tree, ast.Name) and tree.id in _CONSTANTS:
            return _CONSTANTS[tree.id]
        if not (isinstance(tree, ast.Constant) and isinstance(tree.value, str | int | float)):
            raise SyntaxError
        return tree.value

    def node(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Name() | ast.Attribute():
                name = self.name(tree)
                pi = name in ("pi", "np.pi") and name not in self.columns
                return Node("constant", np.pi) if pi else Node("column", name)
            case ast.Constant(value=int() | float() as value):
                return Node("constant", float(value))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(value=str(level))]):
                if (column := self.node(left)).operation != "column":
                    raise SyntaxError
                found = Node("level", column.value, options={"level": level})
                return found if isinstance(test, ast.Eq) else Node("logical_not", arguments=[found])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:  # type: ignore[misc]
                return Node(_OPERATORS[type(op)], arguments=[self.node(left), self.node(right)])
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return Node(_OPERATORS[type(sign)], arguments=[self.node(operand)])
            case ast.Call():
                return self.call(re.sub(r"^(np|numpy)\.", "", self.name(tree.func)), tree)
        raise SyntaxError

    def call(self, name: str, tree: ast.Call) -> Node:
        known = [*_NAMED, *TRANSFORMS, "C", "factor", "Q", "offset"]
        if name not in known:
            raise ValueError(f"The formula uses the function {name!r}, which is not known.{nearest(name, known)}")
        if not tree.args:
            raise SyntaxError
        if name == "Q":
            return Node("column", str(self.literal(tree.args[0])))
        if name in ("C", "factor"):
            return self.categorical(tree)
        if name in TRANSFORMS:
            given = {str(word.arg): self.literal(word.value) for word in tree.keywords}
            try:
                options = (
                    inspect.signature(TRANSFORMS[name]).bind(None, *map(self.literal, tree.args[1:]), **given).arguments
                )
            except TypeError as error:
                raise ValueError(f"In the formula's {self.text}: {error}.") from None
            return Node(
                name, arguments=[self.node(tree.args[0])], options={key: options[key] for key in list(options)[1:]}
            )
        if tree.keywords or len(tree.args) != (count := getattr(_NAMED.get(name), "nin", 1)):
            raise ValueError(
                f"In the formula's {self.text}: {name} takes only its "
                f"{'value' if tree.keywords or count == 1 else 'two values'}."
            )
        return Node(name, arguments=list(map(self.node, tree.args)))

    def categorical(self, tree: ast.Call) -> Node:
        """The baseline may be written "b", ``ref="b"``, ``Treatment("b")`` or ``contr.treatment(base="b")``."""
        column, options = self.node(tree.args[0]), [*tree.args[1:], *(word.value for word in tree.keywords)]
        if column.operation != "column":
            raise ValueError(f"In the formula's {self.text}: C takes the name of a column.")
        words = tree.keywords
        if (
            options
            and isinstance(options[0], ast.Call)
            and self.name(options[0].func) in ("Treatment", "contr.treatment")
        ):
            words, options = (
                options[0].keywords,
                [*options[0].args, *(word.value for word in options[0].keywords), *options[1:]],
            )
        if (
            len(options) > 1
            or any(word.arg not in _BASELINE_KEYWORDS for word in words)
            or (options and isinstance(options[0], ast.Call))
        ):
            raise ValueError(f"In the formula's {self.text}: C takes only a baseline, as in C(g, ref='b').")
        return Node("C", column.value, options={"baseline": str(self.literal(options[0]))} if options else {})


def parse_expression(text: str, columns: Collection[str]) -> Node:
    root = _Reader(text, columns).read()
    if any(node.operation in ("C", "offset") for node in list(root.walk())[:-1]):
        raise ValueError(f"In the formula's {text}: C() and offset() cannot stand inside another function.")
    return root
