"""`LassoCV` and `ElasticNetCV`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastreg.design.vectors import flatten_column
from fastreg.models.linear.lasso import ElasticPenalty
from fastreg.runtime import arguments
from fastreg.selection import folds
from fastreg.selection.cross_validation import FoldedData, Track
from fastreg.selection.grids import warn_at_edge
from fastreg.selection.metrics import RULES, Metric, within_one_se
from fastreg.selection.path import alpha_argument
from fastreg.solvers.path import PathDriver


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticCV(ElasticPenalty):
    alphas: Any = 100
    eps: float = 1e-3
    cv: Any = None
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    positive: bool = False
    bounds: Any = None
    relax: float | None = None
    rule: str = "best"
    tol: float = 1e-6
    max_iter: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    n_alphas: int | None = None
    precompute: Any = "auto"
    selection: str = "cyclic"
    copy_X: bool = True
    random_state: Any = None

    _multi_output = False

    def _search(self, X: Any, y: Any, sample_weight: Any, groups: Any, ratios: np.ndarray, **state: Any) -> Self:
        recipes, rule = [self._recipe(ratio) for ratio in ratios], arguments.choice("rule", self.rule, RULES)
        counted = self.alphas is None or (self.n_alphas is not None and np.ndim(self.alphas) == 0)
        given = arguments.integer("n_alphas", self.n_alphas or 100) if counted else alpha_argument(self.alphas)
        eps, source = arguments.number("eps", self.eps, 0, 1, ends="(]"), self._open(X, y, sample_weight)
        data = FoldedData(source, folds.as_in_sklearn(self.cv, source, groups=groups), moments=True)
        _, _, targets, flat = data.whole.columns()
        if targets > 1 and not self._multi_output:
            raise ValueError(
                f"{type(self).__name__} fits one target, but y has {targets} columns. Fit a model for each."
            )
        if flat and self._multi_output:
            raise ValueError(f"For mono-task outputs, use {type(self).__name__.removeprefix('MultiTask')}.")
        if not (flat or self._multi_output):
            flatten_column(np.empty((0, 1)))
        if isinstance(given, int):
            drivers = (PathDriver(recipe.pose(data.whole).problem, recipe.control) for recipe in recipes)
            grids = np.array([driver.entry_grid(given, eps) for driver in drivers])
        else:
            grids = np.tile(np.sort(given)[::-1], (ratios.size, 1))
        found = data.cross(list(map(Track, recipes, grids)), lambda fitted: fitted.errors(Metric("mse")).mean(axis=1))
        errors = np.moveaxis(np.array(found), 0, -1)
        r, a = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        warn_at_edge("alpha", grids[r, a], grids[r], (grids[r, 0],) if isinstance(given, int) else ())
        if rule == "one_se":
            a = np.intp(within_one_se(errors[r], grids[r]))
        solution = self._solve_at(data.whole, recipes[r], float(grids[r, a]))
        state = {name: float(ratios[r]) for name in state}
        state.update(alpha_=float(grids[r, a]), mse_path_=errors[0] if ratios.size == 1 else errors)
        state["alphas_"] = grids if ratios.size > 1 and isinstance(given, int) else grids[0]
        return self._store(solution, not self._multi_output, data.whole.columns()[1], **state)


@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(ElasticCV):
    """`Lasso` with its alpha chosen by cross-validation. On tall data all folds come from one pass over X.

    Parameters
    ----------
    alphas : int or array
        The values, or how many to place from where the first coefficient enters down to `eps` of that.
        A `ConvergenceWarning` says when the best is at the edge.
    eps : float
    cv : int, a splitter or pairs of row numbers, default 5
        A number is that many runs of rows, not shuffled. A stream's row i goes to fold i mod `cv`.
    rule : "best" or "one_se"
        The alpha of the lowest error, or the largest within one standard error of it.
    n_alphas : int, optional
        scikit-learn's older name for a number of `alphas`.

    The other parameters are those of `ElasticNet`.

    Attributes
    ----------
    alpha_, alphas_, coef_, intercept_, dual_gap_, result_
    mse_path_ : ndarray of shape (alphas, folds)

    Examples
    --------
    >>> from fastreg import LassoCV, datasets
    >>> LassoCV().fit(*datasets.make_regression(200, 50, n_informative=3)).mse_path_.shape
    (100, 5)
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        return self._search(X, y, sample_weight, groups, np.ones(1))


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(ElasticCV):
    """`ElasticNet` with its alpha, and its `l1_ratio` from a list, chosen as in `LassoCV`.

    The choice is in ``alpha_`` and ``l1_ratio_``. With several ratios, ``mse_path_`` has them as a first axis.

    Examples
    --------
    >>> from fastreg import ElasticNetCV, datasets
    >>> ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(*datasets.make_regression(200, 50, n_informative=3)).l1_ratio_
    1.0
    """

    l1_ratio: Any = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        return self._search(
            X, y, sample_weight, groups, arguments.non_negative_array("l1_ratio", self.l1_ratio), l1_ratio_=None
        )
