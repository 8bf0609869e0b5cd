"""The lasso under a bound on ‖w‖₁, which is a point of its path."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.problem.result import Solution, stack

BOUND_TOL = 1e-10  # interpolating between two fits needs their signs to be right


class _Trial(NamedTuple):
    alpha: float
    norm: float
    solution: Solution


def meet_bound(solve_at: Callable[[float], Solution], weights: np.ndarray, entry: float, bound: float) -> Solution:
    """Where Σ weight·|w| is the `bound`, for one target whose first coefficient enters at an alpha of `entry`.

    The norm is piecewise linear in alpha: walk down the path until it passes the bound, and then interpolate.
    """

    def at(alpha: float) -> _Trial:
        solution = solve_at(alpha)
        return _Trial(alpha, float(np.einsum("j,j", np.abs(solution.coef[0]), weights)), solution)

    inside = outside = at(entry)
    while outside.norm < bound and outside.alpha > 0:
        inside, outside = outside, at(outside.alpha / 2 if outside.alpha > 1e-14 * entry else 0.0)
    if outside.norm <= bound or bound == 0:
        outside.solution.attributes["alpha_"] = outside.alpha
        return outside.solution
    for attempt in range(100):
        share = (bound - inside.norm) / (outside.norm - inside.norm)
        same_piece = np.array_equal(np.sign(inside.solution.coef), np.sign(outside.solution.coef))
        if same_piece or min(bound - inside.norm, outside.norm - bound) <= 1e-13 * bound:
            break
        middle = at(inside.alpha + (0.5 if attempt % 2 else share) * (outside.alpha - inside.alpha))
        inside, outside = (middle, outside) if middle.norm <= bound else (inside, middle)
    between = stack([inside.solution, outside.solution])  # which takes the worse of their results
    shares = np.array([[1 - share, share]])
    between.coef, between.intercept = shares @ between.coef, shares @ between.intercept
    between.attributes["alpha_"] = inside.alpha + share * (outside.alpha - inside.alpha)
    return between
