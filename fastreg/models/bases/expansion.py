"""What the bases share: scikit-learn's transformer protocol, and expansion a block of rows at a time."""

from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.inputs import as_design, column_names, require_same_names
from fastreg.design.vectors import NO_WEIGHT, as_weights
from fastreg.models.base.model import Model
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Mapped, Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.estimator import clone

MOST_TERMS = 20_000  # a larger expansion is refused, since its Gram matrix alone would take over 3 GB
_BLOCK_VALUES = 1 << 19  # values of the expansion that are made at a time, so that memory does not grow with the rows
_WHOLE_VALUES = 1 << 21  # an expansion this small is made once and kept for the fit


class Expansion(Model):
    _learns: ClassVar[bool]  # whether it depends on the training rows, and so must be fitted in each fold
    _term_names: np.ndarray
    __saved__: ClassVar[dict[str, str]] = {"term_names": "_term_names", "output": "_sklearn_output_config"}

    def _learn(self, source: Source, model: Any) -> dict[str, Any]:
        """The fitted state, for `model` to be fitted on the terms; None if that is unknown."""
        raise NotImplementedError

    def _name_terms(self, names: list[str]) -> list[str]:
        raise NotImplementedError

    def _terms(self, data: Rows, columns: np.ndarray) -> np.ndarray:
        """Terms × rows, from the finite float64 `columns`, D × rows."""
        raise NotImplementedError

    def _term_slopes(self, columns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The derivatives of `_terms`, where the `columns` change at the rates `slopes`."""
        raise NotImplementedError

    def _jumps_along(self, data: Rows, slopes: Rows) -> bool:
        """Whether some term is a step function of a column that changes."""
        return False

    def _fit_source(self, source: Source, model: Any) -> Self:
        state = self._learn(source, model)
        head = source.head()
        fitted = clone(self)._commit({**state, "n_features_in_": head.n_features, "feature_names_in_": head.names})
        names = np.array(fitted._name_terms(fitted._names()), dtype=object)
        return self._commit(
            {**state, "n_features_in_": head.n_features, "feature_names_in_": head.names, "_term_names": names}
        )

    def _for(self, source: Source, model: Any) -> Self:
        return clone(self)._fit_source(source, model)

    @property
    def _block_rows(self) -> int:
        return max(
            min(4 * self._term_names.size, 2048), _BLOCK_VALUES // max(self._term_names.size, self.n_features_in_)
        )

    def _expand_block(self, data: Rows) -> Rows:
        columns = np.array(data.design.dense().T, dtype=np.float64, order="C")
        if not np.isfinite(columns).all():
            data.require_finite()
        with np.errstate(all="ignore"):
            expanded = data.replace(X=self._terms(data, columns).T, names=self._term_names)
        expanded.single_precision = False
        return expanded

    def _expand_slopes(self, data: Rows, slopes: Rows) -> Rows:
        columns, rates = (np.array(each.design.dense().T, dtype=np.float64, order="C") for each in (data, slopes))
        return slopes.replace(X=self._term_slopes(columns, rates).T)

    def _expand(self, source: Source) -> Source:
        """The same rows with the terms as their columns. A large expansion never exists whole."""
        if isinstance(source, Rows) and (
            source.n_rows * self._term_names.size <= _WHOLE_VALUES or source.n_rows < self._term_names.size
        ):
            return self._expand_block(source)
        return Mapped(source, self._expand_block, self._block_rows)

    def _blocks(self, X: Any) -> Any:
        """The terms of new rows, a block at a time."""
        design, names = self._design(X)
        data = Rows(design, np.empty((design.shape.rows, 0)), NO_WEIGHT, names)
        return (self._expand_block(block).design.dense() for block in data.blocks(self._block_rows))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the columns of X. y is ignored."""
        design = as_design(X)
        data = Rows(design, np.zeros(design.shape.rows), as_weights(sample_weight, design.shape.rows), column_names(X))
        data.require_finite()
        if data.weight_sum == 0:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return self._fit_source(data, None)

    def transform(self, X: Any) -> Any:
        """The N × terms matrix, with no constant column."""
        terms = np.vstack(list(self._blocks(X)))
        output = self.__dict__.get("_sklearn_output_config", {}).get("transform", "default")
        if output == "default":
            return terms
        frames, names = __import__(output), list(self._term_names)
        return (
            frames.DataFrame(terms, schema=names, orient="row")
            if output == "polars"
            else frames.DataFrame(terms, getattr(X, "index", None) if hasattr(X, "iloc") else None, names)
        )

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return a "pandas" or "polars" frame, or the "default" array."""
        if transform is not None:
            self._sklearn_output_config = {
                "transform": arguments.choice("transform", transform, ("default", "pandas", "polars"))
            }
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the terms."""
        self._require_fitted()
        if input_features is None:
            return self._term_names.copy()
        if len(input_features) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to the {self.n_features_in_} features.")
        require_same_names(self.__dict__.get("feature_names_in_"), np.asarray(input_features, dtype=object))
        return np.array(self._name_terms([str(name) for name in input_features]), dtype=object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags, tags.input_tags.sparse = TransformerTags(), True
        return tags


def require_few(terms: int, advice: str) -> None:
    if terms > MOST_TERMS:
        shown = f"{terms:,}" if terms < 1e15 else f"about 1e{len(str(terms)) - 1}"
        raise ValueError(f"This basis would have {shown} terms, and the limit is {MOST_TERMS:,}. {advice}")
