"""One minibatch step of the online learner, for any layout of X.

With d = stiffness·square/rate, a weight w with gradient g steps to soft(d·w − g) / (d + l2), which is a proximal step.
Rows that lack a column only penalise it, and that is made up for when the column next appears. The soft threshold is
cumulative (Tsuruoka et al. 2009): a weight leaves 0 only when its gradients add up to more than all the penalty so far.

`one` is the number 1 for one class, and a vector of ones for several. Its type chooses the code.
"""

import math
from typing import Any

import numpy as np

from fastreg.kernels.jit import Index, OutMatrix, Vector, helper, inline
from fastreg.kernels.losses import SPARE, TARGETS, VALUE, WEIGHT, apply_loss
from fastreg.kernels.sgd import online
from fastreg.kernels.sgd.columns import MEMORY, move_centre, penalties, update_statistics
from fastreg.kernels.sgd.online import COEF, CREDIT, GRADIENT, LAG, ROWS, SQUARE, STATISTICS, STIFFNESS, Learning
from fastreg.kernels.simd import clip, lanes_of, load_as, root, splat_as, store

# AdaGrad's rate, in standard units and shared among a row's values; held-out losses vary little from 2 to 4.
_RATE = 3.0
# The rate of the constant schedule, which is lower as its noise neither dies down nor is averaged away.
_CONSTANT_RATE = 1.5
_INTERCEPT_LENGTH = 4.0  # the intercept steps as in a row of this many values, however many the rows have
_ROWS_BEFORE_DECAY = 1000.0  # rows after which AdaGrad's rate decays; a constant rate is the one that it has there
_LEAST_STIFFNESS = 1e-30  # the inverse rate of a weight that has had no gradient, so that nothing divides by 0
_POLYAK_STEPS = 3.0  # the longest step, in loss/‖gradient‖²; squared loss diverges past 4
# A batch that raises a column's mean square by this factor holds an outlier, even where none is looked for.
_LEAP = 100.0
# One deviation of a column moves the target by at most this many of its own, unless columns are collinear.
_LARGEST_EFFECT = 2.0
_COMPARED = 4  # the average is scored on one batch in this many
_RESTART_SCORE = 4.5  # standard errors by which the average must trail the iterate; chance seldom reaches it


@inline
def width_of(state: Learning, one: Any) -> int:
    """The classes with their padding. For one class it is a constant, which takes the loops over classes away."""
    return 1 if lanes_of(one) == 1 else state.terms.shape[2]


@inline
def mass(rows: float, start: float) -> float:
    """Of an average from `start` on. An iterate counts by its age, so the first ones are soon forgotten."""
    return max(rows - start, 0.0) ** 2


@inline
def _penalty_rows(rows: float, plan: Vector) -> float:
    """Times l2, this joins d: a default rate falls at least as 1/(l2·rows), the best one for a penalty alone."""
    return rows if plan[online.KAPPA] and not plan[online.ETA0] else 0.0


@inline
def _thresholded(pushed: Any, credit: Any, owed_before: Any, owed: Any) -> tuple[Any, Any]:
    """`pushed` less the L1 penalty that is still due, and the new credit."""
    pushed = pushed + credit * owed_before
    paid = clip(pushed, owed)
    return pushed - paid, paid / owed


@inline
def catch_up(
    records: OutMatrix, r: Index, width: int, one: Any, clock: Vector, plan: Vector, l1: float, l2: float
) -> None:
    """Apply the penalty of the rows since the record's last step, and forget an earlier average."""
    last, now, start = records[r, online.LAST], clock[ROWS], clock[online.AVERAGE_START]
    remembered = splat_as(one, 0.0 if last <= start else 1.0)
    if last == now or not (l1 or l2) or not records[r, SQUARE]:
        for k in range(STATISTICS + LAG * width, STATISTICS + (LAG + 1) * width, lanes_of(one)):
            store(records, (r, k), remembered * load_as(one, records, (r, k)))
        return
    scale = records[r, SQUARE] * clock[online.INVERSE_RATE]
    floor = splat_as(one, l2 * _penalty_rows(last, plan) + _LEAST_STIFFNESS * scale)
    missed, midway = splat_as(one, l2 * (now - last)), splat_as(one, mass((last + now) / 2, start))
    for k in range(STATISTICS, STATISTICS + width, lanes_of(one)):
        w = load_as(one, records, (r, k + COEF * width))
        d = load_as(one, records, (r, k + STIFFNESS * width)) * splat_as(one, scale) + floor
        pushed = d * w
        if l1:
            credit = load_as(one, records, (r, k + CREDIT * width))
            pushed, credit = _thresholded(pushed, credit, splat_as(one, l1 * last), splat_as(one, l1 * now))
            store(records, (r, k + CREDIT * width), credit)
        new = pushed / (d + missed)
        store(
            records, (r, k + LAG * width), remembered * load_as(one, records, (r, k + LAG * width)) + midway * (new - w)
        )
        store(records, (r, k + COEF * width), new)


