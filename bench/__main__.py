"""The benchmarks: ``python -m bench COMMAND``."""

import argparse
import importlib
from fnmatch import fnmatch
from pathlib import Path

from bench.race import race_all
from bench.workloads import WORKLOADS

# Each is a function of no arguments. A module is imported only for its own command, as some need an extra library.
_MEASURES = {
    "startup": ("measures.resources", "start_up", "whole processes that import a library and fit once"),
    "memory": ("measures.resources", "memory", "extra memory on tall X and on panels"),
    "overheads": ("measures.overheads", "main", "pairs of calls whose times have a bar"),
    "cluster": ("measures.cluster", "main", "fits on a local Dask cluster, against dask-ml"),
    "nist": ("nist", "main", "correct digits on NIST's certified problems"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench")
    commands = parser.add_subparsers(dest="command", required=True)
    race = commands.add_parser("race", help="the fixed workloads", epilog="Workloads: " + ", ".join(WORKLOADS))
    draws = commands.add_parser("draws", help="100 problems drawn from a seed")
    draws.add_argument("seed", help="a number; or 'named' for the hardest kinds, or 'shapes' for awkward shapes")
    for command in race, draws:
        command.add_argument("patterns", nargs="*", default=["*"], help="of the names to run, such as 'ols-*'")
        command.add_argument("--peers", nargs="+", default=["*"], help="patterns of the peers to run")
        command.add_argument("--json", type=Path, help="also write every figure to this file")
    for name, (_, _, description) in _MEASURES.items():
        commands.add_parser(name, help=description)
    files = commands.add_parser("files", help="fits from Parquet and CSV, against DuckDB's time to read them")
    files.add_argument("folder", type=Path, help="for the data, about 20 GB, which is kept for the next run")
    files.add_argument("--millions", type=int, default=100, help="of rows of Parquet; CSV gets a twentieth")
    chart = commands.add_parser("chart", help="draw one of the manual's charts")
    chart.add_argument("name", choices=["race", "draws"])
    chart.add_argument("json", type=Path, help="the file that the command of that name wrote")
    return parser


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.command == "race":
        names = [name for name in WORKLOADS if any(fnmatch(name, pattern) for pattern in args.patterns)]
        if not race_all(((name, WORKLOADS[name]) for name in names), args.peers, args.json):
            parser.error("no workload ran")
    elif args.command == "draws":
        from bench import draws

        if not (results := race_all(draws.workloads(args.seed, args.patterns), args.peers, args.json)):
            parser.error("no draw ran")
        if args.seed.isdigit():
            print(draws.summary(results))
    elif args.command == "files":
        from bench.measures import files

        files.main(args.folder, args.millions)
    elif args.command == "chart":
        from bench import charts

        charts.draw(args.name, args.json)
    else:
        module, function, _ = _MEASURES[args.command]
        getattr(importlib.import_module(f"bench.{module}"), function)()


if __name__ == "__main__":
    main()
