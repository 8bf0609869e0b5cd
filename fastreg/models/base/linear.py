"""`LinearModel`: the one way to fit, to predict and to report, which every linear estimator shares."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.inputs import finite_scores, require_finite
from fastreg.design.vectors import as_offset, as_targets, as_weights, flatten_column, warn_if_misaligned
from fastreg.inference.base import Estimates
from fastreg.kernels.small import few_scores
from fastreg.models.base import reporting
from fastreg.models.base.model import Model, lazy_on_dask
from fastreg.models.base.options import has_counts
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.tweedie import Gaussian
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control
from fastreg.problem.result import PathSolution, Result, Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError, warn
from fastreg.runtime.threads import blas_threads
from fastreg.selection.metrics import r_squared
from fastreg.selection.protocol import Posed, Recipe, takes_offset
from fastreg.sources.opening import open_source
from fastreg.sources.pairing import require_paired

_FLOAT = np.dtype(np.float64)
_FEW_VALUES = 512  # up to this many values of X, a plain loop predicts sooner than the blocked kernel is set up


class LinearModel(Model):
    """A model whose scores are ``X @ coef_.T + intercept_``. As it stands it predicts those, and is judged by R².

    A subclass states its objective in `_recipe`, and what it keeps beside the coefficients in `_describe`.
    """

    coef_: np.ndarray
    intercept_: Any
    result_: Result
    fit_intercept: bool
    n_jobs: int | None
    tol: Any
    max_iter: Any
    verbose: Any
    _had_offset = False
    _estimates: Estimates | str = reporting.PENALISED  # for inference, or the reason why there are none
    _multi_output: ClassVar[bool] = True  # whether y may have several columns
    _keeps_column: ClassVar[bool] = False  # whether an N × 1 target gives a 1 × D `coef_`, as in scikit-learn
    _has_path: ClassVar[bool] = False  # whether selection may follow its recipe, in place of calling `fit`
    _groups_argument: ClassVar[str | None] = None  # the argument that groups its columns, which a table can fill in
    __saved__: ClassVar[dict[str, str]] = {"estimates": "_estimates", "had_offset": "_had_offset"}

    # Fitting

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None) -> Self:
        """Validate the arguments and then the data, and run the recipe."""
        recipe = self._recipe()
        return self._run(recipe, self._training(X, y, sample_weight, groups, offset))

    def _run(self, recipe: Recipe, training: Training, **state: Any) -> Self:
        """State the problem, solve it, and store the answer with any further `state`."""
        posed, solution = recipe.run(training, self._previous())
        state = self._describe(posed, solution) | state
        _, names, _, flat = training.columns()
        head = None if training.rows is None else training.rows.head()
        if head and head.absorbed and not head.absorbed.converged:
            solution.result.converged = False
        for warning in solution.warnings:
            warn(warning)
        return self._store(solution, names, flat, {"_had_offset": bool(head and head.has_offset), **state})

    def _store(self, solution: Solution, names: np.ndarray | None, flat: bool, state: dict[str, Any]) -> Self:
        """`flat` says whether y was a vector."""
        return self._commit({
            **self._shaped_weights(solution, flat),
            "n_features_in_": solution.coef.shape[1],
            "feature_names_in_": names,
            "result_": solution.result,
            "n_iter_": solution.result.n_iter,
            **solution.attributes,
            **state,
        })  # fmt: skip

    def _shaped_weights(self, solution: Solution, flat: bool) -> dict[str, Any]:
        """`coef_` and `intercept_`, in scikit-learn's shapes."""
        if not self._labels and len(solution.coef) == 1 and (flat or not self._keeps_column):
            return {"coef_": solution.coef[0], "intercept_": solution.intercept[0]}
        return {"coef_": solution.coef, "intercept_": solution.intercept}

    def __fastreg_points__(self, posed: Posed, fits: PathSolution) -> list[dict[str, Any]]:
        rows = posed.problem.training.rows
        shared = {"_had_offset": bool(rows and rows.head().has_offset), "_estimates": reporting.ON_A_PATH}
        if posed.classes is not None:
            shared["classes_"] = posed.classes
        if fits.details is None:
            return [shared] * len(fits.coefs)
        return [{**shared, **attributes, "result_": result} for result, attributes in fits.details]

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def __fastreg_recipe__(self) -> Recipe | None:
        return self._recipe() if self._has_path else None

    def _describe(self, posed: Posed, solution: Solution) -> dict[str, Any]:
        """Further fitted attributes."""
        return {}

    def _training(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None) -> Training:
        source = self._open(X, y, sample_weight, groups, offset)
        return self._checked_targets(Training(source.map(Rows.with_counts) if has_counts(self) else source))

    def _checked_targets(self, training: Training) -> Training:
        """A model of one target takes a column as a vector, with scikit-learn's warning."""
        if not (self._multi_output or self._labels):
            self._require_one_target(training)
            if not training.columns()[3]:
                flatten_column(np.empty((0, 1)))
        return training

    def _require_one_target(self, training: Training) -> None:
        if (count := training.columns()[2]) > 1:
            raise ValueError(f"{type(self).__name__} fits one target, but y has {count} columns. Fit a model for each.")

    def _open(self, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None) -> Source:
        arguments.flag("fit_intercept", self.fit_intercept)
        return open_source(
            type(self).__name__,
            X,
            y,
            sample_weight,
            groups,
            offset,
            n_jobs=arguments.jobs(self.n_jobs),
            labels=self._labels,
            takes_offset=takes_offset(self),
        )

    def _control(self, solver: Any = "auto", scale: float = 1.0) -> Control:
        max_iter = None if self.max_iter is None else arguments.integer("max_iter", self.max_iter)
        tol, n_jobs = arguments.number("tol", self.tol), arguments.jobs(self.n_jobs)
        return Control(tol, max_iter, bool(self.verbose), n_jobs, solver, scale)

    def _penalised(self) -> bool:
        """Whether the fit depends on how the columns are expressed, and not only on their span."""
        return True

    def _previous(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The last fit's weights, if a warm start is asked for."""
        if not (arguments.flag("warm_start", getattr(self, "warm_start", False)) and self.__sklearn_is_fitted__()):
            return None
        coef, intercept = self._weights()
        return (coef, intercept) if np.isfinite(coef).all() else None

    # Predicting

    @lazy_on_dask
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The predicted y for each row of X, in float64, plus any `offset`."""
        predicted = self._scores(X, offset)
        return predicted[:, 0] if np.ndim(self.coef_) == 1 or hasattr(self.coef_, "toarray") else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R² of the predictions for X."""
        return self._score_of(*self._outcomes(X, y, sample_weight))

    def _score_of(self, predicted: np.ndarray, y: Any, sample_weight: Any) -> float:
        predicted = predicted.reshape(len(predicted), -1)
        targets = as_targets(y, len(predicted)).reshape(len(predicted), -1)
        if targets.shape != predicted.shape:
            raise ValueError(f"y has {targets.shape[1]} columns, but the model predicts {predicted.shape[1]}.")
        require_finite("y", targets)
        return r_squared(targets, predicted, as_weights(sample_weight, len(targets)))

    def _scores(self, X: Any, offset: Any = None) -> np.ndarray:
        """N × (targets or classes)."""
        scores = self._linear_scores(X)
        if offset is not None:
            require_paired(X, offset=offset)
            warn_if_misaligned(X, offset=offset)
            if self._labels and scores.shape[1] > 1:
                raise ValueError(
                    "An offset needs two classes: added to the scores of several, it would change nothing."
                )
            return scores + as_offset(offset, len(scores))[:, None]
        if self._had_offset:
            raise ValueError("This model was fitted with an offset, so it needs offset= here too. Pass 0 for none.")
        return scores

    def _linear_scores(self, X: Any) -> np.ndarray:
        if "n_features_in_" not in self.__dict__ and "coef_" in self.__dict__ and "intercept_" in self.__dict__:
            by_hand = copy.copy(self)
            by_hand.n_features_in_ = np.shape(self.coef_)[-1]
            return by_hand._linear_scores(X)
        if type(X) is np.ndarray and 0 < X.size <= _FEW_VALUES and (scores := self._few_scores(X)) is not None:
            return scores
        design, names = self._design(X)
        coef, intercept = self._weights()
        return finite_scores(design, coef, intercept, arguments.jobs(self.n_jobs), names)

    def _few_scores(self, X: np.ndarray) -> np.ndarray | None:
        """None for anything but plain float64 arrays: the general way takes those, or says what is wrong."""
        try:
            coef = self.coef_[None] if self.coef_.ndim == 1 else self.coef_
            intercept = np.array(self.intercept_, ndmin=1)
            if not (X.dtype == coef.dtype == intercept.dtype == _FLOAT and X.ndim == 2 and X.flags.aligned):
                return None
            out = np.empty((len(X), len(coef)))
            return out if few_scores(X, coef, intercept, out) and X.shape[1] == self.n_features_in_ else None
        except (AttributeError, TypeError):
            return None

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` as a matrix and `intercept_` as a vector, checked, since users may assign to them."""
        coef = np.array(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_, np.float64, ndmin=2)  # type: ignore[attr-defined]
        if coef.shape[1:] != (self.n_features_in_,):
            raise ValueError(
                f"coef_ has shape {np.shape(self.coef_)}, but the model has {self.n_features_in_} features."
            )
        intercept = np.empty(len(coef))
        intercept[:] = self.intercept_
        return coef, intercept

    # Reporting

    summary = reporting.summary
    conf_int = reporting.conf_int
    wald_test = reporting.wald_test
    marginal_effects = reporting.marginal_effects
    diagnostics = reporting.diagnostics

    to_frame = reporting.to_frame
    to_markdown = reporting.to_markdown
    to_latex = reporting.to_latex

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn estimator that predicts the same, for exporters such as skl2onnx."""
        from fastreg.models.base.exporting import to_sklearn

        return to_sklearn(self)

    def _family(self) -> Loss:
        """What links the scores to the mean."""
        return Gaussian()

    def _inference(self) -> Any:
        self._require_fitted()
        if isinstance(self._estimates, str):
            raise UnavailableError(self._estimates)
        return self._estimates

    def _shaped(self, values: np.ndarray) -> Any:
        """Without the axis of targets, if `coef_` has none."""
        return values[0] if np.ndim(self.coef_) == 1 else values

    @property
    def stderr_(self) -> np.ndarray:
        """The standard errors of `coef_`."""
        return self._shaped(self._inference().stderr()[:, :-1])

    @property
    def intercept_stderr_(self) -> Any:
        return self._shaped(self._inference().stderr()[:, -1])

    @property
    def tvalues_(self) -> np.ndarray:
        """`coef_` over `stderr_`."""
        return self._shaped(reporting.wald_table(self)[1][:, :-1])

    @property
    def pvalues_(self) -> np.ndarray:
        """Two-sided p-values for each coefficient being 0."""
        return self._shaped(reporting.wald_table(self)[2][:, :-1])

    @property
    def log_likelihood_(self) -> Any:
        return _single(self._inference().log_likelihood())

    @property
    def aic_(self) -> Any:
        """Akaike's criterion. As in statsmodels, σ is not counted as a parameter."""
        return _single(self._inference().aic())

    @property
    def bic_(self) -> Any:
        return _single(self._inference().bic())

    @property
    def cov_(self) -> np.ndarray:
        """The covariance of the intercept, if there is one, and then `coef_`; one for each target, or each class."""
        estimates = self._inference()
        roots, errors = estimates.plain_roots(), np.roll(estimates.stderr(), 1, axis=1)[:, not self.fit_intercept :]
        with blas_threads(roots.size * roots.shape[2], self.n_jobs):
            covariance = roots.transpose(0, 2, 1) @ roots + 0 * errors[:, :, None] * errors[:, None, :]
        return covariance[0] if len(covariance) == 1 else covariance

    def _targets(self) -> list[Any]:
        count = len(self._weights()[0])
        return self.__dict__["classes_"].tolist()[-count:] if self._labels else list(range(count))

    def _require_one_fit(self, what: str) -> Any:
        if len(self._weights()[0]) > 1 and not self._labels:
            raise UnavailableError(f"{what} needs a fit to one target.")
        return self._inference()

    def _dispersion(self, data: Rows) -> float:
        return getattr(self._inference(), "dispersion", 1.0)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, RegressorTags

        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        if self._labels:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = self._multi_output
        return tags


def _single(values: np.ndarray) -> Any:
    return float(values[0]) if values.size == 1 else values


def sparsify(model: LinearModel) -> Any:
    """Hold `coef_` as a CSR matrix."""
    from scipy.sparse import csr_matrix

    model._require_fitted()
    model.coef_ = csr_matrix(model._weights()[0])
    return model


def densify(model: LinearModel) -> Any:
    """Hold `coef_` as an array again."""
    model._require_fitted()
    model.coef_ = model._weights()[0] if model._labels else model._weights()[0][0]
    return model
