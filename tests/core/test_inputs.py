import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from tests.reference import labelled

MODELS = [
    "LinearRegression",
    "Ridge",
    "Lasso",
    "ElasticNet",
    "RidgeCV",
    "LassoCV",
    "ElasticNetCV",
    "SGDRegressor",
    "SGDClassifier",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LinearSVC",
    "BasisRegression",
]
X, y = labelled(60)
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


def spoilt(array, index, value):
    array = array.astype(object if isinstance(value, str) else float)
    array[index] = value
    return array


def malformed(part, index, value):
    matrix = sparse.csr_array(X)
    getattr(matrix, part)[index] = value
    return matrix


FAULTS = {
    "nan": ((spoilt(X, (37, 2), np.nan), y), "NaN, first at row 37, column 2"),
    "infinity": ((spoilt(X, (5, 1), -np.inf), y), "infinity, first at row 5, column 1"),
    "sparse nan": ((sparse.csc_array(spoilt(X, (37, 2), np.nan)), y), "row 37, column 2"),
    "named nan": ((pd.DataFrame(spoilt(X, (37, 2), np.nan), columns=list("abcd")), y), "row 37, column 'c'"),
    "nan in y": ((X, spoilt(y, 9, np.nan)), "y contains NaN, first at row 9"),
    "lengths": ((X, y[:-1]), "60 rows but y has 59"),
    "empty": ((X[:0], y[:0]), "empty"),
    "vector": ((X[:, 0], y), "2 dimensions"),
    "text": ((spoilt(X, (3, 1), "high"), y), "row 3, column 1"),
    "complex": ((X + 1j, y), "Complex"),
    "negative weight": ((X, y, spoilt(np.ones(60), 4, -1)), "sample_weight .* row 4"),
    "no weight": ((X, y, np.zeros(60)), "weight"),
    "index too large": ((malformed("indices", 7, 4), y), "malformed"),
    "negative index": ((malformed("indices", 7, -1), y), "malformed"),
    "falling pointer": ((malformed("indptr", 3, 10**6), y), "malformed"),
    "no y": ((X,), "y"),
}


@pytest.mark.parametrize("name", MODELS)
def test_bad_input_is_named_and_the_model_survives(name):
    model = getattr(fastreg, name)().fit(X, y)
    before = model.predict(X)
    for arguments, message in FAULTS.values():
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
        assert_array_equal(model.predict(X), before)
    for fault in "nan", "sparse nan", "index too large":
        with pytest.raises(ValueError, match=FAULTS[fault][1]):
            model.predict(FAULTS[fault][0][0])
    with pytest.raises(ValueError, match="3 features"):
        model.predict(X[:, :3])


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("Ridge", "alpha", -1), ("Ridge", "solver", "fast"), ("Lasso", "tol", "small"), ("Lasso", "max_iter", 0),
        ("Lasso", "penalty_factor", [1, 1]), ("ElasticNet", "l1_ratio", 2), ("LinearRegression", "n_jobs", 0),
        ("LinearRegression", "fit_intercept", "no"), ("LinearRegression", "cov_type", "HC9"),
        ("LogisticRegression", "C", 0), ("LogisticRegression", "class_weight", {5: 1}), ("LinearSVC", "loss", "log"),
        ("SGDRegressor", "power_t", 0.5), ("SGDRegressor", "batch_size", 0), ("SGDRegressor", "loss", "hinge"),
        ("LassoCV", "cv", 1), ("RidgeCV", "alphas", []),
    ],
)  # fmt: skip
def test_bad_arguments_are_named(name, argument, value):
    with pytest.raises((ValueError, TypeError), match=argument):
        getattr(fastreg, name)(**{argument: value}).fit(X, y)


def test_a_gram_matrix_beyond_memory_is_refused():
    with pytest.raises(ValueError, match="Gram matrix"):
        fastreg.Moments.from_arrays(sparse.eye_array(5, 3_000_000, format="csr"), np.arange(5.0))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_of_mixed_types_keep_their_names(frame):
    columns = {"a": X[:, 0], "b": X[:, 1] > 0, "c": (10 * X[:, 2]).astype(int)}
    model = fastreg.Ridge().fit(frame(columns), y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(model.coef_, fastreg.Ridge().fit(np.column_stack(list(columns.values())), y).coef_)


def test_unsorted_duplicate_entries_are_summed_in_a_copy():
    parts = np.array([1.0, 2, 3, 4, 5]), np.array([1, 0, 1, 0, 1]), np.array([0, 3, 4, 5])
    matrix = sparse.csr_array(tuple(part.copy() for part in parts), shape=(3, 2))
    found = fastreg.Ridge().fit(matrix, [1, 2, 4]).coef_
    assert_allclose(found, fastreg.Ridge().fit([[2, 4], [4, 0], [0, 5]], [1, 2, 4]).coef_)
    assert_array_equal(matrix.indices, parts[1])
