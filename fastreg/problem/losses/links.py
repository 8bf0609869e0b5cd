"""The links between a family's mean and its score."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.runtime.deferred import scipy

Map = Callable[[np.ndarray], np.ndarray]


class Link(NamedTuple):
    name: str
    score: Map  # of a mean
    mean: Map  # of a score
    slopes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # the mean's first two derivatives at a score
    exponent: float = 0.0  # where the mean is a power of a positive score

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return _named, (self.name,)


def _named(name: str) -> Link:
    return LINKS[name]


@np.errstate(over="ignore")
def _exp(f: np.ndarray) -> np.ndarray:
    return np.exp(f)


def _expit(f: np.ndarray) -> np.ndarray:
    return 1 / (1 + _exp(-f))


def _logit_slopes(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    up, down = _expit(f), _expit(-f)
    return up * down, up * down * (down - up)


def _probit_slopes(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    density = np.exp(-f * f / 2) / math.sqrt(2 * math.pi)
    return density, -f * density


def _cloglog_slopes(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hazard = _exp(np.minimum(f, 700.0))
    density = hazard * np.exp(-hazard)
    return density, density * (1 - hazard)


def _power(name: str, q: float) -> Link:
    @np.errstate(all="ignore")
    def mean(f: np.ndarray) -> np.ndarray:
        return f if q == 1 else np.where(f > 0, np.abs(f) ** q, np.nan)

    @np.errstate(all="ignore")
    def slopes(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return q * f ** (q - 1), q * (q - 1) * f ** (q - 2) if q != 1 else np.zeros(f.shape)

    return Link(name, lambda values: values ** (1 / q), mean, slopes, q)


LOG = Link("log", np.log, _exp, lambda f: (_exp(f),) * 2)
LOGIT = Link("logit", lambda p: np.log(p) - np.log1p(-p), _expit, _logit_slopes)
_OTHERS = (
    Link("probit", lambda p: scipy.special.ndtri(p), lambda f: scipy.special.ndtr(f), _probit_slopes),
    Link("cloglog", lambda p: np.log(-np.log1p(-p)), lambda f: -np.expm1(-_exp(f)), _cloglog_slopes),
    _power("identity", 1.0),
    _power("inverse", -1.0),
    _power("inverse_squared", -0.5),
    _power("sqrt", 2.0),
)
LINKS = {link.name: link for link in (LOG, LOGIT, *_OTHERS)}
