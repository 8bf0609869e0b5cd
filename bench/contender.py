"""Time one contender on one saved problem, in a process of its own so that no peer's threads slow another."""

import json
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.peers import Peer, SelfTimed
from bench.problems import Problem
from bench.workloads import WORKLOADS, Workload

SECONDS = 1.5  # of repeats, of which the fastest counts
PATIENCE = 3  # a setting this many times slower than the best peer so far is not tightened further
TIGHTER, FASTER = 4, 0.9  # the setting so many past the first accurate one is tried too, and kept if this much faster


def _call(peer: Peer, problem: Problem, setting: Any) -> tuple[Any, float, bool]:
    start = time.perf_counter()
    answer = peer.fit(problem, setting)
    seconds = time.perf_counter() - start
    return (*answer, True) if isinstance(answer, SelfTimed) else (answer, seconds, False)


def measure(workload: Workload, peer: Peer, given: Problem, to_beat: float) -> dict[str, Any]:
    rows, settings, first = [], list(peer.settings), None
    for layout in peer.layouts:
        problem = replace(given, X=layout(given.X))
        for setting in settings:
            answer, seconds, repeated = _call(peer, problem, setting)
            excess = workload.judge.excess(problem, answer)
            hopeless = first is not None and seconds > PATIENCE * to_beat
            first = seconds if first is None else first
            if excess <= workload.excess or hopeless:
                break
        settings = settings[settings.index(setting) :]
        if len(settings) > 1 and not hopeless:  # a loose tolerance can be the slower one, as in quantreg's pfn
            tighter = settings[min(TIGHTER, len(settings) - 1)]
            answer, its_seconds, _ = _call(peer, problem, tighter)
            its_excess = workload.judge.excess(problem, answer)
            if its_seconds < FASTER * seconds and its_excess <= workload.excess:
                seconds = _call(peer, problem, setting)[1]  # again, as its first call may have been loading
                if its_seconds < FASTER * seconds:
                    setting, seconds, excess = tighter, its_seconds, its_excess
        times = [seconds]
        while not (repeated or hopeless) and (sum(times[1:]) < SECONDS or len(times) < (4 if min(times) < 2 else 2)):
            times.append(_call(peer, problem, setting)[1])
        rows.append(
            {"seconds": min(times), "excess": excess, "setting": setting, "layout": layout.__name__, "first": first}
        )
    return min(rows, key=lambda row: (not row["excess"] <= workload.excess, row["seconds"]))


def main(name: str, contender: str, folder: str, to_beat: str) -> None:
    warnings.simplefilter("ignore")  # loose settings warn by design; the judge decides
    workload = WORKLOADS[name]
    ours = Peer("fastreg", lambda problem, _: workload.fit(problem))
    peer = next(peer for peer in (ours, *workload.peers) if peer.name == contender)
    try:
        row = measure(workload, peer, Problem.load(Path(folder)), float(to_beat))
    except (ImportError, NotImplementedError) as error:
        row = {"skipped": str(error)}
    Path(folder, "row.json").write_text(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
