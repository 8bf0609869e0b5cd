"""fastreg and its peers on frames with levels and absorbed effects."""

from functools import partial
from typing import Any

import numpy as np

from bench.peers import TOLERANCES, Peer, rscript
from bench.problems import Problem
from bench.problems.tables import exposure_of, one_hot, roles
from bench.timing import SelfTimed

_INSTRUMENTED = "| ~"  # in place of the sign that joins the factors to the numbers


def _formula(problem: Problem, joint: str) -> str:
    numbers, factors, _ = roles(problem)
    if joint == _INSTRUMENTED:
        *controls, endogenous, first, second = numbers
        return f"y ~ {' + '.join(controls)} | {' + '.join(factors)} | {endogenous} ~ {first} + {second}"
    return f"y ~ {' + '.join(numbers)} {joint} {' + '.join(factors)}"


def with_levels(problem: Problem) -> Any:
    import fastreg

    family = problem.extra["family"]
    models = {"binomial": fastreg.LogisticRegression(C=np.inf), "poisson": fastreg.PoissonRegressor(alpha=0)}
    model = fastreg.TableModel(models.get(family), "y", exposure="expo" if family == "poisson" else None).fit(problem.X)
    return lambda: model.predict_proba(problem.X)[:, 1] if family == "binomial" else model.predict(problem.X)


def absorbing(problem: Problem) -> Any:
    import fastreg

    model = fastreg.TableModel(formula=_formula(problem, "|"), cluster=roles(problem)[1][0]).fit(problem.X)
    return model.coef_ + 0 * model.stderr_


def two_stages(problem: Problem) -> Any:
    import fastreg

    model = fastreg.TableModel(formula=_formula(problem, _INSTRUMENTED), cluster=roles(problem)[1][0]).fit(problem.X)
    return np.roll(model.coef_ + 0 * model.stderr_, 1)


def _glum(problem: Problem, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    numbers, factors, family = roles(problem)
    X, offset = problem.X[numbers + factors], np.log(exposure_of(problem)) if family == "poisson" else None
    model = GeneralizedLinearRegressor(family=str(family), alpha=0, drop_first=True, gradient_tol=tol)
    model.fit(X, problem.y, offset=offset)
    return lambda: model.predict(X, offset=offset)


def _sklearn(problem: Problem, tol: float) -> SelfTimed:
    """Its indicators are made for free."""
    import timeit

    from sklearn import linear_model

    X, exposure, family = one_hot(problem), exposure_of(problem), problem.extra["family"]
    model = {
        "gaussian": linear_model.Ridge(1e-10, solver="sparse_cg", tol=tol),
        "binomial": linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol),
        "poisson": linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=tol),
    }[family]
    fit = partial(model.fit, X, problem.y / exposure, exposure if family == "poisson" else None)
    seconds = min(timeit.repeat(fit, number=1, repeat=2))
    return SelfTimed(model.predict_proba(X)[:, 1] if family == "binomial" else model.predict(X) * exposure, seconds)


def _fixest(problem: Problem, tol: float, clustered: bool, joint: str = "|") -> SelfTimed:
    _, factors, family = roles(problem)
    arrays = {name: column.cat.codes if name in factors else column for name, column in problem.X.items()}
    formula = _formula(problem, "+ offset(log(expo)) |" if family == "poisson" else joint)
    return SelfTimed(
        *rscript.run("fixest.R", arrays, formula, family, tol, factors[0] if clustered else "none", *factors)
    )


def _pyfixest(problem: Problem, tol: float, lsmr: bool, joint: str = "|") -> Any:
    import pyfixest

    demeaner = pyfixest.LsmrDemeaner(fixef_atol=tol, fixef_btol=tol) if lsmr else pyfixest.MapDemeaner(fixef_tol=tol)
    errors = {"CRV1": roles(problem)[1][0]}
    model = pyfixest.feols(
        _formula(problem, joint), problem.X, vcov=errors, demeaner=demeaner, lean=True, copy_data=False
    )
    coef = model.coef()
    return coef[["d", *coef.index.drop("d")]].to_numpy() if joint == _INSTRUMENTED else coef.to_numpy()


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
TWO_STAGES = (
    Peer("fixest", partial(_fixest, clustered=True, joint=_INSTRUMENTED), _DECADES),
    Peer("pyfixest", partial(_pyfixest, lsmr=False, joint=_INSTRUMENTED), _DECADES),
)
