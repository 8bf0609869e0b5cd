"""The steps of a small least-squares or ridge fit: moments and Cholesky, then refinement. And a few predictions.

Its vectors share one `table`, and its matrices one stack of `squares`, since each array takes a while to make.
"""

import math

from fastreg.kernels.cholesky import factor_columns, inverse_norm
from fastreg.kernels.compensated import dense_residual_sums
from fastreg.kernels.gram import centre_sums, dense_gram, sample_mean
from fastreg.kernels.jit import Cube, Floats, Ints, Matrix, OutCube, OutMatrix, Strided, Vector, inline, kernel, linked
from fastreg.kernels.narrow_gram import narrow_gram
from fastreg.kernels.normal_equations import correction
from fastreg.kernels.vectors import dot

# The rows of the table. The sums take two.
MEAN, MEAN_LOW, RAW_SQUARES, COEF, SCALE, FIGURES, UNITS, SHIFT, RIDGE, STEP, SOLVED, ZERO, SUMS = range(13)
TABLE_ROWS = 15  # those above, with room for the second row of the sums
# The squares: the centred cross-products, the normal equations, their factor, and their null vectors.
CROSS, GRAM, LOWER, NULLS, SQUARES = range(5)
WEIGHT_SUM, RSS, CONDITION, ERROR, STEPS, FIGURE_COUNT = range(6)  # places in the row of figures
# Places in the `limits`, which are the general route's own.
CANCELLATION, TINY_SQUARES, MOST_CONDITION, STORED_EPS, QR_NOISE, ONE_PASS_ERROR, LEAST_RSS, REFINED_ERROR = range(8)

EPS = 2.0**-52
_ROUNDINGS = 8  # a margin on estimates of rounding error
_MOST_STEPS = 4  # steps of iterative refinement; a fit that needs more is better served by QR

_sample_mean, _gram, _centre = linked(sample_mean), linked(dense_gram), linked(centre_sums)
_narrow_gram = linked(narrow_gram)
_residual_sums, _correction, _inverse_norm = linked(dense_residual_sums), linked(correction), linked(inverse_norm)


@kernel
def small_equations(
    blocks: Cube, alpha: float, centred: bool, limits: Vector, table: OutMatrix, squares: OutCube
) -> bool:
    """The moments and the normal equations, from raw sums about the table's shift.

    False where the data need more care, or an error.
    """
    d = squares.shape[1] - 1
    shift, mean, cross, gram = table[SHIFT, : d + 1], table[MEAN], squares[CROSS], squares[GRAM]
    total, cancelled = _centre(blocks, shift, table[MEAN : RAW_SQUARES + 1], cross)
    table[FIGURES, WEIGHT_SUM] = total
    uncentred, tiny = 0.0 if centred else total, limits[TINY_SQUARES]
    for i in range(d + 1):
        constant = i < d and table[RAW_SQUARES, i] == 0 and (mean[i] == 0 or mean[i] ** 2 > tiny)
        if not (cross[i, i] > tiny or constant):
            return False
        for j in range(d + 1):
            gram[i, j] = cross[i, j] + uncentred * mean[i] * mean[j]
        table[UNITS, i], table[RIDGE, i] = math.sqrt(gram[i, i] + alpha), alpha
    return cancelled <= limits[CANCELLATION]


_equations = linked(small_equations)


@kernel
def small_moments(
    X: Floats, y: Matrix, weight: Vector, alpha: float, centred: bool, limits: Vector,
    narrow: bool, scratch: OutCube, table: OutMatrix, squares: OutCube,
) -> bool:  # fmt: skip
    """The same from the rows, into zeroed arrays."""
    n, d = X.shape
    shift = table[SHIFT, : d + 1]
    _sample_mean(X, y, weight, shift)
    if narrow:
        _narrow_gram(X, y, weight, shift, scratch[0], scratch[1])
    else:
        _gram(X, y, weight, shift, 0, n, 0, 1, scratch[:1], scratch[1])
    return _equations(scratch[1:], alpha, centred, limits, table, squares)


@inline
def _factor(limits: Vector, kept: Ints, table: OutMatrix, squares: OutCube) -> bool:
    """Whether the `kept` columns are well conditioned, and penalised or else clear of their stored rounding."""
    offsets = 1.0
    for a, j in enumerate(kept):
        table[SCALE, a] = table[UNITS, j]
        offsets += table[FIGURES, WEIGHT_SUM] * (table[MEAN, j] / table[UNITS, j]) ** 2
    norm = factor_columns(squares[GRAM], table[UNITS], kept, squares[LOWER], table[SOLVED])
    if math.isnan(norm):
        return False
    condition = math.sqrt(norm * _inverse_norm(kept.size, squares[LOWER], table[SOLVED]))
    table[FIGURES, CONDITION] = condition
    near_noise = offsets * (_ROUNDINGS * limits[STORED_EPS] * condition) ** 2 > 1
    return condition <= limits[MOST_CONDITION] and (table[RIDGE, 0] > 0 or not near_noise)


@kernel
def small_solve(
    X: Floats, y: Vector, weight: Vector, centred: bool, limits: Vector, kept: Ints,
    work: OutMatrix, table: OutMatrix, squares: OutCube,
) -> bool:  # fmt: skip
    """On the `kept` columns, and then refine. Returns whether that reached its goal."""
    if not _factor(limits, kept, table, squares):
        return False
    n, d = X.shape
    gram, lower, figures = squares[GRAM], squares[LOWER], table[FIGURES]
    coef, step, sums, zero = table[COEF, : d + 1], table[STEP], table[SUMS : SUMS + 2], table[ZERO]
    centre, low = table[MEAN] if centred else zero, table[MEAN_LOW] if centred else zero
    ridge, scale, solved = table[RIDGE], table[SCALE], table[SOLVED]
    for j in range(d):
        sums[0, j] = gram[d, j]
    _, _, fall, level = _correction(sums, centre, zero, ridge, lower, scale, kept, coef, solved, step)
    for j in range(d):
        coef[j] = step[j]
    coef[d] = centre[d] - level
    figures[RSS] = gram[d, d] - fall - ridge[0] * dot(coef, coef, 0, d)
    figures[ERROR] = EPS * figures[CONDITION] ** 2
    if figures[ERROR] <= limits[ONE_PASS_ERROR] and figures[RSS] >= limits[LEAST_RSS] * gram[d, d]:
        return True
    rate = _ROUNDINGS * figures[ERROR]
    while figures[STEPS] < _MOST_STEPS:
        for j in range(sums.shape[1]):
            sums[0, j] = sums[1, j] = 0.0
        rss = _residual_sums(X, y, weight, coef, 0, n, work, sums)
        residual = sums[0, d] + sums[1, d] if centred else 0.0
        sums[0, -1], sums[1, -1] = sums[0, d], sums[1, d]  # where the correction looks for the residuals' sum
        moved, current, fall, level = _correction(sums, centre, low, ridge, lower, scale, kept, coef, solved, step)
        for j in range(d):
            coef[j] += step[j]
        coef[d] += residual / figures[WEIGHT_SUM] - level
        error = rate * math.sqrt(moved / (current + EPS * EPS * squares[CROSS, d, d]))
        figures[RSS] = max(rss - fall - residual * residual / figures[WEIGHT_SUM], 0.0)
        figures[ERROR] = max(error, EPS)
        figures[STEPS] += 1
        if error < limits[REFINED_ERROR]:
            return True
    return False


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
