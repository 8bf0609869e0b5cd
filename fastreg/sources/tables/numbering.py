"""Number a column's levels as they come."""

import itertools
from typing import Any

import numpy as np

from fastreg.sources.tables.columns import Distinct


class Numbering:
    """A lookup of 100,000 levels costs several passes over a million rows, so it waits for a second batch."""

    def __init__(self) -> None:
        self._first: list[Any] = []
        self._places: dict[str, int] = {}

    @property
    def levels(self) -> list[str]:
        return list(self._places or self._first)

    def places_of(self, batch: Distinct) -> np.ndarray:
        """For each of the batch's levels, or −1 for None."""
        if batch.all_differ and not (self._first or self._places):
            self._first = batch.levels[:-1]
            return np.append(np.arange(len(self._first)), -1)
        places = self._places = self._places or dict(zip(self._first, itertools.count()))
        return np.array([-1 if level is None else places.setdefault(level, len(places)) for level in batch.levels])
