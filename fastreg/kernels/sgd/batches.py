"""Which rows make up a batch, and their targets.

The rows come in runs, the k-th of which is number (stride·k + origin) mod runs, for k from `order[FIRST]` up to
`order[STOP]`. `places` gives each column's record, or 0 if it has none.
"""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.jit import Index, Ints, OutInt32s, OutVector, Vector, helper, inline
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.online import Learning
from fastreg.kernels.sgd.step import load_row
from fastreg.kernels.simd import prefetch

FIRST, STOP, RUN, RUNS, STRIDE, ORIGIN = range(6)  # entries of `order`
LINE_BYTES = 64  # the size of a cache line


class Labels(NamedTuple):
    y: Vector  # a quantity, or the number of a class
    weight: Vector  # empty for weights of 1
    class_weights: Vector


@inline
def run_at(order: Ints, k: int) -> int:
    return (order[STRIDE] * k + order[ORIGIN]) % order[RUNS]


@inline
def next_run(order: Ints, run: int) -> int:
    run += order[STRIDE]
    return run - order[RUNS] if run >= order[RUNS] else run


@inline
def record_of(places: OutInt32s, clock: OutVector, column: Index) -> int:
    if not places[column]:
        places[column] = int(clock[online.RECORDS])
        clock[online.RECORDS] += 1
    return places[column]


@helper
def load_targets(state: Learning, labels: Labels, order: Ints, first: int, runs: int) -> None:
    y, weight, class_weights = labels
    i, run = 0, run_at(order, first)
    for _ in range(runs):
        for row in range(run * order[RUN], min((run + 1) * order[RUN], y.size)):
            load_row(state, i, y[row], weight[row] if weight.size else 1.0, class_weights)
            i += 1
        run = next_run(order, run)
    prefetch(np.int64(y.ctypes.data) + 8 * run * order[RUN])
