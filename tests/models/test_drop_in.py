import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastreg
from tests.reference import labelled, problem

ESTIMATORS = [
    "LinearRegression",
    "Ridge",
    "Lasso",
    "ElasticNet",
    "RidgeCV",
    "LassoCV",
    "ElasticNetCV",
    "SGDRegressor",
    "SGDClassifier",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LinearSVC",
    "BasisRegression",
    "Polynomial",
    "Basis",
    *[
        "GLM",
        "PoissonRegressor",
        "GammaRegressor",
        "TweedieRegressor",
        "HuberRegressor",
        "QuantileRegressor",
        "GroupLasso",
    ],
    *["MultiTaskLasso", "MultiTaskElasticNet", "MultiTaskLassoCV", "MultiTaskElasticNetCV"],
    *["RidgeClassifier", "RidgeClassifierCV", "BayesianRidge"],
]
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


# The checks fit to a row or two, and to labels that a column gives away, on purpose.
@pytest.mark.filterwarnings("ignore::fastreg.RankWarning", "ignore:.*does not inherit", "ignore:.*Skipping check")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_check_estimator(name):
    declared = {
        f"check_sample_weight_equivalence_on_{kind}_data": "a repeated row takes more steps"
        for kind in ("dense", "sparse")
    }
    short = {"alphas": 4} if name.startswith("MultiTask") and name.endswith("CV") else {}
    results = check_estimator(
        getattr(fastreg, name)(**short), expected_failed_checks=declared if "SGD" in name else None, on_fail=None
    )
    assert len(results) > 30
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []


TIGHT = {"tol": 1e-10, "max_iter": 100_000}
LEGACY_CV = {"Cs": 3, "cv": 3, "scoring": "neg_log_loss", "use_legacy_attributes": True, **TIGHT}
CALLS = [
    ("LinearRegression", {}),
    ("LinearRegression", {"positive": True, "copy_X": False, "n_jobs": -1}),
    ("Ridge", {"alpha": 3, "solver": "svd"}),
    ("Lasso", {"alpha": 0.1, "precompute": True, "selection": "random", "random_state": 0, **TIGHT}),
    ("ElasticNet", {"alpha": 0.1, "positive": True, **TIGHT}),
    ("RidgeCV", {"alphas": [0.1, 1, 10], "store_cv_results": True}),
    ("RidgeCV", {"cv": 4}),
    ("RidgeCV", {"cv": 4, "scoring": "neg_mean_absolute_error"}),
    ("RidgeCV", {"scoring": "r2"}),
    ("LassoCV", {"alphas": 10, **TIGHT}),
    ("LassoCV", {"alphas": [0.01, 0.1], "cv": ShuffleSplit(3, random_state=0), **TIGHT}),
    ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": 5, "cv": 3, **TIGHT}),
    ("LogisticRegression", {"class_weight": "balanced", **TIGHT}),
    ("LogisticRegression", {"solver": "saga", "penalty": "l1", "C": 0.1, **TIGHT}),
    ("LogisticRegression", {"solver": "saga", "penalty": "elasticnet", "l1_ratio": 0.5, **TIGHT}),
    ("LogisticRegression", {"penalty": None, **TIGHT}),
    ("LogisticRegressionCV", {"l1_ratios": [0.0], **LEGACY_CV}),
    pytest.param(
        "LogisticRegressionCV",
        LEGACY_CV,
        marks=pytest.mark.skipif(
            hasattr(linear_model.LogisticRegressionCV(), "alphas"),
            reason="from 1.10, scikit-learn's default l1_ratios adds an axis",
        ),
    ),
    ("RidgeCV", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}),
    ("RidgeClassifier", {"class_weight": {0: 2.0}}),
    ("RidgeClassifierCV", {"store_cv_results": True}),
    ("RidgeClassifierCV", {"cv": 3}),
    ("RidgeClassifierCV", {"scoring": "f1_macro", "cv": 4}),
    ("BayesianRidge", {"tol": 1e-10}),
    ("LinearSVC", {"fit_intercept": False, "dual": False, **TIGHT}),
]


def without_penalty(options):
    """The same in scikit-learn 1.10, which dropped that argument."""
    meant = {"l1": {"l1_ratio": 1.0}, None: {"C": np.inf}}.get(options.get("penalty", ""), {})
    return {**{key: value for key, value in options.items() if key != "penalty"}, **meant}


