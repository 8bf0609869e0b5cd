"""The sizes that a report measures, and how it times them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Effort:
    """Exponents are fitted to the last `fitted` sizes of each list, whose data outgrow the caches."""

    name: str
    seconds: float  # of repeats for one timing
    fitted: int
    stage_rows: int  # N, while D varies
    stage_columns: tuple[int, ...]
    cholesky_columns: tuple[int, ...]
    stage_row_counts: tuple[int, ...]  # at D = 100
    sweep_rows: int
    sweep_columns: tuple[int, ...]
    map_rows: tuple[int, ...]
    map_columns: tuple[int, ...]
    map_values: float  # the most in one cell's X


QUICK = Effort(
    "quick", 0.01, 3, 12_000, (16, 64, 256, 512, 1024, 1536), (64, 256, 1024, 2048, 2896, 4096), (1_000, 10_000, 100_000, 200_000, 400_000),
    6_000, (10, 40, 160, 640, 1500), (1_500, 6_000, 24_000), (10, 60, 350, 1500), 1e7,
)  # fmt: skip
DEFAULT = Effort(
    "default", 0.08, 4, 32_000, (8, 32, 128, 256, 512, 800, 1280, 2048), (32, 128, 512, 1024, 2048, 2896, 4096, 5792), (1_000, 4_000, 16_000, 64_000, 200_000, 320_000, 500_000, 800_000),
    16_000, (10, 20, 40, 80, 160, 320, 640, 1280, 2560), (2_000, 8_000, 24_000, 100_000, 400_000), (10, 40, 160, 640, 2560), 6.5e7,
)  # fmt: skip
FULL = Effort(
    "full", 0.3, 5, 50_000, (8, 32, 128, 256, 512, 800, 1280, 2048, 4096), (32, 128, 512, 1024, 2048, 2896, 4096, 5792, 8192), (1_000, 4_000, 16_000, 64_000, 200_000, 400_000, 800_000, 1_600_000, 2_500_000),
    32_000, (10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120), (2_000, 8_000, 32_000, 128_000, 512_000, 2_048_000), (10, 40, 160, 640, 2560, 5120), 3.3e8,
)  # fmt: skip


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def repeats(function: Callable[[], Any], seconds: float, first: float | None = None) -> list[float]:
    """The times of several calls, of which the fastest counts. A call far longer than `seconds` runs once."""
    times = [timed(function)[1] if first is None else first]
    while len(times) < 20 and sum(times) < seconds * (1 if len(times) > 2 else 10):
        times.append(timed(function)[1])
    return times
