"""What a solver returns."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.errors import ConvergenceWarning, SeparationWarning, UnavailableError
from fastreg.runtime.estimator import clone
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.text import distinct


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
    """The fits along a regularization path. ``to_frame()`` has a row for each, with its coefficients.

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
    _estimator: Any = None  # an unfitted copy
    _states: Sequence[dict[str, Any]] = ()  # for each fit, the attributes that cannot be told from those above
    _n_iter: np.ndarray | None = None
    _tolerance: float = 0.0  # of a duality gap

    @property
    def table(self) -> Table:
        used = np.count_nonzero(self.coefs.reshape(len(self.alphas), -1), axis=1)
        return Table.of({"alpha": self.alphas, "non-zero": used, "gap": self.gaps})

    def _columns(self) -> Mapping[str, Any]:
        columns: dict[str, Any] = {**self.table.by_column(), **({} if self.Cs is None else {"C": self.Cs})}
        count, d = len(self.alphas), self.coefs.shape[-1]
        names = [f"x{j}" for j in range(d)] if self.feature_names is None else list(map(str, self.feature_names))
        weights = np.concatenate([self.intercepts.reshape(count, -1, 1), self.coefs.reshape(count, -1, d)], axis=2)
        classes = self._states[0].get("classes_") if self._states else None
        first = int(getattr(self._estimator, "_survival", False))  # which has no intercept
        for t, own in enumerate(weights.transpose(1, 2, 0)):
            prefix = "" if weights.shape[1] == 1 else f"{t if classes is None else classes[t]}: "
            for name, values in list(zip(["intercept", *names], own, strict=True))[first:]:
                columns[distinct(prefix + name, columns)] = values
        return columns

    def model(self, k: int) -> Any:
        """The estimator as fitted at ``alphas[k]``, with its own alpha or C set to match."""
        if not -len(self.alphas) <= arguments.integer("k", k, -(1 << 62)) < len(self.alphas):
            raise IndexError(f"k must number one of the path's {len(self.alphas)} fits, not {k}.")
        if self._estimator is None or self._n_iter is None:
            raise UnavailableError("This path was made by an earlier release, which kept no estimator. Fit it again.")
        model = clone(self._estimator)
        if getattr(model, "l1_bound", None) is not None:  # which stands in place of an alpha
            model.l1_bound = None
        if self.Cs is None:
            model.alpha = float(self.alphas[k])
        elif getattr(model, "alpha", None) is None:
            model.C = float(self.Cs[k])
        else:
            model.alpha = float(1 / self.Cs[k])
        certificate = Certificate("duality_gap", float(self.gaps[k]), self._tolerance)
        state = copy.deepcopy(self._states[k])
        result = state.pop("result_", None) or Result("cd", self.converged[k], int(self._n_iter[k]), certificate)
        solution = Solution(np.array(self.coefs[k], ndmin=2), np.array(self.intercepts[k], ndmin=1), result)
        return model._store(solution, self.feature_names, self.coefs.ndim == 2, state)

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
    details: list[tuple[Result, dict[str, Any]]] | None = None  # of fits that were solved one by one, with attributes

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
            [(one.result, one.attributes) for one in solutions],
        )

    @classmethod
    def of_targets(cls, each: list[PathSolution]) -> PathSolution:
        """Join the paths of separate targets. A point is as good as its worst, and the first to warn speaks for all."""
        if len(each) == 1:
            return each[0]
        shortest = np.arange(min(len(one.coefs) for one in each))
        each = [one.take(shortest) for one in each]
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
        details = self.details and [self.details[k] for k in order]
        return PathSolution(*(values[order] for values in arrays), self.warnings, details)  # type: ignore[call-arg]

    def within(self, most_columns: float) -> PathSolution:
        """The fits before the first that uses more columns."""
        used = np.count_nonzero(self.coefs.any(axis=1), axis=1)
        if used[0] > most_columns:
            raise ValueError(
                f"max_features={most_columns} is fewer than the {used[0]} columns of the path's first fit."
            )
        kept = self.take(np.flatnonzero(np.maximum.accumulate(used) <= most_columns))
        if kept.converged.all():
            kept.warnings = [each for each in kept.warnings if not isinstance(each, ConvergenceWarning)]
        return kept
