"""A factor whose levels have effects and may have slopes, and the orthogonal columns that stand for it."""

from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.by_level import sums_by_level
from fastreg.kernels.levels import level_totals, subtract_levels

_NO_SPREAD = 1e-11  # if centring leaves less than this share of a variable's size in a level, that level has no slope


class Categorical(NamedTuple):
    """Its effects are an array with a row for each level, and then as many again for each of the `slopes`."""

    codes: np.ndarray
    size: int
    slopes: tuple[np.ndarray, ...] = ()  # each has a value for each row

    def totals(self, weight: np.ndarray) -> np.ndarray:
        """Of each level."""
        return Indicators(self.codes, self.size).totals(weight)

    def scores(self, effects: np.ndarray) -> np.ndarray:
        """What a vector of effects adds to each row."""
        constants, *slopes = np.ascontiguousarray(effects).reshape(-1, self.size)
        total = constants.take(self.codes)
        for slope, values in zip(slopes, self.slopes, strict=True):
            total += slope.take(self.codes) * values
        return total


class Indicators(NamedTuple):
    """A column for each level, which holds the `values` of that level's rows, or else ones."""

    codes: np.ndarray
    size: int
    values: np.ndarray = EMPTY

    def times(self, weight: np.ndarray) -> np.ndarray:
        return weight * self.values if self.values.size else weight

    def totals(self, weight: np.ndarray) -> np.ndarray:
        """Each column's product with a vector."""
        out = np.zeros(self.size)
        level_totals(self.codes, self.times(weight), out)
        return out

    def squares(self, weight: np.ndarray) -> np.ndarray:
        return self.totals(self.times(weight))

    def sums(self, weight: np.ndarray, matrix: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Each column's weighted products with those of a `matrix`."""
        weight, shift = self.times(weight), np.zeros(matrix.shape[1])

        def weighted_rows(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            return weight[rows], matrix[rows]

        return sums_by_level(self.codes, self.size, weighted_rows, shift, len(matrix), n_jobs)

    def subtract(self, effects: np.ndarray, matrix: np.ndarray, rows: slice) -> None:
        if self.values.size:
            matrix[rows] -= effects.take(self.codes[rows], axis=0) * self.values[rows, None]
        else:
            subtract_levels(self.codes[rows], effects, matrix[rows])


def inverse_or_zero(squares: np.ndarray) -> np.ndarray:
    return np.divide(1.0, squares, out=np.zeros(squares.size), where=squares > 0)


class Orthogonal:
    """A factor's indicators, and each slope's variable less its fit by the earlier ones within each level."""

    def __init__(self, factor: Categorical, weight: np.ndarray) -> None:
        codes, size = factor.codes, factor.size
        self.columns = [Indicators(codes, size)]
        self.squares = [self.columns[0].squares(weight)]
        self._fits: list[np.ndarray] = []  # for each slope: the earlier columns × levels
        for given in factor.slopes:
            values, fit = given.copy(), np.zeros((len(self.columns), size))
            for _ in range(2):  # twice is enough for Gram and Schmidt's method
                for k, (earlier, squares) in enumerate(zip(self.columns, self.squares, strict=True)):
                    step = earlier.totals(weight * values) * inverse_or_zero(squares)
                    values -= earlier.times(step.take(codes))
                    fit[k] += step
            left, whole = (Indicators(codes, size, each).squares(np.abs(weight)) for each in (values, given))
            values *= (left > _NO_SPREAD**2 * whole).take(codes)
            self.columns.append(Indicators(codes, size, values))
            self.squares.append(self.columns[-1].squares(weight))
            self._fits.append(fit)

    def in_own_units(self, effects: list[np.ndarray]) -> np.ndarray:
        """From the effects of each of the `columns`, to the factor's own."""
        if not self._fits:
            return effects[0]
        stacked = np.array(effects)
        for k in range(len(self._fits), 0, -1):
            stacked[:k] -= self._fits[k - 1][:, :, None] * stacked[k]
        return stacked.reshape(-1, stacked.shape[2])
