import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse import linalg

import fastreg as fr
from fastreg import TableModel
from fastreg.solvers.absorbed.counting import singletons
from fastreg.solvers.absorbed.factors import Categorical


def panel(workers=120, firms=14, years=6, seed=0, islands=1):
    """Workers on a ring of firms, of which there may be several that no worker links."""
    rng, n = np.random.default_rng(seed), workers * years
    worker, moves = np.arange(n) // years, rng.integers(-2, 3, (workers, years)) * (rng.random((workers, years)) < 0.3)
    firm = (rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)).ravel() % firms + firms * (worker % islands)
    frame = pd.DataFrame({"worker": worker, "firm": firm, "year": np.arange(n) % years, "w": rng.integers(1, 4, n)})
    frame = frame.assign(x=rng.standard_normal(n) + np.sin(firm), z=rng.standard_normal(n))
    f = 0.5 * frame.x - 0.2 * frame.z + np.cos(firm) / 2 + np.sin(worker) / 2
    return frame.assign(
        y=f + rng.standard_normal(n), counts=rng.poisson(np.exp(f - 0.5)), yes=1 * (f + rng.logistic(size=n) > 0)
    )


def indicators(frame, names=("worker", "firm", "year")):
    """x, z, and as many indicators as are independent."""
    every = np.column_stack([pd.get_dummies(frame[name]) for name in names]).astype(float)
    left, values, _ = np.linalg.svd(every, full_matrices=False)
    return np.column_stack([frame.x, frame.z, left[:, values > 1e-9]])


@pytest.mark.parametrize("islands", [1, 3])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("names", [("firm",), ("worker", "firm"), ("worker", "firm", "year")])
def test_least_squares_equals_the_fit_with_indicators(names, cov_type, islands, tmp_path):
    frame = panel(islands=islands)
    frame = frame[frame.groupby("firm").y.transform("size") > 1]
    model = TableModel(fr.LinearRegression(cov_type=cov_type), "y", features=["x", "z"], absorb=names, weight="w").fit(
        frame
    )
    expected = sm.WLS(frame.y, indicators(frame, names), frame.w).fit(cov_type=cov_type)
    model.save(tmp_path / "model.json")
    model, facts = fr.load(tmp_path / "model.json"), model.summary().facts[0]
    assert_allclose([model.coef_, model.stderr_], [expected.params[:2], expected.bse[:2]], rtol=1e-9)
    assert_allclose(model.predict(frame), expected.fittedvalues, atol=1e-8)
    within = sm.WLS(frame.y, indicators(frame, names)[:, 2:], frame.w).fit().ssr
    assert_allclose([facts["R-squared"], facts["within R-squared"]], [expected.rsquared, 1 - expected.ssr / within])
    row = frame.iloc[5]
    assert_allclose(
        sum(model.effects_[name][row[name]] for name in names) + row[["x", "z"]] @ model.coef_,
        expected.fittedvalues.iloc[5],
    )


@pytest.mark.parametrize(
    ("model", "target", "family"),
    [
        (fr.GLM("poisson"), "counts", sm.families.Poisson()),
        (fr.LogisticRegression(C=np.inf), "yes", sm.families.Binomial()),
    ],
    ids=["poisson", "logistic"],
)
def test_levels_with_no_finite_optimum_are_dropped(model, target, family):
    frame = panel(firms=6)
    with pytest.warns(fr.SeparationWarning, match="rows were dropped"):
        found = TableModel(model, formula=f"{target} ~ x + z | worker + firm + year").fit(frame)
    means = frame.groupby("worker")[target].transform("mean")
    kept = frame[(means > 0) & ((means < 1) | (target == "counts"))]
    expected = sm.GLM(kept[target], indicators(kept), family).fit(tol=1e-13)
    assert (found.n_separated_, found.n_rows_) == (len(frame) - len(kept), len(kept))
    assert_allclose([found.coef_.ravel(), found.stderr_.ravel()], [expected.params[:2], expected.bse[:2]], rtol=1e-6)
    predicted = found.predict(frame) if target == "counts" else found.predict_proba(frame)[:, 1]
    assert_allclose(predicted[kept.index], expected.fittedvalues, rtol=1e-6)
    assert not predicted[means == 0].any()


