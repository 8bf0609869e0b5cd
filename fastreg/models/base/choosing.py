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
    from_entry: bool = False,
) -> tuple[int, int]:
    """The best path, and the place on it that the `rule` picks. It warns if the best lies at an edge of the grid.

    `errors` are paths × strengths × folds, and `means` are theirs unless they are given. The user knows the strength
    by `name`, where "C" is its reciprocal. A grid `from_entry` begins where all coefficients are 0, so that nothing
    beyond that end could be better.
    """
    means = errors.mean(axis=-1) if means is None else means
    path, place = map(int, np.unravel_index(means.argmin(), means.shape))
    with np.errstate(divide="ignore"):
        shown = 1 / strengths[path] if name == "C" else strengths[path]
    if np.count_nonzero(means[path] == means[path, place]) == 1:  # a tie with an inner value is no reason to go further
        warn_at_edge(name, shown[place], shown, (shown[0],) if from_entry else ())
    return path, within_one_se(errors[path], strengths[path]) if rule == "one_se" else place
