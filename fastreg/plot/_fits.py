"""A model against its data."""

from typing import Any

import numpy as np
from scipy import special

from fastreg.plot._canvas import literal, new_axes, new_figure, one_target, outcomes, place_of, scatter, term_names
from fastreg.runtime.errors import UnavailableError

_GRID = 200  # points along a curve, which then looks smooth
_MOST_LEVELS = 30  # the most levels of a factor that fit along an axis
_NAMED_ROWS = 3  # the most influential rows that are labelled, as in R


def fit(model: Any, X: Any, y: Any, *, column: int = 0, level: float = 0.95, ax: Any = None) -> Any:
    """The data and a regressor's curve along one `column`, with its bands if it has inference.

    The other columns are held at their means, and the points are moved to match: curve plus residual.
    """
    matrix, predicted = (np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64), model.predict(X))
    x = matrix[:, column]
    residual = one_target(y, len(x)) - one_target(predicted, len(x))

    def along(values: np.ndarray) -> np.ndarray:
        rows = np.tile(matrix.mean(axis=0), (values.size, 1))
        rows[:, column] = values
        return rows

    names, grid = getattr(model, "feature_names_in_", None), np.linspace(x.min(), x.max(), 300)
    ylabel = str(getattr(y, "name", None) or "y")
    if matrix.shape[1] > 1:
        ylabel += ", other columns at their means"
    ax = new_axes(ax, f"x{column}" if names is None else names[column], ylabel)
    scatter(ax, x, np.ravel(model.predict(along(x))) + residual, label="data")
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


def residuals(model: Any, X: Any, y: Any = None, *, ax: Any = None) -> Any:
    """Residuals against predictions. A curve or a funnel shows what the model misses."""
    truth, predicted, _ = outcomes(model, X, y, "predict")
    truth, predicted = one_target(truth, len(truth)), one_target(predicted, len(truth))
    ax = new_axes(ax, "prediction", "residual")
    scatter(ax, predicted, truth - predicted)
    ax.axhline(0, color="C0")
    return ax


def _trend(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Means over runs of equally many rows."""
    known = np.flatnonzero(np.isfinite(y))
    runs = np.array_split(known[np.argsort(x[known])], np.clip(known.size // 30, 1, 20))
    ax.plot([x[run].mean() for run in runs if run.size], [y[run].mean() for run in runs if run.size], color="C0")


def diagnostics(model: Any, X: Any, y: Any = None, *, ax: Any = None, **by_row: Any) -> Any:
    """The four usual plots of the residuals of the rows of the fit. `ax` and the result are 2 × 2 axes.

    `by_row` is ``sample_weight`` and ``offset``, if the fit had them. The rows of most influence are numbered.
    """
    if ax is not None and np.size(ax) != 4:
        raise ValueError("ax must hold four axes, such as those of plt.subplots(2, 2).")
    if not hasattr(model, "diagnostics"):
        raise UnavailableError(f"{type(model).__name__} has no diagnostics. plot.residuals takes any regressor.")
    found = model.diagnostics(X, *([] if y is None else [y]), **by_row)
    axes = new_figure(2, 2, figsize=(8, 6.4)) if ax is None else ax
    plain, normal, spread, influence = np.ravel(axes)
    studentized = found.studentized_residuals
    for panel, label, values in (
        (plain, "residual", found.residuals),
        (spread, "√|studentised residual|", np.sqrt(np.abs(studentized))),
    ):
        scatter(new_axes(panel, "prediction", label), found.predicted, values)
        _trend(panel, found.predicted, values)
    ordered = np.sort(studentized[np.isfinite(studentized)])
    quantiles = special.ndtri((np.arange(ordered.size) + 0.5) / ordered.size)
    scatter(new_axes(normal, "normal quantile", "studentised residual"), quantiles, ordered)
    normal.axline((0, 0), slope=1, color="C0")
    scatter(new_axes(influence, "leverage", "studentised residual"), found.leverage, studentized)
    influence.locator_params(axis="x", nbins=4)
    for row in np.argsort(-np.nan_to_num(found.cooks_distance))[:_NAMED_ROWS]:
        influence.annotate(str(row), (found.leverage[row], studentized[row]), fontsize="small", ha="right", color="C3")
    return axes


def _along(model: Any, X: Any, term: str | int) -> tuple[str, Any, Any, Any, dict[str, Any]]:
    """The term's name and values; and the model, rows and offsets that predict them."""
    if hasattr(model, "__fastreg_along__"):
        return model.__fastreg_along__(X, term, _GRID, _MOST_LEVELS)
    matrix = np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64)
    names = term_names(getattr(model, "feature_names_in_", None), matrix.shape[1])
    j, rows = place_of(term, names), np.tile(np.median(matrix, axis=0), (_GRID, 1))
    rows[:, j] = np.linspace(matrix[:, j].min(), matrix[:, j].max(), _GRID)
    return names[j], rows[:, j], model, rows, {}


def effect(model: Any, X: Any, term: str | int, *, level: float = 0.95, ax: Any = None, **by_row: Any) -> Any:
    """The prediction along one column, through all its terms, with an interval if the model has inference.

    Other numbers are held at their medians, and other factors at their commonest levels. A classifier gives its
    probabilities. `by_row` is an ``offset``, if the model needs one.
    """
    name, values, model, rows, own = _along(model, X, term)
    by_row, classes = own | by_row, getattr(model, "classes_", None)
    if classes is None:
        curves, label = model.predict(rows, **by_row), "prediction"
    elif not hasattr(model, "predict_proba"):
        curves, label = model.decision_function(rows), "score"
    else:
        curves, label = model.predict_proba(rows, **by_row), "probability"
        if len(classes) == 2:
            curves, label = curves[:, 1], f"probability of {classes[1]}"
    try:
        band = model.predict_interval(rows, level, "mean", **by_row) if curves.ndim == 1 else None
    except AttributeError:  # it has no inference
        band = None
    label += "" if band is None else f", with its {100 * level:g}% interval"
    if isinstance(values, list):
        name += "" if len(values) < _MOST_LEVELS else f", its {_MOST_LEVELS} commonest levels"
        places, ax = np.arange(len(values)), new_axes(ax, label, name)
        lines = ax.plot(curves, places, "o", markersize=4)
        ax.set_yticks(places, map(literal, values), fontsize="small")
        ax.set_ylim(len(values) - 0.5, -0.5)
        if band is not None:
            ax.hlines(places, *band)
    else:
        ax = new_axes(ax, name, label)
        lines = ax.plot(values, curves)
        if band is not None:
            ax.fill_between(values, *band, alpha=0.3, linewidth=0)
    if len(lines) > 1 and classes is not None:
        ax.legend(lines, list(map(literal, classes)), fontsize="small")
    return ax
