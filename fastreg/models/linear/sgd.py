"""`SGDRegressor` and `SGDClassifier`."""

import math
import operator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.vectors import flatten_column
from fastreg.kernels.sgd.online import ROWS
from fastreg.models.base.classifier import LinearClassifier, probabilities
from fastreg.models.base.labels import class_factors, class_numbers
from fastreg.models.base.model import LinearRegressor, Sparsifiable, lazy_on_dask
from fastreg.models.base.online import OnlineModel
from fastreg.models.base.options import l1_share
from fastreg.problem.losses.band import Band
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.hinge import Hinge, ModifiedHuber, SquaredHinge
from fastreg.problem.losses.logistic import Logistic
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control, Problem, Targets
from fastreg.problem.result import Certificate, Result
from fastreg.problem.rows import Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.selection.metrics import log_probabilities
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.solvers.sgd.settings import Settings
from fastreg.solvers.sgd.update import update

_SETTINGS_OF = operator.attrgetter(
    "loss", "epsilon", "penalty", "alpha", "l1_ratio", "fit_intercept", "standardize", "batch_size", "learning_rate",
    "eta0", "power_t", "tau", "average", "shuffle",
)  # fmt: skip
_UNCERTIFIED = Certificate("none", math.inf, 0.0)
_ONE_PASS = "partial_fit takes one epoch over its rows, and certifies nothing."
_REGRESSION_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
_CLASS_LOSSES = {
    "hinge": Hinge(),
    "log_loss": Logistic(),
    "squared_hinge": SquaredHinge(),
    "modified_huber": ModifiedHuber(),
}
_SCHEDULES = ("robbins_monro", "constant", "invscaling", "optimal", "adaptive")


@dataclass(eq=False, repr=False)
class _SGD(OnlineModel):
    loss: str = ""
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    standardize: bool = False
    batch_size: int | None = None
    learning_rate: str = "robbins_monro"
    eta0: float | None = None
    power_t: float | None = None
    tau: float | None = None
    average: bool | int | None = None
    max_iter: int | None = None
    tol: float | None = 1e-3
    shuffle: bool = True
    random_state: Any = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    epsilon: float = 0.1

    _needs_memory = True  # to mix rows that are sorted
    _estimates = (
        "SGD stops near the optimum, and keeps no Hessian. "
        "For inference, use LinearRegression or LogisticRegression(C=inf)."
    )

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _decay(self, schedule: str) -> float:
        """The power κ in the rate."""
        if schedule == "constant":
            return 0.0
        if schedule == "invscaling":
            return 0.25 if self.power_t is None else arguments.number("power_t", self.power_t, 0, 1, ends="[]")
        if schedule == "robbins_monro" and self.power_t is not None:
            # The rates must sum to infinity, and their squares must not.
            return arguments.number("power_t", self.power_t, 0.5, 1, ends="(]")
        return 0.6

    def _average_from(self, schedule: str) -> float | None:
        if self.average is None:
            return math.inf if schedule == "constant" else None
        flag = isinstance(self.average, (bool, np.bool_))
        first_row = int(self.average) if flag else arguments.integer("average", self.average, 0)
        return first_row - 1.0 if first_row else math.inf

    def _settings(self) -> Settings:
        """Checked again only when an argument is another object, as checking takes longer than a small update."""
        given, (earlier, settings) = _SETTINGS_OF(self), vars(self).get("_checked", ((), None))
        if settings is None or not all(map(operator.is_, given, earlier)):
            settings = self._new_settings()
            self._checked = given, settings
        return settings

    def _new_settings(self) -> Settings:
        schedule = arguments.choice("learning_rate", self.learning_rate, _SCHEDULES)
        share, alpha = l1_share(self.penalty, self.l1_ratio), arguments.number("alpha", self.alpha)
        l1, l2 = (0.0, 0.0) if share is None else (alpha * share, alpha * (1 - share))
        eta0 = None if self.eta0 is None else arguments.number("eta0", self.eta0)
        return Settings(
            self._loss(),
            Penalty(l1, l2, standardize=arguments.flag("standardize", self.standardize)),
            arguments.flag("fit_intercept", self.fit_intercept),
            schedule,
            None if schedule == "optimal" else eta0 or None,
            self._decay(schedule),
            None if self.tau is None else arguments.positive("tau", self.tau),
            None if self.batch_size is None else arguments.integer("batch_size", self.batch_size),
            self._average_from(schedule),
            arguments.flag("shuffle", self.shuffle),
        )

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, int | np.integer):
            return arguments.integer("random_state", self.random_state or 0, 0) << 32
        return int(arguments.generator(self.random_state).integers(1 << 62))

    def _fit(
        self, source: Source, class_weights: np.ndarray, problems: list[Problem], settings: Settings,
        initial: tuple[Any, Any], **state: Any,
    ) -> Self:  # fmt: skip
        """`problems` has one for each score, and `initial` the user's coefficients and intercepts to start from."""
        from fastreg.solvers.sgd.solve import Task, fit_sgd  # which partial_fit need not import

        max_iter = None if self.max_iter is None else arguments.integer("max_iter", self.max_iter)
        control = Control(-1.0 if self.tol is None else arguments.number("tol", self.tol), max_iter, bool(self.verbose))
        head = source.head()
        shape = len(problems), head.n_features
        start = self._previous(shape)
        if initial[0] is not None or initial[1] is not None:
            start = self._checked_start("coef_init", *initial, shape)
        task = Task(source, class_weights, problems)
        solution, learner, rows = fit_sgd(task, settings, control, self._seed(), start)
        return self._keep(
            learner, solution.result, solution.warnings, t_=1 + rows, feature_names_in_=head.names, **state
        )

    def _update(self, source: Source, class_weights: np.ndarray, scores: int, **state: Any) -> Self:
        settings, head, held = self._settings(), source.head(), vars(self)
        if self.__sklearn_is_fitted__():
            self._check_columns(head.n_features, head.names)
            learner, names = self._resumed(), held.get("feature_names_in_")
        else:
            learner = OnlineLearner.empty(head.n_features, scores, settings.plan(1, guarded=True, restarts=True))
            names = head.names
            if "coef_" in held or "intercept_" in held:
                shape = scores, head.n_features
                learner.place(*self._checked_start("coef_", held.get("coef_"), held.get("intercept_"), shape))
        rows_before = learner.clock[ROWS]
        learner = update(learner, source, settings, class_weights, self._seed())
        seen = held.get("t_", 1.0) + float(learner.clock[ROWS] - rows_before)
        result = Result("sgd", False, 1, _UNCERTIFIED, _ONE_PASS)
        return self._keep(learner, result, [], t_=seen, feature_names_in_=names, **state)


