import warnings

import dask.array as da
import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import linear_model, metrics

import fastreg as fr
from fastreg.problem.losses.binomial import Binomial
from fastreg.problem.losses.links import LINKS
from fastreg.problem.losses.tweedie import Tweedie
from fastreg.solvers import plan
from tests.reference import chunked, peak_bytes, shared, violation

F, L = sm.families, sm.families.links
THEIR_LINKS = {
    "log": L.Log, "identity": L.Identity, "inverse": L.InversePower, "inverse_squared": L.InverseSquared,
    "sqrt": L.Sqrt, "logit": L.Logit, "probit": L.Probit, "cloglog": L.CLogLog,
}  # fmt: skip
THEIR_FAMILIES = {
    "gaussian": F.Gaussian, "binomial": F.Binomial, "poisson": F.Poisson, "gamma": F.Gamma,
    "inverse_gaussian": F.InverseGaussian, "tweedie": lambda link: F.Tweedie(link, 1.5),
    "negative_binomial": lambda link: F.NegativeBinomial(link, 1 / 2.5),
}  # fmt: skip
PAIRS = [
    *(("gaussian", link) for link in ("identity", "log", "inverse")),
    *(("binomial", link) for link in ("logit", "probit", "cloglog")),
    *(("poisson", link) for link in ("log", "identity", "sqrt")),
    *(("gamma", link) for link in ("log", "inverse", "identity")),
    *(("inverse_gaussian", link) for link in ("log", "inverse_squared")),
    ("tweedie", "log"),
    ("negative_binomial", "log"),
]