@pytest.mark.parametrize(("name", "options"), CALLS, ids=str)
@pytest.mark.parametrize("variant", ["plain", "weighted"])
def test_the_same_call_gives_the_same_attributes(name, options, variant):
    theirs = getattr(svm if name == "LinearSVC" else linear_model, name)(**without_penalty(options))
    X, y = labelled(120, classes=2 if variant == "plain" else 3) if hasattr(theirs, "class_weight") else problem()
    weight = None if variant == "plain" else np.linspace(0.5, 2, len(y))
    ours = getattr(fastreg, name)(**options).fit(X, y, weight)
    for attribute, value in vars(theirs.fit(X, y, weight)).items():
        if attribute.endswith("_") and attribute[0] != "_" and value is not None:
            found = getattr(ours, attribute)
            if attribute in ("n_iter_", "dual_gap_", "solver_", "l1_ratios_") or (name, attribute) in (
                ("LogisticRegressionCV", "l1_ratio_"),
                ("LinearSVC", "intercept_"),
            ):
                continue
            found, value = (list(one.values()) if isinstance(one, dict) else one for one in (found, value))
            assert np.shape(found) == np.shape(value), attribute
            assert_allclose(found, value, atol=2e-4, err_msg=attribute)


def test_scripts_with_only_the_import_changed():
    X, y = problem(200, 8)
    frame, labels = pd.DataFrame(X, columns=list("abcdefgh")), y > 2

    def script(models):
        search = GridSearchCV(
            make_pipeline(StandardScaler(), models.Lasso(tol=1e-9)), {"lasso__alpha": [0.01, 0.3]}, n_jobs=2
        )
        stacked = StackingRegressor(
            [("r", models.Ridge()), ("l", models.Lasso(0.1, tol=1e-9))], models.LinearRegression()
        )
        logistic = models.LogisticRegression(tol=1e-9)
        return [
            search.fit(frame, y).best_score_,
            stacked.fit(frame, y).predict(frame),
            StackingClassifier([("a", logistic)], logistic).fit(X, labels).predict_proba(X),
            CalibratedClassifierCV(logistic).fit(X, labels).predict_proba(X),
            SelectFromModel(models.Lasso(0.1)).fit(frame, y).get_support(),
            SelectFromModel(models.LogisticRegression(l1_ratio=1, solver="saga", C=0.1, max_iter=5000))
            .fit(X, labels)
            .get_support(),
            RFE(models.LinearRegression(), n_features_to_select=3).fit(X, y).ranking_,
            cross_val_score(logistic, X, labels, scoring="roc_auc"),
        ]

    for ours, theirs in zip(script(fastreg), script(linear_model), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)
    sgd = make_pipeline(
        StandardScaler(), fastreg.SGDRegressor(learning_rate="invscaling", eta0=0.01, max_iter=1000)
    ).fit(X, y)
    assert sgd.score(X, y) > fastreg.LinearRegression().fit(X, y).score(X, y) - 0.005
    assert_array_equal(pickle.loads(pickle.dumps(sgd)).predict(X), sgd.predict(X))


def test_logistic_alpha_is_the_reciprocal_of_c():
    X, y = labelled(120)
    for alpha, C in (4, 0.25), (0, np.inf):
        given, expected = fastreg.LogisticRegression(alpha=alpha), fastreg.LogisticRegression(C=C)
        assert_allclose(given.fit(X, y).coef_, expected.fit(X, y).coef_)
    given = fastreg.LogisticRegressionCV(alphas=[100, 4, 0], scoring="neg_log_loss").fit(X, y)
    assert_allclose(given.alphas_, [100, 4, 0])
    assert given.alpha_[0] == given.alphas_[given.scores_[1].mean(axis=0).argmax()]
    assert_allclose(given.coef_, fastreg.LogisticRegression(alpha=given.alpha_[0]).fit(X, y).coef_)
    for both in fastreg.LogisticRegression(C=2, alpha=2), fastreg.LogisticRegressionCV(Cs=3, alphas=3):
        with pytest.raises(ValueError, match="not both"):
            both.fit(X, y)


