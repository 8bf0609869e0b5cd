"""Race problems that are drawn at random: ``python -m bench.draws SEED``. The seed "named" races fixed ones."""

import argparse
import json
import math
import os
import subprocess
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.draws import contenders
from bench.draws.named import NAMED
from bench.draws.problems import Draw, draw
from bench.peers import SelfTimed

EXCESS, CV_EXCESS = 1e-5, 0.02  # of the objective at every alpha; of the least held-out error
SECONDS = 0.2  # of repeats, of which the fastest counts
HOPELESS = 5  # a peer this many times slower than fastreg is not tightened further, and counts as if it were accurate
_R_START = 30  # seconds that R may take beyond twice the limit, to start and to read the data
_SPIN = 0.12  # seconds for which a peer's idle threads stay busy


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    answer = call()
    return answer if isinstance(answer, SelfTimed) else (answer, time.perf_counter() - start)


def _fastest(call: Callable[[], Any], first: float) -> float:
    times, start = [first], time.perf_counter()
    while time.perf_counter() - start < SECONDS and first < 10 * SECONDS:
        times.append(_timed(call)[1])
    return min(times)


def _values(problem: Draw, matrix: Any, answer: Any) -> np.ndarray:
    if problem.task == "cv":
        return np.min(answer, keepdims=True)
    return np.array(
        [problem.objective(matrix, *each, alpha) for each, alpha in zip(answer, problem.alphas, strict=True)]
    )


def _peer_seconds(
    call: Callable[[Any], Any], settings: Sequence[Any], accurate: Callable[[Any], bool], limit: float
) -> float:
    os.environ["BENCH_TIMEOUT"] = str(_R_START + 2 * limit)
    for k, setting in enumerate(settings):
        try:
            answer, seconds = _timed(partial(call, setting))
        except subprocess.TimeoutExpired:
            return limit
        except (ValueError, ArithmeticError, subprocess.CalledProcessError, MemoryError, np.linalg.LinAlgError):
            return math.inf
        if seconds > limit and (k or seconds > 10 * SECONDS):  # a first call may have been loading
            return seconds
        if accurate(answer):
            return _fastest(partial(call, setting), seconds)
    return math.inf


def race(problem: Draw) -> dict[str, Any]:
    """The truth is the lowest objective that anyone reaches. If fastreg is not that accurate, its ratio is 0."""
    time.sleep(_SPIN)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        contenders.ours(problem)
    answer, seconds = _timed(partial(contenders.ours, problem))
    seconds, matrix = _fastest(partial(contenders.ours, problem), seconds), problem.matrix
    ours, allowed = _values(problem, matrix, answer), CV_EXCESS if problem.task == "cv" else EXCESS
    lowest, times = ours.copy(), {}

    def accurate(answer: Any) -> bool:
        values = _values(problem, matrix, answer)
        if problem.task == "cv":  # a rough fit may predict better by luck
            return bool(np.abs(values / ours - 1).max() <= allowed)
        np.fmin(lowest, values, out=lowest)
        return bool((values / lowest - 1).max() <= allowed)

    for name, solve, settings in contenders.peers(problem):
        limit = min([HOPELESS * seconds, *times.values()])
        try:
            times[name] = _peer_seconds(partial(solve, problem), settings, accurate, limit)
        except ImportError as error:
            print(f"    {name} skipped: {error}")
    peer = min(times, key=times.__getitem__, default="")
    ratio = times.get(peer, math.inf) / seconds if (ours / lowest - 1).max() <= allowed else 0.0
    warned = sorted({f"{one.category.__name__}: {str(one.message)[:60]}" for one in heard})
    return {"draw": problem.label, "seconds": seconds, "peer": peer, "ratio": ratio, "warnings": warned}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Named problems: " + ", ".join(NAMED))
    parser.add_argument("seed", help="a number, or 'named'")
    parser.add_argument("which", nargs="*", help="the draws to run; by default 0 to 99, or all the named ones")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args, rows = parser.parse_args(), []
    named = args.seed == "named"
    warnings.simplefilter("ignore")  # loose settings warn by design; the objective decides
    os.environ["BENCH_SECONDS"] = str(SECONDS)
    for name in args.which or (NAMED if named else range(100)):
        rows.append(row := {"name": name} | race(NAMED[name][0]() if named else draw(int(args.seed), int(name))))
        figures = f"{name:>3}{row['ratio']:8.2f}x{1e3 * row['seconds']:10.2f} ms"
        bar = f" (bar {NAMED[name][1]:g})" if named else ""
        print(f"{figures}{bar}  {row['peer']:29}{row['draw']}", *row["warnings"], flush=True)
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1))
    ratios = np.array([row["ratio"] for row in rows])
    if not named:
        print(
            f"Won {np.sum(ratios >= 1)} of {ratios.size} (bar 97%); "
            f"median {np.median(ratios):.2f} (bar 4); worst {ratios.min():.2f} (bar 0.7)"
        )


if __name__ == "__main__":
    main()
