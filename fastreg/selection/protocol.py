"""The small protocol by which estimators let selection do better than refit them.

* ``__fastreg_recipe__()`` gives a `Recipe`, or None.
* ``__fastreg_table__(table, fitted)`` gives the inner model of one that reads tables, and the table's rows.
* ``__fastreg_metrics__()`` gives metrics of its own, such as a family's deviance.
* ``__fastreg_points__(posed, fits)`` gives what a model keeps of each fit on a path, beside its coefficients.
* ``__fastreg_explicit__()`` gives the estimator with its default parts filled in, so that a grid can name them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import PathSolution, Solution
from fastreg.problem.rows import Source
from fastreg.solvers.path import PathDriver
from fastreg.solvers.smooth.objective import Start
from fastreg.solvers.solve import solve as solve_problem

Expand = Callable[[Source], Source]


class Posed(NamedTuple):
    """A problem with its penalty at a strength of 1, and the labels that its scores stand for."""

    problem: Problem
    classes: np.ndarray | None = None
    labelled: Any = None  # for a classifier, the rows with their labels, and what each class weighs


class Terms(NamedTuple):
    """Functions of the columns, which stand between the rows and a linear model."""

    key: Any  # equal for equal terms
    learn: Callable[[Source], Expand]
    learnt: bool  # whether they depend on the training rows


@dataclass(eq=False)
class Recipe:
    """How a linear model turns rows into a `Problem`, and where it lies on that problem's path."""

    model: Any
    pose: Callable[[Training], Posed]
    control: Control
    strength: float
    parameter: str | None = "alpha"  # the argument that sets the strength, if one does; "C" is its reciprocal
    from_moments: bool = False  # `Moments` are all that it needs
    refit: Callable[[Training], Any] | None = None  # fits the model itself to what cross-validation has summed
    solve: Callable[[Posed], Solution] | None = None  # in place of the solvers, for a fit that lies on no path
    shrinks: bool = False  # its grid follows ridge's shrinkage, not the entry of coefficients
    ridge_grid_range: float = 1e-6  # the range of a grid with no L1 term
    terms: Terms | None = None
    needs_hessian: bool = False  # with no penalty, for standard errors
    solve_one: Callable[[Problem, Control, Start | None], Solution] = solve_problem

    def run(self, training: Training, start: Start | None = None) -> tuple[Posed, Solution]:
        """One fit, and the problem that it solved. An earlier answer of another shape is no `start`."""
        posed = self.pose(training)
        if self.solve is not None:
            return posed, self.solve(posed)
        problem = posed.problem.at(self.strength)
        problem.needs_inference = self.needs_hessian and not problem.penalty
        if start is not None:
            columns, _, targets, _ = problem.training.columns()
            start = start if start[0].shape == (targets * problem.loss.n_scores, columns) else None
        return Posed(problem, posed.classes, posed.labelled), self.solve_one(problem, self.control, start)

    def follow(self, training: Training, strengths: np.ndarray) -> tuple[PathSolution, Posed]:
        posed = self.pose(training)
        if self.solve is not None:
            return PathSolution.of([self.solve(posed)] * strengths.size), posed
        return PathDriver(posed.problem, self.control).follow(strengths)[0], posed

    def grid(self, driver: PathDriver, count: int, eps: float | None) -> np.ndarray:
        """`count` falling strengths that suit the driver's data."""
        if self.shrinks:
            return driver.shrinkage_grid(count, eps)
        return driver.entry_grid(
            count, eps or (1e-3 if driver.problem.penalty.l1 or driver.problem.penalty.group else self.ridge_grid_range)
        )


def recipe_of(estimator: Any) -> Recipe | None:
    offer = None if isinstance(estimator, type) else getattr(type(estimator), "__fastreg_recipe__", None)
    return offer and offer(estimator)


def is_classifier(estimator: Any) -> bool:
    if hasattr(estimator, "_estimator_type"):  # scikit-learn's older mark, which takes no import
        return estimator._estimator_type == "classifier"
    return hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().estimator_type == "classifier"


def is_survival(estimator: Any) -> bool:
    """Whether its y has times and events. A pipeline's last step says so."""
    if isinstance(steps := getattr(estimator, "steps", None), list) and steps:
        return is_survival(steps[-1][-1])
    return getattr(estimator, "_survival", False) is True


def refuse_strata(estimator: Any, strata: Any) -> None:
    if strata is not None:
        raise ValueError(f"strata are for CoxRegression, and not for {type(estimator).__name__}.")


def is_table_model(estimator: Any) -> bool:
    return hasattr(type(estimator), "__fastreg_table__")


def explicit(estimator: Any) -> Any:
    return estimator.__fastreg_explicit__() if hasattr(type(estimator), "__fastreg_explicit__") else estimator


def takes_offset(estimator: Any) -> bool:
    """Whether its fit does. One that builds columns for another model answers for that model."""
    inner = estimator.__fastreg_explicit__().model if hasattr(type(estimator), "__fastreg_explicit__") else None
    return _has_offset_argument(estimator.__class__) if inner is None else takes_offset(inner)


@functools.cache
def _has_offset_argument(cls: Any) -> bool:
    return "offset" in inspect.signature(cls.fit).parameters
