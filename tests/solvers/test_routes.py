"""Every route on one table of problems, at the tolerance that large data get; and on hostile columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import fastreg as fr
from fastreg.runtime.estimator import clone
from fastreg.solvers import plan
from fastreg.solvers.plan import Plan, Route, StartFrom
from tests import hostile, truth
from tests.reference import labelled, problem

DIRECT, WIDE, DUAL, LAGRANGIAN = (Plan(route) for route in (Route.DIRECT, Route.WIDE, Route.DUAL, Route.LAGRANGIAN))
SMOOTH = [Plan(Route.NEWTON), Plan(Route.NEWTON, StartFrom.SCALES)]
IN_KERNEL = Plan(Route.NEWTON, StartFrom.KERNEL)
COLUMNS = [Plan(Route.COLUMNS), Plan(Route.COLUMNS, StartFrom.ALL_COLUMNS)]
GRAM, L1 = Plan(Route.GRAM), [Plan(Route.PASSES), *COLUMNS]
# A model, its loss, its L1 and L2 penalties beside the summed loss of 60 rows, and the routes that can solve it.
MODELS = [
    (fr.Ridge(2.0), truth.squared, 0, 2.0, [DIRECT, WIDE, GRAM, *COLUMNS, *SMOOTH, DUAL]),
    (fr.ElasticNet(0.1), truth.squared, 3.0, 3.0, [GRAM, *L1]),
    (fr.Lasso(0.1), truth.squared, 6.0, 0, [GRAM, *L1]),
    (fr.LogisticRegression(), truth.logistic, 0, 1, [*SMOOTH, IN_KERNEL, *COLUMNS, DUAL]),
    (fr.LogisticRegression(l1_ratio=1), truth.logistic, 1, 0, L1),
    (fr.LogisticRegression(l1_ratio=0.5), truth.logistic, 0.5, 0.5, L1),
    (fr.LogisticRegression(), truth.multinomial, 0, 1, [*SMOOTH, IN_KERNEL, *COLUMNS]),
    (fr.LogisticRegression(l1_ratio=1), truth.multinomial, 1, 0, L1),
    (fr.LinearSVC(), truth.squared_hinge, 0, 1, [*SMOOTH, IN_KERNEL, *COLUMNS, DUAL]),
    (fr.LinearSVC("l1"), truth.squared_hinge, 1, 0, L1),
    (fr.LinearSVC(loss="hinge"), truth.hinge, 0, 1, [DUAL, LAGRANGIAN]),
]


def name_of(chosen):
    return f"{chosen.route.name} from {chosen.start.name}"


FORMS = [(np.array, True), (sparse.csr_array, True), (np.asfortranarray, False)]
CASES = [
    pytest.param(
        model, loss, l1, l2, route, d, form, intercept,
        id=f"{model!r}-{loss.__name__}-{name_of(route)}-{d}-{form.__name__}",
        # The judge takes ten seconds over a wide hinge.
        marks=[pytest.mark.slow] if loss is truth.hinge and d > 6 else [],
    )
    for model, loss, l1, l2, routes in MODELS
    for route in routes
    for d in (6, 66)
    for form, intercept in FORMS
    if (route, d) != (WIDE, 6)
]  # fmt: skip


@pytest.mark.parametrize(("model", "loss", "l1", "l2", "route", "d", "form", "intercept"), CASES)
def test_every_route_meets_its_tolerance(model, loss, l1, l2, route, d, form, intercept, monkeypatch):
    X, y = problem(60, d) if loss is truth.squared else labelled(60, d, classes=2 + (loss is truth.multinomial))
    weight, chosen, choose = np.linspace(0, 2, 60), [], plan.choose
    monkeypatch.setattr(plan, "choose", lambda *args, **named: chosen.append(choose(*args, **named)) or chosen[-1])
    with plan.forced(route.route, route.start):
        model = clone(model).set_params(fit_intercept=intercept).fit(form(X), y, weight)
    kind, _, tolerance = model.result_.certificate
    objective = truth.Objective(loss, X, y, weight, np.full(d, l1), np.full(d, l2), intercept)
    excess, rounding = objective.excess(model)
    assert ([each[:2] for each in chosen], model.result_.converged) == ([route[:2]], True)
    assert excess <= (tolerance if kind == "duality_gap" else 2 * tolerance**2) + rounding


# The draws that end without a certificate, and say so. The last is a quantile on wide rows, whose gap stops at 3e-8.
UNCERTIFIED = dict.fromkeys([13, 31, 33, 58], "separated") | {699: "warned"}


@pytest.mark.parametrize("seed", [*range(64), 133, 166, 211, 699, 708, 984, 1534, 1738, 1861, 3570])
def test_a_certificate_holds_on_hostile_columns(seed):
    assert hostile.verdict(hostile.draw(seed)) == UNCERTIFIED.get(seed, "held")


@pytest.mark.parametrize("seed", [*range(24), 848])  # in the last, one column's rounding could hide the others' gap
def test_a_certificate_holds_for_cox_and_for_groups(seed):
    assert hostile.verdict(hostile.draw_grouped_or_timed(seed)) == "held"


def test_the_judge_finds_a_flat_direction():
    rng = np.random.default_rng(0)
    y = rng.standard_normal(200)
    X = hostile.timestamps(rng, y)
    blind = fr.LinearRegression().fit(X[:, :1], y)
    blind.coef_ = np.append(blind.coef_, 0.0)
    assert truth.Objective(truth.squared, X, y, np.ones(200), np.zeros(2), np.zeros(2), True).excess(blind)[0] > 0.99


@pytest.mark.parametrize("route", L1, ids=name_of)
@pytest.mark.parametrize("shape", [(300, 12), (40, 400)], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("family", "share", "lowest"), [("binomial", 1.0, -np.inf), ("poisson", 0.5, -0.1)])
def test_every_point_of_a_path_is_optimal(route, shape, intercept, family, share, lowest):
    rng = np.random.default_rng(0)
    X, weight, offset = rng.standard_normal(shape) + 0.5, rng.uniform(0.2, 2, shape[0]), rng.random(shape[0])
    counts = rng.poisson(np.exp(X[:, 0] - X[:, 1] - 0.5))
    y = counts if family == "poisson" else 1.0 * (counts > 0)
    model = fr.GLM(family, l1_ratio=share, fit_intercept=intercept, bounds=(lowest, np.inf), tol=1e-10)
    with plan.forced(route.route, route.start):
        path = fr.regularization_path(model, X, y, weight, offset=offset, alphas=20, eps=0.02)
    assert path.converged.all() and np.count_nonzero(path.coefs[-1]) > 3
    for alpha, w, b in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        residuals = weight * (y - (np.exp if family == "poisson" else special.expit)(X @ w + b + offset)) / weight.sum()
        moved = w + residuals @ X - alpha * (1 - share) * w
        assert_allclose(np.maximum(np.sign(moved) * np.maximum(abs(moved) - alpha * share, 0), lowest), w, atol=1e-6)
        assert abs(residuals.sum() if intercept else b) < 1e-6
