"""Rows that a fit read without forming their `Moments`, in case `partial_fit` needs those later.

The model does not keep a dense X alive: it finds the rows again only while the user holds them, unchanged. It does keep
a sparse X, which is mostly smaller than its moments would be.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from fastreg.design.inputs import as_design
from fastreg.problem.moments import Moments, Training, chunk_moments, stats_of
from fastreg.problem.rows import Rows

_PROBED_ROWS = 8
_DRIFT = 1e-9  # of a column's size: two passes over the same values agree better than this


class EarlierRows:
    def __init__(self, X: Any, training: Training) -> None:
        data = training.rows
        assert isinstance(data, Rows)
        self._geometry: dict[str, Any] | None = None
        if type(X) is np.ndarray and isinstance(X.base, np.ndarray) and X.base.flags.forc:  # a view may soon be gone
            offset = X.ctypes.data - X.base.ctypes.data
            X, self._geometry = X.base, {"shape": X.shape, "dtype": X.dtype, "strides": X.strides, "offset": offset}
        self._X: Any = weakref.ref(X) if hasattr(X, "shape") else None
        if data.design.shape.filled < 1:
            self._X = lambda: X
        self._y, self._weight = (data.y[:, 0] if data.flat else data.y).copy(), data.weight.copy()
        self._names, self._n_jobs, self._stats, self._probe = data.names, data.n_jobs, training.stats(), _probe(data)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickle or a copy holds no rows, and no way to them."""
        return type(None), ()

    def moments(self) -> Moments | None:
        """None if X is gone, or has changed."""
        X = self._X and self._X()
        if X is None:
            return None
        try:
            design = as_design(X if self._geometry is None else np.ndarray(buffer=X, **self._geometry))
        except (TypeError, ValueError):
            return None
        if design.shape[:2] != (len(self._y), self._stats.n_features):
            return None
        data = Rows(design, self._y, self._weight, self._names, self._n_jobs)
        if not np.array_equal(_probe(data), self._probe):
            return None
        moments = chunk_moments(data)
        then, now = self._stats, stats_of(moments)
        size = _DRIFT * (then.variance + then.x_mean**2)
        same = (np.abs(now.variance - then.variance) <= size) & ((now.x_mean - then.x_mean) ** 2 <= _DRIFT * size)
        return moments if same.all() else None


def _probe(data: Rows) -> np.ndarray:
    """A mix of the columns of a few rows. It shows rows that have changed places, which sums do not."""
    rows = data.design.take(np.arange(0, data.n_rows, data.n_rows // _PROBED_ROWS + 1))
    return rows.scores(np.linspace(1.0, 2.0, data.n_features)[None], np.zeros(1), None, 1)[0]
