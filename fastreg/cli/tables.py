"""``fastreg fit`` and ``fastreg select``."""

import contextlib
import json
import os
import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import fastreg
from fastreg import TableModel
from fastreg.cli.output import as_json, write_table
from fastreg.cli.parser import COLUMN_FLAGS, MODEL_FLAGS, MODELS, READER_FLAGS


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def check_output(args: Namespace) -> None:
    """Before any work is done."""
    if not 0 < args.level < 1:
        raise ValueError(f"--level must lie between 0 and 1, not {args.level}.")
    if args.output is None:
        return
    if os.path.isdir(args.output or ".") or not os.path.isdir(os.path.dirname(args.output) or "."):
        raise ValueError(f"Cannot write {args.output}: it is a folder, or its folder does not exist.")
    for name in [*args.data, getattr(args, "saved", "")]:
        if os.path.exists(name) and os.path.exists(args.output) and os.path.samefile(name, args.output):
            raise ValueError(f"{args.output} is an input: choose another file for -o.")


def _table_model(args: Namespace, polynomial: bool) -> TableModel:
    args.model = args.model or ("cox" if re.match(r"\s*Surv\s*\(", args.formula or "") else args.usual_model)
    model, options = getattr(fastreg, MODELS[args.model])(), given(args, MODEL_FLAGS)
    if args.command == "fit":  # under `select`, the rule is the search's
        options |= given(args, ["rule"])
    if args.model in ("poisson", "gamma", "tweedie", "quantile"):  # a table of estimates is wanted, as from ols
        model.set_params(alpha=0.0, **{"power": 1.5} if args.model == "tweedie" else {})
    if args.no_intercept and args.model != "cox":  # which has none
        options["fit_intercept"] = False
    for name in options.keys() - model.get_params().keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {args.model}.")
    model.set_params(**options)
    if polynomial or args.degree is not None:
        model = fastreg.BasisRegression(fastreg.Polynomial(1 if args.degree is None else args.degree), model)
    return TableModel(model, verbose=True, **given(args, [*COLUMN_FLAGS, *READER_FLAGS]))


def report(model: Any, args: Namespace, **more: Any) -> None:
    found = model.summary(args.level)
    rows = {"rows_used": model.n_rows_, "rows_dropped": model.n_dropped_} if isinstance(model, TableModel) else {}
    if args.json:
        summary = {"model": found.model, "coefficients": found.table, "facts": found.facts, "note": found.note}
        print(as_json(more | rows | summary))
        return
    if rows:
        print(f"{model.n_rows_:,} rows used, {model.n_dropped_:,} dropped")
    print(found)


def _keep(model: TableModel, args: Namespace) -> None:
    if args.output:
        model.set_params(verbose=False).save(args.output)


def _fit_by(model: TableModel, args: Namespace) -> None:
    frame = fastreg.fit_by(model, args.data, by=args.by).to_frame()
    write_table(args.output, args.json, list(frame), [[column.to_numpy() for _, column in frame.items()]])


def fit(args: Namespace) -> None:
    check_output(args)
    model = _table_model(args, polynomial=False)
    if args.by:
        return _fit_by(model, args)
    model.fit(args.data)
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
    if not grid and args.model == "quantile":
        grid = {"alpha": [10.0 ** (k / 2) for k in range(-8, 1)]}
    if not grid:
        strengths = [10.0 ** (k / 2) for k in range(-8, 9)]
        known = getattr(fastreg, MODELS[args.model])().get_params()
        name = "C" if "C" in known and known.get("alpha") is None else "alpha"
        grid = {name: strengths} if name in known else {}
    if not grid:
        raise ValueError(f"--model {args.model} has no penalty to choose. Give --grid, such as degree=1,2,3.")
    chosen = fastreg.select(
        model, args.data, grid=grid, cv=_value(args.cv), rule=args.rule, metric=args.metric, random_state=args.seed
    )
    _keep(chosen.best_model, args)
    if not args.json:
        print(chosen, end="\n\n")
    report(chosen.best_model, args, best_params=chosen.best_params, metric=chosen.metric, table=chosen.table)
