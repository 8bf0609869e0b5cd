"""Frisch and Newton's interior-point method, with Mehrotra's corrector, and a last step to the exact corner.

It solves  min Σ max(lower_i·r_i, upper_i·r_i)  for r = y − Zw, through the dual  max y'a  with Z'a = 0 and
lower ≤ a ≤ upper. Each step costs one weighted Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY, Design, symmetric
from fastreg.design.dense import Dense
from fastreg.kernels.interior import affine_system, corrected_system, row_steps, take_step
from fastreg.problem.cholesky import (
    EPS,
    GRAM_NOISE,
    QR_NOISE,
    TriangularFactor,
    cholesky,
    pivoted_cholesky,
    pivoted_qr,
    triangular_inverse,
)
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.descent.line_search import inner

MAX_ITER = 200  # the default limit on interior-point steps, of which a fit usually takes under thirty
_TO_BOUNDARY = 0.9995  # a step goes this share of the way to the boundary
# Z is made orthogonal first if its condition number is larger, as the weights alone span 16 digits.
_MOST_CONDITION = 1e3
_DAMPING = 1e-14  # this share of the diagonal is added so that a Gram matrix singular to rounding can be factored


class Corner(NamedTuple):
    w: np.ndarray
    dual: np.ndarray
    on_fit: np.ndarray  # which rows have a residual of exactly 0
    gap: float  # absolute
    n_iter: int


def _gram(Z: Design, weight: np.ndarray) -> np.ndarray:
    n, d = Z.shape[:2]
    return symmetric(Z.gram(np.empty((n, 0)), weight, np.zeros(d), 1), d)


def solve_corner(Z: Design, y: np.ndarray, lower: np.ndarray, upper: np.ndarray, tol: float, max_iter: int) -> Corner:
    """`tol` is the duality gap to reach, relative to the objective."""
    sway = (upper - lower) / (upper - lower).max()  # a penalty's row may be too light to steady a flat direction
    gram = _gram(Z, sway**2)
    factor = cholesky(gram)
    if factor is not None and factor.condition <= _MOST_CONDITION:
        return _iterate(Z, y, lower, upper, factor.solve((sway**2 * y @ Z.matrix)[None])[0], tol, max_iter)
    matrix, noise = Z.dense(), max(QR_NOISE, len(gram) * EPS) * np.sqrt(gram.diagonal())
    factor, rotated = pivoted_qr(matrix * sway[:, None], (sway * y)[:, None], noise)
    turn = factor.place(triangular_inverse(factor.upper).T)
    found = _iterate(Dense(matrix @ turn.T), y, lower, upper, rotated[: factor.rank, 0].copy(), tol, max_iter)
    return found._replace(w=found.w @ turn)


def _factor(gram: np.ndarray) -> TriangularFactor:
    damping = _DAMPING * gram.diagonal()
    for attempt in range(8):
        if factor := cholesky(gram, damping * 100.0**attempt):
            return factor
    raise ValueError("The rows' weights overflowed in the interior-point method. Rescale y or sample_weight.")


def _iterate(
    Z: Design, y: np.ndarray, lower: np.ndarray, upper: np.ndarray, w: np.ndarray, tol: float, max_iter: int
) -> Corner:
    """From the least-squares fit w. The slacks are `room` = a − lower and `head` = upper − a.

    The residual is `above` − `below`.
    """
    matrix, n = Z.matrix, y.size
    r, rounding = y - matrix @ w, 4 * EPS * inner(upper - lower, np.abs(y))
    if not r.any():
        return Corner(w, np.zeros(n), np.ones(n, dtype=bool), 0.0, 0)
    margin = 0.25 * np.median(np.abs(r)) + 1e-3 * np.abs(r).mean()
    state = np.array([-lower, upper, np.maximum(-r, 0.0) + margin, np.maximum(r, 0.0) + margin, r])
    (weight, right_side), (aims, no_aims, work), step = np.empty((2, n)), np.zeros((3, 2, n)), np.empty((3, n))

    def direction(factor: TriangularFactor, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[float]]:
        change = factor.solve((right_side @ matrix)[None])[0]
        moved = matrix @ change
        return (
            change,
            moved,
            [_TO_BOUNDARY / max(each, _TO_BOUNDARY) for each in row_steps(state, weight, moved, aims, step, work)],
        )

    for n_iter in range(max_iter + 1):
        checkpoint()
        slack, value = affine_system(state, lower, upper, weight, right_side)
        if not slack > max(tol * value, rounding) or n_iter == max_iter:
            break
        factor = _factor(_gram(Z, weight))
        dual_length, length = direction(factor, no_aims)[2]
        corrected_system(state, weight, step, dual_length, length, slack, aims, right_side)
        change, moved, (dual_length, length) = direction(factor, aims)
        take_step(state, step, moved, dual_length, length)
        w += length * change
    room, head, below, above, _ = state
    dual, size = room + lower, np.median(above + below) + 1e-6 * np.abs(y).mean() + 1e-300
    on_fit = (above + below) / size < np.minimum(room, head) / (upper - lower)
    exact = _onto_rows(Z, y, w, on_fit)
    values = [inner(np.where(r > 0, upper, lower), r) for r in (y - matrix @ w, y - matrix @ exact)]
    if values[1] <= values[0] + rounding:
        w, value = exact, values[1]
    else:
        on_fit, value = np.zeros(y.size, dtype=bool), values[0]
    # Rounding leaves Z'a a little off 0, so the dual's value is taken at w: Σ a·r in place of Σ a·y.
    # What is left of Z'a counts as well, as if the optimum were as far from w as 0 is.
    gap = value - inner(dual, y - matrix @ w) + inner(np.abs(dual @ matrix), np.abs(w))
    return Corner(w, dual, on_fit, max(min(gap, value) - rounding, 0.0), n_iter)


def _onto_rows(Z: Design, y: np.ndarray, w: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A point near w that fits these rows exactly."""
    if not rows.any():
        return w
    part = Z.take(np.flatnonzero(rows))
    gram = _gram(part, EMPTY)
    factor = pivoted_cholesky(gram, GRAM_NOISE * np.sqrt(gram.diagonal()))
    for _ in range(3):
        w = w + factor.solve(((y[rows] - part.matrix @ w) @ part.matrix)[None])[0]
    return w
