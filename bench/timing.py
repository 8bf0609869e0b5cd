"""The timers. Of a call's repeats, the fastest counts."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

SPIN = 0.12  # seconds for which a library's idle threads keep a core busy after its call


class SelfTimed(NamedTuple):
    """The answer of a contender that times itself, such as one in R, with the seconds that its fit took."""

    answer: Any
    seconds: float


class Timed(NamedTuple):
    answer: Any
    seconds: float
    repeated: bool  # whether the contender has taken the fastest of its own repeats


def timed(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start
    if isinstance(answer, SelfTimed):
        return Timed(answer.answer, answer.seconds, repeated=True)
    return Timed(answer, seconds, repeated=False)


def fastest(call: Callable[[], Any], seconds: float, first: Timed | None = None) -> float:
    """Repeats the call for about so many `seconds`, and at least once, as the `first` may have had to compile."""
    first = first or timed(call)
    if first.repeated:
        return first.seconds
    repeats: list[float] = []
    while sum(repeats) < seconds:
        repeats.append(timed(call).seconds)
    return min(first.seconds, *repeats)


def in_new_process(code: str, *flags: str, **environment: str) -> Timed:
    """The answer is what the `code` prints."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-W", "ignore", *flags, "-c", code]
    return timed(lambda: subprocess.check_output(command, env=variables | environment, text=True))
