"""The hinge or its square by dual coordinate descent, which needs no D × D matrix."""

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.history import History
from fastreg.core.objective import Control
from fastreg.core.result import Certificate, Result
from fastreg.core.threads import blas_threads
from fastreg.kernels.hinge import dual_sweeps
from fastreg.kernels.lines import as_lines
from fastreg.kernels.losses import SQUARED_HINGE
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.problem import SmoothProblem

MAX_ITER = 5000
_CHECK_EVERY = 3  # full sweeps' worth of work


def solve_dual(problem: SmoothProblem, data: Arrays, control: Control, history: History) -> tuple[np.ndarray, Result]:
    """An iteration is the work of one sweep over all rows. Rows settled at a bound wait for the next check."""
    n, d, y, weight, squared = (data.n_rows, problem.d, data.y[:, 0], data.weights, problem.loss == SQUARED_HINGE)
    root, shift = np.sqrt(problem.l2[:d]), problem.shift[:d]
    if data.sparse:
        Z = data.csr(shift)
        Z = type(Z)((Z.data / root[Z.indices], Z.indices, Z.indptr), shape=Z.shape)
        norms = type(Z)((Z.data**2, Z.indices, Z.indptr), shape=Z.shape) @ np.ones(d)
    else:
        Z = np.subtract(data.X, shift, order="C")
        Z /= root
        norms = np.einsum("ij,ij->i", Z, Z)
    if not np.isfinite(norms).all():
        problem.explain_overflow()
    lines, rng = as_lines(Z), np.random.default_rng(0)
    upper, softness = (np.full(n, np.inf), 0.5 / weight) if squared else (weight, np.zeros(n))
    coupling = 0.05 * (float(np.median(norms)) or 1.0) * problem.fit_intercept
    dual, w, bias, active, n_iter = np.zeros(n), np.zeros(d), np.zeros(2), np.arange(n), 0
    with blas_threads(1e6):
        while True:
            sweeps = min(_CHECK_EVERY * n // max(active.size, 1), 30)
            order = np.full((sweeps, active.size + 1), -1)
            order[:, :-1] = rng.permuted(np.broadcast_to(active, (sweeps, active.size)), axis=1)
            dual_sweeps(*lines, y, norms + 1e-300, upper, softness, order.ravel(), coupling, dual, w, bias)
            n_iter += _CHECK_EVERY
            short = 1 - y * (Z @ w + bias[0])
            value = inner(weight, np.maximum(short, 0) ** (1 + squared)) + inner(w, w) / 2
            feasible = _balanced(dual, y) if problem.fit_intercept else dual
            v = Z.T @ (feasible * y)
            gap = max(1 - (feasible.sum() - inner(v, v) / 2 - inner(softness * feasible, feasible) / 2) / value, 0.0)
            history.add(value, gap, np.nan)
            if gap <= control.tol or n_iter >= control.limit(MAX_ITER):
                break
            slope = softness * dual - short
            outward = np.where(dual == 0, slope, np.where(dual == upper, -slope, -np.abs(slope)))
            active = np.flatnonzero(outward <= -outward.min())
    certificate = Certificate("duality_gap", gap, control.tol)
    return np.append(w / root, bias[0]), Result(
        "cd", gap <= control.tol, n_iter, certificate, "Dual coordinate descent."
    )


def _balanced(dual: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Scale the heavier class down until Σ y·dual = 0, which an unpenalised intercept demands."""
    plus, minus = inner(dual, y > 0), inner(dual, y < 0)
    return dual * np.where(y > 0, min(1.0, minus / (plus or 1.0)), min(1.0, plus / (minus or 1.0)))
