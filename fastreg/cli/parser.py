"""The commands and their flags."""

import argparse
from collections.abc import Callable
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
    "glm": "GLM",
    "poisson": "PoissonRegressor",
    "gamma": "GammaRegressor",
    "tweedie": "TweedieRegressor",
    "cox": "CoxRegression",
    "huber": "HuberRegressor",
    "quantile": "QuantileRegressor",
    "group-lasso": "GroupLasso",
    "ridge-classifier": "RidgeClassifier",
    "ridge-classifier-cv": "RidgeClassifierCV",
    "bayesian-ridge": "BayesianRidge",
}
MODEL_FLAGS: dict[str, dict[str, Any]] = {
    "alpha": {"type": float, "help": "the strength of the penalty"},
    "l1_ratio": {"type": float, "help": "the L1 share of the penalty"},
    "C": {"type": float, "help": "for classifiers, the reciprocal strength; inf is no penalty"},
    "loss": {"help": "for svm and sgd-classifier"},
    "standardize": {"action": "store_true", "default": None, "help": "penalise in standard units"},
    "penalty_factor": {
        "type": float,
        "nargs": "+",
        "metavar": "F",
        "help": "one for each coefficient; 0 is no penalty, and inf leaves it out",
    },
    "penalty_groups": {"choices": ["terms"], "help": "under an L1 penalty, let a factor's levels enter as one"},
    "bounds": {"type": float, "nargs": 2, "metavar": ("LOWER", "UPPER"), "help": "on every coefficient; inf is none"},
    "relax": {"type": float, "help": "for the lasso: its share of the answer, beside least squares on its terms"},
    "family": {
        "help": "for glm: gaussian, binomial, poisson, gamma, inverse_gaussian, tweedie, negative_binomial, "
        "quasipoisson or quasibinomial"
    },
    "link": {"help": "for glm and tweedie"},
    "power": {"type": float, "help": "of the Tweedie variance"},
    "theta": {"type": float, "help": "of the negative binomial; by default it is estimated"},
    "ties": {"choices": ["efron", "breslow"], "help": "for cox"},
    "quantile": {"type": float},
    "epsilon": {"type": float, "help": "for huber"},
    "cov_type": {"help": "robust standard errors: HC0 to HC3, HAC for a series or a panel, or DK for a panel"},
    "maxlags": {"type": int, "help": "for HAC and DK"},
    "weight_type": {"choices": ["frequency"], "help": "each --weight is the number of times that its row occurs"},
    "solver": {},
    "tol": {"type": float},
    "max_iter": {"type": int},
}
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
COLUMN_FLAGS: dict[str, dict[str, Any]] = {
    "target": {"metavar": "COLUMN", "help": "the column to predict"},
    "formula": {"help": "in place of --target and --features, such as 'log(y) ~ x * C(g) | firm | d ~ z'"},
    "features": {**_NAMES, "help": "the columns to use; by default all the others"},
    "drop": {**_NAMES, "help": "columns to leave out"},
    "categorical": {**_NAMES, "help": "columns that get indicators whatever they hold"},
    "weight": {"metavar": "COLUMN", "help": "the column of sample weights"},
    "offset": {"metavar": "COLUMN", "help": "a column that is added to the scores"},
    "exposure": {"metavar": "COLUMN", "help": "a column whose logarithm is"},
    "absorb": {**_NAMES, "help": "factors whose effects are fitted and not shown"},
    "cluster": {**_NAMES, "help": "one or two columns, for clustered standard errors"},
    "panel": {**_NAMES, "help": "the columns of units and of times, for lag(), lead(), diff(), HAC and DK"},
}
READER_FLAGS: dict[str, dict[str, Any]] = {
    "sep": {"help": "the separator; by default it is detected"},
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "the decimal mark: . or ,"},
    "thousands": {"metavar": "MARK", "help": "the mark between thousands, where it could be a decimal one"},
    "encoding": {"help": "utf-8 by default; or cp1252, latin-1, utf-16 or any other that Python knows"},
    "skip": {"type": int, "metavar": "LINES", "help": "lines above the header"},
    "rows": {"type": int, "help": "rows to read, such as those of the first of two tables"},
    "sheet": {"help": "of a workbook; by default the first visible one"},
    "na": {"action": "append", "metavar": "MARK", "help": "what marks a missing value; may be repeated"},
    "date_format": {"metavar": "PATTERN", "help": "such as %%d/%%m/%%Y"},
    "missing": {"choices": ["error", "drop", "fill"], "help": "what to do with incomplete rows; by default error"},
}
_DATA = "CSV, Parquet or Excel files, a glob, or a folder of Parquet files"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *parsed: object, **named: object) -> None:
        from fastreg.kernels import library

        print(f"fastreg {__version__}, with {library.description()}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastreg", description="Fast, exact linear models.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version, and which kernels are in use")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=text, description=text[0].upper() + text[1:] + ".")
        one.set_defaults(command=name)
        return one

    command("demo", "choose and test a model on the housing data, then time one large fit")
    fit = command("fit", "fit a model to a table, and print its summary")
    _fitting(fit, "ols")
    fit.add_argument("--by", **_NAMES, help="fit each group of rows alone, and write a row for each to -o or as CSV")
    fit.add_argument("--rule", choices=["best", "one_se"], help="for the models that cross-validate")

    predict = command("predict", "write a prediction for each row of a table")
    predict.add_argument("saved", metavar="MODEL", help="a saved model")
    predict.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    predict.add_argument(
        "--interval",
        nargs="?",
        const=True,
        default=False,
        choices=["observation", "mean"],
        metavar="KIND",
        help="add bounds on a new observation, or on the mean",
    )
    predict.add_argument("--offset", type=float, choices=[0], help="leave out the offset and the exposure, for a rate")
    predict.add_argument("--times", type=float, nargs="+", metavar="T", help="for cox: add the survival at these times")
    predict.add_argument("--keep", **_NAMES, help="columns to copy to the output, such as identifiers")
    predict.add_argument(
        "-o", "--output", metavar="FILE", help="CSV, or Parquet by its extension; by default CSV on standard output"
    )
    _add(predict, "reading the table; by default as for the fit", READER_FLAGS)

    evaluate = command("evaluate", "print a saved model's errors on a table that holds the target")
    evaluate.add_argument("saved", metavar="MODEL", help="a saved model")
    evaluate.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    _add(evaluate, "reading the table; by default as for the fit", READER_FLAGS)

    summary = command("summary", "print the coefficients of a saved model")
    summary.add_argument("saved", metavar="MODEL", help="a saved model")
    summary.add_argument("--event-study", metavar="FILE", help="also draw the coefficients of its i() in this image")
    summary.add_argument("--test-hazards", nargs="+", metavar="DATA", help="for cox: test for proportional hazards")
    _paper_commands(command)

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
    select.add_argument(
        "--metric",
        help="mse, rmse, mae, deviance or pinball; for a classifier, error or log_loss; for cox, concordance",
    )
    select.add_argument("--seed", type=int, default=0)

    for one in fit, predict, evaluate, summary, select:
        one.add_argument("--level", type=float, default=0.95, help="of the intervals (0.95)")
        one.add_argument("--json", action="store_true", help="print the result as JSON")

    tradeoff = command("tradeoff", "measure when the direct solve beats descent on this machine")
    tradeoff.add_argument("--out", required=True, metavar="DIR", help="the folder for the report")
    effort = tradeoff.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="smaller problems, in under a minute")
    effort.add_argument(
        "--full", action="store_true", help="far larger problems: up to 2.6 GB of data, and half an hour"
    )
    effort.add_argument("--from-json", metavar="FILE", help="redraw from a report.json, and time nothing")
    command("warmup", "compile the kernels into the cache, where the install has no compiled library")
    return parser


