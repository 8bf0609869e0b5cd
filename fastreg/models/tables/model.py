"""`TableModel`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastreg.design.vectors import as_weights
from fastreg.inference.diagnostics import Diagnostics
from fastreg.inference.effects import MarginalEffects
from fastreg.inference.summary import Summary
from fastreg.models.base.contrasts import Contrast, contrast_effects, table_contrasts
from fastreg.models.base.loss_regressor import LossRegressor
from fastreg.models.base.model import Model
from fastreg.models.base.wrapper import Wrapper
from fastreg.models.linear.lasso import ElasticNet, Lasso
from fastreg.models.linear.least_squares import LinearRegression, Ridge
from fastreg.models.linear.logistic import LogisticRegression
from fastreg.models.tables.absorbing import fit_absorbed
from fastreg.models.tables.advice import advise_on_scales
from fastreg.models.tables.fold_imputer import Refilled
from fastreg.models.tables.predictions import prediction_batches
from fastreg.models.tables.reading import batches_for, choice_of, predicted, reader_for, reopen, typical_rows_along
from fastreg.problem.rows import Rows, Source
from fastreg.runtime.errors import UnavailableError, warn
from fastreg.runtime.estimator import clone
from fastreg.runtime.pickling import pickled_by_name
from fastreg.selection.metrics import accuracy
from fastreg.selection.protocol import explicit, takes_offset
from fastreg.selection.sample import Sample
from fastreg.solvers.absorbed.projection import Categorical
from fastreg.sources.tables.columns import MISSING, Column, level_of
from fastreg.sources.tables.layout import Layout
from fastreg.sources.tables.planning import learn_layout, survey_layout
from fastreg.sources.tables.source import IN_MEMORY_VALUES, Keys, TableSource
from fastreg.sources.tables.variations import Variations

_FITS_A_CONSTANT = (LinearRegression, Ridge, Lasso, ElasticNet, LossRegressor, LogisticRegression)


@pickled_by_name
class Effects(dict[str, float]):
    """From a level, as text, to its effect. A level can also be looked up by its own value."""

    def __missing__(self, level: Any) -> float:
        if (spelt := level_of(str(level))) not in self:
            raise KeyError(level)
        return self[spelt]


@dataclass(eq=False, repr=False)
class TableModel(Wrapper):
    """A model on the named columns of a table, in bounded memory. It needs the `tables` extra.

    A table is a CSV file (gzip too), a Parquet file or folder, a workbook, a Stata file, a glob or list of files, or a
    pandas or Polars frame. Text becomes indicators named ``column=level``; without a penalty the first level is the
    baseline. Dates and times become days since 1970-01-01 UTC. Wholly empty rows and columns are ignored.

    Parameters
    ----------
    model : a fastreg model, default LinearRegression()
    target : str
    formula : str, optional
        In place of `target` and `features`, such as ``"log(y) ~ x * C(g) | firm + year"``.
    features : list of str, optional
        By default every column that has no other role, apart from those in `drop`.
    drop : list of str, optional
    categorical : list of str, optional
        Columns that get indicators even if they hold numbers, or many different values.
    absorb : list of str, optional
        Factors whose effects are fitted and left out of ``coef_``, as are those after a formula's bar.
    cluster : str or list of two, optional
        For clustered standard errors.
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
        For each absorbed column, the effect of each level.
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
    __saved__: ClassVar[dict[str, str]] = {"layout": "_columns", "effects": "_effects", "null_effects": "_null_effects"}

    @classmethod
    def __restore__(cls, params: dict[str, Any], state: dict[str, Any]) -> Self:
        if "_columns" in state:
            state["_columns"].check()
        return super().__restore__(params, state)

    def _inner(self) -> Any:
        return LinearRegression() if self.model is None else self.model

    def _linear(self, model: Any = None) -> Any:
        """The innermost model, under wrappers such as `BasisRegression`: of `model`, or else of the unfitted one."""
        model = self._inner() if model is None else model
        while isinstance(model, Wrapper):
            model = model.__dict__.get("model_", model._inner())
        return model

    def _fitted_layout(self) -> Layout:
        self._require_fitted()
        return self.__dict__["_columns"]

    def _each(self, X: Any, function: Callable[..., np.ndarray], **by_row: Any) -> Iterator[np.ndarray]:
        """Apply the `function` to each batch of the table. `by_row` names columns to pass to it as keywords."""
        if "offset" in by_row:
            raise ValueError(
                "A TableModel reads its offset from the table: name the column in its offset= or exposure=."
            )
        return (out for _, out in predicted(self, X, function, [], **by_row))

    def __fastreg_explicit__(self) -> Self:
        return clone(self).set_params(model=explicit(self._inner()))

    def _training(self, data: Any, by: Sequence[str] = ()) -> tuple[TableSource, Source]:
        """`by` names further columns, whose levels the rows are to carry."""
        model = self._inner()
        if not isinstance(model, Model) or not hasattr(model, "predict") or isinstance(model, TableModel):
            raise TypeError(f"model must be one of fastreg's models, not {self.model!r}.")
        reader, linear, choice = reader_for(self, data), self._linear(), choice_of(self)
        if self.sheet is not None and reader.format != "workbook":
            raise ValueError(f"sheet={self.sheet!r} is for a workbook, which {reader.label} is not.")
        clusters = list(choice.cluster)
        choice.cluster += by  # both are read as keys, and are no features
        layout, batches = survey_layout(reader, choice, self._labels), batches_for(self, reader, training=True)
        batches.declared = {*choice.categorical, *reader.categories}
        self._check_offset(layout)
        constant = bool(layout.absorbed) or (
            linear.fit_intercept and (layout.formula is None or layout.formula.intercept)
        )
        learn_layout(layout, batches, baselines=not linear._penalised(), constant=constant)
        keys = Keys([Column(name, "key") for name in clusters], [Column(name, "key") for name in by], layout.absorbed)
        source = TableSource(batches, layout, self._labels, keys)
        if not source.terms.size and not (constant and layout.formula and not layout.formula.terms):
            raise ValueError(f"There are no features in {reader.label}, or none that varies.")
        if not source.terms.size and not isinstance(model, _FITS_A_CONSTANT):
            raise ValueError(
                f"The formula has no terms, so there is nothing for {type(model).__name__} to choose or make."
            )
        rows = source.gathered(math.inf if layout.absorbed or by else IN_MEMORY_VALUES)
        return source, self._offset_taken(layout, rows)

    def _offset_taken(self, layout: Layout, rows: Source) -> Source:
        return rows.map(Rows.less_offset) if layout.has_offset and not takes_offset(self._inner()) else rows

    def _check_offset(self, layout: Layout) -> None:
        linear = self._linear()
        if layout.has_offset and self._labels and not takes_offset(linear):
            raise ValueError(f"{type(linear).__name__} takes no offset.")
        family = linear._unfitted_family() if hasattr(linear, "_unfitted_family") else None
        if layout.exposure and (family is None or family.link.name not in ("log", "cloglog")):
            raise ValueError(
                "exposure needs a GLM with the log link, or cloglog, such as GLM('poisson'). Otherwise use offset=."
            )

    def _adapted(self, layout: Layout, model: Any, *, clustered: bool = False) -> Any:
        """A copy of `model`, with the arguments that the table implies."""
        model = clone(explicit(model))
        linear, implied = self._linear(model), dict[str, Any]()
        if layout.absorbed or (layout.formula is not None and not layout.formula.intercept):
            implied["fit_intercept"] = False
        if (name := linear._groups_argument) and getattr(linear, name) is None and linear is model:
            implied[name] = layout.groups.tolist()
        if clustered:
            default = getattr(type(linear), "cov_type", None)
            if default is None or linear.cov_type not in (default, "nonrobust", "cluster") or linear._penalised():
                raise ValueError(
                    f"cluster= needs a model with no penalty (alpha=0) and no other cov_type, not {linear!r}."
                )
            implied["cov_type"] = "cluster"
        for name, value in implied.items():  # not by set_params, as a user's subclass may not take them as arguments
            setattr(linear, name, value)
        return model

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit to the table X, which holds the target too."""
        if y is not None:
            raise ValueError("TableModel reads y from the table: name its column in target=, and pass no y.")
        source, rows = self._training(X)
        self._fit_rows(source, rows)
        if self.verbose:
            advise_on_scales(self, rows)
        return self

    def _fit_rows(self, source: TableSource, rows: Source) -> Self:
        layout = source.layout
        model = self._adapted(layout, self._inner(), clustered=bool(source.keys.clusters))
        state = self._absorb(model, source, rows) if layout.absorbed else {"model_": model.fit(rows)}
        state["n_notes_"] = source.reader.notes
        names = np.array(list(dict.fromkeys(column.name for column in layout.inputs)), dtype=object)
        columns = {
            "_columns": layout,
            "term_names_": source.terms,
            "n_features_in_": names.size,
            "feature_names_in_": names,
        }
        return self._commit({"n_rows_": source.used, "n_dropped_": source.dropped, **columns, **state})

    def _absorb(self, model: Any, source: TableSource, rows: Source) -> dict[str, Any]:
        assert isinstance(rows, Rows) and rows.effect_levels is not None
        factors = []
        for column, codes in zip(source.layout.absorbed, rows.effect_levels.T, strict=True):
            column.levels = list(source.batches.places[column.name, "key"])
            factors.append(Categorical(np.ascontiguousarray(codes), len(column.levels)))
        rows.effect_levels = None
        found = fit_absorbed(model, rows, factors)
        state = {"n_singletons_": found.singletons, "n_separated_": found.separated, "_effects": found.effects}
        if found.null_effects is not None:
            state["_null_effects"] = found.null_effects
        if found.explained.any():
            state["coef_"] = np.where(found.explained, np.nan, model.coef_)
        return {**state, "model_": model, "n_rows_": source.used - found.singletons - found.separated}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "coef_" and name in self.__dict__:
            # A column that is collinear with absorbed effects has NaN here, and 0 in the inner model.
            self.model_.coef_ = np.where(np.isnan(value), 0.0, value)
        super().__setattr__(name, value)

    @property
    def effects_(self) -> dict[str, Effects]:
        if not (absorbed := self._fitted_layout().absorbed):
            raise UnavailableError("This model absorbed no effects.")
        each = zip(absorbed, self.__dict__["_effects"], strict=True)
        return {column.name: Effects(zip(column.levels, values.tolist(), strict=True)) for column, values in each}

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
            return self.model_, Sample.in_source(reopen(self, data, self._fitted_layout().extras).gathered())
        source, rows = self._training(data)
        if source.layout.absorbed:
            raise ValueError(
                "Cross-validation does not absorb effects. Name those columns in categorical=, with a penalty."
            )
        return self._inner(), replace(Sample.in_source(rows), adapt=partial(self._for_folds, source))

    def _for_folds(self, source: TableSource, model: Any) -> Any:
        model, names = self._adapted(source.layout, model), source.terms.tolist()
        if not getattr(self._linear(model), "fit_intercept", True):
            self._linear(model).set_params(fit_intercept=False)  # raises if each fold's clone would get one again
        with_indicator = [column for column in source.layout.features if column.marked and column.name in names]
        filled = [(names.index(one.name), names.index(f"{one.name}={MISSING}"), one.fill) for one in with_indicator]
        return Refilled(model, filled) if filled else model

    def _interval_weights(self, X: Any, kind: str | None) -> Column | None:
        """The column that says how noisy each new observation is."""
        weight = self._fitted_layout().weight
        if weight is None or kind in ("mean", "confidence") or not hasattr(self.model_, "sigma_"):
            return None
        if weight.name.strip() in map(str.strip, reader_for(self, X).types):
            return weight
        warn(UserWarning(f"The table has no column {weight.name!r}, so each interval is for a row of weight 1."))
        return None

    def predict_interval(self, X: Any, level: float = 0.95, kind: str | None = None) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        """Bounds for each row: on its "mean" or, for least squares, on a new "observation" of its weight."""
        return super().predict_interval(X, level, kind, self._interval_weights(X, kind))

    def predict_batches(
        self, X: Any, *, keep: Sequence[str] = (), interval: bool | str = False, level: float = 0.95
    ) -> Iterator[dict[str, Any]]:
        """Predictions for a table of any size, as a dict of columns for each batch of its rows.

        The columns are those named in `keep`; "prediction"; "lower" and "upper", if an `interval` is asked for; and
        "probability_" and each label, for a model that has probabilities. The `interval` is "mean", "observation", or
        true for the kind that `predict_interval` gives by default.
        """
        return prediction_batches(self, X, list(dict.fromkeys(keep)), interval, level)

    def score(self, X: Any, y: None = None) -> float:
        """The inner model's R², D² or accuracy, against the table's target."""
        model, rows = self.__fastreg_table__(X, fitted=True)
        truth, predicted, weight = rows.outcomes(model.predict)
        return (accuracy if self._labels else self._linear(model)._score_of)(predicted, truth, weight)

    def summary(self, level: float = 0.95) -> Summary:
        """The inner model's summary, with the terms by name and the number of rows dropped."""
        summary, layout = super().summary(level), self._fitted_layout()
        counts = {
            "n_dropped_": "with missing values",
            "n_singletons_": "alone in a level",
            "n_separated_": "in a level with no finite effect",
        }
        for name, why in counts.items():
            if count := self.__dict__.get(name):
                summary.note += f" {count:,} rows {why} were dropped." if count > 1 else f" 1 row {why} was dropped."
        if notes := self.__dict__.get("n_notes_"):
            lines = "1 line of notes was" if notes == 1 else f"{notes:,} lines of notes were"
            summary.note += f" {lines} passed over below the table."
        if layout.absorbed:
            summary.note += (
                " Absorbed: " + ", ".join(f"{one.name} ({len(one.levels):,} levels)" for one in layout.absorbed) + "."
            )
            for row, coef in zip(summary.table, np.ravel(self.coef_).tolist(), strict=True):
                row["coef"] = coef
        return summary

    def diagnostics(self, X: Any) -> Diagnostics:
        """The inner model's, for the rows of the table that the fit used."""
        data = reopen(self, X, self._fitted_layout().extras).gathered(math.inf)
        assert isinstance(data, Rows)
        weight, offset = (values if values.size else None for values in (data.weight, data.offset))
        return self._offered("diagnostics")(data.design, data.y[:, 0], weight, offset=offset)

    def marginal_effects(self, X: Any, *, level: float = 0.95) -> MarginalEffects:
        """Averages over the rows: of the slope in each number, and of the change from each factor's first level.

        They follow a column through every term of the formula that uses it. One that passes through a step, such as
        ``I(x > 0)``, has the effect of one more unit.
        """
        layout = self._fitted_layout()
        weight = [layout.weight] if layout.weight and layout.weight.name in reader_for(self, X).types else []
        source = reopen(self, X, weight)

        def contrasts() -> Iterator[Contrast]:
            for whole in source.read(*weight):
                batch = source.encode(whole, targets=False)[0]
                own = batch.values[weight[0].name, "number"] if weight else np.ones(batch.count)
                if (kept := as_weights(own, batch.count) > 0).any():
                    values = {key: each[kept] for key, each in batch.values.items()}
                    yield from table_contrasts(Variations(layout, values, own[kept].astype(np.float64)))

        return contrast_effects(self.model_, contrasts(), level)
