"""``fastreg fit``, ``predict``, ``summary`` and ``select``."""

import contextlib
import itertools
import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np

import fastreg
from fastreg.cli.output import as_json, write_csv_rows, write_json_rows
from fastreg.cli.parser import COLUMN_FLAGS, MODEL_FLAGS, MODELS, READER_FLAGS
from fastreg.models.table import TableModel
from fastreg.runtime import arguments
from fastreg.runtime.files import replacing


def _given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _check_output(args: Namespace) -> None:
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
    model, options = getattr(fastreg, MODELS[args.model])(), _given(args, MODEL_FLAGS)
    for name in options.keys() - model.get_params().keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {args.model}.")
    model.set_params(fit_intercept=not args.no_intercept, **options)
    if polynomial or args.degree is not None:
        model = fastreg.BasisRegression(fastreg.Polynomial(1 if args.degree is None else args.degree), model)
    return TableModel(model, verbose=True, **_given(args, [*COLUMN_FLAGS, *READER_FLAGS]))


def _report(model: Any, args: Namespace, **more: Any) -> None:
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


def fit(args: Namespace) -> None:
    _check_output(args)
    model = _table_model(args, polynomial=False).fit(args.data)
    _keep(model, args)
    _report(model, args)


def summary(args: Namespace) -> None:
    model = fastreg.load(args.saved)
    if not hasattr(model, "summary"):
        raise ValueError(f"{args.saved} holds a {type(model).__name__}, which has no coefficients.")
    _report(model, args)


def _value(text: str) -> Any:
    for parse in json.loads, float:
        with contextlib.suppress(ValueError):
            return parse(text)
    return text


def select(args: Namespace) -> None:
    _check_output(args)
    grid: dict[str, Any] = {}
    for item in args.grid or ():
        name, _, values = item.partition("=")
        if not values:
            raise ValueError(f"--grid takes a name and its values, such as alpha=0.1,1,10; not {item!r}.")
        grid[name.replace("-", "_")] = [_value(text) for text in values.split(",")]
    model = _table_model(args, polynomial="degree" in grid)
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
    _keep(chosen.best_model, args)
    if not args.json:
        print(chosen, end="\n\n")
    _report(chosen.best_model, args, best_params=chosen.best_params, metric=chosen.metric, table=chosen.table)


def predict(args: Namespace) -> None:
    _check_output(args)
    model = fastreg.load(args.saved)
    if not isinstance(model, TableModel):
        model = TableModel._around(model)
    model.set_params(verbose=args.output is not None, **_given(args, READER_FLAGS))
    inner, header = model.model_, ["prediction"]
    interval = model._offered("predict_interval") if args.interval else None
    header += ["lower", "upper"] * bool(interval)
    header += [f"probability_{label}" for label in inner.classes_] if hasattr(inner, "predict_proba") else []

    weight = model._interval_weights(args.data, args.interval) if interval else None

    def columns(block: np.ndarray, **weights: np.ndarray) -> np.ndarray:
        parts = [inner.predict(block), *(interval(block, args.level, args.interval, **weights) if interval else ())]
        parts += [inner.predict_proba(block)] if hasattr(inner, "predict_proba") else []
        if (table := np.column_stack([part.astype(object) for part in parts])).shape[1] != len(header):
            raise ValueError("The command line predicts one target, and this model has several.")
        return table

    blocks = model._each(args.data, columns, **({"sample_weight": weight} if weight else {}))
    rows = (row for block in itertools.chain([next(blocks)], blocks) for row in block.tolist())
    with replacing(args.output) if args.output else contextlib.nullcontext(sys.stdout) as file:
        (write_json_rows if args.json else write_csv_rows)(file, header, rows)
