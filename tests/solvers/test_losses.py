import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg.problem.losses.hinge import Hinge, SquaredHinge
from fastreg.problem.losses.logistic import Logistic
from fastreg.problem.losses.multinomial import Multinomial
from fastreg.problem.losses.squared import Squared
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.problem.rows import Rows
from fastreg.solvers.smooth.objective import Objective
from tests.reference import labelled

LOSSES = [Squared(), Logistic(), SquaredHinge(), Hinge(0.5), Multinomial(3), Multinomial(11)]


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: f"{type(loss).__name__}{loss.n_scores}")
def test_derivatives_match_differences(loss, form):
    count, rng = loss.n_scores, np.random.default_rng(0)
    X, y = labelled(70, 9, classes=max(count, 2))
    data = Rows.validate(form(X), y if count > 1 else 2 * y - 1, rng.random(70))
    objective = Objective(Problem(Training(data), loss, Penalty(l2=0.3), True))
    x = 0.3 * rng.standard_normal(10 * count)
    pairs = [(objective.evaluate(x + step), objective.evaluate(x - step)) for step in 1e-6 * np.eye(x.size)]
    assert_allclose(objective.evaluate(x).gradient, [(a.value - b.value) / 2e-6 for a, b in pairs], atol=1e-6)
    hessian = objective.hessian(x) + np.diag(objective.l2)
    assert_allclose(hessian, [(a.gradient - b.gradient) / 2e-6 for a, b in pairs], atol=1e-6)
