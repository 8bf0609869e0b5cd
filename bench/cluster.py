"""Race dask-ml and Dask's own least squares on one local cluster: ``python -m bench.cluster``."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
from distributed import Client, LocalCluster, wait

import fastreg
from bench import judges, problems
from bench.peers import weights

_ROWS, _COLUMNS, _CHUNK = 2_000_000, 50, 250_000
_TOLERANCES = (1e-1, 1e-2, 1e-4, 1e-8)


def _dask_ml(name: str, solver: str, X: Any, y: Any, tol: float) -> Any:
    from dask_ml import linear_model

    logistic = name == "LogisticRegression"
    model = getattr(linear_model, name)(solver=solver, tol=tol, max_iter=50, C=1.0 if logistic else 1e12)
    return weights(model.fit(X, y > 0 if logistic else y))


def _lstsq(X: Any, y: Any, _: float) -> Any:
    w = da.linalg.lstsq(da.hstack([X, da.ones_like(X[:, :1])]).rechunk({1: -1}), y)[0].compute()
    return w[:-1], w[-1]


def _race(name: str, problem: problems.Problem, judge: judges.Judge, excess: float, client: Client) -> None:
    problem.extra["optimum"] = judge.optimum(problem)
    X, y = client.persist([da.from_array(problem.X, chunks=(_CHUNK, -1)), da.from_array(problem.y, chunks=_CHUNK)])
    wait([X, y])
    contenders: dict[str, Callable[..., Any]] = {
        "fastreg": lambda X, y, _: weights(getattr(fastreg, name)().fit(X, y)),
        **{f"dask-ml {solver}": partial(_dask_ml, name, solver) for solver in ("lbfgs", "newton")},
        **({"dask.array.linalg.lstsq": _lstsq} if name == "LinearRegression" else {}),
    }
    print(f"\n{name}, {_ROWS:,} x {_COLUMNS}, within {excess:g} of the optimum")
    for contender, fit in contenders.items():
        try:
            tol = next((tol for tol in _TOLERANCES if judge.excess(problem, fit(X, y, tol)) <= excess), None)
        except Exception as error:  # a peer may not run with this Dask
            print(f"  {contender:26} failed: {error!r}"[:200])
            continue
        times = []
        while tol and len(times) < 3 and sum(times) < 10:
            start = time.perf_counter()
            fit(X, y, tol)
            times.append(time.perf_counter() - start)
        print(f"  {contender:26}" + (f"{1e3 * min(times):10,.0f} ms" if tol else " never that accurate"), flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        _race("LinearRegression", problems.synthetic(_ROWS, _COLUMNS), judges.SQUARED, 1e-9, client)
        _race("LogisticRegression", problems.synthetic_labels(_ROWS, _COLUMNS), judges.LOGISTIC, 1e-6, client)


if __name__ == "__main__":
    main()
