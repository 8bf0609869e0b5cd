"""`lasso_path` and `enet_path`, as scikit-learn has them."""

from typing import Any

import numpy as np

from fastreg.design.vectors import as_targets
from fastreg.models.linear.lasso import ElasticNet
from fastreg.models.linear.multi_task import MultiTaskElasticNet
from fastreg.runtime import arguments
from fastreg.selection.path import alpha_argument, fitted_path

_IGNORED = {"precompute", "Xy", "copy_X", "coef_init", "check_input", "random_state", "selection", "verbose"}


def enet_path(
    X: Any, y: Any, *, l1_ratio: float = 0.5, eps: float = 1e-3, n_alphas: int | None = None, alphas: Any = None,
    return_n_iter: bool = False, positive: bool = False, **params: Any,
) -> tuple[Any, ...]:  # fmt: skip
    """The elastic net's path with no intercept; for several targets, the multi-task one.

    `regularization_path` takes any model, with an intercept, and returns more.

    Parameters
    ----------
    alphas : int or array, default 100
    n_alphas : int, optional
        An older name for their number.
    params
        `tol`, `max_iter`, `sample_weight`, and scikit-learn's other arguments, which are ignored.

    Returns
    -------
    alphas : ndarray of shape (A,), falling
    coefs : ndarray of shape (D, A), or (targets, D, A)
    dual_gaps : ndarray of shape (A,), relative to the objective
    n_iters : list of int, with `return_n_iter`

    Examples
    --------
    >>> from fastreg import enet_path
    >>> enet_path([[0, 1], [1, 0], [2, 1]], [0, 1, 2], alphas=5)[1].shape
    (2, 5)
    """
    weight = params.pop("sample_weight", None)
    options: dict[str, Any] = {key: params.pop(key) for key in ("tol", "max_iter") if key in params}
    if unknown := params.keys() - _IGNORED:
        raise ValueError(f"Unexpected parameters in params: {sorted(unknown)}.")
    y = as_targets(y, np.shape(y)[0])
    if y.ndim > 1 and positive:
        raise ValueError("positive=True is not allowed for multi-output (y.ndim != 1).")
    options = {**options, "l1_ratio": l1_ratio, "fit_intercept": False}
    model = ElasticNet(positive=positive, **options) if y.ndim == 1 else MultiTaskElasticNet(**options)
    grid = arguments.integer("n_alphas", n_alphas or 100) if alphas is None else alpha_argument(alphas)
    path, fits = fitted_path(
        model, (X, y, weight, None, None), grid if isinstance(grid, int) else np.sort(grid)[::-1], eps
    )
    found = path.alphas, np.moveaxis(path.coefs, 0, -1), path.gaps
    return (*found, fits.n_iter.tolist()) if return_n_iter else found


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """`enet_path` at ``l1_ratio=1``."""
    return enet_path(X, y, l1_ratio=1.0, **options)
