"""`anova`: tests of a model's terms, and of nested models."""

import itertools
import math
from typing import Any

import numpy as np

from fastreg.inference.base import Estimates
from fastreg.inference.cox import PartialLikelihood
from fastreg.inference.gaussian import Gaussian
from fastreg.inference.hypotheses import Anova, WaldTest, joint_test
from fastreg.inference.wald import Wald
from fastreg.models.base.linear import LinearModel
from fastreg.models.base.wrapper import innermost
from fastreg.models.tables.model import TableModel
from fastreg.models.tables.nesting import check_terms
from fastreg.models.tables.reporting import columns_by_term
from fastreg.runtime.display import Table

_SAME = 1e-6  # null deviances that differ by more than this share come from other rows, targets or weights


def anova(models: Any) -> Anova:
    """Test each term of one fitted model given all its others; or, for a list, each model against the next smaller.

    Terms get Wald's test, with the model's own `cov_type`. Nested models are compared by F where they estimate a
    dispersion, and otherwise by their likelihood ratio. Under robust errors or instruments neither holds, and the
    larger model's further terms get Wald's test instead.

    Examples
    --------
    >>> from fastreg import LinearRegression, anova, datasets
    >>> X, y = datasets.load_housing()
    >>> test = anova([LinearRegression().fit(X[:, :1], y), LinearRegression().fit(X[:, :3], y)]).table[-1]
    >>> test["df"], round(test["statistic"], 2)
    (2, 50.8)
    """
    if not isinstance(models, list | tuple):
        return _by_term(models)
    if len(models) < 2:
        raise ValueError("anova takes one fitted model, or a list of two or more that are nested.")
    return _nested(list(models))


def _linear(model: Any) -> LinearModel:
    if not isinstance(linear := innermost(model), LinearModel):
        raise TypeError(f"anova takes fastreg's fitted models, not {model!r}.")
    linear._require_one_fit("anova")
    return linear


def _figures(test: WaldTest) -> dict[str, Any]:
    return {"statistic": test.statistic, "df": test.df, "p": test.pvalue}


def _by_term(model: Any) -> Anova:
    linear = _linear(model)
    terms = {name: np.array([j]) for j, name in enumerate(linear._names())}
    if isinstance(model, TableModel) and model.model_ is linear:
        terms = columns_by_term(model)
    if not terms:
        raise ValueError("The model has no terms to test.")
    estimates, coef = linear._inference(), linear._weights()[0]
    tests = {name: joint_test(estimates, coef, columns) for name, columns in terms.items()}
    first = next(iter(tests.values()))
    residual = f", on {first.df_residual:g} residual degrees of freedom" if first.kind == "F" else ""
    note = f"Wald's {first.kind} for each term given all the others{residual}; covariance: {estimates.cov_type}."
    if any(":" in name for name in terms):
        note += " A term that is also in an interaction is tested where the other variable is 0, or at its baseline."
    return Anova(Table({"term": name, **_figures(test)} for name, test in tests.items()), note)


def _deviances(estimates: Any) -> tuple[float, float]:
    """Of the fit, and of the null model."""
    if isinstance(estimates, Gaussian):
        return float(estimates.rss[0]), estimates.whole_deviance or float(estimates.tss[0])
    return estimates.deviance, estimates.whole_deviance or estimates.null_deviance


def _require_nested(small: Any, large: Any) -> None:
    """As far as fitted models can show it, since they keep no rows."""
    ours, theirs = (_linear(model)._inference() for model in (small, large))
    if (type(ours), getattr(ours, "family", "")) != (type(theirs), getattr(theirs, "family", "")):
        raise ValueError("Nested models must be of one kind, with the same family, link and ties.")
    if ours.n_samples != theirs.n_samples:
        raise ValueError(
            f"The models were fitted to {ours.n_samples:,} and {theirs.n_samples:,} rows. Fit both to the rows that "
            "the larger can use."
        )
    if ours.cov_type != theirs.cov_type:
        raise ValueError(f"The models' covariances differ: {ours.cov_type!r} and {theirs.cov_type!r}.")
    if ours.n_parameters == theirs.n_parameters:
        raise ValueError(f"The models are not nested: both have {ours.n_parameters} parameters.")
    if _has_common_null(ours) and _has_common_null(theirs):
        nulls = _deviances(ours)[1], _deviances(theirs)[1]
        if not math.isclose(*nulls, rel_tol=_SAME):
            raise ValueError("The models were fitted to different targets, weights, offsets, strata or rows.")
    check_terms(small, large)


