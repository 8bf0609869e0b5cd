"""Time one contender at the loosest setting that is accurate enough.

Run as a module, it does so on a saved problem in a process of its own, so that no peer's threads slow another.
"""

import json
import os
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers import Peer
from bench.problems import Problem
from bench.timing import Timed, fastest, timed
from bench.workload import Workload

Row = dict[str, Any]

_TIGHTER = 4  # the setting this many past the first accurate one is tried too, as in quantreg it can be the faster
_FASTER = 0.9  # that setting is kept if it takes less than this share of the time, which noise alone seldom gives
_R_START = 30  # seconds that R may take beyond twice the limit, to start and to read the data
_FAILURES = (ValueError, ArithmeticError, MemoryError, np.linalg.LinAlgError, subprocess.CalledProcessError)


def _at_its_best(workload: Workload, peer: Peer, problem: Problem, settings: list[Any], limit: float) -> Row:
    def attempt(setting: Any) -> tuple[Timed, float]:
        call = timed(partial(peer.fit, problem, setting))
        return call, workload.judge.excess(problem, call.answer)

    first = None
    for setting in settings:
        call, excess = attempt(setting)
        too_slow = call.seconds > (limit + workload.effort.loading if first is None else limit)
        first = first or call.seconds
        if too_slow or excess <= workload.excess:
            break
    tighter = settings[min(settings.index(setting) + _TIGHTER, len(settings) - 1)]
    seconds = call.seconds if too_slow else fastest(partial(peer.fit, problem, setting), workload.effort.seconds, call)
    if workload.effort.isolated and tighter != setting and not too_slow:
        call, its_excess = attempt(tighter)
        if call.seconds < _FASTER * seconds and its_excess <= workload.excess:
            setting, excess = tighter, its_excess
            seconds = fastest(partial(peer.fit, problem, setting), workload.effort.seconds, call)
    counts = too_slow or excess <= workload.excess
    return {"seconds": seconds, "excess": excess, "counts": counts, "setting": setting, "first": first}


def measure(workload: Workload, peer: Peer, problem: Problem, limit: float) -> Row:
    """In its fastest layout. Past `limit` seconds it is not tightened further, and counts as if it were accurate."""
    os.environ["BENCH_SECONDS"] = str(workload.effort.seconds)
    os.environ["BENCH_TIMEOUT"] = "0" if workload.effort.isolated else str(_R_START + 2 * limit)
    rows, settings = [], list(peer.settings)
    try:
        for layout in peer.layouts:
            row = _at_its_best(workload, peer, replace(problem, X=layout(problem.X)), settings, limit)
            rows.append(row | {"layout": layout.__name__})
            settings = settings[settings.index(row["setting"]) :]
    except subprocess.TimeoutExpired:
        return {"seconds": limit, "excess": np.inf, "counts": True, "setting": None, "layout": "as_given"}
    except (ImportError, NotImplementedError) as error:
        return {"skipped": str(error)}
    except _FAILURES as error:
        if peer.name == "fastreg":
            raise
        return {"skipped": f"FAILED: {error!r}"[:200]}
    return min(rows, key=lambda row: (not row["counts"], row["seconds"]))


def _main(name: str, contender: str, folder: str, limit: str) -> None:
    from bench.workloads import WORKLOADS

    warnings.simplefilter("ignore")  # loose settings warn by design; the judge decides
    workload = WORKLOADS[name]
    peer = next(peer for peer in (workload.ours, *workload.peers) if peer.name == contender)
    row = measure(workload, peer, Problem.load(Path(folder)), float(limit))
    Path(folder, "row.json").write_text(json.dumps(row, default=bool))


if __name__ == "__main__":
    _main(*sys.argv[1:])
