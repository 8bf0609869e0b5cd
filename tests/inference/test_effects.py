import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg import TableModel
from fastreg.design.functions import FUNCTIONS
from fastreg.models.base.wrapper import innermost
from fastreg.sources.formula import derivatives, expressions


def survey(n=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0.2, 1.2, n), "z": rng.normal(size=n), "kids": rng.poisson(0.8, n)})
    frame = frame.assign(g=rng.choice(list("abc"), n), years=rng.uniform(1, 3, n), w=rng.integers(0, 3, n))
    score = frame.x + frame.z / 3 - (frame.kids > 0) + (frame.g == "b") / 2
    works, claims = 1 * (score + rng.normal(size=n) > 0), rng.poisson(np.exp(score))
    return frame.assign(y=score + rng.normal(size=n), works=works, claims=claims)


def rows_of(model, frame):
    return {row["term"]: row for row in model.marginal_effects(frame).table}


def by_differences(model, frame, change, weights=None):
    """The mean of `change` in the predictions, and its error from differences in the coefficients."""
    linear = innermost(model)
    start = np.append(linear.intercept_, linear.coef_)

    def at(point):
        linear.intercept_, linear.coef_ = point[0], point[1:]
        return np.average(change(lambda **columns: model.predict(frame.assign(**columns))), weights=weights)

    steps = np.diag(1e-4 * np.sqrt(linear.cov_.diagonal()))
    gradient = np.array([at(start + step) - at(start - step) for step in steps]) / (2 * steps.diagonal())
    return at(start), np.sqrt(gradient @ linear.cov_ @ gradient)


def slope_in(frame, name, step=1e-4):
    return lambda predict: (predict(**{name: frame[name] + step}) - predict(**{name: frame[name] - step})) / (2 * step)


def test_every_operation_has_a_derivative_or_is_a_step():
    assert {*expressions.OPERATIONS, "cut"} == derivatives._STEPS | set(derivatives._PARTIALS)


@pytest.mark.parametrize(
    "right",
    [
        *(f"{name}(x)" for name in [*FUNCTIONS, "expm1", "arcsinh", "scale", "center"]),
        "I(x^z) + I(-x / (3 + x * x) - z)",
        "pmax(x, 0.7) + sqrt(pmin(x, 0.9)) + minimum(z, x)",
        "poly(x, 3) * g",
        "poly(log(x), 2, raw=TRUE):poly(z, 2) + x:I(z > 0)",
        "bs(x, df=5) + ns(x * z, df=3)",
        "z + offset(log(x))",
    ],
)
def test_slopes_follow_the_formula(right):
    frame = survey()
    model = TableModel(fr.GLM("poisson"), formula=f"claims ~ {right}", weight="w").fit(frame)
    found = rows_of(model, frame)["x"]
    expected = by_differences(model, frame, slope_in(frame, "x", 1e-5), frame.w)
    assert_allclose([found["effect"], found["stderr"]], expected, rtol=1e-5, atol=1e-9)


def test_the_slope_includes_an_exposure():
    frame = survey()
    model = TableModel(fr.GLM("poisson"), formula="claims ~ years", exposure="years").fit(frame)
    expected = np.mean(model.predict(frame) * (model.coef_[0] + 1 / frame.years))
    assert_allclose(model.marginal_effects(frame).effects, [expected], rtol=1e-12)


def test_a_logarithm_of_a_column_that_spans_many_decades():
    frame = survey().assign(sales=lambda frame: np.exp(8 + 4 * frame.z))
    model = TableModel(formula="y ~ log(sales)").fit(frame)
    found = model.marginal_effects(frame)
    assert_allclose([found.effects, found.stderr], np.mean(1 / frame.sales) * np.array([model.coef_, model.stderr_]))


@pytest.mark.parametrize("term", ["I(kids > 0)", "floor(kids / 2) + kids", "sign(kids)", "I(kids % 2)"])
def test_a_step_has_the_effect_of_one_unit(term):
    frame = survey()
    model = TableModel(fr.GLM("binomial", "probit"), formula=f"works ~ {term} + x + g").fit(frame)
    found = rows_of(model, frame)
    expected = by_differences(model, frame, lambda predict: predict(kids=frame.kids + 1) - predict())
    assert_allclose([found["kids"]["effect"], found["kids"]["stderr"]], expected, rtol=1e-6)
    assert [found[name]["change"] for name in ("kids", "x", "g=b")] == ["one unit", "slope", "level"]


