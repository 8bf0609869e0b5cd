"""The elastic net, ‖r‖²/2N + penalty: at one strength, along a path, or under a bound on ‖w‖₁."""

import numpy as np

from fastreg.problem.penalty import Penalty, clipped
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Fits, Result, Solution, stack
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.solvers.l1.forms import ColumnForm, GramForm
from fastreg.solvers.l1.gram import Goal, SupportFactor, solve_gram
from fastreg.solvers.l1.screening import Points, approach, entry_strength
from fastreg.solvers.l1.working_set import LassoSet
from fastreg.solvers.plan import ALWAYS_GRAM

Form = GramForm | ColumnForm

MAX_ITER = 10_000
_ALL_PENALISED_ARE_ZERO = 1e100
_BOUND_TOL = 1e-10  # interpolating between two fits needs their signs to be right


def form_for(problem: Problem, columns: bool) -> Form:
    data = problem.training.in_memory()
    if columns and data is not None:
        return ColumnForm(data, problem.training.stats(), problem.fit_intercept)
    return GramForm(problem.training.summed(), problem.fit_intercept)


class Lasso:
    """One target, solved from wherever it last stopped. Coefficients go in and out in the user's units.

    The Gram form holds every column, so its kernel's gap is the whole certificate.
    """

    def __init__(self, form: Form, target: int, goal: Goal, start: np.ndarray | None) -> None:
        self.form, self.target, self.goal, self.scale = form, target, goal, form.scaling.scale
        self._w = np.zeros(self.scale.size) if start is None else start * self.scale * (form.scaling.variance > 0)
        self._w = clipped(self._w, goal.box)
        if isinstance(form, GramForm):
            self._factor = SupportFactor(self._w.size)
        else:
            self._set = LassoSet(form, target, goal, self._w)

    def solve(self, alphas: np.ndarray, waypoints: int = 0) -> Points:
        """The solutions at `alphas`, best given in falling order. Those at the first few `waypoints` may be rough."""
        form, t = self.form, self.target
        if not isinstance(form, GramForm):
            return self._set.solve(alphas, waypoints)
        points = solve_gram(form.gram, form.correlations[t], form.yy[t], self.goal, alphas, self._w, self._factor)
        np.divide(points.coefs, self.scale, out=points.coefs)
        return points

    def largest_alpha(self) -> float:
        """The alpha below which the first penalised coefficient leaves zero; 0 if none ever does."""
        if not self.goal.l1.all():
            self.solve(np.array([_ALL_PENALISED_ARE_ZERO / max(self.goal.l1.max(), 1e-100)]))
        return self.entry_guess()

    def entry_guess(self) -> float:
        """The largest alpha at which the present gradient would move a penalised coefficient."""
        if isinstance(self.form, GramForm):
            support = np.flatnonzero(self._w)
            explained = np.einsum("i,ij->j", self._w[support], self.form.gram[support, : self._w.size])
            gradient = self.form.correlations[self.target] - explained
        else:
            gradient = self._set.last_gradient() / self.scale
        return entry_strength(gradient, self.goal.l1, self.goal.box)

    def intercepts(self, coefs: np.ndarray) -> np.ndarray:
        return self.form.scaling.intercepts(coefs, self.target)


def _each_target(form: Form, penalty: Penalty, control: Control, start: np.ndarray | None = None) -> list[Lasso]:
    scaling = form.scaling
    l1, l2 = penalty.for_mean(scaling.weight_sum).weights(scaling.variance)
    box = penalty.box(scaling.scale)
    goal = Goal(l1 / scaling.scale, l2 / scaling.scale**2, box, control.tol, control.limit(MAX_ITER))
    return [Lasso(form, t, goal, None if start is None else start[t]) for t in range(scaling.y_centre.size)]


def lasso_entry(form: Form, penalty: Penalty, control: Control) -> float:
    """The multiple of the L1 `penalty` below which the first penalised coefficient leaves zero."""
    return max(solver.largest_alpha() for solver in _each_target(form, penalty, control))


def lasso_path(form: Form, penalty: Penalty, alphas: np.ndarray, control: Control) -> Fits:
    """Fit `alphas`, which fall, and multiply the penalty."""
    solvers = _each_target(form, penalty, control)
    points = [solver.solve(alphas) for solver in solvers]
    coefs = points[0].coefs[:, None] if len(points) == 1 else np.stack([each.coefs for each in points], axis=1)
    intercepts = np.column_stack([solver.intercepts(each.coefs) for solver, each in zip(solvers, points, strict=True)])
    gaps = np.max([each.gaps for each in points], axis=0)
    sweeps = np.max([each.sweeps for each in points], axis=0).astype(np.int64)
    return Fits(coefs, intercepts, gaps, gaps <= control.tol, sweeps, path_warning(gaps, control.tol))


