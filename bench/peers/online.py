"""fastreg and its peers on batches that arrive one by one, and on SGD's whole fit."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bench.peers import Peer, weights
from bench.problems import Problem
from bench.problems.online import FIRST_ROWS
from bench.timing import SelfTimed

_REPEATS = 3


def _learn(make: Callable[..., Any], problem: Problem) -> SelfTimed:
    """The held-out probabilities, and the time of all calls but the first, in which scikit-learn clears its weights."""
    X, y, size, rows = problem.X, problem.y, problem.extra["size"], problem.extra["rows"]
    ends = [0, *range(FIRST_ROWS, rows, size), rows]
    first, *batches = ((X[start:stop], y[start:stop]) for start, stop in itertools.pairwise(ends))
    times = []
    for _ in range(_REPEATS):
        model = make("log_loss", alpha=problem.extra["alpha"], random_state=0).partial_fit(*first, classes=np.unique(y))
        start = time.perf_counter()
        for batch in batches:
            model.partial_fit(*batch)
        times.append(time.perf_counter() - start)
    return SelfTimed(model.predict_proba(X[problem.extra["held_from"] :]), min(times))


def ours(problem: Problem) -> SelfTimed:
    from fastreg import SGDClassifier

    return _learn(SGDClassifier, problem)


def scikit_learn(problem: Problem, setting: None = None) -> SelfTimed:
    from sklearn.linear_model import SGDClassifier

    return _learn(SGDClassifier, problem)


def vowpal_wabbit(problem: Problem, setting: None = None) -> SelfTimed:
    """At its defaults, with no collisions. Its time includes parsing its lines, and not writing them."""
    from vowpalwabbit import Workspace

    X, classes = sparse.csr_matrix(problem.X), problem.y.max() + 1
    task = "--link logistic" if classes == 2 else f"--oaa {classes} --probabilities"
    model = Workspace(f"--quiet -b 24 --loss_function logistic {task}")
    labels = 2 * problem.y - 1 if classes == 2 else problem.y + 1
    pairs = [f"{j}:{value:.9g}" for j, value in zip(X.indices.tolist(), X.data.tolist(), strict=True)]
    lines = [f"{label} | " + " ".join(pairs[X.indptr[i] : X.indptr[i + 1]]) for i, label in enumerate(labels)]
    start = time.perf_counter()
    for line in lines[: problem.extra["rows"]]:
        model.learn(line)
    seconds = time.perf_counter() - start
    found = np.array([model.predict(line) for line in lines[problem.extra["held_from"] :]])
    return SelfTimed(np.column_stack([1 - found, found]) if classes == 2 else found, seconds)


SKLEARN = (Peer("scikit-learn", scikit_learn),)
VOWPAL_WABBIT = (Peer("Vowpal Wabbit", vowpal_wabbit),)


def _sklearn_fit(problem: Problem, epochs: int) -> Any:
    from sklearn.linear_model import SGDClassifier

    model = SGDClassifier("log_loss", max_iter=epochs, tol=None, random_state=0, n_jobs=-1)
    return weights(model.fit(problem.X, problem.y))


SKLEARN_FIT = (Peer("scikit-learn", _sklearn_fit, [5, 10, 20, 40, 80, 160, 320, 640]),)
