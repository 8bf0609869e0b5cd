"""Data, and answers that are computed without fastreg's solvers."""

import itertools
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import sparse, special

import fastreg
from bench.nist import read as read_nist

ROOT = Path(__file__).parent.parent


def shared(name):
    if not os.environ.get("FASTREG_DATA"):
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("FASTREG_DATA does not name the folder of reference data")
    return Path(os.environ["FASTREG_DATA"], name)


def tall(name):
    data = np.load(shared(f"tall/{name}.npz"))
    return data["X"].astype(float), data["y"].astype(float)


def nist(name):
    return read_nist(shared(f"nist/{name}.dat"))


def problem(n=60, d=4, seed=0, noise=0.5):
    """Columns with their own centres and spreads, a third of them zeros."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, d)) + 0.5 * rng.standard_normal((n, 1)) + rng.uniform(-1, 1, d)) * rng.uniform(
        0.5, 2, d
    )
    X[rng.random((n, d)) < 0.3] = 0
    return X, X[:, :5] @ rng.standard_normal(min(d, 5)) + 2 + noise * rng.standard_normal(n)


def labelled(n=200, d=4, seed=0, classes=2):
    X, y = problem(n, d, seed, noise=1.5)
    return X, np.searchsorted(np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1]), y)


def chunked(*arrays, size=17):
    return fastreg.stream(lambda: (tuple(a[k : k + size] for a in arrays) for k in range(0, len(arrays[1]), size)))


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def exact_ridge(X, y, alpha=0.0, weight=None, intercept=True):
    """The normal equations at 100 digits."""
    with mpmath.workdps(100):
        Z = np.vectorize(mpmath.mpf, otypes=[object])(
            np.column_stack([X, np.ones(len(X))][: 1 + intercept]).astype(float)
        )
        weighted = Z.T * np.vectorize(mpmath.mpf, otypes=[object])(
            np.ones(len(X)) if weight is None else np.asarray(weight, float)
        )
        gram = weighted @ Z + np.diag(np.r_[np.broadcast_to(alpha, X.shape[1]), [0.0] * intercept])
        w = np.array(
            mpmath.lu_solve(mpmath.matrix(gram.tolist()), mpmath.matrix((weighted @ y).tolist())).tolist(), dtype=float
        )[:, 0]
    return (w[:-1], w[-1]) if intercept else (w, 0.0)


def lasso_by_signs(X, y, alpha):
    """The best of the stationary points of every pattern of signs."""
    Z, r, best = X - X.mean(axis=0), y - y.mean(), []
    for signs in map(np.array, itertools.product((-1, 0, 1), repeat=X.shape[1])):
        w, on = np.zeros(signs.size), signs != 0
        w[on] = np.linalg.solve(Z[:, on].T @ Z[:, on], Z[:, on].T @ r - len(y) * alpha * signs[on])
        best.append((np.mean((r - Z @ w) ** 2) / 2 + alpha * np.abs(w).sum(), w.tolist()))
    return np.array(min(best)[1])


def violation(gradient, coef, l1, positive=False):
    """How far 0 is from the subgradient of a smooth part with this `gradient` plus Σ l1·|coef|."""
    idle = np.maximum((-gradient if positive else np.abs(gradient)) - l1, 0)
    return np.where(coef == 0, idle, np.abs(gradient + l1 * np.sign(coef))).max()


def logistic_gradient(model, X, y, weight=None):
    """Of the summed log loss, for the coefficients and the intercepts."""
    f = X @ model.coef_.T + model.intercept_
    chosen = np.asarray(y)[:, None] == model.classes_
    slopes = special.expit(f) - chosen[:, 1:] if f.shape[1] == 1 else special.softmax(f, axis=1) - chosen
    slopes *= 1 if weight is None else weight[:, None]
    return (X.T @ slopes).T, slopes.sum(axis=0)


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def python(code, cwd=ROOT, **environment):
    """The output of a new process."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
