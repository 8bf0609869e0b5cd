import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg import TableModel
from fastreg.design.levels import Levels, Term
from fastreg.problem.rows import Rows
from fastreg.runtime.estimator import clone
from tests.reference import nist


def table(n=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, n), "z": rng.standard_normal(n), "my size": rng.random(n) + 0.5})
    frame = frame.assign(
        g=rng.choice(list("abcd"), n), h=rng.integers(3, size=n), many=rng.integers(60, size=n).astype(str)
    )
    mean = np.exp(0.1 * frame.x + 0.2 * frame.z * (frame.g == "b") + 0.1 * frame.h)
    return frame.assign(y=mean * rng.gamma(9, 1 / 9, n), counts=rng.poisson(mean * frame["my size"]))


@pytest.mark.parametrize(
    ("formula", "theirs"),
    [
        *((text, text) for text in (
            "np.log(y) ~ x * C(g) + z", "y ~ 0 + g + C(h) + x:g", "y ~ g:C(h) + x:z", "y ~ g / x - 1",
            "y ~ h + C(h):z + I(x > 4)", "y ~ bs(x, df=6) + center(z):g", "y ~ C(many) + z:C(many) + x",
            "y ~ C(g, Treatment('c')) + Q('my size')",
        )),
        ("sqrt(y) ~ (x + z + g)^2 - x:z", "np.sqrt(y) ~ (x + z + g)**2 - x:z"),
        ("y ~ poly(x, 3) + I(z^2) + log(`my size`)", "y ~ x + I(x**2) + I(x**3) + I(z**2) + np.log(Q('my size'))"),
        ("y ~ . - many - counts - `my size`", "y ~ x + z + g + h"),
        ("y ~ ns(x, knots=c(3, 6), lower_bound=1, upper_bound=9)",
         "y ~ 0 + cr(x, knots=[3, 6], lower_bound=1, upper_bound=9)"),
    ],
)  # fmt: skip
def test_formulas_match_statsmodels(formula, theirs, tmp_path):
    frame, new = table(), table(40, 1).assign(x=np.linspace(2, 8, 40))
    model, expected = TableModel(formula=formula).fit(frame), smf.ols(theirs, frame).fit()
    assert model.coef_.size + model.model_.fit_intercept == expected.params.size
    model.save(tmp_path / "model.json")
    new.to_csv(tmp_path / "new.csv", index=False)
    loaded = fr.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(tmp_path / "new.csv"), expected.predict(new), atol=1e-9)
    assert_allclose(loaded.predict_interval(new), expected.get_prediction(new).conf_int(obs=True).T, atol=1e-8)


