"""Squared loss on many sets of rows at once: groups, and rolling windows."""

import math
from typing import NamedTuple

import numpy as np

from fastreg.design.base import NO_ROWS
from fastreg.kernels.by_group import PANEL_ROWS, LassoSettings, LassoSpace, group_lassos, group_squares, sort_by_group
from fastreg.kernels.simd import LANES, aligned_zeros, padded
from fastreg.kernels.systems import CAREFUL, GroupedRows
from fastreg.kernels.windows import WindowSettings, WindowSpace, roll
from fastreg.problem.cholesky import EPS
from fastreg.problem.penalty import Penalty
from fastreg.problem.rows import Rows
from fastreg.runtime.threads import checkpoint, parallel_map
from fastreg.solvers.l1.gram import MAX_SWEEPS, empty_support

NO_ORDER = np.empty(0, dtype=np.int64)
_MOST_INFLATION = 1e3  # past this variance inflation by the other columns and the centre, plain sums lose 1e-12
_TASK_WORK = 2e6  # entries of z·z' that one task sums: a few milliseconds, so that threads share evenly
_SHORTEST_RUN = 256  # suffix sums that are held together at the least, which stay in cache
_SOLVE_ROWS = 20  # solving a group's system takes about as long as summing this many of its rows
_LASSO_TOL = 1e-10  # a duality gap below any that a user would ask for, which an exact step reaches at no more cost


class Grouping(NamedTuple):
    """Group g has the rows ``order[starts[g]:starts[g + 1]]``, in their own order."""

    order: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, count: int) -> "Grouping":
        starts, order = np.append(0, np.cumsum(np.bincount(codes, minlength=count))), np.empty(codes.size, np.int64)
        sort_by_group(codes.astype(np.int64, copy=False), starts[:-1].copy(), order)
        return cls(order, starts)


def _options(data: Rows, penalty: Penalty, fit_intercept: bool) -> np.ndarray:
    """The vector solver takes variances from centred sums. With no intercept, only the exact one has them."""
    inflation = 0.0 if penalty.standardize and penalty.l2 and not fit_intercept else _MOST_INFLATION
    return np.array([fit_intercept, penalty.standardize, inflation, (data.epsilon + 3 * EPS) ** 2])


def _unit_weights(penalty: Penalty, d: int) -> np.ndarray:
    return np.array(penalty.weights(np.ones(d)))


def _sums(count: int, layers: int, p: int) -> np.ndarray:
    return aligned_zeros(count * layers * p, padded(p)).reshape(count, layers, p, -1)


def _space(p: int, sets: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for the rows being summed, for some sets of lanes, and for the place of each lane's answer."""
    lanes = aligned_zeros(sets * (p + 4) * p, LANES).reshape(sets, -1, p, LANES)
    return aligned_zeros(5 + PANEL_ROWS, padded(p)), lanes, np.zeros(LANES, np.int64)


def solve_groups_of_rows(
    data: Rows,
    grouping: Grouping,
    chosen: np.ndarray,
    penalty: Penalty,
    fit_intercept: bool,
    errors: np.ndarray = NO_ROWS,
) -> np.ndarray:
    """A row ``[b, w]`` for each group: NaN if undetermined, and `CAREFUL` if it is not `chosen` or fell short."""
    d, starts = data.n_features, grouping.starts
    X, rows = data.design.dense(), GroupedRows(data.y[:, 0], data.weight, *grouping)
    options, weights, box = _options(data, penalty, fit_intercept), _unit_weights(penalty, d), penalty.box(np.ones(d))
    coefs = np.full((chosen.size, d + 1), CAREFUL)

    # A task is a run of groups of about equal work, all of them chosen or none.
    work_before = (starts[:-1] + _SOLVE_ROWS * np.arange(chosen.size)) * (d + 2) ** 2
    tasks = (work_before // _TASK_WORK) * 2 + chosen
    edges = np.flatnonzero(np.diff(tasks, prepend=-1, append=-1)).tolist()

    def run(task: tuple[int, int]) -> None:
        z, (lanes,), places = _space(d + 2)
        if penalty.smooth:
            group_squares(X, rows, *task, weights[1], options, _sums(1, 2, d + 2)[0], z, lanes, places, coefs, errors)
            return
        settings = LassoSettings(weights, box, options, _LASSO_TOL, MAX_SWEEPS)
        gram = aligned_zeros(d, padded(d))
        space = LassoSpace(_sums(1, 1, d + 2)[0], z, gram, np.zeros((7, d)), box.copy(), np.zeros((2, 1)))
        group_lassos(X, rows, *task, settings, space, empty_support(d), coefs)

    pending = [(first, last) for first, last in zip(edges, edges[1:], strict=False) if chosen[first]]  # noqa: RUF007
    parallel_map(run, sorted(pending, key=lambda task: starts[task[0]] - starts[task[1]]), data.n_jobs)
    return coefs


def solve_windows(
    data: Rows, series: Grouping, window: int, least: int, decay: float, penalty: Penalty, fit_intercept: bool,
    errors: np.ndarray = NO_ROWS,
) -> np.ndarray:  # fmt: skip
    """A row ``[b, w]`` for the window that ends at each row, or NaN."""
    d, (order, starts) = data.n_features, series
    X, rows = data.design.dense(), GroupedRows(data.y[:, 0], data.weight, order, starts)
    coefs = np.empty((data.n_rows, d + 1))
    step = max(int(_TASK_WORK / (d + 2) ** 2), 1)
    wanted = np.arange(0, data.n_rows, step)
    begun = starts[np.searchsorted(starts, wanted, side="right") - 1]
    edges = [*np.unique(wanted - (wanted - begun) % window).tolist(), data.n_rows]  # tasks begin where blocks do
    longest = min(window, int(np.diff(starts).max()) - 1 if window < np.diff(starts).max() else 1)
    length = 1 << (min(longest, max(_SHORTEST_RUN, math.isqrt(longest))) - 1).bit_length()

    decays = np.array([decay, decay * decay] if errors.size and decay < 1 else [decay])
    settings = WindowSettings(
        window, least, decays, _unit_weights(penalty, d)[1], _options(data, penalty, fit_intercept)
    )

    def run(k: int) -> None:
        first, last = edges[k], edges[k + 1]
        coefs[order[first:last] if order.size else slice(first, last)] = np.nan
        for layers in 1, 2:
            state = np.array([np.searchsorted(starts, first, side="right") - 1, 0.0])
            sums, marks, suffixes = (
                _sums(decays.size * count, layers, d + 2).reshape(decays.size, count, layers, d + 2, -1)
                for count in (3, longest // length + 1, length)
            )
            space = WindowSpace(state, sums, marks, suffixes, *_space(d + 2, decays.size))
            for at in range(first, last, step):
                checkpoint()
                roll(X, rows, at, min(at + step, last), settings, space, coefs, errors)
            marked = np.flatnonzero(coefs[order[first:last] if order.size else slice(first, last), 0] == CAREFUL)
            if not marked.size:
                return
            last = first + int(marked[-1]) + 1

    parallel_map(run, range(len(edges) - 1), data.n_jobs)
    return coefs
