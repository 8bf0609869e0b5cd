"""Standard errors of least squares on rows that decay with their age.

A row's decay λ is no precision: an old row is no noisier than a new one. With A = Σ λ·w·z·z' and B = Σ λ²·w·z·z', the
covariance is the sandwich σ²·A⁻¹BA⁻¹, and Σ λ·w·r² has the mean σ²·(Σ λ − tr A⁻¹B).

`systems` leaves A⁻¹ = M'D⁻¹M in its lanes, where M = L⁻¹ lies above the diagonal. The lanes here hold p rows for the
triangle of B, which becomes MBM', and then the rows that are named below.
"""

import math
from typing import Any

from fastreg.kernels.jit import Cube, Ints, Matrix, OutCube, OutMatrix, Vector, helper, inline
from fastreg.kernels.simd import load, muladd, splat, store
from fastreg.kernels.systems import CENTRED, pair_at, pair_less

# Rows after the triangle: M·z at x = 0; B's diagonal, where `to_lane` puts it; a coefficient's D⁻¹M·u; the variances.
ORIGIN, SQUARES, FORM, VARIANCE = range(4)
_ROUNDING = 1e-13  # of an entry of B: a variance must exceed what this could make of it, to have three digits
_EXACT_ROUNDING = 1e-28  # the relative error allowed for in an entry of B, where the sums are double-double
_UNDERFLOW = 1e-290  # λ² is lost below this, long before λ is
_NO_DEGREES = 1e-8  # degrees of freedom below this share of Σ λ are rounding, as the fit is exact


@helper
def _whiten(A: Cube, B: OutCube) -> None:
    """B becomes MBM', from the last row up. Also sets the row `ORIGIN`."""
    p = A.shape[1]
    for i in range(p - 2, -1, -1):
        origin = load(A, (0, i, 0)) - load(A, (p, i, 0))
        for k in range(1, i):
            origin = origin - load(A, (k, i, 0)) * load(A, (p, k, 0))
        store(B, (p + ORIGIN, i, 0), origin)
        for k in range(i, -1, -1):
            product = load(B, (i, k, 0))
            for a in range(i):
                product = muladd(load(A, (a, i, 0)), load(B, (max(a, k), min(a, k), 0)), product)
            store(B, (i, k, 0), product)
        for k in range(i, 0, -1):
            product = load(B, (i, k, 0))
            for a in range(k):
                product = muladd(load(A, (a, k, 0)), load(B, (i, a, 0)), product)
            store(B, (i, k, 0), product)


@helper
def _whiten_exactly(A: Any, B: OutCube) -> None:
    """The same for one system of high and low parts."""
    for i in range(A.shape[1] - 2, -1, -1):
        for k in range(i, -1, -1):
            product = pair_at(B, i, k)
            for a in range(i):
                product = pair_less(product, (-A[0, a, i], -A[1, a, i]), pair_at(B, max(a, k), min(a, k)))
            B[0, i, k], B[1, i, k] = product
        for k in range(i, 0, -1):
            product = pair_at(B, i, k)
            for a in range(k):
                product = pair_less(product, (-A[0, a, k], -A[1, a, k]), pair_at(B, i, a))
            B[0, i, k], B[1, i, k] = product


@inline
def _variance(A: Cube, B: OutCube, j: int, rounding: float) -> Any:
    """Of coefficient j at σ = 1, and the most of it that could be rounding."""
    p = A.shape[1]
    variance = doubt = splat(0.0)
    for a in range(j, p - 1):
        entry = splat(1.0)
        if a > j:
            entry = load(A, (j, a, 0)) if j else load(B, (p + ORIGIN, a, 0))
        form = entry * load(A, (p + 2, a, 0))
        store(B, (p + FORM, a, 0), form)
        across = splat(0.0)
        for b in range(j, a):
            across = muladd(load(B, (a, b, 0)), load(B, (p + FORM, b, 0)), across)
        variance = muladd(form, muladd(form, load(B, (a, a, 0)), across + across), variance)
        floor = muladd(splat(rounding), load(B, (p + SQUARES, a, 0)), splat(_UNDERFLOW))
        doubt = muladd(form * floor, form, doubt)
    return variance, doubt


@helper
def _write_errors(A: Cube, B: OutCube, places: Ints, rounding: float, coefs: Matrix, errors: OutMatrix) -> None:
    p = A.shape[1]
    last = p - 1
    degrees = load(A, (p + 3, 0, 0))
    for j in range(last):
        degrees = degrees - load(B, (j, j, 0)) * load(A, (p + 2, j, 0))
    store(B, (p + VARIANCE, last, 0), degrees)
    for j in range(last):
        variance, doubt = _variance(A, B, j, rounding)
        store(B, (p + VARIANCE, j, 0), variance)
        store(B, (p + FORM, last, 0), doubt)
        for lane in range(places.size):
            row = places[lane]
            own, free = B[p + VARIANCE, j, lane], B[p + VARIANCE, last, lane]
            known = own >= B[p + FORM, last, lane] and free > _NO_DEGREES * A[p + 3, 0, lane]
            if known and not math.isnan(coefs[row, 0]):
                errors[row, j] = math.sqrt(own * max(A[last, last, lane], 0.0) / free)
            else:
                errors[row, j] = math.nan


@helper
def decayed_errors(A: Cube, B: OutCube, places: Ints, coefs: Matrix, errors: OutMatrix) -> None:
    """For the lanes that `solve_lanes` has just solved."""
    _whiten(A, B)
    _write_errors(A, B, places, _ROUNDING, coefs, errors)


@helper
def decayed_errors_exactly(
    solved: Any, squared: OutCube, centre: Vector, count: float, options: Vector, lanes: Any, places: Ints,
    coefs: Matrix, errors: OutMatrix,
) -> None:  # fmt: skip
    """For the system that `solve_exactly` has just solved. Once whitened, it needs no more than one lane's digits."""
    A, B = lanes[0], lanes[1]
    p = solved.shape[1]
    for i in range(p):
        B[p + SQUARES, i, 0] = squared[0, i, i]
    _whiten_exactly(solved, squared)
    for i in range(p - 1):
        origin = pair_less(pair_at(solved, 0, i), (centre[i], 0.0), (1.0, 0.0))
        for k in range(1, i):
            origin = pair_less(origin, pair_at(solved, k, i), (centre[k], 0.0))
        B[p + ORIGIN, i, 0] = origin[0]
        A[p + 2, i, 0] = (1.0 if i else options[CENTRED]) / solved[0, i, i]
        for k in range(i + 1):
            A[k, i, 0] = solved[0, k, i]
            B[i, k, 0] = squared[0, i, k]
    A[p - 1, p - 1, 0] = solved[0, p - 1, p - 1]
    A[p + 3, 0, 0] = count
    _write_errors(A, B, places, _EXACT_ROUNDING, coefs, errors)
