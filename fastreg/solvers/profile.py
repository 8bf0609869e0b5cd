"""A loss with a parameter of its own, such as Huber's scale: solve for the scores and for the parameter in turn.

Each round maps s, the parameter's logarithm, to the best one for the scores that s gives. The secant method finds
the fixed point, and its last step estimates how far away that is.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg.problem.losses.base import WithParameter
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Solution
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.objective import Start

Solve = Callable[[Problem, Control, Start | None], Solution]

_ROUNDS = 100  # the most fits at different values of the parameter; the secant method usually needs five
_LONGEST_STEP = 2.5  # after a longer step in the parameter's logarithm, the last scores are no warm start for the next
_SAMPLE_STRIDE = 13  # a sample of one row in this many gives the start; it is prime, to miss periodic rows
_SAMPLE_ROWS = 200  # the sample is used only if it has this many rows for each column
_ROUGH = 1e-2  # the tolerance of the fit to the sample, whose sampling error is larger
_FIRST_ROUND = 1e-4  # the tolerance of a round that only improves on a sample's parameter
_WARM_STEPS = 300  # from the last round's answer a smaller scale seldom takes 20; more are lost in rounding


def solve_profile(problem: Problem, control: Control, start: Start | None, solve: Solve) -> Solution:
    loss, source = problem.loss, problem.training.source("This model")
    assert isinstance(loss, WithParameter) and loss.estimates
    parameter, weight_sum = loss.parameter, (problem.targets or problem.training.stats()).weight_sum
    low, high = np.log(loss.limits)
    is_scale = loss.of_residual  # of the residuals, as Huber's is: its best value can be 0
    s = min(max(math.log(parameter), low), high)  # the parameter's logarithm
    earlier, iterations = None, 0  # the last round's s and its best move
    near_start = False  # whether the start is the answer of a round on all rows
    if start is None and (guess := _from_sample(problem, control, solve)):
        s = math.log(guess.attributes[loss.estimates])
        first = _rough_round(replace(problem, loss=loss.at(math.exp(s))), control, guess, solve)
        start, iterations = (first.coef, first.intercept), first.result.n_iter
        near_start = True
        move = _best_move(loss, source.map(partial(_scored, *start)), s, low, high, control.tol / 100)[0]
        if move:
            earlier = s, move
            s += move
    sound: tuple[Solution, float] | None = None  # the last round, if it converged
    for _ in range(_ROUNDS):
        shrinking = is_scale and sound is not None and s < sound[1]
        own = control._replace(max_iter=control.limit(_WARM_STEPS)) if shrinking else control
        solution = solve(replace(problem, loss=loss.at(math.exp(s))), own._replace(near_start=near_start), start)
        start, near_start = (solution.coef, solution.intercept), True
        iterations += solution.result.n_iter
        if shrinking and sound is not None and _lost_in_rounding(solution, sound[0]):
            left = sound[1] - s
            solution, s = sound
            break
        sound = (solution, s) if solution.result.converged else None
        scored = source.map(partial(_scored, *start))
        move, slope = _best_move(loss, scored, s, low, high, control.tol / 100)
        step = _secant_step(s, move, earlier)
        # Where a smaller parameter could gain so little, convexity bounds the excess, and it need not be followed to 0.
        size = loss.at(math.exp(s)).yardstick(0.0 if solution.deviance is None else solution.deviance[0], weight_sum)
        spent = is_scale and 0 < slope < control.tol**2 * size
        if spent or (slope > 0 and _interpolates(loss.at(math.exp(s)), scored, solution.coef.size + 1, control.tol)):
            left = 0.0
            break
        left = abs(min(max(s + step, low), high) - s)
        if left <= control.tol and (earlier is not None or left <= control.tol / 100):
            break
        if not solution.result.converged and control.max_iter is not None:
            break
        earlier = s, move
        step = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
        s = min(max(s + step, low), high)
    solution.result.n_iter = iterations
    solution.attributes[loss.estimates] = math.exp(s)
    if solution.result.converged and left > control.tol:
        solution.result.converged, solution.result.certificate = False, Certificate("none", math.inf, control.tol)
        solution.warnings.append(ConvergenceWarning(f"{loss.estimates} did not settle: it still moves by {left:.1e}."))
    return solution


def _rough_round(problem: Problem, control: Control, guess: Solution, solve: Solve) -> Solution:
    """A sample's parameter is sure to move, so the first round on all rows is not worth a certificate."""
    near = problem.loss.of_residual  # which cannot overflow on the rows that the sample left out
    rough = control._replace(tol=max(control.tol, _FIRST_ROUND), rough=True, verbose=False, near_start=near)
    return solve(replace(problem, needs_inference=False), rough, (guess.coef, guess.intercept))


