"""The kernels that check, sum or shrink compressed matrices and levels, against plain loops and SciPy."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastreg.design.by_level import sums_by_level
from fastreg.kernels.compact import keep_columns
from fastreg.kernels.dual import scores_and_combination
from fastreg.kernels.products import inspect_compressed

ROWS = st.lists(st.lists(st.integers(-1, 9), max_size=4) | st.sets(st.integers(0, 8)).map(sorted), max_size=9)


@given(ROWS, st.sampled_from([np.int32, np.int64]))
def test_inspection_finds_the_first_bad_row_and_any_fall(rows, dtype):
    indptr = np.cumsum([0, *map(len, rows)], dtype=dtype)
    spare = [99, -5]  # SciPy allows room past the last row
    indices = np.array([*(index for row in rows for index in row), *spare], dtype)
    bad = next((i for i, row in enumerate(rows) if any(not 0 <= index < 9 for index in row)), -1)
    rising = all(a < b for row in rows for a, b in pairwise(row))
    assert inspect_compressed(indptr, indices, 9) == (bad, rising and bad < 0)


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.sampled_from([0.3, 1.0]), st.integers(0, 99))
def test_kept_columns_move_to_the_front(flags, density, seed):
    matrix = sparse.csc_array(sparse.random(21, len(flags), density, random_state=seed))
    kept, expected = np.flatnonzero(flags), matrix[:, np.flatnonzero(flags)]
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices[: matrix.nnz if density < 1 else 0]
    keep_columns(kept, indptr, indices, matrix.data)
    assert_array_equal(indptr[: kept.size + 1], expected.indptr)
    assert_array_equal(matrix.data[: expected.nnz], expected.data)
    assert_array_equal(indices[: expected.nnz], expected.indices[: indices.size])


@given(st.lists(st.integers(0, 26), min_size=1, max_size=9), st.integers(0, 99))
def test_sparse_rows_of_any_length_are_multiplied_exactly(lengths, seed):
    """Whole numbers, so that the order of a sum does not matter. The rows' columns are in any order."""
    rng = np.random.default_rng(seed)
    indptr = np.cumsum([0, *lengths], dtype=np.int64)
    indices = np.concatenate([rng.permutation(26)[:size] if size < 26 else np.arange(26) for size in lengths])
    values, w, factors = (rng.integers(-9, 10, size).astype(float) for size in (indices.size, 26, len(lengths)))
    dense = sparse.csr_array((values, indices, indptr), (len(lengths), 26)).toarray()
    scores, combined = np.ones(len(lengths)), np.ones(26)
    scores_and_combination(indptr, indices.astype(np.int32), values, w, factors, scores, combined)
    assert_array_equal(scores, 1 + dense @ w)
    assert_array_equal(combined, 1 + factors @ dense)


@given(
    st.sampled_from([1, 50, 60_000]),
    st.sampled_from([0, 1, 3, 4, 7, 8, 9, 17]),
    st.sampled_from([1, 40]),
    st.sampled_from("CF"),
)
def test_sums_by_level(n, d, levels, order):
    rng = np.random.default_rng(n + d)
    room = np.full((n, d + 2), np.nan, order=order)
    values, weight, codes = room[:, 1:-1], rng.random(n), rng.integers(levels, size=n, dtype=np.int32)
    values[:] = rng.standard_normal((n, d))
    shift, expected = np.append(rng.standard_normal(d), -1.0), np.zeros((levels, d + 1))
    np.add.at(expected, codes, weight[:, None] * np.c_[values - shift[:d], np.ones(n)])
    serial, threaded = (
        sums_by_level(codes, levels, lambda rows: (weight[rows], values[rows]), shift, 7001, n_jobs)
        for n_jobs in (1, 2)
    )
    assert_allclose(serial, expected, atol=1e-9)
    assert_array_equal(serial, threaded)
