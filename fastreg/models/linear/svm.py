"""`LinearSVC`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from fastreg.models.base.classifier import LinearClassifier
from fastreg.models.base.options import penalty_of, solver_choice
from fastreg.problem.losses.base import Loss
from fastreg.problem.losses.hinge import Hinge, SquaredHinge
from fastreg.problem.moments import Training
from fastreg.problem.problem import Problem
from fastreg.problem.result import Solution
from fastreg.runtime import arguments
from fastreg.selection.protocol import Posed, Recipe
from fastreg.solvers.solve import solve_each

_LOSSES: dict[str, Loss] = {"hinge": Hinge(), "squared_hinge": SquaredHinge()}


@dataclass(eq=False, repr=False)
class LinearSVC(LinearClassifier):
    """Minimise C·Σ max(0, 1 − y·f), or its square, + ‖w‖²/2; one class against the rest past two classes.

    Unlike liblinear's, the intercept is not penalised, so shifting a column changes no prediction.

    Parameters
    ----------
    penalty : "l2" or "l1"
        "l1" is ‖w‖₁, with the squared hinge only.
    loss : "squared_hinge" or "hinge"
        The true hinge needs X in memory.
    C : float
    tol : float
        For the hinge, the largest duality gap relative to the objective. For its square, as in
        `LogisticRegression`.
    solver : str, GradientDescent, BFGS or LBFGS
        "auto", "newton", or "cd" for dual coordinate descent; for the squared hinge, the descent methods too.
    fit_intercept, standardize, class_weight, max_iter, n_jobs, verbose
        As for `LogisticRegression`.
    dual, intercept_scaling, random_state
        Ignored.
    multi_class : "ovr"

    Attributes
    ----------
    classes_, coef_, intercept_, result_, n_iter_

    Examples
    --------
    >>> from fastreg import LinearSVC
    >>> model = LinearSVC(loss="hinge").fit([[47], [48], [49], [51], [52], [53]], [0, 0, 0, 1, 1, 1])
    >>> model.coef_.round(3), model.intercept_.round(1)
    (array([[1.]]), array([-50.]))
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    fit_intercept: bool = True
    standardize: bool = False
    class_weight: Any = None
    solver: Any = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    multi_class: str = "ovr"
    dual: Any = "auto"
    intercept_scaling: float = 1
    random_state: Any = None

    @property
    def _needs_memory(self) -> bool:
        return self.loss == "hinge"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X and labels y of any type; or, with the squared hinge, to a `stream` passed as X."""
        return self._fit(X, y, sample_weight)

    def _recipe(self) -> Recipe:
        C, loss = arguments.positive("C", self.C), _LOSSES[arguments.choice("loss", self.loss, _LOSSES)]
        l1 = arguments.choice("penalty", self.penalty, ("l2", "l1")) == "l1"
        arguments.choice("multi_class", self.multi_class, ("ovr",))
        if l1 and not loss.smooth:
            raise ValueError("penalty='l1' needs loss='squared_hinge'. For the hinge, use SGDClassifier(penalty='l1').")
        names = ("auto", "newton", "cd", *(() if l1 or not loss.smooth else ("gd", "bfgs", "lbfgs")))
        control = self._control(solver_choice(self.solver, {name: name for name in names}), scale=C)
        penalty = penalty_of(self, float(l1), averaged=False).times(1 / C)

        def pose(training: Training) -> Posed:
            labelled = self._labelled(training)
            return Posed(Problem(training, loss, penalty, self.fit_intercept), labelled.classes, labelled)

        def solve(posed: Posed) -> Solution:
            return solve_each(posed.labelled.against_the_rest(loss, penalty, self.fit_intercept), control)

        return Recipe(self, pose, control, 1.0, None, solve=solve)
