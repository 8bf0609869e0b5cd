"""Whatever was passed to ``fit``, as a `Source`."""

from typing import Any

from fastreg.design.survival import as_survival
from fastreg.design.vectors import as_labels, warn_if_misaligned
from fastreg.problem.moments import Moments, Training
from fastreg.problem.rows import Rows, Source
from fastreg.sources.dask import DaskSource
from fastreg.sources.pairing import is_dask, require_paired
from fastreg.sources.streams import Stream, StreamSource


def holds_targets(X: Any) -> bool:
    return isinstance(X, (Stream, Source, Moments))


def require_alone(X: Any, *others: Any) -> None:
    if any(other is not None for other in others):
        holder = "Moments" if isinstance(X, Moments) else "stream" if isinstance(X, Stream) else "table"
        raise ValueError(f"y and the weights are already in the {holder}: pass nothing else.")


def open_source(
    owner: str,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    *,
    n_jobs: int | None = None,
    labels: bool = False,
    takes_offset: bool = True,
) -> Source:
    """With `labels`, y keeps its type until a classifier encodes it."""
    if offset is not None and not takes_offset:
        raise ValueError(f"{owner} takes no offset. For least squares, subtract it from y.")
    if holds_targets(X):
        require_alone(X, y, sample_weight, groups, offset)
        if isinstance(X, Moments):
            raise ValueError(
                f"{owner} needs the rows themselves, which Moments do not keep. Pass X and y, or a stream."
            )
        return X if isinstance(X, Source) else StreamSource(X, n_jobs, labels, None if takes_offset else owner)
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if is_dask(X):
        return DaskSource(X, (y, sample_weight, groups, offset), n_jobs, labels)
    require_paired(X, y=y, sample_weight=sample_weight, groups=groups, offset=offset)
    return Rows.validate(X, y, sample_weight, groups, offset, n_jobs=n_jobs, labels=labels)


def open_training(owner: str, X: Any, *others: Any, moments: bool, **options: Any) -> Training:
    """The same for a model that, with `moments`, can be fitted to those too."""
    if moments and isinstance(X, Moments):
        require_alone(X, *others)
        return Training(None, X)
    return Training(open_source(owner, X, *others, **options))


def open_survival(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None, strata: Any = None, *,
    n_jobs: int | None = None,
) -> Rows:  # fmt: skip
    """Rows in memory, whose y has times and events."""
    if isinstance(X, Rows):
        require_alone(X, y, sample_weight, groups, offset, strata)
        return X
    if holds_targets(X) or is_dask(X):
        raise ValueError(
            "A survival model needs its rows in memory, and takes no stream, Moments or Dask collection: each event is "
            "compared with all the rows at risk at its time, so chunks cannot be summed apart. Pass arrays or a frame."
        )
    require_paired(X, y=y, sample_weight=sample_weight, groups=groups, offset=offset, strata=strata)
    warn_if_misaligned(X, y=y, strata=strata)
    data = Rows.validate(X, as_survival(y), sample_weight, groups, offset, n_jobs=n_jobs)
    if strata is not None:
        data.strata = as_labels("strata", strata, data.n_rows)
    return data
