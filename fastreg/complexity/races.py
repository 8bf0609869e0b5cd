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

from fastreg.complexity.effort import Effort, repeats, timed
from fastreg.datasets import make_regression
from fastreg.design.cost import Shape
from fastreg.models.least_squares import LinearRegression
from fastreg.models.sgd import SGDRegressor
from fastreg.problem.moments import Moments
from fastreg.solvers.descent.driver import minimize
from fastreg.solvers.descent.methods import BFGS, GradientDescent

SOLVERS = ("cholesky", "lbfgs", "gd", "sgd")
ACCURACIES = {"loose": 0.1, "tight": LinearRegression.tol}
CONDITIONING: dict[str, dict[str, float]] = {"well": {"correlation": 0.5}, "ill": {"condition": 1000.0}}


def _model(solver: str, tol: float, max_iter: int | None) -> Any:
    if solver == "sgd":
        return SGDRegressor(alpha=0.0, tol=None, max_iter=max_iter)
    return LinearRegression(solver=solver, tol=tol, max_iter=max_iter)


class _Contest:
    def __init__(self, X: np.ndarray, y: np.ndarray, seconds: float) -> None:
        self.X, self.y, self.seconds = X, y, seconds
        self.fit_directly = partial(LinearRegression(solver="cholesky").fit, X, y)
        self.exact, first = timed(self.fit_directly)
        self.direct = repeats(self.fit_directly, seconds, first)
        if X.shape[1] > 1000:
            time.sleep(0.15)  # BLAS threads spin on after the factorisation
        self.centre = self.exact.predict(X)

    def error(self, model: Any) -> float:
        return math.sqrt(np.square(model.predict(self.X) - self.centre).sum() / np.square(self.y - self.centre).sum())

    def run(self, solver: str, accuracy: float, least_passes: int) -> dict[str, Any]:
        """`seconds` is empty if the solver got there neither in the direct solve's time nor in `least_passes`."""
        if solver == "cholesky":
            return {"seconds": self.direct, "error": self.exact.result_.certificate.value, "ran": solver}
        pass_ns = Shape(len(self.X), self.X.shape[1], self.X.size, False).gradient()
        passes = max(int(1.2e9 * min(self.direct) / pass_ns) + 3, least_passes)
        if solver == "sgd":  # its error falls as 1/√epochs at best
            settings = [(0.0, 2**k) for k in range(int(math.log2(max(passes / 4, 1))) + 1)][
                : 1 if accuracy < 1e-3 else 6
            ]
        else:
            settings = [(accuracy / 3**k, None if solver == "auto" else passes) for k in range(4)]
        for tol, max_iter in settings:
            fit = partial(_model(solver, tol, max_iter).fit, self.X, self.y)
            model, first = timed(fit)
            row = {
                "seconds": [],
                "error": self.error(model),
                "ran": model.result_.solver,
                "iterations": model.result_.n_iter,
            }
            if row["error"] <= accuracy:
                times = self._in_turn(fit) if solver == "auto" else repeats(fit, self.seconds, first)
                return {**row, "seconds": times}
            if solver != "sgd" and not model.result_.converged:
                break
        return {**row, "gave_up_after": first}

    def _in_turn(self, fit: Callable[[], Any]) -> list[float]:
        """Time `fit`, and the direct solve anew, call by call, so that both meet the same noise."""
        times: list[float] = []
        self.direct.clear()
        while len(times) < 2 or (len(times) < 20 and sum(times) < 3 * self.seconds):
            self.direct.append(timed(self.fit_directly)[1])
            times.append(timed(fit)[1])
        return times


def _cells(
    rows: list[int], d: int, conditioning: str, effort: Effort, least_passes: int, auto: bool
) -> Iterator[dict[str, Any]]:
    X, y = make_regression(max(rows), d, **CONDITIONING[conditioning])  # type: ignore[arg-type]
    for n in rows:
        contest = _Contest(X[:n], y[:n], effort.seconds)
        failed: dict[str, Any] = {}  # what misses a loose accuracy misses a tighter one on the same budget
        for name, accuracy in ACCURACIES.items():
            solvers = [*SOLVERS, *["auto"] * (auto and name == "tight")]
            runs = {solver: failed.get(solver) or contest.run(solver, accuracy, least_passes) for solver in solvers}
            failed = {solver: run for solver, run in runs.items() if not run["seconds"]}
            yield {"N": n, "D": d, "conditioning": conditioning, "accuracy": name, "solvers": runs}


def map_shapes(effort: Effort) -> dict[int, list[int]]:
    return {d: [n for n in effort.map_rows if 3 * d <= n <= effort.map_values / d] for d in effort.map_columns}


def measure_map(effort: Effort) -> Iterator[dict[str, Any]]:
    for conditioning in CONDITIONING:
        for d, rows in map_shapes(effort).items():
            yield from _cells(rows, d, conditioning, effort, 0, auto=True)


def measure_sweep(effort: Effort) -> Iterator[dict[str, Any]]:
    for d in effort.sweep_columns:
        yield from _cells([effort.sweep_rows], d, "well", effort, 600, auto=False)


def measure_traces(effort: Effort) -> dict[str, Any]:
    """Each solver's error against time on one problem, from its own history; and its peak memory."""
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
        traces[solver] = {"seconds": times, "errors": errors, "peak_bytes": _peak_bytes(fit)}
    return {"N": n, "D": d, "solvers": traces}


def _peak_bytes(function: Any) -> int:
    """NumPy reports its arrays to tracemalloc, and kernels allocate nothing."""
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    function()
    peak = tracemalloc.get_traced_memory()[1] - before
    if not tracing:
        tracemalloc.stop()
    return peak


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
