"""What a finished minimisation says about its data: separation, dependent columns, or an answer not to be trusted."""

import math
from typing import NamedTuple

import numpy as np

from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.result import Certificate, Solution
from fastreg.problem.rows import Rows
from fastreg.runtime.errors import RankWarning, SeparationWarning, column_label, listing
from fastreg.solvers.smooth.bounds import hessian_factor, is_deficient
from fastreg.solvers.smooth.coordinates import FLATTEST
from fastreg.solvers.smooth.dependence import Dependence
from fastreg.solvers.smooth.flatness import constant_columns
from fastreg.solvers.smooth.newton import NewtonExit
from fastreg.solvers.smooth.objective import Objective
from fastreg.solvers.weak_penalty import MOST_WEAK

_ESCAPING = 0.05  # a column is named in a separation if it moves the scores by this share of the most that any does


class Diagnosis(NamedTuple):
    unbounded: bool = False  # the loss has no finite minimum
    dependence: Dependence | None = None  # of columns so nearly dependent that the Hessian cannot tell them apart


def diagnose(objective: Objective, outcome: NewtonExit, solution: Solution) -> Diagnosis:
    """Exactly dependent columns are dealt with here, in the `solution`."""
    unbounded, factor = outcome.unbounded or _separates(objective, outcome), solution.factor
    explained = unbounded or (objective.penalised and solution.result.converged)
    if factor is not None and is_deficient(objective, factor) and not explained:
        return _explain_singular(objective, factor, solution)
    if factor is None and not objective.penalty and objective.shape.rows - objective.fit_intercept < objective.d:
        solution.warnings.append(_undetermined(f"X has {objective.d} columns and n_samples={objective.shape.rows}"))
    elif outcome.certificate.kind == "backward_error":
        check_suspects(objective, solution)
    return Diagnosis(unbounded)


def _explain_singular(objective: Objective, factor: TriangularFactor, solution: Solution) -> Diagnosis:
    """A singular Hessian comes from the columns, or from rows whose curvature has vanished."""
    dependence = Dependence.behind(objective, factor)
    if dependence.explains(factor) and not objective.penalised:
        dependence.to_minimum_norm(solution)
    elif dependence.factor and (dependence.nearly or objective.penalised):
        return Diagnosis(dependence=dependence)
    elif objective.loss.no_optimum and not objective.penalised:
        return Diagnosis(unbounded=True)
    else:
        withdraw_certificate(solution)
    return Diagnosis()


def report_separation(objective: Objective, outcome: NewtonExit, solution: Solution) -> None:
    culprits = _culprits(objective, outcome, solution.factor)
    solution.result.converged, solution.factor = False, None
    solution.warnings = [SeparationWarning(f"{objective.loss.no_optimum}{culprits}")]


def _culprits(objective: Objective, outcome: NewtonExit, factor: TriangularFactor | None) -> str:
    """Names the columns whose coefficients grow along the tail, or that the Hessian no longer sees."""
    columns = np.empty(0, dtype=np.int64)
    if outcome.beyond is not None and outcome.beyond.size == outcome.point.x.size and objective.reach is not None:
        moves = np.abs(objective.rows(outcome.beyond - outcome.point.x))[:, :-1].max(axis=0) * objective.reach
        columns = np.flatnonzero(moves > _ESCAPING * moves.max(initial=0.0))
    if factor is not None:
        columns = np.union1d(columns, factor.involved() % (objective.d + 1))
    labels = [column_label(j, objective.head.names) for j in columns.tolist() if j < objective.d]
    return f" The columns involved are {listing(labels)}." if labels else ""


def withdraw_certificate(solution: Solution) -> None:
    """The Hessian was blind in a direction that the data do determine, so its decrement bounds nothing."""
    result = solution.result
    if result.converged:
        result.converged, result.certificate = False, Certificate("none", math.inf, result.certificate.tolerance)
    solution.factor = None


def check_suspects(objective: Objective, solution: Solution) -> None:
    """After `descend_from`: name those that are dependent, and distrust a fit if some are too nearly so to whiten."""
    factor = hessian_factor(objective, objective.pack(solution.coef, solution.intercept), objective.weak_columns)
    involved = factor.involved()
    dependence = Dependence(objective, objective.weak_columns[involved[involved < objective.weak_columns.size]])
    dependence.to_minimum_norm(solution)
    constant = np.flatnonzero(constant_columns(objective))
    if constant.size or (solution.warnings and objective.weak_columns.size == MOST_WEAK):  # the rank is not known
        labels = [column_label(j, objective.head.names) for j in np.union1d(constant, dependence.columns).tolist()]
        solution.warnings = [_undetermined(f"X has constant or dependent columns, among them {listing(labels)}")]
    if dependence.factor and dependence.factor.condition**2 * FLATTEST > 1:
        withdraw_certificate(solution)


def _undetermined(cause: str) -> RankWarning:
    return RankWarning(f"{cause}, so other coefficients fit as well as these. Drop columns or add a ridge penalty.")


def _separates(objective: Objective, outcome: NewtonExit) -> bool:
    if objective.penalised:
        return False
    return objective.loss.separates(outcome.point.value, lambda: min(objective.source.reduce(_lightest)))


def _lightest(data: Rows) -> list[float]:
    return [data.weight.min(initial=math.inf, where=data.weight > 0) if data.weight.size else 1.0]
