import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model

from fastreg import ElasticNet, LinearRegression, LinearSVC, LogisticRegression, SGDClassifier, SGDRegressor, datasets
from fastreg.problem.rows import Rows
from fastreg.solvers.sgd import solve
from fastreg.solvers.sgd.order import Order, run_length
from tests.hostile import timestamps
from tests.reference import chunked, labelled, mse, problem, tall


@pytest.mark.parametrize("name", ["housing", "california", "flights"])
@pytest.mark.parametrize("order", ["given", "feature", "y"])
def test_defaults_on_raw_sorted_rows(name, order):
    X, y = datasets.load_housing(include_b=True) if name == "housing" else tall(name)
    rows = np.argsort({"given": np.arange(len(y)), "feature": X[:, 0], "y": y}[order])
    assert mse(SGDRegressor().fit(X[rows], y[rows]), X, y) <= 1.01 * mse(LinearRegression().fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("penalty", "share"), [("l2", 0), ("l1", 1), ("elasticnet", 0.5)])
def test_penalties_reach_the_exact_objective(form, penalty, share):
    (X, y), weight = problem(2000, 12), np.linspace(0, 2, 2000)

    def objective(model):
        w = model.coef_
        return np.average((model.predict(X) - y) ** 2, weights=weight) / 2 + 0.1 * (
            share * np.abs(w).sum() + (1 - share) * w @ w / 2
        )

    model = SGDRegressor(penalty=penalty, alpha=0.1, l1_ratio=0.5).fit(form(X), y, weight)
    assert objective(model) <= 1.005 * objective(ElasticNet(0.1, l1_ratio=share).fit(X, y, weight))
    assert (model.coef_ == 0).any() == (share > 0)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_classifier_reaches_the_exact_objective(form, loss):
    X, y = labelled(2000, 8)
    exact = LogisticRegression(C=0.05) if loss == "log_loss" else LinearSVC(loss="hinge", C=0.05)

    def objective(model):
        margin = (2 * y - 1) * model.decision_function(X)
        return np.mean(np.logaddexp(0, -margin) if loss == "log_loss" else np.maximum(0, 1 - margin)) + 0.005 * np.sum(
            model.coef_**2
        )

    assert objective(SGDClassifier(loss, alpha=0.01).fit(form(X), y)) <= 1.005 * objective(exact.fit(X, y))


def test_a_batch_steps_on_its_mean_gradient_at_the_scheduled_rate():
    X, y = problem(200, 3)
    X, y, w = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), np.zeros(3)
    for t in range(4):
        w = w - 0.05 * (2 / (2 + t)) ** 0.75 * X.T @ (X @ w - y) / 200
    model = SGDRegressor(alpha=0, batch_size=200, eta0=0.05, tau=2, power_t=0.75, average=False, max_iter=4, tol=None)
    assert_allclose(model.fit(X, y).coef_, w, rtol=1e-10)


def test_rows_of_weight_zero_change_nothing():
    (X, y), weight = problem(500), np.arange(500) % 3
    kept = weight > 0
    assert_array_equal(SGDRegressor().fit(X, y, weight).coef_, SGDRegressor().fit(X[kept], y[kept], weight[kept]).coef_)


