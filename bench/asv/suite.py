"""Time and peak memory of every workload, and the scalings in N and D."""

import warnings
from typing import ClassVar

from bench.problems import MissingData
from bench.scalings import COLUMNS, ROWS, SOLVERS, STAGES, solver_call, stage_call
from bench.workloads import WORKLOADS


class Workloads:
    params: ClassVar = [list(WORKLOADS)]
    param_names = ("workload",)
    timeout = 300

    def setup(self, name):
        warnings.simplefilter("ignore")
        try:
            self.problem = WORKLOADS[name].problem()
        except MissingData as error:
            raise NotImplementedError(str(error)) from None  # asv's way to skip
        WORKLOADS[name].fit(self.problem)  # compiles

    def time_fit(self, name):
        WORKLOADS[name].fit(self.problem)

    def peakmem_fit(self, name):
        WORKLOADS[name].fit(self.problem)


class Stages:
    params: ClassVar = [list(STAGES), list(ROWS), list(COLUMNS)]
    param_names = ("stage", "N", "D")

    def setup(self, stage, n, d):
        self.call = stage_call(stage, n, d)
        self.call()

    def time_stage(self, stage, n, d):
        self.call()


class Solvers:
    params: ClassVar = [list(SOLVERS), list(ROWS), list(COLUMNS)]
    param_names = ("solver", "N", "D")

    def setup(self, solver, n, d):
        self.call = solver_call(solver, n, d)
        self.call()

    def time_fit(self, solver, n, d):
        self.call()
