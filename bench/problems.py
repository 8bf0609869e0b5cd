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
        else:
            np.save(folder / "X.npy", self.X)
        np.savez(folder / "rest.npz", y=self.y, **self.extra)

    @classmethod
    def load(cls, folder: Path) -> "Problem":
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
