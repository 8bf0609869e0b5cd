"""Rough costs in nanoseconds on two cores. Only their ratios are used, and nothing is timed."""

from typing import NamedTuple

_CALL = 3e4  # nanoseconds of Python around one pass


class Shape(NamedTuple):
    rows: int
    columns: int
    stored: int
    sparse: bool

    def gradient(self, scores: int = 1) -> float:
        """One pass of scores, loss and gradient, with the vector work of an L-BFGS step."""
        each = 0.8 * min(scores, 1 + scores / 4) if self.sparse else 0.22 + 0.055 * scores
        return _CALL + each * self.stored + (3 * self.rows + 25 * self.columns) * scores

    def sweep(self) -> float:
        """Of dual coordinate descent. It has one thread, but next to no Python, as one call takes many."""
        return (2.0 if self.sparse else 0.5) * self.stored + 20 * self.rows

    def gram(self) -> float:
        if self.sparse:
            return 4e4 + 0.4 * self.stored**2 / self.rows + 5 * self.rows + 3 * self.columns**2
        return 2e4 + 0.25 * self.stored + 0.008 * self.stored * self.columns + 3 * self.columns**2

    def transposed(self) -> "Shape":
        return self._replace(rows=self.columns, columns=self.rows)

    def with_rows(self, rows: int) -> "Shape":
        """That of more or fewer rows of the same kind."""
        return self._replace(rows=rows, stored=self.stored * rows // self.rows)

    @property
    def filled(self) -> float:
        """The share of the values that are stored."""
        return self.stored / (self.rows * self.columns or 1)


def factorisation(size: int) -> float:
    """Scaling, Cholesky and the condition estimate."""
    return 2e4 + 8 * size**2 + 0.005 * size**3


def product(rows: int, inner: int, columns: int) -> float:
    """Of two dense matrices, on one thread."""
    return 0.032 * rows * inner * columns
