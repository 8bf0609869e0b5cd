"""Cox's model against its definition, on every route; and what it refuses."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr
from fastreg import CoxRegression, TableModel
from fastreg.problem.losses.cox import Cox
from fastreg.solvers import plan
from fastreg.solvers.plan import Route, StartFrom
from fastreg.sources.opening import open_survival
from tests import survival
from tests.reference import chunked, peak_bytes
from tests.survival import RiskSets, survival_times


def study(n=80, d=3, seed=0, **kinds):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.7)
    return X, survival_times(rng, X[:, :2] @ [0.8, -0.5], **kinds)


def as_table(X, y):
    return pd.DataFrame(np.c_[X[:, :3], y[:, -2:]], columns=["a", "b", "c", "t", "e"]).assign(
        g=list("uv") * (len(y) // 2)
    )


ANY_STUDY = {
    "seed": st.integers(0, 10_000),
    "n": st.sampled_from([1, 2, 7, 40, 300]),
    "late": st.booleans(),
    "tied": st.booleans(),
    "n_strata": st.sampled_from([1, 2, 20]),
}


@settings(max_examples=120)
@given(**ANY_STUDY, ties=st.sampled_from(["efron", "breslow"]), spread=st.sampled_from([1, 20, 2000]))
def test_the_loss_and_its_derivatives_at_any_scores(seed, n, late, tied, n_strata, ties, spread):
    """Under late entry, scores far apart leave a running sum with none of its digits."""
    (X, y), rng = study(n, 2, seed, late=late, ties=tied), np.random.default_rng(seed)
    weight, strata = np.append(1.0, rng.choice([0, 0.3, 1, 5], n - 1)), rng.integers(n_strata, size=n)
    scores, data = spread * rng.standard_normal(n), open_survival(X, y, weight, strata=strata)
    loss, truth = Cox(data, efron=ties == "efron"), RiskSets(y, weight, strata, ties)
    value, slopes = loss.on_all_rows(scores)
    root = truth.hessian_root(scores, X).astype(float)
    assert_allclose(value, float(truth.loss(scores) - truth.saturated), rtol=1e-11, atol=1e-10)
    assert_allclose(slopes, truth.slopes(scores).astype(float), atol=1e-9)
    assert_allclose(loss.swept_hessian(data, np.zeros(2)), root.T @ root, atol=1e-8)
    assert_allclose(X.T @ loss.times_hessian(X[:, 0]), root.T @ root[:, 0], atol=1e-8)


def test_a_sweep_that_must_often_sum_afresh_gets_the_room():
    """Each row that leaves takes nearly all the risk with it."""
    n = 300
    y = np.column_stack([np.arange(n), np.full(n, n + 1.0), np.zeros(n)])
    y = np.vstack([y, np.column_stack([np.arange(n), np.arange(n) + 0.5, np.ones(n)])])
    scores = np.tile(10.0 * np.arange(n), 2)
    loss, truth = Cox(open_survival(np.zeros((2 * n, 1)), y, None), efron=True), RiskSets(y)
    value, slopes = loss.on_all_rows(scores)
    assert loss._tape.codes[-1] > 10 * loss.steps.codes.size
    assert_allclose(value, float(truth.loss(scores) - truth.saturated), rtol=1e-11)
    assert_allclose(slopes, truth.slopes(scores).astype(float), atol=1e-9)


@given(**ANY_STUDY)
def test_the_concordance_counts_every_pair(seed, n, late, tied, n_strata):
    (X, y), rng = study(n, 2, seed, late=late, ties=tied), np.random.default_rng(seed)
    weight, strata, model = rng.choice([0, 0.3, 1], n), rng.integers(n_strata, size=n), CoxRegression().fit(*study(d=2))
    assume((expected := survival.concordance(y, model.predict(X), weight, strata)) is not None)
    assert_allclose(model.score(X, y, weight, strata=strata), expected)
    assert_allclose(fr.evaluate(model, X, y, weight, strata=strata, n_resamples=2)["concordance"], expected)


SMOOTH = [(Route.NEWTON, start) for start in (StartFrom.NULL, StartFrom.SCALES, StartFrom.KERNEL)]
COLUMNS = [(Route.COLUMNS, StartFrom.NULL), (Route.COLUMNS, StartFrom.ALL_COLUMNS)]
ROUTES = [
    *((0.0, 0.0, 5, route) for route in SMOOTH),
    *((0.02, 0.0, d, route) for d in (5, 90) for route in SMOOTH + COLUMNS),
    *((0.02, share, d, route) for share in (0.5, 1) for d in (5, 90) for route in [*COLUMNS, (Route.PASSES,)]),
]


@pytest.mark.parametrize(("alpha", "share", "d", "route"), ROUTES)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_every_route_reaches_the_optimum(alpha, share, d, route, form, monkeypatch):
    (X, y), weight, strata = study(70, d, late=True, ties=True), np.linspace(0, 2, 70), np.arange(70) % 2
    offset, chosen, choose = np.cos(np.arange(70)), [], plan.choose
    monkeypatch.setattr(plan, "choose", lambda *args, **named: chosen.append(choose(*args, **named)) or chosen[-1])
    with plan.forced(*route):
        model = CoxRegression(alpha, share, tol=1e-7).fit(form(X), y, weight, strata=strata, offset=offset)
    assert chosen[0][: len(route)] == route
    w = model.coef_
    gradient = RiskSets(y, weight, strata).slopes(X @ w + offset) @ X / weight.sum() + alpha * (1 - share) * w
    assert np.all(np.where(w != 0, abs(gradient + alpha * share * np.sign(w)), abs(gradient) - alpha * share) < 1e-6)


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "bfgs", "gd", "cd"])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_named_solvers(solver, alpha):
    X, y = study(ties=True)
    model, expected = CoxRegression(alpha, solver=solver, tol=1e-6).fit(X, y), CoxRegression(alpha).fit(X, y)
    assert_allclose(
        [model.coef_, getattr(model, "stderr_", model.coef_)],
        [expected.coef_, getattr(expected, "stderr_", expected.coef_)],
        atol=1e-4,
    )


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csc_array, pd.DataFrame, np.float32])
def test_large_data_start_from_a_sample_and_take_the_hessian_in_blocks(form):
    """Strata that repeat one study have its estimates, with smaller errors."""
    (X, y), copies = study(101, late=True, ties=True), 600
    X = X.astype(np.float32).astype(float)
    order = np.random.default_rng(0).permutation(101 * copies)
    large = CoxRegression(cov_type="HC0").fit(form(X[order % 101]), y[order % 101], strata=order // 101)
    small = CoxRegression(cov_type="HC0").fit(X, y)
    assert_allclose([large.coef_, large.stderr_ * copies**0.5], [small.coef_, small.stderr_], rtol=1e-6)


@pytest.mark.parametrize(("late", "vectors"), [(False, 16), (True, 24)])
def test_memory_is_a_few_vectors(late, vectors):
    X, y = study(200_000, 40, late=late)
    assert peak_bytes(lambda: CoxRegression().fit(X, y)) < vectors * X[:, 0].nbytes


def test_raw_columns():
    X, y = study(200, late=True)
    plain, mix = CoxRegression(cov_type="HC1").fit(X, y), np.array([[3e7, 3e7, 0], [0, 300, 0], [0, 0, 1e-9]])
    raw = CoxRegression(cov_type="HC1").fit(stamps := X @ mix + [1.7e9, 1.7e9, 5], y)
    assert_allclose(mix @ raw.coef_, plain.coef_, rtol=1e-4)
    assert_allclose(raw.tvalues_[1:], plain.tvalues_[1:], rtol=1e-4)
    assert_allclose(raw.predict_survival(stamps, [0.5, 2]), plain.predict_survival(X, [0.5, 2]), atol=1e-5)


@pytest.mark.parametrize("late", [False, True])
def test_one_huge_value_that_has_the_first_event_changes_nothing(late):
    X, y = study(late=late)
    first = [*[-1.0] * late, y[:, -2].min() / 2, 1]
    model = CoxRegression().fit(np.vstack([X, [1e7, 0, 0]]), np.vstack([y, first]))
    assert_allclose([model.coef_, model.stderr_], [(plain := CoxRegression().fit(X, y)).coef_, plain.stderr_], 1e-5)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_survival_curves(ties):
    (X, y), strata = study(late=True, ties=True), np.array(["u", "v"])[np.arange(80) % 2]
    model, times = CoxRegression(ties=ties).fit(X, y, strata=strata), [-5, 1, 2.5, 3, 1e9]
    sets, scores = RiskSets(y, None, strata, ties), X @ model.coef_
    expected = [[sets.survival(scores, scores[i], time, strata[i]) for time in times] for i in range(3)]
    assert_allclose(model.predict(X), scores)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_survival(X[:3], times, strata=strata[:3]), expected)
    assert_allclose(model.predict_survival(X[:1], times, strata="u"), expected[:1])
    for given_strata, message in (None, "needs strata="), (["u", "w"], "'w' at row 1, which the fit never saw"):
        with pytest.raises(ValueError, match=message):
            model.predict_survival(X[:2], times, strata=given_strata)
    ax = fr.plot.survival(model, X[:2], labels=["one", "$two"], strata=strata[:2])
    assert_allclose([line.get_ydata()[-1] for line in ax.lines], np.array(expected)[:2, -1])
    plt.close("all")


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
def test_frequency_weights_are_repeated_rows(ties, cov_type):
    (X, y), counts = study(late=True, ties=True), np.arange(80) % 4
    rows, groups = np.repeat(np.arange(80), counts), np.arange(80) % 9 if cov_type == "cluster" else None
    model = CoxRegression(ties=ties, cov_type=cov_type, weight_type="frequency").fit(X, y, counts, groups=groups)
    repeated = CoxRegression(ties=ties, cov_type=cov_type).fit(
        X[rows], y[rows], groups=groups if groups is None else groups[rows]
    )
    assert_allclose([model.coef_, model.stderr_], [repeated.coef_, repeated.stderr_], rtol=1e-6)
    for name, fact in repeated.summary().facts[0].items():
        assert model.summary().facts[0][name] == (fact if isinstance(fact, str) else pytest.approx(fact, rel=1e-4))
    tests = model.proportional_hazards_test(X, y, counts), repeated.proportional_hazards_test(X[rows], y[rows])
    assert_allclose(*(test.table.column("statistic") for test in tests), rtol=1e-5)


def test_a_row_may_be_split_in_time():
    X, y = study(ties=True)
    halves = np.vstack([np.c_[-np.ones(80), y[:, 0] / 2, np.zeros(80)], np.c_[y[:, 0] / 2, y]])
    split = CoxRegression(cov_type="cluster").fit(np.vstack([X, X]), halves, groups=np.arange(160) % 80)
    whole = CoxRegression(cov_type="HC0").fit(X, np.rec.fromarrays([y[:, 1] > 0, y[:, 0]], names="died,days"))
    assert_allclose([split.coef_, split.stderr_], [whole.coef_, whole.stderr_], rtol=1e-6)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("kind", ["no events", "the first events", "the order of all"])
def test_no_finite_maximum(kind, late):
    X, y = study(late=late)
    column = {
        "no events": (y[:, -1] == 0) & (np.arange(80) % 3 == 0),
        "the first events": y[:, -2] <= np.sort(y[:, -2])[9],
        "the order of all": -y[:, -2],
    }[kind]
    with pytest.warns(fr.SeparationWarning, match="no finite maximum.*'rare'"):
        model = CoxRegression().fit(pd.DataFrame(X).add_prefix("x").assign(rare=column), y)
    assert not model.result_.converged
    if kind != "the order of all":
        limit = (
            CoxRegression().fit(X[~column], y[~column])
            if kind == "no events"
            else CoxRegression().fit(X, y, strata=column)
        )
        assert_allclose([model.coef_[:3], model.stderr_[:3]], [limit.coef_, limit.stderr_], rtol=1e-4)
        assert np.isnan(model.stderr_[3])


@pytest.mark.parametrize("kind", ["constant", "of the stratum", "a sum", "a sum within strata", "never at risk"])
def test_columns_that_the_risk_sets_do_not_determine(kind):
    (X, y), strata = study(), np.arange(80) % 3
    y[1] = -1.0, 0
    column = {
        "constant": np.full(80, 0.1),
        "of the stratum": 1.7e9 + 0.1 * strata,
        "a sum": X[:, 1] + X[:, 2],
        "a sum within strata": X[:, 1] + X[:, 2] + strata,
        "never at risk": np.arange(80) == 1,
    }[kind]
    with pytest.warns(fr.RankWarning):
        model = CoxRegression().fit(np.c_[X, column], y, strata=strata)
    plain = CoxRegression().fit(X, y, strata=strata)
    assert_allclose(
        [model.coef_[0], model.stderr_[0], model.aic_], [plain.coef_[0], plain.stderr_[0], plain.aic_], 1e-6
    )
    assert np.isnan(model.stderr_[3])


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ((5, 1), np.nan, r"a time that is not finite \(nan\) at row 5"),
        ((6, 0), -np.inf, "not finite .* at row 6"),
        ((7, 0), 1e3, r"a start \(1000\) that is not before its stop .* at row 7"),
        ((8, 2), 2, "an event that is not 0 or 1 .* at row 8"),
        ((slice(None), 2), 0, "no events"),
    ],
)
def test_bad_times_are_named_and_leave_the_model(place, value, message):
    X, y = study(late=True)
    before = (model := CoxRegression().fit(X, y)).coef_.copy()
    y[place] = value
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert_array_equal(model.coef_, before)


def test_other_refusals():
    X, y = study()
    model, table, holed = CoxRegression().fit(X, y), as_table(X, y), np.where(np.arange(80)[:, None] == 9, np.nan, X)
    for call, message in [
        (lambda: CoxRegression().fit(chunked(X, y)), "rows in memory.*at risk"),
        (lambda: CoxRegression().fit(da.from_array(X), da.from_array(y)), "rows in memory"),
        (lambda: fr.select(CoxRegression(), chunked(X, y)), "rows in memory"),
        (lambda: CoxRegression().fit(holed, y), "row 9"),
        (lambda: CoxRegression(0.1, 1).fit(holed, y), "row 9"),
        (lambda: CoxRegression().fit(X, y[:, 0]), r"\(time, event\)"),
        (lambda: CoxRegression().fit(X, y, strata=[1, 2]), "strata has 2"),
        (lambda: CoxRegression(cov_type="HC3").fit(X, y), "cov_type"),
        (lambda: model.proportional_hazards_test(X[:40], y[:40]), "not the rows of the fit"),
        (lambda: model.marginal_effects(X), "no mean"),
        (lambda: model.diagnostics(X, y), "no mean"),
        (lambda: fr.fit_by(CoxRegression(), X, y, by=table.g), "strata"),
        (lambda: fr.select(fr.Ridge(), X, y[:, 0], strata=table.g), "strata are for CoxRegression"),
        (lambda: TableModel(CoxRegression(), target="t").fit(table[["t", "a"]]), r"Surv\(\) go together"),
        (lambda: TableModel(fr.Ridge(), formula="Surv(t, e) ~ a").fit(table), r"Surv\(\) go together"),
        (lambda: TableModel(formula="Surv(t, e + 1) ~ a").fit(table), "status == 2.*data row 1"),
        (lambda: TableModel(formula="Surv(t) ~ a").fit(table), "must be Surv"),
        (lambda: TableModel(formula="Surv(time=t, event=a) ~ a").fit(table), "in order, without names"),
        (lambda: TableModel(formula="Surv(t, e) ~ a | g").fit(table), r"strata\(g\)"),
        (lambda: TableModel(formula="Surv(t, e) ~ a:strata(g)").fit(table), "a term of its own"),
        (lambda: TableModel(formula="t ~ a + strata(g)").fit(table), "for a survival model"),
    ]:
        with pytest.raises((ValueError, AttributeError), match=message):
            call()


def test_cross_validation_adds_the_held_rows_to_the_risk_sets():
    (X, y), strata, folds = study(ties=True), np.arange(80) % 2, np.arange(80) // 20
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(4)]
    model, deviances, concordances = CoxRegression(0.05, 1, tol=1e-9), [], []
    for train, held in splits:
        scores = model.fit(X[train], y[train], strata=strata[train]).predict(X)
        whole, part = RiskSets(y, None, strata), RiskSets(y[train], None, strata[train])
        deviances.append((whole.loss(scores) - whole.saturated - part.loss(scores[train]) + part.saturated) / 10)
        concordances.append(survival.concordance(y[held], scores[held], np.ones(20), strata[held]))
    for metric, expected in (None, deviances), ("concordance", concordances):
        found = fr.cross_validate(model, sparse.csr_array(X), y, cv=splits, strata=strata, metric=metric)
        in_table = TableModel(model, formula="Surv(t, e) ~ . + strata(g)")
        assert_allclose(found.errors[0], np.array(expected, float), rtol=1e-6)
        assert_allclose(
            fr.cross_validate(in_table, as_table(X, y), cv=splits, metric=metric).errors, found.errors, 1e-6
        )


@pytest.mark.parametrize(
    "options", [{}, {"metric": "concordance", "cv": 3}, {"cv": "loo", "grid": {"alpha": [0.01, 0.08, 1]}}]
)
def test_select_finds_the_true_columns(options):
    X, y = study(120, 40)
    assert fr.select(CoxRegression(l1_ratio=1), X, y, **options).best_model.coef_[:2].all()
    assert GridSearchCV(CoxRegression(l1_ratio=1), {"alpha": [9, 0.05]}).fit(X, y).best_params_ == {"alpha": 0.05}


def test_a_table_with_gaps_several_strata_and_no_terms():
    X, y = study(ties=True)
    table = as_table(X, y).assign(h=np.arange(80) // 40, outcome=np.where(y[:, 1], "died", "left"))
    table.loc[3, "g"] = None
    model = TableModel(formula="Surv(t, outcome == 'died') ~ 0 + a + b + strata(g, h)", missing="drop").fit(table)
    kept, labels = np.arange(80) != 3, np.arange(80) % 2 + 2 * table.h.to_numpy()
    expected = CoxRegression().fit(X[kept, :2], y[kept], strata=labels[kept])
    curves = model.predict_survival(table[["a", "b", "g", "h"]], [1, 4])
    assert_allclose(curves[kept], expected.predict_survival(X[kept, :2], [1, 4], strata=labels[kept]))
    assert np.isnan(curves[3]).all()
    assert_allclose(model.predict(table[["a", "b"]]), X[:, :2] @ expected.coef_)
    null = TableModel(formula="Surv(t, e) ~ 1").fit(table)
    assert_allclose(null.log_likelihood_, -float(RiskSets(y).loss(np.zeros(80))))
    assert_allclose(null.predict_survival(table[:1], 2), RiskSets(y).survival(np.zeros(80), 0, 2))


@pytest.mark.parametrize("seed", [0, 1, 92])
def test_the_time_itself_as_a_column_has_no_finite_estimate(seed):
    rng = np.random.default_rng(seed)
    time, event = np.ceil(rng.exponential(100, 150)), rng.random(150) < 0.8
    with pytest.warns(fr.SeparationWarning, match="involved are 1"):
        assert not CoxRegression().fit(np.c_[rng.normal(size=150), time], np.c_[time, event]).result_.converged


def test_strata_of_any_type_are_saved_routed_and_required(tmp_path):
    (X, y), strata = study(), pd.Series([(k % 2, "a") for k in range(80)])
    CoxRegression().fit(X, y, strata=strata).save(tmp_path / "model.json")
    model, numbered = fr.load(tmp_path / "model.json"), CoxRegression().fit(X, y, strata=np.arange(80) % 2)
    assert_allclose(
        model.predict_survival(X, [1], strata=strata), numbered.predict_survival(X, [1], strata=np.arange(80) % 2)
    )
    for judge in model.score, lambda *data: fr.evaluate(model, *data):
        with pytest.raises(ValueError, match="needs strata="):
            judge(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = CoxRegression().set_fit_request(strata=True).set_score_request(strata=True)
        everyone = [(np.arange(80),) * 2]
        search = GridSearchCV(routed, {"alpha": [0.0]}, cv=everyone).fit(X, y, strata=np.arange(80) % 2)
    assert search.best_score_ == model.score(X, y, strata=strata)


def test_the_scale_of_sampling_weights_does_not_move_the_test_of_hazards():
    (X, y), weight = study(), np.linspace(0.5, 2, 80)
    tests = (
        CoxRegression(cov_type="HC0").fit(X, y, w).proportional_hazards_test(X, y, w) for w in (weight, 99 * weight)
    )
    assert_allclose(*(test.to_frame().p for test in tests), rtol=1e-5)


def test_a_table_with_missing_clusters_and_new_strata():
    X, y = study()
    frame = pd.DataFrame({"a": X[:, 0], "t": y[:, 0], "e": y[:, 1], "s": list("uv") * 40, "id": [None, *range(79)]})
    model = TableModel(formula="Surv(t, e) ~ a + strata(s)", cluster="id", missing="drop").fit(frame)
    assert model.proportional_hazards_test(frame).table == model.proportional_hazards_test(frame[1:]).table
    assert np.isnan(model.predict_survival(frame[:2].assign(s=["u", "new"]), [1])).tolist() == [[False], [True]]
    with pytest.raises(ValueError, match="no terms"):
        TableModel(formula="Surv(t, e) ~ 1").fit(frame).proportional_hazards_test(frame)


def test_a_pipeline_is_judged_by_concordance():
    X, y = study()
    piped = make_pipeline(StandardScaler(), CoxRegression())
    assert_allclose(*(fr.cross_validate(one, X, y, cv=3, metric="concordance").mean for one in (piped, piped[-1])))
    assert_allclose(fr.evaluate(piped.fit(X, y), X, y).table[0]["value"], piped.score(X, y))
