"""What a fitted linear model reports: tests, intervals, effects, diagnostics and its summary.

`LinearModel` has the public ones as methods.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.base import EMPTY
from fastreg.design.vectors import comparable_labels, warn_if_misaligned
from fastreg.inference.diagnostics import Diagnostics, diagnose
from fastreg.inference.effects import SLOPE, MarginalEffects, column_slopes, effects_table, jacobian_sums
from fastreg.inference.gaussian import COUNTS, TwoStage
from fastreg.inference.hypotheses import WaldTest, joint_test
from fastreg.inference.hypotheses import wald_test as test_restrictions
from fastreg.inference.report import Summary, coefficient_table, wald_columns
from fastreg.models.base.options import has_counts
from fastreg.problem.losses.family import Family
from fastreg.problem.rows import Rows
from fastreg.runtime import arguments
from fastreg.runtime.errors import UnavailableError
from fastreg.runtime.text import after_intercept
from fastreg.runtime.threads import serial_blas
from fastreg.sources.pairing import require_paired

if TYPE_CHECKING:
    from fastreg.models.base.linear import LinearModel

PENALISED = (
    "A penalty shrinks the coefficients, and may choose among them, so the usual standard errors, p-values and "
    "intervals do not hold. Fit without a penalty (alpha=0, or C=np.inf) for those, or bootstrap."
)
ON_A_PATH = f"A fit from a path has no standard errors. {PENALISED}"
NO_HESSIAN = "Inference needs the Hessian at a finite maximum of the likelihood, which this fit did not reach."
INTERVAL_KINDS = ("observation", "prediction", "mean", "confidence")
_CHOSEN = ("alpha_", "C_", "scale_", "theta_", "deviance_")
_BLOCK_VALUES = 1 << 18  # values at a time, so that the temporaries stay small


def wald_table(model: LinearModel, level: float = 0.95) -> list[np.ndarray]:
    """Standard errors, statistics, p-values, and lower and upper bounds, each shaped like the rows ``[w, b]``."""
    return list(wald_columns(model._inference(), np.column_stack(model._weights()), level).values())


def wald_test(model: LinearModel, hypothesis: Any, value: Any = 0.0) -> WaldTest:
    """Test linear restrictions: equations such as ``"a = b, c = 0"``, or a matrix R with R·[b, w] = `value`.

    The terms are named as in `summary`; with several classes, as ``class:term``.
    """
    estimates, (coef, intercept) = model._require_one_fit("wald_test"), model._weights()
    terms, targets = after_intercept(model._names()) if model.fit_intercept else model._names(), model._targets()
    names = terms if len(targets) == 1 else [f"{target}:{term}" for target in targets for term in terms]
    weights = np.column_stack([intercept, coef])[:, not model.fit_intercept :].ravel()
    return test_restrictions(estimates, weights, names, hypothesis, value)


def _checked_rows(model: LinearModel, X: Any, y: Any, sample_weight: Any, offset: Any) -> Rows:
    """For a fitted model. Without y, the targets are zeros."""
    require_paired(X, y=y, sample_weight=sample_weight)
    warn_if_misaligned(X, y=y, sample_weight=sample_weight)
    count, design = len(model._scores(X, offset)), model._design(X)[0]
    data = Rows.validate(design, np.zeros(count) if y is None else y, sample_weight, None, offset, n_jobs=model.n_jobs)
    data.require_finite()
    return data.with_counts() if has_counts(model) else data


def marginal_effects(
    model: LinearModel, X: Any, sample_weight: Any = None, *, offset: Any = None, level: float = 0.95
) -> MarginalEffects:
    """The prediction's slope in each column, averaged over the rows of X, with standard errors."""
    estimates, weights = model._require_one_fit("marginal_effects"), np.column_stack(model._weights())
    data = _checked_rows(model, X, None, sample_weight, offset)
    task = partial(jacobian_sums, model._family(), weights, estimates.centre)
    with serial_blas():
        sums = data.in_blocks(task, max(64, _BLOCK_VALUES // (data.n_features + len(weights) ** 3)))
        averages = column_slopes(weights[:, :-1], *(each / data.weight_sum for each in sums))
    return effects_table(estimates, averages, [(name, SLOPE) for name in model._names()], model._targets(), level)


def diagnostics(model: LinearModel, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Diagnostics:
    """Leverage, Cook's distance and studentised residuals of the rows of the fit, and each column's VIF."""
    estimates, family = model._require_one_fit("diagnostics"), model._family()
    if not isinstance(family, Family) or estimates.absorbed or isinstance(estimates, TwoStage):
        raise UnavailableError(
            "diagnostics need leverages, which several classes, absorbed effects and instruments lack."
        )
    if model._labels:
        y = comparable_labels(y, len(y), model.__dict__["classes_"][0]) == model.__dict__["classes_"][1]
    data = _checked_rows(model, X, y, sample_weight, offset)
    return diagnose(family, np.column_stack(model._weights()), estimates, model._dispersion(data), data)


def score_interval(
    model: LinearModel, X: Any, level: float, offset: Any = None
) -> tuple[np.ndarray, np.ndarray, float]:
    """The scores, their standard errors, and how many of those an interval reaches."""
    estimates = model._inference()
    if estimates.absorbed:
        raise UnavailableError("Absorbed effects have no standard errors, so predictions have no intervals.")
    reach, scores, design = estimates.quantile(level), model._scores(X, offset), model._design(X)[0]
    blocks = Rows(design, scores, EMPTY).blocks(max(256, _BLOCK_VALUES // design.shape.columns))

    def stderr(rows: np.ndarray) -> np.ndarray:
        errors = estimates.score_stderr(rows)
        return errors if estimates.full_rank else np.where(estimates.determines(rows)[:, None], errors, np.nan)

    return scores, np.vstack([stderr(block.design.dense()) for block in blocks]), reach


def mean_interval(model: LinearModel, X: Any, level: float, kind: str, offset: Any) -> tuple[np.ndarray, np.ndarray]:
    """That of the score, carried through the link."""
    if arguments.choice("kind", kind, INTERVAL_KINDS) in INTERVAL_KINDS[:2] or len(model._targets()) > 1:
        raise UnavailableError("This model has intervals only for the mean of one score: pass kind='mean'.")
    (scores, spread, reach), family = score_interval(model, X, level, offset), model._family()
    ends = scores + np.array([-reach, reach]) * spread
    lower, upper = np.sort(family.mean(np.maximum(ends, 1e-300) if family.positive_scores else ends), axis=1).T
    return lower, upper


def conf_int(model: LinearModel, level: float = 0.95) -> np.ndarray:
    """Confidence intervals for `coef_`, with lower and upper on a last axis. `summary` has the intercept's."""
    return model._shaped(np.stack(wald_table(model, level)[3:], axis=-1)[:, :-1])


def _overall_test(model: LinearModel) -> dict[str, float]:
    """That every coefficient but the intercept is 0, where a comparison of deviances would not hold."""
    estimates, coef = model._inference(), model._weights()[0]
    if estimates.compares_deviances or getattr(estimates, "own_constant", False):
        return {}
    test = joint_test(estimates, coef, np.arange(coef.shape[1]))
    return {} if np.isnan(test.statistic) else {test.kind: test.statistic, f"p of {test.kind}": test.pvalue}


def summary(model: LinearModel, level: float = 0.95) -> Summary:
    """The coefficients by name: with standard errors, tests and intervals, or the reason why there are none."""
    model._require_fitted()
    weights, result = np.column_stack(model._weights()), model.result_
    columns = {"coef": weights}
    try:
        columns.update(wald_columns(model._inference(), weights, level))
        facts, note = (model._inference().facts(), f"lower and upper bound {100 * level:g}% confidence intervals.")
        note += model._inference().note()
        if has_counts(model):
            note += COUNTS
        if len(facts) == 1:
            facts[0] |= _overall_test(model)
    except UnavailableError as reason:
        chosen = {name: model.__dict__[name] for name in _CHOSEN if name in model.__dict__}
        facts = [{name[:-1]: np.ravel(value)[0] for name, value in chosen.items()}]
        facts[0].update({"solver": result.solver, result.certificate.kind: result.certificate.value})
        note = str(reason)
    note += "" if result.converged else " The fit is not certified: see result_."
    table = coefficient_table(model._names(), model._targets(), columns, model.fit_intercept)
    return Summary(repr(model), table, facts, note)


def to_frame(model: Any) -> Any:
    """The table of ``summary`` as a pandas frame."""
    return model.summary().to_frame()


def to_markdown(model: Any) -> str:
    """The table of ``summary`` in Markdown."""
    return model.summary().to_markdown()


def to_latex(model: Any) -> str:
    """The table of ``summary`` in LaTeX."""
    return model.summary().to_latex()
