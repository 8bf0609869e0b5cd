"""The layout of the online learner's state and work space. `step.py` steps it.

Each column that has been seen has a record: its running statistics, and then blocks with an entry for each class.
Record 0 is the intercept's. A step touches only the records of the batch's columns, which it numbers by slots.
Several classes are padded to whole vectors, so the code for one class serves for a vector of them.
"""

from typing import NamedTuple

from fastreg.kernels.jit import OutCube, OutInt32s, OutMatrix, OutVector, Vector

# The statistics in a record.
LAST = 0  # the rows that the learner had seen at this record's last step
COUNT = 1  # the rows in which the column was not 0
CENTRE = 2  # 0 unless most rows hold the column
OFFSET = 3  # the mean of its non-zeros, if it has no centre and the penalty is on standardised columns
SQUARE = 4  # the mean square of its deviations from the centre or, if it has none, of its non-zeros
STATISTICS = 5

# The blocks of a record.
COEF = 0  # the last iterate
STIFFNESS = 1  # the inverse of the weight's own rate, in standard units
LAG = 2  # Σ mass so far × change, so that the average of the iterates is COEF − LAG/mass
CREDIT = 3  # the share of all the L1 penalty so far that the weight has paid, from −1 to 1
BLOCKS = 4

# The clock, which is the rest of the state.
CLASSES = 0
RECORDS = 1
CENTRED = 2  # how many records have a centre
ROWS = 3
STEPS = 4
WEIGHT_SUM = 5
NON_ZEROS = 6
INVERSE_RATE = 7  # of the last step
AVERAGE_START = 8  # in rows
LEAD = 9  # by how much the iterate has lately predicted better than the average
LEAD_SQUARES = 10
RESIDUAL_SQUARE = 11  # a regression's running mean
TARGET_SQUARE = 12  # likewise, about the intercept
CLOCK_SIZE = 13

# The plan, which holds the settings. An ETA0 or a TAU of 0 is left to the learner.
L1, L2, STANDARDIZE, FIT_INTERCEPT, CLASSIFIES, CURVATURE, ETA0, TAU, KAPPA, BATCH = range(10)
CAPPED = 10  # whether Polyak's step bounds each one
AVERAGE_FROM = 11  # in rows
RESTARTS = 12  # whether the average begins again when it lags
GUARDED = 13  # whether outliers are discounted
PLAN_SIZE = 14

# The rows of the table of slots.
STORED, SUM, SQUARES = range(3)  # the batch's non-zeros, and the sums of its deviations and of their squares
SHIFT = 3  # the centre
LIMIT = 4  # of a squared deviation, past which it is an outlier
OUTLIERS = 5  # whether the batch had any
SLOT_L1, SLOT_L2 = 6, 7
SLOT_ROWS = 8

CURRENT, AVERAGE, GRADIENT, STEP_SIZE, PLANES = range(5)  # planes of the terms, which are slots × classes
LOSS, LENGTH = range(2)  # rows of the totals: each class's loss on the batch, and its gradient's squared length


class Learning(NamedTuple):
    records: OutMatrix
    centred: OutInt32s  # the records that have a centre
    clock: OutVector
    plan: Vector
    loss: Vector
    members: OutInt32s  # each slot's record
    slots: OutMatrix
    terms: OutCube
    f: OutMatrix  # the scores, and then the slopes, row by row with the classes side by side
    work: OutMatrix  # the loss's
    totals: OutMatrix
