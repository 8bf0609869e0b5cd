import numpy as np
import pytest

from fastreg.design.multiplier import Multiplier


@pytest.mark.parametrize("depth", [0, 1, 13, 400, 401])
@pytest.mark.parametrize("rows", [1, 8, 37])
@pytest.mark.parametrize("width", [1, 24, 59])
def test_products_of_integers_are_exact(rows, depth, width):
    rng = np.random.default_rng(0)
    left, right = rng.integers(-9, 10, (rows, depth + 3)), rng.integers(-9, 10, (depth, width))
    found = Multiplier(right)(left.astype(float))
    assert np.array_equal(found[:, :width], left[:, :depth] @ right)
    assert not found[:, width:].any()
