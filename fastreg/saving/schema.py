"""What a saved file holds, by name. A change to these names is a new format version; docs/saved-models.md has it.

An estimator is its arguments, its public fitted attributes, and the private state that it lists in ``__saved__``.
"""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from fastreg.design.scaling import ColumnStats
from fastreg.inference.baseline import Baseline
from fastreg.inference.cox import PartialLikelihood
from fastreg.inference.gaussian import Gaussian, TwoStage
from fastreg.inference.huber import HuberEstimates
from fastreg.inference.likelihood import Likelihood
from fastreg.inference.quantiles import Quantiles
from fastreg.inference.wald import Wald
from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.moments import KEPT_COLUMNS, Moments
from fastreg.problem.result import Result
from fastreg.runtime.estimator import Estimator
from fastreg.saving.retired import Census, Learner
from fastreg.solvers.descent.methods import BFGS, LBFGS, GradientDescent
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.sources.formula.expressions import Node, Shift
from fastreg.sources.formula.terms import Formula, Part
from fastreg.sources.tables.columns import Column
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.panel import Panel

VERSION = 3
_FOR_FITTING_ONLY = ("cv", "scoring", "random_state")  # kept only if they are a number or a name
_GROWS_WITH_ROWS = ("cv_results_", "outliers_")


class Record(NamedTuple):
    cls: type
    attributes: Mapping[str, str]  # by their keys in the file


def _record(cls: type, keys: str) -> Record:
    return Record(cls, {**{key: key for key in keys.split()}, **getattr(cls, "__saved__", {})})


_ESTIMATES = "factor centre n_samples fit_intercept cov_type robust_roots clusters lags absorbed whole_deviance"
_WALD = f"{_ESTIMATES} deviance null_deviance weighted class_weighted finite_roots runaway_roots"
_GAUSSIAN = f"{_ESTIMATES} weight_sum log_weight_sum rss tss own_constant"
RECORDS = {
    "BFGS": _record(BFGS, ""),
    "Baseline": _record(Baseline, "times log_hazards starts labels"),
    "PartialLikelihood": _record(PartialLikelihood, f"{_WALD} events strata family"),
    "Census": _record(Census, "stats present"),
    "Column": _record(Column, "name kind levels first grouped fill marked parts cells slopes"),
    "ColumnStats": _record(
        ColumnStats, "n_samples n_features weight_sum mean squares stored sparse feature_names flat"
    ),
    "Factor": _record(TriangularFactor, "upper scale condition kept dependent mix"),
    "Gaussian": _record(Gaussian, _GAUSSIAN),
    "GradientDescent": _record(GradientDescent, "step"),
    "LBFGS": _record(LBFGS, "memory"),
    "Layout": _record(
        Layout, "features target weight date_formats formula offset exposure absorbed responses panel strata"
    ),
    "Formula": _record(Formula, "response terms intercept absorbed offsets trials n_endogenous n_instruments survival"),
    "Panel": _record(Panel, "unit time shifts columns step times"),
    "Shift": _record(Shift, "name node periods is_change"),
    "Node": _record(Node, "operation value arguments options learnt"),
    "Part": _record(Part, "label node first"),
    "Learner": _record(Learner, "census columns state clock y_shift largest spread expected_length caution rows_seen"),
    "OnlineLearner": _record(OnlineLearner, "n_columns columns used_records clock plan centred_records"),
    "Likelihood": _record(Likelihood, f"{_WALD} dispersion value estimated family theta quasi dispersed"),
    "Quantiles": _record(Quantiles, f"{_ESTIMATES} weight_sum level density pinball pooled"),
    "HuberEstimates": _record(HuberEstimates, f"{_ESTIMATES} weight_sum scale"),
    "Moments": _record(Moments, "n_samples n_features weight_sum mean cross_products feature_names"),
    "Result": _record(Result, "solver converged n_iter certificate message history"),
    "TwoStage": _record(TwoStage, f"{_GAUSSIAN} tests"),
    "Wald": _record(Wald, _WALD),
}
RECORD_NAMES = {record.cls: name for name, record in RECORDS.items()}


def estimator_parts(model: Estimator) -> dict[str, dict[str, Any]]:
    """Less what grows with the rows, and what only a new fit would use."""
    params, held = model.get_params(deep=False), cast(dict[str, Any], model.__getstate__())
    for name in _FOR_FITTING_ONLY:
        if not isinstance(params.get(name), int | str | np.integer | None):
            params[name] = None
    public = (name for name in held if name.endswith("_") and not name.startswith("_"))
    fitted = {name: held[name] for name in public if name not in _GROWS_WITH_ROWS}
    if "_learner" in held:  # which builds these when they are read
        fitted |= {name: getattr(model, name) for name in ("coef_", "intercept_")}
    if hasattr(fitted.get("coef_"), "toarray"):
        fitted["coef_"] = copy.copy(cast(Any, model)).densify().coef_
    state = {key: held[name] for key, name in model.__saved__.items() if name in held}
    if state.get("moments") and not state["updated"] and fitted["n_features_in_"] > KEPT_COLUMNS:
        state["moments"] = None
    return {"params": params, "fitted": fitted, "state": state}
