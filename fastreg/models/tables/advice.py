"""Advice for the user of a table, who may not have looked at its columns."""

import math
from typing import Any

import numpy as np

from fastreg.problem.columns import chunk_stats
from fastreg.problem.rows import Source
from fastreg.runtime.errors import warn

_DIFFERENT_SCALES = 100  # the ratio of spreads past which one penalty cannot suit two columns


def advise_on_scales(table: Any, rows: Source) -> None:
    """Warn if the fitted `table` model puts one penalty on columns in very different units."""
    model = table.model_
    if getattr(model, "standardize", True) or table._fitted_layout().absorbed or not _has_chosen_penalty(model):
        return
    spreads = np.sqrt(chunk_stats(rows.head().without_targets(), checked=False).variance)
    spreads[["=" in name for name in table.term_names_]] = 0.0  # indicators have no units
    least, largest = spreads.min(initial=np.inf, where=spreads > 0), spreads.max(initial=0.0)
    if largest > _DIFFERENT_SCALES * least:
        small, large = (table.term_names_[(spreads == each).argmax()] for each in (least, largest))
        warn(UserWarning(
            f"{large!r} varies {largest / least:,.0f} times as much as {small!r}, so the penalty falls harder "
            "on the second. Pass standardize=True to penalise them alike."
        ))  # fmt: skip


def _has_chosen_penalty(model: Any) -> bool:
    """Bounds alone are none, and nor is the trace that Huber's regression has by default."""
    strong = np.any(getattr(model, "alpha", 1.0)) or getattr(model, "C", math.inf) < math.inf
    return bool(strong) and model._penalised() and not hasattr(model, "scale_")
