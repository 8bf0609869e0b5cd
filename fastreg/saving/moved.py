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
    "fastreg.core.factor": "fastreg.problem.factor",
    "fastreg.core.machine": "fastreg.runtime.machine",
    "fastreg.core.moments": "fastreg.problem.moments",
    "fastreg.core.result": "fastreg.problem.result",
    "fastreg.core.text": "fastreg.runtime.display",
    "fastreg.core.threads": "fastreg.runtime.threads",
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
