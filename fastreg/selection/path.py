"""`regularization_path`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.problem.moments import Training
from fastreg.problem.result import Path, PathSolution
from fastreg.problem.rows import Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.runtime.estimator import clone
from fastreg.selection.protocol import (
    Recipe,
    is_classifier,
    is_survival,
    is_table_model,
    recipe_of,
    refuse_strata,
    takes_offset,
)
from fastreg.solvers.path import PathDriver
from fastreg.solvers.plan.conditions import tol_bounds_decrement
from fastreg.sources.opening import open_survival, open_training

_WIDE_EPS = 1e-2  # with more columns than rows, a weaker L1 penalty only interpolates, as glmnet assumes too


def regularization_path(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, alphas: Any = 100, eps: float | None = None,
    max_features: int | None = None, offset: Any = None, strata: Any = None,
) -> Path:  # fmt: skip
    """Fit a model at many strengths of its penalty, each from the last. The estimator is not changed.

    Parameters
    ----------
    estimator : a penalised linear model, such as Lasso, Ridge or LogisticRegression
        Its other arguments apply. For logistic regression, alpha is 1 / (C · N).
    X, y, sample_weight, offset, strata
        As for the estimator's ``fit``.
    alphas : int or array
        The values, or how many to space evenly in the logarithm. With an L1 penalty, that grid starts where
        the first coefficient enters.
    eps : float, optional
        The ratio of the grid's smallest alpha to its largest; 1e-3 with an L1 penalty.
    max_features : int, optional
        End the path before the first fit that uses more columns.

    Returns
    -------
    Path
        With ``alphas``, ``coefs``, ``intercepts``, ``gaps`` and ``converged``. ``model(k)`` is one of the fits.

    Examples
    --------
    >>> from fastreg import Lasso, regularization_path
    >>> path = regularization_path(Lasso(), [[0, 1], [1, 0], [2, 1]], [0, 1, 2], alphas=[0.5, 0.1])
    >>> path.coefs.round(2)
    array([[0.25, 0.  ],
           [0.85, 0.  ]])
    """
    most = math.inf if max_features is None else arguments.integer("max_features", max_features, 0)
    return fitted_path(estimator, (X, y, sample_weight, offset, strata), alphas, eps, most)[0]


def _open(estimator: Any, recipe: Recipe, X: Any, y: Any, sample_weight: Any, offset: Any, strata: Any) -> Training:
    n_jobs = recipe.control.n_jobs
    if is_survival(estimator):
        return Training(open_survival(X, y, sample_weight, None, offset, strata, n_jobs=n_jobs))
    refuse_strata(estimator, strata)
    options: dict[str, Any] = {"labels": is_classifier(estimator), "takes_offset": takes_offset(estimator)}
    owner = type(estimator).__name__
    return open_training(
        owner, X, y, sample_weight, None, offset, moments=recipe.from_moments, n_jobs=n_jobs, **options
    )


def fitted_path(
    estimator: Any, data: tuple[Any, ...], alphas: Any, eps: float | None, most_columns: float = math.inf
) -> tuple[Path, PathSolution]:
    """The `data` are X, y, the weights, the offset and the strata."""
    recipe = recipe_of(estimator)
    if is_table_model(estimator):
        raise TypeError("A path takes arrays, and no TableModel. To search a table's penalties, use select.")
    if recipe is None or recipe.parameter is None or recipe.terms is not None:
        raise TypeError(
            "estimator must be a penalised linear model, such as Lasso(), ElasticNet(), Ridge() or "
            f"LogisticRegression(), not {estimator!r}."
        )
    grid, eps = alpha_argument(alphas), None if eps is None else arguments.number("eps", eps, 0, 1, ends="(]")
    training = _open(estimator, recipe, *data)
    problem, classes, _ = posed = recipe.pose(training)
    if recipe.parameter == "C":
        problem.penalty = replace(problem.penalty, averaged=True)
    driver = PathDriver(problem, recipe.control)
    fits, strengths = driver.follow(recipe.grid(driver, grid, eps) if isinstance(grid, int) else grid, most_columns)
    for warning in fits.warnings:
        warn(warning)
    _, names, _, flat = problem.training.columns()
    path = Path(strengths, fits.coefs, fits.intercepts, fits.gaps, fits.converged, names)
    path._estimator, path._n_iter = clone(estimator), fits.n_iter
    path._states = estimator.__fastreg_points__(posed, fits)
    path._tolerance = recipe.control.tol ** (2 if tol_bounds_decrement(problem, recipe.control) else 1)
    if flat if classes is None else classes.size == 2:
        path.coefs, path.intercepts = path.coefs[:, 0], path.intercepts[:, 0]
    if recipe.parameter == "C" and problem.targets is not None:
        with np.errstate(divide="ignore"):
            path.Cs = 1 / (strengths * problem.targets.weight_sum)
    return path, fits


def alpha_argument(alphas: Any, name: str = "alphas") -> int | np.ndarray:
    """A number of values, or the values."""
    return (
        arguments.integer(name, alphas)
        if isinstance(alphas, (int, np.integer))
        else arguments.non_negative_array(name, alphas)
    )


def own_grid(estimator: Any, source: Source, count: int = 100) -> dict[str, np.ndarray]:
    """The strengths of the model's own path on these rows, under the name of its argument."""
    recipe = recipe_of(estimator)
    if recipe is None or recipe.parameter is None or recipe.solve is not None:
        raise TypeError(f"{estimator!r} has no path of penalties to walk. Pass grid=, a dict of lists.")
    source = source if recipe.terms is None else recipe.terms.learn(source)(source)
    head = source.head()
    wide = (source.known_rows or np.inf) < head.n_features
    driver = PathDriver(recipe.pose(Training(source)).problem, recipe.control)
    strengths = recipe.grid(driver, count, _WIDE_EPS if wide and not driver.problem.penalty.smooth else None)
    return (
        {"C": 1 / strengths}
        if recipe.parameter == "C" and getattr(recipe.model, "alpha", None) is None
        else {"alpha": strengths}
    )
