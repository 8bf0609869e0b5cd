"""Arguments that several models share."""

from collections.abc import Mapping
from typing import Any

from fastreg.problem.penalty import Penalty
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


def penalty_of(model: Any, share: float, *, averaged: bool) -> Penalty:
    """At a strength of 1, with `share` of it L1, and with whichever of the common options `model` has."""
    factor = getattr(model, "penalty_factor", None)
    return Penalty(
        l1=share,
        l2=1 - share,
        factor=None if factor is None else arguments.non_negative_array("penalty_factor", factor),
        standardize=arguments.flag("standardize", getattr(model, "standardize", False)),
        positive=arguments.flag("positive", getattr(model, "positive", False)),
        averaged=averaged,
    )