@pytest.mark.parametrize(
    ("formula", "options", "figures"),
    [
        ("y ~ x + z | worker + firm + year", {}, [1.017993133, 0.04398262029]),
        ("y ~ x + z | worker + firm + year", {"cluster": "worker"}, [1.017993133, 0.03718629215]),
        ("y ~ x + z | worker + year", {"cluster": "firm", "weight": "w"}, [1.019503235, 0.04352667063]),
        ("y ~ x + z | worker + firm", {"cluster": ["worker", "firm"]}, [1.022068137, 0.04330365271]),
        ("y ~ x + z", {"cluster": ["worker", "firm"]}, [1.03468487513, 0.04833209448]),
        ("counts ~ x + z | worker + firm", {"cluster": "worker"}, [0.85357757748, 0.06948377292]),
        # Less the factor √((N − 1)/(N − K)), which fixest puts on a GLM's classical errors too.
        ("counts ~ x + z | firm + year", {}, [0.85813719819, 0.07462954797 * (580 / 599) ** 0.5]),
    ],
)
@pytest.mark.filterwarnings("ignore::fastreg.SeparationWarning")
def test_errors_match_fixest(formula, options, figures):
    """The figures are fixest 0.14.2's coefficient of x and its standard error, at its default corrections."""
    model = TableModel(fr.GLM("poisson") if "counts" in formula else None, formula=formula, **options).fit(waves())
    assert_allclose([model.coef_[0], model.stderr_[0]], figures, rtol=1e-6)


