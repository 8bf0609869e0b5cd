"""The cores and memory that this process may use."""

import functools
import math
import os
from pathlib import Path


def _cgroup(name: str) -> list[int]:
    """The numbers in a container's limit file; none if there is no such limit."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


@functools.cache
def _cpu_quota() -> int:
    quota = _cgroup("cpu.max")
    return math.ceil(quota[0] / quota[1]) if quota else 1 << 30


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _cpu_quota())


@functools.cache
def memory_bytes() -> int:
    """Physical memory, or the container's limit. Where the system does not say, 16 GiB."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 16 << 30
    return min([physical, *_cgroup("memory.max")])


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
