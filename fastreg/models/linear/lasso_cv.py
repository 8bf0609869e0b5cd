"""`LassoCV` and `ElasticNetCV`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastreg.models.base.choosing import choose_strength
from fastreg.models.base.options import penalty_of
from fastreg.models.base.squared_loss import SquaredLossModel
from fastreg.models.linear.lasso import elastic_recipe, sparse_coef
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.runtime import arguments
from fastreg.selection import folds
from fastreg.selection.cross_validation import FoldedData, Track
from fastreg.selection.metrics import RULES, Metric
from fastreg.selection.path import alpha_argument
from fastreg.solvers.path import PathDriver


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticCV(SquaredLossModel):
    """The arguments and the search that the cross-validated L1 and group models share."""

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
    sparse_coef_ = property(sparse_coef)

    def _penalty(self, l1_ratio: float) -> Penalty:
        return penalty_of(self, l1_ratio, averaged=True)

    def _alphas(self) -> int | np.ndarray:
        """The values, falling; or how many to place."""
        if self.alphas is None or (self.n_alphas is not None and np.ndim(self.alphas) == 0):
            return arguments.integer("n_alphas", self.n_alphas or 100)
        given = alpha_argument(self.alphas)
        return given if isinstance(given, int) else np.sort(given)[::-1]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X. `groups` go to the splitter in `cv`."""
        ratios = arguments.non_negative_array("l1_ratio", getattr(self, "l1_ratio", 1.0))
        recipes, rule = [elastic_recipe(self, ratio) for ratio in ratios], arguments.choice("rule", self.rule, RULES)
        alphas, eps = self._alphas(), arguments.number("eps", self.eps, 0, 1, ends="(]")
        source = self._open(X, y, sample_weight)
        self._checked_targets(Training(source))
        data = FoldedData(source, folds.as_in_sklearn(self.cv, source, groups=groups), moments=True)
        if isinstance(alphas, int):
            drivers = (PathDriver(recipe.pose(data.whole).problem, recipe.control) for recipe in recipes)
            grids = np.array([driver.entry_grid(alphas, eps) for driver in drivers])
        else:
            grids = np.tile(alphas, (ratios.size, 1))
        found = data.cross(list(map(Track, recipes, grids)), lambda fitted: fitted.errors(Metric("mse")).mean(axis=1))
        errors = np.moveaxis(np.array(found), 0, -1)
        path, place = choose_strength(errors, grids, rule, from_alpha_max=isinstance(alphas, int))
        alpha, several = float(grids[path, place]), ratios.size > 1
        state: dict[str, Any] = {"alpha_": alpha, "mse_path_": errors if several else errors[0]}
        state["alphas_"] = grids if several and isinstance(alphas, int) else grids[0]
        if hasattr(self, "l1_ratio"):
            state["l1_ratio_"] = float(ratios[path])
        return self._run(replace(recipes[path], strength=alpha), data.whole, **state)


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
