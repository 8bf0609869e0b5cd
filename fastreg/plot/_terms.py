"""Coefficients: of one model, along a path, across groups and over windows."""

from typing import Any

import numpy as np

from fastreg.plot._canvas import (
    MOST_LABELS,
    literal,
    new_axes,
    new_figure,
    place_of,
    scale_x,
    shortened,
    side_legend,
    term_names,
)

_MOST_ROWS = 30  # the most named intervals that fit on a page
_MOST_GREY_LINES = 500  # the most unlabelled lines on a path's plot; more hide one another
_MOST_STEPS = 2000  # the most points on a line, about twice a figure's pixels
_NORMAL_95 = 1.959964  # the normal quantile of a 95% interval


def _intervals(ax: Any, xlabel: str, names: list[Any], values: Any, lower: Any, upper: Any) -> Any:
    """A row for each name, from the top down."""
    ax = new_figure(figsize=(6.4, 1.4 + 0.22 * max(len(names), 6))) if ax is None else ax
    places = np.arange(len(names))
    new_axes(ax, xlabel, "").axvline(0, color="0.6", linewidth=0.8)
    ax.hlines(places, lower, upper)
    ax.plot(values, places, "o", markersize=4)
    ax.set_yticks(places, map(literal, names), fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def coefficients(model: Any, *, terms: Any = None, level: float = 0.95, ax: Any = None) -> Any:
    """A model's coefficients, with their intervals if it has inference.

    `terms` names those to draw. Of more than 30, the largest are drawn: against their errors, where they have any.
    """
    table = model.summary(level).table
    if terms is None:
        rows = [row for row in table if row["term"] != "intercept"]
    else:
        names = list(dict.fromkeys(row["term"] for row in table))
        chosen = [names[place_of(term, names)] for term in ([terms] if isinstance(terms, str) else terms)]
        rows = [row for name in chosen for row in table if row["term"] == name]
    total, tested = len(rows), "lower" in table[0]
    if terms is None and total > _MOST_ROWS:
        sizes = np.nan_to_num([abs(row.get("t", row.get("z", row["coef"]))) for row in rows])
        rows = [rows[j] for j in np.argsort(-sizes, kind="stable")[:_MOST_ROWS]]
    labels = [f"{row['target']}: {row['term']}" if "target" in row else row["term"] for row in rows]
    figures = ([row.get(key, np.nan) for row in rows] for key in ("coef", "lower", "upper"))
    ax = _intervals(
        ax, f"coefficient, with its {100 * level:g}% interval" if tested else "coefficient", labels, *figures
    )
    if len(rows) < total:
        ax.set_title(f"The {len(rows)} {'surest' if tested else 'largest'} of {total:,} terms", fontsize="medium")
    return ax


def path(result: Any, *, names: Any = None, ax: Any = None) -> Any:
    """The coefficients of a `regularization_path` against alpha. The ten largest are named."""
    d, coefs = result.coefs.shape[-1], result.coefs.reshape(len(result.alphas), -1)
    names = result.feature_names if names is None else names
    order, sizes = np.argsort(result.alphas), np.abs(coefs).max(axis=0)
    ranked = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    ax = new_axes(ax, "alpha", "coefficient")
    ax.plot(result.alphas[order], coefs[order][:, ranked[MOST_LABELS:_MOST_GREY_LINES]], color="0.75", linewidth=0.8)
    lines = ax.plot(result.alphas[order], coefs[order][:, ranked[:MOST_LABELS]])
    labels = [literal(f"x{j % d}" if names is None else names[j % d]) for j in ranked[:MOST_LABELS]]
    if sizes.size > d:  # there is a coefficient for each class or target
        labels = [f"{label} [{j // d}]" for label, j in zip(labels, ranked, strict=False)]
    scale_x(ax, result.alphas)
    side_legend(ax, lines, labels)
    return ax


def by_group(fits: Any, *, term: str | int = 0, ax: Any = None) -> Any:
    """One coefficient of `fit_by` in each group, with two standard errors; for many groups, its histogram."""
    if fits.coefs.ndim != 2:
        raise ValueError("This plot needs one coefficient for each group and term, not one for each class or target.")
    names = term_names(fits.feature_names, fits.coefs.shape[1])
    j = place_of(term, names)
    values, label = fits.coefs[:, j], f"coefficient of {shortened(names[j])}"
    if values.size <= _MOST_ROWS:
        reach = _NORMAL_95 * fits.stderr[:, j] if hasattr(fits, "stderr") else np.nan
        keys = [", ".join(map(str, key)) for key in zip(*fits.key_columns, strict=True)]
        return _intervals(ax, label, keys, values, values - reach, values + reach)
    values, ax = values[np.isfinite(values)], new_axes(ax, label, "groups")
    low, high = np.quantile(values, [0.25, 0.75]) if values.size else (0.0, 0.0)
    near = np.abs(values - (low + high) / 2) <= 5 * (high - low)  # a few wild fits would leave one bar
    ax.hist(values[near], bins=40)
    if not near.all():
        ax.set_title(f"{np.count_nonzero(~near):,} of {near.size:,} groups lie further out", fontsize="medium")
    return ax


def _outline(values: np.ndarray) -> np.ndarray:
    """The places of the least and the largest in each stretch, which draw the same line as all would."""
    step = values.size // _MOST_STEPS
    if step < 3:
        return np.arange(values.size)
    stretches = np.nan_to_num(values[: values.size // step * step], nan=np.inf).reshape(-1, step)
    ends = np.column_stack([stretches.argmin(axis=1), stretches.argmax(axis=1)])
    return np.append(np.sort(ends, axis=1) + step * np.arange(len(ends))[:, None], values.size - 1)


def rolling(fits: Any, *, terms: Any = None, ax: Any = None) -> Any:
    """The coefficients of `rolling` against the row, or a frame's index; by default the first ten.

    With several series, each has a line of its own for each term, up to ten series.
    """
    names = term_names(fits.feature_names, fits.coefs.shape[1])
    chosen = range(min(len(names), MOST_LABELS)) if terms is None else [terms] if isinstance(terms, str) else terms
    name, x, series = fits.__fastreg_lines__(MOST_LABELS)
    ax = new_axes(ax, name, "coefficient")
    for colour, j in enumerate(place_of(term, names) for term in chosen):
        for k, rows in enumerate(series.values()):
            shown = rows[_outline(fits.coefs[rows, j])]
            label = None if k else literal(names[j])
            ax.plot(x[shown], fits.coefs[shown, j], color=f"C{colour}", linewidth=1, label=label)
        for key, rows in series.items() if len(series) > 1 else ():
            ax.annotate(literal(key, 12), (x[rows[-1]], fits.coefs[rows[-1], j]), fontsize="small")
    ax.tick_params(axis="x", labelrotation=30)
    side_legend(ax)
    return ax
