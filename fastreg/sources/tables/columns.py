"""How one column becomes numbers."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.sources.tables.reader import Reader

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*|BOOLEAN|\"NULL\"")
_TEMPORAL = re.compile(r"(DATE|TIME|INTERVAL)[A-Z_ ]*")
_TEXT = re.compile(r"VARCHAR|UUID|ENUM\(.*\)", re.DOTALL)
ISO_DATE = r"\d{4}-\d\d?-\d\d?([ T]\d\d?:.*)?"
BOOLEAN_TWINS = {"true": "1", "false": "0", "1": "true", "0": "false"}


def kind_of(name: str, sql_type: str) -> str:
    for kind, pattern in ("number", _NUMERIC), ("date", _TEMPORAL), ("text", _TEXT):
        if pattern.fullmatch(sql_type):
            return kind
    raise ValueError(
        f"Column {name!r} has the type {sql_type}, which is not a number, a date or text. Leave it out with drop=."
    )


def level_of(text: str) -> str:
    """One spelling for a level, whether it came from a CSV file, a float or a Boolean."""
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def as_number(text: str, decimal: str = ".") -> float | None:
    if "_" in text or not text.isascii() or (decimal != "." and "." in text):
        return None
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return None


@dataclass
class Column:
    """A "number"; a "date", in days since 1970; or "text", with an indicator for each of ``levels[first:]``."""

    name: str
    kind: str
    levels: list[str] = field(default_factory=list)
    first: int = 0

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[self.first :]] if self.kind == "text" else [self.name]

    @property
    def places(self) -> dict[str, int]:
        """Each level's number. Where the levels are true and false, 1 and 0 stand for them, and the other way round."""
        places = {level: k for k, level in enumerate(self.levels)}
        if places.keys() <= BOOLEAN_TWINS.keys():
            return {BOOLEAN_TWINS[level]: k for level, k in places.items()} | places
        return places

    def expression(self, reader: Reader) -> str:
        name, stored = reader.column(self.name), reader.types[self.name]
        found = kind_of(self.name, stored)
        if self.kind == "text" or (self.kind, found) == ("number", "text"):
            return f"CAST({name} AS VARCHAR)"
        if found == "text":  # an empty column, or dates held as text; a bare cast would put 01/02/20 in the year 1
            text, pattern = f"trim(CAST({name} AS VARCHAR))", "getvariable('pattern')"
            return (
                f"epoch(CASE WHEN list_contains(getvariable('marks'), {text}) THEN NULL "
                f"WHEN regexp_full_match({text}, '{ISO_DATE}') AND try_strptime({text}, {pattern}) IS NULL "
                f"THEN CAST({text} AS TIMESTAMPTZ) ELSE strptime({text}, {pattern}) END) / 86400"
            )
        if found != self.kind:
            raise ValueError(f"Column {self.name!r} held {self.kind}s in the fit, but holds {found}s here.")
        if self.kind == "date":
            return f"epoch({name}) / 86400"
        return name if stored == "FLOAT" else f"CAST({name} AS DOUBLE)"


def distinct(array: Any, na: tuple[str, ...]) -> tuple[list[str | None], np.ndarray]:
    """The levels of an Arrow text array, None where they are missing, and each row's place among them."""
    encoded = array.dictionary_encode(null_encoding="encode")
    texts = ((text or "").strip() for text in encoded.dictionary.to_pylist())
    levels = [None if not text or text in na or level_of(text) in na else level_of(text) for text in texts]
    return levels, encoded.indices.to_numpy()


def numbers(name: str, array: Any, reader: Reader) -> np.ndarray:
    """An Arrow array as floats, with NaN where a value is missing."""
    na, decimal = reader.dialect.na, reader.dialect.decimal
    if str(array.type).endswith("string"):
        levels, codes = distinct(array, na)
        levels = [BOOLEAN_TWINS[level] if level in ("true", "false") else level for level in levels]
        parsed = [np.nan if level is None else as_number(level, decimal) for level in levels]
        if None in parsed:
            raise ValueError(
                f"Column {name!r} should hold numbers, but has {levels[parsed.index(None)]!r}. If that marks a "
                f"missing value, pass it in na=. The decimal mark is set by decimal=, and is now {decimal!r}."
            )
        values = np.array(parsed, dtype=np.float64)[codes]
    else:
        values = array.to_numpy(zero_copy_only=False)
    marks = [number for mark in na if (number := as_number(mark.replace(",", "."))) is not None]
    return np.where(np.isin(values, np.array(marks, values.dtype)), np.nan, values) if marks else values