@inline
def _shrink_grown_column(state: Learning, r: Index, width: int, square_before: float) -> None:
    """If a column has grown for good, its weights would swamp all scores for longer than steps can mend."""
    records = state.records
    if state.plan[online.CLASSIFIES]:
        share = math.sqrt(square_before / records[r, SQUARE])
    else:
        largest = _LARGEST_EFFECT * math.sqrt(state.clock[online.TARGET_SQUARE] / records[r, SQUARE])
        share = largest / abs(records[r, STATISTICS]) if abs(records[r, STATISTICS]) > largest else 1.0
    for k in range(STATISTICS, STATISTICS + width):
        records[r, k + COEF * width] *= share
        records[r, k + LAG * width] *= share


@helper
def open_batch(state: Learning, used: int, count: int, one: Any) -> bool:
    """Bring the slots' records up to date, and copy out their weights. Returns whether the average is to be scored."""
    records, clock, plan, slots, terms = state.records, state.clock, state.plan, state.slots, state.terms
    rows, width, standardize = clock[ROWS], width_of(state, one), plan[online.STANDARDIZE]
    per_weight = (rows + count) / clock[online.WEIGHT_SUM]  # gradients are divided by the mean weight
    usual_l1, usual_l2 = plan[online.L1] * per_weight, plan[online.L2] * per_weight
    averaged = mass(rows, clock[online.AVERAGE_START])
    compared = plan[online.RESTARTS] > 0 and averaged > 0 and int(clock[online.STEPS]) % _COMPARED == 0
    per_mass, non_zeros = splat_as(one, 1 / averaged if compared else 0.0), 0.0
    for slot in range(np.uint64(used)):
        r = np.uint64(state.members[slot])
        l1, l2 = penalties(records, r, rows, usual_l1, usual_l2, standardize)
        catch_up(records, r, width, one, clock, plan, l1, l2)
        before = records[r, SQUARE]
        update_statistics(records, r, slots, slot, rows, count, standardize)
        non_zeros += slots[online.STORED, slot]
        if records[r, SQUARE] > (1.0 if slots[online.OUTLIERS, slot] else _LEAP) * before > 0:
            _shrink_grown_column(state, r, width, before)
        l1, l2 = penalties(records, r, rows + count, usual_l1, usual_l2, standardize)
        slots[online.SLOT_L1, slot], slots[online.SLOT_L2, slot] = l1, l2
        for k in range(0, width, lanes_of(one)):
            w = load_as(one, records, (r, STATISTICS + COEF * width + k))
            store(terms, (online.CURRENT, slot, k), w)
            store(terms, (GRADIENT, slot, k), splat_as(one, 0.0))
            if compared:
                lag = load_as(one, records, (r, STATISTICS + LAG * width + k))
                store(terms, (online.AVERAGE, slot, k), w - per_mass * lag)
    clock[online.NON_ZEROS] += non_zeros
    return compared


@inline
def load_row(state: Learning, i: int, y: float, weight: float, class_weights: Vector) -> None:
    """For a classifier, y is the class's number. Past two classes, each has its weight only against the rest."""
    work, width, classes = state.work, state.terms.shape[2], int(state.clock[online.CLASSES])
    state.clock[online.WEIGHT_SUM] += weight
    if not state.plan[online.CLASSIFIES]:
        work[TARGETS, i], work[WEIGHT, i] = y, weight
    elif classes == 1:
        work[TARGETS, i], work[WEIGHT, i] = 2 * y - 1, weight * class_weights[int(y)]
    else:
        for k in range(width):
            at = np.uint64(i * width + k)
            work[TARGETS, at], work[WEIGHT, at] = -1.0, weight if k < classes else 0.0
        work[TARGETS, i * width + int(y)] = 1.0
        work[WEIGHT, i * width + int(y)] *= class_weights[int(y)]


@inline
def score_average(state: Learning, size: int) -> None:
    """Keep the losses of the scores in f."""
    apply_loss(state.loss, state.f, size, state.work)
    for i in range(np.uint64(size)):
        state.work[SPARE, i] = state.work[VALUE, i]


