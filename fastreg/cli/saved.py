"""``fastreg predict``, ``evaluate`` and ``summary``: the commands on a saved model."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastreg
from fastreg.cli.output import as_json, write_table
from fastreg.cli.parser import READER_FLAGS
from fastreg.cli.tables import check_output, given, report


def summary(args: Namespace) -> None:
    model = fastreg.load(args.saved)
    if not hasattr(model, "summary"):
        raise ValueError(f"{args.saved} holds a {type(model).__name__}, which has no summary.")
    if args.event_study:
        fastreg.plot.event_study(model, level=args.level).figure.savefig(args.event_study)
    if not args.test_hazards:
        return report(model, args)
    if not isinstance(model, fastreg.TableModel):
        raise ValueError("--test-hazards needs a model that was fitted to a table.")
    test = model.proportional_hazards_test(args.test_hazards)
    report(model, args, proportional_hazards=test.table)
    if not args.json:
        print(f"\n{test}")


def _for_tables(args: Namespace) -> fastreg.TableModel:
    model = fastreg.load(args.saved)
    if hasattr(model, "coefs"):
        raise ValueError(f"{args.saved} holds a fit for each group. Use its predict method, in Python.")
    if not isinstance(model, fastreg.TableModel):
        model = fastreg.TableModel.from_fitted(model)
    return model.set_params(**given(args, READER_FLAGS))


def evaluate(args: Namespace) -> None:
    model = _for_tables(args)
    found = fastreg.evaluate(model, args.data, level=args.level)
    figures: dict[str, Any] = {"rows": found.n_samples, "level": found.level, "metrics": found.table}
    if found.classes is not None and found.confusion is not None:
        figures |= {"classes": found.classes.tolist(), "confusion": found.confusion.tolist()}
    print(as_json(figures) if args.json else found)


def _count_missing(predictions: np.ndarray) -> int:
    """A quantity has NaN where it has no prediction, and a label None."""
    return int(np.isnan(predictions).sum()) if predictions.dtype.kind == "f" else predictions.tolist().count(None)


def predict(args: Namespace) -> None:
    check_output(args)
    model, kept = _for_tables(args).set_params(verbose=args.output is not None), args.keep or []
    batches = model.predict_batches(args.data, keep=kept, **given(args, ["interval", "level", "offset", "times"]))
    first = next(batches)
    rows = missed = 0

    def blocks() -> Iterator[list[Any]]:
        nonlocal rows, missed
        for batch in itertools.chain([first], batches):
            rows += len(batch["prediction"])
            missed += _count_missing(batch["prediction"])
            yield list(batch.values())

    examples = {name: np.zeros(1) for name in first if name not in kept}
    examples["prediction"] = getattr(model, "classes_", np.zeros(1))
    write_table(args.output, args.json, list(first), blocks(), examples)
    if missed:
        print(
            f"fastreg: {missed:,} of {rows:,} rows got no prediction: they lack a value, or have a new level.",
            file=sys.stderr,
        )
