"""The functions of a formula that learn from the training rows, or make several columns.

Each takes the values, how often each occurs, and then the arguments that a formula gives. It returns what it learnt,
as numbers; `apply` uses those on any rows.
"""

from typing import Any

import numpy as np

from fastreg.runtime.errors import warn
from fastreg.sources.formula.intervals import check_intervals, cut, interval_codes

Learnt = dict[str, Any]

_MOST_COLUMNS = 100  # the most columns that one function may make


def _count(name: str, value: Any, low: int = 1, most: int = _MOST_COLUMNS) -> int:
    if not (isinstance(value, float | int) and low <= value <= most and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {low} to {most}, not {value!r}.")
    return int(value)


def center(x: np.ndarray, counts: np.ndarray) -> Learnt:
    return {"centre": float(np.average(x, weights=counts)), "scale": 1.0}


def scale(x: np.ndarray, counts: np.ndarray) -> Learnt:
    centre = float(np.average(x, weights=counts))
    variance = np.sum(counts * (x - centre) ** 2) / max(counts.sum() - 1, 1)
    return {"centre": centre, "scale": float(np.sqrt(variance)) or 1.0}


def poly(x: np.ndarray, counts: np.ndarray, degree: Any = 1, raw: Any = False) -> Learnt:
    """Orthonormal over the training rows, as in R, by the three-term recurrence."""
    degree = _count("degree", degree)
    if raw:
        return {"width": degree}
    if np.unique(x).size <= degree:
        raise ValueError(f"degree={degree} needs more than {degree} different values.")
    centre, levels, lengths = float(np.average(x, weights=counts)), [], [float(counts.sum()) ** 0.5]
    before, current = np.zeros(x.size), np.full(x.size, 1 / lengths[0])
    for _ in range(degree):
        levels.append(float(np.sum(counts * (x - centre) * current * current)))
        following = (x - centre - levels[-1]) * current - lengths[-1] * before
        lengths.append(float(np.sqrt(np.sum(counts * following * following))))
        before, current = current, following / lengths[-1]
    return {"width": degree, "centre": centre, "levels": levels, "lengths": lengths}


def _quantiles(x: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Those of the values repeated so often, between which R and NumPy interpolate."""
    order = np.argsort(x)
    ends = np.cumsum(counts[order])
    places = shares * (ends[-1] - 1)
    below, above = (x[order[np.searchsorted(ends, each, side="right")]] for each in (np.floor(places), np.ceil(places)))
    return below + places % 1 * (above - below)


def _knots(
    x: np.ndarray, counts: np.ndarray, inner: int, knots: Any, lower_bound: Any, upper_bound: Any
) -> list[float]:
    low, high = x.min() if lower_bound is None else lower_bound, x.max() if upper_bound is None else upper_bound
    given = _quantiles(x, counts, np.linspace(0, 1, inner + 2)[1:-1]) if knots is None else np.sort(np.ravel(knots))
    _count("The number of knots", given.size, 0)
    if not (np.diff([low, *given, high]) > 0).all():
        raise ValueError(f"Its knots {given.tolist()} must differ, and lie between {low:g} and {high:g}. Use fewer.")
    return [float(low), *given.tolist(), float(high)]


def bs(
    x: np.ndarray,
    counts: np.ndarray,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    lower_bound: Any = None,
    upper_bound: Any = None,
) -> Learnt:
    """B-splines, less the first, with knots at quantiles. Past the training range the end pieces go on."""
    degree = _count("degree", degree)
    placed = _knots(x, counts, 0 if df is None else _count("df", df, degree) - degree, knots, lower_bound, upper_bound)
    return {"width": len(placed) - 2 + degree, "knots": placed, "degree": degree}


def ns(
    x: np.ndarray, counts: np.ndarray, df: Any = 1, knots: Any = None, lower_bound: Any = None, upper_bound: Any = None
) -> Learnt:
    """Natural cubic splines, which are straight past the training range. Each is 1 at one knot and 0 at the others."""
    placed = _knots(x, counts, _count("df", df) - 1, knots, lower_bound, upper_bound)
    return {"width": len(placed) - 1, "knots": placed}


TRANSFORMS: dict[str, Any] = {
    "center": center,
    "scale": scale,
    "standardize": scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "cut": cut,
}


def check_learnt(name: str, learnt: Learnt) -> None:
    """Refuse sizes that no fit learns, as a file might hold."""
    if name in ("poly", "bs", "ns"):
        _count(f"The width of {name}()", learnt.get("width"), most=2 * _MOST_COLUMNS + 1)
        _count("degree", learnt.get("degree", 1))
        _count(f"The number of knots in {name}()", len(learnt.get("knots", ())), 0, _MOST_COLUMNS + 2)
        _count(f"The degree of {name}()", len(learnt.get("levels", ())), 0)
    elif name == "cut":
        check_intervals(learnt)
    elif learnt.keys() != {"centre", "scale"}:
        raise ValueError(f"its {name}() lacks a centre and a scale")


def apply(name: str, learnt: Learnt, x: np.ndarray) -> np.ndarray:
    """A vector, or a row for each column that the function makes."""
    if name == "cut":
        return interval_codes(learnt, x)
    if "width" not in learnt:
        return (x - learnt["centre"]) / learnt["scale"]
    width = learnt["width"]
    if name == "bs" and ((x < learnt["knots"][0]) | (x > learnt["knots"][-1])).any():
        warn(UserWarning(
            f"bs() has values past its knots, {learnt['knots'][0]:g} to {learnt['knots'][-1]:g}. Its end pieces go on "
            "there as polynomials, and can run far off. ns() goes on in a straight line."
        ))  # fmt: skip
    if name != "poly":
        return _splines(learnt, x)
    if "levels" not in learnt:
        return np.array([x**power for power in range(1, width + 1)])
    lengths = learnt["lengths"]
    rows = [np.zeros(x.size), np.full(x.size, 1 / lengths[0])]
    for k, level in enumerate(learnt["levels"]):
        rows.append(((x - learnt["centre"] - level) * rows[-1] - lengths[k] * rows[-2]) / lengths[k + 1])
    return np.array(rows[2:])


def apply_derivative(name: str, learnt: Learnt, x: np.ndarray) -> np.ndarray:
    """The derivative of `apply` in x."""
    if "width" not in learnt:
        return np.full(x.shape, 1 / learnt["scale"])
    if name != "poly":
        return _splines(learnt, x, order=1)
    if "levels" not in learnt:
        return np.array([power * x ** (power - 1) for power in range(1, learnt["width"] + 1)])
    lengths = learnt["lengths"]
    rows, slopes = [np.full(x.size, 1 / lengths[0]), *apply(name, learnt, x)], [np.zeros(x.size)] * 2
    for k, level in enumerate(learnt["levels"]):
        following = rows[k] + (x - learnt["centre"] - level) * slopes[-1] - lengths[k] * slopes[-2]
        slopes.append(following / lengths[k + 1])
    return np.array(slopes[2:])


def _splines(learnt: Learnt, x: np.ndarray, order: int = 0) -> np.ndarray:
    """Their values or, at an `order` of 1, their slopes."""
    from scipy import interpolate

    knots, columns = learnt["knots"], np.eye(learnt["width"] + 1)[:, 1:]
    if (degree := learnt.get("degree")) is not None:
        return interpolate.BSpline([*[knots[0]] * degree, *knots, *[knots[-1]] * degree], columns, degree)(x, order).T
    spline, inside = interpolate.CubicSpline(knots, columns, bc_type="natural"), np.clip(x, knots[0], knots[-1])
    if order:
        return spline(inside, 1).T
    return (spline(inside) + (x - inside)[:, None] * spline(inside, 1)).T
