"""Which rows say anything once the effects are fitted, and how many parameters those are."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from fastreg.kernels.levels import count_joins, stays_within
from fastreg.solvers.absorbed.factors import Categorical, Orthogonal
from fastreg.solvers.absorbed.projection import Projection

UNDETERMINED = 1e-6  # a sum of null effects above this is no rounding: they are of the size of 1/√levels or more
_UNEVEN = 1e4  # the largest weight over the least, past which null effects lose digits on the lightest rows
_EXACT_RANK_LEVELS = 2000  # the most levels beside the largest factor's whose rank is found, in a fifth of a second


def without_limits(
    factors: list[Categorical], weight: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The weights, less the levels whose rows all have the same `Loss.at_limit`; and each level's side, or 0."""
    sides = [np.zeros(one.size) for one in factors]
    changed = bool(limits.any())
    while changed:
        changed = False
        for factor, side in zip(factors, sides, strict=True):
            counts, total = (factor.totals(values) for values in (np.sign(weight), limits * (weight > 0)))
            if (endless := (counts > 0) & (np.abs(total) == counts)).any():
                side[endless], weight, changed = np.sign(total[endless]), weight * ~endless[factor.codes], True
    return weight, sides


class Occupancy(NamedTuple):
    """The rows' weights, and for each factor a mask of the levels that have some."""

    weight: np.ndarray
    in_use: list[np.ndarray]

    def of_some(self, chosen: list[bool]) -> "Occupancy":
        return Occupancy(self.weight, list(compress(self.in_use, chosen)))


class Singletons(NamedTuple):
    included: Occupancy
    excluded: Occupancy


def singletons(factors: list[Categorical], weight: np.ndarray, counts: np.ndarray | None) -> Singletons:
    """A row that is alone in a level is a singleton, and so is one that dropping the singletons leaves alone."""
    observations = np.sign(weight) if counts is None else counts * (weight > 0)
    sizes = [factor.totals(observations) for factor in factors]
    before = Occupancy(weight, [size > 0 for size in sizes])
    while any((size == 1).any() for size in sizes):
        for factor, size in zip(factors, sizes, strict=True):
            if (alone := size == 1).any():
                rows = np.flatnonzero(alone.take(factor.codes))
                for other, its_size in zip(factors, sizes, strict=True):
                    np.subtract.at(its_size, other.codes[rows], observations[rows])
                observations[rows] = 0.0
    left = np.multiply(weight, observations > 0, out=observations)
    return Singletons(before, Occupancy(left, [size > 0 for size in sizes]))


def _joins(left: Categorical, right: Categorical, weight: np.ndarray) -> int:
    """The rank of the two factors' indicators: their levels in use, less their connected components."""
    return count_joins(left.codes, right.codes, left.size, weight, np.arange(left.size + right.size, dtype=np.int64))


def parameters(
    factors: list[Categorical], rows: Occupancy, n_jobs: int | None, *, only_constants: bool = False,
    with_singletons: Projection | None = None,
) -> int:  # fmt: skip
    """The rank of the factors' columns. With `only_constants`, it is known that they share nothing but a constant.

    A projection of these rows `with_singletons` saves making another, if its rank is as sure: it must weigh them all
    alike, and have no slopes.

    If there are very many levels in over two factors, or with slopes, it is an upper bound: each further factor adds
    what it adds to the earlier one that explains most of it, and each slope counts.
    """
    if not factors:
        return 1
    order, weight = sorted(range(len(factors)), key=lambda k: -factors[k].size), rows.weight
    factors, used = [factors[k] for k in order], [int(np.count_nonzero(rows.in_use[k])) for k in order]
    sloped = [factor for factor in factors if factor.slopes]
    beside_largest = sum(one.size * (1 + len(one.slopes)) for one in factors[1:])
    if (len(factors) > 2 or sloped) and not only_constants and beside_largest <= _EXACT_RANK_LEVELS:
        if with_singletons is not None and not sloped and np.isin(own := with_singletons.weight, (0.0, 1.0)).all():
            singletons = np.count_nonzero(own) - np.count_nonzero(weight)  # each of which adds 1 to the rank
            return with_singletons.rank() - int(singletons)
        return Projection(factors, np.sign(weight), n_jobs).rank()
    if only_constants:
        added = sum(used[1:]) - len(used[1:])
    else:
        added = sum(
            min(_joins(factors[j], factors[k], weight) - used[j] for j in range(k)) for k in range(1, len(used))
        )
    slopes = sum(np.count_nonzero(each) for factor in sloped for each in Orthogonal(factor, weight).squares[1:])
    return used[0] + added + int(slopes)


def null_effects(projection: Projection, rows: Occupancy) -> list[np.ndarray] | None:
    """Effects that add to 0 for just those combinations of levels whose sum the rows determine; None if all are.

    For two factors these are the numbers of the connected components, with opposite signs.
    """
    factors, weight = projection.factors, rows.weight
    plain = not any(factor.slopes for factor in factors)
    if plain and len(factors) == 1:
        return None
    if plain and len(factors) == 2:
        left, right = factors
        parents = np.arange(left.size + right.size, dtype=np.int64)
        count_joins(left.codes, right.codes, left.size, weight, parents)
        while not np.array_equal(parents, above := parents[parents]):
            parents = above
        effects = [1.0 * parents[: left.size], -1.0 * parents[left.size :]]
    else:
        own = projection.weight
        if own.max() > _UNEVEN * own.min(where=weight > 0, initial=np.inf):
            projection = Projection(factors, np.sign(weight), projection.n_jobs)
        effects = projection.null_effects()
    for factor, effect, in_use in zip(factors, effects, rows.in_use, strict=True):
        constants, *slopes = effect.reshape(-1, factor.size).compress(in_use, axis=1)
        moves = [
            np.abs(slope).max() * (values.std() or 1.0) for slope, values in zip(slopes, factor.slopes, strict=True)
        ]
        if max([np.ptp(constants), *moves]) > UNDETERMINED:
            return effects
    return None


def is_nested(factor: Categorical, clusters: np.ndarray, weight: np.ndarray) -> bool:
    """Whether each level lies within one of the `clusters`, which are codes too."""
    return stays_within(
        factor.codes, np.ascontiguousarray(clusters, np.int32), weight, np.full(factor.size, -1, np.int32)
    )
