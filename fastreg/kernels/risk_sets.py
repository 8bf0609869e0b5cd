"""Cox's partial likelihood and its derivatives, from one sweep back through time.

The sweep keeps the summed risk, weight·exp(score), of the rows at risk. Each step lets one row join that set or leave
it. Under Efron's method, the d events of one time are first tied into a group, of which 1/d is then merged d times.

A `Tape` records each step's share of the sum that it leads to. The set's mean of any column then follows Welford's
update, mean += share·(x − mean), and the Hessian is Σ curvature·(x − mean)² over the steps, in which nothing cancels.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg.kernels.elementary import exp, exp_negative, log
from fastreg.kernels.jit import Ints, OutInts, OutMatrix, OutVector, Vector, helper, inline, kernel
from fastreg.kernels.vectors import dot

# A step is one integer: its row, shifted left past these bits. A merge has the size of its group in place of a row.
JOIN, LEAVE, TIE, MERGE = range(4)
ACTION = 3  # the bits that hold one of those four
OF_EVENT = 4  # the row has its event at this time
OBSERVES = 8  # the set that this step leaves is the one among which some events are observed
BEGINS = 16  # no row that was at risk before this step still is
ROW_SHIFT = 5

SHARE, CURVATURE, DEVIATION, TAPE_ROWS = range(4)

# When rows that leave take all but this share of the sum, it has lost three digits, and is summed afresh.
_LEAST_LEFT = 1e-3
_NEAR = 30.0  # a score within this of the anchor has a risk that neither overflows nor costs the loss digits
_CHUNK = 256  # steps whose exponentials and logarithms are taken together, in loops that vectorise
LEAST_TAPE = 4 * _CHUNK  # the columns of a tape, whose deviations are also the work space of a chunk


class Steps(NamedTuple):
    codes: Ints
    events: Vector  # the weight of the events at each step that observes some
    leaves_at: Ints  # for each row, the step at which it leaves; empty if no row does
    weight: Vector  # for each row; empty for weights of 1
    saturated: float  # the loss of a perfect fit, which is subtracted


class Tape(NamedTuple):
    """The steps as they were taken. Summing afresh takes more, so with late entry it needs room to spare."""

    codes: OutInts  # the last entry is the number in use
    values: OutMatrix  # a column for each step; the deviations are work space


@inline
def _weight(steps: Steps, row: int) -> float:
    return steps.weight[np.uint64(row)] if steps.weight.size else 1.0


@inline
def _record(tape: Tape, t: int, code: int, before: float, added: float) -> float:
    """Returns the new sum. Until `_sweep_forward`, the curvature's place holds 1 − share, with all its digits."""
    after, place = before + added, np.uint64(t)
    share, kept = (added / after, before / after) if before > 0 else (1.0, 0.0)
    tape.codes[place], tape.values[SHARE, place], tape.values[CURVATURE, place] = code, share, kept
    return after


@inline
def _has(code: int, flag: int) -> int:
    """As 0 or 1, to multiply by: events fall at random among the steps, so a branch would be mispredicted."""
    return int(code & flag != 0)


@inline
def _take_risks(codes: Ints, scores: Vector, anchor: float, own_scores: OutVector, risks: OutVector) -> None:
    """Each step's score, and its exp(score − anchor). A merge has no row, and gets any."""
    for k in range(np.uint64(codes.size)):
        own_scores[k] = scores[np.uint64(min(codes[k] >> ROW_SHIFT, scores.size - 1))]
    for k in range(np.uint64(codes.size)):
        risks[k] = exp(own_scores[k] - anchor)


@inline
def _observe(events: Vector, sums: OutVector, anchors: Vector, log_risks: OutVector) -> float:
    """Σ events·log(sum), for a run of observed sets."""
    for k in range(np.uint64(sums.size)):
        sums[k] = log(sums[k])
    for k in range(np.uint64(min(sums.size, log_risks.size))):
        log_risks[k] = sums[k] + anchors[k]
    return dot(events, sums, 0, sums.size)


