"""Pickles name a class by its module. This finds the modules of earlier releases that have since moved or gone."""

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# From an earlier module to the one that has its classes now.
MOVED = {
    "fastreg.core": "fastreg.saving.retired",
    "fastreg.core.columns": "fastreg.design.scaling",
    "fastreg.core.errors": "fastreg.runtime.errors",
    "fastreg.core.estimator": "fastreg.runtime.estimator",
    "fastreg.core.factor": "fastreg.problem.cholesky",
    "fastreg.core.machine": "fastreg.runtime.machine",
    "fastreg.core.moments": "fastreg.problem.moments",
    "fastreg.core.result": "fastreg.problem.result",
    "fastreg.core.text": "fastreg.runtime.display",
    "fastreg.core.threads": "fastreg.runtime.threads",
    "fastreg.models.classifier": "fastreg.models.base.classifier",
    "fastreg.models.labels": "fastreg.models.base.labels",
    "fastreg.models.options": "fastreg.models.base.options",
    "fastreg.models.protocols": "fastreg.models.base.metadata_routing",
    "fastreg.models.reporting": "fastreg.models.base.reporting",
    "fastreg.models.scoring": "fastreg.models.base.scoring",
    "fastreg.models.squared": "fastreg.models.base.squared_loss",
    "fastreg.models.quick": "fastreg.models.base.small_fit",
    "fastreg.models.quantity": "fastreg.models.base.loss_regressor",
    "fastreg.models.online": "fastreg.models.base.online",
    "fastreg.models.wrapper": "fastreg.models.base.wrapper",
    "fastreg.models.contrasts": "fastreg.models.base.contrasts",
    "fastreg.models.least_squares": "fastreg.models.linear.least_squares",
    "fastreg.models.ridge_cv": "fastreg.models.linear.ridge_cv",
    "fastreg.models.ridge_classifier": "fastreg.models.linear.ridge_classifier",
    "fastreg.models.bayesian_ridge": "fastreg.models.linear.bayesian_ridge",
    "fastreg.models.lasso": "fastreg.models.linear.lasso",
    "fastreg.models.lasso_cv": "fastreg.models.linear.lasso_cv",
    "fastreg.models.groups": "fastreg.models.linear.group_lasso",
    "fastreg.models.paths": "fastreg.models.linear.lasso_path",
    "fastreg.models.logistic": "fastreg.models.linear.logistic",
    "fastreg.models.logistic_cv": "fastreg.models.linear.logistic_cv",
    "fastreg.models.glm": "fastreg.models.linear.glm",
    "fastreg.models.robust": "fastreg.models.linear.huber_quantile",
    "fastreg.models.svm": "fastreg.models.linear.svm",
    "fastreg.models.sgd": "fastreg.models.linear.sgd",
    "fastreg.models.basis": "fastreg.models.bases.basis",
    "fastreg.models.basis_regression": "fastreg.models.bases.regression",
    "fastreg.models.expansion": "fastreg.models.bases.expansion",
    "fastreg.models.polynomial": "fastreg.models.bases.polynomial",
    "fastreg.models.table": "fastreg.models.tables.model",
    "fastreg.models.table_base": "fastreg.models.tables.reading",
    "fastreg.models.absorbing": "fastreg.models.tables.absorbing",
    "fastreg.models.refilled": "fastreg.models.tables.fold_imputer",
    "fastreg.models.by_group": "fastreg.models.many.by_group",
    "fastreg.models.group_fits": "fastreg.models.many.group_fits",
    "fastreg.models.keys": "fastreg.models.many.keys",
    "fastreg.models.keyed_table": "fastreg.models.many.keyed_table",
    "fastreg.models.stacking": "fastreg.models.many.stacking",
    "fastreg.models.windows": "fastreg.models.many.rolling",
    "fastreg.problem.factor": "fastreg.problem.cholesky",
    "fastreg.solvers.sgd.geometry": "fastreg.saving.retired",
    "fastreg.solvers.sgd.learner": "fastreg.saving.retired",
}


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        held = vars(importlib.import_module(MOVED[module.__name__]))
        vars(module).update({name: value for name, value in held.items() if not name.startswith("__")})


def find_spec(name: str) -> ModuleSpec | None:
    loader: Any = _Loader()
    return ModuleSpec(name, loader, is_package=True) if name in MOVED else None
