"""Held-out errors."""

from typing import Any

import numpy as np

from fastreg.plot._canvas import literal, new_axes, scale_x

_FIGURES = ("mean", "stderr", "train", "bias²", "bias² + noise", "variance", "noise", "total")
_SHORTFALLS = {"accuracy": "error rate", "auc": "1 − auc"}
_NO_ERRORS = ("r2", "precision", "recall")  # the first repeats mse; a constant can be perfect at the others


def _series(table: Any, against: str | None) -> tuple[str, dict[str, list[Any]]]:
    """The parameter for the x axis, by default the one with most values; and the rows of each line."""
    parameters = [key for key in table[0] if key not in _FIGURES]
    if against is not None and against not in parameters:
        raise ValueError(f"against must be one of {parameters}, not {against!r}.")
    against = against or max(parameters, key=lambda key: len({repr(row[key]) for row in table}), default="")
    numeric = all(type(row.get(against)) in (int, float) and np.isfinite(row[against]) for row in table)
    lines: dict[str, list[Any]] = {}
    for row in sorted(table, key=lambda row: row[against]) if numeric else table:
        label = ", ".join(
            f"{key}={row[key]:g}" if isinstance(row[key], float) else f"{key}={row[key]}"
            for key in parameters
            if key != against
        )
        lines.setdefault(literal(label, 64), []).append(
            {**row, "x": row[against] if numeric else literal(row.get(against, "model"))}
        )
    return against, lines


def _errors(table: Any, metric: str, against: str | None, ax: Any) -> Any:
    against, lines = _series(table, against)
    ax = new_axes(ax, against, metric)
    for k, (label, rows) in enumerate(lines.items()):
        x, mean, stderr, train = ([row[key] for row in rows] for key in ("x", "mean", "stderr", "train"))
        bars = ax.errorbar(
            x, mean, stderr, marker="o", markersize=4, capsize=2, label=label or "held out, ± 1 standard error"
        )
        ax.plot(x, train, "--", color=bars.lines[0].get_color() if label else "0.4", label=None if k else "training")
    scale_x(ax, x)
    if 0 < 20 * table.column("mean").min() < table.column("mean").max():
        ax.set_yscale("log")
    return ax


def cv_curve(result: Any, *, against: str | None = None, ax: Any = None) -> Any:
    """Held-out and training error from `select` or `cross_validate`, `against` a parameter such as "degree"."""
    ax = _errors(result.table, result.metric, against, ax)
    if len(result.table) > 1:
        name, best = _series(result.table, against)[0], result.table[result.best_index]
        x = literal(best[name]) if ax.xaxis.have_units() else best[name]
        ax.plot([x], [best["mean"]], "o", markersize=12, fillstyle="none", color="k", label="chosen")
    ax.legend()
    return ax


def learning_curve(result: Any, *, ax: Any = None) -> Any:
    """Held-out and training error against the number of training rows."""
    ax = _errors(result.table, result.metric, "size", ax)
    ax.set_xlabel("training rows")
    ax.legend()
    return ax


def bias_variance(result: Any, *, against: str | None = None, ax: Any = None) -> Any:
    """The parts of the squared error against complexity."""
    against, lines = _series(result.table, against)
    ax = new_axes(ax, against, "squared error")
    for label, rows in lines.items():
        x = [row["x"] for row in rows]
        for part in (key for key in rows[0] if key in _FIGURES):
            ax.plot(
                x,
                [row[part] for row in rows],
                ":" if part == "noise" else "o-",
                markersize=4,
                label=f"{part} {label}".strip(),
            )
    scale_x(ax, x)
    ax.legend()
    return ax


def evaluation(result: Any, *, ax: Any = None) -> Any:
    """Each error of `evaluate`, with its interval, as a share of a constant prediction's."""
    ax = new_axes(ax, "error, as a share of the best constant's", "")
    for row in (row for row in result.table if row["metric"] not in _NO_ERRORS):
        figures = np.array([row[key] for key in ("value", "lower", "upper", "baseline")])
        name, figures = (
            (_SHORTFALLS[row["metric"]], 1 - figures) if row["metric"] in _SHORTFALLS else (row["metric"], figures)
        )
        value, *ends = figures[:3] / (figures[3] or 1.0)
        ax.errorbar([value], [name], xerr=np.abs(np.sort(ends) - value)[:, None], marker="o", capsize=4, color="C0")
    ax.axvline(1, color="0.4", linestyle="--")
    ax.set_xlim(left=0)
    ax.margins(y=0.3)
    return ax
