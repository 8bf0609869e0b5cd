import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

import fastreg as fr
from fastreg.runtime.estimator import clone
from fastreg.solvers.leave_one_out import _left_vectors
from tests.reference import chunked, exact_ridge, labelled, problem

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


def data(case, n=40, d=4):
    X, y = problem(n, d, noise=1e-7 if case == "nearly exact" else 0.5)
    if case == "outlier":
        X[7, 1], y[11] = 1e7, 1e7
    return X, y, np.linspace(0.2, 3, n) if case == "weights" else None


def refitted(model, X, y, weight, splits):
    weight = np.ones(len(y)) if weight is None else weight
    fits = ((clone(model).fit(X[train], y[train], weight[train]), held) for train, held in splits)
    return np.array([np.average((one.predict(X[held]) - y[held]) ** 2, weights=weight[held]) for one, held in fits])


CASES = ["plain", "weights", "outlier", "nearly exact"]
MODELS = [
    fr.LinearRegression(), fr.Ridge(2.0), fr.Ridge(2.0, fit_intercept=False), fr.Ridge(2.0, standardize=True),
    fr.Lasso(0.05, standardize=True, tol=1e-12), fr.BasisRegression(fr.Polynomial(2), fr.Ridge()),
    fr.BasisRegression(fr.Basis(["identity", "sin"])),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    "cv", [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(2), "loo"], ids=["folds", "given", "loo"]
)
def test_fast_routes_equal_refitting(case, model, cv):
    X, y, weight = data(case)
    expected = refitted(model, X, y, weight, (KFold(len(y)) if cv == "loo" else cv).split(X))
    assert_allclose(
        fr.cross_validate(model, X, y, weight, cv=cv).errors[0], expected, rtol=1e-4 if case == "nearly exact" else 1e-7
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shape", [(40, 4), (15, 70)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_cv_estimators_equal_refitting(case, shape, form):
    X, y, weight = data(case, *shape)
    ridge = fr.RidgeCV([1e-3, 1.0], store_cv_results=True).fit(form(X), y, weight)
    expected = np.column_stack(
        [refitted(fr.Ridge(alpha), X, y, weight, KFold(len(y)).split(X)) for alpha in ridge.alphas]
    )
    assert_allclose(ridge.cv_results_, expected * (1 if weight is None else weight[:, None]), rtol=1e-5)
    lasso = fr.LassoCV(alphas=[1e5, 1e4] if case == "outlier" else [0.3, 0.01], cv=3, tol=1e-12).fit(form(X), y, weight)
    assert_allclose(
        lasso.mse_path_,
        [refitted(fr.Lasso(alpha, tol=1e-12), X, y, weight, KFold(3).split(X)) for alpha in lasso.alphas_],
        rtol=1e-5,
    )


@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_a_row_of_leverage_one_is_refitted():
    X, y = problem(30)
    X[:, 0] = np.arange(30) == 4
    expected = refitted(fr.LinearRegression(), X, y, None, KFold(30).split(X))
    assert_allclose(fr.cross_validate(fr.LinearRegression(), X, y, cv="loo").errors[0], expected, rtol=1e-8)


def test_a_stream_is_read_once_and_equals_refitting():
    (X, y), calls = problem(300), []
    rows = fr.stream(lambda: calls.append(1) or chunked(X, y).make_chunks())
    found = fr.select(fr.Ridge(), rows, grid={"alpha": [0.1, 1, 10]})
    assert len(calls) == 1
    refit = fr.cross_validate(fr.Ridge(), rows, grid={"alpha": [0.1, 1, 10]}, metric=lambda a, b: np.mean((a - b) ** 2))
    assert_allclose(found.errors, refit.errors, rtol=1e-10)
    assert_allclose(found.stderr, found.errors[found.best_index].std(ddof=1) / np.sqrt(10))


def test_select_over_degree_and_alpha():
    rng = np.random.default_rng(1)
    X = rng.uniform(-2, 2, (200, 1))
    y = X[:, 0] ** 3 - 2 * X[:, 0] + 0.3 * rng.standard_normal(200)
    model, grid = (fr.BasisRegression(fr.Polynomial(), fr.Ridge()), {"degree": range(1, 8), "alpha": [1e-3, 0.1, 10]})
    best, simple = (fr.select(model, X, y, grid=grid, rule=rule) for rule in ("best", "one_se"))
    assert best.mean == min(row["mean"] for row in best.table) <= simple.mean <= best.mean + best.stderr
    assert simple.best_params["degree"] == 3
    assert simple.best_model.score(X, y) > 0.9


def test_edges_warn():
    with pytest.warns(fr.ConvergenceWarning, match="alpha, 100, is at the edge"):
        fr.select(fr.Ridge(), *problem(), grid={"alpha": [100, 1000]})


def test_validation_sets_custom_metrics_and_other_libraries():
    X, y = problem(100)
    held = fr.cross_validate(
        fr.Ridge(), X[:70], y[:70], validation=(X[70:], y[70:]), metric=lambda a, b: np.abs(a - b).max()
    )
    assert held.mean == pytest.approx(np.abs(fr.Ridge().fit(X[:70], y[:70]).predict(X[70:]) - y[70:]).max())
    tree, groups = DecisionTreeRegressor(random_state=0), np.arange(100) // 10
    assert_allclose(
        fr.cross_validate(tree, X, y, cv=GroupKFold(5), groups=groups).errors[0],
        refitted(tree, X, y, None, GroupKFold(5).split(X, y, groups)),
    )


def test_groups_do_not_leak():
    X, y = problem(30)
    twins = X.repeat(4, axis=0), y.repeat(4)
    tree = DecisionTreeRegressor(random_state=0)
    assert (
        fr.cross_validate(tree, *twins).mean
        < 0.01
        < fr.cross_validate(tree, *twins, groups=np.arange(30).repeat(4)).mean
    )


def test_classifiers_are_scored_by_log_loss():
    X, y = labelled(classes=3)
    splits = list(KFold(3).split(X))
    expected = [
        -fr.LogisticRegression().fit(X[a], y[a]).predict_log_proba(X[b])[np.arange(b.size), y[b]].mean()
        for a, b in splits
    ]
    assert_allclose(fr.cross_validate(fr.LogisticRegression(), X, y, cv=splits, metric="log_loss").errors[0], expected)


def test_splits_are_disjoint_seeded_grouped_and_stratified():
    X, y = np.arange(1000)[:, None], np.arange(1000) % 10 == 0
    parts = fr.split(X, y)
    assert [len(part.y) for part in parts] == [800, 100, 100]
    assert_array_equal(np.sort(np.concatenate([part.X[:, 0] for part in parts])), np.arange(1000))
    assert_array_equal(parts[2].rows, fr.split(X, y)[2].rows)
    assert set(parts[2].rows) != set(fr.split(X, y, random_state=1)[2].rows)
    assert [part.y.sum() for part in fr.split(X, y, stratify=y)] == [80, 10, 10]
    train, test = fr.split(X, y, (0.7, 0.3), groups=X[:, 0] // 7)
    assert not set(train.rows // 7) & set(test.rows // 7)
    with pytest.raises(ValueError, match="fractions"):
        fr.split(X, y, (0.5, 0.2))


def test_a_stream_that_reshuffles_cannot_leak():
    (X, y), rng = problem(), np.random.default_rng(0)
    rows = fr.stream(lambda: [(X[order], y[order]) for order in [rng.permutation(60)]])
    with pytest.raises(ValueError, match="another order"):
        fr.cross_validate(fr.Ridge(), rows, metric="mae")


def test_bases_that_print_alike_are_told_apart():
    X = np.random.default_rng(0).standard_normal((60, 1100))
    grid = {"basis": [fr.Basis(columns=np.delete(np.arange(1100), k)) for k in (500, 600)]}
    without, within = fr.cross_validate(fr.BasisRegression(model=fr.Lasso(0.1)), X, X[:, 500], grid=grid, cv=3).table
    assert without["mean"] > 10 * within["mean"]


def test_select_keeps_clustered_errors_and_fills_in_defaults():
    (X, y), groups = problem(100), np.arange(100) // 5
    model = fr.BasisRegression(model=fr.LinearRegression(cov_type="cluster"))
    found = fr.select(model, X, y, grid={"degree": [1]}, groups=groups).best_model
    assert_allclose(found.tvalues_, model.model.fit(X, y, groups=groups).tvalues_)


def test_a_class_in_one_fold_warns_under_log_loss():
    X, y = labelled(120)
    y[0] = 2
    with pytest.warns(UserWarning, match="class 2 lie in one fold"):
        fr.cross_validate(fr.LogisticRegression(), X, y, metric="log_loss")


def test_no_refit_averages_each_folds_best():
    X, y = labelled(120)
    options = {"Cs": [0.01, 1.0, 100.0], "cv": 3, "scoring": "neg_log_loss", "refit": False, "tol": 1e-10}
    ours = fr.LogisticRegressionCV(**options).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(l1_ratios=[0.0], use_legacy_attributes=True, **options).fit(X, y)
    assert_allclose(
        np.r_[ours.coef_[0], ours.intercept_, ours.C_], np.r_[theirs.coef_[0], theirs.intercept_, theirs.C_], atol=1e-5
    )


def test_an_alpha_for_each_target():
    X, y = problem(40, 12)
    Y, alphas = np.column_stack([y, y + 9 * np.cos(np.arange(40) ** 2)]), np.geomspace(1e-3, 1e5, 9)
    ours, theirs = (each.RidgeCV(alphas, alpha_per_target=True).fit(X, Y) for each in (fr, linear_model))
    assert ours.alpha_[0] < ours.alpha_[1]
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])
    assert_allclose(ours.coef_, theirs.coef_)


@pytest.mark.parametrize("shape", [(14, 6), (8, 12)])
@pytest.mark.parametrize("decades", [0, 2, 4, 9], ids=["squares", "squares, at their limit", "SVD", "Jacobi"])
def test_leave_one_out_keeps_its_digits_in_any_units(shape, decades):
    X, y = problem(*shape)
    X[:, ::2] *= 10.0**decades
    model = fr.RidgeCV([0.5, 20.0], store_cv_results=True).fit(X, y)
    for row in 0, 5:
        coef, intercept = exact_ridge(np.delete(X, row, axis=0), np.delete(y, row), 0.5)
        assert model.cv_results_[row, 0] == pytest.approx((y[row] - X[row] @ coef - intercept) ** 2, rel=1e-8)


def test_jacobis_singular_values_keep_their_scale_near_overflow():
    matrix = np.array([[1.0, 1.0, 1.0, 0.9], [1.0, 1.0, 1.0, 1.0]])
    with np.errstate(over="ignore"):
        assert _left_vectors(matrix * 0.85e308, 0.0)[1][1] / 0.85e308 == pytest.approx(np.linalg.svd(matrix)[1][1])
