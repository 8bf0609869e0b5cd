"""An L2 penalty keeps w among the rows' combinations, so N columns with the same row products stand for the D."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.problem.cholesky import TriangularFactor, cholesky, triangular_solve
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.smooth.objective import Objective

_JITTER = 1e-12  # this share of a row's squared length is added to it, so that equal rows can be factored


class RowSpace:
    """`small` is the objective on those N columns. The jitter only adds columns, so its optimum is no higher."""

    def __init__(self, whole: Objective, data: Rows, factor: TriangularFactor) -> None:
        self._whole, self._data, self._factor = whole, data, factor
        self.rows = data.replace(X=np.ascontiguousarray((factor.upper * factor.scale).T))
        self.small = Objective(replace(whole.problem, training=Training(self.rows), penalty=Penalty(l2=1.0)))

    @classmethod
    def of(cls, whole: Objective) -> RowSpace | None:
        data, shift, l2 = whole.source, whole.shift[: whole.d], whole.l2[: whole.d]
        assert isinstance(data, Rows)
        if not l2.all() or whole.weak_columns.size:  # such columns would drown the others in the products
            return None
        products = data.design.row_gram(shift, EMPTY, np.sqrt(l2), data.n_jobs)
        with blas_threads(len(products) ** 3 / 3, data.n_jobs):
            factor = cholesky(products, _JITTER * (products.diagonal() + products.diagonal().mean()))
        return None if factor is None or factor.kept is not None else cls(whole, data, factor)

    def restore(self, coef: np.ndarray, level: np.ndarray) -> np.ndarray:
        """The point of the whole objective that gives the same scores as these weights of the small one."""
        whole, data, factor = self._whole, self._data, self._factor
        with blas_threads(coef.size * data.n_rows):
            duals = triangular_solve(factor.upper, coef.T).T / factor.scale
        weights = data.design.correlations(duals, whole.shift[: whole.d], data.n_jobs) / whole.l2[: whole.d]
        return np.column_stack([weights, level - whole.shift[-1]]).ravel()
