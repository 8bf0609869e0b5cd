"""One thread pool for serial kernels, and a limit on BLAS threads so that only one level runs at a time.

Work is cut into blocks by its size alone and merged in order, so no sum depends on the thread count.
"""

import contextlib
import contextvars
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from fastreg.core.machine import available_cores

T = TypeVar("T")
R = TypeVar("R")

_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_HANDOVER_NS = 60_000  # a round trip to a pool thread


class _Shared:
    """What the threads of one process share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(max(1, (os.cpu_count() or 1) - 1), "fastreg")
        self.local = threading.local()
        self.blas_limits: list[int] = []
        self.blas_original: list[int] = []


_shared = _Shared()


def _after_fork() -> None:
    global _shared
    inherited, _shared = _shared, _Shared()
    if inherited.blas_limits:
        _set_blas(inherited.blas_original)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`. None obeys the thread variables; −1 is all cores, −2 all but one."""
    if getattr(_shared.local, "busy", False):
        return 1
    cores = available_cores()
    if n_jobs is None:
        settings = (os.environ.get(name, "").split(",")[0].strip() for name in _VARIABLES)
        return min([cores, *(int(text) for text in settings if text.isdecimal() and int(text) > 0)])
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def row_blocks(rows: int, row_ns: float, most: int = 1024) -> list[tuple[int, int]]:
    """Cut `rows`, of about `row_ns` nanoseconds each, into a power of two of (start, stop) blocks.

    Their number grows with the square root of the work: more cores can share it, and each block's fixed
    cost still shrinks.
    """
    wanted = min(math.sqrt(rows * row_ns / _HANDOVER_NS), most, rows)
    if wanted < 2:
        return [(0, rows)]
    count = 1 << int(math.log2(wanted))
    return [(rows * k // count, rows * (k + 1) // count) for k in range(count)]


def parallel_map(function: Callable[[T], R], items: Sequence[T], n_jobs: int | None) -> list[R]:
    """``[function(item) for item in items]``, shared between the caller and the pool. Nested calls are serial."""
    threads = 1 if len(items) < 2 else min(len(items), thread_count(n_jobs))
    if threads == 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = list(reversed(range(len(items))))
    local = _shared.local

    def work() -> None:
        local.busy = True
        try:
            while True:
                try:
                    k = pending.pop()
                except IndexError:
                    return
                results[k] = function(items[k])
        finally:
            pending.clear()  # after an error or Ctrl-C, the others stop at their next block
            local.busy = False

    helpers = [_shared.pool.submit(contextvars.copy_context().run, work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)


@contextlib.contextmanager
def _limit_blas(threads: int) -> Iterator[None]:
    # The setting is global, so overlapping fits share it: the lowest limit holds and the last one restores.
    shared = _shared

    def apply() -> None:
        _set_blas([min([count, *shared.blas_limits]) for count in shared.blas_original])

    with shared.lock:
        if not shared.blas_limits:
            shared.blas_original = [library.get_num_threads() for library in _blas_libraries()]
        shared.blas_limits.append(threads)
    try:
        with shared.lock:
            apply()
        yield
    finally:
        with shared.lock:
            shared.blas_limits.remove(threads)
            apply()


_UNLIMITED = contextlib.nullcontext()


def blas_threads(flops: float, n_jobs: int | None = 1) -> contextlib.AbstractContextManager[None]:
    """Limit BLAS for a job of `flops`. Woken BLAS threads spin long afterwards, so only big jobs get them."""
    if flops < 2e4:  # BLAS stays serial by itself
        return _UNLIMITED
    return _limit_blas(thread_count(n_jobs) if flops > 1e9 else 1)
