"""Models that keep an `OnlineLearner`. Their `coef_` is built when it is read, and obeyed if it is changed."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.inputs import is_sparse, require_finite
from fastreg.models.base.reporting import Reporting
from fastreg.problem.result import Result
from fastreg.runtime.errors import warn
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.solvers.sgd.settings import Settings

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


class OnlineModel(Reporting):
    coef_: Any = _Built()
    intercept_: Any = _Built()
    _learner: OnlineLearner
    _read: dict[str, np.ndarray]  # those of the two that have been built since the last step
    __saved__: ClassVar[dict[str, str]] = {"learner": "_learner", "learners": "_learners"}

    def _settings(self) -> Settings:
        raise NotImplementedError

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

            self._learner = migrated(vars(self).pop("_learners"), self._settings())
            self._fitted = (*vars(self).get("_fitted", ()), "_learner")
