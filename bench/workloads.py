"""The registry. fastreg always runs with its default accuracy, on the data as they are given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bench import family_judges, judges, many, online, problems, tables
from bench.peers import Peer, classification, families, lasso, least_squares, weights
from bench.problems import Problem, sparse_set, synthetic, synthetic_labels, with_alphas


@dataclass(frozen=True)
class Workload:
    problem: Callable[[], Problem]
    fit: Callable[[Problem], Any]
    judge: judges.Judge
    excess: float  # every contender must come this close to the optimum
    peers: Sequence[Peer]
    bar: float  # the least acceptable ratio of the fastest peer's time to ours


def _fitted(model: str, problem: Problem, **options: Any) -> Any:
    import fastreg  # not at the top: a peer's own environment imports this file too

    return getattr(fastreg, model)(**options).fit(problem.X, problem.y)


def _model(model: str, **options: Any) -> Callable[[Problem], Any]:
    return lambda problem: weights(_fitted(model, problem, **options))


def _logistic(problem: Problem) -> Any:
    return weights(_fitted("LogisticRegression", problem, **classification.options(problem)))


def _logistic_cv(problem: Problem) -> Any:
    rows = np.arange(len(problem.y))
    splits = [(rows[rows % 10 != k], rows[k::10]) for k in range(10)]
    Cs = 1 / (problem.extra["alphas"] * 0.9 * rows.size)
    model = _fitted("LogisticRegressionCV", problem, Cs=Cs, l1_ratios=[1.0], cv=splits, scoring="neg_log_loss")
    return -model.scores_[1].mean(axis=0)


def _path(problem: Problem, model: str = "Lasso", **options: Any) -> Any:
    import fastreg

    path = fastreg.regularization_path(
        getattr(fastreg, model)(**options), problem.X, problem.y, alphas=problem.extra["alphas"]
    )
    return path.coefs, path.intercepts


def _single(problem: Problem) -> Any:
    return weights(_fitted("Lasso", problem, alpha=problem.extra["alphas"][0]))


def _lasso_cv(problem: Problem) -> Any:
    return _fitted("LassoCV", problem, alphas=problem.extra["alphas"], cv=10).mse_path_.mean(axis=1)


def _ridge_loo(problem: Problem) -> Any:
    return -_fitted("RidgeCV", problem, alphas=problem.extra["alphas"]).best_score_


def _ridge_problem() -> Problem:
    problem = synthetic(100_000, 200)
    problem.extra["alphas"] = np.geomspace(1e-3, 1e5, 50)
    return problem


def _lasso_problem(make: Callable[[], Problem], smallest: float, single: bool = False) -> Problem:
    return with_alphas(make(), smallest, single)


_LEAST_SQUARES = {
    "housing": (problems.housing, 1.0),
    "5000000x10": (partial(synthetic, 5_000_000, 10), 1.5),
    "1000000x100": (partial(synthetic, 1_000_000, 100), 1.5),
    "50000x1000": (partial(synthetic, 50_000, 1000), 1.05),
}
_LASSO = {
    "200000x200": (partial(synthetic, 200_000, 200), 1e-3, 3.0),
    "500x20000": (partial(synthetic, 500, 20_000), 1e-2, 2.0),
    "riboflavin": (problems.riboflavin, 1e-2, 4.0),
    "sms_spam": (partial(sparse_set, "sms_spam"), 1e-2, 1.5),
}
_LOGISTIC = {
    "500000x100": (partial(synthetic_labels, 500_000, 100), 4.0),
    "flights": (problems.late_flights, 4.0),
    "a9a": (partial(sparse_set, "a9a"), 2.0),
}

WORKLOADS: dict[str, Workload] = {}
for name, (make, bar) in _LEAST_SQUARES.items():
    WORKLOADS[f"ols-{name}"] = Workload(
        make, _model("LinearRegression"), judges.SQUARED, 1e-12, least_squares.DIRECT, bar
    )
for name, (make, smallest, bar) in _LASSO.items():
    WORKLOADS[f"path-{name}"] = Workload(
        partial(_lasso_problem, make, smallest), _path, judges.LASSO, 1e-6, lasso.PATH, bar
    )
for name, (make, smallest, _) in _LASSO.items():
    WORKLOADS[f"lasso-{name}"] = Workload(
        partial(_lasso_problem, make, smallest, True), _single, judges.LASSO, 1e-6, lasso.SINGLE, 1.0
    )
WORKLOADS["sgd-1000000x100"] = Workload(
    partial(synthetic, 1_000_000, 100), _model("SGDRegressor", alpha=0.0), judges.SQUARED, 1e-3, least_squares.SGD, 5.0
)
for name, (make, bar) in _LOGISTIC.items():
    WORKLOADS[f"logistic-{name}"] = Workload(
        make, _model("LogisticRegression"), judges.LOGISTIC, 1e-6, classification.LOGISTIC, bar
    )
for name in "500000x100", "a9a":
    WORKLOADS[f"lbfgs-{name}"] = Workload(
        _LOGISTIC[name][0],
        _model("LogisticRegression", solver="lbfgs"),
        judges.LOGISTIC,
        1e-6,
        classification.LBFGS,
        1.0,
    )
WORKLOADS["hinge-a9a"] = Workload(
    partial(sparse_set, "a9a"),
    _model("LinearSVC", loss="hinge", fit_intercept=False),
    judges.HINGE,
    1e-4,
    classification.HINGE,
    1.5,
)
WORKLOADS["lassocv-200000x200"] = Workload(
    partial(_lasso_problem, partial(synthetic, 200_000, 200), 1e-3),
    _lasso_cv,
    judges.LASSO_CV,
    1e-3,
    lasso.CROSS_VALIDATION,
    50.0,
)
WORKLOADS["ridgecv-100000x200"] = Workload(
    _ridge_problem, _ridge_loo, judges.RIDGE_LOO, 1e-9, lasso.LEAVE_ONE_OUT, 20.0
)
for name, make, bar in (
    ("100000x100", partial(problems.synthetic_classes, 100_000, 100, 10), 4.0),
    ("mnist5k", problems.mnist, 3.0),
):
    WORKLOADS[f"multinomial-{name}"] = Workload(
        make, _logistic, judges.MULTINOMIAL, 1e-6, classification.MULTINOMIAL, bar
    )
for name, make, bar in (
    ("sms_spam", lambda: problems.with_options(sparse_set("sms_spam"), C=100, intercept=False), 1.5),
    ("10000x2000", lambda: problems.with_options(synthetic_labels(10_000, 2000), C=0.01, intercept=False), 2.0),
):
    WORKLOADS[f"logistic-{name}"] = Workload(make, _logistic, judges.LOGISTIC, 1e-6, classification.WIDE_LOGISTIC, bar)
WORKLOADS["hinge-imbalanced"] = replace(WORKLOADS["hinge-a9a"], problem=problems.imbalanced_indicators)
for name, make, bar in (
    ("100000x100", lambda: problems.with_logistic_alphas(synthetic_labels(100_000, 100), 1e-3), 3.0),
    ("500x20000", lambda: problems.with_logistic_alphas(synthetic_labels(500, 20_000), 1e-2), 2.0),
    ("sms_spam", lambda: problems.with_logistic_alphas(sparse_set("sms_spam"), 1e-2), 2.0),
):
    fit = partial(_path, model="LogisticRegression", l1_ratio=1.0)
    WORKLOADS[f"logitpath-{name}"] = Workload(make, fit, judges.L1_LOGISTIC, 1e-5, lasso.family_path("binomial"), bar)
WORKLOADS["logitcv-riboflavin"] = Workload(
    lambda: problems.with_logistic_alphas(problems.above_median(problems.riboflavin()), 1e-2),
    _logistic_cv, judges.LOGISTIC_CV, 0.02, lasso.LOGISTIC_CV, 2.5,
)  # fmt: skip
WORKLOADS["lassocv-riboflavin"] = Workload(
    partial(_lasso_problem, problems.riboflavin, 1e-2),
    _lasso_cv,
    judges.LASSO_CV_LEAST,
    0.02,
    lasso.WIDE_CROSS_VALIDATION,
    3.5,
)
WORKLOADS["ols-frame"] = Workload(
    partial(problems.mixed_frame, 2_000_000, 40),
    _model("LinearRegression"),
    judges.SQUARED,
    1e-10,
    least_squares.FRAME,
    3.0,
)
WORKLOADS["poisson-500000x100"] = Workload(
    partial(problems.counts, 500_000, 100),
    _model("PoissonRegressor", alpha=0),
    family_judges.POISSON,
    1e-6,
    families.POISSON,
    4.0,
)
WORKLOADS["poissonpath-20000x200"] = Workload(
    lambda: with_alphas(problems.counts(20_000, 200), 1e-3),
    partial(_path, model="PoissonRegressor", l1_ratio=1.0),
    family_judges.L1_POISSON,
    1e-5,
    lasso.family_path("poisson"),
    2.0,
)
_HEAVY_TAILED = partial(problems.heavy_tailed, 200_000, 20)
WORKLOADS["huber-200000x20"] = Workload(
    _HEAVY_TAILED, _model("HuberRegressor", alpha=0), family_judges.HUBER, 1e-6, families.HUBER, 10.0
)
WORKLOADS["quantile-200000x20"] = Workload(
    _HEAVY_TAILED,
    _model("QuantileRegressor", quantile=0.9, alpha=0),
    family_judges.PINBALL,
    1e-6,
    families.QUANTILE,
    2.0,
)
WORKLOADS["grouppath-500x20000"] = Workload(
    lambda: problems.in_groups(synthetic(500, 20_000), 10, 1e-2),
    lambda problem: _path(problem, "GroupLasso", groups=problem.extra["groups"]),
    family_judges.GROUP_LASSO,
    1e-5,
    lasso.GROUP_PATH,
    2.0,
)
for name, make, excess, bar in (
    ("ols", tables.delays, 1e-10, 5.0),
    ("logistic", tables.late, 1e-8, 4.0),
    ("poisson", tables.claims, 1e-8, 3.0),
):
    WORKLOADS[f"levels-{name}"] = Workload(make, tables.with_levels, tables.DEVIANCE, excess, tables.LEVELS, bar)
for name, make in ("flights", tables.absorbed_delays), ("ring", tables.ring):
    WORKLOADS[f"absorbed-{name}"] = Workload(make, tables.absorbing, tables.COEFFICIENTS, 1e-6, tables.ABSORBED, 3.0)
WORKLOADS["many-groups"] = Workload(many.shuffled_groups, many.by_group, many.GROUPS, 1e-7, many.BY_GROUP, 5.0)
WORKLOADS["many-windows"] = Workload(many.series, many.rolling, many.WINDOWS, 1e-6, many.ROLLING, 8.0)
for name, make in (
    ("dense", online.dense),
    ("text2", partial(online.hashed, 2)),
    ("text4", partial(online.hashed, 4)),
    ("text31", partial(online.hashed, None)),
):
    for size in 1, 32, 1000:
        problem = partial(online.in_batches, make, size, whole=False)
        WORKLOADS[f"calls-{name}-{size}"] = Workload(problem, online.ours, online.AS_SKLEARN, 0.05, online.SKLEARN, 5.0)
for name, classes in ("reuters", 2), ("banking77", None), ("a9a", None), ("flights", None):
    problem = partial(online.in_batches, partial(online.labelled, name, classes), 500, whole=True)
    WORKLOADS[f"pass-{name}"] = Workload(problem, online.ours, online.AS_SKLEARN, 0.05, online.SKLEARN, 1.0)
    WORKLOADS[f"unpenalised-{name}"] = Workload(
        partial(problem, alpha=0.0), online.ours, online.AS_VOWPAL_WABBIT, 0.05, online.VOWPAL_WABBIT, 1.0
    )
for name in "reuters", "banking77":
    fit = _model("SGDClassifier", loss="log_loss")
    WORKLOADS[f"sgd-{name}"] = Workload(
        partial(online.labelled, name), fit, online.ONE_AGAINST_THE_REST, 3e-3, online.SKLEARN_FIT, 1.5
    )