def sample(family, link="log", n=400, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.uniform(-1, 1, (n, d)) * (rng.random((n, d)) < 0.8), rng.uniform(0, 0.2, n)
    weight = rng.integers(1, 6, n).astype(float)
    mean = LINKS[link].mean(X[:, :3] @ [0.4, -0.3, 0.2] + offset + (0.0 if family == "binomial" else 1.5))
    draws = {
        "gaussian": lambda: mean + 0.1 * rng.standard_normal(n),
        "binomial": lambda: rng.binomial(weight.astype(int), mean) / weight,
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: mean * rng.gamma(5, 0.2, n),
        "inverse_gaussian": lambda: rng.wald(mean, 20),
        "tweedie": lambda: rng.gamma(rng.poisson(mean / 3), 3),
        "negative_binomial": lambda: rng.poisson(mean * rng.gamma(2.5, 0.4, n)),
    }
    return X, draws[family]().astype(float), weight, offset


def glm(family, link=None, **options):
    return fr.GLM(family, link, theta=2.5 if family == "negative_binomial" else None, **options)


def theirs(family, link, X, y, weight=None, offset=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = sm.GLM(y, sm.add_constant(X), THEIR_FAMILIES[family](THEIR_LINKS[link]()), offset, var_weights=weight)
        return model.fit(tol=1e-13, tol_criterion="params", **options)


@pytest.mark.parametrize(("family", "link"), PAIRS)
@pytest.mark.parametrize("form", ["dense", "sparse", "stream"])
def test_every_family_and_link_matches_statsmodels(family, link, form):
    X, y, weight, offset = sample(family, link)
    model, expected = glm(family, link), theirs(family, link, X, y, weight, offset)
    if form == "stream":
        model.fit(fr.stream(lambda: ((X[k::3], y[k::3], weight[k::3], None, offset[k::3]) for k in range(3))))
    else:
        model.fit(sparse.csr_array(X) if form == "sparse" else X, y, weight, offset=offset)
    assert_allclose(np.r_[model.intercept_, model.coef_], expected.params, rtol=1e-7)
    assert_allclose(model.cov_, expected.cov_params(), rtol=1e-5, atol=1e-12)
    assert_allclose([model.deviance_, model.dispersion_], [expected.deviance, expected.scale], rtol=1e-7)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_allclose(model.null_deviance_, expected.null_deviance, rtol=1e-6)
    trials = np.column_stack([y, 1 - y]) * weight[:, None]
    assert_allclose(
        model.aic_, (theirs(family, link, X, trials, None, offset) if family == "binomial" else expected).aic
    )
    # statsmodels' intervals of the mean always use z, so the level is the one at which z equals our t.
    tail = stats.norm.sf(stats.t.isf(0.025, expected.df_resid)) if expected.scale != 1 else 0.025
    bounds = expected.get_prediction(sm.add_constant(X)[:5], offset=offset[:5]).conf_int(alpha=2 * tail)
    assert_allclose(model.predict_interval(X[:5], offset=offset[:5]), np.sort(bounds, axis=1).T, rtol=1e-6)


@pytest.mark.parametrize(("family", "link"), PAIRS)
@pytest.mark.parametrize("cov_type", ["HC0", "cluster", "HAC"])
def test_robust_errors_match_statsmodels(family, link, cov_type):
    X, y, weight, offset = sample(family, link)
    given = {"cluster": {"groups": np.arange(400) % 23}, "HAC": {"maxlags": 3}}.get(cov_type, {})
    model = glm(family, link, cov_type=cov_type, maxlags=given.get("maxlags"))
    model.fit(X, y, weight, offset=offset, groups=given.get("groups"))
    expected = theirs(family, link, X, y, weight, offset, cov_type=cov_type, cov_kwds=given)
    assert_allclose(np.r_[model.intercept_stderr_, model.stderr_], expected.bse, rtol=2e-5)


def test_motor_claims_match_statsmodels():
    table = pd.read_parquet(shared("tables/belgian_motor.parquet"))
    X = pd.get_dummies(table[["ageph", "bm", "power", "coverage", "fuel"]], drop_first=True).to_numpy(float)
    claimed, exposure = table.nclaims.to_numpy() > 0, np.log(table.expo.to_numpy())
    for family, parts in (
        ("poisson", (X, table.nclaims.to_numpy(float), None, exposure)),
        (
            "gamma",
            (
                X[claimed],
                (table.amount / table.nclaims)[claimed].to_numpy(),
                table.nclaims[claimed].to_numpy(float),
                None,
            ),
        ),
    ):
        model, expected = glm(family).fit(*parts[:3], offset=parts[3]), theirs(family, "log", *parts, maxiter=25)
        assert_allclose(model.coef_, expected.params[1:], rtol=1e-6)
        assert_allclose([*model.stderr_, model.deviance_], [*expected.bse[1:], expected.deviance], rtol=1e-6)


def test_theta_is_estimated():
    X, y, _, offset = sample("negative_binomial", n=40_000)
    expected = sm.NegativeBinomial(y, sm.add_constant(X), offset=offset).fit(method="newton", disp=0, tol=1e-12)
    model = fr.GLM("negative_binomial", tol=1e-7).fit(X, y, offset=offset)
    assert_allclose([*model.coef_, 1 / model.theta_, model.aic_], [*expected.params[1:], expected.aic], rtol=1e-6)
    with pytest.warns(fr.ConvergenceWarning, match="no more than Poisson"):
        fr.GLM("negative_binomial").fit(X[:300], 3 + np.arange(300) % 2)


@pytest.mark.parametrize(
    ("name", "options"),
    [("Poisson", {}), ("Gamma", {"alpha": 0.1}), ("Tweedie", {}), ("Tweedie", {"power": 1.3, "fit_intercept": False})],
)
def test_scikit_learns_regressors(name, options):
    X, y, weight, _ = sample("gamma")
    ours = getattr(fr, f"{name}Regressor")(**options).fit(X, y, weight)
    expected = getattr(linear_model, f"{name}Regressor")(**options, tol=1e-12, solver="newton-cholesky").fit(
        X, y, weight
    )
    assert_allclose(ours.predict(X), expected.predict(X), rtol=1e-6)
    assert_allclose(ours.score(X, y, weight), expected.score(X, y, weight), rtol=1e-6)


@pytest.mark.parametrize("route", [plan.Route.PASSES, plan.Route.COLUMNS])
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_a_path_meets_its_optimality_conditions(family, route):
    X, y, weight, offset = sample(family, n=120, d=150)
    power = {"poisson": 1, "gamma": 2, "tweedie": 1.5}[family]
    with plan.forced(route):
        path = fr.regularization_path(
            glm(family, l1_ratio=0.9, tol=1e-7), X, y, weight, alphas=20, eps=0.02, offset=offset
        )
    assert not path.coefs[0].any() and path.coefs[1].any() and path.converged.all()
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        mean = np.exp(X @ coef + intercept + offset)
        slopes = weight * (mean - y) * mean ** (1 - power) / weight.sum()
        assert violation(slopes @ X + 0.1 * alpha * coef, coef, 0.9 * alpha) < 1e-3 * alpha


def test_offsets_follow_their_rows_through_folds_and_dask():
    X, y, _, offset = sample("poisson")
    splits, model = (
        [(np.arange(400)[np.arange(400) % 3 != k], np.arange(k, 400, 3)) for k in range(3)],
        glm("poisson", alpha=0.01),
    )
    expected = [
        metrics.mean_poisson_deviance(
            y[held], model.fit(X[on], y[on], offset=offset[on]).predict(X[held], offset=offset[held])
        )
        for on, held in splits
    ]
    found = fr.cross_validate(model, X, y, offset=offset, cv=splits)
    assert found.metric == "deviance"
    assert_allclose(found.errors[0], expected, rtol=1e-5)
    lazy, shifted = da.from_array(X, chunks=(90, 3)), da.from_array(offset, chunks=150)
    predicted = model.fit(X, y, offset=offset).predict(X, offset=offset)
    assert_allclose(
        model.fit(lazy, da.from_array(y), offset=shifted).predict(lazy, offset=shifted), predicted, rtol=1e-6
    )
    assert_allclose(fr.evaluate(model, X, y, offset=offset)["deviance"], model.deviance_ / 400)
    assert fr.select(glm("poisson", l1_ratio=1.0), X, y, offset=offset, cv=3, rule="one_se").best_model.coef_.any()


def test_logistic_regression_takes_an_offset_and_clusters():
    X, y, _, offset = sample("binomial", "logit")
    y, groups = y > 0.5, np.arange(400) // 10
    model = fr.LogisticRegression(C=np.inf, cov_type="cluster").fit(X, y, offset=5 * offset, groups=groups)
    expected = theirs(
        "binomial", "logit", X, 1.0 * y, None, 5 * offset, cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert_allclose([model.coef_[0], model.stderr_[0]], [expected.params[1:], expected.bse[1:]], rtol=1e-6)
    assert_allclose(model.predict_proba(X, offset=5 * offset)[:, 1], expected.fittedvalues, rtol=1e-7)
    assert_allclose(model.summary().facts[0]["null deviance"], expected.null_deviance, rtol=1e-7)


def test_an_offset_is_never_ignored(tmp_path):
    X, y, _, offset = sample("poisson")
    glm("poisson").fit(X, y, offset=offset).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="fitted with an offset"):
        fr.load(tmp_path / "model.json").predict(X)
    with pytest.raises(ValueError, match="takes no offset"):
        fr.Ridge().fit(fr.stream(lambda: [(X, y, None, None, offset)]))
    with pytest.raises(ValueError, match="takes no offset"):
        fr.cross_validate(fr.Lasso(), X, y, offset=offset)
    with pytest.raises(ValueError, match="two classes"):
        fr.LogisticRegression().fit(X, y % 3, offset=offset)


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("gamma", 0), ("binomial", 2), ("tweedie", -0.5)])
def test_a_target_out_of_range_is_named(family, value):
    X, y = sample("gamma")[0], np.full(400, 0.5)
    y[[31, 77]] = value
    for parts in (X, y), (chunked(X, y),):
        with pytest.raises(ValueError, match="row 31"):
            glm(family).fit(*parts)


