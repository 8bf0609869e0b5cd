import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import fastreg as fr
from fastreg.solvers.smooth.row_space import RowSpace


@pytest.mark.parametrize("uneven", [False, True])
def test_wide_columns_of_uneven_scales_start_from_the_rows_products(uneven, monkeypatch):
    rng, started, restore = np.random.default_rng(0), [], RowSpace.restore
    X = rng.standard_normal((250, 600))
    y = X[:, :9].sum(axis=1) + rng.logistic(size=250) > 0
    X *= 10 ** rng.uniform(-1, 1.5, 600) if uneven else 1.0
    monkeypatch.setattr(RowSpace, "restore", lambda *given: started.append(True) or restore(*given))
    model = fr.LogisticRegression(tol=1e-7).fit(X, y)
    residuals = y - expit(model.decision_function(X))
    assert any(started) == uneven
    assert_allclose(np.append(residuals @ X, residuals.sum()), np.append(model.coef_, 0.0), atol=1e-5)
