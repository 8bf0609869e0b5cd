"""The baseline hazard of Cox's model, and the survival curves that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.inputs import real_array
from fastreg.design.vectors import as_labels
from fastreg.problem.losses.cox import Cox
from fastreg.runtime.pickling import pickled_by_name


@pickled_by_name
@dataclass(eq=False)
class Baseline:
    """Breslow's estimate, or Efron's, for a score of 0. That may lie far from the data, hence the logarithms."""

    times: np.ndarray  # of the events; falling, within each stratum
    log_hazards: np.ndarray  # the rise of the cumulative hazard at each
    starts: np.ndarray  # each stratum's first place in those, and then the end of the last
    labels: np.ndarray | None  # of the strata, in order

    @classmethod
    def of(cls, loss: Cox, log_risks: np.ndarray) -> Baseline:
        """From those of the observed sets, as `Cox.value` gives them."""
        log_hazards = np.log(loss.steps.events) - log_risks
        if log_hazards.size > loss.times.size:
            log_hazards = np.logaddexp.reduceat(log_hazards, np.cumsum(loss.observations) - loss.observations)
        return cls(loss.times, log_hazards, loss.stratum_bounds, loss.labels)

    def require_strata(self, strata: Any) -> None:
        if strata is None and self.labels is not None:
            raise ValueError("This model has a baseline for each stratum, so it needs strata= here too.")

    def numbers(self, strata: Any, rows: int) -> np.ndarray:
        """Each row's stratum, from its label."""
        if self.labels is None:
            if strata is not None:
                raise ValueError("This model was fitted without strata, so it takes none here.")
            return np.zeros(rows, np.int64)
        self.require_strata(strata)
        labels = as_labels("strata", np.repeat(strata, rows) if np.ndim(strata) == 0 else strata, rows).tolist()
        known = {label: number for number, label in enumerate(self.labels.tolist())}
        numbers = np.array([known.get(label, -1) for label in labels], np.int64)
        if (numbers < 0).any():
            row = int(numbers.argmin())
            raise ValueError(f"strata has {labels[row]!r} at row {row}, which the fit never saw.")
        return numbers

    def survival(self, scores: np.ndarray, numbers: np.ndarray, times: Any) -> np.ndarray:
        """Rows × times, for rows with these `scores` in the strata of these `numbers`."""
        wanted = np.atleast_1d(real_array("times", times)).astype(np.float64)
        if wanted.ndim != 1 or np.isnan(wanted).any():
            raise ValueError("times must be a number or a list of numbers, none of them missing.")
        present, places = np.unique(numbers, return_inverse=True)
        log_cumulative = np.empty((present.size, wanted.size))
        for row, stratum in zip(log_cumulative, present.tolist(), strict=True):
            own = slice(self.starts[stratum], self.starts[stratum + 1])
            totals = np.logaddexp.accumulate(np.append(-np.inf, self.log_hazards[own][::-1]))
            row[:] = totals[np.searchsorted(self.times[own][::-1], wanted, side="right")]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(scores[:, None] + log_cumulative[places]))
