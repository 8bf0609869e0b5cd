"""Small fits in one kernel call. `result_`, inference and the moments are built when they are first used."""

import math
from typing import Any

import numpy as np

from fastreg.inference.estimates import Gaussian
from fastreg.kernels.small import COEF, CONDITION, FIGURES
from fastreg.models.reporting import PENALISED
from fastreg.models.squared import UpdatableModel
from fastreg.solvers.plan import is_small
from fastreg.solvers.small import solve_small, unfold

_FLOAT = np.dtype(np.float64)


class _Deferred:
    """An attribute that, until the model has one of its own, completes the fit."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        model._complete()
        if self.name not in vars(model):
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {self.name!r}")
        return vars(model)[self.name]


class QuickModel(UpdatableModel):
    solver: Any
    positive: bool
    bounds: Any
    result_: Any = _Deferred()
    _estimates: Any = _Deferred()
    _moments: Any = _Deferred()

    def _fit_quickly(self, X: Any, y: Any, alpha: float, **state: Any) -> bool:
        """False, with nothing changed, unless the arguments are so plain that they need no checks of their own."""
        plain = self.solver == "auto" and self.positive is False and self.max_iter is None and self.n_jobs is None
        if not (
            plain
            and self.bounds is None
            and type(X) is type(y) is np.ndarray
            and X.dtype is y.dtype is _FLOAT
            and X.ndim == 2
        ):
            return False
        (n, d), intercept = X.shape, self.fit_intercept
        if not (y.shape == (n,) and is_small(n, d) and X.flags.aligned and y.flags.aligned):
            return False
        if not (type(intercept) is bool and type(self.tol) is float and 0 <= self.tol < math.inf):
            return False
        table = solve_small(X, np.ascontiguousarray(y), alpha, intercept)
        if table is None:
            return False
        self._commit({
            "coef_": table[COEF, :d].copy(), "intercept_": table[COEF, d], "n_features_in_": d, "n_iter_": 2,
            "rank_": d, "condition_": table.item(FIGURES, CONDITION), "_updated": False,
            "_pending": (table, alpha, intercept), **state,
        })  # fmt: skip
        return True

    def _complete(self) -> None:
        if (pending := self.__dict__.get("_pending")) is None:
            return
        table, alpha, intercept = pending
        solution, moments = unfold(table)
        assert solution.factor is not None and solution.deviance is not None
        estimates = PENALISED if alpha else Gaussian.of(moments, solution.factor, solution.deviance, intercept)
        state = {"result_": solution.result, "_estimates": estimates, "_moments": moments}
        self.__dict__.update(state, _fitted=(*self.__dict__["_fitted"], *state), _pending=None)

    def __getstate__(self) -> dict[str, Any]:
        self._complete()
        return self.__dict__.copy()
