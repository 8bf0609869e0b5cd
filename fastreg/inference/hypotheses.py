"""Wald tests of linear restrictions."""

import difflib
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastreg.inference.base import Estimates
from fastreg.problem.cholesky import triangular_solve
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_REDUNDANT = 1e-9  # the singular value below which restrictions of unit length repeat each other


@pickled_by_name
@dataclass(eq=False, repr=False)
class WaldTest(Tabular):
    """A ``statistic`` of the ``kind`` "F" or "chi2", its ``pvalue``, and ``df``, the number of restrictions.

    An F statistic has ``df_residual`` too.
    """

    kind: str
    statistic: float
    pvalue: float
    df: int
    df_residual: float

    @property
    def table(self) -> Table:
        residual = {"residual df": self.df_residual} if self.kind == "F" else {}
        return Table([{"test": self.kind, "statistic": self.statistic, "df": self.df, **residual, "p": self.pvalue}])


@pickled_by_name
@dataclass(eq=False, repr=False)
class Anova(Tabular):
    """Its ``table`` has a row for each term or model, with the ``statistic``, its ``df`` and ``p``."""

    table: Table
    note: str

    def _footing(self) -> list[str]:
        return ["", self.note]


def _with_any_spacing(name: str) -> str:
    """A pattern for the name. Inside a function's brackets, spaces are free."""
    head, bracket, rest = name.partition("(")
    return re.escape(head) + r"\s*".join(map(re.escape, re.findall(r"\w+|\S", bracket + rest)))


def restrictions(text: str, names: list[str]) -> np.ndarray:
    """A row ``[R, value]`` for each equation of `text`. Names may hold any sign, so the longest is matched first."""
    known = "|".join(map(_with_any_spacing, sorted(names, key=len, reverse=True)))
    by_signs = {"".join(name.split()): name for name in names}
    token = re.compile(
        rf"\s*(?:`(?P<quoted>[^`]*)`|(?P<name>{known})(?![\w.])|(?P<number>{_NUMBER})(?!\w)|(?P<mark>==?|[-+*,]))"
    )
    rows, at = [np.zeros(len(names) + 1)], 0
    side, factor, place, begun = 1.0, 1.0, -1, False
    text = text.strip() + ","
    while at < len(text):
        found = token.match(text, at)
        name = found and (found["name"] or found["quoted"])
        if name and name not in names:
            name = by_signs.get("".join(name.split()), name)
        if not found or (name and name not in names):
            word = name or re.split(r"[\s,+*-]", text[at:].strip())[0]
            near = difflib.get_close_matches(word, names, 1, 0.5)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"The hypothesis names {word!r}, which is no term.{hint}")
        at, mark = found.end(), found["mark"]
        if name:
            if place >= 0:
                raise ValueError(f"The hypothesis must be linear, but it multiplies {names[place]!r} by {name!r}.")
            place, begun = names.index(name), True
        elif found["number"]:
            factor, begun = factor * float(found["number"]), True
        elif mark == "-" and not begun:
            factor = -factor
        elif mark != "*" and (begun or mark != "+"):
            if not begun or (mark[0] == "=" and side < 0):
                raise ValueError(f"The hypothesis {text[:-1]!r} is not a list of equations, such as 'a = b, c = 0'.")
            rows[-1][place] += side * factor * (1 if place >= 0 else -1)
            side = -1.0 if mark[0] == "=" else 1.0 if mark == "," else side
            factor, place, begun = -1.0 if mark == "-" else 1.0, -1, False
            rows += [np.zeros(len(names) + 1)] * (mark == ",")
    return np.array(rows[:-1])


def _as_matrix(hypothesis: Any, value: Any, size: int, intercept: bool) -> np.ndarray:
    matrix = np.array(hypothesis, dtype=np.float64, ndmin=2)
    if intercept and matrix.shape[1:] == (size - 1,):
        matrix = np.pad(matrix, ((0, 0), (1, 0)))
    if matrix.shape[1:] != (size,) or np.size(value) not in (1, len(matrix)) or not np.isfinite(matrix).all():
        raise ValueError(
            f"hypothesis must have a row of {size} finite numbers for each restriction, as cov_ has, and value one "
            f"number for each; their shapes are {matrix.shape} and {np.shape(value)}."
        )
    return np.column_stack([matrix, np.broadcast_to(np.ravel(value), len(matrix))])


