"""The state of SGD for all classes, which grows with the columns that it has seen. See `kernels/sgd/online.py`."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.base import Design
from fastreg.kernels.losses import WORK_ROWS
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.batches import Labels
from fastreg.kernels.sgd.read import read_coefficients
from fastreg.kernels.simd import LANES, padded
from fastreg.problem.losses.base import Loss
from fastreg.problem.rows import Rows
from fastreg.runtime.pickling import pickled_by_name
from fastreg.solvers.sgd.order import Order

_INTERCEPT = np.zeros(1, np.int32)  # the number of its record
_MOST_CENTRED = 4  # the most centred columns for each value in a row, since a quarter of the rows hold each one


def _width(classes: int) -> int:
    return 1 if classes == 1 else padded(classes)


def _own_fields(classes: int) -> np.ndarray:
    """The places in a record that are not padding."""
    blocks = np.arange(online.BLOCKS)[:, None] * _width(classes) + np.arange(classes)
    return np.append(np.arange(online.STATISTICS), online.STATISTICS + blocks)


@pickled_by_name
@dataclass(eq=False)
class OnlineLearner:
    places: np.ndarray  # each column's record, or 0
    records: np.ndarray  # with room to spare
    centred: np.ndarray  # likewise
    clock: np.ndarray
    plan: np.ndarray  # of the last step

    def __post_init__(self) -> None:
        self._marks = np.zeros(len(self.records), np.int32)
        self._sizes: tuple[int, int] | None = None  # the batch and the slots that `_space` is for
        self._space: tuple[np.ndarray, ...] = ()

    @classmethod
    def empty(cls, columns: int, classes: int, plan: np.ndarray) -> OnlineLearner:
        records = np.zeros((1, online.STATISTICS + online.BLOCKS * _width(classes)))
        records[0, online.SQUARE] = 1.0
        clock = np.zeros(online.CLOCK_SIZE)
        clock[online.CLASSES] = classes
        clock[online.RECORDS] = 1
        clock[online.AVERAGE_START] = plan[online.AVERAGE_FROM]
        return cls(np.zeros(columns, np.int32), records, np.empty(0, np.int32), clock, plan)

    @property
    def classes(self) -> int:
        return int(self.clock[online.CLASSES])

    @property
    def n_records(self) -> int:
        return int(self.clock[online.RECORDS])

    @property
    def centred_records(self) -> np.ndarray:
        return self.centred[: int(self.clock[online.CENTRED])]

    def block(self, block: int) -> np.ndarray:
        """Records × classes, as a view."""
        first = online.STATISTICS + block * _width(self.classes)
        return self.records[: self.n_records, first : first + self.classes]

    def copy(self) -> OnlineLearner:
        records = self.records[: self.n_records].copy()
        return OnlineLearner(self.places.copy(), records, self.centred.copy(), self.clock.copy(), self.plan)

    def reserve(self, new_records: int, new_centred: int = 0) -> None:
        """Room doubles, so that on average it costs a call no more than its own columns."""
        most = self.places.size + 1
        if (wanted := min(self.n_records + new_records, most)) > len(self.records):
            records = np.zeros((min(2 * wanted, most), self.records.shape[1]))
            records[: self.n_records] = self.records[: self.n_records]
            self.records, self._marks = records, np.zeros(len(records), np.int32)
        if (wanted := min(new_centred, most)) > self.centred.size:
            self.centred = np.resize(self.centred, wanted)

    def adopt(self, plan: np.ndarray) -> None:
        """The user may have changed the settings since the last step."""
        if plan is self.plan:
            return
        if plan[online.AVERAGE_FROM] != self.plan[online.AVERAGE_FROM]:
            self.clock[online.AVERAGE_START] = max(plan[online.AVERAGE_FROM], self.clock[online.ROWS])
        if plan[online.L1] and not self.plan[online.L1]:
            self.block(online.CREDIT)[:] = np.sign(self.block(online.COEF))
        self.plan = plan

    def stepper(self, data: Rows, loss: Loss, class_weights: np.ndarray) -> Callable[[Order, int, int], None]:
        """A function that steps through the runs of an order, from one place up to another."""
        batch = int(self.plan[online.BATCH])
        steps, longest_row = data.design.sgd_steps(batch)
        self.reserve(data.stored, _MOST_CENTRED * longest_row)
        space = self._work_space(batch, min(batch * longest_row + self.centred.size, self.n_columns))
        marks = (self._marks,) if data.design.shape.sparse else ()
        labels = Labels(data.y[:, 0], data.weight, class_weights)
        state = online.Learning(self.records, self.centred, self.clock, self.plan, loss.kernel, *space)
        return lambda order, first, stop: steps(labels, np.array([first, stop, *order]), self.places, state, *marks)

    def _work_space(self, batch: int, columns: int) -> tuple[np.ndarray, ...]:
        """For a batch that has up to so many columns. It is kept for the next call."""
        if self._sizes is None or batch > self._sizes[0] or columns > self._sizes[1]:
            width, slots = _width(self.classes), columns + 2 * LANES | 1  # odd, or its rows would share cache sets
            self._sizes = batch, columns
            self._space = (
                np.empty(slots, np.int32),
                np.zeros((online.SLOT_ROWS, slots)),
                np.empty((online.PLANES, slots, width)),
                np.empty((1, batch * width)),
                np.empty((WORK_ROWS, batch * width)),
                np.empty((2, width)),
            )
        return self._space

    def undoer(self, design: Design) -> Callable[[], None]:
        """A function that takes back a pass over those rows. It keeps only the records that they can change."""
        places = self.places[design.matrix.indices] if design.shape.sparse else self.places
        touched = np.concatenate([_INTERCEPT, places, self.centred_records])
        records, centred, clock, plan = self.records[touched], self.centred.copy(), self.clock.copy(), self.plan

        def undo() -> None:
            self.records[touched] = records
            self.centred, self.clock, self.plan = centred, clock, plan
            self.records[self.n_records :] = 0.0
            self.places[self.places >= self.n_records] = 0

        return undo

    def _read(self, wanted: np.ndarray) -> np.ndarray:
        out = np.empty((wanted.size, self.classes))
        read_coefficients(wanted, self.records, self.clock, self.plan, np.empty((2, self.records.shape[1])), out)
        return out

    def coefficients_of(self, columns: np.ndarray) -> np.ndarray:
        """Columns × classes."""
        places = self.places[columns]
        return self._read(places) * (places > 0)[:, None]

    def coefficients(self) -> np.ndarray:
        """Classes × all columns."""
        coef, seen = np.zeros((self.classes, self.places.size)), np.flatnonzero(self.places)
        coef[:, seen] = self._read(self.places[seen]).T
        return coef

    def intercepts(self) -> np.ndarray:
        centred = self.centred_records
        levels = self.records[centred, online.CENTRE, None] * self._read(centred)
        return self._read(_INTERCEPT)[0] - levels.sum(axis=0)

    def scales(self) -> np.ndarray:
        """Each column's mean square about its centre; 0 for one that has not been seen."""
        return self.records[self.places, online.SQUARE] * (self.places > 0)

    def place(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        """Go on from these coefficients, with the step sizes that have been learnt and a new average."""
        new = np.flatnonzero(coef.any(axis=0) & (self.places == 0))
        self.reserve(new.size)
        self.places[new] = self.n_records + np.arange(new.size)
        self.clock[online.RECORDS] += new.size
        seen, weights, centred = np.flatnonzero(self.places), self.block(online.COEF), self.centred_records
        weights[self.places[seen]] = coef[:, seen].T
        weights[0] = intercept + (self.records[centred, online.CENTRE, None] * weights[centred]).sum(axis=0)
        self.block(online.CREDIT)[:] = np.sign(weights) if self.plan[online.L1] else 0.0
        rows = self.records[: self.n_records, online.LAST] = self.clock[online.ROWS]
        self.block(online.LAG)[:] = 0.0
        stiffness = self.block(online.STIFFNESS)
        stiffness[(weights != 0) & (stiffness == 0)] = 1.0  # as after one step, or the penalty would erase it at once
        self.clock[online.AVERAGE_START] = max(rows, self.plan[online.AVERAGE_FROM])
        self.clock[[online.LEAD, online.LEAD_SQUARES]] = 0.0

    # What is saved and pickled has no spare room or padding, and names the column of each record.

    @property
    def n_columns(self) -> int:
        return self.places.size

    @property
    def columns(self) -> np.ndarray:
        seen = np.flatnonzero(self.places)
        return seen[np.argsort(self.places[seen])]

    @property
    def used_records(self) -> np.ndarray:
        return self.records[: self.n_records, _own_fields(self.classes)]

    @classmethod
    def restored(
        cls, n_columns: int, columns: np.ndarray, used_records: np.ndarray, clock: np.ndarray, plan: np.ndarray,
        centred_records: np.ndarray,
    ) -> OnlineLearner:  # fmt: skip
        """Kernels check no bounds, so a damaged file is refused here."""
        records, clock, plan = (np.array(part, np.float64, order="C") for part in (used_records, clock, plan))
        sound = (
            (clock.shape, plan.shape, records.ndim) == ((online.CLOCK_SIZE,), (online.PLAN_SIZE,), 2)
            and records.shape[1] == online.STATISTICS + online.BLOCKS * int(clock[online.CLASSES]) > online.STATISTICS
            and len(records) == clock[online.RECORDS] == np.unique(columns).size + 1 == columns.size + 1
            and ((columns >= 0) & (columns < n_columns)).all()
            and np.array_equal(np.sort(centred_records), np.flatnonzero(records[1:, online.CENTRE]) + 1)
            and centred_records.size == clock[online.CENTRED]
        )
        if not sound:
            raise ValueError("the parts of its SGD state do not agree")
        places = np.zeros(n_columns, np.int32)
        places[columns] = np.arange(1, len(records))
        classes = int(clock[online.CLASSES])
        padded_records = np.zeros((len(records), online.STATISTICS + online.BLOCKS * _width(classes)))
        padded_records[:, _own_fields(classes)] = records
        return cls(places, padded_records, centred_records.astype(np.int32), clock, plan)

    def __getstate__(self) -> tuple[Any, ...]:
        """Compressed with like bytes side by side, since counts and exponents vary little from record to record."""
        table = np.ascontiguousarray(np.column_stack([np.append(0, self.columns), self.used_records]), "<f8")
        packed = zlib.compress(table.view(np.uint8).T.tobytes(), 1)
        return self.n_columns, len(table), packed, self.clock, self.plan, self.centred_records

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        n_columns, n_records, packed, *rest = state
        table = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, n_records).T.copy().view("<f8")
        vars(self).update(vars(self.restored(n_columns, table[1:, 0].astype(np.int64), table[:, 1:], *rest)))