@helper
def _sum_afresh(steps: Steps, scores: Vector, tape: Tape, first: int, last: int, step: int) -> tuple[int, float, float]:
    """Let the rows on that part of the tape which stay past `step` join an empty set.

    Returns the tape's new length, or −1 if it is full; the largest score; and the sum in units of that score's risk.
    """
    end, top = last, -math.inf
    for t in range(first, last):
        action, row = tape.codes[t] & ACTION, tape.codes[t] >> ROW_SHIFT
        if action in (JOIN, TIE) and steps.leaves_at[row] > step:
            if end + steps.codes.size - step >= tape.values.shape[1]:
                return -1, 0.0, 0.0
            tape.codes[end] = row << ROW_SHIFT | JOIN
            top = max(top, scores[row])
            end += 1
    at_risk = 0.0
    for t in range(last, end):
        row = tape.codes[t] >> ROW_SHIFT
        at_risk = _record(tape, t, tape.codes[t], at_risk, _weight(steps, row) * exp_negative(scores[row] - top))
    return end, top, at_risk


@inline
def _sweep_back(steps: Steps, scores: Vector, tape: Tape, log_risks: OutVector) -> float:
    """The loss. Risks are in units of exp(anchor), which moves when a score is far above it, so that none overflows."""
    work = tape.values[DEVIATION]
    own_scores, risks, sums, anchors = work, work[_CHUNK:], work[2 * _CHUNK :], work[3 * _CHUNK :]
    loss, anchor = -steps.saturated, 0.0
    at_risk = tied = peak = 0.0
    waiting = 0.0  # the weight of the events whose rows have joined, and which are yet to be observed
    t = first = observed = 0
    for start in range(0, steps.codes.size, _CHUNK):
        codes, chunk_anchor, count = steps.codes[start : start + _CHUNK], anchor, 0
        _take_risks(codes, scores, anchor, own_scores, risks)
        for k in range(codes.size):
            code, score, risk = codes[np.uint64(k)], own_scores[np.uint64(k)], risks[np.uint64(k)]
            action, row = code & ACTION, code >> ROW_SHIFT
            if code & BEGINS:
                at_risk, peak, first = 0.0, 0.0, t
                anchor = score if score < anchor - _NEAR else anchor
            if action == MERGE:
                risk = tied / row
                code -= row << ROW_SHIFT
            else:
                if score > anchor + _NEAR:
                    fall = exp_negative(anchor - score)
                    at_risk, tied, peak = at_risk * fall, tied * fall, peak * fall
                    loss += waiting * (score - anchor)
                    anchor = score
                weight = _weight(steps, row)
                risk = weight * (risk if anchor == chunk_anchor else exp(score - anchor))
                if action == TIE and not waiting:
                    tied = 0.0
                loss += _has(code, OF_EVENT) * weight * (anchor - score)
                waiting += _has(code, OF_EVENT) * weight

            if action == LEAVE and at_risk - risk < _LEAST_LEFT * peak:
                end, anchor, at_risk = _sum_afresh(steps, scores, tape, first, t, start + k)
                if end < 0:
                    return math.inf
                first, t, peak = t, end, at_risk
                continue
            if action == TIE:
                tied = _record(tape, t, code, tied, risk)
            else:
                at_risk = _record(tape, t, code, at_risk, -risk if action == LEAVE else risk)
                peak = max(peak, at_risk)
            t += 1

            sums[np.uint64(count)], anchors[np.uint64(count)] = at_risk, anchor
            count += _has(code, OBSERVES)
            waiting *= 1 - _has(code, OBSERVES)
        loss += _observe(steps.events[observed:], sums[:count], anchors, log_risks[observed:])
        observed += count
    tape.codes[-1] = t
    return 0.0 if loss < 0 else loss


@inline
def _sweep_forward(steps: Steps, tape: Tape, slopes: OutVector, diagonal: OutVector) -> None:
    """A row's slope is its expected events less its own. `expected` are those of the whole set, up to this time."""
    expected = tied_expected = 0.0
    squares = 0.0  # the same for the squares of the shares, which the Hessian's diagonal lacks
    observed = steps.events.size
    for back in range(tape.codes[-1] - 1, -1, -1):
        t = np.uint64(back)
        code, share, kept = tape.codes[t], tape.values[SHARE, t], tape.values[CURVATURE, t]
        action, row = code & ACTION, code >> ROW_SHIFT
        events = _has(code, OBSERVES) * steps.events[np.uint64(max(observed - 1, 0))]
        observed -= _has(code, OBSERVES)
        expected += events
        squares += events
        if action == TIE:
            own, own_squares = share * tied_expected, 0.0
            tied_expected *= kept
        else:
            own, own_squares = share * expected, share * abs(share) * squares
            expected *= kept
            squares *= kept * kept
        tape.values[CURVATURE, t] = own * kept
        if action == MERGE:
            tied_expected += own
        else:
            slopes[np.uint64(row)] += own - _has(code, OF_EVENT) * _weight(steps, row)
            if diagonal.size:
                diagonal[np.uint64(row)] += own - own_squares


