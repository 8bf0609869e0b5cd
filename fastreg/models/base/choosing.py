"""How every cross-validated estimator chooses its penalty from the held-out errors."""

import numpy as np

from fastreg.selection.grids import warn_at_edge
from fastreg.selection.metrics import within_one_se


def choose_strength(
    errors: np.ndarray,
    strengths: np.ndarray,
    rule: str,
    name: str = "alpha",
    *,
    means: np.ndarray | None = None,
    from_alpha_max: bool = False,
) -> tuple[int, int]:
    """The index of the best path, of which there is one for each `l1_ratio`, and of the strength that the `rule` picks.

    `errors` are paths × strengths × folds. The best has the least of the `means`, which are by default over the folds.
    There is a warning if it lies at an edge of the grid, which calls the strength by `name`; "C" is its reciprocal.
    In a grid `from_alpha_max`, all coefficients are 0 at the first strength, so nothing beyond that edge is better.
    """
    means = errors.mean(axis=-1) if means is None else means
    path, place = map(int, np.unravel_index(means.argmin(), means.shape))
    with np.errstate(divide="ignore"):
        shown = 1 / strengths[path] if name == "C" else strengths[path]
    if np.count_nonzero(means[path] == means[path, place]) == 1:  # where the error is flat, a wider grid would not help
        warn_at_edge(name, shown[place], shown, (shown[0],) if from_alpha_max else ())
    if rule == "one_se":
        place = within_one_se(errors[path], strengths[path])
    return path, place
