import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=300), "g": RNG.integers(12, size=300), "y": RNG.poisson(3, 300)})


class OwnSquares(fr.LinearRegression):
    def __init__(self):
        super().__init__()


class OwnPoisson(fr.PoissonRegressor):
    def __init__(self):
        super().__init__(alpha=0)


@pytest.mark.parametrize(("own", "plain"), [(OwnSquares(), None), (OwnPoisson(), fr.PoissonRegressor(alpha=0))])
@pytest.mark.parametrize(
    "roles", [{"formula": "y ~ a | g"}, {"formula": "y ~ 0 + a"}, {"formula": "y ~ a", "cluster": "g"}]
)
def test_a_subclass_with_fewer_arguments_fits_a_table(own, plain, roles):
    found, expected = (fr.TableModel(model, **roles).fit(TABLE) for model in (own, plain))
    assert_allclose([found.coef_, found.stderr_], [expected.coef_, expected.stderr_])


def test_folds_of_such_a_subclass_never_regain_an_intercept():
    with pytest.raises(ValueError, match="fit_intercept"):
        fr.cross_validate(fr.TableModel(OwnSquares(), formula="y ~ 0 + a"), TABLE)


@pytest.mark.parametrize(
    ("model", "data"),
    [(fr.TableModel(formula="y ~ a"), [TABLE]), (fr.BasisRegression(fr.Polynomial(1)), [TABLE[["a"]], TABLE.y])],
)
def test_assigning_to_a_copy_leaves_the_original(model, data):
    before = model.fit(*data).predict(data[0])
    twin = copy.copy(model)
    twin.coef_ = np.zeros(1)
    assert np.ptp(twin.predict(data[0])) == 0
    assert_array_equal(model.predict(data[0]), before)


@pytest.mark.parametrize("model", [fr.TableModel(formula="y ~ a").fit(TABLE), fr.Ridge().fit(TABLE[["a"]], TABLE.y)])
def test_every_bound_method_can_be_sent_to_another_process(model):
    names = [name for name in dir(type(model)) if not name.startswith("_") and callable(getattr(type(model), name))]
    assert "to_frame" in names
    for name in names:
        assert pickle.loads(pickle.dumps(getattr(model, name))).__name__ == name
