"""Where the classes that pickles name are now.

A pickle names a class by its name alone. Those of earlier releases name its module too, and where that module has since
moved or gone, an empty one stands in for it and looks the class up here.
"""

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import fastreg

# Beside the public classes. A class that is renamed keeps its earlier name here too.
CLASSES = {
    "Anova": "inference.hypotheses.Anova",
    "Baseline": "inference.baseline.Baseline",
    "Census": "saving.retired.Census",
    "Certificate": "problem.result.Certificate",
    "Column": "sources.tables.columns.Column",
    "ColumnStats": "design.scaling.ColumnStats",
    "Comparison": "inference.comparison.Comparison",
    "CrossValidation": "selection.search.CrossValidation",
    "Curve": "selection.curves.Curve",
    "Dataset": "datasets._dataset.Dataset",
    "Diagnostics": "inference.diagnostics.Diagnostics",
    "Effects": "models.tables.reporting.Effects",
    "Evaluation": "selection.evaluation.Evaluation",
    "Factor": "problem.cholesky.TriangularFactor",
    "Formula": "sources.formula.terms.Formula",
    "Gaussian": "inference.gaussian.Gaussian",
    "GroupFits": "models.many.group_fits.GroupFits",
    "HuberEstimates": "inference.huber.HuberEstimates",
    "Layout": "sources.tables.layout.Layout",
    "Learner": "saving.retired.Learner",
    "Likelihood": "inference.likelihood.Likelihood",
    "MarginalEffects": "inference.effects.MarginalEffects",
    "Minimum": "solvers.descent.driver.Minimum",
    "Node": "sources.formula.expressions.Node",
    "NotFiniteError": "runtime.errors.NotFiniteError",
    "NotFittedError": "runtime.estimator.NotFittedError",
    "OnlineLearner": "solvers.sgd.online.OnlineLearner",
    "Panel": "sources.tables.panel.Panel",
    "Part": "sources.formula.terms.Part",
    "PartialLikelihood": "inference.cox.PartialLikelihood",
    "Path": "problem.result.Path",
    "Quantiles": "inference.quantiles.Quantiles",
    "Result": "problem.result.Result",
    "RollingFits": "models.many.rolling.RollingFits",
    "Selection": "selection.search.Selection",
    "Shift": "sources.formula.expressions.Shift",
    "Summary": "inference.report.Summary",
    "Table": "runtime.display.Table",
    "TooWideError": "runtime.machine.TooWideError",
    "TriangularFactor": "problem.cholesky.TriangularFactor",
    "TwoStage": "inference.gaussian.TwoStage",
    "UnavailableError": "runtime.errors.UnavailableError",
    "Wald": "inference.wald.Wald",
    "WaldTest": "inference.hypotheses.WaldTest",
}
EARLIER_MODULES = frozenset([
    "core", "core.columns", "core.errors", "core.estimator", "core.factor", "core.machine", "core.moments",
    "core.result", "core.text", "core.threads", "inference.estimates", "inference.summary",
    "models.basis", "models.basis_regression", "models.bayesian_ridge",
    "models.by_group", "models.glm", "models.group_fits", "models.groups", "models.lasso", "models.lasso_cv",
    "models.least_squares", "models.logistic", "models.logistic_cv", "models.polynomial", "models.ridge_classifier",
    "models.ridge_cv", "models.robust", "models.sgd", "models.svm", "models.table", "models.windows",
    "problem.factor", "solvers.sgd.geometry", "solvers.sgd.learner",
])  # fmt: skip


def class_named(name: str) -> Any:
    if name not in CLASSES:
        if name not in fastreg.__all__:
            raise AttributeError(f"fastreg has no class {name!r}. The pickle may be from a newer release.")
        return getattr(fastreg, name)
    module, _, present_name = CLASSES[name].rpartition(".")
    return getattr(importlib.import_module(f"fastreg.{module}"), present_name)


class _StandIn:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = class_named


def find_spec(name: str) -> ModuleSpec | None:
    loader: Any = _StandIn()
    return ModuleSpec(name, loader, is_package=True) if name.removeprefix("fastreg.") in EARLIER_MODULES else None
