"""Workloads of many small fits: their data, judges and peers. An answer is the coefficients, a row for each fit."""

from typing import Any

import numpy as np

from bench.judges import Distance
from bench.peers import Peer, SelfTimed
from bench.problems import Problem, synthetic, with_options

_CHECKED = 997  # the judge solves one window in this many, each alone


def shuffled_groups(groups: int = 50_000, rows: int = 40, d: int = 5) -> Problem:
    return with_options(synthetic(groups * rows, d), by=np.random.default_rng(1).permutation(groups * rows) % groups)


def series(n: int = 1_000_000, d: int = 5, window: int = 252) -> Problem:
    return with_options(synthetic(n, d), window=window)


def by_group(problem: Problem) -> np.ndarray:
    import fastreg

    return fastreg.fit_by(fastreg.LinearRegression(), problem.X, problem.y, by=problem.extra["by"]).coefs


def rolling(problem: Problem) -> np.ndarray:
    import fastreg

    window = int(problem.extra["window"])
    return fastreg.rolling(fastreg.LinearRegression(), problem.X, problem.y, window=window).coefs[window - 1 :]


def _alone(problem: Problem, rows: Any) -> np.ndarray:
    X = problem.X[rows]
    return np.linalg.lstsq(X - X.mean(axis=0), problem.y[rows], rcond=None)[0]


def _each_group(problem: Problem) -> np.ndarray:
    by = problem.extra["by"]
    return np.array([_alone(problem, rows) for rows in np.split(np.argsort(by), np.cumsum(np.bincount(by))[:-1])])


def _some_windows(problem: Problem) -> np.ndarray:
    window = problem.extra["window"]
    return np.array([_alone(problem, slice(i, i + window)) for i in range(0, len(problem.y) - window + 1, _CHECKED)])


GROUPS = Distance(lambda problem, coefs: coefs, _each_group)
WINDOWS = Distance(lambda problem, coefs: coefs[::_CHECKED], _some_windows)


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
