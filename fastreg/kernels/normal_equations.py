"""The O(D²) work around a Cholesky factor. As NumPy calls, it was a third of a small fit's time."""

import math

import numpy as np

from fastreg.kernels.cholesky import solve_one
from fastreg.kernels.compensated import add_product, two_sum
from fastreg.kernels.jit import Ints, Matrix, OutMatrix, OutVector, Strided, Vector, kernel
from fastreg.kernels.simd import LANES, load_first, magnitude, splat, total
from fastreg.kernels.vectors import add_scaled, dot


@kernel
def equilibrate(gram: Strided, ridge: Vector, scale: OutVector, unit: OutMatrix) -> float:
    """``gram + diag(ridge)`` as `unit`, of unit diagonal, times `scale` on both sides.

    Returns the 1-norm of `unit`, or −1 if the diagonal holds a zero.
    """
    d, norm = scale.size, 0.0
    for j in range(d):  # for now the inverses, as multiplying is several times as fast as dividing
        if gram[j, j] + ridge[j] == 0.0:
            return -1.0
        scale[j] = 1 / math.sqrt(gram[j, j] + ridge[j])
    for i in range(d):
        row, given, own = unit[i], gram[i], scale[i]
        for k in range(np.uint64(d)):
            row[k] = given[k] * (own * scale[k])
        row[i], sizes = 1.0, splat(0.0)
        for j in range(0, d, LANES):
            sizes = sizes + magnitude(load_first(row, j, min(LANES, d - j)))
        length = total(sizes)
        if length > norm or length != length:
            norm = length
    for j in range(d):
        scale[j] = math.sqrt(gram[j, j] + ridge[j])
    return norm


@kernel
def centre_products(products: OutMatrix, u: Vector, image: OutVector) -> None:
    """Overwrite K by (I − uu')·K·(I − uu') + c·uu' for a unit vector u, where c is the mean eigenvalue of the rest."""
    n, trace = u.size, 0.0
    for i in range(n):
        image[i] = dot(products[i], u, 0, n)
        trace += products[i, i]
    along = dot(u, image, 0, n)
    add_scaled(image, -(along + (trace - along) / n) / 2, u, 0, n)
    for i in range(n):
        row, own, own_image = products[i], u[i], image[i]
        for k in range(np.uint64(n)):
            row[k] -= own * image[k] + own_image * u[k]


@kernel
def correction(
    sums: Matrix,
    mean: Vector,
    mean_low: Vector,
    ridge: Vector,
    lower: Matrix,
    scale: Vector,
    kept: Ints,
    coef: Vector,
    solved: OutVector,
    step: OutVector,
) -> tuple[float, float, float, float]:
    """Set `step` to (R'R)⁻¹(X'r − ridge·w) in the `kept` columns, for R' = `lower` times `scale`.

    X'r is centred here, from the uncentred double-double `sums`. Returns the squared lengths of the step and of w
    for unit columns, the fall in the residual sum of squares, and mean·step.
    """
    high, low = two_sum(sums[0, -1], sums[1, -1])
    for i, j in enumerate(kept):
        a, b = add_product(sums[0, j], sums[1, j], -mean[j], high, 0.0)
        gradient = a + (b - mean[j] * low - mean_low[j] * high)
        step[j] = gradient + ridge[j] * coef[j]
        solved[i] = (gradient - ridge[j] * coef[j]) / scale[i]
    solve_one(kept.size, lower, solved)
    moved = current = fall = shift = 0.0
    for i, j in enumerate(kept):
        fall += step[j] * (solved[i] / scale[i])
        step[j] = solved[i] / scale[i]
        moved += solved[i] ** 2
        current += (coef[j] * scale[i]) ** 2
        shift += mean[j] * step[j]
    return moved, current, fall, shift
