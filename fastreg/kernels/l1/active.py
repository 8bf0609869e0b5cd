"""The active list, and what it would cost to minimise the model over it by sweeps or from a Hessian."""

import math
from typing import NamedTuple

from fastreg.kernels.jit import Vector, helper, inline
from fastreg.kernels.l1.columns import stored
from fastreg.kernels.l1.objective import group_entry_ratio, group_norm
from fastreg.kernels.l1.steps import feasible_gradient
from fastreg.kernels.l1.workspace import ACTIVE, HESSIAN_SIZE, Coefs, Columns, Goal, Penalties, RowSpace, SweepSpace
from fastreg.kernels.pair_grams import ENTRY_NS, PRODUCT_NS

NEAR = 0.98  # a coordinate is active from this share of the gradient that lets it in

# Rough costs in nanoseconds. Only their ratios matter.
_FULL_NS = 0.12  # nanoseconds for each value of a dense column, in a product with a vector
_SPARSE_NS = 0.8  # nanoseconds for each stored value of a sparse column, in a product with a vector
_COORDINATE_NS = 12.0  # nanoseconds for the update of one coordinate, apart from its products
_ROW_NS = 5.0  # nanoseconds to evaluate the loss at one score
_TAPE_NS = 5.0  # nanoseconds for each row, to multiply one column by the Hessian of Cox's loss
_PAIR_NS = 0.4  # nanoseconds for each row, to multiply the probabilities of two classes
_SWEEP_PRODUCTS = 2.2  # a sweep costs as much as this many products of each active column with a vector
_COUPLED_SWEEP_PRODUCTS = 3.5  # a sweep costs this many products a column where classes are coupled by a softmax
_TILED_SHARE = 0.25  # an entry of a Hessian costs this share of a product, as tiles share loads and make one triangle
_FACTOR_NS = 0.06  # nanoseconds for each unit of size³ to factor a Hessian, with the sweeps that find the signs
# A Hessian is tried before this share of the allowed sweeps is spent, so that max_iter is not hit first.
_MOST_WAITED = 0.1
_LEAST_CAP = 500.0  # sweeps that are always allowed before a Hessian is forced, however small max_iter is
_HELD = 3.0  # a Hessian that exists counts as this many times cheaper, so that the choice does not oscillate


class Costs(NamedTuple):
    step: float  # the loss and the gradient of all columns
    sweep: float
    hessian: float  # to make and to factor
    by_pairs: bool  # whether a new one is made sooner from the Gram matrices of all pairs of classes
    break_even: float  # the sweeps for one fit that cost as much as its share of a Hessian


@helper
def list_active(
    columns: Columns, penalties: Penalties, coefs: Coefs, space: SweepSpace, alpha: float, noise: float, near: float
) -> int:
    """Those in use or `near` to entering, column by column, so that a group's are together. Returns their number."""
    count, in_group, grouped = 0, True, penalties.starts.size > 0
    for j in range(0 if columns.indptr[1] else 1, coefs.x.shape[1]):
        if j and grouped and j == penalties.starts[penalties.owners[j]]:
            g = penalties.owners[j]
            in_use = group_norm(coefs.x, j, penalties.starts[g + 1]) > 0
            in_group = in_use or group_entry_ratio(columns, penalties, coefs, g, alpha, noise) > near
        threshold = near * alpha * penalties.l1[j] + noise * columns.lengths[j]
        for k in range(coefs.x.shape[0]):
            if j == 0 or grouped:
                active = in_group
            else:
                active = coefs.x[k, j] != 0 or feasible_gradient(coefs.descent[k, j], penalties.box, j) > threshold
            if active:
                space.lists[ACTIVE, count], space.lists[ACTIVE + 1, count] = j, k
                count += 1
    return count


@inline
def _pairs_cost(rows: RowSpace, space: SweepSpace, count: int) -> float:
    """That of `add_pair_grams` on the active columns; infinite if there is no room for it."""
    width = 0
    for p in range(count if rows.pair_sums.size else 0):
        width += p == 0 or space.lists[ACTIVE, p] != space.lists[ACTIVE, p - 1]
    entries, pairs = width * (width + 1) // 2, rows.pair_sums.shape[1]
    if not 0 < entries <= rows.pair_sums.shape[0]:
        return math.inf
    return rows.slopes.shape[1] * (_PAIR_NS * pairs + entries * (ENTRY_NS + PRODUCT_NS * pairs))


@helper
def costs_of(columns: Columns, rows: RowSpace, space: SweepSpace, goal: Goal, count: int, state: Vector) -> Costs:
    (scores, n), products = rows.slopes.shape, 0.0
    for p in range(count):
        size = stored(columns, space.lists[ACTIVE, p])
        products += size * (_FULL_NS if size == n else _SPARSE_NS)
    step = products + scores * (_ROW_NS * n + columns.indptr[-1] * (_SPARSE_NS if columns.indices.size else _FULL_NS))
    sweep = products * (_COUPLED_SWEEP_PRODUCTS if rows.mean_moves.size else _SWEEP_PRODUCTS) + _COORDINATE_NS * count
    entries = 1.0 * count * count
    by_tiles, by_pairs = products * (_TILED_SHARE * count + 2 * scores), _pairs_cost(rows, space, count)
    hessian = min(by_tiles, by_pairs) + entries * (3 + _FACTOR_NS * count)
    if rows.tape_codes.size:
        hessian += _TAPE_NS * n * count
    break_even = (hessian / goal.reuse + 2 * entries) / (sweep + 1) / (_HELD if state[HESSIAN_SIZE] else 1.0)
    break_even = min(break_even, max(_MOST_WAITED * goal.most_sweeps, _LEAST_CAP))
    break_even = break_even if count <= goal.largest_hessian else math.inf
    return Costs(step, sweep + 1, hessian, by_pairs < by_tiles, break_even)
