"""The coefficients that the online learner has reached."""

import numpy as np

from fastreg.kernels.jit import Int32s, Matrix, OutMatrix, Vector, kernel
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.columns import penalties
from fastreg.kernels.sgd.step import catch_up, mass


@kernel
def read_coefficients(
    wanted: Int32s, records: Matrix, clock: Vector, plan: Vector, copy: OutMatrix, out: OutMatrix
) -> None:
    """A row of `out` for each `wanted` record: its average, or 0 where the L1 penalty holds its iterate at 0.

    Each is brought up to date in the second row of `copy`, so that reading changes nothing.
    """
    width, rows = (records.shape[1] - online.STATISTICS) // online.BLOCKS, clock[online.ROWS]
    per_weight = rows / clock[online.WEIGHT_SUM] if rows else 1.0
    averaged = mass(rows, clock[online.AVERAGE_START])
    for i in range(wanted.size):
        for field in range(np.uint64(records.shape[1])):
            copy[1, field] = records[np.uint64(wanted[i]), field]
        strength = per_weight if wanted[i] else 0.0
        l1, l2 = penalties(
            copy, 1, rows, strength * plan[online.L1], strength * plan[online.L2], plan[online.STANDARDIZE]
        )
        catch_up(copy, 1, width, 1.0, clock, plan, l1, l2)
        for k in range(out.shape[1]):
            w = copy[1, online.STATISTICS + online.COEF * width + k]
            lag = copy[1, online.STATISTICS + online.LAG * width + k]
            out[i, k] = w - lag / averaged if averaged and (w or not l1) else w
