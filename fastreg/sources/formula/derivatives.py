"""The exact derivative of an expression in one column, by the chain rule. At a kink it is the mean of both sides."""

from collections.abc import Callable

import numpy as np

from fastreg.design.functions import DERIVATIVES, chained
from fastreg.sources.formula.expressions import LOGICAL, Node
from fastreg.sources.formula.transforms import apply_derivative

Partial = Callable[..., np.ndarray | float]

_STEPS = frozenset({*LOGICAL, "floor", "ceil", "sign", "floor_divide", "mod", "cut"})
_LARGER: tuple[Partial, Partial] = lambda a, b: np.heaviside(a - b, 0.5), lambda a, b: np.heaviside(b - a, 0.5)
# For each operation, its derivative in each of its arguments.
_PARTIALS: dict[str, tuple[Partial, ...]] = {
    **{name: (function,) for name, function in DERIVATIVES.items()},
    "add": (lambda a, b: 1.0, lambda a, b: 1.0),
    "subtract": (lambda a, b: 1.0, lambda a, b: -1.0),
    "multiply": (lambda a, b: b, lambda a, b: a),
    "divide": (lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "power": (lambda a, b: chained(np.float_power(a, b - 1), b), lambda a, b: chained(np.log(a), np.float_power(a, b))),
    "negative": (lambda a: -1.0,),
    "positive": (lambda a: 1.0,),
    "I": (lambda a: 1.0,),
    "expm1": (np.exp,),
    "arcsinh": (lambda a: 1 / np.hypot(1, a),),
    "ifelse": (lambda test, a, b: 0.0, lambda test, a, b: 1.0 * (test != 0), lambda test, a, b: 1.0 * (test == 0)),
    "maximum": _LARGER,
    "pmax": _LARGER,
    "minimum": _LARGER[::-1],
    "pmin": _LARGER[::-1],
}


def _reads(node: Node, name: str) -> bool:
    return any(each.operation == "column" and each.value == name for each in node.walk())


def passes_through_step(node: Node, name: str) -> bool:
    """Whether this node is a step function of the column."""
    if node.operation == "ifelse":
        return _reads(node.arguments[0], name)
    return node.operation in _STEPS and _reads(node, name)


@np.errstate(all="ignore")
def derivative(node: Node, leaf: Callable[[Node], np.ndarray], name: str) -> np.ndarray | None:
    """Of an expression with no step in that column; None if it does not read it. `leaf` is as for `Node.evaluate`."""
    if not _reads(node, name):
        return None
    if node.operation == "column":
        return np.ones(leaf(node).shape)
    values = [np.asarray(argument.evaluate(leaf), dtype=np.float64) for argument in node.arguments]
    total = np.zeros(())
    for k, argument in enumerate(node.arguments):
        if (inner := derivative(argument, leaf, name)) is None:
            continue
        if node.learnt is None:
            outer = _PARTIALS[node.operation][k](*values)
        else:
            outer = apply_derivative(node.operation, node.learnt, values[0])
        total = total + np.where(np.equal(outer, 0), 0.0, chained(outer, inner))  # a branch not taken may be NaN
    return total
