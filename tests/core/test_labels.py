"""Counting the classes among labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastreg import LogisticRegression
from fastreg.models.base.labels import Tally
from fastreg.problem.rows import Rows

DTYPES = [bool, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64, np.uint64, np.float32, np.float64, ">i4"]
NUMBERS = st.one_of(st.integers(-3, 3), st.integers(-300, 300), st.integers(2**53 - 2, 2**53 + 2))


@pytest.mark.parametrize("dtype", DTYPES)
@given(st.lists(st.tuples(NUMBERS, st.integers(0, 2)), min_size=1, max_size=30), st.booleans())
def test_a_tally_is_that_of_a_sort(dtype, rows, weighted):
    numbers, weight = np.array(rows).T
    y, weight = numbers.astype(dtype), weight if weighted else np.ones(len(rows))
    tally = Tally.of(Rows.validate(np.ones((y.size, 1)), y, weight if weighted else None, labels=True))
    classes, places = np.unique(y[weight > 0], return_inverse=True)
    assert_array_equal(tally.classes, classes)
    assert tally.classes.dtype.char == classes.dtype.char
    assert_array_equal(tally.totals, np.bincount(places, weight[weight > 0]))
    assert tally.n_samples == np.count_nonzero(weight)


@pytest.mark.parametrize("fraction", [0.5, 1e-300, 1 + 2.0**-52])
def test_a_label_that_is_nearly_whole_is_refused(fraction):
    with pytest.raises(ValueError, match="continuous"):
        LogisticRegression().fit(np.eye(4), [0.0, 1.0, fraction, 1.0])
