"""`compare`: fitted models side by side, as a paper prints them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.report import Summary
from fastreg.runtime import arguments
from fastreg.runtime.display import Table, Tabular, latex_tabular, latex_text, markdown_text
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.text import distinct

_USUAL_STARS = (0.1, 0.05, 0.01)  # the p-values below which economics journals print one, two and three stars
_SIGNIFICANT = 4  # the significant digits of a figure, unless the user asks for a number of decimals
_MOST_DIGITS = 17  # a double has no more
_FIT = ("R-squared", "within R-squared", "deviance explained", "deviance", "AIC", "BIC", "first-stage F")


@pickled_by_name
@dataclass(eq=False, repr=False)
class Comparison(Tabular):
    """Models side by side. ``table`` holds text: the rows' labels under "term", and a column for each model."""

    table: Table
    note: str = ""
    rules: tuple[int, ...] = ()  # the rows before which the coefficients begin and the facts do

    def _footing(self) -> list[str]:
        return ["", self.note] if self.note else []

    def _on_the_left(self, title: str) -> bool:
        return title == "term"

    def to_markdown(self) -> str:
        """The table as Markdown, with its note."""
        return super().to_markdown() + (f"\n{markdown_text(self.note)}\n" if self.note else "")

    def to_latex(self) -> str:
        """The table as a LaTeX tabular, which needs no package."""
        titles, rows, _ = self._cells(every_row=True)
        lines = [list(map(latex_text, ["", *titles[1:]]))]
        for k, (label, *cells) in enumerate(rows):
            is_estimate = bool(self.rules) and self.rules[0] <= k < self.rules[-1]
            lines.append([latex_text(label), *map(_latex_figure if is_estimate else latex_text, cells)])
        return latex_tabular("l" + "c" * (len(titles) - 1), lines, self.rules, latex_text(self.note))


def _latex_figure(cell: str) -> str:
    """With a true minus sign, and its stars raised."""
    figure = cell.rstrip("*")
    stars = cell.removeprefix(figure)
    return ("$-$" + figure[1:] if figure.startswith("-") else figure) + (f"$^{{{stars}}}$" if stars else "")


def _figure(value: float, digits: int | None) -> str:
    if digits is not None or not math.isfinite(value):
        return f"{value:.{digits or 0}f}"
    size = math.floor(math.log10(abs(value))) if value else 0
    if -6 < size < 9:
        return f"{value:.{max(_SIGNIFICANT - 1 - size, 0)}f}"
    return f"{value:.{_SIGNIFICANT - 1}e}"


def _thresholds(stars: Any) -> list[float]:
    if stars is None or isinstance(stars, bool | np.bool_):
        return list(_USUAL_STARS) if stars else []
    if np.ndim(stars) != 1:
        raise TypeError(f"stars must be True, False or a list of p-values such as [0.05, 0.01], not {stars!r}.")
    return sorted({arguments.number("stars", each, 0, 1, ends="()") for each in stars}, reverse=True)


def _estimates(summary: Summary, digits: int | None, thresholds: list[float]) -> dict[str, tuple[str, str]]:
    """For each term, its coefficient and its standard error."""
    found = {}
    for row in summary.table:
        stars = "*" * sum(row.get("p", math.nan) < each for each in thresholds)
        error = f"({_figure(row['stderr'], digits)})" if "stderr" in row else ""
        term = f"{row['target']}: {row['term']}" if "target" in row else row["term"]
        found[term] = _figure(row["coef"], digits) + stars, error
    return found


def _facts(summary: Summary, digits: int | None) -> dict[str, str]:
    facts, roles = summary.facts[0], summary.roles or {}
    found = {
        "instruments": ", ".join(roles.get("instruments", ())),
        "covariance": facts.get("covariance", ""),
        "clustered by": ", ".join(roles.get("clusters", ())),
        "clusters": f"{facts['clusters']:,}" if "clusters" in facts else "",
        "N": f"{facts['rows']:,}" if "rows" in facts else "",
    }
    for key in _FIT:
        found[key] = _figure(facts[key], digits) if key in facts and len(summary.facts) == 1 else ""
    return found


def _summaries(models: Any) -> dict[str, Summary]:
    if not np.iterable(models) or not (models := models if isinstance(models, Mapping) else list(models)):
        raise TypeError("models must be a list of fitted models, or a dict from their names.")
    named = models if isinstance(models, Mapping) else {f"({k})": model for k, model in enumerate(models, 1)}
    if "term" in named:
        raise ValueError("A model cannot be named 'term', which is the table's first column.")
    summaries: dict[str, Summary] = {}
    for name, model in named.items():
        if not hasattr(model, "summary"):
            raise TypeError(f"compare takes fastreg's fitted models, but {name} is {model!r}.")
        summaries[distinct(str(name), summaries)] = model.summary()
    return summaries


def compare(models: Any, *, digits: int | None = None, stars: Any = False) -> Comparison:
    """Set fitted models side by side, with each standard error beneath its coefficient.

    The result prints as text and shows in a notebook, and has ``to_markdown()``, ``to_latex()``, ``to_html()`` and
    ``to_frame()``.

    Parameters
    ----------
    models : list, or dict from their names
    digits : int, optional
        Decimal places. By default each figure has four significant digits.
    stars : bool, or list of p-values
        True marks p-values below 0.1, 0.05 and 0.01.

    Examples
    --------
    >>> from fastreg import LinearRegression, compare, datasets
    >>> X, y = datasets.load_housing()
    >>> models = {"small": LinearRegression().fit(X[:, :1], y), "large": LinearRegression().fit(X[:, :2], y)}
    >>> compare(models, digits=2, stars=True).table[4:6]
    [{'term': 'x1', 'small': '', 'large': '0.12***'}, {'term': '', 'small': '', 'large': '(0.02)'}]
    """
    if digits is not None and arguments.integer("digits", digits, 0) > _MOST_DIGITS:
        raise ValueError(f"digits must be at most {_MOST_DIGITS}, not {digits}.")
    summaries, thresholds = _summaries(models), _thresholds(stars)
    roles = [summary.roles or {} for summary in summaries.values()]
    table = Table()

    def add(label: str, cells: list[str]) -> None:
        if any(cells):
            table.append({"term": label, **dict(zip(summaries, cells, strict=True))})

    add("outcome", ["".join(own.get("outcome", ())) for own in roles])
    first_estimate = len(table)
    estimates = [_estimates(summary, digits, thresholds) for summary in summaries.values()]
    for term in dict.fromkeys(term for own in estimates for term in own):
        pairs = [own.get(term, ("", "")) for own in estimates]
        add(term, [coef for coef, _ in pairs])
        add("", [error for _, error in pairs])
    first_fact = len(table)
    for effect in dict.fromkeys(effect for own in roles for effect in own.get("effects", ())):
        add(f"{effect} effects", ["yes" if effect in own.get("effects", ()) else "no" for own in roles])
    facts = [_facts(summary, digits) for summary in summaries.values()]
    for key in facts[0]:
        add(key, [own[key] for own in facts])

    has_errors = any(error for own in estimates for _, error in own.values())
    notes = ["Standard errors are in brackets."] if has_errors else []
    if thresholds:
        notes.append(", ".join(f"{'*' * k} p < {each:g}" for k, each in enumerate(thresholds, 1)) + ".")
    return Comparison(table, " ".join(notes), (first_estimate, first_fact))
