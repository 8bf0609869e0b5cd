"""What the proximal Newton kernel is given, and the memory that it works in.

It minimises  Σ weight·loss(y, Z·x + offset) + α·penalty(x)  for a few columns Z. The coefficients x have a row for each
score. A coordinate is one column in one score. Scores are *coupled* under the multinomial loss, whose Hessian for a row
is diag(p) − pp'; several targets are not. Under Cox's loss it is the rows that are coupled, through `risk_sets.py`.
"""

from typing import NamedTuple

from fastreg.kernels.jit import Int32s, Ints, Matrix, OutCube, OutIntMatrix, OutMatrix, OutVector, Vector


class Columns(NamedTuple):
    """In CSC form. A full column needs no `indices`. The first is the intercept's, which is empty if there is none.

    Dense columns end in zeros up to a whole vector, so that no load straddles two cache lines. `RowSpace` has as many.
    """

    indptr: Ints
    indices: Int32s
    values: Vector
    lengths: Vector  # √Σ weight·z²


class Targets(NamedTuple):
    loss: Vector
    y: Matrix  # targets × rows
    weight: Vector  # empty for weights of 1
    offset: Vector  # empty for none
    mean_weight: float
    largest_fit: float  # Σ |x|·length, up to which its rounding is allowed for in a gradient
    quadratic: bool
    pearson: bool  # see `Loss.pearson`
    step_codes: Ints  # these four are those of `risk_sets.Steps`, which then stand for the loss; or else are empty
    events: Vector
    leaves_at: Ints
    saturated: float


class Penalties(NamedTuple):
    """For each unit of alpha. Without groups, the last three are empty."""

    l1: Vector
    l2: Vector
    box: Matrix
    owners: Ints  # each column's group
    starts: Ints  # each group's first column, and then the end of the last
    group_weights: Vector


class Goal(NamedTuple):
    """A fit has settled when its gap is within `tol` and, under a Hessian, its model promises only `gain_tol`."""

    tol: float
    gain_tol: float
    most_steps: int
    most_sweeps: int
    largest_hessian: int
    reuse: float  # how many fits a Hessian is expected to serve
    polish: bool  # whether to end with a step from a new Hessian, which squares the error


class Path(NamedTuple):
    """The first few `alphas` and `guides` are those of `EARLIER` solutions."""

    alphas: Vector
    guides: OutCube  # the best guess of each optimum, which may lie a step beyond the certified solution
    solutions: OutCube
    slopes: OutCube  # the rows' weighted slopes at each solution, if there is room for them
    report: OutMatrix  # a column for each solution
    history: OutMatrix  # a row for each step of the last fit: the objective, the gain, and the step that led there


EARLIER = 3  # solutions that a warm start extrapolates from, which a parabola needs three of
GAP, STEPS, SWEEPS, SMOOTH_PART, REPORT_ROWS = range(5)


class Coefs(NamedTuple):
    """Each is scores × columns."""

    x: OutMatrix
    descent: OutMatrix  # minus the loss's gradient at x
    target: OutMatrix  # the minimum of the quadratic model
    trial: OutMatrix
    inverse: OutMatrix  # of a coordinate's curvature; 0 until that is known
    centre: OutMatrix  # a column's curvature with the intercept, over the root of the intercept's own


class RowSpace(NamedTuple):
    slopes: OutMatrix  # scores × rows, weighted
    curvature: OutMatrix  # the model's, weighted: one row, or weight·p for each coupled score
    chances: OutMatrix  # p for each coupled score, or else one empty row
    moves: OutMatrix  # of the scores, from x to the target
    mean_moves: OutVector  # Σ p·move over coupled scores, or else empty
    last_curvature: OutVector  # weighted, from the last evaluation
    spare: OutVector
    f: OutMatrix  # the loss's scores, for a `SPAN` of rows
    work: OutMatrix  # and its work space
    tile: OutMatrix  # `TILE` weighted columns; zeros between uses
    by_columns: OutMatrix  # these three are a `pair_space` for coupled scores on dense columns, or else empty
    by_classes: OutMatrix
    pair_sums: OutMatrix
    tape_codes: OutIntMatrix  # of a `risk_sets.Tape` for the last evaluation, and one for the model; or else empty
    tape_values: OutCube


LAST_TAPE, MODEL_TAPE = range(2)
SPAN = 512  # rows of dense columns that are taken at a time, so that their vectors stay in the first-level cache
TILE = 4  # columns that are weighted at a time when a Hessian is made


class SweepSpace(NamedTuple):
    lists: OutIntMatrix  # of coordinates
    past: OutMatrix  # the last few iterates of the active coordinates
    system: OutMatrix  # Anderson's
    levels: OutVector  # minus each intercept's move, times the root of its curvature
    blocks: OutCube  # for each row of the curvature, each column's row of its own group's Hessian
    block_work: OutCube


ACTIVE, RESTLESS, LIST_ROWS = 0, 2, 4  # each list is a row of columns and then a row of scores
DEPTH = 6  # sweeps between Anderson's extrapolations


class Hessian(NamedTuple):
    """Of some coordinates, scaled to a unit diagonal, with what `gram_path` keeps beside it."""

    matrix: OutMatrix
    positions: OutIntMatrix  # of each coordinate in it, or −1
    listed: OutIntMatrix  # by position
    vectors: OutMatrix  # likewise
    box: OutMatrix
    factor: OutMatrix
    members: OutIntMatrix
    factor_state: OutVector
    scratch: OutMatrix
    report: OutMatrix


COLUMN, SCORE, ORDER, WANTED, LISTED_ROWS = range(5)
SCALE, UNIT_L1, UNIT_L2, UNIT_X, UNIT_DESCENT, UNIT_TARGET, VECTOR_ROWS = range(7)

# The state that lasts from one call to the next.
DONE = 0  # solutions
EVALUATED = 1  # whether the slopes, the descent and the next three are those at x
LOSS = 2
PEARSON = 3
NOISE = 4  # the rounding error of a gradient, for each unit of a column's length
MASS = 5  # the least curvature of an intercept
STARTED = 6  # whether the present alpha has had its forecast
LAST_STEP = 7  # the share of the way to its target that the last step went
LAST_GAIN = 8
SWEPT_LAST = 9  # whether that target came from sweeps
FIT_SWEEPS = 10  # over the columns, at the present alpha
DIFFICULTY = 11  # the sweeps that a fit has lately needed
HESSIAN_SIZE = 12
ROOM = 13  # that the Hessian needs
AGE = 14  # of the model's curvatures, in steps; infinite asks for new ones
WASTED = 15  # steps that new ones would have saved
HISTORY_ROWS = 16
ELAPSED = 17  # nanoseconds in this call, by estimate
GAP_FALL = 18  # 1 if sweeps have lately shrunk the gap as they shrank their moves, and less if it fell faster
STATE_SIZE = 19

# What a call returns.
SETTLED = 0
PAUSED = 1  # so that Ctrl-C is heard, or the history read
NEEDS_ROOM = 2  # for a Hessian of the active coordinates
STOPPED = 3  # at a limit, or for want of progress
