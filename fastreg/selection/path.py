"""`regularization_path`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.core import arguments
from fastreg.core.errors import warn
from fastreg.core.result import Path
from fastreg.solvers.lasso.solve import gap_warning


def regularization_path(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, alphas: Any = 100, eps: float | None = None
) -> Path:
    """Fit a model at many strengths of its penalty, each from the last. The estimator is not changed.

    Parameters
    ----------
    estimator : Lasso, ElasticNet, Ridge or LogisticRegression
        Its other arguments apply. For logistic regression, alpha is 1 / (C · N).
    X, y, sample_weight
        As for the estimator's ``fit``.
    alphas : int or array
        The values, or how many to space evenly in the logarithm. With an L1 penalty, that grid starts where
        the first coefficient enters.
    eps : float, optional
        The ratio of the grid's smallest alpha to its largest; 1e-3 with an L1 penalty.

    Returns
    -------
    Path
        With ``alphas``, ``coefs``, ``intercepts``, ``gaps`` and ``converged``.

    Examples
    --------
    >>> from fastreg import Lasso, regularization_path
    >>> path = regularization_path(Lasso(), [[0, 1], [1, 0], [2, 1]], [0, 1, 2], alphas=[0.5, 0.1])
    >>> path.coefs.round(2)
    array([[0.25, 0.  ],
           [0.85, 0.  ]])
    """
    if not hasattr(estimator, "_path") or isinstance(estimator, type):
        raise TypeError(
            f"estimator must be a Lasso(), ElasticNet(), Ridge() or LogisticRegression(), not {estimator!r}."
        )
    grid, eps = alpha_argument(alphas), None if eps is None else arguments.number("eps", eps, 0, 1, ends="(]")
    training = estimator._training(X, y, sample_weight)
    if isinstance(grid, int) or (np.diff(grid) <= 0).all():
        path = estimator._path(training, grid, eps)
    else:
        order = np.argsort(-grid, kind="stable")
        falling = estimator._path(training, grid[order], eps)
        path = replace(
            falling, **{name: value[np.argsort(order)] for name, value in vars(falling).items() if value is not None}
        )
    _, path.feature_names, _, flat = training.columns()
    if flat:
        path.coefs, path.intercepts = path.coefs[:, 0], path.intercepts[:, 0]
    warn_unconverged([path], estimator.tol)
    return path


def alpha_argument(alphas: Any, name: str = "alphas") -> int | np.ndarray:
    """A number of values, or the values."""
    return (
        arguments.integer(name, alphas)
        if isinstance(alphas, (int, np.integer))
        else arguments.non_negative_array(name, alphas)
    )


def warn_unconverged(paths: list[Path], tol: float) -> None:
    gaps = np.concatenate([path.gaps[~path.converged] for path in paths])
    if gaps.size:
        warn(
            gap_warning(
                float(gaps.max()), tol, f" at {gaps.size} of {sum(path.gaps.size for path in paths)} points of the path"
            )
        )
