"""What a `TableModel` with ``Surv()`` adds: survival curves, and the test of proportional hazards by terms."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.inference.hypotheses import Anova
from fastreg.models.tables.reading import predicted, rows_of_fit
from fastreg.models.tables.reporting import columns_by_term

if TYPE_CHECKING:
    from fastreg.models.tables.model import TableModel


def asks_for_survival(formula: Any) -> bool:
    return isinstance(formula, str) and re.match(r"\s*Surv\s*\(", formula) is not None


def predict_survival(model: TableModel, X: Any, times: Any, *, offset: Any = None) -> np.ndarray:
    """For a survival model, the probability that each row outlives each of the `times`, as rows × times."""
    curves = partial(model._offered("predict_survival"), times=times)
    return np.concatenate([out for _, out in predicted(model, X, curves, [], offset, stratified=True)])


def proportional_hazards_test(model: TableModel, X: Any, *, transform: str = "km") -> Anova:
    """For a survival model, whether each term's coefficients change with time. X is the table of the fit."""
    model._offered("proportional_hazards_test")
    inner, data = model.model_, rows_of_fit(model, X)
    return inner._test_terms(inner._rows(data, None), columns_by_term(model), transform)
