"""`split`: rows for training, validation and testing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.inputs import indexable
from fastreg.design.vectors import as_labels, require_rows, warn_if_misaligned
from fastreg.runtime import arguments
from fastreg.selection.sample import take_rows


@dataclass(eq=False, repr=False)
class Part:
    """`X` and `y`, which it also unpacks to, and the `rows` of the whole that they came from."""

    X: Any
    y: Any
    rows: np.ndarray

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y))

    def __repr__(self) -> str:
        return f"Part({self.rows.size:,} rows)"


def split(
    X: Any,
    y: Any,
    fractions: Sequence[float] = (0.8, 0.1, 0.1),
    *,
    groups: Any = None,
    stratify: Any = None,
    random_state: Any = None,
) -> tuple[Part, ...]:
    """Deal the rows at random into parts: by default training, validation and test.

    Parameters
    ----------
    X, y : arrays, sparse matrices or frames
        Each part keeps their type and their order.
    fractions : sequence of float
        Positive, and summing to 1.
    groups : array of shape (N,), optional
        Rows of one group stay together, so the fractions hold only roughly.
    stratify : array of shape (N,), optional
        Each part gets its share of each of these labels.
    random_state : int, optional
        None is a fixed seed.

    Examples
    --------
    >>> from fastreg import datasets, split
    >>> train, validation, test = split(*datasets.load_housing())
    >>> train.X.shape, test.y.shape
    ((405, 12), (51,))
    """
    shares, rng = arguments.non_negative_array("fractions", fractions), arguments.generator(random_state)
    if shares.size < 2 or not shares.all() or abs(shares.sum() - 1) > 1e-9:
        raise ValueError(f"fractions must be two or more positive numbers that sum to 1, not {fractions!r}.")
    if groups is not None and stratify is not None:
        raise ValueError("Give groups or stratify, not both.")
    warn_if_misaligned(X, y=y, groups=groups, stratify=stratify)
    X, y = indexable(X), indexable(y)
    n = X.shape[0]
    require_rows("y", y, n)
    if groups is not None:
        dealt = deal_groups(as_labels("groups", groups, n), shares, rng)
    else:
        sizes = np.diff(np.round(n * np.cumsum([0, *shares])).astype(int))
        if not sizes.all():
            raise ValueError(f"{n} rows are too few for the fractions {tuple(fractions)}: a part would be empty.")
        order, parts = rng.permutation(n), np.repeat(np.arange(shares.size), sizes)
        if stratify is not None:  # line the rows up by label, and space each part evenly along the line
            order = order[np.argsort(as_labels("stratify", stratify, n)[order], kind="stable")]
            parts = parts[np.argsort(np.concatenate([(np.arange(size) + 0.5) / size for size in sizes]), kind="stable")]
        dealt = parts[np.argsort(order)]
    return tuple(
        Part(take_rows(X, rows), take_rows(y, rows), rows)
        for rows in (np.flatnonzero(dealt == k) for k in range(shares.size))
    )


def deal_groups(groups: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A part for each row, with groups kept whole and no part empty."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if sizes.size < shares.size:
        raise ValueError(f"groups has {sizes.size} different values, too few for {shares.size} parts.")
    order = rng.permutation(sizes.size)
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes.sum()
    starts = np.searchsorted(middles, np.cumsum([0, *shares[:-1]])) - np.arange(shares.size)
    starts = np.minimum(np.maximum.accumulate(starts), sizes.size - shares.size) + np.arange(shares.size)
    return (np.searchsorted(starts, np.argsort(order), side="right") - 1)[codes]
