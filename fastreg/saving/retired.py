"""The state of SGD in format versions 1 and 2, which had a learner for each class, and its migration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.scaling import ColumnStats
from fastreg.kernels.sgd import online
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.solvers.sgd.settings import Settings

_SHIFT = 3  # the row of `Learner.columns` that holds the centres
_USUAL_SLOPE = 0.3  # a typical slope of a classifier's loss, from which AdaGrad's sum over the earlier rows is made up


@dataclass(eq=False)
class Census:
    stats: ColumnStats
    present: np.ndarray  # the weight of the rows that stored each column


class Learner:
    census: Census
    columns: np.ndarray
    rows_seen: int

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


def migrated(learners: list[Learner], settings: Settings) -> OnlineLearner:
    """One with the same statistics of the columns, and as many rows behind it. The model's `coef_` has its weights."""
    earlier = learners[0]
    stats, rows = earlier.census.stats, float(earlier.rows_seen)
    seen = np.flatnonzero(earlier.census.present)
    share = earlier.census.present[seen] / stats.weight_sum
    centred = earlier.columns[_SHIFT, seen] != 0
    mean, variance = stats.x_mean[seen], stats.variance[seen]
    plan = settings.plan(settings.batch(max(earlier.rows_seen, 1)), guarded=True, restarts=True)
    learner = OnlineLearner.empty(stats.n_features, len(learners), plan)
    learner.reserve(seen.size)
    learner.places[seen] = np.arange(1, seen.size + 1)
    records = learner.records[1 : seen.size + 1]
    records[:, online.COUNT] = share * rows
    records[:, online.CENTRE] = np.where(centred, mean, 0.0)
    records[:, online.OFFSET] = np.where(centred, 0.0, mean / share)
    records[:, online.SQUARE] = np.where(centred, variance, (variance + mean**2) / share)
    learner.centred = (np.flatnonzero(records[:, online.CENTRE]) + 1).astype(np.int32)
    clock = learner.clock
    clock[online.ROWS] = rows
    clock[online.STEPS] = rows / plan[online.BATCH]
    clock[online.RECORDS] = seen.size + 1
    clock[online.CENTRED] = learner.centred.size
    clock[online.WEIGHT_SUM] = rows * stats.weight_sum / stats.n_samples
    clock[online.NON_ZEROS] = rows * share.sum()
    clock[online.RESIDUAL_SQUARE] = stats.squares[-1] / stats.weight_sum  # that of the null model, which soon fades
    clock[online.TARGET_SQUARE] = clock[online.RESIDUAL_SQUARE]
    slope = _USUAL_SLOPE if plan[online.CLASSIFIES] else 1.0
    learner.block(online.STIFFNESS)[:] = slope * np.sqrt(rows * np.append(1.0, share))[:, None]
    return learner
