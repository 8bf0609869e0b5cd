"""What the followers of an L1 path share: their answers, and which alphas they take together."""

from typing import NamedTuple

import numpy as np

from fastreg.problem.penalty import feasible_gradients
from fastreg.problem.result import Solution, excess_of, stack
from fastreg.runtime.errors import ConvergenceWarning

ALL_PENALISED_ARE_ZERO = 1e100  # a multiple of the penalty at which only the unpenalised columns are fitted
MOST_WAYPOINTS = 12  # the most larger alphas that one fit passes through for warm starts; they span a factor of 60,000
_WAYPOINT_RATIO = 2.5  # the ratio of one such alpha to the next, across which the support about doubles
PASS_SCORES = 8  # scores in one pass over X, which costs little more for this many than for one
_BATCH_RANGE = 0.5  # the least ratio of a batch's last alpha to its first; past that, forecasts are poor


class PathIterates(NamedTuple):
    """Solutions at several alphas, with their certificates' values."""

    coefs: np.ndarray
    gaps: np.ndarray
    n_iter: np.ndarray


def next_batch(alphas: np.ndarray, scores: int, most_scores: int = PASS_SCORES) -> np.ndarray:
    """The first few, which can share a pass. Each has so many `scores`."""
    batch = alphas[: max(most_scores // scores, 2)]
    return batch[: max(1, np.count_nonzero(batch >= _BATCH_RANGE * batch[0]))]


def approach(entry: float) -> np.ndarray:
    """A short path down to an alpha of 1. From a cold start, far too many columns would enter at once."""
    if entry <= 1:
        return np.array([1.0])
    steps = min(int(np.log(entry) / np.log(_WAYPOINT_RATIO)), MOST_WAYPOINTS)
    return entry ** np.linspace(1, 0, steps + 2)[1:]


def entry_strength(gradient: np.ndarray, l1: np.ndarray, box: np.ndarray) -> float:
    """The largest alpha at which minus the `gradient` would move a penalised coefficient off zero."""
    sizes, penalised = feasible_gradients(gradient, box), l1 > 0
    return float((sizes[penalised] / l1[penalised]).max(initial=0.0))


def with_gaps(solutions: list[Solution]) -> Solution:
    """The fits of separate targets as one, which reports each one's bound on its excess."""
    gaps = [excess_of(one.result.certificate) for one in solutions]
    solution = stack(solutions)
    solution.attributes = {"dual_gap_": np.array(gaps) if len(gaps) > 1 else gaps[0]}
    return solution


def gap_warning(gap: float, tol: float, where: str = "") -> Warning:
    return ConvergenceWarning(
        f"The fit did not converge{where}: its certificate is {gap:.1e}, against a tolerance of {tol:.1e}. "
        "Raise max_iter, or use a stronger penalty if columns are nearly dependent."
    )


def path_warning(gaps: np.ndarray, tol: float) -> list[Warning]:
    """One, if any point of a path fell short."""
    short = gaps[~(gaps <= tol)]
    return [gap_warning(short.max(), tol, f" at {short.size} of {gaps.size} points of the path")] if short.size else []