def test_a_level_changes_a_column_wherever_it_stands():
    frame = survey().assign(kids=lambda frame: frame.kids.clip(0, 2))
    model = TableModel(formula="y ~ C(kids) + kids:z").fit(frame)
    found = rows_of(model, frame)
    expected = by_differences(model, frame, lambda predict: predict(kids=2) - predict(kids=0))
    assert_allclose([found["kids=2"]["effect"], found["kids=2"]["stderr"]], expected, rtol=1e-6)
    assert "kids" not in found


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.filterwarnings("ignore::fastreg.RankWarning")
def test_dependent_columns_have_no_effect(family):
    frame = survey().assign(twice=lambda frame: 2e6 * frame.x + 1, one=7.3)
    names = ["x", "twice", "one", "z"]
    alone = fr.GLM(family).fit(frame[["x", "z"]], frame.claims).marginal_effects(frame[["x", "z"]])
    for found in (
        TableModel(fr.GLM(family), "claims", features=names).fit(frame).marginal_effects(frame),
        fr.GLM(family).fit(frame[names], frame.claims).marginal_effects(frame[names]),
    ):
        assert np.isnan([found.effects[:-1], found.stderr[:-1]]).all()
        assert_allclose([found.effects[-1], found.stderr[-1]], [alone.effects[1], alone.stderr[1]], rtol=1e-6)


def test_what_is_absorbed_has_no_effect():
    frame = survey().assign(founded=lambda frame: frame.g.map({"a": 1900, "b": 1950, "c": 1980}))
    with pytest.warns(fr.RankWarning):
        model = TableModel(formula="y ~ founded + x:g | g").fit(frame)
    found = rows_of(model, frame)
    assert np.isnan([found[name]["effect"] for name in ("founded", "g=b", "g=c")]).all()
    assert_allclose(found["x"]["effect"], slope_in(frame, "x")(lambda **c: model.predict(frame.assign(**c))).mean())


def test_a_level_that_runs_away_has_no_effect():
    frame = survey().assign(claims=lambda frame: frame.claims * (frame.g != "c"))
    with pytest.warns(fr.SeparationWarning):
        found = rows_of(TableModel(fr.GLM("poisson"), formula="claims ~ x + g").fit(frame), frame)
    others = frame[frame.g != "c"]
    alone = rows_of(TableModel(fr.GLM("poisson"), formula="claims ~ x + g").fit(others), others)["x"]
    assert np.isnan(found["g=c"]["effect"])
    assert_allclose(found["x"]["stderr"], alone["stderr"] * len(others) / len(frame), rtol=1e-4)


def test_an_infinite_slope_costs_no_other_column_its_effect():
    frame = survey()
    found = rows_of(TableModel(formula="y ~ sqrt(kids) + x").fit(frame), frame)
    assert np.isnan(found["kids"]["effect"]) and np.isfinite(found["x"]["stderr"])


@pytest.mark.parametrize(
    "basis",
    [
        fr.Polynomial(3, interactions=True),
        fr.Basis(["identity", ("log", [0]), "sin"]),
        fr.Basis([(np.log, [0]), np.cos, lambda x: np.maximum(x, 0.5)]),
    ],
    ids=["polynomial", "named", "callables"],
)
def test_slopes_pass_through_a_basis(basis):
    frame, inner = survey(), fr.BasisRegression(basis, fr.GLM("binomial"))
    model = TableModel(inner, formula="works ~ exp(x) + z").fit(frame)
    expected = [by_differences(model, frame, slope_in(frame, name, 1e-5)) for name in "xz"]
    found = model.marginal_effects(frame)
    assert_allclose(np.column_stack([found.effects, found.stderr]), expected, rtol=1e-4)
    X = np.column_stack([np.exp(frame.x), frame.z])
    assert_allclose(inner.fit(X, frame.works).marginal_effects(X).effects[1], expected[1][0], rtol=1e-6)


@pytest.mark.parametrize("step", [lambda x: x > 0, lambda x: x / 2 + (x >= 1), np.sign])
def test_a_callable_with_a_step_has_the_effect_of_one_unit(step):
    frame = survey()
    X = frame[["kids", "x"]].to_numpy()
    model = fr.BasisRegression(fr.Basis([(step, [0]), (np.sqrt, [1])])).fit(X, frame.y)
    found = model.marginal_effects(X)
    assert [row["change"] for row in found.table] == ["one unit", "slope"]
    assert_allclose(found.effects[0], np.mean(model.predict(X + np.array([1, 0])) - model.predict(X)))
