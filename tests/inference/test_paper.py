"""Tests of terms and of nested models, with R's figures; and the table that compares models."""

import numpy as np
import pytest

import fastreg as fr
from tests.published import load

WAGES, QUINE = load("AER/CPS1985"), load("MASS/quine")


def wages(right, **options):
    return fr.TableModel(formula=f"log(wage) ~ {right}", **options).fit(WAGES)


def test_each_term_as_in_drop1():
    model = wages("education + occupation + poly(age, 2) + gender")
    frame = fr.anova(model).to_frame().set_index("term")
    assert frame.statistic.tolist() == pytest.approx([36.58884, 6.67005, 34.93476, 29.90854], abs=1e-5)
    assert frame.df.tolist() == [1, 5, 2, 1] and frame.p["occupation"] == pytest.approx(4.8965e-06, rel=1e-4)
    for text in "occupation", "C(occupation)", "poly(age,2)":
        row = model.wald_test(text).to_frame().iloc[0]
        assert (
            row[["statistic", "df", "p"]].tolist()
            == frame.loc["poly(age, 2)" if "age" in text else "occupation"].tolist()
        )


def test_a_glm_that_estimates_its_dispersion_tests_by_t_as_in_r(tmp_path):
    formula = "Volume ~ log(Girth) + log(Height)"
    model = fr.TableModel(fr.GLM("gamma", link="log"), formula=formula).fit(load("datasets/trees"))
    model.save(tmp_path / "trees.json")
    for each in model, fr.load(tmp_path / "trees.json"):
        assert each.pvalues_.tolist() == pytest.approx([1.66422537e-21, 5.03676735e-06], rel=1e-5, abs=0)
        test = each.wald_test("log(Height)")
        assert (test.kind, test.df_residual, test.statistic) == ("F", 28, pytest.approx(5.62548435**2))


def test_terms_and_the_whole_model_under_clusters_as_in_fixest():
    model = wages("education + occupation", cluster="age")
    test, facts = model.wald_test("occupation"), model.summary().facts[0]
    assert (test.statistic, test.pvalue, test.df_residual) == pytest.approx((11.3705388381, 3.559625122e-07, 46))
    assert (facts["F"], facts["p of F"]) == pytest.approx((36.9219672759, 5.426878697e-16), abs=0, rel=1e-6)
    assert model.wald_test(["education", "occupation"]).statistic == pytest.approx(facts["F"])
    assert fr.anova([wages("education", cluster="age"), model]).table[1]["statistic"] == pytest.approx(test.statistic)


def test_nested_least_squares_as_in_r():
    rights = "education", "education + occupation", "education + occupation + poly(age, 2) + gender"
    frame = fr.anova(list(map(wages, rights))).to_frame()
    assert frame.statistic[1:].tolist() == pytest.approx([12.08067, 31.70170], abs=1e-5)
    assert (frame.df[1:].tolist(), frame["residual df"].tolist()) == ([5, 3], [532, 527, 524])
    assert frame.p[1] == pytest.approx(4.3232e-11, rel=1e-4, abs=0)


@pytest.mark.parametrize(
    ("family", "statistic", "p"),
    [
        ("poisson", 143.10485053, 0),
        ("quasipoisson", 3.45219, 0.018321),
        ("negative_binomial", 10.832602188, 0.012666368),
    ],
)
def test_nested_glms_as_in_r(family, statistic, p):
    models = [fr.TableModel(fr.GLM(family), formula=f"Days ~ {right}").fit(QUINE) for right in ("Eth + Age", "Eth")]
    row = fr.anova(models).table[1]
    assert (row["model"], row["statistic"], row["df"], row["p"]) == pytest.approx(("(1)", statistic, 3, p), abs=1e-5)


