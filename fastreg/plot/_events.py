"""An event study: the coefficients of ``i()`` over time."""

from typing import Any

import numpy as np

from fastreg.plot._canvas import literal, new_axes

_MOST_TICKS = 25  # the most periods that are each given a label


def event_study(model: Any, term: str | None = None, *, level: float = 0.95, ax: Any = None) -> Any:
    """The coefficients of a `TableModel`'s ``i(time, ...)`` against its levels, with their intervals.

    The reference is drawn hollow, at 0. If the formula has several such terms, `term` is the one as it is written
    there, or the name of its first column.
    """
    if not hasattr(model, "__fastreg_events__"):
        raise TypeError("event_study takes a TableModel whose formula has a term such as i(year, treated, ref=2010).")
    name, levels, names = model.__fastreg_events__(term)
    summary = model.summary(level)
    if "target" in summary.table[0]:
        raise ValueError("This plot needs one coefficient for each term, not one for each class.")
    rows = {row["term"]: row for row in summary.table}
    try:
        places = np.array(levels, np.float64)
    except ValueError:
        places = np.arange(len(levels), dtype=np.float64)
    fitted = np.array([each is not None for each in names])
    coef, lower, upper = ([rows[each].get(key, np.nan) for each in names if each] for key in ("coef", "lower", "upper"))
    interval = f", with its {100 * level:g}% interval" if "lower" in summary.table[0] else ""
    ax = new_axes(ax, name, f"effect on {summary.roles['outcome'][0]}{interval}")
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.vlines(places[fitted], lower, upper)
    ax.plot(places[fitted], coef, "o", color="C0")
    # A reference far outside the others is a code, such as -1000 for the units that were never treated.
    span = max(np.ptp(places[fitted]), np.diff(np.sort(places)).min(initial=np.inf))
    shown = (places >= places[fitted].min() - span) & (places <= places[fitted].max() + span)
    ax.plot(
        places[shown & ~fitted], np.zeros(np.count_nonzero(shown & ~fitted)), "o", color="C0", markerfacecolor="white"
    )
    ticks = np.flatnonzero(shown)[:: np.count_nonzero(shown) // _MOST_TICKS + 1]
    ax.set_xticks(places[ticks], [literal(levels[k]) for k in ticks], rotation=45 if ticks.size > 10 else 0)
    return ax
