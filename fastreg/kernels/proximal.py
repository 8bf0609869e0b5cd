"""Proximal Newton along a path, for any convex loss of one score, on rows that stay in cache.

It takes the steps and uses the certificate of `solvers/smooth/along.py`, whose Python would outlast this arithmetic.
Z is padded with zeros, and its last column is the intercept's. `space` has the rows named below, each as long as Z's.
"""

import math

from fastreg.kernels.gradient import add_panel_gradient, panel_scores, weighted_loss
from fastreg.kernels.gram import add_panel_gram
from fastreg.kernels.jit import Matrix, OutCube, OutIntMatrix, OutMatrix, OutVector, Vector, helper, kernel, linked
from fastreg.kernels.l1.gram import gram_path
from fastreg.kernels.l1.steps import bound, penalised_gap
from fastreg.kernels.losses import CURVATURE, WEIGHT
from fastreg.kernels.simd import LANES, load, splat, store
from fastreg.kernels.vectors import add_scaled, dot

TRIAL, BEST, DESCENT, SCALE, UNIT_L1, UNIT_L2, W, C, SPARE, SPACE_ROWS = range(10)
VALUE, GAP, ROUNDS = range(3)  # rows of `report`
MOST_ROUNDS = 25
_SLOW = 0.05  # a step from a good model shrinks the squared decrement by more than this
_FURTHEST_FORECAST = 9.0  # in lengths of the last step along the path
_QUICK_ROUNDS = 2  # that a fit takes with a new Hessian
_WASTE = 6  # rounds beyond those, for each of `patience`, cost about as much as a Hessian and its factor
_SWEEPS = 200
_ROUNDING = 1e-13  # of the objective

_gram_path, _gap = linked(gram_path), linked(penalised_gap)


@helper
def _renew(
    Z: Matrix, rows: int, work: Matrix, penalty: Matrix, box: Matrix, panel: OutCube, gram: OutMatrix, space: OutMatrix,
    unit_box: OutMatrix,
) -> float:  # fmt: skip
    """The Hessian and the penalty for unit columns. Returns the intercept's curvature."""
    size, scale = penalty.shape[1], space[SCALE]
    for a in range(gram.shape[0]):
        for b in range(0, gram.shape[1], LANES):
            store(gram, (a, b), splat(0.0))
    for first in range(0, rows, panel.shape[1]):
        count = min(panel.shape[1], rows - first)
        for i in range(count):
            root = splat(math.sqrt(work[CURVATURE, first + i] * work[WEIGHT, first + i]))
            for j in range(0, Z.shape[1], LANES):
                store(panel, (0, i, j), root * load(Z, (first + i, j)))
        add_panel_gram(panel, count, size, 0, 1, gram, (0, 0))
    mass = gram[size - 1, size - 1]
    for a in range(size):
        scale[a] = math.sqrt(gram[a, a]) if gram[a, a] > 0 else 1.0
        space[SPARE, a] = inverse = 1 / scale[a]
        space[UNIT_L1, a], space[UNIT_L2, a] = penalty[0, a] * inverse, penalty[1, a] * inverse * inverse
        for side in range(2 * (box.size > 0)):
            unit_box[side, a] = box[side, a] * scale[a]
        for b in range(a):
            gram[a, b] = gram[b, a] = gram[a, b] * inverse * space[SPARE, b]
        gram[a, a] = 1.0
    return mass


@helper
def _forecast(trail: Matrix, strengths: Vector, l1: Vector, box: Matrix, x: OutVector) -> None:
    """Straight on in the logarithm of the strength. A penalised coefficient stops at 0."""
    ahead = 0.0
    if strengths[0] > strengths[1] >= strengths[2] > 0:
        ahead = min(math.log(strengths[1] / strengths[2]) / math.log(strengths[0] / strengths[1]), _FURTHEST_FORECAST)
    for j in range(l1.size):
        guess = trail[1, j] + ahead * (trail[1, j] - trail[0, j])
        guess = guess if guess * trail[1, j] > 0 or l1[j] == 0 else 0.0
        x[j] = math.copysign(min(abs(guess), abs(bound(guess, box, j))), guess)


