"""Weighted least squares on several factors, whose levels may have slopes too.

The largest factor's block of the normal equations is diagonal, so it is eliminated exactly. Conjugate gradients solve
what is left. Where that is small or poorly connected its own factor preconditions them, and they end in a step or two.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fastreg.design.base import symmetric
from fastreg.design.dense import Dense
from fastreg.kernels.levels import cross_counts, sparse_cross_counts, subtract_explained
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.cholesky import TriangularFactor, pivoted_cholesky, triangular_inverse
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import blas_threads, checkpoint, parallel_map, row_blocks, serial_blas
from fastreg.solvers.absorbed.factors import Categorical, Indicators, Orthogonal, inverse_or_zero

TOLERANCE = 1e-12  # the error that may be left in a projected column, relative to its length
_DENSE_LEVELS = 1500  # the most levels for which the remaining system is made and factored as a dense array
# That dense array's table of pairs of levels may have this many cells for each row of the data.
_DENSE_CELLS_PER_ROW = 12
_MOST_PRODUCTS_PER_ROW = 40  # if forming the remaining system takes more multiplications a row, it is only applied
_DAMPING = 1e-10  # adding this share of the diagonal lets a system with one free constant for each factor be factored
_PATIENCE = 60  # steps of conjugate gradients with a diagonal preconditioner, before a sparse factor is considered
_MOST_STEPS = 50_000  # steps of conjugate gradients in all, which only a long chain of levels with no factor could need
_MOST_FACTOR_WORK = 1e11  # multiplications that a sparse factor may take, which is about a minute
# A factor within this many products for each entry of the system is cheaper than trying without it.
_CHEAP_FACTOR = 1000
_HOPS = 2  # in this many hops a well-connected level reaches half of the others; along a chain it reaches a few dozen
_HUB = 10  # a level with more neighbours than this times the root of the system's size is ordered last
_DELAY = 10  # the gains of this many steps estimate the error that was left before them
# Leverages need a dense system, which for this many levels takes 200 MB and seconds to factor.
MOST_LEVERAGE_LEVELS = 5000
_ROOT_COLUMNS = 16  # columns of the dense system's inverse root that are spread over the rows at a time
_EXACT_FIT = 1e-9  # a leverage this near to 1 is 1


def weighted_squares(values: np.ndarray, weight: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Of each column."""
    return Dense(values).column_sums(weight, np.zeros(values.shape[1]), n_jobs)[1]


def _sparse_counts(rows: Indicators, columns: Indicators, weight: np.ndarray) -> Any:
    """The weight of each pair of levels. SciPy would sort them to add up the repeats."""
    indptr, indices, values = np.zeros(rows.size + 1, np.int64), np.empty(weight.size, np.int32), np.empty(weight.size)
    sparse_cross_counts(rows.codes, columns.codes, weight, np.full(columns.size, -1), indptr, indices, values)
    pairs = indptr[-1]
    if pairs < 2**31:  # or SciPy would lengthen the indices to match
        indptr = indptr.astype(np.int32)
    return scipy.sparse.csr_array((values[:pairs], indices[:pairs], indptr), shape=(rows.size, columns.size))


