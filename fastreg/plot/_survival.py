"""The survival curves of Cox's model."""

from typing import Any

import numpy as np

from fastreg.plot._canvas import literal, new_axes, side_legend

_MOST_CURVES = 50  # more are a cloud, in which no row can be told
_MOST_STEPS = 2000  # of a curve; more are finer than a figure shows


def survival(model: Any, X: Any, *, labels: Any = None, ax: Any = None, **by_row: Any) -> Any:
    """The predicted survival curve of each row of X, which `labels` name.

    `by_row` are the ``strata`` and the ``offset``, as ``predict_survival`` takes them.
    """
    baseline = vars(getattr(model, "model_", model)).get("_baseline")
    if baseline is None or not hasattr(model, "predict_survival"):
        raise TypeError("This plot takes a fitted CoxRegression, or a TableModel whose formula has Surv().")
    times = np.unique(baseline.times)
    times = times[np.unique(np.linspace(0, times.size - 1, _MOST_STEPS).astype(int))]
    if (count := len(model.predict_survival(X, times[0], **by_row))) > _MOST_CURVES:
        raise ValueError(f"X has {count:,} rows, and this plot draws up to {_MOST_CURVES}. Pass the rows to compare.")
    labels = [f"row {k}" for k in range(count)] if labels is None else list(labels)
    if len(labels) != count:
        raise ValueError(f"X has {count} rows, but labels has {len(labels)}.")

    # Time is drawn from 0, unless its origin lies far before the study, as that of a date does.
    origin = 0.0 if 0 <= times[0] <= times[-1] / 2 else times[0]
    ax = new_axes(ax, "time", "probability of survival")
    for label, curve in zip(labels, model.predict_survival(X, times, **by_row), strict=True):
        ax.step(np.append(origin, times), np.append(1.0, curve), where="post", label=literal(label))
    ax.set_ylim(0, 1.02)
    side_legend(ax)
    return ax
