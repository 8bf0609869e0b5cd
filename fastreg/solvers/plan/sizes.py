"""Sizes at which the Python around a kernel matters as much as its arithmetic, and the cost of a direct solve."""

import math

from fastreg.design.cost import Shape, factorisation
from fastreg.runtime.machine import square_fits
from fastreg.solvers.plan.routes import forced_plan

SMALL_VALUES = 1_000_000  # up to this many values of X, a second thread saves a refinement less than its Python costs
SMALL_COLUMNS = 370  # past this, LAPACK's factor saves more than the Python around it costs
_SMALL_WIDE_COLUMNS = 200  # past this, X with more columns than rows is better solved from the rows' products
NEWTON_SIZE = 150  # coefficients, up to which the factor of a Hessian costs less than the Python around a step
SPARSE_COST = 4.0  # a stored value of sparse X costs as much to read as this many values of dense X
DUAL_TALLEST = 3  # rows a column; taller X is so well conditioned that L-BFGS beats the dual of a smooth loss
_TINY_VALUES = 50_000  # up to this many values of X, the Python around a pass outlasts its arithmetic


def is_small(rows: int, columns: int, *, penalised: bool = False) -> bool:
    """Whether a direct solve should be left to the small kernels. Only a penalty determines more columns than rows."""
    fits = 0 < rows * columns <= SMALL_VALUES and columns <= SMALL_COLUMNS
    determined = columns < rows or (penalised and columns <= _SMALL_WIDE_COLUMNS)
    return fits and determined and forced_plan() is None


def is_tiny(shape: Shape) -> bool:
    return shape.rows * shape.columns <= _TINY_VALUES and forced_plan() is None


def direct_passes(shape: Shape) -> float:
    """The cost of the direct solve, in passes of descent; infinite if it does not fit in memory."""
    system = shape.transposed() if shape.columns > shape.rows else shape
    cost = system.gram() + factorisation(system.columns)
    return cost / shape.gradient() if square_fits(system.columns) else math.inf
