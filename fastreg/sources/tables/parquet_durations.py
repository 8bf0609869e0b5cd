"""Durations and periods in Parquet. They are stored as counts, and only the file's Arrow schema says of what."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastreg.runtime.errors import optional
from fastreg.sources.tables.dialect import quoted

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_FAR_TICK = 100  # business days and months show their unevenness by then


class Tick(NamedTuple):
    """The count k stands for `origin` + k·(`months` + `microseconds`). A duration has no origin."""

    origin: Any
    months: int
    microseconds: float


def tick_columns(schemas: Sequence[Any]) -> dict[str, list[Tick | None]]:
    """For each column that some file stores so, its tick in each file."""
    found = [{field.name: tick for field in schema if (tick := _tick(field))} for schema in schemas]
    return {name: [each.get(name) for each in found] for name in set().union(*found)}


def _tick(field: Any) -> Tick | None:
    if str(field.type).startswith("duration"):
        return Tick(None, 0, _MICROSECONDS[field.type.unit])
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":
        return _period(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return _period(field.type.freq) if getattr(field.type, "extension_name", "") == "pandas.period" else None


def _period(frequency: str) -> Tick:
    """An uneven one, such as the business day, has the origin False."""
    pandas = optional("pandas", "tables")
    first, second, far = (pandas.Period(ordinal=k, freq=frequency).start_time for k in (0, 1, _FAR_TICK))
    months = 12 * (second.year - first.year) + second.month - first.month
    if months and far == first + pandas.DateOffset(months=_FAR_TICK * months):
        return Tick(first.to_pydatetime(), months, 0.0)
    even = far - first == _FAR_TICK * (second - first)
    return Tick(first.to_pydatetime() if even else False, 0, (second - first) / pandas.Timedelta(microseconds=1))


def time_from_ticks(name: str, ticks: list[Tick | None], by_file: Callable[[list[Any]], str]) -> str:
    origins = [tick and tick.origin for tick in ticks]
    if any(origin is False for origin in origins):
        return "NULL::BLOB"  # periods of uneven length, which are refused if they are used
    months, microseconds = (by_file([tick and tick[k] for tick in ticks]) for k in (1, 2))
    span = f"to_microseconds(CAST({quoted(name)} * {microseconds} AS BIGINT))"
    if not any(origins):
        return span
    return f"{by_file(origins)} + to_months(CAST({quoted(name)} * {months} AS INTEGER)) + {span}"