class Projection:
    def __init__(self, factors: list[Categorical], weight: np.ndarray, n_jobs: int | None) -> None:
        """Some weights may be negative, as long as the normal equations are those of a minimum."""
        self.factors, self.weight, self.n_jobs = factors, weight, n_jobs
        self.sizes = np.abs(weight) if weight.min() < 0 else weight
        self.largest = max(range(len(factors)), key=lambda k: factors[k].size)
        self.bases = [Orthogonal(factor, weight) for factor in factors]
        others = [basis for k, basis in enumerate(self.bases) if k != self.largest]
        self.main, self.rest = self.bases[self.largest].columns, [one for basis in others for one in basis.columns]
        self.share = inverse_or_zero(np.concatenate(self.bases[self.largest].squares))[:, None]
        self.error = 0.0  # the largest so far, relative to a column's length
        if not self.rest:
            return
        self.firsts = np.cumsum([0, *(one.size for one in self.rest)])
        totals_of_rest, size = (
            np.concatenate([each for basis in others for each in basis.squares]),
            int(self.firsts[-1]),
        )
        self.diagonal = np.where(totals_of_rest > 0, totals_of_rest, 1.0)
        self.system: Any = None
        self.precondition: Callable[[np.ndarray], np.ndarray] = lambda r: r / self.diagonal[:, None]
        self.factored = size <= _DENSE_LEVELS and len(self.share) * size <= _DENSE_CELLS_PER_ROW * weight.size
        self.cross, *further = (self._counts(one, self.rest, self.factored) for one in self.main)
        if further:
            self.cross = (
                np.vstack([self.cross, *further])
                if self.factored
                else scipy.sparse.vstack([self.cross, *further], "csr")
            )
        self.inner: Any = self._inner(totals_of_rest)
        if self.factored:
            explained = Dense(self.cross).gram(np.empty((len(self.share), 0)), self.share[:, 0], np.zeros(size), n_jobs)
            self.system = self.inner - symmetric(explained, size)
            with blas_threads(size**3 / 3, n_jobs):
                upper = scipy.linalg.cho_factor(self.system + np.diag(_DAMPING * self.diagonal), check_finite=False)
            self.precondition = lambda r: scipy.linalg.cho_solve(upper, r, check_finite=False)
        elif not self._well_connected() and (system := self._formed_system()) is not None:
            self._factor_if_thin(_CHEAP_FACTOR * system.nnz)

    def _well_connected(self) -> bool:
        """Whether a few hops through the largest factor lead from one level of the next largest to most of its others.

        Conjugate gradients then end in a dozen steps, which cost far less than to form the system.
        """
        second = max(range(len(self.rest)), key=lambda k: self.rest[k].size)
        levels, reached = slice(*self.firsts[second : second + 2]), np.zeros(self.diagonal.size)
        reached[levels][np.argsort(self.diagonal[levels])[self.rest[second].size // 2]] = 1.0  # one of usual weight
        for _ in range(_HOPS):
            reached[levels] = (self.cross.T @ (self.cross @ reached))[levels] != 0
        return bool(reached[levels].mean() > 0.5)

    def _formed_system(self) -> Any:
        """None if that would take too many products."""
        if self.system is None:
            products = np.square(np.diff(self.cross.indptr), dtype=np.float64).sum()
            if products <= _MOST_PRODUCTS_PER_ROW * self.weight.size:
                self.system = (self.inner - self._explained()).tocsr()
        return self.system

    def _explained(self) -> Any:
        """What the largest factor takes out of the others' normal equations."""

        def run(block: tuple[int, int]) -> Any:
            part = self.cross[slice(*block)]
            shared = part.data * np.repeat(self.share[slice(*block), 0], np.diff(part.indptr))
            return part.T.tocsr() @ type(part)((shared, part.indices, part.indptr), shape=part.shape)

        levels = len(self.share)
        first, *others = parallel_map(run, row_blocks(levels, 30 * self.cross.nnz / levels, most=4), self.n_jobs)
        return sum(others, first)

    def _counts(self, rows: Indicators, columns: list[Indicators], dense: bool) -> Any:
        """The weighted products of their columns: for two plain factors, the weight of each pair of levels."""
        weight = rows.times(self.weight)
        if dense:
            counts, first = np.zeros((rows.size, sum(one.size for one in columns))), 0
            for one in columns:
                cross_counts(rows.codes, one.codes, one.times(weight), counts, first)
                first += one.size
            return counts

        def pairs(one: Indicators) -> Any:
            if rows.size * one.size <= self.weight.size:
                return scipy.sparse.csr_array(self._counts(rows, [one], dense=True))
            return _sparse_counts(rows, one, one.times(weight))

        parts = parallel_map(pairs, columns, self.n_jobs)
        return parts[0] if len(parts) == 1 else scipy.sparse.hstack(parts, format="csr")

    def _inner(self, totals: np.ndarray) -> Any:
        """The normal equations of the other factors alone."""
        above = [self._counts(one, self.rest[k + 1 :], self.factored) for k, one in enumerate(self.rest[:-1])]
        if self.factored:
            whole = np.diag(totals)
            for counts, first, last in zip(above, self.firsts, self.firsts[1:], strict=False):
                whole[first:last, last:], whole[last:, first:last] = counts, counts.T
            return whole
        inner = scipy.sparse.diags_array(totals).tocsr()
        for k, counts in enumerate(map(scipy.sparse.coo_array, above)):
            places = counts.row + self.firsts[k], counts.col + self.firsts[k + 1]
            block = scipy.sparse.coo_array((counts.data, places), shape=inner.shape)
            inner = inner + block + block.T
        return inner

    def _apply(self, effects: np.ndarray) -> np.ndarray:
        if self.system is not None:
            return self.system @ effects
        (levels, count), cross = effects.shape, self.cross
        given, out = aligned_zeros(levels, padded(count)), aligned_zeros(levels, padded(count))
        given[:, :count], out[:, :count] = effects, self.inner @ effects
        subtract_explained(cross.indptr, cross.indices, cross.data, self.share[:, 0], given, out)
        return out[:, :count]

    @cached_property
    def _banded(self) -> tuple[np.ndarray, Any, float]:
        """Poorly connected levels can be ordered into a narrow band: that order, the system in it, and its work."""
        from scipy.sparse import csgraph

        size, degrees = len(self.diagonal), np.diff(self.system.indptr)
        hubs = degrees > _HUB * size**0.5
        plain = np.flatnonzero(~hubs)
        if plain.size:
            plain = plain[csgraph.reverse_cuthill_mckee(self.system[plain][:, plain], symmetric_mode=True)]
        order = np.append(plain, np.flatnonzero(hubs))
        ordered = (self.system + scipy.sparse.diags_array(_DAMPING * self.diagonal)).tocsr()[order][:, order]
        reach = np.arange(size) - np.minimum.reduceat(ordered.indices, ordered.indptr[:-1])
        work = np.square(reach[: plain.size] + hubs.sum(), dtype=np.float64).sum() + float(hubs.sum()) ** 3
        return order, ordered, work

    def _factor_if_thin(self, most_work: float) -> None:
        if self._formed_system() is None:
            return
        from scipy.sparse import linalg

        order, ordered, work = self._banded
        if work <= most_work:
            lu = linalg.splu(ordered.tocsc(), "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
            back, self.factored = np.argsort(order), True
            self.precondition = lambda r: lu.solve(r[order])[back]
            del self._banded

    def _descend(self, effects: np.ndarray, rhs: np.ndarray, allowed: np.ndarray, steps: int) -> np.ndarray:
        """Improve `effects` in place. Returns each column's squared error, from the last steps' gains."""
        residual = rhs - self._apply(effects)
        direction = self.precondition(residual)
        size, gains = np.einsum("ij,ij->j", residual, direction), [np.full(allowed.size, np.inf)]
        left = size if self.factored else gains[0]
        for step in range(steps):
            checkpoint()
            moving = (left > allowed) & (size > TOLERANCE**0.5 * allowed)
            if not moving.any():
                return np.minimum(left, allowed)
            bent = self._apply(direction)
            curvature = np.einsum("ij,ij->j", direction, bent)
            # A direction this flat is the factors' free constant, into which only rounding leads.
            moving &= curvature > _DAMPING * 1e-3 * np.einsum("ij,ij,i->j", direction, direction, self.diagonal)
            length = np.divide(size, curvature, out=np.zeros(size.size), where=moving)
            effects += length * direction
            residual -= length * bent
            gains.append(length * size)
            better, before = self.precondition(residual), size
            size = np.einsum("ij,ij->j", residual, better) * moving
            direction = better + np.divide(size, before, out=np.zeros(size.size), where=moving) * direction
            recent = np.sum(gains[-max(_DELAY, step // _DELAY) :], axis=0)
            left = size if self.factored else np.where(moving, recent, 0.0)
        return left

    def _of_main(self, effects: np.ndarray) -> list[np.ndarray]:
        """The part of each of the largest factor's columns."""
        levels = self.main[0].size
        return [effects[first : first + levels] for first in range(0, len(effects), levels)]

    def _of_rest(self, effects: np.ndarray) -> list[np.ndarray]:
        return [effects[first:last] for first, last in pairwise(self.firsts.tolist())]

    def _subtract(self, columns: list[Indicators], effects: list[np.ndarray], values: np.ndarray) -> None:
        def run(block: tuple[int, int]) -> None:
            for one, part in zip(columns, effects, strict=True):
                one.subtract(part, values, slice(*block))

        parallel_map(run, row_blocks(len(values), 1.5 * values.shape[1] * len(columns)), self.n_jobs)

    def _subtract_all(self, of_largest: np.ndarray, of_rest: np.ndarray, values: np.ndarray) -> None:
        effects = [*self._of_main(of_largest), *self._of_rest(of_rest)]
        self._subtract([*self.main, *self.rest], effects, values)

    def _solve(self, rhs: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The other factors' effects, for columns of these squared lengths."""
        effects, allowed = np.zeros(rhs.shape), TOLERANCE**2 * squares
        with serial_blas():
            left = self._descend(effects, rhs, allowed, _PATIENCE)
            if (left > allowed).any():
                if not self.factored:
                    self._factor_if_thin(_MOST_FACTOR_WORK)
                left = self._descend(effects, rhs, allowed, _PATIENCE if self.factored else _MOST_STEPS)
        self.error = max(self.error, float(np.sqrt(np.max(left / np.where(squares > 0, squares, 1.0)))))
        return effects

    def _offsetting(self, effects: np.ndarray) -> np.ndarray:
        """The largest factor's effects that best cancel those of the others: minus their means in its levels."""
        if isinstance(self.cross, np.ndarray):  # BLAS would first copy it
            sums = Dense(self.cross).scores(effects.T, np.zeros(effects.shape[1]), None, self.n_jobs)[0]
        else:
            sums = self.cross @ effects
        sums *= -self.share
        return sums

    def _by_factor(self, of_largest: np.ndarray, of_rest: np.ndarray | None = None) -> list[np.ndarray]:
        """In the factors' own units."""
        main = iter(self._of_main(of_largest))
        rest = iter([] if of_rest is None else self._of_rest(of_rest))
        return [
            basis.in_own_units([next(main if k == self.largest else rest) for _ in basis.columns])
            for k, basis in enumerate(self.bases)
        ]

    def null_effects(self) -> list[np.ndarray]:
        """Random effects that add to 0 on every row with weight: a random draw, less its own fit."""
        rng = np.random.default_rng(0)
        if not any(factor.slopes for factor in self.factors):  # which needs no pass over the rows
            draw = rng.standard_normal((self.diagonal.size, 1))
            with serial_blas():
                rest = draw - self._solve(self._apply(draw), self.diagonal @ np.square(draw))
            return [one[:, 0] for one in self._by_factor(self._offsetting(rest), rest)]
        draws = [_random_effects(factor, rng) for factor in self.factors]
        scores = np.sum([factor.scores(draw) for factor, draw in zip(self.factors, draws, strict=True)], axis=0)
        return [draw - fit[:, 0] for draw, fit in zip(draws, self.remove(scores[:, None]), strict=True)]

    @cached_property
    def _dense_factor(self) -> TriangularFactor:
        size = self.diagonal.size
        with blas_threads(size**3, self.n_jobs):
            system = self._apply(np.eye(size)) if self.system is None else self.system
            system = system if isinstance(system, np.ndarray) else system.toarray()
            return pivoted_cholesky(system, _DAMPING**0.5 * np.sqrt(self.diagonal))

    def rank(self) -> int:
        """Of all the factors' columns. It takes a dense factor of those beside the largest's."""
        return int(np.count_nonzero(self.share)) + (self._dense_factor.rank if self.rest else 0)

    def leverages(self) -> np.ndarray:
        """The diagonal of the hat matrix; but 0 for a row that the effects fit exactly, which has no residual."""
        shares = self.share.reshape(len(self.main), -1)
        forms = np.sum(
            [one.times(one.times(own[one.codes])) for one, own in zip(self.main, shares, strict=True)], axis=0
        )
        if self.rest:
            size = self.diagonal.size
            if size > MOST_LEVERAGE_LEVELS:
                raise ValueError(
                    f"Leverages, which cov_type='HC2' and 'HC3' need, are computed for up to {MOST_LEVERAGE_LEVELS:,} "
                    f"levels beside those of the largest absorbed factor, and there are {size:,}. Use 'HC1'."
                )
            factor = self._dense_factor
            root = factor.place(triangular_inverse(factor.upper).T)
            for first in range(0, len(root), _ROOT_COLUMNS):
                checkpoint()
                columns = np.ascontiguousarray(root[first : first + _ROOT_COLUMNS].T)
                values = np.zeros((forms.size, columns.shape[1]))
                self._subtract_all(self._offsetting(columns), columns, values)
                forms += np.einsum("ij,ij->i", values, values)
        leverages = self.weight * forms
        return np.where(np.abs(leverages - 1) < _EXACT_FIT, 0.0, leverages)

    def remove(self, values: np.ndarray) -> list[np.ndarray]:
        """Take the factors' least-squares fit out of each column, in place. Returns each factor's effects."""
        own = self.share * self._sums(self.main, values)
        self._subtract(self.main, self._of_main(own), values)
        if not self.rest:
            return self._by_factor(own)
        effects = self._solve(self._sums(self.rest, values), weighted_squares(values, self.sizes, self.n_jobs))
        offsetting = self._offsetting(effects)
        self._subtract_all(offsetting, effects, values)
        own += offsetting
        return self._by_factor(own, effects)

    def _sums(self, columns: list[Indicators], values: np.ndarray) -> np.ndarray:
        sums = [one.sums(self.weight, values, self.n_jobs) for one in columns]
        return sums[0] if len(sums) == 1 else np.concatenate(sums)


def _random_effects(factor: Categorical, rng: np.random.Generator) -> np.ndarray:
    """Each slope moves the scores by about as much as the constants do, whatever its variable's units."""
    draw = rng.standard_normal((1 + len(factor.slopes), factor.size))
    for slope, values in zip(draw[1:], factor.slopes, strict=True):
        slope /= values.std() or 1.0
        draw[0] -= slope * values.mean()
    return draw.ravel()
