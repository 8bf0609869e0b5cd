"""A workload: a problem, the way that fastreg solves it, its peers, and their judge."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bench.judges import Judge
from bench.peers import Peer
from bench.problems import Problem


class Effort(NamedTuple):
    seconds: float  # of repeats for each contender
    patience: float  # a peer this many times slower than the best one so far is not tightened further
    hopeless: float  # nor is one this many times slower than fastreg. Either counts as if it were accurate
    loading: float  # seconds of a peer's first call that may be imports or compiling, and do not count against it
    isolated: bool  # whether each contender has a process of its own, and a tighter tolerance is tried too


THOROUGH = Effort(seconds=1.5, patience=3, hopeless=math.inf, loading=math.inf, isolated=True)
QUICK = Effort(seconds=0.2, patience=1, hopeless=5, loading=2, isolated=False)


@dataclass(frozen=True)
class Workload:
    kind: str  # of model, by which the chart is ordered
    title: str
    problem: Callable[[], Problem]
    fit: Callable[[Problem], Any]
    judge: Judge
    excess: float  # every contender must come this close to the optimum
    peers: Iterable[Peer]
    bar: float  # the least acceptable ratio of the fastest peer's time to fastreg's
    effort: Effort = THOROUGH

    @property
    def ours(self) -> Peer:
        return Peer("fastreg", lambda problem, _: self.fit(problem))
