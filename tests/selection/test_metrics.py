import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics, model_selection

import fastreg as fr
from tests.reference import problem

FOLDS = model_selection.KFold(4, shuffle=True, random_state=0)


def classes(count=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12)).round(1)
    return X, np.digitize(X[:, :2].sum(axis=1) + rng.normal(size=400), [1.0, 2.0][: count - 1])


@pytest.mark.parametrize(
    ("model", "count", "scoring"),
    [
        (fr.LogisticRegression(tol=1e-9), 2, "roc_auc"),
        (fr.LogisticRegression(tol=1e-9), 3, "roc_auc_ovr"),
        (fr.LinearSVC(), 2, "roc_auc"),
        (fr.RidgeClassifier(), 2, "roc_auc"),
    ],
    ids=repr,
)
def test_auc_is_scikit_learns(model, count, scoring):
    X, y = classes(count)
    expected = model_selection.cross_val_score(model, X, y, cv=FOLDS, scoring=scoring)
    for metric in "auc", scoring, metrics.get_scorer(scoring):
        assert_allclose(fr.cross_validate(model, X, y, cv=FOLDS, metric=metric).errors[0], expected)


def test_auc_along_a_path_takes_weights_and_any_number_of_passes(monkeypatch):
    (X, y), weight = classes(), np.arange(400) % 3
    model, grid = fr.LogisticRegression(l1_ratio=1, tol=1e-10), {"C": [0.001, 0.02, 0.1, 1]}
    expected = fr.cross_validate(model, X, y, weight, grid=grid, cv=FOLDS, metric="roc_auc").errors
    for most in 1 << 24, 700:
        monkeypatch.setattr("fastreg.selection.cross_validation._RANKED_VALUES", most)
        assert_allclose(fr.cross_validate(model, X, y, weight, grid=grid, cv=FOLDS, metric="auc").errors, expected)


@pytest.mark.parametrize("metric", ["auc", "f1", metrics.make_scorer(metrics.matthews_corrcoef), "neg_log_loss"])
def test_a_score_is_maximised(metric):
    model, grid = fr.LogisticRegression(l1_ratio=1), {"C": np.geomspace(0.001, 100, 11)}
    best, simple = (
        fr.select(model, *classes(), grid=grid, cv=FOLDS, metric=metric, rule=rule) for rule in ("best", "one_se")
    )
    assert best.mean == best.table.column("mean").max()
    assert best.mean - best.stderr <= simple.mean and 0.001 < simple.best_params["C"] <= best.best_params["C"]


@pytest.mark.parametrize(
    "function",
    [
        metrics.roc_auc_score,
        metrics.log_loss,
        metrics.brier_score_loss,
        metrics.hinge_loss,
        lambda y, p: -metrics.roc_auc_score(y, p),
        lambda y, p: 1 - metrics.average_precision_score(y, p),
        lambda y, p: -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)),
    ],
)
def test_a_function_that_wants_scores_is_refused(function):
    with pytest.raises(ValueError, match="make_scorer"):
        fr.cross_validate(fr.LogisticRegression(), *classes(), metric=function)


def test_a_function_to_be_maximised_is_refused():
    X, y = classes(3)
    for function in metrics.accuracy_score, lambda y, p: metrics.f1_score(y, p, average="macro"):
        with pytest.raises(ValueError, match="higher for better"):
            fr.select(fr.LogisticRegression(), X, np.array(list("abc"))[y], metric=function)
    for function in metrics.r2_score, metrics.explained_variance_score, lambda y, p: np.corrcoef(y, p)[0, 1]:
        with pytest.raises(ValueError, match="higher for better"):
            fr.select(fr.Ridge(), *problem(50, 3), metric=function)


def test_an_error_of_predictions_is_taken():
    expected = fr.cross_validate(fr.LogisticRegression(), *classes()).mean
    for function in metrics.zero_one_loss, metrics.mean_squared_error, lambda y, p: np.mean(y != (p > 0.5)):
        assert_allclose(fr.cross_validate(fr.LogisticRegression(), *classes(), metric=function).mean, expected)


def test_auc_needs_both_classes_in_a_fold():
    X, y = classes()
    with pytest.raises(ValueError, match="two classes"):
        fr.cross_validate(fr.LogisticRegression(), X[:30], y[:30], cv="loo", metric="auc")


def test_a_binomial_glm_has_an_auc():
    X, y = classes()
    expected = fr.cross_validate(fr.LogisticRegression(C=np.inf), X, y, cv=FOLDS, metric="auc").errors
    assert_allclose(fr.cross_validate(fr.GLM("binomial"), X, y, cv=FOLDS, metric="auc").errors, expected)
    with pytest.raises(ValueError, match="0 or 1"):
        fr.cross_validate(fr.GLM("binomial"), X, y / 2, metric="auc")
    with pytest.raises(ValueError, match="does not suit"):
        fr.cross_validate(fr.GLM("binomial"), X, y, metric="roc_auc")
