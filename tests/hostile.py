"""Random fits on hostile columns, and an independent search for anything better.

``python -m tests.hostile 2000`` tries that many, and prints each that breaks its certificate or fails in silence.
"""

import contextlib
import sys
import warnings
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from scipy import sparse, special

import fastreg as fr
from fastreg.runtime.estimator import clone
from fastreg.solvers import plan
from tests import survival, truth
from tests.reference import chunked

# Newton's decrement is the excess under a quadratic model. The inverse Gaussian's loss, which is not convex, outruns it
# in one fit of a thousand, by up to a third. The draws in CI are held to the decrement itself.
CURVING = 1.5


def timestamps(rng, z):
    start = 1.7e9 + 3e7 * rng.random(len(z))
    return np.column_stack([start, start + 600 + 300 * z])


def near_duplicates(rng, z):
    base = rng.standard_normal(len(z))
    return np.column_stack([base, base + 10.0 ** rng.uniform(-7, -2) * z])


def one_huge_value(rng, z):
    column = z.copy()
    column[z.argmax()] = 999_999_999
    return column[:, None]


def rare_levels(rng, z):
    return np.arange(len(z))[:, None] % (len(z) // 3) == np.arange(3)


def units(rng, z):
    return np.column_stack([z, rng.standard_normal(len(z))]) * 10.0 ** rng.integers(-9, 10, 2)


def far_from_zero(rng, z):
    return z[:, None] + 10.0 ** rng.integers(2, 9)


HOSTILE = (timestamps, near_duplicates, one_huge_value, rare_levels, units, far_from_zero)


@dataclass
class Case:
    model: object
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    objective: truth.Objective
    form: str
    route: plan.Plan | None
    columns: list

    def __str__(self):
        return f"{self.model!r} on {self.form} {self.X.shape}, {self.route}, {self.columns}"

    def fit(self):
        """The model, and the routes that it took."""
        parts = self.X, self.y, self.weight
        parts = (sparse.csr_array(self.X), *parts[1:]) if self.form == "sparse" else parts
        choose, self.problems, taken = plan.choose, [], set()

        def noted(problem, *others, **named):
            self.problems.append(problem)
            chosen = choose(problem, *others, **named)
            taken.add(chosen._replace(fallback=None))
            return chosen

        with (
            plan.forced(*self.route[:2]) if self.route else contextlib.nullcontext(),
            mock.patch.object(plan, "choose", noted),
        ):
            return self.model.fit(*((chunked(*parts, size=70),) if self.form == "stream" else parts)), taken

    def possible_routes(self):
        """None for SGD and quantiles, which have one each. Forcing any route makes a small fit state its problem."""
        trial = replace(self, model=clone(self.model).set_params(max_iter=1), route=plan.Plan(plan.Route.INTERIOR))
        with warnings.catch_warnings(action="ignore"):
            trial.fit()
        if not trial.problems or isinstance(self.model, fr.QuantileRegressor | fr.SGDRegressor | fr.SGDClassifier):
            return []
        return sorted(plan.possible(trial.problems[0]), key=lambda each: (each.route.name, each.start.name))


def pick(rng, options):
    return options[rng.integers(len(options))]


def squared(rng, f, weight):
    alpha, share = 10.0 ** rng.uniform(-5, -1), pick(rng, [0, 0, 0.5, 1])
    y = f + rng.standard_normal(f.size)
    if rng.random() < 0.15:
        model = fr.SGDRegressor(penalty="elasticnet", l1_ratio=share, alpha=alpha, max_iter=300)
        return model, y, truth.squared, f.size * alpha, share
    if share:
        return fr.ElasticNet(alpha, l1_ratio=share), y, truth.squared, weight.sum() * alpha, share
    alpha = pick(rng, [0.0, f.size * alpha])
    return fr.Ridge(alpha, solver=pick(rng, ["auto", "auto", "lbfgs", "bfgs", "cd"])), y, truth.squared, alpha, 0


def logistic(rng, f, weight):
    C, share, classes = pick(rng, [np.inf, 0.1, 1, 1, 100]), pick(rng, [0, 0, 0.5, 1]), pick(rng, [2, 2, 3])
    y = np.digitize(f + special.logit(rng.random(f.size)), [0] if classes == 2 else [-1, 1])
    if classes == 2 and rng.random() < 0.15:
        model = fr.SGDClassifier("log_loss", penalty="elasticnet", l1_ratio=share, alpha=1e-3, max_iter=300)
        return model, y, truth.logistic, f.size * 1e-3, share
    model = fr.LogisticRegression(C=C, l1_ratio=share, solver="auto" if share else pick(rng, ["auto", "auto", "lbfgs"]))
    return model, y, truth.logistic if classes == 2 else truth.multinomial, 1 / C, share


def margins(rng, f, weight):
    C, y = pick(rng, [0.01, 1, 10]), (f + rng.standard_normal(f.size) > 0).astype(int)
    loss, share = pick(rng, [("hinge", 0), ("squared_hinge", 0), ("squared_hinge", 1)])
    if rng.random() < 0.15:
        model = fr.SGDClassifier(loss, alpha=1e-2, max_iter=300)
        return model, y, getattr(truth, loss), f.size * 1e-2, 0
    return fr.LinearSVC("l1" if share else "l2", loss, C=C), y, getattr(truth, loss), 1 / C, share


def generalized(rng, f, weight):
    mean, alpha, share = np.exp(f / 2), pick(rng, [0, 1e-4, 0.01]), pick(rng, [0, 0, 0.5, 1])
    counts, costs, chance = (
        rng.poisson(mean),
        mean * rng.gamma(3, 1 / 3, f.size),
        1 * (f + rng.standard_normal(f.size) > 0),
    )
    options, y, loss = pick(rng, [
        ({"family": "poisson"}, counts, truth.tweedie(1)),
        ({"family": "gamma"}, costs, truth.tweedie(2)),
        ({"family": "inverse_gaussian"}, costs, truth.tweedie(3)),
        ({"family": "tweedie"}, costs * (counts > 0), truth.tweedie(1.5)),
        ({"family": "negative_binomial", "theta": 2.0}, counts, truth.negative_binomial(2.0)),
        ({"family": "binomial"}, chance, truth.logistic),
        ({"family": "binomial", "link": "probit"}, chance, truth.probit),
        ({"family": "binomial", "link": "cloglog"}, chance, truth.cloglog),
    ])  # fmt: skip
    return fr.GLM(alpha=alpha, l1_ratio=share, **options), y, loss, weight.sum() * alpha, share


def robust(rng, f, weight):
    y, alpha = f + rng.standard_t(2, f.size), pick(rng, [0, 1e-4, 0.01])
    if rng.random() < 0.5:
        return fr.HuberRegressor(alpha=100 * alpha + 1e-4), y, None, 100 * alpha + 1e-4, 0
    quantile = pick(rng, [0.1, 0.5, 0.9])
    return fr.QuantileRegressor(quantile=quantile, alpha=alpha), y, truth.pinball(quantile), weight.sum() * alpha, 1


FAMILIES = [squared, logistic, logistic, margins, generalized, generalized, robust]


def draw(seed):
    """An even seed runs as users' defaults do. An odd one is forced down one of the routes that can solve it."""
    rng = np.random.default_rng(seed)
    n, plain = pick(rng, [(150, 2), (300, 5), (300, 5), (3000, 3), (40, 70)])
    kinds = list(rng.choice(HOSTILE, rng.integers(1, 4), replace=False))
    causes = rng.standard_normal((n, plain + len(kinds)))
    X = np.column_stack([causes[:, :plain], *(kind(rng, causes[:, plain + k]) for k, kind in enumerate(kinds))])
    f = causes[:, 0] / 2 + causes[:, plain:].sum(axis=1)
    weight = pick(rng, [np.ones(n), rng.uniform(0.1, 3, n)])
    model, y, loss, strength, share = pick(rng, FAMILIES)(rng, f, weight)
    model.set_params(fit_intercept=bool(rng.random() < 0.8), standardize=bool(rng.random() < 0.25))
    centre = np.average(X, axis=0, weights=weight)
    unit = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=weight)) if model.standardize else np.ones(X.shape[1])
    l1, l2 = strength * share * unit, strength * (1 - share) * unit**2
    objective = truth.Objective(loss, X, y, weight, l1, l2, model.fit_intercept)
    streams = getattr(model, "loss", "") != "hinge" or not isinstance(model, fr.LinearSVC)
    form = pick(rng, ["dense", "dense", "sparse", "stream" if streams and n <= 300 else "dense"])
    case = Case(model, X, y, weight, objective, form, None, [kind.__name__ for kind in kinds])
    if seed % 2 == 0 and hasattr(model, "solver"):
        model.solver = "auto"
    if seed % 2 == 1 and (routes := case.possible_routes()):
        case.route = pick(rng, routes)
    return case