def _has_common_null(estimates: Estimates) -> bool:
    """Whether its null deviance is that of a constant, and so depends on the rows alone."""
    if isinstance(estimates, PartialLikelihood):
        return True
    has_constant = estimates.fit_intercept or estimates.absorbed or getattr(estimates, "own_constant", False)
    return bool(has_constant) and isinstance(estimates, Gaussian | Wald) and not getattr(estimates, "estimated", 0)


def _by_wald(small: Any, large: Any) -> WaldTest:
    ours, theirs = _linear(small), _linear(large)
    names, estimates = theirs._names(), theirs._inference()
    named = all(hasattr(each, "feature_names_in_") for each in (ours, theirs))
    same_constants = (ours._inference().absorbed, ours.fit_intercept) == (estimates.absorbed, theirs.fit_intercept)
    if not (named and same_constants and set(ours._names()) <= set(names)):
        raise ValueError(
            "Under robust errors or instruments, the larger model must have all the smaller one's terms by name, and "
            "the same intercept and absorbed effects. Use its wald_test for any other restriction."
        )
    further = np.flatnonzero(~np.isin(names, ours._names()))
    return joint_test(estimates, theirs._weights()[0], further)


def _by_deviance(small: Estimates, large: Estimates, largest: Any) -> WaldTest:
    """As in R, the dispersion is that of the `largest` model."""
    from scipy import special

    count, fall = large.n_parameters - small.n_parameters, _deviances(small)[0] - _deviances(large)[0]
    if getattr(large, "estimated", 0):  # each deviance is at a θ of its own
        fall = 2 * float(large.log_likelihood()[0] - small.log_likelihood()[0])
    if fall < -_SAME * _deviances(small)[0]:
        raise ValueError("The models are not nested: the one with more parameters fits worse.")
    fall = max(fall, 0.0)
    dispersion = largest.sigma()[0] ** 2 if isinstance(largest, Gaussian) else getattr(largest, "dispersion", 1.0)
    if dispersion == 1 and not largest.has_sigma:
        return WaldTest("chi2", fall, float(special.chdtrc(count, fall)), count, math.inf)
    statistic, degrees = float(fall / count / dispersion), largest.residual_degrees
    return WaldTest("F", statistic, float(special.fdtrc(count, degrees, statistic)), count, degrees)


def _nested(models: list[Any]) -> Anova:
    estimates = [_linear(model)._inference() for model in models]
    order = sorted(range(len(models)), key=lambda k: estimates[k].n_parameters)
    largest, tests = estimates[order[-1]], []
    for small, large in itertools.pairwise(order):
        _require_nested(models[small], models[large])
        if largest.compares_deviances:
            tests.append(_by_deviance(estimates[small], estimates[large], largest))
        else:
            tests.append(_by_wald(models[small], models[large]))
    table = Table()
    for k, figures in zip(order, [dict.fromkeys(_figures(tests[0]), math.nan), *map(_figures, tests)], strict=True):
        fit = {"deviance": _deviances(estimates[k])[0]} if largest.compares_deviances else {}
        table.append({"model": f"({k + 1})", "residual df": estimates[k].residual_degrees, **fit, **figures})
    how = "The F test" if tests[0].kind == "F" else "The likelihood ratio's chi2"
    if not largest.compares_deviances:
        how = f"Wald's {tests[0].kind}, with the covariance {largest.cov_type},"
    return Anova(table, f"{how} of each model against the one above it.")
