import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr
from fastreg.runtime.estimator import clone
from tests.published import ANALYSES, load


def fitted(name, data=None):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The instruments are weak")
        return clone(ANALYSES[name].model).fit(load(ANALYSES[name].data) if data is None else data)


@pytest.mark.parametrize("name", ANALYSES)
def test_it_agrees_with_r(name):
    analysis, model = ANALYSES[name], fitted(name)
    table, estimates = model.summary().table, model.model_._inference()
    assert sorted(table.column("term")) == sorted(analysis.estimates)
    coef, stderr = np.array([analysis.estimates[term] for term in table.column("term")]).T
    assert_allclose(table.column("coef"), coef, rtol=1e-7)
    ratio = table.column("stderr") / stderr
    if analysis.counted_twice:  # the errors are in the ratio of the roots of the two counts' degrees of freedom
        degrees = analysis.counted_twice / (1 - ratio**2)
        assert_allclose(degrees, np.round(degrees), atol=0.05)
        assert (0.5 * analysis.rows < degrees).all() and (degrees < analysis.rows).all()
    else:
        assert_allclose(ratio, 1, rtol=1e-6)
    assert model.n_rows_ == analysis.rows
    assert analysis.degrees == (estimates.clusters - 1 if estimates.clusters else estimates.residual_degrees)


@pytest.mark.parametrize("name", ANALYSES)
def test_a_shuffled_file_gives_the_same_and_it_saves(name, tmp_path):
    frame = load(ANALYSES[name].data)
    frame = frame.sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "data.csv", index=False)
    expected, model = fitted(name), fitted(name, tmp_path / "data.csv")
    assert_allclose([model.coef_, model.stderr_], [expected.coef_, expected.stderr_], rtol=1e-6)
    model.save(tmp_path / "model.json")
    for opened in fr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert repr(opened.summary()) == repr(model.summary())
        assert_array_equal(opened.predict(tmp_path / "data.csv"), model.predict(tmp_path / "data.csv"))
    assert_allclose(model.predict(frame), expected.predict(frame), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("card", {"first-stage F": 16.7175914364, "Wu-Hausman": 1.5390377949, "p of Wu-Hausman": 0.2148580296}),
        ("card, two instruments", {"first-stage F": 9.7167707521, "p of first-stage F": 6.21813826e-05}),
        ("card, three endogenous", {"first-stage F of educ": 8.5946178862, "first-stage F of exper": 1564.6255089}),
        ("mroz", {"first-stage F": 55.4003004278, "Sargan": 0.3780713420, "p of Sargan": 0.5386372331}),
        ("cigarettes", {"first-stage F": 90.6725850279}),
    ],
)
def test_the_instruments_tests_are_those_of_fitstat(name, expected):
    facts = fitted(name).summary().facts[0]
    assert {key: facts[key] for key in expected} == pytest.approx(expected, rel=1e-7)
