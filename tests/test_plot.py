import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import fastreg as fr
from tests.reference import labelled, problem

X, y = problem(60, 2)
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


@pytest.fixture
def ax():
    yield (ax := Figure().subplots())
    ax.figure.draw_without_rendering()


def test_fit_and_its_bands(ax):
    model = fr.BasisRegression().fit(X[:, :1], y)
    assert fr.plot.fit(model, X[:, :1], y, ax=ax) is ax
    grid, curve = ax.lines[0].get_data()
    assert_allclose(curve, model.predict(grid[:, None]))
    assert ax.collections[2].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        model.predict_interval(grid[:, None])[1].max()
    )


def test_residuals(ax):
    model = fr.Ridge().fit(X, y)
    assert_allclose(
        np.sort(fr.plot.residuals(model, X, y, ax=ax).collections[0].get_offsets()[:, 1]), np.sort(y - model.predict(X))
    )


def test_path_names_stay_text(ax):
    path = fr.regularization_path(fr.Lasso(), pd.DataFrame(X, columns=[r"$\nope$", "_b"]), y)
    assert len(path.plot(ax).get_legend().get_texts()) == 2
    assert ax.get_xscale() == "log"


@pytest.mark.parametrize(
    "grid",
    [{"alpha": [0, 0.1, 100]}, {"solver": ["qr", "cholesky"]}, {"alpha": [1, 2, 3], "fit_intercept": [True, False]}],
    ids=str,
)
def test_cv_curve_marks_the_choice(ax, grid):
    result = fr.select(fr.Ridge(), X, y, grid=grid)
    assert result.plot(ax).lines[-1].get_ydata() == [result.mean]


def test_curves(ax):
    curve = fr.learning_curve(fr.Ridge(), X, y, sizes=[10, 50])
    assert_allclose(curve.plot(ax).lines[0].get_ydata().astype(float), curve.table.column("mean"))
    parts = fr.bias_variance(fr.Ridge(), X, y, grid={"alpha": [1, 100]}, n_rounds=10)
    assert_allclose(parts.plot(ax).lines[-1].get_ydata(), parts.table.column("total"))


def test_evaluation(ax):
    result = fr.evaluate(fr.LogisticRegression().fit(*labelled()), *labelled())
    assert result.plot(ax).lines[0].get_xdata()[0] == pytest.approx((1 - result["accuracy"]) / 0.5)


def test_convergence(ax):
    result = fr.Ridge(solver="gd").fit(X, y).result_
    assert_allclose(result.plot(ax).lines[1].get_ydata(), result.history["gradient_norm"])
    with pytest.raises(ValueError, match="no history"):
        fr.plot.convergence(fr.Ridge().fit(X, y))


def test_losses(ax):
    assert [np.interp(0, *line.get_data()) for line in fr.plot.losses(ax=ax).lines[:3]] == pytest.approx(
        [1, np.log(2), 1]
    )


def test_coefficients_and_their_intervals(ax):
    model = fr.LinearRegression().fit(X, y)
    fr.plot.coefficients(model, level=0.9, ax=ax)
    assert_allclose([segment[:, 0] for segment in ax.collections[0].get_segments()], model.conf_int(0.9))
    wide = fr.Ridge().fit(*problem(60, 100))
    drawn = fr.plot.coefficients(wide, ax=ax).lines[-1].get_xdata()
    assert_allclose(np.abs(drawn), np.sort(np.abs(wide.coef_))[:-31:-1])


def test_diagnostics():
    model = fr.LinearRegression().fit(X, y)
    axes, found = fr.plot.diagnostics(model, X, y, ax=Figure().subplots(2, 2)), model.diagnostics(X, y)
    assert_allclose(axes[1, 1].collections[0].get_offsets().T, [found.leverage, found.studentized_residuals])
    assert axes[1, 1].texts[0].get_text() == str(found.cooks_distance.argmax())


def test_an_outlier_survives_thinning(ax):
    tall, target = problem(60_000, 2)
    target[123] += 1e3
    assert fr.plot.residuals(fr.Ridge().fit(tall, target), tall, target, ax=ax).get_ylim()[1] > 900


def test_roc_and_calibration(ax):
    rows, labels = labelled()
    model = fr.LogisticRegression().fit(rows, labels)
    chances, positive = model.predict_proba(rows)[:, 1], labels == model.classes_[1]
    assert (
        f"AUC {roc_auc_score(positive, chances):.3f}" in fr.plot.roc(model, rows, labels, ax=ax).lines[-1].get_label()
    )
    expected = calibration_curve(positive, chances, n_bins=5, strategy="quantile")
    assert_allclose(fr.plot.calibration(model, rows, labels, bins=5, ax=ax).lines[-1].get_data(), expected[::-1])


def test_an_effect_follows_a_column_through_the_formula(ax):
    frame = pd.DataFrame({"x": X[:, 0], "g": list("abb") * 20, "y": y})
    model = fr.TableModel(formula="y ~ poly(x, 2) * g").fit(frame)
    grid, curve = fr.plot.effect(model, frame, "x", ax=ax).lines[-1].get_data()
    assert_allclose(curve, model.predict(pd.DataFrame({"x": grid, "g": "b"})))
    levels = fr.plot.effect(model, frame, "g", ax=ax).lines[-1].get_xdata()
    assert_allclose(levels, model.predict(pd.DataFrame({"x": frame.x.median(), "g": ["a", "b"]})))
    with pytest.raises(ValueError, match="not 'z'"):
        fr.plot.effect(model, frame, "z")


def test_many_fits(ax):
    by = np.arange(60) % 3
    fits, windows = fr.fit_by(fr.LinearRegression(), X, y, by=by), fr.rolling(fr.Ridge(), X, y, window=5, by=by)
    assert_allclose(fits.plot("x1", ax).lines[-1].get_xdata(), fits.coefs[:, 1])
    assert_allclose(windows.plot(ax).lines[-1].get_ydata(), windows.coefs[by == 2, 1])
