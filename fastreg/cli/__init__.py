"""The ``fastreg`` command."""

import argparse
from collections.abc import Sequence

from fastreg.cli.demo import demo


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fastreg", description="Fast, exact linear models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help="fit the housing data, then time one large fit").set_defaults(run=demo)
    parser.parse_args(argv).run()
    return 0
