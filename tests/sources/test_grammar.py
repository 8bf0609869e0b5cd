"""The expected values are R's. `tests.formulas` compares a thousand more where R is installed."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg import TableModel
from tests import formulas, fuzzing

FRAME = formulas.table().assign(flag=lambda frame: frame.flag == "TRUE")
a, b, c, y = (FRAME[name].to_numpy() for name in "abcy")


def terms(right, frame=FRAME):
    source = TableModel(formula=f"y ~ {right}")._training(frame)[0]
    return " ".join(["1"] * source.layout.formula.intercept + source.terms.tolist())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a - 5)^2", (a - 5) ** 2),
        ("a^(1/3)", a ** (1 / 3)),
        ("2^(a - b)", 2 ** (a - b)),
        ("-a^2", -(a**2)),
        ("a^b^0.5", a ** (b**0.5)),
        ("a^-b * c", a**-b * c),
        ("a ** 2 / b / c", a**2 / b / c),
        ("a - b - c", a - b - c),
        ("2 * a %% 0.7", 2 * (a % 0.7)),
        ("2 * a % 0.7", 2 * a % 0.7),
        ("-a %/% 0.7", -a // 0.7),
        ("np.log(a)", np.log(a)),
        ("log(a, base = 2)", np.log2(a)),
        ("k & a > 2", (FRAME.k > 0) & (a > 2)),
        ("!a > 2", a <= 2),
        ("a > 2 | b > 2 & c > 2", (a > 2) | ((b > 2) & (c > 2))),
        ("!a > 2 & b > 2", (a <= 2) & (b > 2)),
        ("a + 1 < b * 2", a + 1 < b * 2),
        ("~(a > 2) & flag", (a <= 2) & FRAME.flag),
        ("g %in% c('p', \"r\")", FRAME.g != "q"),
        ("ifelse('p' == g, a, -b)", np.where(FRAME.g == "p", a, -b)),
        ("`unit price` / Q('unit price') * a", a),
    ],
)
def test_arithmetic_on_either_side(text, expected):
    response, X = formulas.model_matrix(f"{text} ~ I({text})", FRAME)
    assert_allclose([response, X[:, 1]], [expected * 1.0] * 2, rtol=1e-14)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a * b * c", "1 a b c a:b a:c b:c a:b:c"),
        ("a + b:c * z", "1 a z b:c b:c:z"),
        ("a / b / c", "1 a a:b a:b:c"),
        ("(a + b) / c", "1 a b a:b:c"),
        ("a + b %in% c", "1 a b:c"),
        ("(a + b) %in% (c + z)", "1 a:c:z b:c:z"),
        ("(a + b + c)^2 - a:c", "1 a b c a:b b:c"),
        ("(a + b)^9", "1 a b a:b"),
        ("a^2", "1 a"),
        ("a:a + b:a + a:b", "1 a b:a"),
        ("a + b + -b", "1 a b"),
        ("a + (b - 1)", "a b"),
        ("a - (b - 1)", "1 a"),
        ("0 + a + 1", "1 a"),
        ("a - 0", "1 a"),
        ("-1 + a", "a"),
        ("a - a + b", "1 b"),
        ("I(a^2) + I(a ** 2)", "1 I(a ^ 2)"),
        ("1", "1"),
        ("g * h", "1 g=q g=r h=v g=q:h=v g=r:h=v"),
        ("0 + a + h + flag", "a h=u h=v flag=true"),
        ("h / a", "1 h=v h=u:a h=v:a"),
        ("a + a:h", "1 a a:h=v"),
        ("a:b + a:h", "1 a:b a:h=v"),
        ("a:I(b > 2)", "1 a:I(b > 2)=false a:I(b > 2)=true"),
        ("a + b > 4", "1 a + b > 4=true"),
    ],
)
def test_the_algebra_of_terms(right, expected):
    assert terms(right) == expected


@pytest.mark.parametrize("name", ["yield", "µg", "unit price net", "1", "a`", "in", "年", "x.1"])
def test_any_name_can_be_reached(name):
    frame = FRAME[["y", "a", "unit price"]].rename(columns={"a": name})
    quoted = f'Q("{name}")' if "`" in name else f"`{name}`"
    assert_allclose(
        formulas.model_matrix(f"y ~ log({quoted} / `unit price`)", frame)[1][:, 1], np.log(a / frame.iloc[:, 2])
    )
    assert terms(".", frame) == f"1 {name} unit price"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - leek", "no column 'leek'"),
        ("y ~ 2 * a", "has 2 as a term"),
        ("y ~ I(1 < a < 2)", "second comparison"),
        ("y ~ a + (1 | g)", "random effect"),
        ("y ~ a:offset(b)", "of its own"),
        ("y ~ a - offset(b)", "of its own"),
        ("y ~ unit price", "backticks"),
        ("y ~ a | g | h", "one bar"),
        ("y ~ 0", "no features"),
        ("1 ~ a", "left side"),
        ("y ~ " + "(" * 99 + "a" + ")" * 99, "at most 60"),
        ("y ~ I(" + "a + " * 99 + "a)", "at most 60"),
        ("y ~ C(a):C(b):C(c)", "at most 200,000"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        TableModel(formula=formula).fit(FRAME)


@pytest.mark.parametrize("right", [".^20", "((.)^4)^4", "(.^3):(.^3)", "*".join(f"x{k}" for k in range(25))])
def test_a_huge_expansion_is_refused(right):
    frame = pd.DataFrame(np.ones((3, 26)), columns=["y", *(f"x{k}" for k in range(25))])
    with pytest.raises(ValueError, match="at most"):
        TableModel(formula=f"y ~ {right}").fit(frame)


def test_a_long_sum():
    frame = pd.DataFrame(np.ones((2, 2001)), columns=["y", *(f"x{k}" for k in range(2000))])
    assert terms(" + ".join(frame.columns[1:]), frame) == terms(".", frame)


@given(st.integers(0, 2**32))
def test_a_mangled_formula_fits_or_is_refused(seed):
    found = fuzzing.predictions(fuzzing.mangled(np.random.default_rng(seed)), FRAME[:40])
    assert found is None or (found.shape == (40,) and not np.isnan(found).any())


@pytest.mark.parametrize(
    ("old", "new"), [('["width", 2]', '["width", 1000000000]'), ('"operation": "log"', '"operation": "add"')]
)
def test_a_saved_formula_is_checked(old, new, tmp_path):
    TableModel(formula="y ~ poly(a, 2, raw=TRUE) + log(b)").fit(FRAME).save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    saved["model"] = json.loads(json.dumps(saved["model"]).replace(old, new))
    compact = json.dumps(saved["model"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(saved | {"sha256": hashlib.sha256(compact.encode()).hexdigest()}))
    with pytest.raises(ValueError, match=r"width of poly|gives add 1 values"):
        fr.load(path)


@pytest.mark.parametrize(
    "model",
    [
        fr.LinearRegression(cov_type="HC1"),
        fr.GLM("gamma"),
        fr.GLM("gamma", cov_type="HC1"),
        fr.GLM("poisson"),
        fr.Ridge(),
        fr.Lasso(),
    ],
    ids=repr,
)
def test_a_constant_alone_and_effects_alone(model, tmp_path):
    TableModel(model, formula="y ~ 1").fit(FRAME).save(tmp_path / "model.json")
    constant, effects = fr.load(tmp_path / "model.json"), TableModel(model, formula="y ~ 1 | g").fit(FRAME)
    assert_allclose(constant.predict(FRAME[["g"]]), np.full(len(y), y.mean()))
    assert_allclose(effects.predict(FRAME), FRAME.groupby("g").y.transform("mean"))
    assert constant.coef_.size == 0 and abs(constant.score(FRAME)) < 1e-12 and "Absorbed" in effects.summary()
    assert_allclose(fr.cross_validate(constant, FRAME, metric="mse").mean, y.var(), rtol=0.02)


def test_the_errors_of_a_constant():
    mean, median, huber = (
        TableModel(model, formula="y ~ 1").fit(FRAME[1:])
        for model in (fr.LinearRegression(), fr.QuantileRegressor(alpha=0), fr.HuberRegressor(alpha=0))
    )
    assert_allclose([mean.intercept_stderr_, median.intercept_], [FRAME.y[1:].sem(), np.median(y[1:])])
    assert_allclose(median.intercept_stderr_, 0.05, rtol=0.15)  # 1 / (2·density·√N)
    assert mean.intercept_stderr_ < huber.intercept_stderr_ < median.intercept_stderr_
    share = FRAME.flag.mean()
    odds = TableModel(fr.LogisticRegression(C=np.inf), formula="flag ~ 1").fit(FRAME)
    assert_allclose(odds.intercept_stderr_, (len(y) * share * (1 - share)) ** -0.5)
    with pytest.raises(ValueError, match="no terms"):
        TableModel(fr.LassoCV(), formula="y ~ 1").fit(FRAME)


def test_a_b_spline_warns_past_its_knots():
    model = TableModel(formula="y ~ bs(a, df=5)").fit(FRAME)
    with pytest.warns(UserWarning, match="past its knots"):
        model.predict(FRAME.assign(a=9))


def test_a_formula_finds_its_columns_as_target_does(tmp_path):
    frame = FRAME[["y", "a", "b"]].assign(empty=np.nan)
    with pytest.warns(UserWarning, match="read in its place"):
        assert terms("log(A) + . - A", frame) == "1 log(A) b"
    frame.to_csv(path := tmp_path / "t.csv")
    with pytest.raises(ValueError, match="has no name"):
        terms(".", path)
    assert terms(". - column0", path) == "1 a b"
    with pytest.raises(ValueError, match=r"Its columns are 'column0', 'y'.*skip="):
        terms("price", path)
