"""Labelled rows for SGD, whole or in batches that arrive one by one."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bench.problems import Problem, by_frequency, late_flights, reference_path, synthetic_labels

_HASHED_COLUMNS = 2**20
_MOST_CALLS = 100  # of a problem that times single calls
FIRST_ROWS = 500  # in the first call, which is not timed
ALPHA = 1e-4  # the default of both libraries


def labelled(name: str, classes: int | None = None) -> Problem:
    """With the labels numbered from 0. Given `classes`, all but the commonest ones are merged."""
    if name == "flights":
        flights = late_flights()
        X, y = flights.X, flights.y
    else:
        X = sparse.csr_matrix(sparse.load_npz(reference_path(f"sparse/{name}.npz")), dtype=np.float64)
        y = np.load(reference_path(f"sparse/{name}_y.npy"))
    ranks = by_frequency(y)
    return Problem(X, np.minimum(ranks, classes - 1) if classes else ranks)


def hashed(classes: int | None) -> Problem:
    problem = labelled("reuters", classes)
    X, places = problem.X, np.random.default_rng(0).integers(_HASHED_COLUMNS, size=problem.X.shape[1])
    X = sparse.csr_matrix((X.data, places[X.indices], X.indptr), shape=(X.shape[0], _HASHED_COLUMNS))
    X.sum_duplicates()
    return Problem(X, problem.y)


def dense() -> Problem:
    problem = synthetic_labels(125_000, 100)
    return Problem(problem.X, (problem.y > 0).astype(int))


def in_batches(make: Callable[[], Problem], size: int, *, whole: bool, alpha: float = ALPHA) -> Problem:
    """Shuffled, with a fifth held out. Unless the pass is `whole`, it ends after a hundred calls."""
    problem = make()
    order = np.random.default_rng(0).permutation(len(problem.y))
    held_from = len(order) * 4 // 5
    rows = held_from if whole else FIRST_ROWS + min((held_from - FIRST_ROWS) // size, _MOST_CALLS) * size
    extra = {"size": size, "rows": rows, "held_from": held_from, "alpha": alpha}
    return Problem(problem.X[order], problem.y[order], extra)
