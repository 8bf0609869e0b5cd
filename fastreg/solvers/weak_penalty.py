"""Columns in units so large that an L2 penalty barely touches them, such as timestamps."""

import numpy as np

WEAK_RATIO = 1e4  # a column's penalty is weak if its squares over that penalty are this many times the usual ratio
MOST_WEAK = 64  # the most weakly penalised columns that get special care; their Gram matrix then costs a few passes


def lower_median(values: np.ndarray) -> float:
    """Never the mean of two values, which one huge value would carry off."""
    middle = (values.size - 1) // 2
    return float(np.partition(values, middle)[middle])


def weakly_penalised(squares: np.ndarray, l2: np.ndarray) -> np.ndarray:
    """The few columns whose penalty is too weak to bound them: only those can hide a flat direction."""
    if l2.size and squares.max() <= WEAK_RATIO * l2.min():
        return np.empty(0, dtype=np.int64)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(squares > 0, squares / l2, 0.0)
    usual = ratios[(ratios > 0) & (l2 > 0)]
    if not usual.size or ratios.max() <= WEAK_RATIO * max(usual.min(), 1.0):
        return np.empty(0, dtype=np.int64)
    found = np.flatnonzero(ratios > WEAK_RATIO * max(lower_median(usual), 1.0))
    return np.sort(found[np.argsort(-ratios[found])[:MOST_WEAK]])
