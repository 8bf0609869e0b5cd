"""Proximal Newton for an L1 term: the lasso solvers minimise a quadratic model, and a line search follows.

With few columns the model has the whole Hessian. With many, each score in turn is a weighted lasso on the
columns themselves. The certificate is the model's predicted decrease, on the scale of Newton's decrement.
"""

import math

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.history import History
from fastreg.core.objective import Control
from fastreg.core.result import Certificate, Result
from fastreg.core.scores import scores
from fastreg.kernels.losses import MULTINOMIAL, SQUARED_HINGE
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.solvers.descent.line_search import ROUNDING, Point, inner
from fastreg.solvers.lasso.forms import ColumnForm
from fastreg.solvers.lasso.inner import Goal, SupportFactor, solve_gram
from fastreg.solvers.lasso.path import PathSolver
from fastreg.solvers.smooth.newton import Outcome
from fastreg.solvers.smooth.passes import gradient_sums
from fastreg.solvers.smooth.problem import SmoothProblem

MAX_ITER = 1000
_MOST_HESSIAN_PASSES = 80
_SWEEPS = 2000
_ONE = np.ones(1)


def proximal_newton(problem: SmoothProblem, x: np.ndarray, control: Control, history: History) -> Outcome:
    small = problem.count * (problem.d + 1) <= 300
    whole = small or not isinstance(problem.source, Arrays) or problem.hessian_passes() <= _MOST_HESSIAN_PASSES
    parts = [None] if whole else range(problem.count)
    goal = (min(control.tol, 1e-7) if small and problem.shape.stored < 100_000 else control.tol) ** 2
    goal /= len(parts) ** 2  # one score at a time converges linearly, so each step understates what is left
    point, excess, n_iter = problem.evaluate(x, for_hessian=whole), 1.0, 0
    history.add(_objective(problem, point), math.nan, 0.0)
    while n_iter < control.limit(MAX_ITER):
        before, gain, step = _objective(problem, point), 0.0, 0.0
        tol = max(min(1e-4, excess**2), goal / 10)
        for k in parts:
            target = _whole_model(problem, point, tol) if k is None else _score_model(problem, point.x, k, tol)
            point, promised, taken = _search(problem, point, target, whole)
            gain, step = gain + promised, max(step, taken)
        if not whole and problem.loss == MULTINOMIAL:
            point = _recentre(problem, point)
        previous, excess, n_iter = excess, max(gain / (2 * before), 0.0), n_iter + 1
        history.add(_objective(problem, point), math.sqrt(excess), step)
        if (excess <= goal and (tol <= goal or previous <= goal)) or (step == 0 and tol <= goal):
            break
    certificate = Certificate("newton_decrement", math.sqrt(excess), control.tol)
    return Outcome(
        point,
        Result("cd", excess <= control.tol**2, n_iter, certificate, "Proximal Newton, by coordinate descent."),
        None,
    )


def _objective(problem: SmoothProblem, point: Point) -> float:
    return point.value + inner(problem.l1, np.abs(point.x))


def _search(problem: SmoothProblem, point: Point, target: np.ndarray, whole: bool) -> tuple[Point, float, float]:
    """Backtrack from `target`. Returns the new point, the decrease that the model promised, and the step."""
    direction, value = target - point.x, _objective(problem, point)
    promised = -inner(point.gradient, direction) - inner(problem.l1, np.abs(target) - np.abs(point.x))
    for step in 0.5 ** np.arange(40):
        trial = problem.evaluate(target if step == 1 else point.x + step * direction, for_hessian=whole)
        if _objective(problem, trial) <= value * (1 + ROUNDING) - 1e-4 * step * promised:
            return trial, promised, step
    return point, promised, 0.0


def _whole_model(problem: SmoothProblem, point: Point, tol: float) -> np.ndarray:
    hessian, x, size = problem.hessian(point.x), point.x, point.x.size
    gradient = point.gradient - problem.l2 * x
    # The intercepts are eliminated, which centres the columns as coordinate descent needs.
    b = np.arange(problem.d, size, problem.d + 1)
    inverse = np.linalg.pinv(hessian[np.ix_(b, b)], 1e-13, hermitian=True)
    coupling, raw = np.einsum("ik,kl->il", hessian[:, b], inverse), hessian.diagonal().copy()
    hessian -= np.einsum("ik,kj->ij", coupling, hessian[b])
    used = hessian.diagonal() > 1e-13 * raw
    used[b] = False
    scale = np.where(used, 1 / np.sqrt(np.where(used, hessian.diagonal(), 1.0)), 0.0)
    gram = aligned_zeros(size, padded(size))
    gram[:, :size] = hessian * scale * scale[:, None]
    w = x / np.where(used, scale, np.inf)
    slope = (gradient - np.einsum("ik,k->i", coupling, gradient[b])) * scale
    c = np.einsum("ij,j->i", gram[:, :size], w) - slope
    yy = 4 * point.value + inner(w, c - slope)  # so that the model's value is of the objective's size
    goal = Goal(np.where(used, problem.l1 * scale, 1.0), problem.l2 * scale**2, False, tol, _SWEEPS)
    target = solve_gram(gram, c, yy, goal, _ONE, w, SupportFactor(size)).coefs[0] * scale
    target[b] = x[b]
    target[b] -= inverse @ gradient[b] + np.einsum("ik,i->k", coupling, target - x)
    return target


def _score_model(problem: SmoothProblem, x: np.ndarray, k: int, tol: float) -> np.ndarray:
    """Iteratively reweighted least squares for score k."""
    data, weights, d = problem.source, problem.rows(x.copy()), problem.d
    assert isinstance(data, Arrays)
    detail = np.empty((problem.count + 1, data.n_rows))
    gradient_sums(problem.loss, problem.shift, weights, data, detail)
    slope = detail[k + 1]
    curvature = 2.0 * (slope != 0) if problem.loss == SQUARED_HINGE else np.abs(slope) * (1 - np.abs(slope))
    curvature = np.maximum(curvature, 1e-5 * np.abs(slope) + 1e-30)
    coef, intercept = problem.unpack(x)
    working = data.replace(
        y=scores(data.X, coef[k : k + 1], intercept[k : k + 1], data.n_jobs)[:, 0] - slope / curvature,
        weight=curvature * data.weights,
    )
    form = ColumnForm(working, problem.fit_intercept)
    solver = PathSolver(
        form, 0, problem.l1[:d] / form.weight_sum, problem.l2[:d] / form.weight_sum, False, tol, _SWEEPS, coef[k]
    )
    fitted = solver.solve(_ONE).coefs
    weights[k, :d], weights[k, d] = (fitted[0], solver.intercepts(fitted)[0] + inner(fitted[0], problem.shift[:d]))
    return weights.ravel()


def _recentre(problem: SmoothProblem, point: Point) -> Point:
    """Subtract from each column's weights the constant that the penalty likes best; the loss cannot tell."""
    weights, count = problem.rows(point.x.copy()), problem.count
    l1, l2 = problem.l1[: problem.d], problem.l2[: problem.d]
    columns = np.flatnonzero(np.count_nonzero(weights[:, :-1], axis=0) > (0 if l2.any() else count // 2))
    w, l1, l2 = weights[:, columns], l1[columns], l2[columns]
    # The best constant is the median of the weights and of the stationary points between them.
    between = w.mean(axis=0) + np.outer(count - 2 * np.arange(count + 1), l1 / (count * np.maximum(l2, 1e-30 * l1)))
    weights[:, columns] -= np.median(np.vstack([w, between]), axis=0)
    return problem.evaluate(weights.ravel()) if columns.size else point
