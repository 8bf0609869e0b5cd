"""Plots. Each draws on `ax`, or on a new figure, and returns the axes. They need the `plot` extra.

Where one takes a model, X and y, a `TableModel` takes its table as X, and no y.
"""

from fastreg.plot._classes import calibration, roc
from fastreg.plot._errors import bias_variance, cv_curve, evaluation, learning_curve
from fastreg.plot._events import event_study
from fastreg.plot._fits import diagnostics, effect, fit, residuals
from fastreg.plot._solvers import convergence, losses
from fastreg.plot._survival import survival
from fastreg.plot._terms import by_group, coefficients, path, rolling

__all__ = [
    "bias_variance",
    "by_group",
    "calibration",
    "coefficients",
    "convergence",
    "cv_curve",
    "diagnostics",
    "effect",
    "evaluation",
    "event_study",
    "fit",
    "learning_curve",
    "losses",
    "path",
    "residuals",
    "roc",
    "rolling",
    "survival",
]