@pytest.mark.parametrize("family", ["poisson", "tweedie", "negative_binomial", "binomial"])
def test_a_level_with_only_zeros_is_named(family):
    X, y, _, _ = sample(family, "logit" if family == "binomial" else "log")
    frame = pd.DataFrame(X, columns=list("abc")).assign(rare=np.arange(400) < 6)
    with pytest.warns(fr.SeparationWarning, match="columns involved are 'rare'\\."):
        assert not glm(family).fit(frame, y * ~frame.rare).result_.converged


def test_steps_that_overflow_are_shortened():
    X, y, _, _ = sample("poisson", n=30_000)
    X[4, 0], y[4], y[11] = 3000.0, 0, 1e7
    model = glm("poisson").fit(X, y)
    assert model.result_.converged
    assert_allclose((model.predict(X) - y) @ X / y.sum(), 0, atol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_timestamps_keep_their_errors(family):
    X, y, _, _ = sample(family)
    start = 1.7e9 + np.round(3e7 * X[:, 1])
    raw, plain = (np.column_stack([start, start * shift + np.round(300 * X[:, 0])]) for shift in (1, 0))
    found, expected = glm(family).fit(raw, y), glm(family).fit(plain, y)
    assert_allclose([found.coef_[1], found.stderr_[1]], [expected.coef_[1], expected.stderr_[1]], rtol=1e-5)


def test_exp_and_log_are_right_to_a_few_units_in_the_last_place():
    f, y = np.linspace(-690, 700, 1501), np.geomspace(1e-300, 1e300, 1500)
    with mpmath.workdps(40):
        exact, logs = [float(mpmath.exp(x)) for x in f], [float(x * mpmath.log(x) - x + 1) for x in map(mpmath.mpf, y)]
    assert_allclose(Tweedie(1.0).terms(0 * f, f[:, None])[0], exact, rtol=4 * 2.0**-52)
    assert_allclose(Tweedie(1.0).terms(y, np.zeros((1500, 1)))[0], logs, rtol=16 * 2.0**-52)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_binomial_tails_keep_their_digits(link):
    f = np.array([-300, -40, -34, -8, -1, 0.3, 3, 6])
    chance = {
        "logit": lambda x: 1 / (1 + mpmath.exp(-x)),
        "probit": mpmath.ncdf,
        "cloglog": lambda x: -mpmath.expm1(-mpmath.exp(x)),
    }
    with mpmath.workdps(250):
        exact = [[float(mpmath.diff(lambda x: -mpmath.log(chance[link](x)), x, k)) for x in f] for k in range(3)]
    assert_allclose([np.ravel(each) for each in Binomial(LINKS[link]).terms(np.ones(8), f[:, None])], exact, rtol=1e-9)


def test_a_tall_fit_copies_nothing():
    X, y, _, offset = sample("gamma", n=200_000, d=100)
    model = glm("gamma").fit(X[:5000], y[:5000])
    assert peak_bytes(lambda: model.fit(X, y, offset=offset)) < 0.05 * X.nbytes


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_level_of_successes_alone_is_noticed(link):
    rng, sure = np.random.default_rng(0), np.arange(600) < 150
    x = rng.normal(size=600)
    y = 1.0 * (x + rng.normal(size=600) > 0)
    with pytest.warns(fr.SeparationWarning):
        model = fr.GLM("binomial", link).fit(np.column_stack([x, sure]), np.maximum(y, sure))
    assert_allclose(model.stderr_, [*fr.GLM("binomial", link).fit(x[150:, None], y[150:]).stderr_, np.nan], rtol=1e-4)
