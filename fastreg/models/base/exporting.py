"""A fitted linear model as scikit-learn's estimator of the same kind."""

import importlib
from typing import Any

import numpy as np

from fastreg.problem.losses.family import Family
from fastreg.runtime.errors import UnavailableError

# Those that predict as the class of the same name does, less any "CV". Any other plain score is a LinearRegression's.
_NAMESAKES = (
    "Ridge", "Lasso", "ElasticNet", "MultiTaskLasso", "MultiTaskElasticNet", "HuberRegressor", "QuantileRegressor",
    "SGDRegressor", "LogisticRegression", "LinearSVC", "RidgeClassifier", "SGDClassifier",
)  # fmt: skip
_BY_POWER = {1.0: "PoissonRegressor", 2.0: "GammaRegressor"}
_CARRIED = ("fit_intercept", "alpha", "C", "l1_ratio", "loss", "epsilon", "quantile")


def scikit_learn(module: str) -> Any:
    try:
        return importlib.import_module(f"sklearn.{module}")
    except ModuleNotFoundError:
        raise ModuleNotFoundError("to_sklearn needs scikit-learn: pip install scikit-learn") from None


def _for_log_link(family: Family) -> Any:
    """These set up their link only in a fit, so they are given one."""
    power = getattr(family, "power", 1.0)
    kind = getattr(scikit_learn("linear_model"), _BY_POWER.get(power, "TweedieRegressor"))
    return (kind() if power in _BY_POWER else kind(power=power, link="log")).fit([[0.0], [0.0]], [1.0, 1.0])


def _unfitted(model: Any) -> Any:
    if model._survival:
        raise UnavailableError("scikit-learn has no survival model. The log hazard ratio is X @ coef_.")
    if not model._labels and isinstance(family := model._family(), Family) and family.link.name != "identity":
        if family.link.name == "log":
            return _for_log_link(family)
        advice = " For labels, fit LogisticRegression." if family.link.name == "logit" else ""
        raise UnavailableError(f"scikit-learn has no regressor with the {family.link.name} link.{advice}")
    names = (kind.__name__.removesuffix("CV") for kind in type(model).__mro__)
    name = next((name for name in names if name in _NAMESAKES), "LinearRegression")
    return getattr(scikit_learn("svm" if name == "LinearSVC" else "linear_model"), name)()


def _give_classes(twin: Any, model: Any) -> None:
    classes = model.classes_.copy()
    if type(twin).__name__ != "RidgeClassifier":
        twin.classes_ = classes
    else:  # which learns how its labels are coded only in a fit
        twin.fit(np.zeros((classes.size, 1)), np.eye(classes.size, dtype=int) if model._multilabel else classes)


def _carried_arguments(model: Any, twin: Any) -> dict[str, Any]:
    """Those that both have. A value that cross-validation chose stands for its argument."""
    own, known = model.get_params(deep=False), twin.get_params()
    if "C" in known and hasattr(model, "_strength"):
        own["C"], own["l1_ratio"] = model._strength()
        own["alpha"] = None
    for name in ("C", "l1_ratio") if "C" in known else ("alpha", "l1_ratio"):
        if (chosen := vars(model).get(f"{name}_")) is not None:
            own[name] = float(np.ravel(chosen)[0]) if "C" in known else chosen
    return {name: own[name] for name in _CARRIED if name in known and own.get(name) is not None}


def to_sklearn(model: Any) -> Any:
    model._require_fitted()
    twin = _unfitted(model)
    if model._had_offset:
        raise UnavailableError("This model was fitted with an offset, which scikit-learn's models do not take.")
    if model._labels:
        _give_classes(twin, model)
    twin.set_params(**_carried_arguments(model, twin))
    coef, intercept = model._weights()
    if not model._labels and np.ndim(model.coef_) == 1:
        twin.coef_, twin.intercept_ = coef[0], intercept if type(twin).__name__ == "SGDRegressor" else intercept[0]
    else:
        twin.coef_, twin.intercept_ = coef, intercept
    twin.n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        twin.feature_names_in_ = np.array(model.feature_names_in_, dtype=object)
    return twin
