"""A small least-squares or ridge fit in one call: moments, Cholesky and a step of refinement. And a few predictions."""

import math

from fastreg.kernels.cholesky import factor_in_place
from fastreg.kernels.compensated import dense_residual_sums
from fastreg.kernels.gram import centre_sums, dense_gram, sample_mean
from fastreg.kernels.jit import Ints, Matrix, OutCube, OutMatrix, Strided, Vector, kernel, linked
from fastreg.kernels.normal_equations import correction

# The rows of `out` that come before the centred cross-products, which the lower factor follows.
MEAN, MEAN_LOW, RAW_SQUARES, COEF, SCALE, FIGURES, _SHIFT, _RIDGE, _STEP, _SOLVED, _ZERO, _SUMS, _, CROSS = range(14)
WEIGHT_SUM, RSS, CONDITION, ERROR = range(4)  # places in the row of figures
_EPS = 2.0**-52

_sample_mean, _gram, _centre = linked(sample_mean), linked(dense_gram), linked(centre_sums)
_residual_sums, _correction = linked(dense_residual_sums), linked(correction)
_factor = linked(factor_in_place)


@kernel
def small_fit(
    X: Strided, column: Matrix, y: Vector, weight: Vector, alpha: float, centred: bool, limits: Vector, order: Ints,
    scratch: OutCube, work: OutMatrix, out: OutMatrix,
) -> bool:  # fmt: skip
    """Returns False where the data need more care, or an error. `column` is y as a matrix; the outputs are zeroed.

    The `limits` are those of cancellation in centring, of a small sum of squares, of the condition, and of the
    precision that X was stored in.
    """
    n, d = X.shape
    shift, cross, lower = out[_SHIFT, : d + 1], out[CROSS : CROSS + d + 1], out[CROSS + d + 1 :]
    _sample_mean(X, column, weight, shift)
    _gram(X, column, weight, shift, 0, n, 0, 1, scratch[:1], scratch[1])
    total, cancelled = _centre(scratch[1:], shift, out[MEAN : RAW_SQUARES + 1], cross)
    if not cancelled <= limits[0]:
        return False
    mean, scale, coef, ridge = out[MEAN], out[SCALE], out[COEF, : d + 1], out[_RIDGE]
    uncentred, offsets = 0.0 if centred else total, 1.0
    for j in range(d + 1):
        if not cross[j, j] > limits[1]:
            return False
    for j in range(d):
        scale[j], ridge[j] = math.sqrt(cross[j, j] + uncentred * mean[j] * mean[j] + alpha), alpha
        offsets += total * (mean[j] / scale[j]) ** 2
    norm = 0.0
    for i in range(d):
        length = 0.0
        for j in range(d):
            lower[i, j] = 1.0 if i == j else (cross[i, j] + uncentred * mean[i] * mean[j]) / (scale[i] * scale[j])
            length += abs(lower[i, j])
        norm = max(norm, length)
    condition = _factor(d, lower, norm, out[_SOLVED])
    if not (condition <= limits[2] and offsets * (8 * limits[3] * condition) ** 2 <= 1):
        return False
    sums, solved, step, zero, kept = out[_SUMS : _SUMS + 2], out[_SOLVED], out[_STEP], out[_ZERO], order[:d]
    for j in range(d):
        sums[0, j] = cross[d, j] + uncentred * mean[j] * mean[d]
    level = _correction(sums, mean, zero, ridge, lower, scale, kept, coef, solved, step)[3]
    for j in range(d):
        coef[j], sums[0, j] = step[j], 0.0
    coef[d] = mean[d] - level if centred else 0.0
    rss = _residual_sums(X, y, weight, coef, 0, n, work, sums)
    residual = sums[0, d] + sums[1, d]
    sums[0, -1], sums[1, -1] = sums[0, d], sums[1, d]  # where the correction looks for the residuals' sum
    centre, low = mean if centred else zero, out[MEAN_LOW] if centred else zero
    moved, current, fall, level = _correction(sums, centre, low, ridge, lower, scale, kept, coef, solved, step)
    for j in range(d):
        coef[j] += step[j]
    if centred:
        coef[d] += residual / total - level
        fall += residual * residual / total
    error = math.sqrt(moved / (current + _EPS * _EPS * cross[d, d])) * 8 * _EPS * condition * condition
    figures = out[FIGURES]
    figures[WEIGHT_SUM], figures[RSS] = total, max(rss - fall, 0.0)
    figures[CONDITION], figures[ERROR] = condition, max(error, _EPS)
    return error < 1e-3 * _EPS


@kernel
def few_scores(X: Strided, coef: Strided, intercept: Vector, out: OutMatrix) -> bool:
    """``out = X @ coef.T + intercept``. Returns whether the shapes agree and all of it is finite."""
    if coef.shape[1] != X.shape[1] or intercept.size != coef.shape[0]:
        return False
    check = 0.0
    for i in range(X.shape[0]):
        for t in range(coef.shape[0]):
            score = 0.0
            for j in range(X.shape[1]):
                score += X[i, j] * coef[t, j]
            out[i, t] = score + intercept[t]
            check += 0.0 * out[i, t]
    return check == 0