def test_terms_are_named_and_a_baseline_is_chosen():
    model = TableModel(formula="y ~ x * C(g, ref='c') + poly(z, 2)").fit(table())
    assert model.term_names_.tolist() == [
        "x",
        "g=a",
        "g=b",
        "g=d",
        "poly(z, 2)[1]",
        "poly(z, 2)[2]",
        "x:g=a",
        "x:g=b",
        "x:g=d",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lgo(x)", "'lgo'.*Did you mean 'log'"),
        ("y ~ x + mnay", "'mnay'.*Did you mean 'many'"),
        ("y ~ I(__import__('os').getcwd())", "cannot be read"),
        ("y ~ I([v for v in x])", "cannot be read"),
        ("y ~ log(z)", r"log\(z\) is not a finite number in data row"),
        ("y ~ log(g)", "holds text"),
        ("y ~ C(g, ref='e')", "no level 'e'"),
        ("x + z", "left side"),
        ("y ~ (x + z)^0.5", "whole power"),
        ("y ~ x +", "cannot be read"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(ValueError, match=message):
        TableModel(formula=formula).fit(table())


def test_certified_digits_survive_a_formula():
    X, y, certified, _ = nist("Wampler5")
    model = TableModel(formula="y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)").fit(pd.DataFrame({"x": X[:, 0], "y": y}))
    assert_allclose(model.coef_, certified[1:], rtol=1e-13)


@pytest.mark.parametrize(
    "model",
    [fr.LinearRegression(cov_type="HC1"), fr.Lasso(0.01), fr.GLM("gamma"),
     fr.PoissonRegressor(alpha=0.01, l1_ratio=1, tol=1e-8), fr.HuberRegressor(), fr.QuantileRegressor(alpha=1e-3),
     fr.Ridge(solver="lbfgs"), fr.GroupLasso(alpha=0.01), fr.RidgeCV([1e-2, 30, 1e5])],
    ids=repr,
)  # fmt: skip
def test_levels_give_what_indicators_give(model):
    frame = table()
    codes = frame.many.to_numpy(np.int32) - 1
    design = Levels(
        [
            Term(values=frame.x.to_numpy() + 1e4),
            Term(codes, width=59),
            Term(frame.h.to_numpy(np.int32), frame.z.to_numpy(), 3),
        ],
        600,
    )
    plain = np.column_stack(
        [frame.x + 1e4, codes[:, None] == np.arange(59), np.eye(3)[frame.h] * frame[["z"]].to_numpy()]
    )
    found = clone(model).fit(Rows.validate(design, frame.y))
    assert_allclose(found.predict(design), clone(model).fit(plain, frame.y).predict(plain), atol=1e-4)


def test_a_large_file_streams_its_levels_and_exposures(tmp_path, monkeypatch):
    frame = table(9000)
    frame.to_parquet(tmp_path / "t.parquet")
    model = TableModel(fr.GLM("poisson"), formula="counts ~ C(many) + bs(x, 4)", exposure="my size", cluster=["g", "h"])
    with pytest.warns(UserWarning, match="negative eigenvalues"):
        whole = clone(model).fit(frame)
        monkeypatch.setattr("fastreg.models.tables.training.IN_MEMORY_VALUES", 100)
        monkeypatch.setattr("fastreg.sources.tables.batches._BATCH_VALUES", 100)
        model.fit(tmp_path / "t.parquet")
    assert_allclose([model.coef_, model.stderr_], [whole.coef_, whole.stderr_], rtol=1e-5, atol=1e-9)
    expected = smf.glm(
        "counts ~ C(many) + bs(x, df=4)", frame, exposure=frame["my size"], family=sm.families.Poisson()
    ).fit()
    assert_allclose(model.predict(frame), expected.fittedvalues, rtol=1e-7)
    frame.loc[5, "my size"] = 0
    with pytest.raises(ValueError, match="not positive in data row 6"):
        model.fit(frame)


def test_a_factors_levels_form_a_group():
    model = TableModel(fr.GroupLasso(alpha=0.03), "y", features=["x", "many", "h"], categorical=["many", "h"]).fit(
        table()
    )
    assert model.model_.groups == [0, *[1] * 60, 2, 2, 2]
    assert not model.coef_[1:61].any() and model.coef_[61:].all()


def test_tests_effects_and_diagnostics_match_statsmodels():
    frame = table()
    model, expected = TableModel(formula="y ~ g + x + z").fit(frame), smf.ols("y ~ g + x + z", frame).fit()
    assert_allclose(model.cov_, expected.cov_params())
    found, wanted = model.wald_test("g=b = g=c, 2*x - z = 0.3"), expected.f_test("g[T.b] = g[T.c], 2*x - z = 0.3")
    assert_allclose([found.statistic, found.pvalue, found.df], [wanted.fvalue, wanted.pvalue, 2])
    assert_allclose(model.wald_test(np.eye(6)[1:]).statistic, expected.fvalue)
    rows, influence = model.diagnostics(frame), expected.get_influence()
    assert_allclose(
        [rows.leverage, rows.cooks_distance, rows.studentized_residuals],
        [influence.hat_matrix_diag, influence.cooks_distance[0], influence.resid_studentized_external],
    )
    assert_allclose(rows.vif, np.diag(np.linalg.inv(np.corrcoef(expected.model.exog[:, 1:].T))))
    with pytest.raises(ValueError, match="Did you mean 'g=b'"):
        model.wald_test("g=bb = 0")
    assert fr.compare({"a": model}).table[9]["a"] == f"{model.coef_[3]:.4f}"


@pytest.mark.parametrize("classes", [2, 3])
def test_marginal_effects_match_statsmodels(classes):
    frame = table().assign(label=lambda frame: np.minimum(frame.counts // 2, classes - 1))
    X, model = frame[["x", "z"]], fr.LogisticRegression(C=np.inf, cov_type="HC0")
    fit = (sm.Logit if classes == 2 else sm.MNLogit)(frame.label, sm.add_constant(X)).fit(disp=0, cov_type="HC0")
    expected = fit.get_margeff()
    for found in (
        model.fit(X, frame.label).marginal_effects(X),
        TableModel(model, formula="label ~ I(2 * x) + z").fit(frame).marginal_effects(frame),
    ):
        assert_allclose([found.effects, found.stderr], [expected.margeff.T, expected.margeff_se.T], rtol=1e-5)


def test_two_way_clusters_and_newey_west_match_statsmodels():
    frame = table()
    X, ways = frame[["x", "z"]], np.column_stack([frame.many.astype(int), np.arange(600) // 10])
    plain = sm.OLS(frame.y, sm.add_constant(X))
    model = fr.LinearRegression(cov_type="cluster").fit(X, frame.y, groups=ways)
    expected = plain.fit(cov_type="cluster", cov_kwds={"groups": ways, "use_correction": False})
    assert_allclose(model.cov_, expected.cov_params() * 60 / 59 * 599 / 597)
    chunks = fr.stream(lambda: ((X[k : k + 4], frame.y[k : k + 4]) for k in range(0, 600, 4)))
    expected = plain.fit(cov_type="HAC", cov_kwds={"maxlags": 6})
    assert_allclose(fr.LinearRegression(cov_type="HAC", maxlags=6).fit(chunks).cov_, expected.cov_params())
