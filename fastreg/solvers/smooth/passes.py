"""What an `Objective` asks of each chunk of rows. `weights` has a row ``[w, b]`` for each score."""

from typing import NamedTuple

import numpy as np

from fastreg.design.base import EMPTY, NO_ROWS, LossPass, LossSums
from fastreg.problem.losses.base import CoupledLoss, Loss
from fastreg.problem.losses.squared import SQUARED_LOSS
from fastreg.problem.rows import Parts, Rows


class Extras(NamedTuple):
    """What a pass finds besides one fit's loss and gradient; see `LossPass`."""

    reach: bool = False
    pearson: bool = False
    fits: int = 1


def loss_sums(
    loss: Loss, shift: np.ndarray, weights: np.ndarray, extras: Extras, data: Rows, derivatives: np.ndarray = NO_ROWS
) -> LossSums:
    if isinstance(loss, CoupledLoss):
        return _coupled_sums(loss, shift, weights, extras, data, derivatives)
    task = LossPass(
        loss.kernel,
        data.y,
        data.weight,
        data.offset,
        shift,
        weights,
        derivatives,
        extras.reach,
        extras.fits,
        extras.pearson,
    )
    return data.design.loss_sums(task, data.n_jobs)


def _coupled_sums(
    loss: CoupledLoss, shift: np.ndarray, weights: np.ndarray, extras: Extras, data: Rows, derivatives: np.ndarray
) -> LossSums:
    """The scores, then the loss, and then X'·slopes. Each row of `weights` is a fit."""
    scores = scores_with_offset(data, shift, weights)
    values, slopes = zip(*map(loss.on_all_rows, scores), strict=True)
    if derivatives.size:
        derivatives[:] = scores
    gradient, by_fit = np.zeros(weights.shape), slopes[0][None] if len(slopes) == 1 else np.array(slopes)
    gradient[:, :-1] = data.design.correlations(by_fit, shift[: data.n_features], data.n_jobs)
    reach = loss_sums(SQUARED_LOSS, shift, weights[:1], Extras(reach=True), data).reach if extras.reach else EMPTY
    return LossSums(np.array([values]), gradient, reach)


def hessian_from_derivatives(
    loss: Loss, shift: np.ndarray, columns: np.ndarray | None, data: Rows, derivatives: np.ndarray
) -> np.ndarray:
    if columns is not None and not columns.size and not isinstance(loss, CoupledLoss):
        return loss.intercept_hessian(data, derivatives)
    part, shift = (data, shift) if columns is None else (data.select(columns), shift[columns])
    if isinstance(loss, CoupledLoss):
        return loss.hessian_at(derivatives[0], part, shift)
    return loss.hessian(part, shift, derivatives)


def sums_and_hessian(
    loss: Loss, shift: np.ndarray, weights: np.ndarray, extras: Extras, columns: np.ndarray | None, data: Rows
) -> Parts:
    derivatives = loss.new_derivatives(data.n_rows)
    return Parts(
        [
            loss_sums(loss, shift, weights, extras, data, derivatives),
            hessian_from_derivatives(loss, shift, columns, data, derivatives),
        ]
    )


def curved_rows(loss: Loss, shift: np.ndarray, weights: np.ndarray, data: Rows) -> Rows:
    derivatives = np.empty((1, data.n_rows))
    if isinstance(loss, CoupledLoss):
        loss.on_all_rows(scores_with_offset(data, shift, weights)[0], derivatives[0])
    else:
        loss_sums(loss, shift, weights, Extras(), data, derivatives)
    return data.without_targets(np.abs(derivatives[0], out=derivatives[0]))


def row_scores(data: Rows, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(X − shift)·w + b, with a column for each row ``[w, b]`` of `weights`."""
    return data.design.scores(weights[:, :-1], weights[:, -1].copy(), shift[: data.n_features], data.n_jobs)[0]


def scores_with_offset(data: Rows, shift: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With a contiguous row for each row of `weights`."""
    scores = np.ascontiguousarray(row_scores(data, shift, weights).T)
    if data.offset.size:
        scores += data.offset
    return scores


def overreach_sum(loss: Loss, shift: np.ndarray, both: np.ndarray, data: Rows) -> float:
    """`both` has the rows of the weights, and then those of a step from them."""
    if isinstance(loss, CoupledLoss):
        return loss.overreach_at(scores_with_offset(data, shift, both[:1])[0], row_scores(data, shift, both[1:])[:, 0])

    def run(block: Rows) -> float:
        scores, moves = np.hsplit(row_scores(block, shift, both), 2)
        if block.offset.size:
            scores += block.offset[:, None]
        spent = loss.overreach(block.y[:, 0] - shift[-1], scores, moves)
        return float(spent[block.weight > 0].sum() if block.weight.size else spent.sum())

    return data.in_blocks(run) * data.weight_sum / data.n_rows


def every_few(stride: int, data: Rows) -> list[Rows]:
    return [data.take(np.arange(-data.first_row % stride, data.n_rows, stride))]
