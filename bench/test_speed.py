"""The suite for pytest-benchmark: ``pytest bench/test_speed.py``. Times are recorded, and only answers are judged."""

from functools import partial

import pytest

from bench.problems import MissingData
from bench.scalings import COLUMNS, ROWS, SOLVERS, STAGES, solver_call, stage_call
from bench.timing import timed
from bench.workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(benchmark, name):
    workload = WORKLOADS[name]
    try:
        problem = workload.problem()
    except MissingData as error:
        pytest.skip(str(error))
    answer = benchmark.pedantic(timed, (partial(workload.fit, problem),), rounds=5, warmup_rounds=1).answer
    problem.extra["optimum"] = workload.judge.optimum(problem)
    assert workload.judge.excess(problem, answer) <= workload.excess


@pytest.mark.parametrize("d", COLUMNS)
@pytest.mark.parametrize("n", ROWS)
class TestScaling:
    @pytest.mark.parametrize("stage", STAGES)
    def test_stage(self, benchmark, stage, n, d):
        assert benchmark.pedantic(stage_call(stage, n, d), rounds=5, warmup_rounds=1) is not None

    @pytest.mark.parametrize("solver", SOLVERS)
    def test_solver(self, benchmark, solver, n, d):
        assert benchmark.pedantic(solver_call(solver, n, d), rounds=3, warmup_rounds=1).result_.converged
