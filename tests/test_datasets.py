import numpy as np
import pytest

from fastreg import LinearRegression, datasets
from tests.reference import mse


def test_housing_has_its_published_error():
    X, y = datasets.load_housing(include_b=True)
    assert mse(LinearRegression().fit(X, y), X, y) == pytest.approx(21.8948, abs=1e-4)
    assert "B" not in datasets.load_housing().feature_names


def test_generators_have_the_chosen_structure():
    data = datasets.make_regression(50_000, 5, correlation=0.7)
    assert np.corrcoef(data.X.T)[0] == pytest.approx(0.7 ** np.arange(5), abs=0.02)
    assert np.std(data.y - data.X @ data.coef) == pytest.approx(np.std(data.X @ data.coef) / 3, rel=0.02)
    assert np.linalg.cond(datasets.make_regression(50_000, 5, condition=300).X) == pytest.approx(300, rel=0.03)
