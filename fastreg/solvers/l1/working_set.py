"""A working set of columns, and the memory in which the proximal Newton kernel solves on it."""

import math

import numpy as np

from fastreg.design.base import EMPTY, NO_ROWS
from fastreg.design.cost import Shape
from fastreg.kernels.l1 import workspace
from fastreg.kernels.l1.newton import newton_path
from fastreg.kernels.l1.workspace import EARLIER, Coefs, Columns, Goal, Hessian, Path, RowSpace, SweepSpace, Targets
from fastreg.kernels.losses import WORK_ROWS
from fastreg.kernels.pair_grams import MOST_PAIRED_CLASSES, MOST_PAIRED_COLUMNS, pair_space
from fastreg.kernels.risk_sets import TAPE_ROWS, Steps
from fastreg.kernels.simd import aligned_blocks, aligned_zeros, padded
from fastreg.problem.losses.cox import Cox
from fastreg.problem.penalty import NO_BOX
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.l1.gram import empty_support
from fastreg.solvers.l1.items import Items
from fastreg.solvers.l1.store import ColumnStore
from fastreg.solvers.smooth.objective import Objective

LARGEST_HESSIAN = 2500  # coordinates in the kernel, whose factor takes a few seconds that Ctrl-C cannot cut short
_USUAL_SWEEPS = 12.0  # the sweeps that one fit is expected to take, until some have been counted
_LEAST_ROOM = 64  # a Hessian of this many coordinates is cheaper to allocate at once than for the kernel to ask for
_CANCELLING = 1e3  # coefficients that cancel by more than this many times the length of y get no allowance for rounding
_HISTORY_ROWS = 32  # steps that the kernel records before it returns them, which is more than most fits take
_NO_STEPS = Steps(np.empty(0, np.int64), EMPTY, np.empty(0, np.int64), EMPTY, 0.0)
_NO_POSITIONS = np.empty((0, 0), np.int64)  # until the set has its columns
_NO_CHANCES = np.empty((1, 0))
_NO_TAPES = np.empty((0, 0), np.int64), np.empty((0, 0, 0))


