"""To and from the coordinates in which the columns are centred and scaled. Each row is ``[w, b]`` for one score."""

from fastreg.kernels.jit import Matrix, OutMatrix, Vector, kernel
from fastreg.kernels.vectors import dot


@kernel
def scale_gradient(gradient: Matrix, centre: Vector, scale: Vector, factor: float, out: OutMatrix) -> None:
    d = centre.size
    for k in range(out.shape[0]):
        of_intercept = gradient[k, d]
        for j in range(d):
            out[k, j] = (gradient[k, j] - of_intercept * centre[j]) * scale[j] * factor
        out[k, d] = of_intercept * scale[d] * factor


@kernel
def unscale_point(centre: Vector, scale: Vector, point: OutMatrix) -> None:
    for k in range(point.shape[0]):
        for j in range(scale.size):
            point[k, j] *= scale[j]
        point[k, centre.size] -= dot(point[k], centre, 0, centre.size)
