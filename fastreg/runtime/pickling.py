"""Pickles name a class of this library by its name alone, and never by its module, so that files can move."""

import copyreg
from typing import Any, TypeVar

C = TypeVar("C", bound=type)

LOADED: dict[str, type] = {}  # the classes that are pickled so, of the modules that have been imported


def pickled_by_name(cls: C) -> C:
    """The name must be unique, and be public or stand in `saving/moved.py`. A user's subclass is not affected."""
    LOADED[cls.__name__] = cls
    copyreg.pickle(cls, _reduce)
    return cls


def _reduce(instance: Any) -> Any:
    from fastreg import unpickle

    make, arguments, *rest = instance.__reduce_ex__(2)
    return unpickle, (type(instance).__name__, *(arguments if make is type(instance) else arguments[1:])), *rest
