"""Run a descent method until a certificate holds; and `minimize`, which does so for any function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.problem.problem import Control
from fastreg.problem.result import Certificate, Result
from fastreg.runtime import arguments
from fastreg.runtime.errors import ConvergenceWarning, warn
from fastreg.runtime.history import History
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.threads import checkpoint
from fastreg.solvers.descent.line_search import Function, Iterate, inner
from fastreg.solvers.descent.methods import METHODS, GradientDescent, Method

MAX_ITER = 10_000  # the default limit on first-order steps, which only badly conditioned columns reach
_SMALL_STEPS = 10  # the adaptive rule stops after this many small steps in a row


def descend(
    function: Function,
    point: Iterate,
    method: Method,
    certify: Callable[[Iterate], Certificate],
    control: Control,
    history: History,
    *,
    quadratic: bool = False,
    visit: Callable[[Iterate], bool | None] = lambda point: False,
) -> tuple[Iterate, Result]:
    """Iterate from `point`. `visit` sees every iterate, and may return True to give up."""
    adaptive = isinstance(method, GradientDescent) and method.step == "adaptive"
    iterates, steps = method._iterates(function, point, quadratic), [0.0]
    while True:
        checkpoint()
        length = math.sqrt(inner(point.gradient, point.gradient))
        history.add(point.value, length, steps[-1])
        if adaptive:
            longest = max(steps[-_SMALL_STEPS:]) if len(steps) > _SMALL_STEPS else math.inf
            certificate = Certificate("proposed_step", longest if length else 0.0, control.tol)
        else:
            certificate = certify(point)
        converged = certificate.value <= certificate.tolerance
        if visit(point) or converged or len(steps) > control.limit(MAX_ITER) or not (found := next(iterates, None)):
            return point, Result(method.name, converged, len(steps) - 1, certificate)
        point = found[0]
        steps.append(found[1])


def not_converged(result: Result, limit: int, advice: str = "") -> ConvergenceWarning:
    kind, value, tolerance = result.certificate
    if not math.isfinite(value) and result.n_iter < limit:
        return ConvergenceWarning(
            f"{result.solver} stopped after {result.n_iter:,} iterations, but its answer cannot be certified: some "
            "direction is too flat for its Hessian, or that does not fit in memory. Use a stronger penalty, or drop "
            "nearly dependent columns."
        )
    why = "Raise max_iter" if result.n_iter >= limit else "No further step lowers the objective. Raise tol"
    return ConvergenceWarning(
        f"{result.solver} did not converge in {result.n_iter:,} iterations: its {kind.replace('_', ' ')} is "
        f"{value:.1e}, against a tolerance of {tolerance:.1e}. {why}{advice}."
    )


@pickled_by_name
@dataclass(eq=False, kw_only=True)
class Minimum(Result):
    """What `minimize` found: a `Result` with the point `x`, its value `fun`, its `gradient`, and any `iterates`."""

    x: np.ndarray
    fun: float
    gradient: np.ndarray = field(repr=False)
    iterates: np.ndarray | None = field(repr=False)


def minimize(
    fun: Callable[[np.ndarray], tuple[float, Any]],
    x0: Any,
    method: str | Method = "lbfgs",
    *,
    tol: float = 1e-8,
    max_iter: int = MAX_ITER,
    keep_iterates: bool = False,
    verbose: bool = False,
) -> Minimum:
    """Minimise a smooth function by gradient descent, BFGS or L-BFGS.

    Parameters
    ----------
    fun : callable
        Returns the value and the gradient at x. Outside its domain it may return infinity or NaN.
    x0 : array
        The start, of any shape.
    method : "gd", "bfgs", "lbfgs", or a `GradientDescent`, `BFGS` or `LBFGS`
    tol : float
        Stop when the gradient's norm is at most `tol`, times its norm at `x0` if that is below 1.
    keep_iterates : bool
        Keep every point, `x0` first, in ``iterates``.

    Returns
    -------
    Minimum
        With ``x``, ``fun``, ``gradient``, ``iterates`` and the fields of a model's ``result_``.

    Examples
    --------
    >>> from fastreg import minimize
    >>> minimize(lambda x: ((x - 3) @ (x - 3), 2 * (x - 3)), [0.0, 1.0]).x.round(6)
    array([3., 3.])
    """
    chosen = method if isinstance(method, Method) else METHODS[arguments.choice("method", method, METHODS)]
    control = Control(arguments.number("tol", tol), arguments.integer("max_iter", max_iter))
    origin = np.array(x0, dtype=np.float64, ndmin=1)
    if origin.size == 0 or not np.isfinite(origin).all():
        raise ValueError("x0 must hold at least one number, and no NaN or infinity.")

    def function(x: np.ndarray) -> Iterate:
        with np.errstate(over="ignore", invalid="ignore"):
            answer = fun(x.reshape(origin.shape).copy())
        if not isinstance(answer, (tuple, list)) or len(answer) != 2:
            raise TypeError("fun must return two things: the value and the gradient.")
        gradient = np.array(answer[1], dtype=np.float64).ravel()
        if gradient.size != x.size:
            raise ValueError(f"fun returned a gradient of {gradient.size} values for an x of {x.size}.")
        return Iterate(x, np.asarray(answer[0], dtype=np.float64).item(), gradient)

    start = function(origin.ravel())
    if not (math.isfinite(start.value) and np.isfinite(start.gradient).all()):
        raise ValueError("fun must have a finite value and gradient at x0.")
    unit = min(1.0, float(np.linalg.norm(start.gradient))) or 1.0
    history, kept = History(chosen.name, verbose), []

    def certify(point: Iterate) -> Certificate:
        return Certificate("gradient_norm", math.sqrt(inner(point.gradient, point.gradient)) / unit, control.tol)

    def keep(point: Iterate) -> None:
        if keep_iterates:
            kept.append(point.x.reshape(origin.shape))

    with np.errstate(over="ignore", invalid="ignore"):
        end, result = descend(function, start, chosen, certify, control, history, visit=keep)
    if not result.converged:
        warn(not_converged(result, max_iter, ", and check that the gradient matches the value"))
    result.history = history.arrays()
    x, gradient = end.x.reshape(origin.shape), end.gradient.reshape(origin.shape)
    return Minimum(**vars(result), x=x, fun=end.value, gradient=gradient, iterates=np.array(kept) if kept else None)
