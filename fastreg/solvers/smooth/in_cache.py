"""Newton's method on few enough rows and columns to be one kernel call, for one strength or many."""

import math

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.kernels import proximal
from fastreg.kernels.gradient import GROUP
from fastreg.kernels.losses import WORK_ROWS
from fastreg.kernels.simd import aligned_zeros, padded
from fastreg.problem.result import Certificate
from fastreg.problem.rows import Rows
from fastreg.runtime.history import History
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.descent.line_search import Point
from fastreg.solvers.l1.gram import SupportFactor
from fastreg.solvers.smooth.newton import Outcome
from fastreg.solvers.smooth.objective import Objective

Trail = list[tuple[float, np.ndarray]]  # the strengths solved last, with their solutions

_PANEL_ROWS = 64
_STRENGTHS = 25  # in one call, so that Ctrl-C is heard


class CachedPath:
    """The objective's penalty is that of a strength of 1."""

    def __init__(self, objective: Objective, tol: float, near: float) -> None:
        data, d = objective.source, objective.d
        assert isinstance(data, Rows)
        n, width, self.tol = data.n_rows, padded(d + 1), tol
        Z = aligned_zeros(n + -n % GROUP, width)
        np.subtract(data.design.dense(), objective.shift[:d], out=Z[:n, :d])
        Z[:n, d] = objective.fit_intercept
        rows = Z, data.y, data.weight, data.offset, objective.shift[d], objective.loss.kernel
        self.problem = *rows, np.array([objective.l1, objective.l2]), objective.box
        self.stops = tol, near, max(objective.hessian_passes() / 4, 1.0)
        factor, totals = SupportFactor(d + 1), np.zeros((1 + objective.loss.pearson, 1))
        self.steps, self.held = np.empty((proximal.MOST_ROUNDS, 2)), np.array([math.inf, 0.0])
        self.space = (
            np.zeros((1, len(Z))), np.zeros((WORK_ROWS, len(Z))), totals, aligned_zeros(proximal.SPACE_ROWS, width),
            aligned_zeros(_PANEL_ROWS, width)[None], aligned_zeros(width, width), objective.box.copy(),
            factor.upper, factor.members, factor.state, factor.scratch, np.zeros((2, 1)), self.steps, self.held,
        )  # fmt: skip

    def follow(self, alphas: np.ndarray, x: np.ndarray, trail: Trail) -> list[Outcome]:
        """The fits up to the first that does not settle, or up to a few. The `trail` grows."""
        checkpoint()
        earlier = [(0.0, x), (0.0, x), *trail][-2:]
        strengths = np.append([alpha for alpha, _ in earlier], alphas[:_STRENGTHS])
        guides, found = np.empty((2, strengths.size, x.size))
        guides[:2], report = [point for _, point in earlier], np.empty((3, strengths.size))
        count = proximal.proximal_path(*self.problem, strengths, *self.stops, guides, found, report, *self.space)  # type: ignore[arg-type, call-arg]
        trail[:] = [*trail, *zip(strengths[2 : count + 2].tolist(), guides[2:], strict=False)][-2:]
        return [
            Outcome(Point(point, value, EMPTY), Certificate("duality_gap", gap, self.tol), int(rounds))
            for point, (value, gap, rounds) in zip(found, report.T[:count].tolist(), strict=False)
        ]

    def solve(self, x: np.ndarray, history: History) -> Outcome | None:
        """The fit at a strength of 1, if it settles."""
        if not (found := self.follow(np.ones(1), x, [])):
            return None
        step, taken = 0.0, -1
        for value, gain in self.steps[: found[0].n_iter].tolist():
            if gain >= 0:
                history.add(value, math.sqrt(gain), step)
            step, taken = (1.0, taken + 1) if gain >= 0 else (step / 2, taken)
        return found[0]._replace(n_iter=taken)

    def polished(self, found: Outcome) -> Outcome:
        """After one exact step, from a new Hessian. It is certified again there."""
        trail: Trail = []
        self.held[0] = math.inf
        again = self.follow(np.ones(1), found.point.x, trail) and self.follow(np.ones(1), trail[-1][1], [])
        return again[0]._replace(n_iter=found.n_iter) if again else found
