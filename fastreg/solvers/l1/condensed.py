"""A squared-loss problem on D + 1 rows that have the same moments as the N, so that groups need one pass."""

from dataclasses import replace

import numpy as np

from fastreg.problem.cholesky import GRAM_NOISE, pivoted_cholesky, triangular_solve
from fastreg.problem.moments import Training
from fastreg.problem.problem import Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import serial_blas
from fastreg.solvers.l1.forms import GramForm


class Condensed:
    """The rows are the centred Gram matrix's factor, and one of zeros whose targets hold what no fit explains."""

    def __init__(self, problem: Problem) -> None:
        form = GramForm(problem.training.summed(), problem.fit_intercept)
        self.scaling, d = form.scaling, form.scaling.scale.size
        with serial_blas():
            factor = pivoted_cholesky(form.gram[:, :d], np.full(d, GRAM_NOISE / 10))
            y = triangular_solve(factor.upper, (form.correlations[:, factor.kept] / factor.scale).T, transpose=True)
        unexplained = np.sqrt(np.maximum(form.yy - np.einsum("it,it->t", y, y), 0.0))
        X = np.vstack([factor.in_units() * self.scaling.scale, np.zeros(d)])
        rows = Rows.validate(X, np.vstack([y, unexplained]))
        penalty = problem.penalty.for_mean(self.scaling.weight_sum)
        if penalty.variance is None:
            penalty = penalty.with_scales(self.scaling.variance)
        penalty = replace(penalty, averaged=False)  # the rows' sums of squares are the data's means
        self.problem = Problem(Training(rows), problem.loss, penalty, fit_intercept=False)
