"""Small fits with next to no Python. `result_`, inference and the moments are built when they are first used."""

import math
from functools import partial
from typing import Any

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.inputs import column_names, one_array
from fastreg.inference.gaussian import Gaussian
from fastreg.kernels.small import COEF, FIGURES, STEPS
from fastreg.models.base.reporting import PENALISED
from fastreg.models.base.updating import keeps_moments
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import warn
from fastreg.solvers.direct import EXACT_ERRORS_CONDITION, FREE_VALUES, column_factor, rank_warning
from fastreg.solvers.plan.sizes import is_small
from fastreg.solvers.small import SmallFit, solve_small

_FLOAT, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
_PLAIN = {_FLOAT, _SINGLE, np.dtype(np.int64), np.dtype(bool)}


class Deferred:
    """An attribute that, until the model has one of its own, completes the fit."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        complete(model)
        if self.name not in vars(model):
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {self.name!r}")
        return vars(model)[self.name]


def fit_small(model: Any, X: Any, y: Any, weight: Any, alpha: float, **state: Any) -> bool:
    """False, with nothing changed, unless the arguments are so plain that they need no checks of their own."""
    intercept, names, single, logs = model.fit_intercept, None, False, 0.0
    plain = model.solver == "auto" and model.positive is False and model.max_iter is None and model.n_jobs is None
    if not (plain and model.bounds is None and type(intercept) is bool):
        return False
    if not (type(model.tol) is float and 0 <= model.tol < math.inf):
        return False
    is_frame = type(X).__module__.startswith("pandas")
    shape = getattr(X, "shape", ()) if is_frame or type(X) is np.ndarray else ()
    if len(shape) != 2 or not is_small(*shape, penalised=alpha > 0):
        return False
    if is_frame:
        names, (X, y, single) = column_names(X), _from_frame(X, y)
    if not (type(X) is np.ndarray and _is_vector(y, len(X))):
        return False
    if not (X.dtype in (_FLOAT, _SINGLE) and X.flags.aligned):
        return False
    if weight is not None:
        if not (_is_vector(weight, len(X)) and weight.min() > 0):
            return False
        logs = float(np.log(weight).sum())
    weight = EMPTY if weight is None else np.ascontiguousarray(weight)
    epsilon = 2.0**-23 if single or X.dtype == _SINGLE else 2.0**-52
    fit = solve_small(X, np.ascontiguousarray(y), weight, alpha, intercept, epsilon)
    if fit is None:
        return False
    (n, d), table = X.shape, fit.table
    if fit.rank < d:
        warn(rank_warning(fit.rank, d, fit.involved(), names, n, intercept))
    rows = None
    if not alpha and fit.condition > EXACT_ERRORS_CONDITION and X.size <= FREE_VALUES:
        rows = Rows(X.copy(), y.copy(), weight.copy(), n_jobs=1)  # for a QR, if standard errors are wanted
    model._commit({
        "coef_": table[COEF, :d].copy(), "intercept_": table[COEF, d], "n_features_in_": d,
        "n_iter_": 1 + int(table.item(FIGURES, STEPS)), "rank_": fit.rank,
        "condition_": fit.condition, "_updated": False, "feature_names_in_": names,
        "_pending": partial(_small_state, fit, rows, names, logs, alpha, intercept), **state,
    })  # fmt: skip
    return True


def complete(model: Any) -> None:
    """Build what a fit left for later."""
    if (pending := model.__dict__.get("_pending")) is None:
        return
    state = pending()
    model.__dict__.update(state, _fitted=(*model.__dict__["_fitted"], *state), _pending=None)


def _small_state(
    fit: SmallFit, rows: Rows | None, names: Any, log_weight_sum: float, alpha: float, intercept: bool
) -> dict[str, Any]:
    solution, moments = fit.solution(), fit.moments(names, log_weight_sum)
    factor = solution.factor if rows is None else column_factor(moments, rows, intercept)
    assert factor is not None and solution.deviance is not None
    estimates = PENALISED if alpha else Gaussian.of(moments, factor, solution.deviance, intercept)
    kept = keeps_moments(moments.n_features, has_standard_errors=not alpha)
    return {"result_": solution.result, "_estimates": estimates, "_moments": moments if kept else None}


def _is_vector(values: Any, size: int) -> bool:
    return type(values) is np.ndarray and values.dtype == _FLOAT and values.shape == (size,) and values.flags.aligned


def _from_frame(frame: Any, y: Any) -> tuple[np.ndarray | None, Any, bool]:
    """X, y, and whether X hides a column in single precision. X is None unless it is plain numbers."""
    if hasattr(y, "iloc"):
        y = y.to_numpy() if frame.index.equals(y.index) else None
    if (whole := one_array(frame)) is not None and whole.dtype in (_FLOAT, _SINGLE):
        return whole, y, False
    dtypes = set(frame.dtypes.tolist())
    return frame.to_numpy(np.float64) if dtypes <= _PLAIN else None, y, _SINGLE in dtypes
