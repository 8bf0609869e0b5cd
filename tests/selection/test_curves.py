import numpy as np
import pytest

import fastreg as fr
from tests.reference import labelled, mse, problem


def test_variance_of_least_squares_is_noise_times_terms_over_rows():
    X = np.linspace(-1, 1, 50)[:, None]
    curve = fr.bias_variance(
        fr.BasisRegression(fr.Polynomial()),
        X,
        truth=lambda X: X[:, 0] ** 2,
        noise=0.5,
        grid={"degree": [1, 4]},
        n_rounds=400,
    )
    line, quartic = curve.table
    assert line["bias²"] == pytest.approx(np.var(X**2), rel=0.03)
    assert quartic["bias²"] < 1e-3
    assert [line["variance"], quartic["variance"], line["noise"]] == pytest.approx(
        [0.25 * 2 / 50, 0.25 * 5 / 50, 0.25], rel=0.15
    )


def test_real_data_cannot_part_bias_from_noise():
    weak, strong = fr.bias_variance(fr.Ridge(), *problem(200), grid={"alpha": [0.1, 1e4]}).table
    assert weak["bias² + noise"] == pytest.approx(0.25, rel=0.25)
    assert strong["bias² + noise"] > 2 * weak["bias² + noise"]


def test_learning_curves_close_in_on_the_noise():
    few, many = fr.learning_curve(fr.LinearRegression(), *problem(1000, 8), sizes=[15, 900]).table
    assert few["train"] < many["train"] < many["mean"] < few["mean"]
    assert many["mean"] == pytest.approx(0.25, rel=0.15)


@pytest.mark.parametrize("n", [2000, 50_000])
def test_bootstrap_interval_has_the_normal_width(n):
    X, y = problem(n)
    model = fr.Ridge().fit(X, y)
    result = fr.evaluate(model, X, y)
    assert [result["mse"], result["r2"], result.table[0]["baseline"]] == pytest.approx(
        [mse(model, X, y), model.score(X, y), y.var()]
    )
    width = 2 * 1.96 * np.std((model.predict(X) - y) ** 2) / np.sqrt(n)
    assert result.table[0]["upper"] - result.table[0]["lower"] == pytest.approx(width, rel=0.12)


def test_classifier_metrics():
    X, y = labelled()
    model = fr.LogisticRegression().fit(X, y)
    result = fr.evaluate(model, X, y)
    assert result["accuracy"] == pytest.approx(np.mean(model.predict(X) == y))
    assert result["log_loss"] == pytest.approx(-model.predict_log_proba(X)[np.arange(len(y)), y].mean())
    assert [row["baseline"] for row in result.table] == pytest.approx([0.5, np.log(2), 0.5, 0, 0])
    with pytest.raises(TypeError, match="labels such as"):
        fr.evaluate(model, X, y.astype(str))


def test_a_stream_may_reuse_its_buffers():
    (X, y), buffer = problem(), np.empty(20)

    def chunks():
        for k in 0, 20, 40:
            buffer[:] = y[k : k + 20]
            yield X[k : k + 20], buffer

    model = fr.Ridge().fit(X, y)
    assert fr.evaluate(model, fr.stream(chunks))["mse"] == pytest.approx(mse(model, X, y))
