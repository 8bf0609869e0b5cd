"""The two forms of the data. Both show the columns Z = √(weight/Σweight)·(X − mean)/scale, of unit length."""

from typing import Any

import numpy as np

from fastreg.core.columns import column_stats
from fastreg.core.data import Arrays, subtract_from_columns
from fastreg.core.moments import Moments
from fastreg.core.threads import parallel_map
from fastreg.kernels.columns import dense_correlations
from fastreg.kernels.lines import as_lines
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.solvers.lasso.inner import SparseColumns


class Form:
    def __init__(self, mean: np.ndarray, variance: np.ndarray, weight_sum: float, fit_intercept: bool) -> None:
        d = variance.size
        self.variance, self.weight_sum, self.n_targets = variance, weight_sum, mean.size - d
        self.x_mean, self.y_mean = np.split(mean if fit_intercept else np.zeros_like(mean), [d])
        squares = variance if fit_intercept else variance + mean[:d] ** 2
        self.scale = np.sqrt(np.where(squares > 0, squares, 1.0))


class GramForm(Form):
    """Z'Z and Z'y from moments: a sweep costs O(D²), whatever N."""

    def __init__(self, moments: Moments, fit_intercept: bool) -> None:
        super().__init__(moments.mean, moments._variance(), moments.weight_sum, fit_intercept)
        d, products = moments.n_features, moments._products(fit_intercept)
        self.moments = moments
        self.gram = aligned_zeros(d, padded(d))
        np.divide(products[:d, :d], self.scale * moments.weight_sum, out=self.gram[:, :d])
        self.gram[:, :d] /= self.scale[:, None]
        self.correlations = products[d:, :d] / (self.scale * moments.weight_sum)
        self.yy = products.diagonal()[d:] / moments.weight_sum


class ColumnForm(Form):
    """The rows themselves, of which only a working set of columns is ever copied."""

    def __init__(self, data: Arrays, fit_intercept: bool) -> None:
        stats = column_stats(data)
        super().__init__(stats.mean, stats.variance, stats.weight_sum, fit_intercept)
        self.data, self.centred = data, fit_intercept
        self.root = np.sqrt(data.weights / stats.weight_sum)
        self.y = np.ascontiguousarray((data.y - self.y_mean).T * self.root)
        self.shift = stats.shift() if fit_intercept else self.x_mean
        if data.sparse:
            X = data.csc()
            self.X = subtract_from_columns(X, self.shift) if self.shift.any() else X

    def columns(self, chosen: np.ndarray) -> Any:
        """Those columns of Z as the rows of a matrix. Sparse ones still have their `leftover` mean in them."""
        if self.data.sparse:
            rows = self.X[:, chosen].T
            rows.data *= self.root[rows.indices] / np.repeat(self.scale[chosen], np.diff(rows.indptr))
            return rows
        X = self.data.X
        rows = np.empty((chosen.size, len(X)))
        gathered = X.take(chosen, axis=1).T if X.flags.c_contiguous else X.T[chosen]
        np.subtract(gathered, self.shift[chosen, None], out=rows)
        rows *= self.root
        rows /= self.scale[chosen, None]
        return rows

    def leftover(self, chosen: np.ndarray) -> np.ndarray:
        return (self.x_mean[chosen] - self.shift[chosen]) / self.scale[chosen]

    def compressed(self, rows: Any, chosen: np.ndarray) -> SparseColumns:
        return SparseColumns(*as_lines(rows), self.leftover(chosen))

    def gradients(self, residuals: np.ndarray) -> np.ndarray:
        """scale · Z'r for each row r of `residuals`, in one pass over X."""
        if self.centred:
            residuals = residuals - np.outer(residuals @ self.root, self.root)
        count, (n, d) = len(residuals), self.data.X.shape
        if self.data.sparse:
            return (self.X.T @ (residuals * self.root).T).T
        weighted = aligned_zeros(n, padded(count))
        np.multiply(residuals.T, self.root[:, None], out=weighted[:, :count])
        X, out = self.data.X, np.empty((count, d))
        by_columns = abs(X.strides[0]) < abs(X.strides[1])
        rows, strip = (128, 120) if by_columns else (8, min(1080, padded(d // 4 + 1)))

        def run(first: int) -> None:
            part, sums = X[:, first : first + strip], aligned_zeros(padded(count), strip)
            dense_correlations(part, self.shift[first:], weighted, count, aligned_zeros(rows, strip), sums)
            out[:, first : first + strip] = sums[:count, : part.shape[1]]

        parallel_map(run, range(0, d, strip), self.data.n_jobs if X.size > 1 << 19 else 1)
        return out
