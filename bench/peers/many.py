"""fastreg and its peers on groups and rolling windows."""

import numpy as np

from bench.peers import Peer
from bench.problems import Problem
from bench.timing import SelfTimed


def by_group(problem: Problem) -> np.ndarray:
    import fastreg

    return fastreg.fit_by(fastreg.LinearRegression(), problem.X, problem.y, by=problem.extra["by"]).coefs


def rolling(problem: Problem) -> np.ndarray:
    import fastreg

    window = int(problem.extra["window"])
    return fastreg.rolling(fastreg.LinearRegression(), problem.X, problem.y, window=window).coefs[window - 1 :]


def _stacked(problem: Problem) -> np.ndarray:
    return np.column_stack([np.ones(len(problem.y)), problem.X, problem.y])


def _solved(sums: np.ndarray) -> np.ndarray:
    return np.linalg.solve(sums[:, :-1, :-1], sums[:, :-1, -1:])[:, 1:, 0]


def _batched(problem: Problem, _: None) -> np.ndarray:
    """It relies on the groups being of one size."""
    by = problem.extra["by"]
    Z = _stacked(problem)[np.argsort(by)].reshape(by.max() + 1, -1, problem.X.shape[1] + 2)
    return _solved(Z.transpose(0, 2, 1) @ Z)


def _running_sums(problem: Problem, _: None) -> np.ndarray:
    Z, window = _stacked(problem), problem.extra["window"]
    sums = np.cumsum(Z[:, :, None] * Z[:, None, :], axis=0)
    inside = sums[window - 1 :].copy()
    inside[1:] -= sums[:-window]
    return _solved(inside)


def _polars(problem: Problem, _: None) -> SelfTimed:
    """Its frame is made for free."""
    import timeit

    import polars
    import polars_ds

    frame = polars.from_numpy(problem.X, orient="row")
    names, frame = frame.columns, frame.with_columns(y=problem.y)
    if "by" in problem.extra:
        fit = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("coeffs")
        query = frame.with_columns(by=problem.extra["by"]).lazy().group_by("by").agg(fit).sort("by")
    else:
        window = int(problem.extra["window"])
        fit = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
        query = frame.lazy().select(fit.struct.field("coeffs")).slice(window - 1)
    seconds = min(timeit.repeat(query.collect, number=1, repeat=2))
    return SelfTimed(np.array(query.collect()["coeffs"].to_list())[:, :-1], seconds)


BY_GROUP = (Peer("NumPy, batched", _batched), Peer("polars-ds", _polars))
ROLLING = (Peer("NumPy, running sums", _running_sums), Peer("polars-ds", _polars))
