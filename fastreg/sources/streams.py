"""`stream`: rows that arrive in chunks."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fastreg.design.inputs import require_same_names
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source
from fastreg.runtime.progress import progress_bar

_HEAD_ROWS = 256  # the first targets that are compared between passes, to tell that a stream has not changed


class Stream:
    """Chunks of rows that can be read again. Make one with `stream`."""

    def __init__(self, make_chunks: Callable[[], Iterable[Any]]) -> None:
        self.make_chunks = make_chunks


def stream(make_chunks: Callable[[], Iterable[Any]]) -> Stream:
    """Wrap chunks of rows, to pass to any ``fit`` in place of X and y. One chunk is in memory at a time.

    Parameters
    ----------
    make_chunks : callable
        Returns a fresh iterator of ``(X, y)``, or of ``(X, y, weight, groups, offset)`` with None for what is not
        needed and as many as are. It is called once for each pass, and must give the same rows each time: for
        cross-validation, in the same order. A chunk may be empty.

    Examples
    --------
    >>> from fastreg import LinearRegression, stream
    >>> chunks = [([[0.0], [1.0]], [1.0, 3.1]), ([[2.0], [3.0]], [4.9, 7.0])]
    >>> LinearRegression().fit(stream(lambda: iter(chunks))).coef_.round(2)
    array([1.98])
    """
    if not callable(make_chunks):
        raise TypeError(
            "make_chunks must be a function that returns a fresh iterator of (X, y), not a "
            f"{type(make_chunks).__name__}: "
            "some fits read the rows more than once."
        )
    return Stream(make_chunks)


def validate_chunk(parts: Any, number: int, offset: int, *, n_jobs: int | None, labels: bool) -> Rows | None:
    """None for an empty chunk. Errors name the chunk, counting from 0."""
    if not isinstance(parts, (tuple, list)) or not 2 <= len(parts) <= 5:
        raise TypeError(f"In chunk {number}: expected (X, y) or (X, y, weight), but got a {type(parts).__name__}.")
    if (
        all(part is None or (part.shape[:1] == (0,) if hasattr(part, "shape") else part == []) for part in parts[:2])
        and parts[0] is not None
    ):
        return None
    try:
        chunk = Rows.validate(*parts, n_jobs=n_jobs, labels=labels)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In chunk {number}: {error}") from None
    chunk.first_row, chunk.place = offset, f" (in chunk {number}, which starts at row {offset})"
    return chunk


class StreamSource(Source):
    def __init__(self, rows: Stream, n_jobs: int | None, labels: bool, without_offsets: str | None = None) -> None:
        """`without_offsets` names the model, if it takes none."""
        self.without_offsets = without_offsets
        self.make_chunks, self.n_jobs, self.labels = rows.make_chunks, n_jobs, labels
        self._head: Rows | None = None
        self._rows: int | None = None
        self._begun: Iterator[Rows] | None = None
        self._fixed_order, self._opening = False, list[Any]()

    def require_fixed_order(self) -> None:
        self._fixed_order = True

    def _check_order(self, chunk: Rows) -> None:
        opening = chunk.y[:_HEAD_ROWS].astype(str).tolist()  # as text, NaN equals itself
        self._opening = self._opening or opening
        if self._fixed_order and any(a != b for a, b in zip(opening, self._opening, strict=False)):
            raise ValueError(
                "The stream's rows came in another order on this pass, so held-out rows would leak into training. "
                "For cross-validation, make_chunks must give the same order each time."
            )

    def _read(self) -> Iterator[Rows]:
        with progress_bar(True, total=self._rows, unit=" rows", unit_scale=True) as advance:
            for chunk in self._validated():
                yield chunk
                advance(chunk.n_rows)

    def _validated(self) -> Iterator[Rows]:
        offset, first = 0, None
        for number, parts in enumerate(self.make_chunks()):
            chunk = validate_chunk(parts, number, offset, n_jobs=self.n_jobs, labels=self.labels)
            if chunk is None:
                continue
            if chunk.offset.size and self.without_offsets:
                raise ValueError(f"In chunk {number}: {self.without_offsets} takes no offset.")
            if first is None:
                self._check_order(chunk)
            first = first or (chunk.n_features, chunk.y.shape[1], chunk.names, chunk.offset.size > 0)
            _require_like(first, chunk, number)
            if self._head is None and chunk.weight_sum > 0:
                kept = np.flatnonzero(chunk.weights)
                self._head = chunk.take(kept[:: kept.size // _HEAD_ROWS + 1])
            offset += chunk.n_rows
            yield chunk
        if self._rows not in (None, offset):
            raise ValueError(
                f"The stream gave {self._rows:,} rows on one pass and {offset:,} on the next. "
                "make_chunks must return a fresh iterator over the same rows each time it is called."
            )
        self._rows = offset

    def chunks(self) -> Iterator[Rows]:
        begun, self._begun = self._begun, None
        return begun or self._read()

    def head(self) -> Rows:
        """The next pass goes on from where this look ended, so that a stream which runs only once loses no rows."""
        if self._head is None:
            chunks, seen = self._read(), []
            for chunk in chunks:
                seen.append(chunk if self._head else chunk.take(np.arange(chunk.n_rows)))
                if self._head:
                    break
            self._begun = itertools.chain(seen, chunks)
        if self._head is None:
            raise ValueError(ALL_WEIGHTS_ZERO)
        return self._head


def _require_like(first: tuple[int, int, Any, bool], chunk: Rows, number: int) -> None:
    for what, expected, found in ("X", first[0], chunk.n_features), ("y", first[1], chunk.y.shape[1]):
        if found != expected:
            raise ValueError(
                f"In chunk {number}: {what} has {found} columns, but the chunks before it have {expected}."
            )
    if first[3] != (chunk.offset.size > 0):
        raise ValueError(f"In chunk {number}: some chunks have an offset, and others have none.")
    try:
        require_same_names(first[2], chunk.names)
    except ValueError as error:
        raise ValueError(f"In chunk {number}: the columns differ from the first chunk's. {error}") from None
