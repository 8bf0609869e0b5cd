"""Labels that are whole numbers are counted without a sort."""

import numpy as np

from fastreg.kernels.jit import Dense, OutMatrix, Vector, kernel

TALLIES = 4  # rows take turns between this many, or each would wait for the last one's sum to be stored


@kernel
def tally_labels(y: Dense, weight: Vector, lowest: float, totals: OutMatrix) -> bool:
    """Leave the weight of the label ``lowest + k`` in ``totals[0, k]``. False if some label has no such place."""
    for i in range(y.shape[0]):
        label = float(y[i, 0])
        if not 0 <= label - lowest < totals.shape[1]:
            return False
        place = np.int64(label - lowest)
        if lowest + place != label:
            return False
        totals[np.uint64(i % TALLIES), np.uint64(place)] += weight[i] if weight.size else 1.0
    for turn in range(1, TALLIES):
        for k in range(totals.shape[1]):
            totals[0, k] += totals[turn, k]
    return True
