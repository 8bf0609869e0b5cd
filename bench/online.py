"""SGD on batches that arrive one by one, and SGD's fit on text: the problems, the contenders and the judges."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.judges import Judge
from bench.peers import Peer, SelfTimed, weights
from bench.problems import Problem, by_frequency, late_flights, reference_path, synthetic_labels

_HASHED_COLUMNS = 2**20
_MOST_CALLS = 100  # of a problem that times single calls
_FIRST_ROWS = 500  # in the first call, which is not timed
_REPEATS = 3
_ALPHA = 1e-4  # the default of both libraries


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


def in_batches(make: Callable[[], Problem], size: int, *, whole: bool, alpha: float = _ALPHA) -> Problem:
    """Shuffled, with a fifth held out. Unless the pass is `whole`, it ends after a hundred calls."""
    problem = make()
    order = np.random.default_rng(0).permutation(len(problem.y))
    held_from = len(order) * 4 // 5
    rows = held_from if whole else _FIRST_ROWS + min((held_from - _FIRST_ROWS) // size, _MOST_CALLS) * size
    extra = {"size": size, "rows": rows, "held_from": held_from, "alpha": alpha}
    return Problem(problem.X[order], problem.y[order], extra)


def _learn(make: Callable[..., Any], problem: Problem) -> SelfTimed:
    """The held-out probabilities, and the time of all calls but the first, in which scikit-learn clears its weights."""
    X, y, size, rows = problem.X, problem.y, problem.extra["size"], problem.extra["rows"]
    ends = [0, *range(_FIRST_ROWS, rows, size), rows]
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


def _sklearn(problem: Problem, setting: None = None) -> SelfTimed:
    from sklearn.linear_model import SGDClassifier

    return _learn(SGDClassifier, problem)


def _vowpal_wabbit(problem: Problem, setting: None = None) -> SelfTimed:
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


class NoWorse(Judge):
    """Its optimum is a peer's answer, which a contender may beat."""

    def excess(self, problem: Problem, answer: Any) -> float:
        return float(self.objective(problem, answer) / problem.extra["optimum"] - 1)


def _held_out_loss(problem: Problem, probabilities: np.ndarray) -> float:
    y = problem.y[problem.extra["held_from"] :]
    return -np.log(np.maximum(probabilities[np.arange(y.size), y], 1e-15)).mean()


AS_SKLEARN = NoWorse(_held_out_loss, lambda problem: _held_out_loss(problem, _sklearn(problem).answer))
AS_VOWPAL_WABBIT = NoWorse(_held_out_loss, lambda problem: _held_out_loss(problem, _vowpal_wabbit(problem).answer))
SKLEARN = (Peer("scikit-learn", _sklearn),)
VOWPAL_WABBIT = (Peer("Vowpal Wabbit", _vowpal_wabbit),)


def _against_the_rest(problem: Problem, answer: Any) -> float:
    """The sum over the classes of the mean log loss and the penalty."""
    coef, signs = answer[0], np.where(problem.y[:, None] == np.unique(problem.y), 1.0, -1.0)
    losses = np.logaddexp(0, -signs * (problem.X @ coef.T + answer[1]))
    return losses.mean(axis=0).sum() + _ALPHA * np.sum(coef**2) / 2


def _best_against_the_rest(problem: Problem) -> float:
    from sklearn.linear_model import LogisticRegression

    exact = partial(LogisticRegression, C=1 / (_ALPHA * len(problem.y)), solver="newton-cg", tol=1e-8)
    fits = [exact().fit(problem.X, problem.y == label) for label in np.unique(problem.y)]
    answer = np.vstack([fit.coef_ for fit in fits]), np.hstack([fit.intercept_ for fit in fits])
    return _against_the_rest(problem, answer)


def _sklearn_fit(problem: Problem, epochs: int) -> Any:
    from sklearn.linear_model import SGDClassifier

    model = SGDClassifier("log_loss", max_iter=epochs, tol=None, random_state=0, n_jobs=-1)
    return weights(model.fit(problem.X, problem.y))


ONE_AGAINST_THE_REST = Judge(_against_the_rest, _best_against_the_rest)
SKLEARN_FIT = (Peer("scikit-learn", _sklearn_fit, [5, 10, 20, 40, 80, 160, 320, 640]),)
