"""The coordinate step and the duality gap of  ½‖y − Zw‖² + α·Σ (l1_j·|w_j| + ½·l2_j·w_j²),  with unit columns.

g = Z'(y − Zw) throughout. A `box` has a row of lower and a row of upper bounds, around 0, or no columns.
"""

import math

from fastreg.kernels.jit import Cube, Matrix, OutMatrix, Vector, helper, inline, kernel

ROUNDING = 64 * 2.0**-52  # the rounding error of a gradient entry, relative to ‖y‖ + ‖w‖₁
# A linear warm start extrapolates at most this many of the path's last steps, as errors grow as much.
_FURTHEST_FORECAST = 9.0
# A parabolic warm start extrapolates at most this many steps, as its error grows with their square.
_FURTHEST_BEND = 2.0


@inline
def bound(g: float, box: Matrix, j: int) -> float:
    """Where coefficient j must stop, going the way of g."""
    if box.shape[1] == 0:
        return math.copysign(math.inf, g)
    return box[1, j] if g > 0 else box[0, j]


@inline
def boxed(value: float, box: Matrix, j: int) -> float:
    """The nearest value that coefficient j may take."""
    return math.copysign(min(abs(value), abs(bound(value, box, j))), value)


@inline
def feasible_gradient(g: float, box: Matrix, j: int) -> float:
    """The size of the gradient at a zero coefficient, if it points in a direction that the bounds allow."""
    return abs(g) if box.shape[1] == 0 or bound(g, box, j) != 0 else 0.0


@inline
def in_support(w: float, box: Matrix, j: int) -> bool:
    """Neither 0 nor at a bound."""
    return w != 0 and w != bound(w, box, j)


@inline
def _is_held(w: float, g: float, l1: float, l2: float, box: Matrix, j: int) -> bool:
    """Whether a bound keeps a coefficient from growing. Its multiplier then closes that column's gap."""
    return w != 0 and w == bound(w, box, j) and g * w >= (l1 + l2 * abs(w)) * abs(w)


@inline
def coordinate_minimum(w: float, g: float, l1: float, l2: float, box: Matrix, j: int, noise: float) -> float:
    """Soft thresholding, within the bounds. Rounding alone does not bring a coefficient in."""
    excess = abs(w + g) - l1
    size = min(excess / (1 + l2), abs(bound(w + g, box, j)))
    return math.copysign(size, w + g) if excess > (noise if w == 0 else 0.0) and size > 0 else 0.0


@helper
def gram_gap(
    w: Vector, g: Vector, l1: Vector, l2: Vector, alpha: float, box: Matrix, rss: float, yy: float
) -> tuple[float, float, bool]:
    """The duality gap over the objective, the rounding error of an entry of g, and whether rounding is all of the gap.

    At the dual point s·r, the gap is ½(1 − s)²‖r‖² + Σ h(w_j) + h*(s·g_j) − s·g_j·w_j for the penalty h.
    Every term is non-negative, so nothing cancels. s is 1 or the largest that keeps h* at 0. Each g_j first
    moves towards optimality by at most its rounding error; else an unpenalised column would force s = 0.
    """
    length = 0.0
    for j in range(w.size):
        length += abs(w[j])
    noise = ROUNDING * (math.sqrt(yy) + length)
    penalty = inner = conjugate = 0.0
    s = 1.0
    for j in range(w.size):
        a, b, u = alpha * l1[j], alpha * l2[j], g[j]
        if w[j] == 0:
            excess = feasible_gradient(u, box, j) - a - noise
        elif _is_held(w[j], u, a, b, box, j):
            excess, own = 0.0, (a + 0.5 * b * abs(w[j])) * abs(w[j])
            penalty, inner = penalty + own, inner + own
        else:
            off = u - math.copysign(a, w[j]) - b * w[j]
            u -= math.copysign(min(abs(off), noise), off)
            excess = feasible_gradient(u, box, j) - a if abs(off) > noise else b * abs(w[j])
            penalty += (a + 0.5 * b * abs(w[j])) * abs(w[j])
            inner += u * w[j]
        if excess > 0:
            s = min(s, a / (a + excess))
            conjugate += excess * excess / (2 * b)
    gap = min(0.5 * (1 - s) * (1 - s) * rss + penalty - s * inner, penalty - inner + conjugate)
    rounded = length * length > 1e6 * yy and gap < 2.0**-52 * length * length  # huge coefficients cancel
    if rounded:
        gap = 2.0**-52 * length * length
    return (gap / (0.5 * rss + penalty) if gap > 0 else 0.0), noise, rounded


@kernel
def penalised_gap(
    x: Matrix, descent: Matrix, l1: Vector, l2: Vector, alpha: float, box: Matrix, loss: float, pearson: float
) -> float:
    """The duality gap of any convex loss that is never negative. x has a row for each score.

    An intercept is left out by giving it no `descent`. Scaling the loss's slopes by s lowers its dual by at most
    (1 − s)·`loss`, by convexity, and by at most (1 − s)²·`pearson` where the loss offers that sum.
    """
    penalty = inner = conjugate = 0.0
    s = 1.0
    for k in range(x.shape[0]):
        w, g = x[k], descent[k]
        for j in range(w.size):
            a, b = alpha * l1[j], alpha * l2[j]
            own, held = (a + 0.5 * b * abs(w[j])) * abs(w[j]), _is_held(w[j], g[j], a, b, box, j)
            penalty += own
            inner += own if held else g[j] * w[j]
            excess = feasible_gradient(g[j], box, j) - a
            if excess > 0 and not held:
                s = min(s, a / (a + excess))
                conjugate += excess * excess / (2 * b)
    scaled = min((1 - s) * loss, (1 - s) * (1 - s) * pearson) if s < 1 else 0.0
    return max(min(scaled + penalty - s * inner, penalty - inner + conjugate), 0.0)


@kernel
def forecast(earlier: Cube, alphas: Vector, linear: bool, l1: Vector, box: Matrix, out: OutMatrix) -> bool:
    """The solution at ``alphas[3]``, from the three `earlier` ones. Returns whether they allow a forecast.

    A lasso's path is `linear` in alpha, piece by piece. Others are followed along a parabola in its logarithm, for the
    coefficients that were in use at all three. A coefficient stops at 0.
    """
    if not alphas[1] > alphas[2] > alphas[3] > 0:
        return False
    if linear:
        ahead = (alphas[2] - alphas[3]) / (alphas[1] - alphas[2])
    else:
        ahead = math.log(alphas[2] / alphas[3]) / math.log(alphas[1] / alphas[2])
    ahead, behind, bend = min(ahead, _FURTHEST_FORECAST), 1.0, 0.0
    if alphas[0] > alphas[1] and ahead <= _FURTHEST_BEND and not linear:
        behind = math.log(alphas[0] / alphas[1]) / math.log(alphas[1] / alphas[2])
        bend = ahead * (ahead + 1) / (behind + 1)
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            first, second, last = earlier[0, k, j], earlier[1, k, j], earlier[2, k, j]
            guess = last + ahead * (last - second)
            if first != 0 and second != 0:
                guess += bend * (last - second - (second - first) / behind)
            kept = guess * last > 0 or (l1[j] == 0 and last != 0)
            out[k, j] = boxed(guess, box, j) if kept else 0.0
    return True
