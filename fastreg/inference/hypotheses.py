"""Wald tests of linear restrictions."""

import difflib
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.estimates import Estimates, Gaussian
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.pickling import pickled_by_name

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
        return Table([{self.kind: self.statistic, "p": self.pvalue, "df": self.df, **residual}])


def restrictions(text: str, names: list[str]) -> np.ndarray:
    """A row ``[R, value]`` for each equation of `text`. Names may hold any sign, so the longest is matched first."""
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    token = re.compile(
        rf"\s*(?:`(?P<quoted>[^`]*)`|(?P<name>{known})(?![\w.])|(?P<number>{_NUMBER})(?!\w)|(?P<mark>==?|[-+*,]))"
    )
    rows, at = [np.zeros(len(names) + 1)], 0
    side, factor, place, begun = 1.0, 1.0, -1, False
    text = text.strip() + ","
    while at < len(text):
        found = token.match(text, at)
        name = found and (found["name"] or found["quoted"])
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
    from scipy import special

    if isinstance(hypothesis, (list, tuple)) and hypothesis and all(isinstance(each, str) for each in hypothesis):
        hypothesis = ", ".join(hypothesis)
    if isinstance(hypothesis, str):
        rows = restrictions(hypothesis, names)
    else:
        rows = _as_matrix(hypothesis, value, weights.size, estimates.fit_intercept)
    roots, matrix = estimates.plain_roots(), rows[:, :-1]
    undetermined = np.isnan(np.roll(estimates.stderr(), 1, axis=1)[:, not estimates.fit_intercept :]).ravel()
    if (used := undetermined & matrix.any(axis=0)).any():
        raise ValueError(f"The data do not determine {names[used.argmax()]!r}, so it cannot be tested.")
    spread = np.einsum("qkj,krj->qr", matrix.reshape(len(rows), len(roots), -1), roots)
    lengths = np.linalg.norm(spread, axis=1)
    if not lengths.all():
        raise ValueError(f"Restriction {lengths.argmin() + 1} of the hypothesis involves no coefficient.")
    left, singular, _ = np.linalg.svd(spread / lengths[:, None], full_matrices=False)
    if singular.size < len(rows) or singular[-1] < _REDUNDANT:
        raise ValueError("The restrictions repeat each other, or are more than the clusters can test. Leave some out.")
    chi2, count = float(np.sum((((matrix @ weights - rows[:, -1]) / lengths) @ left / singular) ** 2)), len(rows)
    degrees = estimates.clusters - 1 if estimates.clusters else math.inf
    if not isinstance(estimates, Gaussian):
        chance = special.fdtrc(count, degrees, chi2 / count) if estimates.clusters else special.chdtrc(count, chi2)
        return WaldTest("chi2", chi2, float(chance), count, degrees)
    degrees = min(degrees, estimates.residual_degrees)
    return WaldTest("F", chi2 / count, float(special.fdtrc(count, degrees, chi2 / count)), count, degrees)
