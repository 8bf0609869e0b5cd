"""The two forms of the data. Both show the columns Z = √(weight/Σweight)·(X − centre)/scale, of unit length."""

import numpy as np

from fastreg.design.scaling import ColumnStats, Scaling
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.moments import Moments, products, stats_of
from fastreg.problem.rows import Rows


class GramForm:
    """Z'Z and Z'y from moments: a sweep costs O(D²), whatever N."""

    def __init__(self, moments: Moments, fit_intercept: bool) -> None:
        self.scaling = Scaling(stats_of(moments), fit_intercept)
        d, scale, sums = moments.n_features, self.scaling.scale, products(moments, fit_intercept)
        self.gram = aligned_zeros(d, padded(d))
        np.divide(sums.gram, scale * moments.weight_sum, out=self.gram[:, :d])
        self.gram[:, :d] /= scale[:, None]
        self.correlations = sums.cross / (scale * moments.weight_sum)
        self.yy = sums.squares / moments.weight_sum


class ColumnForm:
    """The rows themselves, of which only a working set of columns is ever copied."""

    def __init__(self, data: Rows, stats: ColumnStats, fit_intercept: bool) -> None:
        self.data, self.scaling = data, Scaling(stats, fit_intercept)
        self.root = np.sqrt(data.weights / stats.weight_sum)
        self.y = np.ascontiguousarray((data.y - self.scaling.y_centre).T * self.root)

    def gradients(self, residuals: np.ndarray) -> np.ndarray:
        """scale · Z'r for each row r of `residuals`, in one pass over X."""
        if self.scaling.centred:
            residuals = residuals - np.outer(residuals @ self.root, self.root)
        return self.data.design.correlations(residuals * self.root, self.scaling.shift, self.data.n_jobs)
