"""Objectives in extended precision, and a Newton search that shares nothing with fastreg's solvers.

A loss takes y and N × K scores, and gives the losses, their slopes, and N × K × K roots of their curvatures.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

LONG = np.longdouble


def _single(value, slope, curvature):
    return value, slope[:, None], np.sqrt(curvature)[:, None, None]


def squared(y, f, width):
    r = f[:, 0] - y
    return _single(r * r / 2, r, np.ones(r.size))


def logistic(y, f, width):
    margin = (2 * y - 1) * f[:, 0]
    value = np.logaddexp(0, -margin)
    wrong = np.exp(-np.logaddexp(0, margin))
    return _single(value, (1 - 2 * y) * wrong, wrong * np.exp(-value))


def squared_hinge(y, f, width):
    short = np.maximum(1 - (2 * y - 1) * f[:, 0], 0)
    return _single(short**2, 2 * (1 - 2 * y) * short, 2.0 * (short > 0))


def hinge(y, f, width):
    """Softened over `width`, if that is not 0."""
    short = 1 - (2 * y - 1) * f[:, 0]
    if not width:
        return _single(np.maximum(short, 0), 0 * short, 0 * short)
    value, slope, root = logistic(y, (f + (1 - 2 * y)[:, None]) / width, 0)
    return value * width, slope, root / np.sqrt(width)


def multinomial(y, f, width):
    logs = f - np.logaddexp.reduce(f, axis=1, keepdims=True)
    p, identity = np.exp(logs), np.eye(f.shape[1])
    return -logs[np.arange(len(y)), y], p - identity[y], np.sqrt(p)[:, :, None] * (identity - p[:, None, :])


CORNERED = {hinge}


@dataclass
class Objective:
    """Σ weight·loss + Σ l1·|w| + ½·Σ l2·w², of rows ``[w, b]`` in which b is the score at the columns' medians."""

    loss: object
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    intercept: bool
    groups: tuple = ()  # for each norm that is added: its columns, their units, and its strength

    def __post_init__(self):
        self.centre = np.median(self.X, axis=0).astype(LONG) * self.intercept
        self.Z = np.column_stack([self.X - self.centre, np.full(len(self.y), self.intercept)])
        self.l1, self.l2 = np.append(self.l1, 0), np.append(self.l2, 0)

    def summed_loss(self, W, width):
        with np.errstate(all="ignore"):
            return self.weight @ self.loss(self.y, self.Z @ W.T, width)[0]

    def value(self, W, width=0):
        norms = sum(strength * np.sqrt(((W[:, columns] * unit) ** 2).sum()) for columns, unit, strength in self.groups)
        return self.summed_loss(W, width) + norms + (self.l1 * abs(W) + self.l2 * W * W / 2).sum()

    def derivatives(self, W, width):
        """The summed loss's gradient, shaped like W, and a root of its Hessian."""
        _, slopes, roots = self.loss(self.y, self.Z @ W.T, width)
        root = np.einsum("i,iak,ij->iakj", np.sqrt(self.weight), roots, self.Z).reshape(-1, W.size)
        return (slopes.T * self.weight) @ self.Z, root

    def with_groups(self, W, gradient, root):
        """Each group's norm is smooth along the ray that it is on, or would enter by. One that stays out is frozen."""
        for columns, unit, strength in self.groups:
            places = (np.arange(len(W))[:, None] * W.shape[1] + columns).ravel()
            scales = np.tile(unit, len(W))
            own, pull = W.ravel()[places] * scales, gradient[places] / scales
            norm = np.sqrt(own @ own)
            if not norm and np.sqrt(pull @ pull) <= strength:
                gradient[places], root[:, places] = 0, 0
                continue
            ray = own / norm if norm else -pull / np.sqrt(pull @ pull)
            gradient[places] += strength * ray * scales
            across, stiffness = np.zeros((places.size, W.size)), np.sqrt(strength / norm) if norm else 0
            across[:, places] = (np.eye(places.size) - np.outer(ray, ray)) * scales
            root = np.vstack([root, across * (stiffness or 1e4 * np.abs(root[:, places] / scales).max())])
        return gradient, root

    def steps(self, W, width):
        """Newton's steps within an orthant: with every coefficient that wants to enter, with one, and with none."""
        gradient, root = self.derivatives(W, width)
        gradient = (gradient + self.l2 * W).ravel()
        gradient, root = self.with_groups(W, gradient, np.vstack([root, np.diag(np.sqrt(np.tile(self.l2, len(W))))]))
        l1, w = np.tile(self.l1, len(W)), W.ravel()
        signs = np.where(w != 0, np.sign(w), -np.sign(gradient))
        root = root.astype(float)
        scale = np.linalg.norm(root, axis=0)
        held, pull = ((w != 0) | (l1 == 0)) & (scale > 0), (abs(gradient) - l1) / np.where(scale > 0, scale, np.inf)
        entering = ~held & (pull > 0)
        strongest = entering & (pull == pull[entering].max(initial=0))
        for free in [held | entering, held | strongest, held][: 3 if entering.any() else 1]:
            if free.any():
                _, values, turn = np.linalg.svd(root[:, free] / scale[free], full_matrices=False)
                inverse = np.where(values > 1e-14 * values[0], 1 / np.maximum(values, 1e-20) ** 2, 0)
                step = np.zeros(w.size, LONG)
                step[free] = -turn.T @ (inverse * (turn @ ((gradient + l1 * signs)[free] / scale[free]))) / scale[free]
                step = step.reshape(W.shape)
                if (
                    len(W) > 1 and not self.groups
                ):  # a move that all classes share changes no loss, and a huge one would only add rounding
                    step = step - step.mean(axis=0) * ((self.l1 == 0) & (self.l2 == 0))
                yield step, np.where(l1 > 0, signs, 0).reshape(W.shape)

    def improved(self, W, width):
        best = self.value(W, width), W
        for _ in range(40):
            before, W = best
            for step, signs in self.steps(W, width):
                for share in 4.0 ** -np.arange(20):
                    trial = np.where((W + share * step) * signs < 0, 0, W + share * step)
                    if (value := self.value(trial, width)) < before:
                        best = min(best, (value, trial), key=lambda pair: pair[0])
                        break
            if best[0] > before * (1 - 1e-13):
                break
        return best[1]

    def excess(self, model, floor=0.0):
        """How much lower than the model's the objective can be made, and how much of that rounding explains."""
        coef = np.atleast_2d(model.coef_).astype(LONG)
        W = np.column_stack([coef, model.intercept_ + coef @ self.centre])
        own = lowest = self.value(W)
        for width in 10.0 ** -np.arange(1, 8) if self.loss in CORNERED else [0]:
            W = self.improved(W, width)
            lowest = min(lowest, self.value(W))
        size = abs(own) + floor * self.value(0 * W) + 1e-18 * self.weight.sum()
        blur = 2.0**-50 * (np.abs(self.X) @ np.abs(coef).max(axis=0))  # of each score, from the coefficients' last bits
        stiffness = 1 / min(getattr(model, "scale_", 1.0), 1.0)  # Huber's loss tends to a corner as its scale falls
        lost = self.weight @ (blur if self.loss in CORNERED else np.minimum(blur, stiffness * blur**2))
        lost += 2.0**-63 * abs(self.value(0 * W))  # the judge's own, which shows where a fit is exact
        return float((own - lowest) / size), float(1e-12 + 10 * lost / size)


