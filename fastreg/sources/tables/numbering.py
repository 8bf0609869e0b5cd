"""Number a column's levels as they come."""

import itertools
from typing import Any

import numpy as np

from fastreg.sources.tables.columns import Distinct


class Numbering:
    """A lookup of 100,000 levels costs several passes over a million rows, so it waits for a second batch."""

    def __init__(self) -> None:
        self._first_batch: list[Any] = []  # its levels, until they move to the lookup
        self._lookup: dict[str, int] = {}

    @property
    def levels(self) -> list[str]:
        return [*self._first_batch, *self._lookup]

    def places_of(self, batch: Distinct) -> np.ndarray:
        """The number of each of the batch's levels, or −1 for None."""
        if batch.all_differ and not (self._first_batch or self._lookup):
            self._first_batch = batch.levels[:-1]
            return np.append(np.arange(len(self._first_batch)), -1)
        lookup = self._lookup
        lookup.update(zip(self._first_batch, itertools.count()))
        self._first_batch = []
        return np.array([-1 if level is None else lookup.setdefault(level, len(lookup)) for level in batch.levels])
