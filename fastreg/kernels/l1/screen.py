"""Check all columns against the optimality conditions, from their gradients. An item is a column, or a group."""

import math

import numpy as np

from fastreg.kernels.jit import Cube, Ints, Matrix, OutVector, Vector, kernel, linked
from fastreg.kernels.l1.steps import feasible_gradient
from fastreg.kernels.l1.workspace import Penalties


@kernel
def entry_ratios(
    slopes: Matrix, earlier: Matrix, ahead: float, penalties: Penalties, lengths: Vector, alpha: float, noise: float,
    out: OutVector,
) -> None:  # fmt: skip
    """Each column's or group's gradient over its penalty. Above 1, a zero there violates the KKT conditions.

    `slopes` is the gradient, scores × columns. It is first carried `ahead` times as far again as it has come from an
    `earlier` one. A group's columns need not be adjacent here.
    """
    l1, box = penalties.l1, penalties.box
    if slopes.shape[0] == 1 and not (penalties.owners.size or box.size):  # the usual case, in one loop
        for j in range(np.uint64(out.size)):
            size = abs(slopes[0, j] + ahead * (slopes[0, j] - earlier[0, j]))
            out[j] = size / (alpha * l1[j] + noise * lengths[j] + 1e-300)
        return
    for item in range(np.uint64(out.size)):
        out[item] = 0.0
    for k in range(slopes.shape[0]):
        last, first = slopes[k], earlier[k]
        if penalties.owners.size:
            for j in range(np.uint64(last.size)):
                size = abs(last[j] + ahead * (last[j] - first[j]))
                out[penalties.owners[j]] += max(size - alpha * l1[j] - noise * lengths[j], 0.0) ** 2
        elif box.size:
            for column in range(last.size):
                descent = -last[column] - ahead * (last[column] - first[column])
                out[column] = max(out[column], feasible_gradient(descent, box, column))
        else:
            for j in range(np.uint64(last.size)):
                out[j] = max(out[j], abs(last[j] + ahead * (last[j] - first[j])))
    if penalties.owners.size:
        for g in range(np.uint64(out.size)):
            out[g] = math.sqrt(out[g]) / (alpha * penalties.group_weights[g] + 1e-300)
    else:
        for j in range(np.uint64(out.size)):
            out[j] /= alpha * l1[j] + noise * lengths[j] + 1e-300


_find_ratios = linked(entry_ratios)


@kernel
def check_others(
    gradients: Cube, alphas: Vector, members: Ints, penalties: Penalties, lengths: Vector, noise: float,
    ratios: OutVector, failed: OutVector,
) -> int:  # fmt: skip
    """The number of `alphas` before the first at which an item other than the `members` would enter.

    `failed` must be zeros. It receives the largest ratio of each item at those that fail.
    """
    passed = alphas.size
    for t in range(alphas.size):
        _find_ratios(gradients[t], gradients[t], 0.0, penalties, lengths, alphas[t], noise, ratios)
        for member in members:
            ratios[member] = 0.0
        entering = 0
        for item in range(np.uint64(ratios.size)):
            entering += ratios[item] > 1
        if entering:
            passed = min(passed, t)
            for item in range(np.uint64(ratios.size)):
                failed[item] = max(failed[item], ratios[item])
    return passed
