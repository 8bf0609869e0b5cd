"""From the arguments of an SGD estimator to the learner's `Settings`."""

import math
import operator
from typing import Any

import numpy as np

from fastreg.models.base.options import l1_share
from fastreg.problem.penalty import Penalty
from fastreg.runtime import arguments
from fastreg.solvers.sgd.settings import Settings

_SETTINGS_OF = operator.attrgetter(
    "loss", "epsilon", "penalty", "alpha", "l1_ratio", "fit_intercept", "standardize", "batch_size", "learning_rate",
    "eta0", "power_t", "tau", "average", "shuffle",
)  # fmt: skip
_SCHEDULES = ("robbins_monro", "constant", "invscaling", "optimal", "adaptive")


def settings_of(model: Any) -> Settings:
    """Checked again only when an argument is another object, as checking takes longer than a small update."""
    given, (earlier, settings) = _SETTINGS_OF(model), vars(model).get("_checked", ((), None))
    if settings is None or not all(map(operator.is_, given, earlier)):
        settings = _checked(model)
        model._checked = given, settings
    return settings


def _decay(model: Any, schedule: str) -> float:
    """The power κ in the rate."""
    if schedule == "constant":
        return 0.0
    if schedule == "invscaling":
        return 0.25 if model.power_t is None else arguments.number("power_t", model.power_t, 0, 1, ends="[]")
    if schedule == "robbins_monro" and model.power_t is not None:
        # The rates must sum to infinity, and their squares must not.
        return arguments.number("power_t", model.power_t, 0.5, 1, ends="(]")
    return 0.6


def _average_from(model: Any, schedule: str) -> float | None:
    if model.average is None:
        return math.inf if schedule == "constant" else None
    flag = isinstance(model.average, (bool, np.bool_))
    first_row = int(model.average) if flag else arguments.integer("average", model.average, 0)
    return first_row - 1.0 if first_row else math.inf


def _checked(model: Any) -> Settings:
    schedule = arguments.choice("learning_rate", model.learning_rate, _SCHEDULES)
    share, alpha = l1_share(model.penalty, model.l1_ratio), arguments.number("alpha", model.alpha)
    l1, l2 = (0.0, 0.0) if share is None else (alpha * share, alpha * (1 - share))
    eta0 = None if model.eta0 is None else arguments.number("eta0", model.eta0)
    return Settings(
        model._loss(),
        Penalty(l1, l2, standardize=arguments.flag("standardize", model.standardize)),
        arguments.flag("fit_intercept", model.fit_intercept),
        schedule,
        None if schedule == "optimal" else eta0 or None,
        _decay(model, schedule),
        None if model.tau is None else arguments.positive("tau", model.tau),
        None if model.batch_size is None else arguments.integer("batch_size", model.batch_size),
        _average_from(model, schedule),
        arguments.flag("shuffle", model.shuffle),
    )


def seed_of(model: Any) -> int:
    if model.random_state is None or isinstance(model.random_state, int | np.integer):
        return arguments.integer("random_state", model.random_state or 0, 0) << 32
    return int(arguments.generator(model.random_state).integers(1 << 62))
