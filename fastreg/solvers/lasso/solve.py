"""The elastic net as the models ask for it: at one alpha, along a path, or under a bound on ‖w‖₁."""

import numpy as np

from fastreg.core.data import Arrays
from fastreg.core.errors import ConvergenceWarning
from fastreg.core.moments import Training
from fastreg.core.objective import Control, Penalty
from fastreg.core.result import Certificate, Path, Result, Solution, stack
from fastreg.solvers.lasso.forms import ColumnForm, GramForm
from fastreg.solvers.lasso.inner import Points
from fastreg.solvers.lasso.path import PathSolver

MAX_ITER = 10_000
_RIDGE_LIKE = 1e-3  # the L1 share that places the grid of a penalty with none, as in glmnet


def prefers_gram(data: Arrays, many_alphas: bool) -> bool:
    """The Gram matrix costs about D/30 passes over X. Working sets also copy columns, which is slow on tall X."""
    n, d = data.X.shape
    return d <= 64 or (n >= d and d <= ((2000 if data.sparse else 4000) if many_alphas else 800))


def choose_form(training: Training, fit_intercept: bool, many_alphas: bool) -> GramForm | ColumnForm:
    data = training.rows
    if training.moments is None and isinstance(data, Arrays) and not prefers_gram(data, many_alphas):
        return ColumnForm(data, fit_intercept)
    return GramForm(training.summed(), fit_intercept)


def _solvers(
    form: GramForm | ColumnForm, penalty: Penalty, control: Control, start: np.ndarray | None = None
) -> list[PathSolver]:
    l1, l2 = penalty.weights(form.variance)
    return [
        PathSolver(
            form, t, l1, l2, penalty.positive, control.tol, control.limit(MAX_ITER), None if start is None else start[t]
        )
        for t in range(form.n_targets)
    ]


def alpha_grid(form: GramForm | ColumnForm, penalty: Penalty, control: Control, count: int, eps: float) -> np.ndarray:
    """`count` alphas, from where the first penalised coefficient enters down to `eps` of that."""
    placing = Penalty(penalty.l1 or _RIDGE_LIKE, 0.0, penalty.factor, penalty.standardize, penalty.positive)
    largest = max(solver.largest_alpha() for solver in _solvers(form, placing, control))
    return (largest or 1.0) * np.geomspace(1, eps, count)


def lasso_path(form: GramForm | ColumnForm, penalty: Penalty, alphas: np.ndarray, control: Control) -> Path:
    """Fit `alphas`, which fall, and multiply the penalty."""
    solvers = _solvers(form, penalty, control)
    points = [solver.solve(alphas) for solver in solvers]
    coefs = points[0].coefs[:, None] if len(points) == 1 else np.stack([each.coefs for each in points], axis=1)
    intercepts = np.column_stack([solver.intercepts(each.coefs) for solver, each in zip(solvers, points, strict=True)])
    gaps = np.max([each.gaps for each in points], axis=0)
    return Path(alphas, coefs, intercepts, gaps, gaps <= control.tol)


def solve_lasso(
    form: GramForm | ColumnForm, penalty: Penalty, alpha: float, control: Control, start: np.ndarray | None = None
) -> Solution:
    solutions = []
    for solver in _solvers(form, penalty, control, start):
        points = solver.solve(np.array([alpha]) if start is not None else _approach(solver, alpha))
        solutions.append(_solution(solver, points, control))
    solution = stack(solutions)
    gaps = np.array([one.result.certificate.value for one in solutions])
    solution.attributes = {"dual_gap_": gaps if gaps.size > 1 else float(gaps[0])}
    return solution


def _approach(solver: PathSolver, alpha: float) -> np.ndarray:
    """A short path down to `alpha`. From a cold start, far too many columns would enter at once."""
    largest = solver.entry_guess()
    if not 0 < alpha < largest or solver.form.scale.size <= 64:
        return np.array([alpha])
    return np.geomspace(largest, alpha, min(int(np.log(largest / alpha) / np.log(2.5)), 12) + 2)[1:]


def _solution(solver: PathSolver, points: Points, control: Control) -> Solution:
    gap, coef = float(points.gaps[-1]), points.coefs[-1:].copy()
    how = "the Gram matrix" if isinstance(solver.form, GramForm) else "working sets of columns"
    certificate = Certificate("duality_gap", gap, control.tol)
    result = Result(
        "cd", gap <= control.tol, max(int(points.sweeps[-1]), 1), certificate, f"Coordinate descent on {how}."
    )
    return Solution(coef, solver.intercepts(coef), result, [] if result.converged else [gap_warning(gap, control.tol)])


def gap_warning(gap: float, tol: float, where: str = "") -> ConvergenceWarning:
    return ConvergenceWarning(
        f"The fit did not converge{where}: its certificate is {gap:.1e}, against a tolerance of {tol:.1e}. "
        "Raise max_iter, or use a stronger penalty if columns are nearly dependent."
    )


def solve_bounded(form: GramForm | ColumnForm, penalty: Penalty, bound: float, control: Control) -> Solution:
    """Minimise ‖r‖² subject to the L1 penalty being at most `bound`, and report the alpha that does the same."""
    tight = Control(min(control.tol, 1e-10), control.max_iter)
    found = [_meet_bound(solver, bound) for solver in _solvers(form, penalty, tight)]
    solution = stack([_solution(solver, points, control) for solver, points, _ in found])
    alphas, gaps = np.array([[alpha, points.gaps[0]] for _, points, alpha in found]).T
    one = len(found) == 1
    solution.attributes = {"alpha_": float(alphas[0]) if one else alphas, "dual_gap_": float(gaps[0]) if one else gaps}
    return solution


def _meet_bound(solver: PathSolver, bound: float) -> tuple[PathSolver, Points, float]:
    """The norm is piecewise linear in alpha: walk down the path until it passes the bound, then interpolate."""
    weights = solver.goal.l1 * solver.form.scale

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
