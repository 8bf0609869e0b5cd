"""`SGDRegressor` and `SGDClassifier`."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.vectors import flatten_column
from fastreg.models.base import LinearRegressor, Sparsifiable, lazy_on_dask
from fastreg.models.classifier import LinearClassifier, probabilities
from fastreg.models.labels import Labelled, Tally, class_factors
from fastreg.models.options import l1_share
from fastreg.models.reporting import Reporting
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.hinge import Hinge, SquaredHinge
from fastreg.problem.losses.logistic import Logistic
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Control
from fastreg.problem.result import stack
from fastreg.problem.rows import Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError, listing
from fastreg.selection.metrics import log_probabilities
from fastreg.solvers.sgd.learner import Learner, Settings
from fastreg.solvers.sgd.solve import fit_sgd, update_sgd

_SCHEDULES = ("robbins_monro", "constant", "invscaling", "optimal", "adaptive")


@dataclass(eq=False, repr=False)
class _SGD(Reporting):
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

    _losses: ClassVar[dict[str, Loss]]
    _needs_memory = True  # to mix rows that are sorted
    __saved__: ClassVar[dict[str, str]] = {"learners": "_learners"}
    _estimates = (
        "SGD stops near the optimum, and keeps no Hessian. "
        "For inference, use LinearRegression or LogisticRegression(C=inf)."
    )

    def _settings(self) -> Settings:
        schedule = arguments.choice("learning_rate", self.learning_rate, _SCHEDULES)
        if schedule == "invscaling":
            kappa = 0.25 if self.power_t is None else arguments.number("power_t", self.power_t, 0, 1, ends="[]")
        elif (
            schedule == "robbins_monro" and self.power_t is not None
        ):  # the rates must sum to infinity, and their squares must not
            kappa = arguments.number("power_t", self.power_t, 0.5, 1, ends="(]")
        else:
            kappa = 0.0 if schedule == "constant" else 0.6
        share, alpha = l1_share(self.penalty, self.l1_ratio), arguments.number("alpha", self.alpha)
        l1, l2 = (0.0, 0.0) if share is None else (alpha * share, alpha * (1 - share))
        eta0 = None if self.eta0 is None else arguments.number("eta0", self.eta0)
        average = schedule != "constant" if self.average is None else self.average
        average = average if isinstance(average, (bool, np.bool_)) else arguments.integer("average", average, 0)
        return Settings(
            self._losses[arguments.choice("loss", self.loss, self._losses)],
            Penalty(l1, l2, standardize=arguments.flag("standardize", self.standardize), averaged=True),
            arguments.flag("fit_intercept", self.fit_intercept),
            schedule,
            None if schedule == "optimal" else eta0,
            kappa,
            None if self.tau is None else arguments.positive("tau", self.tau),
            None if self.batch_size is None else arguments.integer("batch_size", self.batch_size),
            average - 1.0 if average else math.inf,
            arguments.flag("shuffle", self.shuffle),
        )

    def _sgd_control(self) -> Control:
        max_iter = None if self.max_iter is None else arguments.integer("max_iter", self.max_iter)
        return Control(-1.0 if self.tol is None else arguments.number("tol", self.tol), max_iter, bool(self.verbose))

    def _run(self, sources: Iterable[Source], count: int, rows: Source, update: bool, **state: Any) -> Self:
        """Fit each of `count` scores; or, to `update`, take one more epoch."""
        settings = self._settings()
        control = self._sgd_control()
        rng = arguments.generator(self.random_state)
        head = rows.head()
        earlier: list[Learner | None] = [None] * count
        if update and self.__sklearn_is_fitted__():
            self._check_columns(head.n_features, head.names)
            earlier = self.__dict__["_learners"]
            head = head.replace(X=head.design, names=self.__dict__.get("feature_names_in_"))
            rng = np.random.default_rng([int(rng.integers(1 << 31)), int(self.__dict__["t_"])])
        previous = self._previous((count, head.n_features))
        starts = [None] * count if previous is None else list(zip(*previous, strict=True))
        fits = [
            update_sgd(source, settings, learner, rng, start)
            if update
            else fit_sgd(source, settings, control, rng, start)
            for source, learner, start in zip(sources, earlier, starts, strict=True)
        ]
        solution, learners = stack([fit[0] for fit in fits]), [fit[1] for fit in fits]
        seen = 1.0 + max(learner.rows_seen for learner in learners)
        return self._store(
            solution, not self._labels, head.names, intercept_=solution.intercept, t_=seen, _learners=learners, **state
        )


@dataclass(eq=False, repr=False)
class SGDRegressor(Sparsifiable, _SGD, LinearRegressor):
    """Minimise the mean of ½·(y − Xw − b)², + alpha·penalty, by averaged minibatch SGD.

    Each column gets a step that suits its scale, so raw columns need no scaler. Memory does not grow with N.

    Parameters
    ----------
    loss : "squared_error"
    penalty : "l2", "l1", "elasticnet" or None
        ‖w‖²/2, ‖w‖₁, or `l1_ratio` of the second and the rest of the first.
    alpha, l1_ratio : float
    fit_intercept, standardize : bool
    batch_size : int, optional
        By default 32, or an eighth of the rows.
    learning_rate : "robbins_monro", "constant" or "invscaling"
        The first is α₀ / (tau + t)^power_t at batch t; "optimal" and "adaptive" mean it too. The last is
        scikit-learn's eta0 / rows^power_t for each row, capped where it would be unstable.
    eta0 : float, optional
        The first rate, α₀ / tau^power_t, on the mean gradient of standardised columns. By default half the
        largest stable one.
    power_t : float in (0.5, 1], default 0.6
    tau : float, optional
        By default the number of batches in 100,000 rows.
    average : bool or int, optional
        Report the average of the iterates, each weighted by its age; a number begins after so many rows.
        By default on, except at a constant rate, which is for following data that drift.
    max_iter : int, optional
        Epochs.
    tol : float or None
        Stop when the last half of the work changed the objective by less than this share. None runs all epochs.
    shuffle : bool
    random_state : int, optional
        None is a fixed seed.
    warm_start, n_jobs, verbose
    early_stopping, validation_fraction, n_iter_no_change, epsilon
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

    _losses: ClassVar[dict[str, Loss]] = {"squared_error": SQUARED_LOSS}
    _multi_output = False

    def _one_target(self, X: Any, y: Any, sample_weight: Any, update: bool) -> Self:
        source = self._open(X, y, sample_weight)
        head = source.head()
        if head.y.shape[1] > 1:
            raise ValueError(
                f"SGDRegressor fits one target, but y has {head.y.shape[1]} columns. Fit a model for each."
            )
        if not head.flat:
            flatten_column(head.y)
        return self._run([source], 1, source, update)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and y, or to a `stream` passed as X."""
        return self._one_target(X, y, sample_weight, False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one epoch over these rows, from where the last call left off."""
        return self._one_target(X, y, sample_weight, True)