def solve_lasso(form: Form, penalty: Penalty, control: Control, start: np.ndarray | None = None) -> Solution:
    solutions = []
    for solver in _each_target(form, penalty, control, start):
        cold = start is None and solver.scale.size > ALWAYS_GRAM
        alphas = approach(solver.entry_guess() if cold else 0.0)
        solutions.append(_solution(solver, solver.solve(alphas, alphas.size - 1), control))
    solution = stack(solutions)
    gaps = np.array([one.result.certificate.value for one in solutions])
    solution.attributes = {"dual_gap_": gaps if gaps.size > 1 else float(gaps[0])}
    return solution


def _solution(solver: Lasso, points: Points, control: Control) -> Solution:
    gap, coef = float(points.gaps[-1]), points.coefs[-1:].copy()
    how = "the Gram matrix" if isinstance(solver.form, GramForm) else "working sets of columns"
    certificate, sweeps = Certificate("duality_gap", gap, control.tol), max(int(points.sweeps[-1]), 1)
    result = Result("cd", gap <= control.tol, sweeps, certificate, f"Coordinate descent on {how}.")
    return Solution(coef, solver.intercepts(coef), result, [] if result.converged else [_gap_warning(gap, control.tol)])


def _gap_warning(gap: float, tol: float, where: str = "") -> Warning:
    return ConvergenceWarning(
        f"The fit did not converge{where}: its certificate is {gap:.1e}, against a tolerance of {tol:.1e}. "
        "Raise max_iter, or use a stronger penalty if columns are nearly dependent."
    )


def path_warning(gaps: np.ndarray, tol: float) -> list[Warning]:
    """One, if any point of a path fell short."""
    short = gaps[~(gaps <= tol)]
    return [_gap_warning(short.max(), tol, f" at {short.size} of {gaps.size} points of the path")] if short.size else []


def solve_bounded(form: Form, penalty: Penalty, bound: float, control: Control) -> Solution:
    """Minimise ‖r‖² subject to the L1 penalty being at most `bound`, and report the alpha that does the same."""
    tight = control._replace(tol=min(control.tol, _BOUND_TOL))
    found = [_meet_bound(solver, bound) for solver in _each_target(form, penalty, tight)]
    solution = stack([_solution(solver, points, control) for solver, points, _ in found])
    alphas, gaps = np.array([[alpha, points.gaps[0]] for _, points, alpha in found]).T
    one = len(found) == 1
    solution.attributes = {"alpha_": float(alphas[0]) if one else alphas, "dual_gap_": float(gaps[0]) if one else gaps}
    return solution


def _meet_bound(solver: Lasso, bound: float) -> tuple[Lasso, Points, float]:
    """The norm is piecewise linear in alpha: walk down the path until it passes the bound, then interpolate."""
    weights = solver.goal.l1 * solver.scale

    def at(alpha: float) -> tuple[float, float, Points]:
        points = solver.solve(np.array([alpha]))
        return alpha, float(np.einsum("j,j", np.abs(points.coefs[0]), weights)), points

    largest = solver.largest_alpha()
    inside = outside = at(largest)
    while outside[1] < bound and outside[0] > 0:
        inside, outside = outside, at(outside[0] / 2 if outside[0] > 1e-14 * largest else 0.0)
    if outside[1] <= bound or bound == 0:
        return solver, outside[2], outside[0]
    for attempt in range(100):
        share = (bound - inside[1]) / (outside[1] - inside[1])
        same_piece = np.array_equal(np.sign(inside[2].coefs), np.sign(outside[2].coefs))
        if same_piece or min(bound - inside[1], outside[1] - bound) <= 1e-13 * bound:
            break
        middle = at(inside[0] + (0.5 if attempt % 2 else share) * (outside[0] - inside[0]))
        inside, outside = (middle, outside) if middle[1] <= bound else (inside, middle)
    coefs = inside[2].coefs + share * (outside[2].coefs - inside[2].coefs)
    points = Points(coefs, np.maximum(inside[2].gaps, outside[2].gaps), outside[2].sweeps)
    return solver, points, inside[0] + share * (outside[0] - inside[0])
