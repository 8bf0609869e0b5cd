"""`partial_fit` for squared loss, which adds rows exactly through their `Moments`."""

from typing import Any

import numpy as np

from fastreg.problem.moments import KEPT_COLUMNS, Moments, Training, chunk_moments
from fastreg.problem.result import Solution

_DESCENT_METHODS = ("gd", "bfgs", "lbfgs")


def moments_to_keep(model: Any, training: Training, solution: Solution) -> Moments | None:
    """Whether `partial_fit` can continue follows from the user's arguments, and never from the route that ran."""
    if training.rows is None:
        return training.moments
    if solution.result.solver in _DESCENT_METHODS and getattr(model, "solver", "auto") not in ("auto", "cd"):
        return None
    has_standard_errors = solution.factor is not None and not model._penalised()
    return training.summed() if keeps_moments(training.columns()[0], has_standard_errors=has_standard_errors) else None


def keeps_moments(columns: int, *, has_standard_errors: bool) -> bool:
    return columns <= KEPT_COLUMNS or has_standard_errors


def partial_fit(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Add rows to those seen so far, and solve again. The result is that of one fit to their `Moments`.

    It continues from `fit` if X had at most 100 columns, or if the fit has standard errors.
    """
    if np.shape(y)[:1] == (0,):
        moments = Moments.from_arrays(X, y)
    else:
        training = model._training(X, y, sample_weight)
        moments = training.moments or training.source("").reduce(chunk_moments)
    if model.__sklearn_is_fitted__():
        model._check_columns(moments.n_features, moments.feature_names)
        if model._moments is None:
            raise ValueError(
                "partial_fit adds to the Moments of the earlier rows, and this model has none. fit keeps them for "
                f"up to {KEPT_COLUMNS} columns, unless solver names a descent method. Give the first rows to "
                "partial_fit too, in place of fit."
            )
        moments = model._moments + moments
    return model._refit(Training(None, moments))