@kernel
def partial_likelihood(
    steps: Steps, scores: Vector, tape: Tape, slopes: OutVector, diagonal: OutVector, log_risks: OutVector
) -> float:
    """Minus its logarithm, less that of a perfect fit. It is infinite if the tape is too short.

    The rows' weighted `slopes` may overwrite the scores. The `diagonal` of their Hessian is a little too large for tied
    events. `log_risks` are those of the observed sets. Leave empty what is not wanted.
    """
    tape.codes[-1] = 0
    loss = _sweep_back(steps, scores, tape, log_risks)
    for i in range(np.uint64(slopes.size)):
        slopes[i] = 0.0
    for i in range(np.uint64(diagonal.size)):
        diagonal[i] = 0.0
    if slopes.size:
        _sweep_forward(steps, tape, slopes, diagonal)
    return loss


@kernel
def times_hessian(tape: Tape, vector: OutVector, means: OutVector) -> None:
    """Multiply a `vector` over the rows, in place, by the Hessian in the scores.

    It leaves each step's deviation on the tape and, if `means` is not empty, each observed set's mean of the vector.
    """
    shares, curvatures, deviations = tape.values[SHARE], tape.values[CURVATURE], tape.values[DEVIATION]
    mean = tied_mean = 0.0
    observed = 0
    for t in range(np.uint64(tape.codes[-1])):
        action = tape.codes[t] & ACTION
        value = tied_mean if action == MERGE else vector[np.uint64(tape.codes[t] >> ROW_SHIFT)]
        if action == TIE:
            deviations[t] = value - tied_mean
            tied_mean = value - (1 - shares[t]) * deviations[t]
        else:
            deviations[t] = value - mean
            mean = value - (1 - shares[t]) * deviations[t]
        if means.size and tape.codes[t] & OBSERVES:
            means[observed] = mean
            observed += 1

    # The gradient of ½·Σ curvature·deviation², by the chain rule through those updates.
    for row in range(np.uint64(vector.size)):
        vector[row] = 0.0
    by_mean = by_tied_mean = 0.0
    for back in range(tape.codes[-1] - 1, -1, -1):
        t = np.uint64(back)  # type: ignore[assignment]
        action, direct = tape.codes[t] & ACTION, curvatures[t] * deviations[t]
        if action == TIE:
            by_value = direct + shares[t] * by_tied_mean
            by_tied_mean -= by_value
        else:
            by_value = direct + shares[t] * by_mean
            by_mean -= by_value
        if action == MERGE:
            by_tied_mean += by_value
        else:
            vector[np.uint64(tape.codes[t] >> ROW_SHIFT)] += by_value


@kernel
def to_deviations(codes: Ints, shares: Vector, shift: Vector, means: OutMatrix, values: OutMatrix) -> None:
    """The same deviations for several columns, on a run of steps whose rows of X are the `values`.

    `means` carries those of the set and of the tied group, less `shift`, from one run to the next.
    """
    for t in range(codes.size):
        action, kept = codes[t] & ACTION, 1 - shares[t]
        own, mean = values[t], means[1] if action == TIE else means[0]
        if action == MERGE:
            for j in range(np.uint64(shift.size)):
                own[j] = means[1, j] - mean[j]
                mean[j] = means[1, j] - kept * own[j]
            continue
        for j in range(np.uint64(shift.size)):
            value = own[j] - shift[j]
            own[j] = value - mean[j]
            mean[j] = value - kept * own[j]


@kernel
def weight_below(
    places: Ints, ranks: Ints, weight: Vector, limits: Ints, own_ranks: Ints, tree: OutVector, out: OutVector
) -> None:
    """For each query, the weight of the items placed before its limit that rank below it; a tie counts as half.

    The items' `places` and the queries' `limits` rise. `tree` is Fenwick's, with a zero for each rank and one more.
    """
    item = 0
    for query in range(limits.size):
        while item < places.size and places[item] < limits[query]:
            node = ranks[item] + 1
            while node < tree.size:
                tree[node] += weight[item]
                node += node & -node
            item += 1
        total = 0.0
        for node in (own_ranks[query], own_ranks[query] + 1):
            while node > 0:
                total += tree[node]
                node -= node & -node
        out[query] = total / 2
