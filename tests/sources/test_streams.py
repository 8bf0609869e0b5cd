import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr
from fastreg.runtime.estimator import clone
from tests.reference import labelled

X, y = labelled(300)
X[:, 0] = 1.7e12 + np.round(1e9 * X[:, 0])
weight = np.linspace(0.5, 2, 300)
MODELS = [
    fr.LinearRegression(cov_type="HC3"), fr.Ridge(), fr.Lasso(0.01), fr.ElasticNet(0.01), fr.RidgeCV([1.0]),
    fr.BasisRegression(), fr.LogisticRegression(tol=1e-10), fr.LogisticRegression(l1_ratio=0.5, tol=1e-10),
    fr.LinearSVC(tol=1e-10),
]  # fmt: skip


def scores(model):
    return model.decision_function(X) if model._labels else model.predict(X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@given(st.lists(st.integers(0, 300), max_size=5), st.integers(0, 9))
def test_any_chunks_in_any_order(model, cuts, seed):
    parts = np.split(np.random.default_rng(seed).permutation(300), sorted(cuts))
    streamed = clone(model).fit(fr.stream(lambda: ((X[rows], y[rows], weight[rows]) for rows in parts)))
    assert_allclose(scores(streamed), scores(clone(model).fit(X, y, weight)), atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize(
    "model", [fr.LinearRegression(), fr.Ridge(), fr.Lasso(0.01), fr.LassoCV(), fr.RidgeCV(cv=5)], ids=repr
)
def test_squared_loss_takes_one_pass(model):
    once = iter([(X[:100], y[:100]), (X[100:], y[100:])])
    assert model.fit(fr.stream(lambda: once)).score(X, y) > 0.1


@pytest.mark.parametrize("model", [fr.Ridge(), fr.LogisticRegression(), fr.SGDRegressor()], ids=repr)
@pytest.mark.parametrize(
    "bad", [(X[:5, :3], y[:5]), (X[:5], y[:4]), (X[:5] * np.nan, y[:5]), X[:5]], ids=["width", "length", "nan", "no y"]
)
def test_a_bad_chunk_is_named(model, bad):
    with pytest.raises((ValueError, TypeError), match="chunk 2"):
        model.fit(fr.stream(lambda: iter([(X, y), (X[:0], y[:0]), bad])))


def test_a_used_up_iterator_is_named():
    once = iter([(X, y)])
    with pytest.raises(ValueError, match="fresh iterator"):
        fr.LogisticRegression().fit(fr.stream(lambda: once))


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_cluster_with_misaligned_chunks(client, model):
    lazy = da.from_array(X, chunks=((0, 13, 100, 187), (1, 3)))
    fitted = clone(model).fit(lazy, da.from_array(y, chunks=41), da.from_array(weight, chunks=150))
    assert_allclose(scores(fitted), scores(clone(model).fit(X, y, weight)), atol=1e-9)
    predicted = fitted.predict(lazy)
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), fitted.predict(X))


@pytest.mark.xdist_group("cluster")
def test_a_dask_frame(client):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    lazy, kept = dd.from_pandas(frame, npartitions=11), frame[frame.b > 0]
    lazy = lazy[lazy.b > 0]
    model = fr.LinearRegression().fit(lazy[list("abcd")], lazy.y)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_allclose(
        model.predict(lazy[list("abcd")]).compute(),
        fr.LinearRegression().fit(kept[list("abcd")], kept.y).predict(kept[list("abcd")]),
        atol=1e-9,
    )


@pytest.mark.xdist_group("cluster")
def test_a_worker_dies_during_the_fit(client, tmp_path):
    mark = str(tmp_path / "died")

    def die_once(block, block_id=None):
        if block_id[0] == 7 and not os.path.exists(mark):
            Path(mark).touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(20, 4)).map_blocks(die_once, meta=X[:0])
    assert_allclose(fr.Ridge().fit(lazy, y).coef_, fr.Ridge().fit(X, y).coef_, rtol=1e-9)
    assert os.path.exists(mark)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_long_stream_starts_from_a_sample(form):
    (X, y), passes = labelled(40_000), []
    rows = fr.stream(
        lambda: passes.append(1) or ((form(X[k : k + 7000]), y[k : k + 7000]) for k in range(0, 40_000, 7000))
    )
    assert_allclose(fr.LogisticRegression().fit(rows).coef_, fr.LogisticRegression(tol=1e-9).fit(X, y).coef_, atol=1e-5)
    assert len(passes) <= 6
