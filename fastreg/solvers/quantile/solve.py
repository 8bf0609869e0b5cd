"""Quantile regression, made small before it is solved.

Tall data (Portnoy and Koenker 1997): a fit to a sample shows which rows lie surely above or below the fit. Each side
is summed into one row, and the signs are verified afterwards. Wide data: a column joins when its dual constraint binds.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.either_form import beside, with_diagonal_rows
from fastreg.design.inputs import design_of
from fastreg.design.multiplier import Multiplier
from fastreg.design.scaling import Scaling
from fastreg.problem.cholesky import TriangularFactor
from fastreg.problem.moments import Training
from fastreg.problem.problem import Control, Problem
from fastreg.problem.result import Certificate, Result, Solution
from fastreg.problem.rows import Parts, Rows, Source, joined
from fastreg.runtime.errors import ConvergenceWarning
from fastreg.runtime.machine import require_square
from fastreg.runtime.threads import serial_blas
from fastreg.solvers.descent.line_search import inner
from fastreg.solvers.direct import column_factor, rank_warning
from fastreg.solvers.quantile.interior import MAX_ITER, solve_corner

_SAMPLE = 0.6  # the rows to sample, in units of √D·N^⅔, as in Portnoy and Koenker's preprocessing
_BAND = 1.6  # the rows to keep lie within this many of the sample's standard errors of its fit
_LEAST_SAVING = 3  # sampling must leave this many times fewer rows, or the whole problem is solved at once
_SAMPLE_TOL = 1e-3  # the duality gap of the fit to the sample, whose sampling error is larger
_EXACT_TOL = 1e-12  # the duality gap of the final fit, at which the rows that it passes through are plain
# Coefficients that are nearly 0 are made exactly so if that costs less than this share of the objective.
_ZEROING = 1e-10
_MOST_WRONG = 0.2  # if more than this share of the kept rows' number lie on the wrong side, the band was too narrow
_ROUNDS = 5  # on one band, each with the rows that the last one found on the wrong side; one is usual
_NEAR_ROWS = 10  # for each column and each row on the wrong side; such a row moves the fit past about two of them
_ALL_COLUMNS = 200  # up to this many columns, an L1 fit starts with all of them
_JOINING = 100  # of more columns, at least this many join the working set at a time
_FAR = 1e4  # a target this many times further out than the nearer ones costs the gap four of its twelve digits
_LEAST_NEAR_SHARE = 0.02  # the least share of the rows that count as the nearer targets
_HEAVY = 100.0  # a fit all but surely passes through a row of this many times N median weights
_SPREAD_VALUES = 1 << 16  # values of X at a time when the rows' standard errors are found, which stay in cache


class _Fit(NamedTuple):
    coef: np.ndarray
    intercept: float
    value: float
    gap: float  # relative, to the objective without what far targets and heavy weights add to it
    n_iter: int


class _Program:
    def __init__(self, problem: Problem, control: Control) -> None:
        self.problem, self.max_iter, self.source = problem, control.limit(MAX_ITER), problem.training.source("")
        self.stats = stats = problem.training.stats()
        self.scaling, self.slopes = Scaling(stats, problem.fit_intercept), problem.loss.slope_range() or (0.0, 0.0)
        self.level = self.source.head().typical_target(-self.slopes[0]) * problem.fit_intercept
        self.l1 = problem.penalty.for_sum(stats.weight_sum).weights(stats.variance)[0]

    def direct(self, data: Rows, tol: float, share: float = 1.0) -> _Fit:
        """On rows in memory, which stand for that `share` of the weight.

        The optimum depends on a far target only by its side, and on a heavy row not at all once it passes through it.
        Either would swamp the gap, so they are brought near, and let out again unless the answer bears that out.
        """
        data = data.counted()
        y, weight = data.y[:, 0] - self.level - (data.offset if data.offset.size else 0.0), data.weights
        near_share = max(min(-self.slopes[0], self.slopes[1]), _LEAST_NEAR_SHARE)
        reach = _FAR * float(np.quantile(np.abs(y[y != 0]), near_share)) if y.any() else 1.0
        heaviest = _HEAVY * y.size * float(np.median(weight))
        n_iter = 0
        while True:
            near, light = np.clip(y, -reach, reach), np.minimum(weight, heaviest)
            fit, residuals, on_fit = self._corner(data, near, light, tol, share)
            n_iter += fit.n_iter
            crossed = ((near != y) & (residuals * np.sign(y) < reach / _FAR)).any()
            missed = ((light != weight) & ~on_fit).any()
            if not (crossed or missed):
                break
            reach *= _FAR if crossed else 1.0
            heaviest *= _HEAVY if missed else 1.0
        beyond = inner(np.where(y > 0, -self.slopes[0], -self.slopes[1]) * weight, y - near)
        return fit._replace(value=fit.value + beyond, n_iter=n_iter)

    def _corner(
        self, data: Rows, y: np.ndarray, weight: np.ndarray, tol: float, share: float
    ) -> tuple[_Fit, np.ndarray, np.ndarray]:
        """For these targets and weights in place of the rows' own. Also the residuals, and which of them are 0."""
        scaling, d = self.scaling, self.l1.size
        lower, upper, l1 = -self.slopes[1] * weight, -self.slopes[0] * weight, share * self.l1
        columns, n_iter = np.flatnonzero((l1 == 0) | (d <= _ALL_COLUMNS)), 0
        while True:
            require_square(columns.size, "Use fewer columns, or a stronger penalty.")
            scale, part = scaling.scale[columns], data.design if columns.size == d else data.design.select(columns)
            Z = beside(
                part.standardized(scaling.shift[columns], EMPTY, scale), np.full((y.size, 1), 1.0 * scaling.centred)
            )
            held = np.flatnonzero(l1[columns])  # a penalty is a row with a target of 0
            limit = l1[columns][held] / scale[held]
            bounds = np.append(lower, -limit), np.append(upper, limit)
            Z, targets = design_of(with_diagonal_rows(Z, held)), np.append(y, np.zeros(held.size))
            corner = solve_corner(Z, targets, *bounds, tol, self.max_iter)
            n_iter += corner.n_iter
            if columns.size == d:
                break
            correlation = np.abs(data.design.correlations(corner.dual[None, : y.size], scaling.shift, data.n_jobs)[0])
            correlation = np.divide(correlation, l1, out=np.zeros(d), where=l1 > 0)
            correlation[columns] = 0.0
            if correlation.max() <= 1:
                break
            strongest = np.argsort(-correlation)[: max(_JOINING, columns.size // 2)]
            columns = np.union1d(columns, strongest[correlation[strongest] > 0.9])
        w, coef = corner.w.copy(), np.zeros(d)
        w[held[corner.on_fit[y.size :]]] = 0.0
        before, value = (
            inner(np.where(r > 0, bounds[1], bounds[0]), r) for r in targets - (Z.matrix @ np.c_[corner.w, w]).T
        )
        if value - before > _ZEROING * before:
            w, value = corner.w, before
        coef[columns] = w[:-1] / scale
        intercept = self.level + w[-1] - inner(coef, scaling.shift)
        gap = (corner.gap + max(value - before, 0.0)) / (value or 1.0)
        return _Fit(coef, intercept, value, gap, n_iter), y - (Z.matrix @ w)[: y.size], corner.on_fit[: y.size]

    def thinned(self, tol: float, factor: TriangularFactor, sample_rows: int) -> _Fit | None:
        """None if the sample was no guide."""
        n, quantile = self.stats.n_samples, -self.slopes[0]
        sample = joined(self.source.reduce(partial(_sampled, sample_rows / n))).counted()
        if sample.n_rows <= self.l1.size:
            return None
        guess = self.direct(sample, _SAMPLE_TOL, sample.weight_sum / self.stats.weight_sum)
        distance = partial(_distances, self.scaling.centre, Multiplier(factor.inverse_root().T), self.stats.weight_sum)
        distances = np.sort(_by_blocks(partial(distance, guess), sample))
        reach = (
            _BAND * math.sqrt((self.l1.size + 1) / sample.n_rows) * max(math.sqrt(quantile * (1 - quantile)), 0.1) * 2
        )
        middle, width = np.searchsorted(distances, 0.0), int(reach * distances.size)
        band = distances[np.clip([middle - width, middle + width], 0, distances.size - 1)]
        sides = self.source.reduce(lambda chunk: [_sides(partial(distance, guess), band, chunk)])
        side, n_iter = np.concatenate(sides), guess.n_iter
        for _ in range(_ROUNDS):
            fit, kept, wrong = self._on_band(side, tol)
            n_iter += fit.n_iter
            if wrong.size > _MOST_WRONG * kept.n_rows:
                break
            near_rows = _NEAR_ROWS * (wrong.size + 1) * (self.l1.size + 1)
            if wrong.size and _LEAST_SAVING * near_rows < kept.n_rows:  # so few move the fit past its nearest rows only
                narrow = side.copy()
                narrow[side == 0] = _beyond_nearest(_by_blocks(partial(distance, fit), kept), near_rows)
                narrow[wrong] = 0
                fit, _, still_wrong = self._on_band(narrow, tol)
                n_iter += fit.n_iter
                wrong = wrong if still_wrong.size else still_wrong
            if not wrong.size:
                return fit._replace(n_iter=n_iter)
            side[wrong] = 0
        return None

    def _on_band(self, side: np.ndarray, tol: float) -> tuple[_Fit, Rows, np.ndarray]:
        """The fit if each row stays on its `side`; the rows that have none; and the numbers of those that cross."""
        parts, sums = self.source.reduce(partial(_reduced, side, self.scaling.shift, self.level))
        kept = joined(parts)
        fit = self.direct(joined([kept, self._summed_rows(kept, sums)]), tol)
        return fit, kept, np.concatenate(self.source.reduce(partial(_wrong_side, side, fit)))

    def _summed_rows(self, like: Rows, sums: np.ndarray) -> Rows:
        """The mean row of each side, with the side's weight. Their losses are those of their rows, while signs hold."""
        weight = sums[:, -1].copy()
        means = sums[:, :-1] / np.where(weight > 0, weight, 1.0)[:, None]
        rows = Rows(means[:, :-1] + self.scaling.shift, means[:, -1] + self.level, weight)
        rows.offset = np.zeros(2 * bool(like.offset.size or self.source.head().offset.size))
        return rows


def _by_blocks(function: Callable[[Rows], np.ndarray], data: Rows) -> np.ndarray:
    """Its value for each row, from blocks that stay in cache."""
    rows = max(_SPREAD_VALUES // (data.n_features + 1), 64)
    return np.concatenate(data.in_blocks(lambda block: [function(block)], rows))


def _sampled(share: float, data: Rows) -> list[Rows]:
    chosen = np.random.default_rng(data.first_row).random(data.n_rows) < share
    return [data.take(np.flatnonzero(chosen))]


def _residuals(fit: _Fit, data: Rows) -> np.ndarray:
    return data.y[:, 0] - data.scores(fit.coef[None], np.array([fit.intercept]))[:, 0]


def _distances(centre: np.ndarray, whiten: Multiplier, weight_sum: float, fit: _Fit, data: Rows) -> np.ndarray:
    """Each row's residual, in units of how far a sample's fit may be off at that row."""
    whitened = whiten(np.subtract(data.design.dense(), centre, order="C"))
    return _residuals(fit, data) / np.sqrt(np.einsum("ij,ij->i", whitened, whitened) + 1 / weight_sum)


def _sides(distance: partial[np.ndarray], band: np.ndarray, data: Rows) -> np.ndarray:
    """+1 for rows surely above the fit, −1 for those below, and 0."""

    def run(block: Rows) -> np.ndarray:
        found = distance(block)
        return (found > band[1]).view(np.int8) - (found < band[0]).view(np.int8)

    return _by_blocks(run, data)


def _beyond_nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """The sides of all but the `count` rows that are nearest to the fit."""
    sizes = np.abs(distances)
    return np.sign(distances) * (sizes > np.partition(sizes, count)[count])


def _reduced(side: np.ndarray, shift: np.ndarray, y_shift: float, data: Rows) -> Parts:
    """The rows in the band; and for each side, Σ weight·[x − shift, y − offset − y_shift, 1]."""
    side = side[data.first_row : data.first_row + data.n_rows]
    y, sums = data.y[:, 0] - y_shift - (data.offset if data.offset.size else 0.0), []
    for sign in 1, -1:
        weight = data.weights * (side == sign)
        sums.append([*data.design.column_sums(weight, shift, data.n_jobs)[0], inner(weight, y), weight.sum()])
    return Parts([[data.take(np.flatnonzero(side == 0))], np.array(sums)])


def _wrong_side(side: np.ndarray, fit: _Fit, data: Rows) -> list[np.ndarray]:
    signed = _residuals(fit, data) * side[data.first_row : data.first_row + data.n_rows]
    return [data.first_row + np.flatnonzero((signed < 0) & (data.weights > 0))]


def _whole(source: Source) -> Rows:
    if isinstance(source, Rows):
        return source
    return joined(source.reduce(lambda chunk: [chunk.take(np.arange(chunk.n_rows))]))


def solve_quantile(problem: Problem, control: Control) -> Solution:
    training, unpenalised = problem.training, not problem.penalty
    source, d = training.source("This model"), training.columns()[0]
    summed = Training(source) if unpenalised or d <= _ALL_COLUMNS else None  # the problem's own stays in memory
    factor = summed and column_factor(summed.summed(), source, problem.fit_intercept)
    if summed and training.known_stats is None and source.head().design.shape.filled == 1:
        training.known_stats = summed.stats()
    program, tol, fit = _Program(problem, control), min(control.tol, _EXACT_TOL), None
    n = program.stats.n_samples
    sample_rows = max(int(_SAMPLE * math.sqrt(d + 1) * n ** (2 / 3)), 1)
    source.require_fixed_order()
    with serial_blas():
        while fit is None and factor and _LEAST_SAVING * 2 * sample_rows < n:
            fit, sample_rows = program.thinned(tol, factor, sample_rows), 2 * sample_rows
        fit = fit or program.direct(_whole(source), tol)
    gap = fit.gap
    certificate = Certificate("duality_gap", gap, control.tol)
    result = Result(
        "interior-point", gap <= control.tol, max(fit.n_iter, 1), certificate, "Frisch and Newton's method."
    )
    solution = Solution(fit.coef[None], np.array([fit.intercept]), result, [], None, np.array([2 * fit.value]))
    if not result.converged:
        solution.warnings.append(ConvergenceWarning(f"The fit did not converge: its relative gap is {gap:.1e}."))
    if unpenalised and factor:
        solution.factor = factor
        if factor.rank < d:
            solution.coef = factor.minimum_norm(factor.basic(solution.coef))
            solution.intercept += (fit.coef - solution.coef) @ program.scaling.centre
            solution.warnings.append(
                rank_warning(factor.rank, d, factor.involved(), training.columns()[1], n, problem.fit_intercept)
            )
    return solution


def corner_entry(problem: Problem, control: Control) -> float:
    """A multiple of the penalty at which every coefficient is 0: the least one, unless several rows lie on the fit."""
    program = _Program(problem, control)
    data, (low, high) = _whole(program.source), program.slopes
    y, level = data.y[:, 0] - (data.offset if data.offset.size else 0.0), 0.0
    if problem.fit_intercept:
        order = np.argsort(y)
        level = y[order[np.searchsorted(np.cumsum(data.weights[order]), -low * data.weight_sum)]]
    dual, tied = data.weights * (-low * (y > level) - high * (y < level)), data.weights * (y == level)
    if problem.fit_intercept:
        dual -= dual.sum() * tied / tied.sum()
    correlation = np.abs(data.design.correlations(dual[None], program.scaling.shift, data.n_jobs)[0])
    return float((correlation[program.l1 > 0] / program.l1[program.l1 > 0]).max(initial=0.0)) * (1 + 1e-6)
