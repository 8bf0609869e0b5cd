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
    rounds: int  # of the stages
    fitted: int
    stage_rows: int  # N, while D varies
    stage_columns: tuple[int, ...]
    cholesky_columns: tuple[int, ...]
    stage_row_counts: tuple[int, ...]  # at D = 100
    sweep_rows: int
    sweep_columns: tuple[int, ...]
    map_rows: tuple[int, ...]
    map_columns: tuple[int, ...]
    sparse_columns: tuple[int, ...]
    map_values: float  # the most in one cell's X


QUICK = Effort(
    name="quick",
    seconds=0.01,
    rounds=2,
    fitted=3,
    stage_rows=8_000,
    stage_columns=(16, 64, 256, 512, 1024, 1536),
    cholesky_columns=(64, 256, 1024, 1400, 2000, 2900),
    stage_row_counts=(1_000, 10_000, 100_000, 220_000, 500_000),
    sweep_rows=6_000,
    sweep_columns=(10, 40, 160, 500, 1200),
    map_rows=(1_200, 4_000, 16_000),
    map_columns=(10, 60, 300, 1200),
    sparse_columns=(100, 500, 2000),
    map_values=5e6,
)
DEFAULT = Effort(
    name="default",
    seconds=0.03,
    rounds=2,
    fitted=4,
    stage_rows=24_000,
    stage_columns=(8, 32, 128, 256, 512, 800, 1280, 1900),
    cholesky_columns=(32, 128, 512, 1000, 1700, 2400, 3400, 4500),
    stage_row_counts=(1_000, 4_000, 16_000, 64_000, 200_000, 350_000, 600_000, 1_000_000),
    sweep_rows=16_000,
    sweep_columns=(10, 40, 160, 400, 1000, 2000, 4000),
    map_rows=(2_000, 12_000, 60_000),
    map_columns=(10, 60, 400, 2100),
    sparse_columns=(100, 1000, 4000),
    map_values=3.4e7,
)
FULL = Effort(
    name="full",
    seconds=0.3,
    rounds=4,
    fitted=5,
    stage_rows=50_000,
    stage_columns=(*DEFAULT.stage_columns, 4096),
    cholesky_columns=(*DEFAULT.cholesky_columns, 7000),
    stage_row_counts=(1_000, 4_000, 16_000, 64_000, 200_000, 400_000, 800_000, 1_600_000, 2_500_000),
    sweep_rows=32_000,
    sweep_columns=(*DEFAULT.sweep_columns, 5120),
    map_rows=(2_000, 8_000, 32_000, 128_000, 512_000, 2_048_000),
    map_columns=(*DEFAULT.map_columns, 5120),
    sparse_columns=(100, 1000, 4000, 10_000),
    map_values=3.3e8,
)


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def repeats(function: Callable[[], Any], seconds: float, first: float | None = None) -> list[float]:
    """The times of several calls, of which the fastest counts. A call far longer than `seconds` runs once."""
    times = [timed(function)[1] if first is None else first]
    while len(times) < 20 and sum(times) < seconds * (1 if len(times) > 2 else 10):
        times.append(timed(function)[1])
    return times
