"""The peers. Each is imported only inside its own process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bench.problems import Problem

# From loose to tight, in half decades. The race uses the first that is accurate enough.
TOLERANCES = tuple(float(f"{10 ** (-k / 2):.0e}") for k in range(1, 29))


def as_given(X: Any) -> Any:
    return X


def by_columns(X: Any) -> Any:
    return sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)


@dataclass(frozen=True)
class Peer:
    name: str
    fit: Callable[[Problem, Any], Any]  # (problem, setting) -> answer
    settings: Sequence[Any] = (None,)
    layouts: Sequence[Callable[[Any], Any]] = (as_given,)  # converting is not timed; the fastest counts
    venv: str | None = None  # the folder of its own environment, in the repository's root


def weights(model: Any) -> tuple[Any, Any]:
    return model.coef_, model.intercept_
