"""Marginal effects of columns that reach a linear model through other terms, from differences of its predictions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastreg.inference.effects import MarginalEffects, mean_sums
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.threads import serial_blas

_STEP = 1e-4  # of a column's spread: a central difference is then right to about eight digits
_NEAREST = 1e-3  # of that step: it shrinks with the value, so as not to cross 0, but no further than this


class Contrast(NamedTuple):
    """The same rows before and after one column has changed by `step`."""

    name: str
    before: Rows
    after: Rows
    weight: np.ndarray
    step: Any


def nudges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = values.astype(np.float64)
    spread = values.std() or np.abs(values).max() or 1.0
    step = _STEP * np.clip(np.abs(values), _NEAREST * spread, spread)
    return values - step, values + step


def contrast_effects(model: Any, batches: Iterable[Iterable[Contrast]], level: float) -> MarginalEffects:
    """`model` is a fitted linear model, or a `BasisRegression` of one."""
    basis, linear = getattr(model, "basis_", None), getattr(model, "model_", model)
    if not hasattr(linear, "_require_one_fit"):
        raise UnavailableError(f"{type(linear).__name__} has no standard errors, so it has no marginal_effects.")
    estimates, family, weights = (
        linear._require_one_fit("marginal_effects"),
        linear._family(),
        np.column_stack(linear._weights()),
    )
    if estimates.absorbed and not family.quadratic:
        raise UnavailableError("Here marginal effects depend on the absorbed effects, which have no standard errors.")
    sums, totals = dict[str, Any](), dict[str, float]()
    for name, before, after, weight, step in (contrast for batch in batches for contrast in batch):
        ends = (rows.replace(weight=weight / step) for rows in (before, after))
        with serial_blas():
            low, high = (
                (rows if basis is None else basis._expand(rows)).reduce(
                    lambda part: mean_sums(family, weights, estimates, part)
                )
                for rows in ends
            )
        sums[name], totals[name] = sums.get(name, 0.0) + high - low, totals.get(name, 0.0) + weight.sum()
    if not sums:
        raise ValueError("There are no rows to average the effects over.")
    means = np.stack([sums[name] / totals[name] for name in sums], axis=1)
    return MarginalEffects.of(
        estimates, list(sums), linear._targets(), means[:, :, 0], np.linalg.norm(means[:, :, 1:], axis=2), level
    )
