"""The cores and memory that this process may use."""

import contextlib
import functools
import math
import os
from pathlib import Path

_MEMORY_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")  # of cgroup v2 and v1
_CPU_LIMITS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # of cgroup v2 and v1
_ASSUMED_MEMORY = 16 << 30  # bytes of memory to assume where the system does not say


@functools.cache
def _cpu_quota() -> float:
    """The cores' worth of time that the container may use."""
    for names in _CPU_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or the word "max"
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else math.inf
    return math.inf


def available_cores() -> int:
    """Within the container's quota and this process's affinity, which may change while it runs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(cores, _cpu_quota()))


@functools.cache
def memory_bytes() -> int:
    """Physical memory, or the container's limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else _ASSUMED_MEMORY]
    for name in _MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or the word "max"
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def square_fits(size: int) -> bool:
    """Whether there is room for a float64 square matrix, its factor and two working copies."""
    return 4 * 8 * size * size <= memory_bytes()


class TooWideError(ValueError):
    """A Gram matrix would not fit in memory."""


def require_square(size: int, advice: str) -> None:
    if not square_fits(size):
        raise TooWideError(
            f"This needs a {size:,} × {size:,} Gram matrix, {32 * size * size / 2**30:,.0f} GiB with its working "
            f"copies, but memory holds {memory_bytes() / 2**30:,.0f} GiB. {advice}"
        )
