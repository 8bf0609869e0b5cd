"""Correct digits on NIST's certified least-squares problems."""

import re
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np

import fastreg
from bench.problems import reference_path

DEGREES = {
    "Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": None,
    **{f"Wampler{k}": 5 for k in range(1, 6)},
}  # fmt: skip


def read(path: Path) -> tuple[np.ndarray, ...]:
    """X as raw powers, y, and the certified estimates and standard errors, the intercept first."""
    lines = path.read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[30:60] if re.match(r"\s*B\d", line)], dtype=float)
    table = np.loadtxt(lines[60:])
    X = table[:, 1:]
    if degree := DEGREES[path.stem]:  # each power is rounded once, which NumPy's pow does not promise
        X = np.array([[float(Fraction(x) ** k) for k in range(1, degree + 1)] for x in table[:, 1]])
    return X, table[:, 0], *certified.T


def digits(found: np.ndarray, certified: np.ndarray) -> float:
    """Of the worst value."""
    return -np.log10(np.max(np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))) + 1e-17)


def main() -> None:
    from sklearn.linear_model import LinearRegression
    from statsmodels.api import OLS

    warnings.simplefilter("ignore")
    print(f"{'':10}{'fastreg':>14}{'scikit-learn':>14}{'statsmodels':>14}{'our stderr':>14}")
    for name in DEGREES:
        X, y, estimates, errors = read(reference_path(f"nist/{name}.dat"))
        size, centred = estimates.size, estimates.size > X.shape[1]
        ours, theirs = (kind(fit_intercept=centred).fit(X, y) for kind in (fastreg.LinearRegression, LinearRegression))
        found = [np.r_[model.intercept_, model.coef_][-size:] for model in (ours, theirs)]
        found.append(OLS(y, np.c_[np.ones(len(y)), X][:, -size:]).fit().params)
        row = [digits(values, estimates) for values in found]
        row.append(digits(np.r_[ours.intercept_stderr_, ours.stderr_][-size:], errors))
        print(f"{name:10}" + "".join(f"{np.clip(value, 0, 15):14.1f}" for value in row))  # 15 are certified