def test_a_term_that_others_partly_make_up_tests_what_it_adds():
    small = wages("education + I(occupation == 'sales')")
    with pytest.warns(fr.RankWarning):
        large = wages("education + I(occupation == 'sales') + occupation")
    test, nested = large.wald_test("occupation"), fr.anova([small, large]).table[1]
    assert (test.df, test.statistic) == (4, pytest.approx(nested["statistic"]))
    with pytest.raises(ValueError, match="do not determine"):
        large.wald_test("I(occupation == 'sales')")


def test_a_term_of_several_classes():
    model = fr.TableModel(fr.LogisticRegression(C=np.inf), formula="sector ~ education + region").fit(WAGES)
    by_equations = model.wald_test(
        "construction:education = other:education, manufacturing:education = other:education"
    )
    assert (model.wald_test("education").statistic, 2) == pytest.approx((by_equations.statistic, by_equations.df))
    assert fr.anova(model).table[0]["df"] == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: wages("age + gender"), "only the smaller has the column 'education'"),
        (lambda: wages("log(education)"), "both have 2 parameters"),
        (lambda: wages("education + age", cluster="age"), "covariances differ"),
        (lambda: fr.TableModel(formula="wage ~ education + age").fit(WAGES), "different targets"),
        (lambda: fr.TableModel(formula="log(wage) ~ education + age").fit(WAGES[1:]), "534 and 533 rows"),
        (lambda: wages("education + age", model=fr.GLM()), "of one kind"),
        (lambda: wages("education + age", model=fr.Ridge()), "penalty"),
    ],
)
def test_models_that_cannot_be_compared(other, message):
    with pytest.raises(ValueError, match=message):
        fr.anova([wages("education"), other()])


def test_the_table_for_a_paper():
    plain, within = wages("education"), wages("education + experience | sector^region", cluster="occupation")
    table = fr.compare({"A & B": plain, "within": within}, digits=3, stars=True)
    rows = [list(row.values()) for row in table.table]
    assert rows[:5] == [
        ["outcome", "log(wage)", "log(wage)"],
        ["intercept", "1.060***", ""],
        ["", f"({plain.intercept_stderr_:.3f})", ""],
        ["education", f"{plain.coef_[0]:.3f}***", f"{within.coef_[0]:.3f}***"],
        ["", f"({plain.stderr_[0]:.3f})", f"({within.stderr_[0]:.3f})"],
    ]
    for row in ["sector^region effects", "no", "yes"], ["clustered by", "", "occupation"], ["N", "534", "534"]:
        assert row in rows
    assert r"A \& B" in table.to_latex() and "1.060$^{***}$" in table.to_latex() and "A &amp; B" in table.to_html()
    for text in repr(table), table.to_markdown(), table.to_latex(), table.to_html():
        assert "0.05" in text.split("Standard errors")[1]
    assert "*" not in repr(fr.compare([plain]))


def test_stars_follow_the_p_values_and_small_figures_keep_their_digits():
    model = wages("I(1e6 * education) + married")
    p = model.pvalues_[1]
    rows = fr.compare([model], stars=[1.01 * p, 0.99 * p, 0.9]).table
    assert rows[5]["(1)"].count("*") == 2 and float(rows[3]["(1)"].rstrip("*")) == pytest.approx(
        model.coef_[0], rel=1e-3
    )
    for options in {"digits": -1}, {"digits": 2.5}, {"stars": [2]}, {"stars": "yes"}:
        with pytest.raises((ValueError, TypeError), match=next(iter(options))):
            fr.compare([model], **options)


def test_a_level_with_no_effect_is_named_by_its_column():
    table = load("wooldridge/crime4").iloc[6:]  # the first county keeps one year, which has no lag to fit by
    formula = "lcrmrte ~ 1 | county | lpolpc ~ lag(lpolpc)"
    model = fr.TableModel(formula=formula, panel=("county", "year")).fit(table)
    with pytest.raises(ValueError, match="no effect for a level of 'county' in data row 1"):
        model.predict(table)


def test_a_path_of_a_table_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match="use select"):
        fr.regularization_path(fr.TableModel(fr.Lasso(), formula="wage ~ age"), WAGES, WAGES.wage)
