"""How much each row and each column bears on a fit."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.inference.base import Estimates
from fastreg.inference.gaussian import Gaussian
from fastreg.problem.losses.family import Family
from fastreg.problem.moments import Training
from fastreg.problem.rows import Rows
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import blas_threads
from fastreg.solvers.direct import column_factor

_SHOWN = 10  # the most influential rows that are printed
_BLOCK_VALUES = 1 << 18  # values of X at a time, so that the temporaries stay small


@pickled_by_name
@dataclass(eq=False, repr=False)
class Diagnostics(Tabular):
    """It prints the ten rows of most influence; ``to_frame()`` has all rows.

    Attributes
    ----------
    predicted, residuals, leverage, cooks_distance : ndarray of shape (N,)
    studentized_residuals : ndarray of shape (N,)
        Pearson residuals over their deviation. For least squares, that of the fit without the row.
    vif : ndarray of shape (D,)
        How many times the other columns inflate each coefficient's variance.
    """

    predicted: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray
    cooks_distance: np.ndarray
    studentized_residuals: np.ndarray
    vif: np.ndarray

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if name != "vif"}

    @property
    def table(self) -> Table:
        rows = np.argsort(-np.nan_to_num(self.cooks_distance))[:_SHOWN].tolist()
        return Table({"row": i, **{name: float(values[i]) for name, values in self._columns().items()}} for i in rows)


def _by_row(
    family: Family, weights: np.ndarray, estimates: Estimates, roots: np.ndarray, data: Rows
) -> list[np.ndarray]:
    scores = data.scores(weights[:, :-1], weights[:, -1].copy())[:, 0]
    mean, information = family.mean(scores), data.weights * family.information(scores)
    counts = np.maximum(data.observations, 1.0)  # a row's figures are those of each of its repeats
    leverage = information / counts * estimates.score_stderr(data.design.dense(), roots)[:, 0] ** 2
    residuals = data.y[:, 0] - mean
    with np.errstate(divide="ignore", invalid="ignore"):
        pearson = residuals * np.sqrt(data.weights / counts / family.variance(mean))
    return [np.array([mean, residuals, leverage, pearson, information])]


def diagnose(family: Family, weights: np.ndarray, estimates: Estimates, dispersion: float, data: Rows) -> Diagnostics:
    """`data` are the rows of the fit."""
    task = partial(_by_row, family, weights, estimates, estimates.unit_roots())
    blocks = data.in_blocks(task, max(256, _BLOCK_VALUES // data.n_features))
    predicted, residuals, leverage, pearson, information = np.concatenate(blocks, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        studentized = pearson / np.sqrt(dispersion * np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan))
        cooks = studentized**2 * leverage / (1 - leverage) / estimates.n_parameters
        if isinstance(estimates, Gaussian):
            degrees = estimates.residual_degrees
            studentized = studentized * np.sqrt((degrees - 1) / (degrees - studentized**2))
    weighted = data.without_targets(information)
    moments = Training(weighted).summed()
    factor = column_factor(moments, weighted, True)
    with blas_threads(factor.size**3, data.n_jobs):
        vif = np.sum(factor.inverse_root() ** 2, axis=0) * moments.cross_products.diagonal()
    vif[factor.involved()] = np.inf
    return Diagnostics(predicted, residuals, leverage, cooks, studentized, vif)
