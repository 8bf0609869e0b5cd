"""`Design`: the operations on X that every solver is built from.

A `shift` is subtracted from every row as it is read, so no centred copy is made. Where y is given too, the shift
covers the columns of X and then those of y. An empty `weight` stands for weights of 1.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastreg.design.cost import Shape
from fastreg.kernels.gradient import LossRows, PassSpace
from fastreg.kernels.gram import mirror_sum
from fastreg.kernels.losses import WORK_ROWS
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.runtime.threads import parallel_map, row_blocks

T = TypeVar("T")
Block = tuple[int, int]  # the first row, and the one past the last
EMPTY = np.empty(0)
NO_ROWS = np.empty((0, 0))  # in place of an output that is not wanted
TILED_SCORES = 4  # from this many, a vector of scores for each value beats one sweep of the rows for each score
_VALUES_PER_SUM = 16  # a block reads at least this many values for each sum that it has to clear and merge


class LossPass(NamedTuple):
    """The arguments of one pass of scores, loss and gradient. `weights` has a row ``[w, b]`` for each score."""

    loss: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    shift: np.ndarray
    weights: np.ndarray
    derivatives: np.ndarray = NO_ROWS  # if it has rows, receives each row's weighted curvature, and then its slopes
    reach: bool = False  # whether to find the largest size of each shifted column
    fits: int = 1  # that share the pass, each with as many of the scores
    pearson: bool = False  # whether to sum slope²/curvature too

    def rows(self, first: int, last: int) -> LossRows:
        part = slice(first, last)
        return LossRows(self.y[part], self.weight[part], self.offset[part], first, self.shift, self.loss)


class LossSums(NamedTuple):
    totals: np.ndarray  # a column for each fit: its weighted loss, and its Pearson sum if that was asked for
    gradient: np.ndarray  # shaped like the weights
    reach: np.ndarray

    @property
    def value(self) -> float:
        return self.totals.item(0)

    def __add__(self, other: Any) -> LossSums:
        reach = np.maximum(self.reach, other.reach) if self.reach.size else self.reach
        return LossSums(self.totals + other.totals, self.gradient + other.gradient, reach)


class Design(ABC):
    """N × D numbers, which are never written."""

    shape: Shape
    matrix: Any  # as NumPy or SciPy would hold them, for code that is not ours
    single_precision = False
    by_columns = False  # whether the values of a column lie side by side

    @abstractmethod
    def take(self, rows: slice | np.ndarray) -> Design:
        """Some rows."""

    @abstractmethod
    def select(self, columns: np.ndarray) -> Design:
        """Some columns."""

    @abstractmethod
    def stacked(self, others: Sequence[Design]) -> Design:
        """These rows, and then those of `others`."""

    @abstractmethod
    def dense(self) -> np.ndarray:
        """As an array, which may be the user's own."""

    @abstractmethod
    def first_not_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value. This is slow: call it once a sum has shown that there may be one."""

    @abstractmethod
    def guess_mean(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """A shift for [X y], from a few rows."""

    @abstractmethod
    def typical_row(self, weight: np.ndarray) -> np.ndarray:
        """A shift for X that lies among the bulk of each column, whatever its outliers."""

    @abstractmethod
    def column_sums(self, weight: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Σ weight·z and Σ weight·z² as two rows, for z = x − shift."""

    @abstractmethod
    def gram(self, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Padded lower triangles of Σ weight·z·z' for z = [x − shift, y − shift, 1], one for each block of rows."""

    def gram_rows(
        self, y: np.ndarray, weight: np.ndarray, shift: np.ndarray, chosen: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `chosen` rows of that sum, and its diagonal."""
        whole = symmetric(self.gram(y, weight, shift, n_jobs), shift.size + 1)
        return whole[chosen], whole.diagonal()

    @abstractmethod
    def scores(
        self, coef: np.ndarray, intercept: np.ndarray, shift: np.ndarray | None, n_jobs: int | None
    ) -> tuple[np.ndarray, bool]:
        """``(X - shift) @ coef.T + intercept``, and whether all of it is finite."""

    @abstractmethod
    def correlations(self, residuals: np.ndarray, shift: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """``residuals @ (X - shift)``."""

    @abstractmethod
    def residual_sums(self, y: np.ndarray, weight: np.ndarray, coef: np.ndarray, block: Block) -> tuple[Any, float]:
        """For r = y − [X 1]·coef on a block of rows: Σ weight·r·[x 1] as high and low parts, and Σ weight·r²."""

    @abstractmethod
    def standardized(self, shift: np.ndarray, root: np.ndarray, scale: np.ndarray) -> Any:
        """root·(X − shift)/scale, stored by rows. An empty `root` is ones. Only a dense one is sure to be a copy."""

    @abstractmethod
    def column_ends(self, columns: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Where each of those `columns` of X − shift ends in `gather`. A dense one has room up to a whole vector."""

    @abstractmethod
    def gather(
        self, columns: np.ndarray, shift: np.ndarray, scale: np.ndarray, rows: np.ndarray, values: np.ndarray
    ) -> None:
        """Write those columns of (X − shift)/scale in turn: their `values` and, if X is sparse, the `rows` of those.

        The room that `column_ends` leaves after a dense column is not written.
        """

    @abstractmethod
    def row_gram(self, shift: np.ndarray, root: np.ndarray, scale: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """The `standardized` matrix times its transpose, N × N."""

    @abstractmethod
    def sgd_steps(self, batch: int) -> tuple[Callable[..., None], int]:
        """The SGD kernel with X and its work space filled in, for one thread; and the most values in a row."""

    @abstractmethod
    def _loss_blocks(self, task: LossPass) -> tuple[Callable[[Block], LossSums], float]:
        """The pass on one block of rows, and its nanoseconds for each row."""

    def loss_sums(self, task: LossPass, n_jobs: int | None) -> LossSums:
        """The weighted loss and its gradient, from one pass."""
        run, row_ns = self._loss_blocks(task)
        blocks = row_blocks(
            self.shape.rows, row_ns, most=self.shape.stored // (_VALUES_PER_SUM * self.shape.columns + 1)
        )
        return summed_blocks(run, blocks, n_jobs)


def summed_blocks(run: Callable[[Block], T], blocks: list[Block], n_jobs: int | None) -> T:
    """In order. A sum may overflow, which the caller looks for."""
    if len(blocks) == 1:
        return run(blocks[0])
    first, *others = parallel_map(run, blocks, n_jobs)
    with np.errstate(over="ignore", invalid="ignore"):
        return sum(others, first)  # type: ignore[call-overload]


class LossSpace:
    """The work space and the sums of the loss kernels on one block, for `rows` at a time."""

    def __init__(self, task: LossPass, rows: int, scores: int, *, by_column: bool = False) -> None:
        self.count, self.d = len(task.weights), task.weights.shape[1] - 1
        width = padded(self.d)
        gradient = aligned_zeros(self.d, scores) if by_column else aligned_zeros(scores, width)
        self.gradient, self.slope_sums = gradient.T if by_column else gradient, np.zeros(self.count)
        self.totals, self.reach = np.zeros((1 + task.pearson, task.fits)), np.zeros(width) if task.reach else EMPTY
        f, work = np.zeros((scores, rows)), np.empty((WORK_ROWS, rows))
        self.arrays = PassSpace(f, work, gradient, self.totals, self.slope_sums, task.derivatives, self.reach)

    def sums(self) -> LossSums:
        gradient = np.empty((self.count, self.d + 1))
        gradient[:, :-1], gradient[:, -1] = self.gradient[: self.count, : self.d], self.slope_sums
        return LossSums(self.totals, gradient, self.reach[: self.d])


def symmetric(blocks: np.ndarray, size: int) -> np.ndarray:
    """The sum of the triangles from `Design.gram`, as one whole matrix."""
    whole = np.empty((size, size))
    mirror_sum(blocks, whole)
    return whole
