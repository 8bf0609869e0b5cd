"""Plots. Each draws on `ax`, or on a new figure, and returns the axes. They need the `plot` extra."""

from typing import Any

import numpy as np

from fastreg.runtime.errors import UnavailableError, optional

__all__ = [
    "bias_variance",
    "convergence",
    "cv_curve",
    "evaluation",
    "fit",
    "learning_curve",
    "losses",
    "path",
    "residuals",
]

_MOST_POINTS, _MOST_LABELS = 20_000, 10
_FIGURES = ("mean", "stderr", "train", "bias²", "bias² + noise", "variance", "noise", "total")


def _axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        ax = optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.set(xlabel=_literal(xlabel), ylabel=_literal(ylabel))
    return ax


def _literal(text: Any) -> str:
    """A column's name is no formula, and a leading underscore must not hide it from the legend."""
    return " " * str(text).startswith("_") + str(text).replace("$", r"\$")


def _scatter(ax: Any, x: np.ndarray, y: np.ndarray, **options: Any) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    ax.scatter(x[shown], y[shown], s=12, alpha=0.5 if len(x) < 2000 else 0.15, color="0.35", linewidths=0, **options)


def _one_target(values: Any, rows: int) -> np.ndarray:
    if np.size(values) != rows:
        raise ValueError(f"This plot needs one target, with a value for each of the {rows:,} rows.")
    return np.ravel(np.asarray(values, dtype=np.float64))


def fit(model: Any, X: Any, y: Any, *, column: int = 0, level: float = 0.95, ax: Any = None) -> Any:
    """The data and a regressor's curve along one `column`, with its bands if it has inference.

    The other columns are held at their means, and the points are moved to match: curve plus residual.
    """
    matrix, predicted = (np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64), model.predict(X))
    x = matrix[:, column]
    residual = _one_target(y, len(x)) - _one_target(predicted, len(x))

    def along(values: np.ndarray) -> np.ndarray:
        rows = np.tile(matrix.mean(axis=0), (values.size, 1))
        rows[:, column] = values
        return rows

    names, grid = getattr(model, "feature_names_in_", None), np.linspace(x.min(), x.max(), 300)
    ylabel = str(getattr(y, "name", None) or "y") + ", other columns at their means" * (matrix.shape[1] > 1)
    ax = _axes(ax, f"x{column}" if names is None else names[column], ylabel)
    _scatter(ax, x, np.ravel(model.predict(along(x))) + residual, label="data")
    (line,) = ax.plot(grid, model.predict(along(grid)), label="fit")
    for kind, alpha in (("mean", 0.35), ("observation", 0.12)) if hasattr(model, "predict_interval") else ():
        try:
            band = map(np.ravel, model.predict_interval(along(grid), level, kind))
        except UnavailableError:
            break
        ax.fill_between(
            grid, *band, color=line.get_color(), alpha=alpha, linewidth=0, label=f"{100 * level:g}% for the {kind}"
        )
    ax.legend()
    return ax


