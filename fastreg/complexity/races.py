"""Whole calls of ``fit``, timed to equal accuracy.

An answer's error is ‖X(w − w*)‖ / ‖r*‖, against the direct solution w*. Its square is the relative excess of
the mean squared error.
"""

import math
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastreg.complexity.effort import Effort, repeats, timed
from fastreg.datasets import make_regression
from fastreg.design.inputs import as_design
from fastreg.models.linear.least_squares import LinearRegression, Ridge
from fastreg.models.linear.sgd import SGDRegressor
from fastreg.problem.moments import Moments
from fastreg.solvers.descent.driver import minimize
from fastreg.solvers.descent.methods import BFGS, GradientDescent

SOLVERS = ("cholesky", "lbfgs", "gd", "sgd")
ACCURACIES = {"loose": 0.1, "tight": LinearRegression.tol}
KINDS = {  # of problem on the map
    "well": "least squares, well-conditioned",
    "ill": "least squares, ill-conditioned",
    "ridge": "ridge, well-conditioned",
    "sparse": "ridge, sparse",
}
_RIDGE = 0.1  # alpha, as a share of a column's sum of squares
_MOST_PASSES = 150  # passes allowed to descent on the map, which is twice what it takes wherever it wins
_SPARSE_ROW = 20  # non-zeros in a row of the sparse problems


def _model(solver: str, tol: float, max_iter: int | None, alpha: float = 0.0, rows: int = 1) -> Any:
    if solver == "sgd":
        return SGDRegressor(alpha=alpha / rows, tol=None, max_iter=max_iter)
    options: dict[str, Any] = {"solver": solver, "tol": tol, "max_iter": max_iter}
    return Ridge(alpha, **options) if alpha else LinearRegression(**options)


