"""Inference where the likelihood has no finite maximum, as when one level has only zero counts.

The coefficients run away along some directions, and the curvature there falls to 0. Along all the others the fit has an
ordinary maximum, with ordinary standard errors.
"""

from functools import partial
from typing import cast

import numpy as np

from fastreg.inference.sandwich import whitened_gram
from fastreg.inference.wald import Wald
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.family import Family
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Parts, Rows
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import blas_threads

# A direction with less than this share of the null model's curvature runs away; the solver leaves it far less.
_FLAT = 1e-6
_UNSETTLED = 1e-3  # standard errors: if Newton's step along the other directions is longer, they are at no maximum


def _contrasts(scores: int) -> np.ndarray:
    """Orthonormal columns that span the scores; for several classes, those that sum to 0."""
    return np.ones((1, 1)) if scores == 1 else scipy.linalg.helmert(scores).T


def _curvatures(loss: Loss, scores: np.ndarray) -> np.ndarray:
    """The expected Hessian of each row's loss in its scores: rows × scores × scores."""
    if isinstance(loss, Family):
        return loss.information(scores)[:, :, None]
    return loss.mean_jacobians(scores)[0]  # under the logit and the softmax, the mean's slope is the curvature


def _newton_sums(loss: Loss, solution: Solution, estimates: Wald, root: np.ndarray, data: Rows) -> Parts | None:
    """The gradient and the Hessian, for the contrasts of the scores and for orthonormal columns."""
    data, contrasts = data.counted(), _contrasts(loss.n_scores)
    if not data.n_rows:
        return None
    y, scores = data.y[:, 0], data.scores(solution.coef, solution.intercept)
    slopes = np.ascontiguousarray((loss.terms(y, scores)[1] @ contrasts).T * data.weights)
    gradient = np.column_stack([data.design.correlations(slopes, estimates.centre, data.n_jobs), slopes.sum(axis=1)])
    curvatures = (contrasts.T @ _curvatures(loss, scores) @ contrasts).transpose(1, 2, 0) * data.weights
    hessian = np.block([[whitened_gram(estimates, root, data, weight) for weight in row] for row in curvatures])
    return Parts([(gradient @ root.T).ravel(), hessian])


def keep_finite_part(problem: Problem, solution: Solution, estimates: Wald) -> bool:
    """Give `estimates`, which hold the factor of the columns, the roots of each kind of direction.

    Returns False, and changes nothing, unless some directions run away and the others are at their maximum.
    """
    loss, source, contrasts = problem.loss, problem.training.source(""), _contrasts(problem.loss.n_scores)
    assert problem.targets is not None
    with blas_threads(10 * (loss.n_scores * estimates.factor.rank) ** 3, source.n_jobs):
        root = estimates.factor.inverse_root()
        gradient, hessian = cast(Parts, source.total(partial(_newton_sums, loss, solution, estimates, root)))
        basis = np.einsum("kc,rj->kcrj", contrasts, root).reshape(loss.n_scores, len(hessian), -1)
        return split_directions(estimates, basis, gradient, hessian, loss.null_curvature(problem.targets.mean))


def split_directions(
    estimates: Wald, basis: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, null_curvature: float
) -> bool:
    """`keep_finite_part`, from the derivatives along a `basis`, whose shape is scores × directions × (D + 1)."""
    values, vectors = np.linalg.eigh(hessian)
    finite = values > _FLAT * null_curvature
    if finite.all() or not finite.any():
        return False
    if np.linalg.norm(gradient @ vectors[:, finite] / np.sqrt(values[finite])) > _UNSETTLED:
        return False
    directions = vectors.T @ basis
    estimates.finite_roots = directions[:, finite] / np.sqrt(values[finite])[:, None]
    estimates.runaway_roots = directions[:, ~finite]
    return True


def lost_degrees(problem: Problem, solution: Solution, estimates: Wald) -> int:
    """The rows that are fitted exactly say nothing of the dispersion: their number, less the parameters they took."""
    loss, targets = problem.loss, problem.targets
    assert targets is not None and estimates.runaway_roots is not None
    flat = _FLAT * loss.null_curvature(targets.mean)

    def count(data: Rows) -> int:
        y, scores = data.y[:, 0], data.scores(solution.coef, solution.intercept)
        exact = (_curvatures(loss, scores)[:, 0, 0] < flat) & (loss.at_limit(y) != 0)
        return int(data.observations.sum(where=exact))

    return problem.training.source("").total(count) - estimates.runaway_roots.shape[1]
