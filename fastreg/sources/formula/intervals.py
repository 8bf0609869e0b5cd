"""``cut(x, breaks)``: a number as a factor of intervals, with R's rules and R's labels."""

import itertools
from typing import Any

import numpy as np

MOST_INTERVALS = 1000  # the most that one cut() may make
_MARGIN = 1e-3  # as in R, intervals of equal width reach this share of the range past each end
_LABEL_DIGITS = range(3, 18)  # as in R, a label has three significant digits, or as many as tell the breaks apart


def _equal_widths(x: np.ndarray, count: Any) -> list[float]:
    if not (isinstance(count, int | float) and count == int(count) and 2 <= count <= MOST_INTERVALS):
        raise ValueError(f"breaks must be a list such as c(0, 18, Inf), or from 2 to {MOST_INTERVALS}; not {count!r}.")
    if not (span := float(np.ptp(x))):
        raise ValueError("Its values are all equal.")
    breaks = np.linspace(x.min(), x.max(), int(count) + 1)
    breaks[[0, -1]] += -_MARGIN * span, _MARGIN * span
    return breaks.tolist()


def _given(breaks: list[Any]) -> list[float]:
    numeric = all(isinstance(each, int | float) for each in breaks)
    if not (numeric and 2 <= len(set(breaks)) == len(breaks) <= MOST_INTERVALS + 1):
        raise ValueError(f"breaks must be from 2 to {MOST_INTERVALS + 1} different numbers, not {breaks!r}.")
    return sorted(map(float, breaks))


def _labels(breaks: list[float], right: bool, closed: bool) -> list[str]:
    for digits in _LABEL_DIGITS:
        ends = [f"{each:.{digits}g}".replace("inf", "Inf") for each in breaks]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in itertools.pairwise(ends)]
    if closed and right:
        labels[0] = "[" + labels[0][1:]
    elif closed:
        labels[-1] = labels[-1][:-1] + "]"
    return labels


def _places(breaks: list[float], right: bool, closed: bool, x: np.ndarray) -> np.ndarray:
    """The number of each value's interval, from 1. Below the breaks it is 0, and above them or for NaN, their count."""
    places = np.searchsorted(breaks, x, side="left" if right else "right")
    if closed:
        places[x == (breaks[0] if right else breaks[-1])] = 1 if right else len(breaks) - 1
    return places


def cut(
    x: np.ndarray, counts: np.ndarray, breaks: Any, labels: Any = None, right: Any = True, include_lowest: Any = False
) -> dict[str, Any]:
    """A given interval that holds no training row gets no level, as it would be a column of zeros."""
    points = _given(breaks) if isinstance(breaks, list) else _equal_widths(x, breaks)
    right, closed = bool(right), bool(include_lowest)
    if labels is None:
        labels = _labels(points, right, closed)
    elif not (isinstance(labels, list) and len(set(map(str, labels))) == len(labels) == len(points) - 1):
        raise ValueError(f"labels must be {len(points) - 1} different names, one for each interval; not {labels!r}.")
    used = list(range(1, len(points)))
    if isinstance(breaks, list):
        used = np.intersect1d(used, _places(points, right, closed, x)).tolist()
    if not used:
        raise ValueError(f"No value lies between {points[0]:g} and {points[-1]:g}.")
    return {
        "breaks": points,
        "right": right,
        "closed": closed,
        "used": used,
        "labels": [str(labels[k - 1]) for k in used],
    }


def interval_codes(learnt: dict[str, Any], x: np.ndarray) -> np.ndarray:
    """Each value's place among the labels, or NaN if it has none."""
    codes = np.full(len(learnt["breaks"]) + 1, np.nan)
    codes[learnt["used"]] = np.arange(len(learnt["used"]))
    return codes[_places(learnt["breaks"], learnt["right"], learnt["closed"], np.atleast_1d(x))]


def one_from_each(breaks: Any, x: np.ndarray) -> np.ndarray:
    """Some of the values, which fill the same intervals as all do, whichever ends are closed."""
    if not isinstance(breaks, list):
        return x[:0]
    points = _given(breaks)
    places = np.searchsorted(points, x, side="left") + np.searchsorted(points, x, side="right")
    return x[np.unique(places, return_index=True)[1]]


def check_intervals(learnt: dict[str, Any]) -> None:
    """Refuse what no fit learns, as a file might hold."""
    count, used = len(_given(learnt.get("breaks", []))), learnt.get("used", ())
    if len(used) != len(learnt.get("labels", ())) or not set(used) <= set(range(1, count)):
        raise ValueError("its cut() has levels that are no intervals")
