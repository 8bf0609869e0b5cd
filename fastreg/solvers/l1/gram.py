"""Run coordinate descent on a Gram matrix of unit columns, in slices short enough for Ctrl-C."""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.l1.gram import FACTORED_ALPHA, SIZE, GramProblem, Support, gram_path
from fastreg.kernels.simd import LANES, aligned_zeros, padded
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import blas_threads, checkpoint
from fastreg.solvers.l1.points import PathIterates

MAX_SWEEPS = 10_000  # for one fit under squared loss, unless the user sets max_iter
_LAPACK_SIZE = 48  # from a support of this size, one call of LAPACK beats adding its columns one by one
_WEAK_PIVOT = 1e-5  # with a smaller pivot LAPACK's factor is discarded, and the kernel deals with the dependent column


class Goal(NamedTuple):
    """The penalty on unit columns, per unit of alpha, and when to stop."""

    l1: np.ndarray
    l2: np.ndarray
    box: np.ndarray
    tol: float
    max_iter: int


def empty_support(capacity: int = 0) -> Support:
    row_length = (padded(capacity) // LANES + 1 | 1) * LANES  # an odd number of vectors, so rows share no cache set
    members = np.full((2, capacity + 1), -1, dtype=np.int64)
    return Support(aligned_zeros(capacity, row_length), members, np.zeros(3), aligned_zeros(3, padded(capacity + 1)))


def factor_at_once(factor: Support, gram: np.ndarray, support: np.ndarray, ridge: np.ndarray, alpha: float) -> None:
    """Fill an empty `factor` with that of a large `support`, unless its columns are nearly dependent."""
    size = support.size
    if size < _LAPACK_SIZE:
        return
    block = gram.take(support, axis=0).take(support, axis=1)
    block.flat[:: size + 1] += ridge[support]
    with blas_threads(size**3 / 3):
        lower, failed = scipy.linalg.lapack.dpotrf(block.T, lower=True, overwrite_a=True)
    if not failed and lower.diagonal().min() > _WEAK_PIVOT:
        factor.upper[:size, :size] = lower.T
        factor.members[0, :size] = support
        factor.members[1, support] = np.arange(size)
        factor.state[SIZE], factor.state[FACTORED_ALPHA] = size, alpha


def solve_gram(
    gram: np.ndarray, c: np.ndarray, yy: float, goal: Goal, alphas: np.ndarray, w: np.ndarray, factor: Support
) -> PathIterates:
    """Follow `alphas` from `w`, which is updated. `gram` and `factor` may be larger than `w`."""
    coefs, report, done = np.empty((alphas.size, w.size)), np.zeros((2, alphas.size)), 0
    problem = GramProblem(gram, c, yy, *goal)
    while done < alphas.size:
        checkpoint()
        done = gram_path(problem, alphas, done, w, factor, coefs, report)
    return PathIterates(coefs, *report)