@inline
def _tame_targets(state: Learning, count: int) -> None:
    """Follow the size of the residuals, which is the unit of a regression's steps, and bring far targets near."""
    clock, scores, targets = state.clock, state.f[0], state.work[TARGETS]
    if clock[ROWS] == 0 and state.plan[online.FIT_INTERCEPT] and not state.records[0, STATISTICS]:
        level = 0.0
        for i in range(count):
            level += targets[i] - scores[i]
        state.records[0, STATISTICS] = level / count
        for i in range(count):
            scores[i] += level / count
    square, target_square = clock[online.RESIDUAL_SQUARE], clock[online.TARGET_SQUARE]
    # A far target outweighs all the rows so far. A nearer limit would bias the mean of a skewed target.
    far = 100 + clock[ROWS] if state.plan[online.GUARDED] and square > 0 else math.inf
    limit, target_limit = math.sqrt(far * (square or 1.0)), far * (target_square or 1.0)
    squares = target_squares = 0.0
    for j in range(np.uint64(count)):
        target_squares += min((targets[j] - state.records[0, STATISTICS]) ** 2, target_limit)
        if abs(scores[j] - targets[j]) > limit:
            targets[j] = scores[j] + math.copysign(limit, targets[j] - scores[j])
            state.work[SPARE, j] = math.nan  # the average was scored on the far target
        squares += (scores[j] - targets[j]) ** 2
    remembered = count + (MEMORY * clock[ROWS] if square else 0.0)
    clock[online.RESIDUAL_SQUARE] += (squares - count * square) / remembered
    clock[online.TARGET_SQUARE] += (target_squares - count * target_square) / remembered


@inline
def _compare_with_average(state: Learning, count: int, width: int) -> None:
    """Page's cumulative sum: the iterate's lead over the average, since it last had none."""
    work, lead, squares = state.work, state.clock[online.LEAD], state.clock[online.LEAD_SQUARES]
    for i in range(count):
        gain = 0.0
        for at in range(np.uint64(i * width), np.uint64((i + 1) * width)):
            gain += work[WEIGHT, at] * (work[SPARE, at] - work[VALUE, at])
        if math.isfinite(gain):
            lead = max(lead + gain, 0.0)
            squares = squares + gain * gain if lead else 0.0
    state.clock[online.LEAD], state.clock[online.LEAD_SQUARES] = lead, squares


@helper
def find_slopes(state: Learning, count: int, compared: bool, one: Any) -> None:
    """Turn the scores into weighted slopes, and sum the intercept's gradient and each class's loss."""
    f, work, width = state.f, state.work, width_of(state, one)
    if not state.plan[online.CLASSIFIES]:
        _tame_targets(state, count)
    apply_loss(state.loss, f, count * width, work)
    per_weight = splat_as(one, (state.clock[ROWS] + count) / state.clock[online.WEIGHT_SUM])
    for k in range(0, width, lanes_of(one)):
        slopes = losses = splat_as(one, 0.0)
        for at in range(k, count * width, width):
            weight = load_as(one, work, (WEIGHT, at)) * per_weight
            slope = weight * load_as(one, f, (0, at))
            store(f, (0, at), slope)
            store(work, (WEIGHT, at), weight)
            slopes = slopes + slope
            losses = losses + weight * load_as(one, work, (VALUE, at))
        store(state.terms, (GRADIENT, 0, k), slopes * splat_as(one, state.plan[online.FIT_INTERCEPT]))
        store(state.totals, (online.LOSS, k), losses)
        store(state.totals, (online.LENGTH, k), splat_as(one, 0.0))
    if compared:
        _compare_with_average(state, count, width)


@inline
def _inverse_rate(clock: Vector, plan: Vector, row_length: float) -> float:
    """With no eta0, AdaGrad's stiffness already grows as √rows, so this is what the schedule asks beyond that."""
    elapsed = 1 + clock[ROWS] / _ROWS_BEFORE_DECAY
    decay = (1 + clock[online.STEPS] / plan[online.TAU] if plan[online.TAU] else elapsed) ** plan[online.KAPPA]
    if plan[online.ETA0]:
        return plan[online.BATCH] * decay / plan[online.ETA0]
    return decay * math.sqrt(row_length / elapsed) / (_RATE if plan[online.KAPPA] else _CONSTANT_RATE)


