"""What the plots share: axes, labels, clouds of points, and a model's outcomes."""

from typing import Any

import numpy as np

from fastreg.runtime.errors import optional

MOST_LABELS = 10  # the colours of the cycle
_MOST_POINTS = 20_000  # more only blacken the cloud
_CELLS = 150  # along each axis. A point of each cell that has any is drawn too, since outliers are what one looks for
_LONGEST_NAME = 32  # characters, which leave a default figure most of its width


def new_figure(rows: int = 1, columns: int = 1, **options: Any) -> Any:
    return optional("matplotlib.pyplot", "plot").subplots(rows, columns, layout="constrained", **options)[1]


def new_axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    ax = new_figure() if ax is None else ax
    ax.set(xlabel=literal(xlabel, 2 * _LONGEST_NAME), ylabel=literal(ylabel, 2 * _LONGEST_NAME))
    return ax


def shortened(value: Any, longest: int = _LONGEST_NAME) -> str:
    """The middle goes, since names that begin alike differ at their ends."""
    text = " ".join(str(value).splitlines())
    return text if len(text) <= longest else text[: longest // 2] + "…" + text[1 - longest // 2 :]


def literal(value: Any, longest: int = _LONGEST_NAME) -> str:
    """A column's name is no formula, and a leading underscore must not hide it from the legend."""
    text = shortened(value, longest)
    return (" " + text if text.startswith("_") else text).replace("$", r"\$")


def side_legend(ax: Any, *entries: Any) -> None:
    ax.legend(*entries, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def scatter(ax: Any, x: np.ndarray, y: np.ndarray, **options: Any) -> None:
    shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if shown.size > _MOST_POINTS:
        across, up = (
            (_CELLS * (each - each.min()) / (np.ptp(each) or 1.0)).astype(int) for each in (x[shown], y[shown])
        )
        examples = np.unique(across * (_CELLS + 1) + up, return_index=True)[1]
        shown = np.union1d(np.random.default_rng(0).choice(shown, _MOST_POINTS, replace=False), shown[examples])
    alpha = 0.5 if shown.size < 2000 else 0.25
    ax.scatter(x[shown], y[shown], s=12, alpha=alpha, color="0.35", linewidths=0, **options)


def one_target(values: Any, rows: int) -> np.ndarray:
    if np.size(values) != rows:
        raise ValueError(f"This plot needs one target, with a value for each of the {rows:,} rows.")
    return np.ravel(np.asarray(values, dtype=np.float64))


def outcomes(model: Any, X: Any, y: Any, method: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The targets, what the model's `method` gives, and the weights."""
    if not hasattr(model, method):
        raise TypeError(f"This plot needs a model with {method}, which {type(model).__name__} lacks.")
    if y is not None:
        truth, found, weight = np.asarray(y), np.asarray(getattr(model, method)(X)), None
    elif hasattr(model, "__fastreg_table__"):
        inner, rows = model.__fastreg_table__(X, fitted=True)
        truth, found, weight = rows.outcomes(getattr(inner, method))
    else:
        raise ValueError("This plot needs y, unless the model is a TableModel.")
    if len(truth) != len(found):
        raise ValueError(f"X has {len(found):,} rows, but y has {len(truth):,}.")
    return truth, found, np.ones(len(truth)) if weight is None else weight


def place_of(term: str | int, names: list[str]) -> int:
    if isinstance(term, str) and term in names:
        return names.index(term)
    if isinstance(term, int | np.integer) and 0 <= term < len(names):
        return int(term)
    raise ValueError(f"term must be a name such as {names[0]!r}, or a number below {len(names):,}; not {term!r}.")


def term_names(names: Any, count: int) -> list[str]:
    return [f"x{j}" for j in range(count)] if names is None else list(map(str, names))


def scale_x(ax: Any, values: Any) -> None:
    """Logarithmic for a grid that spans decades, and whole ticks for counts."""
    if isinstance(values[0], str):
        return
    positive = [value for value in values if value > 0]
    if len(positive) > 1 and max(positive) > 50 * min(positive):
        ax.set_xscale("log") if len(positive) == len(values) else ax.set_xscale("symlog", linthresh=min(positive))
    elif all(isinstance(value, int) for value in values):
        ax.locator_params(axis="x", integer=True)
