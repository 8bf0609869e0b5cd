"""The cost of each stage of the two approaches, and this machine's limits."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fastreg._version import __version__
from fastreg.complexity.effort import Effort, repeats, timed
from fastreg.kernels.simd import LANES
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training, chunk_moments
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.problem.rows import Rows
from fastreg.runtime.machine import memory_bytes
from fastreg.runtime.threads import blas_threads, thread_count
from fastreg.solvers.smooth.objective import Objective

_FIXED_COLUMNS = 100  # the width at which the cost in N is measured
_BLAS_SPIN = 0.15  # seconds for which idle BLAS threads keep a core busy


def hardware() -> dict[str, Any]:
    text = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    model = re.search(r"model name\s*: (.*)", text)
    return {
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": thread_count(None),
        "vector_bits": 64 * LANES,
        "memory_bytes": memory_bytes(),
    }


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba")}
    return {"fastreg": __version__, "python": platform.python_version(), **libraries}


def limits(effort: Effort) -> dict[str, float]:
    """The best rate of BLAS or of the Gram kernel on data in cache, and BLAS's rate of reading two long vectors."""
    square, (a, b) = np.ones((1024, 1024)), np.ones((2, 20_000_000))
    cached = Rows.validate(np.broadcast_to(np.arange(382.0), (30_000, 382)), np.ones(30_000))
    tiles = cached.n_rows * 384 * 385 / min(repeats(partial(chunk_moments, cached), 10 * effort.seconds))
    with blas_threads(1e10, None):
        product, read = (min(repeats(call, 5 * effort.seconds)) for call in (lambda: square @ square, lambda: a @ b))
    time.sleep(_BLAS_SPIN)
    return {"gflops": max(2 * len(square) ** 3 / product, tiles) / 1e9, "gbytes": 2 * a.nbytes / read / 1e9}


def passes(X: np.ndarray) -> dict[str, tuple[Callable[[], Any], float]]:
    """Each stage that reads X, as the solvers call it, with its floating-point operations."""
    (n, d), y = X.shape, X[:, 0].copy()
    data = Rows.validate(X, y)
    training, w = Training(data), np.ones(d + 1)
    problem = Objective(Problem(training, SQUARED_LOSS, Penalty(), True))
    return {
        "xty": (lambda: data.design.correlations(y[None], problem.shift[:d], None), 2.0 * n * d),
        "gradient": (lambda: problem.evaluate(w), 4.0 * n * d),
        "gram": (lambda: chunk_moments(data), 1.0 * n * d * (d + 1)),
    }


def _factorisation_seconds(d: int) -> float:
    """On one thread: with more, the efficiency rises with D, which would hide the exponent."""
    matrix = np.full((d, d), 0.5, order="F")
    np.fill_diagonal(matrix, 1.0)
    with blas_threads(d**3 / 3, 1):
        return timed(partial(lapack.dpotrf, matrix, overwrite_a=True, clean=False))[1]


def measure_stages(effort: Effort) -> Iterator[dict[str, Any]]:
    """Every size is timed in each of several rounds, so that a busy moment does not bend the slope."""
    shapes = [("D", effort.stage_rows, d, effort.stage_columns) for d in effort.stage_columns]
    shapes += [("N", n, _FIXED_COLUMNS, effort.stage_row_counts) for n in effort.stage_row_counts]
    values = np.random.default_rng(0).random(max(n * d for _, n, d, _ in shapes))
    rows, timers = list[dict[str, Any]](), list[Callable[[], list[float]]]()
    for axis, n, d, sizes in shapes:
        for stage, (call, flops) in passes(values[: n * d].reshape(n, d)).items():
            fitted = (d if axis == "D" else n) in sizes[-effort.fitted :]
            rows.append(
                {"stage": stage, "axis": axis, "N": n, "D": d, "flops": flops, "bytes": 8 * n * d, "fitted": fitted}
            )
            timers.append(partial(repeats, call, effort.seconds / effort.rounds))
    for d in effort.cholesky_columns:
        fitted = d in effort.cholesky_columns[-effort.fitted :]
        rows.append(
            {
                "stage": "cholesky",
                "axis": "D",
                "N": None,
                "D": d,
                "flops": d**3 / 3,
                "bytes": 4 * d * d,
                "fitted": fitted,
            }
        )
        timers.append(lambda d=d: [_factorisation_seconds(d)])  # type: ignore[misc]
    for round_ in range(1, effort.rounds + 1):
        for row, timer in zip(rows, timers, strict=True):
            row.setdefault("seconds", []).extend(timer())
            if round_ == effort.rounds:
                yield row
