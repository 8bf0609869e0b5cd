"""`BasisRegression`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.design.vectors import as_offset, as_weights
from fastreg.inference.diagnostics import Diagnostics
from fastreg.inference.effects import MarginalEffects
from fastreg.models.base.contrasts import column_contrasts, contrast_effects
from fastreg.models.base.model import Model
from fastreg.models.base.wrapper import Wrapper
from fastreg.models.bases.expansion import Expansion
from fastreg.models.bases.polynomial import Polynomial
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.estimator import clone, fingerprint
from fastreg.selection.metrics import accuracy
from fastreg.selection.protocol import Recipe, Terms, recipe_of, takes_offset
from fastreg.sources.dask import map_rows
from fastreg.sources.opening import open_source
from fastreg.sources.pairing import is_dask

_CHECKS = {"sample_weight": as_weights, "offset": as_offset}


@dataclass(eq=False, repr=False)
class BasisRegression(Wrapper):
    """A linear model on functions of the columns. They are made in blocks, so the N × terms matrix never exists.

    Parameters
    ----------
    basis : Polynomial or Basis, default Polynomial(2)
    model : a fastreg linear model, default LinearRegression()

    Attributes
    ----------
    basis_, model_
        The fitted copies. Those of `model_`, such as ``coef_`` and ``stderr_``, are this model's too.
    term_names_ : ndarray of str

    Examples
    --------
    >>> from fastreg import BasisRegression, Polynomial
    >>> years = np.arange(1990.0, 2020.0)[:, None]
    >>> model = BasisRegression(Polynomial(2)).fit(years, (years[:, 0] - 2000) ** 2)
    >>> {term: round(value, 4) for term, value in model.power_coefficients().items()}
    {'1': 4000000.0, 'x0': -4000.0, 'x0^2': 1.0}
    """

    basis: Any = None
    model: Any = None

    def _inner(self) -> Any:
        return LinearRegression() if self.model is None else self.model

    def _parts(self) -> tuple[Any, Any]:
        basis, model = Polynomial() if self.basis is None else self.basis, self._inner()
        if not isinstance(basis, Expansion):
            raise TypeError(f"basis must be a Polynomial or a Basis, not {basis!r}.")
        if not isinstance(model, Model) or not hasattr(model, "predict"):
            raise TypeError(
                f"model must be one of fastreg's models, not {model!r}. For others, put the basis in a Pipeline."
            )
        return basis, model

    def __fastreg_explicit__(self) -> Self:
        """With its defaults filled in, so that a grid can name their parameters."""
        return type(self)(*self._parts())

    def __fastreg_recipe__(self) -> Recipe | None:
        basis, model = self._parts()
        recipe = recipe_of(model)
        if recipe is None or recipe.terms is not None:
            return None
        key = fingerprint(basis), basis._learns and model._penalised(), model.fit_intercept
        terms = Terms(key, lambda source: basis._for(source, model)._expand, basis._learns)
        return replace(recipe, terms=terms, refit=None)

    def _penalised(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None, offset: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X. `groups` are for clustered standard errors."""
        basis, model = self._parts()
        if groups is not None and getattr(model, "cov_type", None) != "cluster":
            raise ValueError("groups is used only by a model with cov_type='cluster'.")
        n_jobs = arguments.jobs(getattr(model, "n_jobs", None))
        options: dict[str, Any] = {"n_jobs": n_jobs, "labels": self._labels, "takes_offset": takes_offset(model)}
        source = open_source("BasisRegression", X, y, sample_weight, groups, offset, **options)
        basis = basis._for(source, model)
        whole = isinstance(source, Rows) and getattr(model, "_needs_memory", False)
        fitted = clone(model).fit(basis._expand_block(source) if whole else basis._expand(source))
        head = source.head()
        return self._commit(
            {
                "basis_": basis,
                "model_": fitted,
                "term_names_": basis._term_names,
                "n_features_in_": head.n_features,
                "feature_names_in_": head.names,
            }
        )

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        rows, first = self._design(X)[0].shape.rows, 0
        columns = {name: _CHECKS[name](values, rows) for name, values in by_row.items()}
        for block in self.__dict__["basis_"]._blocks(X):
            yield function(block, **{name: values[first : first + len(block)] for name, values in columns.items()})
            first += len(block)

    def _apply(self, method: str, X: Any, offset: Any = None) -> np.ndarray:
        if not is_dask(X):
            return super()._apply(method, X, offset)
        return map_rows(partial(self._for_dask(X)._apply, method), X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The inner model's R², D² or accuracy."""
        outcomes = self._outcomes(X, y, sample_weight, offset)
        return (accuracy if self._labels else self.model_._score_of)(*outcomes)

    def diagnostics(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Diagnostics:
        """The inner model's, on the terms."""
        return self._offered("diagnostics")(self._join(X, lambda terms: terms), y, sample_weight, offset=offset)

    def marginal_effects(
        self, X: Any, sample_weight: Any = None, *, offset: Any = None, level: float = 0.95
    ) -> MarginalEffects:
        """The prediction's slope in each column of X, through all its terms, averaged over the rows."""
        matrix = np.array(self._design(X)[0].dense(), dtype=np.float64)
        data = Rows.validate(matrix, np.zeros(len(matrix)), sample_weight, None, offset)
        self.predict(matrix[:1], offset=None if offset is None else 0)  # refuses a missing offset
        return contrast_effects(self, column_contrasts(data.counted(), self._names()), level)

    def power_coefficients(self) -> dict[str, Any]:
        """A `Polynomial` fit as ordinary coefficients of the raw columns' powers, by name; the constant is "1".

        They are for reading. Evaluating them loses digits that ``predict`` keeps.
        """
        self._require_fitted()
        if not isinstance(basis := self.__dict__["basis_"], Polynomial):
            raise UnavailableError("Only a Polynomial basis has power coefficients. See coef_ and term_names_.")
        each = [
            basis._as_powers(coef, float(intercept)) for coef, intercept in zip(*self.model_._weights(), strict=True)
        ]
        return each[0] if len(each) == 1 else {name: np.array([one[name] for one in each]) for name in each[0]}

    def to_sklearn(self) -> Any:
        """For a `Polynomial` basis, a fitted scikit-learn pipeline that predicts the same."""
        from fastreg.models.bases.exporting import to_pipeline

        self._require_fitted()
        basis = self.__dict__["basis_"]
        return to_pipeline(basis, self.model_) if isinstance(basis, Polynomial) else super().to_sklearn()

    def __sklearn_tags__(self) -> Any:
        return self._inner().__sklearn_tags__()
