"""``fastreg fit`` and ``fastreg select``."""

import contextlib
import json
import math
import os
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np

import fastreg
from fastreg.cli.output import as_json, write_table
from fastreg.cli.parser import COLUMN_FLAGS, MODEL_FLAGS, MODELS, READER_FLAGS
from fastreg.models.tables.model import TableModel
from fastreg.problem.columns import chunk_stats
from fastreg.runtime import arguments
from fastreg.runtime.errors import warn, warnings_held

_DIFFERENT_SCALES = 100  # the ratio of spreads past which one penalty cannot suit two columns


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def check_output(args: Namespace) -> None:
    """Before any work is done."""
    arguments.number("--level", args.level, 0, 1, ends="()")
    if args.output is None:
        return
    if os.path.isdir(args.output or ".") or not os.path.isdir(os.path.dirname(args.output) or "."):
        raise ValueError(f"Cannot write {args.output}: it is a folder, or its folder does not exist.")
    for name in [*args.data, getattr(args, "saved", "")]:
        if os.path.exists(name) and os.path.exists(args.output) and os.path.samefile(name, args.output):
            raise ValueError(f"{args.output} is an input: choose another file for -o.")


def _table_model(args: Namespace, polynomial: bool) -> TableModel:
    model, options = (
        getattr(fastreg, MODELS[args.model])(),
        given(args, [*MODEL_FLAGS, *["rule"] * (args.command == "fit")]),
    )
    if args.model in ("poisson", "gamma", "tweedie", "quantile"):  # a table of estimates is wanted, as from ols
        model.set_params(alpha=0.0, **{"power": 1.5} if args.model == "tweedie" else {})
    for name in options.keys() - model.get_params().keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {args.model}.")
    model.set_params(fit_intercept=not args.no_intercept, **options)
    if polynomial or args.degree is not None:
        model = fastreg.BasisRegression(fastreg.Polynomial(1 if args.degree is None else args.degree), model)
    return TableModel(model, verbose=True, **given(args, [*COLUMN_FLAGS, *READER_FLAGS]))


def report(model: Any, args: Namespace, **more: Any) -> None:
    found = model.summary(args.level)
    rows = {"rows_used": model.n_rows_, "rows_dropped": model.n_dropped_} if isinstance(model, TableModel) else {}
    if args.json:
        print(
            as_json(
                {
                    **more,
                    **rows,
                    "model": found.model,
                    "coefficients": found.table,
                    "facts": found.facts,
                    "note": found.note,
                }
            )
        )
        return
    if rows:
        print(f"{model.n_rows_:,} rows used, {model.n_dropped_:,} dropped")
    print(found)


def _keep(model: TableModel, args: Namespace) -> None:
    if args.output:
        model.set_params(verbose=False).save(args.output)


def _advise_on_scales(model: TableModel, args: Namespace) -> None:
    linear = model._linear(model.model_)
    if (
        getattr(linear, "standardize", True)
        or not linear._penalised()
        or linear is not model.model_
        or args.model == "huber"
    ):
        return
    if not (np.any(getattr(linear, "alpha", 1.0)) or getattr(linear, "C", math.inf) < math.inf) or args.absorb:
        return
    with warnings_held():
        head = model._reopen(args.data, model._fitted_layout().extras).head()
    spreads = np.sqrt(chunk_stats(head.without_targets(), checked=False).variance)
    spreads[[("=" in name) for name in model.term_names_]] = 0.0  # indicators have no units
    if spreads.any() and spreads.max() > _DIFFERENT_SCALES * (least := spreads[spreads > 0].min()):
        small, large = (model.term_names_[(spreads == each).argmax()] for each in (least, spreads.max()))
        warn(UserWarning(
            f"{large!r} varies {spreads.max() / least:,.0f} times as much as {small!r}, so the penalty falls harder "
            "on the second. Pass --standardize to penalise them alike."
        ))  # fmt: skip


def _fit_by(model: TableModel, args: Namespace) -> None:
    columns = fastreg.fit_by(model, args.data, by=args.by)._columns()
    write_table(args.output, args.json, list(columns), [list(columns.values())])


def fit(args: Namespace) -> None:
    check_output(args)
    model = _table_model(args, polynomial=False)
    if args.by:
        return _fit_by(model, args)
    model.fit(args.data)
    _advise_on_scales(model, args)
    _keep(model, args)
    report(model, args)


def _value(text: str) -> Any:
    for parse in json.loads, float:
        with contextlib.suppress(ValueError):
            return parse(text)
    return text


def select(args: Namespace) -> None:
    check_output(args)
    grid: dict[str, Any] = {}
    for item in args.grid or ():
        name, _, values = item.partition("=")
        if not values:
            raise ValueError(f"--grid takes a name and its values, such as alpha=0.1,1,10; not {item!r}.")
        grid[name.replace("-", "_")] = [_value(text) for text in values.split(",")]
    model = _table_model(args, polynomial="degree" in grid)
    if not grid and args.model in ("quantile",):
        grid = {"alpha": [10.0 ** (k / 2) for k in range(-8, 1)]}
    if not grid:
        strengths = [10.0 ** (k / 2) for k in range(-8, 9)]
        known = model._linear().get_params()
        name = "C" if "C" in known and known.get("alpha") is None else "alpha"
        grid = {name: strengths} if name in known else {}
    if not grid:
        raise ValueError(f"--model {args.model} has no penalty to choose. Give --grid, such as degree=1,2,3.")
    chosen = fastreg.select(
        model, args.data, grid=grid, cv=_value(args.cv), rule=args.rule, metric=args.metric, random_state=args.seed
    )
    _advise_on_scales(chosen.best_model, args)
    _keep(chosen.best_model, args)
    if not args.json:
        print(chosen, end="\n\n")
    report(chosen.best_model, args, best_params=chosen.best_params, metric=chosen.metric, table=chosen.table)
