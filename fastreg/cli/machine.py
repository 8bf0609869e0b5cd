"""``fastreg tradeoff`` and ``fastreg warmup``: the commands about this machine."""

import multiprocessing
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import fastreg
from fastreg.kernels import library
from fastreg.kernels.jit import batches, compile_batch
from fastreg.runtime.progress import progress_bar
from fastreg.runtime.threads import thread_count

_MOST_WORKERS = 8  # each compiles the shared helpers again, and holds half a gigabyte
_USUAL_DTYPES = "dfil"  # of X and of its indices; a rarer one is compiled when it is met


def tradeoff(args: Namespace) -> None:
    report = fastreg.tradeoff(args.out, quick=args.quick, full=args.full, from_json=args.from_json)
    print(*report["conclusions"]["advice"], f"The report is in {Path(args.out, 'report.html')}", sep="\n")


def warmup(args: Namespace) -> None:
    """Numba compiles on one thread, so processes share the work."""
    if library.IN_USE:
        print(f"There is nothing to do: this install has its {library.description()}.")
        return
    start = time.perf_counter()
    work = [batch for batch in batches() if batch[0][1][:1] in _USUAL_DTYPES]
    workers = min(thread_count(None), _MOST_WORKERS)
    with (
        progress_bar(True, total=len(work)) as advance,
        ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool,
    ):
        for kept in pool.map(compile_batch, work):
            if not kept:
                pool.shutdown(cancel_futures=True)
                raise OSError("No cache folder is writable, so nothing was kept. Set NUMBA_CACHE_DIR to one.")
            advance(1)
    print(f"The kernels are compiled and cached ({time.perf_counter() - start:.0f} s).")
