"""`Polynomial`: powers of the standardised columns, or polynomials orthogonal on the data.

Either way the k-th polynomial of a column t is Σ_i mix[k, i]·Π_{j<i} (t − node_j). Powers have every node at 0
and no mixing. Orthogonal ones take their nodes from the data in Leja's order, which keeps the products
accurate and far from dependent on any spread of values, where a three-term recurrence fails on outliers.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement, groupby, product
from typing import Any, ClassVar

import numpy as np

from fastreg.models.bases.expansion import Expansion, require_few
from fastreg.problem.columns import chunk_stats
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Parts, Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.threads import serial_blas
from fastreg.solvers.qr import upper_factor

_MOST_DEGREE = 100  # polynomials of a higher degree cannot be told apart in double precision
_SAMPLE = 1024  # the most values of a column on which its polynomials are made orthogonal

Term = tuple[tuple[int, int], ...]  # pairs of column and degree


@dataclass
class _Values:
    """Sorted, distinct values of each column: its extremes, and a sample spread by rank and by value."""

    columns: list[np.ndarray]

    @classmethod
    def of(cls, data: Rows) -> _Values:
        rows = np.flatnonzero(data.weight) if not data.weight.all() else slice(None)
        columns = []
        for j in range(data.n_features):
            column = data.design.select(np.array([j])).dense()[rows, 0]
            values = np.unique(column[:: column.size // (2 * _SAMPLE) + 1])
            if column.size >= 2 * _SAMPLE:
                values = (
                    np.unique(column)
                    if values.size <= 2 * _MOST_DEGREE
                    else np.union1d(values, [column.min(), column.max()])
                )
            columns.append(_thinned(values.astype(np.float64)))
        return cls(columns)

    def __add__(self, other: _Values) -> _Values:
        return _Values([_thinned(np.union1d(a, b)) for a, b in zip(self.columns, other.columns, strict=True)])


def _thinned(values: np.ndarray) -> np.ndarray:
    if values.size <= _SAMPLE:
        return values
    by_value = np.searchsorted(values, np.linspace(values[0], values[-1], _SAMPLE // 4))
    return values[
        np.union1d(np.linspace(0, values.size - 1, _SAMPLE // 2).astype(int), np.minimum(by_value, values.size - 1))
    ]


def _orthogonal(t: np.ndarray, degree: int, constant: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """Nodes and mix for the values `t`, and the highest degree that they can tell apart."""
    nodes, mix, products = np.zeros(degree), np.eye(degree + 1), [np.ones(t.size)]
    for k in range(degree):
        nodes[k] = t[np.abs(products[-1] if k else t).argmax()] if k or constant else 0.0
        if not (following := products[-1] * (t - nodes[k])).any():
            break
        products.append(following)
    first, last = int(not constant), len(products)
    if last > first:
        columns = np.column_stack(products[first:])
        sizes = np.abs(columns).max(axis=0)
        upper = upper_factor(columns / sizes) / math.sqrt(t.size)
        mix[first:last, first:last] = np.tril(np.linalg.inv(upper * np.sign(upper.diagonal())[:, None]).T / sizes)
    return nodes, mix, max(last - 1, 1)


@dataclass(eq=False, repr=False)
class Polynomial(Expansion):
    """Polynomials of each column up to `degree`, stable on raw columns such as calendar years.

    The terms are powers of the standardised columns, named like ``x^2``. In a `BasisRegression` whose model has
    no penalty they are orthogonal polynomials instead, named like ``P2(x)``, which give the same predictions
    with no loss of digits; and a column with k distinct values stops at degree k − 1.

    Parameters
    ----------
    degree : int, at most 100
    interactions : bool
        Also the products of different columns, up to that total degree.

    Examples
    --------
    >>> from fastreg import Polynomial
    >>> Polynomial(2, interactions=True).fit([[0, 1], [1, 3], [2, 2]]).get_feature_names_out(["a", "b"]).tolist()
    ['a', 'b', 'a^2', 'a b', 'b^2']
    """

    degree: int = 2
    interactions: bool = False

    _learns = True
    __saved__: ClassVar[dict[str, str]] = {
        **Expansion.__saved__,
        "centre": "_centre",
        "scale": "_scale",
        "nodes": "_nodes",
        "mix": "_mix",
        "factors": "_factors",
    }

    def _learn(self, source: Source, model: Any) -> dict[str, Any]:
        degree, d = arguments.integer("degree", self.degree), source.head().n_features
        if degree > _MOST_DEGREE:
            raise ValueError(
                f"degree must be at most {_MOST_DEGREE}, not {degree}: so many terms cannot be told apart."
            )
        mixed = arguments.flag("interactions", self.interactions)
        require_few(
            math.comb(d + degree, degree) - 1 if mixed else d * degree, "Lower the degree, or leave out interactions."
        )
        orthogonal = hasattr(model, "_penalised") and not model._penalised()
        constant = bool(getattr(model, "fit_intercept", True))  # without one, every term must vanish at x = 0

        def survey(data: Rows) -> Parts:
            return Parts([chunk_stats(data.replace(y=np.zeros(data.n_rows))), _Values.of(data) if orthogonal else None])

        stats, values = source.reduce(survey)
        if stats.n_samples == 0:
            raise ValueError(ALL_WEIGHTS_ZERO)
        centre = stats.x_mean * constant
        scale = np.sqrt(stats.variance + (stats.x_mean - centre) ** 2)
        scale[scale == 0] = 1.0
        nodes, mix, highest = np.zeros((d, degree)), np.empty((0, degree + 1, degree + 1)), (degree,) * d
        if orthogonal:
            scale = 2.0 ** np.round(np.log2(scale))  # so that scaling rounds nothing
            with serial_blas():
                found = [_orthogonal((values.columns[j] - centre[j]) / scale[j], degree, constant) for j in range(d)]
            nodes = np.array([one[0] for one in found])
            mix = np.array([one[1] for one in found])
            highest = tuple(one[2] for one in found)
        terms = [term for term in _monomials(d, degree, mixed) if all(power <= highest[j] for j, power in term)]
        # factors[t, i] is the row of the table of polynomials that holds the i-th factor of term t; row 0 is 1.
        factors = np.zeros((len(terms), max(map(len, terms))), dtype=np.int64)
        for row, term in zip(factors, terms, strict=True):
            row[: len(term)] = [j * (degree + 1) + power for j, power in term]
        return {"_centre": centre, "_scale": scale, "_nodes": nodes, "_mix": mix, "_factors": factors}

    def _state(self) -> list[np.ndarray]:
        return [self.__dict__[name] for name in ("_centre", "_scale", "_nodes", "_mix", "_factors")]

    def _term_list(self) -> list[Term]:
        _, _, nodes, _, factors = self._state()
        return [tuple(divmod(row, nodes.shape[1] + 1) for row in rows if row) for rows in factors.tolist()]

    def _name_terms(self, names: list[str]) -> list[str]:
        if self._state()[3].size:
            return [" ".join(f"P{power}({names[j]})" for j, power in term) for term in self._term_list()]
        return [_power_name(term, names) for term in self._term_list()]

    def _products(self, t: np.ndarray) -> np.ndarray:
        """Π_{j<k} (t − node_j): columns × (degree + 1) × rows."""
        nodes = self._state()[2]
        table = np.empty((len(t), nodes.shape[1] + 1, t.shape[1]))
        table[:, 0] = 1.0
        for k in range(nodes.shape[1]):
            np.multiply(table[:, k], t - nodes[:, k, None], out=table[:, k + 1])
        return table

    def _mixed(self, table: np.ndarray) -> np.ndarray:
        """The table that `factors` indexes, from those products or from their derivatives."""
        mix, constant = self._state()[3], table[0, 0]
        if mix.size:
            with serial_blas():
                table = mix @ table
            table[0, 0] = constant
        return table.reshape(-1, table.shape[2])

    def _terms(self, data: Rows, columns: np.ndarray) -> np.ndarray:
        centre, scale, _, _, factors = self._state()
        t = (columns - centre[:, None]) / scale[:, None]
        t[:, data.weight == 0 if data.weight.size else []] = 0.0  # a row that does not count must not overflow
        table = self._mixed(self._products(t))
        out = table[factors[:, 0]]
        for rows in factors.T[1:]:
            out *= table[rows]
        return out

    def _term_slopes(self, columns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        centre, scale, nodes, _, factors = self._state()
        t, rates = (columns - centre[:, None]) / scale[:, None], slopes / scale[:, None]
        products = self._products(t)
        changes = np.zeros(products.shape)
        for k in range(nodes.shape[1]):
            changes[:, k + 1] = changes[:, k] * (t - nodes[:, k, None]) + products[:, k] * rates
        table, changes = self._mixed(products), self._mixed(changes)
        values, out = table[factors[:, 0]], changes[factors[:, 0]]
        for rows in factors.T[1:]:
            out = out * table[rows] + values * changes[rows]
            values *= table[rows]
        return out

    def _power_sums(self, coef: np.ndarray, intercept: float, *, standardised: bool) -> dict[Term, Fraction]:
        """Multiply the fit out in exact arithmetic, since large powers cancel."""
        centre, scale, nodes, mix, _ = self._state()
        if standardised:
            centre, scale = np.zeros(centre.size), np.ones(centre.size)
        expanded = [
            _multiplied_out(centre[j], scale[j], nodes[j], mix[j] if mix.size else None) for j in range(centre.size)
        ]
        sums = defaultdict[Term, Fraction](Fraction)
        sums[()] = Fraction(intercept)
        for term, weight in zip(self._term_list(), coef.tolist(), strict=True):
            for powers in product(*(range(degree + 1) for _, degree in term)):
                parts = [expanded[j][degree][power] for (j, degree), power in zip(term, powers, strict=True)]
                monomial = tuple((j, power) for (j, _), power in zip(term, powers, strict=True) if power)
                sums[monomial] += math.prod(parts, start=Fraction(weight))
        return sums

    def _as_powers(self, coef: np.ndarray, intercept: float) -> dict[str, float]:
        sums = self._power_sums(coef, intercept, standardised=False)
        return {_power_name(term, self._names()) or "1": float(sums[term]) for term in [(), *self._term_list()]}


def _monomials(d: int, degree: int, mixed: bool) -> list[Term]:
    if not mixed:
        return [((j, power),) for power in range(1, degree + 1) for j in range(d)]
    products = (columns for total in range(1, degree + 1) for columns in combinations_with_replacement(range(d), total))
    return [tuple((j, len(list(run))) for j, run in groupby(columns)) for columns in products]


def _power_name(term: Term, names: list[str]) -> str:
    return " ".join(names[j] if power == 1 else f"{names[j]}^{power}" for j, power in term)


def _multiplied_out(centre: float, scale: float, nodes: np.ndarray, mix: np.ndarray | None) -> np.ndarray:
    """Row k holds the coefficients of 1, x, x², … in a column's k-th polynomial."""
    rows = np.full((nodes.size + 1, nodes.size + 1), Fraction(0))
    rows[0, 0] = Fraction(1)
    for k, node in enumerate(nodes.tolist()):
        rows[k + 1] = (np.roll(rows[k], 1) - rows[k] * Fraction(centre)) / Fraction(scale) - rows[k] * Fraction(node)
    return rows if mix is None else np.vectorize(Fraction, otypes=[object])(mix) @ rows
