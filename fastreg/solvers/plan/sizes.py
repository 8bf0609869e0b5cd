"""Sizes at which the Python around a kernel matters as much as its arithmetic, and the cost of a direct solve."""

import math

from fastreg.design.cost import Shape, factorisation
from fastreg.runtime.machine import square_fits
from fastreg.solvers.plan.routes import forced_plan

SMALL_VALUES = 200_000  # up to this many values of X, a second thread saves a direct solve less than its Python costs
SMALL_COLUMNS = 48  # the most columns that the small kernel's panel is laid out for
NEWTON_SIZE = 150  # coefficients, up to which the factor of a Hessian costs less than the Python around a step
SPARSE_COST = 4.0  # a stored value of sparse X costs as much to read as this many values of dense X
_TINY_VALUES = 50_000  # up to this many values of X, the Python around a pass outlasts its arithmetic


def is_small(rows: int, columns: int) -> bool:
    """Whether a direct solve should be left to the small kernels."""
    return 0 < columns < rows and columns <= SMALL_COLUMNS and rows * columns <= SMALL_VALUES and forced_plan() is None


def is_tiny(shape: Shape) -> bool:
    return shape.rows * shape.columns <= _TINY_VALUES and forced_plan() is None


def direct_passes(shape: Shape) -> float:
    """The cost of the direct solve, in passes of descent; infinite if it does not fit in memory."""
    system = shape.transposed() if shape.columns > shape.rows else shape
    cost = system.gram() + factorisation(system.columns)
    return cost / shape.gradient() if square_fits(system.columns) else math.inf