def _secant_step(s: float, move: float, earlier: tuple[float, float] | None) -> float:
    """Towards the s at which the best move is 0, by the secant through the `earlier` s and its move."""
    if earlier is None:
        return move
    fall = (earlier[1] - move) / (s - earlier[0])
    if fall > 0:
        return move / fall
    return math.copysign(2 * abs(s - earlier[0]), move) if move else move  # the fixed point is no nearer, so it is far


def _interpolates(loss: WithParameter, scored: Source, parameters: int, tol: float) -> bool:
    """Whether the fit is within `tol` of its limit at a scale of 0, as when one row holds most of the weight.

    Once no more rows are curved than the fit can pass through, the scores are linear in the scale all the way down.
    """

    def curved(data: Rows) -> int:
        curvature = loss.terms(data.y[:, 0], data.design.dense())[2]
        return int(np.count_nonzero((curvature > loss.curvature_bound / 2) & (data.weights > 0)))

    return loss.negligible(tol) and scored.total(curved) <= parameters


def _lost_in_rounding(solution: Solution, before: Solution) -> bool:
    """Where the fit can be exact, a scale falls towards 0 until the residuals that it measures are rounding."""
    if solution.deviance is None or before.deviance is None:
        return False
    return not solution.result.converged or solution.deviance[0] > 2 * before.deviance[0]


def _from_sample(problem: Problem, control: Control, solve: Solve) -> Solution | None:
    data = problem.training.in_memory()
    if data is None:
        return None
    # Kish's effective number of rows. Where a few carry the weight, a sample that misses them starts the scale far
    # too small, and at such a scale the loss is all corners.
    shares = data.weight / data.weight_sum
    rows = 1 / inner(shares, shares) if shares.size else data.n_rows
    if rows < _SAMPLE_STRIDE * _SAMPLE_ROWS * max(data.n_features, 1) / (data.design.shape.filled or 1):
        return None
    part = data.take(np.arange(0, data.n_rows, _SAMPLE_STRIDE))
    if not part.weight_sum:
        return None
    part = part.replace(weight=part.weights * (data.weight_sum / part.weight_sum))
    try:
        sampled = replace(problem, training=Training(part), needs_inference=False)
        found = solve_profile(sampled, control._replace(tol=_ROUGH, rough=True, verbose=False), None, solve)
    except ValueError:  # the pass over all rows will name the right one
        return None
    return found if found.result.converged else None


def _scored(coef: np.ndarray, intercept: np.ndarray, data: Rows) -> Rows:
    return data.replace(X=data.scores(coef, intercept))


def _sums(loss: WithParameter, parameter: float, data: Rows) -> np.ndarray:
    data = data.counted()
    return loss.parameter_sums(parameter, data.y[:, 0], data.design.dense()[:, 0], data.weights)


def best_parameter(loss: WithParameter, scored: Source) -> float:
    """Towards the best one for rows whose one column holds their scores."""
    s = math.log(loss.parameter)
    return math.exp(s + _best_move(loss, scored, s, math.log(loss.limits[0]), math.log(loss.limits[1]), 0.0)[0])


def _best_move(
    loss: WithParameter, scored: Source, s: float, low: float, high: float, tol: float
) -> tuple[float, float]:
    """From s to the best value for these scores, by Newton's method within a bracket; and the slope at s."""
    t, first, below, above = s, None, -math.inf, math.inf
    for _ in range(_ROUNDS):
        slope, curvature = scored.total(partial(_sums, loss, math.exp(t))).tolist()
        first = slope if first is None else first
        below, above = (below, t) if slope > 0 else (t, above)
        step = -slope / max(curvature, abs(slope) / _LONGEST_STEP, 1e-300)
        new = min(max(t + step if below <= t + step <= above else (below + above) / 2, low), high)
        t, moved = new, abs(new - t)
        if moved <= max(tol, _ROUGH * abs(t - s)) or abs(t - s) > 4 * _LONGEST_STEP:
            break
    return t - s, first or 0.0