def waves():
    """Made without a random generator, whose stream may change. Its last three workers have one row each."""
    k = np.arange(600)
    frame = pd.DataFrame(
        {"worker": np.where(k < 597, k // 6, k), "firm": k * k % 37 % 17, "year": k % 6, "w": 1 + k % 5}
    )
    frame = frame.assign(x=np.sin(1.3 * k * k), z=np.cos(2.1 * k))
    return frame.assign(y=frame.x + np.sin(0.7 * k * k), counts=np.floor(np.exp(frame.x / 2 + np.sin(0.7 * k * k))))


def test_an_absorbed_regressor_singletons_and_new_levels():
    frame = waves().assign(born=lambda frame: 1950 + frame.worker / 3)
    with pytest.warns(fr.RankWarning, match="explain 'born' wholly") as heard:
        model = TableModel(formula="y ~ born + x | worker + year").fit(frame)
    assert len(heard) == 1 and (model.n_singletons_, model.n_rows_) == (3, 597)
    assert np.isnan([model.coef_[0], model.stderr_[0], model.summary().table[0]["coef"]]).all()
    assert_allclose(model.predict(frame)[-3:], frame.y[-3:])
    with pytest.raises(ValueError, match="level '9' in data row 1"):
        model.predict(frame.assign(year=9))
    assert np.isnan(model.set_params(missing="drop").predict(frame.assign(year=9))).all()


@pytest.mark.parametrize("most", [1e11, 0], ids=["factored", "conjugate gradients"])
def test_a_poorly_connected_panel(most, monkeypatch):
    monkeypatch.setattr("fastreg.solvers.absorbed.projection._MOST_FACTOR_WORK", most)
    frame = panel(workers=6000, firms=1600, years=5)
    model = TableModel(formula="y ~ x + z | worker + firm + year").fit(frame)
    columns = [
        sparse.csr_array((np.ones(len(frame)), (frame.index, frame[name]))) for name in ("worker", "firm", "year")
    ]
    Z = sparse.hstack([frame[["x", "z"]].to_numpy(), *columns]).tocsc()
    solve, exact = linalg.factorized((Z.T @ Z + 1e-9 * sparse.eye(Z.shape[1])).tocsc()), np.zeros(Z.shape[1])
    for _ in range(3):
        exact += solve(Z.T @ (frame.y.to_numpy() - Z @ exact))
    assert model.result_.converged
    assert_allclose(model.coef_, exact[:2], rtol=1e-9)
    assert_allclose(model.predict(frame), Z @ exact, atol=1e-6)


def test_a_penalty_leaves_the_effects_free():
    frame = panel()
    model = TableModel(fr.LogisticRegression(C=0.02), formula="yes ~ x + z | firm").fit(frame)
    residuals = frame.yes - model.predict_proba(frame)[:, 1]
    assert_allclose(residuals.groupby(frame.firm).sum(), 0, atol=1e-5)
    assert_allclose(0.02 * residuals @ frame[["x", "z"]], model.coef_[0], atol=1e-6)


def positive_panel():
    """Crossed factors with six or more rows to a level, and no singletons."""
    rng, k = np.random.default_rng(4), np.arange(360)
    frame = pd.DataFrame({"worker": k // 9, "firm": rng.permutation(k % 6), "town": rng.permutation(k % 24)})
    frame = frame.assign(x=rng.uniform(0, 1, 360), z=rng.uniform(0, 1, 360), w=rng.integers(1, 4, 360))
    mean = 3 + frame.x + np.sin(frame.worker) / 2 + frame.firm / 6
    counts = rng.negative_binomial(3, 3 / (3 + mean))
    return frame.assign(y=rng.gamma(9, mean / 9), counts=counts, share=rng.binomial(20, mean / 7) / 20)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize(
    ("family", "link", "target"),
    [
        *((family, link, "y") for family in ("gamma", "inverse_gaussian") for link in ("log", "inverse", "identity")),
        ("inverse_gaussian", "inverse_squared", "y"),
        ("gaussian", "identity", "y"),
        ("gaussian", "log", "y"),
        ("tweedie", "log", "counts"),
        ("poisson", "log", "counts"),
        ("poisson", "sqrt", "counts"),
        ("negative_binomial", "log", "counts"),
        *(("binomial", link, "share") for link in ("logit", "probit", "cloglog")),
    ],
)
def test_absorbing_equals_fitting_the_indicators(family, link, target, cov_type):
    frame, cluster = positive_panel(), "town" if cov_type == "cluster" else None
    absorbed, plain = (
        TableModel(fr.GLM(family, link, cov_type=cov_type, tol=1e-8), formula=text, weight="w", cluster=cluster).fit(
            frame
        )
        for text in (f"{target} ~ x + z | worker + firm", f"{target} ~ x + z + C(worker) + C(firm)")
    )
    assert absorbed.result_.converged
    assert_allclose(absorbed.coef_, plain.coef_[:2], atol=1e-5 * plain.stderr_[0])
    assert_allclose(absorbed.stderr_, plain.stderr_[:2], rtol=1e-5)
    assert_allclose([absorbed.deviance_, absorbed.aic_], [plain.deviance_, plain.aic_], rtol=1e-6)


def test_leverages_of_sparsely_crossed_factors(monkeypatch):
    frame = panel(workers=300, firms=60, years=5)
    frame = frame[frame.groupby("firm").y.transform("size") > 8]
    frame = frame[frame.groupby("worker").y.transform("size") > 1]
    Z = indicators(frame)
    bread = np.linalg.pinv(Z)
    free, residuals = 1 - np.einsum("ij,ji->i", Z, bread), frame.y - Z @ (bread @ frame.y)
    expected = np.linalg.norm(bread[:2] * np.where(free > 1e-9, residuals / np.maximum(free, 1e-9), 0), axis=1)
    model = TableModel(fr.LinearRegression(cov_type="HC3"), formula="y ~ x + z | worker + firm + year")
    for name in "_DENSE_LEVELS", "_MOST_PRODUCTS_PER_ROW", "MOST_LEVERAGE_LEVELS":
        assert_allclose(model.fit(frame).stderr_, expected, rtol=1e-8)
        monkeypatch.setattr(f"fastreg.solvers.absorbed.projection.{name}", 0)
    with pytest.raises(ValueError, match="Use 'HC1'"):
        model.fit(frame)


def test_newey_west_is_refused_on_a_panel():
    with pytest.raises(ValueError, match="one series"):
        TableModel(fr.LinearRegression(cov_type="HAC"), formula="y ~ x | worker").fit(panel())


@pytest.mark.parametrize("far", [-500, -5000])
def test_a_far_row_does_not_hide_convergence(far):
    frame = panel(firms=4)
    frame.loc[0, ["x", "counts"]] = far, 1
    frame["counts"] *= 100
    frame.loc[0, "counts"] = 1
    model = TableModel(fr.GLM("poisson"), formula="counts ~ x | firm").fit(frame)
    residuals = frame.counts - model.predict(frame)
    assert model.result_.converged
    assert_allclose([residuals @ frame.x, *residuals.groupby(frame.firm).sum()], 0, atol=1e-3)


@pytest.mark.parametrize("model", [fr.LinearRegression(), fr.GLM("gamma")], ids=["least squares", "gamma"])
@pytest.mark.parametrize("names", [("worker", "firm"), ("worker", "firm", "year"), ("cohort", "year", "age")])
def test_only_connected_levels_have_a_prediction(model, names, tmp_path):
    frame = panel(islands=3, firms=4)
    frame = frame.assign(y=np.exp(frame.y / 3), cohort=frame.worker % 5, age=frame.year - frame.worker % 5)
    TableModel(model, "y", features=["x", "z"], absorb=names).fit(frame).save(tmp_path / "model.json")
    mixed = frame.assign(**{names[1]: np.random.default_rng(0).permutation(frame[names[1]])})
    old, new = (np.column_stack([pd.get_dummies(rows[name]) for name in names]) * 1.0 for rows in (frame, mixed))
    spanned = np.abs(new - new @ np.linalg.pinv(old, 1e-10) @ old).max(axis=1) < 1e-8
    with pytest.warns(fr.RankWarning, match="No training rows connect"):
        predicted = fr.load(tmp_path / "model.json").predict(mixed)
    assert 0 < spanned.mean() < 1
    assert np.array_equal(np.isfinite(predicted), spanned)


@pytest.mark.parametrize("rows", [60, 40_000])
@pytest.mark.parametrize("kind", ["a level twice", "an empty chunk", "a null level"])
@pytest.mark.parametrize("in_pandas", [False, True])
def test_an_unusual_dictionary_gives_what_its_text_does(rows, kind, in_pandas):
    import pyarrow as pa

    rng, coded = np.random.default_rng(0), pa.DictionaryArray.from_arrays
    codes, x, y = rng.integers(4, size=rows), *rng.standard_normal((2, rows))
    chunks = {
        "a level twice": [coded(codes, list("ebec"))],
        "an empty chunk": [coded(part, list("abcd")) for part in (codes[:9], codes[:0], codes[9:])],
        "a null level": [coded(codes[:30], list("abcd")), coded(codes[30:], ["d", None, "a", "e"])],
    }
    column = pa.chunked_array(chunks[kind])
    table, plain = (pa.table({"x": x, "y": y, "g": g}) for g in (column, column.to_pylist()))
    found, expected = (
        TableModel(formula="y ~ x | g", cluster="g", missing="drop").fit(each)
        for each in (table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table, plain)
    )
    assert_allclose([found.coef_, found.stderr_], [expected.coef_, expected.stderr_], rtol=1e-10)


@given(st.integers(0, 999), st.booleans())
def test_singletons_go_until_none_is_left(seed, counted):
    rng = np.random.default_rng(seed)
    factors = [Categorical(rng.integers(size, size=40, dtype=np.int32), size) for size in (25, 15, 4)]
    weight = rng.choice([0.0, 1.0, 1.0, 1.0, 2.0], 40)
    left = weight.copy() if counted else np.sign(weight)
    for _ in range(40):
        for factor in factors:
            left[np.bincount(factor.codes, left)[factor.codes] == 1] = 0.0
    found = singletons(factors, weight, weight if counted else None)
    for occupancy, expected in zip(found, (weight, weight * (left > 0)), strict=True):
        assert occupancy.weight.tolist() == expected.tolist()
        for factor, in_use in zip(factors, occupancy.in_use, strict=True):
            assert np.flatnonzero(in_use).tolist() == sorted(set(factor.codes[expected > 0]))


@pytest.mark.parametrize(
    "model",
    [
        fr.LinearRegression(),
        fr.GLM("poisson"),
        fr.GLM("gaussian", cov_type="HC1"),
        fr.LogisticRegression(C=np.inf),
        fr.LogisticRegression(C=np.inf, class_weight={0: 1, 1: 3}),
    ],
)
@pytest.mark.filterwarnings("ignore::fastreg.SeparationWarning")
def test_dropped_rows_leave_no_trace_in_a_summary(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.r_[np.arange(200) % 5, 7, 8], "x": rng.standard_normal(202)})
    frame["y"] = np.r_[rng.integers(2, size=200), 1, 1]
    found, expected = (
        TableModel(model, formula="y ~ x | g").fit(rows).model_.summary() for rows in (frame, frame[:200])
    )
    assert str(found) == str(expected)
