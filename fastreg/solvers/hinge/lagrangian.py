"""Σ weight·max(0, 1 − y·f) + ½·Σ l2_j·w_j² by an augmented Lagrangian, with Newton steps inside.

For multipliers a in [0, 1] and a sharpness σ, the hinge's slope is softened to a′ = clip(a + σ·(1 − y·f), 0, 1).
The softened objective is piecewise quadratic, and only the few rows with a′ inside (0, 1) enter its Hessian.
Once it is minimised, a ← a′ and σ grows. Newton's steps make the columns' units irrelevant.

The optimal multipliers, times their weights, sum to at most twice the objective. So on separable data a weight far
above the objective can be lowered without moving the optimum, and must be: rounding would hide the penalty behind it.
"""

import math

import numpy as np

from fastreg.kernels.hinge import advance, exact_step
from fastreg.problem.cholesky import EPS, cholesky
from fastreg.problem.gram import weighted_gram
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.problem import Control
from fastreg.problem.result import Certificate, Result
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.threads import blas_threads, checkpoint
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.bounds import newton_step
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.smooth.passes import Extras, loss_sums, row_scores

MAX_ITER = 1000  # the default limit on Newton steps and updates of the multipliers; a fit usually takes a few dozen
_GROWTH = 4.0  # the factor by which σ grows at each update of the multipliers
_SHARPEST = 1e7  # past this σ, rounding in the margins would decide the multipliers
_FIRST_SHARPNESS = 0.5  # σ at the start, at which every row's dual variable lies between its bounds
_DAMPING = 1e-10  # this share of the first Hessian's diagonal makes a singular one safe to factor
_NEGLIGIBLE = 1e-3  # a decrement below this share of the tolerance cannot change whether the fit is certified
_HEAVY = 40.0  # a row's weight is capped when it exceeds the objective by this factor
_CAP = 4.0  # a capped weight is this many times the objective, which is twice what the multipliers can use
_SOLVED = 0.3  # a decrement below this share of the complementarity is not worth another Newton step at this σ
_MOST_CONDITION = 1e7  # a factor with a larger condition number is damped


def solve_lagrangian(
    objective: Objective, data: Rows, control: Control, history: History, gram: np.ndarray | None = None
) -> tuple[np.ndarray, Result]:
    """`gram` is the weighted Gram matrix of all rows, if that is known."""
    x, value, gap, n_iter = _iterate(objective, data, control, history, gram)
    weight = capped = data.weights
    while _HEAVY * value < capped.max() and n_iter < control.limit(MAX_ITER):
        capped = np.minimum(capped, _CAP * value)
        rest = control._replace(tol=control.tol / 4, max_iter=control.limit(MAX_ITER) - n_iter)
        x, value, gap, steps = _iterate(objective, data.replace(weight=capped), rest, history, None)
        n_iter += steps
    if capped is not weight:  # lengthen x until the capped rows have no loss at all
        margins = data.y[:, 0] * row_scores(data, objective.shift, x[None])[:, 0]
        stretch = (1 + 1e-12) / min(max(margins[capped < weight].min(), 0.5), 1.0)
        x = x * stretch
        gap = 1 - value * (1 - gap) / (
            inner(weight, np.maximum(1 - stretch * margins, 0)) + inner(objective.l2 * x, x) / 2
        )
    certificate = Certificate("duality_gap", max(gap, 0.0), control.tol)
    return x, Result("newton", gap <= control.tol, n_iter, certificate, "An augmented Lagrangian, with Newton steps.")