class WorkingSet:
    """Coefficients here have a row for each score: the intercept, and then a value for each of `columns`."""

    def __init__(self, objective: Objective, items: Items, x: np.ndarray, *, whole: bool) -> None:
        """It begins with the items that x uses, or with all if it is to be `whole`."""
        data, d = objective.source, objective.d
        assert isinstance(data, Rows)
        self.objective, self.items = objective, items
        self.members = self.columns = np.empty(0, np.int64)  # its items, and their columns
        self._store = ColumnStore(data.design, objective.shift[:d], items.unit, objective.fit_intercept)
        self._targets, self._rows = _targets(objective, data), _row_space(objective, self._store.height)
        self.state = np.zeros(workspace.STATE_SIZE)
        self.state[workspace.AGE] = self.state[workspace.LOSS] = math.inf
        self.state[workspace.DIFFICULTY] = _USUAL_SWEEPS
        self.state[workspace.GAP_FALL] = 1.0
        self._earlier_alphas, self._earlier = np.zeros(EARLIER), np.zeros((EARLIER, objective.count, 1))
        start = objective.rows(x)
        self.x = start[:, -1:]
        self._hessian = _hessian(min(x.size, _LEAST_ROOM), objective.box.size > 0)
        members = np.arange(items.count) if whole else items.holding(np.flatnonzero(start[:, :-1].any(axis=0)))
        self.change(members, final=whole)
        if np.count_nonzero(start[:, :-1]):
            self.x[:, 1:] = start[:, self.columns] * items.unit[self.columns]

    @property
    def noise(self) -> float:
        """The rounding error of a gradient, for each unit of a column's length."""
        return self.state[workspace.NOISE]

    @property
    def shape(self) -> Shape:
        """Of its columns."""
        indptr, whole = self._store.indptr, self.objective.head.design.shape
        return Shape(whole.rows, self.columns.size, indptr.item(-1) - indptr.item(1), whole.sparse)

    def prefer_hessians(self) -> None:
        self.state[workspace.DIFFICULTY] = math.inf

    def in_use(self) -> np.ndarray:
        """For each member, whether it has a coefficient or a place in the Hessian."""
        used = ((self.x != 0) | (self._hessian.positions >= 0)).any(axis=0)[1:]
        if self.items.grouped and used.size:
            return np.logical_or.reduceat(used, self._penalties.starts[1:-1] - 1)
        return used

    def change(self, entering: np.ndarray, kept: np.ndarray | None = None, *, final: bool = False) -> None:
        """Add the `entering` items. If `kept` flags the members that stay, the others must not be `in_use`."""
        listed = self._hessian.listed[:, : int(self.state[workspace.HESSIAN_SIZE])]
        if kept is not None:
            stays = np.append(True, np.repeat(kept, self.items.sizes(self.members)))
            self._store.keep(stays)
            self.members, self.columns = self.members[kept], self.columns[stays[1:]]
            self.x, self._earlier = self.x[:, stays], self._earlier[:, :, stays]
            listed[workspace.COLUMN] = (np.cumsum(stays) - 1)[listed[workspace.COLUMN]]
        if entering.size:
            columns = self.items.columns(entering)
            self._store.append(columns, final=final)
            self.members, self.columns = (
                np.concatenate([self.members, entering]),
                np.concatenate([self.columns, columns]),
            )
        self._resize(listed)

    def _resize(self, listed: np.ndarray) -> None:
        """Everything that has a value for each column. The `listed` coordinates keep their places in the Hessian."""
        (scores, old), width, store = self.x.shape, self.columns.size + 1, self._store
        coefs = Coefs(*[np.zeros((scores, width)) for _ in Coefs._fields])
        earlier = np.zeros((EARLIER, scores, width))
        coefs.x[:, :old], earlier[:, :, :old] = self.x, self._earlier
        self.x, self._coefs, self._earlier = coefs.x, coefs, earlier
        lengths = np.empty(width)
        lengths[0], lengths[1:] = math.sqrt(self.objective.weight_sum), self.items.lengths.take(self.columns)
        self._columns = Columns(store.indptr, store.indices, store.values, lengths)
        self._penalties = self.items.penalties_on(self.members, self.columns)
        positions = np.full((scores, width), -1)
        if listed.size:
            positions[listed[workspace.SCORE], listed[workspace.COLUMN]] = np.arange(listed.shape[1])
        self._hessian = self._hessian._replace(positions=positions)
        block = padded(int(np.diff(self._penalties.starts).max())) if self.items.grouped else 0
        self._sweeps = SweepSpace(
            lists=np.empty((workspace.LIST_ROWS, coefs.x.size), np.int64),
            past=np.empty((workspace.DEPTH + 1, coefs.x.size)),
            system=np.empty((workspace.DEPTH, workspace.DEPTH + 1)),
            levels=np.zeros(scores),
            blocks=np.zeros((len(self._rows.curvature), width, block)),
            block_work=np.zeros((3, scores, block)),
        )
        self.state[workspace.EVALUATED] = False

    def new_path(self, alphas: np.ndarray, *, with_slopes: bool) -> Path:
        """Room for the fits at `alphas`, which `advance` then fills."""
        guides = np.empty((alphas.size + EARLIER, *self.x.shape))
        guides[:EARLIER] = self._earlier
        self.state[workspace.DONE] = 0
        return Path(
            alphas=np.concatenate([self._earlier_alphas, alphas]),
            guides=guides,
            solutions=np.empty((alphas.size, *self.x.shape)),
            slopes=np.empty((alphas.size * with_slopes, *self._rows.slopes.shape)),
            report=np.zeros((workspace.REPORT_ROWS, alphas.size)),
            history=np.empty((_HISTORY_ROWS, 3)),
        )

    @property
    def done(self) -> int:
        return int(self.state[workspace.DONE])

    def advance(self, path: Path, goal: Goal, history: History | None) -> bool:
        """Solve the rest of the path, and return true; or return false after a fit that does not settle."""
        while True:
            checkpoint()
            given = self._columns, self._targets, self._penalties, goal, path
            status = newton_path(*given, self._coefs, self._rows, self._sweeps, self._hessian, self.state)
            if history is not None:
                for value, gain, step in path.history[: int(self.state[workspace.HISTORY_ROWS])].tolist():
                    history.add(value, math.sqrt(gain), step)
            self.state[workspace.HISTORY_ROWS] = 0
            if status == workspace.NEEDS_ROOM:
                self._enlarge_hessian(int(self.state[workspace.ROOM]))
            elif status != workspace.PAUSED:
                return status == workspace.SETTLED

    def slopes_at(self, x: np.ndarray) -> np.ndarray:
        """Move to x, and return the rows' weighted slopes there."""
        self._move(x)
        done, path = self.done, self.new_path(np.ones(1), with_slopes=True)
        self.advance(path, Goal(0.0, 0.0, 0, 0, 0, 1.0, False), None)
        self.state[workspace.DONE] = done
        return path.slopes[0]

    def accept(self, path: Path, count: int) -> None:
        """The first `count` fits guide the forecasts from now on. If there are more, go back to the next."""
        last = slice(count, count + EARLIER)
        self._earlier_alphas, self._earlier = path.alphas[last], path.guides[last]
        if count < len(path.solutions):
            self._move(path.solutions[count])

    def _move(self, x: np.ndarray) -> None:
        """The next fit starts here, with no forecast."""
        self.x[:] = x
        self.state[workspace.EVALUATED], self.state[workspace.STARTED] = False, True

    def _enlarge_hessian(self, wanted: int) -> None:
        old, size = self._hessian, int(self.state[workspace.HESSIAN_SIZE])
        new = _hessian(min(wanted + wanted // 2, self.objective.l1.size), old.box.size > 0)
        new.matrix[:size, :size], new.factor[:size, :size] = old.matrix[:size, :size], old.factor[:size, :size]
        for name in "listed", "vectors", "box", "members":
            getattr(new, name)[:, :size] = getattr(old, name)[:, :size]
        self._hessian = new._replace(positions=old.positions, factor_state=old.factor_state)

    def write(self, solutions: np.ndarray, out: np.ndarray) -> None:
        """Into rows of zeros, as points of the objective."""
        whole = out.reshape(len(out), len(self.x), self.objective.d + 1)
        whole[:, :, -1] = solutions[:, :, 0]
        coefs = solutions[:, :, 1:]
        whole[:, :, self.columns] = coefs / self.items.unit[self.columns] if self.items.grouped else coefs


def _targets(objective: Objective, data: Rows) -> Targets:
    loss, y = objective.loss, np.subtract(data.y.T, objective.shift[objective.d :, None], order="C")
    largest_fit = _CANCELLING * math.sqrt(np.einsum("ti,ti,i", y, y, data.weights)) if loss.quadratic else 0.0
    mean_weight = data.weight_sum / data.n_rows
    pearson = loss.pearson and not objective.penalty.smooth  # an L2 term alone gives a sharper gap without it
    steps = loss.steps if isinstance(loss, Cox) else _NO_STEPS
    return Targets(
        loss.kernel, y, data.weight, data.offset, mean_weight, largest_fit, loss.quadratic, pearson,
        steps.codes, steps.events, steps.leaves_at, steps.saturated,
    )  # fmt: skip


def _row_space(objective: Objective, height: int) -> RowSpace:
    loss, classes = objective.loss, objective.loss.n_scores
    heights = objective.count, classes, classes * (classes > 1), objective.count, workspace.TILE, 3
    slopes, curvature, chances, moves, tile, vectors = aligned_blocks(heights, height)
    last_curvature, spare = vectors[1], vectors[2]
    f, work = aligned_blocks((classes, WORK_ROWS), min(height, workspace.SPAN))
    chances, mean_moves = (chances, vectors[0]) if classes > 1 else (_NO_CHANCES, EMPTY)
    pairs, tapes = (NO_ROWS, NO_ROWS, NO_ROWS), _NO_TAPES
    if 1 < classes <= MOST_PAIRED_CLASSES and not objective.shape.sparse:
        pairs = pair_space(min(objective.d, MOST_PAIRED_COLUMNS, LARGEST_HESSIAN // classes) + 1, classes)
    if isinstance(loss, Cox):
        tapes = np.zeros((2, loss.tape_size + 1), np.int64), np.empty((2, TAPE_ROWS, loss.tape_size))
    return RowSpace(slopes, curvature, chances, moves, mean_moves, last_curvature, spare, f, work, tile, *pairs, *tapes)


def _hessian(capacity: int, boxed: bool) -> Hessian:
    factor = empty_support(capacity)
    return Hessian(
        matrix=aligned_zeros(capacity, padded(capacity)),
        positions=_NO_POSITIONS,
        listed=np.empty((workspace.LISTED_ROWS, capacity), np.int64),
        vectors=np.empty((workspace.VECTOR_ROWS, capacity)),
        box=np.empty((2, capacity)) if boxed else NO_BOX,
        factor=factor.upper,
        members=factor.members,
        factor_state=factor.state,
        scratch=factor.scratch,
        report=np.zeros((2, 1)),
    )
