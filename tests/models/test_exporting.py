"""`to_sklearn`; and several labels a row, against scikit-learn."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

import fastreg as fr
from fastreg.runtime.estimator import clone
from tests.reference import problem

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")
X, SCORE = problem(120, 3, noise=1.5)
POSITIVE, PAIR = np.exp(SCORE / 6), np.c_[SCORE, np.cos(SCORE)]
TWO, THREE = np.where(SCORE > 2, "yes", "no"), np.digitize(SCORE, [1, 3]) * 10
SEVERAL = 1 * np.c_[SCORE > 2, X[:, 0] > 0.3, X[:, 1] > SCORE]
REGRESSORS = [
    *((model, y) for model in (fr.LinearRegression(), fr.Ridge(), fr.RidgeCV(), fr.Lasso(0.1)) for y in (SCORE, PAIR)),
    *((model, SCORE) for model in (fr.ElasticNet(0.1), fr.LassoCV(), fr.ElasticNetCV(), fr.GroupLasso(alpha=0.1))),
    *((model, SCORE) for model in (fr.BayesianRidge(), fr.HuberRegressor(), fr.QuantileRegressor(alpha=0), fr.GLM())),
    *((model, PAIR) for model in (fr.MultiTaskLasso(0.1), fr.MultiTaskElasticNet(0.1), fr.MultiTaskLassoCV())),
    *((model, POSITIVE) for model in (fr.PoissonRegressor(), fr.GammaRegressor(), fr.TweedieRegressor(power=1.5))),
    *((fr.GLM(*each), POSITIVE) for each in [("gaussian", "log"), ("quasipoisson",), ("gamma", "identity")]),
    (fr.GLM("negative_binomial", theta=2.0), POSITIVE),
    (fr.SGDRegressor(), SCORE),
    (fr.BasisRegression(fr.Polynomial(3)), SCORE),
    (fr.BasisRegression(fr.Polynomial(2, interactions=True), fr.GammaRegressor(alpha=0.01)), POSITIVE),
]
CLASSIFIERS = [
    fr.LogisticRegression(l1_ratio=0.5),
    fr.LogisticRegression(C=np.inf),
    fr.LogisticRegressionCV(Cs=3),
    fr.LinearSVC(),
    fr.RidgeClassifier(),
    fr.RidgeClassifierCV(),
    fr.SGDClassifier(),
    fr.SGDClassifier("log_loss"),
    fr.SGDClassifier("modified_huber"),
    fr.BasisRegression(fr.Polynomial(2), fr.LogisticRegression()),
]
ALL = [*REGRESSORS, *((model, y) for model in CLASSIFIERS for y in (TWO, THREE)), (fr.RidgeClassifier(), SEVERAL)]


@pytest.mark.parametrize(("model", "y"), ALL, ids=lambda each: repr(each) if hasattr(each, "fit") else "")
def test_the_twin_predicts_the_same(model, y):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = clone(model).fit(frame, y)
    pickled = pickle.dumps(model.to_sklearn())
    assert b"fastreg" not in pickled
    twin = pickle.loads(pickled)
    for method in "predict", "predict_proba", "decision_function":
        if hasattr(model, method):
            found, expected = getattr(twin, method)(frame), getattr(model, method)(frame)
            assert found.shape == expected.shape
            if expected.dtype.kind == "f":
                assert_allclose(found, expected, atol=1e-10)
            else:
                assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="feature names"):
        twin.predict(frame[list("cba")])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fr.LassoCV(), SCORE),
        (fr.GLM("tweedie"), POSITIVE),
        (fr.LogisticRegression(), THREE),
        (fr.BasisRegression(), SCORE),
    ],
)
def test_an_export_to_onnx(model, y):
    rows = X.astype(np.float32)
    exported = skl2onnx.to_onnx(model.fit(X, y).to_sklearn(), rows[:1])
    found = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": rows})
    assert_allclose(found[0].ravel(), model.predict(X), atol=1e-4)


def test_a_polynomial_of_many_columns_makes_no_products():
    wide, y = problem(300, 30)
    model = fr.BasisRegression(fr.Polynomial(3)).fit(wide, y)
    assert model.to_sklearn()[-1].coef_.size == 90
    assert_allclose(model.to_sklearn().predict(wide), model.predict(wide), atol=1e-9)


def test_the_twin_has_the_arguments_and_its_own_memory():
    model = fr.LassoCV().fit(X, SCORE)
    twin = model.to_sklearn()
    twin.coef_[:] = 0
    assert (type(twin), twin.alpha) == (linear_model.Lasso, model.alpha_) and model.coef_.any()


def test_what_scikit_learn_cannot_express_is_refused():
    for model, message in [
        (fr.GLM("binomial", "probit").fit(X, SCORE > 2), "probit link"),
        (fr.GLM("binomial").fit(X, SCORE > 2), "LogisticRegression"),
        (fr.GLM("poisson").fit(X, POSITIVE, offset=X[:, 0]), "offset"),
        (fr.CoxRegression().fit(X, np.c_[POSITIVE, SCORE > 0]), "no survival model"),
        (fr.BasisRegression(fr.Basis(["sin"])).fit(X, SCORE), "its own columns"),
        (fr.BasisRegression(fr.Polynomial(40)).fit(np.linspace(0, 1, 120)[:, None], SCORE), "loses its digits"),
        (fr.TableModel(target="y").fit(pd.DataFrame({"x": X[:, 0], "y": SCORE})), "its own columns"),
        (fr.Ridge(), "not fitted"),
    ]:
        with pytest.raises((ValueError, AttributeError), match=message):
            model.to_sklearn()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RidgeClassifier", {}),
        ("RidgeClassifier", {"class_weight": "balanced", "fit_intercept": False}),
        ("RidgeClassifierCV", {"alphas": [0.1, 30, 1e4]}),
        ("RidgeClassifierCV", {"alphas": [0.1, 30, 1e4], "cv": 3}),
    ],
)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_several_labels_a_row(name, options, form, tmp_path):
    expected = getattr(linear_model, name)(**options).fit(X, SEVERAL)
    getattr(fr, name)(**options).fit(X, form(SEVERAL)).save(tmp_path / "model.json")
    model = fr.load(tmp_path / "model.json")
    assert_allclose(model.coef_, expected.coef_)
    assert_array_equal(model.predict(X), expected.predict(X) > 0)
    assert model.score(X, form(SEVERAL)) == np.mean((model.predict(X) == SEVERAL).all(axis=1))
    assert model.fit(X, THREE).predict(X).shape == THREE.shape
    with pytest.raises(ValueError, match="row 0, column 1 has 5"):
        model.fit(X, np.c_[SEVERAL[:, 0], np.full(120, 5)])