def _iterate(
    objective: Objective, data: Rows, control: Control, history: History, gram: np.ndarray | None
) -> tuple[np.ndarray, float, float, int]:
    """The coefficients, their objective and gap, and the steps taken. It stops early if rows' weights need capping."""
    n, y, weight, l2 = data.n_rows, data.y[:, 0], data.weights, objective.l2
    x, loss_descent = np.zeros((2, l2.size))
    shortfall = np.ones(n)  # 1 − y·f
    margin_change, multiplier, dual = np.zeros((3, n))
    unclipped, changes, rows = np.empty(n), np.empty(n), np.empty(n, dtype=np.int64)
    sharpness, step = _FIRST_SHARPNESS, 0.0
    damping = None
    best, heaviest = (x, math.inf, math.inf), weight.max()
    for n_iter in range(control.limit(MAX_ITER) + 1):
        checkpoint()
        count, loss, complementarity = advance(
            shortfall, margin_change, step, multiplier, sharpness, weight, unclipped, dual, rows, changes
        )

        # The gradient and the Hessian, from the rows whose dual variables changed or lie between their bounds.
        touched, part, change = _touched_rows(data, rows[:count], changes[:count])
        inside = (unclipped[touched] == dual[touched]) * weight[touched]
        loss_descent += _signed_sum(part, change, objective.shift)
        hessian = sharpness * (weighted_gram(part, inside, objective.shift) if gram is None or n_iter else gram)
        gradient = l2 * x - loss_descent
        if damping is None:  # at first every row is inside
            if not np.isfinite(hessian.diagonal()).all():
                objective.explain_overflow()
            damping = _DAMPING * hessian.diagonal()
        if not objective.fit_intercept:
            hessian[-1] = hessian[:, -1] = gradient[-1] = 0.0
        direction, damping_gap = _step(hessian, l2, sharpness * damping, gradient)

        # Newton's step would move a′ to a feasible dual point. Its gap is the complementarity, the decrement, and what
        # the move adds to the complementarity of the rows inside, which Cauchy and Schwarz bound.
        squared_decrement = max(-inner(gradient, direction), 0.0)
        value = loss + inner(l2 * x, x) / 2
        rounding = 16 * EPS * inside.sum()
        shortfalls = shortfall[touched]
        added_by_move = math.sqrt(squared_decrement * sharpness * inner(inside * shortfalls, shortfalls))
        gap = max(complementarity + squared_decrement + added_by_move + damping_gap - rounding, 0.0) / value
        history.add(value, math.sqrt(squared_decrement), step)
        if _HEAVY * value < heaviest:
            return x, value, 1.0, n_iter
        if gap <= best[2]:
            best = x.copy(), value, gap
        if gap <= control.tol:
            break

        # If the inner problem is solved, update the multipliers and sharpen it. Otherwise, take Newton's step.
        if squared_decrement <= _SOLVED * complementarity or squared_decrement <= _NEGLIGIBLE * control.tol * value:
            multiplier[:] = dual
            sharpness, step = min(_GROWTH * sharpness, _SHARPEST), 0.0
            continue
        margin_change = y * row_scores(data, objective.shift, direction[None])[:, 0]
        slope, curvature = inner(l2 * x, direction), inner(l2 * direction, direction)
        step = exact_step(unclipped, sharpness * margin_change, weight, sharpness * slope, sharpness * curvature)
        x += step * direction
    return *best, n_iter


def _touched_rows(data: Rows, rows: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray | slice, Rows, np.ndarray]:
    """An index of the `rows`, their data and their `changes`. If they are over half of all, all stand in for them."""
    if 2 * rows.size > data.n_rows:
        spread = np.zeros(data.n_rows)
        spread[rows] = changes
        return slice(None), data, spread
    if not rows.size:  # the kernels need a row
        rows, changes = np.zeros(1, dtype=np.int64), np.zeros(1)
    return rows, data.take(rows), changes


def _signed_sum(data: Rows, factors: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Σ weight·factor·y·z, which is minus the gradient at w = 0 of a squared loss with the targets factor·y."""
    zero = np.zeros((1, data.n_features + 1))
    return -loss_sums(SQUARED_LOSS, shift, zero, Extras(), data.replace(y=factors * data.y[:, 0])).gradient[0]


def _step(hessian: np.ndarray, l2: np.ndarray, damping: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, float]:
    """With too few rows inside, only the penalty curves the objective, and rounding may hide it. The step is then
    damped. Also returns the most that the part of the gradient which it leaves can add to the gap."""
    ridge, added = l2.copy(), np.zeros(l2.size)
    ridge[-1] = damping[-1] * (hessian[-1, -1] == 0)
    with blas_threads(l2.size**3 / 3):
        factor = cholesky(hessian, ridge)
        while factor is None or factor.condition > _MOST_CONDITION:
            factor, added, damping = cholesky(hessian, ridge + damping), damping, 100 * damping
    direction = -newton_step(factor, gradient)
    left = (added * direction)[l2 > 0]
    return direction, inner(left, left / l2[l2 > 0])
