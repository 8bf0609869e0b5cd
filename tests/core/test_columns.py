"""Reading columns: copies of some for a working set, and the groups that several of them key."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastreg.design.dense import Dense
from fastreg.design.frame import Frame
from fastreg.design.grouping import grouped
from fastreg.design.inputs import as_design, column_names
from fastreg.design.sparse import Sparse


def with_rows_reversed(X):
    matrix = sparse.csc_array(X[::-1])
    return Sparse(sparse.csc_array((matrix.data, len(X) - 1 - matrix.indices, matrix.indptr), shape=X.shape))


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(
    "layout", [Dense, lambda X: Frame(list(X.T)), lambda X: Sparse(sparse.csr_array(X)), with_rows_reversed]
)
def test_gathered_columns_are_shifted_and_scaled_and_a_full_one_is_in_order(layout, shifted):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((70, 5)) * (rng.random((70, 5)) < [0.3, 1.0, 0.0, 0.9, 0.5])
    shift, scale, columns = np.array([0, 3.0, 0, 1, 0]) * shifted, rng.uniform(1, 2, 5), np.array([3, 2, 1, 0])
    design = layout(X)
    ends = design.column_ends(columns, shift)
    rows, values = np.empty(ends[-1], np.int32), np.empty(ends[-1])
    design.gather(columns, shift, scale, rows, values)
    for j, own_rows, own in zip(columns, np.split(rows, ends[:-1]), np.split(values, ends[:-1]), strict=True):
        column = own[:70] if own.size >= 70 else np.bincount(own_rows, own, 70)
        assert_allclose(column, (X[:, j] - shift[j]) / scale[j], rtol=1e-15)


def test_a_frame_of_one_array_is_read_in_place_and_keeps_its_own_names():
    frame = pd.DataFrame(np.ones((5, 2)), columns=pd.Index(["a", "b"], dtype=object))
    assert np.shares_memory(as_design(frame).matrix, frame.to_numpy())
    column_names(frame)[0] = "changed"
    assert frame.columns.tolist() == ["a", "b"]


LABELS = [
    np.array([-128, 127, 0, 5], np.int8),
    np.array([2**64 - 1, 2**64 - 3, 2**64 - 9], np.uint64),
    np.array([-(2**62), 2**62, 7]),
    np.array([0, 3, 4], np.int32),
    np.array([2.5, -1.0]),
    np.array(["b", "a", "ab"], object),
    np.array([True, False]),
]


@given(st.integers(0, 10_000), st.integers(1, 200), st.lists(st.sampled_from(LABELS), min_size=1, max_size=4))
def test_groups_are_the_sorted_distinct_rows(seed, n, kinds):
    rng = np.random.default_rng(seed)
    columns = [rng.choice(labels, n) for labels in kinds]
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    codes, keys = grouped(columns)
    assert list(zip(*(key.tolist() for key in keys), strict=True)) == sorted(set(rows))
    for column, key in zip(columns, keys, strict=True):
        assert_array_equal(key[codes], column, strict=True)


DENSE = {
    "c": Dense,
    "fortran": lambda X: Dense(np.asfortranarray(X)),
    "fortran int16": lambda X: Dense(np.asfortranarray(X, np.int16)),
    "frame": lambda X: Frame(list(X.T)),
}


@pytest.mark.parametrize("layout", DENSE)
@given(st.integers(1, 2500), st.integers(1, 70), st.integers(1, 4), st.booleans())
def test_sums_and_scores_of_whole_numbers_are_exact(layout, n, d, count, weighted):
    rng = np.random.default_rng(n)
    X, shift, coef = (rng.integers(-99, 99, shape).astype(float) for shape in [(n, d), d, (count, d)])
    weight, design = rng.integers(0, 3, n * weighted).astype(float), DENSE[layout](X)
    each = weight if weighted else np.ones(n)
    assert_array_equal(design.column_sums(weight, shift, None), [each @ (X - shift), each @ (X - shift) ** 2])
    scores, finite = design.scores(coef, np.arange(float(count)), shift, None)
    assert finite
    assert_array_equal(scores, (X - shift) @ coef.T + np.arange(count))


@pytest.mark.parametrize("layout", ["c", "fortran", "frame"])
def test_equal_rows_get_equal_scores_and_a_nan_is_noticed(layout):
    rng = np.random.default_rng(0)
    X, coef = np.tile(rng.standard_normal(30), (1037, 1)), rng.standard_normal((2, 30))
    assert not np.ptp(DENSE[layout](X).scores(coef, np.ones(2), None, None)[0], axis=0).any()
    X[-1, 3] = np.nan
    assert not DENSE[layout](X).scores(coef, np.ones(2), None, None)[1]


@pytest.mark.parametrize("layout", DENSE)
@given(st.integers(1, 31), st.integers(1, 150))
def test_the_typical_row_of_a_few_is_their_median(layout, n, d):
    X = np.random.default_rng(d).integers(-9, 99, (n, d)).astype(float)
    assert_array_equal(DENSE[layout](X).typical_row(np.empty(0)), np.sort(X, axis=0)[n // 2])
