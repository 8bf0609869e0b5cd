"""``fastreg tradeoff`` and ``fastreg warmup``: the commands about this machine."""

import contextlib
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import fastreg
from fastreg.cli import warming
from fastreg.kernels.jit import uncached
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import thread_count


def tradeoff(args: Namespace) -> None:
    report = fastreg.tradeoff(args.out, quick=args.quick, full=args.full, from_json=args.from_json)
    print(*report["conclusions"]["advice"], f"The report is in {Path(args.out, 'report.html')}", sep="\n")


def warmup(args: Namespace) -> None:
    """Numba compiles on one thread, so a second process takes half. This one then loads that half, which checks it."""
    start, command = time.perf_counter(), [sys.executable, "-m", warming.__name__]
    with progress_bar(True, total=2) as advance:
        with subprocess.Popen(command) if thread_count(None) > 1 else contextlib.nullcontext():
            warming.squares()
            advance(1)
        warming.other_losses()
        advance(1)
    if uncached:
        raise OSError("No cache folder is writable, so nothing was kept. Set NUMBA_CACHE_DIR to one.")
    print(f"The kernels are compiled and cached ({time.perf_counter() - start:.0f} s).")