def by_differences(function):
    """The loss with these values. Its derivatives are central differences, which extended precision can afford."""

    def loss(y, f, width):
        f, step = f[:, 0], LONG(1e-5)
        below, value, above = (function(y, f + k * step) for k in (-1, 0, 1))
        return _single(value, (above - below) / (2 * step), np.abs(above - 2 * value + below) / step**2)

    return loss


def tweedie(power):
    def half_deviance(y, f):
        safe = np.where(y > 0, y, 1).astype(LONG)
        if power == 1:
            return y * (np.log(safe) - f) - y + np.exp(f)
        if power == 2:
            return f - np.log(safe) + y * np.exp(-f) - 1
        low, high = 1 - power, 2 - power
        return y.astype(LONG) ** high / (low * high) - y * np.exp(low * f) / low + np.exp(high * f) / high

    return by_differences(half_deviance)


def negative_binomial(theta):
    def half_deviance(y, f):
        return y * (np.log(np.where(y > 0, y, 1)) - f) + (y + theta) * (
            np.logaddexp(f, np.log(theta)) - np.log(y + theta)
        )

    return by_differences(half_deviance)


def probit(y, f, width):
    z = ((2 * y - 1) * f[:, 0]).astype(float)
    mills = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
    return _single(-special.log_ndtr(z), (1 - 2 * y) * mills, np.abs(mills * (mills + z)))


cloglog = by_differences(
    lambda y, f: np.where(y > 0, -np.log(-np.expm1(-np.exp(np.minimum(f, 50)))), np.exp(f * (y == 0)))
)


def huber(epsilon, scale):
    def loss(y, f, width):
        z = (f[:, 0] - y) / scale
        held = np.clip(z, -epsilon, epsilon)
        return _single(scale * (0.5 + held * (z - held / 2)), held, (z == held) / scale)

    return loss


def pinball(quantile):
    def loss(y, f, width):
        value, slope, root = hinge(np.ones(len(y), int), 1 - (f - y[:, None]), width)
        return value - quantile * (f[:, 0] - y), (-slope if width else slope) - quantile, root

    CORNERED.add(loss)
    return loss
