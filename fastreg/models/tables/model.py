"""`TableModel`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.inference.diagnostics import Diagnostics
from fastreg.models.base.model import Model
from fastreg.models.base.options import has_counts
from fastreg.models.base.wrapper import Wrapper, innermost
from fastreg.models.linear.cox import CoxRegression
from fastreg.models.linear.least_squares import LinearRegression
from fastreg.models.tables import reporting, survival
from fastreg.models.tables.advice import advise_on_scales
from fastreg.models.tables.fold_imputer import Refilled
from fastreg.models.tables.predictions import prediction_batches
from fastreg.models.tables.reading import predicted, reader_for, reopen, rows_of_fit, typical_rows_along
from fastreg.models.tables.training import adapted, fitted_state, read_training
from fastreg.problem.rows import Source
from fastreg.runtime.errors import UnavailableError, warn
from fastreg.runtime.estimator import clone
from fastreg.selection.metrics import Metric, accuracy
from fastreg.selection.protocol import explicit
from fastreg.selection.sample import Sample
from fastreg.sources.tables.columns import MISSING, Column
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.source import TableSource


@dataclass(eq=False, repr=False)
class TableModel(Wrapper):
    """A model on the named columns of a table, in bounded memory. It needs the `tables` extra.

    A table is a CSV file (gzip too), a Parquet file or folder, a workbook, a Stata file, a glob or list of files, or a
    pandas or Polars frame. Text becomes indicators named ``column=level``; without a penalty the first level is the
    baseline. Dates and times become days since 1970-01-01 UTC. Wholly empty rows and columns are ignored.

    Parameters
    ----------
    model : a fastreg model
        By default LinearRegression(); or CoxRegression(), for a formula like ``"Surv(time, event) ~ x + strata(g)"``.
    target : str
    formula : str, optional
        In place of `target` and `features`, such as ``"log(y) ~ x * C(g) | firm + year"``. For two-stage least
        squares, end it with the endogenous terms and their instruments: ``"y ~ x | firm | d ~ z1 + z2"``.
    features : list of str, optional
        By default every column that has no other role, apart from those in `drop`.
    drop : list of str, optional
    categorical : list of str, optional
        Columns that get indicators even if they hold numbers, or many different values.
    absorb : list of str, optional
        Factors whose effects are fitted and left out of ``coef_``, as are those after a formula's bar. "a^b" has an
        effect for each pair of levels, and "id[t]" an effect and a slope on t for each level.
    cluster : str or list of two, optional
        For clustered standard errors. "a^b" makes a cluster of each pair of levels.
    panel : (unit, time), or the time alone for one series, optional
        The columns that say which rows are neighbours in time, for ``lag``, ``lead`` and ``diff`` in a formula, and for
        the covariances "HAC" and "DK". A row whose neighbour is missing is dropped.
    weight, offset, exposure : str, optional
        The columns of sample weights, of offsets, and of amounts whose logarithm is an offset.
    missing : "error", "drop" or "fill"
        "drop" fits without incomplete rows, and predicts NaN (or the label None) for them and for unseen levels.
        "fill" gives a number the training mean and an indicator, and a factor a level of its own.
    na : str, number or list, optional
        What marks a missing value, beside an empty field.
    sep, decimal, thousands, encoding, date_format : optional
        The separator; "." or ","; the mark between thousands; an encoding such as "cp1252"; and a pattern such as
        "%d/%m/%Y".
    skip, rows : int, optional
        The lines above the header, and the rows to read below it.
    sheet : str or int, optional
        Of a workbook, by name or counting from 0.
    verbose : bool
        Show progress, and warn if a penalty falls on columns of very different scales.

    Attributes
    ----------
    model_
        The fitted copy. Its attributes, such as ``coef_``, are this model's too.
    term_names_, feature_names_in_ : ndarray of str
    n_rows_, n_dropped_ : int
    n_notes_ : int
        The lines of notes below the table that were passed over.
    effects_ : dict of dict
        For each absorbed column, the effect of each level; and under "id[t]", its slope.
    first_stage_ : dict of TableModel
        With instruments, the regression of each endogenous term on them. ``instruments_`` lists their names.
    n_singletons_, n_separated_ : int
        With absorbed effects, the rows left out for being alone in a level, and for an effect with no finite optimum.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastreg import TableModel
    >>> frame = pd.DataFrame({"size": [1, 2, 3, 4], "town": ["a", "b", "a", "b"], "price": [2, 9, 6, 13]})
    >>> model = TableModel(target="price").fit(frame)
    >>> model.term_names_.tolist(), model.coef_.round(6)
    (['size', 'town=b'], array([2., 5.]))
    >>> round(TableModel(formula="price ~ size | town").fit(frame).effects_["town"]["b"], 6)
    5.0
    """

    model: Any = None
    target: str | None = None
    _: KW_ONLY
    formula: str | None = None
    features: Any = None
    drop: Any = None
    categorical: Any = None
    absorb: Any = None
    cluster: Any = None
    panel: Any = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: str = "error"
    na: Any = None
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    rows: int | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    verbose: bool = False

    __fastreg_along__ = typical_rows_along
    __fastreg_events__ = reporting.events
    __saved__: ClassVar[dict[str, str]] = {"layout": "_columns", "effects": "_effects", "null_effects": "_null_effects"}

    @classmethod
    def __restore__(cls, params: dict[str, Any], state: dict[str, Any]) -> Self:
        if "_columns" in state:
            state["_columns"].check()
        return super().__restore__(params, state)

    def _inner(self) -> Any:
        if self.model is not None:
            return self.model
        return CoxRegression() if survival.asks_for_survival(self.formula) else LinearRegression()

    def _linear(self) -> Any:
        """The unfitted model, under wrappers such as `BasisRegression`."""
        return innermost(self._inner())

    def _fitted_layout(self) -> Layout:
        self._require_fitted()
        return self.__dict__["_columns"]

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        """Apply the `function` to each batch of the table. `by_row` names columns to pass to it as keywords."""
        return (out for _, out in predicted(self, X, function, [], **by_row))

    def __fastreg_explicit__(self) -> Self:
        return clone(self).set_params(model=explicit(self._inner()))

    def _training(self, data: Any, by: Sequence[str] = ()) -> tuple[TableSource, Source]:
        """`by` names further columns, whose levels the rows are to carry."""
        model = self._inner()
        if not isinstance(model, Model) or not hasattr(model, "predict") or isinstance(model, TableModel):
            raise TypeError(f"model must be one of fastreg's models, not {self.model!r}.")
        return read_training(self, data, by)

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit to the table X, which holds the target too."""
        if y is not None:
            raise ValueError("TableModel reads y from the table: name its column in target=, and pass no y.")
        source, rows = self._training(X)
        self._commit(fitted_state(self, source, rows))
        if self.verbose:
            advise_on_scales(self, rows)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "coef_" and name in self.__dict__:
            # A column that is collinear with absorbed effects has NaN here, and 0 in the inner model.
            self.model_.coef_ = np.where(np.isnan(value), 0.0, value)
        super().__setattr__(name, value)

    @property
    def effects_(self) -> dict[str, reporting.Effects]:
        if not (absorbed := self._fitted_layout().absorbed):
            raise UnavailableError("This model absorbed no effects.")
        return reporting.effects_by_level(absorbed, self.__dict__["_effects"])

    @classmethod
    def from_fitted(cls, fitted: Any) -> Self:
        """Wrap a model that was fitted to a numeric frame, to predict from tables with those columns."""
        if not (hasattr(fitted, "feature_names_in_") and hasattr(fitted, "predict")):
            raise ValueError("This model knows no column names. Fit it to a frame, or as a TableModel.")
        layout = Layout([Column(name, "number") for name in fitted.feature_names_in_], Column("", "number"), None, [])
        return cls(fitted)._commit({"model_": fitted, "_columns": layout, "n_features_in_": fitted.n_features_in_})

    def __fastreg_table__(self, data: Any, fitted: bool) -> tuple[Any, Sample]:
        """The inner model and its rows, for cross-validation or evaluation."""
        if fitted and not self._fitted_layout().target.name:
            raise ValueError("This model does not know its target's name. Fit it as a TableModel.")
        if fitted:
            table = reopen(self, data, self._fitted_layout().extras)
            return self.model_, Sample.in_source(table.gathered(math.inf) if self._survival else table.gathered())
        source, rows = self._training(data)
        if source.layout.absorbed:
            raise ValueError(
                "Cross-validation does not absorb effects. Name those columns in categorical=, with a penalty."
            )
        if source.layout.formula and source.layout.formula.n_endogenous:
            raise ValueError("Cross-validation takes no instruments: it judges predictions, which is not their aim.")
        return self._inner(), replace(Sample.in_source(rows), adapt=partial(self._for_folds, source))

    def _for_folds(self, source: TableSource, model: Any) -> Any:
        model, names = adapted(source.layout, model), source.terms.tolist()
        if not (self._survival or getattr(innermost(model), "fit_intercept", True)):
            innermost(model).set_params(fit_intercept=False)  # raises if each fold's clone would get one again
        with_indicator = [column for column in source.layout.features if column.marked and column.name in names]
        filled = [(names.index(one.name), names.index(f"{one.name}={MISSING}"), one.fill) for one in with_indicator]
        return Refilled(model, filled) if filled else model

    def _interval_weights(self, X: Any, kind: str | None) -> Column | None:
        """The column that says how noisy each new observation is."""
        weight = self._fitted_layout().weight
        is_precision = hasattr(self.model_, "sigma_") and not has_counts(self._linear())
        if weight is None or kind in ("mean", "confidence") or not is_precision:
            return None
        if weight.name.strip() in map(str.strip, reader_for(self, X).types):
            return weight
        warn(UserWarning(f"The table has no column {weight.name!r}, so each interval is for a row of weight 1."))
        return None

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """One prediction for each row. ``offset=0`` leaves out the offset and the exposure, which gives a rate."""
        return super().predict(X, offset=offset)

    def predict_interval(  # type: ignore[override]
        self, X: Any, level: float = 0.95, kind: str | None = None, *, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds for each row: on its "mean" or, for least squares, on a new "observation" of its weight."""
        return super().predict_interval(X, level, kind, self._interval_weights(X, kind), offset=offset)

    def predict_batches(
        self,
        X: Any,
        *,
        keep: Sequence[str] = (),
        interval: bool | str = False,
        level: float = 0.95,
        offset: Any = None,
        times: Any = None,
    ) -> Iterator[dict[str, Any]]:
        """Predictions for a table of any size, as a dict of columns for each batch of its rows.

        The columns are those named in `keep`; "prediction"; "lower" and "upper", if an `interval` is asked for; and
        "probability_" and each label, for a model that has probabilities. The `interval` is "mean", "observation", or
        true for the kind that `predict_interval` gives by default. `offset` is as for `predict`. A survival model
        adds "survival_" and each of the `times`.
        """
        return prediction_batches(self, X, list(dict.fromkeys(keep)), interval, level, offset, times)

    def score(self, X: Any, y: None = None) -> float:
        """The inner model's R², D², accuracy or concordance, against the table's target."""
        model, rows = self.__fastreg_table__(X, fitted=True)
        if self._survival:
            return Metric("concordance")(model, rows)
        truth, predicted, weight = rows.outcomes(model.predict)
        return (accuracy if self._labels else innermost(model)._score_of)(predicted, truth, weight)

    summary = reporting.summary
    wald_test = reporting.wald_test
    marginal_effects = reporting.marginal_effects
    predict_survival = survival.predict_survival
    proportional_hazards_test = survival.proportional_hazards_test

    def diagnostics(self, X: Any) -> Diagnostics:
        """The inner model's, for the rows of the table that the fit used."""
        data = rows_of_fit(self, X)
        if has_counts(self._linear()) and (formula := self._fitted_layout().formula) and formula.trials:
            raise UnavailableError("diagnostics take frequency weights or cbind(), and not both.")
        weight, offset = (values if values.size else None for values in (data.weight, data.offset))
        return self._offered("diagnostics")(data.design, data.y[:, 0], weight, offset=offset)
