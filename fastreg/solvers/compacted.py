"""A penalised problem on sparse X, with only the columns that can get a coefficient of their own."""

from dataclasses import replace

import numpy as np

from fastreg.design.compact import Compact
from fastreg.design.sparse import Sparse
from fastreg.problem.moments import Training
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.problem.rows import Rows

_LEAST_COLUMNS = 2000  # with fewer columns, the work on a vector is lost in the Python around it
_VALUES_PER_COLUMN = 30  # with more values a column, a pass over X outweighs the work on vectors
_MOST_VALUES = 2**31 - 1  # the most values that the copy's 32-bit indices can count
_LEAST_SAVED = 0.25  # dropping this share of the columns repays a copy of the indices


class Compacted:
    def __init__(self, problem: Problem, compact: Compact) -> None:
        self.compact, self._design = compact, Sparse(compact.matrix)
        self.problem = self.reduced(problem)

    def reduced(self, problem: Problem) -> Problem:
        """Any problem on the same X, with only those columns."""
        assert isinstance(problem.training.rows, Rows)
        rows = problem.training.rows.replace(X=self._design)
        return replace(problem, training=Training(rows), penalty=problem.penalty.on(self.compact.kept))

    @classmethod
    def of(cls, problem: Problem) -> "Compacted | None":
        """Only for an L2 penalty alone, since an L1 penalty has working sets."""
        data, penalty = problem.training.in_memory(), problem.penalty
        if data is None or type(data.design) is not Sparse or not (penalty.smooth and penalty.l2):
            return None
        if problem.training.has_row_products:  # they are those of all columns
            return None
        n, d, stored, _ = data.design.shape
        if d < _LEAST_COLUMNS or stored > min(_VALUES_PER_COLUMN * d, _MOST_VALUES) or penalty.factor is not None:
            return None
        counts, merge = data.design.column_counts, not penalty.standardize
        left = np.count_nonzero(counts > merge) + merge * min(n, int(np.count_nonzero(counts == 1)))
        if not 0 < left <= (1 - _LEAST_SAVED) * d:
            return None
        if not np.isfinite(data.design.matrix.data).all():  # an error has to name the user's own column
            return None
        compact = data.design.compact(merge=merge)
        return cls(problem, compact) if compact.matrix.shape[1] else None

    def restore(self, solution: Solution) -> Solution:
        """For all of X's columns. The factor is dropped, as it is that of the fewer ones."""
        solution.coef, solution.factor, solution.centre = self.compact.expanded(solution.coef), None, None
        if "rank_" in solution.attributes:  # a penalty determines every coefficient
            solution.attributes["rank_"] = self.compact.n_columns
        return solution
