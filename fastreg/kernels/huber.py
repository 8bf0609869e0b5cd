"""The sums that move Huber's scale."""

from fastreg.kernels.jit import Vector, kernel


@kernel
def clipped_squares(y: Vector, scores: Vector, weight: Vector, scale: float, epsilon: float) -> tuple[float, float]:
    """For residuals z over the `scale`: Σ weight·(1 − min(z², ε²)), and Σ weight·z² over the rows within ε."""
    shortfall = inside = 0.0
    for i in range(y.size):
        size = abs(y[i] - scores[i]) / scale
        square = min(size, epsilon) ** 2
        shortfall += weight[i] * (1 - square)
        inside += weight[i] * square * (size <= epsilon)
    return shortfall, inside