@pytest.mark.parametrize(("n", "d"), [(60, 8), (30, 80)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MultiTaskLasso", {"alpha": 0.2}),
        ("MultiTaskElasticNet", {"alpha": 0.2, "fit_intercept": False}),
        ("MultiTaskLassoCV", {"alphas": 6, "eps": 0.05, "cv": 3}),
        ("MultiTaskElasticNetCV", {"alphas": 4, "eps": 0.05, "cv": 3, "l1_ratio": [0.3, 0.9]}),
    ],
)
def test_multi_task_models(name, options, n, d):
    X, y = problem(n, d)
    Y = np.column_stack([y, X[:, 0] - y / 2, np.sin(y)])
    ours, theirs = (getattr(module, name)(**options, **TIGHT).fit(X, Y) for module in (fastreg, linear_model))
    for attribute in {"coef_", "alphas_", "mse_path_", "alpha_", "l1_ratio_"} & vars(theirs).keys():
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-6, err_msg=attribute)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("targets", [1, 2])
def test_path_functions(name, targets):
    X, y = problem(60, 8)
    y = y if targets == 1 else np.column_stack([y, y * y])
    ours, theirs = (getattr(module, name)(X, y, alphas=7, **TIGHT) for module in (fastreg, linear_model))
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-6)


def test_metadata_reach_fit_and_score_through_meta_estimators():
    X, y = problem(120, 4)
    weight, offset, counts = np.linspace(0.1, 3, 120), X[:, 3] / 5, np.round(np.exp(y / 4))

    def search(models):
        ridge = models.Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), ridge)
        return (
            GridSearchCV(pipeline, {"ridge__alpha": [1, 30]})
            .fit(X, y, sample_weight=weight)
            .cv_results_["mean_test_score"]
        )

    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        fastreg.Ridge().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(search(fastreg), search(linear_model))
        assert make_pipeline(StandardScaler(), fastreg.LinearRegression()).fit(X, y).score(X, y) > 0.5
        model = fastreg.GLM("poisson").set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(model, X, counts, params={"offset": offset}, cv=2)
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            cross_val_score(fastreg.Ridge(), X, y, params={"sample_weight": weight})
    model.fit(X[60:], counts[60:], offset=offset[60:])
    assert_allclose(scores[0], model.score(X[:60], counts[:60], offset=offset[:60]))


def test_scikit_learns_filter_catches_our_warning():
    X, y = labelled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", sklearn.exceptions.ConvergenceWarning)
        with pytest.raises(fastreg.ConvergenceWarning) as caught:
            fastreg.LogisticRegression(solver="lbfgs", max_iter=1).fit(X, y)
    assert type(pickle.loads(pickle.dumps(caught.value))) is fastreg.ConvergenceWarning


def test_coefficients_by_hand_and_as_a_sparse_matrix():
    X, y = labelled()
    model = fastreg.LinearRegression()
    model.coef_, model.intercept_ = np.arange(4.0), 2.0
    assert_allclose(model.predict(X), X @ np.arange(4.0) + 2)
    for model in fastreg.LogisticRegression().fit(X, y), fastreg.SGDRegressor().fit(X, y):
        expected, coef = model.predict(X), model.coef_
        assert_allclose(model.sparsify().predict(X), expected)
        assert_array_equal(model.densify().coef_, coef)
    robust = linear_model.RANSACRegressor(fastreg.LinearRegression(), min_samples=10, random_state=0)
    assert_allclose(robust.fit(X, X[:, 0] + 50 * (np.arange(200) < 9)).estimator_.coef_, [1, 0, 0, 0], atol=1e-9)


def test_groups_reach_the_splitter_that_wants_them():
    X, y = fastreg.datasets.make_regression(60, 3)
    groups, splitter = np.arange(60) % 6, GroupKFold(3)
    expected = fastreg.LassoCV(cv=list(splitter.split(X, y, groups))).fit(X, y).mse_path_
    with config_context(enable_metadata_routing=True):
        assert_allclose(make_pipeline(fastreg.LassoCV(cv=splitter)).fit(X, y, groups=groups)[0].mse_path_, expected)
        scores = cross_val_score(fastreg.LinearRegression(), X, y, cv=splitter, params={"groups": groups})
    assert_allclose(scores, cross_val_score(linear_model.LinearRegression(), X, y, cv=splitter, groups=groups))


def test_a_scorer_is_told_of_classes_that_a_fold_lacks():
    X, y = np.arange(6.0)[:, None], np.array(list("aabbcc"))
    options = {"cv": KFold(3), "scoring": "neg_brier_score", "Cs": [1e-9], "use_legacy_attributes": False}
    assert_allclose(fastreg.LogisticRegressionCV(**options).fit(X, y).scores_, -1.5, rtol=1e-6)