@dataclass(eq=False, repr=False)
class SGDRegressor(Sparsifiable, _SGD, LinearRegressor):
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

    def _one_target(self, X: Any, y: Any, sample_weight: Any) -> Source:
        source = self._open(X, y, sample_weight)
        head = source.head()
        if head.y.shape[1] > 1:
            raise ValueError(
                f"SGDRegressor fits one target, but y has {head.y.shape[1]} columns. Fit a model for each."
            )
        if not head.flat:
            flatten_column(head.y)
        return source

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Fit to X and y, or to a `stream` passed as X, from `coef_init` and `intercept_init` if they are given."""
        source, settings = self._one_target(X, y, sample_weight), self._settings()
        targets = Targets.of(source, settings.loss)
        penalty = settings.penalty.times(targets.n_samples)  # the mean is over rows, as in scikit-learn
        problem = Problem(Training(source), settings.loss, penalty, settings.fit_intercept, targets)
        return self._fit(source, EMPTY, [problem], settings, (coef_init, intercept_init))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one epoch over these rows, from `coef_` as it stands."""
        return self._update(self._one_target(X, y, sample_weight), EMPTY, 1)


@dataclass(eq=False, repr=False)
class SGDClassifier(_SGD, LinearClassifier):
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
        training, settings = self._labelled(X, y, sample_weight), self._settings()
        penalty = settings.penalty.times(training.n_samples)  # the mean is over rows, as in scikit-learn
        problems = [training.problem(k, settings.loss, penalty, settings.fit_intercept) for k in training.positives()]
        factors = np.ones(training.classes.size) if training.factors is None else training.factors
        initial = coef_init, intercept_init
        return self._fit(training.numbered(), factors, problems, settings, initial, classes_=training.classes)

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
