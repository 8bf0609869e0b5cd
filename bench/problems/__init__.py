"""The data of the workloads."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


class MissingData(Exception):
    """The reference data are not on this machine."""


@dataclass
class Problem:
    X: Any
    y: np.ndarray
    extra: dict[str, Any] = field(default_factory=dict)  # the alphas, and what the judge knows

    def save(self, folder: Path) -> None:
        """Write plain arrays, which a peer's interpreter reads whatever its NumPy."""
        if sparse.issparse(self.X):
            sparse.save_npz(folder / "X.npz", self.X, compressed=False)
        elif hasattr(self.X, "iloc"):
            self.X.to_parquet(folder / "X.parquet")
        else:
            np.save(folder / "X.npy", self.X)
        np.savez(folder / "rest.npz", y=self.y, **self.extra)

    @classmethod
    def load(cls, folder: Path) -> "Problem":
        if (folder / "X.parquet").exists():
            import pandas

            X = pandas.read_parquet(folder / "X.parquet")
        else:
            X = np.load(folder / "X.npy") if (folder / "X.npy").exists() else sparse.load_npz(folder / "X.npz")
        rest = {name: value[()] for name, value in np.load(folder / "rest.npz").items()}
        return cls(X, rest.pop("y"), rest)


def reference_path(name: str) -> Path:
    if not os.environ.get("FASTREG_DATA"):
        raise MissingData(f"set FASTREG_DATA to the folder that holds {name}")
    return Path(os.environ["FASTREG_DATA"], name)


def synthetic(n: int, d: int) -> Problem:
    from fastreg.datasets import make_regression

    return Problem(*make_regression(n, d))


def synthetic_labels(n: int, d: int) -> Problem:
    problem = synthetic(n, d)
    return Problem(problem.X, np.where(problem.y > 0, 1.0, -1.0))


def synthetic_classes(n: int, d: int, classes: int) -> Problem:
    """Each class has 20 true coefficients of its own, and the label is drawn from the softmax."""
    X, rng = synthetic(n, d).X, np.random.default_rng(1)
    coef = rng.standard_normal((d, classes)) * (rng.random((d, classes)) < 20 / d) / 2
    return Problem(X, np.argmax(X @ coef + rng.gumbel(size=(n, classes)), axis=1))


def mixed_frame(n: int, d: int) -> Problem:
    import pandas

    problem = synthetic(n, d)
    kinds = (lambda x: x, lambda x: x.astype(np.float32), lambda x: np.round(10 * x).astype(np.int64), lambda x: x > 0)
    return Problem(pandas.DataFrame({f"x{j}": kinds[j % 4](problem.X[:, j].copy()) for j in range(d)}), problem.y)


def imbalanced_indicators(n: int = 50_000, d: int = 300) -> Problem:
    """4% filled, with columns of very different frequencies, and 3% positive."""
    rng = np.random.default_rng(0)
    chances = rng.exponential(1.0, d) * rng.exponential(0.04, (n, 1))
    X = sparse.csr_matrix(rng.random((n, d)) < chances, dtype=np.float64)
    scores = X @ (rng.standard_normal(d) - 0.5) + rng.standard_normal(n) / 2
    return Problem(X, np.where(scores > np.quantile(scores, 0.97), 1.0, -1.0))


def mnist() -> Problem:
    data = np.load(reference_path("tall/mnist5k.npz"))
    return Problem(data["X"] / 255, data["y"].astype(np.int64))


def above_median(problem: Problem) -> Problem:
    return Problem(problem.X, np.where(problem.y > np.median(problem.y), 1.0, -1.0))


def with_options(problem: Problem, **options: Any) -> Problem:
    """Such as C and intercept, which are 1 and true where they are not given."""
    problem.extra.update(options)
    return problem


def with_logistic_alphas(problem: Problem, smallest: float) -> Problem:
    problem.extra["alphas"] = with_alphas(problem, smallest).extra["alphas"] / 2  # the labels are ±1
    return problem


def housing() -> Problem:
    from fastreg.datasets import load_housing

    return Problem(*load_housing(include_b=True))


def riboflavin() -> Problem:
    data = np.load(reference_path("wide/riboflavin.npz"))
    X = data["X"]
    return Problem(np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), data["y"])


def late_flights() -> Problem:
    data = np.load(reference_path("tall/flights.npz"))
    return Problem(data["X"], np.where(data["y"] > 15, 1.0, -1.0))


def sparse_set(name: str) -> Problem:
    X = sparse.csr_matrix(sparse.load_npz(reference_path(f"sparse/{name}.npz")), dtype=np.float64)
    return Problem(X, np.load(reference_path(f"sparse/{name}_y.npy")).astype(np.float64))


def with_alphas(problem: Problem, smallest: float, single: bool = False) -> Problem:
    """Add 100 log-spaced alphas, from the first that gives all zeros down to `smallest` of it; or the middle one."""
    largest = np.abs(problem.X.T @ (problem.y - problem.y.mean())).max() / len(problem.y)
    alphas = largest * np.geomspace(1, smallest, 100)
    problem.extra["alphas"] = alphas[50:51] if single else alphas
    return problem


def counts(n: int, d: int) -> Problem:
    """Poisson, about a log mean of unit spread."""
    problem = synthetic(n, d)
    return Problem(problem.X, np.random.default_rng(1).poisson(np.exp(problem.y / problem.y.std())).astype(float))


def heavy_tailed(n: int, d: int) -> Problem:
    """The noise is Student's t with two degrees of freedom."""
    X, rng = synthetic(n, d).X, np.random.default_rng(1)
    return Problem(X, X @ rng.standard_normal(d) + rng.standard_t(2, n), {"quantile": 0.9})


def in_groups(problem: Problem, size: int, smallest: float) -> Problem:
    """Neighbouring columns in groups, and the 100 alphas of their path."""
    n, d = problem.X.shape
    largest = np.linalg.norm((problem.X.T @ (problem.y - problem.y.mean())).reshape(-1, size), axis=1).max()
    alphas = largest / n / np.sqrt(size) * np.geomspace(1, smallest, 100)
    return with_options(problem, groups=np.arange(d) // size, group_starts=np.arange(0, d, size), alphas=alphas)


def by_frequency(labels: np.ndarray) -> np.ndarray:
    """Numbered from 0, for the commonest."""
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[numbers]