@inline
def _size_steps(state: Learning, used: int, count: int, one: Any) -> None:
    """Each weight's new stiffness and step size. AdaGrad's is the root of its squared gradients, in standard units."""
    records, clock, plan, terms, width = state.records, state.clock, state.plan, state.terms, width_of(state, one)
    now, adaptive = clock[ROWS] + count, not plan[online.ETA0]
    row_length = 1 + clock[online.NON_ZEROS] / now
    inverse_rate = clock[online.INVERSE_RATE] = _inverse_rate(clock, plan, row_length)
    penalty_rows = _penalty_rows(clock[ROWS], plan) + count
    residual_square = 1.0 if plan[online.CLASSIFIES] else clock[online.RESIDUAL_SQUARE]
    for slot in range(np.uint64(used)):
        r, l2 = np.uint64(state.members[slot]), state.slots[online.SLOT_L2, slot]
        square = records[r, SQUARE]
        varies = square * residual_square > 0
        unit = (1.0 if slot else _INTERCEPT_LENGTH / row_length) / (square * residual_square) if varies else 0.0
        floor = splat_as(one, l2 * penalty_rows + _LEAST_STIFFNESS * square * inverse_rate if varies else math.inf)
        for k in range(0, width, lanes_of(one)):
            gradient = load_as(one, terms, (GRADIENT, slot, k))
            stiffness = load_as(one, records, (r, STATISTICS + STIFFNESS * width + k))
            if adaptive:
                stiffness = root(stiffness * stiffness + gradient * splat_as(one, unit) * gradient)
            elif varies:
                share = 1.0 if slot == 0 or records[r, online.CENTRE] else records[r, online.COUNT] / now
                share = max(share, min(2 / inverse_rate, 1.0))  # or one row of a rare column would overshoot
                stiffness = splat_as(one, plan[online.CURVATURE] * share + l2 / square)
            step_size = one / (stiffness * splat_as(one, square * inverse_rate) + floor)
            length = load_as(one, state.totals, (online.LENGTH, k)) + gradient * step_size * gradient
            store(records, (r, STATISTICS + STIFFNESS * width + k), stiffness)
            store(terms, (online.STEP_SIZE, slot, k), step_size)
            store(state.totals, (online.LENGTH, k), length)


@helper
def take_step(state: Learning, used: int, count: int, one: Any) -> None:
    records, clock, slots, terms, width = state.records, state.clock, state.slots, state.terms, width_of(state, one)
    _size_steps(state, used, count, one)
    # Rows that are alike overshoot together. Polyak's step shows how far the batch's loss could fall at all.
    caps = state.totals[online.LOSS]
    for k in range(width):
        longest, length = _POLYAK_STEPS * caps[k], state.totals[online.LENGTH, k]
        caps[k] = longest / length if state.plan[online.CAPPED] and length > longest else 1.0
    rows, now = clock[ROWS], clock[ROWS] + count
    age = splat_as(one, mass(rows, clock[online.AVERAGE_START]))
    for slot in range(np.uint64(used)):
        r, l1 = np.uint64(state.members[slot]), slots[online.SLOT_L1, slot]
        shrinking = splat_as(one, slots[online.SLOT_L2, slot] * count)
        for k in range(0, width, lanes_of(one)):
            first = STATISTICS + k
            w = load_as(one, records, (r, first + COEF * width))
            step_size = load_as(one, terms, (online.STEP_SIZE, slot, k))
            new = w - step_size * (load_as(one, caps, k) * load_as(one, terms, (GRADIENT, slot, k)) + shrinking * w)
            if l1 and records[r, SQUARE]:
                owed, credit = step_size * splat_as(one, l1), load_as(one, records, (r, first + CREDIT * width))
                least = splat_as(one, 1e-300)  # where no step is taken, nothing is owed
                new, credit = _thresholded(new, credit, owed * splat_as(one, rows), owed * splat_as(one, now) + least)
                store(records, (r, first + CREDIT * width), credit)
            store(records, (r, first + LAG * width), load_as(one, records, (r, first + LAG * width)) + age * (new - w))
            store(records, (r, first + COEF * width), new)
        records[r, online.LAST] = now
        if records[r, online.CENTRE] and records[r, online.CENTRE] + slots[online.SUM, slot]:
            move_centre(records, r, width, slots[online.SUM, slot])
    clock[ROWS] = now
    clock[online.STEPS] += 1
    if clock[online.LEAD] ** 2 > _RESTART_SCORE**2 * clock[online.LEAD_SQUARES]:
        clock[online.AVERAGE_START] = now
        clock[online.LEAD] = clock[online.LEAD_SQUARES] = 0.0
