"""Arithmetic on columns, as a tree of `Node`s."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.design.functions import FUNCTIONS
from fastreg.runtime.pickling import pickled_by_name
from fastreg.sources.formula.syntax import MOST_DEPTH
from fastreg.sources.formula.transforms import TRANSFORMS, apply, check_learnt


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """With AVX-512, `np.power` can round a whole number's power wrongly, which an ill-conditioned fit magnifies."""
    return np.square(base) if exponent.ndim == 0 and exponent == 2 else np.float_power(base, exponent)


def _ifelse(test: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


LOGICAL = (
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_and", "logical_or", "logical_not",
)  # fmt: skip
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "floor_divide", "mod", "negative", "positive")
NAMED = {
    **FUNCTIONS,
    **{name: getattr(np, name) for name in ("expm1", "floor", "ceil", "sign", "minimum", "maximum", "arcsinh")},
    "I": np.positive,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "power": _power,
    "ifelse": _ifelse,
}
OPERATIONS: dict[str, Any] = {**{name: getattr(np, name) for name in (*LOGICAL, *_ARITHMETIC)}, **NAMED}


def arity(operation: str) -> int:
    function = OPERATIONS[operation]
    return function.nin if isinstance(function, np.ufunc) else function.__code__.co_argcount


@pickled_by_name
@dataclass
class Node:
    """A "column" or a "constant" of that `value`; a "level", which tests a column for one; or an operation.

    "C" and "i" stand for the levels of the column that they name, and are never evaluated.
    """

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
    def is_logical(self) -> bool:
        """Whether it is true or false, and so is coded as a Boolean column is."""
        return self.arguments[0].is_logical if self.operation == "I" else self.operation in (*LOGICAL, "level")

    @property
    def labels(self) -> list[str] | None:
        """If it computes a factor, the levels that its values 0, 1, … stand for."""
        if self.is_logical:
            return ["false", "true"]
        return self.learnt.get("labels") if self.learnt else None

    def check(self, depth: int = 0) -> None:
        """Refuse a tree that no formula makes, as a file might hold."""
        if depth > 2 * MOST_DEPTH:
            raise ValueError("its formula is nested too deeply")
        if self.operation in TRANSFORMS:
            count = 1
            check_learnt(self.operation, self.learnt or {})
        elif self.operation == "i":
            count = int("times" in self.options)
        elif self.learnt is None and self.operation in ("column", "level", "C", "constant", *OPERATIONS):
            count = arity(self.operation) if self.operation in OPERATIONS else 0
        else:
            raise ValueError(f"its formula holds the unknown operation {self.operation!r}")
        if len(self.arguments) != count:
            raise ValueError(f"its formula gives {self.operation} {len(self.arguments)} values")
        for argument in self.arguments:
            argument.check(depth + 1)

    @property
    def width(self) -> int | None:
        """How many columns it makes, if they are numbered."""
        if self.operation == "I":
            return self.arguments[0].width
        return self.learnt.get("width") if self.learnt else None

    def learn(self, values: np.ndarray, counts: np.ndarray) -> None:
        try:
            self.learnt = TRANSFORMS[self.operation](values, counts, **self.options)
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
        found = OPERATIONS[self.operation](*values)
        return found if found.dtype.kind == "f" else np.where(np.isnan(values[0]) | np.isnan(values[-1]), np.nan, found)


def nearest(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name, list(known), 1, 0.5)
    return f" Did you mean {near[0]!r}?" if near else ""


@pickled_by_name
@dataclass
class Shift:
    """A column that is made from a panel: an expression's value so many `periods` earlier, or its change since then."""

    name: str
    node: Node
    periods: int
    is_change: bool = False

    @property
    def columns(self) -> list[str]:
        return [node.value for node in self.node.walk() if node.operation in ("column", "level")]
