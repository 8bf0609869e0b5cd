"""A `Plan`: the route that solves a problem, where it starts, and the one route that takes over if it falls short."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from enum import Enum, auto
from typing import NamedTuple


class Route(Enum):
    DIRECT = auto()  # the normal equations, from the moments
    WIDE = auto()  # the N × N system
    GRAM = auto()  # coordinate descent on the moments
    COLUMNS = auto()  # proximal Newton in one kernel, on working sets of columns
    PASSES = auto()  # proximal Newton by passes over the rows, with the Hessian of all columns
    NEWTON = auto()  # Newton's method, from the best Hessian that is cheap
    DESCENT = auto()  # the method that the user named
    DUAL = auto()  # dual coordinate descent
    LAGRANGIAN = auto()  # an augmented Lagrangian, for a margin with a corner
    INTERIOR = auto()  # an interior-point method, for a residual with a corner


class StartFrom(Enum):
    """How a route begins. That decides its time, and never its answer."""

    NULL = auto()  # the null model, or the answer that the caller brings
    SAMPLE = auto()  # a fit to a sample of the rows
    KERNEL = auto()  # Newton's steps in the kernel of COLUMNS
    ROW_SPACE = auto()  # a fit to an N × N factor of the rows' products
    SCALES = auto()  # L-BFGS from the columns' scales, with no Hessian until that is slow
    ALL_COLUMNS = auto()  # a working set of every column, which needs no screening
    MOMENTS = auto()  # a few rows with the same moments as all


class Plan(NamedTuple):
    route: Route
    start: StartFrom = StartFrom.NULL
    fallback: Route | None = None  # which takes over if the route falls short


_forced: ContextVar[Plan | None] = ContextVar("fastreg_plan", default=None)


@contextlib.contextmanager
def forced(route: Route, start: StartFrom = StartFrom.NULL) -> Iterator[None]:
    """Take that route and start wherever they are `possible`, so that a test sees on small data what large data get."""
    token = _forced.set(Plan(route, start))
    try:
        yield
    finally:
        _forced.reset(token)


def forced_plan() -> Plan | None:
    return _forced.get()
