"""Arguments that several models share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastreg.problem.penalty import POSITIVE, Penalty
from fastreg.runtime import arguments
from fastreg.solvers.descent.methods import METHODS, Method


def solver_choice(solver: Any, names: Mapping[str, str]) -> str | Method:
    """A descent method, or the name of another solver. `names` maps what is accepted to what is meant."""
    if isinstance(solver, Method) and solver.name in names:
        return solver
    meant = names[arguments.choice("solver", solver, names)]
    return METHODS.get(meant, meant)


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


def is_constrained(model: Any) -> bool:
    return _bounds(model) is not None


def penalty_of(model: Any, share: float, *, averaged: bool) -> Penalty:
    """At a strength of 1, with `share` of it L1, and with whichever of the common options `model` has."""
    factor = getattr(model, "penalty_factor", None)
    return Penalty(
        l1=share,
        l2=1 - share,
        factor=None if factor is None else arguments.non_negative_array("penalty_factor", factor, each="column"),
        standardize=arguments.flag("standardize", getattr(model, "standardize", False)),
        bounds=_bounds(model),
        averaged=averaged,
    )
