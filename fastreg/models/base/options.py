"""Arguments that several models share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.design.vectors import is_missing
from fastreg.problem.penalty import POSITIVE, Penalty
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.solvers.descent.methods import METHODS, Method

BY_TERM = "terms"  # as `penalty_groups`, this makes a group of each term of a table, such as a factor's levels
GLM_SOLVERS = {
    **{name: name for name in ("auto", "newton", "gd", "bfgs", "lbfgs", "cd")},
    "newton-cholesky": "newton",
    "newton-cg": "auto",
}


def solver_choice(solver: Any, names: Mapping[str, str]) -> str | Method:
    """A descent method, or the name of another solver. `names` maps what is accepted to what is meant."""
    if isinstance(solver, Method) and solver.name in names:
        return solver
    meant = names[arguments.choice("solver", solver, names)]
    return METHODS.get(meant, meant)


def solver_for(penalty: Penalty, solver: Any, names: Mapping[str, str] = GLM_SOLVERS) -> str | Method:
    chosen = solver_choice(solver, names)
    if isinstance(chosen, Method) and not penalty.smooth:
        raise ValueError(
            f"solver={solver!r} needs a smooth objective, with no L1 penalty or bounds. Use solver='auto'."
        )
    return chosen


def l1_share(penalty: Any, l1_ratio: Any) -> float | None:
    """The L1 part of the penalty, from scikit-learn's two arguments; None for no penalty."""
    shares = {"l2": 0.0, "l1": 1.0, None: None, "none": None}
    if arguments.choice("penalty", penalty, (*shares, "elasticnet", "deprecated")) in shares:
        return shares[penalty]
    return (
        0.0 if l1_ratio is None and penalty == "deprecated" else arguments.number("l1_ratio", l1_ratio, 0, 1, ends="[]")
    )


def _bounds(model: Any) -> np.ndarray | None:
    given, positive = getattr(model, "bounds", None), arguments.flag("positive", getattr(model, "positive", False))
    if given is None:
        return POSITIVE if positive else None
    try:
        lower, upper = (
            np.array(default if end is None else end, np.float64, ndmin=1)
            for end, default in zip(given, (-np.inf, np.inf), strict=True)
        )
        bounds = np.array(np.broadcast_arrays(np.maximum(lower, 0.0) if positive else lower, upper))
    except (TypeError, ValueError):
        bounds = np.empty(0)
    if bounds.ndim != 2:
        raise ValueError(f"bounds must be (lower, upper), each a number or one for each column, not {given!r}.")
    if (bad := ~(bounds[0] <= bounds[1]) | (bounds[0] == np.inf) | (bounds[1] == -np.inf)).any():
        j = int(bad.argmax())
        where = f"column {j}" if bad.size > 1 else "every column"
        raise ValueError(
            f"bounds leave no value for {where}: the lower is {bounds[0, j]} and the upper {bounds[1, j]}."
        )
    return bounds if np.isfinite(bounds).any() else None


def _factors(model: Any) -> np.ndarray | None:
    given = getattr(model, "penalty_factor", None)
    return None if given is None else arguments.non_negative_array("penalty_factor", given, each="column", finite=False)


def is_constrained(model: Any) -> bool:
    """By bounds, or by an infinite `penalty_factor`, which holds a coefficient at 0."""
    return _bounds(model) is not None or ((factors := _factors(model)) is not None and bool(np.isinf(factors).any()))


def group_numbers(name: str, given: Any) -> np.ndarray:
    """From the argument of that `name`, which has a label for each column."""
    if isinstance(given, str) and given == BY_TERM:
        raise ValueError(f"{name}={BY_TERM!r} needs a TableModel. For arrays, give a label for each column.")
    labels = np.array(given, dtype=object)
    numbers: dict[Any, int] = {}
    try:
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()], np.int64)
    except TypeError:
        codes = np.empty(0, np.int64)
    if labels.ndim != 1 or codes.size != labels.size:
        raise ValueError(f"{name} must hold one label for each column, such as [0, 0, 1], not {given!r}.")
    for label, code in numbers.items():
        if is_missing(label):
            raise ValueError(f"{name} has a missing label ({label!r}) for column {np.argmax(codes == code)}.")
    return codes


def penalty_of(model: Any, share: float, *, averaged: bool) -> Penalty:
    """At a strength of 1, with `share` of it L1, and with whichever of the common options `model` has."""
    penalty = Penalty(
        l1=share,
        l2=1 - share,
        factor=_factors(model),
        standardize=arguments.flag("standardize", getattr(model, "standardize", False)),
        bounds=_bounds(model),
        averaged=averaged,
    )
    if (groups := getattr(model, "penalty_groups", None)) is None:
        return penalty
    if penalty.bounds is not None:
        raise ValueError("penalty_groups cannot be combined with bounds.")
    return replace(penalty, l1=0.0, group=share, groups=group_numbers("penalty_groups", groups))


def warn_of_idle_groups(model: Any, shares: Any) -> None:
    if model.penalty_groups is not None and not np.any(shares):
        warn(UserWarning("penalty_groups shapes the L1 part of the penalty, and there is none. Pass l1_ratio=1."))


def has_counts(model: Any) -> bool:
    """Whether its weights say how often each row occurs."""
    return arguments.choice("weight_type", getattr(model, "weight_type", None), (None, "frequency")) is not None
