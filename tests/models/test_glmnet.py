"""The figures are glmnet 5.0's on the housing data, at thresh=1e-20: the intercept, and then the coefficients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr

X, Y = fr.datasets.load_housing(include_b=True)
FACTORS = np.array([0, 1, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 0])  # they sum to D, as glmnet makes them
ALPHAS = np.geomspace(5, 0.01, 30)
LIKE_GLMNET = {"standardize": True, "tol": 1e-10}

CASES = {
    "penalty factors": (
        fr.Lasso(0.3, penalty_factor=FACTORS), Y, {},
        [22.628759, -0.067041145, 0.0074611803, 0, 1.9826415, -3.7272101, 3.8108113, 0, -0.59366721, 0, 0, -0.74506203,
         0.0050334662, -0.61246121],
    ),
    "bounds": (
        fr.Lasso(0.1, bounds=(-1, 2)), Y, {},
        [38.15844, -0.070255368, 0.03969169, -0.073707477, 2, -1, 2, 0, -1, 0.16522408, -0.0078762599, -0.86310759,
         0.0077621072, -0.67664674],
    ),
    "relaxed": (
        fr.Lasso(ALPHAS[9], relax=0.25), Y, {},
        [12.476725, 0, 0, 0, 2.7165171, 0, 4.5092999, 0, 0, 0, 0, -0.81520174, 0.0086349748, -0.51418452],
    ),
    "poisson with an offset": (
        fr.PoissonRegressor(alpha=0.3, l1_ratio=0.5), Y, {"offset": np.log(X[:, 5])},
        [2.3113954, -0.0058808335, 0.00018110181, 0, 0.093230389, -0.34276268, 0, 0, -0.030880915, 0.0019063161,
         -1.7007816e-05, -0.030272842, 0.000421577, -0.029332706],
    ),
    "binomial with factors": (
        fr.LogisticRegression(C=1 / (506 * 0.02), l1_ratio=0.5, penalty_factor=FACTORS), Y > 21, {},
        [6.8177775, -0.032481297, 0, 0, 1.1138057, -2.4083049, 0.64154415, 0, -0.18054402, 0.022783875, 0, -0.28672342,
         0.0016792524, -0.35464833],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_coefficients_match(name):
    model, y, options, figures = CASES[name]
    model.set_params(**LIKE_GLMNET).fit(X, y, **options)
    assert_allclose(np.append(model.intercept_, model.coef_), figures, rtol=2e-6)


@pytest.mark.parametrize(("rule", "alpha"), [("best", 0.029197096), ("one_se", 0.30838049)])
def test_cross_validation_chooses_the_same_alpha(rule, alpha):
    fold = np.arange(506) % 11
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(11)]
    model = fr.LassoCV(alphas=ALPHAS, cv=splits, rule=rule, **LIKE_GLMNET).fit(X, Y)
    assert_allclose([model.alpha_, model.mse_path_.mean(axis=1).min()], [alpha, 23.11909], rtol=1e-6)
