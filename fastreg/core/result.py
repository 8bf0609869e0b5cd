"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.factor import Factor


class Certificate(NamedTuple):
    """How good a fit is, free of units. It holds when ``value <= tolerance``."""

    kind: str
    value: float
    tolerance: float


@dataclass(eq=False)
class Result:
    """The ``result_`` of a fitted model.

    Attributes
    ----------
    solver : str
        What ran.
    converged : bool
    n_iter : int
    certificate : Certificate
        Its ``kind``, ``value`` and ``tolerance``.
    message : str
        Why this solver ran, and what the certificate does and does not say.
    history : dict of ndarray
        For descent solvers: ``objective``, ``gradient_norm``, ``step`` and ``time`` at each iteration.
    """

    solver: str
    converged: bool
    n_iter: int
    certificate: Certificate
    message: str = ""
    history: dict[str, np.ndarray] = field(default_factory=dict, repr=False)


@dataclass(eq=False)
class Solution:
    """Coefficients in the user's units, one row for each target or class."""

    coef: np.ndarray
    intercept: np.ndarray
    result: Result
    warnings: list[Warning] = field(default_factory=list)
    factor: Factor | None = None  # of the normal equations, where one was made
    rss: np.ndarray | None = None  # weighted residual sums of squares, where they came for free
    attributes: dict[str, Any] = field(default_factory=dict)  # further fitted attributes, by name


def stack(solutions: list[Solution]) -> Solution:
    """Join the fits of separate targets. The result is the worst of them, and warns once."""
    if len(solutions) == 1:
        return solutions[0]
    worst = max(solutions, key=lambda one: (not one.result.converged, one.result.certificate.value))
    coef, intercept = np.vstack([one.coef for one in solutions]), np.hstack([one.intercept for one in solutions])
    warnings = {type(warning): warning for one in [*solutions, worst] for warning in one.warnings}
    return Solution(coef, intercept, worst.result, list(warnings.values()), attributes=worst.attributes)
