"""Data for many small fits: groups of rows, and one long series."""

import numpy as np

from bench.problems import Problem, synthetic, with_options


def shuffled_groups(groups: int = 50_000, rows: int = 40, d: int = 5) -> Problem:
    return with_options(synthetic(groups * rows, d), by=np.random.default_rng(1).permutation(groups * rows) % groups)


def series(n: int = 1_000_000, d: int = 5, window: int = 252) -> Problem:
    return with_options(synthetic(n, d), window=window)
