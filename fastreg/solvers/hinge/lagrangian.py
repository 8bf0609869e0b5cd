"""Σ weight·max(0, 1 − y·f) + ½·Σ l2_j·w_j² by an augmented Lagrangian, with Newton steps inside.

For multipliers a in [0, 1] and a sharpness σ, the hinge's slope is softened to a′ = clip(a + σ·(1 − y·f), 0, 1).
The softened objective is piecewise quadratic, and only the few rows with a′ inside (0, 1) enter its Hessian.
Once it is minimised, a ← a′ and σ grows. Newton's steps make the columns' units irrelevant.

The optimal multipliers, times their weights, sum to at most twice the objective. So on separable data a weight far
above the objective can be lowered without moving the optimum, and must be: rounding would hide the penalty behind it.
"""

import math
from dataclasses import replace

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.factor import EPS, cholesky
from fastreg.core.history import History
from fastreg.core.objective import Control
from fastreg.core.result import Certificate, Result
from fastreg.core.threads import blas_threads
from fastreg.kernels.hinge import advance, exact_step
from fastreg.kernels.losses import SQUARED
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.passes import gradient_sums, shifted_scores, weighted_gram
from fastreg.solvers.smooth.problem import SmoothProblem, newton_step

MAX_ITER = 1000
_GROWTH, _SHARPEST = 4.0, 1e7
_SLACK_WEIGHT = 40.0


def solve_lagrangian(
    problem: SmoothProblem, data: Arrays, control: Control, history: History
) -> tuple[np.ndarray, Result]:
    x, value, gap, n_iter = _iterate(problem, data, control, history)
    weight = capped = data.weights
    while _SLACK_WEIGHT * value < capped.max() and n_iter < control.limit(MAX_ITER):
        capped = np.minimum(capped, 4 * value)
        rest = replace(control, tol=control.tol / 4, max_iter=control.limit(MAX_ITER) - n_iter)
        x, value, gap, steps = _iterate(problem, data.replace(weight=capped), rest, history)
        n_iter += steps
    if capped is not weight:  # lengthen x until the capped rows have no loss at all
        margins = data.y[:, 0] * shifted_scores(data, problem.shift, x)
        stretch = (1 + 1e-12) / min(max(margins[capped < weight].min(), 0.5), 1.0)
        x = x * stretch
        gap = 1 - value * (1 - gap) / (
            inner(weight, np.maximum(1 - stretch * margins, 0)) + inner(problem.l2 * x, x) / 2
        )
    certificate = Certificate("duality_gap", max(gap, 0.0), control.tol)
    return x, Result("newton", gap <= control.tol, n_iter, certificate, "An augmented Lagrangian, with Newton steps.")


def _iterate(
    problem: SmoothProblem, data: Arrays, control: Control, history: History
) -> tuple[np.ndarray, float, float, int]:
    """The weights, their objective, its relative gap and the steps taken. It stops early if weights need capping."""
    n, y, weight, l2 = data.n_rows, data.y[:, 0], data.weights, problem.l2
    goal = min(control.tol, 1e-12) if data.stored <= 20_000 else control.tol  # small problems are solved exactly
    x, zero = np.zeros(l2.size), np.zeros((1, l2.size))
    short, moved, multiplier, pressure, dual = np.ones(n), np.zeros(n), np.zeros(n), np.empty(n), np.zeros(n)
    rows, changes, pull = np.empty(n, dtype=np.int64), np.empty(n), np.zeros(l2.size)
    sharpness, step, damping, stalled = 0.5, 0.0, None, 0
    best, heaviest = (x, math.inf, math.inf), weight.max()
    for n_iter in range(control.limit(MAX_ITER) + 1):
        count, loss, slack = advance(short, moved, step, multiplier, sharpness, weight, pressure, dual, rows, changes)
        touched = rows[:count]
        if 2 * count > n:  # no copy
            part, inside, change = data, (pressure == dual) * weight, np.zeros(n)
            change[touched] = changes[:count]
        else:
            touched = touched if count else rows[:1] * 0
            part, change = data.take(touched), changes[: touched.size] * bool(count)
            inside = (pressure[touched] == dual[touched]) * weight[touched]
        pull -= gradient_sums(SQUARED, problem.shift, zero, part.replace(y=change * part.y[:, 0]))[
            :-1
        ]  # Σ weight·a′·y·z
        hessian, gradient = weighted_gram(part, sharpness * inside, problem.shift), l2 * x - pull
        if damping is None:  # at first every row is inside
            if not np.isfinite(hessian.diagonal()).all():
                problem.explain_overflow()
            damping = 1e-10 * hessian.diagonal()
        if not problem.fit_intercept:
            hessian[-1] = hessian[:, -1] = gradient[-1] = 0.0
        direction = -_solve(hessian, l2, sharpness * damping, gradient)
        # Newton's step would move a′ to a feasible dual point, whose gap is the slack; the decrement covers the step.
        decrement, value = max(-inner(gradient, direction), 0.0), loss + inner(l2 * x, x) / 2
        rounding = 16 * EPS * inside.sum()
        gap = max(slack + decrement - rounding, 0.0) / value
        history.add(value, math.sqrt(decrement), step)
        if _SLACK_WEIGHT * value < heaviest:
            return x, value, 1.0, n_iter
        if gap <= best[2]:
            best = x.copy(), value, gap
        if gap <= goal or stalled > 8:
            break
        if decrement <= 0.3 * slack or (decrement <= 1e-3 * goal * value):
            multiplier[:], sharpness, step = dual, min(_GROWTH * sharpness, _SHARPEST), 0.0
            stalled += sharpness == _SHARPEST and gap <= control.tol
            continue
        moved = y * shifted_scores(data, problem.shift, direction)
        step = exact_step(
            pressure,
            sharpness * moved,
            weight,
            sharpness * inner(l2 * x, direction),
            sharpness * inner(l2 * direction, direction),
        )
        x += step * direction
        stalled += gap <= control.tol and n_iter > 100
    return *best, n_iter


def _solve(hessian: np.ndarray, l2: np.ndarray, damping: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """With too few rows inside, only the penalty curves the objective, and rounding may hide it."""
    ridge = l2.copy()
    ridge[-1] = damping[-1] * (hessian[-1, -1] == 0)
    with blas_threads(l2.size**3 / 3):
        factor = cholesky(hessian, ridge)
        while factor is None or factor.condition > 1e7:
            factor, damping = cholesky(hessian, ridge + damping), 100 * damping
    return newton_step(factor, gradient)
