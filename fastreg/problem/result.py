"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.errors import SeparationWarning
from fastreg.runtime.pickling import pickled_by_name


@pickled_by_name
class Certificate(NamedTuple):
    """How good a fit is, free of units. It holds when ``value <= tolerance``."""

    kind: str
    value: float
    tolerance: float


def excess_of(certificate: Certificate) -> float:
    """As a bound on the objective's relative excess. That is the square of an error in the predictions."""
    return certificate.value if certificate.kind == "duality_gap" else certificate.value**2


@pickled_by_name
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

    def __post_init__(self) -> None:
        self.converged = bool(self.converged)

    def plot(self, ax: Any = None) -> Any:
        """Draw the history of a descent solver."""
        from fastreg import plot

        return plot.convergence(self, ax=ax)


@dataclass(eq=False)
class Solution:
    """Coefficients in the user's units, one row for each target or class."""

    coef: np.ndarray
    intercept: np.ndarray
    result: Result
    warnings: list[Warning] = field(default_factory=list)
    factor: TriangularFactor | None = None  # of the Hessian, where it is exact
    deviance: np.ndarray | None = None  # twice the summed loss of each target, where it came for free
    centre: np.ndarray | None = None  # of the columns in `factor`, if that covers the intercept too
    attributes: dict[str, Any] = field(default_factory=dict)  # further fitted attributes, by name

    @property
    def separated(self) -> bool:
        """Whether the objective has no finite minimum, so that some coefficients were on their way to infinity."""
        return any(isinstance(warning, SeparationWarning) for warning in self.warnings)


def stack(solutions: list[Solution]) -> Solution:
    """Join the fits of separate targets. The result is the worst of them, and warns once."""
    if len(solutions) == 1:
        return solutions[0]
    worst = max(solutions, key=lambda one: (not one.result.converged, one.result.certificate.value))
    coef, intercept = (np.vstack([one.coef for one in solutions]), np.hstack([one.intercept for one in solutions]))
    warnings = {type(warning): warning for one in [*solutions, worst] for warning in one.warnings}
    return Solution(coef, intercept, worst.result, list(warnings.values()), attributes=worst.attributes)


@pickled_by_name
@dataclass(eq=False, repr=False)
class Path(Tabular):
    """The fits along a regularization path.

    Attributes
    ----------
    alphas : ndarray of shape (A,)
        In the order given; an automatic grid falls.
    coefs : ndarray of shape (A, D), or (A, targets or classes, D)
    intercepts : ndarray of shape (A,), or (A, targets or classes)
    gaps : ndarray of shape (A,)
        The certificate's value at each alpha: for the lasso and elastic net, the relative duality gap.
    converged : ndarray of bool, of shape (A,)
    feature_names : ndarray of str, or None
    Cs : ndarray of shape (A,), or None
        For logistic regression, the C of each alpha: 1 / (alpha · N).
    """

    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    gaps: np.ndarray
    converged: np.ndarray
    feature_names: np.ndarray | None = None
    Cs: np.ndarray | None = None

    @property
    def table(self) -> Table:
        used = np.count_nonzero(self.coefs.reshape(len(self.alphas), -1), axis=1)
        return Table.of({"alpha": self.alphas, "non-zero": used, "gap": self.gaps})

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient against alpha."""
        from fastreg import plot

        return plot.path(self, ax=ax)


@dataclass(eq=False)
class PathSolution:
    """Solutions along a path, as arrays with an axis of strengths and then one of targets or classes."""

    coefs: np.ndarray
    intercepts: np.ndarray
    gaps: np.ndarray  # the certificates' values
    converged: np.ndarray
    n_iter: np.ndarray
    warnings: list[Warning]

    @classmethod
    def of(cls, solutions: list[Solution]) -> PathSolution:
        results = [one.result for one in solutions]
        return cls(
            np.array([one.coef for one in solutions]),
            np.array([one.intercept for one in solutions]),
            np.array([result.certificate.value for result in results]),
            np.array([result.converged for result in results]),
            np.array([result.n_iter for result in results]),
            list({type(warning): warning for one in solutions for warning in one.warnings}.values()),
        )

    @classmethod
    def of_targets(cls, each: list[PathSolution]) -> PathSolution:
        """Join the paths of separate targets. A point is as good as its worst, and the first to warn speaks for all."""
        if len(each) == 1:
            return each[0]
        return cls(
            np.concatenate([one.coefs for one in each], axis=1),
            np.concatenate([one.intercepts for one in each], axis=1),
            np.max([one.gaps for one in each], axis=0),
            np.all([one.converged for one in each], axis=0),
            np.max([one.n_iter for one in each], axis=0),
            next((one.warnings for one in each if one.warnings), []),
        )

    def take(self, order: np.ndarray) -> PathSolution:
        arrays = self.coefs, self.intercepts, self.gaps, self.converged, self.n_iter
        return PathSolution(*(values[order] for values in arrays), self.warnings)  # type: ignore[call-arg]
