"""Models that each release saves and pickles, and what they answer.

Run at the commit that introduces a format version, ``python -m tests.saving.released FOLDER`` writes its fixtures.
Only public names are used, so that the same code runs on every release.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fastreg as fr


def table(n=48, start=0):
    """Made without a random generator, whose stream may change between NumPy versions."""
    k = np.arange(start, start + n)
    frame = pd.DataFrame({"a": np.sin(k), "b": np.cos(1.7 * k) + 3, "c": k * 7 % 11 / 5})
    y = frame.a - 2 * frame.b + 0.5 * frame.c + np.sin(5.3 * k)
    return frame, y.to_numpy(), np.digitize(y, [-5.8, -4.4]), k


def fitted_models():
    X, y, classes, k = table()
    two, several = classes > 0, np.column_stack([y, y * y])
    named = X.assign(town=np.array(["x", "y", "z"])[k % 3], day=pd.to_datetime(k, unit="D"), w=1 + k % 2, y=y)
    return {
        "least_squares": fr.LinearRegression().fit(X, y),
        "robust": fr.LinearRegression(cov_type="HC3").fit(X, several),
        "clustered": fr.LinearRegression(cov_type="cluster").fit(X, y, groups=k % 6),
        "least_squares_under_way": fr.LinearRegression().partial_fit(X, several),
        "ridge_targets": fr.Ridge([0.5, 2.0]).fit(X, several),
        "ridge_by_descent": fr.Ridge(solver=fr.GradientDescent("line_search")).fit(X, y),
        "lasso_under_way": fr.Lasso(0.05).partial_fit(X, y),
        "lasso_bounded": fr.Lasso(l1_bound=1.0).fit(X, y),
        "elastic_net": fr.ElasticNet(0.05, standardize=True).fit(X, several),
        "ridge_cv": fr.RidgeCV(alpha_per_target=True).fit(X, several),
        "lasso_cv": fr.LassoCV(alphas=4, cv=3).fit(X, y),
        "elastic_net_cv": fr.ElasticNetCV(alphas=3, cv=2, l1_ratio=[0.5, 1]).fit(X, y),
        "logistic": fr.LogisticRegression(C=np.inf).fit(X, two),
        "multinomial": fr.LogisticRegression(C=np.inf).fit(X, np.array(["p", "q", "r"])[classes]),
        "logistic_cv": fr.LogisticRegressionCV(Cs=2, cv=2).fit(X, classes),
        "svm": fr.LinearSVC().fit(X, classes),
        "sgd_under_way": fr.SGDRegressor().partial_fit(X, y),
        "sgd_classifier_under_way": fr.SGDClassifier("log_loss").partial_fit(X, classes, classes=[0, 1, 2]),
        "polynomial": fr.Polynomial(2, interactions=True).fit(X),
        "basis": fr.Basis(["identity", ("log", ["b"])]).fit(X),
        "basis_regression": fr.BasisRegression(fr.Polynomial(2)).fit(X, y),
        "table": fr.TableModel(target="y", weight="w").fit(named),
    }


def since_version_2():
    X, y, classes, k = table()
    several, named = np.column_stack([y, y * y]), X.assign(town=np.array(["x", "y", "z"])[k % 3], y=y, n=k * k % 13)
    return {
        "gamma": fr.GammaRegressor(alpha=0, cov_type="HC1").fit(X, np.exp(y / 3)),
        "negative_binomial": fr.GLM("negative_binomial").fit(X, k * k % 13),
        "huber": fr.HuberRegressor().fit(X, y),
        "quantile": fr.QuantileRegressor(alpha=0).fit(X, y),
        "groups": fr.GroupLasso([0, 1, 0], alpha=0.1).fit(X, y),
        "multi_task_cv": fr.MultiTaskLassoCV(alphas=3, cv=2).fit(X, several),
        "ridge_classifier_cv": fr.RidgeClassifierCV().fit(X, classes),
        "bayesian": fr.BayesianRidge().fit(X, y),
        "bounded": fr.Ridge(bounds=(-1, 1), penalty_factor=[0, 1, 2]).fit(X, y),
        "table_formula": fr.TableModel(fr.GLM("poisson"), formula="n ~ ns(a, df=2) + c * town", exposure="b").fit(
            named
        ),
        "table_absorbed": fr.TableModel(formula="y ~ a + log(b) | town", cluster="n").fit(named),
    }


def since_version_3():
    X, y, classes, k = table()
    named = X.assign(town=np.array(["x", "y", "z"])[k % 3], w=k % 3 // 2 * 2 + k % 2, y=y)
    with_empty_level = X.assign(c=1.0 * (k < 5))
    return {
        "huber_with_errors": fr.HuberRegressor(alpha=0).fit(X, y),
        "quantile_clustered": fr.QuantileRegressor(alpha=0, cov_type="cluster").fit(X, y, groups=k % 8),
        "balanced": fr.LogisticRegression(C=np.inf, class_weight="balanced").fit(X, classes > 0),
        "separated": fr.GLM("poisson").fit(with_empty_level, (k * k % 13) * (k >= 5)),
        "table_components": fr.TableModel(formula="y ~ a + b | town + w").fit(named),
    }


def other_objects():
    """Those that can be pickled and not saved."""
    X, y, _, _ = table()
    return {
        "moments": fr.Moments.from_arrays(X, y),
        "path": fr.regularization_path(fr.Lasso(), X, y, alphas=3),
        "selection": fr.select(fr.Ridge(), X, y, grid={"alpha": [0.01, 1, 100]}, cv=3),
        "curve": fr.learning_curve(fr.Ridge(), X, y, sizes=[20, 30], cv=3),
        "evaluation": fr.evaluate(fr.Ridge().fit(X, y), X, y, n_resamples=10),
        "summary": fr.LinearRegression().fit(X, y).summary(),
        "minimum": fr.minimize(lambda x: (x @ x, 2 * x), [1.0]),
        "unfitted": fr.Lasso(0.3, positive=True),
        "warning": fr.RankWarning("text"),
    }


def answers(name, model):
    X, y, classes, k = table(12, start=100)
    if name.startswith("table"):
        X = X.assign(town="y", day=pd.to_datetime(k, unit="D"), w=1)
    methods = ("predict", "predict_proba", "decision_function", "transform")
    found = {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}
    attributes = ("coef_", "stderr_", "intercept_stderr_", "pvalues_", "aic_", "alpha_", "mse_path_", "n_iter_")
    found.update({attribute: getattr(model, attribute) for attribute in attributes if hasattr(model, attribute)})
    if hasattr(model, "sigma_") and hasattr(model, "stderr_") and not hasattr(model, "effects_"):
        found["interval"] = model.predict_interval(X)
    if hasattr(model, "summary"):
        found["summary"] = repr(model.summary().table)
    if name.endswith("under_way"):
        target = classes if hasattr(model, "classes_") else np.column_stack([y, y * y]) if model.coef_.ndim > 1 else y
        found["continued"] = model.partial_fit(X, target).coef_
    return {key: np.asarray(value).tolist() for key, value in found.items()}


def write(folder):
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True)
    expected = {name: repr(value) for name, value in other_objects().items()}
    for name, value in other_objects().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
    for name, model in (fitted_models() | since_version_2() | since_version_3()).items():
        model.save(folder / f"{name}.json")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        expected[name] = answers(name, model)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
