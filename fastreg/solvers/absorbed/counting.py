"""Which rows say anything once the effects are fitted, and how many parameters those are."""

import numpy as np

from fastreg.kernels.levels import count_joins, stays_within
from fastreg.solvers.absorbed.projection import Categorical, Projection

UNDETERMINED = 1e-6  # a sum of null effects above this is no rounding: they are of the size of 1/√levels or more
_UNEVEN = 1e4  # the largest weight over the least, past which null effects lose digits on the lightest rows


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


def without_singletons(factors: list[Categorical], weight: np.ndarray) -> np.ndarray:
    """The weights, less the rows that are alone in a level, and those that this leaves alone."""
    kept, settled, turn = np.sign(weight), 0, 0
    while settled < len(factors):
        factor, turn = factors[turn % len(factors)], turn + 1
        alone = factor.totals(kept) == 1
        if alone.any():
            kept[alone.take(factor.codes)], settled = 0.0, 0
        settled += 1
    return np.multiply(weight, kept, out=kept)


def _joins(left: Categorical, right: Categorical, weight: np.ndarray) -> int:
    """The rank of the two factors' indicators: their levels in use, less their connected components."""
    return count_joins(left.codes, right.codes, left.size, weight, np.arange(left.size + right.size, dtype=np.int64))


def levels_in_use(factor: Categorical, weight: np.ndarray) -> int:
    return int(np.count_nonzero(factor.totals(weight)))


def parameters(factors: list[Categorical], weight: np.ndarray) -> int:
    """Exact for two factors. Each further one adds what it adds to the earlier one that explains most of it."""
    factors = sorted(factors, key=lambda one: -one.size)
    used = [levels_in_use(one, weight) for one in factors]
    added = (min(_joins(factors[j], one, weight) - used[j] for j in range(k)) for k, one in enumerate(factors) if k)
    return used[0] + sum(added) if factors else 1


def null_effects(projection: Projection, weight: np.ndarray) -> list[np.ndarray] | None:
    """Effects that add to 0 for just those combinations of levels whose sum the rows determine; None if all are.

    For two factors these are the numbers of the connected components, with opposite signs.
    """
    factors = projection.factors
    if len(factors) == 1:
        return None
    if len(factors) == 2:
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
    spreads = (np.ptp(own[factor.totals(weight) > 0]) for factor, own in zip(factors, effects, strict=True))
    return effects if max(spreads) > UNDETERMINED else None


def is_nested(factor: Categorical, clusters: np.ndarray, weight: np.ndarray) -> bool:
    """Whether each level lies within one of the `clusters`, which are codes too."""
    return stays_within(
        factor.codes, np.ascontiguousarray(clusters, np.int32), weight, np.full(factor.size, -1, np.int32)
    )
