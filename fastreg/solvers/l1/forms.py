"""The moments of the columns Z = √(weight/Σweight)·(X − centre)/scale, of unit length."""

import numpy as np

from fastreg.design.scaling import Scaling
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.moments import Moments, products, stats_of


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