def draw_grouped_or_timed(seed):
    """The same for Cox's model, and for a penalty on groups."""
    rng = np.random.default_rng([seed, 1])
    n, plain = pick(rng, [(120, 2), (120, 5), (40, 70)])
    kinds = list(rng.choice(HOSTILE, rng.integers(1, 4), replace=False))
    causes = rng.standard_normal((n, plain + len(kinds)))
    X = np.column_stack([causes[:, :plain], *(kind(rng, causes[:, plain + k]) for k, kind in enumerate(kinds))])
    f, weight = causes[:, 0] / 2 + causes[:, plain:].sum(axis=1), pick(rng, [np.ones(n), rng.uniform(0.1, 3, n)])
    timed, alpha = rng.random() < 0.7, pick(rng, [1e-3, 0.03] if plain > n else [0, 0, 1e-4, 0.01])
    grouped = not timed or (alpha and rng.random() < 0.4)
    share = pick(rng, [0.5, 1] if grouped else [0, 0, 0.5, 1])
    if timed:
        y = survival.survival_times(rng, f, late=rng.random() < 0.4, ties=rng.random() < 0.5)
        model = fr.CoxRegression(alpha, share, pick(rng, ["efron", "breslow"]))
        loss, strength = survival.RiskSets(y, weight, None, model.ties), alpha * weight.sum()
    else:
        model, y, loss, _, _ = pick(rng, [logistic, generalized])(rng, f, weight)
        strength = (alpha or 0.1) * weight.sum()
        model = fr.GLM(**model.get_params()) if isinstance(model, fr.GLM) else fr.LogisticRegression()
        model.set_params(l1_ratio=share, alpha=strength / (weight.sum() if isinstance(model, fr.GLM) else 1))
    model.standardize = bool(rng.random() < 0.4)
    spread = np.sqrt(np.average((X - np.average(X, axis=0, weights=weight)) ** 2, axis=0, weights=weight))
    unit, groups = spread if model.standardize else np.ones(X.shape[1]), []
    if grouped:
        model.penalty_groups = labels = rng.integers(X.shape[1] // 2 + 1, size=X.shape[1])
        members = (np.flatnonzero(labels == label) for label in set(labels))
        groups = [(own, unit[own], strength * share * own.size**0.5) for own in members]
    l1, l2 = strength * share * unit * (not grouped), strength * (1 - share) * unit**2
    objective = (survival if timed else truth).Objective(loss, X, y, weight, l1, l2, True, tuple(groups))
    case = Case(model, X, y, weight, objective, pick(rng, ["dense", "sparse"]), None, [kind.__name__ for kind in kinds])
    if seed % 2 == 1:
        case.route = pick(rng, case.possible_routes())
    return case


def verdict(case, curving=1.0):
    """One of "held", "separated" and "warned", or what went wrong. A decrement is judged at `curving` times itself."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        model, taken = case.fit()
    if case.route and case.route not in taken:
        return f"the forced route was not taken, but {taken}"
    ours = (fr.ConvergenceWarning, fr.SeparationWarning, fr.RankWarning)
    if others := [str(one.message) for one in heard if not issubclass(one.category, ours)]:
        return f"a stray warning: {others[0]}"
    if not model.result_.converged:
        if any(issubclass(one.category, fr.SeparationWarning) for one in heard):
            return "separated"
        return "warned" if heard else "not converged, in silence"
    kind, value, _ = model.result_.certificate
    bound = value if kind == "duality_gap" else curving * value**2
    floor = {"sgd": 0.5}.get(model.result_.solver, 0.0)  # SGD's scale includes a share of the null model's objective
    if kind == "relative_error" and case.X.shape[0] <= case.X.shape[1] and not case.objective.l2.any():
        floor = 1.0  # an exact fit has no objective left to measure against, and this bound is on its coefficients
    if hasattr(model, "scale_"):
        case.objective.loss = truth.huber(model.epsilon, model.scale_)
    excess, rounding = case.objective.excess(model, floor)
    return "held" if excess <= bound + rounding else f"an excess of {excess:.1e} against {kind} {value:.1e}"


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    tally = {"held": 0, "separated": 0, "warned": 0, "broke": 0}
    for seed in range(first, first + count):
        found = verdict(case := (draw_grouped_or_timed if seed % 10 >= 8 else draw)(seed), CURVING)
        tally[found if found in tally else "broke"] += 1
        if found != "held":
            print(f"{seed}: {found}: {case}", flush=True)
    print(tally)
    sys.exit(tally["broke"] > 0)