def _paper_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    compare = command("compare", "set saved models side by side, as a table for a paper")
    compare.add_argument("saved", nargs="+", metavar="MODEL", help="saved models")
    compare.add_argument("--names", nargs="+", metavar="NAME", help="a title for each; by default they are numbered")
    compare.add_argument("--digits", type=int, help="decimal places; by default four significant digits")
    compare.add_argument(
        "--stars", type=float, nargs="*", metavar="P", help="mark p-values below 0.1, 0.05 and 0.01, or these"
    )
    anova = command("anova", "test each term of a saved model, or several nested models against each other")
    anova.add_argument("saved", nargs="+", metavar="MODEL", help="saved models")
    anova.add_argument("--test", metavar="HYPOTHESIS", help="test just this: terms, or equations such as 'a = b'")
    for one in compare, anova:
        one.add_argument("--format", choices=["text", "markdown", "latex", "html", "json"], default="text")


def _fitting(parser: argparse.ArgumentParser, model: str) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.add_argument("-o", "--output", metavar="FILE", help="save the model as JSON")
    _add(parser, "columns", COLUMN_FLAGS)
    group = _add(parser, "the model", MODEL_FLAGS)
    group.add_argument(
        "--model", choices=MODELS, metavar="NAME", help=f"{', '.join(MODELS)}; by default {model}, or cox for Surv()"
    )
    parser.set_defaults(usual_model=model)
    group.add_argument("--degree", type=int, help="fit polynomials of each column")
    group.add_argument("--no-intercept", action="store_true")
    _add(parser, "reading the table", READER_FLAGS)


def _add(parser: argparse.ArgumentParser, title: str, flags: dict[str, dict[str, Any]]) -> Any:
    group = parser.add_argument_group(title)
    for name, options in flags.items():
        group.add_argument(f"--{name.replace('_', '-')}", **options)
    return group
