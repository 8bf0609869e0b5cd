"""The work on each row in a step of the interior-point method.

`state` has a row for each of: the dual's distances to its two bounds, the residual's negative and positive parts,
and the residual. `step` has the changes of the dual and of those two parts.
"""

from fastreg.kernels.jit import Matrix, OutMatrix, OutVector, Vector, kernel

ROOM, HEAD, BELOW, ABOVE, RESIDUAL = range(5)


@kernel
def affine_system(
    state: Matrix, lower: Vector, upper: Vector, weight: OutVector, right_side: OutVector
) -> tuple[float, float]:
    """The rows' weights and the right-hand side of the predictor. Returns the complementary slack and the objective."""
    room, head, below, above, r = state[ROOM], state[HEAD], state[BELOW], state[ABOVE], state[RESIDUAL]
    for i in range(weight.size):
        weight[i] = room[i] * head[i] / (below[i] * head[i] + above[i] * room[i])
        right_side[i] = weight[i] * r[i] + room[i] + lower[i]
    slack = value = 0.0
    for i in range(weight.size):
        slack += room[i] * below[i] + head[i] * above[i]
        value += max(lower[i] * r[i], upper[i] * r[i])
    return slack, value


@kernel
def row_steps(
    state: Matrix, weight: Vector, moved: Vector, aims: Matrix, step: OutMatrix, work: OutMatrix
) -> tuple[float, float]:
    """For scores that have `moved`, and the `aims` of the two parts. Returns the reciprocals of the longest steps."""
    room, head, below, above, r = state[ROOM], state[HEAD], state[BELOW], state[ABOVE], state[RESIDUAL]
    for i in range(weight.size):
        step[0, i] = weight[i] * (r[i] + aims[0, i] - aims[1, i] - moved[i])
    for i in range(weight.size):
        down, up = step[0, i] / room[i], step[0, i] / head[i]
        step[1, i], step[2, i] = aims[0, i] - below[i] * (1 + down), aims[1, i] - above[i] * (1 - up)
        work[0, i] = max(-down, up)
    for i in range(weight.size):
        work[1, i] = max(-step[1, i] / below[i], -step[2, i] / above[i])
    dual = primal = 0.0
    for i in range(weight.size):
        dual, primal = max(dual, work[0, i]), max(primal, work[1, i])
    return dual, primal


@kernel
def corrected_system(
    state: Matrix,
    weight: Vector,
    step: Matrix,
    dual: float,
    primal: float,
    slack: float,
    aims: OutMatrix,
    right_side: OutVector,
) -> None:
    """Mehrotra's aims, from how far the predictor could go; and the right-hand side for them."""
    room, head, below, above, reached = state[ROOM], state[HEAD], state[BELOW], state[ABOVE], 0.0
    for i in range(weight.size):
        moved = dual * step[0, i]
        reached += (room[i] + moved) * (below[i] + primal * step[1, i]) + (head[i] - moved) * (
            above[i] + primal * step[2, i]
        )
    centre = (reached / slack) ** 3 * slack / (2 * weight.size)
    for i in range(weight.size):
        aims[0, i] = (centre - step[0, i] * step[1, i]) / room[i]
    for i in range(weight.size):
        aims[1, i] = (centre + step[0, i] * step[2, i]) / head[i]
    for i in range(weight.size):
        right_side[i] += weight[i] * (aims[0, i] - aims[1, i])


@kernel
def take_step(state: OutMatrix, step: Matrix, moved: Vector, dual: float, primal: float) -> None:
    for part, change, length in (
        (ROOM, step[0], dual),
        (HEAD, step[0], -dual),
        (BELOW, step[1], primal),
        (ABOVE, step[2], primal),
        (RESIDUAL, moved, -primal),
    ):
        for i in range(moved.size):
            state[part, i] += length * change[i]
