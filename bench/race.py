"""Race fastreg against every installed peer: ``python -m bench.race [PATTERN ...]``."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from bench.problems import MissingData
from bench.workloads import WORKLOADS

ROOT = Path(__file__).parent.parent


def _run(name: str, contender: str, venv: str | None, folder: Path, to_beat: float) -> dict[str, Any]:
    python = ROOT / venv / "bin" / "python" if venv else Path(sys.executable)
    if not python.exists():
        return {"skipped": f"run `make {venv}`"}
    command = [str(python), "-m", "bench.contender", name, contender, str(folder), repr(to_beat)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        return {"skipped": "FAILED: " + (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1]}
    return json.loads((folder / "row.json").read_text())


def race(name: str, only: list[str]) -> dict[str, Any]:
    workload = WORKLOADS[name]
    problem = workload.problem()
    problem.extra["optimum"] = workload.judge.optimum(problem)
    print(f"\n{name}: {problem.X.shape[0]:,} x {problem.X.shape[1]:,}, within {workload.excess:g} of the optimum")
    rows, best, fastest = {}, math.inf, None
    peers = [(peer.name, peer.venv) for peer in workload.peers if any(fnmatch(peer.name, one) for one in only)]
    with tempfile.TemporaryDirectory() as folder:
        problem.save(Path(folder))
        del problem
        for contender, venv in [*peers, ("fastreg", None)]:
            row = rows[contender] = _run(name, contender, venv, Path(folder), best)
            if "skipped" in row:
                print(f"  {contender:34} skipped: {row['skipped']}", flush=True)
                continue
            row["accurate"] = row["excess"] <= workload.excess
            notes = [f"setting {row['setting']}"] * (row["setting"] is not None)
            notes += ["by columns"] * (row["layout"] == "by_columns") + ["NOT YET ACCURATE"] * (not row["accurate"])
            notes += [f"first call {row['first']:.2f} s"] * (contender == "fastreg")
            print(
                f"  {contender:34}{1e3 * row['seconds']:12,.3f} ms  excess {row['excess']:7.1e}  {', '.join(notes)}",
                flush=True,
            )
            if row["accurate"] and contender != "fastreg" and row["seconds"] < best:
                best, fastest = row["seconds"], contender
    if fastest and rows["fastreg"].get("accurate"):
        ratio = best / rows["fastreg"]["seconds"]
        print(
            f"  ratio to {fastest}: {ratio:.2f}x (bar {workload.bar:g}x: "
            f"{'met' if ratio >= workload.bar else 'MISSED'})"
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Workloads: " + ", ".join(WORKLOADS))
    parser.add_argument("patterns", nargs="*", default=["*"], help="workloads to run, such as 'ols-*'")
    parser.add_argument("--peers", nargs="+", default=["*"], help="patterns of the peers to run")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()
    names = [name for name in WORKLOADS if any(fnmatch(name, pattern) for pattern in args.patterns)]
    if not names:
        parser.error("no workload matches")
    results = {}
    for name in names:
        try:
            results[name] = race(name, args.peers)
        except MissingData as error:
            print(f"\n{name}: skipped; {error}")
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
