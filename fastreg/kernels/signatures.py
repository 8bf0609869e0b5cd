"""What a kernel's annotations say: the types of its arguments and results, and the variants that it has."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

_SCALARS = {int: "I", float: "D", bool: "?"}


class Argument(NamedTuple):
    dtype: str  # NumPy's letter for an array's, and one of I, D and ? for a number
    ndim: int = 0
    layout: str = "-"  # "C" for contiguous rows, "A" for any strides
    readonly: bool = True


class Signatures:
    """A variant is the letters of the dtypes of the `varying` arguments.

    A parameter may be a named tuple, which is one of the `bundles`. Each of its fields then counts as an argument.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = dict(function.__annotations__)
        result = hints.pop("return")
        self.function = function
        self.results = "" if result is None else "".join(_SCALARS[each] for each in get_args(result) or [result])
        self.bundles = [hint if hasattr(hint, "_fields") else None for hint in hints.values()]
        flat: list[Any] = []
        for hint, bundle in zip(hints.values(), self.bundles, strict=True):
            flat += bundle.__annotations__.values() if bundle else [hint]
        self._declared = [
            Argument(_SCALARS[hint]) if isinstance(hint, type) else Argument(*hint.__metadata__) for hint in flat
        ]
        self.varying = [place for place, each in enumerate(self._declared) if len(each.dtype) > 1]

    def variants(self) -> list[str]:
        if not self.varying:
            return [""]
        (dtypes,) = {self._declared[place].dtype for place in self.varying}
        return [letter * len(self.varying) for letter in dtypes]

    def arguments(self, variant: str) -> list[Argument]:
        found = self._declared.copy()
        for place, letter in zip(self.varying, variant, strict=True):
            found[place] = Argument(letter, *found[place][1:])
        return found

    def symbol(self, variant: str) -> str:
        """Its name in the compiled library."""
        return f"{self.function.__module__.replace('.', '_')}_{self.function.__name__}_{variant}"
