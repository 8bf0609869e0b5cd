"""Scores of predictions."""

import numpy as np


def weighted_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The mean over rows; an empty `weight` stands for equal weights."""
    if weight.size and not weight.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to score.")
    return np.average(values, axis=0, weights=weight if weight.size else None)


def r_squared(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """R², averaged over targets. A constant target scores 1 if it is met exactly, else 0."""
    error = np.atleast_1d(weighted_mean((y - predicted) ** 2, weight))
    spread = np.atleast_1d(weighted_mean((y - weighted_mean(y, weight)) ** 2, weight))
    return float(np.mean(np.where(spread > 0, 1 - error / np.where(spread > 0, spread, 1.0), error == 0)))
