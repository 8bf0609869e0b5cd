"""Run SGD until doubling the work no longer pays, and then certify its answer."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.kernels.sgd import online
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Result, Solution, stack
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.runtime.history import History
from fastreg.runtime.threads import parallel_map, serial_blas
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.sgd.certify import certify
from fastreg.solvers.sgd.online import OnlineLearner
from fastreg.solvers.sgd.order import Order, run_length
from fastreg.solvers.sgd.settings import Settings
from fastreg.solvers.sgd.update import advance, diverged
from fastreg.solvers.smooth.objective import Objective, Start

_DEFAULT_TOL = 1e-3  # the relative excess of the objective at which a fit stops by default
_FIRST_CHECK = 4000  # rows before progress is first checked, which take about as long as a check does
_SAMPLED_VALUES = 10_000_000  # past this many values of dense X, progress is watched on a sample
_SAMPLED_ROWS = 200_000  # the fewest rows at which progress is watched on a sample, so that it has some thousands
_SAMPLE_STRIDE = 61  # the sample takes one row in this many; it is prime, to miss periodic rows
_LARGE_BATCH_SHARE = 64  # the batch is the one that suits a learner after one row in this many
_EPOCHS = 1000  # the default limit on epochs when there is no tolerance
_LEAST_ROWS = 2_000_000  # on small data, the default limit on epochs is raised until this many rows are seen
_PATIENT_EPOCHS = 4  # after this many epochs the certifying solver takes over, as it then costs less than waiting
_MANY_ROWS = 800_000  # from this many rows, the first epoch is also checked after a quarter
# After m rows the excess is about D/m, and a sample's Hessian overstates it up to this many times. A fit that has
# settled within its first epoch stops only once that will pass, since another pass costs more than the rest would.
_CERTIFICATE_SLACK = 30
_OPEN_LIMIT = 100  # a max_iter of this many epochs asks for the optimum, and not for a number of epochs
_DIVERGED = 1e6  # a fit has diverged when its objective is this many times the first
_COPY_ROWS = 2000  # rows for each column that a thread's copy of the learner needs to itself
_COPY_VALUES = 8e6  # values of X that make a copy of the learner worth its thread
_MOST_COPIES = 8  # the most copies of the learner, since averaging more of them gains little
_STILL_MOVING = "The certificate is the objective's relative change over the last half of the steps, which is no bound."


class Task(NamedTuple):
    """What SGD steps through, and the problem of each score, whose penalty is beside the summed loss."""

    source: Source  # y is a quantity, or the number of a class
    class_weights: np.ndarray
    problems: Sequence[Problem]


class _Progress:
    """The mean objective over all scores, on all rows or on a sample."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.objectives = [Objective(_watched(problem)) for problem in problems]
        self.rows = problems[0].targets.n_samples  # type: ignore[union-attr]

    def at(self, answer: Start | None, scales: np.ndarray) -> tuple[np.ndarray, float]:
        """Each score's objective, and the norm of the gradient in standard units. None is the null model."""

        def one(k: int) -> tuple[float, float]:
            objective = self.objectives[k]
            x = objective.null_model() if answer is None else objective.pack(answer[0][k, None], answer[1][k, None])
            point = objective.evaluate(x)
            return objective.total(point), inner(point.gradient * inverse_scales, point.gradient)

        inverse_scales = np.append(np.divide(1.0, scales, out=np.zeros(scales.size), where=scales > 0), 1.0)
        with np.errstate(all="ignore"):
            found = np.array(parallel_map(one, range(len(self.objectives)), self.objectives[0].source.n_jobs))
        return found[:, 0] / self.rows, math.sqrt(found[:, 1].sum()) / self.rows


def _watched(problem: Problem) -> Problem:
    """A sample of sparse rows would miss the rare columns."""
    data = problem.training.in_memory()
    if data is None or data.stored <= _SAMPLED_VALUES or data.n_rows <= _SAMPLED_ROWS or data.design.shape.filled < 1:
        return problem
    sample = data.take(slice(None, None, _SAMPLE_STRIDE))
    try:
        sample.require_finite()
    except ValueError:
        return problem  # whose first pass names the right row
    if not sample.weight_sum:
        return problem
    sample = sample.replace(weight=sample.weights * (data.weight_sum / sample.weight_sum))
    return replace(problem, training=Training(sample))


