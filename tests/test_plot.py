import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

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
