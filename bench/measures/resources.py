"""Start-up time and extra memory, each in new processes (Linux)."""

import ctypes
import tempfile
from typing import Any

from bench.timing import in_new_process

_DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 30))
y = X[:, :3].sum(axis=1) + rng.standard_normal(5000)
"""
# The estimator, what the script does to its data, and the call.
_SCRIPTS = {
    "Least squares": ("LinearRegression", "", "fit(X, y)"),
    "LassoCV on float32": ("LassoCV", "X = X.astype(np.float32)", "fit(X, y)"),
    "Logistic, three classes": ("LogisticRegression", "", "fit(X, np.digitize(y, [-1, 1]))"),
    "Poisson on integers": ("PoissonRegressor", "X = (2 * X).astype(int)", "fit(X, rng.poisson(np.exp(y / 4)))"),
    "Sparse partial_fit": (
        "SGDClassifier",
        "from scipy import sparse; X = sparse.csr_matrix(X * (X > 1))",
        "partial_fit(X, y > 0, classes=[False, True])",
    ),
}
_PANEL = """
import time, fastreg
from bench.problems import tables
from bench.measures.resources import peak_growth
model, small, frame = fastreg.TableModel(formula="y ~ x + z | worker + firm + year"), *(
    tables.ring_frame(*sizes) for sizes in ((1000, 50), ({}, {}))
)
model.fit(small)
start = time.perf_counter()
print(peak_growth(lambda: model.fit(frame)), time.perf_counter() - start)
"""
_MEMORY = """
import fastreg, numpy as np, pandas
from bench.measures.resources import peak_growth
X, y = fastreg.datasets.make_regression(2_000_000, 100)
y, size = abs(y), X.nbytes
model, X = fastreg.{}, {}
model.fit(X[:20_000], y[:20_000])
print(peak_growth(lambda: model.fit(X, y)) / size)
"""


def resident(field: str) -> int:
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith(field))


def peak_growth(function: Any) -> int:
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    with open("/proc/self/clear_refs", "w") as reset:
        reset.write("5")  # forget the earlier peak
    before = resident("VmRSS")
    function()
    return resident("VmHWM") - before


def _script(library: str, estimator: str, change: str, call: str) -> str:
    return f"from {library} import {estimator}{_DATA}{change}\n{estimator}().{call}.predict(X)"


def _on_the_jit(script: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return in_new_process(script, "-P", NUMBA_CACHE_DIR=empty, FASTREG_KERNELS="jit").seconds


def start_up() -> None:
    """Run it straight after installing, so that the first run is the first. ``-P`` takes the installed package."""
    for title, parts in _SCRIPTS.items():
        first, *later = (in_new_process(_script("fastreg", *parts), "-P").seconds for _ in range(6))
        theirs = min(in_new_process(_script("sklearn.linear_model", *parts)).seconds for _ in range(5))
        print(
            f"{title}: first {first:.2f} s, later {min(later):.2f} s, scikit-learn {theirs:.2f} s; "
            f"ratios {first / theirs:.2f} (bar 0.5) and {min(later) / theirs:.2f} (bar 0.35)"
        )
    for estimator, call in ("Lasso", "set_params(alpha=0.01).fit(X, y)"), ("LogisticRegression", "fit(X, y > 0)"):
        peer = {"LogisticRegression": "SparseLogisticRegression"}.get(estimator, estimator)
        ours = min(_on_the_jit(_script("fastreg", estimator, "", call)) for _ in range(2))
        theirs = min(_on_the_jit(_script("skglm", peer, "", call)) for _ in range(2))
        print(f"{estimator} on the JIT alone: {ours:.2f} s, skglm {theirs:.2f} s, ratio {ours / theirs:.2f} (bar 0.6)")


def memory() -> None:
    _tall()
    _panels()


def _tall() -> None:
    for model in "LinearRegression()", "LassoCV(cv=10)", "RidgeCV(np.geomspace(1e-3, 1e5, 50))", "PoissonRegressor()":
        for X in "X", "pandas.DataFrame(X)":
            share = float(in_new_process(_MEMORY.format(model, X)).answer)
            print(f"{model} on {X}: extra peak memory {share:.2%} of 2,000,000 x 100 values (bar 5%)")


def _panels() -> None:
    for workers in 100_000, 1_000_000:
        extra, seconds = map(float, in_new_process(_PANEL.format(workers, workers // 20)).answer.split())
        print(f"{10 * workers:,} rows, three absorbed factors: {seconds:.1f} s, {extra / 1e9:.2f} GB beyond the table")
