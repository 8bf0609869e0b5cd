"""Race dask-ml and Dask's own least squares on one local cluster."""

from typing import Any

import dask.array as da
from distributed import Client, LocalCluster, wait

import fastreg
from bench import judges, problems
from bench.peers import Peer, weights
from bench.race import race_all
from bench.workload import THOROUGH, Workload

_ROWS, _COLUMNS, _CHUNK = 2_000_000, 50, 250_000
_TOLERANCES = (1e-1, 1e-2, 1e-4, 1e-8)


def _dask_ml(name: str, solver: str, X: Any, y: Any, tol: float) -> Any:
    from dask_ml import linear_model

    logistic = name == "LogisticRegression"
    model = getattr(linear_model, name)(solver=solver, tol=tol, max_iter=50, C=1.0 if logistic else 1e12)
    return weights(model.fit(X, y > 0 if logistic else y))


def _lstsq(X: Any, y: Any) -> Any:
    w = da.linalg.lstsq(da.hstack([X, da.ones_like(X[:, :1])]).rechunk({1: -1}), y)[0].compute()
    return w[:-1], w[-1]


def _race(name: str, problem: problems.Problem, judge: judges.Judge, excess: float, client: Client) -> None:
    X, y = client.persist([da.from_array(problem.X, chunks=(_CHUNK, -1)), da.from_array(problem.y, chunks=_CHUNK)])
    wait([X, y])
    peers = [
        Peer(f"dask-ml {solver}", lambda _, tol, solver=solver: _dask_ml(name, solver, X, y, tol), _TOLERANCES)
        for solver in ("lbfgs", "newton")
    ]
    if name == "LinearRegression":
        peers.append(Peer("dask.array.linalg.lstsq", lambda *_: _lstsq(X, y)))

    def ours(_: problems.Problem) -> Any:
        return weights(getattr(fastreg, name)().fit(X, y))

    title, effort = f"{_ROWS:,} x {_COLUMNS}", THOROUGH._replace(isolated=False)
    workload = Workload("Dask", title, lambda: problem, ours, judge, excess, peers, 5.0, effort)
    race_all([(name, workload)], ["*"], None)


def main() -> None:
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        _race("LinearRegression", problems.synthetic(_ROWS, _COLUMNS), judges.SQUARED, 1e-9, client)
        _race("LogisticRegression", problems.synthetic_labels(_ROWS, _COLUMNS), judges.LOGISTIC, 1e-6, client)