def test_seeds():
    first, again, other = (SGDRegressor(random_state=seed).fit(*problem(500)).coef_ for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("count", [5, 4097, 30_030])
def test_an_epoch_visits_each_row_once(count):
    for seed in range(20):
        _, runs, stride, origin = Order.of(count, 1, seed)
        assert_array_equal(np.sort((stride * np.arange(runs) + origin) % runs), np.arange(count))


@pytest.mark.parametrize("order", ["shuffled", "by y", "by x", "by weight", "a rare group"])
def test_only_shuffled_rows_fill_a_batch_from_one_place(order):
    X, y = problem(200_003)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    if order == "a rare group":
        X[:, 1] = np.arange(len(y)) // 100 == 1
    keys = {"by y": y, "by x": X[:, 2], "by weight": weight}
    rows = np.argsort(keys[order]) if order in keys else slice(None)
    X, y, weight = X[rows], y[rows], weight[rows]
    assert (run_length(Rows(X, y, weight, None, 1), 32) == 32) == (order == "shuffled")
    best = mse(LinearRegression().fit(X, y, weight), X, y)
    assert mse(SGDRegressor(alpha=0).fit(X, y, weight), X, y) <= 1.002 * best


@pytest.mark.parametrize("kind", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_indicators_of_rows_sorted_by_group(kind):
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_normal((30_000, 5)), np.eye(50)[np.sort(rng.integers(50, size=30_000)), 1:]]
    y = X @ rng.standard_normal(54) + rng.standard_normal(len(X))
    best, model = mse(LinearRegression().fit(X, y), X, y), SGDRegressor(alpha=0).fit(kind(X), y)
    assert mse(model, X, y) <= 1.002 * best
    assert model.n_iter_ <= 8
    assert mse(SGDRegressor(alpha=0, shuffle=False, max_iter=64, tol=None).fit(kind(X), y), X, y) <= np.var(y)


@pytest.mark.parametrize("size", [20, 1000])
def test_partial_fit_and_streams_on_raw_columns(size):
    X, y = problem(20_000)
    X, model = X * [1e4, 1, 1e-2, 1] + [0, 1e6, 0, 0], SGDRegressor(alpha=0)
    for k in range(0, len(y), size):
        model.partial_fit(X[k : k + size], y[k : k + size])
    best = mse(LinearRegression().fit(X, y), X, y)
    assert mse(model, X, y) <= 1.01 * best
    assert mse(SGDRegressor(alpha=0).fit(chunked(X, y, size=50 * size)), X, y) <= 1.01 * best


def test_a_rate_too_large_is_named():
    with pytest.raises(ValueError, match="eta0=1000 is too large"):
        SGDRegressor(learning_rate="constant", eta0=1000, batch_size=32).fit(*problem(5000, 2))


def test_a_constant_rate_follows_drift():
    (X, y), model = problem(2000), SGDRegressor(learning_rate="constant")
    for target in y, y, y, -y:
        model.partial_fit(X, target)
    assert_allclose(model.coef_, LinearRegression().fit(X, -y).coef_, atol=0.2)


def test_heavier_weights_are_a_lighter_penalty():
    X, y = problem(500)
    assert_allclose(
        SGDRegressor(alpha=1.0).fit(X, y, np.full(500, 8.0)).coef_, SGDRegressor(alpha=1 / 8).fit(X, y).coef_
    )


def test_progress_watched_on_a_sample_is_certified_on_all_rows(monkeypatch):
    monkeypatch.setattr(solve, "_SAMPLED_VALUES", 0)
    monkeypatch.setattr(solve, "_SAMPLED_ROWS", 0)
    rng = np.random.default_rng(0)
    duration = rng.standard_normal(61 * 1000) * (np.arange(61 * 1000) % 61 > 0)  # the sample sees none of it
    X = np.column_stack([rng.standard_normal((duration.size, 3)), timestamps(rng, duration)])
    y = X[:, 0] + duration + rng.standard_normal(duration.size)
    model = SGDRegressor(alpha=0).fit(X, y)
    assert (model.result_.converged, model.result_.certificate.kind) == (True, "newton_decrement")
    assert mse(model, X, y) <= 1.002 * mse(LinearRegression().fit(X, y), X, y)


REGRESSION_LOSSES = {
    "huber": lambda r: np.where(r <= 0.5, r * r / 2, 0.5 * r - 0.125),
    "epsilon_insensitive": lambda r: np.maximum(r - 0.5, 0),
    "squared_epsilon_insensitive": lambda r: np.maximum(r - 0.5, 0) ** 2,
}


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("loss", [*REGRESSION_LOSSES, "modified_huber"])
def test_the_other_losses_reach_their_optimum(loss, alpha, form):
    X, y = problem(600, 3)
    y = y + 50 + np.random.default_rng(0).standard_t(2, len(y))
    labels = y > np.median(y)

    def objective(x):
        scores = X @ x[:-1] + x[-1]
        short = 1 - (2 * labels - 1) * scores
        margins = np.where(short > 2, 4 * (short - 1), np.maximum(short, 0) ** 2)
        losses = margins if loss == "modified_huber" else REGRESSION_LOSSES[loss](np.abs(y - scores))
        return losses.mean() + alpha * x[:-1] @ x[:-1] / 2

    if loss == "modified_huber":
        model = SGDClassifier(loss, alpha=alpha).fit(form(X), labels)
    else:
        model = SGDRegressor(loss, alpha=alpha, epsilon=0.5).fit(form(X), y)
    found = np.append(model.coef_, model.intercept_)
    best = optimize.minimize(objective, found, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10}).fun
    assert model.result_.converged
    assert objective(found) <= 1.002 * best


@pytest.mark.parametrize("classes", [2, 4])
def test_modified_hubers_probabilities_are_scikit_learns(classes):
    X, y = labelled(300, 4, classes=classes)
    ours, theirs = SGDClassifier("modified_huber").fit(X, y), linear_model.SGDClassifier("modified_huber").fit(X, y)
    theirs.coef_, theirs.intercept_ = ours.coef_, ours.intercept_
    assert_allclose(ours.predict_proba(3 * X), theirs.predict_proba(3 * X), atol=1e-12)


def test_fit_starts_from_coef_init():
    X, y = problem(500)
    model = SGDRegressor(alpha=0, eta0=1e-9, max_iter=1, tol=None)
    model.fit(X, y, coef_init=[1, 2, 3, 4], intercept_init=5)
    assert_allclose([*model.coef_, *model.intercept_], [1, 2, 3, 4, 5], atol=1e-5)
    with pytest.raises(ValueError, match="coef_init does not match"):
        model.fit(X, y, coef_init=[1, 2])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_that_are_read_in_place_give_the_same_steps_as_copied_ones(dtype):
    """Past the rows that are summed in full, a batch from one run of contiguous rows skips the panel."""
    rng = np.random.default_rng(0)
    X, coef = (rng.standard_normal((70_003, 11)) + 50).astype(dtype), np.arange(11.0)
    y = X @ coef + rng.standard_normal(len(X))
    in_place, copied = (SGDRegressor(alpha=0, tol=None, max_iter=2).fit(each, y) for each in (X, np.asfortranarray(X)))
    assert_allclose(in_place.coef_, copied.coef_, rtol=1e-12)
    assert_allclose(in_place.coef_, coef, atol=0.02)
