"""The multinomial Hessian from the Gram matrices of all pairs of classes, against its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from fastreg.design.frame import Frame
from fastreg.kernels.l1 import workspace
from fastreg.problem.losses.multinomial import Multinomial
from fastreg.problem.moments import Training
from fastreg.problem.penalty import Penalty
from fastreg.problem.problem import Problem
from fastreg.problem.rows import Rows
from fastreg.solvers.l1.items import Items
from fastreg.solvers.l1.working_set import WorkingSet
from fastreg.solvers.smooth.objective import Objective

FORMS = {"c": np.array, "fortran": np.asfortranarray, "frame": lambda X: Frame(list(X.T))}


def drawn(seed, n, d, classes, form, penalty, intercept=True):
    """An objective, a point, and the Hessian there, as classes × columns twice over."""
    rng = np.random.default_rng(seed)
    X, weight = rng.standard_normal((n, d)) + 3 * intercept, np.r_[1.0, rng.integers(0, 3, n - 1)]
    data = Rows.validate(form(X), rng.integers(0, classes, n), weight)
    objective = Objective(Problem(Training(data), Multinomial(classes), penalty, intercept))
    x = rng.standard_normal((classes, d + 1)) / 2 * np.r_[np.ones(d), intercept]
    Z = np.column_stack([X - objective.shift[:d], np.ones(n)])
    p = special.softmax(Z @ x.T, axis=1)
    by_row = weight[:, None, None] * p[:, :, None] * (np.eye(classes) - p[:, None, :])
    return objective, x, np.einsum("nkl,na,nb->kalb", by_row, Z, Z, optimize=True)


@pytest.mark.parametrize("form", FORMS)
@given(st.integers(0, 99), st.sampled_from([1, 9, 65, 1030, 2500]), st.integers(1, 12), st.integers(3, 12))
def test_a_pass_over_the_rows_gives_it(form, seed, n, d, classes):
    objective, x, wanted = drawn(seed, n, d, classes, FORMS[form], Penalty())
    assert_allclose(objective.hessian(x.ravel()).reshape(wanted.shape), wanted, atol=1e-12 * n)


def test_threads_share_tall_rows():
    objective, x, wanted = drawn(0, 40_001, 6, 7, np.array, Penalty())
    assert_allclose(objective.hessian(x.ravel()).reshape(wanted.shape), wanted, atol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("by_pairs", [True, False], ids=["by pairs", "by tiles"])
@pytest.mark.parametrize(("n", "d", "classes"), [(61, 3, 5), (1100, 9, 7), (200, 20, 4)])
def test_the_l1_kernel_gives_it_either_way(n, d, classes, by_pairs, intercept):
    objective, x, wanted = drawn(1, n, d, classes, np.array, Penalty(l2=1.0), intercept)
    columns = WorkingSet(objective, Items(objective), x.ravel(), whole=True)
    if not by_pairs:
        columns._rows = columns._rows._replace(pair_sums=np.empty((0, 0)))
    columns.prefer_hessians()
    columns.advance(columns.new_path(np.ones(1), with_slopes=False), workspace.Goal(0, 0, 1, 99, 999, 1, False), None)
    assert columns._rows.pair_sums.any() == by_pairs

    hessian, size = columns._hessian, classes * (d + intercept)
    scale = hessian.vectors[workspace.SCALE, :size]
    column, score = hessian.listed[workspace.COLUMN, :size] - 1, hessian.listed[workspace.SCORE, :size]
    errors = hessian.matrix[:size, :size] * np.outer(scale, scale) - wanted[score, column][:, score, column]
    of_intercepts = np.outer(column < 0, column < 0)  # which share an added constant
    assert np.abs(errors[~of_intercepts]).max() < 1e-12 * n
    assert not intercept or np.ptp(errors[of_intercepts]) < 1e-12 * n
