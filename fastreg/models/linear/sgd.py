"""`SGDRegressor` and `SGDClassifier`."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.models.base.classifier import LinearClassifier, probabilities
from fastreg.models.base.labels import class_factors, class_numbers
from fastreg.models.base.model import lazy_on_dask
from fastreg.models.base.online import OnlineModel
from fastreg.models.base.sgd_settings import settings_of
from fastreg.problem.losses.band import Band
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.hinge import Hinge, ModifiedHuber, SquaredHinge
from fastreg.problem.losses.logistic import Logistic
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.problem import Problem, Targets
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.selection.metrics import log_probabilities

_REGRESSION_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
_CLASS_LOSSES = {
    "hinge": Hinge(),
    "log_loss": Logistic(),
    "squared_hinge": SquaredHinge(),
    "modified_huber": ModifiedHuber(),
}


@dataclass(eq=False, repr=False)
class SGDRegressor(OnlineModel):
    """Minimise the mean loss + alpha·penalty by averaged minibatch SGD.

    Each column gets a step that suits its scale, so raw columns need no scaler. Memory does not grow with N.

    Parameters
    ----------
    loss : "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive"
        Of the residual r: r²/2; the same, but linear past `epsilon`; max(0, |r| − epsilon); and the square of that.
    epsilon : float
    penalty : "l2", "l1", "elasticnet" or None
        ‖w‖²/2, ‖w‖₁, or `l1_ratio` of the second and the rest of the first.
    alpha, l1_ratio : float
    fit_intercept, standardize : bool
    batch_size : int, optional
        By default it grows with the rows seen, to 128 at most; with `eta0` it is 32, or an eighth of the rows.
    learning_rate : "robbins_monro", "constant" or "invscaling"
        The first is α₀ / (tau + t)^power_t at batch t; "optimal" and "adaptive" mean it too. The last is
        scikit-learn's eta0 / rows^power_t for each row, capped where it would be unstable.
    eta0 : float, optional
        The first rate, α₀ / tau^power_t, on the mean gradient of standardised columns. By default each weight
        finds its own from its gradients, as in AdaGrad.
    power_t : float in (0.5, 1], default 0.6
    tau : float, optional
        By default the number of batches in 1,000 rows or, with `eta0`, in 100,000.
    average : bool or int, optional
        Report the average of the iterates, each weighted by its age; a number begins after so many rows.
        By default the average begins again whenever it predicts worse than the last iterate, so it follows data
        that drift. A constant rate has none by default.
    max_iter : int, optional
        Epochs.
    tol : float or None
        The certified excess over the least objective, as a share of it. None runs all epochs, and certifies nothing.
    shuffle : bool
    random_state : int, optional
        None is a fixed seed.
    warm_start, n_jobs, verbose
    early_stopping, validation_fraction, n_iter_no_change
        Ignored.

    Attributes
    ----------
    coef_, intercept_, result_, n_iter_, t_

    Examples
    --------
    >>> from fastreg import SGDRegressor
    >>> X = np.linspace(50, 250, 1000)[:, None]
    >>> SGDRegressor().fit(X, 3 * X[:, 0] + 7).coef_.round(2)
    array([3.])
    """

    loss: str = "squared_error"

    _multi_output = False

    def _loss(self) -> Loss:
        name = arguments.choice("loss", self.loss, _REGRESSION_LOSSES)
        if name == "squared_error":
            return SQUARED_LOSS
        if name == "huber":
            return Band(0.0, 1.0, arguments.positive("epsilon", self.epsilon))
        epsilon = arguments.number("epsilon", self.epsilon)
        return Band(epsilon, steepest=1.0) if name == "epsilon_insensitive" else Band(epsilon, 2.0)

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Fit to X and y, or to a `stream` passed as X, from `coef_init` and `intercept_init` if they are given."""
        source, settings = self._training(X, y, sample_weight).source(""), settings_of(self)
        targets = Targets.of(source, settings.loss)
        penalty = settings.penalty.times(targets.n_samples)  # the mean is over rows, as in scikit-learn
        problem = Problem(Training(source), settings.loss, penalty, settings.fit_intercept, targets)
        return self._learn(source, EMPTY, [problem], settings, (coef_init, intercept_init))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one epoch over these rows, from `coef_` as it stands."""
        return self._update(self._training(X, y, sample_weight).source(""), EMPTY, 1)


@dataclass(eq=False, repr=False)
class SGDClassifier(OnlineModel, LinearClassifier):
    """Minimise the mean loss + alpha·penalty by averaged minibatch SGD; one class against the rest past two.

    Parameters
    ----------
    loss : "hinge", "log_loss", "squared_hinge" or "modified_huber"
        Only "log_loss" and "modified_huber" give `predict_proba`.
    class_weight : dict or "balanced", optional

    The other parameters and the attributes are those of `SGDRegressor`, with ``classes_``.

    Examples
    --------
    >>> from fastreg import SGDClassifier
    >>> X = np.linspace(50, 250, 1000)[:, None]
    >>> SGDClassifier(alpha=1.0).fit(X, X[:, 0] > 150).predict([[100], [200]])
    array([False,  True])
    """

    loss: str = "hinge"
    _: KW_ONLY
    class_weight: Any = None

    def _loss(self) -> Loss:
        return _CLASS_LOSSES[arguments.choice("loss", self.loss, _CLASS_LOSSES)]

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X."""
        training, settings = self._labelled(self._training(X, y, sample_weight)), settings_of(self)
        penalty = settings.penalty.times(training.n_samples)  # the mean is over rows, as in scikit-learn
        problems = [training.problem(k, settings.loss, penalty, settings.fit_intercept) for k in training.positives()]
        factors = np.ones(training.classes.size) if training.factors is None else training.factors
        initial = coef_init, intercept_init
        return self._learn(training.numbered(), factors, problems, settings, initial, classes_=training.classes)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one epoch over these rows, from `coef_` as it stands. The first call must list all the `classes`."""
        known = vars(self).get("classes_")
        if classes is not None and not (known is not None and np.array_equal(classes, known)):
            if known is not None and not np.array_equal(np.unique(classes), known):
                raise ValueError(
                    f"classes={classes!r} is not the same as on the first call to partial_fit: {known.tolist()}."
                )
            known = np.unique(classes)
        if known is None or known.size < 2:
            raise ValueError("classes must be passed on the first call to partial_fit, and list at least 2 labels.")
        if isinstance(self.class_weight, str):
            raise ValueError("partial_fit cannot know the classes' shares: pass class_weight as a dict.")
        ones = np.ones(known.size)
        factors = class_factors(self.class_weight, known, ones)
        source = self._open(X, y, sample_weight).map(partial(class_numbers, known))
        scores = 1 if known.size == 2 else known.size
        return self._update(source, ones if factors is None else factors, scores, classes_=known)

    def _require_probabilities(self) -> None:
        if self.loss not in ("log_loss", "modified_huber"):
            raise UnavailableError(f"Probabilities need loss='log_loss' or 'modified_huber', not {self.loss!r}.")

    @property
    def predict_proba(self) -> Any:
        """``predict_proba(X)``: the probability of each class; past two classes, those against the rest, normalised."""
        self._require_probabilities()
        return self._probabilities

    @property
    def predict_log_proba(self) -> Any:
        self._require_probabilities()
        return self._log_probabilities

    def _logits(self, X: Any) -> np.ndarray:
        """Scores whose softmax is the probabilities."""
        scores = self._scores(X)
        if self.loss == "log_loss":
            return scores if scores.shape[1] == 1 else -np.logaddexp(0.0, -scores)
        shares = (np.clip(scores, -1, 1) + 1) / 2  # Zadrozny and Elkan (2002)
        if shares.shape[1] == 1:
            shares = np.hstack([1 - shares, shares])
        shares[~shares.any(axis=1)] = 1.0
        with np.errstate(divide="ignore"):
            return np.log(shares)

    @lazy_on_dask
    def _probabilities(self, X: Any) -> np.ndarray:
        return probabilities(self._logits(X), self.n_jobs)

    @lazy_on_dask
    def _log_probabilities(self, X: Any) -> np.ndarray:
        return log_probabilities(self._logits(X))
