"""`Basis`: chosen functions of chosen columns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastreg.design.differences import differentiate, has_jump
from fastreg.design.functions import DERIVATIVES, FUNCTIONS, chained
from fastreg.models.bases.expansion import Expansion, require_few
from fastreg.problem.rows import Rows, Source
from fastreg.runtime import arguments
from fastreg.runtime.errors import column_label


@dataclass(eq=False, repr=False)
class Basis(Expansion):
    """Apply functions to columns. Only the terms asked for are made: add "identity" to keep a column itself.

    Parameters
    ----------
    functions : list
        Each is a function, or a pair ``(function, columns)``. A function is a callable on a vector, or one of
        "identity", "square", "cube", "sqrt", "cbrt", "abs", "reciprocal", "exp", "log", "log2", "log10",
        "log1p", "sin", "cos", "tan", "tanh" and "arctan". Only those can be saved.
    columns : list of numbers or names, optional
        For the functions that name none; by default all.

    Examples
    --------
    >>> from fastreg import Basis
    >>> basis = Basis(["identity", ("sqrt", [1])])
    >>> basis.fit_transform([[-1.0, 4.0]]), basis.get_feature_names_out().tolist()
    (array([[-1.,  4.,  2.]]), ['x0', 'x1', 'sqrt(x1)'])
    """

    functions: Any = ("identity",)
    columns: Any = None

    _learns = False
    __saved__: ClassVar[dict[str, str]] = {**Expansion.__saved__, "pairs": "_pairs"}

    def _learn(self, source: Source, model: Any) -> dict[str, Any]:
        if not isinstance(self.functions, (list, tuple)) or not self.functions:
            raise TypeError(f"functions must be a non-empty list, such as ['identity', 'log'], not {self.functions!r}.")
        head, pairs = source.head(), []
        for item in self.functions:
            function, columns = item if isinstance(item, (list, tuple)) and len(item) == 2 else (item, self.columns)
            if not callable(function):
                arguments.choice("A function", function, FUNCTIONS)
            pairs += [(function, column) for column in _positions(columns, head)]
        require_few(len(pairs), "Choose fewer columns.")
        return {"_pairs": pairs}

    def _name_terms(self, names: list[str]) -> list[str]:
        return [
            names[j] if function == "identity" else f"{_label(function)}({names[j]})"
            for function, j in self.__dict__["_pairs"]
        ]

    def _terms(self, data: Rows, columns: np.ndarray) -> np.ndarray:
        out = np.empty((self._term_names.size, data.n_rows))
        for term, (function, j) in zip(out, self.__dict__["_pairs"], strict=True):
            values = np.asarray(function(columns[j].copy()) if callable(function) else FUNCTIONS[function](columns[j]))
            column = column_label(j, self.__dict__.get("feature_names_in_"))
            if values.shape != term.shape or values.dtype.kind not in "fiub":
                raise ValueError(
                    f"{_label(function)} must return one real number for each row, but did not for column {column}."
                )
            term[:] = values
            if not np.isfinite(term).all():
                outside = ~np.isfinite(term) & (data.weights > 0)
                if outside.any():
                    row = int(outside.argmax())
                    raise ValueError(
                        f"Column {column} has {columns[j, row]:g} at row {data.first_row + row}, which is outside the "
                        f"domain of {_label(function)}."
                    )
                term[~np.isfinite(term)] = 0.0
        return out

    def _term_slopes(self, columns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        out = np.zeros((self._term_names.size, columns.shape[1]))
        for term, (function, j) in zip(out, self.__dict__["_pairs"], strict=True):
            if slopes[j].any():
                x = columns[j]
                term[:] = chained(
                    differentiate(function, x) if callable(function) else DERIVATIVES[function](x), slopes[j]
                )
        return out

    def _jumps_along(self, data: Rows, slopes: Rows) -> bool:
        columns, moving = data.design.dense(), np.any(slopes.design.dense(), axis=0)
        own = ((function, j) for function, j in self.__dict__["_pairs"] if callable(function) and moving[j])
        return any(has_jump(function, columns[:, j].astype(np.float64)) for function, j in own)


def _label(function: Any) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", "f").replace("<lambda>", "f")


def _positions(columns: Any, head: Rows) -> list[int]:
    if columns is None:
        return list(range(head.n_features))
    names, found = [] if head.names is None else list(head.names), []
    for column in [columns] if np.isscalar(columns) else columns:
        if isinstance(column, str) and column in names:
            found.append(names.index(column))
        elif isinstance(column, (int, np.integer)) and -head.n_features <= column < head.n_features:
            found.append(int(column) % head.n_features)
        else:
            raise ValueError(
                f"X has no column {column!r}: it has {head.n_features}, "
                + (f"named {names}." if names else "with no names.")
            )
    if not found:
        raise ValueError("columns must name at least one column.")
    return found
