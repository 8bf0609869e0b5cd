"""Workloads on frames with levels and absorbed effects: their data, judges and peers.

A fit with levels answers with a function that gives its fitted means, since each library codes levels in its own way.
A fit with absorbed effects answers with its coefficients.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse import linalg

from bench.judges import Distance, Judge
from bench.peers import TOLERANCES, Peer, SelfTimed, rscript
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


def _roles(problem: Problem) -> tuple[list[str], list[str], str]:
    return list(map(str, problem.extra["numbers"])), list(map(str, problem.extra["factors"])), problem.extra["family"]


def _formula(problem: Problem, joint: str) -> str:
    numbers, factors, _ = _roles(problem)
    return f"y ~ {' + '.join(numbers)} {joint} {' + '.join(factors)}"


def _exposure(problem: Problem) -> np.ndarray:
    return problem.X["expo"].to_numpy(float) if "expo" in problem.X else np.ones(len(problem.y))


def with_levels(problem: Problem) -> Any:
    import fastreg

    family = problem.extra["family"]
    models = {"binomial": fastreg.LogisticRegression(C=np.inf), "poisson": fastreg.PoissonRegressor(alpha=0)}
    model = fastreg.TableModel(models.get(family), "y", exposure="expo" if family == "poisson" else None).fit(problem.X)
    return lambda: model.predict_proba(problem.X)[:, 1] if family == "binomial" else model.predict(problem.X)


def absorbing(problem: Problem) -> Any:
    import fastreg

    model = fastreg.TableModel(formula=_formula(problem, "|"), cluster=_roles(problem)[1][0]).fit(problem.X)
    return model.coef_ + 0 * model.stderr_


def _one_hot(problem: Problem) -> Any:
    """Standardised numbers, and indicators without each factor's first level."""
    numbers, factors, _ = _roles(problem)
    values, rows = problem.X[numbers].to_numpy(float), np.arange(len(problem.y))
    each = (sparse.csc_array((np.ones(rows.size), (rows, problem.X[name].cat.codes)))[:, 1:] for name in factors)
    return sparse.hstack([(values - values.mean(axis=0)) / values.std(axis=0), *each], format="csr")


def _deviance(problem: Problem, mean: Any) -> float:
    y, mean, family = problem.y, mean() if callable(mean) else mean, problem.extra["family"]
    if family == "gaussian":
        return np.sum((y - mean) ** 2)
    return np.sum(special.kl_div(y, mean) + (special.kl_div(1 - y, 1 - mean) if family == "binomial" else 0))


def _least_deviance(problem: Problem) -> float:
    Z, family = sparse.hstack([np.ones((len(problem.y), 1)), _one_hot(problem)], format="csr"), problem.extra["family"]
    scores = np.log(_exposure(problem) / 10) if family == "poisson" else np.zeros(len(problem.y))
    for _ in range(25):
        mean = {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}[family](scores)
        variance = {"gaussian": np.ones_like(mean), "binomial": mean * (1 - mean), "poisson": mean}[family]
        step = Z @ np.linalg.solve((Z.T @ Z.multiply(variance[:, None])).toarray(), Z.T @ (problem.y - mean))
        scores = scores + step / (1 if family == "gaussian" else max(1, np.abs(step).max() / 2))
    return _deviance(problem, mean)


def projected(problem: Problem) -> np.ndarray:
    """The numbers and y without the effects, by a sparse factor with a ridge that refinement then removes."""
    numbers = _roles(problem)[0]
    Z = sparse.hstack([_one_hot(problem), np.ones((len(problem.y), 1))], format="csc")
    effects, values = Z[:, len(numbers) :], problem.X[[*numbers, "y"]].to_numpy(float)
    gram = (effects.T @ effects + 1e-9 * sparse.eye(effects.shape[1])).tocsc()
    solve = linalg.splu(gram, permc_spec="NATURAL", diag_pivot_thresh=0).solve
    for _ in range(4):
        values = values - effects @ solve(effects.T @ values)
    return values


def _exact_coefficients(problem: Problem) -> np.ndarray:
    values = projected(problem)
    return np.linalg.lstsq(values[:, :-1], values[:, -1], rcond=None)[0]


DEVIANCE = Judge(_deviance, _least_deviance)
COEFFICIENTS = Distance(lambda problem, coef: coef, _exact_coefficients)


def _glum(problem: Problem, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    numbers, factors, family = _roles(problem)
    X, offset = problem.X[numbers + factors], np.log(_exposure(problem)) if family == "poisson" else None
    model = GeneralizedLinearRegressor(family=str(family), alpha=0, drop_first=True, gradient_tol=tol)
    model.fit(X, problem.y, offset=offset)
    return lambda: model.predict(X, offset=offset)


def _sklearn(problem: Problem, tol: float) -> SelfTimed:
    """Its indicators are made for free."""
    import timeit

    from sklearn import linear_model

    X, exposure, family = _one_hot(problem), _exposure(problem), problem.extra["family"]
    model = {
        "gaussian": linear_model.Ridge(1e-10, solver="sparse_cg", tol=tol),
        "binomial": linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol),
        "poisson": linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=tol),
    }[family]
    fit = partial(model.fit, X, problem.y / exposure, exposure if family == "poisson" else None)
    seconds = min(timeit.repeat(fit, number=1, repeat=2))
    return SelfTimed(model.predict_proba(X)[:, 1] if family == "binomial" else model.predict(X) * exposure, seconds)


def _fixest(problem: Problem, tol: float, clustered: bool) -> SelfTimed:
    _, factors, family = _roles(problem)
    arrays = {name: column.cat.codes if name in factors else column for name, column in problem.X.items()}
    formula = _formula(problem, "+ offset(log(expo)) |" if family == "poisson" else "|")
    return SelfTimed(
        *rscript.run("fixest.R", arrays, formula, family, tol, factors[0] if clustered else "none", *factors)
    )


def _pyfixest(problem: Problem, tol: float, lsmr: bool) -> Any:
    import pyfixest

    demeaner = pyfixest.LsmrDemeaner(fixef_atol=tol, fixef_btol=tol) if lsmr else pyfixest.MapDemeaner(fixef_tol=tol)
    errors = {"CRV1": _roles(problem)[1][0]}
    model = pyfixest.feols(
        _formula(problem, "|"), problem.X, vcov=errors, demeaner=demeaner, lean=True, copy_data=False
    )
    return model.coef().to_numpy()


_DECADES = TOLERANCES[3:22:2]
LEVELS = (
    Peer("glum", _glum, _DECADES),
    Peer("scikit-learn, indicators for free", _sklearn, _DECADES),
    Peer("fixest", partial(_fixest, clustered=False), _DECADES),
)
ABSORBED = (
    Peer("pyfixest, LSMR", partial(_pyfixest, lsmr=True), _DECADES),
    Peer("pyfixest", partial(_pyfixest, lsmr=False), _DECADES),
    Peer("fixest", partial(_fixest, clustered=True), _DECADES),
)
