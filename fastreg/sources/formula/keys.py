"""What labels the rows for an absorbed effect or a cluster: ``firm``, ``firm^year``, or ``firm[t]`` with a slope."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from fastreg.sources.formula.syntax import Syntax, parse


class Key(NamedTuple):
    columns: tuple[str, ...]  # each combination of their values is a level
    slopes: tuple[str, ...] = ()  # the columns on which each level has a slope

    @property
    def name(self) -> str:
        return "^".join(self.columns)

    @property
    def inputs(self) -> tuple[str, ...]:
        return *self.columns, *self.slopes


def key_of(tree: Syntax) -> Key:
    match tree:
        case Syntax("name" | "quoted", name) | Syntax("call", "C" | "factor", (Syntax("name" | "quoted", name),)):
            return Key((name,))
        case Syntax("brackets", "(", (inner,)):
            return key_of(inner)
        case Syntax("slopes", name, (_, *_) as parts) if all(part.kind in ("name", "quoted") for part in parts):
            return Key((name,), tuple(dict.fromkeys(part.value for part in parts)))
        case Syntax("operator", "^", (left, right)):
            first, rest = key_of(left), key_of(right)
            if not first.slopes:
                return Key(tuple(dict.fromkeys(first.columns + rest.columns)), rest.slopes)
    raise ValueError(
        f"Absorbed effects must be columns, joined by +; not {str(tree)[:80]!r}. Write a^b for an effect of each pair "
        "of levels, and id[t] for an effect and a slope on t."
    )


def key_named(text: str, columns: Collection[str]) -> Key:
    """From an argument such as ``cluster=``. A column whose own name has such signs comes first."""
    is_column = text.strip().lower() in (name.strip().lower() for name in columns)
    if is_column or not ("^" in text or "[" in text):
        return Key((text,))
    return key_of(parse(text))


def merged(keys: Iterable[Key]) -> list[Key]:
    """Keys with the same levels become one, which has all their slopes."""
    found: dict[frozenset[str], Key] = {}
    for key in keys:
        earlier = found.get(frozenset(key.columns), key)
        found[frozenset(key.columns)] = Key(earlier.columns, tuple(dict.fromkeys(earlier.slopes + key.slopes)))
    return list(found.values())
