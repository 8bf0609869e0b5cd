"""Run SGD until doubling the work no longer pays; or for one epoch over a new chunk."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastreg.kernels import sgd
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem, Targets
from fastreg.problem.result import Certificate, Result, Solution
from fastreg.problem.rows import ALL_WEIGHTS_ZERO, Rows, Source
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.runtime.history import History
from fastreg.solvers.descent.driver import not_converged
from fastreg.solvers.descent.line_search import Point, inner
from fastreg.solvers.sgd.certify import certify
from fastreg.solvers.sgd.geometry import Census
from fastreg.solvers.sgd.learner import Learner, Settings
from fastreg.solvers.sgd.order import Order, run_length
from fastreg.solvers.smooth.newton import MAX_ITER
from fastreg.solvers.smooth.passes import Extras, loss_sums

_DEFAULT_TOL = 1e-3
_FIRST_CHECK = 4000  # rows, which take about as long as a check does
_SAMPLED_VALUES, _SAMPLED_ROWS = 10_000_000, 200_000  # of dense X, past which progress is watched on a sample
_SAMPLE_STRIDE = 61
_EPOCHS, _LEAST_ROWS = 1000, 2_000_000  # with no tolerance, the default limit is the larger of these
_PATIENT_EPOCHS = 8  # with one, Newton's steps take over after this many, as they then cost less than waiting
_DIVERGED = 1e6  # times the first objective
_STILL_MOVING = "The certificate is the objective's relative change over the last half of the steps, which is no bound."


class _Check:
    """The mean objective and its gradient, on all rows or on a sample."""

    def __init__(self, source: Source, learner: Learner, settings: Settings, weight_sum: float) -> None:
        self.source, self.learner, self.loss, self.weight_sum = source, learner, settings.loss, weight_sum
        d = learner.shift.size
        self.l1, self.l2 = (np.append(learner.columns[row, :d], 0.0) for row in (sgd.L1, sgd.L2))
        self.gain = np.append(learner.columns[sgd.GAIN, :d], settings.fit_intercept / settings.loss.curvature_bound)

    def __call__(self, x: np.ndarray) -> Point:
        shift = np.append(self.learner.shift, self.learner.y_shift)
        sums = self.source.reduce(partial(loss_sums, self.loss, shift, x[None], Extras()))
        penalty = inner(self.l1 + self.l2 * np.abs(x) / 2, np.abs(x))
        return Point(x, sums.value / self.weight_sum + penalty, sums.gradient[0] / self.weight_sum + self.l2 * x)

    def sure_gain(self, point: Point) -> float:
        """What one safe proximal gradient step would gain: the objective is at least this far from its optimum."""
        step = self.gain / self.learner.largest
        moved = point.x - step * point.gradient
        moved = np.sign(moved) * np.maximum(np.abs(moved) - step * self.l1, 0.0)
        return -(inner(point.gradient, moved - point.x) + inner(self.l1, np.abs(moved) - np.abs(point.x))) / 2

    def sparsest(self, point: Point, slack: float) -> Point:
        """Averaging leaves no weight at exactly 0. Zero those that the L1 penalty holds there."""
        held = np.abs(point.x - self.gain * point.gradient) <= self.gain * self.l1
        held[:-1] |= self.learner.state[sgd.WEIGHTS, : held.size - 1] == 0
        trial = self(np.where(held & (self.l1 > 0), 0.0, point.x))
        return trial if trial.value <= point.value * (1 + slack) else point


def fit_sgd(
    source: Source,
    settings: Settings,
    control: Control,
    rng: np.random.Generator,
    start: tuple[np.ndarray, float] | None,
) -> tuple[Solution, Learner]:
    """A negative ``control.tol`` runs all of ``max_iter`` epochs."""
    source = source.counted() if isinstance(source, Rows) else source.map(Rows.counted)
    if isinstance(source, Rows) and source.n_rows == 0:
        raise ValueError(ALL_WEIGHTS_ZERO)
    if isinstance(source, Rows) and settings.shuffle and _is_large(source):
        sample = source.take(slice(None, None, _SAMPLE_STRIDE))
        try:
            census = Census.of(sample)
        except ValueError:
            census = Census.of(source)  # names the right row
        if census.stats.variance.all() and (fitted := _run(source, sample, census, settings, control, rng, start)):
            return fitted
    census = source.reduce(Census.of)
    if census.stats.n_samples == 0:
        raise ValueError(ALL_WEIGHTS_ZERO)
    fitted = _run(source, source, census, settings, control, rng, start)
    assert fitted is not None
    return fitted


def _is_large(data: Rows) -> bool:
    """A sample of sparse rows would miss the rare columns."""
    return data.stored > _SAMPLED_VALUES and data.n_rows > _SAMPLED_ROWS and data.design.shape.filled == 1


def _run(
    source: Source, checked: Source, census: Census, settings: Settings, control: Control, rng: np.random.Generator,
    start: tuple[np.ndarray, float] | None,
) -> tuple[Solution, Learner] | None:  # fmt: skip
    """None if `checked`, a sample, turns out not to speak for the rest."""
    n = source.n_rows if isinstance(source, Rows) else census.stats.n_samples
    learner = Learner.start(census, settings, next(checked.chunks()))
    check = _Check(checked, learner, settings, census.stats.weight_sum)
    point = check(learner.estimate())
    # Changes count against the objective plus this, or a perfect fit would never end.
    floor = settings.loss.sgd_floor * point.value + 1e-300
    tol = control.tol if control.tol >= 0 else _DEFAULT_TOL
    if start is not None:
        learner.place(start[0], start[1] * settings.fit_intercept)
    batch = settings.batch(n)
    limit = control.limit(max(_EPOCHS, _LEAST_ROWS // n) if isinstance(source, Rows) else _EPOCHS)
    hands_over = control.max_iter is None and control.tol >= 0
    history, mixed = History("sgd", control.verbose), settings.shuffle and isinstance(source, Rows)
    history.add(point.value, math.sqrt(inner(check.gain * point.gradient, point.gradient)), 0.0)
    for epochs in _checkpoints(source, learner, settings, batch, limit, n, rng):
        if checked is not source and not learner.clock[sgd.NORMS] <= 1.5 * learner.expected_length * learner.rows_seen:
            return None
        previous, point = point, check(learner.estimate())
        _require_stable(point.value <= _DIVERGED * history.rows[0][0] + floor or start is not None, learner, settings)
        rate = learner.rate(learner.plan(settings, batch))
        history.add(point.value, math.sqrt(inner(check.gain * point.gradient, point.gradient)), rate)
        moved = inner(point.gradient - previous.gradient, point.x - previous.x) / 2
        change = max(previous.value - point.value, moved) / (point.value + floor)
        # On a sample the gradient is mostly noise, and at the hinge's kinks it need not vanish.
        telling = checked is source and (settings.loss.smooth or (not mixed and n > 1000 * point.x.size))
        remaining = check.sure_gain(point) / (point.value + floor) if telling else 0.0
        if not mixed and remaining > max(tol, 3 * change) and settings.schedule != "constant":
            learner.caution /= 8  # the rows come in an order that the steps follow: slow down to see them all
            learner.forget_average()
        change = float(max(change, remaining))
        if (change <= control.tol and epochs >= 1) or (hands_over and epochs >= _PATIENT_EPOCHS):
            break
    if settings.penalty.l1:
        point = check.sparsest(point, tol)
    result = Result("sgd", False, int(epochs), Certificate("objective_change", change, tol), _STILL_MOVING)
    result.history = history.arrays()
    solution = Solution(*learner.coefficients(point.x), result)
    if change <= control.tol or hands_over:
        _certify(source, census if checked is source else None, settings, floor, learner, solution)
    elif control.tol >= 0:
        order = "" if mixed else " If the rows are sorted, shuffle them."
        solution.warnings.append(ConvergenceWarning(
            f"SGD did not converge in {result.n_iter:,} epochs: the objective may still change by {change:.1e} "
            f"of its value, against tol={tol:g}. Raise max_iter or alpha.{order}"
        ))  # fmt: skip
    return solution, learner


def _certify(
    source: Source, census: Census | None, settings: Settings, floor: float, learner: Learner, solution: Solution
) -> None:
    """Give `solution` a true certificate, from all the rows. `census` is None if it was that of a sample."""
    stats, result = learner.census.stats, solution.result
    n, weight = (source.n_rows, source.weight_sum) if isinstance(source, Rows) else (stats.n_samples, stats.weight_sum)
    training = Training(source, known_stats=stats if census else None)
    # The mean is over rows, not over their weight, as in scikit-learn. The scales are those that the steps used.
    penalty = settings.penalty.for_sum(n).with_scales(stats.variance)
    problem = Problem(training, settings.loss, penalty, settings.fit_intercept)
    problem.targets = Targets(n, weight, stats.mean[-1:])
    verdict = certify(problem, (solution.coef, solution.intercept), result.certificate.tolerance, floor * weight)
    result.certificate = certificate = verdict.certificate
    result.converged, result.message = bool(certificate.value <= certificate.tolerance), "Averaged minibatch SGD."
    if verdict.answer is not None:
        solution.coef, solution.intercept = verdict.answer[0].copy(), verdict.answer[1]
        result.message = f"SGD stopped short of the optimum, and {verdict.steps} Newton steps finished."
        learner.forget_average()
        learner.place(solution.coef[0], solution.intercept[0])
    if not result.converged:
        solution.warnings.append(not_converged(result, MAX_ITER + result.n_iter))


def _checkpoints(
    source: Source, learner: Learner, settings: Settings, batch: int, limit: int, n: int, rng: np.random.Generator
) -> Iterator[float]:
    """Advance the learner, and yield the number of epochs each time that it has doubled."""
    mixer, done = rng if settings.shuffle else None, 0
    run = run_length(source, batch) if isinstance(source, Rows) else 0  # a stream's is found for each chunk
    while done < limit:
        goal = min(max(2 * done, _FIRST_CHECK // n if isinstance(source, Rows) else 1, 1), limit)
        if isinstance(source, Rows) and n <= 4096 and run == 1:  # many epochs in one call
            for first in range(done, goal, 256):
                rows = np.broadcast_to(np.arange(n), (min(256, goal - first), n))
                learner.learn(source, settings, batch, (rng.permuted(rows, axis=1) if mixer else rows).ravel())
        elif isinstance(source, Rows) and goal == 1:
            order = Order(n, run, mixer)
            learner.learn(source, settings, batch, order, (0.0, 0.5))
            yield 0.5
            learner.learn(source, settings, batch, order, (0.5, 1.0))
        else:
            for chunk in (chunk for _ in range(done, goal) for chunk in source.chunks()):
                learner.learn(chunk, settings, batch, Order(chunk.n_rows, run or run_length(chunk, batch), mixer))
        done = goal
        yield done


def _require_stable(bounded: bool, learner: Learner, settings: Settings) -> None:
    if not (bounded and np.isfinite(learner.state).all() and np.isfinite(learner.clock).all()):
        cause = f"eta0={settings.eta0:g} is too large. Lower it, or leave it out" if settings.eta0 else "Lower eta0"
        raise ValueError(f"SGD diverged: {cause}. Its steps are taken on standardised columns.")


def update_sgd(
    source: Source,
    settings: Settings,
    earlier: Learner | None,
    rng: np.random.Generator,
    start: tuple[np.ndarray, float] | None,
) -> tuple[Solution, Learner]:
    """One epoch over `source`, from where `earlier`, which is not changed, left off."""
    learner, drifted = earlier.resumed() if earlier else None, False
    for chunk in filter(lambda chunk: chunk.n_rows, map(Rows.counted, source.chunks())):
        census = Census.of(chunk)
        if learner is None:
            learner = Learner.start(census, settings, chunk)
            if start is not None:
                learner.place(start[0], start[1] * settings.fit_intercept)
        else:
            drifted |= _drifts(learner.census, census)
            seen, merged = learner.census.stats.n_samples, learner.census + census
            doubled = merged.stats.n_samples.bit_length() > seen.bit_length()
            learner.adopt(merged, settings, chunk if doubled or drifted else None)
        batch = settings.batch(chunk.n_rows)
        order = Order(chunk.n_rows, run_length(chunk, batch), rng if settings.shuffle else None)
        learner.learn(chunk, settings, batch, order)
        size = learner.state[sgd.WEIGHTS, : chunk.n_features] ** 2 * learner.census.stats.variance
        stats = learner.census.stats
        _require_stable(
            size.max() <= 1e16 * (stats.squares[-1] / stats.weight_sum + stats.mean[-1] ** 2 + 1), learner, settings
        )
    if learner is None:
        raise ValueError(ALL_WEIGHTS_ZERO)
    result = Result(
        "sgd",
        False,
        1,
        Certificate("none", math.inf, 0.0),
        "partial_fit takes one epoch over its rows, and certifies nothing.",
    )
    solution = Solution(*learner.coefficients(learner.estimate()), result)
    if drifted and settings.schedule != "constant":
        solution.warnings.append(ConvergenceWarning(
            "These rows differ sharply from the earlier ones, as sorted rows do, so the fit need not suit all of them. "
            "Shuffle the rows across chunks, or use fit(fastreg.stream(...)), which checks its result. "
            "To follow data that drift, use learning_rate='constant'."
        ))  # fmt: skip
    return solution, learner


def _drifts(earlier: Census, new: Census) -> bool:
    """Whether some column's mean has moved by more than its spread, and by far more than chance."""
    old, now = earlier.stats, new.stats
    rows = min(old.n_samples, now.n_samples)
    spread = old.squares / old.weight_sum + now.squares / now.weight_sum
    return rows >= 20 and bool(((now.mean - old.mean) ** 2 > max(0.5, 64 / rows) * spread + 1e-24 * old.mean**2).any())
