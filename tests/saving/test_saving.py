import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg.runtime.estimator import clone
from tests.reference import labelled, problem

# Written by the release that introduced each format version. Never regenerate them.
FIXTURES = Path(__file__).parent / "saved"
KINDS = {
    "LinearRegression": fr.LinearRegression(cov_type="HC1"),
    "Ridge": fr.Ridge(solver=fr.LBFGS(5)),
    "Lasso": fr.Lasso(0.02, penalty_factor=np.array([0, 1, 2])),
    "ElasticNet": fr.ElasticNet(0.02),
    "RidgeCV": fr.RidgeCV(store_cv_results=True),
    "LassoCV": fr.LassoCV(alphas=4, cv=3),
    "ElasticNetCV": fr.ElasticNetCV(alphas=3, cv=2, l1_ratio=[0.5, 1]),
    "LogisticRegression": fr.LogisticRegression(C=np.inf, class_weight={0: 2}),
    "LogisticRegressionCV": fr.LogisticRegressionCV(Cs=2, cv=2),
    "LinearSVC": fr.LinearSVC(loss="hinge"),
    "SGDRegressor": fr.SGDRegressor(),
    "SGDClassifier": fr.SGDClassifier("log_loss"),
    "BasisRegression": fr.BasisRegression(fr.Polynomial(3)),
    "Basis": fr.Basis(["identity", (np.sin, ["b"])]),
    "Polynomial": fr.Polynomial(2, interactions=True),
    "TableModel": fr.TableModel(target="y", categorical=["k"]),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


def fitted(name, n=60):
    X, y = labelled(n, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    parts = (frame.assign(k=np.arange(n) % 3, y=y),) if name == "TableModel" else (frame, y)
    return clone(KINDS[name]).fit(*parts), parts


def outputs(model, X):
    found = {
        name: getattr(model, name)(X)
        for name in ("predict", "predict_proba", "decision_function", "transform")
        if hasattr(model, name)
    }
    found.update({name: getattr(model, name) for name in ("stderr_", "log_likelihood_") if hasattr(model, name)})
    return {**found, **({"interval": model.predict_interval(X)} if hasattr(model, "sigma_") else {})}


@pytest.mark.parametrize("name", KINDS)
def test_a_model_comes_back_identical(name, tmp_path):
    model, parts = fitted(name)
    model.save(tmp_path / "m.json")
    loaded = fr.load(tmp_path / "m.json")
    assert repr(loaded) == repr(model)
    np.testing.assert_equal(outputs(loaded, parts[0]), outputs(model, parts[0]))
    if hasattr(model, "summary"):
        assert repr(loaded.summary()) == repr(model.summary())
    if name in ("Lasso", "SGDRegressor", "SGDClassifier"):
        assert_array_equal(loaded.partial_fit(*parts).coef_, model.partial_fit(*parts).coef_)
    fitted(name, 6000)[0].save(tmp_path / "large.json")
    assert (tmp_path / "large.json").stat().st_size < 1.5 * (tmp_path / "m.json").stat().st_size + 3000


@pytest.mark.parametrize("name", KINDS)
def test_version_1_opens_whole(name):
    expected = json.loads((FIXTURES / "v1/expected.json").read_text())
    model, rows = fr.load(FIXTURES / f"v1/{name}.json"), pd.DataFrame(expected["rows"])
    rows = rows if name == "TableModel" else rows[list("abc")]
    found = outputs(model, rows)
    for key, values in expected[name].items():
        assert_allclose(found[key], values, rtol=1e-12, atol=1e-13)
    assert repr(model) == repr(KINDS[name])
    if name in ("Lasso", "SGDRegressor"):
        before = model.coef_
        assert (model.partial_fit(rows, np.arange(len(rows))).coef_ != before).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"n_features_in_":3', '"n_features_in_":4'), "damaged.*checksum"),
        (lambda text: text.replace('"version":1', '"version":99'), "version 99.*Upgrade"),
        (lambda text: "[1, 2]", "not a fastreg model"),
    ],
)
def test_damaged_and_newer_files(change, message, tmp_path):
    (tmp_path / "m.json").write_text(change((FIXTURES / "v1/Ridge.json").read_text()))
    with pytest.raises(ValueError, match=message):
        fr.load(tmp_path / "m.json")


def test_only_listed_classes_are_built(tmp_path):
    from fastreg.saving.files import _digest

    body = {"class": "Path", "fields": {}}
    (tmp_path / "m.json").write_text(
        json.dumps({"format": "fastreg-model", "version": 1, "sha256": _digest(body), "model": body})
    )
    with pytest.raises(ValueError, match="unknown kind"):
        fr.load(tmp_path / "m.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "m.json").write_text("old")
    with pytest.raises(ValueError, match="by name"):
        fr.BasisRegression(fr.Basis([lambda x: x])).fit(*problem()).save(path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fr.Ridge().fit(*problem()).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
