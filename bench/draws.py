"""Workloads that are drawn from a seed, and two fixed sets in the same form: the hardest kinds, and awkward shapes."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from typing import Any

import numpy as np

from bench.judges.drawn import HELD_OUT_ERROR, OBJECTIVE
from bench.peers.drawn import ours, peers
from bench.problems import MissingData
from bench.problems.drawn import Draw, draw
from bench.problems.named import NAMED
from bench.problems.shapes import SHAPES
from bench.workload import QUICK, Workload

_EXCESS = 1e-5  # of the objective, at every alpha
_CV_EXCESS = 0.02  # of the least held-out error
_WORST_RATIO = 0.7  # the bar for any one draw


def _workload(problem: Draw, bar: float) -> Workload:
    judge, excess = (HELD_OUT_ERROR, _CV_EXCESS) if problem.task == "cv" else (OBJECTIVE, _EXCESS)
    return Workload("Drawn", problem.label, lambda: problem, ours, judge, excess, tuple(peers(problem)), bar, QUICK)


def workloads(seed: str, patterns: list[str]) -> Iterator[tuple[str, Workload]]:
    """The `seed` is a number, "named" or "shapes"."""
    makers: dict[str, tuple[Callable[[], Draw], float]]
    if seed == "named":
        makers = NAMED
    elif seed == "shapes":
        makers = {name: (make, 1.0) for name, make in SHAPES.items()}
    else:
        makers = {str(number): (partial(draw, int(seed), number), _WORST_RATIO) for number in range(100)}
    for name, (make, bar) in makers.items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            try:
                yield name, _workload(make(), bar)
            except MissingData as error:
                print(f"{name}: skipped; {error}")


def summary(results: list[dict[str, Any]]) -> str:
    ratios = np.array([result["ratio"] for result in results])
    return (
        f"Won {np.sum(ratios >= 1)} of {ratios.size} (bar 97%); median {np.median(ratios):.2f} (bar 4); "
        f"worst {ratios.min():.2f} (bar {_WORST_RATIO})"
    )
