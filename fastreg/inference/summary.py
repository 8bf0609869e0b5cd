"""The table that ``summary()`` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.estimates import Estimates
from fastreg.runtime.display import Table, Tabular
from fastreg.runtime.pickling import pickled_by_name
from fastreg.runtime.text import after_intercept, format_cell


@pickled_by_name
@dataclass(eq=False, repr=False)
class Summary(Tabular):
    """A fitted model's coefficients, which prints as a table.

    Attributes
    ----------
    model : str
    table : list of dict
        A row for each term, the intercept first: ``term`` and ``coef``, and where there is inference,
        ``stderr``, ``t`` or ``z``, ``p``, ``lower`` and ``upper``. With several targets or classes, ``target``.
    facts : list of dict
        Figures about the whole fit, one set for each target.
    note : str
    """

    model: str
    table: Table
    facts: list[dict[str, Any]]
    note: str

    def _heading(self) -> list[str]:
        lines = [self.model]
        for facts in self.facts:
            cells = [f"{name}: {format_cell(value)}" for name, value in facts.items()]
            lines += ["   ".join(cells[k : k + 4]) for k in range(0, len(cells), 4)]
        return [*lines, ""]

    def _shown(self) -> Table:
        """Without inference, a coefficient of 0 says only that a penalty dropped its term."""
        used = Table(row for row in self.table if row["coef"] != 0 or "stderr" in row or row["term"] == "intercept")
        return used or self.table

    def _footing(self) -> list[str]:
        zeros = len(self.table) - len(self._shown())
        if not zeros:
            return ["", self.note]
        return [f"and {zeros:,} {'term' if zeros == 1 else 'terms'} with a coefficient of 0", "", self.note]

    def __contains__(self, text: str) -> bool:
        return text in repr(self)


def wald_columns(estimates: Estimates, weights: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The columns of the Wald table, each shaped like the rows ``[w, b]`` of `weights`."""
    return interval_columns(estimates, weights, estimates.stderr(), level)


def interval_columns(
    estimates: Estimates, weights: np.ndarray, stderr: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    reach = estimates.quantile(level)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = weights / stderr
    return {
        "stderr": stderr,
        "z" if np.isinf(estimates.t_degrees) else "t": statistic,
        "p": estimates.p_values(statistic),
        "lower": weights - reach * stderr,
        "upper": weights + reach * stderr,
    }


def coefficient_table(
    names: list[str], targets: list[Any], columns: dict[str, np.ndarray], fit_intercept: bool
) -> Table:
    terms = list(enumerate(after_intercept(names), -1) if fit_intercept else enumerate(names))
    return Table(
        {
            **({"target": target} if len(targets) > 1 else {}),
            "term": name,
            **{key: float(values[t, j]) for key, values in columns.items()},
        }
        for t, target in enumerate(targets)
        for j, name in terms
    )


@pickled_by_name
@dataclass(eq=False, repr=False)
class Comparison(Tabular):
    """Models side by side. ``table`` has a row for each term and figure, with "coef (stderr)" for each model."""

    table: Table


_COMPARED = ("rows", "R-squared", "within R-squared", "deviance explained", "deviance", "AIC", "BIC", "covariance")


def compare(models: Any) -> Comparison:
    """Set fitted models side by side: a list, or a dict from their names.

    Examples
    --------
    >>> from fastreg import LinearRegression, compare, datasets
    >>> X, y = datasets.load_housing()
    >>> compare({"small": LinearRegression().fit(X[:, :1], y), "large": LinearRegression().fit(X[:, :2], y)}).table[2]
    {'term': 'x1', 'small': '', 'large': '0.116109 (0.0157079)'}
    """
    if not np.iterable(models) or not (models := models if isinstance(models, Mapping) else list(models)):
        raise TypeError("models must be a list of fitted models, or a dict from their names.")
    named = models if isinstance(models, Mapping) else {f"({k})": model for k, model in enumerate(models, 1)}
    if "term" in named:
        raise ValueError("A model cannot be named 'term', which is the table's first column.")
    terms: dict[str, dict[str, str]] = {}
    figures: dict[str, dict[str, str]] = {key: {} for key in _COMPARED}
    for name, model in named.items():
        summary = model.summary()
        for row in summary.table:
            term = f"{row['target']}: {row['term']}" if "target" in row else row["term"]
            error = f" ({format_cell(row['stderr'])})" if "stderr" in row else ""
            terms.setdefault(term, {})[name] = format_cell(row["coef"]) + error
        for key in figures.keys() & summary.facts[0].keys() if len(summary.facts) == 1 else ():
            figures[key][name] = format_cell(summary.facts[0][key])
    rows = [*terms.items(), *(item for item in figures.items() if item[1])]
    return Comparison(Table({"term": key, **{str(name): cells.get(name, "") for name in named}} for key, cells in rows))
