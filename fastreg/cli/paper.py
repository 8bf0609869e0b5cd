"""``fastreg compare`` and ``fastreg anova``: the tables of a paper, from saved models."""

from argparse import Namespace
from typing import Any

import fastreg
from fastreg.cli.output import as_json


def _print(result: Any, form: str) -> None:
    if form == "json":
        print(as_json({"table": result.table}))
    else:
        print(str(result) if form == "text" else getattr(result, f"to_{form}")().rstrip("\n"))


def compare(args: Namespace) -> None:
    models: Any = list(map(fastreg.load, args.saved))
    if args.names:
        if not len(set(args.names)) == len(args.names) == len(models):
            raise ValueError(f"--names takes {len(models)} different titles, one for each model.")
        models = dict(zip(args.names, models, strict=True))
    stars = args.stars or args.stars is not None
    _print(fastreg.compare(models, digits=args.digits, stars=stars), args.format)


def anova(args: Namespace) -> None:
    models: list[Any] = list(map(fastreg.load, args.saved))
    if args.test is None:
        _print(fastreg.anova(models if len(models) > 1 else models[0]), args.format)
    elif len(models) == 1 and hasattr(models[0], "wald_test"):
        _print(models[0].wald_test(args.test), args.format)
    else:
        raise ValueError("--test takes one saved model that has standard errors.")
