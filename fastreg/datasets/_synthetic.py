from typing import Any

import numpy as np

from fastreg.datasets._dataset import Dataset
from fastreg.runtime import arguments


def make_regression(
    n_samples: int = 1000,
    n_features: int = 10,
    *,
    correlation: float | None = None,
    condition: float | None = None,
    n_informative: int = 20,
    noise: float = 1 / 3,
    random_state: Any = None,
) -> Dataset:
    """Gaussian columns and ``y = X @ coef`` plus Gaussian noise.

    Parameters
    ----------
    correlation : float, default 0.5
        Columns i and j have correlation ``correlation ** abs(i - j)``.
    condition : float, optional
        In place of `correlation`: the ratio of the largest to the smallest singular value of X, in the limit
        of many rows. They are evenly spaced in the logarithm, and mixed so that no column scaling undoes them.
    n_informative : int
        At most this many coefficients are not zero.
    noise : float
        The noise's standard deviation, as a share of the signal's.
    random_state : int or Generator, optional
        None is a fixed seed.

    Examples
    --------
    >>> data = make_regression(100, 30, condition=50, random_state=1)
    >>> data.X.shape, int((data.coef != 0).sum())
    ((100, 30), 20)
    """
    n, d = arguments.integer("n_samples", n_samples), arguments.integer("n_features", n_features)
    informative, noise = (min(d, arguments.integer("n_informative", n_informative)), arguments.number("noise", noise))
    if correlation is not None and condition is not None:
        raise ValueError("Give correlation or condition, not both.")
    rng = arguments.generator(random_state)
    if condition is None:
        mix = _autoregressive(
            arguments.number("correlation", 0.5 if correlation is None else correlation, -1, 1, ends="()")
        )
    else:
        mix = _graded(arguments.number("condition", condition, 1), d, rng)
    X, step = np.empty((n, d)), max(1, (1 << 18) // d)
    for start in range(0, n, step):
        X[start : start + step] = mix(rng.standard_normal((min(step, n - start), d)))
    coef = np.zeros(d)
    coef[rng.choice(d, informative, replace=False)] = rng.standard_normal(informative)
    signal = np.einsum("ij,j->i", X, coef)
    return Dataset(X, signal + noise * signal.std() * rng.standard_normal(n), [f"x{j}" for j in range(d)], coef)


def make_classification(n_samples: int = 1000, n_features: int = 10, *, n_classes: int = 2, **options: Any) -> Dataset:
    """Labels 0, 1, … of equal frequency, from the quantiles of `make_regression`'s y, which takes the `options`."""
    shares = np.linspace(0, 1, arguments.integer("n_classes", n_classes, 2) + 1)[1:-1]
    data = make_regression(n_samples, n_features, **options)
    return Dataset(data.X, np.searchsorted(np.quantile(data.y, shares), data.y), data.feature_names, data.coef)


def _autoregressive(rho: float) -> Any:
    def mix(block: np.ndarray) -> np.ndarray:
        # x_j = rho·x_{j−1} + √(1 − rho²)·e_j, by doubling the lag until its weight vanishes.
        block[:, 1:] *= np.sqrt(1 - rho**2)
        lag = 1
        while lag < block.shape[1] and abs(rho) ** lag > 1e-17:
            block[:, lag:] += rho**lag * block[:, :-lag]
            lag *= 2
        return block

    return mix


def _graded(condition: float, d: int, rng: np.random.Generator) -> Any:
    from scipy.fft import dct

    values = rng.permutation(np.geomspace(1, 1 / condition, d))
    values /= np.sqrt(np.mean(values**2))
    return lambda block: dct(block * values, type=4, norm="ortho", axis=1)  # an orthogonal mix in O(D log D)
