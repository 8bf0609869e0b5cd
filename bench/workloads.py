"""The registry. fastreg always runs with its default accuracy, on the data as they are given."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import judges, problems
from bench.judges import families as family_judges
from bench.judges import many as many_judges
from bench.judges import online as online_judges
from bench.judges import survival as survival_judges
from bench.judges import tables as table_judges
from bench.peers import classification, families, lasso, least_squares, many, online, survival, tables, weights
from bench.problems import Problem, sparse_set, synthetic, synthetic_labels, with_alphas
from bench.problems import many as many_problems
from bench.problems import online as online_problems
from bench.problems import survival as survival_problems
from bench.problems import tables as table_problems
from bench.workload import Workload

WORKLOADS: dict[str, Workload] = {}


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


def _add(
    kind: str, fit: Callable[[Problem], Any], judge: judges.Judge, excess: float, peers: Any,
    *members: tuple[str, str, Callable[[], Problem], float],
) -> None:  # fmt: skip
    """Each member has a name, a title, a problem and a bar."""
    for name, title, problem, bar in members:
        WORKLOADS[name] = Workload(kind, title, problem, fit, judge, excess, peers, bar)


# fmt: off
_add(
    "Least squares", _model("LinearRegression"), judges.SQUARED, 1e-12, least_squares.DIRECT,
    ("ols-housing", "Housing, 506 × 13", problems.housing, 1.0),
    ("ols-5000000x10", "5,000,000 × 10", partial(synthetic, 5_000_000, 10), 1.5),
    ("ols-1000000x100", "1,000,000 × 100", partial(synthetic, 1_000_000, 100), 1.5),
    ("ols-50000x1000", "50,000 × 1,000", partial(synthetic, 50_000, 1000), 1.05),
)
_add(
    "Least squares", _model("LinearRegression"), judges.SQUARED, 1e-10, least_squares.FRAME,
    ("ols-frame", "A mixed frame, 2,000,000 × 40", partial(problems.mixed_frame, 2_000_000, 40), 3.0),
)

for name, title, make, smallest, bar in (
    ("200000x200", "200,000 × 200", partial(synthetic, 200_000, 200), 1e-3, 3.0),
    ("500x20000", "500 × 20,000", partial(synthetic, 500, 20_000), 1e-2, 2.0),
    ("riboflavin", "genes (riboflavin)", problems.riboflavin, 1e-2, 4.0),
    ("sms_spam", "text (sms_spam)", partial(sparse_set, "sms_spam"), 1e-2, 1.5),
):
    _add(
        "Lasso", _path, judges.LASSO, 1e-6, lasso.PATH,
        (f"path-{name}", f"A path, {title}", partial(_lasso_problem, make, smallest), bar),
    )
    _add(
        "Lasso", _single, judges.LASSO, 1e-6, lasso.SINGLE,
        (f"lasso-{name}", f"One fit, {title}", partial(_lasso_problem, make, smallest, single=True), 1.0),
    )
_add(
    "Lasso", lambda problem: _path(problem, "GroupLasso", groups=problem.extra["groups"]),
    family_judges.GROUP_LASSO, 1e-5, lasso.GROUP_PATH,
    ("grouppath-500x20000", "A path of groups, 500 × 20,000",
     lambda: problems.in_groups(synthetic(500, 20_000), 10, 1e-2), 2.0),
)

_add(
    "Cross-validation", _lasso_cv, judges.LASSO_CV, 1e-3, lasso.CROSS_VALIDATION,
    ("lassocv-200000x200", "Lasso, 200,000 × 200", lambda: with_alphas(synthetic(200_000, 200), 1e-3), 50.0),
)
_add(
    "Cross-validation", _lasso_cv, judges.LASSO_CV_LEAST, 0.02, lasso.WIDE_CROSS_VALIDATION,
    ("lassocv-riboflavin", "Lasso, genes (riboflavin)", lambda: with_alphas(problems.riboflavin(), 1e-2), 3.5),
)
_add(
    "Cross-validation", _ridge_loo, judges.RIDGE_LOO, 1e-9, lasso.LEAVE_ONE_OUT,
    ("ridgecv-100000x200", "Ridge, leave-one-out, 100,000 × 200", _ridge_problem, 20.0),
)
_add(
    "Cross-validation", _logistic_cv, judges.LOGISTIC_CV, 0.02, lasso.LOGISTIC_CV,
    ("logitcv-riboflavin", "L1 logistic, genes (riboflavin)",
     lambda: problems.with_logistic_alphas(problems.above_median(problems.riboflavin()), 1e-2), 3.0),
)

_TALL_LABELS, _CENSUS = partial(synthetic_labels, 500_000, 100), partial(sparse_set, "a9a")
_add(
    "Logistic regression", _logistic, judges.LOGISTIC, 1e-6, classification.LOGISTIC,
    ("logistic-500000x100", "500,000 × 100", _TALL_LABELS, 4.0),
    ("logistic-flights", "Late flights", problems.late_flights, 4.0),
    ("logistic-a9a", "Census indicators (a9a)", _CENSUS, 2.0),
)
_add(
    "Logistic regression", _logistic, judges.LOGISTIC, 1e-6, classification.WIDE_LOGISTIC,
    ("logistic-sms_spam", "Text (sms_spam)",
     lambda: problems.with_options(sparse_set("sms_spam"), C=100, intercept=False), 1.5),
    ("logistic-10000x2000", "10,000 × 2,000",
     lambda: problems.with_options(synthetic_labels(10_000, 2000), C=0.01, intercept=False), 1.5),
)
_add(
    "Logistic regression", _model("LogisticRegression", solver="lbfgs"), judges.LOGISTIC, 1e-6, classification.LBFGS,
    ("lbfgs-500000x100", "By L-BFGS, 500,000 × 100", _TALL_LABELS, 1.0),
    ("lbfgs-a9a", "By L-BFGS, census indicators (a9a)", _CENSUS, 1.0),
)
_add(
    "Logistic regression", _logistic, judges.MULTINOMIAL, 1e-6, classification.MULTINOMIAL,
    ("multinomial-100000x100", "Ten classes, 100,000 × 100", lambda: problems.synthetic_classes(100_000, 100, 10), 4.0),
    ("multinomial-mnist5k", "Ten classes, digits (mnist5k)", problems.mnist, 3.0),
)
_add(
    "Logistic regression", partial(_path, model="LogisticRegression", l1_ratio=1.0),
    judges.L1_LOGISTIC, 1e-5, lasso.family_path("binomial"),
    ("logitpath-100000x100", "An L1 path, 100,000 × 100",
     lambda: problems.with_logistic_alphas(synthetic_labels(100_000, 100), 1e-3), 3.0),
    ("logitpath-500x20000", "An L1 path, 500 × 20,000",
     lambda: problems.with_logistic_alphas(synthetic_labels(500, 20_000), 1e-2), 2.0),
    ("logitpath-sms_spam", "An L1 path, text (sms_spam)",
     lambda: problems.with_logistic_alphas(sparse_set("sms_spam"), 1e-2), 2.0),
)

_HEAVY_TAILED = partial(problems.heavy_tailed, 200_000, 20)
_add(
    "Other losses", _model("LinearSVC", loss="hinge", fit_intercept=False), judges.HINGE, 1e-4, classification.HINGE,
    ("hinge-a9a", "SVM, census indicators (a9a)", _CENSUS, 1.5),
    ("hinge-imbalanced", "SVM, a rare class", problems.imbalanced_indicators, 1.5),
)
_add(
    "Other losses", _model("PoissonRegressor", alpha=0), family_judges.POISSON, 1e-6, families.POISSON,
    ("poisson-500000x100", "Poisson, 500,000 × 100", partial(problems.counts, 500_000, 100), 4.0),
)
_add(
    "Other losses", partial(_path, model="PoissonRegressor", l1_ratio=1.0),
    family_judges.L1_POISSON, 1e-5, lasso.family_path("poisson"),
    ("poissonpath-20000x200", "Poisson, an L1 path, 20,000 × 200",
     lambda: with_alphas(problems.counts(20_000, 200), 1e-3), 2.0),
)
_add(
    "Other losses", _model("HuberRegressor", alpha=0), family_judges.HUBER, 1e-6, families.HUBER,
    ("huber-200000x20", "Huber, 200,000 × 20", _HEAVY_TAILED, 10.0),
)
_add(
    "Other losses", _model("QuantileRegressor", quantile=0.9, alpha=0), family_judges.PINBALL, 1e-6, families.QUANTILE,
    ("quantile-200000x20", "Quantile 0.9, 200,000 × 20", _HEAVY_TAILED, 2.0),
)

_add(
    "Survival", _model("CoxRegression"), survival_judges.COX, 1e-8, survival.COX,
    ("cox-200000x20", "Cox, 200,000 × 20", partial(survival_problems.survival, 200_000, 20), 3.0),
)
_add(
    "Survival", partial(_path, model="CoxRegression", l1_ratio=1.0), survival_judges.L1_COX, 1e-5, survival.COX_PATH,
    ("coxpath-500x10000", "Cox, an L1 path, 500 × 10,000",
     lambda: survival_problems.with_cox_alphas(survival_problems.survival(500, 10_000), 0.05), 2.0),
)

_add(
    "Tables with factors", tables.with_levels, table_judges.DEVIANCE, 1e-10, tables.LEVELS,
    ("levels-ols", "Least squares, flights", table_problems.delays, 5.0),
)
_add(
    "Tables with factors", tables.with_levels, table_judges.DEVIANCE, 1e-8, tables.LEVELS,
    ("levels-logistic", "Logistic, flights", table_problems.late, 4.0),
    ("levels-poisson", "Poisson with exposure, motor policies", table_problems.claims, 3.0),
)
_add(
    "Tables with factors", tables.absorbing, table_judges.COEFFICIENTS, 1e-6, tables.ABSORBED,
    ("absorbed-flights", "Absorbed effects, flights", table_problems.absorbed_delays, 3.0),
    ("absorbed-ring", "Absorbed effects, a ring of firms", table_problems.ring, 3.0),
)
_add(
    "Tables with factors", tables.two_stages, table_judges.TWO_STAGES, 1e-6, tables.TWO_STAGES,
    ("absorbed-instruments", "Instruments, a million rows", table_problems.instrumented, 4.0),
)

_add(
    "Many small fits", many.by_group, many_judges.GROUPS, 1e-7, many.BY_GROUP,
    ("many-groups", "50,000 groups of 40 × 5", many_problems.shuffled_groups, 5.0),
)
_add(
    "Many small fits", many.rolling, many_judges.WINDOWS, 1e-6, many.ROLLING,
    ("many-windows", "Rolling windows, 1,000,000 × 5", many_problems.series, 8.0),
)

_add(
    "SGD", _model("SGDRegressor", alpha=0.0), judges.SQUARED, 1e-3, least_squares.SGD,
    ("sgd-1000000x100", "Least squares, 1,000,000 × 100", partial(synthetic, 1_000_000, 100), 5.0),
)
_add(
    "SGD", _model("SGDClassifier", loss="log_loss"), online_judges.ONE_AGAINST_THE_REST, 3e-3, online.SKLEARN_FIT,
    ("sgd-reuters", "31 classes, text (reuters)", partial(online_problems.labelled, "reuters"), 1.5),
    ("sgd-banking77", "77 classes, text (banking77)", partial(online_problems.labelled, "banking77"), 1.5),
)
# fmt: on

for name, title, make in (
    ("dense", "Dense", online_problems.dense),
    ("text2", "Text, two classes", partial(online_problems.hashed, 2)),
    ("text4", "Text, four classes", partial(online_problems.hashed, 4)),
    ("text31", "Text, 31 classes", partial(online_problems.hashed, None)),
):
    for size in 1, 32, 1000:
        batches = partial(online_problems.in_batches, make, size, whole=False)
        member = f"calls-{name}-{size}", f"{title}, calls of {size:,}", batches, 5.0
        _add("Streaming", online.ours, online_judges.AS_SKLEARN, 0.05, online.SKLEARN, member)
for name, classes in ("reuters", 2), ("banking77", None), ("a9a", None), ("flights", None):
    one_pass = partial(online_problems.in_batches, partial(online_problems.labelled, name, classes), 500, whole=True)
    member = f"pass-{name}", f"One pass, {name}", one_pass, 1.0
    _add("Streaming", online.ours, online_judges.AS_SKLEARN, 0.05, online.SKLEARN, member)
    member = f"unpenalised-{name}", f"One pass with no penalty, {name}", partial(one_pass, alpha=0.0), 1.0
    _add("Streaming", online.ours, online_judges.AS_VOWPAL_WABBIT, 0.05, online.VOWPAL_WABBIT, member)
