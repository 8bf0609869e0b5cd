"""An SGD estimator's arguments, checked, and as the kernels take them."""

import functools
from dataclasses import dataclass

import numpy as np

from fastreg.kernels.sgd import online
from fastreg.problem.losses.base import Loss
from fastreg.problem.penalty import Penalty

_USUAL_BATCH = 32  # rows: enough to share the work on each column, and few enough to lose no progress
_LARGEST_BATCH = 128  # late steps are short, so that their rows can share one; larger ones leave the cache
_ROWS_BEFORE_DECAY = 100_000  # rows after which a rate that begins at the user's eta0 has begun to decay


@dataclass(frozen=True, eq=False)
class Settings:
    """None is a choice left to the data."""

    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    schedule: str
    eta0: float | None
    kappa: float
    tau: float | None
    batch_size: int | None
    average_from: float | None  # rows, and infinite for no averaging. None restarts the average whenever it lags
    shuffle: bool

    def batch(self, rows: int, earlier: int = 0) -> int:
        """For so many `rows` at hand. With no eta0, a power of two that grows with the `earlier` ones."""
        if self.batch_size:
            return min(self.batch_size, rows)
        if self.eta0 or self.schedule == "invscaling":
            return max(1, min(_USUAL_BATCH, rows // 8))
        known = earlier + rows
        wanted = max(
            1, min(_USUAL_BATCH, known // 8), min(_LARGEST_BATCH, earlier // _USUAL_BATCH if self.kappa else 0)
        )
        return min(1 << wanted.bit_length() - 1, rows)

    @property
    def may_diverge(self) -> bool:
        """Other steps are held to what the batch's loss allows."""
        return self.eta0 is not None and self.schedule != "invscaling"

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def plan(self, batch: int, *, guarded: bool, restarts: bool) -> np.ndarray:
        """A `guarded` learner discounts outliers. With `restarts`, the average may forget the earlier rows."""
        eta0, tau = self.eta0, self.tau
        if self.schedule == "invscaling":  # eta0 / rows^κ for each row, as scikit-learn counts
            eta0 = (eta0 or 0.01) * batch ** (1 - self.kappa)
            tau = tau or 1.0
        elif eta0:
            tau = tau or _ROWS_BEFORE_DECAY / batch
        plan = np.zeros(online.PLAN_SIZE)
        plan[online.L1] = self.penalty.l1
        plan[online.L2] = self.penalty.l2
        plan[online.STANDARDIZE] = self.penalty.standardize
        plan[online.FIT_INTERCEPT] = self.fit_intercept
        plan[online.CLASSIFIES] = not self.loss.of_residual
        plan[online.CURVATURE] = self.loss.curvature_bound
        plan[online.ETA0] = eta0 or 0.0
        plan[online.TAU] = tau or 0.0
        plan[online.KAPPA] = self.kappa
        plan[online.CAPPED] = not self.may_diverge
        plan[online.AVERAGE_FROM] = self.average_from or 0.0
        plan[online.RESTARTS] = restarts and self.average_from is None
        plan[online.GUARDED] = guarded
        plan[online.BATCH] = batch
        plan.flags.writeable = False
        return plan
