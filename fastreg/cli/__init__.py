"""The ``fastreg`` command."""

import io
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from fastreg.cli.parser import build_parser

_OPTIONS = "sep|decimal|encoding|skip|na|date_format|missing|drop|features|categorical|target|max_iter"
_OPTIONS += "|formula|thousands|rows|sheet|offset|exposure|absorb|cluster|cov_type|maxlags|family|theta|power|keep"
_OPTIONS += "|panel|weight_type"
_QUOTED = r"""'[^']*'|"[^"]*\""""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A mistake in its input gives one message on stderr, and the status 1."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and labels may not fit the locale's encoding
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            _run(args)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
            print(f"fastreg: error: {_as_flags(str(error) or type(error).__name__)}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
    return 0


def _run(args: Namespace) -> None:
    """A command's code is imported only now, so that ``--help`` is instant."""
    from fastreg.cli import demo, machine, paper, saved, tables

    commands = (
        demo.demo,
        tables.fit,
        tables.select,
        saved.predict,
        saved.evaluate,
        saved.summary,
        paper.compare,
        paper.anova,
        machine.tradeoff,
        machine.warmup,
    )
    next(command for command in commands if command.__name__ == args.command)(args)


def _show_warning(message: Any, *details: Any, **named: Any) -> None:
    print(f"fastreg: warning: {_as_flags(str(message))}", file=sys.stderr)


def _as_flags(message: str) -> str:
    """The library's advice, such as ``na=['?']``, as it is typed here: ``--na '?'``."""
    return re.sub(
        rf"(?<=\s)({_OPTIONS})=(?:\[?({_QUOTED})\]?)?",
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or ''}".strip(),
        message.replace("standardize=True", "--standardize"),
    )
