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

from fastreg.runtime.machine import available_cores

T = TypeVar("T")
R = TypeVar("R")

_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_HANDOVER_NS = 60_000  # nanoseconds for a round trip to a pool thread
_PATIENCE_NS = 1e8  # nanoseconds that one kernel call may take, after which Python looks for Ctrl-C
_stop: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("fastreg_stop", default=None)


class _Abandoned(BaseException):
    """Ends work whose result is no longer wanted. It never leaves `parallel_map`."""


class _Shared:
    """What the threads of one process share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(max(1, (os.cpu_count() or 1) - 1), "fastreg")
        self.local = threading.local()
        self.blas_limits: list[int] = []
        self.blas_original: list[tuple[Any, int]] = []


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


def interruptible(block: tuple[int, int], row_ns: float, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """A block of rows in runs short enough for Ctrl-C. Each but the last is a `multiple` of rows."""
    step = multiple * max(1, int(_PATIENCE_NS / row_ns / multiple))
    for first in range(*block, step):
        checkpoint()
        yield first, min(first + step, block[1])


def checkpoint() -> None:
    """In a pool thread, give up if the caller has failed or been interrupted. Every long loop calls this."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise _Abandoned


def parallel_map(function: Callable[[T], R], items: Sequence[T], n_jobs: int | None) -> list[R]:
    """``[function(item) for item in items]``, shared between the caller and the pool. Nested calls are serial."""
    threads = 1 if len(items) < 2 else min(len(items), thread_count(n_jobs))
    results: list[Any] = [None] * len(items)
    if threads == 1:
        for k, item in enumerate(items):
            checkpoint()
            results[k] = function(item)
        return results
    # `work` can outlive this call in the pool's queue, so it reaches the data only through a list that empties.
    pending = [(k, functools.partial(function, items[k])) for k in reversed(range(len(items)))]
    local, stop = _shared.local, threading.Event()

    def work() -> None:
        local.busy = True
        token = _stop.set(stop)
        try:
            while not stop.is_set():
                try:
                    k, task = pending.pop()
                except IndexError:
                    return
                results[k] = task()
        except _Abandoned:
            return
        except BaseException:
            stop.set()
            raise
        finally:
            _stop.reset(token)
            local.busy = False

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # a pool takes no work once the main thread has ended
            for _ in range(threads - 1):
                helpers.append(_shared.pool.submit(contextvars.copy_context().run, work))
        work()
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    except BaseException:
        stop.set()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    for helper in helpers:
        helper.result()
    return results


@functools.cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def find_blas_again() -> None:
    """After an import that may have loaded another BLAS. A limit that is in force then holds for that one too."""
    with _shared.lock:
        _blas_libraries.cache_clear()
        if _shared.blas_limits:
            known = {library.filepath for library, _ in _shared.blas_original}
            new = [
                library for library in _blas_libraries() if library.filepath not in known and not _per_thread(library)
            ]
            _shared.blas_original += [(library, library.get_num_threads()) for library in new]
            _set_blas([(library, min([count, *_shared.blas_limits])) for library, count in _shared.blas_original])


@functools.cache
def _no_library() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=[])


def _per_thread(library: Any) -> bool:
    """Whether its limit belongs to the calling thread, and not to the process."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _set_blas(counts: Sequence[tuple[Any, int]]) -> None:
    """From threadpoolctl 3.8, setting a count claims OpenBLAS for this thread until a limit ends. An empty one does."""
    with _no_library().limit():
        for library, count in counts:
            library.set_num_threads(count)


@contextlib.contextmanager
def _limit_blas(threads: int) -> Iterator[None]:
    """Overlapping fits share a process-wide setting: the lowest limit holds, and the last one restores."""
    shared = _shared
    own = [(library, library.get_num_threads()) for library in _blas_libraries() if _per_thread(library)]

    def change(limits: list[int], own_counts: list[tuple[Any, int]]) -> None:
        if min(limits, default=0) != min(shared.blas_limits, default=0) or own:
            _set_blas(own_counts + [(library, min([count, *limits])) for library, count in shared.blas_original])
        shared.blas_limits = limits

    with shared.lock:
        if not shared.blas_limits:
            common = (library for library in _blas_libraries() if not _per_thread(library))
            shared.blas_original = [(library, library.get_num_threads()) for library in common]
        change([*shared.blas_limits, threads], [(library, min(count, threads)) for library, count in own])
    was_serial = getattr(shared.local, "serial", False)
    shared.local.serial = was_serial or threads == 1  # then this thread's inner limits have nothing to do
    try:
        yield
    finally:
        shared.local.serial = was_serial
        with shared.lock:
            remaining = shared.blas_limits.copy()
            remaining.remove(threads)
            change(remaining, own)


_UNLIMITED = contextlib.nullcontext()
_SERIAL_FLOPS = 2e4  # below this many operations, BLAS stays serial by itself
_THREADED_FLOPS = 1e9  # above this many operations, BLAS's threads save more than their spinning costs afterwards


def blas_threads(flops: float, n_jobs: int | None = 1) -> contextlib.AbstractContextManager[None]:
    """Limit BLAS for a job of `flops`. Woken BLAS threads spin long afterwards, so only big jobs get them."""
    if flops < _SERIAL_FLOPS or (flops <= _THREADED_FLOPS and getattr(_shared.local, "serial", False)):
        return _UNLIMITED
    return _limit_blas(thread_count(n_jobs) if flops > _THREADED_FLOPS else 1)


def serial_blas() -> contextlib.AbstractContextManager[None]:
    """Hold BLAS to one thread, around work that has threads of its own or is too small for any."""
    return _limit_blas(1)