def fit_sgd(
    task: Task, settings: Settings, control: Control, seed: int, start: Start | None
) -> tuple[Solution, OnlineLearner, float]:
    """Also returns the rows that it stepped through. A negative ``control.tol`` runs all of ``max_iter`` epochs."""
    source = task.source.counted() if isinstance(task.source, Rows) else task.source.map(Rows.counted)
    progress, history = _Progress(task.problems), History("sgd", control.verbose)
    n, mixed = progress.rows, settings.shuffle and isinstance(source, Rows)
    plan = settings.plan(settings.batch(n, n // _LARGE_BATCH_SHARE), guarded=False, restarts=mixed)
    learners = [OnlineLearner.empty(source.head().n_features, len(task.problems), plan) for _ in range(_copies(source))]
    for learner in learners if start is not None else ():
        learner.place(start[0], start[1] * settings.fit_intercept)  # type: ignore[index]
    values, gradient = progress.at(None, learners[0].scales())
    history.add(values.sum(), gradient, 0.0)
    floors = settings.loss.sgd_floor * values + 1e-300  # changes count against these too, or a perfect fit never ends
    ceiling = _DIVERGED * (values.sum() + floors.sum()) if start is None and settings.may_diverge else math.inf
    limit = control.limit(max(_EPOCHS, _LEAST_ROWS // n) if isinstance(source, Rows) else _EPOCHS)
    hands_over = limit >= _OPEN_LIMIT and control.tol >= 0
    for epochs in _checkpoints(task._replace(source=source), learners, settings, limit, seed):
        answer = _mean_answer(learners)
        if not (np.isfinite(answer[0]).all() and np.isfinite(answer[1]).all()):
            task.problems[0].training.stats()  # names a NaN, or a column too large to square
            raise diverged(settings)
        earlier = values
        values, gradient = progress.at(answer, learners[0].scales())
        if not values.sum() <= ceiling:
            raise diverged(settings)
        history.add(values.sum(), gradient, plan[online.BATCH] / learners[0].clock[online.INVERSE_RATE])
        change = float(np.max(np.abs(earlier - values) / (values + floors)))
        enough = epochs >= 1 or epochs * n * control.tol >= _CERTIFICATE_SLACK * answer[0].shape[1]
        if (change <= control.tol and enough) or (hands_over and epochs >= _PATIENT_EPOCHS):
            break
    tol = control.tol if control.tol >= 0 else _DEFAULT_TOL
    if change <= control.tol or hands_over:
        solution = _certified(task.problems, answer, tol, floors * n)
    else:
        solution = _unsettled(answer, Certificate("objective_change", change, tol), control, mixed)
    solution.result.n_iter, solution.result.history = math.ceil(epochs), history.arrays()
    if len(learners) > 1 or not np.array_equal(solution.coef, answer[0]) or (solution.intercept != answer[1]).any():
        learners[0].place(solution.coef, solution.intercept)
    return solution, learners[0], sum(learner.clock[online.ROWS] for learner in learners)


def _copies(source: Source) -> int:
    """Large data are dealt to a few learners, whose answers are averaged. Their number depends on the data alone."""
    if not isinstance(source, Rows):
        return 1
    wanted = min(source.n_rows / (_COPY_ROWS * source.n_features), source.stored / _COPY_VALUES, _MOST_COPIES)
    return 1 << int(math.log2(max(wanted, 1.0)))


@np.errstate(all="ignore")
def _mean_answer(learners: list[OnlineLearner]) -> Start:
    coef = sum(learner.coefficients() for learner in learners) / len(learners)
    return coef, sum(learner.intercepts() for learner in learners) / len(learners)  # type: ignore[return-value]


def _certified(problems: Sequence[Problem], answer: Start, tol: float, floors: np.ndarray) -> Solution:
    def one(k: int) -> Solution:
        return certify(problems[k], (answer[0][k, None], answer[1][k, None]), tol, floors[k])

    with serial_blas():
        return stack(parallel_map(one, range(len(problems)), problems[0].training.source("SGD").n_jobs))


def _unsettled(answer: Start, change: Certificate, control: Control, mixed: bool) -> Solution:
    solution = Solution(*answer, Result("sgd", False, 0, change, _STILL_MOVING))
    if control.tol >= 0:
        order = "" if mixed else " If the rows are sorted, shuffle them."
        solution.warnings.append(ConvergenceWarning(
            f"SGD did not converge in {control.max_iter:,} epochs: the objective may still change by "
            f"{change.value:.1e} of its value, against tol={control.tol:g}. Raise max_iter or alpha.{order}"
        ))  # fmt: skip
    return solution


def _checkpoints(
    task: Task, learners: list[OnlineLearner], settings: Settings, limit: int, seed: int
) -> Iterator[float]:
    """Advance the learners, and yield the number of epochs each time that it has doubled."""
    source, batch = task.source, int(learners[0].plan[online.BATCH])
    run = run_length(source, batch) if isinstance(source, Rows) else 0  # a stream's is found for each chunk

    def step_through(epoch: int, first: float, last: float) -> None:
        for number, chunk in enumerate(source.chunks()):
            own_seed = seed + epoch + limit * number if settings.shuffle else None
            order = Order.of(chunk.n_rows, run or run_length(chunk, batch), own_seed)
            ends = [first + (last - first) * k / len(learners) for k in range(len(learners) + 1)]

            def own_share(k: int, chunk: Rows = chunk, order: Order = order, ends: list[float] = ends) -> None:
                advance(learners[k], chunk, settings, task.class_weights, order, (ends[k], ends[k + 1]))

            parallel_map(own_share, range(len(learners)), chunk.n_jobs)

    done = 0
    while done < limit:
        goal = min(max(2 * done, _FIRST_CHECK // source.n_rows if isinstance(source, Rows) else 1, 1), limit)
        if isinstance(source, Rows) and goal == 1 and source.n_rows > 1:
            shares = (0.0, 0.25, 0.5) if source.n_rows >= _MANY_ROWS else (0.0, 0.5)
            for first, last in itertools.pairwise(shares):
                step_through(0, first, last)
                yield last
            step_through(0, 0.5, 1.0)
        else:
            for epoch in range(done, goal):
                step_through(epoch, 0.0, 1.0)
        done = goal
        yield done
