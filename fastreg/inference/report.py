"""The table that ``summary()`` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.base import Estimates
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
    roles : dict, optional
        From a table: the names of the "outcome", the "effects", the "clusters" and the "instruments".
    """

    model: str
    table: Table
    facts: list[dict[str, Any]]
    note: str
    roles: dict[str, list[str]] | None = None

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
