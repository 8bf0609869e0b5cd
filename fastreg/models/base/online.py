"""Models that keep an `OnlineLearner`. Their `coef_` is built when it is read, and obeyed if it is changed."""

import copy
import math
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fastreg.design.inputs import is_sparse, require_finite
from fastreg.kernels.sgd.online import ROWS
from fastreg.models.base.linear import LinearModel, densify, sparsify
from fastreg.models.base.sgd_settings import seed_of, settings_of
from fastreg.problem.losses.base import Loss
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Result
from fastreg.problem.rows import Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.solvers.sgd.settings import Settings
from fastreg.solvers.sgd.update import update

_UNCERTIFIED = Certificate("none", math.inf, 0.0)
_ONE_PASS = "partial_fit takes one epoch over its rows, and certifies nothing."
_BUILT = ("coef_", "intercept_")


class _Built:
    """An attribute that is made from the learner when it is first read. One that is assigned takes its place."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if (learner := vars(model).get("_learner")) is None:
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {self.name!r}")
        if self.name not in (read := model._read):
            if self.name == "intercept_":
                read[self.name] = learner.intercepts()
            else:
                read[self.name] = learner.coefficients() if model._labels else learner.coefficients()[0]
        return read[self.name]


@dataclass(eq=False, repr=False)
class OnlineModel(LinearModel):
    """The arguments of SGD, and the learner that a fitted model keeps."""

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
    sparsify = sparsify
    densify = densify
    coef_ = _Built()  # type: ignore[assignment]
    intercept_ = _Built()
    if TYPE_CHECKING:  # these are state, and no arguments
        _learner: OnlineLearner = field(init=False)
        _read: dict[str, np.ndarray] = field(init=False)  # those of the two that have been built since the last step
    __saved__: ClassVar[dict[str, str]] = {"learner": "_learner", "learners": "_learners"}

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _learn(
        self, source: Source, class_weights: np.ndarray, problems: list[Problem], settings: Settings,
        initial: tuple[Any, Any], **state: Any,
    ) -> Self:  # fmt: skip
        """`problems` has one for each score, and `initial` the user's coefficients and intercepts to start from."""
        from fastreg.solvers.sgd.solve import Task, fit_sgd  # which partial_fit need not import

        max_iter = None if self.max_iter is None else arguments.integer("max_iter", self.max_iter)
        control = Control(-1.0 if self.tol is None else arguments.number("tol", self.tol), max_iter, bool(self.verbose))
        head = source.head()
        shape = len(problems), head.n_features
        start = self._previous()
        start = start if start and start[0].shape == shape else None
        if initial[0] is not None or initial[1] is not None:
            start = self._checked_start("coef_init", *initial, shape)
        task = Task(source, class_weights, problems)
        solution, learner, rows = fit_sgd(task, settings, control, seed_of(self), start)
        return self._keep(
            learner,
            solution.result,
            solution.warnings,
            t_=1 + rows,
            _had_offset=head.has_offset,
            feature_names_in_=head.names,
            **state,
        )

    def _update(self, source: Source, class_weights: np.ndarray, scores: int, **state: Any) -> Self:
        settings, head, held = settings_of(self), source.head(), vars(self)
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
        learner = update(learner, source, settings, class_weights, seed_of(self))
        seen = held.get("t_", 1.0) + float(learner.clock[ROWS] - rows_before)
        result = Result("sgd", False, 1, _UNCERTIFIED, _ONE_PASS)
        return self._keep(learner, result, [], t_=seen, feature_names_in_=names, **state)

    def _was_changed(self) -> bool:
        """Whether the user has given it other coefficients than the learner's, by assignment or in place."""
        held = self._read | vars(self)
        if "intercept_" in held and np.any(held["intercept_"] != self._learner.intercepts()):
            return True
        return "coef_" in held and not np.array_equal(self._weights()[0], self._learner.coefficients())

    def _resumed(self) -> OnlineLearner:
        """The learner to go on with. It is the model's own unless the coefficients were changed."""
        if not self._was_changed():
            return self._learner
        learner = self._learner.copy()
        learner.place(*self._checked_start("coef_", *self._weights(), (learner.classes, learner.n_columns)))
        return learner

    def _checked_start(
        self, name: str, coef: Any, intercept: Any, shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """`name` is that of the coefficients. Either part may be None, for zeros."""
        coef = np.zeros(shape) if coef is None else np.array(coef, np.float64, ndmin=2)
        intercept = np.zeros(shape[0]) if intercept is None else np.array(intercept, np.float64, ndmin=1)
        other = name.replace("coef", "intercept")
        if coef.shape != shape:
            raise ValueError(f"Provided {name} does not match dataset: its shape is {coef.shape}, and not {shape}.")
        if intercept.shape != shape[:1]:
            raise ValueError(
                f"Provided {other} does not match dataset: its shape is {intercept.shape}, not {shape[:1]}."
            )
        require_finite(name, coef)
        require_finite(other, intercept[:, None])
        return coef, intercept

    def _keep(self, learner: OnlineLearner, result: Result, warnings: list[Warning], **state: Any) -> Self:
        for warning in warnings:
            warn(warning)
        for name in _BUILT:
            vars(self).pop(name, None)
        return self._commit(
            {
                "_learner": learner,
                "_read": {},
                "n_features_in_": learner.n_columns,
                "result_": result,
                "n_iter_": result.n_iter,
                **state,
            }
        )

    def _linear_scores(self, X: Any) -> np.ndarray:
        """A few sparse rows read only their own columns, so that predicting between updates stays cheap."""
        unread = "_learner" in vars(self) and "coef_" not in vars(self) and "coef_" not in self._read
        few = unread and is_sparse(X) and X.nnz < X.shape[-1]
        if not few:
            return super()._linear_scores(X)
        design, names = self._design(X)
        rows = design.matrix.tocsr()
        own = type(rows)((rows.data, np.arange(rows.nnz), rows.indptr), shape=(rows.shape[0], max(rows.nnz, 1)))
        scores = own @ self._learner.coefficients_of(rows.indices if rows.nnz else np.zeros(1, int)) + self.intercept_
        if not np.isfinite(scores).all():
            require_finite("X", design, names)
        return scores

    def _for_dask(self, X: Any) -> Self:
        twin = super()._for_dask(X)
        twin.coef_, twin.intercept_ = copy.copy(self.coef_), copy.copy(self.intercept_)
        vars(twin).pop("_learner", None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Without the coefficients, if the learner can build them again."""
        state = vars(self).copy()
        state.pop("_checked", None)
        if "_learner" in state:
            state = self._read | state | {"_read": {}}
            if not (is_sparse(state.get("coef_")) or self._was_changed()):
                for name in _BUILT:
                    state.pop(name, None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._migrate()

    def __copy__(self) -> Self:
        """With a learner of its own, which `partial_fit` changes in place."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        if "_learner" in vars(self):
            twin._learner, twin._read = self._learner.copy(), self._read.copy()
        return twin

    @classmethod
    def __restore__(cls, params: dict[str, Any], state: dict[str, Any]) -> Self:
        model = super().__restore__(params, state)
        model._migrate()
        if "_learner" in vars(model) and model._learner.n_columns != model.n_features_in_:
            raise ValueError("its SGD state has another number of columns")
        return model

    def _migrate(self) -> None:
        if "_learner" in vars(self) or "_learners" in vars(self):
            self._read = {}
        if "_learners" in vars(self):
            from fastreg.saving.retired import migrated

            self._learner = migrated(vars(self).pop("_learners"), settings_of(self))
            self._fitted = (*vars(self).get("_fitted", ()), "_learner")
