"""One pass of the online learner over new rows. A call that fails changes nothing."""

import math
from collections.abc import Callable

import numpy as np

from fastreg.kernels.products import sum_of_squares
from fastreg.kernels.sgd import online
from fastreg.problem.columns import chunk_stats
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.solvers.sgd.order import Order, run_length
from fastreg.solvers.sgd.settings import Settings

_WORK_PER_CALL = 1 << 23  # values × classes between returns to Python, which listens for Ctrl-C
_ROW_WORK = 20  # what a row costs beside its values, counted in values
_SAFE_SIZE = 1e100  # no step can overflow if the squares of the values, targets and weights sum to less than this
_DIVERGED = 1e8  # the learner has diverged when a score is this many times the size of the targets


def advance(
    learner: OnlineLearner, data: Rows, settings: Settings, class_weights: np.ndarray, order: Order,
    share: tuple[float, float] = (0.0, 1.0),
) -> None:  # fmt: skip
    """Step through a `share` of the `order`."""
    steps = learner.stepper(data, settings.loss, class_weights)
    batch = int(learner.plan[online.BATCH])
    runs_per_batch = batch // order.run
    batch_work = batch * (data.stored / data.n_rows + _ROW_WORK) * learner.classes
    each = math.ceil(_WORK_PER_CALL / batch_work) * runs_per_batch
    start, stop = round(order.runs * share[0]), round(order.runs * share[1])
    for first in range(start, stop, each):
        checkpoint()
        steps(order, first, min(first + each, stop))


def update(
    learner: OnlineLearner, source: Source, settings: Settings, class_weights: np.ndarray, seed: int
) -> OnlineLearner:
    """The `learner` itself, changed in one kernel call; or, for rows that take several calls, a copy."""
    at_once = (
        isinstance(source, Rows) and (source.stored + _ROW_WORK * source.n_rows) * learner.classes <= _WORK_PER_CALL
    )
    if not at_once:
        learner = learner.copy()
    rows_before = learner.clock[online.ROWS]
    for chunk in source.chunks():
        size = _sum_of_squares(chunk)
        if not size < _SAFE_SIZE:
            chunk_stats(chunk)  # names a NaN, or a column too large to square
        if chunk.weight.size and not (chunk := chunk.counted()).n_rows:
            continue
        risky = settings.may_diverge or size >= _SAFE_SIZE
        undo: Callable[[], None] | None = learner.undoer(chunk.design) if risky else None
        batch = settings.batch(chunk.n_rows, int(learner.clock[online.ROWS]))
        learner.adopt(settings.plan(batch, guarded=True, restarts=True))
        own_seed = seed + int(learner.clock[online.ROWS]) if settings.shuffle else None
        advance(learner, chunk, settings, class_weights, Order.of(chunk.n_rows, run_length(chunk, batch), own_seed))
        if undo and not _is_bounded(learner, chunk):
            undo()
            raise diverged(settings)
    if learner.clock[online.ROWS] == rows_before:
        raise ValueError(ALL_WEIGHTS_ZERO)
    return learner


def _sum_of_squares(data: Rows) -> float:
    X = data.design.matrix.data[None] if data.design.shape.sparse else data.design.matrix
    return sum_of_squares(X.T if data.design.by_columns else X, data.y[:, 0], data.weight)


def _is_bounded(learner: OnlineLearner, data: Rows) -> bool:
    """Whether the weights of these rows' columns give scores of a likely size."""
    places = learner.places[data.design.matrix.indices] if data.design.shape.sparse else learner.places
    weights = learner.block(online.COEF)
    with np.errstate(all="ignore"):
        largest = (np.abs(weights[places]) * np.sqrt(learner.records[places, online.SQUARE, None])).max(initial=0.0)
    return bool(max(largest, np.abs(weights[0]).max()) <= _DIVERGED * (1 + np.abs(data.y).max()))


def diverged(settings: Settings) -> ValueError:
    if settings.eta0 is None:
        return ValueError("SGD overflowed float64. Rescale X, y or the weights.")
    return ValueError(
        f"SGD diverged: eta0={settings.eta0:g} is too large. Lower it, or leave it out. "
        "Its steps are taken on standardised columns."
    )
