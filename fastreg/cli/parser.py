"""The commands and their flags."""

import argparse
from typing import Any

from fastreg._version import __version__

MODELS = {
    "ols": "LinearRegression",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elasticnet": "ElasticNet",
    "logistic": "LogisticRegression",
    "svm": "LinearSVC",
    "sgd": "SGDRegressor",
    "sgd-classifier": "SGDClassifier",
    "ridge-cv": "RidgeCV",
    "lasso-cv": "LassoCV",
    "elasticnet-cv": "ElasticNetCV",
    "logistic-cv": "LogisticRegressionCV",
}
MODEL_FLAGS: dict[str, dict[str, Any]] = {
    "alpha": {"type": float, "help": "the strength of the penalty"},
    "l1_ratio": {"type": float, "help": "the L1 share of the penalty"},
    "C": {"type": float, "help": "for classifiers, the reciprocal strength; inf is no penalty"},
    "loss": {"help": "for svm and sgd-classifier"},
    "standardize": {"action": "store_true", "default": None, "help": "penalise in standard units"},
    "cov_type": {"help": "for ols: robust standard errors, HC0 to HC3"},
    "solver": {},
    "tol": {"type": float},
    "max_iter": {"type": int},
}
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
COLUMN_FLAGS: dict[str, dict[str, Any]] = {
    "target": {"required": True, "metavar": "COLUMN", "help": "the column to predict"},
    "features": {**_NAMES, "help": "the columns to use; by default all the others"},
    "drop": {**_NAMES, "help": "columns to leave out"},
    "categorical": {**_NAMES, "help": "columns that get indicators whatever they hold"},
    "weight": {"metavar": "COLUMN", "help": "the column of sample weights"},
}
READER_FLAGS: dict[str, dict[str, Any]] = {
    "sep": {"help": "the separator; by default it is detected"},
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "the decimal mark: . or ,"},
    "encoding": {"help": "utf-8 (the default), latin-1 or utf-16"},
    "skip": {"type": int, "metavar": "LINES", "help": "lines above the header"},
    "na": {"action": "append", "metavar": "MARK", "help": "what marks a missing value; may be repeated"},
    "date_format": {"metavar": "PATTERN", "help": "such as %%d/%%m/%%Y"},
    "missing": {"choices": ["error", "drop"], "help": "what to do with incomplete rows; by default error"},
}
_DATA = "CSV or Parquet files, a glob, or a folder of Parquet files"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastreg", description="Fast, exact linear models.")
    parser.add_argument("--version", action="version", version=f"fastreg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")
        one.set_defaults(command=name)
        return one

    command("demo", "choose and test a model on the housing data, then time one large fit")
    fit = command("fit", "fit a model to a table, and print its summary")
    _fitting(fit, "ols")

    predict = command("predict", "write a prediction for each row of a table, as CSV")
    predict.add_argument("saved", metavar="MODEL", help="a saved model")
    predict.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    predict.add_argument(
        "--interval", nargs="?", const="observation", choices=["observation", "mean"], help="add lower and upper bounds"
    )
    predict.add_argument("-o", "--output", metavar="FILE", help="by default, standard output")
    _add(predict, "reading the table; by default as for the fit", READER_FLAGS)

    summary = command("summary", "print the coefficients of a saved model")
    summary.add_argument("saved", metavar="MODEL", help="a saved model")

    select = command("select", "choose a model's parameters by cross-validation")
    _fitting(select, "ridge")
    select.add_argument(
        "--grid",
        action="append",
        metavar="NAME=A,B,C",
        help="values to try, such as degree=1,2,3; may be repeated. By default, a range of alpha or C",
    )
    select.add_argument("--cv", default="10", metavar="K", help="a number of shuffled folds (10), or loo")
    select.add_argument("--rule", choices=["best", "one_se"], default="best")
    select.add_argument("--metric", help="mse, rmse or mae; for a classifier, error or log_loss")
    select.add_argument("--seed", type=int, default=0)

    for one in fit, predict, summary, select:
        one.add_argument("--level", type=float, default=0.95, help="of the intervals (0.95)")
        one.add_argument("--json", action="store_true", help="print the result as JSON")

    tradeoff = command("tradeoff", "measure when the direct solve beats descent on this machine")
    tradeoff.add_argument("--out", required=True, metavar="DIR", help="the folder for the report")
    effort = tradeoff.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="about 25 seconds, in place of under 3 minutes")
    effort.add_argument("--full", action="store_true", help="far larger problems, on up to 2.6 GB of data")
    effort.add_argument("--from-json", metavar="FILE", help="redraw from a report.json, and time nothing")
    command("warmup", "compile every kernel into the cache")
    return parser


def _fitting(parser: argparse.ArgumentParser, model: str) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.add_argument("-o", "--output", metavar="FILE", help="save the model as JSON")
    _add(parser, "columns", COLUMN_FLAGS)
    group = _add(parser, "the model", MODEL_FLAGS)
    group.add_argument(
        "--model", choices=MODELS, default=model, metavar="NAME", help=f"{', '.join(MODELS)}; by default {model}"
    )
    group.add_argument("--degree", type=int, help="fit polynomials of each column")
    group.add_argument("--no-intercept", action="store_true")
    _add(parser, "reading the table", READER_FLAGS)


def _add(parser: argparse.ArgumentParser, title: str, flags: dict[str, dict[str, Any]]) -> Any:
    group = parser.add_argument_group(title)
    for name, options in flags.items():
        group.add_argument(f"--{name.replace('_', '-')}", **options)
    return group
