"""Which rows a search holds out, and how the folds' errors are averaged."""

from typing import Any

import numpy as np

from fastreg.design.inputs import column_names, require_same_names
from fastreg.design.vectors import as_labels, warn_if_misaligned
from fastreg.runtime import arguments
from fastreg.runtime.errors import listing, warn
from fastreg.selection import folds
from fastreg.selection.metrics import Metric
from fastreg.selection.protocol import is_classifier, is_survival, is_table_model
from fastreg.selection.routes import Plan
from fastreg.selection.sample import Sample
from fastreg.selection.splitting import deal_groups
from fastreg.sources.pairing import require_paired


def make_plan(
    owner: str, estimator: Any, X: Any, y: Any, sample_weight: Any, cv: Any, validation: Any, groups: Any,
    metric: Any, random_state: Any, n_jobs: Any, offset: Any = None, strata: Any = None,
) -> Plan:  # fmt: skip
    n_jobs, rng = arguments.jobs(n_jobs), arguments.generator(random_state)
    rows = Sample.of(owner, estimator, X, y, sample_weight, offset, n_jobs, strata)
    require_paired(X, groups=groups)
    warn_if_misaligned(X, groups=groups)
    metric = Metric.of(metric, estimator, rows)
    plan = Plan(rows, None, None, isinstance(cv, str) and validation is None, metric, n_jobs)
    n = rows.count
    if validation is not None:
        if is_table_model(estimator):
            raise ValueError("A TableModel takes cv=, not validation=. Score it on another table with evaluate.")
        if strata is not None:
            raise ValueError("strata go with cv=, and not with validation=. Pass one pair of row numbers as cv.")
        if not np.iterable(validation) or len(parts := tuple(validation)) not in (2, 3, 4):
            raise TypeError("validation must be (X, y) or (X, y, sample_weight), with the offset last if there is one.")
        plan.validation = Sample.of(owner, estimator, *parts)
        require_same_names(column_names(X), column_names(parts[0]))
        if rows.y is not None and plan.validation.X.shape[1:] != rows.X.shape[1:]:
            raise ValueError(
                f"validation has X of shape {plan.validation.X.shape}, but the training X has {rows.X.shape}."
            )
    elif plan.one_out:
        if cv != "loo":
            raise ValueError(f"cv must be a number of folds, 'loo', a splitter or pairs of row numbers, not {cv!r}.")
        if rows.y is None or groups is not None:
            raise ValueError("cv='loo' needs X and y in memory, and no groups. Use a number of folds, or RidgeCV.")
        plan.folds = folds.consecutive(max(len(rows.y), 2), n)
        plan.one_out = not is_survival(estimator)  # whose error is no sum over the held rows alone
    elif not isinstance(cv, (int, np.integer)):
        plan.folds = folds.given(cv, None if rows.y is None else rows.X, rows.y, n, groups)
    elif groups is not None:
        count = arguments.integer("cv", cv, 2)
        dealt = deal_groups(
            as_labels("groups", groups, len(groups) if n is None else n), np.full(count, 1 / count), rng
        )
        plan.folds = folds.Partition(count, dealt.__getitem__)
    elif rows.y is not None and (is_classifier(estimator) or is_survival(estimator)):
        plan.folds = folds.stratified(cv, rows.y[:, -1] if is_survival(estimator) else rows.y, rng)
    else:
        plan.folds = folds.shuffled(cv, n, rng)
    if is_classifier(estimator):
        _warn_of_lone_classes(plan)
    return plan


def _warn_of_lone_classes(plan: Plan) -> None:
    """A fold that holds out all of a class cannot predict it. Under log loss, those rows outweigh all the others."""
    y, partition = plan.rows.y, plan.folds
    if y is None or plan.metric.name != "log_loss" or not isinstance(partition, folds.Partition):
        return
    classes, codes = np.unique(as_labels("y", y, len(y)), return_inverse=True)
    pairs = np.unique(codes * partition.count + partition.assign(np.arange(len(y))))
    if lone := classes[np.bincount(pairs // partition.count) == 1].tolist():
        warn(UserWarning(
            f"All rows of the class {listing(list(map(repr, lone)))} lie in one fold, whose model never sees it. They "
            "inflate the log loss and its standard error, so that rule='one_se' picks too simple a model. Drop or "
            "merge the class, or use metric='error'."
        ))  # fmt: skip


def summarise(errors: np.ndarray, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The mean over folds and its standard error. Folds of one row count by that row's weight."""
    weight = plan.rows.weight if plan.one_out and plan.rows.weight is not None else np.ones(errors.shape[1])
    share, count, root = (weight / weight.sum(), np.count_nonzero(weight), plan.one_out and plan.metric.name == "rmse")
    values = errors**2 if root else errors
    mean = (values * share).sum(axis=1)
    stderr = np.sqrt(
        (((values - mean[:, None]) * share) ** 2).sum(axis=1) * (count / (count - 1) if count > 1 else np.nan)
    )
    return (np.sqrt(mean), stderr / (2 * np.sqrt(mean) + 1e-300)) if root else (mean, stderr)
