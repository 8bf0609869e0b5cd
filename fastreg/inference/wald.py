"""The estimates of a maximum of the likelihood, from its Hessian."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.inference.base import Estimates, coefficient_lengths, quantity_lengths
from fastreg.inference.gaussian import COUNTS, SAMPLING_WEIGHTS
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads

_RUNS_AWAY = 1e-4  # the share of a combination that may lie along directions with no finite optimum, from rounding


@pickled_by_name
@dataclass(eq=False)
class Wald(Estimates):
    """Logistic regression, from the factor of its Hessian. Multinomial weights sum to 0 over the classes."""

    deviance: float
    null_deviance: float
    weighted: bool = False  # the user gave each row a weight
    _: KW_ONLY
    class_weighted: bool = False  # the default errors are a sandwich, which takes the rows' own weights as counts
    # Where the likelihood has no finite maximum, `factor` is that of the columns alone. These are then the roots of the
    # inverse Hessian along the directions that have one, and roots of unit curvature along those that do not.
    finite_roots: np.ndarray | None = None
    runaway_roots: np.ndarray | None = None

    def _weights_note(self) -> str:
        if self.robust_roots is not None and not self.class_weighted:
            return SAMPLING_WEIGHTS
        return COUNTS

    def note(self) -> str:
        note = self._weights_note() if self.weighted else ""
        if self.class_weighted:
            note += " Class weights are not counts, so the errors are a sandwich."
        if self.runaway_roots is not None:
            note += " A coefficient with no finite estimate has NaN for its error."
        return note

    @property
    def _scores(self) -> int:
        return self.factor.size // (self.centre.size + 1)

    @property
    def n_parameters(self) -> int:
        if self.finite_roots is not None:
            return self.factor.rank * max(len(self.finite_roots) - 1, 1) + self.absorbed
        return self.factor.rank // self._scores * max(self._scores - 1, 1) + self.absorbed

    def unit_roots(self) -> np.ndarray:
        if self.finite_roots is not None:
            return self.finite_roots
        with blas_threads(self.factor.rank**3, None):
            roots = self.factor.inverse_root().reshape(-1, self._scores, self.centre.size + 1).transpose(1, 0, 2)
        return roots if len(roots) == 1 else roots - roots.mean(axis=0)

    @cached_property
    def _column_roots(self) -> np.ndarray:
        """Of unit curvature along every direction, which `runaway_roots` are a part of."""
        with blas_threads(self.factor.rank**3, None):
            return self.factor.inverse_root()[None]

    def undetermined(self) -> np.ndarray:
        """Those that run away too."""
        if self.runaway_roots is None:
            return super().undetermined()
        away, whole = (coefficient_lengths(roots, self.centre) for roots in (self.runaway_roots, self._column_roots))
        return super().undetermined() | (away > _RUNS_AWAY * whole)

    @property
    def full_rank(self) -> bool:
        return self.runaway_roots is None and super().full_rank

    def determines_quantities(self, gradients: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        spanned = super().determines_quantities(gradients, sizes)
        if self.runaway_roots is None:
            return spanned
        whole = np.linalg.norm(
            [quantity_lengths(own[:, None], self._column_roots) for own in gradients.swapaxes(0, 1)], axis=0
        )
        return spanned & (quantity_lengths(gradients, self.runaway_roots) <= _RUNS_AWAY * whole)

    def determines(self, X: np.ndarray) -> np.ndarray:
        spanned = super().determines(X)
        if self.runaway_roots is None:
            return spanned
        forms = self._forms(X)
        with blas_threads(forms.size * forms.shape[1], None):
            away, whole = (
                np.linalg.norm(forms @ roots.reshape(-1, forms.shape[1]).T, axis=1)
                for roots in (self.runaway_roots, self._column_roots)
            )
        return spanned & (away <= _RUNS_AWAY * whole)

    def log_likelihood(self) -> np.ndarray:
        return np.array([-self.deviance / 2])

    def facts(self) -> list[dict[str, Any]]:
        null = self.whole_deviance or self.null_deviance
        facts = {"rows": self.n_samples, "deviance": self.deviance, "null deviance": null}
        facts["deviance explained"] = 1 - self.deviance / (null or math.nan)
        return [{**facts, **self._criteria(0), **self._covariance_facts()}]
