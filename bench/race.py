"""Race fastreg against its peers, on fixed workloads or on drawn ones."""

import json
import math
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from bench.contender import Row, measure
from bench.peers import Peer
from bench.problems import MissingData, Problem
from bench.timing import SPIN, timed
from bench.workload import Workload

ROOT = Path(__file__).parent.parent


def _in_its_own_process(name: str, peer: Peer, folder: Path, limit: float) -> Row:
    python = ROOT / peer.venv / "bin" / "python" if peer.venv else Path(sys.executable)
    if not python.exists():
        return {"skipped": f"run `make {peer.venv}`"}
    command = [str(python), "-m", "bench.contender", name, peer.name, str(folder), repr(limit)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        return {"skipped": "FAILED: " + (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1]}
    return json.loads((folder / "row.json").read_text())


def _first_answer(workload: Workload, problem: Problem) -> tuple[Any, list[str]]:
    """fastreg's, with its warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        answer = timed(lambda: workload.fit(problem)).answer
    return answer, sorted({f"{one.category.__name__}: {str(one.message)[:60]}" for one in heard})


def race(name: str, workload: Workload, only: Sequence[str] = ("*",)) -> dict[str, Any]:
    """The ratio is the fastest peer's time over fastreg's, or 0 if fastreg is not accurate enough."""
    problem, effort = workload.problem(), workload.effort
    problem.extra["optimum"] = workload.judge.optimum(problem)
    time.sleep(SPIN)
    answer, warned = _first_answer(workload, problem)
    rows: dict[str, Row] = {}
    best, leader = math.inf, ""
    with tempfile.TemporaryDirectory() as folder:
        if effort.isolated:
            problem.save(Path(folder))

        def run(peer: Peer, limit: float) -> Row:
            if effort.isolated:
                return _in_its_own_process(name, peer, Path(folder), limit)
            return measure(workload, peer, problem, limit)

        rows["fastreg"] = run(workload.ours, math.inf)
        if "skipped" in rows["fastreg"]:
            raise RuntimeError(f"{name}: {rows['fastreg']['skipped']}")
        seconds = rows["fastreg"]["seconds"]
        for peer in workload.peers:
            if any(fnmatch(peer.name, pattern) for pattern in only):
                row = rows[peer.name] = run(peer, min(effort.patience * best, effort.hopeless * seconds))
                if row.get("counts") and row["seconds"] < best:
                    best, leader = row["seconds"], peer.name
    accurate = workload.judge.excess(problem, answer) <= workload.excess  # now, as a peer may have lowered the optimum
    return {
        "name": name, "kind": workload.kind, "title": workload.title, "excess": workload.excess, "bar": workload.bar,
        "seconds": seconds, "peer": leader, "ratio": best / seconds if accurate else 0.0, "warnings": warned,
        "contenders": rows,
    }  # fmt: skip


def _show(result: dict[str, Any], *, every_contender: bool) -> None:
    verdict = "met" if result["ratio"] >= result["bar"] else "MISSED"
    figures = f"{result['ratio']:8.2f}x{1e3 * result['seconds']:10.2f} ms (bar {result['bar']:g}: {verdict})"
    print(f"{result['name']:24}{figures:44}{result['peer']:34}{result['title']}", *result["warnings"], flush=True)
    for name, row in result["contenders"].items():
        if "skipped" in row:
            print(f"    {name:34} skipped: {row['skipped']}")
        elif every_contender:
            how = f"excess {row['excess']:7.1e}, setting {row['setting']}, {row['layout'].replace('_', ' ')}"
            print(f"    {name:34}{1e3 * row['seconds']:12,.3f} ms  {how}")


def race_all(workloads: Iterable[tuple[str, Workload]], only: Sequence[str], out: Path | None) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")  # loose settings warn by design; the judge decides
    results = []
    for name, workload in workloads:
        try:
            results.append(race(name, workload, only))
        except MissingData as error:
            print(f"{name}: skipped; {error}")
            continue
        _show(results[-1], every_contender=workload.effort.isolated)
        if out:
            out.write_text(json.dumps(results, indent=1, default=bool))
    return results