def residuals(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Residuals against predictions. A curve or a funnel shows what the model misses."""
    predicted = _one_target(model.predict(X), len(y))
    ax = _axes(ax, "prediction", "residual")
    _scatter(ax, predicted, _one_target(y, len(y)) - predicted)
    ax.axhline(0, color="C0")
    return ax


def path(result: Any, *, names: Any = None, ax: Any = None) -> Any:
    """The coefficients of a `regularization_path` against alpha. The ten largest are named."""
    d, coefs = result.coefs.shape[-1], result.coefs.reshape(len(result.alphas), -1)
    names = result.feature_names if names is None else names
    order, sizes = np.argsort(result.alphas), np.abs(coefs).max(axis=0)
    ranked = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    ax = _axes(ax, "alpha", "coefficient")
    ax.plot(result.alphas[order], coefs[order][:, ranked[_MOST_LABELS:]], color="0.75", linewidth=0.8)
    lines = ax.plot(result.alphas[order], coefs[order][:, ranked[:_MOST_LABELS]])
    labels = [
        _literal(f"x{j % d}" if names is None else names[j % d]) + f" [{j // d}]" * (sizes.size > d)
        for j in ranked[:_MOST_LABELS]
    ]
    _scale(ax, result.alphas)
    ax.legend(lines, labels, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _scale(ax: Any, values: Any) -> None:
    """Logarithmic for a grid that spans decades, and whole ticks for counts."""
    if isinstance(values[0], str):
        return
    positive = [value for value in values if value > 0]
    if len(positive) > 1 and max(positive) > 50 * min(positive):
        ax.set_xscale("log") if len(positive) == len(values) else ax.set_xscale("symlog", linthresh=min(positive))
    elif all(isinstance(value, int) for value in values):
        ax.locator_params(axis="x", integer=True)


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
        lines.setdefault(_literal(label), []).append(
            {**row, "x": row[against] if numeric else _literal(row.get(against, "model"))}
        )
    return against, lines


def _errors(table: Any, metric: str, against: str | None, ax: Any) -> Any:
    against, lines = _series(table, against)
    ax = _axes(ax, against, metric)
    for k, (label, rows) in enumerate(lines.items()):
        x, mean, stderr, train = ([row[key] for row in rows] for key in ("x", "mean", "stderr", "train"))
        bars = ax.errorbar(
            x, mean, stderr, marker="o", markersize=4, capsize=2, label=label or "held out, ± 1 standard error"
        )
        ax.plot(x, train, "--", color=bars.lines[0].get_color() if label else "0.4", label=None if k else "training")
    _scale(ax, x)
    if 0 < 20 * table.column("mean").min() < table.column("mean").max():
        ax.set_yscale("log")
    return ax


def cv_curve(result: Any, *, against: str | None = None, ax: Any = None) -> Any:
    """Held-out and training error from `select` or `cross_validate`, `against` a parameter such as "degree"."""
    ax = _errors(result.table, result.metric, against, ax)
    if len(result.table) > 1:
        name, best = _series(result.table, against)[0], result.table[result.best_index]
        x = _literal(best[name]) if ax.xaxis.have_units() else best[name]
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
    ax = _axes(ax, against, "squared error")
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
    _scale(ax, x)
    ax.legend()
    return ax


def evaluation(result: Any, *, ax: Any = None) -> Any:
    """Each error of `evaluate`, with its interval, as a share of a constant prediction's."""
    ax = _axes(ax, "error, as a share of the best constant's", "")
    for row in (row for row in result.table if row["metric"] != "r2"):
        figures = np.array([row[key] for key in ("value", "lower", "upper", "baseline")])
        name, figures = ("error rate", 1 - figures) if row["metric"] == "accuracy" else (row["metric"], figures)
        value, *ends = figures[:3] / (figures[3] or 1.0)
        ax.errorbar([value], [name], xerr=np.abs(np.sort(ends) - value)[:, None], marker="o", capsize=4, color="C0")
    ax.axvline(1, color="0.4", linestyle="--")
    ax.set_xlim(left=0)
    ax.margins(y=0.5)
    return ax


def convergence(result: Any, *, ax: Any = None) -> Any:
    """The history of a descent solver, from a fitted model or its ``result_``."""
    result = getattr(result, "result_", result)
    if not len(objective := result.history.get("objective", ())):
        raise ValueError(f"The {result.solver} solver keeps no history. The descent solvers, such as 'lbfgs', do.")
    ax = _axes(ax, "check" if result.solver == "sgd" else "iteration", "")
    for label, values in (
        ("objective above its lowest", objective - objective.min()),
        ("gradient norm", result.history["gradient_norm"]),
    ):
        ax.semilogy(np.where(values > 0, values, np.nan), label=f"{result.solver}: {label}")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def losses(*, ax: Any = None) -> Any:
    """The squared, logistic and hinge losses against the margin, beside the error that they stand in for."""
    margin, ax = np.linspace(-2, 3, 501), _axes(ax, "margin y·f", "loss")
    ax.plot(margin, (1 - margin) ** 2, label="squared: (1 − y·f)²")
    ax.plot(margin, np.logaddexp(0, -margin), label="logistic: log(1 + exp(−y·f))")
    ax.plot(margin, np.maximum(0, 1 - margin), label="hinge: max(0, 1 − y·f)")
    ax.step(margin, margin < 0, ":", color="0.3", label="misclassified")
    ax.set_ylim(-0.1, 4)
    ax.legend()
    return ax
