"""How solvers and losses behave."""

from typing import Any

import numpy as np

from fastreg.plot._canvas import new_axes


def convergence(result: Any, *, ax: Any = None) -> Any:
    """The history of a descent solver, from a fitted model or its ``result_``."""
    result = getattr(result, "result_", result)
    if not len(objective := result.history.get("objective", ())):
        raise ValueError(f"The {result.solver} solver keeps no history. The descent solvers, such as 'lbfgs', do.")
    ax = new_axes(ax, "check" if result.solver == "sgd" else "iteration", "")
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
    margin, ax = np.linspace(-2, 3, 501), new_axes(ax, "margin y·f", "loss")
    ax.plot(margin, (1 - margin) ** 2, label="squared: (1 − y·f)²")
    ax.plot(margin, np.logaddexp(0, -margin), label="logistic: log(1 + exp(−y·f))")
    ax.plot(margin, np.maximum(0, 1 - margin), label="hinge: max(0, 1 − y·f)")
    ax.step(margin, margin < 0, ":", color="0.3", label="misclassified")
    ax.set_ylim(-0.1, 4)
    ax.legend()
    return ax
