"""The elastic net on a Gram matrix: coordinate sweeps find the signs, and an exact step finishes.

With the signs fixed, the step d to the minimum solves (G_SS + α·l2)·d = g − α·l1·sign − α·l2·w on the support S,
where g = c − Gw. That system's Cholesky factor is updated as columns come and go. ``members[0, p]`` is the column at
position p of the factor, and ``members[1, j]`` the position of column j, or −1.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg.kernels.cholesky import BLOCK_ROWS, factor_upper
from fastreg.kernels.jit import Matrix, OutIntMatrix, OutMatrix, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.l1.steps import bound, boxed, coordinate_minimum, gram_gap, in_support
from fastreg.kernels.triangular import remove_column, solve_lower, solve_upper
from fastreg.kernels.vectors import add_scaled

SIZE, FACTORED_ALPHA, CREDIT = range(3)  # entries of `state`; the credit is the work since the last exact step
GAP, ITERATIONS = range(2)  # rows of `report`
WORK = 3e8  # multiply-adds before control returns to Python, which listens for Ctrl-C
_DEPENDENT = 1e-13  # a squared pivot this small means that the column lies in the span of the others
_LEAST_PART = 1e-6  # a column with a smaller coefficient in a dependence takes no real part in it
_LEVEL = 1e-9  # a slope along a dependence that is below this share of its columns' penalties is rounding
_AFRESH = 12  # a factor that is made in blocks costs as much as adding one of its columns in this many
_MOST_AT_ONCE = 2500  # columns that are factored in blocks, which takes a few tenths of a second with no pause
_CHECK_COST = 40  # multiply-adds for each column that a sweep and its duality gap cost at the least


class GramProblem(NamedTuple):
    """Minimise (yy − 2c'w + w'Gw)/2 + α·Σ (l1·|w| + l2·w²/2) within the box, for unit columns Z."""

    G: Matrix  # Z'Z
    c: Vector  # Z'y
    yy: float
    l1: Vector
    l2: Vector
    box: Matrix
    tol: float  # of the relative duality gap
    max_iter: int  # sweeps, for each alpha


class Support(NamedTuple):
    """The Cholesky factor of the support, which lives on from one call to the next."""

    upper: OutMatrix
    members: OutIntMatrix
    state: OutVector
    scratch: OutMatrix  # three vectors: the step d, minus the objective's gradient, and g


@inline
def _remove_fixed(support: Support, size: int, w: Vector, box: Matrix) -> tuple[int, float]:
    """Take out of the factor the columns that are at 0 or a bound, or have no pivot. Returns its size and the work."""
    members, work = support.members, 0.0
    for p in range(size - 1, -1, -1):
        if not in_support(w[members[0, p]], box, members[0, p]) or support.upper[p, p] == 0:
            remove_column(support.upper, size, p)
            members[1, members[0, p]] = -1
            size -= 1
            work += size * size
            for q in range(p, size):
                members[0, q] = members[0, q + 1]
                members[1, members[0, q]] = q
    return size, work


@inline
def _ratio_test(
    problem: GramProblem, alpha: float, w: Vector, support: Support, moving: int, step: float
) -> tuple[float, int, float]:
    """Shorten the `step` to where a coefficient first meets 0 or a bound. Also its position, or −1, and that value."""
    d, blocking, stop = support.scratch[0], -1, 0.0
    for p in range(moving):
        i = support.members[0, p]
        limit = 0.0 if d[p] * w[i] < 0 and alpha * problem.l1[i] > 0 else bound(d[p], problem.box, i)
        if d[p] != 0 and (limit - w[i]) / d[p] < step:
            step, blocking, stop = (limit - w[i]) / d[p], p, limit
    return step, blocking, stop


@inline
def _way_along_dependence(problem: GramProblem, alpha: float, w: Vector, support: Support, moving: int) -> float:
    """1 or −1: downhill or, on level ground, to the nearest 0.

    Rounding would otherwise send a path from one end of its equal solutions to the other, and spoil its forecasts.
    """
    d, slope = support.scratch[0], support.scratch[1]
    downhill = penalty = towards_zero = 0.0
    nearest = math.inf
    for p in range(moving):
        i = support.members[0, p]
        downhill += d[p] * slope[i]
        penalty += abs(d[p]) * alpha * problem.l1[i]
        if problem.l1[i] > 0 and abs(d[p]) >= _LEAST_PART and abs(w[i] / d[p]) < nearest:
            nearest, towards_zero = abs(w[i] / d[p]), -d[p] * w[i]
    is_level = abs(downhill) < min(_LEVEL, problem.tol / 10) * penalty
    return math.copysign(1.0, towards_zero if is_level else downhill)


@inline
def _factor_afresh(problem: GramProblem, alpha: float, w: Vector, support: Support) -> int:
    """Fill an empty factor with the support, and return its size. A dependent column gets a pivot of 0."""
    R, members, count = support.upper, support.members, 0
    for j in range(w.size):
        if count < _MOST_AT_ONCE and in_support(w[j], problem.box, j):
            members[0, count] = j
            count += 1
    for p in range(count):
        row, products = R[p], problem.G[members[0, p]]
        for q in range(np.uint64(max(p - BLOCK_ROWS, 0)), np.uint64(count)):
            row[q] = products[np.uint64(members[0, q])]
        row[p] = 1 + alpha * problem.l2[members[0, p]]
        members[1, members[0, p]] = p
    factor_upper(count, R, _DEPENDENT)
    return count


@helper
def _exact_step(problem: GramProblem, alpha: float, w: OutVector, support: Support, size: int) -> tuple[int, float]:
    """Bring the factor up to date with the support, and minimise over it. Returns its size and the work."""
    R, members, box = support.upper, support.members, problem.box
    d, slope, g = support.scratch[0], support.scratch[1], support.scratch[2]
    for j in range(w.size):
        slope[j] = g[j] - alpha * (math.copysign(problem.l1[j], w[j]) + problem.l2[j] * w[j])
    work, j = 0.0, 0
    if not size:
        size = _factor_afresh(problem, alpha, w, support)
    while work < WORK:
        size, spent = _remove_fixed(support, size, w, box)
        work += spent + size * size

        # Add the next free column that the factor lacks. If there is none, find Newton's direction d.
        while j < w.size and (not in_support(w[j], box, j) or members[1, j] >= 0):
            j += 1
        adding = j < w.size
        for p in range(size):
            d[p] = problem.G[j, members[0, p]] if adding else slope[members[0, p]]
        solve_lower(R, size, d)
        step, moving = 1.0, size
        if adding:
            pivot = 1 + alpha * problem.l2[j]
            for p in range(size):
                pivot -= d[p] * d[p]
                R[p, size] = d[p]
            members[0, size] = j
            if pivot > _DEPENDENT:
                R[size, size] = math.sqrt(pivot)
                members[1, j] = size
                size += 1
                continue
            d[size] = -1.0
            step, moving = np.inf, size + 1
        solve_upper(R, size, d)
        if adding:  # Z·d = 0, so only the penalty changes along d: go downhill until a coefficient vanishes
            sign = _way_along_dependence(problem, alpha, w, support, moving)
            for p in range(moving):
                d[p] *= sign

        step, blocking, stop = _ratio_test(problem, alpha, w, support, moving, step)
        if adding and (blocking < 0 or abs(d[blocking]) < _LEAST_PART):  # none does: leave the column to the sweeps
            j += 1
            continue
        for p in range(moving):
            i = members[0, p]
            moved = w[i] + step * d[p]
            w[i] = stop if p == blocking else boxed(moved, box, i)
            slope[i] *= 1.0 if adding else 1 - step
        if blocking < 0:
            break
    return size, work


@inline
def _rss(c: Vector, yy: float, w: Vector, g: Vector) -> float:
    rss = yy
    for j in range(w.size):
        rss -= w[j] * (c[j] + g[j])
    return max(rss, 0.0)


@kernel
def gram_path(
    problem: GramProblem, alphas: Vector, first: int, w: OutVector, factor: Support, coefs: OutMatrix, report: OutMatrix
) -> int:
    """Solve for ``alphas[first:]`` from `w`. Returns the next index to call it with."""
    G, c, yy, l1, l2, box, tol, max_iter = problem
    members, state, g = factor.members, factor.state, factor.scratch[2]
    k, size = w.size, int(state[SIZE])
    work, t, g_is_stale, may_step = 0.0, first, True, True
    while t < alphas.size and work < WORK:
        alpha = alphas[t]
        n_support, changes, ridged = 0.0, 0.0, False
        for j in range(k):
            n_support += in_support(w[j], box, j)
            changes += in_support(w[j], box, j) != (members[1, j] >= 0)
            ridged |= members[1, j] >= 0 and l2[j] > 0
        if g_is_stale:
            for j in range(k):
                g[j] = c[j]
            for j in range(k):
                if w[j] != 0:
                    add_scaled(g, -w[j], G[j], 0, k)
            work += n_support * k
            g_is_stale = False
        # Sweep until that has cost as much as the exact step would, so neither can waste more than half.
        refactor = ridged and alpha != state[FACTORED_ALPHA]
        updates = n_support / _AFRESH if refactor or not size else changes
        # Both sides are divided by the support's size: the step costs updates·size², and the sweeps have cost CREDIT.
        if may_step and n_support > 0 and updates * n_support <= state[CREDIT] / n_support + _CHECK_COST * k:
            if refactor:
                size = 0
                for j in range(k):
                    members[1, j] = -1
            size, spent = _exact_step(problem, alpha, w, factor, size)
            state[FACTORED_ALPHA] = alpha
            work += spent
            g_is_stale, may_step = True, False
            if spent < WORK:
                state[CREDIT] = 0.0
            continue
        gap, noise, rounded = gram_gap(w, g, l1, l2, alpha, box, _rss(c, yy, w, g), yy)
        may_step = True
        if gap <= tol or rounded or report[ITERATIONS, t] >= max_iter:
            for j in range(k):
                coefs[t, j] = w[j]
            report[GAP, t] = gap
            t += 1
            continue
        for j in range(k):
            new = coordinate_minimum(w[j], g[j], alpha * l1[j], alpha * l2[j], box, j, noise)
            if new != w[j]:
                add_scaled(g, w[j] - new, G[j], 0, k)
                w[j] = new
        report[ITERATIONS, t] += 1
        state[CREDIT] += n_support * k
        work += (n_support + 20) * k
    state[SIZE] = size
    return t
