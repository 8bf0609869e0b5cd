"""The table that ``summary()`` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.inference.estimates import Estimates
from fastreg.runtime.text import Table, format_cell


@dataclass(eq=False, repr=False)
class Summary:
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

    def __repr__(self) -> str:
        lines = [self.model]
        for facts in self.facts:
            cells = [f"{name}: {format_cell(value)}" for name, value in facts.items()]
            lines += ["   ".join(cells[k : k + 4]) for k in range(0, len(cells), 4)]
        return "\n".join([*lines, "", repr(self.table), "", self.note])

    def __contains__(self, text: str) -> bool:
        return text in repr(self)


def wald_columns(estimates: Estimates, weights: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The columns of the Wald table, each shaped like the rows ``[w, b]`` of `weights`."""
    stderr, reach = estimates.stderr(), estimates.quantile(level)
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
    terms = [(-1, "intercept")] * fit_intercept + list(enumerate(names))
    return Table(
        {
            **({"target": target} if len(targets) > 1 else {}),
            "term": name,
            **{key: float(values[t, j]) for key, values in columns.items()},
        }
        for t, target in enumerate(targets)
        for j, name in terms
    )
