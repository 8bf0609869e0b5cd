"""How often 95% intervals hold the truth, on data that meet each option's own assumptions.

``python -m tests.intervals 1000 [text]`` runs that many draws of each case whose name holds the text. It fails if some
coefficient is covered less than 92% or more than 98% of the time.
"""

import sys
import warnings
import zlib
from functools import partial

import joblib
import numpy as np
import pandas as pd
from scipy import signal, special, stats

import fastreg as fr
from fastreg.runtime.estimator import clone

LOWEST, HIGHEST = 0.92, 0.98
SLOPES = np.array([0.3, -0.2])
ROWS = 2400
CLUSTERS = np.column_stack([np.arange(ROWS) // 20, np.arange(ROWS) % 113])
LEVELS = np.column_stack([np.arange(ROWS) % 12, np.arange(ROWS) // 7 % 5])


def normals(rng, cov_type):
    """Standard normal, and dependent in the way that `cov_type` allows for."""
    own = rng.standard_normal(ROWS)
    if cov_type == "HAC":
        return signal.lfilter([(1 - 0.5**2) ** 0.5], [1, -0.5], own)
    ways = CLUSTERS.T[: {"cluster": 1, "two-way": 2}.get(cov_type, 0)]
    return (own + sum(0.7 * rng.standard_normal(120)[way] for way in ways)) / (1 + 0.49 * len(ways)) ** 0.5


# From a mean, a normal draw, and a factor on the variance, to a target.
def gaussian(mean, z, spread):
    return mean + z * spread**0.5 / 4


def gamma(mean, z, spread):
    return mean * special.gammaincinv(6 / spread, special.ndtr(z)) * spread / 6


def of_power(power):
    """Only the mean and the variance matter to a family whose dispersion is estimated."""
    return lambda mean, z, spread: gamma(mean, z, spread * mean ** (power - 2) / 2)


def poisson(mean, z, spread):
    return stats.poisson.ppf(special.ndtr(z), mean / spread) * spread


def negative_binomial(mean, z, spread):
    return stats.nbinom.ppf(special.ndtr(z), 2 / spread, 2 / (2 + mean)) * spread


def binomial(mean, z, spread):
    trials = np.maximum(np.round(1 / spread), 1)
    return stats.binom.ppf(special.ndtr(z), trials, mean) / trials


def label(mean, z, spread):
    return 1 * (special.ndtr(z) < mean)


def heavy_tailed(mean, z, spread):
    return mean + special.stdtrit(3, special.ndtr(z)) * spread


def skewed_at(quantile):
    return lambda mean, z, spread: mean + (np.exp(z / 2) - np.exp(special.ndtri(quantile) / 2)) * spread


def same(score):
    return score


# A model, its intercept, the mean at a score, and its targets.
MODELS = {
    "least squares": (fr.LinearRegression(), 1.0, same, gaussian),
    "gaussian log": (fr.GLM("gaussian", "log"), 1.0, np.exp, gaussian),
    "poisson": (fr.GLM("poisson"), 1.0, np.exp, poisson),
    "gamma": (fr.GLM("gamma"), 1.0, np.exp, gamma),
    "gamma inverse": (fr.GLM("gamma", "inverse"), 3.0, np.reciprocal, gamma),
    "gamma identity": (fr.GLM("gamma", "identity"), 3.0, same, gamma),
    "inverse gaussian": (fr.GLM("inverse_gaussian"), 0.0, np.exp, of_power(3)),
    "tweedie": (fr.GLM("tweedie"), 1.0, np.exp, of_power(1.5)),
    "negative binomial": (fr.GLM("negative_binomial"), 1.0, np.exp, negative_binomial),
    "logit": (fr.GLM("binomial"), -0.5, special.expit, binomial),
    "probit": (fr.GLM("binomial", "probit"), -0.5, special.ndtr, binomial),
    "cloglog": (fr.GLM("binomial", "cloglog"), -0.5, lambda score: -np.expm1(-np.exp(score)), binomial),
    "logistic": (fr.LogisticRegression(C=np.inf), -0.5, special.expit, label),
    "huber": (fr.HuberRegressor(alpha=0), 1.0, same, heavy_tailed),
    "median": (fr.QuantileRegressor(alpha=0), 1.0, same, skewed_at(0.5)),
    "quantile 0.9": (fr.QuantileRegressor(alpha=0, quantile=0.9), 1.0, same, skewed_at(0.9)),
}
DISTRIBUTION_FREE = ("huber", "median", "quantile 0.9")
COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "two-way", "HAC")


def draw(name, cov_type, weighted, rng, effects=0.0):
    """The model, X, y and the weights. These are precisions for classical errors, and otherwise sampling weights."""
    model, intercept, mean, targets = MODELS[name]
    X, spread = np.column_stack([normals(rng, cov_type), normals(rng, cov_type)]), np.ones(ROWS)
    weight = rng.integers(1, 5, ROWS) if weighted else None
    if cov_type != "nonrobust":
        spread = 0.3 + X[:, 0] ** 2 if targets not in (binomial, negative_binomial) else spread
    elif weighted and name not in DISTRIBUTION_FREE:
        spread = 1 / weight
    y = targets(mean(intercept + X @ SLOPES + effects), normals(rng, cov_type), spread)
    options = {"cov_type": cov_type.replace("two-way", "cluster"), "maxlags": 20 if cov_type == "HAC" else None}
    if targets is negative_binomial and weighted and cov_type == "nonrobust":
        options["theta"] = 2.0  # its estimate would take the weights as counts
    return clone(model).set_params(**options), X, y, weight


def in_summary(model, truth):
    table = model.summary().table
    return (table.column("lower") < truth) & (truth < table.column("upper"))


def plain(name, cov_type, weighted, rng):
    model, X, y, weight = draw(name, cov_type, weighted, rng)
    groups = {"cluster": CLUSTERS[:, 0], "two-way": CLUSTERS}.get(cov_type)
    return in_summary(model.fit(X, y, weight, groups=groups), [MODELS[name][1], *SLOPES])


def absorbed(name, cov_type, weighted, rng):
    model, X, y, weight = draw(name, cov_type, weighted, rng, np.sin(LEVELS).sum(axis=1) / 5)
    frame = pd.DataFrame(np.column_stack([X, y, LEVELS, CLUSTERS]), columns=["a", "b", "y", "f", "g", "c", "d"])
    cluster = {"cluster": "c", "two-way": ["c", "d"]}.get(cov_type)
    table = fr.TableModel(model, formula="y ~ a + b | f + g", cluster=cluster, weight="w" if weighted else None)
    return in_summary(table.fit(frame.assign(w=weight) if weighted else frame), SLOPES)


def within_two_errors(found, row, truth):
    errors = np.append(found.intercept_stderr[row], found.stderr[row])
    return np.abs(np.append(found.intercepts[row], found.coefs[row]) - truth) < 1.96 * errors


def by_group(name, cov_type, weighted, rng):
    model, X, y, weight = draw(name, cov_type, weighted, rng)
    return within_two_errors(fr.fit_by(model, X, y, weight, by=np.arange(ROWS) % 2), 1, [MODELS[name][1], *SLOPES])


def rolled(options, weighted, rng):
    model, X, y, weight = draw("least squares", "nonrobust", weighted, rng)
    return within_two_errors(fr.rolling(model, X, y, weight, **options), -1, [1.0, *SLOPES])


def counted(class_weight, rng):
    """Equal rows merged, with their number as the weight. Class weights move the intercept alone."""
    X = rng.integers(-2, 3, (4 * ROWS, 2))
    rows, counts = np.unique(np.c_[X, rng.random(len(X)) < special.expit(X @ SLOPES - 3)], axis=0, return_counts=True)
    model = fr.LogisticRegression(C=np.inf, class_weight=class_weight).fit(rows[:, :2], rows[:, 2], counts)
    return in_summary(model, [np.nan, *SLOPES])[1:]


def multinomial(options, rng):
    X, truth = rng.standard_normal((ROWS, 2)), np.array([[1, 0.3, -0.2], [0, -0.5, 0], [-1, 0.2, 0.2]])
    y = np.argmax(truth[:, 0] + X @ truth[:, 1:].T + rng.gumbel(size=(ROWS, 3)), axis=1)
    groups = CLUSTERS[:, 0] if options.get("cov_type") == "cluster" else None
    covered = in_summary(fr.LogisticRegression(C=np.inf, **options).fit(X, y, groups=groups), truth.ravel())
    return covered.reshape(3, 3)[:, 1:].ravel()


def rare_class(rng):
    X = rng.standard_normal((2 * ROWS, 2))
    model = fr.LogisticRegression(C=np.inf, class_weight="balanced")
    return in_summary(model.fit(X, rng.random(len(X)) < special.expit(X @ SLOPES - 3.5)), [np.nan, *SLOPES])[1:]


def one_level_runs_away(cov_type, rng):
    model, X, y, _ = draw("poisson", cov_type, False, rng)
    empty = np.arange(ROWS) < 30
    with warnings.catch_warnings(action="ignore", category=fr.SeparationWarning):
        return in_summary(model.fit(np.c_[X, empty], y * ~empty), [1.0, *SLOPES, np.nan])[:3]


def over_periods(rng, cov_type):
    """Standard normal, for 30 units in 80 periods. Each unit is serially correlated, and for "DK" they share shocks."""
    own, shared = signal.lfilter([(1 - 0.3**2) ** 0.5], [1, -0.3], rng.standard_normal((2, 30, ROWS // 30)))
    return (own + 0.5 * shared[0]).ravel() / 1.25**0.5 if cov_type == "DK" else own.ravel()


def in_a_panel(name, cov_type, effects, rng):
    model, intercept, mean, targets = MODELS[name]
    X, (unit, time) = np.c_[over_periods(rng, cov_type), over_periods(rng, cov_type)], np.divmod(np.arange(ROWS), 80)
    # Effects that rest on 30 rows each stretch a logit's slopes by a share of their size, whatever the covariance.
    slopes = 0 * SLOPES if name == "logistic" and "time" in effects else SLOPES
    scores = intercept + X @ slopes + bool(effects) * np.sin(unit) / 5
    y = targets(mean(scores), over_periods(rng, cov_type), np.ones(ROWS))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "unit": unit, "time": time})
    table = fr.TableModel(
        clone(model).set_params(cov_type=cov_type), formula=f"y ~ a + b {effects}", panel=("unit", "time")
    )
    with warnings.catch_warnings(action="ignore", category=fr.SeparationWarning):  # of a period with one label
        return in_summary(table.fit(frame), slopes if effects else [intercept, *slopes])[-2:]


def instrumented(cov_type, effects, rng):
    """Also whether the tests of over-identification and of endogeneity keep their level, where their nulls hold."""
    noise = partial(over_periods if cov_type == "DK" else normals, rng, cov_type)
    frame = pd.DataFrame({name: noise() for name in ("a", "z1", "z2", "u", "v")})
    frame["f"], frame["c"], (frame["unit"], frame["time"]) = (
        LEVELS[:, 0],
        CLUSTERS[:, 0],
        np.divmod(np.arange(ROWS), 80),
    )
    error = frame.u * (1 if cov_type == "nonrobust" else np.sqrt(0.3 + frame.a**2))
    model = fr.TableModel(
        fr.LinearRegression(cov_type=cov_type, maxlags=8 if cov_type == "HAC" else None),
        formula=f"y ~ a {effects} | b ~ z1 + z2",
        cluster="c" if cov_type == "cluster" else None,
        panel=("unit", "time") if cov_type in ("HAC", "DK") else None,
    )
    found = []
    for confounding, test in (0.7, "Sargan" if cov_type == "nonrobust" else "Hansen J"), (0.0, "Wu-Hausman"):
        b = frame.z1 + frame.z2 / 2 + frame.v + confounding * error
        summary = model.fit(frame.assign(b=b, y=np.c_[frame.a, b] @ SLOPES + error)).summary()
        found.append(summary.facts[0][f"p of {test}"] > 0.05)
        found += in_summary(model, SLOPES if effects else [0.0, *SLOPES])[-2:].tolist() if confounding else []
    return np.array(found)


def overdispersed(family, rng):
    X = rng.standard_normal((ROWS, 2))
    if family == "quasipoisson":
        y, trials = 3 * rng.poisson(np.exp(1 + X @ SLOPES) / 3), None
    else:
        y, trials = rng.binomial(4, special.expit(1 + X @ SLOPES)) / 4, np.full(ROWS, 12)
    return in_summary(fr.GLM(family).fit(X, y, trials), [1.0, *SLOPES])


def merged(cov_type, rng):
    """Equal rows are merged, with their number as a frequency weight."""
    X = rng.integers(-2, 3, (ROWS, 2))
    rows, counts = np.unique(np.c_[X, X @ SLOPES + rng.integers(-1, 2, ROWS)], axis=0, return_counts=True)
    model = fr.LinearRegression(cov_type=cov_type, weight_type="frequency")
    return in_summary(model.fit(rows[:, :2], rows[:, 2], counts), [0.0, *SLOPES])


def survival(cov_type, weighted, ties, rng):
    """With strata and late entry. The rows of a cluster are dependent, and each still has proportional hazards."""
    X = np.c_[normals(rng, cov_type), normals(rng, cov_type)]
    times = -special.log_ndtr(normals(rng, cov_type)) * np.exp(-X @ SLOPES) * (1 + LEVELS[:, 1])
    start, ends = rng.uniform(-1, 1, ROWS), 1 + rng.exponential(6, ROWS)
    stop = np.ceil(np.minimum(times, ends) * 50) / 50 if ties else np.minimum(times, ends)
    weight = rng.uniform(0.2, 3, ROWS) if weighted else np.ones(ROWS)
    y, seen = np.c_[start, stop, times < ends], start < stop
    groups = {"cluster": CLUSTERS[seen, 0], "two-way": CLUSTERS[seen]}.get(cov_type)
    model = fr.CoxRegression(cov_type="cluster" if groups is not None else cov_type)
    model.fit(X[seen], y[seen], weight[seen], strata=LEVELS[seen, 1], groups=groups)
    found = in_summary(model, SLOPES).tolist()
    if cov_type == "nonrobust":  # also whether the test of proportional hazards keeps its level
        found.append(model.proportional_hazards_test(X[seen], y[seen], strata=LEVELS[seen, 1]).table[-1]["p"] > 0.05)
    return np.array(found)


def survival_cases():
    found = {f"cox, nonrobust, ties={ties}": partial(survival, "nonrobust", False, ties) for ties in (False, True)}
    for cov_type in "HC0", "HC1", "cluster", "two-way":
        for weighted in False, True:
            found[f"cox, {cov_type}, {'' if weighted else 'un'}weighted"] = partial(survival, cov_type, weighted, True)
    return found


def paper_cases():
    found = {family: partial(overdispersed, family) for family in ("quasipoisson", "quasibinomial")}
    found |= {f"frequencies, {cov_type}": partial(merged, cov_type) for cov_type in ("nonrobust", "HC1", "HC3")}
    for cov_type in "HAC", "DK":
        for name in "least squares", "poisson", "logistic", "huber", "median":
            for effects in [""] if name in DISTRIBUTION_FREE else ["", "| unit", "| unit[time] + time"]:
                found[f"panel, {name}, {cov_type}{effects}"] = partial(in_a_panel, name, cov_type, effects)
    for cov_type in "nonrobust", "HC1", "HC3", "cluster", "HAC", "DK":
        for effects in "", "| f":
            found[f"instruments, {cov_type}{effects}"] = partial(instrumented, cov_type, effects)
    return found


def cases():
    found = {"balanced classes": rare_class} | paper_cases() | survival_cases()
    for name in MODELS:
        for cov_type in COV_TYPES:
            for weighted in False, True:
                if (name in DISTRIBUTION_FREE and cov_type in ("HC2", "HC3")) or (
                    (name, cov_type, weighted) == ("logistic", "nonrobust", True)  # those are counts: see `counted`
                ):
                    continue
                kinds = [plain]
                if name not in DISTRIBUTION_FREE and cov_type not in ("HAC", "HC0", "HC2"):
                    kinds.append(absorbed)
                if cov_type in ("nonrobust", "HC1"):
                    kinds.append(by_group)
                for kind in kinds:
                    title = f"{kind.__name__}, {name}, {cov_type}, {'weighted' if weighted else 'unweighted'}"
                    found[title] = partial(kind, name, cov_type, weighted)
    for options in {}, {"window": 200}, {"halflife": 20}, {"window": 150, "halflife": 50}:
        for weighted in False, True:
            found[f"rolling, {options}, {'weighted' if weighted else 'unweighted'}"] = partial(
                rolled, options, weighted
            )
    for class_weight in None, "balanced", {1: 7}:
        found[f"counts, {class_weight}"] = partial(counted, class_weight)
    for options in {}, {"cov_type": "HC1"}, {"cov_type": "cluster"}, {"class_weight": "balanced"}:
        found[f"multinomial, {options}"] = partial(multinomial, options)
    for cov_type in "nonrobust", "HC1":
        found[f"separated, {cov_type}"] = partial(one_level_runs_away, cov_type)
    return found


CASES = cases()


def coverage(title, draws):
    """Of each coefficient."""
    rng = np.random.default_rng(zlib.crc32(title.encode()))
    return np.mean([CASES[title](rng) for _ in range(draws)], axis=0)


if __name__ == "__main__":
    draws, titles = int(sys.argv[1]), [title for title in CASES if "".join(sys.argv[2:3]) in title]
    shares = joblib.Parallel(-1, return_as="generator")(joblib.delayed(coverage)(title, draws) for title in titles)
    missed = 0
    for title, share in zip(titles, shares, strict=True):
        fine = share.min() >= LOWEST and share.max() <= HIGHEST
        missed += not fine
        print(f"{'ok    ' if fine else 'MISSED'} {share.min():.3f} {share.max():.3f} {title}", flush=True)
    print(f"{missed} of {len(titles)} cases missed.")
    sys.exit(missed > 0)
