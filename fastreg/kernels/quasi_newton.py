"""The BFGS update and the two loops of L-BFGS (Nocedal and Wright, equation 6.17 and algorithm 7.4).

s is a step and y the change in the gradient over it. L-BFGS keeps its pairs in a ring, with the newest at
``(stored - 1) % len(steps)``.
"""

from fastreg.kernels.jit import Matrix, OutMatrix, OutVector, Vector, kernel
from fastreg.kernels.vectors import add_scaled, dot


@kernel
def bfgs_update(inverse: OutMatrix, s: Vector, y: Vector, work: OutVector) -> None:
    """H ← (I − ρ·s·y')·H·(I − ρ·y·s') + ρ·s·s', for ρ = 1 / y's."""
    n = s.size
    rho = 1 / dot(s, y, 0, n)
    for i in range(n):
        work[i] = dot(inverse[i], y, 0, n)
    scale = rho * (1 + rho * dot(work, y, 0, n))
    for i in range(n):
        add_scaled(inverse[i], scale * s[i] - rho * work[i], s, 0, n)
        add_scaled(inverse[i], -rho * s[i], work, 0, n)


@kernel
def multiply(matrix: Matrix, vector: Vector, out: OutVector) -> None:
    for i in range(out.size):
        out[i] = dot(matrix[i], vector, 0, vector.size)


@kernel
def newest_to_oldest(steps: Matrix, changes: Matrix, rho: Vector, stored: int, shares: OutVector, q: OutVector) -> None:
    for age in range(min(stored, rho.size)):
        k = (stored - 1 - age) % rho.size
        shares[k] = rho[k] * dot(steps[k], q, 0, q.size)
        add_scaled(q, -shares[k], changes[k], 0, q.size)


@kernel
def oldest_to_newest(steps: Matrix, changes: Matrix, rho: Vector, stored: int, shares: Vector, q: OutVector) -> None:
    for age in range(min(stored, rho.size) - 1, -1, -1):
        k = (stored - 1 - age) % rho.size
        add_scaled(q, shares[k] - rho[k] * dot(changes[k], q, 0, q.size), steps[k], 0, q.size)


@kernel
def long_dot(a: Vector, b: Vector) -> float:
    return dot(a, b, 0, min(a.size, b.size))