@kernel
def proximal_path(
    Z: Matrix, y: Matrix, weight: Vector, offset: Vector, y_shift: float, loss: Vector, penalty: Matrix, box: Matrix,
    alphas: Vector, tol: float, near: float, patience: float, trail: OutMatrix, found: OutMatrix, report: OutMatrix,
    f: OutMatrix, work: OutMatrix, totals: OutMatrix, space: OutMatrix, panel: OutCube, gram: OutMatrix,
    unit_box: OutMatrix, R: OutMatrix, members: OutIntMatrix, state: OutVector, scratch: OutMatrix, inner: OutMatrix,
    steps: OutMatrix, held: OutVector,
) -> int:  # fmt: skip
    """Solve at ``alphas[2:]``, and return how many settled before one did not.

    The first two `alphas` and rows of `trail` are of earlier solutions. Each later row receives the model's minimum
    from its solution in `found`, which is the better guide to the next. A Hessian serves at least `patience` steps.
    `steps` has a row for each round of the last fit, which receives the objective and the gain, or a gain of −1.
    `held` keeps the Hessian's age and the intercept's curvature for the next call. An infinite age asks for a new one.
    """
    n, size, l1, l2 = y.shape[0], penalty.shape[1], penalty[0], penalty[1]
    x, best, descent, scale = space[TRIAL], space[BEST], space[DESCENT], space[SCALE]
    w, c, age, mass = space[W, :size], space[C, :size], held[0], held[1]
    held[0], wasted = math.inf, 0
    for t in range(alphas.size - 2):
        alpha, lowest, promised, target = alphas[t + 2], math.inf, 0.0, trail[t + 2]
        _forecast(trail[t:], alphas[t:], l1, box, x)
        if wasted >= _WASTE * patience:
            age, wasted = math.inf, 0
        for j in range(size):
            best[j] = trail[t + 1, j]
        for rounds in range(1, MOST_ROUNDS + 2):
            if rounds > MOST_ROUNDS:
                return t
            panel_scores(Z, n, x, 0.0, f[0], 0, 0)
            totals[0, 0] = totals[-1, 0] = 0.0
            weighted_loss(loss, y, weight, offset, y_shift, 0, n, f, work, totals, space[SPARE], inner[:0], 0)
            kinked = curved = 0.0
            for j in range(size):
                kinked, curved = kinked + alpha * l1[j] * abs(x[j]), curved + alpha * l2[j] * x[j] * x[j] / 2
                descent[j] = 0.0
            total = totals[0, 0] + kinked + curved
            steps[rounds - 1, 0], steps[rounds - 1, 1] = total, -1.0
            if not (total <= lowest * (1 + _ROUNDING) and total < math.inf):
                for j in range(size):
                    x[j] = (x[j] + best[j]) / 2
                age = math.inf if age else 0.0
                continue
            add_panel_gradient(Z, n, f[0], descent, 0, 0)
            lowest = total
            for j in range(size):
                best[j], descent[j] = x[j], -descent[j]
            while True:
                if age == math.inf:
                    mass, age = _renew(Z, n, work, penalty, box, panel, gram, space, unit_box), 0.0
                    state[0] = state[2] = 0.0
                    for j in range(size):
                        members[1, j] = -1
                for j in range(size):
                    w[j], c[j] = x[j] * scale[j], descent[j] / scale[j]
                yy = 4 * total + dot(w, c, 0, size)  # so that the model's value is of the objective's size
                for j in range(size):
                    if w[j] != 0:
                        add_scaled(c, w[j], gram[j], 0, size)
                yy += dot(w, c, 0, size)
                inner[0, 0] = inner[1, 0] = 0.0
                _gram_path(
                    gram, c, yy, space[UNIT_L1, :size], space[UNIT_L2, :size], unit_box, alphas[t + 2 : t + 3], 0,
                    near / 10, _SWEEPS, w, R, members, state, scratch, space[SPARE:], inner,
                )  # fmt: skip
                gain = kinked
                for j in range(size):
                    target[j] = bound(w[j], box, j) if w[j] == bound(w[j], unit_box, j) else w[j] / scale[j]
                    gain += (descent[j] - alpha * l2[j] * x[j]) * (target[j] - x[j]) - alpha * l1[j] * abs(target[j])
                if not (gain > _SLOW * promised > 0 and gain > 2 * near * total and age >= patience):
                    break
                age = math.inf
            steps[rounds - 1, 1] = max(gain, 0.0)
            if gain <= 2 * near * total:
                pearson = totals[1, 0] if totals.shape[0] > 1 else math.inf
                gap = _gap(x[:size], descent, l1, l2, alpha, box, totals[0, 0], pearson, size)
                if descent[size - 1] != 0:
                    gap += abs(descent[size - 1]) * math.sqrt(2 * total / mass)
                if gap <= tol * total:
                    report[VALUE, t], report[ROUNDS, t] = total - kinked, rounds
                    report[GAP, t] = gap / total if gap else 0.0
                    break
            promised, age = gain, age + 1
            for j in range(size):
                x[j] = target[j]
        for j in range(size):
            found[t, j] = x[j]
        wasted = wasted + max(rounds - _QUICK_ROUNDS, 0) if age >= rounds else 0
    held[0], held[1] = age, mass
    return alphas.size - 2
