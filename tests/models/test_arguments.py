"""No argument is dropped in silence: it changes the result, is refused, or is on the manual's list of ignored ones."""

import inspect
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastreg as fr

ESTIMATORS = [
    kind for kind in (getattr(fr, name) for name in fr.__all__) if isinstance(kind, type) and hasattr(kind, "fit")
]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5)) @ (np.eye(5) + 0.6) * [1, 2, 1, 3, 1]
SCORE = X @ [1, -0.5, 0.3, 0, 0] + RNG.normal(size=120)
BY_ROW = {"sample_weight": RNG.uniform(0.2, 3, 120), "offset": RNG.normal(size=120) / 3, "groups": np.arange(120) % 9}

# Another value for each argument; and the other arguments that it needs in order to matter, where a model has them.
OTHER = {
    "alpha": 0.3, "alphas": [0.003, 30.0], "alpha_1": 50, "alpha_2": 50, "lambda_1": 50, "lambda_2": 50,
    "alpha_init": 100, "lambda_init": 100, "alpha_per_target": True, "average": False, "basis": fr.Polynomial(3),
    "batch_size": 3, "bounds": (-0.01, 0.01), "C": 0.01, "Cs": 3, "class_weight": {0: 5}, "columns": [0],
    "compute_score": True, "copy_X": False, "cov_type": "HC3", "cv": 3, "degree": 3, "dual": True,
    "early_stopping": True, "eps": 0.1, "epsilon": 2.0, "eta0": 0.003, "family": "gamma", "fit_intercept": False,
    "functions": ["sin"], "gcv_mode": "svd", "groups": [0, 0, 1, 1, 1], "interactions": True, "intercept_scaling": 9,
    "l1_bound": 0.2, "l1_ratio": 0.9, "l1_ratios": [0.5], "learning_rate": "constant", "link": "log",
    "loss": "squared_hinge", "max_iter": 1, "maxlags": 9, "model": fr.Ridge(9), "multi_class": "crammer_singer",
    "n_alphas": 4, "n_iter_no_change": 1, "penalty": "l1", "penalty_factor": [9, 1, 0.1, 1, 1],
    "positive": True, "power": 1.2, "power_t": 0.9, "precompute": True, "quantile": 0.8, "random_state": 5,
    "refit": False, "relax": 0.5, "rule": "one_se", "scoring": "neg_mean_absolute_error", "selection": "random",
    "shuffle": False, "solver": "lbfgs", "solver_options": {"maxiter": 1}, "standardize": True,
    "store_cv_results": True, "tau": 2, "theta": 2.0, "tol": 0.3, "use_legacy_attributes": False,
    "validation_fraction": 0.5, "warm_start": True, "weight_type": "frequency",
    "penalty_groups": [0, 0, 1, 1, 1], "ties": "breslow",
}  # fmt: skip
NEEDS = {
    "cov_type": {"alpha": 0},
    "maxlags": {"alpha": 0, "cov_type": "HAC"},
    "l1_ratio": {"penalty": "elasticnet"},
    "penalty_groups": {"l1_ratio": 1.0, "l1_ratios": [1.0]},
    "tol": {"solver": "gd"},
    "max_iter": {"solver": "gd"},
    "alpha_init": {"max_iter": 1},
    "lambda_init": {"max_iter": 1},
    "power_t": {"tau": 2, "max_iter": 2, "tol": None},
    "warm_start": {"max_iter": 1, "family": "tweedie", "power": 1.5},
    "rule": {"cv": 5, "alphas": np.geomspace(1e-3, 1e2, 20)},
}
OWN = {
    (fr.LinearSVC, "loss"): "hinge",
    (fr.SGDRegressor, "tol"): 1e-6,
    (fr.QuantileRegressor, "solver"): "highs",
    (fr.LogisticRegressionCV, "scoring"): "neg_log_loss",
    (fr.RidgeClassifierCV, "scoring"): "accuracy",
}


def ignored(kind):
    """The manual's row names some for all models, and then some "In" or "Outside" a kind of model."""
    manual = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()
    names = set()
    for sentence in re.search(r"\| Ignored arguments \|(.*)\|", manual)[1].split(". "):
        place = re.match(r"(In|Outside) (\w+)( models)?:", sentence)
        if not place or (place[1] == "In") == kind.__name__.startswith(place[2]):
            names |= set(re.findall(r"`(\w+)`", sentence))
    return names


