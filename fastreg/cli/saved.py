"""``fastreg predict``, ``evaluate`` and ``summary``: the commands on a saved model."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastreg
from fastreg.cli.output import as_json, write_table
from fastreg.cli.parser import READER_FLAGS
from fastreg.cli.tables import check_output, given, report
from fastreg.models.many.group_fits import GroupFits
from fastreg.models.tables.model import TableModel
from fastreg.sources.tables.columns import Column


def summary(args: Namespace) -> None:
    model = fastreg.load(args.saved)
    if not hasattr(model, "summary"):
        raise ValueError(f"{args.saved} holds a {type(model).__name__}, which has no summary.")
    report(model, args)


def _for_tables(args: Namespace) -> TableModel:
    model = fastreg.load(args.saved)
    if isinstance(model, GroupFits):
        raise ValueError(f"{args.saved} holds a fit for each group. Use its predict method, in Python.")
    return (model if isinstance(model, TableModel) else TableModel._around(model)).set_params(
        **given(args, READER_FLAGS)
    )


def evaluate(args: Namespace) -> None:
    model = _for_tables(args)
    if not model._fitted_layout().target.name:
        raise ValueError(f"{args.saved} does not know its target's name. Fit it as a TableModel.")
    found = fastreg.evaluate(model, args.data, level=args.level)
    figures: dict[str, Any] = {"rows": found.n_samples, "level": found.level, "metrics": found.table}
    if found.classes is not None and found.confusion is not None:
        figures |= {"classes": found.classes.tolist(), "confusion": found.confusion.tolist()}
    print(as_json(figures) if args.json else found)


def predict(args: Namespace) -> None:
    check_output(args)
    model, kept = _for_tables(args).set_params(verbose=args.output is not None), list(dict.fromkeys(args.keep or ()))
    inner, kind = model.model_, [args.interval] * bool(args.interval)
    interval = None if args.interval is None else model._offered("predict_interval")
    header = ["prediction", *["lower", "upper"] * bool(interval)]
    header += [f"probability_{label}" for label in inner.classes_] if hasattr(inner, "predict_proba") else []
    if clash := set(kept) & set(header):
        raise ValueError(f"--keep names {clash.pop()!r}, which is a column of the output too.")
    weight = model._interval_weights(args.data, args.interval) if interval else None

    def columns(block: Any, sample_weight: Any = None, **offset: Any) -> np.ndarray:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        parts = [
            inner.predict(block, **offset),
            *(interval(block, args.level, *kind, **weights, **offset) if interval else ()),
        ]
        parts += [inner.predict_proba(block, **offset)] if hasattr(inner, "predict_proba") else []
        if (table := np.column_stack([part.astype(object if model._labels else float) for part in parts])).shape[
            1
        ] != len(header):
            raise ValueError("The command line predicts one target, and this model has several.")
        return table

    rows = missed = 0

    def blocks() -> Iterator[list[Any]]:
        nonlocal rows, missed
        by_row = {"sample_weight": weight} if weight else {}
        for batch, out in model._predicted(args.data, columns, [Column(name, "kept") for name in kept], **by_row):
            rows, missed = rows + batch.size, missed + batch.size - batch.count
            yield [*batch.kept, *out.T]

    labels = inner.classes_ if model._labels else np.zeros(1)
    examples = {name: np.zeros(1) for name in header} | {"prediction": labels}
    write_table(args.output, args.json, [*kept, *header], blocks(), examples)
    if missed:
        print(
            f"fastreg: {missed:,} of {rows:,} rows got no prediction: they lack a value, or have a new level.",
            file=sys.stderr,
        )
