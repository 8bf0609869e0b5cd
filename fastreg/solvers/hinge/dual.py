"""Dual coordinate descent, for a loss whose conjugate lives on a box. It needs no D × D matrix."""

import math

import numpy as np

from fastreg.design.lines import squared_lengths
from fastreg.kernels.hinge import dual_sweeps, shuffle_sweeps
from fastreg.kernels.lines import as_lines
from fastreg.problem.factor import EPS
from fastreg.problem.problem import Control
from fastreg.problem.result import Certificate, Result
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.threads import checkpoint, serial_blas
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.smooth.objective import Objective

MAX_ITER = 5000
_CHECK_EVERY = 3  # full sweeps' worth of work
_MOST_SWEEPS = 30  # between checks, however few rows are active
_COUPLING = 0.05  # of a usual row's squared length: what each extra column adds to it


class _Extra:
    """The intercept and the columns that dwarf their penalty, as orthogonal columns with a diagonal penalty."""

    def __init__(self, objective: Objective, data: Rows, coupling: float) -> None:
        self.columns, n = objective.dwarfing, data.n_rows
        basis, penalty, self.centre, self.turn = np.empty((n, 0)), np.empty(0), np.empty(0), np.empty((0, 0))
        if self.columns.size:
            raw = data.design.select(self.columns).dense() - objective.shift[self.columns]
            self.centre, root = raw.mean(axis=0) * objective.fit_intercept, np.sqrt(objective.l2[self.columns])
            left, values, right = np.linalg.svd((raw - self.centre) / root, full_matrices=False)
            real = values > n * EPS * values[0]
            basis, penalty = left[:, real] * np.sqrt(n), n / values[real] ** 2  # on columns of unit mean square
            self.turn = right[real].T * np.sqrt(penalty) / root[:, None]
        if objective.fit_intercept:
            basis, penalty = np.column_stack([basis, np.ones(n)]), np.append(penalty, 0.0)
        self.keep = 1 / (1 + coupling * penalty)
        self.scale = np.sqrt(coupling * self.keep)
        self.matrix, self.penalty = np.ascontiguousarray(basis * self.scale), penalty * self.scale**2

    def write(self, v: np.ndarray, x: np.ndarray) -> None:
        count, weights = self.turn.shape[1], v * self.scale
        x[self.columns] = self.turn @ weights[:count]
        x[-1] = weights[count:].sum() - self.centre @ x[self.columns]

    def feasible(self, dual: np.ndarray, y: np.ndarray, upper: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Dual values near `dual` that pull on these columns as hard as their penalty does; zeros if none is found."""
        if not self.columns.size:
            return _balanced(dual, y) if self.keep.size else dual
        room, wanted = np.minimum(dual, upper - dual), self.penalty * v
        change = np.linalg.lstsq((self.matrix.T * room) @ self.matrix, wanted - (dual * y) @ self.matrix, rcond=None)[0]
        moved = np.clip(dual + room * y * (self.matrix @ change), 0.0, upper)
        met = np.abs((moved * y) @ self.matrix - wanted) <= y.size * EPS * (moved @ np.abs(self.matrix))
        return moved if met.all() else np.zeros(y.size)


def solve_dual(
    objective: Objective, data: Rows, control: Control, history: History, may_give_up: bool
) -> tuple[np.ndarray, Result]:
    """An iteration is the work of one sweep over all rows. Rows settled at a bound wait for the next check."""
    n, d, y, weight = data.n_rows, objective.d, data.y[:, 0], data.weights
    box = objective.loss.dual_box(weight)
    assert box is not None
    (upper, softness, entropy), root = box, np.sqrt(objective.l2[:d])
    root[objective.dwarfing] = np.inf
    Z = data.design.standardized(objective.shift[:d], np.empty(0), root)
    norms, lines = squared_lengths(Z), as_lines(Z)
    with serial_blas():
        extra = _Extra(objective, data, _COUPLING * (float(np.median(norms[:: n // 500 + 1])) or 1.0))
        norms = norms + squared_lengths(extra.matrix) + 1e-300
        dual, w, v, active, n_iter = np.zeros(n), np.zeros(d), np.zeros((2, extra.keep.size)), np.arange(n), 0
        logits, work, gap = np.zeros(n * entropy), _CHECK_EVERY, 1.0
        while True:
            checkpoint()
            sweeps = min(work * n // max(active.size, 1), _MOST_SWEEPS)
            order = np.empty((sweeps, active.size + 1), dtype=np.int64)
            shuffle_sweeps(active, n_iter, order)
            dual_sweeps(*lines, y, norms, upper, softness, order.ravel(), extra.matrix, extra.keep, dual, logits, w, v)
            n_iter += work
            held = v[1] / extra.keep  # the extra weights, as the last sweep left them
            scores, extra_penalty = Z @ w + extra.matrix.dot(held), inner(extra.penalty * held, held) / 2
            value = inner(weight, objective.loss.terms(y, scores[:, None])[0]) + inner(w, w) / 2 + extra_penalty
            feasible = extra.feasible(dual, y, upper, held)
            pull = Z.T @ (feasible * y)
            lower = box.earned(feasible) - inner(pull, pull) / 2 - extra_penalty
            before, gap = gap, min(max(1 - lower / value, 0.0), 1.0)
            history.add(value, gap, np.nan)
            if gap <= control.tol or n_iter >= control.limit(MAX_ITER):
                break
            if objective.loss.smooth:  # the gap then falls at a steady rate, which says how long to go on
                needed = work * math.log((control.tol or EPS) / gap) / min(math.log(gap / before), -1e-3)
                if may_give_up and n_iter > _CHECK_EVERY and n_iter + needed > control.limit(MAX_ITER):
                    break
                work = max(1, min(math.ceil(needed), 2 * n_iter, _MOST_SWEEPS // 2, control.limit(MAX_ITER) - n_iter))
            if entropy:
                continue
            slope = softness * dual - (1 - y * scores)
            outward = np.where(dual == 0, slope, np.where(dual == upper, -slope, -np.abs(slope)))
            active = np.flatnonzero(outward <= -outward.min())
    x = np.append(w / root, 0.0)
    extra.write(held, x)
    certificate = Certificate("duality_gap", gap, control.tol)
    return x, Result("cd", gap <= control.tol, n_iter, certificate, "Dual coordinate descent.")


def _balanced(dual: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Scale the heavier class down until Σ y·dual = 0, which an unpenalised intercept demands."""
    plus, minus = inner(dual, y > 0), inner(dual, y < 0)
    return dual * np.where(y > 0, min(1.0, minus / (plus or 1.0)), min(1.0, plus / (minus or 1.0)))
