import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from fastreg import BFGS, LBFGS, ConvergenceWarning, GradientDescent, LinearRegression, Ridge, datasets, minimize
from fastreg.solvers.smooth.objective import Objective
from tests.reference import exact_ridge, mse, problem, tall

METHODS = [
    GradientDescent(0.1),
    GradientDescent(),
    GradientDescent("adaptive"),
    GradientDescent("line_search"),
    BFGS(),
    LBFGS(3),
]


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x)


@pytest.mark.parametrize(
    "method", ["bfgs", "lbfgs", GradientDescent("line_search"), GradientDescent("adaptive")], ids=str
)
def test_rosenbrock(method):
    found = minimize(rosenbrock, [-1.2, 1.0], method, max_iter=100_000, tol=1e-7, keep_iterates=True)
    assert_allclose(found.x, 1, atol=1e-3)
    assert_allclose(found.history["objective"], optimize.rosen(found.iterates.T))
    assert (np.diff(found.history["objective"]) <= 1e-15).all()


def test_the_adaptive_rule():
    found = minimize(rosenbrock, [-1.2, 1.0], GradientDescent("adaptive"), tol=1e-3, keep_iterates=True)
    steps, moved = found.history["step"][1:], np.linalg.norm(np.diff(found.iterates, axis=0), axis=1)
    assert_allclose(moved[moved > 0], steps[moved > 0])
    assert_allclose(steps[1:] / steps[:-1], np.where(moved[:-1] > 0, 1.2, 0.5))
    assert steps[-10:].max() <= 1e-3 < steps[-11]


@pytest.mark.parametrize("solver", [*METHODS, "newton", "cd"], ids=str)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_by_every_method(solver, form, intercept):
    X, y = problem()
    X, weight = X * [1e4, 1, 1e-3, 1], np.linspace(0, 2, 60)
    model = Ridge(0.5, solver=solver, fit_intercept=intercept).fit(form(X), y, weight)
    coef, level = exact_ridge(X, y, 0.5, weight, intercept)
    assert_allclose(model.predict(X), X @ coef + level, atol=1e-5)


@pytest.mark.parametrize("solver", ["gd", "bfgs", "lbfgs"])
@pytest.mark.parametrize("name", ["housing", "california", "flights"])
def test_raw_real_data(name, solver):
    X, y = datasets.load_housing(include_b=True) if name == "housing" else tall(name)
    X, y = (X[::20], y[::20]) if (name, solver) == ("flights", "gd") else (X, y)  # it takes thousands of passes
    model = LinearRegression(solver=solver, tol=5e-4, max_iter=500_000).fit(X, y)
    assert mse(model, X, y) <= mse(LinearRegression().fit(X, y), X, y) * (1 + 1e-6)


def test_divergence_and_a_short_fit_are_reported(capsys):
    with pytest.raises(ValueError, match="step=5 is too large"):
        LinearRegression(solver=GradientDescent(5.0)).fit(*problem())
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = LinearRegression(solver="gd", max_iter=3, verbose=True).fit(*problem())
    assert {name: len(values) for name, values in model.result_.history.items()} == dict.fromkeys(
        ("objective", "gradient_norm", "step", "time"), 4
    )
    assert "gd: iteration 0" in capsys.readouterr().err


@pytest.mark.parametrize("unseen", [1.0, 1e-5, 0.0])
def test_a_thin_sample_certifies_descent_or_gives_way(unseen, monkeypatch):
    """The sample, of every third row, sees only `unseen` of the last column."""
    X, y = datasets.make_regression(7000, 200, random_state=1)
    X[1::3, -1] *= unseen
    rows, hessian = [], Objective.hessian
    monkeypatch.setattr(Objective, "hessian", lambda self, *x: rows.append(self.shape.rows) or hessian(self, *x))
    model = LinearRegression(solver="lbfgs", tol=1e-3).fit(X, y)
    Z = np.column_stack([X, np.ones(len(X))])
    best = Z @ np.linalg.lstsq(Z, y, rcond=None)[0]
    error = np.linalg.norm(model.predict(X) - best) / np.linalg.norm(y - model.predict(X))
    assert error <= model.result_.certificate.value * (1 + 1e-6) <= 1e-3
    assert rows == ([2333] if unseen == 1 else [2333, 7000])
