"""X·coef + intercept, threaded, for X in any layout."""

from typing import Any

import numpy as np

from fastreg.core.inputs import require_finite
from fastreg.core.threads import parallel_map, row_blocks
from fastreg.kernels.gradient import GROUP
from fastreg.kernels.panel import new_panel
from fastreg.kernels.products import dense_scores, sparse_scores
from fastreg.kernels.simd import padded


def scores(
    X: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
    n_jobs: int | None = None,
    names: Any = None,
    shift: np.ndarray | None = None,
) -> np.ndarray:
    """``(X - shift) @ coef.T + intercept``, N × len(coef), for validated X. Only dense X takes a shift."""
    n, d = X.shape
    out = np.empty((n, len(coef)))
    coef = np.ascontiguousarray(coef)
    if isinstance(X, np.ndarray):
        stored, centre = X.size, np.zeros(d) if shift is None else shift
        rows, wide = min(n + -n % GROUP, stream_rows(X)), np.zeros((len(coef), padded(d)))
        wide[:, :d] = coef

        def run(block: tuple[int, int]) -> bool:
            return dense_scores(X, centre, wide, intercept, *block, new_panel(rows, d), np.empty(rows), out)
    else:
        X = X.tocsr()
        stored = 3 * X.nnz

        def run(block: tuple[int, int]) -> bool:
            return sparse_scores(X.indptr, X.indices, X.data, coef, intercept, *block, out)

    if n and not all(parallel_map(run, row_blocks(n, (3 + 0.4 * stored / n) * len(coef)), n_jobs)):
        require_finite("X", X, names)
    return out


def stream_rows(X: np.ndarray) -> int:
    """Rows in a panel that is read once or twice: first-level cache for C order, long runs for Fortran order."""
    d = X.shape[1]
    by_columns = abs(X.strides[0]) < abs(X.strides[1])
    return max(8, min(128, 65536 // d) // 8 * 8) if by_columns else -(-min(64, 2048 // d or 1) // GROUP) * GROUP
