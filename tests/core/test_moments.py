import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastreg import LinearRegression, Moments
from tests.reference import dense, problem

FORMS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda X: X.astype(np.float32),
    "fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "int16": lambda X: (10 * X).astype(np.int16),
    "bool": lambda X: X > 0,
    "big-endian": lambda X: X.astype(">f8"),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
}


def expect(moments, X, y, weight):
    Z = np.column_stack([dense(X), y]).astype(np.longdouble)
    mean = weight @ Z / weight.sum()
    assert_allclose(moments.mean, mean.astype(float), rtol=1e-12, atol=1e-13)
    assert_allclose(moments.cross_products, (((Z - mean).T * weight) @ (Z - mean)).astype(float), rtol=1e-11, atol=1e-9)
    assert moments.n_samples == np.count_nonzero(weight)


@pytest.mark.parametrize("form", FORMS)
@given(st.integers(1, 1500), st.integers(1, 70), st.integers(1, 3), st.booleans())
def test_sums_match_extended_precision(form, n, d, targets, weighted):
    rng = np.random.default_rng(n)
    X, y = FORMS[form](problem(n, d)[0]), rng.standard_normal((n, targets))
    weight = np.r_[1.0, rng.integers(0, 3, n - 1)] if weighted else None
    with mock.patch("fastreg.design.inputs._CONVERTED_VALUES", 0):  # as large data are read
        expect(Moments.from_arrays(X, y, weight), X, y, weight if weighted else np.ones(n))


def test_columns_past_the_cache():
    X, y = problem(40, 1700)
    assert_allclose(Moments.from_arrays(X, y).cross_products, 39 * np.cov(X, y, rowvar=False), atol=1e-10)


@given(st.lists(st.integers(0, 200), max_size=6))
def test_any_cut_merges_to_the_whole_with_timestamps(cuts):
    X, y = problem(200, 3)
    X[:, 0] = 1.7e12 + np.arange(200.0)
    parts = [Moments.from_arrays(X[rows], y[rows]) for rows in np.split(np.arange(200), sorted(cuts))]
    expect(sum(parts), X, y, np.ones(200))


@pytest.mark.parametrize("form", ["c", "fortran", "csr"])
@pytest.mark.parametrize("shape", [(50_000, 21), (700, 613)])
def test_bits_do_not_depend_on_threads(form, shape):
    X, y = problem(*shape)
    one, two = (Moments.from_arrays(FORMS[form](X), y, n_jobs=n) for n in (1, 2))
    assert_array_equal(one.cross_products, two.cross_products)
    assert_array_equal(one.mean, two.mean)


def test_a_memory_map_is_not_copied(tmp_path):
    X, y = problem(200_000, 30)
    np.save(tmp_path / "X.npy", X)
    mapped, expected = np.load(tmp_path / "X.npy", mmap_mode="r"), LinearRegression().fit(X, y)
    tracemalloc.start()
    model = LinearRegression().fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * X.nbytes
    assert_array_equal(model.coef_, expected.coef_)


def test_moments_of_other_columns_do_not_add():
    with pytest.raises(ValueError, match="differ in number"):
        Moments.from_arrays(*problem(d=3)) + Moments.from_arrays(*problem(d=4))
