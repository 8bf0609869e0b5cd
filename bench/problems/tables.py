"""Frames with factors, which are coded as indicators or absorbed."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from bench.problems import Problem, reference_path

_NUMBERS = ["dep_delay", "air_time", "distance"]
_FACTORS = ["carrier", "origin", "dest", "month", "hour"]


def table_problem(frame: Any, y: Any, numbers: list[str], factors: list[str], family: str, *others: str) -> Problem:
    frame = frame[[*numbers, *factors, *others]].assign(y=np.asarray(y, dtype=float)).reset_index(drop=True)
    for name in factors:  # as text, which Parquet keeps as categories
        frame[name] = frame[name].astype(str).astype("category")
    return Problem(frame, frame.y.to_numpy(), {"numbers": numbers, "factors": factors, "family": family})


def _flights() -> Any:
    import pandas

    frame = pandas.read_parquet(reference_path("tables/flights.parquet")).dropna()
    return frame[frame.groupby("dest", observed=True).dest.transform("size") > 100]


def delays() -> Problem:
    return table_problem(frame := _flights(), frame.arr_delay, _NUMBERS, _FACTORS, "gaussian")


def late() -> Problem:
    return table_problem(frame := _flights(), frame.arr_delay > 15, _NUMBERS[1:], _FACTORS, "binomial")


def claims() -> Problem:
    import pandas

    frame = pandas.read_parquet(reference_path("tables/belgian_motor.parquet")).dropna()
    frame = frame[frame.groupby("postcode", observed=True).nclaims.transform("sum") > 0]
    numbers, factors = ["ageph", "bm", "power", "agec"], ["coverage", "sex", "fuel", "use", "postcode"]
    return table_problem(frame, frame.nclaims, numbers, factors, "poisson", "expo")


def absorbed_delays() -> Problem:
    frame = _flights()
    frame = frame.assign(date=100 * frame.month.astype(int) + frame.day.astype(int))
    return table_problem(frame, frame.arr_delay, _NUMBERS, ["tailnum", "dest", "date"], "gaussian")


def ring_frame(workers: int, firms: int, years: int = 10) -> Any:
    """Each year a tenth of the workers move up to five places along a ring of firms."""
    import pandas

    rng = np.random.default_rng(0)
    moves = rng.integers(-5, 6, (workers, years)) * (rng.random((workers, years)) < 0.1)
    firm = ((rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)) % firms).ravel()
    worker, year = np.divmod(np.arange(firm.size), years)
    effects = rng.standard_normal(workers)[worker] + rng.standard_normal(firms)[firm] + year / years
    x, z, noise = rng.standard_normal((3, firm.size))
    frame = pandas.DataFrame({"x": x + effects, "z": z - effects / 2, "worker": worker, "firm": firm, "year": year})
    return frame.assign(y=frame.x + frame.z / 2 + effects + noise)


def ring() -> Problem:
    return table_problem(
        frame := ring_frame(100_000, 5000), frame.y, ["x", "z"], ["worker", "firm", "year"], "gaussian"
    )


def instrumented(workers: int = 100_000, rows: int = 1_000_000, years: int = 20) -> Problem:
    """Three controls and an endogenous d, which shares the noise of y; and two instruments."""
    import pandas

    rng = np.random.default_rng(0)
    worker, year = rng.integers(workers, size=rows), rng.integers(years, size=rows)
    effects = rng.standard_normal(workers)[worker] + year / years
    frame = pandas.DataFrame(rng.standard_normal((rows, 5)) + effects[:, None] / 2, columns=["a", "b", "c", "z1", "z2"])
    noise, own = rng.standard_normal((2, rows))
    frame = frame.assign(d=frame.z1 / 2 + frame.z2 / 3 + frame.a + noise + own, worker=worker, year=year)
    y = frame.a - frame.b + frame.c / 2 + 2 * frame.d + effects + noise
    return table_problem(frame, y, ["a", "b", "c", "d", "z1", "z2"], ["worker", "year"], "gaussian")


def roles(problem: Problem) -> tuple[list[str], list[str], str]:
    return list(map(str, problem.extra["numbers"])), list(map(str, problem.extra["factors"])), problem.extra["family"]


def exposure_of(problem: Problem) -> np.ndarray:
    return problem.X["expo"].to_numpy(float) if "expo" in problem.X else np.ones(len(problem.y))


def one_hot(problem: Problem) -> Any:
    """Standardised numbers, and indicators without each factor's first level."""
    numbers, factors, _ = roles(problem)
    values, rows = problem.X[numbers].to_numpy(float), np.arange(len(problem.y))
    each = (sparse.csc_array((np.ones(rows.size), (rows, problem.X[name].cat.codes)))[:, 1:] for name in factors)
    return sparse.hstack([(values - values.mean(axis=0)) / values.std(axis=0), *each], format="csr")


def projected(problem: Problem) -> np.ndarray:
    """The numbers and y without the effects, by a sparse factor with a ridge that refinement then removes."""
    numbers = roles(problem)[0]
    Z = sparse.hstack([one_hot(problem), np.ones((len(problem.y), 1))], format="csc")
    effects, values = Z[:, len(numbers) :], problem.X[[*numbers, "y"]].to_numpy(float)
    gram = (effects.T @ effects + 1e-9 * sparse.eye(effects.shape[1])).tocsc()
    solve = linalg.splu(gram, permc_spec="NATURAL", diag_pivot_thresh=0).solve
    for _ in range(4):
        values = values - effects @ solve(effects.T @ values)
    return values