def targets(model):
    if isinstance(model, fr.CoxRegression):
        return np.column_stack([np.round(SCORE), np.arange(120) % 4 > 0])
    if getattr(model, "_estimator_type", None) == "classifier":
        return 1 * (SCORE > 0)
    if "MultiTask" in type(model).__name__ or hasattr(model, "alpha_per_target"):
        return np.column_stack([SCORE, np.sin(np.arange(120))])
    return np.exp(SCORE / 3) if hasattr(model, "_unfitted_family") else SCORE


def outcome(model, *data, **by_row):
    """All that a user sees of two fits in a row, as text."""
    with warnings.catch_warnings(action="ignore"):
        model.fit(*data, **by_row).fit(*data, **by_row)
    fitted = {name: getattr(model, name, None) for name in dir(model) if re.fullmatch(r"[a-zA-Z]\w*_", name)}
    terms = model.get_feature_names_out() if hasattr(model, "transform") else None
    fitted = {name: value for name, value in fitted.items() if name not in ("result_", "model_", "basis_")}
    return repr((fitted, terms))


def matters(plain, changed):
    before = plain()
    try:
        return changed() != before
    except (ValueError, TypeError):
        return True


def start(kind, name):
    """Arguments under which a penalty neither vanishes nor wipes out the fit."""
    known = inspect.signature(kind).parameters
    wanted = {"alpha": 0.05, "groups": [0, 1, 1, 2, 2]} if kind is fr.GroupLasso else {"alpha": 0.05}
    wanted |= NEEDS.get(name, {})
    if kind is fr.LogisticRegression:
        wanted = {"C": np.inf, **wanted, "alpha": None} if wanted["alpha"] == 0 else wanted | {"alpha": None}
    if kind.__name__.startswith("SGD") and name not in ("tol", "max_iter"):  # a finished fit would hide its steps
        wanted |= {"max_iter": 2, "tol": None}
    if (kind, name) == (fr.SGDRegressor, "epsilon"):
        wanted["loss"] = "huber"
    if kind.__name__.startswith("Logistic"):
        wanted.pop("penalty", None)
    if kind in (fr.Lasso, fr.ElasticNet, fr.QuantileRegressor):
        wanted.pop("solver", None)
    return {key: value for key, value in wanted.items() if key in known}


HOW_IT_RUNS = ("n_jobs", "verbose")  # these may pick another route to the same answer, and so other last digits
ARGUMENTS = [
    pytest.param(kind, name, id=f"{kind.__name__}-{name}")
    for kind in ESTIMATORS
    if kind is not fr.TableModel
    for name in inspect.signature(kind).parameters
    if name not in HOW_IT_RUNS
]


@pytest.mark.parametrize(("kind", "name"), ARGUMENTS)
def test_an_argument_of_a_model(kind, name):
    base, value = start(kind, name), OWN.get((kind, name), OTHER[name])
    data = X, targets(kind()), *([BY_ROW["sample_weight"]] if name == "weight_type" else [])
    found = matters(lambda: outcome(kind(**base), *data), lambda: outcome(kind(**base | {name: value}), *data))
    assert found != (name in ignored(kind))


@pytest.mark.parametrize(
    "kind", [kind for kind in ESTIMATORS if hasattr(kind, "predict") and kind is not fr.TableModel]
)
@pytest.mark.parametrize("name", BY_ROW)
def test_an_argument_of_fit(kind, name):
    model = kind(**start(kind, name))
    y = targets(model)
    assert matters(lambda: outcome(model, X, y), lambda: outcome(model, X, y, **{name: BY_ROW[name]}))


TABLE = {
    "model": fr.Ridge(), "target": "b", "formula": "y ~ a", "features": ["a"], "drop": ["a"], "categorical": ["k"],
    "absorb": ["k"], "cluster": "k", "weight": "k", "offset": "b", "exposure": "k", "missing": "fill", "na": "2",
    "sep": ";", "decimal": ",", "thousands": ".", "encoding": "utf-16", "skip": 1, "rows": 50, "sheet": 1,
    "date_format": "%Y-%d-%m", "panel": ("k", "b"),
}  # fmt: skip


@pytest.mark.parametrize("name", sorted(set(inspect.signature(fr.TableModel).parameters) - set(HOW_IT_RUNS)))
def test_an_argument_of_a_table_model(name, tmp_path):
    frame = pd.DataFrame({"y": SCORE, "a": np.where(np.arange(120) == 3, np.nan, X[:, 0]), "b": X[:, 1]})
    frame["k"], frame["day"] = 1 + BY_ROW["groups"], [f"2020-{1 + i % 12:02}-{1 + i % 7:02}" for i in range(120)]
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    base = {"target": "y", "missing": "drop"}
    assert matters(
        lambda: outcome(fr.TableModel(**base), path), lambda: outcome(fr.TableModel(**base | {name: TABLE[name]}), path)
    )