@dataclass(eq=False, repr=False)
class SGDClassifier(_SGD, LinearClassifier):
    """Minimise the mean loss + alpha·penalty by averaged minibatch SGD; one class against the rest past two.

    Parameters
    ----------
    loss : "hinge", "log_loss" or "squared_hinge"
        Only "log_loss" gives `predict_proba`.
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

    _losses: ClassVar[dict[str, Loss]] = {"hinge": Hinge(), "log_loss": Logistic(), "squared_hinge": SquaredHinge()}

    def _each_class(self, training: Labelled, update: bool) -> Self:
        sources = (training.encoded(k) for k in training.positives())
        return self._run(sources, len(training.positives()), training.rows, update, classes_=training.classes)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and labels y of any type, or to a `stream` passed as X."""
        return self._each_class(self._labelled(X, y, sample_weight), False)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one epoch over these rows. The first call must list all the `classes`."""
        known = self.__dict__.get("classes_", None if classes is None else np.unique(classes))
        if known is None or known.size < 2:
            raise ValueError("classes must be passed on the first call to partial_fit, and list at least 2 labels.")
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call to partial_fit: {known.tolist()}."
            )
        if isinstance(self.class_weight, str):
            raise ValueError("partial_fit cannot know the classes' shares: pass class_weight as a dict.")
        source = self._open(X, y, sample_weight)
        if unknown := [
            repr(label) for label in source.reduce(Tally.of).classes.tolist() if label not in known.tolist()
        ]:
            raise ValueError(f"y has the labels {listing(unknown)}, which are not among classes.")
        ones = np.ones(known.size)
        return self._each_class(Labelled(source, known, ones, 0, class_factors(self.class_weight, known, ones)), True)

    def _require_log_loss(self) -> None:
        if self.loss != "log_loss":
            raise UnavailableError(f"Probabilities need loss='log_loss', not {self.loss!r}.")

    @property
    def predict_proba(self) -> Any:
        """``predict_proba(X)``: the probability of each class; past two classes, those against the rest, normalised."""
        self._require_log_loss()
        return self._probabilities

    @property
    def predict_log_proba(self) -> Any:
        self._require_log_loss()
        return self._log_probabilities

    def _logits(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return scores if scores.shape[1] == 1 else -np.logaddexp(0.0, -scores)

    @lazy_on_dask
    def _probabilities(self, X: Any) -> np.ndarray:
        return probabilities(self._logits(X), self.n_jobs)

    @lazy_on_dask
    def _log_probabilities(self, X: Any) -> np.ndarray:
        return log_probabilities(self._logits(X))
