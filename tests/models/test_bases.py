import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bench.nist import digits
from fastreg import Basis, BasisRegression, LogisticRegression, Polynomial, Ridge, datasets
from tests.reference import chunked, exact_ridge, mse, nist, problem


def test_filip_from_x_alone():
    X, y, certified, _ = nist("Filip")
    assert (
        digits(
            np.array(list(BasisRegression(Polynomial(10)).fit(X[:, :1], y).power_coefficients().values())), certified
        )
        >= 11
    )


@pytest.mark.parametrize("column", [0, 2, -1, "years"])
def test_training_error_never_rises_with_degree(column):
    X, y = datasets.load_housing()
    x = 1900.0 + np.arange(506)[:, None] // 4 if column == "years" else X[:, [column]]
    errors = [mse(BasisRegression(Polynomial(degree)).fit(x, y), x, y) for degree in range(1, 21)]
    assert (np.diff(errors) <= 1e-9).all()
    assert errors[-1] < errors[0]


def test_interactions_multiply_out_to_the_true_polynomial():
    frame = pd.DataFrame(problem(50, 2)[0] + [10, -3], columns=["a", "b"])
    model = BasisRegression(Polynomial(2, interactions=True)).fit(
        frame, 1 + 2 * frame.a - frame.a * frame.b + 3 * frame.b**2
    )
    assert model.power_coefficients() == pytest.approx(
        {"1": 1, "a": 2, "b": 0, "a^2": 0, "a b": -1, "b^2": 3}, abs=1e-9
    )


def test_a_penalty_applies_to_powers_of_the_standardised_columns():
    X, y = problem(50, 2)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(
        BasisRegression(Polynomial(2), Ridge(5.0)).fit(X, y).coef_, exact_ridge(np.hstack([Z, Z**2]), y, 5.0)[0]
    )


def test_functions_by_name_and_column():
    X, y = problem(50, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": np.abs(X[:, 1]) + 1})
    model = BasisRegression(Basis(["identity", ("log", ["b"]), (np.cosh, 0)])).fit(frame, y)
    assert model.term_names_.tolist() == ["a", "b", "log(b)", "cosh(a)"]
    assert_allclose(model.coef_, exact_ridge(np.column_stack([frame, np.log(frame.b), np.cosh(frame.a)]), y)[0])
    with pytest.raises(ValueError, match=r"Column 'b' has -1 at row 0.*domain of log"):
        model.predict(frame.assign(b=-1.0))


def test_absurd_bases_are_refused():
    with pytest.raises(ValueError, match="limit is 20,000"):
        BasisRegression(Polynomial(20, interactions=True)).fit(*problem(10, 100))


def test_the_expanded_matrix_never_exists():
    X, y = problem(300_000, 5)
    model = BasisRegression(Polynomial(4, interactions=True)).fit(X[:500], y[:500])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * len(y) * model.term_names_.size
    assert_allclose(
        model.predict(X[:50]), BasisRegression(model.basis).fit(chunked(X, y, size=70_000)).predict(X[:50]), atol=1e-9
    )


def test_a_classifier_on_a_basis():
    X = problem(300, 2)[0]
    inside = (X**2).sum(axis=1) < 2
    model = BasisRegression(Polynomial(2), LogisticRegression(C=100)).fit(X, inside)
    assert model.score(X, inside) > 0.97
    assert model.predict_proba(X).shape == (300, 2)
