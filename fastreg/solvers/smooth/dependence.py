"""Dependent columns in an unpenalised iterative fit get what the direct solve gives them."""

from fastreg.core.moments import chunk_moments
from fastreg.core.result import Solution
from fastreg.solvers.direct import column_factor, rank_warning
from fastreg.solvers.smooth.problem import SmoothProblem


def settle_dependence(problem: SmoothProblem, solution: Solution) -> int:
    """Move `solution` to the shortest coefficients with the same scores, and warn. Returns the rank of X."""
    moments, d, centred = problem.source.reduce(chunk_moments), problem.d, problem.fit_intercept
    factor = column_factor(moments, problem.source, centred)
    if factor.rank < d:
        coef = factor.minimum_norm(factor.basic(solution.coef))
        solution.intercept += centred * (solution.coef - coef) @ moments.mean[:d]
        solution.coef = coef
        solution.warnings.append(
            rank_warning(factor.rank, d, factor.involved(), moments.feature_names, moments.n_samples, centred)
        )
    return factor.rank
