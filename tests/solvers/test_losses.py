import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from fastreg.problem.losses.hinge import Hinge, SquaredHinge
from fastreg.problem.losses.logistic import Logistic
from fastreg.problem.losses.multinomial import Multinomial
from fastreg.problem.losses.squared import Squared
from fastreg.problem.losses.tweedie import Tweedie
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


def test_the_logistic_and_poisson_losses_keep_their_digits():
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.uniform(-1, 1, 200), rng.uniform(-40, 40, 200)])
    counts = np.exp(rng.uniform(-40, 40, 400))
    logistic, poisson = Logistic().terms(np.ones(400), scores[:, None]), Tweedie(1).terms(counts, scores[:, None])
    with mpmath.workdps(50):
        for k, (f, y) in enumerate(zip(map(mpmath.mpf, scores), map(mpmath.mpf, counts), strict=True)):
            mean = mpmath.exp(f)
            wanted = mpmath.log1p(1 / mean), -1 / (1 + mean), mean / (1 + mean) ** 2
            assert_allclose([part[k].item() for part in logistic], np.array(wanted, float), rtol=2e-15)
            assert poisson[2][k] == pytest.approx(float(mean), rel=1e-15, abs=0)
            assert poisson[0][k] == pytest.approx(float(mean - y - y * (f - mpmath.log(y))), rel=1e-13, abs=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize(("n", "classes"), [(2, 2), (37, 3), (1100, 2)])
def test_a_pass_down_contiguous_columns(n, classes, dtype, monkeypatch):
    monkeypatch.delattr("fastreg.design.dense.dense_gradient")
    rng, loss = np.random.default_rng(0), Logistic() if classes == 2 else Multinomial(classes)
    X, y = np.asfortranarray(9 * rng.standard_normal((n + 1, 21)) + 30, dtype)[1:], np.arange(n) % classes
    weight, x = rng.random(n), rng.standard_normal((loss.n_scores, 22)) / 30
    data = Rows.validate(X, y if classes > 2 else 2 * y - 1, weight)
    objective = Objective(Problem(Training(data), loss, Penalty(), True))
    point = objective.evaluate(x.ravel())
    Z = np.column_stack([X - objective.shift[:-1], np.ones(n)])
    scores = np.column_stack([np.zeros(n), Z @ x.T])[:, -classes:]
    slopes = (special.softmax(scores, axis=1) - np.eye(classes)[y])[:, -len(x) :]
    assert point.value == pytest.approx(-weight @ special.log_softmax(scores, axis=1)[np.arange(n), y], rel=1e-12)
    assert_allclose(point.gradient, ((slopes.T * weight) @ Z).ravel(), atol=1e-10)
    assert_allclose(objective.reach, np.abs(Z[:, :-1]).max(axis=0), rtol=1e-15)