def _problem(kind: str, n: int, d: int) -> tuple[Any, np.ndarray]:
    if kind != "sparse":
        data = make_regression(n, d, condition=1000.0) if kind == "ill" else make_regression(n, d, correlation=0.5)
        return data.X, data.y
    rng, size = np.random.default_rng(0), n * _SPARSE_ROW
    X = sparse.csr_array(
        (rng.standard_normal(size), (np.arange(size) // _SPARSE_ROW, rng.integers(d, size=size))), (n, d)
    )
    return X, X @ rng.standard_normal(d) + math.sqrt(_SPARSE_ROW) * rng.standard_normal(n)


class _Contest:
    def __init__(self, X: Any, y: np.ndarray, seconds: float, *, ridge: bool = False, traced: bool = False) -> None:
        """A `traced` contest also finds each solver's peak memory, which slows its first call a little."""
        self.measured: Callable[[Any], tuple[Any, int | None]] = _with_peak if traced else lambda call: (call(), None)
        self.fastest: tuple[Callable[[], Any], list[float]] | None = None  # at the last accuracy, with its times
        self.X, self.y, self.seconds, self.shape = X, y, seconds, as_design(X).shape
        self.model = partial(_model, alpha=ridge * _RIDGE * self.shape.stored / self.shape.columns, rows=y.size)
        self.fit_directly = partial(self.model("cholesky", ACCURACIES["tight"], None).fit, X, y)
        self.direct_peak: int | None
        (self.exact, first), self.direct_peak = self.measured(partial(timed, self.fit_directly))
        self.direct = repeats(self.fit_directly, seconds, first)
        if X.shape[1] > 1000:
            time.sleep(0.15)  # BLAS threads spin on after the factorisation
        self.centre = self.exact.predict(X)

    def error(self, model: Any) -> float:
        return math.sqrt(np.square(model.predict(self.X) - self.centre).sum() / np.square(self.y - self.centre).sum())

    def run(self, solver: str, accuracy: float, least_passes: int) -> dict[str, Any]:
        """`seconds` is empty if the solver got there neither in the direct solve's time nor in `least_passes`."""
        if solver == "cholesky":
            self.fastest, error = (self.fit_directly, self.direct), self.exact.result_.certificate.value
            return {"seconds": self.direct, "error": error, "ran": solver, "peak_bytes": self.direct_peak}
        passes = max(min(int(1e9 * min(self.direct) / self.shape.gradient()) + 3, _MOST_PASSES), least_passes)
        if solver == "sgd":  # its error falls as 1/√epochs at best
            settings = [(0.0, 2**k) for k in range(int(math.log2(max(passes / 4, 1))) + 1)][
                : 1 if accuracy < 1e-3 else 6
            ]
        else:
            settings = [(accuracy / 3**k, None if solver == "auto" else passes) for k in range(4)]
        for tol, max_iter in settings:
            fit = partial(self.model(solver, tol, max_iter).fit, self.X, self.y)
            (model, first), peak = self.measured(partial(timed, fit))
            row = {
                "peak_bytes": peak,
                "seconds": [],
                "error": self.error(model),
                "ran": model.result_.solver,
                "iterations": model.result_.n_iter,
            }
            if row["error"] <= accuracy:
                times = self._in_turn(fit, first) if solver == "auto" else repeats(fit, self.seconds, first)
                if solver != "auto" and self.fastest and min(times) < min(self.fastest[1]):
                    self.fastest = fit, times
                return {**row, "seconds": times, "certificate_share": _certificate_share(model, min(times))}
            if solver != "sgd" and not model.result_.converged:
                break
        return {**row, "gave_up_after": first}

    def _in_turn(self, fit: Callable[[], Any], first: float) -> list[float]:
        """Time `fit`, and the fastest solver anew, call by call, so that both meet the same noise."""
        assert self.fastest is not None
        rival, rival_times = self.fastest
        times = [first]
        del rival_times[1:]
        while len(times) < 2 or (len(times) < 20 and sum(times) < 10 * self.seconds):
            rival_times.append(timed(rival)[1])
            times.append(timed(fit)[1])
        return times


def _certificate_share(model: Any, seconds: float) -> float | None:
    """The share of a descent's time that is not in its steps, each taken at the median time of one."""
    if model.result_.solver not in ("lbfgs", "gd") or model.result_.n_iter < 2:
        return None
    step = float(np.median(np.diff(model.result_.history["time"])))
    return max(1 - (model.result_.n_iter + 1) * step / seconds, 0.0)


def _cells(contest: _Contest, kind: str, least_passes: int, *, auto: bool) -> Iterator[dict[str, Any]]:
    failed: dict[str, Any] = {}  # what misses a loose accuracy misses a tighter one on the same budget
    for name, accuracy in ACCURACIES.items():
        runs: dict[str, Any] = {}
        for solver in [*SOLVERS, "auto"] if auto and name == "tight" else SOLVERS:
            if solver == "gd" and auto and min(runs["lbfgs"]["seconds"], default=math.inf) > min(contest.direct):
                runs[solver] = {"seconds": [], "error": None}  # it could not win where L-BFGS does not
            else:
                runs[solver] = failed.get(solver) or contest.run(solver, accuracy, least_passes)
        failed = {solver: run for solver, run in runs.items() if not run["seconds"]}
        yield {"N": contest.shape.rows, "D": contest.shape.columns, "kind": kind, "accuracy": name, "solvers": runs}


def map_shapes(effort: Effort, kind: str) -> dict[int, list[int]]:
    """The rows for each number of columns. Least squares needs three rows a column to be well-conditioned."""
    if kind == "sparse":
        return {d: list(effort.map_rows) for d in effort.sparse_columns}
    least = 0 if kind == "ridge" else 3
    return {d: [n for n in effort.map_rows if least * d <= n <= effort.map_values / d] for d in effort.map_columns}


def measure_map(effort: Effort) -> Iterator[dict[str, Any]]:
    for kind in KINDS:
        for d, rows in map_shapes(effort, kind).items():
            X, y = _problem(kind, max(rows), d)
            for n in rows:
                contest = _Contest(X[:n], y[:n], effort.seconds, ridge=kind in ("ridge", "sparse"))
                yield from _cells(contest, kind, 0, auto=True)


def measure_sweep(effort: Effort) -> Iterator[dict[str, Any]]:
    for d in effort.sweep_columns:
        contest = _Contest(*_problem("well", effort.sweep_rows, d), effort.seconds, traced=True)
        yield from _cells(contest, "well", 300, auto=False)


def measure_traces(effort: Effort) -> dict[str, Any]:
    """Each solver's error against time on one problem, from its own history."""
    n, d = effort.sweep_rows, 400
    X, y = make_regression(n, d)
    contest, traces = _Contest(X, y, effort.seconds), {}
    rss = float(np.square(y - contest.centre).sum())
    for solver in SOLVERS:
        fit = partial(_model(solver, 1e-6, 64 if solver == "sgd" else 500).fit, X, y)
        model, seconds = timed(fit)
        if solver in ("lbfgs", "gd"):  # the same steps with no certificate, whose time the history does not place
            model, seconds = timed(partial(_model(solver, 0.0, model.result_.n_iter).fit, X, y))
        history = model.result_.history
        if solver == "cholesky":
            times, errors = [min(contest.direct)], [model.result_.certificate.value]
        else:
            times = (history["time"] + seconds - history["time"][-1]).tolist()
            errors = np.sqrt(
                np.maximum(history["objective"] * (2 * n if solver == "sgd" else 1) / rss - 1, 1e-14)
            ).tolist()
        traces[solver] = {"seconds": times, "errors": errors}
    return {"N": n, "D": d, "solvers": traces}


def _with_peak(function: Callable[[], Any]) -> tuple[Any, int]:
    """NumPy reports its arrays to tracemalloc, and kernels allocate nothing."""
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    result = function()
    peak = tracemalloc.get_traced_memory()[1] - before
    if not tracing:
        tracemalloc.stop()
    return result, peak


def measure_paths() -> dict[str, Any]:
    """Five descents on the mean squared error of two correlated columns."""
    moments = Moments.from_arrays(*make_regression(200, 2, correlation=0.8, random_state=3))
    products = moments.cross_products / moments.weight_sum
    hessian = products[:2, :2]
    best, limit = np.linalg.solve(hessian, products[2, :2]), 2 / np.linalg.eigvalsh(hessian)[-1]
    methods = {
        "step too small": GradientDescent(0.02 * limit),
        "step too large": GradientDescent(1.02 * limit),
        "adaptive": GradientDescent("adaptive"),
        "line search": GradientDescent("line_search"),
        "BFGS": BFGS(),
    }

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        return (w - best) @ hessian @ (w - best) / 2, hessian @ (w - best)

    start = best + np.array([-2.2, 1.2])
    paths = {
        name: minimize(objective, start, method, tol=1e-9, max_iter=40, keep_iterates=True).iterates
        for name, method in methods.items()
    }
    return {
        "hessian": hessian.tolist(),
        "optimum": best.tolist(),
        "iterates": {name: np.asarray(path).tolist() for name, path in paths.items()},
    }


def compile_solvers() -> None:
    X, y = make_regression(300, 5)
    for solver in SOLVERS:
        _model(solver, 1e-8, 5).fit(X, y).predict(X)
