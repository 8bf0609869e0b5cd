"""Run coordinate descent on a Gram matrix of unit columns, in slices short enough for Ctrl-C."""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.l1.gram import FACTORED_ALPHA, SIZE, gram_path
from fastreg.kernels.simd import LANES, aligned_zeros, padded
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import blas_threads, checkpoint
from fastreg.solvers.l1.points import PathIterates

MAX_SWEEPS = 10_000  # for one fit under squared loss, unless the user sets max_iter
_LAPACK_SIZE = 48  # of a support, from which one call beats adding its columns one by one
_WEAK_PIVOT = 1e-5  # the kernel decides what to do about a column with a smaller one


class Goal(NamedTuple):
    """The penalty on unit columns, per unit of alpha, and when to stop."""

    l1: np.ndarray
    l2: np.ndarray
    box: np.ndarray
    tol: float
    max_iter: int


class SupportFactor:
    """The Cholesky factor of the support, which lives on from one call of the Gram kernel to the next."""

    def __init__(self, capacity: int = 0) -> None:
        self.upper = aligned_zeros(capacity, (padded(capacity) // LANES + 1 | 1) * LANES)
        self.members = np.full((2, capacity + 1), -1, dtype=np.int64)
        self.scratch = aligned_zeros(3, padded(capacity + 1))
        self.state = np.zeros(3)

    def start(self, gram: np.ndarray, support: np.ndarray, ridge: np.ndarray, alpha: float) -> None:
        """Factor a large `support` at once, unless its columns are nearly dependent."""
        size = support.size
        if size < _LAPACK_SIZE:
            return
        block = gram.take(support, axis=0).take(support, axis=1)
        block.flat[:: size + 1] += ridge[support]
        with blas_threads(size**3 / 3):
            lower, failed = scipy.linalg.lapack.dpotrf(block.T, lower=True, overwrite_a=True)
        if not failed and lower.diagonal().min() > _WEAK_PIVOT:
            self.upper[:size, :size] = lower.T
            self.members[0, :size], self.members[1, support] = support, np.arange(size)
            self.state[SIZE], self.state[FACTORED_ALPHA] = size, alpha


def solve_gram(
    gram: np.ndarray, c: np.ndarray, yy: float, goal: Goal, alphas: np.ndarray, w: np.ndarray, factor: SupportFactor
) -> PathIterates:
    """Follow `alphas` from `w`, which is updated. `gram` and `factor` may be larger than `w`."""
    coefs, report, done = np.empty((alphas.size, w.size)), np.zeros((2, alphas.size)), 0
    while done < alphas.size:
        checkpoint()
        done = gram_path(
            gram, c, yy, goal.l1, goal.l2, goal.box, alphas, done, goal.tol, goal.max_iter,
            w, factor.upper, factor.members, factor.state, factor.scratch, coefs, report,
        )  # fmt: skip
    return PathIterates(coefs, *report)