def wald_test(estimates: Estimates, weights: np.ndarray, names: list[str], hypothesis: Any, value: Any) -> WaldTest:
    """`weights` and `names` cover all scores, one after the other, each with its intercept first."""
    if isinstance(hypothesis, (list, tuple)) and hypothesis and all(isinstance(each, str) for each in hypothesis):
        hypothesis = ", ".join(hypothesis)
    if isinstance(hypothesis, str):
        rows = restrictions(hypothesis, names)
    else:
        rows = _as_matrix(hypothesis, value, weights.size, estimates.fit_intercept)
    matrix = rows[:, :-1]
    undetermined = np.isnan(np.roll(estimates.stderr(), 1, axis=1)[:, not estimates.fit_intercept :]).ravel()
    if (used := undetermined & matrix.any(axis=0)).any():
        raise ValueError(f"The data do not determine {names[used.argmax()]!r}, so it cannot be tested.")
    roots = estimates.plain_roots()
    spread = np.einsum("qkj,krj->qr", matrix.reshape(len(rows), len(roots), -1), roots)
    if not (involved := spread.any(axis=1)).all():
        raise ValueError(f"Restriction {involved.argmin() + 1} of the hypothesis involves no coefficient.")
    if (chi2 := squared_distance(matrix @ weights - rows[:, -1], spread)) is None:
        raise ValueError("The restrictions repeat each other, or are more than the clusters can test. Leave some out.")
    return from_distance(estimates, chi2, len(rows))


def squared_distance(departures: np.ndarray, spread: np.ndarray) -> float | None:
    """Mahalanobis's, for `departures` whose covariance is ``spread @ spread.T``. None if that is singular."""
    lengths = np.linalg.norm(spread, axis=1)
    if not (0 < len(spread) <= spread.shape[1] and (lengths > 0).all()):
        return None
    with blas_threads(spread.size * len(spread), None):
        upper: Any = np.linalg.qr((spread / lengths[:, None]).T, mode="r")
    if np.abs(upper.diagonal()).min() < _REDUNDANT:
        return None
    return float(np.sum(triangular_solve(upper, departures / lengths, transpose=True) ** 2))


def from_distance(estimates: Estimates, chi2: float, count: int) -> WaldTest:
    """From the squared distance of so many restrictions."""
    from scipy import special

    degrees = estimates.t_degrees if estimates.clusters else math.inf
    if estimates.has_sigma:
        degrees = min(degrees, estimates.residual_degrees)
    elif math.isinf(degrees):
        return WaldTest("chi2", chi2, float(special.chdtrc(count, chi2)), count, degrees)
    return WaldTest("F", chi2 / count, float(special.fdtrc(count, degrees, chi2 / count)), count, degrees)


def joint_test(estimates: Estimates, coef: np.ndarray, columns: np.ndarray) -> WaldTest:
    """That these columns add nothing to the others. `coef` has a row for each score.

    Columns that the others make up take no degree of freedom. The statistic is NaN if nothing is left to test, if a
    coefficient has no finite estimate or no error, or if the clusters are too few.
    """
    rows = estimates.estimable(columns)
    scores = max(len(coef) - 1, 1)  # the coefficients of several classes sum to 0, so the last follow from the others
    count, without_error = scores * len(rows), np.isnan(estimates.stderr()[:, columns]).any(axis=0)
    without_error[np.isin(columns, estimates.factor.involved() % (coef.shape[1] + 1))] = False
    if not count or without_error.any():
        return replace(from_distance(estimates, math.nan, 1), df=count)
    with blas_threads(rows.size * estimates.roots.shape[1], None):
        spread = np.vstack([rows @ root[:, columns].T for root in estimates.roots[:scores]])
    chi2 = squared_distance((coef[:scores, columns] @ rows.T).ravel(), spread)
    return from_distance(estimates, math.nan if chi2 is None else chi2, count)
